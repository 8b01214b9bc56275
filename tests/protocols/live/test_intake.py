"""The order of writing, applying and replying, seen from inside."""

import json
import random

import pytest

from sapflow import Engine
from sapflow_protocols import load
from sapflow_protocols.errors import InputError
from sapflow_protocols.journal import disk
from sapflow_protocols.journal.store import Store
from sapflow_protocols.live import limits, snapshots
from sapflow_protocols.live.engine_thread import EngineThread
from sapflow_protocols.live.intake import Intake
from sapflow_protocols.live.monitor import Monitor
from sapflow_protocols.live.retrainer import Retrainers, RetrainSettings
from sapflow_protocols.live.ways import Submission
from tests.protocols.formats.awkward import any_payloads
from tests.protocols.formats.test_payloads import with_little_stack
from tests.protocols.journal.streams import assert_same_engines, mixed_events
from tests.protocols.live.parts import json_lines

LINK = json_lines([{"op": "link", "edge": ["a", "b"]}])


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path) as store:
        store.begin(Engine("vote"))
        yield store


def run(engine, store, groups, reply=lambda reply: None, every=None):
    """Each group arrives at once."""

    async def scenario(thread):
        taker = snapshots.Snapshots(engine, thread, store, every)
        for group in groups:
            intake = Intake(
                engine, thread, store, Monitor(), Retrainers(engine, thread, RetrainSettings()), taker
            )
            await intake.lead()
            for message in group:
                intake.submit(Submission(message, "test", 0.0, reply))
            intake.stop()
            await intake.run()
            await taker.take_last(consistent=False)

    EngineThread.drive(scenario)


def test_all_that_has_arrived_shares_one_fsync_before_any_reply(store, monkeypatch):
    happenings = []
    monkeypatch.setattr(disk, "sync", lambda descriptor: happenings.append("fsync"))
    run(Engine("vote"), store, [[LINK] * 3, [LINK]], lambda result: happenings.append("reply"))
    assert happenings == ["fsync", "reply", "reply", "reply", "fsync", "reply"]


def test_a_message_that_breaks_the_engine_does_not_stay_in_the_journal(store, tmp_path):
    engine = Engine("vote")
    run(engine, store, [[LINK]])
    engine.apply = lambda *arguments: 1 / 0
    with pytest.raises(InputError, match=r"ZeroDivisionError.*not journalled.*sapflow set-aside"):
        run(engine, store, [[LINK]], pytest.fail)
    assert load(tmp_path).summary()["events"] == 1


@pytest.mark.parametrize("seed", range(6))
def test_for_any_payloads_the_live_state_is_the_recovered_one(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(limits, "MAX_PROBABILITIES", 60)
    rng, replies = random.Random(seed), []
    engine = Engine(("blend", "dprop", "shazoo")[seed % 3], 2, retrain_every=0, max_waiting=20)
    with Store(tmp_path) as store:
        store.begin(engine)
        payloads = any_payloads(rng, engine.confirmed)
        groups = ([next(payloads) for _ in range(rng.randint(1, 3))] for _ in range(60))
        run(engine, store, groups, replies.append, every=700 if seed % 2 else None)
    recovered = with_little_stack(lambda: load(tmp_path)) if seed else load(tmp_path)
    assert recovered.confirmed("p") == engine.confirmed("p") > 50
    assert recovered.last_offset("log") == engine.last_offset("log") > 50
    assert 5 < sum(reply.is_refused for reply in replies) < len(replies) / 2
    assert_same_engines(recovered, engine)


def classes(count, length=1):
    return [{"op": "update", "vertex": n, "label": str(n).rjust(length, "c")} for n in range(count)]


@pytest.mark.parametrize(
    ("before", "within", "target", "most"),
    [
        (classes(20), [], {"vertex": "v"}, 50),
        ([], classes(20), {"vertex": "v"}, 50),
        (classes(20), classes(20), {"vertex": "v", "record": False}, 50),
        (classes(10, 201), [], {"vertex": "v"}, 33),
        (classes(20), [], {"edge": ["u", "v"]}, 500),
    ],
    ids=["known classes", "classes that it brings", "both", "long names", "signs"],
)
def test_questions_times_classes_are_limited_before_the_journal(
    store, monkeypatch, before, within, target, most
):
    monkeypatch.setattr(limits, "MAX_PROBABILITIES", 1000)
    fits, over = (
        json_lines(within + [{"op": "predict", "id": tag, **target}] * n)
        for tag, n in (("fits", most), ("over", most + 1))
    )
    run(Engine("vote"), store, [[json_lines(before), over, fits, fits]], (replies := []).append)
    assert [(reply.is_refused, len(reply.answers)) for reply in replies[1:]] == [
        (True, 0),
        (False, most),
        (False, most),
    ]
    assert "questions times the classes" in replies[1].result.rejected[0]["cause"]
    assert b'"over"' not in store.directory.file("journal", 1).read_bytes()


def test_recovery_builds_no_answers_and_is_exempt_from_that_limit(store, tmp_path, monkeypatch):
    questions = [{"op": "predict", "vertex": n, "explain": True} for n in range(40)]
    run(Engine("vote"), store, [[json_lines(classes(20) + questions)]], (replies := []).append)
    assert len(json.loads(replies[0].answers[-1])["probabilities"]) == 20
    monkeypatch.setattr(limits, "MAX_PROBABILITIES", 1)
    apply, answers = Engine.apply, []
    monkeypatch.setattr(Engine, "apply", lambda *given: answers.extend(apply(*given)))
    assert load(tmp_path).summary()["waiting_predictions"] == 20
    assert [(answer.probabilities, answer.explanation) for answer in answers] == [({}, None)] * 40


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
