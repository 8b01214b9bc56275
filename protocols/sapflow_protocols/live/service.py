"""`sapflow serve`: start, run and stop the parts of the service.

ways in ──submit──▶ Intake's queue ──▶ commit: admit, journal, apply, encode ──reply──▶ ways in
└────────── the event loop ─────────┘  └──────── the engine's thread ────────┘
"""

import asyncio
import contextlib
import logging
import os
import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from sapflow import Engine
from sapflow_protocols.cluster.connection import connected
from sapflow_protocols.journal.ownership import Choice, choose_session
from sapflow_protocols.journal.store import Store
from sapflow_protocols.live.engine_thread import EngineThread
from sapflow_protocols.live.intake import Intake
from sapflow_protocols.live.mqtt.broker import Broker, Topics
from sapflow_protocols.live.mqtt.consumer import Consumer
from sapflow_protocols.live.retrainer import Retrainers, RetrainSettings
from sapflow_protocols.live.slices import FEWEST_ON_RAY
from sapflow_protocols.live.snapshots import Snapshots
from sapflow_protocols.live.startup import open_engine
from sapflow_protocols.live.status import Status
from sapflow_protocols.live.web.guards import Listener
from sapflow_protocols.live.web.server import Server

if TYPE_CHECKING:  # Ray is imported only when it is asked for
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
        EngineThread.drive(lambda thread: _run(settings, announce, thread))
    log.info("stopped")


async def _run(settings: Settings, announce: Callable[[str], None], thread: EngineThread) -> None:
    status, running = Status(), list[asyncio.Task[Any]]()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, status.stopping.set)
    async with contextlib.AsyncExitStack() as stack:
        store = stack.enter_context(Store(settings.state, settings.keep_journal, settings.keep_answers))
        shards = None if settings.ray is None else _shards(store, status, stack)
        stack.push_async_callback(thread.run, lambda: None)  # the lock is held until all work is done
        stack.push_async_callback(_cancel, running)
        status.ways.append(server := Server(settings.listener, status))
        if settings.broker is not None:
            choose_session(store.settings, store.home, settings.session)
            status.ways.append(Consumer(settings.broker, settings.topics, store, status))
        for way in status.ways:
            await way.open()
            stack.push_async_callback(way.close)
            running.append(asyncio.create_task(way.run()))
        stack.callback(status.start_has_ended.set)
        stack.callback(status.stopping.set)
        running.append(stop := asyncio.create_task(status.stopping.wait()))
        engine = await _recover(settings, thread, store, shards, stop)
        retrainers = Retrainers(engine, thread, settings.retraining)
        stack.push_async_callback(retrainers.close)
        snapshots = Snapshots(engine, thread, store, settings.snapshot_every)
        status.intake = intake = Intake(engine, thread, store, status.monitor, retrainers, snapshots)
        if shards:
            intake.slicer.fewest = FEWEST_ON_RAY
            running.append(asyncio.create_task(_mend(thread, shards)))
        status.start_has_ended.set()
        log.info("serving %s", server.url)
        announce(server.url)
        running += [
            asyncio.create_task(_sample(status, intake)),
            asyncio.create_task(_tidy(store)),
            applying := asyncio.create_task(intake.run()),
        ]
        await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
        for task in filter(asyncio.Task.done, reversed(running)):  # the intake's error is the cause of others
            task.result()
        log.info("stopping")
        intake.stop()
        await applying
        await snapshots.take_last(consistent=not intake.stall)


def _shards(store: Store, status: Status, stack: contextlib.AsyncExitStack) -> "Shards":
    from sapflow_protocols.live.shards import Shards

    shards = stack.enter_context(contextlib.closing(Shards(lambda: _abandon(store, _CLUSTER_LOST))))
    status.forests_problem = shards.problem
    return shards


async def _recover(
    settings: Settings, thread: EngineThread, store: Store, shards: "Shards | None", stop: asyncio.Task[Any]
) -> Engine:
    def work() -> Engine:
        engine = open_engine(store, settings.options, settings.fill, shards.adopt if shards else None)
        if shards:
            shards.mend()  # which waits for them to start
        return engine

    engine = thread.run(work)
    either: list[asyncio.Future[Any]] = [engine, stop]
    await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
    if not engine.done():
        log.info("stopped before the state was recovered")
        _abandon(store, 0)
    return engine.result()


def _abandon(store: Store, status: int) -> NoReturn:
    """As safe as a crash, and no message is blamed for it."""
    store.in_flight.put_down()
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


async def _cancel(tasks: list[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
