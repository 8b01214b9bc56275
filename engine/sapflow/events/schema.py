"""A table's schema: which column is what, and how a row becomes a vertex with links and features.

This is the only place that knows the mapping. A row is the vertex `row:ID`. An entity column links it to the
vertex `TYPE:VALUE`, with the column's name as the role. The other columns are its features.
"""

import re
from collections.abc import Callable, Mapping
from math import isfinite
from numbers import Real
from typing import Any, NamedTuple, TypedDict

from sapflow.events.errors import EventError, brief, briefs, listed, suggestion
from sapflow.events.times import DAY, LATEST, check_time, text_of_time
from sapflow.events.values import (
    MAX_FEATURE_SIZE,
    MAX_NAME_LENGTH,
    Feature,
    Label,
    Name,
    as_label,
    as_meta,
    as_name,
    as_time,
    is_missing,
    plain,
    text_of,
)

ROW = "row"
"""The type of the rows' own vertices."""
MAX_ENTITIES, MAX_WORDS, MAX_WORD_LENGTH = 128, 64, 40
_WHOLE = re.compile(r"(0|-?[1-9][0-9]*)\.0+")
_SECONDS = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_COMPACT_DAY = re.compile(r"(19|20)[0-9]{2}(0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01])")
_LEAST_DATE = 1e6  # in seconds. A smaller number is a year, or a spreadsheet's count of days.
_WORD = re.compile(r"\w+")
_BOOLEANS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}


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
    missing: list[str]


class Record(NamedTuple):
    """A row as its schema reads it, without what is missing. `entities` has vertices by role."""

    name: str
    time: float | None
    entities: dict[str, str]
    cells: dict[str, Feature]


def _key(value: Any) -> str | None:
    """One text for 50, 50.0 and "50", and for True and "true"."""
    if type(value) is not str:
        if is_missing(value := plain(value)):
            return None
        is_fraction = type(value) is float and isfinite(value) and not value.is_integer()
        value = repr(value) if is_fraction else text_of(as_label(value, "its value"))
    if not (text := value.strip()):
        return None
    if text[-1] == "0" and (whole := _WHOLE.fullmatch(text)):
        text = whole[1]
    if len(text) > MAX_NAME_LENGTH or not text.isascii():
        as_name(text, "its value")
    return _BOOLEANS.get(text, text)


def row_name(value: Any) -> str:
    """The vertex of the row with this id."""
    if (key := _key(value)) is None:
        raise EventError("a row must have an id")
    return str(as_name(f"{ROW}:{key}", "its vertex"))


def _number(value: Any) -> float | None:
    if type(value) is float and abs(value) <= MAX_FEATURE_SIZE:
        return value
    if _is_blank(value := plain(value)):
        return None
    try:
        if type(value) is not bool and abs(number := float(value)) <= MAX_FEATURE_SIZE:
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    raise EventError(f"its value must be a number within ±{MAX_FEATURE_SIZE:g}, not {brief(value)}")


def _time(value: Any) -> float | None:
    if type(value) is float and abs(value) < LATEST:
        return value
    if _is_blank(value):
        return None
    if isinstance(value, str):
        is_number = _SECONDS.fullmatch(value := value.strip()) and not _COMPACT_DAY.fullmatch(value)
        value = float(value) if is_number else value
    seconds = as_time(value)
    if type(plain(value)) is int and _COMPACT_DAY.fullmatch(str(value)):
        raise EventError(f'{value} may be a date or Unix seconds: send "{value}" for a date, or {value}.0')
    if type(plain(value)) in (int, float):
        check_time(abs(seconds))
    return seconds


def _date(value: Any) -> str | None:
    if _is_blank(value):
        return None
    if isinstance(value, str | Real) and _SECONDS.fullmatch(key := str(_key(value))):
        if abs(float(key)) < _LEAST_DATE:
            raise EventError(f"its value must be ISO 8601 text or Unix seconds, not {brief(value)}")
        value = key
    as_time(text := text_of_time(_time(value) or 0.0))  # an offset may have taken it out of the calendar
    return text


def _text(value: Any) -> str | None:
    return as_meta(value.strip()) or None if isinstance(value, str) else _key(value)


