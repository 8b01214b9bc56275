"""What a payload's bytes come to, however deep, long or cut, and whoever asks."""

import inspect
import json
import sys

import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sapflow.events import Event
from sapflow.events.parsing import numbering
from sapflow_protocols.formats.events import MAX_EVENT_BYTES
from sapflow_protocols.formats.nesting import pruned_json, pruned_record
from sapflow_protocols.formats.payloads import split_payload
from tests.protocols.formats.awkward import FORMS, NAN, in_form, nested, numbered
from tests.protocols.formats.test_logs import EVENTS, MAPS, PACKED, TEXT, cause_of

WORDS = st.text('[]{}"\\,:aé', max_size=5)
VALUES = st.recursive(
    WORDS | st.integers(-200, 200) | st.floats(-1, 1),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
)


def decoded(payload):
    return split_payload(payload).decoded()


def plainly_pruned(value, depth, stub):
    if not isinstance(value, list | dict):
        return value
    if not depth:
        return stub(value)
    if isinstance(value, list):
        return [plainly_pruned(item, depth - 1, stub) for item in value]
    return {key: plainly_pruned(item, depth - 1, stub) for key, item in value.items()}


@given(VALUES, st.integers(1, 3))
def test_pruning_agrees_with_its_plain_twin(value, depth):
    text, record = json.dumps(value, ensure_ascii=False).encode(), msgpack.packb(value)
    assert json.loads(pruned_json(text, depth)) == plainly_pruned(value, depth, lambda cut: type(cut)())
    assert msgpack.unpackb(pruned_record(record, depth)) == plainly_pruned(value, depth, lambda cut: False)


def test_every_form_of_payload():
    windows = TEXT.replace("\n", "\r\n \r\n").encode("utf-8-sig")
    for payload in (windows, PACKED, msgpack.packb(MAPS), json.dumps(MAPS, indent=1).encode()):
        assert decoded(payload).items == EVENTS
    assert decoded(json.dumps(MAPS[0], indent=1).encode()).items == EVENTS[:1]


@given(
    st.sampled_from([TEXT.encode(), PACKED, json.dumps(MAPS).encode(), msgpack.packb(MAPS)]),
    st.integers(0, 300),
    st.binary(max_size=9),
)
def test_decoding_never_raises(payload, at, noise):
    parts = split_payload(payload[:at] + noise + payload[at + 1 :])
    assert parts.cut or len(parts.decoded().items) == len(parts.decoded().lines) > 0


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("offset", [3, None, "far"])
def test_an_offset_with_a_seq_or_no_producer_is_a_key_of_the_users_own(form, offset):
    events = [numbered(1, offset=offset), {"op": "erase", "vertex": 1, "offset": offset}]
    assert [(item.offset, item.ignored) for item in decoded(in_form(form, events)).items] == [
        (None, ("offset",))
    ] * 2


def with_little_stack(work):
    def descend(frames):
        return descend(frames - 1) if frames else work()

    return descend(sys.getrecursionlimit() - len(inspect.stack(0)) - 300)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("depth", [33, 64, 65, 500, 963, 970, 978, 1025, 20_000])
def test_depth_costs_an_event_neither_its_number_nor_its_neighbours(form, depth):
    payload = in_form(form, [numbered(1, meta=nested(depth)), numbered(2, mine=nested(depth)), numbered(3)])
    for items in (decoded(payload).items, with_little_stack(lambda: decoded(payload).items)):
        assert [numbering(item)[1] for item in items] == [1, 2, 3]
        assert "nested more than 32" in cause_of(items[0])
        assert [item.ignored for item in items[1:]] == [("mine",), ()]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "meta",
    [
        "x" * MAX_EVENT_BYTES,
        [[0.5] * 300_000],
        nested(MAX_EVENT_BYTES + 1),
        (b'"\xff"', b"\xa1\xff"),
        (b"9" * 5000, b"\xd4\xff\x00"),
        (b'"\t"', b"\x81\x80\x01"),
    ],
    ids=["long", "wide", "long and deep", "not UTF-8", "a bad number", "a bad character or key"],
)
def test_an_event_that_cannot_be_read_still_shows_its_number(form, meta):
    items = decoded(in_form(form, [numbered(1, meta=meta), numbered(2, meta=NAN), numbered(3)])).items
    assert [(numbering(item)[1], isinstance(item, Event)) for item in items] == [
        (1, False),
        (2, False),
        (3, True),
    ]


def test_a_long_event_over_several_lines_is_one_event():
    payload = json.dumps(numbered(1, meta="x" * MAX_EVENT_BYTES), indent=1).encode()
    (item,) = decoded(payload).items
    assert ("longer than" in cause_of(item), numbering(item)) == (True, ("p", 1, None))


def test_a_line_that_is_cut_keeps_its_number_for_the_whole_one():
    (item,) = decoded(b'{"producer":"p","seq":1,"op":"erase","vertex":"a').items
    assert numbering(item) == (None, None, None)


@pytest.mark.parametrize(
    "payload",
    [msgpack.packb(MAPS[:20]), json.dumps(MAPS[:5]).encode(), json.dumps(MAPS[:5], indent=1).encode()],
    ids=["msgpack", "json", "json over lines"],
)
def test_an_array_that_is_cut_at_any_byte_says_so(payload):
    assert all(split_payload(payload[:size]).cut for size in range(1, len(payload)))
    assert not split_payload(payload).cut


def test_records_in_a_row_say_so_unless_they_are_cut_between_two():
    record = msgpack.packb(MAPS[0])
    whole = [size for size in range(1, 3 * len(record)) if not split_payload((3 * record)[:size]).cut]
    assert whole == [len(record), 2 * len(record)]
