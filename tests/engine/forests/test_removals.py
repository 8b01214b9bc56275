"""Cuts between large parts, which the small graphs of the other tests never have."""

import random

import networkx as nx
import pytest

from sapflow import Engine
from sapflow.forests import forest
from tests.engine.forests.invariants import check, forests_of
from tests.engine.twins import kruskal


def halves(bridges):
    graph = nx.disjoint_union(*[nx.gnm_random_graph(150, 700, 1)] * 2)
    graph.add_edges_from((v, 150 + v) for v in range(bridges))
    return graph


SHAPES = {
    "random": lambda: nx.gnm_random_graph(400, 1600, 0),
    "grid": lambda: nx.convert_node_labels_to_integers(nx.grid_2d_graph(20, 20)),
    "hubs": lambda: nx.barabasi_albert_graph(400, 3, 0),
    "cliques": lambda: nx.ring_of_cliques(8, 20),
    "one bridge": lambda: halves(1),
    "five bridges": lambda: halves(5),
}


def pairs(links):
    return {frozenset(link[:2]) for link in links}


@pytest.mark.parametrize("heap", [8, 1 << 15])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_most_central_links_are_replaced_as_kruskal_would(shape, heap, monkeypatch):
    monkeypatch.setattr(forest, "_LARGEST_HEAP", heap)
    graph, rng = SHAPES[shape](), random.Random(heap)
    nx.set_edge_attributes(graph, 1.0, "weight")
    engine = Engine.from_networkx(graph, model="dprop", trees=1)
    engine.predict(0)
    built, tree = forests_of(engine)[0], kruskal(graph, 0, 0)
    for turn in range(24):
        path = max((nx.shortest_path(tree, rng.choice(list(tree)))).values(), key=len)
        a, b = (path * 2)[len(path) // 2 :][:2]
        if turn % 4 == 1 and a != b:
            graph.add_edge(a, b, weight=0.01)
            engine.link(a, b, 0.01)
        elif turn % 4 == 2 and graph.degree[a] < 30:
            graph.remove_node(a)
            engine.erase(a)
        else:
            graph.remove_edges_from([(a, b)])
            engine.unlink(a, b)
        engine.predict(0)
        tree = kruskal(graph, 0, 0)
        assert pairs(engine.forest()) == pairs(tree.edges)
    check(engine)
    assert forests_of(engine)[0] is built


def test_erasing_a_large_hub_builds_the_forests_afresh():
    graph = nx.wheel_graph(2000)
    engine = Engine.from_networkx(graph, {1: "a", 1000: "b"}, model="shazoo", trees=1)
    engine.predict(5)
    engine.erase(0)
    assert not forests_of(engine)
    assert [engine.predict(v).label for v in (2, 999)] == ["a", "b"]


def test_hubs_that_come_and_go_leave_their_room_to_the_next():
    engine, used = Engine("vote"), []
    for turn in range(20):
        engine.apply({"op": "link", "edge": [f"hub {turn}", v]} for v in range(500))
        engine.apply({"op": "unlink", "edge": [f"hub {turn}", v]} for v in range(500))
        used.append(engine._runtime.machine.graph.links.neighbours_used)
    assert used[-1] == used[1]
