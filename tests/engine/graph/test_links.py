import networkx as nx
import pytest

from sapflow import Engine, EventError
from tests.engine.streams import random_events
from tests.engine.twins import PlainEngine


@pytest.mark.parametrize("vertices", [6, 40, 400])
def test_the_table_and_the_lists_equal_a_networkx_graph(vertices):
    engine, twin = Engine("vote"), PlainEngine("vote", 1)
    names, links = engine._runtime.machine.graph.names, engine._runtime.machine.graph.links
    for seed in range(10):
        events = list(random_events(seed, 700, vertices, weights="decimal", link=30, unlink=15))
        engine.apply(events)
        for event in events:
            twin.apply(event)
        assert sorted(engine.vertices()) == sorted(twin.graph)
        assert links.count == len(links.live()) == (links.table > 0).sum() == twin.graph.number_of_edges()
        for vertex in twin.graph:
            found = {
                names[other]: weight for other, weight in zip(*links.around(names.find(vertex)), strict=True)
            }
            assert found == {other: link["weight"] for other, link in twin.graph[vertex].items()}


def test_arrays_load_as_their_events_would():
    engine = Engine("vote")
    engine.load_links(["a", 7, "7", "alone"], [0, 1, 2], [1, 2, 0], [1.0, 2.0, 3.0])
    graph = nx.Graph((*event.edge, {"weight": event.weight}) for event in engine.facts() if event.edge)
    assert (engine.vertices(), list(graph.edges(data="weight"))) == (["a", 7, "alone"], [("a", 7, 3.0)])


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        (([0], [2]), "targets"),
        (([-1], [0]), "sources"),
        (([0, 1], [1]), "equally long"),
        (([0], [1], [0]), "link 0"),
    ],
)
def test_bad_arrays_change_nothing(arrays, cause):
    engine = Engine("vote")
    with pytest.raises(EventError, match=cause):
        engine.load_links("ab", *arrays)
    assert not engine.vertices()
