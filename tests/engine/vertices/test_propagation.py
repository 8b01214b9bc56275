"""The pushes against label propagation's definition, and against a direct solve."""

import pickle
import random

import networkx as nx
import numpy as np
import pytest

from sapflow import Engine
from sapflow.models import propagation
from sapflow.models.propagation import BUDGET, DAMPING, HUB, LANES, LEAST_SCORE, MOST_SLACK, SLACK
from tests.engine.streams import random_events


def field_of(engine):
    engine.summary()
    return engine._runtime.machine.vertices.blend.propagation


def scores_of(engine):
    """By vertex number and class."""
    field, graph = field_of(engine), engine._runtime.machine.graph
    scores = np.zeros((graph.size, max(LANES, len(graph.classes.names))))
    np.put_along_axis(scores, field._classes()[: graph.size], field.scores.values[: graph.size], axis=1)
    return scores[:, : len(graph.classes.names)]


def plain_graph(engine):
    graph = engine._runtime.machine.graph
    records, plain = graph.links.records[graph.links.live()], nx.empty_graph(graph.size)
    plain.add_weighted_edges_from(zip(*records["ends"].T.tolist(), records["weight"].tolist(), strict=True))
    return nx.to_numpy_array(plain, range(graph.size)), graph.labels.of[: graph.size], plain


def best_in_each_lane(scores):
    kept = np.zeros_like(scores)
    for lane in range(min(LANES, len(scores))):
        best = lane + LANES * scores[lane::LANES].argmax()
        kept[best] = scores[best]
    return kept


def assert_settled(engine):
    field_of(engine).finish()
    scores, (weights, labels, plain) = scores_of(engine), plain_graph(engine)
    for vertex, label in enumerate(labels):
        if label >= 0:
            assert scores[vertex].tolist() == np.eye(scores.shape[1])[label].tolist()
        elif not (labels[list(nx.node_connected_component(plain, vertex))] >= 0).any():
            assert not scores[vertex].any()
        else:
            mean = DAMPING * weights[vertex] @ scores / weights[vertex].sum()
            allowed = min(MOST_SLACK, SLACK * plain.degree(vertex) ** 0.5) * scores[vertex].sum()
            kept = np.where(scores[vertex] > 0, mean, 0) if len(mean) > LANES else mean
            assert np.abs(kept - scores[vertex]).sum() <= allowed + 2 * LANES * LEAST_SCORE
            assert best_in_each_lane(mean).sum() - scores[vertex].sum() <= allowed + 2 * LANES * LEAST_SCORE
    np.testing.assert_allclose(
        field_of(engine).masses[: scores.shape[1]] / 2**32, scores.sum(axis=0), atol=1e-6
    )


@pytest.mark.parametrize("model", ["push", "blend"])
@pytest.mark.parametrize(("classes", "weights"), [(2, "equal"), (3, "decimal"), (20, "equal"), (5, "spread")])
def test_every_vertex_is_near_its_neighbours_mean_after_any_events(model, classes, weights):
    engine, events = (
        Engine(model, retrain_every=0),
        list(random_events(classes, 1500, 60, classes, weights, unlink=7, update=2)),
    )
    for start in range(0, len(events), 50):
        engine.apply(events[start : start + 50])
        assert_settled(engine)
    assert 0 < np.count_nonzero(scores_of(engine).any(axis=1)) < 61


