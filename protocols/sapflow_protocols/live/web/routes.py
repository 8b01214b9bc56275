"""The table of the service's routes, who may use them, and those for events and for operators."""

import asyncio
import time
from collections import Counter
from functools import partial
from typing import Annotated, Any, Literal

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from sapflow.events.errors import EventError, UnknownVertex
from sapflow.events.values import as_name
from sapflow_protocols.journal.applying import standing
from sapflow_protocols.journal.records import Message
from sapflow_protocols.live import metrics
from sapflow_protocols.live.intake import Intake, NotReady
from sapflow_protocols.live.senders import Sender
from sapflow_protocols.live.status import Status
from sapflow_protocols.live.ways import NOT_THE_LEADER, Reply, Returned, Submission
from sapflow_protocols.live.web import guards
from sapflow_protocols.live.web.bodies import ENCODINGS, BadPayload, Uploads, come_back
from sapflow_protocols.live.web.dashboard import Dashboard
from sapflow_protocols.live.web.openapi import MSGPACK, Applied, Health, ServedSummary, Standing, describe
from sapflow_protocols.live.web.reads import Reads
from sapflow_protocols.live.web.replies import Route, TurnedAway, as_json, query_of

SOURCE = "http"
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_OF_EVENTS = {
    400: "The body is broken or cut short.",
    403: "The token may not send these events, or the request is from another origin.",
    408: "The body was too slow to arrive.",
    413: "The payload is over a limit.",
    415: f"The Content-Encoding is not one of {', '.join(ENCODINGS)}.",
    429: "The queue is full.",
    503: "The service is stopping, or is a standby.",
    504: "The service lost the lead while it replicated the events, which may or may not have been applied.",
    507: "The journal cannot be written.",
}
_ROLE = "With `leader` or `standby`, the status is 200 only if the service has that role."


class HealthQuery(msgspec.Struct):
    role: Annotated[Literal["", "leader", "standby"], msgspec.Meta(description=_ROLE)] = ""


