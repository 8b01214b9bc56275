"""Long reads, a slice at a time, so that messages are answered in between."""

import asyncio
import time
from collections.abc import Callable
from typing import TypeVar

from sapflow_protocols.live.engine_thread import EngineThread

Value = TypeVar("Value")
_SHORTEST, _LONGEST = 0.0005, 0.05  # seconds
_TURNS = 6  # of the loop after each slice: as many as a request takes to reach the engine and be answered
FEWEST, FEWEST_ON_RAY = 8, 1024  # items in a slice, which on Ray costs a round trip however short it is


class Slicer:
    """A slice is a quarter as long as the other work since the last, so a busy service ends its scans."""

    def __init__(self, thread: EngineThread) -> None:
        self.fewest = FEWEST
        self._thread, self._turn, self._last = thread, asyncio.Lock(), 0.0

    async def run(self, advance: Callable[[int], Value | None], check: Callable[[], None]) -> Value:
        """`advance(count)` does so many items, until it gives a result. `check` raises to give up."""
        count, took, self._last = self.fewest, _SHORTEST, time.perf_counter()

        def one_slice() -> Value | None:
            nonlocal count, took
            start = time.perf_counter()
            allowed = min(_LONGEST, max(_SHORTEST, (start - self._last) / 4))
            count = max(self.fewest, int(count * min(2.0, allowed / took)))
            result = advance(count)
            self._last = time.perf_counter()
            took = self._last - start
            return result

        while True:
            async with self._turn:
                check()
                if (result := await self._thread.run(one_slice)) is not None:
                    return result
                for _ in range(_TURNS):
                    await asyncio.sleep(0)
