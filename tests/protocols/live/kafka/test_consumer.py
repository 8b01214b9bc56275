"""`serve --kafka` and `publish --kafka`, on a real broker."""

import json

import msgspec

from sapflow import Engine
from tests.engine.payments import SCHEMA, rows
from tests.protocols.journal.streams import as_dicts, assert_same, mixed_events
from tests.protocols.live.kafka.parts import PASSWORD
from tests.protocols.live.parts import PATIENCE, json_lines, wait_until

VOTE = "--model", "vote"
ASK = {"op": "predict", "vertex": "a"}


def links(count, name="v"):
    return [{"op": "link", "edge": [f"{name}{n}", "hub"]} for n in range(count)]


def await_events(service, count):
    wait_until(lambda: service.summary()["events"] >= count)
    assert service.summary()["events"] == count


def refusal(service):
    """The last line of a service that stops by itself."""
    assert service.process.wait(PATIENCE) == 2, service.log
    return service.log.splitlines()[-1]


def test_records_of_every_kind_are_answered_with_their_keys_and_headers(topics, serve):
    topics.create(max_message_bytes=20 << 20)
    service, headers = serve(*topics.flags, *VOTE), [("trace", b"\xff1"), ("trace", None)]
    service.post([{"op": "link", "edge": ["y", "z"]}, {"op": "update", "vertex": "z", "label": "y"}])
    watch = {"op": "watch", "label": "x", "above": 0.5}
    topics.send(
        [watch, {"op": "link", "edge": ["a", "b"]}, None, b"", {"op": "update", "vertex": "b", "label": "x"}]
    )
    topics.send([ASK | {"id": 1}], key=b"one", headers=headers)
    topics.send([b"{oops}", b"\xff\xfe"], key=b"bad", headers=headers)
    topics.send([json_lines([ASK | {"id": 2}, {"op": "link"}, ASK | {"id": 3}])], key=b"batch")
    topics.send([b" " * (9 << 20)], key=b"large")
    topics.send([msgspec.msgpack.encode(ASK | {"id": 4}), None], key=b"packed")

    *plain, packed = topics.read("answers", 4)
    assert [(r.key(), r.headers(), json.loads(r.value())["id"]) for r in plain] == [
        (b"one", headers, 1),
        (b"batch", None, 2),
        (b"batch", None, 3),
    ]
    assert (packed.key(), msgspec.msgpack.decode(packed.value())["label"]) == (b"packed", "x")
    rejected = [(r.key(), json.loads(r.value())) for r in topics.read("rejected", 4)]
    places = [(key, each["record"]["offset"], each["line"]) for key, each in rejected]
    assert places == [(b"bad", 6, 1), (b"bad", 7, 1), (b"batch", 8, 2), (b"large", 9, 1)]
    service.post([watch])
    assert [alert["vertex"] for alert in topics.values("alerts", 1)] == ["a"]
    wait_until(lambda: topics.committed() == {0: 12})
    assert service.get(f"/producers/{topics.events}%2F0")["offset"] == 11
    assert "the record at offset 8 of partition 0" in service.log

    # An aborted transaction is passed over, and a new partition is read from its start.
    producer = topics.new_producer(transactional_id=topics.prefix)
    producer.init_transactions(PATIENCE)
    for name, end in (("aborted", producer.abort_transaction), ("committed", producer.commit_transaction)):
        producer.begin_transaction()
        topics.send([ASK | {"id": name}], producer=producer)
        end(PATIENCE)
    topics.grow(2)
    topics.send([ASK | {"id": "new"}], 1)
    wait_until(lambda: topics.committed() == {0: 16, 1: 1})
    assert {json.loads(record.value())["id"] for record in topics.read("answers")[4:]} == {"committed", "new"}

    # What is applied and not known to be answered is answered again, and leaves no trace.
    before = service.summary()
    service.stop()
    topics.commit(5)
    service.start()
    wait_until(lambda: topics.committed() == {0: 16, 1: 1})
    assert [record.key() for record in topics.read("answers")[6:]] == [
        b"one",
        b"batch",
        b"batch",
        b"packed",
        None,
    ]
    assert service.summary() == before


