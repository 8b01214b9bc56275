import gzip
import http.client
import json
import resource
import socket
import zlib
from urllib.parse import quote

import msgspec
import pytest

from sapflow import Engine
from sapflow_protocols.live import limits
from tests.engine.retention.twins import timed_events
from tests.protocols.journal.streams import as_dicts, assert_same, mixed_events
from tests.protocols.live.parts import Served, json_lines, wait_until

LINK = {"op": "link", "edge": ["a", "b"]}
QUESTION = {"op": "predict", "vertex": "b", "id": "q", "meta": {"k": 1}}
AWKWARD = 'x"}\n\\ <b>'


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("http")
    (folder / "graph.csv").write_text("source,target\na,b\n")
    (folder / "labels.csv").write_text("vertex,label\na,spam\n")
    served = Served(folder, "--graph", "graph.csv", "--labels", "labels.csv")
    try:
        yield served.start()
        served.stop()
        assert "Traceback" not in served.log
    finally:
        served.kill()


@pytest.mark.parametrize(
    "payload",
    [
        json.dumps(QUESTION, indent=2).encode(),
        json_lines([LINK, QUESTION]),
        json.dumps([LINK, QUESTION]).encode(),
        msgspec.msgpack.encode([LINK, QUESTION]),
    ],
    ids=["one", "lines", "array", "msgpack"],
)
def test_each_form_of_payload_is_answered(service, payload):
    reply = json.loads(service.request("POST", "/events", payload)[1])
    (answer,) = reply.pop("answers")
    assert reply == {"rejected": []}
    assert (answer["id"], answer["label"], answer["meta"]) == ("q", "spam", {"k": 1})
    packed = service.request("POST", "/events", payload, {"Accept": "application/msgpack"})[1]
    assert msgspec.msgpack.decode(packed)["answers"] == [answer]


def test_bad_events_and_gaps_are_named_and_the_rest_applied(service):
    reply = service.post([{"op": "lnk"}, QUESTION, LINK | {"producer": "p", "seq": 2}])
    assert len(reply["answers"]) == 1
    assert [rejection["line"] for rejection in reply["rejected"]] == [1, 3]
    assert reply["confirmed"] == [{"producer": "p", "seq": 0}]
    assert "rejected event 1 of an http message: unknown op 'lnk'" in service.log


@pytest.mark.parametrize(
    ("payload", "headers"),
    [
        (b" " * (limits.MAX_PAYLOAD_BYTES + 1), {}),
        (gzip.compress(b" " * (limits.MAX_PAYLOAD_BYTES + 1)), {"Content-Encoding": "gzip"}),
        (b"x\n" * (limits.MAX_PAYLOAD_EVENTS + 1), {}),
        (json.dumps([1] * (limits.MAX_PAYLOAD_EVENTS + 1)).encode(), {}),
        (b"\x80" * (limits.MAX_PAYLOAD_EVENTS + 2), {}),
    ],
    ids=["bytes", "gzip", "lines", "array", "msgpack"],
)
def test_a_payload_past_a_limit_is_refused_whole(service, payload, headers):
    before = service.summary()
    status, body = service.request("POST", "/events", payload, headers)
    assert status == 413
    assert "over the limit" in json.loads(body)["rejected"][0]["cause"]
    assert service.summary() == before | {"rejected": before["rejected"] + 1}


