import pytest

from sapflow import Engine
from tests.engine.forests.invariants import check
from tests.engine.streams import WEIGHTS, random_events
from tests.engine.twins import PlainEngine, connection_nodes, forks


def assert_same_answers(engine, twin, events, tolerance=1e-9):
    asked = 0
    for event in events:
        twin.apply(event)
        for answer in engine.apply([event]):
            expected, basis = twin.predict(event["vertex"], event["fresh"])
            assert (answer.basis, answer.probabilities) == (basis, pytest.approx(expected, abs=tolerance)), (
                event
            )
            if expected:
                assert expected[answer.label] >= max(expected.values()) - 2 * tolerance
            asked += basis == "evidence"
    assert asked > 10


def links_of(links):
    return {(*sorted((a, b)), weight) for a, b, weight in links}


@pytest.mark.parametrize("model", ["shazoo", "dprop", "vote"])
@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("classes", [2, 5])
def test_answers_equal_those_found_by_enumeration(model, weights, classes):
    events = random_events(classes, 300, 8, classes, weights)
    assert_same_answers(Engine(model, trees=2, seed=3), PlainEngine(model, 2, seed=3), events)


@pytest.mark.parametrize(("model", "weights"), [*(("shazoo", w) for w in WEIGHTS), ("dprop", "decimal")])
@pytest.mark.parametrize(("classes", "deletes"), [(2, 4), (3, 20), (9, 6)])
def test_answers_on_larger_graphs_equal_plain_message_passing(model, weights, classes, deletes):
    mix = {"link": 10, "delete": deletes, "predict": 3}
    events = random_events(deletes, 900, 50, classes, weights, **mix)
    assert_same_answers(Engine(model, trees=1), PlainEngine(model, 1, enumerate_all=False), events)


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize(("vertices", "links"), [(10, 8), (40, 4), (40, 20)])
def test_forests_equal_kruskal_after_every_few_events(weights, vertices, links):
    engine, twin = Engine("dprop", trees=2, seed=-5), PlainEngine("dprop", 2, seed=-5)
    for number, event in enumerate(random_events(links, 800, vertices, 3, weights, link=links)):
        engine.apply([event])
        twin.apply(event)
        if number % 16 == 0:
            check(engine)
            for tree in range(2):
                assert links_of(engine.forest(tree)) == links_of(twin.forest(tree).edges(data="weight"))


@pytest.mark.parametrize("seed", range(5))
def test_partition_follows_the_definitions(seed):
    engine, twin = Engine("shazoo"), PlainEngine("shazoo", 8)
    for event in random_events(seed, 500, 50, delete=6):
        engine.apply([event])
        twin.apply(event)
    forest, partition = twin.forest(3), engine.partition(3)
    hinges = forks(forest, twin.labels) | twin.labels.keys()
    assert set(partition["forks"]) == hinges - twin.labels.keys() != set()
    assert sorted(v for tree in partition["hinge_trees"] for v in tree["vertices"]) == sorted(forest)
    for tree in partition["hinge_trees"]:
        for vertex in tree["vertices"]:
            assert sorted(tree["connection_nodes"]) == sorted(connection_nodes(forest, hinges, vertex))
