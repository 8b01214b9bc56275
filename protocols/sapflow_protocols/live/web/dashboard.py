"""The dashboard: one self-contained page, and the calls that only it makes."""

import base64
import contextlib
import hashlib
from importlib import resources
from typing import Annotated, Any

import msgspec
from aiohttp import web

from sapflow import Engine
from sapflow.events.values import as_name
from sapflow.reads.reader import Reader
from sapflow_protocols.live.status import Status
from sapflow_protocols.live.web.guards import Listener
from sapflow_protocols.live.web.reads import OF_SCANS, Reads, TopQuery, durable
from sapflow_protocols.live.web.replies import Route, TurnedAway, as_json

_SCRIPTS = (
    "parts",
    "words",
    "service",
    "health",
    "drift",
    "models",
    "drawing",
    "history",
    "case",
    "verdicts",
    "queue",
    "alerts",
    "start",
)
_EXACT_IN_A_BROWSER = 2**53


class _CaseQuery(msgspec.Struct, forbid_unknown_fields=True):
    vertex: str
    label: str = ""
    offset: Annotated[int, msgspec.Meta(ge=0, le=_EXACT_IN_A_BROWSER)] = 0


class _AlertsQuery(msgspec.Struct, forbid_unknown_fields=True):
    before: int


class _AskQuery(msgspec.Struct):
    vertex: str
    to: str = ""


class Dashboard:
    def __init__(self, status: Status, listener: Listener, reads: Reads) -> None:
        self._status, self._listener, self._reads = status, listener, reads
        self._html, self._policy = _page()

    def table(self) -> list[Route]:
        own, shape = "For the dashboard alone, and free to change: ", dict[str, Any]
        return [
            Route("GET", "/", self._page, "The dashboard.", "text/html", alike=401),
            Route("GET", "/dashboard/status", self._figures, own + "its figures.", shape),
            Route("GET", "/dashboard/queue", self._queue, own + "its queue.", shape, TopQuery, OF_SCANS),
            Route("GET", "/dashboard/case", self._case, own + "a case.", shape, _CaseQuery),
            Route("GET", "/dashboard/alerts", self._alerts, own + "older alerts.", shape, _AlertsQuery),
            Route("GET", "/dashboard/ask", self._ask, own + "an explained answer.", shape, _AskQuery),
        ]

    async def _page(self, request: web.Request) -> web.Response:
        """Without the token the page still comes, to ask for it."""
        response = web.Response(text=self._html, content_type="text/html")
        response.headers["Content-Security-Policy"] = self._policy
        if self._listener.sender(request.headers) is None:
            response.set_status(401)
            response.headers["WWW-Authenticate"] = "Bearer"
        return response

    async def _figures(self, request: web.Request) -> web.Response:
        if self._status.intake is None:
            return as_json({"status": self._status.text()})
        sender = self._listener.sender(request.headers)
        intake, monitor = await self._status.recovered(), self._status.monitor
        summary, review, options = await intake.summary.recent(), await intake.review.recent(), intake.options
        figures = {
            "summary": self._status.cautions.added_to(summary),
            "age": intake.summary.age,
            "status": self._status.text(),
            **self._status.role(),
            "stall": intake.stall,
            "model": options.model,
            "assume": options.assume,
            "queue": intake.depth,
            "history": list(monitor.history),
            "lately": monitor.lately(),
            "rejections": monitor.rejections.shown(),
            "user": sender and sender._asdict(),
            "retraining": {"every": options.retrain_every, "activity": intake.retrainers.signs.activity},
            "vertex_retraining": {
                "every": options.retrain_every if options.model == "blend" else 0,
                "activity": intake.retrainers.vertices.activity,
            },
        }
        if review["schema"]:
            figures |= {"drift": await intake.drift.recent(), "models": _exact(await intake.models.recent())}
        return as_json(figures | _exact(review | {"alerts": durable(intake, review["alerts"])}))

    async def _queue(self, request: web.Request, query: TopQuery) -> web.Response:
        top, intake = await self._reads.top(request, query), await self._status.recovered()
        return as_json(
            _exact({"vertices": await intake.read(lambda engine: Reader(engine).outlines(top["vertices"]))})
        )

    async def _alerts(self, request: web.Request, query: _AlertsQuery) -> web.Response:
        intake = await self._status.recovered()
        alerts = await intake.read(lambda engine: Reader(engine).alerts_before(query.before))
        return as_json(_exact({"alerts": durable(intake, alerts)}))

    async def _case(self, request: web.Request, query: _CaseQuery) -> web.Response:
        intake = await self._status.recovered()
        case = await intake.read(
            lambda engine: Reader(engine).case(query.vertex, query.label or None, query.offset)
        )
        with contextlib.suppress(TurnedAway):  # the page has a warning, and the case is still of use
            case["history"] = await self._reads.history(query.vertex)
        return as_json(_exact(case))

    async def _ask(self, request: web.Request, query: _AskQuery) -> web.Response:
        """It leaves no trace, and so needs no place in the journal."""

        def ask(engine: Engine) -> dict[str, Any]:
            ends = [as_name(end) for end in (query.vertex, query.to) if end]
            predict: Any = engine.predict_edge if query.to else engine.predict
            unknown = [end for end in ends if not Reader(engine).has_vertex(end)]
            return predict(*ends, explain=True, record=False).to_dict() | {"unknown": unknown}

        return as_json(_exact(await (await self._status.recovered()).read(ask)))


def _page() -> tuple[str, str]:
    """The HTML, and a content security policy that lets only its own script and style run."""
    folder = resources.files(__package__) / "page"
    html, style = ((folder / f"dashboard.{end}").read_text("utf-8") for end in ("html", "css"))
    script = "\n".join(['"use strict";', *((folder / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)])
    policy = (
        f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}; connect-src 'self'; "
        "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )
    html = html.replace("<style></style>", f"<style>{style}</style>")
    return html.replace("<script></script>", f"<script>{script}</script>"), policy


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _exact(value: Any) -> Any:
    """A browser would round a long integer name, and then label another vertex. Its text is the same name."""
    if isinstance(value, dict):
        return {key: _exact(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_exact(item) for item in value]
    return str(value) if type(value) is int and abs(value) >= _EXACT_IN_A_BROWSER else value
