"""`serve --replicate`, on a real broker. `benchmarks/kafka.py` runs many more rounds."""

import json

from sapflow_protocols.journal.directory import StateDirectory
from sapflow_protocols.journal.recovery import recover
from tests.engine.payments import SCHEMA, rows
from tests.protocols.journal.streams import assert_same_engines, mixed_events
from tests.protocols.live.hooks import numbers_in, write_hook
from tests.protocols.live.kafka.rounds import BLOWS, Rounds, is_ready_as
from tests.protocols.live.kafka.test_consumer import ASK, VOTE, await_events, links, refusal
from tests.protocols.live.parts import json_lines, wait_until
from tests.protocols.live.test_vertex_retraining import EVERY, FLAGS, Stream

SNAPSHOTS_EACH_SECOND = """
from sapflow_protocols.live.kafka import journal_writer, replica
replica.SNAPSHOT_SECONDS, journal_writer._GRACE_SECONDS = 0.3, 0
"""


def refused(service):
    service.launch()
    with service.process.stdout:
        return refusal(service)


def test_nothing_acknowledged_is_lost_or_doubled_whatever_is_struck(kafka, topics, tmp_path, impatient):
    with Rounds(kafka, topics, tmp_path, 0, *impatient) as rounds:
        rounds.start()
        for blow in BLOWS:
            rounds.strike(blow)
        assert rounds.check().keys() >= {"taken", "refused", "through Kafka"}


def test_a_standby_reads_refuses_and_takes_over_with_its_own_limits(
    topics, serve, impatient, broker, connect, page, playwright
):
    first = serve(*VOTE, "--mqtt", broker.url, "--topic", topics.prefix)
    first.post(events := mixed_events(500))
    first.stop()
    flags = *topics.flags, *impatient, "--mqtt", broker.url
    leader = serve(*flags)  # the state that was there begins the journal
    leader.post([{"op": "predict", "vertex": "v1", "meta": "x" * 900_000}])  # an entry of several parts
    standby = serve(*flags, "--max-classes", 300, state="standby")
    wait_until(
        lambda: standby.get("/healthz") == {"status": "ready", "role": "standby", "leader": leader.url}
    )
    await_events(standby, len(events) + 1)
    assert standby.summary() == leader.summary() | {"role": "standby"}
    question = [{"op": "predict", "vertex": "v2", "record": False}]
    assert standby.post(question) == leader.post(question)
    status, body = standby.request("POST", "/events", json_lines([ASK]))
    assert status == 503 and f"the leader is {leader.url}" in json.loads(body)["error"]
    assert [each.request("GET", "/healthz?role=leader")[0] for each in (leader, standby)] == [200, 404]
    assert [each.metrics()["sapflow_leader",] for each in (leader, standby)] == [1, 0]
    page.goto(standby.url)
    playwright.expect(page.locator("#status")).to_have_text("standby")
    playwright.expect(page.locator("#trouble")).to_contain_text(leader.url)

    leader.kill()
    connect(broker).send(links(1)[0], f"{topics.prefix}/events")  # it waits in the leader's session
    await_events_after_recovery(standby, len(events) + 2)
    playwright.expect(page.locator("#status")).to_have_text("leader")
    await_events_after_recovery(leader.start(), len(events) + 2)
    for service in (leader, standby):
        service.stop()
    engines = [recover(StateDirectory(service.state)).engine for service in (leader, standby)]
    assert [engine.options.max_classes for engine in engines] == [300, 300]
    assert_same_engines(*engines)


def await_events_after_recovery(service, count):
    wait_until(lambda: json.loads(service.request("GET", "/summary")[1]).get("events") == count)


def test_the_topic_is_trimmed_of_what_was_erased_and_no_state_is_overwritten_in_silence(
    topics, serve, impatient
):
    topics.create(name="journal", retention_ms=1000, cleanup_policy="compact")  # which the service mends
    flags = *topics.flags, *impatient, *VOTE
    leader = serve(*flags, prelude=SNAPSHOTS_EACH_SECOND)
    leader.post([{"op": "schema", **SCHEMA}, *rows(0, 50), {"op": "link", "edge": ["card:SECRET", "shop:1"]}])
    standby = serve(*flags, state="standby")
    leader.post(rows(50, 60))
    await_events_after_recovery(standby, leader.summary()["events"])
    wait_until((standby.state / "record.sqlite").exists)
    standby.stop()
    leader.post([{"op": "erase", "vertex": "card:SECRET"}])
    end = topics.bounds("journal")[1]
    wait_until(lambda: topics.bounds("journal")[0] > end + 4)
    events = leader.summary()["events"]
    leader.stop()
    assert not any(b"SECRET" in record.value() for record in topics.read("journal"))

    assert "record.sqlite: has missed erasures" in refused(standby)
    (standby.state / "record.sqlite").unlink()
    await_events_after_recovery(standby.start(), events)
    wait_until(lambda: is_ready_as("leader", standby))
    standby.stop()

    topics.delete("journal")
    cause = refused(standby)
    assert "is empty, and the state has followed a journal" in cause
    await_events(serve(*flags, *cause.split()[-2:], state="standby"), events)
    assert "holds a state that does not come from" in refused(leader)


def test_a_standby_has_the_scores_of_the_leaders_hook_and_trains_its_own_at_a_takeover(
    topics, serve, impatient, tmp_path
):
    _, called, scored = write_hook(tmp_path, "hook")
    flags = *FLAGS, *topics.flags, *impatient, "--vertex-hook", "hook:train"
    stream = Stream(leader := serve(*flags))
    standby = serve(*flags, state="standby")
    stream.send(EVERY)
    assert stream.settled()["model"] == "hook"
    stream.send(20)
    await_events(standby, leader.summary()["events"])
    assert standby.summary()["vertex"] == leader.summary()["vertex"]
    ((trainer, _),) = numbers_in(called)
    assert {process for process, _ in numbers_in(scored)} == {trainer}

    leader.kill()
    wait_until(lambda: is_ready_as("leader", standby) and len(numbers_in(called)) == 2)
    stream.service = standby
    assert stream.settled()["model"] == "hook"
    stream.send(10)
    assert numbers_in(scored)[-1][0] == numbers_in(called)[1][0] != trainer
