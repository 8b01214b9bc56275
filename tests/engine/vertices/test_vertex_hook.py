"""What a vertex hook is given, and what becomes of what it gives back."""

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

from sapflow import Engine, edge_weights
from sapflow.runtime.driver import Driver
from sapflow_protocols.journal import codec
from tests.engine import payments as sample
from tests.engine.vertices.synthetic import payments, quadrants


def tree(batch):
    return DecisionTreeClassifier(min_samples_leaf=3, random_state=0).fit(
        batch.features, batch.labels, batch.sample_weight
    )


class Fixed:
    def __init__(self, answer, classes=("c0", "c1")):
        self.answer, self.classes_ = answer, classes

    def predict_proba(self, features):
        return np.tile(self.answer, (len(features), 1))


def test_a_late_label_comes_with_the_inputs_of_its_answer_and_its_fptas_weight():
    batches, served, ends = [], {}, {}
    engine = Engine(typed=True, vertex_hook=batches.append)
    for event in payments(8, 100)[0]:
        engine.apply([event])
        if event["op"] == "link":
            ends.setdefault(event["edge"][0], []).append(event["edge"][1])
        elif event["op"] == "predict":
            served[event["vertex"]] = engine.inputs([event["vertex"]]).iloc[0]
    batch = batches[-1]
    assert len(batch) > 490
    for name, row in zip(batch.vertices, batch.features, strict=True):
        np.testing.assert_array_equal(row, served[name].reindex(batch.feature_names))
    assert not np.array_equal(engine.inputs(batch.vertices), batch.features, equal_nan=True)
    np.testing.assert_allclose(
        batch.weights, edge_weights([ends[v] for v in batch.vertices]).weights, rtol=0.05
    )
    assert batch.weights.max() > 2 * batch.weights.min()


def test_a_hooks_model_earns_its_place_and_is_trained_again_on_opening():
    engine = Engine(vertex_hook=tree, retrain_hook=pytest.fail)
    engine.apply(quadrants(range(1500), 3))
    summary = engine.summary()
    assert (summary["vertex_retraining"]["model"], summary["vertex"]["recent_error"] < 0.15) == ("hook", True)
    with_hook, without = (
        Engine.from_state(engine.state(), vertex_hook=tree),
        Engine.from_state(engine.state()),
    )
    later = list(quadrants(range(2000, 2020), 3))
    assert with_hook.apply(later) == engine.apply(later) != without.apply(later)
    assert "out of use" in without.summary()["warnings"][0]


def test_a_model_that_is_always_wrong_costs_little():
    class Contrary(Fixed):
        def predict_proba(self, features):
            return np.eye(2)[(features[:, self.answer] > 0).astype(int)]

    hooks = (lambda batch: Contrary(batch.feature_names.index("online_log_odds.c0")), lambda batch: None)
    engines = [Engine(vertex_hook=hook) for hook in hooks]
    for engine in engines:
        engine.apply(quadrants(range(1500)))
    contrary, alone = (engine.summary()["vertex"]["error"] for engine in engines)
    assert contrary < alone + 0.03


@pytest.mark.parametrize(
    ("hook", "cause"),
    [
        (lambda batch: 1 / 0, "the hook raised ZeroDivisionError"),
        (lambda batch: "nonsense", "a str has no predict_proba"),
        (lambda batch: Fixed([0.5, np.nan]), "NaN"),
        (lambda batch: Fixed([2, -1]), "outside 0 to 1"),
        (lambda batch: Fixed([0.2, 0.3, 0.5]), "shape"),
        (lambda batch: Fixed([0.5, 0.5], ("c0", "other")), "not labels of the batch"),
    ],
)
def test_a_failure_is_counted_and_the_last_good_model_stays(hook, cause):
    failing = Engine(vertex_hook=lambda batch: tree(batch) if batch.number == 1 else hook(batch))
    keeping = Engine(vertex_hook=lambda batch: tree(batch) if batch.number == 1 else None)
    assert failing.apply(quadrants(range(350))) == keeping.apply(quadrants(range(350)))
    runs = failing.summary()["vertex_retraining"]
    assert (runs["runs"], runs["failures"], runs["model"]) == (1, 1, "hook")
    assert cause in runs["last_failure"] and cause in failing.summary()["warnings"][0]


