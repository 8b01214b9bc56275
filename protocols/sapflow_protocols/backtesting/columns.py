"""Which column of a table is which, and what must be known of each before any row is read."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sapflow.events.errors import brief
from sapflow.tables.cells import is_quantity, mostly
from sapflow.tables.columns import SAMPLE_ROWS
from sapflow_protocols.backtesting.plan import ROW, Plan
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
    """Each by its position. `elsewhere` is as a `Table`'s, and `repeated` has the hashes that ids share."""

    entities: list[Entity]
    features: dict[str, int]
    time: int
    label: int
    label_time: int | None
    id: int | None
    numeric: set[int] = field(default_factory=set)
    elsewhere: dict[int, list[str]] = field(default_factory=dict)
    repeated: set[int] = field(default_factory=set)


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
    columns.numeric = {
        c for c, cells in samples.items() if not cells or mostly(is_quantity, cells[:SAMPLE_ROWS])
    }
    if hashes:
        ordered = np.concatenate(hashes)
        ordered.sort()
        columns.repeated = set(ordered[1:][ordered[1:] == ordered[:-1]].tolist())
    return columns


def _found(table: Table, plan: Plan) -> Positions:
    def optional(wanted: str | None, flag: str) -> int | None:
        return None if wanted is None else table.require(wanted, flag)

    features = {table.require(wanted, "--feature"): wanted for wanted in plan.features}
    columns = Positions(
        list(dict.fromkeys(_entity(table, given) for given in plan.entities)),
        {_name(table, column, wanted): column for column, wanted in features.items()},
        table.require(plan.time_column, "--time-column"),
        table.require(plan.label_column, "--label-column"),
        optional(plan.label_time_column, "--label-time-column"),
        optional(plan.id_column, "--id-column"),
    )
    inputs = {entity.column: "an entity" for entity in columns.entities} | dict.fromkeys(
        features, "a feature"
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
