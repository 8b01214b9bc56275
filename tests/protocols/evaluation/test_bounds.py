import itertools
import math

import numpy as np
import pytest

from sapflow_protocols import evaluate
from sapflow_protocols.evaluation import adversary, bounds
from sapflow_protocols.evaluation.dataset import NO_CLASS
from sapflow_protocols.evaluation.forests import rooted
from sapflow_protocols.evaluation.models.catalogue import VERTEX_MODELS, make_model
from sapflow_protocols.evaluation.models.line import Line
from tests.protocols.evaluation import cases
from tests.protocols.evaluation.cases import WEIGHTS, clustered_labels, context_of, random_network


@pytest.mark.parametrize("order", ["random", "hostile"])
@pytest.mark.parametrize("weights", WEIGHTS)
def test_proven_bounds_hold(order, weights):
    rng = np.random.default_rng(0)
    for seed in range(12):
        n, trees = rng.integers(8, 120), [1, 1, 4][seed % 3]
        network = random_network(rng, n, weights, extra=0 if trees == 1 else 5, apart=0.03)
        labels = clustered_labels(rng, network, 2 + seed % 2, cut=rng.choice([0.05, 0.3]))
        labels[:2] = 0, 1
        known = {network.names[v]: labels[v] for v in range(n) if v < 2 or seed % 4 or rng.random() < 0.6}
        options = {
            "order": order,
            "runs": 2,
            "trees": trees,
            "seed": seed,
            "coupling": rng.choice([0.3, 2, 9]),
        }
        result = evaluate(network.links(), known, models=["wta", "dprop"], **options)
        for bound in result["bounds"][1:]:
            assert np.less_equal(result["models"][bound["model"]]["mistakes_by_run"], bound["by_run"]).all()


@pytest.mark.parametrize("model", ["wta", "dprop"])
def test_bounds_hold_in_every_order_of_a_small_tree(model):
    network = cases.network_of(5, [(0, 1), (1, 2), (2, 3), (1, 4)], [1, 0.2, 3, 1])
    context, labels = context_of(network, trees=1), np.array([0, 0, 1, 1, 0])
    graph = network.links(), dict(zip(network.names, labels, strict=True))
    bound = evaluate(*graph, models=model, trees=1, runs=1)["models"][model]["bound"]
    orders = map(np.array, itertools.permutations(range(5)))
    worst = max((make_model(model, context).online(o, labels[o]).guesses != labels[o]).sum() for o in orders)
    assert 2 <= worst <= bound < 5


def test_dprops_bound_is_the_formula_and_with_gaps_sums_over_completions():
    rng = np.random.default_rng(1)
    forest = random_network(rng, 9, apart=0.2)

    def formula(labels):
        signs = np.where(labels[forest.sources] == labels[forest.targets], -1, 1)
        return forest.components.max() + 1 + np.log2(1 + np.exp(signs * 2 * forest.weights)).sum()

    labels = rng.integers(0, 2, 9)
    assert bounds.dprop_bound(rooted(forest), labels, 2.0) == pytest.approx(formula(labels))
    chance = sum(2 ** -formula(np.r_[rest, labels[4:]]) for rest in itertools.product((0, 1), repeat=4))
    labels[:4] = NO_CLASS
    assert bounds.dprop_bound(rooted(forest), labels, 2.0) == pytest.approx(-math.log2(chance))


def test_wtas_bound_on_a_worked_line():
    line = Line(np.arange(7), np.array([1, 0.5, 2, 1, 0, 1.0]))
    # Runs of resistance 3 and 1 meet at weight 2; the last tree has no label.
    known = np.array([0, 0, 0, 1, 1, NO_CLASS, NO_CLASS])
    assert bounds.wta_bound(line, known) == 2 + math.floor(math.log2(7)) + math.floor(math.log2(3))


def test_a_completion_cuts_the_lightest_link_between_labels():
    cut, xi = bounds.forest_cut(cases.path(5, [3, 0.1, 2, 0.5]), np.array([0, -1, -1, -1, 1]))
    assert (cut, xi) == ((1, 0.1), 1)


@pytest.mark.parametrize(("budget", "expected"), [(0, 0), (0.29, 1), (0.3, 2), (0.6, 3), (9, 3)])
def test_xi_counts_the_lightest_links_that_fit(budget, expected):
    assert adversary.xi(np.array([0.3, 0.1, 0.2]), budget) == expected


def test_the_adversary_keeps_to_its_budget():
    rng = np.random.default_rng(2)
    for budget in (0, 1, 5, 1000):
        forest = random_network(rng, 60, apart=0.1)
        labels, order, coins = adversary.attack(forest, budget, rng)
        assert bounds.cut(forest, labels).weight <= budget
        assert sorted(order) == list(range(60))
        assert coins == adversary.xi(forest.weights, budget) + forest.components.max() + 1


def test_the_adversary_forces_about_half_of_xi_from_every_model():
    network = random_network(np.random.default_rng(3), 400, "equal", extra=100)
    result = evaluate(network.links(), protocol="adversarial", budget=100, runs=6, trees=1)
    assert result["adversary"] == {"budget": 100, "xi": 100, "coins": 101}
    assert list(result["models"]) == list(VERTEX_MODELS)
    for figures in result["models"].values():
        assert figures["coin_mistakes"] == pytest.approx(51, abs=3.5 * 5 / math.sqrt(6))
        assert figures["mistakes"] >= figures["coin_mistakes"]


def test_the_hostile_order_drives_wta_near_its_bound():
    network = cases.path(2048)
    labels = {name: i < 1024 for i, name in enumerate(network.names)}
    random, hostile = (
        evaluate(network.links(), labels, models="wta", trees=1, order=order, runs=5)["models"]["wta"]
        for order in ("random", "hostile")
    )
    assert hostile["bound"] == 2 + 10 + 10
    assert hostile["mistakes"] >= 10 > random["mistakes"]
