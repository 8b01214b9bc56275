import copy
from datetime import datetime, timedelta

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.utils import get_tags

from sapflow import Engine, GraphClassifier, RiverClassifier

CLUB = nx.karate_club_graph()
CLUBS = dict(CLUB.nodes(data="club"))
KNOWN = {v: club for v, club in CLUBS.items() if v % 2}
ROWS = list(CLUB.edges(data="weight"))
FRAME = pd.DataFrame(ROWS, columns=["Source", "Target", "Weight"])
IN_ORDER = [KNOWN.get(v) for v in CLUB]


def facts(engine):
    return sorted(
        repr((type(f), sorted(f.edge), f.weight) if hasattr(f, "weight") else f) for f in engine.facts()
    )


BUILDERS = {
    "networkx": lambda: Engine.from_networkx(CLUB, label=KNOWN),
    "directed networkx": lambda: Engine.from_networkx(nx.MultiDiGraph(CLUB), KNOWN),
    "sparse": lambda: Engine.from_scipy(nx.to_scipy_sparse_array(CLUB), IN_ORDER),
    "one triangle": lambda: Engine.from_scipy(sparse.tril(nx.to_scipy_sparse_array(CLUB)), KNOWN),
    "dense": lambda: Engine.from_scipy(nx.to_numpy_array(CLUB), pd.Series(IN_ORDER, dtype="string")),
    "triples": lambda: Engine.from_edges(iter(ROWS), KNOWN.items()),
    "floats": lambda: Engine.from_edges(np.array(ROWS, float), np.array(IN_ORDER)),
    "two arrays": lambda: Engine.from_edges(np.array(ROWS, np.uint8)[:, :2], KNOWN, FRAME["Weight"]),
    "frame": lambda: Engine.from_edges(
        FRAME.iloc[:, ::-1], pd.DataFrame({"label": IN_ORDER, "id": list(CLUB)})
    ),
    "named columns": lambda: Engine.from_edges(FRAME.set_axis(list("abc"), axis=1), KNOWN, weight="c"),
}


@pytest.mark.parametrize("way", BUILDERS)
def test_every_object_gives_the_engine_that_single_calls_give(way):
    plain = Engine()
    for a, b, weight in ROWS:
        plain.link(np.int32(a), np.int64(b), np.float32(weight))
    for vertex, club in KNOWN.items():
        plain.update(np.int64(vertex), np.str_(club))
    engine = BUILDERS[way]()
    assert facts(engine) == facts(plain)
    assert engine.summary()["vertex"]["trials"] == 0


def test_networkx_attributes_give_labels_features_and_signs():
    graph = nx.Graph([("a", "b", {"rating": -3}), ("b", "c", {}), ("c", "c", {})])
    graph.add_nodes_from([("a", {"kind": np.int64(1), "age": 3}), ("b", {"kind": np.nan}), "alone"])
    engine = Engine.from_networkx(graph, "kind", sign="rating", features=["age"], model="vote", trees=2)
    counts = {"vertices": 4, "links": 2, "labelled_vertices": 1, "labelled_edges": 2, "classes": 1}
    assert counts.items() <= engine.summary()["graph"].items()
    assert (type(engine.predict("b").label), engine.predict_edge("b", "a").label) == (int, -1)
    assert [fact.features for fact in engine.facts() if getattr(fact, "features", None)] == [{"age": 3}]


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: Engine.from_networkx(CLUB, label="team"), "no node has the attribute 'team'.*club"),
        (lambda: Engine.from_networkx(CLUB, weight="cost"), "no edge has the attribute 'cost'"),
        (lambda: Engine.from_networkx(nx.grid_2d_graph(2, 2)), "relabel_nodes"),
        (lambda: Engine.from_scipy(np.ones((2, 3))), "square"),
        (lambda: Engine.from_scipy(np.array([[0, -1], [0, 0]])), "from 0 to 1 has weight -1.*update_edge"),
        (lambda: Engine.from_scipy(np.eye(2), ["a"]), "2 vertices but 1 labels"),
        (lambda: Engine.from_edges(np.ones((2, 5))), "shape"),
        (lambda: Engine.from_edges([("a", "b"), "cd"]), "edge 1"),
        (lambda: Engine.from_edges([("a", None)]), "edge 0"),
        (lambda: Engine.from_edges([("a", "b", "heavy")]), "'heavy'"),
        (lambda: Engine.from_edges([("a", "b")], ["x", "y"]), "mapping"),
        (lambda: Engine.from_edges(FRAME, source="from"), "no column 'from'"),
    ],
)
def test_a_bad_object_is_refused_with_the_cause(build, cause):
    with pytest.raises(ValueError, match=cause):
        build()


