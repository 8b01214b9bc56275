import copy
import random
import threading

import numpy as np
import pytest

from sapflow import Engine, EventError
from sapflow.events import duplicates
from sapflow.events.options import MODELS
from sapflow.feedback import ledger
from tests.engine.streams import random_events


@pytest.fixture(params=MODELS)
def engine(request):
    return Engine(request.param)


def counts(engine, kind="vertex"):
    block = engine.summary()[kind]
    return block["trials"], block["mistakes"], block["corrections"]


def test_each_basis(engine):
    assert engine.predict("a").to_dict() == {
        "vertex": "a",
        "label": None,
        "probabilities": {},
        "basis": "none",
    }
    engine.link("a", "b")
    engine.link("lost", "too")
    engine.load_labels({"a": "x", "c": "y", "d": "y"})
    assert (engine.predict("a").basis, engine.predict("a").probabilities) == ("known", {"x": 1, "y": 0})
    assert (engine.predict("b").basis, engine.predict("b").label) == ("evidence", "x")
    for unreached in ("lost", "unknown"):
        assert (engine.predict(unreached).basis, engine.predict(unreached).label) == ("prior", "y")
    assert "unknown" not in engine.vertices()


@pytest.mark.parametrize("label", [-1, 0, 1, "1", "007", True, False, "None"])
def test_any_label_is_a_class_and_keeps_its_type(engine, label):
    engine.link("a", "b")
    engine.update("a", label)
    answer = engine.predict("b")
    assert (answer.label, type(answer.label), answer.probabilities) == (label, type(label), {label: 1.0})


def test_names_and_labels_that_are_the_same():
    engine = Engine("vote")
    engine.link(7, "b")
    engine.link("007", "c")
    engine.update("7", "1")
    engine.update("d", 1.0)
    engine.update("007", True)
    assert engine.labels() == {7: 1, "d": 1, "007": True}
    assert engine.predict("b").to_dict()["probabilities"] == {"1": 1.0, "true": 0.0}
    assert engine.predict("c").label is True
    assert (engine.predict("7").vertex, engine.predict(7.0).vertex) == ("7", 7)


def test_a_class_exists_while_a_vertex_carries_it(engine):
    engine.link("a", "b")
    engine.load_labels({"a": "x", "c": "y", "d": "z"})
    engine.delete("a")
    engine.update("c", "z")
    assert engine.predict("b").probabilities == {"z": 1.0}
    assert engine.summary()["graph"]["classes"] == 1


def test_ties_go_to_the_commoner_class_and_then_by_name():
    for order in (("b", "a"), ("a", "b")):
        engine = Engine("vote")
        for label in order:
            engine.link("v", label)
            engine.update(label, label)
        assert engine.predict("v").label == "a"
        engine.update("far", "b")
        assert engine.predict("v").label == "b"


def test_a_trial_is_scored_against_the_answer_that_was_served():
    engine = Engine("vote")
    engine.update("a", "x")  # a null answer is a mistake
    engine.link("a", "v")
    assert engine.predict("v").label == "x"
    engine.link("b", "v", 5)
    engine.load_labels({"b": "y"})
    assert engine.predict("v", record=False).label == "y"
    engine.update("v", "y")
    engine.update("v", "y")
    engine.update("v", "x")
    assert counts(engine) == (2, 2, 1)
    block = engine.summary()["vertex"]
    assert block["served"] == block["unserved"] == {"trials": 1, "mistakes": 1}


def test_a_fresh_question_sets_the_label_aside_and_makes_the_next_update_a_trial(engine):
    engine.link("a", "v")
    engine.load_labels({"a": "x", "v": "y"})
    assert engine.predict("v", fresh=True).probabilities == {"x": 1.0}
    assert engine.predict("v").label == "y"
    engine.update("v", "y")
    engine.update("v", "y")
    assert counts(engine) == (1, 1, 0)


def test_signs_and_links_are_separate_facts(engine):
    engine.update("a", "x")
    engine.update_edge("a", "b", -7)
    assert (engine.predict("b").basis, engine.summary()["graph"]["links"]) == ("prior", 0)
    engine.link("a", "b")
    engine.unlink("a", "b")
    assert (engine.predict_edge("a", "b").label, engine.predict_edge("a", "b").basis) == (-1, "known")
    assert engine.predict_edge("b", "a").basis != "known"
    engine.update_edge("a", "b", True)
    engine.delete_edge("a", "b")
    assert (counts(engine, "edge"), engine.predict_edge("a", "b").basis) == ((1, 1, 1), "none")


