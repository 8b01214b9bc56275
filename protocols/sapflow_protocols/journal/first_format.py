"""How the release that wrote format 1 read a payload. Its segments must mean what they meant then.

There, an offset was no number, a tick or a watch was no event, an event that could not be read never used up
its own number, and a payload whose end was missing was applied as far as it went.
"""

import codecs
import contextlib
import sys
from typing import Any

import msgspec

from sapflow.events import Event, Tick, Watch
from sapflow.events.errors import EventError, Unreadable
from sapflow.events.parsing import UNNUMBERED, numbering
from sapflow_protocols.formats import events
from sapflow_protocols.formats.events import READ_DEPTH, TOO_DEEP, Decoded
from sapflow_protocols.formats.nesting import ARRAYS, json_levels, pruned_json, pruned_record
from sapflow_protocols.formats.payloads import split_payload

# Its decoders read as deep as the stack let them. These are the depths that its running service reached.
_JSON_DEPTH = {11: 963, 12: 1490}.get(sys.version_info.minor, 9990)
_ITEM_DEPTH, _WHOLE_DEPTH, _LAX_DEPTH, _RECORD_DEPTH, _SPLIT_DEPTH = (
    _JSON_DEPTH + n for n in (1, 2, 3, 7, 8)
)
_FRAMING_DEPTH = 1024


def decode_payload(payload: bytes) -> Decoded:
    batch = _msgpack(payload) if events.is_msgpack(payload) else _json(payload.removeprefix(codecs.BOM_UTF8))
    return batch._replace(items=[_unnumbered(events.unless_nan(item)) for item in batch.items])


def _unnumbered(item: Any) -> Any:
    if isinstance(item, EventError):
        return EventError(str(item))
    if isinstance(item, Tick | Watch):
        return Unreadable(
            f"unknown op '{type(item).__name__.lower()}'", UNNUMBERED if item.seq is None else numbering(item)
        )
    if numbering(item)[2] is None:
        return item
    return (item.to_dict() if isinstance(item, Event) else item) | {"offset": None}


def _is_deeper(text: bytes, depth: int) -> bool:
    return text.count(b"[") + text.count(b"{") > depth and json_levels(text)[0].max() > depth


def _line(text: bytes, depth: int = _JSON_DEPTH) -> Any:
    return EventError(TOO_DEEP) if _is_deeper(text, depth) else events.decode_json(text)


def _array(text: bytes) -> Any:
    shallow = pruned_json(text, READ_DEPTH + 1)
    with contextlib.suppress(ValueError, msgspec.DecodeError):
        msgspec.json.decode(shallow, type=list[msgspec.Raw])
        if not _is_deeper(text, _SPLIT_DEPTH):
            return [_line(part, _ITEM_DEPTH) for part in split_payload(text).texts]
    return None if _is_deeper(text, _LAX_DEPTH) else events.json_value(shallow)


def _json(text: bytes) -> Decoded:
    if text.lstrip().startswith(b"[") and isinstance(items := _array(text), list):
        return Decoded(items, range(1, len(items) + 1))
    lines, numbers = events.without_blanks(text.splitlines())
    items = [_line(line) for line in lines]
    if len(items) > 1 and isinstance(items[0], EventError):
        whole = _line(text, _WHOLE_DEPTH)
        if not isinstance(whole, EventError):
            return Decoded([whole], [1])
    return Decoded(items, numbers)


def _msgpack(payload: bytes) -> Decoded:
    header = {0xDC: 3, 0xDD: 5}.get(payload[0], 1) if payload[0] in ARRAYS else 0
    records, problem = events.split_records(payload[header:])
    batch = events.decode_records(records, problem)
    for index, record in enumerate(records):
        if pruned_record(record, min(_RECORD_DEPTH, _FRAMING_DEPTH)) != record:
            batch.items[index] = EventError(TOO_DEEP)
            if pruned_record(record, _FRAMING_DEPTH) != record:  # nothing after it was read
                return Decoded(batch.items[: index + 1], range(1, index + 2), True)
    return batch
