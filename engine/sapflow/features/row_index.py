"""Under a schema, the histories of the whole table, of each category's values, and of pairs.

A row is in a history for each selected group of its cells. A pair's history has a twin at each of its two
members, with one row for each partner, the latest: that gives distinct counts over any window.

A row that is about to change is withdrawn, and is then `pending`. It enters again when another row changes
or a history is read, so a row that comes as several steps enters once.
"""

import math
from typing import Any

import numpy as np

from sapflow.compiled import (
    Array,
    Struct,
    array,
    grown,
    helper,
    integer,
    kernel,
    nested,
    on_demand,
    record_type,
)
from sapflow.events.times import DAY
from sapflow.features import histories
from sapflow.features.columns import Selection
from sapflow.features.histories import FIRST_CLASS, LABELLED, ROWS, Histories, Stamp, key_of
from sapflow.features.role_index import label_column
from sapflow.features.roles import LinkRoles, entity_of
from sapflow.graph.feature_index import FeatureIndex
from sapflow.graph.features import SparseRows, cells
from sapflow.graph.graph import Graph
from sapflow.graph.labels import Labels

WHOLE, NOTHING, WORDS = 0, 0, -1
"""The group of all rows; the part that every row has; and in `field_parts`, a text."""
_ROW = record_type(date="f8", serial="i8", time="f8")
_GROUP = record_type(parts="2i8", partners="i8")
_STORED = ("date", "serial", "time")


class RowIndex(Struct):
    """A row's parts are NOTHING, its entities, its categories and its dates, each as a number or else 0.

    The groups are WHOLE, the categories, and then the pairs. So many of a group's parts count `partners`.
    """

    histories: Histories = nested(Histories)
    roles: LinkRoles = nested(LinkRoles)
    labels: Labels = nested(Labels)
    features: SparseRows = nested(SparseRows)
    columns: FeatureIndex = nested(FeatureIndex)
    class_columns: Array = array(np.int64)
    rows: Array = array(_ROW)  # by vertex: the clock when it came, its serial number or 0, and its own time
    pending: int = integer()
    groups: Array = array(_GROUP)
    entities: int = integer()  # how many parts are
    first_date: int = integer()
    field_parts: Array = array(np.int64)  # by field, or NOTHING
    parts: Array = array(np.int64)
    word_counts: Array = array(np.int32, 2)  # [feature, column], as a history's counts

    def __init__(self, graph: Graph, roles: LinkRoles) -> None:
        self.histories, self.roles, self.graph = Histories(), roles, graph
        self.labels, self.features, self.columns = graph.labels, graph.features, graph.columns

    def reserve(self) -> None:
        if self.graph.rows.schema:
            self.rows = grown(self.rows, self.graph.room)
            self.field_parts = grown(self.field_parts, len(self.columns.field_names))
            self.word_counts = grown(self.word_counts, len(self.columns.keys))

    def select(self, selection: Selection) -> None:
        """The parts and the groups alone. `rebuild` must follow."""
        roles, fields = selection.roles, (*selection.categories, *selection.dates)
        self.entities, self.first_date = len(roles), 1 + len(roles) + len(selection.categories)
        self.parts, self.field_parts = np.zeros(1 + len(roles) + len(fields)), 0 * self.field_parts
        self.field_parts[[*fields]] = 1 + len(roles) + np.arange(len(fields))
        self.field_parts[[*selection.texts]] = WORDS
        groups = [((NOTHING, NOTHING), 0)] * selection.of_rows
        groups += [((self.field_parts[field], NOTHING), 0) for field in selection.categories]
        groups += [(self.parts_in(selection, pair), 1 + (pair[1] >= 0)) for pair in selection.pairs]
        self.groups = np.array(groups, _GROUP)

    def parts_in(self, selection: Selection, pair: tuple[int, int, int]) -> tuple[int, int]:
        role, partner, field = pair
        second = self.field_parts[field] if partner < 0 else 1 + selection.roles.index(partner)
        return 1 + selection.roles.index(role), second

    def rebuild(self, classes: int) -> None:
        self.histories.clear(classes, 0)
        self.word_counts, self.pending = np.zeros((len(self.word_counts), FIRST_CLASS + classes)), 0
        vertices = np.flatnonzero(self.rows["serial"])
        self._enter(vertices[np.argsort(self.rows["serial"][vertices])])

    def _enter(self, vertices: Array) -> None:
        while len(vertices) and len(vertices := vertices[_enter_all(self, vertices) :]):
            self.grow()

    def grow(self) -> bool:
        """False if there was room."""
        return self.histories.reserve(6 * len(self.groups))

    def settle(self) -> None:
        """After this, reading changes nothing."""
        self.grow()
        _settle(self)

    def redate(self, after: float, time: float) -> None:
        vertices = np.flatnonzero((self.rows["date"] > after) * self.rows["serial"])
        if len(vertices):
            self.settle()
            _leave_all(self, vertices)
            self.rows["date"][vertices] = time
            self._enter(vertices)

    def adopt(self, vertices: Array, now: float) -> None:
        """Make rows of vertices that came before the first schema, each dated at its first link."""
        links, order = np.flatnonzero(self.roles.serials), np.full((2, self.graph.room), np.inf)
        for ends in self.graph.links.records["ends"][links].T:
            np.minimum.at(order[0], ends, self.roles.serials[links])
            np.minimum.at(order[1], ends, self.roles.dates[links])
        vertices = vertices[np.argsort(order[0, vertices], kind="stable")]
        self.rows["date"][vertices] = self.rows["time"][vertices] = np.minimum(order[1, vertices], now)
        self.rows["serial"][vertices] = self.roles.serial + 1 + np.arange(len(vertices))
        self.roles.serial += len(vertices)

    def parts_of(self, vertices: Array) -> Array:
        parts = np.zeros((len(vertices), len(self.parts)), np.int64)
        _read_all(self, vertices.astype(np.int64), parts)
        return parts

    def state(self) -> dict[str, Any]:
        vertices = np.flatnonzero(self.rows["serial"])
        return {"vertices": vertices} | {name: self.rows[name][vertices] for name in _STORED}

    def restore(self, state: dict[str, Any]) -> None:
        for name in _STORED:
            self.rows[name][state["vertices"]] = state[name]


