"""The service's side of HTTP."""

import asyncio
import contextlib
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from sapflow.events.errors import EventError
from sapflow_protocols.journal.playback import Result
from sapflow_protocols.journal.records import Message, Refused
from sapflow_protocols.live import limits, metrics
from sapflow_protocols.live.intake import Intake, Submission
from sapflow_protocols.live.web import dashboard, guards

if TYPE_CHECKING:
    from sapflow_protocols.live.service import Service

SOURCE = "http"
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_MSGPACK = "application/msgpack"


class _TurnedAway(Exception):
    def __init__(self, status: int, cause: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(cause)
        self.status = status
        self.headers = headers or {}


def _come_back(status: int, cause: str) -> _TurnedAway:
    return _TurnedAway(status, f"{cause}; nothing was applied", {"Retry-After": "1"})


def _json(body: Any, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    text = msgspec.json.encode(body) + b"\n"
    return web.Response(body=text, status=status, content_type="application/json", headers=headers)


class Routes:
    def __init__(self, service: "Service", listener: guards.Listener) -> None:
        self._service = service
        self._listener = listener
        self._uploads = self._upload_bytes = 0
        self._page, self._page_policy = dashboard.page()

    def application(self) -> web.Application:
        application = web.Application(middlewares=[self._guard])
        application.add_routes(
            [
                web.post("/events", self._events),
                web.get("/summary", self._summary),
                web.get("/metrics", self._metrics),
                web.get("/healthz", self._health),
                web.get("/", self._dashboard),
                web.get("/dashboard/status", self._status),
                web.get("/dashboard/ask", self._ask),
            ]
        )
        return application

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            self._admit(request)
            response = await handler(request)
        except _TurnedAway as refusal:
            self._service.monitor.note_turned_away(refusal.status)
            response = _json({"error": str(refusal)}, refusal.status, refusal.headers)
        response.headers.update(_HEADERS)
        return response

    def _admit(self, request: web.Request) -> None:
        if not self._listener.accepts_host(request.headers):
            raise _TurnedAway(403, "without SAPFLOW_TOKEN the service answers only to loopback host names")
        if request.path == "/":  # any page may link to the dashboard, which holds no data itself
            return
        if guards.is_from_another_origin(request.headers):
            raise _TurnedAway(403, "a page from another origin may not use this service")
        if request.path != "/healthz" and not self._listener.accepts_token(request.headers):
            cause = "send the service's token in the header 'Authorization: Bearer TOKEN'"
            raise _TurnedAway(401, cause, {"WWW-Authenticate": "Bearer"})

    async def _events(self, request: web.Request) -> web.Response:
        intake = await self._service.recovered()
        with self._place_in_queue(intake):
            message = await self._read(request, intake)
        result = await self._submit(message, intake)
        body = {"answers": [answer.to_dict() for answer in result.answers], "rejected": result.rejected}
        if result.confirmed:
            body["confirmed"] = [{"producer": producer, "seq": seq} for producer, seq in result.confirmed]
        status = 413 if isinstance(message, Refused) else 200
        if _MSGPACK in request.headers.get("Accept", ""):
            return web.Response(body=msgspec.msgpack.encode(body), status=status, content_type=_MSGPACK)
        return _json(body, status)

    @contextlib.contextmanager
    def _place_in_queue(self, intake: Intake) -> Iterator[None]:
        """Requests still being read count against the queue's limits too."""
        if intake.is_full or self._uploads + intake.depth >= limits.MAX_QUEUED_MESSAGES:
            raise _come_back(507, intake.stall) if intake.stall else _come_back(429, "the queue is full")
        self._uploads += 1
        try:
            yield
        finally:
            self._uploads -= 1

    async def _read(self, request: web.Request, intake: Intake) -> Message:
        if (request.content_length or 0) > limits.MAX_PAYLOAD_BYTES:
            return limits.TOO_LARGE
        body = bytearray()
        try:
            async with asyncio.timeout(limits.UPLOAD_SECONDS):
                while chunk := await request.content.readany():
                    body += chunk
                    self._upload_bytes += len(chunk)
                    if len(body) > limits.MAX_PAYLOAD_BYTES:
                        return limits.TOO_LARGE
                    if self._upload_bytes + intake.queued_bytes > limits.MAX_QUEUED_BYTES:
                        raise _come_back(429, "the queue is full")
        except TimeoutError:
            raise _come_back(408, f"the body took over {limits.UPLOAD_SECONDS} s to arrive") from None
        except (web.RequestPayloadError, OSError):
            raise _TurnedAway(400, "the body is cut short or wrongly encoded; nothing was applied") from None
        finally:
            self._upload_bytes -= len(body)
        return limits.admitted(bytes(body))

    async def _submit(self, message: Message, intake: Intake) -> Result:
        if self._service.stopping.is_set():
            raise _come_back(503, "the service is stopping")
        if intake.stall:
            raise _come_back(507, intake.stall)
        ended: asyncio.Future[Result | str] = asyncio.get_running_loop().create_future()

        def end(outcome: Result | str) -> None:
            if not ended.done():
                ended.set_result(outcome)

        intake.submit(Submission(message, SOURCE, time.perf_counter(), end, end))
        if isinstance(outcome := await ended, str):
            raise _come_back(507, outcome)
        return outcome

    async def _summary(self, request: web.Request) -> web.Response:
        return _json((await self._service.recovered()).engine.summary())

    async def _metrics(self, request: web.Request) -> web.Response:
        return web.Response(
            body=metrics.render(self._service), headers={"Content-Type": metrics.CONTENT_TYPE}
        )

    async def _health(self, request: web.Request) -> web.Response:
        status = self._service.status()
        return _json({"status": status}, 200 if status == "ready" else 503)

    async def _dashboard(self, request: web.Request) -> web.Response:
        """Without the token the page still comes, to ask for it."""
        response = web.Response(text=self._page, content_type="text/html")
        response.headers["Content-Security-Policy"] = self._page_policy
        if not self._listener.accepts_token(request.headers):
            response.set_status(401)
            response.headers["WWW-Authenticate"] = "Bearer"
        return response

    async def _status(self, request: web.Request) -> web.Response:
        await self._service.recovered()
        return _json(dashboard.status(self._service))

    async def _ask(self, request: web.Request) -> web.Response:
        engine = (await self._service.recovered()).engine
        try:
            return _json(dashboard.ask(engine, request.query.get("vertex", ""), request.query.get("to", "")))
        except EventError as error:
            return _json({"error": str(error)}, 400)
