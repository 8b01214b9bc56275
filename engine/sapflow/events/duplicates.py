"""Recognises an event that was applied before, by its `id` and content or by its producer's number."""

from bisect import bisect_right
from collections import deque
from hashlib import blake2b
from typing import Any

import msgspec
import numpy as np

from sapflow.events.kinds import Event
from sapflow.events.readings import Restart
from sapflow.events.values import Name

REMEMBERED = 1_000_000
"""How many of the latest events with an `id` are recognised."""
_SURELY_NEWS, _MANY_SKIPPED, _TOLD_FOR = 3, 10, 100_000  # events

_encode = msgspec.msgpack.Encoder(order="sorted").encode


def digest_of(event: Event) -> int:
    """64 bits that stand for the event, whoever delivered it. They do not give its names away."""
    if event.producer is not None:
        event = msgspec.structs.replace(event, producer=None, seq=None, offset=None)
    return int.from_bytes(blake2b(_encode(event), digest_size=8).digest())


class _Skipping(msgspec.Struct, array_like=True):
    """A producer's latest run of events with used numbers, of which so many looked like `news`.

    The last of them had `number`, and came after so many `events` of any producer's.
    """

    last: int
    number: int = 0
    count: int = 0
    news: int = 0
    events: int = 0


class Duplicates:
    def __init__(self) -> None:
        self.digests: set[int] = set()
        self._order: deque[int] = deque()
        # For each producer, the starts and stops (exclusive) of its runs of applied numbers, ascending.
        self._runs: dict[str, list[int]] = {}
        self._offsets: dict[str, int] = {}
        self._skipping: dict[str, _Skipping] = {}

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

    def seek(self, producer: str, offset: int | None) -> None:
        if offset is None:
            self._offsets.pop(producer, None)
            self._skipping.pop(producer, None)
        else:
            self._offsets[producer] = offset

    def note_skipped(
        self, producer: Name, seq: int | None, offset: int | None, is_news: bool, events: int
    ) -> None:
        text = str(producer)
        last = self._offsets[text] if seq is None else self._runs[text][-1] - 1
        if (run := self._skipping.get(text)) is None or (run.last != last and run.news < _SURELY_NEWS):
            run = self._skipping[text] = _Skipping(last)
        run.last, run.number, run.events = last, offset or 0 if seq is None else seq, events
        run.count, run.news = run.count + 1, run.news + is_news

    def restarts(self, events: int) -> list[Restart]:
        """To send old events again is harmless, and ends at the last number. A producer that starts its
        numbers anew loses events, so that is told for a while after it has caught up.
        """
        return [
            {"producer": text, "number": run.number, "last": run.last, "skipped": run.count}
            for text, run in self._skipping.items()
            if events - run.events < _TOLD_FOR
            and (
                run.news >= _SURELY_NEWS or (run.count >= _MANY_SKIPPED and self._is_short_of_last(text, run))
            )
        ]

    def _is_short_of_last(self, text: str, run: _Skipping) -> bool:
        return run.number < run.last and run.last in (self._offsets.get(text), self.confirmed(text))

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
            "skipping": {text: list(msgspec.structs.astuple(run)) for text, run in self._skipping.items()},
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._order = deque(state["digests"].tolist())
        self.digests = set(self._order)
        self._runs = {producer: list(bounds) for producer, bounds in state["producers"]}
        self._offsets = dict(state["offsets"])
        self._skipping = {text: _Skipping(*run) for text, run in state["skipping"].items()}
