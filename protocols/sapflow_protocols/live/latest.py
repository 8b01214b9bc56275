"""A reading of the engine that can be had even while the engine is on a slow message."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from sapflow_protocols.live.engine_thread import EngineThread

Value = TypeVar("Value")
_PATIENCE = 0.25


class Latest(Generic[Value]):
    """Make it before the engine's thread has any work. Those who ask together share one reading."""

    def __init__(self, thread: EngineThread, read: Callable[[], Value]) -> None:
        self._thread, self._read = thread, read
        self._reading: asyncio.Future[None] | None = None
        self._take()

    @property
    def age(self) -> float:
        return time.monotonic() - self._taken

    async def current(self) -> Value:
        """It covers every message that has been answered."""
        if self._reading is None or self._reading.done():
            self._reading = self._thread.run(self._take)
        await asyncio.shield(self._reading)
        return self._value

    async def recent(self) -> Value:
        """The current one; or the last one taken, if that would mean a wait."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE - self._thread.busy_seconds):
                await self.current()
        return self._value

    def _take(self) -> None:
        self._value, self._taken = self._read(), time.monotonic()
