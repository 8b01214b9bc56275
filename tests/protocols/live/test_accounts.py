"""The record, drift and pinning in a real service: under kill -9, in a real browser, and for Prometheus."""

import contextlib
import http.client
import json
import random
import re
import shutil
import sqlite3
import subprocess
import threading
import time
from pathlib import Path

import pytest

from sapflow import Engine
from sapflow_protocols import save
from sapflow_protocols.journal.offline import history_of, replay_journal
from tests.engine import payments
from tests.protocols.live.parts import Served, wait_until

RULES = Path(__file__).parents[3] / "docs" / "prometheus-rules.yml"


def test_after_kills_at_random_moments_the_record_equals_what_the_client_received(serve, tmp_path):
    rng, received, sent = random.Random(0), {}, 0
    events = [event | {"producer": "p", "seq": n} for n, event in enumerate(payments.rows(1000, 4000), 1)]
    events.insert(4000, {"op": "model", "use": "current"})
    (engine := Engine(schema=payments.SCHEMA, trees=2)).apply(payments.rows(0, 1000))
    save(engine, tmp_path / "state")
    for moment in (*sorted(rng.sample(range(len(events)), 4)), len(events)):
        service = serve("--snapshot-every", 900, "--keep-journal")
        killer = threading.Timer(rng.uniform(0, 0.02), service.kill)
        with contextlib.suppress(OSError, http.client.HTTPException):
            while sent < len(events):
                if sent >= moment and not killer.ident:
                    killer.start()
                part = events[sent : sent + rng.randrange(1, 60)]
                received |= {answer["vertex"]: answer for answer in service.post(part)["answers"]}
                sent += len(part)
        service.kill()
    name, last = next(reversed(received.items()))
    assert history_of(service.state, name)["answers"][0]["probabilities"] == last["probabilities"]

    service = serve()
    assert service.get("/models")["pinned"] and service.get("/models")["current"] == last["model"] > 0
    assert service.get(f"/history/{name}") == history_of(service.state, name)
    with contextlib.closing(sqlite3.connect(service.state / "record.sqlite")) as record:
        answers = record.execute(
            "SELECT vertex, model, probabilities FROM answers ORDER BY number"
        ).fetchall()
        labels = record.execute("SELECT vertex, label FROM labels ORDER BY number").fetchall()
    wanted = [(name, answer["model"], answer["probabilities"]) for name, answer in received.items()]
    assert [(name, model, json.loads(text)) for name, model, text in answers] == wanted and len(
        wanted
    ) == 3000
    assert labels == [(event["vertex"], event["label"]) for event in events if "label" in event]
    replayed = []
    replay_journal(service.state, {}, replayed.extend, print)
    assert {answer.vertex: answer.model for answer in replayed} == {name: model for name, model, _ in wanted}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """Its first served rows have expired, and its last have their amounts in cents."""
    folder = tmp_path_factory.mktemp("accounts")
    engine = Engine(schema=payments.SCHEMA | {"noun": "payment"}, trees=2, keep_links="8d", keep_labels="8d")
    engine.apply(payments.rows(0, 2000))
    save(engine, folder / "state")
    served = Served(folder)
    try:
        served.start().post(payments.rows(2000, 3500))
        served.post(
            event | {"values": event["values"] | {"amount": 100 * float(event["values"]["amount"])}}
            if event["op"] == "row"
            else event
            for event in payments.rows(3500, 3800)
        )
        yield served
    finally:
        served.kill()


def test_a_break_is_a_warning_a_line_in_the_log_and_a_metric(service):
    (warning,) = (each for each in service.summary()["warnings"] if "column 'amount'" in each)
    assert warning in service.get("/drift")["warnings"]
    wait_until(lambda: "WARNING Drift: the size of column 'amount'" in service.log, 10)
    metrics = service.metrics()
    assert (
        metrics["sapflow_drift_broken", "amount", "size"]
        == metrics["sapflow_drift_breaks_total", "amount", "size"]
        == 1
    )
    assert metrics["sapflow_drift_broken", "card", "unseen"] == metrics["sapflow_lag_seconds",] == 0
    assert set(re.findall(r"sapflow_\w+", RULES.read_text())) - {name for name, *_ in metrics} == {
        "sapflow_leader"
    }
    assert service.request("GET", "/history/row:none")[0] == 404


