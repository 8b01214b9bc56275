"""Each released format still opens. A state here is the first events of the synthetic marketplace, as a
service left them when it was killed: a snapshot, and a journal after it. Never edit one.
"""

import itertools
import json
from pathlib import Path

import pytest

from sapflow import Engine
from sapflow_protocols import load
from sapflow_protocols.formats.logs import read_log

HERE = Path(__file__).parent
LOG = HERE.parents[2] / "replay_logs" / "synthetic-marketplace.jsonl.gz"


def facts(engine):
    return sorted(json.dumps(event.to_dict(), sort_keys=True) for event in engine.facts())


@pytest.mark.parametrize("folder", sorted((HERE / "released").iterdir()), ids=lambda folder: folder.name)
def test_a_released_state_opens_whole_and_goes_on(folder):
    engine, expected = load(folder / "state"), json.loads((folder / "summary.json").read_text())
    summary = engine.summary()
    for key, value in expected.items():
        assert ({k: summary[key][k] for k in value} if isinstance(value, dict) else summary[key]) == value
    assert engine.confirmed("shop") == expected["events"]

    events, afresh = (event for batch in read_log(LOG) for event in batch.items), Engine()
    afresh.apply(itertools.islice(events, expected["events"]))
    assert facts(engine) == facts(afresh)
    later = list(itertools.islice(events, 500))
    agreed = [a.label == b.label for a, b in zip(engine.apply(later), afresh.apply(later), strict=True)]
    assert sum(agreed) > 0.9 * len(agreed)
