"""Models have numbers, can be pinned, and are not replaced by worse ones."""

import copy

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, log_loss

from sapflow import Engine, EventError
from sapflow.feedback.registry import LATEST_KEPT, MOST_KEPT
from sapflow.models import holdout
from sapflow.models.training import train
from sapflow.runtime.driver import Driver
from tests.engine.rows.tables import stream

SCHEMA = {"time": "time", "entities": {"card": "card"}, "numbers": ["amount"], "categories": ["kind"]}
SCHEMA |= {"labels": ["ok", "fraud"], "positive": "fraud"}
EVENTS, LABELS = stream(
    7000,
    lambda rng, n: {"card": rng.randrange(3000), "amount": rng.expovariate(0.02), "kind": rng.randrange(6)},
    lambda values: 0.9 if values["amount"] > 100 and values["kind"] else 0.02,
)


def between(first, last, is_wrong=False):
    events, other = EVENTS[max(0, 2 * first - 20) : 2 * last - 20], {"ok": "fraud", "fraud": "ok"}
    return [e | {"label": other[e["label"]]} if is_wrong and "label" in e else e for e in events]


def scores(answers):
    return [answer.probabilities.get("fraud", 0) for answer in answers]


def precision(engine, first, last):
    return average_precision_score(
        np.equal(LABELS[first:last], "fraud"), scores(engine.apply(between(first, last)))
    )


@pytest.fixture(scope="module")
def warm():
    engine = Engine(schema=SCHEMA, trees=2)
    return engine, engine.apply(between(0, 3000))


@pytest.fixture
def engine(warm):
    return copy.deepcopy(warm[0])


def test_each_answer_names_its_model_and_each_model_is_scored_by_its_answers(warm, engine):
    answers, listing = warm[1], engine.models()
    numbers = [answer.model for answer in answers]
    assert numbers == sorted(numbers) and (numbers[0], numbers[-1]) == (0, listing["current"])
    model = listing["models"][-3]
    own = [n for n, number in enumerate(numbers) if number == model["number"]]
    truth, given = [LABELS[n] == "fraud" for n in own], scores(answers[n] for n in own)
    assert model["rows"] == model["trials"] == len(own)
    assert model["log_loss"] == pytest.approx(log_loss(truth, given), rel=1e-4)
    assert model["average_precision"] == pytest.approx(average_precision_score(truth, given), abs=0.03)
    assert model["time"] == between(own[0] - 1, own[0])[0]["values"]["time"]
    assert engine.apply(between(own[0], own[0] + 1))[0].to_dict() == answers[own[0]].to_dict()
    assert engine.predict("row:2999").model == listing["current"] and engine.predict("row:1").model is None


def test_pinning_the_model_from_before_wrong_labels_gives_its_answers_back(engine):
    number, first = engine.models()["current"], 3000
    while engine.models()["current"] == number:
        engine.apply(between(first, first := first + 1))
    number, frozen, clean = engine.models()["current"], copy.deepcopy(engine), copy.deepcopy(engine)
    frozen.use_model("current")
    for each in (engine, frozen, clean):
        each.apply(between(first, 5000, is_wrong=each is not clean))
    spoiled = copy.deepcopy(engine)
    engine.use_model(number)
    engine = Engine.from_state(engine.state())
    ours, theirs = (copy.deepcopy(each).apply(between(5000, 6000)) for each in (engine, frozen))
    assert {answer.model for answer in ours + theirs} == {number}
    assert scores(ours) == pytest.approx(scores(theirs), abs=1e-6)
    pinned, usual, wrong = (precision(each, 5000, 6000) for each in (engine, clean, spoiled))
    assert pinned > usual - 0.06 and pinned > wrong + 0.15


def test_a_frozen_model_learns_nothing_even_from_corrections_and_then_resumes(engine):
    engine.use_model("current")
    before, number = engine.state()["vertices"]["model"], engine.models()["current"]
    corrections = [{"op": "update", "vertex": f"row:{n}", "label": "fraud"} for n in range(2700, 2900)]
    engine.apply([*corrections, *between(3000, 4000)])
    after = engine.state()["vertices"]["model"]
    np.testing.assert_equal(after["mixer"], before["mixer"])
    np.testing.assert_equal(
        after["retraining"]["ensemble"]["mixer"], before["retraining"]["ensemble"]["mixer"]
    )
    np.testing.assert_equal(after["regression"]["weights"], before["regression"]["weights"])
    assert engine.models()["models"][-1]["number"] == number
    engine.apply([{"op": "model", "use": None}, *between(4000, 4002)])
    assert engine.models()["current"] == number + 1 and not engine.models()["pinned"]


