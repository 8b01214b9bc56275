"""Answers are the release's, but for what the blend learns. What the release pickled still opens."""

import gzip
import json
import pickle
import subprocess
import sys

import pytest

from sapflow import Engine, GraphClassifier
from sapflow.learning.training import fit_to
from tests.engine.released.streams import CASES, RECORDED, outcome
from tests.engine.streams import assert_close


def weighted_trees(batch):
    """The release's built-in learner for signs used the batch's weights."""
    return fit_to(batch, batch.weights)


def take_what_is_new(summary):
    """Leave only what the release's summary had."""
    del summary["vertex_retraining"]
    for kind in ("vertex", "edge"):
        assert summary[kind].pop("served_scores")["trials"] <= summary[kind]["served"]["trials"]
        assert summary[kind].pop("unserved_scores")["trials"] <= summary[kind]["unserved"]["trials"]
    summary["warnings"] = [warning for warning in summary["warnings"] if "served_scores" not in warning]


def take_what_the_blend_learns(result):
    """Its weights now learn from served inputs, and trees join them. Returns the scores that are taken."""
    for answer in result["answers"]:
        if "vertex" in answer and answer["basis"] in ("evidence", "prior"):
            answer |= {"label": None, "probabilities": sorted(answer["probabilities"])}
            answer.get("explanation", {}).pop("experts", None)
    scores = result["summary"].pop("vertex")
    result["counted"] = [scores["trials"], scores["baselines"]]
    return scores


@pytest.mark.parametrize("size", [1, 37, 10**6])
@pytest.mark.parametrize("case", CASES)
def test_the_answers_are_the_releases_in_batches_of_any_size(case, size):
    expected = json.loads(gzip.decompress(RECORDED.read_bytes()))[case]
    assert expected["summary"]["vertex"]["trials"] > 50 < expected["summary"]["edge"]["trials"]
    retrains = CASES[case][0].get("retrain_every") != 0
    found = outcome(case, size, weighted_trees if retrains else None)
    take_what_is_new(found["summary"])
    for answer in found["answers"]:
        if "vertex" in answer and "explanation" in answer:
            del answer["explanation"]["reasons"]
    if case.startswith("blend"):
        ours, theirs = take_what_the_blend_learns(found), take_what_the_blend_learns(expected)
        assert ours["log_loss"] == pytest.approx(theirs["log_loss"], rel=0.05)
    assert_close(found, expected)


def test_each_class_is_found_where_the_release_had_it():
    places = [
        "retraining.bounds.RiskBound",
        "retraining.batch.Batch",
        "retraining.kernel.DataDependentKernel",
        "retraining.learners.KernelClassifier",
        "retraining.weights.EdgeWeights",
        "answers.Prediction",
        "errors.EventError",
        "events.Link",
        "options.Options",
        "selection.network.Network",
    ]
    homes = [f"sapflow.{place}".rsplit(".", 1) for place in places]
    references = b"".join(pickle.GLOBAL + f"{module}\n{name}\n".encode() for module, name in homes)
    code = "import pickle, sys; print(*(kind.__name__ for kind in pickle.loads(sys.stdin.buffer.read())))"
    stored = pickle.MARK + references + pickle.TUPLE + pickle.STOP
    done = subprocess.run([sys.executable, "-c", code], input=stored, capture_output=True, check=True)
    assert done.stdout.decode().split() == [name for _, name in homes]


def test_a_classifier_as_the_release_pickled_it_answers_as_it_did():
    edges = [("a", "b"), ("c", "d")]
    engine, fitted = Engine.from_edges(edges, {"a": 1, "c": 0}), GraphClassifier(edges).fit("ac", ["y", "x"])
    state = {key: value for key, value in fitted.__getstate__().items() if key not in ("diffuse", "_columns")}
    del state["_labelling"]
    model = GraphClassifier.__new__(GraphClassifier)
    model.__setstate__(state | {"_fitted": engine.state()})
    assert model.predict("bd").tolist() == ["y", "x"]
    assert model.predict_proba("b")[0, 1] == engine.predict("b").probabilities[1]
    assert model.get_params() == fitted.get_params()
