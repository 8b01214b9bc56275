import collections
import math
import random

import networkx as nx
import numpy as np
import pytest

from sapflow.offline.selection.circuits import Covering
from sapflow.offline.selection.edges import EdgeSelection
from tests.engine.offline.selection import twins

GRAPHS = {
    "random": nx.gnm_random_graph(60, 700, 0),
    "complete": nx.complete_graph(30),
    "hubs": nx.barabasi_albert_graph(150, 7, 0),
    "ring": nx.watts_strogatz_graph(120, 14, 0),
    "parts": nx.disjoint_union_all([nx.complete_graph(25), nx.empty_graph(3), nx.cycle_graph(5)] * 2),
    "sparse": nx.gnm_random_graph(80, 90, 0),
}
SETTINGS = [{}, {"rho": 3.01}, {"rho": 6.5, "randomised": True}, {"method": "scccc"}, {"method": "tree"}]


def mistakes(selection, signs):
    truth = {frozenset(edge): sign for edge, sign in signs.items()}
    predicted = selection.predict({edge: truth[frozenset(edge)] for edge in selection.edges})
    assert sorted(map(sorted, [*predicted, *selection.edges])) == sorted(map(sorted, signs))
    return sum(sign != truth[frozenset(edge)] for edge, sign in predicted.items())


@pytest.mark.parametrize("seed", range(40))
def test_covering_matches_the_paper(seed):
    rng = random.Random(seed)
    graph = nx.gnm_random_graph(n := rng.randint(4, 40), rng.randint(3, 4 * n), seed)
    edges = list(graph.edges) if seed % 2 else list(nx.watts_strogatz_graph(n + 3, 4, 0.1, seed).edges)
    sheaf, theta = rng.randint(2, 5), rng.choice([1, 3, 8, 15, math.inf])
    asked, circuits = twins.circuits(edges, sheaf, theta)
    covering = Covering(np.array(edges), sheaf, theta)
    keys = list(map(frozenset, edges))
    loads = collections.Counter(step for edge, path in circuits.items() for step in [edge, *path])
    marks = {key: rng.random() < 0.5 for key in keys}
    assert covering.asked.tolist() == [key in asked for key in keys]
    assert covering.loads().tolist() == [loads[key] for key in keys]
    sums = [sum(marks[step] for step in circuits.get(key, [])) for key in keys]
    assert covering.circuit_sums(np.array(list(marks.values()))).tolist() == sums


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize("name", GRAPHS)
def test_two_camps_are_exact_and_flips_cost_at_most_the_load(name, settings):
    graph, rng = GRAPHS[name], random.Random(0)
    camp = {v: rng.choice([-1, 1]) for v in graph}
    signs = {(a, b): camp[a] * camp[b] for a, b in graph.edges}
    selection = EdgeSelection(graph, **settings)
    assert mistakes(selection, signs) == 0
    for count in (1, 1, 2, 5, 20):
        flips = {edge: -signs[edge] for edge in rng.sample(list(signs), count)}
        assert mistakes(selection, signs | flips) <= count * selection.load


def test_the_load_is_reached_by_the_worst_flip():
    graph = nx.complete_graph(14)
    selection, signs = EdgeSelection(graph, randomised=True), dict.fromkeys(graph.edges, 1)
    assert max(mistakes(selection, signs | {edge: -1}) for edge in signs) == selection.load


@pytest.mark.parametrize("name", [name for name in GRAPHS if name != "sparse"])
def test_budget(name):
    graph = GRAPHS[name]
    for rho in np.linspace(3.001, graph.number_of_edges() / len(graph), 12):
        selection = EdgeSelection(graph, rho * (1 - 1e-12))
        assert selection.method == "cccc"
        assert len(selection.edges) <= 3 * graph.number_of_edges() / rho


def test_a_sparse_graph_gets_one_tree_and_is_told():
    graph = GRAPHS["sparse"]
    selection = EdgeSelection(graph)
    assert selection.method == "tree"
    assert "too sparse for rho = 4" in selection.note
    assert len(selection.edges) == len(graph) - nx.number_connected_components(graph)
    assert nx.is_forest(nx.Graph(selection.edges))


@pytest.mark.parametrize("graph", [nx.Graph(), nx.empty_graph(3), nx.Graph([(0, 0)])])
def test_no_edges(graph):
    selection = EdgeSelection(graph)
    assert (selection.edges, selection.load, selection.predict({})) == ([], 0, {})


def test_selection_depends_on_the_seed_only_if_randomised_and_never_on_order():
    graph = GRAPHS["random"]
    shuffled = nx.Graph(
        (str(b), str(a), {"weight": -1}) for a, b in random.Random(0).sample(list(graph.edges), 700)
    )

    def asked(graph, **settings):
        return {frozenset(map(str, edge)) for edge in EdgeSelection(graph, **settings).edges}

    assert asked(graph) == asked(shuffled, seed=5)
    assert (
        asked(graph, randomised=True)
        == asked(shuffled, randomised=True)
        != asked(graph, randomised=True, seed=1)
    )


def test_forms_of_signs():
    selection = EdgeSelection(nx.cycle_graph(3))
    assert selection.edges == [(0, 1), (0, 2)]
    assert selection.predict([("1", "0", -7.5), (0, 2, True), (2, 0, False), (8, 9, 1)]) == {(1, 2): -1}
    with pytest.raises(ValueError, match=r"1 of the 2 asked edges have no sign, such as \(0, 2\)"):
        selection.predict({(0, 1): 1})
    with pytest.raises(ValueError, match=r"sign of edge \(0, 1\) must be a non-zero number"):
        selection.predict({(0, 1): 0})


@pytest.mark.parametrize("rho", [3, 0, -1, math.nan, math.inf, "4"])
def test_bad_rho_is_refused_with_its_range(rho):
    with pytest.raises(ValueError, match="rho must be a finite number above 3"):
        EdgeSelection(nx.complete_graph(12), rho)


def test_other_bad_settings():
    graph = nx.complete_graph(12)
    with pytest.raises(ValueError, match="method must be one of cccc, scccc, tree"):
        EdgeSelection(graph, method="best")
    with pytest.raises(ValueError, match="theta must be a number from 1 up"):
        EdgeSelection(graph, method="scccc", theta=0)
    with pytest.raises(ValueError, match="scccc alone"):
        EdgeSelection(graph, theta=3)