class Routes:
    def __init__(self, status: Status, listener: guards.Listener) -> None:
        self.turned_away: Counter[int] = Counter()
        self._status = status
        self._listener = listener
        self._uploads = Uploads()
        reads, unready = Reads(status), {404: "It has another role.", 503: "It is not ready."}
        self._table = [
            Route(
                "POST",
                "/events",
                self._events,
                "Write events to the journal, apply them, and answer their questions.",
                Applied,
                refusals=_OF_EVENTS,
                alike=413,
            ),
            *reads.table(),
            Route(
                "GET",
                "/producers/{name}",
                self._producer,
                "The last `seq` or `offset` of a producer.",
                Standing,
            ),
            Route("GET", "/summary", self._summary, "The engine's counts and scores.", ServedSummary),
            Route("GET", "/metrics", self._metrics, "Prometheus metrics.", "text/plain"),
            Route(
                "GET",
                "/healthz",
                self._health,
                "Whether the service is ready.",
                Health,
                HealthQuery,
                refusals=unready,
                alike=503,
            ),
            Route("GET", "/openapi.json", self._description, "All routes, in OpenAPI.", dict[str, Any]),
            *Dashboard(status, listener, reads).table(),
        ]

    def table(self) -> list[web.RouteDef]:
        return [
            getattr(web, route.method.lower())(
                route.path.replace("{name}", r"{name:[\s\S]+}"), partial(_handle, route)
            )
            for route in self._table
        ]

    def description(self) -> dict[str, Any]:
        """In OpenAPI."""
        return describe(self._table, bool(self._listener.tokens))

    @web.middleware
    async def guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            self._admit(request)
            response = await handler(request)
        except TurnedAway as refusal:
            self.turned_away[refusal.status] += 1
            if isinstance(refusal, BadPayload):
                self._status.monitor.rejections.note_payload(SOURCE, str(refusal))
            response = as_json({"error": str(refusal)}, refusal.status, refusal.headers)
        except (EventError, UnknownVertex, NotReady) as error:
            status = 400 if isinstance(error, EventError) else 404 if isinstance(error, KeyError) else 503
            response = as_json({"error": str(error)}, status)
        response.headers.update(_HEADERS)
        return response

    def _admit(self, request: web.Request) -> None:
        if not self._listener.accepts_host(request.headers):
            raise TurnedAway(403, "without a token the service answers only to loopback host names")
        if request.path == "/":  # any page may link to the dashboard, which holds no data itself
            return
        if guards.is_from_another_origin(request.headers):
            raise TurnedAway(403, "a page from another origin may not use this service")
        if guards.needs_token(request.path) and self._listener.sender(request.headers) is None:
            cause = "send the service's token in the header 'Authorization: Bearer TOKEN'"
            raise TurnedAway(401, cause, {"WWW-Authenticate": "Bearer"})

    async def _events(self, request: web.Request) -> web.Response:
        intake, as_msgpack = await self._status.recovered(), MSGPACK in request.headers.get("Accept", "")
        sender = self._listener.sender(request.headers)
        assert sender is not None
        reply = await self._submit(await self._uploads.read(request, intake), intake, as_msgpack, sender)
        body = {"answers": list(map(msgspec.Raw, reply.answers)), "rejected": reply.result.rejected}
        if reply.result.confirmed:
            body["confirmed"] = reply.result.confirmed
        status = 413 if reply.is_refused else 200
        if as_msgpack:
            return web.Response(body=msgspec.msgpack.encode(body), status=status, content_type=MSGPACK)
        return as_json(body, status)

    async def _submit(self, message: Message, intake: Intake, as_msgpack: bool, sender: Sender) -> Reply:
        if self._status.stopping.is_set():
            raise come_back(503, "the service is stopping")
        if intake.is_stopping:
            raise self._refusal(NOT_THE_LEADER)
        if intake.stall:
            raise come_back(507, intake.stall)
        ended: asyncio.Future[Reply | Returned] = asyncio.get_running_loop().create_future()

        def end(outcome: Reply | Returned) -> None:
            if not ended.done():
                ended.set_result(outcome)

        intake.submit(Submission(message, SOURCE, time.perf_counter(), end, end, as_msgpack, sender=sender))
        if isinstance(outcome := await ended, Returned):
            raise self._refusal(outcome)
        return outcome

    def _refusal(self, returned: Returned) -> TurnedAway:
        cause, fault = returned
        if fault == "standby":
            leader = self._status.role().get("leader")
            return come_back(503, f"{cause}, and {f'the leader is {leader}' if leader else 'none leads yet'}")
        if fault == "in doubt":
            return TurnedAway(504, f"{cause}; these events may or may not have been applied")
        if fault == "stalled":
            return come_back(507, cause)
        return BadPayload(400 if fault == "cut" else 403, cause)

    async def _producer(self, request: web.Request) -> web.Response:
        name = as_name(request.match_info["name"], "producer")
        return as_json(await (await self._status.recovered()).read(lambda engine: standing(engine, name)))

    async def _summary(self, request: web.Request) -> web.Response:
        summary = await (await self._status.recovered()).summary.current()
        return as_json({**self._status.cautions.added_to(summary), **self._status.role()})

    async def _metrics(self, request: web.Request) -> web.Response:
        return web.Response(
            body=await metrics.render(self._status), headers={"Content-Type": metrics.CONTENT_TYPE}
        )

    async def _health(self, request: web.Request, query: HealthQuery) -> web.Response:
        status, role = self._status.text(), self._status.role()
        if status == "ready" and query.role not in ("", role.get("role", "leader")):
            raise TurnedAway(404, f"this service is no {query.role}")
        return as_json({"status": status, **role}, 200 if status == "ready" else 503)

    async def _description(self, request: web.Request) -> web.Response:
        return as_json(self.description())


async def _handle(route: Route, request: web.Request) -> web.Response:
    return await route.handler(request, *([query_of(request, route.query)] if route.query else []))
