"""After a correction or a delete, the engine is soon as good as if the wrong label had never come."""

import functools
import random
from unittest import mock

import numpy as np
import pytest
from sklearn.metrics import log_loss

from sapflow import Engine
from sapflow.feedback import replay_buffer as replay
from sapflow.models import boosting
from tests.engine.payments import ROWS, TRUTH, events, label, precision, waiting


def set_right(rows, how):
    return [label(row) if how == "update" else {"op": "delete", "vertex": row} for row in rows]


@functools.cache
def undisturbed():
    return mean_figures(events())[0]


def mean_figures(stream):
    """Precision and the mean score, over several draws of the trees' columns: one draw moves them by 0.03."""
    found = []
    for seed in range(5):
        with mock.patch.object(boosting, "_SEED", seed):
            answers = Engine(typed=True).apply(stream)
        found.append((precision(answers), np.mean([each.probabilities["fraud"] for each in answers[4500:]])))
    return np.mean(found, axis=0)


def assert_as_good(stream):
    found, score = mean_figures(stream)
    assert found > undisturbed() - 0.05
    assert score == pytest.approx(np.mean([TRUTH[row] == "fraud" for row in ROWS[4500:]]), rel=0.3)


@pytest.mark.parametrize("how", ["update", "delete"])
def test_labels_that_are_set_right_at_once(how):
    rows = waiting(4500)
    assert_as_good(
        events(0, 4500) + [label(row, "fraud") for row in rows] + set_right(rows, how) + events(4500)
    )


def test_labels_that_are_set_right_one_by_one_as_the_true_ones_come():
    assert_as_good(events(0, 4200) + [label(row, "fraud") for row in waiting(4200)] + events(4200))


@pytest.mark.parametrize("how", ["update", "delete"])
def test_labels_that_were_learned_from_for_days(how):
    meanwhile = events(4000, 4500)
    rows = [event["vertex"] for event in meanwhile if event["op"] == "update"]
    other = {"ok": "fraud", "fraud": "ok"}
    flipped = [event | {"label": other[event["label"]]} if "label" in event else event for event in meanwhile]
    assert_as_good(events(0, 4000) + flipped + set_right(rows, how) + events(4500))


@pytest.mark.parametrize("seed", range(4))
def test_the_weights_become_those_that_the_right_labels_would_have_taught(seed, monkeypatch):
    """All the questions come first, so that both engines learn from the same inputs."""
    monkeypatch.setattr(replay, "MOST_UPDATES", 128)
    rng, weights = random.Random(seed), []
    truth = {v: rng.choice("abc") for v in range(500)}
    edges, asked = [(v, rng.randrange(500)) for v in range(500) for _ in "ab"], range(60, 500)
    wrong = {
        v: rng.choice([other for other in "abc" if other != truth[v]]) for v in rng.sample(asked[-90:], 12)
    }
    deleted = list(wrong)[::3]
    for given in (truth | wrong, {v: truth[v] for v in truth if v not in deleted}):
        engine = Engine.from_edges(edges, {v: truth[v] for v in range(60)}, trees=2)
        engine.apply({"op": "predict", "vertex": v} for v in asked)
        engine.apply({"op": "update", "vertex": v, "label": given[v]} for v in asked if v in given)
        for v in wrong:
            engine.delete(v) if v in deleted else engine.update(v, truth[v])
        engine = Engine.from_state(engine.state())
        engine.predict("anyone")
        weights.append(engine._runtime.machine.vertices.blend.mixer.weights)
    np.testing.assert_allclose(*weights, atol=1e-12)


def test_many_corrections_bring_a_run_and_a_trickle_only_a_few():
    batches = []
    engine = Engine(typed=True, vertex_hook=batches.append)
    engine.apply(events(0, 900))
    runs, good = len(batches), [row for row in ROWS[:500] if TRUTH[row] == "ok"]
    engine.apply(label(row, "fraud") for row in good[:20])
    engine.predict("anyone", record=False)
    assert len(batches) == runs
    engine.predict("anyone")
    assert dict(zip(batches[runs].vertices, batches[runs].labels, strict=True))[good[19]] == "fraud"
    for row in good[20:]:
        engine.delete(row)
        engine.predict("anyone")
    assert len(batches) <= runs + 7


@pytest.mark.parametrize("how", ["update", "delete"])
def test_signs_that_were_all_reversed_for_a_while(how):
    rng = random.Random(0)
    pairs = rng.sample([(a, b) for a in range(150) for b in range(150)], 4000)
    signs = [{"op": "update", "edge": [a, b], "label": (b % 4 > 0) == (rng.random() < 0.9)} for a, b in pairs]
    right = (
        signs[2000:3500]
        if how == "update"
        else [{"op": "delete", "edge": s["edge"]} for s in signs[2000:3500]]
    )
    losses = []
    for wrong in ([], [sign | {"label": not sign["label"]} for sign in signs[2000:3500]]):
        engine = Engine()
        engine.apply(signs[:2000] + wrong + right)
        answers = engine.apply({"op": "predict", "edge": sign["edge"]} for sign in signs[3500:])
        losses.append(log_loss([s["label"] for s in signs[3500:]], [a.probabilities[1] for a in answers]))
    assert losses[1] < 1.02 * losses[0]
