"""Described features, kept as sparse rows over numbered columns."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from sapflow.compiled import Array, Struct, array, grown, integer
from sapflow.errors import EventError, brief
from sapflow.values import Feature

Column = str | tuple[str, str | bool]
"""A numeric feature's name, or a name with one of its categories (text or a boolean)."""
Row = tuple[list[int], list[float]]


class Columns:
    """Numbers the distinct features. One that nothing carries any more is forgotten, name and all.

    Each function in `on_release` is then told its number, which a later feature may take.
    """

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.numbers: dict[Column, int] = {}
        self.keys: list[Column | None] = []
        self.on_release: list[Callable[[int], None]] = []
        self._uses: list[int] = []
        self._free: list[int] = []

    def acquire(self, features: Mapping[str, Feature]) -> Row:
        """The columns and values of these features; a category has the value 1."""
        keys: list[Column] = [(n, v) if isinstance(v, str | bool) else n for n, v in features.items()]
        new = [key for key in keys if key not in self.numbers]
        if len(self.numbers) + len(new) > self.limit:
            key = new[self.limit - len(self.numbers)]
            raise EventError(
                f"feature {brief(key if isinstance(key, str) else key[0])} is past the limit of {self.limit} "
                "distinct features, where each category counts as one: raise it with --max-features "
                "(max_features in Python)"
            )
        for key in new:
            if not self._free:
                self._free.append(len(self.keys))
                self.keys.append(None)
                self._uses.append(0)
            self.numbers[key] = self._free.pop()
            self.keys[self.numbers[key]] = key
        columns = [self.numbers[key] for key in keys]
        for column in columns:
            self._uses[column] += 1
        return columns, [1.0 if isinstance(v, str | bool) else float(v) for v in features.values()]

    def release(self, columns: list[int]) -> None:
        for column in columns:
            self._uses[column] -= 1
            key = self.keys[column]
            if not self._uses[column] and key is not None:
                del self.numbers[key]
                self.keys[column] = None
                self._free.append(column)
                for listener in self.on_release:
                    listener(column)

    def decode(self, row: Row) -> dict[str, Feature]:
        pairs = ((self.keys[column], value) for column, value in zip(*row, strict=True))
        return dict((key, value) if isinstance(key, str) else key for key, value in pairs if key is not None)

    def state(self) -> dict[str, Any]:
        keys = [list(key) if isinstance(key, tuple) else key for key in self.keys]
        return {"keys": keys, "uses": np.array(self._uses, np.int64), "free": list(self._free)}

    def restore(self, state: dict[str, Any]) -> None:
        self.keys = [tuple(key) if isinstance(key, list) else key for key in state["keys"]]
        self.numbers = {key: column for column, key in enumerate(self.keys) if key is not None}
        self._uses, self._free = state["uses"].tolist(), list(state["free"])


class Rows(Struct):
    """Row r has `lengths[r]` entries of `columns` and `values`, from `starts[r]` on."""

    starts: Array = array(np.int64)
    lengths: Array = array(np.int32)
    columns: Array = array(np.int32)
    values: Array = array(np.float64)
    used: int = integer()

    def reserve(self, rows: int) -> None:
        self.starts, self.lengths = grown(self.starts, rows), grown(self.lengths, rows)

    def get(self, row: int) -> Row:
        span = slice(self.starts[row], self.starts[row] + self.lengths[row])
        return self.columns[span].tolist(), self.values[span].tolist()

    def put(self, row: int, columns: list[int], values: list[float]) -> None:
        length = len(columns)
        if length > self.lengths[row]:
            self.lengths[row] = 0
            if self.used + length > len(self.columns):
                self._make_room(length)
            self.starts[row] = self.used
            self.used += length
        start = self.starts[row]
        self.columns[start : start + length], self.values[start : start + length] = columns, values
        self.lengths[row] = length

    def _make_room(self, length: int) -> None:
        """Drop the entries of replaced rows, and leave room that pays for the next such pass."""
        self.restore(self.state())
        size = 2 * (self.used + length) + len(self.starts) // 8
        self.columns, self.values = grown(self.columns, size), grown(self.values, size)

    def state(self) -> dict[str, Array]:
        rows = np.flatnonzero(self.lengths)
        lengths = self.lengths[rows]
        at = np.repeat(self.starts[rows] - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
        return {"rows": rows, "lengths": lengths, "columns": self.columns[at], "values": self.values[at]}

    def restore(self, state: dict[str, Array]) -> None:
        rows, lengths = state["rows"], state["lengths"]
        self.reserve(int(rows.max(initial=0)) + 1)
        self.lengths[rows], self.starts[rows] = lengths, np.cumsum(lengths) - lengths
        self.columns, self.values = state["columns"].copy(), state["values"].copy()
        self.used = len(self.columns)
