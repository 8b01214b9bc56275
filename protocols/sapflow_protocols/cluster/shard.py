"""What one actor holds: a copy of the links and labels, and some of the committee's forests."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from sapflow.compiled import Array
from sapflow.options import Options
from sapflow.pipeline import Pipeline
from sapflow.tape import ANSWER, CONSULT, LEARN, LINK, SCORE, STEP

_DRIVERS_WORK = ANSWER | SCORE | LEARN


class Reel(NamedTuple):
    """A tape, with all that a shard needs to run it. It holds no name, of a vertex or of a class.

    `hashes` are those of the names at the first ends of its new links, and then at their second ends.
    `room`, and the `places` of copied links in the neighbour lists, give the forests the shape that they
    would have in a single process, so that their sums round alike.
    """

    room: int
    vertices: int
    classes: int
    steps: bytes
    hashes: bytes
    places: bytes = b""

    @classmethod
    def of(cls, steps: Array, pipeline: Pipeline) -> Self:
        hashes = pipeline.links.name_hashes[_link_ends(steps)]
        sizes = len(pipeline.links.lists), len(pipeline.names.texts), len(pipeline.classes.names)
        return cls(*sizes, steps.tobytes(), hashes.tobytes())


def questions_in(steps: Array) -> Array:
    """The positions at which the forests give an opinion."""
    return np.flatnonzero(steps["does"] & CONSULT)


def _link_ends(steps: Array) -> Array:
    linking = steps["does"] == LINK
    return np.concatenate([steps["vertex"][linking], steps["other"][linking]])


class Shard:
    """The forests from `first` up to `last`, in a pipeline that scores and learns nothing."""

    def __init__(self, first: int, last: int, seed: int, coupling: float, threads: int) -> None:
        options = Options(model="dprop", trees=last - first, seed=seed, coupling=coupling)
        self._pipeline = Pipeline(options, threads)
        self._pipeline.committee.trees = range(first, last)
        self._batches = 0
        self._places = bytearray()

    def run(self, number: int, reels: Sequence[tuple[Any, ...]]) -> Array:
        """Run batch `number`, and return these trees' opinions on the questions in its last reel."""
        if number != self._batches:
            raise ValueError(f"batch {number} came when batch {self._batches} was due")
        for reel in reels:
            steps = self._run_reel(Reel(*reel))
        self._batches += 1
        return self._pipeline.opinions.shares[:, questions_in(steps)]

    def _run_reel(self, reel: Reel) -> Array:
        pipeline, steps = self._pipeline, np.frombuffer(reel.steps, STEP)
        self._places += reel.places
        if self._places and not reel.places:
            pipeline.links.reorder(np.frombuffer(self._places, np.int32).reshape(-1, 2))
            self._places = bytearray()
        pipeline.reserve_vertices(reel.room // 2)  # it makes room for twice as many
        pipeline.reserve_vertices(reel.vertices)
        if reel.classes > len(pipeline.classes.names):
            for number in range(len(pipeline.classes.names), reel.classes):
                pipeline.classes.name(number, number)
            pipeline.reserve_classes()
        if reel.hashes:
            pipeline.links.name_hashes[_link_ends(steps)] = np.frombuffer(reel.hashes, np.uint64)
        room = pipeline.opinions.shares.shape[1]
        for start in range(0, len(steps), room):  # only a copy of the graph comes in longer reels
            self._run_tape(steps[start : start + room])
        return steps

    def _run_tape(self, steps: Array) -> None:
        pipeline = self._pipeline
        tape = pipeline.tape.steps[: len(steps)]
        tape[:] = steps
        does = tape["does"]
        answered = (does & ANSWER).any()
        does &= ~_DRIVERS_WORK
        pipeline.length, pipeline.changes_links = len(steps), bool(does.max() >= LINK)
        pipeline.flush()
        if answered:  # as in a single process, so that the forests rest and are built at the same steps
            pipeline.tape.idle_changes = 0
