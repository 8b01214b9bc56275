"""The schedule, the hook's terms, and a driver that trains elsewhere."""

import itertools
import random
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from sapflow import Engine, edge_weights
from sapflow.feedback import sign_batches
from sapflow.models import weights
from sapflow.models.training import failed, score, train
from tests.engine.signs.twins import asked, plain, sign_events, trolls, updates


def schedule_of(engine):
    return engine._runtime.machine.sign_retraining


def engine_with(hook, every=200, **options):
    return Engine("vote", retrain_every=every, retrain_hook=hook, **options)


def logistic(batch):
    return LogisticRegression(max_iter=500).fit(batch.features, batch.labels, batch.sample_weight)


def model_of(positive):
    return SimpleNamespace(predict_proba=lambda rows: np.column_stack([1 - positive(rows), positive(rows)]))


def secret_events(count):
    """A pair's sign is the parity of its code, which only a hook could know."""
    rng = random.Random(0)
    for event in trolls(count):
        code = rng.randrange(1000)
        yield {"op": "describe", "edge": event["edge"], "features": {"code": code}}
        yield from asked([{**event, "label": code % 2 == 0}])


def knows_the_secret(batch):
    column = batch.feature_names.index("pair.code")
    return model_of(lambda rows: np.where(rows[:, column] % 2, 0.02, 0.98))


def test_batches_follow_the_schedule_and_the_window():
    seen, events = [], trolls(750)
    engine = engine_with(seen.append, retrain_window=300)
    engine.apply(events)
    assert [(batch.number, len(batch)) for batch in seen] == [(1, 200), (2, 300), (3, 300)]
    last = seen[-1]
    assert last.edges == [tuple(event["edge"]) for event in events[300:600]]
    assert last.features.shape == (300, len(set(last.feature_names)))
    np.testing.assert_allclose(last.weights, edge_weights(last.edges).weights)
    summary = engine.summary()["retraining"]
    assert (summary["runs"], summary["failures"], summary["model"]) == (3, 0, None)
    assert summary["last"]["objective"] == pytest.approx(edge_weights(last.edges).objective)
    assert summary["last"]["gap"] <= 0.01


def test_never_means_never_and_keeps_no_example():
    engine = engine_with(pytest.fail, every=0)
    engine.apply(sign_events(0, 500, 20))
    assert len(engine.state()["edges"]["retraining"]["examples"]["rows"]) == 0
    assert "retrain_every is 0" in engine.summary()["warnings"][0]


def test_described_features_are_those_from_before_the_label():
    seen = []
    engine = engine_with(seen.append, every=3)
    engine.describe("a", {"age": 30, "land": "NL"})
    engine.describe_edge("a", "b", {"amount": 1e50, "rush": True})
    engine.update_edge("a", "b", 1)
    engine.describe("a", {"age": 31})
    engine.describe_edge("a", "b", {"refunded": True})
    engine = Engine.from_state(engine.state(), seen.append)
    engine.update_edge("b", "a", -1)
    engine.update_edge("c", "d", -1)
    columns = {name: seen[0].features[:, i].tolist() for i, name in enumerate(seen[0].feature_names)}
    assert {name: values for name, values in columns.items() if "." in name} == {
        "pair.amount": [1e50, 0, 0],
        "pair.rush=true": [1, 0, 0],
        "source.age": [30, 0, 0],
        "source.land=NL": [1, 0, 0],
        "target.age": [0, 31, 0],
    }


def test_the_commonest_described_features_get_columns(monkeypatch):
    monkeypatch.setattr(sign_batches, "MOST_DESCRIBED", 2)
    seen = []
    engine = engine_with(seen.append, every=10)
    for i in range(10):
        engine.describe_edge(i, i + 1, {"invoice": f"n{i}", "amount": i} | ({"rush": 1} if i > 6 else {}))
        engine.update_edge(i, i + 1, i % 2 == 0)
    assert [name for name in seen[0].feature_names if "." in name] == ["pair.amount", "pair.rush"]
    assert "left out 10" in engine.summary()["warnings"][0]


def test_a_good_model_takes_over_straight_after_the_label_that_was_due():
    engine = engine_with(knows_the_secret)
    events = list(secret_events(1300))
    assert engine.apply(events[:600]) == engine_with(None, every=0).apply(events[:600])
    engine.apply(events[600:603])
    assert (
        "retrained"
        in engine.predict_edge(*events[0]["edge"], explain=True, fresh=True).explanation["experts"]
    )
    engine.apply(events[603:])
    assert engine.summary()["edge"]["recent_error"] < 0.01


