"""Which column of a table is which, and what must be known of each before any row is read."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sapflow.events.definition import ROW
from sapflow.events.errors import brief
from sapflow.events.schema import Schema
from sapflow.events.values import Label, text_of
from sapflow.tables.cells import is_quantity, mostly
from sapflow.tables.columns import SAMPLE_ROWS
from sapflow_protocols.backtesting.plan import Plan
from sapflow_protocols.formats.tables.names import to_name
from sapflow_protocols.formats.tables.numbers import telling_numbers
from sapflow_protocols.formats.tables.table import Table
from sapflow_protocols.formats.tables.times import iso_seconds, telling_dates


class Entity(NamedTuple):
    column: int
    role: str
    type: str


@dataclass
class Positions:
    """Of the columns, by their names in the schema. `kinds` has the features' keys in that.

    `elsewhere` is as a `Table`'s, and `repeated` has the hashes that ids share.
    """

    entities: list[Entity]
    features: dict[str, int]
    time: int
    label: int
    label_time: int | None
    id: int | None
    time_name: str
    id_name: str
    kinds: dict[str, str] = field(default_factory=dict)
    elsewhere: dict[int, list[str]] = field(default_factory=dict)
    repeated: set[int] = field(default_factory=set)

    def schema(self, labels: list[Label], positive: Label) -> Schema:
        features: dict[str, list[str]] = {}
        for name, kind in self.kinds.items():
            features.setdefault(kind, []).append(name)
        named = {
            "id": self.id_name,
            "time": self.time_name,
            "entities": {e.role: e.type for e in self.entities},
        }
        return Schema(named | features | {"labels": sorted(labels, key=text_of), "positive": positive})


def surveyed(blocks: Iterator[Table], plan: Plan) -> Positions:
    """Goes through the whole table, so that every block is then read as the whole would be."""
    first = next(blocks)
    columns, samples, hashes = _found(first, plan), defaultdict[int, list[str]](list), []
    spelled = {c for c in (columns.time, columns.label_time, *columns.features.values()) if c is not None}
    for table in itertools.chain([first], blocks):
        for column in columns.features.values():
            if len(samples[column]) < SAMPLE_ROWS:
                samples[column] += table.filled_sample(column)
        for column in spelled:
            if table.columns[column].dtype == object and iso_seconds(table, column) is None:
                texts = table.distinct(column)[0] + columns.elsewhere.get(column, [])
                columns.elsewhere[column] = telling_numbers(texts) + telling_dates(texts)
        if columns.id is not None:
            texts, codes = table.distinct(columns.id)
            hashes.append(np.fromiter((hash(to_name(text)) for text in texts), np.int64)[codes])
    for name, column in columns.features.items():
        is_numeric = not samples[column] or mostly(is_quantity, samples[column][:SAMPLE_ROWS])
        columns.kinds[name] = (
            plan.schema.features[name] if plan.schema else "numbers" if is_numeric else "categories"
        )
    if hashes:
        ordered = np.concatenate(hashes)
        ordered.sort()
        columns.repeated = set(ordered[1:][ordered[1:] == ordered[:-1]].tolist())
    return columns


def _found(table: Table, plan: Plan) -> Positions:
    def optional(wanted: str | None, flag: str) -> int | None:
        return None if wanted is None else table.require(wanted, flag)

    taken: set[str] = set()

    def unique(name: str, use: str) -> str:
        """A column may have two uses, but a name in a schema has one."""
        while name in taken:
            name += f"_{use}"
        taken.add(name)
        return name

    if schema := plan.schema:  # whose names are titles, whatever they look like
        entities = [
            Entity(table.require(c, "the schema"), c, of_type) for c, of_type in schema.entities.items()
        ]
        features = {name: table.require(name, "the schema") for name in schema.features}
        time, time_name = table.require(plan.time_column, "the schema"), plan.time_column
        is_numbered = schema.id == "id" and table.find("id") is None
        id_column, id_name = None if is_numbered else table.require(schema.id, "the schema"), schema.id
    else:
        found = dict.fromkeys(_entity(table, given) for given in plan.entities)
        entities = [entity._replace(role=unique(entity.role, entity.type)) for entity in found]
        wanted = {table.require(given, "--feature"): given for given in plan.features}
        features = {
            unique(_name(table, column, given), "feature"): column for column, given in wanted.items()
        }
        time, id_column = (
            table.require(plan.time_column, "--time-column"),
            optional(plan.id_column, "--id-column"),
        )
        time_name = unique(_name(table, time, plan.time_column), "time")
        id_name = unique("id" if id_column is None else _name(table, id_column, str(plan.id_column)), "row")
    label = table.require(plan.label_column, "--label-column")
    label_time = optional(plan.label_time_column, "--label-time-column")
    columns = Positions(entities, features, time, label, label_time, id_column, time_name, id_name)
    inputs = {entity.column: "an entity" for entity in columns.entities} | dict.fromkeys(
        features.values(), "a feature"
    )
    if use := (inputs | {columns.time: "the time", columns.id: "the id"}).get(columns.label):
        raise table.error(f"{table.title(columns.label)} is the label column, and cannot be {use} too")
    if columns.label_time is not None and (use := inputs.get(columns.label_time)):
        raise table.error(
            f"{table.title(columns.label_time)} is the labels' time, which was not known at the row's own,"
            f" and cannot be {use} too"
        )
    return columns


def _entity(table: Table, given: str) -> Entity:
    wanted, equals, kind = given.rpartition("=")
    if not equals or given in (table.titles or ()):
        wanted, kind = given, ""
    column = table.require(wanted, "--entity")
    role = _name(table, column, wanted)
    kind = kind.strip() or role.replace(":", " ")
    if kind == ROW or ":" in kind:
        raise table.error(
            f"an entity's type may not be {ROW!r}, which is the rows' own, or hold a colon:"
            f" give {brief(role)} another, as in --entity COLUMN=TYPE"
        )
    return Entity(column, role, kind)


def _name(table: Table, column: int, wanted: str) -> str:
    """As the user spelled it, unless that was by its number."""
    title = table.titles[column] if table.titles else ""
    return (title or f"column {column + 1}") if wanted.isdecimal() else wanted