def test_expiry_leaves_nothing_of_what_has_gone():
    engine, rng = Engine("push", keep_links="3d", keep_labels="2d"), random.Random(0)
    for hour in range(400):
        a, b = (hour // 4 + rng.randrange(30) for _ in "ab")
        engine.link(a, b, time=3600.0 * hour)
        if hour % 9 == 0:
            engine.update(a, a % 2)
        if hour % 40 == 39:
            assert_settled(engine)
    assert min(engine.summary()["expired"][kind] for kind in ("links", "labels", "vertices")) > 20


def test_its_answers_are_nearly_those_of_a_direct_solve():
    graph = nx.planted_partition_graph(3, 150, 0.05, 0.006, seed=0)
    engine = Engine.from_networkx(graph, {v: v // 150 for v in range(0, 450, 10)}, model="push")
    weights, labels, _ = plain_graph(engine)
    free, known = np.flatnonzero((labels < 0) & weights.any(axis=1)), np.flatnonzero(labels >= 0)
    walk = DAMPING * weights[free] / weights[free].sum(axis=1, keepdims=True)
    exact = np.linalg.solve(np.eye(len(free)) - walk[:, free], walk[:, known] @ np.eye(3)[labels[known]])
    exact = exact / exact.sum(axis=0) / (exact / exact.sum(axis=0)).sum(axis=1, keepdims=True)
    machine = engine._runtime.machine
    answers = [engine.predict(machine.graph.names[vertex]).probabilities for vertex in free.tolist()]
    found = np.array([[answer[name] for name in machine.graph.classes.names] for answer in answers])
    assert np.abs(found - exact).mean() < 0.06
    assert np.mean(found.argmax(axis=1) == exact.argmax(axis=1)) > 0.9


def star(leaves):
    """Each leaf has one more vertex behind it."""
    links = [link for leaf in range(leaves) for link in (("hub", leaf), (leaf, -leaf - 1))]
    return Engine.from_edges([*links, ("x", "y")], {"x": "ham"}, model="push")


def test_one_event_does_bounded_work_and_later_ones_finish_it():
    engine, leaves = star(5 * BUDGET), 5 * BUDGET
    engine.update("hub", "spam")
    field = field_of(engine)
    assert 0 < np.count_nonzero(field.scores.dues["slack"] < 0) <= BUDGET + HUB
    assert engine.predict(0).label == "spam"
    for turn in range(leaves // 20):
        engine.link("x", "y", 2 + turn % 2)
    assert field_of(engine).is_settled
    assert {engine.predict(-leaf - 1).label for leaf in range(0, leaves, 97)} == {"spam"}


def test_a_snapshot_in_mid_work_goes_on_to_the_same_answers():
    engine, later = star(3 * BUDGET), list(random_events(0, 300, 200, 11, "decimal"))
    engine.update("hub", "spam")
    assert not field_of(engine).is_settled
    for part in (later[:3], later[3:150], later[150:]):
        copy = pickle.loads(pickle.dumps(engine))
        assert copy.apply(part) == engine.apply(part)
        np.testing.assert_equal(field_of(copy).state(99_999), field_of(engine).state(99_999))


@pytest.mark.parametrize("classes", [2, 20])
def test_a_label_that_is_set_aside_is_as_good_as_deleted_and_leaves_no_trace(classes):
    engine = Engine("push")
    engine.apply(random_events(1, 900, 80, classes, "decimal"))
    before = field_of(engine).state(81)
    for vertex in list(engine.labels())[:15]:
        without = pickle.loads(pickle.dumps(engine))
        without.delete(vertex)
        assert engine.predict(vertex, fresh=True, record=False) == without.predict(vertex)
    np.testing.assert_equal(field_of(engine).state(81), before)
    assert_settled(engine)


@pytest.mark.parametrize("cut", [lambda e: e.delete(0), lambda e: e.unlink(0, 1), lambda e: e.erase(0)])
def test_a_small_part_that_loses_its_label_has_no_evidence_at_once(cut):
    engine = Engine.from_edges(
        [*nx.path_graph(12).edges, ("x", "y"), ("z", "w")], {0: 1, "x": 1, "z": 0}, model="push"
    )
    assert engine.predict(6).basis == "evidence"
    cut(engine)
    assert {engine.predict(vertex).basis for vertex in range(1, 12)} == {"prior"}


def test_scores_die_away_in_a_part_too_large_to_be_emptied_at_once():
    graph = nx.random_regular_graph(10, 600, 0)
    engine = Engine.from_networkx(graph, dict.fromkeys(range(3), "spam"), model="push")
    assert 2 * graph.number_of_edges() > BUDGET and scores_of(engine)[1:].all()
    for vertex in range(3):
        engine.delete(vertex)
    field_of(engine).finish()
    assert not scores_of(engine).any()


def test_a_class_that_takes_anothers_number_gets_none_of_its_scores():
    engine = Engine.from_networkx(
        nx.random_regular_graph(10, 600, 0), {0: "old", 1: "kept"}, model="push", max_classes=2
    )
    engine.delete(0)
    engine.update("apart", "new")
    assert {engine.predict(vertex).probabilities["new"] for vertex in range(2, 600, 7)} == {0.0}


def test_the_room_for_undoing_holds_the_most_that_one_change_touches():
    engine = star(2 * BUDGET)
    engine.update("hub", "spam")
    field_of(engine).finish()
    engine.predict("hub", fresh=True)
    assert BUDGET / 2 < field_of(engine).touched <= propagation._MOST_TOUCHED
