"""The review queue's routes and alerts, in a real service."""

import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import networkx
import pytest

from sapflow import Engine
from sapflow_protocols import load, save
from sapflow_protocols.live import limits
from tests.engine.streams import all_events, assert_close
from tests.protocols.live.hooks import write_hook
from tests.protocols.live.parts import json_lines, wait_until
from tests.protocols.live.test_vertex_retraining import FLAGS, vertex_events

WATCH = {"op": "watch", "label": "c1", "above": 0.5}
NAMES = ["a/b", "/", "a b ", "<b>&amp;", "50%25?x=1#y", "..", "é\n+", "😀" * 1024]
SCANS_WAIT_FOR_A_FILE = """
import os
from sapflow.reads.queue import Ranking
advance = Ranking.advance
Ranking.advance = lambda *given: None if os.path.exists("hold") else advance(*given)
"""


def all_alerts(service, after=0):
    found = []
    while page := service.get(f"/alerts?after={found[-1]['number'] if found else after}&limit=40")["alerts"]:
        found += page
    return found


def replayed_alerts(run_sapflow):
    done = run_sapflow("replay", "state", "--alerts", "-")
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_the_routes_give_what_python_does_and_leave_no_trace(serve, tmp_path):
    graph = networkx.gnm_random_graph(6000, 12_000, 0)
    edges = [(f"t{a % 2}:{a}", f"t{b % 2}:{b}") for a, b in graph.edges] + [(name, "t0:0") for name in NAMES]
    engine = Engine.from_edges(edges, {f"t{n % 2}:{n}": n % 3 for n in range(600)}, typed=True)
    engine.watch(1, 0.6)
    save(engine, tmp_path / "state")
    service = serve()
    journal = {path: path.stat().st_size for path in service.state.glob("journal-*")}
    assert service.get("/top?label=1&k=&type=") == engine.top(1)
    assert service.get("/top?label=2&k=3000&type=t1") == engine.top(2, 3000, "t1")
    assert (service.get("/watches"), service.get("/alerts")) == (engine.watches(), engine.alerts())
    for name in NAMES:
        assert service.get(f"/vertices/{quote(name, safe='').replace('.', '%2E')}") == engine.vertex(name)
    assert service.get("/vertices/a/b") == engine.vertex("a/b")
    assert service.get("/vertices/t0:0?offset=2&limit=3") == engine.vertex("t0:0", 2, 3)
    answers, after = [], 0
    while after is not None:
        page = service.get(f"/predictions?after={after}&limit=2000")
        answers, after = answers + page["answers"], page["next"]
    frame = engine.predict_frame()
    assert [answer["vertex"] for answer in answers] == frame["vertex"].tolist()
    assert [answer["probabilities"]["1"] for answer in answers] == pytest.approx(frame["p_1"].tolist())

    for path, status, cause in (
        ("/top?label=7", 400, "the classes are 0, 1, 2"),
        ("/top?label=1&type=t2", 400, "the types are 't0', 't1'"),
        ("/predictions?type=t2", 400, "the types are 't0', 't1'"),
        ("/top?label=1&k=10001", 400, "<= 10000 - at `k`"),
        ("/top?label=1&typ=t1", 400, "the parameters are 'by', 'k', 'label', 'type'"),
        ("/top?label=1&label=2", 400, "more than once"),
        ("/top", 400, "label"),
        ("/alerts?after=x", 400, "after"),
        ("/vertices/t0:0%20", 404, "no vertex has the name 't0:0 ': did you mean 't0:0'?"),
    ):
        code, body = service.request("GET", path)
        assert (code, cause in json.loads(body)["error"]) == (status, True), body
    assert {path: path.stat().st_size for path in service.state.glob("journal-*")} == journal
    assert service.summary()["events"] == 1


