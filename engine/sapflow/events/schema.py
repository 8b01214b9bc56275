"""A table's schema: which column is what, and how a row becomes a vertex with links and features.

This is the only place that knows the mapping. A row is the vertex `row:ID`. An entity column links it to the
vertex `TYPE:VALUE`, with the column's name as the role. The other columns are its features.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from math import isfinite
from operator import itemgetter
from typing import Any

from sapflow.events.cells import READERS, read_key
from sapflow.events.definition import ROW, as_definition, kinds_of
from sapflow.events.errors import EventError, brief, briefs, listed, suggestion
from sapflow.events.records import RecordReader
from sapflow.events.times import DAY
from sapflow.events.values import (
    Feature,
    Label,
    Name,
    as_meta,
    as_time,
    text_of,
)

MAX_WORDS, MAX_WORD_LENGTH = 64, 40
ROW_PREFIX = f"{ROW}:"
_WORD, _SHORTENED = re.compile(r"\w+"), itemgetter(slice(MAX_WORD_LENGTH))
_seconds = lru_cache(4096)(as_time)


def is_row(name: Name | None) -> bool:
    return str(name).startswith(ROW_PREFIX)


class Schema:
    """It never changes. Columns are read in the order of their names, so the order given plays no part."""

    def __init__(self, given: object) -> None:
        self._definition = definition = as_definition(given)
        self.id, self.time = definition["id"], definition.get("time")
        self.positive, self.value = definition.get("positive"), definition.get("value")
        self.noun: str = definition.get("noun", ROW)
        self.entities: dict[str, str] = dict(sorted(definition.get("entities", {}).items()))
        self.labels: dict[str, Label] = {text_of(label): label for label in definition.get("labels", ())}
        self._booleans = {
            t.lower(): label for t, label in self.labels.items() if t.lower() in ("true", "false")
        }
        self.dates, self.texts = definition.get("dates", []), definition.get("texts", [])
        self.features = dict(
            sorted((column, kind) for kind in READERS for column in definition.get(kind, ()))
        )
        self.roles_of: dict[str, list[str]] = {}  # by type
        for role, of_type in self.entities.items():
            self.roles_of.setdefault(of_type, []).append(role)
        self._aside = None if self.value in self.features else self.value  # is kept, and is no input
        self.cell_kinds = self.features | ({self._aside: "numbers"} if self._aside else {})
        self._verbatim = [*self.dates, *self.texts, *filter(None, [self._aside])]
        self.input_columns = [*self.entities, *self.cell_kinds]
        self.columns = [*filter(None, (self.id, self.time)), *self.input_columns]
        self.reader = RecordReader(
            self.id, self.time, self.entities, self.cell_kinds, definition.get("missing", ())
        )

    def to_dict(self) -> dict[str, Any]:
        return as_meta(self._definition)

    def inputs(self, cells: dict[str, Feature], time: float) -> dict[str, Feature]:
        """The features that the models get. A date is its age in days, and a text is its words."""
        if not self._verbatim:
            return cells
        inputs = cells.copy()
        inputs.pop(self._aside, None)  # type: ignore[arg-type]
        for column in filter(cells.__contains__, self.dates):
            inputs[column] = ((time if isfinite(time) else 0.0) - _seconds(cells[column])) / DAY
        for column in filter(cells.__contains__, sorted(self.texts)):
            words = [*dict.fromkeys(_WORD.findall(str(inputs.pop(column)).casefold()))][:MAX_WORDS]
            inputs |= dict.fromkeys(map(f"{column}:".__add__, map(_SHORTENED, words)), True)
        return inputs

    def numbers_in(self, cells: dict[str, Feature]) -> dict[str, Feature]:
        """The `inputs` that are numbers, with any values."""
        return {column: 0.0 for column in cells if self.features.get(column) in ("numbers", "dates")}

    def verbatim(self, cells: dict[str, Feature]) -> dict[str, Feature]:
        """The cells that `inputs` does not pass on as they are."""
        return (
            {column: cells[column] for column in self._verbatim if column in cells} if self._verbatim else {}
        )

    # What `link`, `describe` and `update` may do:

    def check_name(self, name: Name) -> None:
        """Refuse one that no row or entity could have."""
        of_type, _, key = str(name).partition(":")
        if not key or (of_type != ROW and of_type not in self.roles_of):
            types = [ROW, *self.roles_of]
            raise EventError(
                f"{brief(name)} is of no type in the schema: a name is TYPE:VALUE, and "
                + listed("types", types)
                + (suggestion(of_type, types) if key else f"; a row's is {brief(f'{ROW}:{of_type}')}")
            )
        if (usual := read_key(key)) != key:
            raise EventError(
                f"a row would give {brief(name)} as {brief(f'{of_type}:{usual or 0}')}: send that"
            )

    def role_between(self, row: Name, entity: Name, role: object) -> str:
        self.check_name(row)
        self.check_name(entity)
        if not is_row(row) or is_row(entity):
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
        cells = {}
        for column in sorted(features):
            if column not in self.cell_kinds:
                known = listed("features", self.features) + suggestion(column, self.features)
                raise EventError(f"the schema has no feature {brief(column)}: {known}")
            try:
                if (
                    cell := self.reader.unmarked(READERS[self.cell_kinds[column]], features[column])
                ) is not None:
                    cells[column] = cell
            except EventError as error:
                raise EventError(f"feature {brief(column)}: {error}") from None
        return cells

    def label(self, given: Label) -> Label:
        """A row's label as the schema spells it. True, "True" and "TRUE" are one."""
        if not self.labels:
            return given
        text = text_of(given)
        if (label := self.labels[text] if text in self.labels else self._booleans.get(text.lower())) is None:
            known = listed("labels", self.labels.values()) + suggestion(given, self.labels.values())
            raise EventError(f"the schema has no label {brief(given)}: {known}")
        return label

    def widened(self, later: "Schema") -> "Schema":
        """The later schema with this one's columns too. It may not change a kind, or drop a label."""
        kinds = dict(kinds_of(self._definition))
        for column, kind in kinds_of(later._definition):
            if kinds.get(column, kind) != kind:
                raise EventError(
                    f"column {brief(column)} is {kinds[column]}, and cannot become {kind}: give it a new name"
                )
        if dropped := [label for text, label in self.labels.items() if text not in later.labels]:
            raise EventError(f"a later schema may add labels, but this one drops {briefs(dropped, 10)}")
        both = later.to_dict() | {"entities": self.entities | later.entities}
        for key in READERS:
            both[key] = [*dict.fromkeys([*self._definition.get(key, ()), *both.get(key, ())])]
        return Schema(both)
