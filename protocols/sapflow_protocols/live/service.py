"""`sapflow serve`: start, run and stop the parts of the service on one asyncio loop."""

import asyncio
import concurrent.futures
import contextlib
import errno
import logging
import os
import signal
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from aiohttp import web

from sapflow import Engine
from sapflow_protocols.errors import InputError
from sapflow_protocols.journal.store import Store
from sapflow_protocols.live.intake import Intake
from sapflow_protocols.live.monitor import Monitor
from sapflow_protocols.live.mqtt.broker import Broker, Topics
from sapflow_protocols.live.mqtt.consumer import Consumer
from sapflow_protocols.live.retrainer import Retrainer, RetrainSettings
from sapflow_protocols.live.snapshots import Snapshots
from sapflow_protocols.live.startup import open_engine
from sapflow_protocols.live.web.guards import DEFAULT_PORT, Listener
from sapflow_protocols.live.web.routes import Routes

log = logging.getLogger("sapflow.live")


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


class Service:
    store: Store
    snapshots: Snapshots
    retrainer: Retrainer

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.monitor = Monitor()
        self.stopping = asyncio.Event()
        self.intake: Intake | None = None
        self.consumer: Consumer | None = None
        self._recovered = asyncio.Event()

    def status(self) -> str:
        if self.stopping.is_set():
            return "stopping"
        if self.intake is None:
            return "recovering"
        if self.intake.stall:
            return "cannot write the journal"
        return "waiting for the broker" if self.consumer and not self.consumer.subscribed else "ready"

    async def recovered(self) -> Intake:
        await self._recovered.wait()
        if self.intake is None:
            raise web.HTTPServiceUnavailable(text="the service did not start")
        return self.intake

    async def run(self, announce: Callable[[str], None]) -> None:
        """Serve until `stopping` is set. `announce` gets the URL, once the state is recovered."""
        async with contextlib.AsyncExitStack() as stack:
            self.store = stack.enter_context(Store(self.settings.state, self.settings.keep_journal))
            routes = Routes(self, self.settings.listener).application()
            runner = web.AppRunner(routes, access_log=None, shutdown_timeout=2, logger=_http_log())
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            stack.callback(self._recovered.set)
            url = await _listen(runner, self.settings.listener)
            engine = await self._recover()
            self.retrainer = Retrainer(engine, self.settings.retraining)
            stack.push_async_callback(self.retrainer.close)
            self.snapshots = Snapshots(engine, self.store, self.settings.snapshot_every)
            self.intake = Intake(engine, self.store, self.monitor, self.retrainer, self.snapshots)
            self._recovered.set()
            log.info("serving %s", url)
            announce(url)
            await self._serve(self.intake)
        log.info("stopped")

    async def _recover(self) -> Engine:
        """In a thread, so that /healthz and signals are answered. To abandon it is as safe as a crash."""
        opened: concurrent.futures.Future[Engine] = concurrent.futures.Future()
        opened.set_running_or_notify_cancel()

        def work() -> None:
            try:
                opened.set_result(open_engine(self.store, self.settings.options, self.settings.fill))
            except BaseException as error:
                opened.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        engine, stop = asyncio.wrap_future(opened), asyncio.create_task(self.stopping.wait())
        either: list[asyncio.Future[Any]] = [engine, stop]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        stop.cancel()
        if engine.done():
            return engine.result()
        log.info("stopped before the state was recovered")
        os._exit(0)  # a thread cannot be stopped, and must not write on without the lock

    async def _serve(self, intake: Intake) -> None:
        applying = asyncio.create_task(intake.run())
        helpers = [
            asyncio.create_task(self._sample(intake.engine)),
            asyncio.create_task(self.stopping.wait()),
        ]
        if self.settings.broker is not None:
            self.consumer = Consumer(self.settings.broker, self.settings.topics, self.store.identity, intake)
            helpers.append(asyncio.create_task(self.consumer.run()))
        try:
            done, _ = await asyncio.wait([applying, *helpers], return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
            log.info("stopping")
            if self.consumer:
                self.consumer.stop_taking()
            intake.stop()
            await applying
            if self.consumer:
                await self.consumer.flush()
        finally:
            self.stopping.set()
            for task in (applying, *helpers):
                task.cancel()
            await asyncio.gather(applying, *helpers, return_exceptions=True)
        await self.snapshots.take_last(consistent=not intake.stall)

    async def _sample(self, engine: Engine) -> None:
        while True:
            self.monitor.sample(engine.summary())
            await asyncio.sleep(1)


async def _listen(runner: web.AppRunner, listener: Listener) -> str:
    ports = [DEFAULT_PORT, 0] if listener.port is None else [listener.port]
    for port in ports:
        try:
            await web.TCPSite(runner, listener.host, port, backlog=1024).start()
            break
        except OSError as error:
            if error.errno != errno.EADDRINUSE or port == ports[-1]:
                cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
                raise InputError(f"--http: cannot listen on {listener.host}:{port}: {cause}") from None
            log.warning("port %d is taken, so another is used; --http chooses one", port)
    host, port = runner.addresses[0][:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _http_log() -> logging.Logger:
    """aiohttp logs a traceback for each malformed request, where one line is enough."""
    logger = logging.getLogger("sapflow.live.http")
    logger.addFilter(_without_traceback)
    return logger


def _without_traceback(record: logging.LogRecord) -> bool:
    if record.exc_info:
        record.msg, record.args = "%s: %r", (record.getMessage(), record.exc_info[1])
        record.exc_info = None
    return True


def serve(settings: Settings, announce: Callable[[str], None]) -> None:
    """Run until SIGTERM or Ctrl-C."""

    async def main() -> None:
        service = Service(settings)
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, service.stopping.set)
        await service.run(announce)

    asyncio.run(main())
