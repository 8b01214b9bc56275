"""Seeded streams of all events, and what an engine makes of them. This uses public names alone.

With a release first on the path, `python -m tests.engine.released.streams` records its answers.
"""

import gzip
import hashlib
import json
import random
from pathlib import Path

import numpy as np

from sapflow import Engine
from tests.engine.streams import all_events

RECORDED = Path(__file__).with_name("answers-0.1.0.json.gz")
CASES = {
    "blend": ({"trees": 8}, 40),
    "blend, sparse": ({"trees": 3, "undirected": True, "retrain_every": 0}, 300),
    "blend, at its limits": ({"trees": 8, "max_classes": 2, "max_features": 11, "max_waiting": 7}, 8),
    "shazoo": ({"model": "shazoo", "undirected": True}, 60),
    "dprop": ({"model": "dprop", "coupling": 0.7, "seed": 5}, 60),
    "vote, with a hook": ({"model": "vote", "retrain_hook": lambda batch: Centroids(batch)}, 30),
    "blend, with times, colons and roles of its own": ({"trees": 2}, 300),
}


class Centroids:
    """A model that reads every column of a batch, and has no solver to round differently."""

    def __init__(self, batch):
        self.weights = (batch.features.T @ batch.labels / len(batch)).round(3)

    def predict_proba(self, features):
        share = 1 / (1 + np.exp(-(features * self.weights).sum(axis=1).clip(-30, 30) / 5))
        return np.column_stack([1 - share, share])


def without_repeated_features(events):
    """The release counted a vertex's unchanged features again, which was a fault."""
    seen = []
    for event in events:
        if "vertex" in event and event.get("features"):
            if (described := (event["vertex"], event["features"])) in seen:
                continue
            seen.append(described)
        yield event


def with_keys_of_its_own(events):
    """What now means something under other options: more types than fit, any role, and any time."""
    rng = random.Random(0)
    for event in events:
        event = event | {"time": rng.choice((0, -5e9, 1.7e9, 1.7e12, "9999-01-01", None))}
        event |= (
            {"role": rng.choice(("sender", "é", "", 5, None, ["x"], {"y": 1}))} if rng.random() < 0.7 else {}
        )
        event |= (
            {"vertex": f"{event['vertex']}:x"}
            if "vertex" in event
            else {"edge": [f"{v}:x" for v in event["edge"]]}
        )
        yield event
        if "id" in event and "role" in event:
            yield event | {"role": "another"}


def outcome(case, size=10**6, hook=None):
    (options, vertices), refused = CASES[case], []
    engine = Engine(**{"retrain_every": 100, "retrain_window": 150, "retrain_hook": hook} | options)
    engine._runtime.machine.graph.columns.evicts = False  # as in a journal of that release
    events, answers = list(without_repeated_features(all_events(len(case), 2500, vertices))), []
    events = list(with_keys_of_its_own(events)) if "of its own" in case else events
    for start in range(0, len(events), size):
        answers += engine.apply(events[start : start + size], lambda _, error: refused.append(str(error)))
    facts = sorted(json.dumps(fact.to_dict(), sort_keys=True) for fact in engine.facts())
    found = {
        "answers": [answer.to_dict() for answer in answers],
        "refused": [
            cause.replace("numeric features", "features, where each category counts as one")
            for cause in refused
        ],
        "summary": engine.summary(),
        "digests": hashlib.sha256(engine.state()["duplicates"]["digests"]).hexdigest(),
        "facts": hashlib.sha256("".join(facts).encode()).hexdigest(),
    }
    return json.loads(json.dumps(found), parse_float=lambda text: round(float(text), 7))


if __name__ == "__main__":
    RECORDED.write_bytes(gzip.compress(json.dumps({case: outcome(case) for case in CASES}).encode(), mtime=0))
