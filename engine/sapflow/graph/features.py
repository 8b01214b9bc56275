"""Described features, kept as sparse rows over numbered columns."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from sapflow.compiled import Array, Struct, array, entry_point, grown, helper, integer, kernel, nested
from sapflow.events.values import Feature
from sapflow.graph.feature_index import Column, FeatureIndex, Row
from sapflow.graph.signs import Pair

Snapshot = tuple[list[Column], list[float]]
"""Features by name, as they once stood. It is shared between examples, and never changed."""
NO_FEATURES: Snapshot = ([], [])
_LARGEST = 1e30  # so that sums of features fit in single precision
_STAGED = -1  # a row's start, until its staged entries are shown


class SparseRows(Struct):
    """Row r has `lengths[r]` entries of `columns` and `values`, from `starts[r]` on.

    `verbatim` has a row's values that the models do not read as they are: dates, texts, evicted categories.
    """

    starts: Array = array(np.int64)
    lengths: Array = array(np.int32)
    columns: Array = array(np.int32)
    values: Array = array(np.float64)
    used: int = integer()
    numbering: FeatureIndex = nested(FeatureIndex)

    def __init__(self, numbering: FeatureIndex) -> None:
        self.numbering = numbering
        self.verbatim: dict[int, dict[str, Feature]] = {}

    def reserve(self, rows: int) -> None:
        if rows > len(self.lengths):
            self.starts, self.lengths = grown(self.starts, rows), grown(self.lengths, rows)

    def get(self, row: int) -> Row:
        span = slice(self.starts[row], self.starts[row] + self.lengths[row])
        return self.columns[span].tolist(), self.values[span].tolist()

    def holders(self, columns: list[int], width: int) -> list[int]:
        """The rows that have any of these, among so many columns."""
        is_wanted, found = np.zeros(width, bool), np.zeros(len(self.lengths), bool)
        is_wanted[columns] = True
        _find_holders(self, is_wanted, found)
        return np.flatnonzero(found).tolist()

    def numbers(self, rows: Array, name: str) -> Array:
        """These rows' values of a numeric feature, with NaN for none."""
        found = np.full(len(rows), np.nan)
        if name in self.numbering.numbers:
            _find_values(self, rows.astype(np.int64), self.numbering.numbers[name], found)
        for place in np.flatnonzero(np.isnan(found) & bool(self.verbatim)).tolist():
            if type(value := self.verbatim.get(rows.item(place), {}).get(name)) is float:
                found[place] = value
        return found

    def put(self, row: int, columns: list[int], values: list[float]) -> None:
        start, length = self.starts.item(row), len(columns)
        if length > self.lengths.item(row):
            if (start := self.used) + length > len(self.columns):
                self.lengths[row] = 0
                self._make_room(length)
                start = self.used
            self.starts[row], self.used = start, start + length
        self._write(start, columns, values)
        self.lengths[row] = length

    def put_verbatim(self, row: int, values: Mapping[str, Feature] | None) -> None:
        if values:
            self.verbatim[row] = dict(values)
        else:
            self.verbatim.pop(row, None)

    def stage(self, row: int, features: Mapping[str, Feature]) -> int:
        """Write an empty row's entries where nothing reads them yet, and return their start.

        -1, with nothing done, if that takes more room or a new column, or the row is in use or staged.
        """
        columns, values = self.numbering.look_up(features)
        if None in columns or (start := self.used) + len(columns) > len(self.columns):
            return -1
        self._write(start, columns, values)
        return self._stage(row, len(columns))

    @cached_property
    def _stage(self) -> Callable[[int, int], int]:
        return entry_point(_stage, self, 0, 0)

    @cached_property
    def give_up(self) -> Callable[[int], int]:
        """Given a row that is about to be emptied, it counts its features as unused, and returns how many.

        -1, with nothing done, if the row is staged or is the last to have one of them.
        """
        return entry_point(_give_up, self, 0)

    def _write(self, start: int, columns: list[int], values: list[float]) -> None:
        if (length := len(columns)) == 1:  # a slice costs several times as much
            self.columns[start], self.values[start] = columns[0], values[0]
        elif length:
            self.columns[start : start + length], self.values[start : start + length] = columns, values

    def _make_room(self, length: int) -> None:
        """Drop the entries of replaced rows, and leave room that pays for the next such pass."""
        self._unpack(self.packed(np.flatnonzero(self.lengths)))
        size = 2 * (self.used + length) + len(self.starts) // 8
        self.columns, self.values = grown(self.columns, size), grown(self.values, size)

    def state(self) -> dict[str, Any]:
        verbatim = [[row, dict(values)] for row, values in self.verbatim.items()]
        return {**self.packed(np.flatnonzero(self.lengths)), "verbatim": verbatim}

    def packed(self, rows: Array) -> dict[str, Array]:
        """The entries of these rows, end to end."""
        lengths = self.lengths[rows]
        at = np.repeat(self.starts[rows] - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
        return {"rows": rows, "lengths": lengths, "columns": self.columns[at], "values": self.values[at]}

    def restore(self, state: dict[str, Any]) -> None:
        self._unpack(state)
        self.verbatim = {row: dict(values) for row, values in state["verbatim"]}

    def _unpack(self, state: dict[str, Array]) -> None:
        rows, lengths = state["rows"], state["lengths"]
        self.reserve(int(rows.max(initial=0)) + 1)
        self.lengths[rows], self.starts[rows] = lengths, np.cumsum(lengths) - lengths
        self.columns, self.values = state["columns"].copy(), state["values"].copy()
        self.used = len(self.columns)


@helper
def cells(rows: SparseRows, row: int) -> range:
    """Where a row's entries are."""
    return range(rows.starts[row], rows.starts[row] + rows.lengths[row])


@kernel
def _stage(rows: SparseRows, row: int, length: int) -> int:
    if row >= len(rows.lengths) or rows.lengths[row] or rows.starts[row] == _STAGED:
        return -1
    for cell in range(rows.used, rows.used + length):
        rows.numbering.uses[rows.columns[cell]] += 1
    rows.starts[row] = _STAGED
    rows.used += length
    return rows.used - length


@kernel
def _give_up(rows: SparseRows, row: int) -> int:
    if row >= len(rows.lengths) or rows.starts[row] == _STAGED:
        return -1
    for cell in cells(rows, row):
        if rows.numbering.uses[rows.columns[cell]] == 1:
            return -1
    for cell in cells(rows, row):
        rows.numbering.uses[rows.columns[cell]] -= 1
    return rows.lengths[row]


@helper
def value_of(rows: SparseRows, row: int, column: int) -> float:
    """Or NaN."""
    for cell in cells(rows, row):
        if rows.columns[cell] == column:
            return clipped(rows.values[cell])
    return np.nan


@kernel
def _find_values(rows: SparseRows, wanted: Array, column: int, found: Array) -> None:
    for place, row in enumerate(wanted):
        found[place] = value_of(rows, row, column)


@helper
def clipped(value: float) -> float:
    return max(-_LARGEST, min(_LARGEST, value))


@kernel
def _find_holders(rows: SparseRows, is_wanted: Array, found: Array) -> None:
    for row in range(len(found)):
        for cell in cells(rows, row):
            found[row] |= is_wanted[rows.columns[cell]]


class PairRows:
    """`numbers` gives each described pair its row in `rows`, as soon as it is accepted. Row 0 is empty."""

    def __init__(self, numbering: FeatureIndex) -> None:
        self.rows = SparseRows(numbering)
        self.rows.reserve(1)
        self.numbers: dict[Pair, int] = {}
        self.at: dict[int, set[Pair]] = {}  # by vertex
        self._free: list[int] = []

    def place(self, pair: Pair, keeps: bool) -> int:
        """The row for a pair's next features. Unless it `keeps` some, the row is then free for another."""
        number = self.numbers.get(pair, 0)
        if keeps and not number:
            number = self.numbers[pair] = self._free.pop() if self._free else len(self.numbers) + 1
            self.rows.reserve(number + 1)
            for end in pair:
                self.at.setdefault(end, set()).add(pair)
        elif number and not keeps:
            self._free.append(self.numbers.pop(pair))
            for end in set(pair):
                self.at[end].remove(pair)
                if not self.at[end]:
                    del self.at[end]
        return number

    def state(self) -> dict[str, Any]:
        """The rows are renumbered from 1, in the order of `pairs`."""
        numbers, packed = [0, *self.numbers.values()], SparseRows(self.rows.numbering)
        packed.starts, packed.lengths = self.rows.starts[numbers], self.rows.lengths[numbers]
        packed.columns, packed.values, verbatim = self.rows.columns, self.rows.values, self.rows.verbatim
        packed.verbatim = {new: verbatim[old] for new, old in enumerate(numbers) if old in verbatim}
        return {"pairs": np.array(list(self.numbers), np.int32).reshape(-1, 2), "rows": packed.state()}

    def restore(self, state: dict[str, Any]) -> None:
        self.rows.restore(state["rows"])
        for a, b in state["pairs"].tolist():
            self.place((a, b), True)
