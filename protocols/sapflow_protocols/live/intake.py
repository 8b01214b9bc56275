"""The one path to the engine: queue, write to the journal, apply, and only then reply.

The queue belongs to the loop. What arrives while the engine's thread is at work shares the next fsync.
"""

import asyncio
import contextlib
import functools
import logging
import time
from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

from sapflow import Engine
from sapflow.events.readings import Alert
from sapflow.reads.reader import Reader
from sapflow.runtime.driver import Driver
from sapflow_protocols.journal.applying import decode_message, erased_by
from sapflow_protocols.journal.codec import VERSION
from sapflow_protocols.journal.playback import play
from sapflow_protocols.journal.records import Messages, Record, Replicated, Retrained, Training
from sapflow_protocols.journal.store import Store
from sapflow_protocols.live import limits
from sapflow_protocols.live.commit import Committed, commit
from sapflow_protocols.live.engine_thread import EngineThread
from sapflow_protocols.live.latest import Latest
from sapflow_protocols.live.monitor import Monitor
from sapflow_protocols.live.retrainer import Retrainers
from sapflow_protocols.live.slices import Slicer
from sapflow_protocols.live.snapshots import Snapshots
from sapflow_protocols.live.ways import NOT_THE_LEADER, Reply, Returned, StartOver, Submission
from sapflow_protocols.record.writing import Batch

log = logging.getLogger("sapflow.live")
Value = TypeVar("Value")

RETRY_SECONDS = 1.0
GROUP_BYTES = 256 << 10  # bounds how long a reply waits for the others of its fsync


class NotReady(Exception):
    pass


