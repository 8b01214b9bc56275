"""Events and answers as JSON or MessagePack.

Decoding never raises, and depends on the bytes alone. It gives an item for `Engine.apply` to take or
refuse: an event, or else the decoded value, or else an `EventError` that says why the bytes could not be
read. Where that event's number can still be made out, the error carries it, so that it is used up.
"""

import contextlib
import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypedDict

import msgpack
import msgspec

from sapflow.events import (
    Close,
    Delete,
    Describe,
    Erase,
    Event,
    Link,
    Predict,
    Row,
    Tick,
    Unlink,
    Update,
    UseModel,
    Watch,
    parse,
)
from sapflow.events.answers import Prediction
from sapflow.events.errors import EventError, Unreadable, brief
from sapflow.events.parsing import numbering
from sapflow.events.values import MAX_NESTING
from sapflow_protocols.formats.nesting import ARRAYS, MAPS, Cursor, pruned_json, pruned_record

MAX_EVENT_BYTES = 1 << 20
MAX_NUMBERED_BYTES = 8 << 20  # of a longer event, not even the number is read
READ_DEPTH = 2 * MAX_NESTING  # what lies deeper is in a key that is ignored, or is refused anyway
TOO_LONG = f"the event is longer than {MAX_EVENT_BYTES} bytes"
TOO_DEEP = f"the event is nested more than {MAX_NESTING} deep"
CUT_RECORD = "the MessagePack record is cut short"
_SHORT = 200  # so few bytes cannot nest deep enough to trouble a decoder
_MAYBE_NAN = re.compile(rb"\xcb[\x7f\xff][\xf0-\xff]|\xca[\x7f\xff][\x80-\xff]")  # in MessagePack
NOT_DECODED = ValueError, TypeError, OverflowError, msgspec.DecodeError

_AnyEvent = (
    Link | Unlink | Update | Delete | Close | Predict | Describe | Erase | Tick | Watch | Row | UseModel
)
_from_json = msgspec.json.Decoder(_AnyEvent).decode
_from_msgpack = msgspec.msgpack.Decoder(_AnyEvent).decode
_to_json, _to_msgpack = msgspec.json.Encoder(), msgspec.msgpack.Encoder()


class _Numbers(TypedDict, total=False):
    producer: Any
    seq: Any
    offset: Any


class Decoded(NamedTuple):
    """Items, each with its line; in MessagePack and in a JSON array, its position from 1.

    `texts` are the items' own bytes, where those are kept for a rejection to show.
    """

    items: list[Any]
    lines: Sequence[int]
    is_msgpack: bool = False
    texts: Sequence[bytes] = ()


def is_msgpack(start: bytes) -> bool:
    return bool(start) and (start[0] in MAPS or start[0] in ARRAYS)


def without_blanks(lines: list[bytes], first: int = 1) -> tuple[list[bytes], Sequence[int]]:
    """The other lines, and their numbers."""
    if all(map(bytes.strip, lines)):
        return lines, range(first, first + len(lines))
    return list(filter(bytes.strip, lines)), [n for n, line in enumerate(lines, first) if line.strip()]


def decode_lines(lines: list[bytes], first: int = 1) -> Decoded:
    lines, numbers = without_blanks(lines, first)
    return Decoded([decode_json(line) for line in lines], numbers)


def decode_json(line: bytes) -> Any:
    text = line
    if len(line) > _SHORT:
        if len(line) > MAX_EVENT_BYTES:
            return _unreadable_json(line, TOO_LONG)
        text = pruned_json(line, READ_DEPTH)
    try:
        event = _from_json(text)
        if not event.ignored:
            return event
    except NOT_DECODED:
        pass
    if isinstance(value := json_value(text), EventError):
        return _unreadable_json(line, str(value) if text == line else TOO_DEEP)
    return _parsed(value)


