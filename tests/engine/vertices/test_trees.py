"""What users can expect of the built-in trees for vertices."""

import math
import random

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from benchmarks import trees_data, trees_engine
from sapflow import Engine, GraphClassifier
from sapflow.features.columns import MOST_FEATURES
from sapflow.feedback import feature_log, vertex_examples
from tests.engine.streams import all_events, assert_close
from tests.engine.vertices.synthetic import cluttered, mines, payments, quadrants


def precision(answers, labels, bad="fraud"):
    later = answers[len(answers) // 2 :]
    return average_precision_score(
        [labels[a.vertex] == bad for a in later], [a.probabilities[bad] for a in later]
    )


def recent_error(engine):
    return engine.summary()["vertex"]["recent_error"]


@pytest.mark.parametrize("classes", [2, 5])
def test_they_learn_what_the_blend_cannot(classes):
    with_trees, without = Engine(), Engine(retrain_every=0)
    for engine in (with_trees, without):
        engine.apply(quadrants(range(3500), classes))
    assert recent_error(with_trees) < 0.08 < 0.25 < recent_error(without)
    assert without.summary()["vertex_retraining"]["runs"] == 0


def test_classes_past_those_with_columns_keep_their_probability():
    engine = Engine()
    for v in range(2000):
        engine.describe(v, {"kind": str(v % 25)})
        answer = engine.predict(v)
        engine.update(v, v % 25)
        assert v < 300 or (answer.label, sum(answer.probabilities.values())) == (v % 25, pytest.approx(1))
    assert engine.summary()["vertex_retraining"]["model"] == "built-in"


def test_preloaded_labels_teach_them_and_hints_find_the_mines():
    graph, labels, features = mines()
    known, rest = np.split(np.random.default_rng(1).permutation(len(graph)), [2000])
    engine = Engine.from_networkx(graph)
    engine.apply({"op": "describe", "vertex": v, "features": given} for v, given in features.items())
    engine.load_labels({v: labels[v] for v in known.tolist()})
    assert engine.summary()["vertex_retraining"]["last"]["examples"] > 1980
    assert precision([engine.predict(v) for v in rest.tolist()], labels, True) > 0.88
    model = GraphClassifier(graph, features).fit(known, np.array(labels)[known])
    assert average_precision_score(np.array(labels)[rest], model.predict_proba(rest)[:, 1]) > 0.88


def test_late_labels_that_come_sorted_each_night_do_as_well_and_the_scores_are_true():
    found = []
    for nightly in (False, True):
        events, labels = payments(nightly=nightly)
        answers = Engine(typed=True).apply(events)
        found.append(precision(answers, labels))
        scores, bad = zip(
            *((a.probabilities["fraud"], labels[a.vertex] == "fraud") for a in answers[5000:]), strict=True
        )
        assert np.mean(scores) == pytest.approx(np.mean(bad), rel=0.15)
    assert found[0] > 0.75 and found[1] > found[0] - 0.06


@pytest.mark.parametrize("retrain_every", [0, 10_000])
@pytest.mark.parametrize(("rate", "delay"), [(0.02, 0), (0.02, 3), (0.3, 1)])
def test_each_days_mean_score_is_true_after_a_sorted_night(rate, delay, retrain_every):
    engine, rng, files, means = Engine(retrain_every=retrain_every, trees=2), random.Random(0), [], []
    for day in range(20 + 4 * delay):  # labels, and then updates, each take a delay to begin
        names = range(1000 * day, 1000 * day + 1000)
        engine.apply({"op": "link", "edge": [v, -1 - rng.randrange(300)]} for v in names)
        answers = engine.apply({"op": "predict", "vertex": v} for v in names)
        means.append(np.mean([answer.probabilities.get(True, 0) for answer in answers]))
        files.append(sorted((rng.random() < rate, v) for v in names))
        if day >= delay:
            engine.apply({"op": "update", "vertex": v, "label": bad} for bad, v in files[day - delay])
    assert np.mean(means[-10:]) == pytest.approx(np.mean(list(engine.labels().values())), rel=0.2)
    assert max(means[-10:]) < 1.6 * rate


@pytest.mark.parametrize("classes", [2, 20])
def test_the_blend_learns_from_the_inputs_that_it_served(classes):
    weights = []
    for moves in (False, True):
        engine = Engine.from_edges([("v", 0)], {n: n % classes for n in range(2 * classes)})
        engine.predict("v")
        if moves:
            engine.unlink("v", 0)
        engine.update("v", 1)
        weights.append(engine.state()["vertices"]["model"]["mixer"]["situations"]["near"]["weights"])
    assert weights[0].tolist() == weights[1].tolist()


def test_a_name_never_seen_gets_the_frequencies_whatever_was_learned():
    engine = Engine.from_edges([(v, v + 1) for v in range(900)])
    engine.load_labels(dict.fromkeys(range(900), "ok"))
    engine.apply({"op": "update", "vertex": f"alone{n}", "label": "fraud"} for n in range(100))
    answer = engine.predict("never seen", explain=True)
    assert (answer.basis, answer.probabilities) == ("prior", pytest.approx({"ok": 0.9, "fraud": 0.1}))
    assert list(answer.explanation["experts"]) == ["majority"]


def test_to_repeat_a_description_changes_nothing():
    events = list(quadrants(range(500)))
    repeated = [again for event in events for again in [event] * (3 if event["op"] == "describe" else 1)]
    assert Engine().apply(repeated) == Engine().apply(events)


def _dense_graph():
    """Its hubs are sampled, and links leave and come back, so the order of neighbours matters."""
    rng = random.Random(0)
    for n, event in enumerate(quadrants(range(700))):
        for _ in range(4):
            yield {
                "op": "link" if rng.random() < 0.8 else "unlink",
                "edge": [rng.randrange(8), rng.randrange(700)],
            }
        yield event
        if n % 400 == 0:
            yield {"op": "erase", "vertex": rng.randrange(8, 700)}


STREAMS = {
    "everything": lambda: ({"retrain_every": 40, "retrain_window": 150}, list(all_events(1, 5000, 300))),
    "hubs": lambda: ({}, list(_dense_graph())),
    "rows": lambda: ({"typed": True, "keep_links": "4d", "keep_labels": "3d"}, payments(10, 120)[0]),
    "wide rows": lambda: (
        {"typed": True, "keep_links": "4d", "keep_labels": "3d"},
        cluttered(cluttered(payments(10, 150, seed=1)[0], "categories", 2), "numbers", 40),
    ),
    "nightly": lambda: ({"typed": True}, payments(7, 400, delay=1, nightly=True)[0]),
    "uneven": lambda: ({"typed": True}, payments(12, 200, delay=1, fraud_delays=(1, 3))[0]),
    "assumed": lambda: (
        {"typed": True, "assume": "ok", "assume_after": "1d"},
        [event for event in payments(10, 120)[0] if event.get("label") != "ok"],
    ),
}


@pytest.mark.parametrize("stream", STREAMS)
def test_restarts_batches_and_curious_questions_change_no_answer(stream):
    options, events = STREAMS[stream]()
    whole, engine, found = Engine(**options), Engine(**options), []
    expected = whole.apply(events, lambda *_: None)
    for i, event in enumerate(events):
        found += engine.apply([event], lambda *_: None)
        if i % 97 == 0 and (names := engine.vertices()):
            engine.predict(names[i % len(names)], explain=True, record=False)
            engine.inputs(names[-2:])
        if i % 701 == 0:
            engine = Engine.from_state(engine.state())
    assert whole.summary()["vertex_retraining"]["runs"] > 2
    assert_close([a.probabilities for a in found], [a.probabilities for a in expected])


ODD = {
    "constant": lambda n, rng: {"odd": 7},
    "absent": lambda n, rng: {"odd": rng.random() if n % 50 == 0 else None},
    "heavy-tailed": lambda n, rng: {"odd": rng.choice((-1, 1)) * 10 ** rng.uniform(-300, 100)},
    "sparse": lambda n, rng: {f"word{rng.randrange(5000)}": 1 for _ in range(3)},
}


@pytest.mark.parametrize("kind", ODD)
def test_an_odd_feature_and_a_class_of_one_do_no_harm(kind):
    engine = Engine.from_edges([(n, n + 1) for n in range(3000)], {"only": "rare"})
    answers = engine.apply(quadrants(range(3000), 2, ODD[kind]))
    assert all(math.isclose(sum(a.probabilities.values()), 1) for a in answers)
    assert (recent_error(engine) < 0.08, engine.summary()["vertex_retraining"]["failures"]) == (True, 0)
    assert engine.inputs([0]).shape[1] < MOST_FEATURES + 120


def test_trees_that_earn_nothing_rest_and_wake_when_there_is_more_to_learn():
    engine, rng = Engine.from_edges([(-v, -v - 1) for v in range(1, 2000)]), random.Random(0)
    noise = [{"op": "update", "vertex": -v, "label": rng.choice(("c0", "c1"))} for v in range(1, 2001)]
    rng.shuffle(noise)
    engine.apply(noise[:1300])
    runs = engine.summary()["vertex_retraining"]["runs"]
    engine.apply(noise[1300:])
    assert engine.summary()["vertex_retraining"]["runs"] == runs > 0
    engine.apply(quadrants(range(12_000)))
    assert recent_error(engine) < 0.1


def test_an_expired_label_stays_an_example():
    batches = []
    engine = Engine(typed=True, keep_links="3d", keep_labels="1d", vertex_hook=batches.append)
    engine.apply(payments(10, 100)[0])
    assert len(batches[-1]) > 750 > 2 * len(engine.labels())


def test_an_erasure_finds_the_example_of_a_vertex_that_has_expired():
    engine, counts = Engine(typed=True, keep_links="3d", keep_labels="1d"), []
    engine.apply(payments(10, 100)[0])
    assert "row:300" not in engine.vertices()
    for _ in range(2):
        counts.append(
            np.count_nonzero(engine.state()["vertices"]["model"]["retraining"]["examples"]["weight"])
        )
        engine.erase("row:300")
    assert counts[0] == counts[1] + 1


def test_a_full_window_keeps_the_rare_class_and_the_classes_shares():
    batches, rng = [], random.Random(0)
    engine = Engine(retrain_window=2000, retrain_every=1000, vertex_hook=batches.append)
    for v in range(9000):
        engine.describe(v, {"x": v})
        engine.update(v, rng.random() < 0.03)
    batch = batches[-1]
    assert len(batch) <= 2000 and batch.labels.sum() > 2 * 0.03 * 2000
    assert batch.weights @ batch.labels == pytest.approx(0.03, abs=0.006)


@pytest.mark.parametrize("most", [1 << 19, 1 << 23])
def test_the_room_for_served_inputs_grows_with_the_delay_up_to_a_limit(monkeypatch, most):
    monkeypatch.setattr(vertex_examples, "MOST_BYTES", 1 << 20)
    monkeypatch.setattr(feature_log, "FIRST_BYTES", 1 << 18)
    monkeypatch.setattr(feature_log, "MOST_BYTES", most)
    engine, events = Engine(typed=True), payments(12, 500)[0]
    engine.apply(events[:9000])
    copy = Engine.from_state(engine.state())
    assert_close(*([a.probabilities for a in each.apply(events[9000:])] for each in (engine, copy)))
    retraining, summary = engine._runtime.machine.vertex_retraining, engine.summary()
    assert retraining.learner.examples.rows.nbytes < 1 << 20
    assert retraining.learner.log.rows.nbytes + retraining.learner.log.vectors.nbytes < min(most, 3 << 20)
    is_short = any("make no examples" in warning for warning in summary["warnings"])
    assert (is_short, summary["vertex_retraining"]["model"]) == (
        (True, None) if most < 1 << 20 else (False, "built-in")
    )


@pytest.mark.usefixtures("data")
@pytest.mark.parametrize(("name", "least"), [("minesweeper", 0.95), ("tolokers", 0.6), ("bitcoin-otc", 0.67)])
def test_the_precision_on_public_data(name, least):
    if name in trees_data.TABLES:
        table = trees_data.table_named(name)
        labels, answers = table.labels[table.first_scored :], trees_engine.on_table(table)
    else:
        graph = trees_data.graph_named(name)
        answers = trees_engine.on_graph(graph, graph.order(0))
        labels = graph.labels[graph.order(0)[-len(answers) :]]
    assert average_precision_score(labels, answers[:, 1]) > least
