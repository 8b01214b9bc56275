import itertools
import json
import subprocess

import msgpack
import pytest

from sapflow import Engine
from sapflow_protocols import load
from sapflow_protocols.live import limits
from tests.protocols.journal.streams import assert_same_engines, mixed_events
from tests.protocols.live.parts import SAPFLOW, json_lines, wait_until

FACTS = [{"op": "link", "edge": ["a", "b"]}, {"op": "update", "vertex": "a", "label": "spam"}]
QUESTION = {"op": "predict", "vertex": "b"}


def test_the_topics(serve, broker, connect):
    service = serve("--mqtt", broker.url)
    client = connect(broker, "sapflow/answers", "sapflow/rejected", "sapflow/confirmed", "mine")
    client.send(json_lines([*FACTS, QUESTION, QUESTION]))
    assert [json.loads(line)["label"] for line in client.receive().payload.splitlines()] == ["spam"] * 2

    client.send(msgpack.packb(QUESTION), ResponseTopic="mine", CorrelationData=b"42")
    reply = client.receive()
    assert (reply.topic, reply.properties.CorrelationData) == ("mine", b"42")
    assert msgpack.unpackb(reply.payload)["label"] == "spam"

    client.send([FACTS[0] | {"producer": "p", "seq": seq} for seq in (1, 3)])
    assert client.receive_json()[1]["expected"] == 2
    assert client.receive_json() == ("sapflow/confirmed", {"producer": "p", "seq": 1})

    client.send(FACTS[0] | {"producer": "log", "offset": 9})
    client.send([], UserProperty=("confirm", "log"))
    confirmed = [client.receive_json()[1] for _ in range(2)]
    assert confirmed == [{"producer": "log", "offset": 9}, {"producer": "log", "seq": 0, "offset": 9}]

    bad = [
        (b"\x00\xff", {}, "UTF-8"),
        (b" " * (limits.MAX_PAYLOAD_BYTES + 1), {}, "over the limit"),
        (b"\x92" + msgpack.packb(FACTS[0]), {}, "cut short"),
        (QUESTION, {"ResponseTopic": "sapflow/events"}, "service's own"),
        (QUESTION, {"ResponseTopic": "sapflow/confirmed"}, "service's own"),
        (QUESTION, {"ResponseTopic": "a/" * 300}, "levels"),
        (QUESTION, {"UserProperty": ("a", "\ufeff")}, "cannot be read"),
    ]
    for payload, properties, cause in bad:
        client.send(payload, **properties)
        topic, rejection = client.receive_json()
        assert (topic, cause in rejection["cause"]) == ("sapflow/rejected", True)

    service.stop()
    client.send(QUESTION | {"id": "while away"})
    service.start()
    assert client.receive_json()[1]["id"] == "while away"  # and no bad message came again
    assert [service.summary()[key] for key in ("events", "rejected")] == [8, len(bad)]


def test_a_clean_stop_in_mid_stream_loses_and_doubles_no_unmarked_event(serve, broker, connect):
    service, client = serve("--mqtt", broker.url, "--model", "vote"), connect(broker)
    for number in range(3000):
        client.paho.publish("sapflow/events", json_lines([{"op": "link", "edge": [number, -1]}] * 10), 1)
    wait_until(lambda: service.summary()["events"])
    service.stop()
    service.start()
    wait_until(lambda: service.summary()["graph"]["links"] == 3000)
    assert service.summary()["events"] == 30_000


def test_a_response_topic_that_the_broker_forbids_does_not_block_the_stream(
    serve, start_broker, connect, tmp_path
):
    (tmp_path / "acl").write_text("topic readwrite sapflow/#\n")
    broker = start_broker(f"acl_file {tmp_path / 'acl'}")
    serve("--mqtt", broker.url, "--model", "vote")
    client = connect(broker, "sapflow/answers")
    client.send(QUESTION, ResponseTopic="forbidden")
    client.send(QUESTION | {"id": "next"})
    assert client.receive_json()[1]["id"] == "next"