def test_uploads_past_the_queues_limit_meet_back_pressure(service):
    connections, size = [], limits.MAX_PAYLOAD_BYTES
    turned_away = ("sapflow_http_turned_away_total", "429")
    for _ in range(limits.MAX_QUEUED_BYTES // size + 1):
        connections.append(http.client.HTTPConnection("127.0.0.1", service.port))
        connections[-1].request("POST", "/events", b" " * (size - 1), {"Content-Length": str(size)})
    wait_until(lambda: turned_away in service.metrics(), 30)
    for connection in connections:
        connection.close()
    wait_until(lambda: service.request("POST", "/events", b" " * size)[0] == 200, 30)


def test_a_broken_request_changes_nothing(service):
    before = service.summary()
    cut_short = b"POST /events HTTP/1.1\r\nHost: localhost\r\nContent-Length: 500\r\n\r\n" + json_lines(
        [LINK]
    )
    for request in (cut_short, b"nonsense\r\n\r\n"):
        with socket.create_connection(("127.0.0.1", service.port)) as connection:
            connection.sendall(request)
    assert service.request("POST", "/events", b"not gzip", {"Content-Encoding": "gzip"})[0] == 400
    assert service.summary() == before


def stored(service):
    return {file.name: file.read_bytes() for file in service.state.iterdir()}


def raw_deflate(payload):
    return zlib.compress(payload, wbits=-zlib.MAX_WBITS)


def two_members(payload):
    return gzip.compress(payload[:-1]) + gzip.compress(payload[-1:])


@pytest.mark.parametrize(
    ("pack", "encoding"),
    [
        (gzip.compress, "gzip"),
        (gzip.compress, "x-gzip"),
        (two_members, "GZIP"),
        (zlib.compress, "deflate"),
        (raw_deflate, "deflate"),
    ],
)
def test_a_packed_body_that_is_cut_applies_nothing(service, pack, encoding):
    body = pack(json_lines({"op": "link", "edge": [n, n + 1]} for n in range(500)))
    before, headers = service.summary(), {"Content-Encoding": encoding}
    for size in (0, 1, 9, len(body) // 2, len(body) - 8, len(body) - 1):
        assert service.request("POST", "/events", body[:size], headers)[0] == 400
    assert service.summary() == before
    assert service.request("POST", "/events", body, headers)[0] == 200
    assert service.summary()["events"] == before["events"] + 500


def test_an_encoding_that_is_not_read_gets_415(service):
    body, before = json_lines([{"op": "link", "edge": [1, 2]}]), service.summary()
    for encoding in ("snappy", "br", "zstd", "compress", "gzip, br", "gzip, gzip", "identity, gzip"):
        status, reply = service.request("POST", "/events", body, {"Content-Encoding": encoding})
        assert (status, encoding in json.loads(reply)["error"]) == (415, True)
    assert service.summary() == before
    assert service.request("POST", "/events", body, {"Content-Encoding": "identity"})[0] == 200


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (b"\x93" + msgspec.msgpack.encode(LINK) * 2, "declares 3 events, and only 2"),
        ((msgspec.msgpack.encode(LINK) * 2)[:-1], "ends within event 2"),
        (b"[\n" + json_lines([LINK]), "never closed"),
    ],
)
def test_a_payload_that_is_cut_applies_nothing(service, payload, cause):
    before = service.summary(), stored(service)
    status, body = service.request("POST", "/events", payload)
    assert (status, cause in json.loads(body)["error"]) == (400, True)
    assert (service.summary(), stored(service)) == before


def test_only_a_payload_that_leaves_a_trace_is_journalled(service):
    scan = [{"op": "predict", "vertex": f"secret {n}", "record": False, "id": n} for n in range(300)]
    before = stored(service)
    assert len(service.post(scan)["answers"]) == 300
    assert stored(service) == before
    for last in (LINK, {"op": "bad"}, QUESTION, scan[0] | {"producer": "scanner", "offset": 0}):
        size = service.metrics()["sapflow_journal_bytes",]
        service.post([*scan, last])
        assert service.metrics()["sapflow_journal_bytes",] > size + len(json_lines(scan))


@pytest.mark.parametrize("name", ["orders/3", "7", "é %2F?\n"])
def test_a_producer_can_ask_for_its_last_offset(service, name):
    path = f"/producers/{quote(name)}"
    assert service.get(path) == {"producer": name, "seq": 0, "offset": None}
    reply = service.post(LINK | {"producer": name, "offset": offset} for offset in (0, 40, 12))
    assert reply == {"answers": [], "rejected": [], "confirmed": [{"producer": name, "offset": 40}]}
    assert service.get(path)["offset"] == service.get(f"/producers/{quote(name, safe='')}")["offset"] == 40
    assert service.request("GET", "/producers/" + "n" * 2000)[0] == 400


