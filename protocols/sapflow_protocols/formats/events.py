"""Events and answers as JSON or MessagePack.

Decoding never raises. It gives an item for `Engine.apply` to take or refuse: an event, or else the
decoded value, or else an `EventError` that says why the bytes could not be read.
"""

import codecs
import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import msgpack
import msgspec

from sapflow.events import Delete, Describe, Erase, Event, Link, Predict, Unlink, Update, parse
from sapflow.events.answers import Prediction
from sapflow.events.errors import EventError
from sapflow.events.values import MAX_NESTING

MAX_EVENT_BYTES = 1 << 20
TOO_LONG = f"the event is longer than {MAX_EVENT_BYTES} bytes"
_TOO_DEEP = f"the event is nested more than {MAX_NESTING} deep"
_MAPS_AND_ARRAYS = frozenset((*range(0x80, 0xA0), *range(0xDC, 0xE0)))
_ARRAYS = frozenset((*range(0x90, 0xA0), 0xDC, 0xDD))

_AnyEvent = Link | Unlink | Update | Delete | Predict | Describe | Erase
_from_json = msgspec.json.Decoder(_AnyEvent).decode
_from_msgpack = msgspec.msgpack.Decoder(_AnyEvent).decode
_to_json, _to_msgpack = msgspec.json.Encoder(), msgspec.msgpack.Encoder()


class Decoded(NamedTuple):
    """Items, each with its line; in MessagePack and in a JSON array, its position from 1."""

    items: list[Any]
    lines: Sequence[int]
    is_msgpack: bool = False


def is_msgpack(start: bytes) -> bool:
    return bool(start) and start[0] in _MAPS_AND_ARRAYS


def decode_lines(lines: list[bytes], first: int = 1) -> Decoded:
    """Decode JSON Lines, and pass over the blank ones."""
    numbers: Sequence[int] = range(first, first + len(lines))
    if not all(map(bytes.strip, lines)):
        numbers = [number for number, line in zip(numbers, lines, strict=True) if line.strip()]
        lines = [line for line in lines if line.strip()]
    return Decoded([decode_json(line) for line in lines], numbers)


def decode_json(line: bytes) -> Any:
    if len(line) > MAX_EVENT_BYTES:
        return EventError(TOO_LONG)
    try:
        event = _from_json(line)
        if not event.ignored:
            return event
    except (ValueError, RecursionError, msgspec.DecodeError):
        pass
    return _parsed(_json_value(line))


def _json_value(text: bytes) -> Any:
    """The standard decoder is slower, but reads NaN, so that the refusal can name its field."""
    try:
        return json.loads(text.decode("utf-8-sig"))
    except json.JSONDecodeError as error:
        if error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated"):
            return EventError("the JSON is cut short")
        return EventError(f"not JSON at column {error.colno}: {error.msg[0].lower()}{error.msg[1:]}")
    except UnicodeDecodeError as error:
        return EventError(f"byte {error.start + 1} is not UTF-8")
    except RecursionError:
        return EventError(_TOO_DEEP)
    except ValueError:
        return EventError("a number has too many digits")


def _parsed(value: Any) -> Any:
    try:
        return parse(value)
    except EventError:
        return value


def _decode_record(record: bytes) -> Any:
    if len(record) > MAX_EVENT_BYTES:
        return EventError(TOO_LONG)
    try:
        event = _from_msgpack(record)
        if not event.ignored:
            return event
    except (ValueError, RecursionError, msgspec.DecodeError):
        pass
    try:
        return _parsed(msgspec.msgpack.decode(record))
    except RecursionError:
        return EventError(_TOO_DEEP)
    except (ValueError, TypeError, OverflowError, msgspec.DecodeError) as error:
        return EventError(f"not a MessagePack event: {error}")


def decode_records(data: bytes, first: int = 1, final: bool = True) -> tuple[Decoded, bytes | None]:
    """Decode the whole MessagePack records in `data`, and return them with the bytes left over.

    None for those bytes means that the framing is lost, and nothing further can be read.
    """
    unpacker = msgpack.Unpacker(max_buffer_size=len(data) + 1)
    unpacker.feed(data)
    items, start, cause = [], 0, None
    try:
        while start < len(data):
            unpacker.skip()
            items.append(_decode_record(data[start : (start := unpacker.tell())]))
    except msgpack.OutOfData:
        if final:
            cause = "the MessagePack record is cut short"
        elif len(data) - start > 16 * MAX_EVENT_BYTES:
            cause = f"{TOO_LONG}; nothing after it can be read"
    except msgpack.StackError:
        cause = f"{_TOO_DEEP}; nothing after it can be read"
    except ValueError:
        cause = "not MessagePack; nothing after it can be read"
    if cause:
        items.append(EventError(cause))
    return Decoded(items, range(first, first + len(items)), True), None if cause else data[start:]


def decode_payload(payload: bytes) -> Decoded:
    """One event, JSON Lines, a JSON array, or MessagePack: maps one after another, or an array of them."""
    if is_msgpack(payload):
        header = {0xDC: 3, 0xDD: 5}.get(payload[0], 1) if payload[0] in _ARRAYS else 0
        return decode_records(payload[header:])[0]
    text = payload.removeprefix(codecs.BOM_UTF8)
    if text.lstrip()[:1] == b"[":
        try:
            parts = msgspec.json.decode(text, type=list[msgspec.Raw])
            return Decoded([decode_json(bytes(part)) for part in parts], range(1, len(parts) + 1))
        except (ValueError, RecursionError, msgspec.DecodeError):
            if isinstance(values := _json_value(text), list):
                return Decoded([_parsed(value) for value in values], range(1, len(values) + 1))
    batch = decode_lines(text.splitlines())
    if len(batch.items) > 1 and isinstance(batch.items[0], EventError):
        whole = decode_json(text)  # one event, printed over several lines
        if not isinstance(whole, EventError):
            return Decoded([whole], [1])
    return batch


def encode_maps(maps: Iterable[Any], as_msgpack: bool = False) -> bytes:
    """JSON Lines, or MessagePack maps one after another."""
    return b"".join(map(_to_msgpack.encode, maps)) if as_msgpack else _to_json.encode_lines(maps)


def encode_answers(answers: Iterable[Prediction], as_msgpack: bool = False) -> bytes:
    return encode_maps([answer.to_dict() for answer in answers], as_msgpack)


def encode_events(events: Iterable[Event], as_msgpack: bool = False) -> bytes:
    return encode_maps([event.to_dict() if event.ignored else event for event in events], as_msgpack)
