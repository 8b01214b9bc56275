"""A state opens at any point of streams that empty, refill and erase, and goes on unchanged."""

import random

import pytest

from sapflow import Engine
from sapflow_protocols.journal import codec
from tests.engine import payments
from tests.engine.retention.twins import DAY, START, timed_events
from tests.engine.streams import assert_close

CHOICES = [
    [{"typed": True}, {"typed": True}, {}],
    [{"keep_links": "6d", "keep_labels": "9d"}] * 3 + [{"keep_links": "6d"}, {"keep_labels": "4d"}, {}],
    [{"assume": "ok", "assume_after": "2d"}, {}],
    [{}] * 5 + [{"model": "dprop"}, {"model": "vote"}],
    [{"retrain_every": 40}, {"retrain_every": 40, "retrain_window": 60}, {"retrain_every": 0}],
    [{"sum_links": True, "undirected": True}, {"max_waiting": 9}, {"max_classes": 3}, {}],
]


def reopened(engine):
    return Engine.from_state(codec.unpack(codec.pack(engine.state())))


def tide(seed, number):
    """Some hundreds of events, long after the last ones. Labels may come sorted, or be corrected."""
    rng = random.Random(seed)
    events = timed_events(seed, 350, rng.choice((20, 200)), erase=1, tick=0)
    events = [
        event | {"time": event["time"] + number * 200 * DAY} if "time" in event else event for event in events
    ]
    rows = [f"row:{n}" for n in range(rng.choice((0, 90)))]
    for start in range(0, len(rows), 30):
        for n, row in enumerate(rows[start : start + 30]):
            events.append({"op": "link", "edge": [row, f"card:{n % 7}"]})
            events.append({"op": "update", "vertex": row, "label": "ok" if n < 15 else "bad"})
    return events + [{"op": "update", "vertex": row, "label": "ok"} for row in rows[::2]]


@pytest.mark.parametrize("seed", range(24))
def test_a_reopened_engine_is_the_same(seed):
    rng = random.Random(seed)
    options = {key: value for choices in CHOICES for key, value in rng.choice(choices).items()}
    whole, engine = (Engine(trees=2, **options) for _ in range(2))

    def apply(events):
        nonlocal engine
        found, expected = ([answer.to_dict() for answer in each.apply(events)] for each in (engine, whole))
        assert_close(found, expected)
        engine = reopened(engine)
        assert_close(engine.summary(), whole.summary())

    apply([{"op": "watch", "label": "bad", "above": 0.4}] * (seed % 2))
    for number in range(3):
        events = tide(10 * seed + number, number)
        for start in range(0, len(events), size := rng.randrange(90, 200)):
            apply(events[start : start + size])
        if rng.random() < 0.6:
            apply([{"op": "tick", "time": START + (number + 1) * 200 * DAY}])
        if rng.random() < 0.6:
            apply([{"op": "erase", "vertex": vertex} for vertex in whole.vertices()])
    assert sorted(map(repr, engine.facts())) == sorted(map(repr, whole.facts()))
    assert_close(engine.alerts(), whole.alerts())


def test_an_engine_whose_every_vertex_has_expired_opens_and_fills_again():
    engine = Engine(typed=True, **payments.WINDOWS)
    engine.apply(payments.events(0, 600))
    engine.tick(engine.summary()["clock"] + 45 * DAY)
    again = reopened(engine)
    assert (again.vertices(), again.summary()) == ([], engine.summary())
    more = [event | {"time": event["time"] + 45 * DAY} for event in payments.events(600, 1000)]
    assert_close(*([answer.to_dict() for answer in each.apply(more)] for each in (again, engine)))
