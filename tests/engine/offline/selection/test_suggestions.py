import itertools
import math
import random

import networkx as nx
import numpy as np
import pytest

from sapflow import Engine, k_centers, suggest
from sapflow.offline.selection import uncertainty
from sapflow.offline.selection.network import Network
from sapflow_protocols.evaluation.camps import violations
from tests.engine.offline.selection import twins


def stars(*sizes):
    return nx.Graph((f"hub{i}", f"leaf{i}.{j}") for i, size in enumerate(sizes) for j in range(size))


@pytest.mark.parametrize("seed", range(4))
def test_lazy_choice_is_the_plain_greedy_one(seed):
    network, rng = (
        Network.of(twins.random_network(seed, 14, 16, connected=False)),
        np.random.default_rng(seed),
    )
    walks, unsure = uncertainty.Walks(network, rng), rng.uniform(0.1, 1, 14)
    rows = [row for row in walks._walks.tolist() if row[0] != 3]

    def informed(labelled):
        steps = [next((t for t, v in enumerate(row) if v in labelled), math.inf) for row in rows]
        return sum(unsure[row[0]] * uncertainty.FADING**step for row, step in zip(rows, steps, strict=True))

    chosen = [3]
    for v in walks.choose(5, np.array([3]), unsure):
        scores = [unsure[u] * (informed({*chosen, u}) - informed(chosen)) for u in range(14)]
        assert scores[v] == pytest.approx(max(scores))
        chosen.append(v)


def test_walks_follow_the_weights():
    network = Network("abcd", [(0, 1), (0, 2)], [1e-12, 1e12])
    walks = uncertainty.Walks(network, np.random.default_rng(0))._walks
    steps = {tuple(row) for row in walks[:, :2].tolist()}
    assert steps == {(0, 2), (1, 0), (2, 0), (3, -1)}


def test_uncertainty_goes_for_reach_where_centres_go_for_outliers():
    graph = stars(30, 20, 10)
    graph.add_node("alone")
    assert suggest(graph, 3) == ["hub0", "hub1", "hub2"]
    labels = {"hub0": "a", "leaf2.0": "b"}
    assert suggest(graph, 1, labels=labels) == ["hub1"]
    assert suggest(graph, 2, labels=labels, p=2) == k_centers(graph, 2, chosen=labels) == ["hub1", "alone"]


def test_the_engine_s_uncertainty_decides_between_equal_stars():
    for sure, unsure in itertools.permutations((0, 1)):
        labels = {f"leaf{i}.{j}": "a" if i == sure or j % 2 else "b" for i in (0, 1) for j in range(4)}
        assert suggest(stars(20, 20), 1, labels=labels) == [f"hub{unsure}"]


@pytest.mark.parametrize("strategy", ["uncertainty", "centres", "random"])
def test_an_engine_and_its_graph_agree_and_labelled_vertices_are_never_chosen(strategy):
    graph = nx.karate_club_graph()
    graph.add_node(99)
    labels = {v: graph.nodes[v]["club"] for v in (0, 5, 33)}
    engine = Engine.from_networkx(graph)
    engine.load_labels(labels)
    before = engine.summary()
    chosen = suggest(engine, 32, strategy=strategy)
    assert sorted([*chosen, *labels]) == sorted(graph)
    assert chosen == suggest(graph, 32, labels=labels, strategy=strategy)
    assert chosen.strategy == strategy
    assert engine.summary() == before


def test_choice_is_random_once_the_labels_show_that_links_say_nothing():
    graph, labelled = nx.planted_partition_graph(2, 100, 0.1, 0.005, seed=0), range(0, 200, 2)
    by_block = suggest(graph, 5, labels={v: v // 100 for v in labelled} | {1: None})
    assert (by_block.strategy, by_block.note) == ("uncertainty", None)
    by_chance = suggest(graph, 5, labels={v: v % 4 for v in labelled})
    assert by_chance.strategy == "random"
    assert "by chance" in by_chance.note
    assert not set(by_chance) & set(labelled)
    for too_little in ({0: "a", 2: "b"}, dict.fromkeys(labelled, "a"), {v: v for v in labelled}):
        assert suggest(graph, 5, labels=too_little).strategy == "uncertainty"


def test_vertices_may_have_any_networkx_name():
    assert len(set(suggest(nx.grid_2d_graph(4, 4), 3, labels={(0, 0): "a", (3, 3): "b"}))) == 3


def test_edges_from_a_graph_or_an_engine():
    graph = nx.complete_graph(20)
    selection = suggest(graph, edges=True, rho=5)
    assert selection.edges == suggest(Engine.from_networkx(graph), edges=True, rho=5).edges
    assert set(selection.predict(dict.fromkeys(selection.edges, 1)).values()) == {1}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "either vertices=K or edges=True"),
        ({"vertices": 1, "edges": True}, "either"),
        ({"vertices": 6}, "vertices must be an integer from 1 to 5"),
        ({"vertices": 1, "labels": {"x": 1}}, "vertex 'x' is not one of"),
        ({"vertices": 1, "labels": dict.fromkeys(range(5), 1)}, "every vertex is labelled"),
        ({"vertices": 1, "strategy": "best"}, "strategy must be one of uncertainty, centres, random"),
        ({"vertices": 1, "strategy": "random", "p": 2}, "p is a setting of the strategy centres"),
        ({"vertices": 1, "rho": 4}, "rho is not a setting for suggesting vertices"),
        ({"vertices": 1, "seed": "x"}, "seed must be an integer"),
        ({"edges": True, "p": 2}, "p is not a setting for suggesting edges"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        suggest(nx.path_graph(5), **arguments)


@pytest.mark.parametrize("seed", range(6))
def test_the_camps_are_the_best_on_small_graphs(seed):
    network, rng = Network.of(nx.gnm_random_graph(10, 10 + 5 * seed, seed)), np.random.default_rng(seed)
    signs, (a, b) = rng.choice([-1, 1], len(network.edges)), network.edges.T
    splits = np.array(list(itertools.product([-1, 1], repeat=10)))
    assert violations(network, signs, rng) == (splits[:, a] * splits[:, b] != signs).sum(axis=1).min()


@pytest.mark.parametrize(
    ("graph", "flips"), [(nx.cycle_graph(900), 0), (nx.gnm_random_graph(400, 3000, 0), 300)]
)
def test_planted_camps_are_found(graph, flips):
    network, rng = Network.of(graph), np.random.default_rng(0)
    signs = rng.choice([-1, 1], network.size)[network.edges].prod(axis=1)
    signs[random.Random(0).sample(range(len(signs)), flips)] *= -1
    assert violations(network, signs, rng) <= flips
