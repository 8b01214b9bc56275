"""When the blend asks fewer forests, or none."""

import copy
import itertools
import random

import networkx
import numpy as np
import pytest

from sapflow import Engine
from sapflow.models import forest_use
from sapflow.models.experts import Input
from sapflow.models.newton import Newton
from tests.engine.streams import random_events
from tests.engine.vertices.synthetic import payments


@pytest.fixture(autouse=True)
def soon(monkeypatch):
    monkeypatch.setattr(forest_use, "ENOUGH_UPDATES", 500)
    monkeypatch.setattr(forest_use, "REST", 3)


def asked_after(engine, events, size):
    """The answers, and how many forests were asked after each batch."""
    answers, asked = [], []
    for start in range(0, len(events), size):
        answers += engine.apply(events[start : start + size])
        asked.append(engine._runtime.machine.tape.page.asked)
    return answers, asked


def test_forests_that_earn_nothing_rest_and_are_tried_again_at_the_same_events_in_any_batches():
    events, options = payments(20, 200)[0], {"typed": True, "trees": 2, "retrain_every": 300}
    answers, asked = asked_after(engine := Engine(**options), events, 500)
    assert [count for count, _ in itertools.groupby(asked)][:4] == [0, 2, 0, 2]
    resting = 500 * (asked.index(0, asked.index(2)) + 1)
    stopped = Engine(**options)
    again = stopped.apply(events[:resting])
    assert not stopped._runtime.machine.committee.forests
    assert len(stopped.forest(1)) == len(stopped.vertices()) - 1
    again += (restored := copy.deepcopy(stopped)).apply(events[resting:])
    assert again == answers
    assert restored.summary() == engine.summary()
    assert {"vote", "shazoo", "dprop"} & engine.summary()["vertex"]["baselines"].keys() == {"vote"}


def test_while_they_rest_evidence_is_what_lies_within_two_links():
    engine = Engine(typed=True, trees=2, retrain_every=300)
    for event in payments(20, 200)[0]:
        engine.apply([event])
        if engine._runtime.machine.vertices.learner.forest_use.wakes_at:
            break
    engine.apply({"op": "link", "edge": list(pair)} for pair in ["ab", "bc", "cd", "xy"])
    engine.update("a", "ok")
    assert [engine.predict(name).basis for name in "bcdx"] == ["evidence", "evidence", "prior", "prior"]
    frame = engine.predict_frame(["c", "x"])
    assert frame["p_ok"].tolist() == [engine.predict(name).probabilities["ok"] for name in "cx"]


@pytest.mark.parametrize("typed", [True, False])
def test_forests_stay_where_labels_are_far_apart_and_in_any_untyped_stream(typed):
    if typed:
        events = [{"op": "link", "edge": pair} for pair in networkx.path_graph(30_000).edges]
        chosen = random.Random(0).sample(range(30_000), 2000)
        events += [{"op": "update", "vertex": n, "label": n // 500 % 2} for n in chosen]
    else:
        events = payments(10, 200)[0]
    asked = asked_after(Engine(typed=typed, trees=2, retrain_every=300), events, 500)[1]
    assert set(asked[asked.index(2) :]) == {2}


@pytest.mark.parametrize("options, trees", [({}, 1), ({"trees": 6}, 6), ({"model": "dprop"}, 8)])
def test_the_number_of_forests_goes_by_the_model_unless_it_is_given(options, trees):
    engine = Engine(**options)
    engine.apply(random_events(0, 300, 50))
    assert (engine.options.trees, len(engine._runtime.machine.committee.awake())) == (trees, trees)
    assert copy.deepcopy(engine).options.trees == trees


def test_doing_without_inputs_is_conditioning_a_gaussian():
    rng, mixer = np.random.default_rng(0), Newton([Input()] * 5, 0.0, 2)
    root = rng.normal(size=(5, 5))
    mixer.weights[0], mixer.covariances[0] = rng.normal(size=5), root @ root.T
    mixer.do_without([1, 3], 0, 1)
    kept, hessian = [0, 2, 4], np.linalg.inv(mixer.covariances[0])
    covariance = np.linalg.inv(hessian[np.ix_(kept, kept)])
    assert mixer.covariances[1][np.ix_(kept, kept)] == pytest.approx(covariance)
    assert mixer.weights[1, kept] == pytest.approx(covariance @ (hessian @ mixer.weights[0])[kept])
    assert not (mixer.weights[1, [1, 3]].any() or mixer.covariances[1][[1, 3]].any())
