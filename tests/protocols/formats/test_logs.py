import bz2
import gzip
import json
import lzma
import tracemalloc

import msgpack
import pytest

from sapflow import EventError
from sapflow.events import Event, parse
from sapflow.events.parsing import numbering
from sapflow_protocols.errors import InputError
from sapflow_protocols.formats import logs
from sapflow_protocols.formats.events import MAX_EVENT_BYTES, MAX_NUMBERED_BYTES
from tests.engine.streams import random_events
from tests.protocols.files.views import zipped

MAPS = [*random_events(0, 60, 9), {"op": "erase", "vertex": "Zoë", "time": "2024-01-01", "ignored": [1]}]
EVENTS = [parse(event) for event in MAPS]
TEXT = "".join(json.dumps(event, ensure_ascii=False) + "\n" for event in MAPS)
PACKED = b"".join(map(msgpack.packb, MAPS))
FORMS = {
    "plain": TEXT.encode(),
    "no last newline": TEXT.rstrip().encode(),
    "windows": TEXT.replace("\n", "\r\n \r\n").encode("utf-8-sig"),
    "old mac": TEXT.replace("\n", "\r").encode(),
    "powershell": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "gzip": gzip.compress(TEXT.encode()),
    "joined gzip": gzip.compress(TEXT.encode()[:99]) + gzip.compress(TEXT.encode()[99:]) + bytes(9),
    "utf-32": TEXT.encode("utf-32"),
    "bzip2": bz2.compress(TEXT.encode("utf-16")),
    "xz": lzma.compress(TEXT.encode()),
    "zip": zipped(log=TEXT),
    "msgpack": PACKED,
    "gzip msgpack": gzip.compress(PACKED),
}


def read(tmp_path, content):
    (tmp_path / "log").write_bytes(content)
    return [
        pair
        for batch in logs.read_log(tmp_path / "log")
        for pair in zip(batch.lines, batch.items, strict=True)
    ]


def cause_of(item):
    with pytest.raises(EventError) as caught:
        parse(item)
    return str(caught.value)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("chunk", [1, 7, 1 << 18])
def test_every_form_gives_the_same_events_however_it_arrives(tmp_path, monkeypatch, form, chunk):
    monkeypatch.setattr(logs, "_CHUNK", chunk)
    step = 2 if form == "windows" else 1
    assert read(tmp_path, FORMS[form]) == list(zip(range(1, 999, step), EVENTS, strict=False))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"op":"link","edge":["a"', "cut short"),
        (b'{"op":"link","edge":["a","b"],"weight":NaN}', "weight must be"),
        (b'{"op":"link","edge":["a","b"],"weight":1e999}', "weight must be"),
        (b'{"op":"erase","vertex":"\xff"}', "not UTF-8"),
        (b'{"op":"erase","vertex":' + b"9" * 5000 + b"}", "digits"),
        (b"hello", "not JSON at column 1"),
        (b"[1]", "must be an object"),
        (b'{"op":"erase","vertex":"a","meta":' + b"[" * 100_000, "nested"),
        (b'{"op":"erase","vertex":"' + b"a" * 3 * MAX_EVENT_BYTES + b'"}', "longer than"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_is_named_and_the_rest_is_read(tmp_path, line, cause):
    good = b'{"op":"erase","vertex":"a"}\n'
    before, (number, bad), after = read(tmp_path, good + b"\n" + line + b"\n" + good)
    assert (before[0], number, after[0], before[1]) == (1, 3, 4, after[1])
    assert cause in cause_of(bad)


@pytest.mark.parametrize("form", ["gzip", "msgpack", "gzip msgpack"])
def test_a_file_that_is_cut_short_gives_what_it_has_and_says_so(tmp_path, form):
    *whole, (number, last) = read(tmp_path, FORMS[form][:-30])
    assert [event for _, event in whole] == EVENTS[: number - 1] != []
    assert "cut short" in cause_of(last)


def test_a_bad_record_does_not_hide_the_next(tmp_path):
    items = read(
        tmp_path, b"\x81\xa2op\xa1\xff" + b"\x81\x80\x01" + msgpack.packb(MAPS[0]) + b"\xc1" + PACKED
    )
    assert [isinstance(item, Event) for _, item in items] == [False, False, True, False]
    assert "nothing after it can be read" in cause_of(items[-1][1])


def test_an_endless_line_takes_bounded_memory(tmp_path):
    (tmp_path / "log").write_bytes(gzip.compress(b"{" + b"a" * 40 * MAX_EVENT_BYTES, 1))
    tracemalloc.start()
    items = [item for batch in logs.read_log(tmp_path / "log") for item in batch.items]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert ("longer than" in cause_of(*items), peak < MAX_NUMBERED_BYTES + 4 * MAX_EVENT_BYTES) == (
        True,
        True,
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a,b\n" * 99, "--graph"),
        (b"PAR1\x15\x04\x00\x00", "binary"),
        *((json.dumps(MAPS, indent=indent).encode(), "JSON array") for indent in (None, 1)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_kind_of_file_is_refused_in_one_line(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, content)


@pytest.mark.parametrize("name", ["log.jsonl", "log.jsonl.gz", "log.msgpack", "log.msgpack.gz"])
def test_a_written_log_reads_back(tmp_path, name):
    assert logs.write_log(tmp_path / name, EVENTS) == len(EVENTS)
    assert [event for _, event in read(tmp_path, (tmp_path / name).read_bytes())] == EVENTS


@pytest.mark.parametrize("pack", [msgpack.packb, lambda event: json.dumps(event).encode() + b"\n"])
def test_an_event_that_is_too_long_keeps_its_number_up_to_a_limit(tmp_path, pack):
    sizes = 3 * MAX_EVENT_BYTES, MAX_NUMBERED_BYTES, 1
    events = [{"op": "erase", "vertex": "v" * size, "producer": "p", "seq": 4} for size in sizes]
    items = read(tmp_path, b"".join(map(pack, events)))
    assert [(line, numbering(item)[1]) for line, item in items] == [(1, 4), (2, None), (3, 4)]


@pytest.mark.parametrize("pack", [msgpack.packb, lambda event: json.dumps(event).encode() + b"\n"])
def test_a_feature_that_is_sent_as_nan_is_refused_and_keeps_its_number(tmp_path, pack):
    event = {"op": "describe", "vertex": "a", "features": {"age": float("nan")}, "producer": "p", "seq": 4}
    [(_, item)] = read(tmp_path, pack(event))
    assert ("'age'" in cause_of(item), numbering(item)[1]) == (True, 4)