def _is_blank(value: Any) -> bool:
    return is_missing(value) or (isinstance(value, str) and not value.strip())


_READERS: dict[str, Callable[[Any], Any]] = {
    "numbers": _number,
    "categories": _key,
    "dates": _date,
    "texts": _text,
}


class Schema:
    """It never changes. Columns are read in the order of their names, so the order given plays no part."""

    def __init__(self, given: object) -> None:
        self._definition = definition = _checked(given)
        self.id, self.time = definition["id"], definition.get("time")
        self.positive = definition.get("positive")
        self.entities: dict[str, str] = dict(sorted(definition.get("entities", {}).items()))
        self.labels: dict[str, Label] = {text_of(label): label for label in definition.get("labels", ())}
        self.dates, self.texts = definition.get("dates", []), definition.get("texts", [])
        self.features = dict(
            sorted((column, kind) for kind in _READERS for column in definition.get(kind, ()))
        )
        self.roles_of: dict[str, list[str]] = {}  # by type
        for role, of_type in self.entities.items():
            self.roles_of.setdefault(of_type, []).append(role)
        self._markers = frozenset(definition.get("missing", ()))
        self.input_columns = [*self.entities, *self.features]
        self.columns = [*filter(None, (self.id, self.time)), *self.input_columns]
        self._readers = [(column, _READERS[kind]) for column, kind in self.features.items()]

    def to_dict(self) -> dict[str, Any]:
        return as_meta(self._definition)

    def read(self, values: Mapping[str, Any]) -> Record:
        """All of a row, or else an EventError that names the column."""
        column, entities, cells = self.id, {}, {}
        if self._markers:
            values = self._unmarked(values)
        try:
            name = row_name(values[column])
            time = _time(values[column := self.time]) if self.time else None
            for column, of_type in self.entities.items():
                if (key := _key(values[column])) is not None:
                    entities[column] = as_name(f"{of_type}:{key}", "its vertex")
            for column, read in self._readers:
                if (cell := read(values[column])) is not None:
                    cells[column] = cell
        except KeyError:
            raise self._lacking(values) from None
        except EventError as error:
            raise EventError(f"column {brief(column)}: {error}") from None
        return Record(name, time, entities, cells)  # type: ignore[arg-type]

    def _unmarked(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {
            k: None if isinstance(v, str) and v.strip() in self._markers else v for k, v in values.items()
        }

    def _lacking(self, values: Mapping[str, Any]) -> EventError:
        lacking = [column for column in self.columns if column not in values]
        others = [key for key in values if key not in self.columns][:100]
        slip = next((f"; is {brief(key)} a slip?" for key in others if suggestion(key, lacking)), "")
        columns = f"column{'s' * (len(lacking) > 1)} {briefs(lacking, 10)}"
        return EventError(f"the row lacks the {columns}: send null for a value that is missing{slip}")

    def inputs(self, cells: dict[str, Feature], time: float) -> dict[str, Feature]:
        """The features that the models get. A date is its age in days, and a text is its words."""
        if not (self.dates or self.texts):
            return cells
        inputs: dict[str, Feature] = {}
        for column, cell in cells.items():
            if self.features[column] == "texts":
                words = [*dict.fromkeys(_WORD.findall(str(cell).casefold()))][:MAX_WORDS]
                inputs |= {f"{column}:{word[:MAX_WORD_LENGTH]}": True for word in words}
            elif self.features[column] == "dates":
                inputs[column] = ((time if isfinite(time) else 0.0) - as_time(cell)) / DAY
            else:
                inputs[column] = cell
        return inputs

    def numbers_in(self, cells: dict[str, Feature]) -> dict[str, Feature]:
        """The `inputs` that are numbers, with any values."""
        return {column: 0.0 for column in cells if self.features[column] in ("numbers", "dates")}

    def verbatim(self, cells: dict[str, Feature]) -> dict[str, Feature]:
        """The cells that `inputs` does not pass on as they are."""
        return {column: cells[column] for column in (*self.dates, *self.texts) if column in cells}

    # What `link`, `describe` and `update` may do:

    def is_row(self, name: Name) -> bool:
        """Or else it is an entity. Any other name is refused."""
        of_type, _, key = str(name).partition(":")
        if not key or (of_type != ROW and of_type not in self.roles_of):
            types = [ROW, *self.roles_of]
            raise EventError(
                f"{brief(name)} is of no type in the schema: a name is TYPE:VALUE, and "
                + listed("types", types)
                + suggestion(of_type, types)
            )
        if (usual := _key(key)) != key:
            raise EventError(
                f"a row would give {brief(name)} as {brief(f'{of_type}:{usual or 0}')}: send that"
            )
        return of_type == ROW

    def role_between(self, row: Name, entity: Name, role: object) -> str:
        if not self.is_row(row) or self.is_row(entity):
            raise EventError(
                "under a schema, a link goes from a row to an entity, "
                f"not from {brief(row)} to {brief(entity)}"
            )
        roles = self.roles_of[str(entity).partition(":")[0]]
        if role is None and len(roles) == 1:
            return roles[0]
        if role not in roles:
            problem = "the link needs a role" if role is None else f"{brief(role)} is not a role"
            raise EventError(f"{problem} for {brief(entity)}: {listed('roles of its type', roles)}")
        return str(role)

    def cells(self, features: Mapping[str, Feature]) -> dict[str, Feature]:
        """A row's described features, each read by its column's kind."""
        cells, features = {}, self._unmarked(features)
        for column in sorted(features):
            if column not in self.features:
                known = listed("features", self.features) + suggestion(column, self.features)
                raise EventError(f"the schema has no feature {brief(column)}: {known}")
            try:
                if (cell := _READERS[self.features[column]](features[column])) is not None:
                    cells[column] = cell
            except EventError as error:
                raise EventError(f"feature {brief(column)}: {error}") from None
        return cells

    def label(self, given: Label) -> Label:
        """A row's label as the schema spells it."""
        if not self.labels:
            return given
        if (label := self.labels.get(text_of(given))) is None:
            known = listed("labels", self.labels.values()) + suggestion(given, self.labels.values())
            raise EventError(f"the schema has no label {brief(given)}: {known}")
        return label

    def widened(self, later: "Schema") -> "Schema":
        """The later schema with this one's columns too. It may not change a kind, or drop a label."""
        kinds = dict(_kinds(self._definition))
        for column, kind in _kinds(later._definition):
            if kinds.get(column, kind) != kind:
                raise EventError(
                    f"column {brief(column)} is {kinds[column]}, and cannot become {kind}: give it a new name"
                )
        if dropped := [label for text, label in self.labels.items() if text not in later.labels]:
            raise EventError(f"a later schema may add labels, but this one drops {briefs(dropped, 10)}")
        both = later.to_dict() | {"entities": self.entities | later.entities}
        for key in _READERS:
            both[key] = [*dict.fromkeys([*self._definition.get(key, ()), *both.get(key, ())])]
        return Schema(both)


def _kinds(definition: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Each column, with its kind in words."""
    kinds = [(definition[key], f"the {key}") for key in ("id", "time") if key in definition]
    kinds += [(c, f"an entity of type {brief(t)}") for c, t in definition.get("entities", {}).items()]
    return kinds + [(column, f"one of the {key}") for key in _READERS for column in definition.get(key, ())]


def _checked(given: Any) -> dict[str, Any]:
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
    for column, kind in _kinds(definition):
        if column in seen:
            raise EventError(
                f"the schema has the column {brief(column)} twice: as {seen[column]}, and {kind}"
            )
        seen[column] = kind
    words = tuple(f"{column}:" for column in definition.get("texts", ()))
    if clashes := [column for column in seen if column.startswith(words)]:
        raise EventError(f"the column {brief(clashes[0])} is named as a text's word is: give it another name")
    labels, positive = definition.get("labels"), definition.get("positive")
    if labels and positive is not None and text_of(positive) not in map(text_of, labels):
        raise EventError(f"the schema's positive label {brief(positive)} is not among its labels")
    return definition


def _entry(key: str, value: Any) -> Any:
    if key in ("id", "time"):
        return _column(value, key)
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
