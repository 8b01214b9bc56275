"""Copies, moves and backups of a state, against a real broker."""

import json
import shutil

import pytest

from tests.protocols.live.parts import PATIENCE, wait_until

SHORT_PROBATION = "from sapflow_protocols.live.mqtt import consumer; consumer.PROBATION_SECONDS = 0.2"


def send(client, count):
    for number in range(count):
        client.send({"op": "link", "edge": [number, -1]})


def wait_for_events(service, count):
    wait_until(lambda: service.summary()["events"] >= count, 60)
    assert service.summary()["events"] == count


def as_format_2_wrote_it(state):
    identity = json.loads((state / "settings.json").read_text())["identity"]
    settings = {"version": 2, "identity": identity, "keep_journal": False}
    (state / "settings.json").write_text(json.dumps(settings))


def test_a_copy_takes_no_events_and_a_moved_state_keeps_them(serve, broker, connect, tmp_path):
    flags, client = ("--mqtt", broker.url, "--model", "vote"), connect(broker)
    serve(*flags).stop()
    shutil.copytree(tmp_path / "state", tmp_path / "copy")
    send(client, 300)
    with pytest.raises(AssertionError, match=r"shares its MQTT session with .*state, .*--mqtt-session new"):
        serve(*flags, state="copy")
    copy = serve(*flags, "--mqtt-session", "new", state="copy")
    (tmp_path / "state").rename(tmp_path / "moved")
    moved = serve(*flags, state="moved", prelude=SHORT_PROBATION)
    send(client, 5)
    wait_for_events(moved, 305)
    wait_for_events(copy, 5)
    assert "resumed its session" in moved.log and "began a new session" in copy.log


def test_a_copy_with_no_recorded_home_gives_way_to_the_running_original(
    serve, broker, connect, cli, tmp_path
):
    flags, client = ("--mqtt", broker.url, "--model", "vote"), connect(broker)
    serve(*flags).stop()
    as_format_2_wrote_it(tmp_path / "state")
    shutil.copytree(tmp_path / "state", tmp_path / "copy")
    assert cli("compact --state copy")[0] == 0
    send(client, 10)
    original = serve(*flags, prelude=SHORT_PROBATION)
    wait_for_events(original, 10)
    copy = serve(*flags, state="copy", ready=False)
    send(client, 200)
    assert copy.process.wait(PATIENCE) == 2
    assert "another service was using its MQTT session" in copy.log
    wait_until(lambda: original.summary()["graph"]["links"] == 200, 60)
    assert json.loads(cli("replay copy --json")[1])["events"] == 0
    original.stop()
    with pytest.raises(AssertionError, match="another service was using"):
        copy.start()


def test_a_former_topic_brings_no_new_events(serve, broker, connect):
    flags, client = ("--mqtt", broker.url, "--model", "vote"), connect(broker, "other/answers")
    serve(*flags).stop()
    service = serve(*flags, "--topic", "other")
    for _ in range(2):  # an answer shows that the broker has read what the service sent before it
        client.send({"op": "predict", "vertex": "a"}, "other/events")
        client.receive()
        send(client, 1)
    assert service.summary()["graph"]["links"] == 0
