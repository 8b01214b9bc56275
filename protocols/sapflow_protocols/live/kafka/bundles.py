"""Records as messages for the engine, and its replies as records again.

The engine is faster on large messages, and most producers put one event in a record. So records are joined.
"""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from sapflow_protocols.formats.events import split_records
from sapflow_protocols.formats.nesting import MAPS
from sapflow_protocols.journal.records import Message
from sapflow_protocols.live import limits
from sapflow_protocols.live.kafka.merging import Record
from sapflow_protocols.live.ways import Reply

_JOINED_BYTES = 1 << 17  # of one record, at most
_to_json = msgspec.json.Encoder().encode


class Letter(NamedTuple):
    """`topic` is the name after the prefix."""

    topic: str
    value: bytes
    key: bytes | None = None
    headers: Any = None


@dataclass
class Bundle:
    """It takes each partition to its last offset in `reached`. `ends` are the `records`' last lines."""

    is_repeat: bool
    joint: bytes | None
    records: list[Record] = field(default_factory=list)
    ends: list[int] = field(default_factory=list)
    reached: dict[int, int] = field(default_factory=dict)

    @property
    def message(self) -> Message:
        values = [record.value or b"" for record in self.records]
        message = (self.joint or b"").join(map(bytes.rstrip, values) if self.joint else values)
        return limits.TOO_LARGE if len(message) > limits.MAX_PAYLOAD_BYTES else message

    def letters(self, reply: Reply) -> Iterator[Letter]:
        """Each rejection is told its record, and its line in that."""
        for line, answer in zip(reply.result.answered, reply.answers, strict=True):
            record, _ = self._place(line)
            yield Letter("answers", answer, record.key, record.headers)
        for rejection in reply.result.rejected:
            record, rejection["line"] = self._place(rejection["line"])
            rejection["record"] = {"partition": record.partition, "offset": record.offset}
            yield Letter("rejected", _to_json(rejection), record.key, record.headers)

    def _place(self, line: int) -> tuple[Record, int]:
        index = bisect_left(self.ends, line, hi=len(self.ends) - 1)
        return self.records[index], line - self.ends[index - 1] if index else line


def bundles_of(records: list[Record], applied: list[int], most: int) -> list[Bundle]:
    """Up to `most` events are joined. A record is a repeat if it is before its partition's `applied`."""
    bundles, lines = list[Bundle](), 0
    for record in records:
        is_repeat = record.offset < applied[record.partition]
        joint, count = _joint(record.value) if record.value else (None, 0)
        if (
            not bundles
            or bundles[-1].is_repeat != is_repeat
            or (count and (joint is None or joint != bundles[-1].joint or lines + count > most))
        ):
            bundles.append(Bundle(is_repeat, joint))
            lines = 0
        if count:
            bundles[-1].records.append(record)
            bundles[-1].ends.append(lines := lines + count)
        bundles[-1].reached[record.partition] = record.offset
    return bundles


def _joint(value: bytes) -> tuple[bytes | None, int]:
    """What goes between this record and others like it, and its events, if there is no doubt about those."""
    if len(value) <= _JOINED_BYTES:
        if value[0] in MAPS and split_records(value, 2) == ([value], None):
            return b"", 1
        breaks = (text := value.rstrip()).count(b"\n")
        if text[:1] == b"{" and text[-1:] == b"}" and b"\r" not in text and text.count(b"}\n{") == breaks:
            return b"\n", breaks + 1
    return None, 1
