"""Where features outnumber their columns, the ones that matter get them, in whatever order they came."""

import random
from collections import Counter

import numpy as np
import pytest
from scipy.stats import chi2_contingency, gmean

from sapflow import Engine
from sapflow.features import relevance
from sapflow.features.columns import MOST_FEATURES
from tests.engine.streams import assert_close
from tests.engine.vertices.input_twins import numbers
from tests.engine.vertices.synthetic import cluttered, mines, noise, payments, quadrants
from tests.engine.vertices.test_trees import precision, recent_error


def plain_relevance(values, labels):
    """`values` has None for absent."""
    present = np.array([value for value in values if value is not None], float)
    if not len(present):
        return 0
    squashed = np.arcsinh(present / (gmean(abs(present[present != 0])) if present.any() else 1))
    standard = iter((squashed - squashed.mean()) / (squashed.std() + 1e-12))
    bins = [-1 if value is None else np.searchsorted(relevance.EDGES, next(standard)) for value in values]
    counts = Counter(zip(bins, labels, strict=True))
    table = [[counts[each, label] for label in set(labels)] for each in set(bins)]
    g, _, freedom, _ = chi2_contingency(table, correction=False, lambda_="log-likelihood")
    return freedom and max(0, ((g / freedom) ** (1 / 3) - 1 + 2 / (9 * freedom)) / (2 / (9 * freedom)) ** 0.5)


@pytest.mark.parametrize("seed", range(3))
def test_relevance_is_a_g_test_of_binned_values(seed):
    rng, engine, features = random.Random(seed), Engine(), {}
    labels, around = (
        [rng.randrange(3) for _ in range(300)],
        [rng.sample(range(300, 400), n % 6) for n in range(300)],
    )
    for v, label in enumerate([*labels, *[0] * 100]):
        given = {"tail": rng.lognormvariate(label, 4), "count": rng.randrange(2 + label), "same": 7}
        given |= {"kind": f"k{rng.randrange(2 + label)}", "signed": rng.gauss(0, 1 + label)}
        engine.describe(v, given := {name: x for name, x in given.items() if v % 7 and rng.random() < 0.8})
        features[v] = numbers(given)
    engine.apply({"op": "link", "edge": [v, u]} for v in range(300) for u in around[v])
    graph = engine._runtime.machine.graph
    examples = graph, np.array([graph.names.find(v) for v in range(300)]), np.array(labels)
    titles = [key if isinstance(key, str) else "=".join(key) for key in graph.columns.keys]

    def mean(title, others):
        rows = [features[u] for u in others if features[u]]
        return np.mean([row.get(title, 0) for row in rows]) if any(title in row for row in rows) else None

    for measure, sources in (
        (relevance.own_relevance, [[v] for v in range(300)]),
        (relevance.nearby_relevance, around),
    ):
        expected = [plain_relevance([mean(title, others) for others in sources], labels) for title in titles]
        assert measure(*examples).tolist() == pytest.approx(expected, abs=1e-6)
        assert max(expected) > 0


@pytest.mark.parametrize("clutter", ["numbers", "categories"])
def test_an_amount_is_remembered_though_other_features_come_first(clutter):
    events, labels = payments()
    engine = Engine(typed=True)
    assert precision(engine.apply(cluttered(events, clutter, 8)), labels) > 0.72
    assert "card.over_mean.amount" in engine.inputs([]).columns


def test_a_category_is_not_tracked():
    engine = Engine(typed=True)
    engine.link("row:1", "card:1")
    engine.describe("row:1", dict.fromkeys("abcde", "x") | {"amount": 5})
    assert [title for title in engine.inputs([]) if "card.mean_day" in title] == ["card.mean_day.amount"]


def test_a_feature_that_matters_only_on_the_neighbours_is_found():
    graph, labels, features = mines()
    engine, rng = Engine.from_networkx(graph), random.Random(0)
    engine.apply(
        {"op": "describe", "vertex": v, "features": noise(rng, "numbers", 70) | features[v]} for v in graph
    )
    engine.load_labels({v: labels[v] for v in rng.sample(list(graph), 2200)})
    known = engine.labels()
    assert precision([engine.predict(v) for v in graph if v not in known], labels, True) > 0.8


def test_two_features_that_matter_only_together_keep_their_columns():
    def echoes(n, rng):
        label = next(event["label"] for event in quadrants([n]) if "label" in event)
        return {f"echo{i}": rng.gauss(0.12 * (label == "c1"), 1) for i in range(MOST_FEATURES + 36)}

    engine = Engine()
    engine.apply(quadrants(range(6000), 2, echoes))
    titles = set(engine.inputs([]).columns)
    assert {"own.x", "own.y"} <= titles and titles & {
        f"own.echo{i}" for i in range(MOST_FEATURES - 2, MOST_FEATURES + 36)
    }
    assert recent_error(engine) < 0.08


def test_a_model_from_before_reads_a_lost_column_as_absent_and_old_examples_are_not_filled_in():
    batches, asked = [], []

    class Model:
        def predict_proba(self, features):
            asked.append(features)
            return np.full((len(features), 2), 0.5)

    def hook(batch):
        batches.append(batch)
        return Model() if batch.number == 1 else None

    engine, rng = Engine(vertex_hook=hook), random.Random(0)
    for v in range(320):
        engine.describe(v, noise(rng, "numbers", MOST_FEATURES) | ({"late": v % 2} if v > 200 else {}))
        engine.update(v, v % 2)
    engine.predict(319, fresh=True)
    first, second = batches
    (place,) = (i for i, title in enumerate(second.feature_names) if title == "own.late")
    assert first.feature_names[place].startswith("own.noise") and np.isnan(second.features[:, place]).all()
    assert np.flatnonzero(np.isnan(asked[-1][0, 2 : 2 + MOST_FEATURES])).tolist() == [place - 2]
    copy = Engine.from_state(engine.state(), vertex_hook=hook)
    assert copy.inputs([319])["own.late"].tolist() == [1]
    assert_close(*(each.predict(319, fresh=True).probabilities for each in (engine, copy)))


def test_features_that_no_example_has_contend_for_nothing():
    engine = Engine.from_edges([(v, v + 1) for v in range(300)])
    engine.describe("apart", noise(random.Random(0), "numbers", 100))
    titles = list(engine.inputs([]).filter(like="own."))
    engine.load_labels({v: v % 3 == 0 for v in range(300)})
    assert list(engine.inputs([]).filter(like="own.")) == titles
    assert engine.summary()["vertex_retraining"]["runs"] > 0


def test_the_test_reads_a_bounded_number_of_values(monkeypatch):
    sizes, bins = [], relevance._bins
    monkeypatch.setattr(relevance, "MOST_CELLS", 5000)
    monkeypatch.setattr(relevance, "_bins", lambda *cells: sizes.append(len(cells[0])) or bins(*cells))
    Engine().apply(cluttered(quadrants(range(500)), "numbers", 100))
    assert 1000 < max(sizes) <= 5000
