"""The way in over HTTP: the listening socket, and the life of the server behind it."""

import asyncio
import errno
import logging
import os
import socket
from collections.abc import Iterator

from aiohttp import web
from prometheus_client.core import Metric

from sapflow_protocols.errors import InputError
from sapflow_protocols.live.metrics import counter
from sapflow_protocols.live.status import Status
from sapflow_protocols.live.web.clients import Clients
from sapflow_protocols.live.web.guards import DEFAULT_PORT, Listener
from sapflow_protocols.live.web.routes import Routes

log = logging.getLogger("sapflow.live")


class Server:
    url: str
    url_from_afar: str
    _listening: asyncio.Server

    def __init__(self, listener: Listener, status: Status) -> None:
        self._listener, self._clients = listener, Clients()
        self._routes = Routes(status, listener)
        self._runner = web.AppRunner(
            web.Application(middlewares=[self._clients.watch, self._routes.guard]),
            access_log=None,
            shutdown_timeout=2,
            logger=_http_log(),
            max_line_size=1 << 15,  # room for the longest name and label, percent-encoded
            auto_decompress=False,  # aiohttp takes a cut gzip for a whole one
        )
        self._runner.app.add_routes(self._routes.table())

    async def open(self) -> None:
        await self._runner.setup()
        self._listening = await self._listen()
        host, port = self._listening.sockets[0].getsockname()[:2]
        near = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        self.url = f"http://[{near}]:{port}" if ":" in near else f"http://{near}:{port}"
        self.url_from_afar = self.url if near == host else f"http://{socket.gethostname()}:{port}"

    async def run(self) -> None:
        while True:
            await asyncio.sleep(1)
            self._clients.time_out()

    async def close(self) -> None:
        self._listening.close()
        await self._runner.cleanup()

    def problem(self) -> None:
        return None

    def metrics(self) -> Iterator[Metric]:
        yield counter("http_turned_away", "Requests turned away.", self._routes.turned_away, "status")
        yield counter("http_cut_off", "Clients cut off for being slow.", self._clients.cut_off)

    async def _listen(self) -> asyncio.Server:
        host, port, make_handler = self._listener.host, self._listener.port, self._runner.server
        assert make_handler is not None
        while True:
            number = DEFAULT_PORT if port is None else port
            try:
                return await asyncio.get_running_loop().create_server(
                    lambda: self._clients.around(make_handler()), host, number, backlog=1024
                )
            except OSError as error:
                if error.errno != errno.EADDRINUSE or port is not None:
                    cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
                    raise InputError(f"--http: cannot listen on {host}:{number}: {cause}") from None
                log.warning("port %d is taken, so another is used; --http chooses one", number)
                port = 0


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
