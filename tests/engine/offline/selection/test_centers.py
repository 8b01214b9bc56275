import itertools
import math
import tracemalloc

import networkx as nx
import numpy as np
import pytest

from sapflow import k_centers
from tests.engine.offline.selection import twins


def assert_farthest_first(table, centres, start=1, slack=2e-6):
    for i in range(start, len(centres)):
        assert table[centres[:i], centres[i]].min() >= twins.radius(table, centres[:i]) * (1 - slack)


@pytest.mark.parametrize("p", [1, 1.3, 2, 3, 8])
@pytest.mark.parametrize("seed", range(2))
def test_radius_is_within_the_factor_of_the_best(p, seed):
    graph = twins.random_network(seed, 9, 6)
    table = twins.all_resistances(graph, p)
    for k in (1, 2, 4, 9):
        centres = k_centers(graph, k, p)
        best = min(twins.radius(table, choice) for choice in itertools.combinations(graph, k))
        assert len(set(centres)) == k
        assert not centres.approximate
        assert centres.radius == pytest.approx(twins.radius(table, centres), rel=2e-6)
        assert centres.radius <= 2 ** (p - 1) * best * (1 + 2e-6)
        assert_farthest_first(table, centres)


def test_the_table_keeps_its_digits_when_weights_are_spread():
    graph = twins.random_network(1, 12, 12, spread=12)
    assert_farthest_first(twins.all_resistances(graph, 2), k_centers(graph, 12))


@pytest.mark.parametrize(("p", "exact"), list(itertools.product([1, 2, 3], [True, False])))
def test_components_come_first_and_every_vertex_can_be_chosen(p, exact):
    graph = nx.disjoint_union_all([nx.empty_graph(1), nx.path_graph(3), nx.star_graph(4)])
    assert k_centers(graph, 2, p, exact=exact).radius == math.inf
    centres = k_centers(graph, 9, p, exact=exact)
    assert centres[:3] == [4, 2, 0]
    assert sorted(centres) == list(graph)
    assert centres.radius == 0
    assert sorted(k_centers(nx.empty_graph(3), 3, p, exact=exact)) == [0, 1, 2]


@pytest.mark.parametrize(("p", "exact"), [(2, True), (3, True), (3, False)])
def test_chosen_vertices_count_as_centres(p, exact):
    assert k_centers(nx.path_graph(9), 2, p, chosen=[0], exact=exact) == [8, 4]


@pytest.mark.parametrize("chosen", [[], list(range(0, 300, 20))])
def test_the_projection_picks_nearly_the_farthest(chosen):
    graph = twins.random_network(0, 300, 200)
    table = twins.effective_resistances(graph)
    centres = k_centers(graph, 20, chosen=chosen, exact=False)
    assert centres.approximate
    assert "projection" in centres.method
    assert_farthest_first(table, chosen + centres, max(1, len(chosen)), slack=0.35)
    assert centres.radius == pytest.approx(twins.radius(table, chosen + centres), rel=0.4)
    assert centres == k_centers(graph, 20, chosen=chosen, exact=False)


@pytest.mark.parametrize("p", [1, 1.5, 4])
def test_the_shortlist_is_exact_on_a_tree_and_close_elsewhere(p):
    tree = twins.random_network(2, 14, 0)
    assert_farthest_first(twins.all_resistances(tree, p), k_centers(tree, 6, p, exact=False), slack=1e-4)
    graph = twins.random_network(2, 14, 8, spread=0.5)
    assert_farthest_first(twins.all_resistances(graph, p), k_centers(graph, 6, p, exact=False), slack=0.4)


def test_a_large_graph_needs_no_square_matrix():
    k_centers(nx.path_graph(9), 2, exact=False)
    graph = nx.barabasi_albert_graph(8000, 2, seed=0)
    tracemalloc.start()
    centres = k_centers(graph, 10)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert centres.approximate
    assert peak < 8000**2


@pytest.mark.parametrize("k", [0, 6, -1, 2.5, "2", True])
def test_bad_k_is_refused_with_its_range(k):
    with pytest.raises(ValueError, match="k must be an integer from 1 to 5, the number of vertices"):
        k_centers(nx.path_graph(5), k)


def test_other_bad_input():
    graph = nx.path_graph(5)
    with pytest.raises(ValueError, match="from 1 to 3, the number of unlabelled vertices"):
        k_centers(graph, np.int64(4), chosen=[0, 1, 1])
    with pytest.raises(ValueError, match="vertex 9 is not"):
        k_centers(graph, 1, chosen=[9])
    with pytest.raises(ValueError, match="p must be"):
        k_centers(graph, 1, 0.5)
    with pytest.raises(ValueError, match="no vertices"):
        k_centers(nx.Graph(), 1)
