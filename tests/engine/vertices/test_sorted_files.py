"""Nightly files that are sorted by class teach what shuffled ones would."""

import random

import numpy as np
import pytest

from sapflow import Engine
from sapflow.feedback import sorted_files

NOTHING, NOISE = (lambda row, rng: {}), (lambda row, rng: {"x": rng.random()})


def new_rows(rows, features, linked, rng):
    for row in rows:
        yield {"op": "describe", "vertex": row, "features": features(row, rng)}
        yield from [{"op": "link", "edge": [row, f"card:{rng.randrange(2000)}"]}] * linked


def after_nights(nights, size, order, features=NOTHING, linked=False, asked=False, **options):
    """One row in fifty is a fraud. Returns the chances of fraud of a hundred new rows."""
    engine, rng = Engine(**options), random.Random(0)
    for night in range(nights):
        rows = range(night * size, (night + 1) * size)
        engine.apply(new_rows(rows, features, linked, rng))
        engine.apply({"op": "predict", "vertex": row} for row in rows if asked)
        for row in sorted(rows, key=order):
            engine.update(row, "ok" if row % 50 else "fraud")
    rows = range(nights * size, nights * size + 100)
    engine.apply(new_rows(rows, features, linked, rng))
    return np.array([engine.predict(row, record=False).probabilities["fraud"] for row in rows])


ORDERS = {"ok first": lambda row: row % 50 == 0, "fraud first": lambda row: row % 50 > 0}


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(
    ("nights", "rows"),
    [(12, {}), (8, {"asked": True}), (5, {"features": NOISE}), (5, {"linked": True, "typed": True})],
)
def test_a_new_vertex_has_the_true_rate(nights, rows, order):
    assert after_nights(nights, 3000, ORDERS[order], **rows).mean() == pytest.approx(0.02, rel=0.15)


def test_a_file_that_is_too_large_to_hold_is_sampled_evenly(monkeypatch):
    monkeypatch.setattr(sorted_files, "MOST_UPDATES", 1000)
    assert after_nights(6, 3000, ORDERS["ok first"], NOISE).mean() == pytest.approx(0.02, rel=0.15)


@pytest.mark.parametrize("retrain_every", [0, 10_000])
def test_what_the_files_have_to_teach_is_learned(retrain_every):
    def telling(row, rng):
        return {"x": rng.gauss(0 if row % 50 else 6, 1)}

    chances = after_nights(4, 3000, ORDERS["ok first"], telling, retrain_every=retrain_every)
    assert chances[::50].min() > 0.7 and np.median(chances) < 0.005


def test_a_live_burst_whose_rows_were_answered_is_not_taken_for_a_file():
    engine = Engine()
    for row in range(6000):
        engine.predict(row)
        engine.update(row, "fraud" if row % 1500 >= 1470 else "ok")
    assert not engine._runtime.machine.vertices.blend.in_sorted_files
    assert engine._runtime.machine.vertices.learner.replay.count > 1000
