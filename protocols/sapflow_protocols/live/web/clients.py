"""Cuts off clients that send half a request, or do not read their reply. aiohttp would wait for ever."""

import asyncio
import logging
import time
from typing import cast

from aiohttp import web
from aiohttp.typedefs import Handler

from sapflow_protocols.live import limits

log = logging.getLogger("sapflow.live")

_LARGE_REPLY = 1 << 20


class _Client(asyncio.Protocol):
    """Stands between a socket and aiohttp. `began` is when the request that is still arriving did."""

    transport: asyncio.Transport

    def __init__(self, handler: asyncio.Protocol, everyone: set["_Client"]) -> None:
        self.began: float | None = time.monotonic()
        self.is_served, self.unread, self.last_read = False, 0, time.monotonic()
        self._handler, self._everyone = handler, everyone

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._everyone.add(self)
        self._handler.connection_made(transport)

    def data_received(self, data: bytes) -> None:
        if self.began is None and not self.is_served:
            self.began = time.monotonic()
        self._handler.data_received(data)

    def eof_received(self) -> bool | None:
        return self._handler.eof_received()

    def connection_lost(self, error: Exception | None) -> None:
        self._everyone.discard(self)
        self._handler.connection_lost(error)

    def pause_writing(self) -> None:
        self._handler.pause_writing()

    def resume_writing(self) -> None:
        self._handler.resume_writing()

    def look(self, now: float) -> None:
        before, self.unread = self.unread, self.transport.get_write_buffer_size()
        if not before or self.unread != before:
            self.last_read = now


class Clients:
    """A connection that is idle between two requests is left alone."""

    def __init__(self) -> None:
        self.cut_off = 0
        self._everyone: set[_Client] = set()

    def around(self, handler: asyncio.Protocol) -> asyncio.Protocol:
        return _Client(handler, self._everyone)

    @web.middleware
    async def watch(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.transport is None:
            return await handler(request)
        client = cast(_Client, request.transport.get_protocol())
        client.began, client.is_served = None, True
        try:
            response = await handler(request)
        finally:
            client.is_served = False
        if (size := response.content_length or 0) > _LARGE_REPLY:
            self._make_room(size)
        return response

    def time_out(self) -> None:
        now, patience = time.monotonic(), limits.CLIENT_SECONDS
        for client in list(self._everyone):
            client.look(now)
            if client.unread and now - client.last_read > patience:
                self._cut_off(client, f"read nothing of its reply for {patience} s")
            elif not client.unread and client.began is not None and now - client.began > patience:
                self._cut_off(client, None)  # browsers open spare connections, so this is not worth a line

    def _make_room(self, size: int) -> None:
        now = time.monotonic()
        for client in self._everyone:
            client.look(now)
        behind = sorted(
            (client for client in self._everyone if client.unread), key=lambda client: client.last_read
        )
        excess = size + sum(client.unread for client in behind) - limits.MAX_UNSENT_BYTES
        for client in behind:
            if excess > 0:
                excess -= client.unread
                self._cut_off(
                    client,
                    f"was slowest to read, with over {limits.MAX_UNSENT_BYTES} bytes of replies unread",
                )

    def _cut_off(self, client: _Client, fault: str | None) -> None:
        if fault:
            log.warning("cut off a client that %s; its events were applied", fault)
        self.cut_off += 1
        self._everyone.discard(client)
        client.transport.abort()