def test_a_backlog_is_merged_by_time_and_applied_once_through_kills(topics, serve, kafka):
    topics.create(3)
    events = [{"op": "schema", **SCHEMA}, *rows(0, 3000)]
    for partition in range(3):
        topics.send([e | {"meta": "x" * 2000} for e in events[partition::3]], partition)
    prelude = "from sapflow_protocols.live.kafka import partitions\npartitions._HELD_BYTES = 1"
    service = serve(*topics.flags, *VOTE, prelude=prelude)
    wait_until(lambda: service.summary()["events"] > 500, pause=0)
    service.kill()
    service.start()
    kafka.kill()
    wait_until(lambda: service.request("GET", "/healthz") == (503, b'{"status":"waiting for Kafka"}\n'))
    assert service.post([ASK | {"record": False}])["answers"]
    kafka.start()
    wait_until(lambda: sum(topics.committed().values()) == len(events))

    engine = Engine("vote")
    expected = {answer["vertex"]: answer["probabilities"] for answer in as_dicts(engine.apply(events))}
    assert_same({answer["vertex"]: answer["probabilities"] for answer in topics.values("answers")}, expected)
    assert_same(service.summary(), engine.summary())
    assert service.metrics()["sapflow_kafka_lag",] == 0


def test_a_backlog_waits_for_the_model_that_it_would_outrun(topics, serve):
    topics.create()
    topics.send([e | {"meta": "x" * 2000} for e in [{"op": "schema", **SCHEMA}, *rows(0, 3000)]])
    patient = "from sapflow_protocols.live.kafka import consumer\nconsumer._MODEL_SECONDS = 300"
    serve(*topics.flags, "--trees", 1, prelude=patient)
    expected = Engine(trees=1, schema=SCHEMA).apply(rows(0, 3000))[-1].model
    assert topics.values("answers", 3000)[-1]["model"] >= expected - 2 > 2


def test_a_gap_or_a_new_topic_stops_the_service_until_it_is_accepted(topics, serve):
    topics.create()
    topics.send(links(5))
    topics.delete_before(2)  # before the first start, so nothing was due
    await_events(service := serve(*topics.flags, *VOTE), 3)
    service.stop()
    topics.send(links(10, "w"))
    topics.delete_before(9)
    cause = refusal(service.start(ready=False))
    assert f"partition 0 of {topics.events} no longer has the offsets 5 to 8" in cause

    await_events(service := serve(*topics.flags, *cause.split()[-2:]), 9)
    topics.delete()
    topics.create()
    topics.send(links(30, "x"))
    cause = refusal(service)
    assert "was made anew" in cause
    await_events(serve(*topics.flags, *cause.split()[-2:]), 39)


def test_a_full_queue_leaves_records_with_kafka_and_a_reply_too_large_is_dropped(topics, serve):
    topics.create()
    topics.create(name="answers", max_message_bytes=2000)
    topics.send([[event] for event in links(3000)])  # arrays are not joined
    service = serve(*topics.flags, *VOTE)
    await_events(service, 3000)
    assert service.post(links(1, "http")) == {"answers": [], "rejected": []}
    topics.send([ASK | {"meta": [n**9 for n in range(900)]}])
    wait_until(lambda: topics.committed() == {0: 3001})
    topics.send([ASK | {"id": "next"}])
    assert [answer["id"] for answer in topics.values("answers", 1)] == ["next"]
    assert service.metrics()["sapflow_kafka_replies_dropped_total",] == 1


def test_publish_and_serve_log_in_over_tls_and_a_log_sent_twice_is_applied_once(
    topics, kafka, serve, cli, write
):
    def flags(password, more=f"ssl.ca.location={kafka.certificate}"):
        login = (
            f"security.protocol=SASL_SSL\nsasl.mechanism=PLAIN\nsasl.username=ann\nsasl.password={password}"
        )
        path = write(f"{login}\n{more}", "client.properties")
        return f"--kafka {kafka.secure_address} --topic {topics.prefix} --kafka-config {path}"

    events = mixed_events(1000)
    write(json_lines(events) + b"oops\n", "log.jsonl")
    status, _, errors = cli(f"publish log.jsonl {flags('wrong-sesame')}")
    assert status == 2 and "Invalid username or password" in errors and "sesame" not in errors
    status, _, errors = cli(f"publish log.jsonl {flags(PASSWORD, '')}")
    assert status == 2 and "certificate verify failed" in errors
    for _ in range(2):
        status, output, errors = cli(f"publish log.jsonl {flags(PASSWORD)}")
        assert status == 1 and "Kafka has all 1,001 events" in output and "log.jsonl:1001: not JSON" in errors

    service, engine = serve(*flags(PASSWORD).split(), *VOTE), Engine("vote")
    wait_until(lambda: topics.committed() == {0: topics.bounds("events")[1]})
    expected = as_dicts(engine.apply(events))
    assert_same(topics.values("answers")[: len(expected)], expected)
    assert [service.summary()[count] for count in ("events", "rejected", "duplicates")] == [1000, 1, 1001]
    assert PASSWORD not in service.log
