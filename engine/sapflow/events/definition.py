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
    """A schema as it is given.

    Attributes:
        id: The column that names each row. The default is `id`. Its values are read as categories are.
        time: The column that says when the row came, in ISO 8601 or Unix seconds. An integer such as
            `20250430` could be either, and is refused. Without this key, the event's own `time` is used.
        entities: The columns that name things which many rows share, each with the type of those things. The
            row is linked to the vertex `TYPE:VALUE`, in the role of the column. Give two columns one type if
            they name the same things, as a payer and a payee do. Their values are read as categories are.
        numbers: The columns of quantities. A value is a number, or the text of one.
        categories: The columns of codes and kinds, which have no order. A value is text, a number or a
            boolean. `50`, `50.0` and `"50"` are one value, and `"050"` is another.
        dates: The columns of dates, in ISO 8601, as `20241201`, or in Unix seconds. The models read how many
            days before the row's time each date lies, and its place in the calendar.
        texts: The columns of free text. The models read the first 64 different words of each value.
        labels: The labels that a row may have. Without this key, any label is taken.
        positive: The label that a backtest and the review queue look for, such as `fraud`.
        value: The column of numbers that says how much a positive row loses. The models read it only if it is
            among the `numbers` too.
        noun: What the reasons and the dashboard call a row, such as `payment`.
        missing: Texts that mean a missing value, such as `NA`.
    """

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