def test_events_flow_during_scans_which_are_limited_and_end_with_their_clients(serve, tmp_path, cleanup):
    service = serve(prelude=SCANS_WAIT_FOR_A_FILE)
    service.post(all_events(0, 500, 80))
    (tmp_path / "hold").touch()
    leaving = socket.create_connection(("127.0.0.1", service.port))
    cleanup(leaving.close)
    leaving.sendall(b"GET /top?label=c0 HTTP/1.1\r\nHost: localhost\r\n\r\n")

    def patiently():
        return wait_until(lambda: (reply := service.request("GET", "/top?label=c0"))[0] == 200 and reply[1])

    with ThreadPoolExecutor() as threads:
        scans = [threads.submit(patiently) for _ in range(limits.MAX_SCANS - 1)]
        try:
            wait_until(lambda: service.request("GET", "/predictions?limit=1")[0] == 429)
            assert service.post([{"op": "predict", "vertex": 1, "record": False}])["answers"]
            leaving.close()
            wait_until(lambda: service.request("GET", "/predictions?limit=1")[0] == 200)
            assert not any(scan.done() for scan in scans)
        finally:
            (tmp_path / "hold").unlink()
    assert all(json.loads(scan.result()) == load(service.state).top("c0") for scan in scans)


def test_a_consumer_misses_no_alert_across_crashes_and_a_replay_raises_the_same(serve, run_sapflow):
    events = [WATCH, *(event for event in all_events(4, 9000, 400) if event["op"] != "erase")]
    events = [event | {"producer": "p", "seq": seq} for seq, event in enumerate(events, 1)]
    service, heard = serve("--keep-journal", "--snapshot-every", 1700, "--retrain-every", 300), []
    for stop in (2000, 4000, 6500):
        start = service.get("/producers/p")["seq"]
        for at in range(start, stop, 250):
            service.post(events[at : min(stop, at + 250)])
            service.get("/top?label=c1")
        heard += all_alerts(service, len(heard))
        threading.Timer(0.03, service.process.kill).start()
        with pytest.raises(OSError):
            while True:
                service.request("POST", "/events", json_lines(events[stop : stop + 900]))
        service.kill()
        service.start()
    service.post(events[service.get("/producers/p")["seq"] :])
    heard += all_alerts(service, len(heard))
    assert [alert["number"] for alert in heard] == list(range(1, 1 + len(heard)))
    assert service.metrics()["sapflow_alerts_total",] == len(heard) > 100
    assert_close(all_alerts(service), heard)
    assert_close(replayed_alerts(run_sapflow), heard)


def test_a_hooks_scores_raise_the_same_alerts_without_the_hook(serve, tmp_path, run_sapflow):
    write_hook(tmp_path, "vertex_hook")
    service = serve(*FLAGS, "--vertex-hook", "vertex_hook:train")
    service.post(vertex_events(range(300)))
    wait_until(lambda: service.summary()["vertex_retraining"]["runs"])
    label = next(iter(service.summary()["vertex"]["classes"]))
    service.post([WATCH | {"label": label}])
    for start in range(300, 400, 20):
        service.post(vertex_events(range(start, start + 20)))
        assert service.get(f"/top?label={label}")["vertices"]
    heard = all_alerts(service)
    service.kill()
    assert len(heard) > 5
    assert_close(replayed_alerts(run_sapflow), heard)


def test_alerts_are_published_and_wait_for_a_broker_that_is_away(serve, broker, connect, start_relay):
    is_up = True
    relay = start_relay(broker, inward=lambda kind, body: body if is_up else None)
    service, client = serve("--mqtt", relay.url, "--model", "vote"), connect(broker, "sapflow/alerts")
    labels = [{"op": "update", "vertex": label, "label": label} for label in ("c0", "c1")]
    client.send([*labels, WATCH, {"op": "link", "edge": ["by mqtt", "c1"], "time": 5}])
    first = {"number": 1, "vertex": "by mqtt", "label": "c1", "probability": 1.0, "time": 5.0}
    assert client.receive_json() == ("sapflow/alerts", first)
    # This event follows the broker's PUBACK. Without that, the service would rightly send the alert again.
    client.send([{"op": "link", "edge": ["far", "away"]}])
    wait_until(lambda: service.summary()["graph"]["links"] == 2)
    is_up = False
    service.post([{"op": "link", "edge": ["by http", "c1"]}])
    wait_until(lambda: service.request("GET", "/healthz")[0] == 503)
    is_up = True
    assert [first, client.receive_json()[1]] == all_alerts(service)