def test_a_run_that_ends_after_the_pin_is_not_used(engine):
    driver, number = Driver(engine, "vertex"), engine.models()["current"]
    driver.retrain_elsewhere()
    engine.apply(between(3000, 3500))
    outcome, _ = train(driver.pending)
    engine.use_model(number - 1)
    assert not driver.accept(outcome) and not driver.has_pending
    assert engine.apply(between(3500, 3501))[0].model == number - 1


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        ({"use": 999}, "there is no model 999: those kept are 1, 2"),
        ({"use": "latest"}, "use must be the number of a model"),
        ({"use": True}, "use must be the number of a model"),
        ({"use": 1, "time": 1e12}, "past the year 3000"),
        ({}, 'model needs the field "use"'),
    ],
)
def test_a_bad_pin_changes_nothing(engine, event, cause):
    before = engine.models()
    with pytest.raises(EventError, match=cause):
        engine.apply([{"op": "model", **event}])
    assert engine.models() == before
    with pytest.raises(EventError, match="only an engine with a schema"):
        Engine().use_model("current")


def test_the_latest_models_are_kept_and_ever_fewer_older_ones():
    engine = Engine(schema=SCHEMA, trees=1, retrain_every=20)
    engine.apply(between(0, 1500))
    numbers = [model["number"] for model in engine.models()["models"]]
    gaps = np.diff(numbers)
    assert len(numbers) == MOST_KEPT and (gaps[-LATEST_KEPT + 1 :] == 1).all()
    assert numbers[0] < numbers[-1] / 3 and gaps[0] > gaps[-LATEST_KEPT - 1]


class ByAmount:
    def __init__(self, batch, is_inverted):
        self.column, self.is_inverted = batch.feature_names.index("own.amount"), is_inverted
        self.classes_ = np.array(["fraud", "ok"])

    def predict_proba(self, rows):
        chances = np.where((rows[:, self.column] > 100) != self.is_inverted, 0.75, 0.02)
        return np.column_stack([chances, 1 - chances])


def test_a_model_that_is_clearly_worse_does_not_replace_the_one_in_use():
    bad, trained = set(), []

    def hook(batch):
        trained.append(set(batch.vertices))
        return ByAmount(batch, bool(bad))

    engine = Engine(schema=SCHEMA, trees=2, vertex_hook=hook)
    engine.apply(between(0, 2000))
    number = engine.models()["current"]
    bad.add(True)
    assert precision(engine, 2000, 3000) > 0.6
    listing = engine.models()
    latest = listing["models"][-1]
    assert listing["current"] == number < latest["number"] and latest["refused"] and not latest["can_pin"]
    assert latest["validation"]["log_loss"] > 5 * latest["validation"]["its_log_loss"]
    assert latest["validation"]["labels"] == latest["labels"] - len(trained[-1]) > 50
    assert f"Model {latest['number']} was not put to use" in engine.summary()["warnings"][0]
    with pytest.raises(EventError, match="was a hook's"):
        engine.use_model(number - 1)
    bad.clear()
    engine.apply(between(3000, 3600))
    assert engine.models()["current"] > latest["number"] and not engine.summary()["warnings"]


def test_past_their_first_labels_the_trees_are_tested_on_examples_that_no_model_has_met(monkeypatch):
    monkeypatch.setattr(holdout, "FIRST_LABELS", 0)
    engine, met = Engine(schema=SCHEMA, trees=1), set()
    (driver := Driver(engine, "vertex")).retrain_elsewhere()
    for start in range(0, 3000, 100):
        engine.apply(between(start, start + 100))
        if request := driver.pending:
            met.update(request["hashes"][:, 0].tolist() * (len(request["labels"]) > 800))
            held = request["held_out"]["hashes"][:, 0].tolist() if "held_out" in request else []
            assert met.isdisjoint(held)
            driver.accept(train(request)[0])
    assert len(held) == pytest.approx(3000 / 32, rel=0.15)


def test_nor_do_worse_trees_though_they_can_be_pinned(engine):
    driver, number = Driver(engine, "vertex"), engine.models()["current"]
    driver.retrain_elsewhere()
    engine.apply(between(3000, 3500))
    request = driver.pending
    assert not train(request)[0]["is_worse"]
    assert not driver.accept(train(request | {"labels": 1 - request["labels"]})[0])
    assert precision(engine, 3500, 3800) > 0.7 and engine.models()["current"] == number
    engine.use_model(request["number"])
    assert precision(engine, 3800, 4100) < 0.5
    assert engine.summary()["warnings"][0].startswith("Drift: the score")