def test_readiness_follows_the_broker_and_answers_fit_its_packets(serve, start_broker, connect):
    broker = start_broker("max_packet_size 2000")
    broker.kill()
    service = serve("--mqtt", broker.url, "--topic", "a/b", ready=False)
    for _ in range(2):
        wait_until(lambda: service.request("GET", "/healthz")[0] == 503)
        assert service.post([QUESTION])["answers"]
        broker.start()
        service.wait_until_ready()
        client, answers = connect(broker, "a/b/answers"), []
        client.send([QUESTION | {"id": n} for n in range(40)], "a/b/events")
        while len(answers) < 40:
            answers += [json.loads(line)["id"] for line in client.receive().payload.splitlines()]
        assert answers == list(range(40))
        client.close()
        broker.kill()
    service.stop()
    assert "lost the broker" in service.log
    assert "Traceback" not in service.log


def test_a_reply_that_is_too_large_for_the_broker_comes_in_parts_and_applies_once(
    serve, start_broker, connect
):
    broker = start_broker("message_size_limit 131072")
    service, client, answers = serve("--mqtt", broker.url), connect(broker, "sapflow/answers"), []
    service.post([{"op": "update", "vertex": n, "label": n} for n in range(9)])
    client.send(json_lines({"op": "predict", "vertex": f"v{n}"} for n in range(3000)))
    client.send(QUESTION | {"meta": "m" * 130_950})
    client.send(QUESTION)
    while len(answers) < 3001:
        answers += [json.loads(line)["vertex"] for line in client.receive().payload.splitlines()]
    assert answers == [*(f"v{n}" for n in range(3000)), "b"]
    metrics = service.metrics()
    counts = [metrics[f"sapflow_{name}_total",] for name in ("events", "mqtt_replies_dropped")]
    assert counts == [3011, 1]
    assert "dropped a reply to 'sapflow/answers'" in service.log


def test_a_hang_up_loses_nothing_repeats_at_most_one_message_and_a_shortened_session_is_logged(
    serve, broker, start_relay, connect
):
    acknowledgements, lost = itertools.count(1), []

    def inward(kind, body):
        if len(body) > 20_000 or (kind == 0x40 and next(acknowledgements) % 25 == 0):
            return lost.append(kind)
        return body

    def outward(kind, body):
        expiry = b"\x11" + (3600).to_bytes(4)
        return body[:2] + bytes([body[2] + len(expiry)]) + body[3:] + expiry if kind == 0x20 else body

    service = serve("--mqtt", start_relay(broker, inward=inward, outward=outward).url, "--model", "vote")
    client, answered = connect(broker, "sapflow/answers"), set()
    client.send([QUESTION | {"meta": n} for n in range(1000)])
    for _ in range(80):
        client.send(FACTS[0])
    client.send(QUESTION | {"meta": 1000})
    while len(answered) < 1001:
        answered |= {json.loads(line)["meta"] for line in client.receive().payload.splitlines()}
    wait_until(lambda: lost.count(0x40) >= 3, 60)
    client.send(QUESTION | {"meta": "last"})
    while b"last" not in client.receive().payload:
        pass
    assert 0 <= service.summary()["events"] - 1082 <= lost.count(0x40)
    assert 0x32 in lost
    assert "shortened the session's expiry to 3600 s" in service.log


