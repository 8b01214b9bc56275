"""`sapflow serve`: start, run and stop the parts of the service.

ways in ──submit──▶ Intake's queue ──▶ commit: admit, journal, apply, encode ──reply──▶ ways in
└────────── the event loop ─────────┘  └──────── the engine's thread ────────┘

HTTP and the state's lock last as long as the process. The rest lasts for a term, which is the life of one
engine. Only `--replicate` has a second term: a leader that loses the lead recovers again, as a standby.
"""

import asyncio
import contextlib
import logging
import os
import signal
import sys
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from sapflow import Engine
from sapflow_protocols.cluster.connection import connected
from sapflow_protocols.journal.ownership import Choice, choose_session
from sapflow_protocols.journal.recovery import with_options
from sapflow_protocols.journal.store import Store
from sapflow_protocols.live.engine_thread import EngineThread
from sapflow_protocols.live.intake import Intake
from sapflow_protocols.live.mqtt.broker import Broker, Topics
from sapflow_protocols.live.mqtt.consumer import Consumer
from sapflow_protocols.live.retrainer import Retrainers, RetrainSettings
from sapflow_protocols.live.slices import FEWEST_ON_RAY
from sapflow_protocols.live.snapshots import Snapshots
from sapflow_protocols.live.startup import first_engine, open_engine
from sapflow_protocols.live.status import Status
from sapflow_protocols.live.ways import Outdated, StartOver, Way
from sapflow_protocols.live.web.guards import Listener
from sapflow_protocols.live.web.server import Server

if TYPE_CHECKING:  # Kafka and Ray are imported only when they are asked for
    from sapflow_protocols.live.kafka.clients import Kafka
    from sapflow_protocols.live.kafka.replica import Replica
    from sapflow_protocols.live.shards import Shards

log = logging.getLogger("sapflow.live")

# Beside a busy engine, each of the loop's system calls may wait this long for the GIL.
_SWITCH_SECONDS = 0.001
_TIDY_SECONDS = 0.25  # at a time, and a third of all the time at most
_CLUSTER_LOST = 2  # the exit status of a command that cannot run


@dataclass(frozen=True)
class Settings:
    """`fill` loads the first facts into the engine of a new state. `ray` is the address of `--ray`."""

    state: Path
    listener: Listener
    broker: Broker | None = None
    session: Choice | None = None
    topics: Topics = field(default_factory=lambda: Topics("sapflow"))
    kafka: "Kafka | None" = None
    replicate: bool = False
    options: dict[str, Any] = field(default_factory=dict)
    fill: Callable[[Engine], None] | None = None
    keep_journal: bool | None = None
    keep_answers: str | None = None
    snapshot_every: int | None = None
    retraining: RetrainSettings = field(default_factory=RetrainSettings)
    ray: str | None = None


def serve(settings: Settings, announce: Callable[[str], None]) -> None:
    """Run until SIGTERM or Ctrl-C. `announce` gets the URL, once the state is recovered."""
    sys.setswitchinterval(_SWITCH_SECONDS)
    # Ray sets a handler of SIGTERM, so it comes before the loop sets its own.
    with contextlib.nullcontext() if settings.ray is None else connected(settings.ray):
        EngineThread.drive(lambda thread: _Service(settings, announce, thread).run())
    log.info("stopped")


