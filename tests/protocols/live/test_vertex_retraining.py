"""Retraining for vertices in the service, beside that for signs."""

import json
import random

import pytest

from sapflow_protocols.journal.offline import replay_journal
from tests.engine.vertices.synthetic import payments
from tests.protocols.journal.streams import as_dicts, assert_same
from tests.protocols.live.hooks import is_gone, numbers_in, write_hook
from tests.protocols.live.parts import wait_until

EVERY = 200
FLAGS = ("--retrain-every", EVERY, "--trees", 2, "--keep-journal")


def vertex_events(numbers, signs=False):
    """Three classes that links and a feature hint at. Labels come late, and some without a question."""
    for n in numbers:
        rng = random.Random(n)
        yield {"op": "describe", "vertex": n, "features": {"size": n % 3 + rng.gauss(0, 0.4)}}
        yield {"op": "link", "edge": [n, n - rng.choice((1, 3, 3, 6))]}
        if n % 5:
            yield {"op": "predict", "vertex": n, "explain": n % 7 == 0}
        if n % 4 == 0:
            yield {"op": "predict", "vertex": n - 1, "record": False, "explain": n % 8 == 0}
        yield {"op": "update", "vertex": n - 2, "label": "abc"[(n - 2) % 3]}
        if signs:
            edge = [n - n % 20, n - 1]
            yield {"op": "predict", "edge": edge}
            yield {"op": "update", "edge": edge, "label": rng.random() < 0.7}


class Stream:
    def __init__(self, service, signs=False):
        self.service, self.answers, self._count, self._signs = service, [], 20, signs

    def send(self, labels):
        reply = self.service.post(vertex_events(range(self._count, self._count + labels), self._signs))
        assert not reply["rejected"]
        self._count += labels
        self.answers += reply["answers"]

    def settled(self):
        wait_until(lambda: not self.service.metrics()["sapflow_retraining_running",])
        return self.service.summary()["vertex_retraining"]

    def kill_and_recover(self):
        summary = self.service.summary()
        self.service.kill()
        assert_same(self.service.start().summary(), summary)

    def assert_the_journal_agrees(self):
        again = []
        engine = replay_journal(self.service.state, {}, again.extend, pytest.fail)
        assert_same(json.loads(json.dumps(as_dicts(again))), self.answers)
        assert_same(engine.summary(), self.service.summary(), ignoring=["warnings"])


def test_the_built_in_trees_are_journalled_and_stored(serve):
    service = serve(*FLAGS)
    stream = Stream(service, signs=True)
    stream.send(EVERY + 10)
    service.kill()  # while both runs are due, so that they must start again
    service.start()
    retraining = stream.settled()
    assert (retraining["runs"], retraining["model"]) == (1, "built-in")
    assert retraining["last"]["seconds"] > 0
    assert service.metrics()["sapflow_retraining_runs_total",] == 2
    stream.send(50)
    stream.kill_and_recover()
    stream.send(50)
    service.stop()
    assert service.start().summary()["vertex_retraining"] == retraining
    stream.send(50)
    stream.settled()  # or a run could end between the two summaries
    stream.assert_the_journal_agrees()


def test_rows_that_wait_for_late_labels_survive_a_kill(serve):
    service = serve("--typed", "--keep-links", "4d", "--snapshot-every", 700, "--keep-journal", "--trees", 2)
    stream, events = Stream(service), payments(8, 120)[0]
    for start in range(0, len(events), 500):
        stream.answers += service.post(events[start : start + 500])["answers"]
        stream.settled()
        if start == 3000:
            stream.kill_and_recover()
    assert stream.settled()["model"] == "built-in"
    stream.assert_the_journal_agrees()


def test_a_hooks_model_survives_bad_runs_and_a_crash_beside_the_sign_hooks(serve, tmp_path):
    order, called, scored = write_hook(tmp_path, "for_vertices")
    write_hook(tmp_path, "for_signs")
    service = serve(*FLAGS, "--vertex-hook", "for_vertices:train", "--retrain-hook", "for_signs:train")
    stream = Stream(service, signs=True)

    def scorers():
        before = len(numbers_in(scored))
        stream.send(10)
        return {process for process, _ in numbers_in(scored)[before:]}

    order.write_text("hang")
    stream.send(EVERY)
    ((trainer, _),) = wait_until(lambda: numbers_in(called))
    assert trainer != service.process.pid
    wait_until(lambda: service.summary()["retraining"]["model"] == "hook")  # signs do not wait for it
    assert (scorers(), service.metrics()["sapflow_retraining_running",]) == (set(), 1)
    order.write_text("succeed")
    assert stream.settled()["model"] == "hook"
    assert scorers() == {trainer}

    bad_runs = [("raise", "no such column"), ("nonsense", "unusable"), ("die", "status 3")]
    for failures, (what, cause) in enumerate(bad_runs, 1):
        order.write_text(what)
        stream.send(EVERY - 10)
        assert cause in stream.settled()["last_failure"]
        assert service.metrics()["sapflow_retraining_failures_total",] == failures
        assert scorers() == {trainer}
    (tmp_path / "break").touch()
    assert scorers() == set()
    assert "the vertex hook's model could not score" in service.log
    (tmp_path / "break").unlink()

    service.get("/dashboard/ask?vertex=nobody")
    order.write_text("hang")
    stream.kill_and_recover()
    wait_until(lambda: is_gone(trainer))
    wait_until(lambda: len(numbers_in(called)) == 5)
    assert scorers() == set()
    order.write_text("succeed")
    stream.settled()
    trainer = numbers_in(called)[-1][0]
    assert scorers() == {trainer}
    stream.assert_the_journal_agrees()
    service.stop()
    assert is_gone(trainer)
    service.flags = []
    assert "give --vertex-hook to bring it back" in service.start().log


def test_a_run_past_its_time_limit_is_killed_and_counted(serve, tmp_path):
    (tmp_path / "slow.py").write_text("import time\ndef train(batch):\n    time.sleep(1000)\n")
    stream = Stream(serve(*FLAGS, "--vertex-hook", "slow:train", "--retrain-timeout", 0.5))
    stream.send(EVERY)
    assert "time limit of 0.5 s" in stream.settled()["last_failure"]
    stream.send(EVERY)
    stream.service.stop()  # with the next run under way
    assert "Traceback" not in stream.service.log


def test_a_hook_that_cannot_be_imported_stops_the_start(run_sapflow, tmp_path):
    result = run_sapflow("serve", "--state", "state", "--http", 0, "--vertex-hook", "absent:train")
    assert (result.returncode, "--vertex-hook absent:train: cannot import" in result.stderr) == (2, True)
    assert not (tmp_path / "state").exists()
