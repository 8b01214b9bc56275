"""The window of recent training examples: each label with the row that the engine had just before it."""

from itertools import pairwise
from typing import Any

import numpy as np

from sapflow.compiled import Array, Struct, array, grown, helper, integer, record_type
from sapflow.graph.feature_index import Column
from sapflow.graph.features import NO_FEATURES, Snapshot
from sapflow.models.experts import ONLINE, Layout

Snapshots = tuple[Snapshot, Snapshot, Snapshot]
"""Those of a pair, its source and its target."""
UNDESCRIBED: Snapshots = (NO_FEATURES,) * 3
# A `label` of 0 marks one that was deleted. `earlier` is the same pair's example before this one, or -1.
_EXAMPLE = record_type(source="i4", target="i4", label="i1", earlier="i8")
_FIELDS = ("source", "target", "label", "earlier")


class Examples(Struct):
    """Example n, of the nth label, is at n % window, and 0 keeps none. A vertex is a pair with itself."""

    window: int = integer()
    count: int = integer()
    records: Array = array(_EXAMPLE)
    rows: Array = array(np.float32, 2)

    def __init__(self, window: int, layout: Layout) -> None:
        self.window, self.inputs = window, [*layout.names, ONLINE]
        self.rows = np.zeros((0, len(self.inputs)), np.float32)
        self.snapshots: dict[int, Snapshots] = {}

    def reserve(self, count: int) -> None:
        """Make room for the examples up to this one."""
        if len(self.records) < (room := min(count, self.window)):
            self.records, self.rows = grown(self.records, room), grown(self.rows, room)

    def describe(self, number: int, snapshots: Snapshots | None) -> None:
        """Note the features of the example that comes next, and let go of the one that it replaces."""
        self.snapshots.pop(number - self.window, None)
        if snapshots:
            self.snapshots[number] = snapshots

    def live(self) -> tuple[Array, Array]:
        """The numbers and the places of the examples, oldest first."""
        numbers = np.arange(max(0, self.count - self.window), self.count)
        places = numbers % max(1, self.window)
        kept = self.records["label"][places] != 0
        return numbers[kept], places[kept]

    def erase(self, vertex: int) -> None:
        places = np.flatnonzero((self.records["source"] == vertex) | (self.records["target"] == vertex))
        self.records[places], self.rows[places] = 0, 0
        for place in places.tolist():
            self.snapshots.pop(self.count - 1 - (self.count - 1 - place) % self.window, None)

    def state(self) -> dict[str, Any]:
        numbers, places = self.live()
        described = [number for number in numbers.tolist() if number in self.snapshots]
        distinct, uses = distinct_snapshots([s for number in described for s in self.snapshots[number]])
        keys, columns, values, lengths = flattened(distinct)
        return {
            "count": self.count,
            "numbers": numbers,
            **{field: self.records[field][places] for field in _FIELDS},
            "inputs": list(self.inputs),
            "rows": self.rows[places],
            "described": np.array(described, np.int64),
            "uses": uses,
            "keys": [list(key) if isinstance(key, tuple) else key for key in keys],
            "columns": columns,
            "values": values,
            "lengths": lengths,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.count = state["count"]
        self.reserve(self.count)
        places = state["numbers"] % max(1, self.window)
        for field in _FIELDS:
            self.records[field][places] = state[field]
        for place, name in enumerate(self.inputs):
            if len(places) and name in state["inputs"]:
                self.rows[places, place] = state["rows"][:, state["inputs"].index(name)]
        names = [tuple(key) if isinstance(key, list) else key for key in state["keys"]]
        keys, values = [names[column] for column in state["columns"].tolist()], state["values"].tolist()
        spans = pairwise([0, *np.cumsum(state["lengths"]).tolist()])
        distinct = [(keys[start:stop], values[start:stop]) for start, stop in spans]
        uses = state["uses"].reshape(-1, 3).tolist()
        for number, (a, b, c) in zip(state["described"].tolist(), uses, strict=True):
            self.snapshots[number] = distinct[a], distinct[b], distinct[c]


def distinct_snapshots(snapshots: list[Snapshot]) -> tuple[list[Snapshot], Array]:
    """Each different snapshot once, and for each one given its place among those."""
    objects = {id(snapshot): snapshot for snapshot in snapshots}
    by_content: dict[tuple[Any, ...], int] = {}
    distinct: list[Snapshot] = []
    places = {}
    for identity, snapshot in objects.items():
        places[identity] = by_content.setdefault((*snapshot[0], *snapshot[1]), len(distinct))
        if len(by_content) > len(distinct):
            distinct.append(snapshot)
    return distinct, np.fromiter((places[id(snapshot)] for snapshot in snapshots), np.int64, len(snapshots))


def flattened(snapshots: list[Snapshot]) -> tuple[list[Column], Array, Array, Array]:
    """The distinct keys; each entry's place among them, and its value; each snapshot's length."""
    places: dict[Column, int] = {}
    columns = [places.setdefault(key, len(places)) for keys, _ in snapshots for key in keys]
    values = [value for _, numbers in snapshots for value in numbers]
    lengths = [len(keys) for keys, _ in snapshots]
    return list(places), np.array(columns, np.int32), np.array(values, float), np.array(lengths, np.int64)


@helper
def can_add(examples: Examples) -> bool:
    """If not, call `reserve`."""
    return min(examples.count + 1, examples.window) <= len(examples.records)


@helper
def add_example(examples: Examples, source: int, target: int, label: int, earlier: int, row: Array) -> None:
    if examples.window:
        place = examples.count % examples.window
        record = examples.records[place]
        record.source, record.target, record.label, record.earlier = source, target, label, earlier
        for i in range(len(row)):
            examples.rows[place, i] = row[i]
    examples.count += 1


@helper
def relabel_example(examples: Examples, number: int, label: int) -> None:
    """Correct a pair's last example, or with the label 0 delete all of the pair's."""
    while number >= max(0, examples.count - examples.window):
        record = examples.records[number % examples.window]
        record.label = label
        number = -1 if label else record.earlier
