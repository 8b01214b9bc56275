"""A schema's file."""

import tomllib
from pathlib import Path
from typing import Any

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
