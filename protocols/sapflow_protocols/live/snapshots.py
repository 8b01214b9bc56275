"""When the service takes a snapshot. The engine is copied on its own thread, and written on another."""

import asyncio
import logging
import time
from collections.abc import Callable

from sapflow import Engine
from sapflow_protocols.journal.store import Store
from sapflow_protocols.live.engine_thread import EngineThread

log = logging.getLogger("sapflow.live")

_LEAST_JOURNAL_BYTES = 32 << 20
_LEAST_REPLAY_SECONDS = 10.0
_WORK_PER_PAUSE = 20
_RETRY_SECONDS = 30.0


class Snapshots:
    """One is due when the journal has outgrown the last snapshot, or would be slow to replay.

    Both bars rise with the size of the engine, so snapshots take a bounded share of the time.
    """

    def __init__(self, engine: Engine, thread: EngineThread, store: Store, every: int | None) -> None:
        self.taken = self.failed = 0
        self._engine, self._thread = engine, thread
        self._store = store
        self._every = every
        self._events = 0
        self._work_seconds = self._pause_seconds = self._not_before = 0.0
        self._is_asked = False
        self._writing: asyncio.Task[None] | None = None

    def note(self, events: int, seconds: float) -> None:
        self._events += events
        self._work_seconds += seconds

    def ask(self) -> None:
        self._is_asked = True

    async def take_if_due(self) -> None:
        if self._is_due() and (self._writing is None or self._writing.done()):
            await self._take()

    async def take_last(self, consistent: bool) -> None:
        """Finish any snapshot, then add one unless the engine is ahead of its journal."""
        await self.finish()
        if consistent and self._store.is_past_snapshot:
            await self._take()
        await self.finish()

    async def finish(self) -> None:
        if self._writing:
            await self._writing

    def _is_due(self) -> bool:
        return time.monotonic() >= self._not_before and (
            (self._every is not None and self._events >= self._every)
            or self._is_asked
            or self._store.journal_bytes >= max(_LEAST_JOURNAL_BYTES, self._store.snapshot_bytes)
            or self._work_seconds >= max(_LEAST_REPLAY_SECONDS, _WORK_PER_PAUSE * self._pause_seconds)
        )

    async def _take(self) -> None:
        start = time.perf_counter()
        try:
            write = await self._thread.run(lambda: self._store.prepare_snapshot(self._engine))
        except OSError as error:
            self._note_failure(error)
            return
        self._events, self._work_seconds, self._pause_seconds = 0, 0.0, time.perf_counter() - start
        self._is_asked = False
        self._writing = asyncio.create_task(self._write(write))

    async def _write(self, write: Callable[[], None]) -> None:
        try:
            await asyncio.to_thread(write)
        except OSError as error:
            self._note_failure(error)
            return
        self.taken += 1
        megabytes = self._store.snapshot_bytes / 1e6
        log.info("wrote a snapshot of %.1f MB; answers paused for %.3f s", megabytes, self._pause_seconds)

    def _note_failure(self, error: OSError) -> None:
        self.failed += 1
        self._not_before = time.monotonic() + _RETRY_SECONDS
        log.error("cannot write a snapshot: %s: %s; the journal is kept", error.filename, error.strerror)
