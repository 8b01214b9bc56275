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
