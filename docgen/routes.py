"""The reference of the service's routes, from its own OpenAPI description."""

from collections.abc import Iterator
from typing import Any

from docgen.markdown import link_to, table, with_code
from sapflow_protocols.live.status import Status
from sapflow_protocols.live.web.guards import Listener
from sapflow_protocols.live.web.routes import Routes

_INTRODUCTION = """\
# HTTP routes

These are the routes of [the service](../guides/serve.md). A running service gives the full shape of each
reply at `/openapi.json`. Percent-encode a name in a path. No `GET` changes the engine or counts as an
event.

A refusal has the body `{"error":"the cause"}`. Beside the statuses below, a route replies 400 to a bad
parameter, 401 if a [token](../guides/security.md) is missing or wrong, and 403 to a page from another
origin. The routes under `/dashboard/` serve only the dashboard, and may change."""
_COMMON, _COMMON_TO_READS = ("200", "401"), ("400", "403")


def blocks() -> Iterator[str]:
    description = Routes(Status(), Listener("127.0.0.1", None, {})).description()
    operations = {
        f"`{method.upper()} {path}`": operation
        for path, methods in description["paths"].items()
        for method, operation in methods.items()
        if not path.startswith("/dashboard/")
    }
    yield _INTRODUCTION
    yield table(("Route", "Purpose"), [(link_to(route), its["summary"]) for route, its in operations.items()])
    for route, operation in operations.items():
        yield f"## {route}"
        yield operation["summary"] + _keys(operation, description["components"]["schemas"])
        if query := [each for each in operation["parameters"] if each["in"] == "query"]:
            yield table(("Parameter", "Meaning"), [(f"`{each['name']}`", _meaning(each)) for each in query])
        common = _COMMON + (() if "requestBody" in operation else _COMMON_TO_READS)
        if refusals := [
            (s, its["description"]) for s, its in operation["responses"].items() if s not in common
        ]:
            yield table(("Status", "Cause"), refusals)


def _keys(operation: dict[str, Any], schemas: dict[str, Any]) -> str:
    shape = operation["responses"]["200"]["content"].get("application/json", {}).get("schema", {})
    keys = schemas.get(shape.get("$ref", "").rpartition("/")[2], {}).get("properties")
    return f" The reply can hold {', '.join(f'`{key}`' for key in keys)}." if keys else ""


def _meaning(parameter: dict[str, Any]) -> str:
    schema = parameter["schema"]
    sentences = [with_code(schema["description"])]
    if schema.get("maximum", 2**53) < 2**53:
        sentences.append(f"At most {schema['maximum']:,}.")
    if parameter["required"]:
        sentences.append("Required.")
    elif schema["default"] != "":
        sentences.append(f"Default: `{schema['default']}`.")
    return " ".join(sentences)