@pytest.mark.parametrize("limit", ["max_packet_size 3000", "message_size_limit 3000"])
def test_publish_keeps_to_the_brokers_size_and_waits_out_a_quota(
    serve, start_broker, start_relay, run_sapflow, tmp_path, limit
):
    publications = itertools.count()

    def over_quota(kind, body):
        packet_id = body[2 + len("sapflow/events") :][:2]
        return [b"\x40\x03" + packet_id + b"\x97"] if kind == 0x32 and 4 <= next(publications) < 9 else body

    broker = start_broker(limit)
    service, url = serve("--mqtt", broker.url, "--model", "vote"), start_relay(broker, inward=over_quota).url
    events = [{"op": "link", "edge": [n, -1]} for n in range(1000)]
    (tmp_path / "log").write_bytes(json_lines(events))
    result = run_sapflow("publish", "log", "--mqtt", url, "--json", "--producer", "p")
    assert (result.returncode, json.loads(result.stdout)["resent"] > 0) == (0, True)
    (tmp_path / "log").write_bytes(json_lines([*events, FACTS[0], FACTS[0] | {"meta": "m" * 3000}, FACTS[0]]))
    result = run_sapflow("publish", "log", "--mqtt", url, "--producer", "p")
    assert (result.returncode, "log:1002: the broker refuses this event" in result.stderr) == (2, True)
    assert service.summary()["events"] == service.get("/producers/p")["seq"] == 1001


def test_publish_names_bad_lines_and_a_second_run_doubles_nothing(serve, broker, run_sapflow, tmp_path):
    service = serve("--mqtt", broker.url)
    own = FACTS[0] | {"producer": "theirs", "seq": 1}
    unsigned = {"op": "update", "edge": ["a", "b"], "label": "neither"}
    (tmp_path / "log").write_bytes(json_lines([*FACTS, unsigned, own, own]) + b"garbage\n")
    first = run_sapflow("publish", "log", "--mqtt", broker.url, "--batch", 2, "--json")
    assert first.returncode == 1
    assert sorted(line[:6] for line in first.stderr.splitlines()) == ["log:3:", "log:6:"]
    report, summary = json.loads(first.stdout), service.summary()
    assert [report[key] for key in ("events", "confirmed", "rejected", "resent")] == [5, 5, 2, 0]
    assert [summary[key] for key in ("events", "rejected", "duplicates")] == [3, 2, 0]
    assert "It had 5 from an earlier run" in run_sapflow("publish", "log", "--mqtt", broker.url).stdout
    piped = run_sapflow("publish", "-", "--mqtt", broker.url, input=json_lines(FACTS).decode())
    assert (piped.returncode, service.summary()["events"]) == (0, 5)


@pytest.mark.parametrize(("anonymous", "cause"), [(True, "no service confirms"), (False, "Not authorized")])
def test_publish_that_cannot_succeed_says_why(start_broker, run_sapflow, tmp_path, anonymous, cause):
    (tmp_path / "log").write_bytes(json_lines(FACTS))
    result = run_sapflow("publish", "log", "--mqtt", start_broker(anonymous=anonymous).url, "--timeout", 0.5)
    assert (result.returncode, cause in result.stderr) == (2, True)


def test_nothing_is_lost_or_doubled_when_the_service_and_the_broker_are_killed(
    serve, broker, tmp_path, cleanup
):
    events = mixed_events(100_000, vertices=2000)
    service = serve("--mqtt", broker.url, "--trees", 2, "--retrain-every", 0, "--snapshot-every", 15_000)
    command = [*SAPFLOW, "publish", "-", "--mqtt", broker.url, "--json"]
    publisher = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    cleanup(publisher.kill)
    for step, victims in enumerate([[service], [broker], [service], [service, broker], [broker]]):
        # The pipe is fed by parts, so that on any machine each kill comes before the end of the stream.
        publisher.stdin.write(json_lines(events[step * 18_000 : (step + 1) * 18_000]))
        publisher.stdin.flush()
        while service.summary()["events"] < step * 18_000 + 9000:
            service.get(f"/dashboard/ask?vertex=v{step}")
        service.get("/dashboard/ask?vertex=v1&to=v2")
        for victim in victims:
            victim.kill()
        for victim in reversed(victims):
            victim.start()
    report = json.loads(publisher.communicate(json_lines(events[90_000:]), timeout=300)[0])
    assert (publisher.returncode, report["confirmed"]) == (0, 100_000)
    assert report["resent"] > 0
    assert service.summary()["events"] == 100_000
    service.kill()
    expected = Engine(trees=2, retrain_every=0)
    expected.apply(events)
    assert_same_engines(load(service.state), expected, vertices=2000, ignoring=["duplicates"])
