"""Recognises an event that was applied before, by its `id` and content or by its producer's number."""

from bisect import bisect_right
from collections import deque
from hashlib import blake2b
from typing import Any

import msgspec
import numpy as np

from sapflow.events.kinds import Event
from sapflow.events.values import Name

REMEMBERED = 1_000_000
"""How many of the latest events with an `id` are recognised."""

_encode = msgspec.msgpack.Encoder(order="sorted").encode


def digest_of(event: Event) -> int:
    """64 bits that stand for the event, whoever delivered it. They do not give its names away."""
    if event.producer is not None:
        event = msgspec.structs.replace(event, producer=None, seq=None, offset=None)
    return int.from_bytes(blake2b(_encode(event), digest_size=8).digest())


class Duplicates:
    def __init__(self) -> None:
        self.digests: set[int] = set()
        self._order: deque[int] = deque()
        # For each producer, the starts and stops (exclusive) of its runs of applied numbers, ascending.
        self._runs: dict[str, list[int]] = {}
        self._offsets: dict[str, int] = {}

    def remember(
        self, digest: int | None, producer: Name | None, seq: int | None, offset: int | None
    ) -> None:
        if digest is not None:
            if len(self._order) == REMEMBERED:
                self.digests.remove(self._order.popleft())
            self.digests.add(digest)
            self._order.append(digest)
        if producer is not None:
            self.use(producer, seq, offset)

    def is_used(self, producer: Name, seq: int | None, offset: int | None) -> bool:
        if seq is None:
            return offset is not None and offset <= self._offsets.get(str(producer), -1)
        return bisect_right(self._runs.get(str(producer), ()), seq) % 2 == 1

    def use(self, producer: Name, seq: int | None, offset: int | None) -> None:
        if seq is None:
            self._offsets[str(producer)] = max(offset or 0, self._offsets.get(str(producer), 0))
            return
        bounds = self._runs.setdefault(str(producer), [])
        at = bisect_right(bounds, seq)
        if at % 2 == 0:
            joins_before = at > 0 and bounds[at - 1] == seq
            joins_after = at < len(bounds) and bounds[at] == seq + 1
            bounds[at - joins_before : at + joins_after] = [seq, seq + 1][joins_before : 2 - joins_after]

    def confirmed(self, producer: Name) -> int:
        bounds = self._runs.get(str(producer))
        return bounds[1] - 1 if bounds and bounds[0] == 1 else 0

    def last_offset(self, producer: Name) -> int | None:
        return self._offsets.get(str(producer))

    def state(self) -> dict[str, Any]:
        return {
            "digests": np.fromiter(self._order, np.uint64, len(self._order)),
            "producers": [[producer, list(bounds)] for producer, bounds in self._runs.items()],
            "offsets": dict(self._offsets),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._order = deque(state["digests"].tolist())
        self.digests = set(self._order)
        self._runs = {producer: list(bounds) for producer, bounds in state["producers"]}
        self._offsets = dict(state["offsets"])