def test_the_estimator_follows_scikit_learn():
    vertices, y = list(CLUB), np.where(np.array(list(CLUBS.values())) == "Officer", -1, 1)
    model = GraphClassifier(CLUB, trees=4)
    with pytest.raises(NotFittedError):
        model.predict([0])
    assert cross_val_score(model, vertices, y, cv=3).mean() > 0.8
    search = GridSearchCV(model, {"model": ["vote", "blend"]}, cv=2).fit(np.array(vertices)[:, None], y)
    assert search.best_score_ > 0.6
    fitted = clone(model).fit(vertices[::2], y[::2])
    shares = fitted.predict_proba([*vertices, "stranger"])
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    assert fitted.predict(vertices[::2]).tolist() == y[::2].tolist()
    np.testing.assert_allclose(copy.deepcopy(fitted).predict_proba(vertices), shares[:-1], atol=1e-6)


@pytest.mark.parametrize("wrap", [np.array, sparse.csr_array, pd.DataFrame])
def test_the_estimator_takes_features(wrap):
    y = np.arange(80) % 2
    model = GraphClassifier([], wrap(np.eye(2)[y])).fit(range(60), y[:60])
    assert model.score(range(60, 80), y[60:]) == 1


def test_river_counts_the_mistakes_that_the_engine_counts():
    evaluate, metrics = pytest.importorskip("river.evaluate"), pytest.importorskip("river.metrics")
    stream = [({"vertex": v, "neighbours": list(CLUB[v])}, CLUBS[v]) for v in CLUB]
    for delay in (None, 3):
        model = RiverClassifier()
        accuracy = evaluate.progressive_val_score(stream, model, metrics.Accuracy(), delay=delay)
        ledger = model.engine.summary()["vertex"]
        assert ledger["trials"] == 34
        assert accuracy.cm.total_true_positives == 34 - ledger["mistakes"] > 17
    ratings = [({"source": i % 5, "target": i % 4, "amount": i}, i % 4 > 0) for i in range(200)]
    model = RiverClassifier(Engine(edge_labels=(False, True))).clone()
    assert evaluate.progressive_val_score(ratings, model, metrics.ROCAUC()).get() > 0.9
    assert model.engine.summary()["edge"]["trials"] == 200


def samples(count):
    rng = np.random.default_rng(0)
    sizes = rng.normal(size=count)
    return [
        ({"vertex": v, "neighbours": [v // 2], "size": x, "kind": "k"}, x > 0) for v, x in enumerate(sizes)
    ]


def test_rivers_delayed_evaluation_takes_a_datetime():
    evaluate, metrics = pytest.importorskip("river.evaluate"), pytest.importorskip("river.metrics")
    start, model = datetime(2025, 1, 1), RiverClassifier()
    stream = [(x | {"at": start + timedelta(hours=x["vertex"]), "gap": pd.NA}, y) for x, y in samples(300)]
    accuracy = evaluate.progressive_val_score(stream, model, metrics.Accuracy(), "at", timedelta(hours=5))
    assert (accuracy.get() > 0.8, model.engine.summary()["vertex"]["trials"]) == (True, 300)


def test_a_clone_is_untrained_and_keeps_the_options_the_hook_and_the_given_graph():
    model = RiverClassifier(Engine.from_edges([("a", "b", 2)], {"a": "x"}, trees=3, retrain_hook=print))
    model.learn_one({"vertex": "c", "neighbours": ["a"], "size": 1}, "y")
    for fresh in (model.clone(), model.clone().clone()):
        assert (fresh.engine.options, fresh.engine._runtime.machine.sign_retraining.hook) == (
            model.engine.options,
            print,
        )
        assert (fresh.engine.forest(), fresh.engine.labels()) == ([("a", "b", 2)], {})
        assert fresh.predict_one({"vertex": "b"}) is None
    assert model.clone(include_attributes=True).engine.labels() == model.engine.labels()


@pytest.mark.parametrize("signs", [False, True])
def test_asking_twice_changes_nothing(signs):
    def answers(repeats):
        model, found = RiverClassifier(), []
        for x, y in samples(60):
            if signs:
                x = {"edge": (x["vertex"] % 7, x["vertex"] % 5 + 7), "size": x["size"], "kind": "k"}
            found.append(model.predict_proba_one(x))
            for _ in range(repeats):
                assert model.predict_proba_one(dict(reversed(x.items()))) == found[-1]
            model.learn_one(x, y)
        return found, model.engine.summary()["edge" if signs else "vertex"]

    assert answers(5) == answers(0)


def test_under_sum_links_a_sample_adds_its_links_once():
    model, sample = RiverClassifier(Engine(sum_links=True)), {"vertex": "a", "neighbours": ["b"]}
    for count in (1, 2):
        model.predict_one(sample)
        model.predict_proba_one(sample)
        model.learn_one(sample, "x")
        assert model.engine.forest() == [("a", "b", count)]
    model.learn_one(sample, "x")
    assert model.engine.forest() == [("a", "b", 3)]


def test_the_classifiers_tags_say_that_it_takes_names():
    tags = get_tags(GraphClassifier()).input_tags
    assert (tags.one_d_array, tags.string, tags.two_d_array, tags.sparse) == (True, True, False, False)
