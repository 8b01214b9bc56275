"""Answers are the release's, but for what the blend learns."""

import gzip
import json

import pytest

from sapflow.models.training import fit_to
from sapflow.models.vertex_experts import EXPERTS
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


def take_what_the_blend_learns(result, experts):
    """Its weights now learn from served inputs, and trees join them. Returns the scores that are taken."""
    for answer in result["answers"]:
        if "vertex" in answer and answer["basis"] in ("evidence", "prior"):
            answer |= {"label": None, "probabilities": sorted(answer["probabilities"])}
            answer.get("explanation", {}).pop("experts", None)
    scores = result["summary"].pop("vertex")
    result["counted"] = [scores["trials"], {name: scores["baselines"][name] for name in experts}]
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
        assert found["summary"]["vertex"]["baselines"].keys() == {*EXPERTS}
        experts = [*expected["summary"]["vertex"]["baselines"]]
        ours, theirs = (take_what_the_blend_learns(result, experts) for result in (found, expected))
        assert ours["log_loss"] == pytest.approx(theirs["log_loss"], rel=0.05)
    assert_close(found, expected)
