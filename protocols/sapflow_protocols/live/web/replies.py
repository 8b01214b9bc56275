"""What every route shares: its description, its query, a reply in JSON, and a refusal."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple, TypeVar

import msgspec
from aiohttp import web

from sapflow.events.errors import brief, listed

Query = TypeVar("Query", bound=msgspec.Struct)
_to_json_lines = msgspec.json.Encoder().encode_lines


class Route(NamedTuple):
    """`gives` is the type of a good reply's JSON, or else its media type. `refusals` has causes by status.

    A `{name}` in the path may have slashes. With a `query`, the handler gets one after the request.
    """

    method: str
    path: str
    handler: Callable[..., Awaitable[web.Response]]
    about: str
    gives: Any
    query: type[msgspec.Struct] | None = None
    refusals: Mapping[int, str] = {}
    alike: int | None = None  # the refusal whose body is like a good reply's, and not an error


class TurnedAway(Exception):
    def __init__(self, status: int, cause: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(cause)
        self.status = status
        self.headers = headers or {}


def as_json(body: Any, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    text = _to_json_lines([body])
    return web.Response(body=text, status=status, content_type="application/json", headers=headers)


def query_of(request: web.Request, kind: type[Query]) -> Query:
    """A parameter that is empty is absent. One that is misspelt or repeated must not pass unnoticed."""
    known = kind.__struct_fields__
    if kind.__struct_config__.forbid_unknown_fields:
        for key in request.query:
            if key not in known:
                raise TurnedAway(400, f"unknown parameter {brief(key)}: {listed('parameters', known)}")
            if len(request.query.getall(key)) > 1:
                raise TurnedAway(400, f"the parameter {key} is given more than once")
    try:
        return msgspec.convert({key: text for key, text in request.query.items() if text}, kind, strict=False)
    except msgspec.ValidationError as error:
        raise TurnedAway(400, f"bad query: {error}".replace("$.", "")) from None