@helper
def has_room(index: RowIndex) -> bool:
    """For the rows that one step may enter."""
    return histories.has_room(index.histories, 6 * len(index.groups))


@helper
def is_row(index: RowIndex, vertex: int) -> bool:
    return vertex < len(index.rows) and index.rows[vertex].serial > 0


@helper
def date_in(index: RowIndex, vertex: int, days_before: float) -> float:
    """A row's date, to the second, from its feature."""
    return np.rint(index.rows[vertex].time - days_before * DAY)


@helper
def read_parts(index: RowIndex, vertex: int, parts: Array) -> None:
    features = index.features
    parts[NOTHING] = 1
    for part in range(1, len(parts)):
        parts[part] = entity_of(index.roles, vertex, 1 << part - 1) if part <= index.entities else 0
    for cell in cells(features, vertex):
        feature = features.columns[cell]
        part = index.field_parts[index.columns.fields[feature]]
        if part >= index.first_date:
            parts[part] = 2 * math.floor(date_in(index, vertex, features.values[cell])) + 1
        elif part > NOTHING:
            parts[part] = 1 + feature


@kernel
def _read_all(index: RowIndex, vertices: Array, parts: Array) -> None:
    for place, vertex in enumerate(vertices):
        read_parts(index, vertex, parts[place])


@helper
def group_key(group: int, first: int, second: int) -> int:
    return key_of(key_of(group, first), second)


@helper
def partners_key(group: int, side: int, member: int) -> int:
    return key_of(-2 * group - side, member)


@helper
def withdraw(index: RowIndex, vertex: int) -> None:
    """Call this before a change to a vertex's links or features."""
    if vertex != index.pending and is_row(index, vertex):
        settle(index)
        _change(index, vertex, -1)
        index.pending = vertex


@helper
def settle(index: RowIndex) -> None:
    if index.pending:
        _change(index, index.pending, 1)
        index.pending = 0


@kernel
def _settle(index: RowIndex) -> None:
    settle(index)


@helper
def begin_row(index: RowIndex, vertex: int, date: float) -> None:
    """Or go on with it, if it is a row already."""
    row = index.rows[vertex]
    if not row.serial:
        settle(index)
        index.roles.serial += 1
        row.date, row.serial, row.time, index.pending = date, index.roles.serial, date, vertex
    withdraw(index, vertex)


@helper
def end_row(index: RowIndex, vertex: int) -> None:
    if is_row(index, vertex):
        withdraw(index, vertex)
        index.pending = index.rows[vertex].serial = 0


@kernel
def _enter_all(index: RowIndex, vertices: Array) -> int:
    """Returns how many there was room for."""
    for done, vertex in enumerate(vertices):
        if not has_room(index):
            return done
        _change(index, vertex, 1)
    return len(vertices)


@kernel
def _leave_all(index: RowIndex, vertices: Array) -> None:
    for vertex in vertices:
        _change(index, vertex, -1)


@on_demand
def _change(index: RowIndex, vertex: int, step: int) -> None:
    """Enter a row with a step of 1, take it out with -1, or with 0 give it its label anew."""
    stamp, parts = (index.rows[vertex].date, index.rows[vertex].serial), index.parts
    label = label_column(index.labels, index.class_columns, vertex)
    read_parts(index, vertex, parts)
    _count_words(index, vertex, label, step)
    for number, group in enumerate(index.groups):
        first, second = parts[group.parts[0]], parts[group.parts[1]]
        if not (first and second):
            continue
        key = group_key(number, first, second)
        if not step:
            histories.relabel(index.histories, key, stamp, label)
            continue
        before = _latest(index.histories, key) if group.partners else stamp
        if step > 0:
            histories.insert(index.histories, key, stamp, label)
        else:
            histories.remove(index.histories, key, stamp)
        after = _latest(index.histories, key) if group.partners else stamp
        for side in range(group.partners * (before[1] != after[1])):
            key = partners_key(number, side, parts[group.parts[side]])
            if before[1]:
                histories.remove(index.histories, key, before)
            if after[1]:
                histories.insert(index.histories, key, after, ROWS)


@helper
def _latest(of: Histories, key: int) -> Stamp:
    """Its serial number is 0 if there is none."""
    root = histories.root_of(of, key)
    return histories.stamp_of(of, root and histories.nth(of, root, of.counts[root, ROWS] - 1, ROWS, 0))


@helper
def _count_words(index: RowIndex, vertex: int, label: int, step: int) -> None:
    if step and label >= LABELLED:
        for cell in cells(index.features, vertex):
            feature = index.features.columns[cell]
            if index.field_parts[index.columns.fields[feature]] == WORDS:
                index.word_counts[feature, LABELLED] += step
                index.word_counts[feature, label] += step * (label > LABELLED)


@helper
def note_label(index: RowIndex, vertex: int, old: int) -> None:
    """Call this once a vertex's label has changed from one in the `old` column."""
    if vertex != index.pending and is_row(index, vertex):
        _count_words(index, vertex, old, -1)
        _count_words(index, vertex, label_column(index.labels, index.class_columns, vertex), 1)
        _change(index, vertex, 0)
