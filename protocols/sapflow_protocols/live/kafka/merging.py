"""The partitions' records in the order of their events' times. Each partition keeps its own order.

A record is as early as the earliest of the next few in its partition, so one wrong time cannot hold a
partition back. One that has no time also goes as soon as it was produced before the next by time.
"""

import contextlib
import heapq
import itertools
from collections import deque
from collections.abc import Callable, Iterator
from math import inf
from typing import Any, NamedTuple

from sapflow.events import Row
from sapflow.events.cells import read_time
from sapflow.events.errors import EventError
from sapflow.events.kinds import Event, SetSchema, Verdict
from sapflow_protocols.formats.payloads import split_payload
from sapflow_protocols.live import limits

LOOKAHEAD = 4
_OVERHEAD = 200  # bytes for a record, beside its value


class Record(NamedTuple):
    """With no `value`, it only moves the offset on. `produced` is Kafka's timestamp."""

    partition: int
    offset: int
    value: bytes | None = None
    produced: int = -1
    key: bytes | None = None
    headers: Any = None
    size: int = _OVERHEAD


def size_of(value: bytes | None, key: bytes | None, headers: Any) -> int:
    size = _OVERHEAD + len(value or b"") + len(key or b"")
    return size + sum(len(name) + len(each or b"") for name, each in headers) if headers else size


class Stamp(NamedTuple):
    """What a record's first event says. At one time, a schema goes before rows, and those before verdicts."""

    time: float
    rank: int
    schema: dict[str, Any] | None = None


def stamp_of(value: bytes | None, time_column: str | None) -> Stamp:
    event = None
    if value and len(value) <= limits.MAX_PAYLOAD_BYTES:
        parts = split_payload(value, 1)
        event = next(iter(parts._replace(texts=parts.texts[:1]).decoded().items), None)
    if not isinstance(event, Event):
        return Stamp(inf, 0)
    time = event.time
    if type(event) is SetSchema:
        return Stamp(inf, 0, event.schema)
    if type(event) is Row and time_column:
        with contextlib.suppress(EventError):
            time = read_time(event.values.get(time_column))
    return Stamp(inf if time is None else time, 2 if isinstance(event, Verdict) else 1)


class Merge:
    """`is_behind` says whether a partition has records that are yet to be added."""

    def __init__(self, partitions: int, is_behind: Callable[[int], bool]) -> None:
        self.sizes = [0] * partitions
        self._is_behind = is_behind
        self._time_column: str | None = None
        self._records = [deque[Record]() for _ in range(partitions)]
        self._stamps = [deque[Stamp]() for _ in range(partitions)]  # of the first few

    def use_schema(self, schema: dict[str, Any] | None) -> None:
        if schema and schema.get("time") != self._time_column:
            self._time_column = schema.get("time")
            for stamps in self._stamps:
                stamps.clear()

    def add(self, record: Record) -> None:
        self._records[record.partition].append(record)
        self.sizes[record.partition] += record.size

    def count(self, partition: int) -> int:
        return len(self._records[partition])

    def _is_short(self, partition: int) -> bool:
        return self.count(partition) < LOOKAHEAD and self._is_behind(partition)

    @property
    def is_ready(self) -> bool:
        partitions = range(len(self.sizes))
        return any(self.sizes) and (len(partitions) == 1 or not any(map(self._is_short, partitions)))

    def take(self, size: int) -> list[Record]:
        """Records of about this size in all, or fewer if a partition must be waited for."""
        taken: list[Record] = []
        order = itertools.repeat(0) if len(self.sizes) == 1 else self._order()
        for partition in order if self.is_ready else ():
            taken.append(record := self._records[partition].popleft())
            self.sizes[partition] -= record.size
            if (stamps := self._stamps[partition]) and (schema := stamps.popleft().schema):
                self.use_schema(schema)
                break
            if (size := size - record.size) <= 0 or (len(self.sizes) == 1 and not self.sizes[0]):
                break
        return taken

    def _order(self) -> Iterator[int]:
        """Yields each partition whose first record is to go. The caller removes it before it asks again."""
        by_time: list[tuple[float, int, int, int, int]] = []
        untimed: list[tuple[int, int, int, int]] = []

        def enter(partition: int) -> None:
            records, stamps = self._records[partition], self._stamps[partition]
            while len(stamps) < min(LOOKAHEAD, len(records)):
                stamps.append(stamp_of(records[len(stamps)].value, self._time_column))
            if records:
                first, (own, rank, _) = records[0], stamps[0]
                if (time := min(stamp.time for stamp in stamps)) < inf:
                    heapq.heappush(by_time, (time, rank, first.produced, partition, first.offset))
                if own == inf:
                    heapq.heappush(untimed, (first.produced, rank, partition, first.offset))

        def least(heap: list[Any]) -> Any:
            """A record may be in both heaps, and so have gone by the other."""
            while heap and not ((left := self._records[heap[0][-2]]) and left[0].offset == heap[0][-1]):
                heapq.heappop(heap)
            return heap[0] if heap else None

        for partition in range(len(self.sizes)):
            enter(partition)
        while True:
            timed, other = least(by_time), least(untimed)
            if not (timed or other):
                return
            partition = (other if other and (not timed or other[:2] <= (timed[2], timed[1])) else timed)[-2]
            yield partition
            if self._is_short(partition):
                return
            enter(partition)