def test_removing_what_is_not_there_and_self_links_change_nothing(engine):
    engine.link("a", "a")
    engine.link(1, "1")
    engine.unlink("a", "b")
    engine.delete("a")
    engine.delete_edge("a", "b")
    engine.erase("a")
    assert not any(engine.summary()["graph"].values())


def test_erase_leaves_no_trace_of_the_name(engine):
    engine.link("secret", "b")
    engine.describe("secret", {"handle": "secret"})
    engine.describe_edge("b", "secret", {"memo": "to secret"})
    engine.update("secret", "x")
    engine.update_edge("b", "secret", 1)
    engine.apply([{"op": "predict", "vertex": "secret", "fresh": True, "id": "secret"}])
    engine.predict_edge("secret", "nobody")
    engine.erase("secret")
    assert "secret" not in repr(engine.state())
    assert engine.summary()["waiting_predictions"] == 0
    assert list(engine.summary()["graph"].values()) == [1, 0, 0, 0, 0]


def test_a_tiny_weight_is_raised_and_counted():
    engine = Engine("vote")
    engine.link("a", "b", 1e-300)
    assert (engine.forest(), engine.summary()["raised_weights"]) == ([("a", "b", 1e-12)], 1)


def test_apply_tells_how_far_it_got():
    engine = Engine("vote")
    question = {"op": "predict", "vertex": "b", "id": 5, "meta": {"k": [1]}}
    with pytest.raises(EventError) as caught:
        engine.apply(
            iter([{"op": "update", "vertex": "a", "label": "x"}, question, {"op": "link"}, question])
        )
    (answer,) = caught.value.predictions
    assert (caught.value.index, answer.label, answer.id, answer.meta) == (2, "x", 5, {"k": [1]})
    assert engine.summary()["events"] == 2


def test_duplicates_by_id(monkeypatch, caplog):
    monkeypatch.setattr(duplicates, "REMEMBERED", 3)
    caplog.set_level("INFO", "sapflow.duplicates")
    engine = Engine("vote")
    ask, tell = (
        {"op": "predict", "vertex": "a", "id": 1},
        {"op": "update", "vertex": "a", "label": "x", "id": 1},
    )
    answers = engine.apply([ask, tell, {"op": "delete", "vertex": "a"}, dict(reversed(tell.items())), ask])
    summary = engine.summary()
    assert (len(answers), engine.labels(), len(caplog.records)) == (2, {}, 2)
    assert (summary["events"], summary["duplicates"], summary["waiting_predictions"]) == (3, 2, 0)
    engine.apply([ask | {"id": 2}, ask | {"id": 3}, ask | {"id": 4}, tell])
    assert engine.labels() == {"a": "x"}


def test_duplicates_by_number_equal_a_set():
    engine, seen = Engine("vote"), set()
    for count, seq in enumerate(np.random.default_rng(0).integers(1, 40, 200).tolist(), 1):
        engine.apply([{"op": "erase", "vertex": count, "producer": "p", "seq": seq}])
        seen.add(seq)
        assert engine.summary()["duplicates"] == count - len(seen)
        assert engine.confirmed("p") == min(set(range(1, 42)) - seen) - 1


def test_duplicates_by_offset_are_those_not_above_the_last():
    engine, last, applied = Engine("vote"), -1, 0
    for count, step in enumerate(np.random.default_rng(0).integers(0, 9, 100).tolist()):
        engine.apply(
            [{"op": "erase", "vertex": 1, "producer": 7 if count % 2 else "7", "offset": count + step}]
        )
        last, applied = max(last, count + step), applied + (count + step > last)
        engine = Engine.from_state(engine.state()) if count == 50 else engine
        assert (engine.last_offset("7"), engine.confirmed(7), engine.summary()["events"]) == (
            last,
            0,
            applied,
        )


@pytest.mark.parametrize("offset", [-1, 0.5, "3", True, 2**63])
def test_a_bad_offset_is_rejected(offset):
    with pytest.raises(EventError, match="offset must be an integer from 0 up"):
        Engine("vote").apply([{"op": "erase", "vertex": 1, "producer": "p", "offset": offset}])


def test_an_offset_is_no_part_of_an_events_identity():
    engine, event = Engine("vote"), {"op": "erase", "vertex": 1, "id": 1}
    engine.apply([event, event | {"producer": "p", "offset": 5}])
    assert (engine.summary()["duplicates"], engine.last_offset("p")) == (1, 5)