class Intake:
    """Make it before the engine's thread has any work. It is a standby's until `lead` is called."""

    def __init__(
        self,
        engine: Engine,
        thread: EngineThread,
        store: Store,
        monitor: Monitor,
        retrainers: Retrainers,
        snapshots: Snapshots,
    ) -> None:
        self.options, self.thread, self.store = engine.options, thread, store
        self.retrainers, self.snapshots = retrainers, snapshots
        Driver(engine).record(store.record.is_wanted)
        self.stall: str | None = None
        self.is_standby, self.is_stopping = True, False
        self.on_room: list[Callable[[], None]] = []
        self.on_alerts: list[Callable[[list[Alert]], None]] = []
        self.summary, self.review = Latest(thread, engine.summary), Latest(thread, Reader(engine).review)
        self.drift, self.models = Latest(thread, engine.drift), Latest(thread, engine.models)
        self.last_alert = Reader(engine).last_alert  # that the journal is sure to raise again
        self.slicer = Slicer(thread)
        self.queued_bytes = 0
        self._engine = engine
        self._monitor = monitor
        self._queue: deque[Submission] = deque()
        self._wake = asyncio.Event()
        self._in_hand = 0  # messages that were applied and could not be replicated
        for retrainer in retrainers:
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

    async def read(self, read: Callable[[Engine], Value]) -> Value:
        """Look at the engine between two messages, ahead of the queue. It must leave no trace."""

        def look() -> Value:
            if self._in_hand:
                raise NotReady("the service has lost the lead, and is recovering")
            return read(self._engine)

        return await self.thread.run(look)

    async def lead(self) -> None:
        for retrainer in self.retrainers:
            await retrainer.resume()
        self.is_standby = False
        self._wake.set()

    async def follow(self, entry: Replicated) -> None:
        """As a standby, keep and apply what the leader has journalled."""

        def work() -> None:
            start, events = time.perf_counter(), Driver(self._engine).events
            at = self.store.keep(entry)[:2]
            play(self._engine, [(entry, at)], VERSION, archive=self.store.record)
            self.last_alert = Reader(self._engine).last_alert
            self.snapshots.note(Driver(self._engine).events - events, time.perf_counter() - start)

        await self.thread.run(work)
        if entry.mark.erased == entry.mark.number and isinstance(entry.change, Messages):
            for message in entry.change.messages:
                self._monitor.rejections.forget(erased_by(decode_message(message)))
        await self.snapshots.take_if_due()

    def stop(self) -> None:
        """Have `run` return when the queue is empty, or at once if the disk is full."""
        self.is_stopping = True
        self._wake.set()

    async def run(self) -> None:
        try:
            await self._run()
        except StartOver as loss:
            self.is_stopping, doubtful = True, self._in_hand if loss.is_in_doubt else 0
            for number, submission in enumerate(self._queue):
                if submission.give_back:
                    submission.give_back(
                        Returned(str(loss), "in doubt") if number < doubtful else NOT_THE_LEADER
                    )
            raise

    async def _run(self) -> None:
        while not (self.is_stopping and (self.stall or not self._queue)):
            ended = next((each for each in self.retrainers if each.outcome is not None), None)
            due = next((each for each in self.retrainers if each.is_due and not self.is_standby), None)
            if ended and ended.outcome is not None:
                if await self._append(Retrained(ended.outcome)):
                    await ended.accept_outcome()
            elif due and not self.is_stopping:
                if await self._append(Training(due.task)):
                    await due.start_due_run()
            elif self._queue:
                await self._commit()
            else:
                self._wake.clear()
                await self._wake.wait()
                continue
            if not (self.stall or self.is_standby):
                await self.snapshots.take_if_due()

    def _commit_group(self, group: list[Submission], is_standby: bool) -> Committed:
        try:
            return commit(group, self._engine, self.store, self.retrainers, is_standby)
        except StartOver:
            self._in_hand = len(group)
            raise

    async def _commit(self) -> None:
        work = functools.partial(self._commit_group, self._next_group(), self.is_standby)
        try:
            outcomes, alerts, scores, batch, write_seconds, events, seconds = await self.thread.run(work)
        except OSError as error:
            await self._wait_for_room(error)
            return
        group = [self._queue.popleft() for _ in outcomes]
        self.queued_bytes -= sum(submission.size for submission in group)
        while scores and not await self._append(scores):
            if self.stall:
                return
        if batch:
            await self._record(batch)
        if alerts:
            self.last_alert = alerts[-1]["number"]
            for tell in self.on_alerts:
                tell(alerts)
        if any(isinstance(outcome, Reply) and outcome.erased for outcome in outcomes):
            await self.review.current()  # or a slow message would have the last reading shown, names and all
        for submission, outcome in zip(group, outcomes, strict=True):
            if isinstance(outcome, Returned):
                assert submission.give_back is not None
                submission.give_back(outcome)
            else:
                submission.reply(outcome)
                self._monitor.note_result(
                    submission.source, outcome.result, time.perf_counter() - submission.arrived
                )
                self._monitor.rejections.forget(outcome.erased)
        self.store.in_flight.put_down()
        if write_seconds is not None:
            self._monitor.note_write(write_seconds)
        self.snapshots.note(events, seconds)
        self._tell_of_room()

    def _tell_of_room(self) -> None:
        for tell in self.on_room:
            tell()

    async def _record(self, batch: Batch) -> None:
        """An erasure is not answered before it has reached the record, if that can be written."""
        record = self.store.record
        record.add(batch)
        if batch.entries.erasures:
            with contextlib.suppress(OSError):
                await asyncio.wrap_future(record.tidy(0))
        while record.is_backlogged and not self.is_stopping:
            try:
                await asyncio.wrap_future(record.flush())
            except OSError:
                await asyncio.sleep(RETRY_SECONDS)

    def _next_group(self) -> list[Submission]:
        group, size = [], 0
        for submission in self._queue:
            group.append(submission)
            if (size := size + submission.size) >= GROUP_BYTES:
                break
        return group

    async def _append(self, record: Record) -> bool:
        """False if it could not be written, once there is room again or the service is stopping."""
        start = time.perf_counter()
        write: Callable[[Any], object] = self.store.replicate if self.store.replicas else self.store.append
        try:
            await self.thread.run(lambda: write(record))
        except OSError as error:
            await self._wait_for_room(error)
            return False
        self._monitor.note_write(time.perf_counter() - start)
        return True

    async def _wait_for_room(self, error: OSError) -> None:
        """`stall` is left set if the service is told to stop first."""
        self.store.in_flight.put_down()
        self.stall = f"cannot write the journal: {error.filename}: {error.strerror}"
        log.error("%s; nothing is acknowledged until there is room", self.stall)
        queued, self._queue, self.queued_bytes = self._queue, deque(), 0
        for submission in queued:
            if submission.give_back:
                submission.give_back(Returned(self.stall))
            else:
                self.submit(submission)
        while self.stall and not self.is_stopping:
            await asyncio.sleep(RETRY_SECONDS)
            if await self.thread.run(self.store.has_room_again):
                log.info("the journal can be written again")
                self.stall = None
                self._tell_of_room()