class _Tasks:
    """They are cancelled together. `failure` gets the first error."""

    def __init__(self, stack: contextlib.AsyncExitStack) -> None:
        self.failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._running: list[asyncio.Task[Any]] = []
        stack.push_async_callback(self._cancel)

    def start(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        self._running.append(task := asyncio.create_task(work))
        task.add_done_callback(self._note_end)
        return task

    def _note_end(self, task: asyncio.Task[Any]) -> None:
        if not task.cancelled() and (error := task.exception()) and not self.failure.done():
            self.failure.set_exception(error)

    async def _cancel(self) -> None:
        for each in (everything := [*self._running, self.failure]):
            each.cancel()
        await asyncio.gather(*everything, return_exceptions=True)


class _Service:
    def __init__(self, settings: Settings, announce: Callable[[str], None], thread: EngineThread) -> None:
        self._settings, self._thread, self._status = settings, thread, Status()
        self._announce: Callable[[str], None] | None = announce
        self._options = settings.options  # under `--replicate`, until they are known to be the journal's

    async def run(self) -> None:
        settings, status = self._settings, self._status
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, status.stopping.set)
        async with contextlib.AsyncExitStack() as stack:
            self._store = stack.enter_context(
                Store(settings.state, settings.keep_journal, settings.keep_answers)
            )
            self._shards = None if settings.ray is None else self._start_shards(stack)
            stack.push_async_callback(
                self._thread.run, lambda: None
            )  # the lock is held until all work is done
            if settings.broker is not None:
                choose_session(self._store.settings, self._store.home, settings.session)
            self._server, tasks = Server(settings.listener, status), _Tasks(stack)
            await self._open(self._server, stack)
            tasks.start(self._server.run())
            stack.callback(status.start_has_ended.set)
            stack.callback(status.stopping.set)
            tasks.start(_tidy(self._store))
            self._stop, self._failure = tasks.start(status.stopping.wait()), tasks.failure
            is_outdated = False
            while not status.stopping.is_set():
                try:
                    await self._term(is_outdated)
                except StartOver as loss:
                    is_outdated = isinstance(loss, Outdated)
                    log.log(
                        logging.INFO if is_outdated else logging.WARNING, "%s; recovering as a standby", loss
                    )

    async def _term(self, is_outdated: bool) -> None:
        settings, status, thread = self._settings, self._status, self._thread
        async with contextlib.AsyncExitStack() as stack:
            replica = self._start_replica(stack) if settings.replicate else None
            engine = await self._recover(replica, is_outdated)
            retrainers = Retrainers(engine, thread, settings.retraining)
            stack.push_async_callback(retrainers.close)
            snapshots = Snapshots(engine, thread, self._store, settings.snapshot_every)
            stack.push_async_callback(snapshots.finish)
            intake = Intake(engine, thread, self._store, status.monitor, retrainers, snapshots)
            async with contextlib.AsyncExitStack() as serving:
                await self._serve(intake, replica, serving)
            if replica:
                await replica.resign()  # a standby need not wait for the snapshot
            await snapshots.take_last(consistent=not intake.stall)

    async def _serve(
        self, intake: Intake, replica: "Replica | None", stack: contextlib.AsyncExitStack
    ) -> None:
        """Returns once the service is stopping, and all that was queued is answered."""
        status, tasks = self._status, _Tasks(stack)

        async def lead() -> None:
            for way in (ways := self._ways(intake)):
                await self._open(way, stack)
            await intake.lead()
            for way in ways:
                tasks.start(way.run())

        async def take_part(replica: "Replica") -> None:
            await replica.stand_by(intake, self._options)
            await lead()
            await replica.lead(intake)

        if (taking_part := replica and tasks.start(take_part(replica))) is None:
            await lead()
        if self._shards:
            intake.slicer.fewest = FEWEST_ON_RAY
            tasks.start(_mend(self._thread, self._shards))
        tasks.start(_sample(status, intake))
        applying, status.intake = tasks.start(intake.run()), intake
        status.start_has_ended.set()
        if announce := self._announce:
            log.info("serving %s", self._server.url)
            self._announce = None
            announce(self._server.url)
        try:
            await self._until_stopped(tasks.failure)
            log.info("stopping")
            if taking_part and intake.is_standby:
                taking_part.cancel()
            intake.stop()
            await applying
        except Exception:
            status.intake = None
            intake.stop()
            await applying  # it answers or gives back what is queued, and its error is the cause of others
            raise

    async def _until_stopped(self, work: asyncio.Future[Any]) -> None:
        """Or until the work is done. It raises the error of that, or of a part that outlasts the terms."""
        ended, _ = await asyncio.wait([work, self._stop, self._failure], return_when=asyncio.FIRST_COMPLETED)
        for task in ended:
            task.result()

    async def _open(self, way: Way, stack: contextlib.AsyncExitStack) -> None:
        await way.open()
        self._status.parts.append(way)
        stack.callback(self._status.parts.remove, way)
        stack.push_async_callback(way.close)

    def _ways(self, intake: Intake) -> list[Way]:
        """Those that only a leader has. Until the state is recovered, messages are safer with the broker."""
        settings, ways = self._settings, list[Way]()
        if settings.broker is not None:
            ways.append(Consumer(settings.broker, settings.topics, intake))
        if settings.kafka is not None:
            from sapflow_protocols.live.kafka import consumer

            ways.append(consumer.Consumer(settings.kafka, intake))
        return ways

    def _start_replica(self, stack: contextlib.AsyncExitStack) -> "Replica":
        from sapflow_protocols.live.kafka.replica import Replica

        assert self._settings.kafka
        status = self._status
        replica = Replica(self._settings.kafka, self._store, self._thread, self._server.url_from_afar)
        status.parts.append(replica)
        status.role = replica.role
        status.start_has_ended.set()  # there may be a leader to ask, so no request waits for this one
        stack.callback(status.parts.remove, replica)
        stack.push_async_callback(replica.resign)
        return replica

    def _start_shards(self, stack: contextlib.AsyncExitStack) -> "Shards":
        from sapflow_protocols.live.shards import Shards

        shards = stack.enter_context(contextlib.closing(Shards(lambda: self._abandon(_CLUSTER_LOST))))
        self._status.forests_problem = shards.problem
        return shards

    async def _recover(self, replica: "Replica | None", is_outdated: bool) -> Engine:
        settings, store, shards = self._settings, self._store, self._shards

        def recover(options: dict[str, Any], fill: Callable[[Engine], None] | None = None) -> Engine:
            engine = open_engine(store, options, fill, shards.adopt if shards else None)
            if shards:
                shards.mend()  # which waits for them to start
            return engine

        async def work() -> Engine:
            if replica is None:
                return await self._thread.run(lambda: recover(settings.options, settings.fill))
            is_there = store.directory.holds_state() and not is_outdated
            engine = await self._thread.run(lambda: recover({})) if is_there else None
            if engine is None or store.mark is None:
                await replica.install(lambda: first_engine(store, settings.options, settings.fill))
                engine = await self._thread.run(lambda: recover({}))
            if self._announce and not await self._thread.run(
                lambda: with_options(settings.state, engine, self._options) is not None
            ):
                self._options = {}
            return engine

        await self._until_stopped(recovering := asyncio.create_task(work()))
        if not recovering.done():
            log.info("stopped before the state was recovered")
            self._abandon(0)
        return recovering.result()

    def _abandon(self, status: int) -> NoReturn:
        """As safe as a crash, and no message is blamed for it."""
        self._store.in_flight.put_down()
        os._exit(status)  # the engine's work cannot be stopped, and must not write on without the lock


async def _mend(thread: EngineThread, shards: "Shards") -> None:
    while True:
        await asyncio.sleep(1)
        await thread.run(shards.mend)


async def _sample(status: Status, intake: Intake) -> None:
    while True:
        status.monitor.sample(summary := await intake.summary.recent())
        status.cautions.sample(summary, intake)
        await asyncio.sleep(1)


async def _tidy(store: Store) -> None:
    while True:
        with contextlib.suppress(OSError):  # which the record tells as its `problem`
            await asyncio.wrap_future(store.record.tidy(_TIDY_SECONDS))
        await asyncio.sleep(_TIDY_SECONDS * 2)
