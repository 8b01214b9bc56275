"""The dashboard in a real browser."""

import http.server
import json
import os
import resource
import shlex
import signal
import subprocess
import threading

import pytest

from sapflow.models.vertex_experts import EXPERTS
from sapflow.runtime.tasks.sign_steps import LAYOUT as SIGNS
from tests.protocols.journal.streams import mixed_events
from tests.protocols.live.parts import SAPFLOW
from tests.protocols.live.test_slowness import SLOW_WHILE_A_FILE_EXISTS

MARKUP = "<img src=x onerror=\"document.title='run'\">"


@pytest.fixture
def other_origin(cleanup):
    class Blank(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Blank)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    cleanup(server.server_close)
    cleanup(server.shutdown)
    return f"http://127.0.0.1:{server.server_port}"


def ask(page, vertex, to=""):
    page.fill("#vertex", vertex)
    if page.is_visible("#to"):
        page.fill("#to", to)
    page.click("#ask button")


def test_the_page_follows_the_stream_and_explains_without_a_trace(serve, page, playwright, other_origin):
    expect, service, requested = playwright.expect, serve(), []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(service.url)
    expect(page.locator("#status")).to_have_text("ready")
    expect(page.locator("#vertex-chart")).to_contain_text("No vertex label")
    ask(page, "nobody")
    expect(page.locator("#answer")).to_contain_text("Nothing has this name")

    service.post(mixed_events(1000))
    marked = [MARKUP + "!" * more for more in range(6)]
    service.post([{"op": "link", "edge": [vertex, "new"]} for vertex in marked])
    service.post(
        [*({"op": "update", "vertex": vertex, "label": MARKUP} for vertex in marked), {"op": MARKUP}]
    )
    summary = service.summary()
    expect(page.locator("#events")).to_have_text("1,012")
    for kind in ("vertex", "edge"):
        expect(page.locator(f"#{kind}-chart path")).to_have_count(4 if kind == "vertex" else 3)
        shown = page.locator(f"#{kind}-error").inner_text()
        assert float(shown.rstrip("%")) == pytest.approx(100 * summary[kind]["error"], abs=0.051)
    expect(page.locator("#latency-chart path")).to_have_count(2)
    expect(page.locator("#retraining")).to_contain_text("every 10,000 edge labels")
    expect(page.locator("#vertex-retraining")).to_contain_text("up to 10,000 vertex labels")
    expect(page.locator("#classes")).to_contain_text(MARKUP)
    expect(page.locator("#rejections")).to_contain_text("unknown op '<img src=x")

    ask(page, "new")
    expect(page.locator("#answer .verdict")).to_contain_text("new: ")
    expect(page.locator("#answer")).to_contain_text(MARKUP)
    assert page.locator("#answer h3").count() > 1
    expect(page.locator("#answer .why", has_text="<img").first).to_be_visible()
    ask(page, MARKUP, "v1")
    expect(page.locator("#answer .verdict")).to_contain_text(f"{MARKUP} → v1: ")
    ask(page, "x" * 2000)
    expect(page.locator("#answer")).to_contain_text("longer than")
    assert (page.locator("img").count(), page.title()) == (0, "sapflow")
    assert all(url.startswith(service.url) for url in requested)

    page.goto(other_origin)
    attempts = """async (url) => {
        await fetch(url + "/events", {method: "POST", mode: "no-cors", body: '{"op":"erase","vertex":"new"}'})
            .catch(() => null);
        return fetch(url + "/summary").then(() => "read", () => "blocked");
    }"""
    assert page.evaluate(attempts, service.url) == "blocked"
    assert b'sapflow_http_turned_away_total{status="403"} 2' in service.request("GET", "/metrics")[1]
    assert service.summary() == summary


def test_with_a_token_everything_but_readiness_needs_it(serve, page, playwright):
    expect, service = playwright.expect, serve(environment={"SAPFLOW_TOKEN": "open sesame"})
    wrong = {"Authorization": "Bearer wrong"}
    assert service.request("POST", "/events", b"[]", wrong)[0] == 401
    for path in service.get("/openapi.json")["paths"].keys() - {"/healthz"}:
        assert service.request("GET", path, None, wrong)[0] == 401
    assert service.request("GET", "/healthz", None, wrong)[0] == 200
    page.goto(service.url)
    expect(page.locator("#status")).to_have_text("needs a token")
    page.fill("#token", "open barley")
    page.click("#login button")
    expect(page.locator("#login-note")).to_have_text("That token is wrong.")
    page.fill("#token", "open sesame")
    page.click("#login button")
    expect(page.locator("#status")).to_have_text("ready")
    service.post([{"op": "link", "edge": ["a", "b"]}, {"op": "update", "vertex": "a", "label": "x"}])
    page.click("#queue .row")
    page.click("text=Confirm as x")
    expect(page.locator("#notice")).to_contain_text("Saved")
    service.stop()
    expect(page.locator("#status")).to_have_text("no connection")
    assert "sesame" not in service.log


