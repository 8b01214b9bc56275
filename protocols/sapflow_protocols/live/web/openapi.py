"""The description of the routes, made from the table that serves them."""

import re
from importlib.metadata import version
from typing import Any, NotRequired, TypedDict

import msgspec

from sapflow.events.definition import Definition
from sapflow.events.kinds import KINDS
from sapflow.events.readings import Answer
from sapflow.events.summaries import Summary
from sapflow.events.values import MAX_NAME_LENGTH, Name
from sapflow_protocols.live.status import Role
from sapflow_protocols.live.web.guards import needs_token
from sapflow_protocols.live.web.replies import Route

JSON, MSGPACK = "application/json", "application/msgpack"
_PLACE = "#/components/schemas/{name}"
_GUARDED = {401: "The token is missing or wrong.", 403: "The request is from another origin, or host name."}
_NAME = {"type": "string", "minLength": 1, "maxLength": MAX_NAME_LENGTH}
_TIME = {"type": ["number", "string", "null"], "description": "Unix seconds, or ISO 8601."}


class Error(TypedDict):
    error: str


class Health(Role):
    status: str


class ServedSummary(Summary, Role):
    pass


class Standing(TypedDict):
    producer: Name
    seq: NotRequired[int]
    offset: NotRequired[int | None]


class Rejection(TypedDict):
    line: int
    cause: str
    event: NotRequired[Any]
    producer: NotRequired[Name]
    seq: NotRequired[int]
    offset: NotRequired[int]
    expected: NotRequired[int]
    events: NotRequired[int]


class Applied(TypedDict):
    answers: list[Answer]
    rejected: list[Rejection]
    confirmed: NotRequired[list[Standing]]


def describe(routes: list[Route], has_token: bool) -> dict[str, Any]:
    given = [route.gives for route in routes if not isinstance(route.gives, str)]
    types = list(dict.fromkeys([Error, Definition, *KINDS.values(), *given]))
    references, components = msgspec.json.schema_components(types, ref_template=_PLACE)
    schemas = dict(zip(types, references, strict=True))
    for kind in KINDS.values():  # as `parse` takes them, which is more than their classes hold
        event = components[kind.__name__]
        del event["properties"]["ignored"], event["additionalProperties"]
        event["properties"]["time"] = _TIME
        for field in event["properties"].values():
            if field.get("default", ...) is None:  # it stands for an absent field, and may not fit the type
                del field["default"]
    components["Describe"]["properties"]["features"] = {"type": "object"}
    common = components["SetSchema"]["properties"]
    del common["schema"]
    components["SetSchema"] |= {
        "properties": common | components["Definition"]["properties"],
        "required": ["op"],
    }
    components["Event"] = {"oneOf": [schemas[kind] for kind in KINDS.values()]}
    return {
        "openapi": "3.1.0",
        "info": {"title": "sapflow", "version": version("sapflow")},
        "paths": {route.path: {route.method.lower(): _operation(route, schemas)} for route in routes},
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"token": []}] if has_token else [],
    }


def _operation(route: Route, schemas: dict[Any, Any]) -> dict[str, Any]:
    is_text = isinstance(route.gives, str)
    good = (
        {route.gives: {"schema": {"type": "string"}}} if is_text else {JSON: {"schema": schemas[route.gives]}}
    )
    parameters = _parameters(route)
    refusals = ({400: "A parameter is bad, as the error says."} if parameters else {}) | _GUARDED
    responses = {"200": {"description": route.about, "content": good}} | {
        str(status): {"description": cause, "content": {JSON: {"schema": schemas[Error]}}}
        for status, cause in sorted((refusals | dict(route.refusals)).items())
    }
    operation = {
        "operationId": "_".join([route.method.lower(), *re.findall(r"\w+", route.path)]),
        "summary": route.about,
        "parameters": parameters,
        "responses": responses,
    }
    if route.alike:
        responses[str(route.alike)]["content"] = good
    if not needs_token(route.path):
        del responses["401"]
        operation["security"] = []
    if route.method == "POST":
        good[MSGPACK] = good[JSON]
        operation["requestBody"] = _events()
    return operation


def _parameters(route: Route) -> list[dict[str, Any]]:
    found = [{"name": "name", "in": "path", "required": True, "schema": _NAME}] * ("{name}" in route.path)
    if route.query:
        (query,) = msgspec.json.schema_components([route.query])[1].values()
        for name, schema in query["properties"].items():
            found.append(
                {"name": name, "in": "query", "required": name in query["required"], "schema": schema}
            )
    return found


def _events() -> dict[str, Any]:
    event = {"$ref": _PLACE.format(name="Event")}
    other = {
        "description": "Anything else is listed under `rejected`, and any good events beside it are applied."
    }
    return {
        "description": "One event or an array, or the same as JSON Lines or MessagePack.",
        "content": {JSON: {"schema": {"anyOf": [event, {"type": "array", "items": event}, other]}}},
    }
