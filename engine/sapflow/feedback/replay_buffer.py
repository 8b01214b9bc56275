"""The latest training updates, kept so that a corrected label can be learned as if it had come right.

A Newton step cannot be taken back, since every later one builds on it. So the weights are saved at
checkpoints, and after corrections they are learned again from the last checkpoint before the first of those.
"""

from typing import Any

import numpy as np

from sapflow.compiled import Array, Struct, array, grown, helper, integer, record_type
from sapflow.features.columns import MOST_CLASSES
from sapflow.feedback.feature_log import copy_vectors
from sapflow.models.ensemble import MIXED
from sapflow.models.newton import Newton

MOST_UPDATES, MOST_BYTES = 16_384, 16 << 20
NEVER = 2**62
_CHECKPOINTS = 4
# `truth` is below 0 for a label that was deleted. `size` is that of the mix, or 0.
_RECORD = record_type(name_hash="u8", asked="i8", vertex="i4", truth="i2", situation="i2", size="i2")
_FIELDS = ("name_hash", "asked", "vertex", "truth", "situation", "size")
_TABLES = ("vectors", "mixes")
Origin = tuple[Any, Any, Any]
"""An update's vertex, the hash of its name, and how many labels had come when its inputs were read."""


class Updates(Struct):
    """A ring of labels, each with the inputs that it teaches. The nth is at n modulo the ring's length."""

    count: int = integer()
    first_mended: int = integer()  # or NEVER
    records: Array = array(_RECORD)
    vectors: Array = array(np.float64, 3)  # the blend's inputs, by class
    mixes: Array = array(np.float64, 3)  # and the mixer's
    latest: Array = array(np.int32)  # by vertex: the place of its latest update, if it has any

    def __init__(self, most: int) -> None:
        self._most, self.first_mended = min(most, MOST_UPDATES), NEVER

    def reserve(self, vertices: int, classes: int, inputs: int) -> None:
        """A new class empties it, since the inputs so far lack that class."""
        self.latest = grown(self.latest, vertices)
        if self.vectors.shape[1] != classes:
            size = min(self._most, MOST_BYTES // (8 * classes * (inputs + len(MIXED))) + 1)
            self.records, self.vectors = np.zeros(size, _RECORD), np.zeros((size, classes, inputs))
            self.mixes = np.zeros((size, min(classes, MOST_CLASSES + 1), len(MIXED)))
            self.clear()

    def clear(self) -> None:
        self.count, self.first_mended = 0, NEVER

    def keep(self, places: Array) -> None:
        """Only these, in this order."""
        self.count = len(places)
        for name in ("records", *_TABLES):
            getattr(self, name)[: self.count] = getattr(self, name)[places]
        self._index()

    def withdraw(self, places: Array) -> None:
        if len(places):
            self.records["truth"][places] = -1
            numbers = self.count - 1 - (self.count - 1 - places) % len(self.records)
            self.first_mended = min(self.first_mended, int(numbers.min()))

    def erase(self, name_hash: int) -> None:
        places = np.flatnonzero(self.records["name_hash"][: self.count] == name_hash)
        self.records[places], self.vectors[places], self.mixes[places] = np.zeros(1, _RECORD), 0, 0
        self.withdraw(places)

    def _index(self) -> None:
        size = len(self.records)
        newest_first = (self.count - 1 - np.arange(min(self.count, size))) % max(1, size)
        vertices, firsts = np.unique(self.records["vertex"][newest_first], return_index=True)
        self.latest[vertices] = newest_first[firsts]

    def state(self) -> dict[str, Any]:
        fields = {name: self.records[name][: self.count].copy() for name in _FIELDS}
        tables = {name: getattr(self, name)[: self.count].copy() for name in _TABLES}
        return {"count": self.count, "first_mended": self.first_mended, **fields, **tables}

    def restore(self, state: dict[str, Any]) -> None:
        self.count, self.first_mended = state["count"], state["first_mended"]
        for name in _FIELDS:
            self.records[name][: self.count] = state[name]
        for name in _TABLES:
            getattr(self, name)[: self.count] = state[name]
        self._index()


class ReplayBuffer(Updates):
    """Each of `checkpoints` has a count of updates, and what the learners knew after so many."""

    checkpoint_at: int = integer()  # the count at which the next is due

    def __init__(self, most: int) -> None:
        super().__init__(most)
        self.checkpoints: dict[int, list[Array]] = {}
        self.checkpoint_at = NEVER

    def clear(self) -> None:
        super().clear()
        self.checkpoints, self.checkpoint_at = {}, 0 if len(self.records) else NEVER

    def add_checkpoint(self, learners: list[Newton]) -> None:
        self.save(self.count, learners)
        self.checkpoint_at = self.count + max(1, len(self.records) // _CHECKPOINTS)
        self.checkpoints = {count: self.checkpoints[count] for count in self._within_reach()}

    def save(self, count: int, learners: list[Newton]) -> None:
        self.checkpoints[count] = [part.copy() for part in _parts(learners)]

    def roll_back(self, learners: list[Newton]) -> list[int]:
        """To before the first update that was mended. Returns the checkpoints' counts from there on."""
        counts, mended, self.first_mended = self._within_reach(), self.first_mended, NEVER
        if mended == NEVER or not counts:
            return []
        start = max((count for count in counts if count <= mended), default=counts[0])
        for part, saved in zip(_parts(learners), self.checkpoints[start], strict=True):
            part[...] = saved
        return counts[counts.index(start) :]

    def _within_reach(self) -> list[int]:
        return [count for count in self.checkpoints if count >= self.count - len(self.records)]

    def state(self) -> dict[str, Any]:
        saved = [[count, [part.copy() for part in parts]] for count, parts in self.checkpoints.items()]
        return super().state() | {"checkpoint_at": self.checkpoint_at, "checkpoints": saved}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.checkpoint_at, self.checkpoints = state["checkpoint_at"], dict(state["checkpoints"])


def _parts(learners: list[Newton]) -> list[Array]:
    return [part for learner in learners for part in (learner.weights, learner.covariances)]


@helper
def add_update(
    updates: Updates, origin: Origin, truth: int, situation: int, vectors: Array, mix: Array
) -> None:
    if len(updates.records):
        place = updates.count % len(updates.records)
        record = updates.records[place]
        record.vertex, record.name_hash, record.asked = origin
        record.truth, record.situation, record.size = truth, situation, len(mix)
        copy_vectors(vectors, updates.vectors[place], updates.vectors.shape[1])
        copy_vectors(mix, updates.mixes[place], len(mix))
        updates.latest[record.vertex] = place
        updates.count += 1


@helper
def mend_update(updates: Updates, vertex: int, name_hash: int, label: int) -> None:
    """Give the vertex's latest update another class, or none."""
    place, size = updates.latest[vertex], len(updates.records)
    if place < min(updates.count, size) and updates.records[place].name_hash == name_hash:
        updates.records[place].truth = label
        number = updates.count - 1 - (updates.count - 1 - place) % size
        updates.first_mended = min(updates.first_mended, number)