@pytest.mark.parametrize(
    "headers", [{"Origin": "http://page.invalid"}, {"Sec-Fetch-Site": "cross-site"}, {"Host": "page.invalid"}]
)
def test_another_origin_can_neither_post_nor_read(service, headers):
    before = service.summary()
    assert service.request("POST", "/events", json_lines([LINK]), headers)[0] == 403
    for path in ("/summary", "/metrics", "/producers/p", "/dashboard/status", "/dashboard/ask?vertex=a"):
        assert service.request("GET", path, None, headers)[0] == 403
    assert service.summary() == before


def test_metrics_agree_with_the_summary_and_escape_labels(service):
    service.post(
        [{"op": "update", "vertex": "awkward", "label": AWKWARD}, {"op": "delete", "vertex": "none"}]
    )
    summary, metrics = service.summary(), service.metrics()
    assert metrics["sapflow_events_total",] == summary["events"]
    assert metrics["sapflow_rejected_total",] == summary["rejected"]
    assert metrics["sapflow_trials_total", "vertex"] == metrics["sapflow_mistakes_total", "vertex"] == 1
    assert metrics["sapflow_class_trials", AWKWARD, "vertex"] == 1
    assert metrics["sapflow_latency_seconds_count",] == metrics["sapflow_messages_total", "http"]
    assert metrics["sapflow_queue_depth",] == metrics["sapflow_retraining_runs_total",] == 0


def test_a_second_service_on_the_state_or_the_port_exits_with_2(service, run_sapflow):
    for state, port, cause in ((service.state, 0, "is in use"), ("other", service.port, "already in use")):
        result = run_sapflow("serve", "--state", state, "--http", port)
        assert (result.returncode, cause in result.stderr) == (2, True)


def test_beyond_loopback_without_a_token_exits_with_2(run_sapflow, tmp_path, monkeypatch):
    monkeypatch.delenv("SAPFLOW_TOKEN", raising=False)
    result = run_sapflow("serve", "--state", "state", "--http", "0.0.0.0:0")
    assert (result.returncode, "needs a token" in result.stderr) == (2, True)
    assert not (tmp_path / "state").exists()


def test_restarts_keep_everything_and_the_journal_gives_the_answers_again(serve, run_sapflow, tmp_path):
    events = [event | {"id": n} for n, event in enumerate(mixed_events(1500))]
    service, expected = serve("--keep-journal", "--trees", 3, "--snapshot-every", 300), Engine(trees=3)
    answers = [
        a for start in range(0, 1000, 100) for a in service.post(events[start : start + 100])["answers"]
    ]
    service.kill()
    service = serve()
    answers += service.post(events[900:])["answers"]  # a hundred come again
    service.stop()
    assert_same(answers, as_dicts(expected.apply(events[:1000] + events[900:])))
    replayed = run_sapflow("replay", "state", "--out", "answers", "--json")
    assert_same([json.loads(line) for line in (tmp_path / "answers").read_text().splitlines()], answers)
    assert_same(json.loads(replayed.stdout), expected.summary())
    assert expected.summary()["duplicates"] == 100
    refused = run_sapflow("serve", "--state", "state", "--http", 0, "--trees", 4)
    assert (refused.returncode, "trees" in refused.stderr) == (2, True)


