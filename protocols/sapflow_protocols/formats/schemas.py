"""A schema's file."""

import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tomli_w

from sapflow.events.schema import Schema
from sapflow_protocols.errors import InputError
from sapflow_protocols.formats.output import PathLike


def read_schema(path: PathLike) -> dict[str, Any]:
    """Its definition, checked and in its plain form."""
    try:
        definition = tomllib.loads(Path(path).read_text("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: a schema must be TOML, saved as UTF-8: {error}") from None
    if not definition:
        raise InputError(f"{path}: the schema is empty")
    try:
        return Schema(definition).to_dict()
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def schema_text(definition: dict[str, Any], remarks: Iterable[str] = ()) -> str:
    """Each remark must be one line."""
    return "".join(f"# {remark}\n" for remark in remarks) + tomli_w.dumps(Schema(definition).to_dict())
