"""Format 1 still opens. The state here is the first events of the synthetic marketplace, as a
service left them when it was killed: a snapshot, and a journal after it. Never edit it.

`later.json` has what that release made of it: the summary on opening, and the answers and the summary after
the next 500 events. Blend learns from vertices' labels otherwise than that release did, so its probabilities
for vertices, and the scores made of those, need only be near. All else must be the same.
"""

import itertools
import json
from pathlib import Path

from sapflow import Engine
from sapflow.models.vertex_experts import EXPERTS
from sapflow_protocols import load
from sapflow_protocols.formats.logs import read_log
from tests.engine.released.test_answers import take_what_is_new, weighted_trees
from tests.engine.streams import assert_close

HERE = Path(__file__).parent
LOG = HERE.parents[2] / "replay_logs" / "synthetic-marketplace.jsonl.gz"
_OF_PROBABILITIES = {"probabilities", "log_loss", "calibration_error", "average_precision", "thresholds"}
_STEPWISE = {"thresholds"}  # whose figures jump when one probability crosses
_NEAR = 0.05  # the blend's newer inputs learn from the journal's events too


def without(keys, value):
    if not isinstance(value, dict):
        return value
    return {key: without(keys, item) for key, item in value.items() if key not in keys}


def assert_alike_for_vertices(found, recorded):
    if baselines := found.get("baselines"):
        assert 0 < baselines["push"]["mistakes"] <= baselines["majority"]["mistakes"]
        assert baselines.keys() == {*EXPERTS}
        found["baselines"] = {expert: baselines[expert] for expert in recorded["baselines"]}
    assert_close(without(_OF_PROBABILITIES, found), without(_OF_PROBABILITIES, recorded))
    assert_close(without(_STEPWISE, found), without(_STEPWISE, recorded), _NEAR)


def assert_same_summary(found, recorded):
    assert found["vertex_retraining"]["runs"] == 0
    take_what_is_new(found)
    assert_alike_for_vertices(found.pop("vertex"), recorded.pop("vertex"))
    assert_close(found, recorded)


def facts(engine):
    return sorted(json.dumps(event.to_dict(), sort_keys=True) for event in engine.facts())


def test_a_released_state_opens_whole_and_goes_on():
    folder = HERE / "released" / "1"
    engine = load(folder / "state", retrain_hook=weighted_trees)
    expected = json.loads((folder / "summary.json").read_text())
    summary = engine.summary()
    for key, value in expected.items():
        assert ({k: summary[key][k] for k in value} if isinstance(value, dict) else summary[key]) == value
    assert engine.confirmed("shop") == expected["events"]

    events, afresh = (event for batch in read_log(LOG) for event in batch.items), Engine()
    afresh.apply(itertools.islice(events, expected["events"]))
    assert facts(engine) == facts(afresh)
    later = [answer.to_dict() for answer in engine.apply(itertools.islice(events, 500))]
    recorded = json.loads((folder / "later.json").read_text())
    assert_same_summary(summary, recorded["opened"])
    for found, answer in zip(later, recorded["answers"], strict=True):
        (assert_alike_for_vertices if "vertex" in answer else assert_close)(found, answer)
    assert_same_summary(engine.summary(), recorded["summary"])