def test_a_kill_and_a_restart_change_nothing_that_expires(serve):
    options = {"keep_links": "6d", "keep_labels": "9d", "assume": "ok", "assume_after": "2d", "trees": 2}
    options["retrain_every"] = 0  # in the service a model takes effect later than in a replay
    flags = [word for name, value in options.items() for word in (f"--{name.replace('_', '-')}", value)]
    events, expected = list(timed_events(0, 1200)), Engine(typed=True, sum_links=True, **options)
    service, answers = serve("--typed", "--sum-links", "--snapshot-every", 250, *flags), []
    for start in range(0, 1200, 100):
        answers += service.post(events[start : start + 100])["answers"]
        if start in (100, 700):
            service.kill()
            service = serve()
    assert_same(answers, as_dicts(expected.apply(events)))
    summary, metrics = expected.summary(), service.metrics()
    assert_same(service.summary(), summary)
    assert metrics["sapflow_clock_seconds",] == summary["clock"]
    assert metrics["sapflow_expired_total", "links"] == summary["expired"]["links"] > 0
    assert metrics["sapflow_type_vertices", "card"] == summary["types"]["card"]["vertices"] > 0
    assert metrics["sapflow_assumptions_total",] == summary["assumed"]["total"] > 0


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit to fill the disk")
def test_a_full_disk_stops_acknowledgements_until_there_is_room(serve, broker, connect):
    service, client = serve("--mqtt", broker.url), connect(broker, "sapflow/answers")
    service.post([LINK] * 1000)
    full = (service.state / "journal-00000001").stat().st_size + 10
    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (full, resource.RLIM_INFINITY))
    for _ in range(2):
        status, body = service.request("POST", "/events", json_lines([LINK]))
        assert (status, b"cannot write the journal" in body) == (507, True)
    for number in range(limits.MAX_QUEUED_MESSAGES + 50):
        client.send(QUESTION | {"id": number})
    wait_until(lambda: service.metrics()["sapflow_queue_depth",])
    assert service.metrics()["sapflow_queue_depth",] <= limits.MAX_QUEUED_MESSAGES
    assert service.request("GET", "/healthz")[0] == 503
    assert service.summary()["events"] == 1000
    assert client.inbox.empty()
    assert "nothing is acknowledged" in service.log
    resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    numbers = range(limits.MAX_QUEUED_MESSAGES + 50)
    assert [client.receive_json()[1]["id"] for _ in numbers] == list(numbers)
    service.kill()
    assert service.start().summary()["events"] == 1000 + len(numbers)


def test_no_rejection_is_shown_that_names_an_erased_vertex(service):
    name = 'Rumpel"stiltskin' * 4
    bad = [
        {"op": "link", "edge": [name]},
        {"op": name},
        {"op": "link", "edge": [name, 1], "weight": "w" * 5000},
    ]
    service.post([{"op": "link", "edge": [name, "a"]}, *bad, {"op": "tick", "id": "unrelated"}])
    service.request("POST", "/events", b'{"op" "link", "edge": ["\\u0052umpel\\"stiltskin"]}\n\n')
    assert b"umpel" in service.request("GET", "/dashboard/status")[1]
    service.post([{"op": "erase", "vertex": name}])
    shown = service.request("GET", "/dashboard/status")[1]
    assert (b"umpel" in shown, b"unrelated" in shown) == (False, True)


def test_no_counter_falls_when_an_assumed_label_goes_or_after_a_crash(serve):
    def counters():
        kinds = ("mistakes_total", "trials_total", "assumptions_total")
        return {key: value for key, value in service.metrics().items() if key[0].endswith(kinds)}

    service = serve("--assume", "ok", "--assume-after", "1d")
    service.post([{"op": "update", "vertex": "ring", "label": "fraud", "time": 0}])
    service.post([{"op": "update", "vertex": "shop", "label": "ok"}])
    for row in range(5):
        service.post([{"op": "link", "edge": [row, "ring"]}, {"op": "predict", "vertex": row}])
    service.post([{"op": "tick", "time": 2 * 86_400}])
    before, mistakes = counters(), service.summary()["vertex"]["mistakes"]
    assert before["sapflow_mistakes_total", "vertex"] == mistakes
    service.post({"op": "update", "vertex": row, "label": "fraud"} for row in range(3))
    service.post({"op": "close", "vertex": row} for row in (3, 4))
    assert service.summary()["vertex"]["mistakes"] < mistakes
    after = counters()
    assert all(after[key] >= before[key] for key in before)
    withdrawn = service.metrics()["sapflow_mistakes_withdrawn_total",]
    assert after["sapflow_mistakes_total", "vertex"] - withdrawn == service.summary()["vertex"]["mistakes"]
    service.kill()
    service.start()
    assert counters() == after
