"""A schema as users write it, and the checks that it must pass."""

from collections.abc import Mapping
from typing import Any, TypedDict

from sapflow.events.cells import READERS
from sapflow.events.errors import EventError, brief, listed, suggestion
from sapflow.events.values import (
    Label,
    as_label,
    as_name,
    text_of,
)

ROW = "row"
"""The type of the rows' own vertices."""
MAX_ENTITIES = 128
_LONGEST_NOUN = 40


class Definition(TypedDict, total=False):
    """A schema as it is given. docs/tables.md describes the keys."""

    id: str
    time: str
    entities: dict[str, str]
    numbers: list[str]
    categories: list[str]
    dates: list[str]
    texts: list[str]
    labels: list[Label]
    positive: Label
    value: str
    noun: str
    missing: list[str]


def kinds_of(definition: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Each column, with its kind in words."""
    kinds = [(definition[key], f"the {key}") for key in ("id", "time") if key in definition]
    kinds += [(c, f"an entity of type {brief(t)}") for c, t in definition.get("entities", {}).items()]
    return kinds + [(column, f"one of the {key}") for key in READERS for column in definition.get(key, ())]


def as_definition(given: Any) -> dict[str, Any]:
    """The definition in its plain form, with no empty entry."""
    if not isinstance(given, Mapping):
        raise EventError(f"a schema must be an object of columns by their kinds, not {brief(given)}")
    keys = [*Definition.__annotations__]
    if unknown := [key for key in given if key not in keys and (key, given[key]) != ("op", "schema")]:
        known = listed("keys", keys) + suggestion(unknown[0], keys)
        raise EventError(f"a schema has no key {brief(unknown[0])}: {known}")
    entries = {key: _entry(key, given[key]) for key in keys if given.get(key) is not None}
    definition = {"id": "id"} | {key: entry for key, entry in entries.items() if entry not in ([], {})}
    seen: dict[str, str] = {}
    for column, kind in kinds_of(definition):
        if column in seen:
            raise EventError(
                f"the schema has the column {brief(column)} twice: as {seen[column]}, and {kind}"
            )
        seen[column] = kind
    if seen.get(value := definition.get("value", ""), "one of the numbers") != "one of the numbers":
        raise EventError(f"the schema's value must be a number, and {brief(value)} is {seen[value]}")
    words = tuple(f"{column}:" for column in definition.get("texts", ()))
    if clashes := [column for column in seen if column.startswith(words)]:
        raise EventError(f"the column {brief(clashes[0])} is named as a text's word is: give it another name")
    labels, positive = definition.get("labels"), definition.get("positive")
    if labels and positive is not None and text_of(positive) not in map(text_of, labels):
        raise EventError(f"the schema's positive label {brief(positive)} is not among its labels")
    return definition


def _entry(key: str, value: Any) -> Any:
    if key in ("id", "time", "value"):
        return _column(value, key)
    if key == "noun":
        if not isinstance(value, str) or not 0 < len(value.strip()) <= _LONGEST_NOUN:
            raise EventError(f'the schema\'s noun must be a short text such as "payment", not {brief(value)}')
        return as_name(value.strip(), "the schema's noun")
    if key == "positive":
        return as_label(value, "the schema's positive label")
    if key == "entities":
        if not isinstance(value, Mapping) or len(value) > MAX_ENTITIES:
            raise EventError(
                f"the schema's entities must map up to {MAX_ENTITIES} columns to types, "
                'as in {"payer":"account"}'
            )
        return {_column(column, key): _type(of_type, column) for column, of_type in value.items()}
    if not isinstance(value, list | tuple):
        raise EventError(f"the schema's {key} must be a list, not {brief(value)}")
    if key == "labels":
        labels = [as_label(label, "each of the schema's labels") for label in value]
        return [*{text_of(label): label for label in labels}.values()]
    return [_column(column, key) for column in value]


def _column(value: Any, key: str) -> str:
    if not isinstance(value, str):
        raise EventError(f"a column in the schema's {key} must be text, not {brief(value)}")
    return str(as_name(value, f"a column in the schema's {key}"))


def _type(value: Any, column: str) -> str:
    if not isinstance(value, str) or value == ROW or ":" in value:
        raise EventError(
            f"the type of the entity {brief(column)} must be text with no colon, and not {ROW!r}, "
            f"which is the rows' own; not {brief(value)}"
        )
    return str(as_name(value, f"the type of the entity {brief(column)}"))
