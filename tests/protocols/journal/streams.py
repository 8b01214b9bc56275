"""A seeded stream of every kind of event, and what it means for two runs of it to agree."""

import math
import random

from sapflow_protocols.journal.applying import apply_batch, decode_message

_TIMINGS = {"seconds"}


def mixed_events(count, seed=0, vertices=60):
    """Decimal weights, late labels, features, signs and erasures."""
    rng = random.Random(seed)

    def vertex():
        return f"v{rng.randrange(vertices)}"

    def event():
        a, b = vertex(), vertex()
        kind, good = int(a[1:]) % 3, (int(b[1:]) % 4 > 0) == (rng.random() < 0.9)
        choices = {
            25: {"op": "link", "edge": [a, b], "weight": rng.choice((0.1, 0.2, 0.3, 0.7, 2.5))},
            15: {"op": "update", "vertex": a, "label": ("x", "y", 7)[kind if rng.random() < 0.9 else 0]},
            14: {"op": "predict", "vertex": a, "fresh": rng.random() < 0.1},
            12: {"op": "delete", "vertex": a},
            13: {"op": "update", "edge": [a, b], "label": 1 if good else -1},
            8: {"op": "predict", "edge": [a, b]},
            6: {"op": "unlink", "edge": [a, b]},
            4: {"op": "describe", "vertex": a, "features": {"age": kind + rng.random(), "land": "NL"}},
            2: {"op": "delete", "edge": [a, b]},
            0.3: {"op": "erase", "vertex": a},
        }
        return rng.choices(list(choices.values()), list(choices))[0]

    return [event() for _ in range(count)]


def assert_same(found, expected, place="", ignoring=()):
    """Counts and labels are equal, and other numbers within 1e-6."""
    if isinstance(expected, dict):
        assert found.keys() - _TIMINGS == expected.keys() - _TIMINGS, place
        for key in expected.keys() - _TIMINGS - set(ignoring):
            assert_same(found[key], expected[key], f"{place}/{key}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), place
        for index, pair in enumerate(zip(found, expected, strict=True)):
            assert_same(*pair, f"{place}/{index}")
    elif isinstance(expected, float):
        assert math.isclose(found, expected, abs_tol=1e-6), (place, found, expected)
    else:
        assert (type(found), found) == (type(expected), expected), place


def apply_message(engine, message, answers=None):
    return apply_batch(engine, decode_message(message), ([] if answers is None else answers).extend)


def as_dicts(answers):
    return [answer.to_dict() for answer in answers]


def facts_of(engine):
    facts = [event.to_dict() for event in engine.facts()]
    return sorted(repr(f | {"edge": sorted(f["edge"])} if f["op"] == "link" else f) for f in facts)


def assert_same_engines(found, expected, vertices=60, ignoring=()):
    """They hold the same facts and scores, and answer alike from here on. Both are changed."""
    assert facts_of(found) == facts_of(expected)
    assert_same(found.summary(), expected.summary(), ignoring=ignoring)
    more = mixed_events(300, seed=99, vertices=vertices)
    assert_same(as_dicts(found.apply(more)), as_dicts(expected.apply(more)))
    assert_same(found.summary(), expected.summary(), ignoring=ignoring)
