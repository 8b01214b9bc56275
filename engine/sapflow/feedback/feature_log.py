"""The inputs of the answers that wait for a label, so that the label teaches with what was known then."""

from typing import Any

import numpy as np

from sapflow.compiled import Array, Struct, array, helper, integer, record_type
from sapflow.features.columns import MOST_CLASSES
from sapflow.feedback.vertex_examples import rearranged
from sapflow.models.ensemble import MIXED

FIRST_BYTES, MOST_BYTES = 128 << 20, 2 << 30
# `classes` is 0 if the blend's vectors are not kept, and `filled` is 0 if the trees' row is not.
# `size` is that of the mix, or 0. `one_sided` says that all labels were of one class.
# If the label has come and its lesson `waits`, `vertex` has it and `truth` is its class.
_SMALL = ("classes", "situation", "filled", "one_sided", "waits", "truth", "size")
_RECORD = record_type(mark="i8", name_hash="u8", lessons="i8", vertex="i4", **dict.fromkeys(_SMALL, "i2"))
_FIELDS = ("mark", "name_hash", "lessons", "vertex", *_SMALL)
_TABLES = ("rows", "vectors", "mixes")


class Served(Struct):
    """A ring of the latest answers. Each has a mark, from 1 up, which the scoreboard keeps in its slot.

    Answers that never get a label must not take much memory, so it grows only when labels outlast it.
    """

    last: int = integer()
    needed: int = integer()  # entries, to have held the latest of the labels that found theirs gone
    limit: int = integer()  # of entries. It is laid out in full only as the marks come near that.
    records: Array = array(_RECORD)
    rows: Array = array(np.float32, 2)
    vectors: Array = array(np.float64, 3)  # the blend's inputs, by class
    mixes: Array = array(np.float64, 3)  # and the mixer's
    latest: Array = array(np.int64)  # by vertex: the mark of its latest lesson that had to wait

    def __init__(self, most: int) -> None:
        self._most, self._granted = most, 0

    def grow(self) -> None:
        if (wanted := min(self.needed * 3 // 2, self._most)) > self._granted:
            self._granted = wanted
            self.make_room()

    def make_room(self) -> None:
        self.reshape(np.arange(self.rows.shape[1]), *self.vectors.shape[1:])

    @property
    def falls_short(self) -> bool:
        """Whether it has been granted all that it can be, and labels have outlasted that."""
        return self.limit < self.needed and min(self.needed, self._most) <= self._granted

    def reshape(self, sources: Array, classes: int, inputs: int) -> None:
        """`sources` has each new column's old place, or -1."""
        used = self.records["mark"][: self.last + 1]
        kept = self._entries(np.flatnonzero(used))
        each = _RECORD.itemsize + 4 * len(sources) + 8 * max(2, classes) * (inputs + len(MIXED))
        self.limit = min(max(FIRST_BYTES // each, self._granted), MOST_BYTES // each)
        size = min(self.limit, 2 * self.last + 64)
        self.records, self.rows = np.zeros(size, _RECORD), np.zeros((size, len(sources)), np.float32)
        self.vectors = np.zeros((size, classes, inputs))
        self.mixes = np.zeros((size, min(classes, MOST_CLASSES + 1), len(MIXED)))
        self._put(kept | {"rows": rearranged(kept["rows"], sources)})

    def erase(self, name_hash: int) -> None:
        used = self.records[: self.last + 1]
        used["waits"][used["name_hash"] == name_hash] = 0

    def _entries(self, places: Array) -> dict[str, Any]:
        fields = {name: self.records[name][places] for name in _FIELDS}
        return fields | {name: getattr(self, name)[places] for name in _TABLES}

    def _put(self, entries: dict[str, Any]) -> None:
        fit = entries["mark"] > self.last + 1 - len(self.records)
        places = entries["mark"][fit] % len(self.records)
        for name in _FIELDS:
            self.records[name][places] = entries[name][fit]
        for name in _TABLES:
            getattr(self, name)[(places, *map(slice, entries[name].shape[1:]))] = entries[name][fit]

    def state(self, marks: Array) -> dict[str, Any]:
        """Only the answers with these marks, and the lessons that wait."""
        marks = marks[marks > max(0, self.last + 1 - len(self.records))]
        places = marks % len(self.records)
        places, used = places[self.records["mark"][places] == marks], self.records[: self.last + 1]
        places = np.union1d(places, np.flatnonzero(used["waits"] * used["mark"]))
        entries = self._entries(places[np.argsort(used["mark"][places])])
        return {"last": self.last, "needed": self.needed, "granted": self._granted, **entries}

    def restore(self, state: dict[str, Any]) -> None:
        self.last, self.needed, self._granted = state["last"], state["needed"], state["granted"]
        self.make_room()
        self._put(state)
        waits = state["waits"] > 0
        np.maximum.at(self.latest, state["vertex"][waits], state["mark"][waits])


@helper
def copy_vectors(source: Array, target: Array, classes: int) -> None:
    for number in range(classes):
        for i in range(target.shape[1]):
            target[number, i] = source[number, i]


@helper
def new_place(served: Served) -> int:
    """Its mark is `last`."""
    served.last += 1
    place = served.last % len(served.records)
    served.records[place].mark, served.records[place].waits = served.last, 0
    if served.last >= len(served.records):
        served.records[(place + 1) % len(served.records)].mark = 0  # so that `give_back` revives nothing
    return place


@helper
def place_of(served: Served, mark: int) -> int:
    """Or -1, if newer answers have pushed it out."""
    place = mark % len(served.records)
    if mark and served.records[place].mark != mark:
        served.needed = max(served.needed, served.last + 2 - mark)
    return place if mark and served.records[place].mark == mark else -1


@helper
def mend_waiting(served: Served, vertex: int, name_hash: int, label: int) -> None:
    """Give the vertex's lesson another class, or with none drop it, if it still waits."""
    record = served.records[served.latest[vertex] % len(served.records)]
    if record.mark == served.latest[vertex] and record.name_hash == name_hash:
        record.truth, record.waits = label, record.waits and label >= 0


@helper
def give_back(served: Served, place: int) -> None:
    """Where each label follows its question, the ring then stays at one entry."""
    served.last -= served.records[place].mark == served.last
    served.records[place].mark = 0
