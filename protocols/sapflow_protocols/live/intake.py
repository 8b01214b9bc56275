"""The one path to the engine: queue, write to the journal, apply, and only then reply.

The fsync blocks the loop. What arrives meanwhile waits in its socket, and shares the next fsync.
"""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from sapflow import Engine
from sapflow_protocols.errors import InputError
from sapflow_protocols.journal.playback import Result, apply_message
from sapflow_protocols.journal.records import Message, Messages, Record, Retrained, Scores, Training
from sapflow_protocols.journal.store import Store
from sapflow_protocols.live import limits
from sapflow_protocols.live.monitor import Monitor
from sapflow_protocols.live.retrainer import Retrainer
from sapflow_protocols.live.snapshots import Snapshots

log = logging.getLogger("sapflow.live")

RETRY_SECONDS = 1.0
_GROUP_BYTES = 256 << 10  # bounds how long the loop is away from its sockets


class Submission(NamedTuple):
    """If the journal cannot be written, `fail` is called with the cause; with no `fail`, it waits."""

    message: Message
    source: str
    arrived: float
    reply: Callable[[Result], None]
    fail: Callable[[str], None] | None = None

    @property
    def size(self) -> int:
        return len(self.message) if isinstance(self.message, bytes) else 0


class Intake:
    def __init__(
        self, engine: Engine, store: Store, monitor: Monitor, retrainer: Retrainer, snapshots: Snapshots
    ) -> None:
        self.engine = engine
        self.stall: str | None = None
        self.on_room: Callable[[], None] = lambda: None
        self.queued_bytes = 0
        self._store = store
        self._monitor = monitor
        self._retrainer = retrainer
        self._snapshots = snapshots
        self._queue: deque[Submission] = deque()
        self._wake = asyncio.Event()
        self._stopping = False
        retrainer.on_change = self._wake.set

    @property
    def depth(self) -> int:
        return len(self._queue)

    @property
    def is_full(self) -> bool:
        return self.depth >= limits.MAX_QUEUED_MESSAGES or self.queued_bytes >= limits.MAX_QUEUED_BYTES

    def submit(self, submission: Submission) -> None:
        self._queue.append(submission)
        self.queued_bytes += submission.size
        self._wake.set()

    def withdraw(self, unwanted: Callable[[Submission], bool]) -> list[Submission]:
        """Take submissions back out of the queue."""
        withdrawn = [s for s in self._queue if unwanted(s)]
        self._queue = deque(s for s in self._queue if not unwanted(s))
        self.queued_bytes -= sum(s.size for s in withdrawn)
        return withdrawn

    def stop(self) -> None:
        """Have `run` return when the queue is empty, or at once if the disk is full."""
        self._stopping = True
        self._wake.set()

    async def run(self) -> None:
        while not (self._stopping and (self.stall or not self._queue)):
            if self._retrainer.outcome is not None:
                await self._record_then(Retrained(self._retrainer.outcome), self._retrainer.accept_outcome)
            elif self._retrainer.is_due and not self._stopping:
                await self._record_then(Training(), self._retrainer.start_due_run)
            elif self._queue:
                await self._commit()
            else:
                self._wake.clear()
                await self._wake.wait()
                continue
            if not self.stall:
                self._snapshots.take_if_due()
            await asyncio.sleep(0)

    async def _record_then(self, record: Record, act: Callable[[], None]) -> None:
        if self._append(record):
            act()
        else:
            await self._wait_for_room()

    async def _commit(self) -> None:
        group, journal_bytes = self._next_group(), self._store.journal_bytes
        if not self._append(Messages([s.message for s in group])):
            await self._wait_for_room()
            return
        for _ in group:
            self.queued_bytes -= self._queue.popleft().size
        start = time.perf_counter()
        try:
            with self._retrainer.recording() as scores:
                results = [apply_message(self.engine, s.message) for s in group]
        except Exception as error:  # left in the journal, the message would stop every later start too
            self._store.take_back(journal_bytes)
            raise InputError(
                f"the engine failed on a message, which was not acknowledged; the state is sound: {error!r}"
            ) from error
        self._snapshots.note(sum(result.events for result in results), time.perf_counter() - start)
        while scores and not self._append(Scores(b"".join(scores))):
            if not await self._wait_for_room():
                return
        for submission, result in zip(group, results, strict=True):
            submission.reply(result)
            self._monitor.note_result(submission.source, result, time.perf_counter() - submission.arrived)
        self.on_room()

    def _next_group(self) -> list[Submission]:
        group, size = [], 0
        for submission in self._queue:
            group.append(submission)
            if (size := size + submission.size) >= _GROUP_BYTES:
                break
        return group

    def _append(self, record: Record) -> bool:
        start = time.perf_counter()
        try:
            self._store.append(record)
        except OSError as error:
            self.stall = f"cannot write the journal: {error.filename}: {error.strerror}"
            log.error("%s; nothing is acknowledged until there is room", self.stall)
            for submission in self.withdraw(lambda s: s.fail is not None):
                assert submission.fail is not None
                submission.fail(self.stall)
            return False
        self._monitor.note_write(time.perf_counter() - start)
        return True

    async def _wait_for_room(self) -> bool:
        """False if the service is told to stop first."""
        while not self._stopping:
            await asyncio.sleep(RETRY_SECONDS)
            if self._store.has_room_again():
                log.info("the journal can be written again")
                self.stall = None
                self.on_room()
                return True
        return False
