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
from typing import Any

from sapflow import Engine
from sapflow_protocols.journal.store import Store
from sapflow_protocols.live.engine_thread import EngineThread
from sapflow_protocols.live.intake import Intake
from sapflow_protocols.live.mqtt.broker import Broker, Topics
from sapflow_protocols.live.mqtt.consumer import Consumer
from sapflow_protocols.live.retrainer import Retrainers, RetrainSettings
from sapflow_protocols.live.snapshots import Snapshots
from sapflow_protocols.live.startup import open_engine
from sapflow_protocols.live.status import Status
from sapflow_protocols.live.web.guards import Listener
from sapflow_protocols.live.web.server import Server

log = logging.getLogger("sapflow.live")

# Beside a busy engine, each of the loop's system calls may wait this long for the GIL.
_SWITCH_SECONDS = 0.001


@dataclass(frozen=True)
class Settings:
    """`fill` loads the first facts into the engine of a new state."""

    state: Path
    listener: Listener
    broker: Broker | None = None
    topics: Topics = field(default_factory=lambda: Topics("sapflow"))
    options: dict[str, Any] = field(default_factory=dict)
    fill: Callable[[Engine], None] | None = None
    keep_journal: bool | None = None
    snapshot_every: int | None = None
    retraining: RetrainSettings = field(default_factory=RetrainSettings)


def serve(settings: Settings, announce: Callable[[str], None]) -> None:
    """Run until SIGTERM or Ctrl-C. `announce` gets the URL, once the state is recovered."""
    sys.setswitchinterval(_SWITCH_SECONDS)
    EngineThread.drive(lambda thread: _run(settings, announce, thread))
    log.info("stopped")


async def _run(settings: Settings, announce: Callable[[str], None], thread: EngineThread) -> None:
    status, running = Status(), list[asyncio.Task[Any]]()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, status.stopping.set)
    async with contextlib.AsyncExitStack() as stack:
        store = stack.enter_context(Store(settings.state, settings.keep_journal))
        stack.push_async_callback(thread.run, lambda: None)  # the lock is held until all work is done
        stack.push_async_callback(_cancel, running)
        status.ways.append(server := Server(settings.listener, status))
        if settings.broker is not None:
            status.ways.append(Consumer(settings.broker, settings.topics, store.identity, status))
        for way in status.ways:
            await way.open()
            stack.push_async_callback(way.close)
            running.append(asyncio.create_task(way.run()))
        stack.callback(status.start_has_ended.set)
        stack.callback(status.stopping.set)
        running.append(stop := asyncio.create_task(status.stopping.wait()))
        engine = await _recover(settings, thread, store, stop)
        retrainers = Retrainers(engine, thread, settings.retraining)
        stack.push_async_callback(retrainers.close)
        snapshots = Snapshots(engine, thread, store, settings.snapshot_every)
        status.intake = intake = Intake(engine, thread, store, status.monitor, retrainers, snapshots)
        status.start_has_ended.set()
        log.info("serving %s", server.url)
        announce(server.url)
        running += [
            asyncio.create_task(_sample(status, intake)),
            applying := asyncio.create_task(intake.run()),
        ]
        await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
        for task in filter(asyncio.Task.done, reversed(running)):  # the intake's error is the cause of others
            task.result()
        log.info("stopping")
        intake.stop()
        await applying
        await snapshots.take_last(consistent=not intake.stall)


async def _recover(settings: Settings, thread: EngineThread, store: Store, stop: asyncio.Task[Any]) -> Engine:
    """To abandon it is as safe as a crash."""
    engine = thread.run(lambda: open_engine(store, settings.options, settings.fill))
    either: list[asyncio.Future[Any]] = [engine, stop]
    await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
    if engine.done():
        return engine.result()
    log.info("stopped before the state was recovered")
    store.in_hand.put_down()
    os._exit(0)  # the work cannot be stopped, and must not write on without the lock


async def _sample(status: Status, intake: Intake) -> None:
    while True:
        status.monitor.sample(await intake.summary.recent())
        await asyncio.sleep(1)


async def _cancel(tasks: list[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