def test_a_model_that_fails_later_is_counted_once_and_the_blend_answers():
    model = Fixed([0.5, 0.5])
    engine = Engine(vertex_hook=lambda batch: model)
    engine.apply(quadrants(range(210)))
    model.answer = [np.nan, 0]
    assert all(np.isfinite(a.probabilities["c0"]) for a in engine.apply(quadrants(range(210, 250))))
    assert engine.summary()["vertex_retraining"]["failures"] == 1


def test_corrected_deleted_and_erased_labels_leave_the_batch():
    batches = []
    engine = Engine(vertex_hook=lambda batch: batches.append(batch) or tree(batch))
    engine.apply(quadrants(range(100)))
    engine.describe("secret", {"x": 0.123456, "secret-key": 1})
    engine.update("secret", "c0")
    engine.apply(quadrants(range(100, 250)))
    was = engine.labels()[50]
    engine.update(50, {"c0": "c1", "c1": "c0"}[was])
    engine.delete(51)
    engine.erase("secret")
    assert "secret" in batches[0].vertices and "secret" not in repr(engine.state())
    engine.apply(quadrants(range(250, 310)))
    labels = dict(zip(batches[-1].vertices, batches[-1].labels, strict=True))
    assert (labels.get(50) != was, 51 in labels, "secret" in labels, 52 in labels) == (
        True,
        False,
        False,
        True,
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"model": "vote"}, "not blend"), ({"retrain_every": 0}, "is 0"), ({}, "first runs after 200")],
)
def test_the_summary_says_why_a_hook_has_not_run(options, cause):
    engine = Engine(vertex_hook=pytest.fail, **options)
    engine.apply(quadrants(range(50)))
    assert cause in engine.summary()["warnings"][0]


def test_sample_weight_only_undoes_the_thinning_and_weights_has_the_fptas():
    batches = []
    Engine(typed=True, retrain_window=400, vertex_hook=batches.append).apply(sample.events(0, 1500))
    assert (batches[0].sample_weight == 1).all() and len(set(batches[0].weights)) > 10
    last = batches[-1]
    assert (last.sample_weight.mean(), last.weights.sum()) == pytest.approx((1, 1))
    assert set((last.sample_weight / last.sample_weight.min()).round(9)) <= {1, 2, 4, 8, 16}
    assert len(set(last.sample_weight[last.labels == "fraud"])) == 1 < len(set(last.sample_weight))


@pytest.mark.parametrize("task", ["vertex", "edge"])
def test_many_erases_copy_a_waiting_batch_once(task, monkeypatch):
    engine, copies = Engine(typed=True, retrain_every=300), []
    (driver := Driver(engine, task)).retrain_elsewhere()
    engine.apply(sample.events(0, 700))
    engine.load_signs((row, "card:1", n % 3 > 0) for n, row in enumerate(sample.ROWS[:300]))
    size, without = len(driver.pending["labels"]), driver._retraining._without
    monkeypatch.setattr(driver._retraining, "_without", lambda *given: copies.append(1) or without(*given))
    for row in sample.ROWS[100:150]:
        engine.erase(row)
        assert driver.has_pending
    stored = codec.pack(engine.state())
    assert not any(row.encode() in stored for row in sample.ROWS[100:150])
    assert len(driver.pending["labels"]) == size - 50
    assert len(copies) == 1 + (task == "vertex")  # whose second run has overtaken its first


def test_a_stored_batch_names_no_expired_vertex():
    engine = Engine(typed=True, **sample.WINDOWS)
    Driver(engine, "vertex").retrain_elsewhere()
    engine.apply(sample.events(0, 700))
    assert b"row:synthetic" in codec.pack(engine.state()["vertices"]["model"])
    engine.tick(engine.summary()["clock"] + 45 * sample.DAY)
    assert b"row:synthetic" not in codec.pack(engine.state())