def test_the_page_plots_drift_pins_a_model_and_shows_an_expired_case(service, browser, playwright, cleanup):
    page, errors, expect = browser.new_page(), [], playwright.expect
    cleanup(page.close)
    expect.set_options(timeout=30_000)
    page.on("pageerror", lambda error: errors.append(error))
    page.on("dialog", lambda dialog: dialog.accept())
    name = payments.ROWS[2000]
    page.goto(f"{service.url}/#case={name.removeprefix('row:')}")
    (answer,) = service.get(f"/history/{name}")["answers"]
    for text in (
        "gone from the graph",
        f"Model {answer['model']} answered",
        answer["reasons"][0]["text"],
        "Labelled",
    ):
        expect(page.locator("#answer")).to_contain_text(text)
    page.goto(f"{service.url}/#case={payments.ROWS[3799]}")
    expect(page.locator("#answer .chance")).to_be_visible()
    expect(page.locator("#answer .past summary")).to_contain_text("answered")

    expect(page.locator("#drift .name.bad").first).to_contain_text("amount")
    expect(page.locator("#drift-chart .legend")).to_contain_text("amount: size")
    page.click(f"#models button[data-values='[{answer['model']}]']")
    expect(page.locator("#pinning")).to_contain_text(f"Model {answer['model']} is pinned")
    assert service.metrics()["sapflow_model_pinned",] == 1
    page.click("#pinning button")
    expect(page.locator("#pinning")).to_contain_text("learning goes on")
    assert not errors


def test_a_live_stream_that_is_hours_behind_the_wall_clock_is_told(serve):
    service, start = serve("--typed", "--model", "vote"), time.time() - 5 * 3600

    def is_told():
        service.post([{"op": "link", "edge": ["a", "b"], "time": time.time() - 5 * 3600}])
        return "The stream runs 5 hours behind the wall clock." in service.summary()["warnings"]

    wait_until(is_told, 20, 0.2)
    assert service.metrics()["sapflow_lag_seconds",] == pytest.approx(time.time() - start, rel=0.01)


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed (Debian: prometheus)")
def test_promtool_takes_the_rules_and_they_fire_when_they_should(tmp_path):
    def firing(alert, series, summary=None, severity="warning", description=None, **labels):
        notes = {"summary": summary} | ({"description": description} if description else {})
        expected = [{"exp_labels": labels | {"severity": severity}, "exp_annotations": notes}] * bool(summary)
        return {
            "interval": "1m",
            "input_series": [{"series": name, "values": values} for name, values in series.items()],
            "alert_rule_test": [{"alertname": alert, "eval_time": "8m", "exp_alerts": expected}],
        }

    drift, limit = '{column="amount",measure="size"}', '{limit="waiting"}'
    brief = {f"sapflow_drift_broken{drift}": "0+0x9", f"sapflow_drift_breaks_total{drift}": "0+0x5 1+0x3"}
    told = {"description": "GET /drift has both figures.", "column": "amount", "measure": "size"}
    near = "The limit on waiting is nearly reached"
    tests = [
        firing("SapflowDrift", brief, "Drift in size of the column amount", **told),
        firing("SapflowDrift", brief | {f"sapflow_drift_breaks_total{drift}": "3+0x9"}),
        firing(
            "SapflowLimitNear", {f"sapflow_limit{limit}": "100+0x9", f"sapflow_limit_used{limit}": "79+0x9"}
        ),
        firing(
            "SapflowLimitNear",
            {f"sapflow_limit{limit}": "100+0x9", f"sapflow_limit_used{limit}": "80+0x9"},
            near,
            limit="waiting",
        ),
        firing(
            "SapflowStreamBehind",
            {"sapflow_lag_seconds": "0+0x9", "sapflow_behind_seconds": "7200+0x9"},
            "The stream runs 2h 0m 0s behind the clock",
        ),
    ]
    (tmp_path / "tests.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": tests}))
    for command in (["check", "rules", RULES], ["test", "rules", tmp_path / "tests.yml"]):
        done = subprocess.run(["promtool", *command], capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
