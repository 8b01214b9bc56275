"""The summary's scores against scikit-learn's, on the answers that were served."""

import numpy as np
import pytest
from sklearn import metrics

from sapflow import Engine


@pytest.fixture(scope="module")
def rare():
    """1% of the vertices are positive and tend to link to each other; labels come 20 questions late."""
    n, rng = 12_000, np.random.default_rng(0)
    truth = rng.random(n) < 0.01
    edges = np.concatenate([rng.integers(0, n, (2 * n, 2)), rng.choice(np.flatnonzero(truth), (250, 2))])
    engine, events = Engine(trees=2), []
    engine.load_links(range(n), *edges.T)
    engine.load_labels({"x": "fraud", "y": "ok"})
    for v in range(n + 20):
        events += [{"op": "predict", "vertex": v}] * (v < n)
        if v >= 20:
            events.append({"op": "update", "vertex": v - 20, "label": "fraud" if truth[v - 20] else "ok"})
    answers = engine.apply(events)
    shares = np.array([answer.probabilities["fraud"] for answer in answers])
    return (
        engine.summary()["vertex"],
        truth,
        np.array([answer.label == "fraud" for answer in answers]),
        shares,
    )


def test_errors_log_loss_and_calibration(rare):
    scores, truth, flagged, shares = rare
    assert scores["error"] == np.mean(flagged != truth)
    assert scores["recent_error"] == np.mean((flagged != truth)[-1000:])
    assert scores["log_loss"] == pytest.approx(metrics.log_loss(truth, shares), rel=1e-4)
    confidence = np.maximum(shares, 1 - shares)
    gaps = np.bincount(np.minimum(10 * confidence, 9).astype(int), (flagged == truth) - confidence)
    assert scores["calibration_error"] == pytest.approx(np.abs(gaps).sum() / len(truth), abs=1e-5)
    assert scores["mistakes"] < scores["baselines"]["majority"]["mistakes"]


def test_the_rare_class(rare):
    scores, truth, flagged, shares = rare
    own = scores["classes"]["fraud"]
    assert own["trials"] == truth.sum()
    assert own["average_precision"] == pytest.approx(metrics.average_precision_score(truth, shares), abs=0.01)
    assert own["average_precision"] > 0.4
    for entry, chosen in [(own, flagged), *((at, shares >= at["threshold"]) for at in own["thresholds"])]:
        assert entry["recall"] == metrics.recall_score(truth, chosen)
        assert entry["precision"] == (metrics.precision_score(truth, chosen) if chosen.any() else None)


def bursts(asked):
    """Shops go bad for a while, and labels come late: an answer made as a label arrives knows far more."""
    rng, engine, late, served = np.random.default_rng(1), Engine(trees=2), [], []
    for day in range(40):
        bad, today = rng.integers(20), []
        for number, shop in enumerate(rng.integers(20, size=100).tolist()):
            row, label = f"{day}.{number}", "fraud" if shop == bad else "ok"
            engine.link(row, f"{shop} in {day}")
            if rng.random() < asked:
                served.append((label == "fraud", engine.predict(row).probabilities.get("fraud", 0)))
            today.append({"op": "update", "vertex": row, "label": label})
        engine.apply(late)
        late = today
    engine.apply(late)
    return engine, served


def test_served_answers_are_scored_apart_from_those_made_as_the_label_arrived():
    engine, served = bursts(asked=0.3)
    scores = engine.summary()["vertex"]
    before, after = scores["served_scores"], scores["unserved_scores"]
    assert (before["trials"], after["trials"]) == (len(served), 4000 - len(served))
    assert before["mistakes"] + after["mistakes"] == scores["mistakes"]
    losses = [kind["log_loss"] * kind["trials"] for kind in (before, after)]
    assert sum(losses) == pytest.approx(scores["log_loss"] * 4000)
    exact = metrics.average_precision_score(*zip(*served, strict=True))
    assert before["classes"]["fraud"]["average_precision"] == pytest.approx(exact, abs=0.01)
    assert after["classes"]["fraud"]["average_precision"] > 5 * exact
    assert Engine.from_state(engine.state()).summary()["vertex"] == scores


@pytest.mark.parametrize(("asked", "warns"), [(0, True), (0.4, True), (0.6, False)])
def test_the_summary_warns_when_most_answers_were_not_served(asked, warns):
    warnings = bursts(asked)[0].summary()["warnings"]
    assert any("made as the label arrived" in warning for warning in warnings) == warns
