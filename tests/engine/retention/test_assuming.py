import random

import pytest

from sapflow import Engine
from sapflow.reads.reader import Reader
from tests.engine import payments
from tests.engine.retention.twins import DAY, START
from tests.engine.streams import assert_close


@pytest.fixture
def engine():
    engine = Engine(assume="ok", assume_after="3d")
    for a, b in ("ab", "cd", "de"):
        engine.link(a, b, time=START)
    engine.load_labels({"a": "bad", "z": "ok"})
    return engine


def test_the_delay_runs_from_the_first_recorded_question(engine):
    engine.predict("b", record=False)
    engine.predict("c")
    engine.predict("stranger")
    engine.predict("c", time=START + 2 * DAY)
    engine.tick(START + 3 * DAY - 1)
    assert engine.summary()["assumed"] == {"labels": 0, "waiting": 2, "total": 0, "overturned": 0}
    engine.tick(START + 3 * DAY)
    assert engine.summary()["assumed"] == {"labels": 1, "waiting": 0, "total": 1, "overturned": 0}
    assert engine.summary()["vertex"]["served"]["trials"] == 1
    assert "stranger" not in engine.vertices()


def test_an_assumed_label_is_evidence_for_others_and_is_never_known(engine):
    engine.predict("b")
    engine.predict("c")
    engine.tick(START + 9 * DAY)
    nearby = engine.predict("d", explain=True, record=False)
    assert (nearby.label, nearby.basis) == ("ok", "evidence")
    assert nearby.explanation["nearest"] == [
        {"vertex": "c", "label": "ok", "distance": 1, "links": 1, "assumed": True}
    ]
    assert (engine.predict("c").basis, engine.predict("b").basis) == ("prior", "evidence")
    assert engine.predict("b").probabilities["bad"] > engine.predict("c").probabilities["bad"]
    assert (engine.labels(), engine.summary()["waiting_predictions"]) == ({"a": "bad", "z": "ok"}, 0)
    engine.update("c", "ok")
    assert (engine.predict("c").basis, engine.summary()["vertex"]["trials"]) == ("known", 2)


def test_a_real_label_is_learned_from(engine):
    engine.predict("b")
    engine.tick(START + 3 * DAY)
    before = engine._runtime.machine.vertices.blend.mixer.weights.copy()
    engine.update("b", "bad")
    assert engine.summary()["assumed"] == {"labels": 0, "waiting": 0, "total": 1, "overturned": 1}
    assert (engine._runtime.machine.vertices.blend.mixer.weights != before).any()


@pytest.mark.parametrize("model", ["blend", "dprop"])
@pytest.mark.parametrize("count", [300, 1300])
def test_mended_scores_are_those_of_the_real_labels_coming_in_time(model, count):
    """All the questions come first, so both engines serve the same answers. New classes come late."""
    rng = random.Random(count)
    edges = [(f"row:{v}", f"row:{rng.randrange(count + 40)}") for v in range(count + 40)]
    known = {f"row:{v}": rng.choice(("ok", "bad")) for v in range(count, count + 40)}
    truths = {f"row:{v}": rng.choices(("ok", "bad", f"new {v % 9}"), (6, 3, 1))[0] for v in range(count)}
    late, prompt = (
        Engine.from_edges(edges, known, model=model, typed=True, assume="ok", assume_after="1d") for _ in "ab"
    )
    for engine in (late, prompt):
        engine.apply({"op": "predict", "vertex": vertex, "time": START} for vertex in truths)
    prompt.apply({"op": "update", "vertex": vertex, "label": label} for vertex, label in truths.items())
    late.tick(START + DAY)
    late = Engine.from_state(late.state())
    for vertex in rng.sample(list(truths), count):
        if truths[vertex] != "ok" or rng.random() < 0.5:
            late.predict(vertex)
            late.update(vertex, truths[vertex])
    for key in ("vertex", "types"):
        assert_close(late.summary()[key], prompt.summary()[key])


def test_a_dropped_answer_still_gets_its_label_and_strangers_stay_within_the_limit():
    engine = Engine(assume=False, assume_after="1d", max_waiting=2)
    engine.link("a", "b", time=START)
    engine.apply({"op": "predict", "vertex": vertex} for vertex in ["a", *range(50)])
    assert engine.summary()["assumed"]["waiting"] == 3
    engine.tick(START + DAY)
    assert engine.predict("b").label is False
    engine.update("a", True)
    scores = engine.summary()["vertex"]
    assert (scores["unserved"]["trials"], scores["trials"], scores["corrections"]) == (1, 1, 1)


def test_an_erased_name_leaves_the_state(engine):
    for name in ("b", "stranger"):
        engine.predict(name)
        engine.erase(name)
    assert engine.state()["timeline"]["asked"] == [[], []]


@pytest.mark.parametrize("model", ["blend", "shazoo", "dprop", "vote"])
def test_bad_news_alone_gives_no_answer_and_no_alert(model):
    engine = Engine(model, typed=True, assume="ok", assume_after="3d")
    engine.watch("fraud", 0.5)
    stream = [event for event in payments.events(0, 250) if event["op"] != "update"]
    answers = engine.apply([*stream[:40], payments.label(payments.ROWS[0], "fraud"), *stream[40:]])
    answers.append(engine.predict(payments.ROWS[5], explain=True))
    assert {(answer.label, answer.basis, len(answer.probabilities)) for answer in answers} == {
        (None, "none", 0)
    }
    assert (engine.alerts()["alerts"], engine.top("fraud")["vertices"]) == ([], [])
    assert set(engine.predict_frame()["basis"]) == {engine.vertex("card:50")["answer"]["basis"]} == {"none"}
    assert Reader(engine).case("card:50", "fraud")["view"] is None
    assert "no answer" in engine.summary()["warnings"][0]
    later = engine.apply(payments.only_bad_news(payments.events(250, 600)))[100:]
    mean = sum(answer.probabilities["fraud"] for answer in later) / len(later)
    assert mean < (0.05 if model == "blend" else 0.2)  # only the blend's are calibrated
