"""The built-in learner against a plain twin."""

import numpy as np
import pytest

from sapflow import Engine
from sapflow.models import boosting
from sapflow.models.boosting import FOR_SIGNS
from sapflow.models.training import built_in
from tests.engine.signs.twins import asked, trolls


def plain_log_odds(model, rows):
    total = rows[:, -1].astype(float)
    for inputs, thresholds, leaves in zip(model["inputs"], model["thresholds"], model["leaves"], strict=True):
        nodes = np.zeros(len(rows), int)
        while nodes[0] < len(inputs):
            nodes = 2 * nodes + 1 + (rows[np.arange(len(rows)), inputs[nodes]] > thresholds[nodes])
        total += leaves[nodes - len(inputs)]
    return total


def plain_steps(rows, gradients, curvatures, depth):
    """Each row's step under the best greedy tree, by trying every cut."""

    def step(part):
        return gradients[part].sum() / (curvatures[part].sum() + FOR_SIGNS.ridge)

    everything = np.ones(len(rows), bool)
    best, left = step(everything) * gradients.sum() + boosting._LEAST_GAIN, None
    for column in rows.T if depth else ():
        for part in (column <= value for value in np.unique(column)):
            gain = step(part) * gradients[part].sum() + step(~part) * gradients[~part].sum()
            if gain > best + 1e-9:
                best, left = gain, part
    steps = np.full(len(rows), step(everything))
    for part in () if left is None else (left, ~left):
        steps[part] = plain_steps(rows[part], gradients[part], curvatures[part], depth - 1)
    return steps


def test_the_trees_are_those_of_weighted_newton_boosting():
    rng = np.random.default_rng(0)
    rows = rng.integers(-3, 4, (3000, 4)).astype(np.float32) * np.float32([1, 0, 1, 0.1])
    labels = np.where((rows[:, 0] > -1) * (rows[:, 2] < 2) * 3 - 1 + rng.logistic(size=3000) > 0, 1, -1)
    weights = rng.dirichlet(np.full(3000, 3.0))
    model = boosting.fit_trees(rows, list("abcd"), labels, weights)
    log_odds, scaled = rows[:, -1].astype(float), weights / np.square(weights).sum()
    for _ in model["leaves"]:
        shares = 1 / (1 + np.exp(-log_odds))
        gradients, curvatures = scaled * ((labels > 0) - shares), scaled * shares * (1 - shares)
        log_odds += FOR_SIGNS.rate * plain_steps(rows, gradients, curvatures, FOR_SIGNS.depth)
    np.testing.assert_allclose(plain_log_odds(model, rows), log_odds, atol=1e-8)
    assert np.ptp(log_odds - rows[:, -1]) > 2


def test_leaving_out_easy_examples_fits_as_well_as_seeing_all():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(40_000, 6)).astype(np.float32)
    rows[:, -1] = -4
    truth = -6 + 5 * (rows[:, 0] > 1.5) + 3 * (rows[:, 1] > 1) * (rows[:, 2] > 0)
    positive, chances = rng.logistic(size=len(rows)) < truth, 1 / (1 + np.exp(-truth))
    varying, edges = boosting._bin_edges(rows[:4000], 32)
    bins, losses, start = boosting.binned(rows, varying, edges), [], rows[:, -1]
    for easy in (0.0, 0.25):
        recipe = boosting.Recipe(60, 3, 32, 0.1, len(rows), 5.0, False, easy)
        model = boosting.boost(bins, varying, edges, positive, np.ones(len(rows)), start, recipe)
        log_odds = plain_log_odds(model, rows)
        losses.append(np.mean(np.logaddexp(0, log_odds) - chances * log_odds))
        assert np.mean(1 / (1 + np.exp(-log_odds))) == pytest.approx(positive.mean(), rel=0.05)
    assert losses[0] != losses[1] == pytest.approx(losses[0], rel=0.01)


@pytest.mark.parametrize("undirected", [False, True])
def test_the_compiled_trees_answer_as_the_plain_ones(undirected):
    models = []
    engine = Engine(
        "vote",
        undirected=undirected,
        retrain_every=3000,
        retrain_hook=lambda batch: models.append(built_in(batch)) or models[-1],
    )
    events = trolls(3500)
    engine.apply(events[:3400])
    engine.apply({"op": "predict", "edge": event["edge"], "fresh": True} for event in events[3400:])
    model, columns = (
        engine._runtime.machine.signs.model,
        list(engine._runtime.machine.sign_retraining._inputs.values()),
    )
    expected = plain_log_odds(models[0].trees, model.vectors[:100, columns])
    np.testing.assert_allclose(model.results["model"][:100], expected.clip(-10, 10))
    assert np.ptp(expected - model.vectors[:100, -1]) > 0.1


def test_the_built_in_learner_is_the_same_as_a_hook():
    events = asked(trolls(1500))
    direct, hooked = (Engine("vote", retrain_every=500, retrain_hook=hook) for hook in (None, built_in))
    assert direct.apply(events) == hooked.apply(events)
    assert hooked.summary()["retraining"]["model"] == "built-in"
