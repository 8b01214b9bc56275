"""Labels whose delay depends on their class must not teach that times have changed."""

import math
import random

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier

from sapflow import Engine
from tests.engine.vertices.synthetic import payments
from tests.engine.vertices.test_trees import precision

UNEVEN = {"early": {"delay": 6, "fraud_delays": (0.2, 6)}, "late": {"delay": 0.5, "fraud_delays": (2, 6)}}


def assert_true_scores(answers, labels):
    """Over the later two thirds. Late labels cannot follow the rate closely, but no part may stray far."""
    later = answers[len(answers) // 3 :]
    scores = np.array([answer.probabilities["fraud"] for answer in later])
    rate = np.mean([labels[answer.vertex] == "fraud" for answer in later])
    assert scores.mean() == pytest.approx(rate, rel=0.2)
    assert all(0.6 < part.mean() / rate < 1.6 for part in np.array_split(scores, 4))


@pytest.mark.parametrize("retrain_every", [0, 10_000])
@pytest.mark.parametrize("frauds", UNEVEN)
def test_scores_stay_true_when_frauds_are_reported_early_or_late(frauds, retrain_every):
    events, labels = payments(48, **UNEVEN[frauds])
    answers = Engine(typed=True, retrain_every=retrain_every).apply(events)
    assert_true_scores(answers, labels)
    assert precision(answers, labels) > (0.7 if retrain_every else 0.2)


def test_so_they_do_when_the_good_rows_are_only_assumed():
    events, labels = payments(48, **UNEVEN["early"])
    engine = Engine(typed=True, assume="ok", assume_after="6d")
    answers = engine.apply(event for event in events if event.get("label") != "ok")
    assert_true_scores(answers, labels)
    assert precision(answers, labels) > 0.7


def test_a_hook_is_given_only_rows_old_enough_for_every_class():
    batches, (events, labels) = [], payments(20, **UNEVEN["early"])
    Engine(typed=True, vertex_hook=batches.append).apply(events)
    numbers = [int(name.removeprefix("row:")) for name in batches[-1].vertices]
    assert numbers == list(range(len(numbers))) and len(numbers) > 2000
    assert batches[-1].labels.tolist() == [labels[name] for name in batches[-1].vertices]


def test_a_hooks_model_earns_its_place_under_uneven_delays():
    def hook(batch):
        seen = ~np.isnan(batch.features).all(axis=0)
        fitted = HistGradientBoostingClassifier(max_iter=15, learning_rate=0.2, l2_regularization=5)
        fitted.fit(batch.features[:, seen], batch.labels)
        return type("Model", (), {"predict_proba": lambda _, rows: fitted.predict_proba(rows[:, seen])})()

    events, labels = payments(30, 100, delay=3, fraud_delays=(0.2, 3))
    found = [
        precision(Engine(typed=True, **options).apply(events), labels)
        for options in ({"vertex_hook": hook}, {"retrain_every": 0})
    ]
    assert found[0] > found[1] + 0.15


@pytest.mark.parametrize("seed", range(3))
def test_the_horizon_is_the_slowest_classs_mean_delay_and_two_deviations(seed):
    rng, engine, due = random.Random(seed), Engine(retrain_every=0), {}
    seen, horizon, previous = [], 0, 0
    for n in range(1, 700):
        engine.predict(n)
        due.setdefault(n + rng.randint(1, 20 * (1 + n % 3)), []).append(n)
        for v in due.pop(n, ()):
            engine.update(v, v % 3)
            kept, previous = math.exp((previous - n) / (2 * horizon + 256)), n
            seen = [*((label, age, weight * kept) for label, age, weight in seen), (v % 3, n - v, 1)]
            ends = []
            for own in {label for label, _, _ in seen}:
                ages, weights = np.array([entry[1:] for entry in seen if entry[0] == own]).T
                mean = np.average(ages, weights=weights)
                ends.append(mean + 2 * math.sqrt(np.average((ages - mean) ** 2, weights=weights)))
            horizon = round(max(ends))
        if n % 50 == 0:
            state = engine.state()["vertices"]["model"]["retraining"]
            assert state["maturity"]["horizon"] == horizon
    waiting = state["feature_log"]["sequence"][state["feature_log"]["waits"] > 0]
    assert len(waiting) > 10 and waiting.min() > 650 - horizon - 10


def test_an_erased_vertex_leaves_no_waiting_update():
    engine, events = Engine(typed=True), payments(10, **UNEVEN["late"])[0]
    engine.apply(events)
    name = next(event["vertex"] for event in reversed(events) if event.get("label") == "ok")
    amount = next(e["features"]["amount"] for e in events if e["op"] == "describe" and e["vertex"] == name)
    counts = []
    for _ in range(2):
        log = engine.state()["vertices"]["model"]["retraining"]["feature_log"]
        counts.append(np.count_nonzero(log["rows"][:, 2] == np.float32(amount)))
        engine.erase(name)
    assert counts[0] == counts[1] + 1


@pytest.mark.parametrize("classes", [2, 70])
def test_learning_resumes_after_questions_that_came_in_the_order_of_their_classes(classes):
    batches, rng = [], random.Random(0)
    engine = Engine(vertex_hook=batches.append, trees=1)
    for v in range(3000):
        engine.describe(v, {"x": v})
    for v in range(350):
        engine.predict(v)
    for v in rng.sample(range(350), 350):
        engine.update(v, v * classes // 350)
    for v in range(350, 3000):
        engine.predict(v)
        engine.update(v, rng.randrange(classes))
    assert len(batches[-1]) > 2800 and engine.summary()["vertex_retraining"]["failures"] == 0
