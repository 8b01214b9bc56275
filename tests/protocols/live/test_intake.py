"""The order of writing, applying and replying, seen from inside."""

import asyncio

import pytest

from sapflow import Engine
from sapflow_protocols import load
from sapflow_protocols.errors import InputError
from sapflow_protocols.journal import disk
from sapflow_protocols.journal.store import Store
from sapflow_protocols.live import snapshots
from sapflow_protocols.live.intake import Intake, Submission
from sapflow_protocols.live.monitor import Monitor
from sapflow_protocols.live.retrainer import Retrainer, RetrainSettings
from tests.protocols.journal.streams import mixed_events
from tests.protocols.live.parts import json_lines

LINK = json_lines([{"op": "link", "edge": ["a", "b"]}])


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path) as store:
        store.begin(Engine("vote"))
        yield store


def run(engine, store, groups, reply=lambda result: None):
    """Each group arrives at once."""

    async def scenario():
        taker = snapshots.Snapshots(engine, store, None)
        for group in groups:
            intake = Intake(engine, store, Monitor(), Retrainer(engine, RetrainSettings()), taker)
            for message in group:
                intake.submit(Submission(message, "test", 0.0, reply))
            intake.stop()
            await intake.run()
            await taker.take_last(consistent=False)

    asyncio.run(scenario())


def test_all_that_has_arrived_shares_one_fsync_before_any_reply(store, monkeypatch):
    happenings = []
    monkeypatch.setattr(disk, "sync", lambda descriptor: happenings.append("fsync"))
    run(Engine("vote"), store, [[LINK] * 3, [LINK]], lambda result: happenings.append("reply"))
    assert happenings == ["fsync", "reply", "reply", "reply", "fsync", "reply"]


def test_a_message_that_breaks_the_engine_does_not_stay_in_the_journal(store, tmp_path):
    engine = Engine("vote")
    run(engine, store, [[LINK]])
    engine.apply = lambda *arguments: 1 / 0
    with pytest.raises(InputError, match="ZeroDivisionError"):
        run(engine, store, [[LINK]], pytest.fail)
    assert load(tmp_path).summary()["events"] == 1


def test_the_disk_is_bounded(store, tmp_path, monkeypatch):
    monkeypatch.setattr(snapshots, "_LEAST_JOURNAL_BYTES", 1000)
    message, sizes = json_lines(mixed_events(500, vertices=10)), []
    run(
        Engine("vote", retrain_every=0),
        store,
        [[message]] * 60,
        lambda _: sizes.append(store.directory.size()),
    )
    assert max(sizes) <= 2.1 * store.snapshot_bytes + len(message) < 20 * len(message)
    assert load(tmp_path).summary()["events"] == 60 * 500


def test_a_snapshot_that_fails_loses_nothing(store, tmp_path, monkeypatch, caplog):
    def full(path, packed):
        raise OSError(28, "No space left on device", str(path))

    monkeypatch.setattr(snapshots, "_LEAST_REPLAY_SECONDS", 0)
    monkeypatch.setattr("sapflow_protocols.journal.codec.write_snapshot", full)
    run(Engine("vote"), store, [[LINK]] * 3)
    assert caplog.text.count("cannot write a snapshot") == 1
    assert load(tmp_path).summary()["events"] == 3
