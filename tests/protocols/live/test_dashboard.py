"""The dashboard in a real browser."""

import http.server
import threading

import pytest

from tests.protocols.journal.streams import mixed_events

MARKUP = "<img src=x onerror=\"document.title='run'\">"


@pytest.fixture
def page(browser, playwright):
    playwright.expect.set_options(timeout=60_000)
    page, errors = browser.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    page.close()
    assert not errors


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
    page.fill("#to", to)
    page.click("#ask button")


def test_the_page_follows_the_stream_and_explains_without_a_trace(serve, page, playwright, other_origin):
    expect, service, requested = playwright.expect, serve(), []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(service.url)
    expect(page.locator("#status")).to_have_text("ready")
    expect(page.locator("#vertex-chart")).to_contain_text("No vertex label")
    ask(page, "nobody")
    expect(page.locator("#answer")).to_contain_text("no labels exist yet")

    service.post(mixed_events(1000))
    marked = [{"op": "link", "edge": [MARKUP, "new"]}, {"op": "update", "vertex": MARKUP, "label": MARKUP}]
    service.post([*marked, {"op": MARKUP}])
    summary = service.summary()
    expect(page.locator("#events")).to_have_text("1,002")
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
    reasons = [each["text"] for each in service.get("/dashboard/ask?vertex=new")["explanation"]["reasons"]]
    assert any("<img" in text for text in reasons)
    expect(page.locator("#answer .verdict + .why li")).to_have_text(reasons)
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
    for path in ("/", "/summary", "/metrics", "/dashboard/status", "/dashboard/ask?vertex=a"):
        assert service.request("GET", path, None, wrong)[0] == 401
    assert service.request("GET", "/healthz", None, wrong)[0] == 200
    page.goto(service.url)
    expect(page.locator("#status")).to_have_text("needs a token")
    page.fill("#token", "open sesame")
    page.click("#login button")
    expect(page.locator("#status")).to_have_text("ready")
    service.stop()
    expect(page.locator("#status")).to_have_text("no connection")
    assert "sesame" not in service.log