def json_value(text: bytes) -> Any:
    """The standard decoder is slower, but reads NaN, so that the refusal can name its field."""
    try:
        return json.loads(text.decode("utf-8-sig"))
    except json.JSONDecodeError as error:
        if error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated"):
            return EventError("the JSON is cut short")
        return EventError(f"not JSON at column {error.colno}: {error.msg[0].lower()}{error.msg[1:]}")
    except UnicodeDecodeError as error:
        return EventError(f"byte {error.start + 1} is not UTF-8")
    except ValueError:
        return EventError("a number has too many digits")


def json_outline(text: bytes, depth: int) -> Any:
    """The value down to this depth, whatever its strings and numbers hold; or None if it is not JSON."""
    with contextlib.suppress(ValueError):
        characters = pruned_json(text, depth).decode("utf-8-sig", "surrogateescape")
        return json.loads(characters, strict=False, parse_int=lambda n: int(n) if len(n) < 600 else False)
    return None


def _unreadable_json(line: bytes, cause: str) -> EventError:
    is_numbered = len(line) <= MAX_NUMBERED_BYTES and b'"producer"' in line
    depth = 1 if len(line) > MAX_EVENT_BYTES else READ_DEPTH  # a long one would take too much memory
    return Unreadable(cause, numbering(json_outline(line, depth) if is_numbered else None))


def unless_nan(value: Any) -> Any:
    """In Python NaN is an absent feature. Sent, it is refused, as journals that hold one recorded it."""
    features = value.get("features") if isinstance(value, dict) and value.get("op") == "describe" else None
    if isinstance(features, dict):
        for name, item in features.items():
            if item != item:
                cause = f"feature {brief(name)} must be finite, not nan: send null for an absent one"
                return Unreadable(cause, numbering(value))
    return value


def _parsed(value: Any) -> Any:
    value = unless_nan(value)
    try:
        return parse(value)
    except EventError:
        return value


def decode_record(record: bytes) -> Any:
    """`record` is one whole MessagePack value."""
    if len(record) > _SHORT:
        if len(record) > MAX_EVENT_BYTES:
            return _unreadable_record(record, TOO_LONG)
        record = pruned_record(record, READ_DEPTH)
    try:
        event = _from_msgpack(record)
        if not event.ignored and not (type(event) is Describe and _MAYBE_NAN.search(record)):
            return event
    except NOT_DECODED:
        pass
    try:
        return _parsed(msgspec.msgpack.decode(record))
    except NOT_DECODED as error:
        return _unreadable_record(record, f"not a MessagePack event: {error}")


def _unreadable_record(record: bytes, cause: str) -> EventError:
    outline = None
    if len(record) <= MAX_NUMBERED_BYTES and record[0] in MAPS and b"producer" in record:
        with contextlib.suppress(*NOT_DECODED):
            outline = msgspec.msgpack.decode(pruned_record(record, 1), type=_Numbers)
    return Unreadable(cause, numbering(outline))


def split_records(data: bytes, most: int = sys.maxsize) -> tuple[list[bytes], str | None]:
    """The whole MessagePack values that `data` starts with, and why the rest cannot be read, if it cannot."""
    cursor, records, left = Cursor(data), list[bytes](), len(data)
    try:
        while left and len(records) < most:
            records.append(record := cursor.take())
            left -= len(record)
    except msgpack.OutOfData:
        return records, CUT_RECORD
    except ValueError:
        return records, "not MessagePack; nothing after it can be read"
    return records, None


def decode_records(records: list[bytes], problem: str | None, first: int = 1) -> Decoded:
    """`problem` is that of `split_records`, and comes as one more item."""
    items = [decode_record(record) for record in records] + ([EventError(problem)] if problem else [])
    return Decoded(items, range(first, first + len(items)), True)


def encode_maps(maps: Iterable[Any], as_msgpack: bool = False) -> bytes:
    """JSON Lines, or MessagePack maps one after another."""
    return b"".join(map(_to_msgpack.encode, maps)) if as_msgpack else _to_json.encode_lines(maps)


def encode_answers(answers: Iterable[Prediction], as_msgpack: bool = False) -> bytes:
    return encode_maps([answer.to_dict() for answer in answers], as_msgpack)


def encode_events(events: Iterable[Event], as_msgpack: bool = False) -> bytes:
    return encode_maps([event.to_encode() for event in events], as_msgpack)
