"""Described features, kept as sparse rows over numbered columns."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any
from zlib import crc32

import numpy as np

from sapflow.compiled import Array, Struct, array, grown, helper, integer, kernel
from sapflow.events.errors import EventError, brief
from sapflow.events.values import Feature
from sapflow.graph.signs import Pair

Column = str | tuple[str, str | bool]
"""A numeric feature's name, or a name with one of its categories (text or a boolean)."""
Row = tuple[list[int], list[float]]
Snapshot = tuple[list[Column], list[float]]
"""Features by name, as they once stood. It is shared between examples, and never changed."""
NO_FEATURES: Snapshot = ([], [])
_EVICTED_AT_ONCE = 8  # one in so many, so that the search for their rows is seldom made
CODES = 1 << 24  # so that single precision holds a code
NUMBER = -1  # in place of a code
_LARGEST = 1e30  # so that sums of features fit in single precision
_STAGED = -1  # a row's start, until its staged entries are shown


class FeatureIndex(Struct):
    """Numbers the distinct features. One that nothing carries any more is forgotten, name and all.

    Past the `limit`, the rarest categories give way, and only numbers are refused. `numbers` has the oldest
    first. `promised` counts the features that wait on the tape, each of which may need a number.

    A field is a column that a schema has had, or an entity's attribute, numbered from 1. Each value of a
    category, and each word of a text, is a feature of its field.
    """

    fields: Array = array(np.int32)  # by feature, or 0
    codes: Array = array(np.float32)  # by feature: a hash of its category

    def __init__(self, limit: int) -> None:
        self.limit, self.promised, self.evicts, self.evicted = limit, 0, True, 0
        self.numbers: dict[Column, int] = {}
        self.keys: list[Column | None] = []
        self._uses: list[int] = []
        self._free: list[int] = []
        self._numeric = 0
        self._held: Collection[str] = ()
        self.released: dict[tuple[int, float], Column] | None = None  # by number and code, if they are wanted
        self.field_names = [""]
        self.field_numbers: dict[str, int] = {}

    def hold(self, names: Collection[str]) -> None:
        """These numeric features keep their numbers while nothing carries them, as the models go by those."""
        idle = [self.numbers[name] for name in self._held if name in self.numbers]
        self._held = names
        self.use(idle)
        self.release(idle)

    def add_fields(self, names: Iterable[str]) -> None:
        self.field_names = [*dict.fromkeys([*self.field_names, *names])]
        self.field_numbers = {name: number for number, name in enumerate(self.field_names)}
        for key, column in self.numbers.items():
            self._classify(key, column)

    def _classify(self, key: Column, column: int) -> None:
        if column >= len(self.fields):
            self.fields, self.codes = grown(self.fields, column + 1), grown(self.codes, column + 1)
        name, value = (key, "") if isinstance(key, str) else key
        if value is True and name not in self.field_numbers:
            name = name.rpartition(":")[0]
        self.fields[column] = self.field_numbers.get(name, 0)
        self.codes[column] = NUMBER if isinstance(key, str) else crc32(str(value).encode()) % CODES

    def surely_fit(self, features: Mapping[str, Feature]) -> bool:
        """If not, `check_room` tells once the tape has settled."""
        return self.evicts and self._numeric + self.promised + len(features) <= self.limit

    def check_room(self, features: Mapping[str, Feature]) -> None:
        """Unless it `evicts`, categories are refused too."""
        new = [key for key in self.new(features) if isinstance(key, str) or not self.evicts]
        if len(new) > (room := self.limit - (self._numeric if self.evicts else len(self.numbers))):
            key = new[room]
            raise EventError(
                f"feature {brief(key if isinstance(key, str) else key[0])} is past the limit of {self.limit} "
                "distinct numeric features: raise it with --max-features (max_features in Python)"
            )

    def new(self, features: Mapping[str, Feature]) -> list[Column]:
        return [key for key in _keys_of(features) if key not in self.numbers]

    def shortfall(self, features: Mapping[str, Feature]) -> int:
        """How many of these features would find no room."""
        room = self.limit - len(self.numbers)
        return 0 if len(features) <= room else max(0, len(self.new(features)) - room)

    def rarest(self, least: int) -> list[int]:
        """The categories to evict, and at least so many if it can. Of equally rare ones the oldest go."""
        categories = [column for key, column in self.numbers.items() if isinstance(key, tuple)]
        categories.sort(key=self._uses.__getitem__)
        return categories[: max(least, len(categories) // _EVICTED_AT_ONCE)]

    def acquire(self, features: Mapping[str, Feature]) -> Row:
        """The columns and values of these features; a category has the value 1."""
        columns, values = self.look_up(features)
        if None in columns:
            columns = [
                self.numbers[key] if key in self.numbers else self._number(key) for key in _keys_of(features)
            ]
        self.use(columns)
        return columns, values

    def look_up(self, features: Mapping[str, Feature]) -> tuple[list[Any], list[float]]:
        """As `acquire`, but it changes nothing, and a feature that has no column gets None."""
        columns, values = [], []
        for name, value in features.items():
            is_category = type(value) is str or type(value) is bool
            columns.append(self.numbers.get((name, value) if is_category else name))  # type: ignore[arg-type]
            values.append(1.0 if is_category else float(value))
        return columns, values

    def use(self, columns: list[int]) -> None:
        for column in columns:
            self._uses[column] += 1

    def _number(self, key: Column) -> int:
        if not self._free:
            self._free.append(len(self.keys))
            self.keys.append(None)
            self._uses.append(0)
        self.numbers[key] = column = self._free.pop()
        self.keys[column] = key
        self._numeric += isinstance(key, str)
        self._classify(key, column)
        return column

    def release(self, columns: list[int]) -> None:
        for column in columns:
            self._uses[column] -= 1
            key = self.keys[column]
            if not self._uses[column] and key is not None and key not in self._held:
                if self.released is not None:
                    self.released[column, self.codes.item(column)] = key
                del self.numbers[key]
                self.keys[column] = None
                self._free.append(column)
                self._numeric -= isinstance(key, str)

    def spell(self, rows: "SparseRows", row: int, features: Mapping[str, Feature]) -> bool:
        """Whether a row of as many entries holds just these features, in any order."""
        return dict(zip(*self.look_up(features), strict=True)) == dict(zip(*rows.get(row), strict=True))

    def decode(self, row: Row) -> dict[str, Feature]:
        pairs = ((self.keys[column], value) for column, value in zip(*row, strict=True))
        return dict((key, value) if isinstance(key, str) else key for key, value in pairs if key is not None)

    def state(self) -> dict[str, Any]:
        keys = [list(key) if isinstance(key, tuple) else key for key in self.keys]
        order = np.fromiter(self.numbers.values(), np.int32, len(self.numbers))
        uses = np.array(self._uses, np.int64)
        state = {
            "keys": keys,
            "uses": uses,
            "free": list(self._free),
            "order": order,
            "evicted": self.evicted,
        }
        return state | {"fields": list(self.field_names)}

    def restore(self, state: dict[str, Any]) -> None:
        self.keys = [tuple(key) if isinstance(key, list) else key for key in state["keys"]]
        self.numbers = {self.keys[column]: column for column in state["order"].tolist()}
        self._numeric, self.evicted = sum(isinstance(key, str) for key in self.keys), state["evicted"]
        self._uses, self._free = state["uses"].tolist(), list(state["free"])
        self.fields, self.codes = np.zeros((2, len(self.keys)))
        self.add_fields(state["fields"])


def _keys_of(features: Mapping[str, Feature]) -> list[Column]:
    return [(name, value) if isinstance(value, str | bool) else name for name, value in features.items()]


class SparseRows(Struct):
    """Row r has `lengths[r]` entries of `columns` and `values`, from `starts[r]` on.

    `verbatim` has a row's values that the models do not read as they are: dates, texts, evicted categories.
    """

    starts: Array = array(np.int64)
    lengths: Array = array(np.int32)
    columns: Array = array(np.int32)
    values: Array = array(np.float64)
    used: int = integer()

    def __init__(self) -> None:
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

    def numbers(self, rows: Array, numbering: FeatureIndex, name: str) -> Array:
        """These rows' values of a numeric feature, with NaN for none."""
        found = np.full(len(rows), np.nan)
        if name in numbering.numbers:
            _find_values(self, rows.astype(np.int64), numbering.numbers[name], found)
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

    def stage(self, row: int, numbering: FeatureIndex, features: Mapping[str, Feature]) -> int:
        """Write an empty row's entries where nothing reads them yet, and return their start.

        -1, with nothing done, if that takes more room or a new column, or the row is in use or staged.
        """
        stop = (start := self.used) + len(features)
        if row >= len(self.lengths) or stop > len(self.columns) or self.lengths.item(row):
            return -1
        columns, values = numbering.look_up(features)
        if None in columns or self.starts.item(row) == _STAGED:
            return -1
        numbering.use(columns)
        self._write(start, columns, values)
        self.starts[row], self.used = _STAGED, stop
        return start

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

    def __init__(self) -> None:
        self.rows = SparseRows()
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
        numbers, packed = [0, *self.numbers.values()], SparseRows()
        packed.starts, packed.lengths = self.rows.starts[numbers], self.rows.lengths[numbers]
        packed.columns, packed.values, verbatim = self.rows.columns, self.rows.values, self.rows.verbatim
        packed.verbatim = {new: verbatim[old] for new, old in enumerate(numbers) if old in verbatim}
        return {"pairs": np.array(list(self.numbers), np.int32).reshape(-1, 2), "rows": packed.state()}

    def restore(self, state: dict[str, Any]) -> None:
        self.rows.restore(state["rows"])
        for a, b in state["pairs"].tolist():
            self.place((a, b), True)