def test_the_empty_page_offers_only_what_leaves_its_state_alone(serve, page, playwright, tmp_path, cleanup):
    expect, service = playwright.expect, serve()
    page.goto(service.url)
    expect(page.locator("#question")).to_contain_text("curl")
    before = service.summary()
    asked = subprocess.run(page.inner_text("#question"), shell=True, check=True, capture_output=True)
    assert len(json.loads(asked.stdout)["answers"]) == 1
    script = f'sapflow() {{ {shlex.join(SAPFLOW)} "$@"; }}\n{page.inner_text("#example")}'
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    shell = subprocess.Popen(
        script, shell=True, env=environment, stdout=subprocess.PIPE, text=True, process_group=0
    )
    cleanup(shell.communicate)
    cleanup(os.killpg, shell.pid, signal.SIGKILL)
    url = next(line for line in shell.stdout if line.startswith("The dashboard is at")).split()[4]
    assert service.summary() == before

    page.goto(url)
    expect(page.locator("#queue .name")).to_have_text(["b", "d"])
    printed = next(line for line in shell.stdout if "curl" in line)
    before = page.request.get(f"{url}summary").json()
    assert b"answers" in subprocess.run(printed, shell=True, check=True, capture_output=True).stdout
    assert page.request.get(f"{url}summary").json() == before


def test_the_first_events_fill_the_empty_page(serve, page, playwright):
    expect, service = playwright.expect, serve()
    page.goto(service.url)
    expect(page.locator("#welcome")).to_be_visible()
    links = [{"op": "link", "edge": list(pair)} for pair in ("ab", "cd")]
    service.post(links + [{"op": "update", "vertex": v, "label": y} for v, y in ("ax", "cy")])
    expect(page.locator("#queue .name")).to_have_text(["b", "d"])
    expect(page.locator("#welcome")).to_be_hidden()
    expect(page.locator("#rate")).not_to_have_text("0")
    expect(page.locator("#rate-chart .legend b")).to_have_text("0")
    assert float(page.inner_text("#rate")) > 0
    expect(page.locator("#latency-note")).to_contain_text("over the last")
    explained = page.evaluate("[Object.keys(EXPERTS.vertex), Object.keys(EXPERTS.edge)]")
    assert set(explained[0]) >= {*EXPERTS, "retrained"}
    assert set(explained[1]) >= {one.expert for one in SIGNS.inputs}


def test_rejections_show_their_events_stay_selected_and_are_not_crowded_out(serve, page, playwright):
    expect, service = playwright.expect, serve()
    service.post([{"op": "erase"}] + [{"op": "link", "edge": ["a", n], "weight": -n} for n in range(30)])
    page.goto(service.url)
    expect(page.locator(".rejection code")).to_have_text(
        ['{"op":"link","edge":["a",29],"weight":-29}', '{"op":"erase"}']
    )
    expect(page.locator(".rejection").first).to_contain_text("30 like this")
    page.locator(".rejection code").last.click()
    service.post([{"op": "erase", "id": 2}])
    expect(page.locator("#events-note")).to_contain_text("32 rejected")
    assert page.evaluate("getSelection().toString()").strip() == '{"op":"erase"}'
    page.evaluate("getSelection().removeAllRanges()")
    expect(page.locator(".rejection").first).to_contain_text("2 like this")


def test_a_service_that_hangs_is_not_ready_and_no_old_answer_stays(serve, page, playwright, tmp_path):
    expect, service = playwright.expect, serve("--model", "vote", prelude=SLOW_WHILE_A_FILE_EXISTS)
    service.post(mixed_events(200))
    page.goto(service.url)
    ask(page, "v1")
    expect(page.locator("#answer .verdict")).to_contain_text("v1: ")
    service.process.send_signal(signal.SIGSTOP)
    ask(page, "v2")
    expect(page.locator("#answer")).to_have_text("Asking about v2…")
    expect(page.locator("#status")).to_have_text("not answering")
    expect(page.locator("#age")).to_contain_text(" s ago")
    expect(page.locator("#board")).to_have_class("has-case stale")
    service.process.send_signal(signal.SIGCONT)
    expect(page.locator("#status")).to_have_text("ready")
    expect(page.locator("#answer .verdict")).to_contain_text("v2: ")

    (tmp_path / "hold").touch()
    (slow := threading.Thread(target=service.post, args=[mixed_events(1)])).start()
    expect(page.locator("#status")).to_have_text("busy")
    (tmp_path / "hold").unlink()
    slow.join()
    expect(page.locator("#status")).to_have_text("ready")


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit to fill the disk")
def test_with_the_broker_down_labels_are_saved_and_with_the_disk_full_not(serve, broker, page, playwright):
    expect, service = playwright.expect, serve("--mqtt", broker.url)
    service.post(mixed_events(300) + [{"op": "link", "edge": ["v1", f"new{n}"]} for n in range(3)])
    page.goto(service.url)
    broker.kill()
    expect(page.locator("#status")).to_have_text("waiting for the broker")
    expect(page.locator("#trouble")).to_contain_text("broker cannot be reached")
    page.click("#queue [title=new0]")
    page.click("text=Confirm as")
    expect(page.locator("#notice")).to_contain_text("Saved: new0")

    full = (service.state / "journal-00000001").stat().st_size + 10
    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (full, resource.RLIM_INFINITY))
    page.click("#queue [title=new1]")
    page.click("text=Confirm as")
    expect(page.locator("#notice")).to_contain_text("Not saved: cannot write the journal")
    expect(page.locator("#trouble")).to_contain_text("the disk is full")
    expect(page.locator("#queue [title=new1]")).to_be_visible()
    assert service.get("/vertices/new1")["label"] is None

    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    broker.start()
    expect(page.locator("#status")).to_have_text("ready")
    page.click("text=Confirm as")
    expect(page.locator("#notice")).to_contain_text("Saved: new1")
