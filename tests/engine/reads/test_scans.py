"""Bulk answers, held to their plain twin: a question about each vertex in turn."""

import copy
import random

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from sapflow import Engine
from sapflow.forests.batch_inference import BatchInference
from sapflow.reads import scans
from sapflow.reads.reader import Reader
from tests.engine.retention.twins import timed_events
from tests.engine.streams import WEIGHTS, all_events, assert_close, random_events
from tests.engine.vertices.synthetic import payments

MODELS = ("blend", "shazoo", "dprop", "vote")
WINDOWS = {"typed": True, "keep_links": "12d", "keep_labels": "9d", "assume": "ok", "assume_after": "2d"}
WAYS = {"by the tape": 10**9, "by batch inference": 1}


@pytest.fixture(params=WAYS)
def either_way(request, monkeypatch):
    monkeypatch.setattr(scans, "WORTH_A_BATCH", WAYS[request.param])


def fed(events, **options):
    engine = Engine(**options)
    engine.apply(events, lambda index, error: None)
    return engine


def ask_each(engine):
    known = engine.labels()
    return {v: engine.predict(v, record=False) for v in engine.vertices() if v not in known}


def assert_as_asked(engine, k=7, of_type=None):
    assert_as(ask_each(engine), engine, k, of_type)


def assert_as(asked, engine, k=7, of_type=None):
    frame = engine.predict_frame()
    assert frame["vertex"].tolist() == list(asked)
    assert frame["label"].tolist() == [answer.label for answer in asked.values()]
    assert frame["basis"].tolist() == [answer.basis for answer in asked.values()]
    for label in Reader(engine).classes:
        chances = {vertex: answer.probabilities[label] for vertex, answer in asked.items()}
        assert frame[f"p_{label}"].tolist() == pytest.approx(list(chances.values()), abs=1e-9)
        chances = {v: p for v, p in chances.items() if of_type is None or v.startswith(f"{of_type}:")}
        top = {each["vertex"]: each["probability"] for each in engine.top(label, k, of_type)["vertices"]}
        assert list(top.values()) == pytest.approx(sorted(chances.values(), reverse=True)[:k], abs=1e-12)
        assert top == pytest.approx({vertex: chances[vertex] for vertex in top}, abs=1e-12)


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("classes", [1, 2, 5])
@pytest.mark.parametrize("model", MODELS)
def test_top_and_the_frame_equal_asking_every_vertex(monkeypatch, model, classes, weights):
    for seed in range(4):
        events = list(random_events(seed, 900, 150, classes, weights, update=1 + seed, link=6 + 2 * seed))
        engine = Engine(model, 3, seed)
        for start in range(0, 900, 300):
            engine.apply(events[start : start + 300])
            asked = ask_each(engine)
            for least in WAYS.values():
                monkeypatch.setattr(scans, "WORTH_A_BATCH", least)
                assert_as(asked, engine)


@pytest.mark.parametrize("seed", [0, 1, 2, 4, 5])
def test_assumed_labels_are_set_aside_and_types_are_kept_apart(either_way, seed):
    engine = fed(timed_events(seed, 1500, 90, update=1.5), **WINDOWS)
    assert engine.summary()["assumed"]["labels"]
    assert_as_asked(engine)
    assert_as_asked(engine, of_type="card")


@pytest.mark.parametrize("workers", [1, 2])
def test_the_trees_and_the_clock_count_as_in_a_question(either_way, workers):
    engine = fed(payments(days=8, a_day=200)[0], typed=True, workers=workers, retrain_every=300)
    assert engine.summary()["vertex_retraining"]["runs"]
    assert_as_asked(engine, 50)


def test_a_hooks_model_is_asked_in_batches_and_abstains_only_where_it_fails(either_way):
    sizes = []

    class Fussy(LogisticRegression):
        def predict_proba(self, rows):
            sizes.append(len(rows))
            if is_fussy and (rows[:, degree] == 3).any():
                raise ValueError("three")
            return super().predict_proba(np.nan_to_num(rows))

    def hook(batch):
        return Fussy(max_iter=2000).fit(np.nan_to_num(batch.features), batch.labels)

    is_fussy = False
    engine = fed(all_events(1, 4000, 900), vertex_hook=hook, retrain_every=200)
    degree = list(engine.inputs([1]).columns).index("degree")
    sizes.clear()
    engine.top("c0")
    assert len(sizes) == 2
    assert_as_asked(engine)
    is_fussy = True
    assert_as_asked(engine)
    assert not engine.summary()["vertex_retraining"]["failures"]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("timed", [False, True])
