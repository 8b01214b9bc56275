"""Retraining in the service: in another process, at a journalled place, and across crashes."""

import json
import random

import pytest

from sapflow_protocols.journal.offline import replay_journal
from tests.protocols.journal.streams import as_dicts, assert_same
from tests.protocols.live.hooks import is_gone, numbers_in, write_hook
from tests.protocols.live.parts import wait_until

EVERY = 200


class Stream:
    """Sends signs, each after its question, and keeps the answers."""

    def __init__(self, service):
        self.service, self.answers, self._count, self._rng = service, [], 0, random.Random(0)

    def send(self, signs):
        events = []
        for number in range(self._count, self._count + signs):
            edge = [f"u{number // 40}", f"v{number % 40}"]
            good = (number % 4 > 0) == (self._rng.random() < 0.9)
            events += [{"op": "predict", "edge": edge}, {"op": "update", "edge": edge, "label": good}]
        self._count += signs
        self.answers += self.service.post(events)["answers"]

    def wait_for(self, count, value):
        wait_until(lambda: self.service.summary()["retraining"][count] >= value)
        return self.service.summary()["retraining"]

    def assert_the_journal_agrees(self):
        again = []
        engine = replay_journal(self.service.state, {}, again.extend, pytest.fail)
        assert_same(json.loads(json.dumps(as_dicts(again))), self.answers)
        assert_same(engine.summary(), self.service.summary(), ignoring=["warnings"])


def test_the_built_in_model_is_journalled_and_stored(serve, tmp_path):
    service = serve("--retrain-every", EVERY, "--keep-journal", "--retrain-export", "batches")
    stream = Stream(service)
    stream.send(EVERY + 10)
    service.kill()  # while the run is due, so that it must start again
    service.start()
    retraining = stream.wait_for("runs", 1)
    assert (retraining["model"], retraining["last"]["examples"]) == ("built-in", EVERY)
    assert retraining["last"]["seconds"] > 0
    assert any((tmp_path / "batches").iterdir())
    stream.send(50)
    service.stop()
    assert service.start().summary()["retraining"] == retraining
    stream.send(50)
    stream.assert_the_journal_agrees()


def test_a_hooks_model_scores_in_its_own_process_and_survives_bad_runs_and_a_crash(serve, tmp_path):
    order, called, scored = write_hook(tmp_path, "my_hook")
    service = serve("--retrain-every", EVERY, "--keep-journal", "--retrain-hook", "my_hook:train")
    stream = Stream(service)

    def rows_scored_for(signs):
        before = len(numbers_in(scored))
        stream.send(signs)
        return numbers_in(scored)[before:]

    order.write_text("hang")
    stream.send(2 * EVERY)  # the first batch is overtaken before it is taken
    ((trainer, examples),) = wait_until(lambda: numbers_in(called))
    assert (trainer != service.process.pid, examples) == (True, 2 * EVERY)
    assert rows_scored_for(10) == []  # answers go on
    order.write_text("succeed")
    assert stream.wait_for("runs", 1)["model"] == "hook"
    assert rows_scored_for(10) == [(trainer, 20)]

    for failures, (what, cause) in enumerate([("raise", "no such column"), ("die", "status 3")], 1):
        order.write_text(what)
        stream.send(EVERY)
        assert cause in stream.wait_for("failures", failures)["last_failure"]
        assert rows_scored_for(10) == [(trainer, 20)]
    (tmp_path / "break").touch()
    assert rows_scored_for(2) == []
    assert "broken on purpose" in service.log
    (tmp_path / "break").unlink()

    service.get("/dashboard/ask?vertex=u1&to=nobody")
    summary = service.summary()
    order.write_text("hang")
    service.kill()
    wait_until(lambda: is_gone(trainer))
    assert_same(service.start().summary(), summary)
    wait_until(lambda: len(numbers_in(called)) == 4)
    trainer, examples = numbers_in(called)[-1]
    assert (examples, rows_scored_for(10)) == (2 * EVERY, [])
    order.write_text("succeed")
    wait_until(lambda: "back in use" in service.log)
    assert rows_scored_for(10) == [(trainer, 20)]
    stream.assert_the_journal_agrees()
    service.stop()
    assert is_gone(trainer)


def test_a_run_past_its_time_limit_is_killed_and_counted(serve, tmp_path):
    (tmp_path / "slow.py").write_text("import time\ndef train(batch):\n    time.sleep(1000)\n")
    stream = Stream(serve("--retrain-every", EVERY, "--retrain-hook", "slow:train", "--retrain-timeout", 0.5))
    stream.send(EVERY)
    assert "time limit of 0.5 s" in stream.wait_for("failures", 1)["last_failure"]
    stream.send(EVERY)
    stream.service.stop()  # with the next run under way
    assert "Traceback" not in stream.service.log


def test_a_hook_that_cannot_be_imported_stops_the_start(run_sapflow, tmp_path):
    result = run_sapflow("serve", "--state", "state", "--http", 0, "--retrain-hook", "absent:train")
    assert (result.returncode, "cannot import" in result.stderr) == (2, True)
    assert not (tmp_path / "state").exists()
