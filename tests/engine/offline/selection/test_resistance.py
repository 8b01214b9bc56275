import itertools
import math

import networkx as nx
import numpy as np
import pytest
from scipy import optimize

from sapflow import p_resistance
from sapflow.offline.selection import resistance
from tests.engine.offline.selection import twins

EXPONENTS = [1, 1 + 1e-9, 1 + 1e-7, 1 + 1e-4, 1.01, 1.5, 2, 3, 10, 100, 10_000]


@pytest.mark.parametrize("spread", [0, 2, 12, 100])
@pytest.mark.parametrize("p", EXPONENTS)
def test_series_and_parallel_laws(p, spread):
    for seed in range(5):
        graph = nx.empty_graph(2, nx.MultiGraph)
        expected = twins.series_parallel(np.random.default_rng(seed), graph, 0, 1, 6, p, spread)
        assert p_resistance(graph, 0, 1, p, log=True) == pytest.approx(expected, abs=1e-6, rel=0)


@pytest.mark.parametrize("p", [1 + 1e-6, 1.2, 2, 7, 300])
def test_iterative_solves_agree_with_elimination(p, monkeypatch):
    graphs = [twins.random_network(spread, 40, 90, spread) for spread in (0, 3, 12)]
    direct = [p_resistance(graph, 0, 39, p, log=True) for graph in graphs]
    monkeypatch.setattr(resistance, "_DIRECT_WORK", -1)
    assert [p_resistance(graph, 0, 39, p, log=True) for graph in graphs] == pytest.approx(direct, abs=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_p_2_is_the_pseudo_inverse(seed):
    graph = twins.random_network(seed, 30, 50)
    found = [p_resistance(graph, 0, v) for v in range(1, 30, 4)]
    assert found == pytest.approx(twins.effective_resistances(graph)[0, 1::4], rel=1e-9)


@pytest.mark.parametrize("spread", [0, 1, 12])
def test_p_1_is_one_over_the_minimum_cut_and_p_near_1_approaches_it(spread):
    for seed in range(8):
        graph = twins.random_network(seed, 9, 14, spread)
        sides = ({0, *side} for k in range(8) for side in itertools.combinations(range(1, 8), k))
        cut = min(nx.cut_size(graph, side, weight="weight") for side in sides)
        assert p_resistance(graph, 0, 8, 1) * cut == pytest.approx(1, rel=1e-11)
        assert p_resistance(graph, 0, 8, 1 + 2e-7) * cut == pytest.approx(1, rel=1e-6)


@pytest.mark.parametrize("p", [1.5, 3, 6])
def test_agrees_with_minimising_the_definition(p):
    graph = twins.random_network(3, 8, 14, 0.5)

    def energy(inner):
        u = [1, *inner, 0]
        return sum(w * abs(u[a] - u[b]) ** p for a, b, w in graph.edges(data="weight"))

    least = optimize.minimize(energy, np.full(6, 0.5), tol=1e-12).fun
    assert p_resistance(graph, 0, 7, p) == pytest.approx(1 / least, rel=1e-6)


@pytest.mark.parametrize("p", [1, 1.1, 2, 4, 30])
def test_triangle_inequality(p):
    table = twins.all_resistances(twins.random_network(7, 8, 8), p)
    for a, b, c in itertools.permutations(range(8), 3):
        sides = table[a, b], table[b, c]
        limit = max(sides) if p == 1 else sum(side ** (1 / (p - 1)) for side in sides) ** (p - 1)
        assert table[a, c] <= limit * (1 + 2e-6)


def test_same_vertex_other_component_and_odd_edges():
    graph = nx.Graph([("a", "b"), ("b", "b"), ("c", (1, 2))])
    graph.add_edge("b", "c", weight=0)
    assert p_resistance(graph, "a", "a") == 0
    assert p_resistance(graph, "a", "b", 3) == pytest.approx(1)
    assert p_resistance(graph, "a", (1, 2), 1) == math.inf
    assert p_resistance(nx.DiGraph([(0, 1), (1, 0), (2, 1)]), 0, 2) == pytest.approx(2)


def test_a_value_beyond_floats_is_not_called_infinite():
    with pytest.raises(OverflowError, match="log=True"):
        p_resistance(nx.path_graph(4), 0, 3, 2000)
    assert p_resistance(nx.path_graph(4), 0, 3, 2000, log=True) == pytest.approx(1999 * math.log(3))
    assert p_resistance(nx.complete_graph(5), 0, 3, 1e300) == pytest.approx(1)


@pytest.mark.parametrize("p", [0.99, -1, math.nan, math.inf, "2", None, True])
def test_bad_p_is_refused(p):
    with pytest.raises(ValueError, match="p must be a finite number from 1 up"):
        p_resistance(nx.path_graph(3), 0, 2, p)


def test_bad_graphs_and_vertices_are_refused():
    with pytest.raises(ValueError, match="vertex 'x' is not one of the graph's 3 vertices"):
        p_resistance(nx.path_graph(3), 0, "x")
    for weight in (-1, math.nan, math.inf, "heavy"):
        with pytest.raises(ValueError, match=r"weight of edge \(0, 1\)"):
            p_resistance(nx.Graph([(0, 1, {"weight": weight})]), 0, 1)
    with pytest.raises(TypeError, match="networkx"):
        p_resistance([(0, 1)], 0, 1)


def test_a_solver_that_does_not_converge_says_so(monkeypatch):
    monkeypatch.setattr(resistance, "MAX_STEPS", 2)
    with pytest.raises(ValueError, match="did not converge: its logarithm is between"):
        p_resistance(twins.random_network(0, 20, 40), 0, 19, 1.1)