def test_no_read_changes_a_later_answer_or_alert(either_way, model, timed):
    events = list(timed_events(3, 2400, 90, update=8) if timed else all_events(3, 2400, 150))
    options, label = (WINDOWS, "bad") if timed else ({}, "c1")
    left, read = (Engine(model, 3, retrain_every=100, **options) for _ in range(2))
    for engine in (left, read):
        engine.watch(label, 0.5)
    for start in range(0, len(events), 200):
        answers = [e.apply(events[start : start + 200], lambda index, error: None) for e in (read, left)]
        assert_close(*([answer.probabilities for answer in each] for each in answers), 1e-12)
        read.predict_frame(), read.alerts(), read.watches()
        for each in Reader(read).classes:
            read.top(each)
        for vertex in read.vertices()[::9]:
            read.vertex(vertex), Reader(read).case(vertex, label)
    assert_close(read.alerts(), left.alerts(), 1e-12)
    assert_close(read.summary()["vertex"], left.summary()["vertex"], 1e-9)
    assert read.summary()["events"] == left.summary()["events"]


def test_a_scan_in_slices_equals_a_whole_one_and_outlasts_any_events(either_way):
    events = list(all_events(5, 6000, 500))
    engine, rng = fed(events[:2000]), random.Random(0)
    prepare, advance = Reader(engine).ranking("c1", 20, None, "probability")
    prepare()
    while (top := advance(rng.randrange(1, 40))) is None:
        pass
    assert top == engine.top("c1", 20)

    untouched, later = copy.deepcopy(engine), iter(events[2000:])
    prepare, advance = Reader(engine).ranking("c1", 20, None, "probability")
    sent = [next(later) for _ in range(1500)] + [{"op": "link", "edge": [n, 7]} for n in range(500, 3000)]
    engine.apply(sent, lambda index, error: None)
    prepare()
    while (top := advance(10)) is None:
        sent += (more := [next(later) for _ in range(10)] + [{"op": "update", "vertex": 3, "label": "new"}])
        engine.apply(more, lambda index, error: None)
    names = [each["vertex"] for each in top["vertices"]]
    assert len(set(names)) == 20
    assert set(names) <= set(engine.vertices()) - set(engine.labels())
    untouched.apply(sent, lambda index, error: None)
    assert untouched.top("c1") == engine.top("c1")


def test_batch_inference_on_links_that_have_since_closed_a_cycle_gives_no_opinion_there():
    engine = Engine.from_edges([(1, 2), (2, 3), (3, 4), (5, 6)], {5: "a"}, trees=1)
    inference = BatchInference(engine._runtime.machine.graph, engine._runtime.machine.committee.awake())
    engine.apply([{"op": "unlink", "edge": [3, 4]}, {"op": "link", "edge": [3, 1]}])
    inference.take()
    assert inference.opinions.sum(axis=(1, 2)).tolist() == [0, 0, 0, 0, 0, 0, 2]


def test_a_frame_of_given_names_keeps_their_order_and_answers_each_as_predict_does():
    engine = Engine.from_edges([("a", "b"), (7, "d")], {"a": "spam", "d": "ham"})
    names = ["b", "a", "nobody", 7, "b"]
    frame = engine.predict_frame(iter(names))
    for row, name in zip(frame.itertuples(), names, strict=True):
        answer = engine.predict(name, record=False)
        assert (row.vertex, row.label, row.basis) == (name, answer.label, answer.basis)
        assert {"spam": row.p_spam, "ham": row.p_ham} == answer.probabilities
        assert row.probability == max(answer.probabilities.values())
    assert engine.predict_frame([]).empty
    assert Engine().predict_frame().empty
    unlabelled = Engine.from_edges([("a", "b")]).predict_frame()
    assert (unlabelled["basis"].tolist(), unlabelled["probability"].isna().all()) == (["none"] * 2, True)
    with pytest.raises(ValueError, match="a list of names"):
        engine.predict_frame("ab")


def test_equal_scores_keep_the_vertices_order_and_a_label_may_come_as_text():
    engine = Engine.from_edges([(n, n + 1000) for n in range(300)], {"x": 1, "y": True}, model="vote")
    assert [each["vertex"] for each in engine.top("1", 5)["vertices"]] == engine.vertices()[:5]
    assert len(engine.top("true", 10_000)["vertices"]) == 600


@pytest.mark.parametrize(
    ("typed", "arguments", "message"),
    [
        (True, ["frad"], "no vertex has the label 'frad': the classes are 'fraud', 'ok'"),
        (True, ["ok", 5, "crad"], "no vertex has the type 'crad': the types are 'card', 'shop'"),
        (True, ["ok", 5, ["card"]], "no vertex has the type"),
        (False, ["ok", 5, "card"], "there are no types without --typed"),
        *((True, ["ok", k], "k must be an integer from 1 to 10,000") for k in (0, 10_001, 2.5, "5", True)),
        (True, [None], "label"),
    ],
)
def test_a_bad_request_names_its_cause_and_breaks_nothing(typed, arguments, message):
    engine = Engine.from_edges([("card:1", "shop:1")], {"card:2": "fraud", "card:3": "ok"}, typed=typed)
    with pytest.raises(ValueError, match=message):
        engine.top(*arguments)
    assert len(engine.top("ok")["vertices"]) == 2