@pytest.mark.parametrize(
    "positive",
    [
        lambda rows: np.zeros(len(rows)),
        lambda rows: (rows[:, -1] < 0) * 1.0,
        lambda rows: np.abs(np.sin(1e6 * rows[:, -1])),
    ],
)
def test_a_poor_model_does_little_harm(positive):
    alone, joined = engine_with(None, every=0), engine_with(lambda batch: model_of(positive), every=500)
    for engine in (alone, joined):
        engine.apply(trolls(5000))
    assert joined.summary()["retraining"]["runs"] == 10
    assert joined.summary()["edge"]["error"] <= alone.summary()["edge"]["error"] + 0.005


def test_a_models_answers_depend_on_no_cut_or_restart():
    events = list(sign_events(1, 2500, 40, erase=0, describe=0.3))
    whole, cut, answers = engine_with(logistic), engine_with(logistic), []
    for start in range(0, len(events), 97):
        answers += cut.apply(events[start : start + 97])
        if start % 5 == 0:
            cut = Engine.from_state(cut.state(), logistic)
    for found, expected in zip(answers, whole.apply(events), strict=True):
        assert found.probabilities == pytest.approx(expected.probabilities, abs=1e-9)
    assert cut.summary()["retraining"] == whole.summary()["retraining"]
    assert "out of use" in Engine.from_state(cut.state()).summary()["warnings"][0]


def test_a_model_scores_a_run_of_events_in_one_call():
    sizes = []
    engine = engine_with(lambda batch: model_of(lambda rows: sizes.append(len(rows)) or np.ones(len(rows))))
    events = trolls(399)
    engine.apply(events[:200])
    sizes.clear()
    engine.apply(asked(events[200:]))
    assert set(sizes) == {398}


def test_classes_say_which_column_is_positive():
    model = SimpleNamespace(classes_=np.array([1, -1]), predict_proba=lambda rows: [[0.9, 0.1]])
    assert score(model, np.zeros((1, 3))).tolist() == [0.9]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (lambda batch: 1 / 0, "the hook raised ZeroDivisionError: division by zero"),
        (lambda batch: exit(3), "the hook raised SystemExit: 3"),
        (lambda batch: "model", "a str has no predict_proba"),
        (lambda batch: LogisticRegression(), "the hook's model raised NotFittedError"),
        (lambda batch: model_of(lambda rows: rows[:, 0] * np.nan), "NaN"),
        (lambda batch: model_of(lambda rows: np.full(len(rows), 7)), "outside 0 to 1"),
        (lambda batch: SimpleNamespace(predict_proba=lambda rows: rows[:, 0]), "shape"),
    ],
)
def test_a_failure_is_counted_and_the_last_good_model_stays(bad, cause, caplog):
    numbers = []

    def hook(batch):
        numbers.append(batch.number)
        return bad(batch) if batch.number == 2 else knows_the_secret(batch) if batch.number == 1 else None

    engine, events = engine_with(hook, every=100), list(secret_events(310))
    engine.apply(events[:750])
    assert cause in engine.summary()["warnings"][0]
    assert cause in caplog.text
    engine.apply(events[750:])
    summary = engine.summary()
    assert numbers == [1, 2, 3]
    assert (summary["retraining"]["runs"], summary["retraining"]["failures"]) == (2, 1)
    assert summary["edge"]["trials"] == 310
    assert summary["edge"]["baselines"]["retrained"]["mistakes"] < 70


def test_a_model_that_fails_later_is_passed_over_for_those_rows_alone():
    def hook(batch):
        column = batch.feature_names.index("target_links")
        return model_of(lambda rows: np.where(rows[:, column] > 0, np.nan, 0.9))

    events = asked(trolls(390, 50))
    events.insert(500, {"op": "link", "edge": [1, 2]})
    whole, single = engine_with(hook), engine_with(hook)
    assert whole.apply(events) == [answer for event in events for answer in single.apply([event])]
    assert whole.summary() == single.summary()
    assert whole.summary()["retraining"]["failures"] == 1


def test_a_hook_that_writes_on_its_batch_changes_nothing():
    def vandal(batch):
        for values in (batch.features, batch.labels, batch.weights):
            values[...] = 0
        batch.feature_names.clear()

    engines = engine_with(vandal), engine_with(lambda batch: None)
    for engine in engines:
        engine.apply(trolls(500))
    assert plain(engines[0].state()) == plain(engines[1].state())


def test_one_class_or_none_is_skipped():
    engine = engine_with(pytest.fail, every=5)
    engine.apply(updates([[i, i + 1] for i in range(12)], [1] * 12))
    schedule_of(engine).deferred = True
    engine.apply(updates([["hub", i] for i in range(3)], [-1] * 3))
    engine.apply({"op": "erase", "vertex": vertex} for vertex in engine.vertices())
    outcome, _ = train(schedule_of(engine).pending, pytest.fail)
    assert outcome["skipped"] == "it is empty"
    schedule_of(engine).accept(outcome)
    summary = engine.summary()["retraining"]
    assert (summary["runs"], summary["failures"], summary["skipped"]) == (0, 0, 3)


