import collections
import math

import networkx as nx
import numpy as np
import pytest
from scipy.stats import chisquare

from sapflow import Engine
from sapflow_protocols.evaluation import forests
from tests.protocols.evaluation.cases import as_networkx, network_of, path, random_network


def link_set(links):
    return {(frozenset((a, b)), weight) for a, b, weight in links}


@pytest.mark.parametrize("kind", forests.TREE_KINDS)
def test_every_kind_spans_each_component(kind):
    rng = np.random.default_rng(0)
    for n in rng.integers(2, 40, 20):
        network = random_network(rng, n, extra=rng.integers(0, n), apart=rng.choice([0, 0.3, 1]))
        forest = forests.sampler(network, kind)(1, 2)
        assert nx.is_forest(as_networkx(forest))
        assert (forest.components == network.components).all()
        assert link_set(forest.links()) <= link_set(network.links())


def test_the_engine_kind_is_the_engines_own():
    network, engine = random_network(np.random.default_rng(1), 60, extra=200), Engine("shazoo", 3, seed=-5)
    for link in network.links():
        engine.link(*link)
    for member in range(3):
        forest = forests.sampler(network, "engine")(-5, member)
        assert link_set(forest.links()) == link_set(engine.forest(member))


def test_the_heaviest_tree_is_heaviest_and_breaks_ties_at_random():
    network = random_network(np.random.default_rng(2), 40, "decimal", extra=100)
    a, b = (forests.sampler(network, "heaviest")(0, member) for member in (0, 1))
    best = nx.maximum_spanning_tree(as_networkx(network)).size("weight")
    assert a.weights.sum() == pytest.approx(best) == b.weights.sum()
    assert link_set(a.links()) != link_set(b.links())


@pytest.mark.parametrize("kind", ["wilson", "uniform"])
def test_wilsons_trees_have_the_right_distribution(kind):
    network = network_of(5, [(0, 1), (1, 2), (2, 3), (3, 0), (0, 2), (3, 4)], [1, 2, 3, 0.5, 1.5, 7])
    forest = forests.sampler(network, kind)
    draws = [tuple(forest(0, member).weights) for member in range(1000)]
    counts = collections.Counter(draws)
    odds = np.array([math.prod(tree) if kind == "wilson" else 1 for tree in counts])
    assert len(counts) == 8
    assert chisquare(list(counts.values()), 1000 * odds / odds.sum()).pvalue > 0.01


def test_wilson_is_quick_on_a_long_path_and_gives_up_on_a_trap(monkeypatch):
    monkeypatch.setattr(forests, "_WALK_STEPS", 0)
    assert len(forests.sampler(path(50_000), "wilson")(0, 0).weights) == 49_999
    trap = network_of(4, [(0, 1), (1, 2), (2, 3), (3, 0)], [1e12, 1e-12, 1e11, 1e-12])
    with pytest.raises(ValueError, match="use the tree kind engine or heaviest"):
        forests.sampler(trap, "wilson")(0, 0)


def test_the_preorder_does_not_follow_the_files_order():
    order = forests.rooted(network_of(201, [(0, v) for v in range(1, 201)])).order
    assert 70 < np.count_nonzero(np.diff(order > 100)) < 130
