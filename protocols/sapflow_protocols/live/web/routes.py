"""The service's routes."""

import asyncio
import time
from collections import Counter
from typing import Any

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from sapflow.events.errors import EventError
from sapflow.events.values import as_name
from sapflow_protocols.journal.applying import standing
from sapflow_protocols.journal.records import Message
from sapflow_protocols.live import metrics
from sapflow_protocols.live.intake import Intake
from sapflow_protocols.live.status import Status
from sapflow_protocols.live.ways import Reply, Returned, Submission
from sapflow_protocols.live.web import dashboard, guards
from sapflow_protocols.live.web.bodies import TurnedAway, Uploads, broken, come_back

SOURCE = "http"
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_MSGPACK = "application/msgpack"
_to_json_lines = msgspec.json.Encoder().encode_lines


def _json(body: Any, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    text = _to_json_lines([body])
    return web.Response(body=text, status=status, content_type="application/json", headers=headers)


class Routes:
    def __init__(self, status: Status, listener: guards.Listener) -> None:
        self.turned_away: Counter[int] = Counter()
        self._status = status
        self._listener = listener
        self._uploads = Uploads()
        self._page, self._page_policy = dashboard.page()

    def table(self) -> list[web.RouteDef]:
        return [
            web.post("/events", self._events),
            web.get(r"/producers/{name:[\s\S]+}", self._producer),
            web.get("/summary", self._summary),
            web.get("/metrics", self._metrics),
            web.get("/healthz", self._health),
            web.get("/", self._dashboard),
            web.get("/dashboard/status", self._figures),
            web.get("/dashboard/ask", self._ask),
        ]

    @web.middleware
    async def guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            self._admit(request)
            response = await handler(request)
        except TurnedAway as refusal:
            self.turned_away[refusal.status] += 1
            response = _json({"error": str(refusal)}, refusal.status, refusal.headers)
        except EventError as error:
            response = _json({"error": str(error)}, 400)
        response.headers.update(_HEADERS)
        return response

    def _admit(self, request: web.Request) -> None:
        if not self._listener.accepts_host(request.headers):
            raise TurnedAway(403, "without SAPFLOW_TOKEN the service answers only to loopback host names")
        if request.path == "/":  # any page may link to the dashboard, which holds no data itself
            return
        if guards.is_from_another_origin(request.headers):
            raise TurnedAway(403, "a page from another origin may not use this service")
        if request.path != "/healthz" and not self._listener.accepts_token(request.headers):
            cause = "send the service's token in the header 'Authorization: Bearer TOKEN'"
            raise TurnedAway(401, cause, {"WWW-Authenticate": "Bearer"})

    async def _recovered(self) -> Intake:
        await self._status.start_has_ended.wait()
        if self._status.intake is None:
            raise web.HTTPServiceUnavailable(text="the service did not start")
        return self._status.intake

    async def _events(self, request: web.Request) -> web.Response:
        intake, as_msgpack = await self._recovered(), _MSGPACK in request.headers.get("Accept", "")
        reply = await self._submit(await self._uploads.read(request, intake), intake, as_msgpack)
        body = {"answers": list(map(msgspec.Raw, reply.answers)), "rejected": reply.result.rejected}
        if reply.result.confirmed:
            body["confirmed"] = reply.result.confirmed
        status = 413 if reply.is_refused else 200
        if as_msgpack:
            return web.Response(body=msgspec.msgpack.encode(body), status=status, content_type=_MSGPACK)
        return _json(body, status)

    async def _submit(self, message: Message, intake: Intake, as_msgpack: bool) -> Reply:
        if self._status.stopping.is_set():
            raise come_back(503, "the service is stopping")
        if intake.stall:
            raise come_back(507, intake.stall)
        ended: asyncio.Future[Reply | Returned] = asyncio.get_running_loop().create_future()

        def end(outcome: Reply | Returned) -> None:
            if not ended.done():
                ended.set_result(outcome)

        intake.submit(Submission(message, SOURCE, time.perf_counter(), end, end, as_msgpack))
        if isinstance(outcome := await ended, Returned):
            raise broken(outcome.cause) if outcome.is_cut else come_back(507, outcome.cause)
        return outcome

    async def _producer(self, request: web.Request) -> web.Response:
        name = as_name(request.match_info["name"], "producer")
        return _json(await (await self._recovered()).read(lambda engine: standing(engine, name)))

    async def _summary(self, request: web.Request) -> web.Response:
        return _json(await (await self._recovered()).summary())

    async def _metrics(self, request: web.Request) -> web.Response:
        return web.Response(
            body=await metrics.render(self._status), headers={"Content-Type": metrics.CONTENT_TYPE}
        )

    async def _health(self, request: web.Request) -> web.Response:
        status = self._status.text()
        return _json({"status": status}, 200 if status == "ready" else 503)

    async def _dashboard(self, request: web.Request) -> web.Response:
        """Without the token the page still comes, to ask for it."""
        response = web.Response(text=self._page, content_type="text/html")
        response.headers["Content-Security-Policy"] = self._page_policy
        if not self._listener.accepts_token(request.headers):
            response.set_status(401)
            response.headers["WWW-Authenticate"] = "Bearer"
        return response

    async def _figures(self, request: web.Request) -> web.Response:
        return _json(await dashboard.figures(self._status, await self._recovered()))

    async def _ask(self, request: web.Request) -> web.Response:
        vertex, to = request.query.get("vertex", ""), request.query.get("to", "")
        return _json(await (await self._recovered()).read(lambda engine: dashboard.ask(engine, vertex, to)))
