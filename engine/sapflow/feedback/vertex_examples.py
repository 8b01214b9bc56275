"""The examples that the trees for vertices are trained on. Rare classes are kept longer than common ones."""

from typing import Any

import numpy as np

from sapflow.compiled import Array, Struct, array, helper, integer, record_type, zeros
from sapflow.features.columns import rearranged
from sapflow.features.row_index import is_row
from sapflow.features.source import Source
from sapflow.graph.links import entries

MOST_BYTES = 128 << 20
_MOVED_AT_ONCE = 256  # rows, which stay in the cache
_HEAVIEST = 16  # examples that one may come to stand for
# `hashes` are those of the names of the vertex and, if it is a row between two entities, of theirs.
# `asked` is how many labels had come when its answer was served, and `sequence` that answer's number, or 0.
# By the same count, its label came at `told`, and was corrected or deleted at `mended` if that is not 0.
# Under a schema, `row` is its row's number, `time` is its row's, and its label came a `delay` later.
_COUNTS = ("asked", "told", "mended", "sequence", "row")
_RECORD = record_type(
    hashes="3u8", **dict.fromkeys(_COUNTS, "i8"), time="f8", delay="f8", vertex="i4", label="i2", weight="i2"
)
_FIELDS = ("hashes", *_COUNTS, "time", "delay", "vertex", "label", "weight")


class VertexExamples(Struct):
    """The first `count` are in use, oldest first. A `weight` is how many labels an example stands for."""

    count: int = integer()
    records: Array = array(_RECORD)
    rows: Array = array(np.float32, 2)
    latest: Array = array(np.int32)  # by vertex: the place of its latest example, if it has any

    def __init__(self, window: int) -> None:
        self.window, self._limit = window, 0

    def reshape(self, sources: Array) -> None:
        self._limit = min(self.window, MOST_BYTES // (_RECORD.itemsize + 4 * len(sources)))
        size = min(self._limit, 2 * self.count + 256)
        latest = slice(max(0, self.count - size), self.count)
        records, rows = self.records[latest], self.rows[latest]
        self.records = np.zeros(size, _RECORD)
        if self.rows.shape != (size, len(sources)):  # or else they move in place
            self.rows = zeros(np.float32, size, len(sources))
        self.count = len(records)
        self.records[: self.count] = records
        for start in range(0, self.count, _MOVED_AT_ONCE):
            part = rearranged(rows[start : start + _MOVED_AT_ONCE], sources)
            self.rows[start : start + len(part)] = part
        self._index()

    def _index(self) -> None:
        vertices = self.records["vertex"][: self.count]
        self.latest[vertices] = 0
        np.maximum.at(self.latest, vertices, np.arange(self.count, dtype=np.int32))

    def keep(self, kept: Array) -> None:
        places = np.flatnonzero(kept)
        self.count = len(places)
        self.records[: self.count] = self.records[places]
        for start in range(0, self.count, _MOVED_AT_ONCE):
            part = places[start : start + _MOVED_AT_ONCE]
            self.rows[start : start + len(part)] = self.rows[part]
        self._index()

    def erase(self, name_hash: int) -> None:
        """Wipe the examples of a vertex, and of the rows that it is an entity of."""
        words = self.records[: self.count].view(np.uint64)  # the hashes are a record's first three
        places, which = np.divmod(np.flatnonzero(words == name_hash), _RECORD.itemsize // 8)
        places, which = places[which < 3], which[which < 3]
        self.records[places], self.rows[places] = np.zeros(1, _RECORD), 0
        if which.any():  # such a row may have an earlier example, which is now its latest
            self._index()

    def make_room(self) -> None:
        """Grow a full table, or else free a quarter of it and keep every class over one span of time."""
        if self.count < self._limit:
            self.reshape(np.arange(self.rows.shape[1]))
            return
        labels, weights = self.records["label"], self.records["weight"]
        sizes, kept = np.bincount(labels), weights > 0
        for label in np.flatnonzero(sizes > self.count // (2 * np.count_nonzero(sizes))).tolist():
            members = np.flatnonzero(kept & (labels == label))
            for weight in 2 ** np.arange(_HEAVIEST.bit_length() - 1)[::-1]:
                alike = members[kept[members] & (weights[members] == weight)]
                older = alike[: len(alike) // 4 * 2]
                kept[older[::2]], weights[older[1::2]] = False, 2 * weight
        kept[np.flatnonzero(kept)[: max(0, int(kept.sum()) - 3 * self.count // 4)]] = False
        self.keep(kept)

    def state(self) -> dict[str, Any]:
        fields = {name: self.records[name][: self.count].copy() for name in _FIELDS}
        return {**fields, "rows": self.rows[: self.count].copy()}

    def restore(self, state: dict[str, Any], sources: Array) -> None:
        """`sources` has each column's place in the stored rows, or -1."""
        self.count = len(state["rows"])
        self.records, self.rows = np.zeros(self.count, _RECORD), state["rows"].copy()
        for name in _FIELDS:
            self.records[name][:] = state[name]
        self.reshape(sources)


@helper
def add_example(examples: VertexExamples, inputs: Source, row: Array, vertex: int, truth: int) -> Any:
    """There must be room. Returns its record, for the caller to give the counts."""
    links, record = inputs.links, examples.records[examples.count]
    record.vertex, record.label, record.weight, record.mended = vertex, truth, 1, 0
    record.hashes[0], record.hashes[1], record.hashes[2] = links.name_hashes[vertex], 0, 0
    record.time = inputs.by_row.rows[vertex].time if is_row(inputs.by_row, vertex) else 0.0
    if inputs.has_roles and links.lists[vertex].degree == 2:
        for end, entry in enumerate(entries(links, vertex)):
            record.hashes[1 + end] = links.name_hashes[links.neighbours[entry].vertex]
    for i in range(len(row)):
        examples.rows[examples.count, i] = row[i]
    examples.latest[vertex] = examples.count
    examples.count += 1
    return record


@helper
def revive_example(examples: VertexExamples, vertex: int, name_hash: int, label: int) -> bool:
    """Give this class to the vertex's latest example, if that is of a served answer and was withdrawn."""
    place = examples.latest[vertex]
    if place >= examples.count:
        return False
    record = examples.records[place]
    if record.hashes[0] != name_hash or record.weight or not record.sequence:
        return False
    record.label, record.weight = label, 1
    return True


@helper
def mend_example(examples: VertexExamples, vertex: int, name_hash: int, label: int, when: int) -> None:
    """Give the vertex's latest example another class, or with none take its weight."""
    place = examples.latest[vertex]
    if place < examples.count and examples.records[place].hashes[0] == name_hash:
        examples.records[place].mended = when
        if label < 0:
            examples.records[place].weight = 0
        else:
            examples.records[place].label = label
