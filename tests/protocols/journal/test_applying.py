import msgspec
import pytest

from sapflow import Engine
from sapflow_protocols.journal.applying import apply_batch, decode_message
from sapflow_protocols.journal.records import Refused
from tests.protocols.journal.streams import apply_message
from tests.protocols.live.parts import json_lines


def numbered(*numbers, producer="p"):
    return [{"op": "update", "vertex": n, "label": "x", "producer": producer, "seq": n} for n in numbers]


def test_events_past_a_gap_are_reported_and_left_for_their_producer():
    engine = Engine("vote")
    others = [*numbered(1, producer=7), {"op": "predict", "vertex": 3}]
    result = apply_message(engine, json_lines(numbered(1, 3, 4) + others), answers := [])
    (gap,) = result.rejected
    assert "gap" in gap.pop("cause")
    assert gap == {"line": 2, "producer": "p", "seq": 3, "expected": 2, "events": 2}
    assert result.confirmed == [{"producer": "p", "seq": 1}, {"producer": 7, "seq": 1}]
    assert answers[0].basis == "prior"
    result = apply_message(engine, json_lines(numbered(1, 2, 3, 4)))
    assert (result.rejected, result.confirmed) == ([], [{"producer": "p", "seq": 4}])
    assert [engine.summary()[key] for key in ("events", "duplicates", "rejected")] == [6, 1, 0]


def test_a_bad_or_unrecorded_event_uses_up_its_number():
    events = [
        {"op": "link"},
        {"op": "predict", "vertex": 1, "record": False},
        {"op": "update", "edge": [1, 2], "label": 0},
    ]
    message = json_lines(event | {"producer": "p", "seq": n} for n, event in enumerate(events, 1))
    engine = Engine("vote")
    for _ in range(2):
        result = apply_message(engine, message)
        assert result.confirmed == [{"producer": "p", "seq": 3}]
        assert engine.summary()["rejected"] == 2


def test_offsets_start_anywhere_and_may_skip():
    def at(*offsets):
        return [{"op": "update", "vertex": n, "label": "x", "producer": "log", "offset": n} for n in offsets]

    engine, bad = Engine("vote"), {"op": "link", "producer": "log", "offset": 950}
    result = apply_message(engine, json_lines([*at(900, 907, 903, 907), bad, *numbered(1, producer="log")]))
    assert [(r["line"], r["offset"]) for r in result.rejected] == [(5, 950)]
    assert result.confirmed == [{"producer": "log", "offset": 950}, {"producer": "log", "seq": 1}]
    assert (sorted(engine.labels()), engine.summary()["duplicates"]) == ([1, 900, 907], 2)


def test_many_answers_come_in_parts_and_rejections_keep_their_lines():
    events = [{"op": "predict", "vertex": n} if n % 400 else {"op": "bad"} for n in range(1, 1700)]
    parts, batch = [], decode_message(json_lines(numbered(5) + events))
    result = apply_batch(Engine("vote"), batch, parts.append)
    assert [answer.vertex for part in parts for answer in part] == [n for n in range(1, 1700) if n % 400]
    assert max(map(len, parts)) <= 500
    assert [rejection["line"] for rejection in result.rejected] == [1, 401, 801, 1201, 1601]


def test_a_rejection_has_its_line_its_cause_and_the_event():
    message = b'{"op":"link","edge":["a","b"]}\n\nnot json\n{"op":"link","id":5}\n'
    garbled, lacking = apply_message(Engine("vote"), message).rejected
    assert (garbled["line"], garbled["event"]) == (3, "not json")
    assert lacking == {"line": 4, "cause": 'link needs the field "edge"', "event": {"op": "link", "id": 5}}


@pytest.mark.parametrize(
    "message",
    [
        b"\xff\xfe\x00",
        b"[" * 10_000,
        b'{"op":"link","edge":["a","b"],"weight":NaN}',
        b'{"op":"\\ud800","\\ud800":1}',
        b'{"op":"link","edge":[' + b"9" * 5000 + b"]}",
        b'{"op":"x","pad":"' + b"x" * 100_000 + b'"}',
        b"\x81\x01\xc4\x01\xff",
        b"\x81\xa2op\xd4\x01\x00",
        b"\x82\xa2op",
        b"\x81\xa1k" + b"\x91" * 5000 + b"\x01",
        Refused("too large"),
    ],
    ids=lambda message: repr(message)[:30],
)
def test_any_bad_message_gives_a_small_rejection_that_can_be_sent(message):
    engine = Engine("vote")
    rejected = apply_message(engine, message).rejected
    assert len(rejected) == engine.summary()["rejected"] == 1
    assert len(msgspec.json.encode(rejected)) < 1000
    assert msgspec.msgpack.encode(rejected)
