"""The built-in learner against a plain twin."""

import numpy as np
import pytest

from sapflow import Engine
from sapflow.models import boosting
from sapflow.models.binning import binning
from sapflow.models.boosting import FOR_SIGNS
from sapflow.models.training import built_in
from sapflow.models.trees import Trees
from tests.engine.signs.twins import asked, trolls


def plain_bins(model, rows):
    columns = zip(rows.T[model["reads"]], model["edges"].tolist(), model["is_categorical"], strict=True)
    return np.array([[plain_bin(value, *rest) for value in values.tolist()] for values, *rest in columns]).T


def plain_bin(value, edges, is_categorical):
    if is_categorical and not np.isnan(value):
        return edges.index(value) if value in edges else len(edges) - 1
    return sum(value > edge for edge in edges)


def plain_log_odds(model, rows):
    total, bins = rows[:, -1].astype(float), plain_bins(model, rows)
    for inputs, masks, leaves in zip(model["inputs"], model["masks"], model["leaves"], strict=True):
        nodes = np.zeros(len(rows), int)
        while nodes[0] < len(inputs):
            nodes = 2 * nodes + 1 + (masks[nodes] >> bins[np.arange(len(rows)), inputs[nodes]] & 1)
        total += leaves[nodes - len(inputs)]
    return total


def fitted(rows, positive, recipe, categorical=()):
    read = binning(rows[:4000], np.isin(np.arange(rows.shape[1]), categorical), recipe.bins)
    bins = read.bins(rows, np.arange(len(rows)))
    return boosting.boost(bins, read, positive, np.ones(len(rows)), rows[:, -1], recipe) | read._asdict()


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
    losses = []
    for easy in (0.0, 0.25):
        model = fitted(rows, positive, boosting.Recipe(60, 3, 32, 0.1, len(rows), 5.0, 1.0, easy))
        log_odds = plain_log_odds(model, rows)
        losses.append(np.mean(np.logaddexp(0, log_odds) - chances * log_odds))
        assert np.mean(1 / (1 + np.exp(-log_odds))) == pytest.approx(positive.mean(), rel=0.05)
    assert losses[0] != losses[1] == pytest.approx(losses[0], rel=0.01)


STUMP = boosting.Recipe(1, 1, 64, 1.0, 10**6, 1.0, 1.0)


@pytest.mark.parametrize("nan_is_bad", [False, True])
def test_one_split_sends_nan_to_the_side_that_it_is_like(nan_is_bad):
    values = np.random.default_rng(0).choice([1, 2, 3, 4, np.nan], 2000)
    rows, positive = np.float32([values, 0 * np.arange(2000)]).T, (values > 2) | np.isnan(values) & nan_is_bad
    assert ((plain_log_odds(fitted(rows, positive, STUMP), rows) > 0) == positive).all()


def test_one_split_parts_any_set_of_categories_and_sends_a_new_one_with_the_most():
    rng = np.random.default_rng(0)
    codes = rng.permutation(10**6)[:40]
    values = rng.choice(codes, 4000)
    rows, positive = np.float32([values, 0 * values]).T, np.isin(values, codes[:12])
    model = fitted(rows, positive, STUMP, categorical=[0])
    assert ((plain_log_odds(model, rows) > 0) == positive).all()
    assert plain_log_odds(model, np.float32([[7.0, 0], [np.nan, 0]])).max() < 0


def test_a_category_of_too_many_values_is_not_read_and_a_tail_gets_fine_bins():
    rng = np.random.default_rng(0)
    sample = np.float32([rng.integers(0, 500, 4000), rng.integers(0, 80, 4000), np.arange(4000)]).T
    read = binning(sample, np.array([True, True, False]), 64)
    assert read.reads.tolist() == [1, 2]
    assert read.edges[1, 1] < 20 < 3950 < read.edges[1, -2]


def test_the_kernel_scores_and_shares_out_as_the_plain_trees_do():
    rng = np.random.default_rng(1)
    rows = np.float32([rng.integers(0, 70, 3000), *rng.normal(size=(2, 3000)), np.zeros(3000)]).T
    positive = (rows[:, 0] % 3 == 0) ^ (rows[:, 1] > 0.5)
    rows[:, :3][rng.random((3000, 3)) < 0.1] = np.nan
    model, trees = fitted(rows, positive, STUMP._replace(trees=20, depth=5, rate=0.2), [0]), Trees()
    trees.load(model)
    terms, by_level = trees.parts(model["splits"], rows, np.arange(3000))
    np.testing.assert_allclose(terms.sum(axis=1), plain_log_odds(model, rows), atol=1e-9)
    np.testing.assert_allclose(
        by_level.sum(axis=1) + model["splits"][:, 0].sum(), terms.sum(axis=1), atol=1e-9
    )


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
