import numpy as np
import pytest

from sapflow import Engine, EventError
from sapflow.events import parse


def nested(depth):
    return [nested(depth - 1)] if depth else 0


BAD = [
    ([1, 2], "must be an object"),
    ({}, 'no "op"'),
    ({"op": "jump"}, "unknown op 'jump'"),
    ({"op": "link"}, 'needs the field "edge"'),
    ({"op": "link", "edge": "ab"}, "list of two"),
    ({"op": "link", "edge": ["a", "b", "c"]}, "list of two"),
    ({"op": "link", "edge": ["a", None]}, "second vertex"),
    *(
        ({"op": "link", "edge": ["a", "b"], "weight": weight}, "weight must be")
        for weight in (0, -1, float("nan"), float("inf"), 2e12, "2", True, None)
    ),
    ({"op": "link", "edge": ["a", "b"], "wieght": 2}, 'did you mean "weight"'),
    ({"op": "link", "edge": ["a", "b"], "Weight": 2}, 'did you mean "weight"'),
    ({"op": "update", "vertex": "a"}, 'needs the field "label"'),
    ({"op": "update", "vertex": "a", "label": None}, "send a delete"),
    ({"op": "update", "vertex": "a", "label": 0.5}, "label must be text or an integer"),
    ({"op": "update", "vertex": "a", "edge": ["a", "b"], "label": 1}, "not both"),
    ({"op": "update", "edge": ["a", "b"], "label": 0}, "non-zero"),
    ({"op": "update", "edge": ["a", "b"], "label": "good"}, "non-zero"),
    ({"op": "predict"}, "needs a vertex or an edge"),
    ({"op": "predict", "vertex": ""}, "vertex is empty"),
    ({"op": "predict", "vertex": True}, "text or an integer"),
    ({"op": "predict", "vertex": "x" * 1025}, "longer than 1024"),
    ({"op": "predict", "vertex": "\ud800"}, "not valid Unicode"),
    ({"op": "predict", "vertex": "a", "record": "no"}, "record must be true or false"),
    ({"op": "predict", "vertex": "a", "time": "soon"}, "time must be"),
    ({"op": "predict", "vertex": "a", "seq": 1}, "producer and seq"),
    ({"op": "predict", "vertex": "a", "producer": "p", "seq": 0}, "seq must be"),
    ({"op": "predict", "vertex": "a", "meta": nested(40)}, "nested more than 32"),
    ({"op": "describe", "vertex": "a", "features": {"age": float("inf")}}, "'age'"),
    ({"op": "describe", "vertex": "a", "features": {"tags": ["x"]}}, "'tags'"),
]


@pytest.mark.parametrize(("event", "cause"), BAD, ids=[cause for _, cause in BAD])
def test_a_bad_event_names_its_cause_and_changes_nothing(event, cause):
    engine = Engine("vote")
    before = engine.summary()
    with pytest.raises(EventError, match=cause):
        engine.apply([event])
    assert engine.summary() == before


def test_other_keys_are_ignored_and_counted():
    engine = Engine("vote")
    engine.apply([{"op": "link", "edge": [1, 2], "weight": 2, "weights": 3, "ip": "x", "colour": "red"}])
    assert engine.summary()["ignored_keys"] == 3


@pytest.mark.parametrize("time", [1_700_000_000, "2023-11-14T22:13:20Z", "2023-11-14 23:13:20+01:00"])
def test_times_are_read_as_unix_seconds(time):
    assert parse({"op": "erase", "vertex": "a", "time": time}).time == 1_700_000_000


def test_an_event_survives_its_plain_form():
    event = parse({"op": "describe", "edge": [1, "b"], "features": {"a": 1.5}, "id": 4, "meta": [1], "x": 2})
    assert parse(event.to_dict()) == event


def test_numpy_scalars_become_plain_values():
    engine = Engine("vote", trees=np.int64(2))
    engine.link(np.int32(1), np.str_("b"), np.float32(0.5))
    engine.update(np.float64(1.0), np.bool_(True))
    answer = engine.predict(np.str_("b"), record=np.bool_(False))
    assert (type(answer.vertex), answer.label, answer.basis) == (str, True, "evidence")