def test_the_limit_on_classes(engine):
    engine = Engine(engine.options.model, max_classes=3)
    engine.load_labels({1: "a", 2: "b", 3: "c", 4: "c"})
    for refused in (lambda: engine.update(5, "d"), lambda: engine.load_labels({6: "a", 5: "d"})):
        with pytest.raises(EventError, match="max-classes"):
            refused()
    assert sorted(engine.vertices()) == [1, 2, 3, 4]
    engine.update(1, "d")
    engine.delete(2)
    engine.update(4, "e")
    engine.link(4, 9)
    assert (engine.predict(9).label, set(engine.predict(9).probabilities)) == ("e", {"c", "d", "e"})


def test_the_oldest_waiting_predictions_are_dropped_and_counted():
    engine = Engine("vote", max_waiting=2)
    for vertex in "abac":
        engine.predict(vertex)
    for vertex in "abc":
        engine.update(vertex, "x")
    summary = engine.summary()
    assert (summary["dropped_predictions"], summary["vertex"]["served"]["trials"]) == (1, 2)


@pytest.mark.parametrize("seed", range(3))
def test_waiting_predictions_keep_to_their_bytes_as_a_plain_list_does(monkeypatch, seed):
    monkeypatch.setattr(ledger, "LEAST_ROOM", 1)
    rng, engine, waiting, classes, served = (
        random.Random(seed),
        Engine("vote", max_waiting=40),
        {},
        set(),
        [0, 0],
    )

    def make_room(more):
        while len(waiting) + more > 40 or (
            (len(waiting) + more) * (200 + 4 * len(classes))
            + sum(max(0, len(name) - 32) for name in [*waiting, *[vertex] * more])
            > 40 * 300
        ):
            del waiting[next(iter(waiting))]

    for step in range(1500):
        vertex = str(number := rng.randrange(90)).rjust(300 if number % 9 == 0 else 1)
        if rng.random() < 0.8:
            if waiting.pop(vertex, None) is None:
                make_room(1)
            waiting[vertex] = engine.predict(vertex, fresh=True)
        else:
            engine.update(vertex, label := rng.randrange(1 + step // 6))
            if label not in classes:
                classes.add(label)
                make_room(0)
            if answer := waiting.pop(vertex, None):
                served = [served[0] + 1, served[1] + (answer.label != label)]
        engine = Engine.from_state(engine.state()) if step % 400 == 399 else engine
    assert engine.state()["ledger"]["waiting"] == list(waiting)
    assert list(engine.summary()["vertex"]["served"].values()) == served
    assert len(waiting) < 20


def test_one_class_alone_is_warned_of(engine):
    engine.update("a", "fraud")
    assert "every answer will be 'fraud'" in engine.summary()["warnings"][0]
    engine.update("b", "honest")
    assert not engine.summary()["warnings"]


@pytest.mark.parametrize(
    "options",
    [{"model": "best"}, {"trees": 0}, {"coupling": 0}, {"seed": 0.5}, {"workers": 0}, {"edge_labels": "a"}],
)
def test_a_bad_option_is_refused_by_name(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Engine(**options)


def assert_alike(answers, others):
    assert [(a.label, a.basis) for a in answers] == [(a.label, a.basis) for a in others]
    assert [a.probabilities for a in answers] == [pytest.approx(a.probabilities, abs=1e-6) for a in others]


def test_a_copy_goes_on_as_the_original_does(engine):
    events = [event | {"id": i % 900} for i, event in enumerate(random_events(1, 3000, 60, 4, "decimal"))]
    engine.apply(events[:1500])
    twin = copy.deepcopy(engine)
    assert twin.summary() == engine.summary()
    assert_alike(twin.apply(events[1000:]), engine.apply(events[1000:]))
    assert (counts(twin), twin.summary()["duplicates"]) == (counts(engine), engine.summary()["duplicates"])


def test_a_stored_engine_refuses_other_options_but_takes_higher_limits():
    state = Engine("vote", max_classes=5).state()
    assert Engine.from_state(state, max_classes=6, model="vote").options.max_classes == 6
    for options in ({"max_classes": 4}, {"seed": 1}):
        with pytest.raises(ValueError, match=next(iter(options))):
            Engine.from_state(state, **options)


def test_batches_threads_and_single_events_agree(engine):
    events = list(random_events(2, 6000, 300, 3, "decimal", unlink=0.02, erase=0.01, describe=0.02, sign=0))
    one_by_one = [answer for event in events for answer in engine.apply([event])]
    alone, shared = (Engine(engine.options.model, workers=workers).apply(events) for workers in (1, 3))
    assert alone == shared
    assert_alike(alone, one_by_one)


def test_threads_may_share_an_engine():
    engine = Engine("dprop")
    streams = [list(random_events(seed, 1000, 50)) for seed in range(3)]
    threads = [threading.Thread(target=lambda s=s: [engine.apply([event]) for event in s]) for s in streams]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert engine.summary()["events"] == 3000
