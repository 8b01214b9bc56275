"""The described features of pairs, and snapshots of a pair's and its ends' features for training."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sapflow.graph.features import Columns, Row, Rows
from sapflow.retraining.examples import NO_FEATURES, Snapshot, Snapshots

Pair = tuple[int, int]


class Descriptions:
    """`numbers` gives each described pair its row in `rows`. Row 0 is always empty."""

    def __init__(self, columns: Columns, vertex_rows: Rows) -> None:
        self.rows = Rows()
        self.numbers: dict[Pair, int] = {}
        self._columns, self._vertex_rows = columns, vertex_rows
        self._free: list[int] = []
        self._pairs_at: dict[int, set[Pair]] = {}
        self._of_vertices: dict[int, Snapshot] = {}

    def put(self, pair: Pair, row: Row) -> None:
        number = self.numbers.get(pair)
        if number is None:
            if not row[0]:
                return
            number = self.numbers[pair] = self._free.pop() if self._free else len(self.numbers) + 1
            if number >= len(self.rows.lengths):
                self.rows.reserve(number + 1)
            for end in pair:
                self._pairs_at.setdefault(end, set()).add(pair)
        old, _ = self.rows.get(number)
        self.rows.put(number, *row)
        self._columns.release(old)
        if not row[0]:
            self._free.append(self.numbers.pop(pair))
            for end in pair:
                self._pairs_at[end].discard(pair)

    def erase(self, vertex: int) -> None:
        for pair in sorted(self._pairs_at.get(vertex, ())):
            self.put(pair, ([], []))
        self.outdate(vertex)

    def outdate(self, vertex: int) -> None:
        """The vertex's features are about to change."""
        self._of_vertices.pop(vertex, None)

    def snapshots(self, number: int, source: int, target: int) -> Snapshots | None:
        """Of the pair with this row and of its ends, or None if none of them has features."""
        three = self._snapshot(self.rows, number), self._of_vertex(source), self._of_vertex(target)
        return three if three[0][0] or three[1][0] or three[2][0] else None

    def _of_vertex(self, vertex: int) -> Snapshot:
        if vertex not in self._of_vertices:
            self._of_vertices[vertex] = self._snapshot(self._vertex_rows, vertex)
        return self._of_vertices[vertex]

    def _snapshot(self, rows: Rows, number: int) -> Snapshot:
        if number >= len(rows.lengths) or not rows.lengths[number]:
            return NO_FEATURES
        columns, values = rows.get(number)
        keys: list[Any] = self._columns.keys
        return [keys[column] for column in columns], values

    def __iter__(self) -> Iterator[tuple[Pair, Row]]:
        return ((pair, self.rows.get(number)) for pair, number in self.numbers.items())

    def state(self) -> dict[str, Any]:
        """The rows are renumbered from 1, in the order of `pairs`."""
        numbers, packed = [0, *self.numbers.values()], Rows()
        if self.numbers:
            packed.starts, packed.lengths = self.rows.starts[numbers], self.rows.lengths[numbers]
            packed.columns, packed.values = self.rows.columns, self.rows.values
        return {"pairs": np.array(list(self.numbers), np.int32).reshape(-1, 2), "rows": packed.state()}

    def restore(self, state: dict[str, Any]) -> None:
        self.rows.restore(state["rows"])
        for number, (a, b) in enumerate(state["pairs"].tolist(), 1):
            self.numbers[a, b] = number
            for end in (a, b):
                self._pairs_at.setdefault(end, set()).add((a, b))
