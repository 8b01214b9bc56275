"""What users can expect of the default model."""

import itertools
import math

import networkx as nx
import numpy as np
import pytest

from benchmarks import accuracy
from benchmarks.blend import hard_streams
from benchmarks.common import public_graph, random_graph
from sapflow import Engine, EventError
from sapflow.events import Update
from tests.engine.streams import random_events


def linked(edges, **labels):
    engine = Engine()
    for edge in edges:
        engine.link(*edge)
    for label, vertices in labels.items():
        for vertex in vertices:
            engine.update(vertex, label)
    return engine


def test_two_cliques_with_a_label_each():
    engine = linked(nx.barbell_graph(6, 0).edges, a=[0], b=[11])
    assert "".join(engine.predict(v).label for v in range(12)) == "a" * 6 + "b" * 6


@pytest.mark.parametrize("length", [4, 10, 200])
def test_a_path_splits_between_the_labels_at_its_ends(length):
    engine = linked(nx.path_graph(length).edges, a=[0], b=[length - 1])
    assert [engine.predict(v).label for v in range(length)] == ["a"] * (length // 2) + ["b"] * (length // 2)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_one_heavy_link_outweighs_many_light_ones(scale):
    engine = linked([("v", "x", 100 * scale), *(("v", i, scale) for i in range(20))], a=["x"], b=range(20))
    assert engine.predict("v").label == "a"


def test_a_new_class_is_answered_next_to_its_first_vertex():
    engine = linked([("x", "y")], ham=range(1000), spam=["x"])
    assert engine.predict("y").label == "spam"


def test_the_frequencies_answer_where_no_label_reaches():
    engine = linked([(0, 1), (1, 2), ("p", "q")], a=[0, 1, 2], b=[3, 4])
    for vertex in ("p", "unknown"):
        answer = engine.predict(vertex)
        assert (answer.basis, answer.probabilities) == ("prior", pytest.approx({"a": 0.6, "b": 0.4}))


@pytest.mark.parametrize(
    ("title", "graph", "order"), list(hard_streams(2400)), ids=lambda x: x if type(x) is str else ""
)
def test_it_beats_every_expert_on_hard_streams(title, graph, order):
    scores = accuracy.online(accuracy.linked(graph), graph, order)
    assert scores["mistakes"] < min(alone["mistakes"] for alone in scores["baselines"].values())
    assert scores["recent_error"] < 0.15


def test_labels_sorted_by_class_teach_nothing_false():
    graph = random_graph(2000, 6000, 5)
    known, wrong = np.random.default_rng(0).permutation(400), []
    for order in (known, known[np.argsort(graph.labels[known])]):
        engine = accuracy.linked(graph)
        accuracy.online(engine, graph, order)
        wrong.append(np.mean([engine.predict(v).label != graph.labels[v] for v in range(400, 2000)]))
    assert wrong[1] < wrong[0] + 0.02


def test_the_baselines_are_the_other_models():
    graph = random_graph(400, 700, 3)
    order, weights = accuracy.order_of(graph, 0), np.random.default_rng(0).uniform(0.1, 2, len(graph.edges))
    scores = {
        m: accuracy.online(accuracy.linked(graph, m, 0, weights, trees=3), graph, order)
        for m in accuracy.MODELS
    }
    for model in ("vote", "push", "shazoo", "dprop"):
        assert scores["blend"]["baselines"][model]["mistakes"] == scores[model]["mistakes"]
        assert scores["blend"]["baselines"]["majority"] == scores[model]["baselines"]["majority"]


def test_the_order_of_the_links_does_not_matter():
    graph = random_graph(150, 7000)
    engines = [accuracy.linked(graph._replace(edges=edges)) for edges in (graph.edges, graph.edges[::-1])]
    first, second = (accuracy.online(engine, graph, accuracy.order_of(graph, 0)) for engine in engines)
    assert first["log_loss"] == pytest.approx(second["log_loss"], abs=1e-7)


@pytest.mark.parametrize("weights", ["equal", "spread"])
def test_restarts_batches_and_curious_questions_change_no_answer(weights):
    events = list(random_events(3, 1500, 60, 5, weights, describe=3))
    expected, engine, found = Engine(max_classes=5).apply(events), Engine(max_classes=5), []
    for i, event in enumerate(events):
        found += engine.apply([event | {"explain": True} if event["op"] == "predict" else event])
        if i % 7 == 0:
            engine.predict(i % 61, explain=True, record=False, fresh=i % 2 == 0)
        if i % 211 == 0:
            engine = Engine.from_state(engine.state())
    assert [(a.label, a.basis) for a in found] == [(a.label, a.basis) for a in expected]
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.probabilities == pytest.approx(theirs.probabilities, abs=1e-6)


def test_a_long_one_sided_stream_stays_finite_and_can_still_learn():
    engine = linked([(0, 1, 1e12), (1, 2, 1e-12), (3, 4)], a=[0], b=[3])
    for vertex, size in enumerate((1e100, -1e100, 5e-324, 0, 1)):
        engine.describe(vertex, {"size": size, "same": 7})
    cycle = [{"op": "update", "vertex": 1, "label": "a"}, {"op": "delete", "vertex": 1}]
    other = [{"op": "update", "vertex": 4, "label": "b"}, {"op": "delete", "vertex": 4}]
    engine.apply(itertools.chain(cycle * 20_000, (cycle + other) * 20_000))
    assert [engine.predict(v).label for v in (1, 4)] == ["a", "b"]
    assert math.isfinite(engine.summary()["vertex"]["log_loss"])
    for covariance in engine._runtime.machine.vertices.blend.mixer.covariances:
        assert np.linalg.eigvalsh(covariance).min() > -1e-12
    engine.apply([cycle[0] | {"label": "b"}, cycle[1], other[0] | {"label": "a"}, other[1]] * 200)
    assert [engine.predict(v).label for v in (1, 4)] == ["b", "a"]


FEATURES = {
    "category": lambda x: "high" if x > 2 else "low",
    "boolean": lambda x: x > 2,
    "zero or one": lambda x: int(x > 2),
    "number": lambda x: x,
    "tiny": lambda x: x * 1e-30,
    "huge": lambda x: x * 1e30,
    "far from zero": lambda x: 1.7e9 + x,
    "heavy tail": lambda x: math.exp(3 * x),
}


@pytest.mark.parametrize("form", FEATURES)
def test_a_feature_informs_a_vertex_without_links(form):
    engine, rng = Engine(), np.random.default_rng(0)
    for vertex, label in enumerate(rng.integers(0, 2, 1500).tolist()):
        engine.describe(vertex, {"x": FEATURES[form](4 * label + rng.normal()), "noise": 1e6 * rng.normal()})
        engine.update(vertex, label)
    assert engine.summary()["vertex"]["recent_error"] < 0.06
    engine.describe("new", {"x": FEATURES[form](4.0)})
    answer = engine.predict("new")
    assert (answer.label, answer.basis) == (1, "evidence")
    engine.describe("new", {"x": None, "never seen": "this"})
    assert engine.predict("new").basis == "prior"


@pytest.mark.parametrize("value", [math.inf, -math.inf, [1], {"a": 1}])
def test_a_bad_feature_is_refused_by_name(value):
    engine = Engine()
    with pytest.raises(EventError, match="feature 'age'"):
        engine.describe("v", {"fine": 1, "age": value})
    assert engine.vertices() == []


def test_the_limit_on_features_counts_those_that_remain():
    engine = Engine(max_features=2)
    engine.describe("a", {"age": 3, "rank": 1})
    with pytest.raises(EventError, match=r"size.*limit of 2"):
        engine.describe("b", {"size": 2})
    assert engine.vertices() == ["a"]
    engine.describe("a", {"age": 4, "rank": 1})
    engine.erase("a")
    engine.describe("b", {"height": 2, "weight": 5})
    assert [event.features for event in engine.facts()] == [{"height": 2, "weight": 5}]


def test_a_recycled_column_or_class_inherits_nothing():
    engine = Engine(max_classes=3)
    for vertex in range(90):
        engine.describe(vertex, {"kind": "xyz"[vertex % 3], "shared": 1})
        engine.update(vertex, "abc"[vertex % 3])
    for vertex in range(2, 90, 3):
        engine.erase(vertex)
    engine.describe("new", {"other": "thing"})
    assert engine.predict("new").basis == "prior"
    engine.update("first", "d")
    assert not engine.state()["vertices"]["model"]["regression"]["weights"][:, 2].any()


def test_an_erased_vertex_leaves_no_name_and_no_weights_of_its_own():
    engine = linked([(0, 1), (1, "secret-name")], a=[0, 2], b=[3])
    engine.describe(0, {"age": 30})
    engine.describe("secret-name", {"age": 40, "secret-key": "secret-value"})
    engine.update("secret-name", "a")
    engine.erase("secret-name")
    state = engine.state()
    assert "secret" not in repr(state)
    assert len(state["vertices"]["model"]["regression"]["columns"]) == 1
    assert len(state["vertices"]["model"]["label_ages"]["ages"]) == 3


def test_weights_are_restored_by_name():
    graph = random_graph(200, 500)
    engine = accuracy.linked(graph)
    engine.apply(Update(vertex=v, label=v % 2) for v in range(100))
    state = engine.state()
    mixer = state["vertices"]["model"]["mixer"]
    mixer["inputs"].reverse()
    for stored in mixer["situations"].values():
        stored["weights"], stored["covariance"] = stored["weights"][::-1], stored["covariance"][::-1, ::-1]
    assert Engine.from_state(state).predict(150).probabilities == pytest.approx(
        engine.predict(150).probabilities
    )


@pytest.mark.usefixtures("data")
def test_the_error_on_polblogs_whose_isolated_vertices_lean_one_way():
    assert np.mean(accuracy.errors(public_graph("polblogs"), "blend", 4)) < 11.5


@pytest.mark.usefixtures("data")
def test_the_errors_on_cora():
    graph = public_graph("cora")
    assert np.mean(accuracy.errors(graph, "blend", 4)) < 17.8
    assert np.mean(accuracy.errors(graph, "blend", 4, list(accuracy.descriptions("cora")))) < 13.5