def test_it_says_when_a_hook_has_nothing_to_learn_from():
    engine = engine_with(pytest.fail)
    engine.load_labels({"b": "ham"})
    engine.update("a", "spam")
    assert "only edge labels make examples" in engine.summary()["warnings"][0]


def test_it_says_when_the_weights_stop_short(monkeypatch):
    solve = weights.solve_weights
    monkeypatch.setattr(weights, "solve_weights", lambda a, b: solve(a, b, epsilon=1e-6, max_sweeps=1))
    engine = engine_with(None)
    engine.apply(trolls(200, 60))
    summary = engine.summary()
    assert f"a gap of {summary['retraining']['last']['gap']:.2%}" in summary["warnings"][0]


def test_a_run_is_timed_by_the_drivers_clock():
    engine = engine_with(None)
    engine.retraining.clock = itertools.count(0, 2.5).__next__
    engine.apply(trolls(200))
    assert engine.summary()["retraining"]["last"]["seconds"] == 2.5


@pytest.mark.parametrize("hook", [None, logistic])
def test_a_driver_that_answers_at_once_agrees_with_a_replay(hook):
    events, driven, answers = asked(trolls(700)), engine_with(None), []
    schedule_of(driven).deferred = True
    for start in range(0, len(events), 400):
        answers += driven.apply(events[start : start + 400])
        if schedule_of(driven).pending:
            outcome, model = train(schedule_of(driven).pending, hook)
            schedule_of(driven).accept(outcome)
            schedule_of(driven).scorer = lambda rows, model=model: score(model, rows)
    assert answers == engine_with(hook).apply(events)


def test_a_slow_driver_is_overtaken():
    engine, events = engine_with(None, every=100), trolls(400)
    retraining = schedule_of(engine)
    retraining.deferred = True
    engine.apply(events[:200])
    retraining.begin()
    outcome, _ = train(retraining.pending, logistic)
    engine.apply(events[200:])
    retraining.accept(outcome)
    assert (retraining.stored["number"], retraining.pending["number"]) == (2, 4)
    retraining.accept(failed(retraining.pending, "it took too long"))
    assert (retraining.runs, retraining.failures, retraining.skipped, retraining.pending) == (1, 1, 2, None)


def test_erase_leaves_no_name_and_the_stored_batch_still_fits_its_model():
    def hook(batch):
        return logistic(batch) if batch.number == 1 else {}[batch.edges[0]]

    engine = engine_with(hook, every=100)
    engine.describe("Zelda", {"mail": "Zelda@example.org"})
    engine.describe_edge("Zelda", 1, {"payer": "Zelda"})
    engine.apply(updates([["Zelda", 1], [2, "Zelda"], ["Zelda", "Zelda"]], [1, -1, 1]) + trolls(250)[:200])
    schedule_of(engine).deferred = True
    engine.apply(trolls(200, seed=1))
    engine.predict_edge("Zelda", "nobody")
    assert "Zelda" in engine.summary()["retraining"]["last_failure"]
    engine.erase("Zelda")
    assert "Zelda" not in repr(plain(engine.state()))
    assert len(schedule_of(engine).stored["labels"]) == 97
    restored = Engine.from_state(engine.state(), hook)
    assert "retrained" in restored.predict_edge(1, "new", explain=True).explanation["experts"]


@pytest.mark.parametrize(
    ("message", "name", "is_wiped"),
    [
        ("the disk is full", 1, False),
        ("batch 1 is too small", 1, False),
        ("a loss of 0.1, or 1.5, in 12 steps", 1, False),
        ("the disk is full", "hook", False),
        ("the disk is full", "ValueError", False),
        ("the disk is full", "i", False),
        ("no account (1, 2)", 1, True),
        ("no account 1.", 1, True),
        ("bad column source.mail=Zelda@example.org", "Zelda", True),
        ("no key 'C:\\\\temp'", "C:\\temp", True),
    ],
)
def test_erase_wipes_only_a_failure_that_names_the_vertex(message, name, is_wiped):
    def hook(batch):
        raise ValueError(message)

    engine = engine_with(hook, every=100)
    engine.apply(trolls(100))
    engine.link(name, "other")
    engine.erase(name)
    retraining = engine.summary()["retraining"]
    assert (retraining["last_failure"] != f"batch 1: the hook raised ValueError: {message}") == is_wiped
    assert (message not in retraining["last"]["failure"]) == is_wiped


def test_a_model_scores_many_rows_at_once_even_between_links_and_features():
    sizes = []

    class Counting:
        def predict_proba(self, features):
            sizes.append(len(features))
            return np.full((len(features), 2), 0.5)

    engine = engine_with(lambda batch: Counting(), every=100)
    engine.apply(trolls(100))
    others = [{"op": "link", "edge": [1, 2]}, {"op": "describe", "vertex": 1, "features": {"age": 3}}]
    engine.apply([{"op": "predict", "edge": [1, "new"]}, *others] * 1300)
    assert sizes[1:] == [1024, 276]
