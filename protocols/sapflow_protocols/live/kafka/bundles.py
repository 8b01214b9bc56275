"""Records as messages for the engine, and its replies as records again.

Most producers put one event in a record, and most of the cost of a lone event is its message. So such records
are joined, one to a line.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from sapflow_protocols.formats.events import split_records
from sapflow_protocols.formats.nesting import MAPS
from sapflow_protocols.journal.records import Message
from sapflow_protocols.live import limits
from sapflow_protocols.live.kafka.merging import Record
from sapflow_protocols.live.ways import Reply

_JOINED_BYTES = 1 << 16  # of one record, at most
_to_json = msgspec.json.Encoder().encode


class Letter(NamedTuple):
    """`topic` is the name after the prefix."""

    topic: str
    value: bytes
    key: bytes | None = None
    headers: Any = None


class Bundle(NamedTuple):
    """The message holds the `records`, and takes each partition to its last offset in `reached`."""

    message: Message
    records: list[Record]
    reached: dict[int, int]
    is_repeat: bool

    def letters(self, reply: Reply) -> Iterator[Letter]:
        """Each rejection is told its record, and its line in that."""
        is_joined = len(self.records) > 1
        for line, answer in zip(reply.result.answered, reply.answers, strict=True):
            record = self.records[(line - 1) * is_joined]
            yield Letter("answers", answer, record.key, record.headers)
        for rejection in reply.result.rejected:
            record = self.records[(rejection["line"] - 1) * is_joined]
            rejection["record"] = {"partition": record.partition, "offset": record.offset}
            rejection["line"] = 1 if is_joined else rejection["line"]
            yield Letter("rejected", _to_json(rejection), record.key, record.headers)


def bundles_of(records: list[Record], applied: list[int], most: int) -> list[Bundle]:
    """A record is a repeat if it lies before its partition's offset in `applied`."""
    runs: list[tuple[bytes | None, Bundle]] = []
    for record in records:
        is_repeat, value = record.offset < applied[record.partition], record.value
        joint = _joint(value) if value else None
        last, bundle = runs[-1] if runs else (None, None)
        if (
            bundle is None
            or bundle.is_repeat != is_repeat
            or (value and (joint is None or joint != last or len(bundle.records) >= most))
        ):
            runs.append((joint, bundle := Bundle(b"", [], {}, is_repeat)))
        if value:
            bundle.records.append(record)
        bundle.reached[record.partition] = record.offset
    return [bundle._replace(message=_message(bundle.records, joint)) for joint, bundle in runs]


def _joint(value: bytes) -> bytes | None:
    """What goes between this record and others like it, if it is sure to be one event."""
    if len(value) > _JOINED_BYTES:
        return None
    if value[0] in MAPS:
        return b"" if split_records(value, 2) == ([value], None) else None
    text = value.rstrip()
    return b"\n" if text[:1] == b"{" and text[-1:] == b"}" and not (b"\n" in text or b"\r" in text) else None


def _message(records: list[Record], joint: bytes | None) -> Message:
    values = [record.value or b"" for record in records]
    message = (joint or b"").join(map(bytes.rstrip, values) if joint else values)
    return limits.TOO_LARGE if joint is None and len(message) > limits.MAX_PAYLOAD_BYTES else message
