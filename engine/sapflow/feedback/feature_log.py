"""The feature log: the inputs of served answers, so that a late label teaches with what was known then."""

from typing import Any

import numpy as np

from sapflow.compiled import Array, Struct, array, helper, integer, record_type, zeros
from sapflow.features.columns import MOST_CLASSES, rearranged
from sapflow.models.ensemble import MIXED

FIRST_BYTES, MOST_BYTES = 128 << 20, 2 << 30
# `asked` is how many labels had come. `classes` is 0 if the blend's vectors are not kept.
# `row_use`, `size` and `version` were the ensemble's. `one_sided` says that all labels were of one class.
# If the label has come and its update `waits`, `vertex` has it and `truth` is its class.
_SMALL = ("classes", "situation", "row_use", "one_sided", "waits", "truth", "size")
_LARGE = {"sequence": "i8", "name_hash": "u8", "asked": "i8", "vertex": "i4"}
_RECORD = record_type(**_LARGE, version="i4", **dict.fromkeys(_SMALL, "i2"))
_FIELDS = (*_LARGE, *_SMALL)
NOT_LOGGED = -1
_MOVED_AT_ONCE = 4096  # entries, so that no whole copy is made on the way
_TABLES = ("rows", "vectors", "mixes")


class FeatureLog(Struct):
    """A ring of the latest answers. The scoreboard keeps the sequence number of each, from 1 up.

    Answers that never get a label must not take much memory, so it grows only when labels outlast it.
    """

    last: int = integer()
    needed: int = integer()  # entries, to have held the latest of the labels that found theirs gone
    limit: int = integer()  # of entries. It is laid out in full only as the numbers come near that.
    records: Array = array(_RECORD)
    rows: Array = array(np.float32, 2)
    vectors: Array = array(np.float64, 3)  # the blend's inputs, by class
    mixes: Array = array(np.float64, 3)  # and the mixer's
    latest: Array = array(np.int64)  # by vertex: the sequence number of its latest update that had to wait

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
        places, old = np.flatnonzero(self.used["sequence"]), self._tables()
        each = _RECORD.itemsize + 4 * len(sources) + 8 * max(2, classes) * (inputs + len(MIXED))
        self.limit = min(max(FIRST_BYTES // each, self._granted), MOST_BYTES // each)
        size = min(self.limit, 2 * self.last + 64)
        self.records = np.zeros(size, _RECORD)
        if self.rows.shape != (size, len(sources)):  # or else they change in place
            self.rows = zeros(np.float32, size, len(sources))
        self.vectors = zeros(np.float64, size, classes, inputs)
        self.mixes = np.zeros((size, min(classes, MOST_CLASSES + 1), len(MIXED)))
        for start in range(0, len(places), _MOVED_AT_ONCE):
            kept = {name: table[places[start : start + _MOVED_AT_ONCE]] for name, table in old.items()}
            self._put(kept | {"rows": rearranged(kept["rows"], sources)})

    @property
    def used(self) -> Array:
        return self.records[: self.last + 1]

    def erase(self, name_hash: int) -> None:
        self.used["waits"][self.used["name_hash"] == name_hash] = 0

    def _tables(self) -> dict[str, Array]:
        return {name: self.records[name] for name in _FIELDS} | {
            name: getattr(self, name) for name in _TABLES
        }

    def _put(self, entries: dict[str, Any]) -> None:
        fit = entries["sequence"] > self.last + 1 - len(self.records)
        places = entries["sequence"][fit] % len(self.records)
        for name in _FIELDS:
            self.records[name][places] = entries[name][fit]
        for name in _TABLES:
            getattr(self, name)[(places, *map(slice, entries[name].shape[1:]))] = entries[name][fit]

    def state(self, sequences: Array) -> dict[str, Any]:
        """Only the answers with these numbers, and the updates that wait."""
        sequences = sequences[sequences > max(0, self.last + 1 - len(self.records))]
        places = sequences % len(self.records)
        places, used = places[self.records["sequence"][places] == sequences], self.used
        places = np.union1d(places, np.flatnonzero(used["waits"] * used["sequence"]))
        places = places[np.argsort(used["sequence"][places])]
        entries = {name: table[places] for name, table in self._tables().items()}
        return {"last": self.last, "needed": self.needed, "granted": self._granted, **entries}

    def restore(self, state: dict[str, Any], sources: Array) -> None:
        """`sources` has each column's place in the stored rows, or -1."""
        self.last, self.needed, self._granted = state["last"], state["needed"], state["granted"]
        self.make_room()
        self._put(state | {"rows": rearranged(state["rows"], sources)})
        waits = state["waits"] > 0
        np.maximum.at(self.latest, state["vertex"][waits], state["sequence"][waits])


@helper
def copy_vectors(source: Array, target: Array, classes: int) -> None:
    for number in range(classes):
        for i in range(target.shape[1]):
            target[number, i] = source[number, i]


@helper
def new_place(log: FeatureLog) -> int:
    """Its sequence number is `last`."""
    log.last += 1
    place = log.last % len(log.records)
    log.records[place].sequence, log.records[place].waits = log.last, 0
    if log.last >= len(log.records):
        log.records[(place + 1) % len(log.records)].sequence = 0  # so that `give_back` revives nothing
    return place


@helper
def place_of(log: FeatureLog, sequence: int) -> int:
    """Or NOT_LOGGED, if newer answers have pushed it out."""
    place = sequence % len(log.records)
    if sequence and log.records[place].sequence != sequence:
        log.needed = max(log.needed, log.last + 2 - sequence)
    return place if sequence and log.records[place].sequence == sequence else NOT_LOGGED


@helper
def mend_waiting(log: FeatureLog, vertex: int, name_hash: int, label: int) -> None:
    """Give the vertex's update another class, or with none drop it, if it still waits."""
    record = log.records[log.latest[vertex] % len(log.records)]
    if record.sequence == log.latest[vertex] and record.name_hash == name_hash:
        record.truth, record.waits = label, record.waits and label >= 0


@helper
def give_back(log: FeatureLog, place: int) -> None:
    """Where each label follows its question, the ring then stays at one entry."""
    log.last -= log.records[place].sequence == log.last
    log.records[place].sequence = 0
