"""The routes of the review queue. None leaves a trace in the engine or the journal."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from typing import Annotated, Any, TypedDict

import msgspec
from aiohttp import web
from msgspec import Meta

from sapflow.events.definition import Definition
from sapflow.events.readings import (
    MAX_PAGE,
    MAX_TOP,
    Alerts,
    Answer,
    Drift,
    History,
    Models,
    Order,
    Top,
    VertexPage,
    Watches,
)
from sapflow.events.values import as_name
from sapflow.reads.reader import Reader
from sapflow_protocols.live import limits
from sapflow_protocols.live.admission import probabilities_in
from sapflow_protocols.live.intake import Intake
from sapflow_protocols.live.status import Status
from sapflow_protocols.live.web.replies import Route, TurnedAway, as_json
from sapflow_protocols.record.history import not_recorded

_Number = Annotated[int, Meta(ge=0, le=2**53)]
_Type = Annotated[str, Meta(description="Under --typed, only vertices of this type.")]
OF_NAMES = {404: "No vertex has this name."}
_OF_SCHEMA = {404: "There is no schema."}
_OF_HISTORY = {404: "The record has nothing on this name.", 507: "The record cannot be written."}
OF_SCANS = {429: f"{limits.MAX_SCANS} scans are under way.", 503: "The service is stopping."}


class TopQuery(msgspec.Struct, forbid_unknown_fields=True):
    label: Annotated[str, Meta(description="A class that some vertex has.")]
    k: Annotated[int, Meta(ge=1, le=MAX_TOP, description="How many cases to list.")] = 100
    type: _Type = ""
    by: Annotated[Order, Meta(description="With `value`, the order is by expected loss.")] = "probability"


class _PredictionsQuery(msgspec.Struct, forbid_unknown_fields=True):
    after: Annotated[_Number, Meta(description="The last page's `next`.")] = 0
    limit: Annotated[int, Meta(ge=1, le=MAX_TOP, description="The most answers to give.")] = 1000
    type: _Type = ""


class _VertexQuery(msgspec.Struct, forbid_unknown_fields=True):
    offset: Annotated[_Number, Meta(description="The neighbours to skip: the last page's `next`.")] = 0
    limit: Annotated[int, Meta(ge=0, le=MAX_PAGE, description="The most neighbours to give.")] = 100


class _AlertsQuery(msgspec.Struct, forbid_unknown_fields=True):
    after: Annotated[_Number, Meta(description="The last number that you have seen.")] = 0
    limit: Annotated[int, Meta(ge=1, le=MAX_PAGE, description="The most alerts to give.")] = MAX_PAGE


class Predictions(TypedDict):
    answers: list[Answer]
    next: int | None


class Reads:
    def __init__(self, status: Status) -> None:
        self._status, self._scans = status, 0

    def table(self) -> list[Route]:
        top = "The review queue: the open cases that are likeliest to be of the given class."
        every, page = "A page of answers for the unlabelled vertices.", "All that is known of a vertex."
        past = "The answers that were served about a row, and its labels."
        return [
            Route("GET", "/top", self._top, top, Top, TopQuery, OF_SCANS),
            Route("GET", "/predictions", self._predictions, every, Predictions, _PredictionsQuery, OF_SCANS),
            Route("GET", "/vertices/{name}", self._vertex, page, VertexPage, _VertexQuery, OF_NAMES),
            Route(
                "GET", "/alerts", self._alerts, "A page of alerts, the oldest first.", Alerts, _AlertsQuery
            ),
            Route("GET", "/watches", self._watches, "The watches, and what each has flagged.", Watches),
            Route("GET", "/schema", self._schema, "The schema in force.", Definition, None, _OF_SCHEMA),
            Route("GET", "/history/{name}", self._history, past, History, None, _OF_HISTORY),
            Route("GET", "/drift", self._drift, "The stream against what the model learned from.", Drift),
            Route("GET", "/models", self._models, "The models that are kept.", Models),
        ]

    async def top(self, request: web.Request, query: TopQuery) -> Top:
        intake = await self._status.recovered()
        with self._scanning(request) as check:
            prepare, advance = await intake.read(
                lambda engine: Reader(engine).ranking(query.label, query.k, query.type or None, query.by)
            )
            await asyncio.to_thread(prepare)
            return await intake.slicer.run(advance, check)

    async def _top(self, request: web.Request, query: TopQuery) -> web.Response:
        return as_json(await self.top(request, query))

    async def _predictions(self, request: web.Request, query: _PredictionsQuery) -> web.Response:
        intake = await self._status.recovered()
        with self._scanning(request) as check:
            advance = await intake.read(lambda engine: _pager(Reader(engine), query))
            return as_json(await intake.slicer.run(advance, check))

    @contextlib.contextmanager
    def _scanning(self, request: web.Request) -> Iterator[Callable[[], None]]:
        def check() -> None:
            if self._status.stopping.is_set() or request.transport is None or request.transport.is_closing():
                raise TurnedAway(503, "the service is stopping")

        if self._scans >= limits.MAX_SCANS:
            cause = (
                f"{limits.MAX_SCANS} scans are under way, which is the limit: try again when one has ended"
            )
            raise TurnedAway(429, cause, {"Retry-After": "1"})
        self._scans += 1
        try:
            yield check
        finally:
            self._scans -= 1

    async def _vertex(self, request: web.Request, query: _VertexQuery) -> web.Response:
        name, intake = request.match_info["name"], await self._status.recovered()
        return as_json(await intake.read(lambda engine: engine.vertex(name, query.offset, query.limit)))

    async def _alerts(self, request: web.Request, query: _AlertsQuery) -> web.Response:
        intake = await self._status.recovered()
        page = await intake.read(lambda engine: engine.alerts(query.after, query.limit))
        return as_json({"alerts": durable(intake, page["alerts"])})

    async def _watches(self, request: web.Request) -> web.Response:
        return as_json(await (await self._status.recovered()).read(lambda engine: engine.watches()))

    async def history(self, name: str) -> History | None:
        record = (await self._status.recovered()).store.record
        try:
            return await asyncio.wrap_future(record.history(str(as_name(name))))
        except OSError as error:
            raise TurnedAway(507, f"the record cannot be brought up to date: {error.strerror}") from None

    async def _history(self, request: web.Request) -> web.Response:
        if history := await self.history(name := request.match_info["name"]):
            return as_json(history)
        raise TurnedAway(404, not_recorded(name))

    async def _drift(self, request: web.Request) -> web.Response:
        return as_json(self._status.cautions.added_to(await (await self._status.recovered()).drift.current()))

    async def _models(self, request: web.Request) -> web.Response:
        return as_json(await (await self._status.recovered()).models.current())

    async def _schema(self, request: web.Request) -> web.Response:
        if schema := await (await self._status.recovered()).read(lambda engine: engine.schema):
            return as_json(schema)
        raise TurnedAway(404, 'there is no schema: send {"op":"schema",...}, or start with --schema FILE')


def durable(intake: Intake, alerts: list[Any]) -> list[Any]:
    """Until a hook's scores are journalled too, a crash could give an alert's number to another."""
    return [alert for alert in alerts if alert["number"] <= intake.last_alert]


def _pager(reader: Reader, query: _PredictionsQuery) -> Callable[[int], Predictions | None]:
    probabilities = probabilities_in(reader.classes, len(reader.classes))
    limit = min(query.limit, max(1, limits.MAX_PROBABILITIES // max(1, probabilities)))
    page: Predictions = {"answers": [], "next": query.after}

    def advance(count: int) -> Predictions | None:
        room = limit - len(page["answers"])
        answers, page["next"] = reader.answers_after(page["next"] or 0, min(count, room), query.type or None)
        page["answers"] += [answer.to_dict() for answer in answers]  # type: ignore[misc]
        return page if page["next"] is None or len(answers) == room else None

    return advance
