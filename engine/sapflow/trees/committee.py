"""The committee: its forests run the tape, each on its own, and on several cores when that pays."""

import os
import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np

from sapflow.compiled import (
    Array,
    Struct,
    array,
    entry_point,
    helper,
    integer,
    kernel,
    nested,
    struct_at,
    take_next,
)
from sapflow.graph.labels import Labels
from sapflow.graph.links import Links
from sapflow.graph.names import NOBODY
from sapflow.options import Options
from sapflow.tape import CONSULT, ISOLATE, LABEL, LINK, REWEIGH, UNLINK, Tape
from sapflow.trees.build import build, pair_hashes
from sapflow.trees.forest import Forest
from sapflow.trees.keys import salt_of
from sapflow.trees.opinions import MARGINALS, VOTES, Opinions
from sapflow.trees.spanning import add_link, isolate, remove_link
from sapflow.trees.splay import refresh
from sapflow.trees.verdict import consult
from sapflow.trees.warming import warm

_STEPS_WORTH_THREADS = 128
_LINKS_WORTH_THREADS = 20_000
_FEW_STEPS, _STEPS_WARMED, _TREES_WARMED = 4, 16, 8
_VERTICES_WORTH_WARMING = 16_000
_WHERE_IT_STOPPED = -1
_BUILDERS = 4  # at once, since each needs scratch memory
_LINKS_BUILT_FOR_ONE_CHANGED = 16


class Committee(Struct):
    """The forests are built at the first question, and from then on kept up to date."""

    tape: Tape = nested(Tape)
    opinions: Opinions = nested(Opinions)
    first: Forest = nested(Forest)
    addresses: Array = array(np.int64)
    claimed: Array = array(np.int64)  # how many forests some thread has taken up
    warms: int = integer()
    reached: Array = array(np.int64)  # how far along the tape each forest has got

    def __init__(
        self,
        options: Options,
        tape: Tape,
        links: Links,
        labels: Labels,
        opinions: Opinions,
        workers: int | None,
    ) -> None:
        self.tape, self.opinions = tape, opinions
        self.options, self.links, self.labels = options, links, labels
        self.workers = min(workers or _cores(), options.trees)
        self.trees = range(options.trees)
        self.forests: list[Forest] = []
        self.claimed = np.zeros(1, np.int64)
        self._vertex_room = self._link_room = self._classes = 0

    def reserve_vertices(self, vertices: int) -> None:
        self._vertex_room = vertices
        self.warms = vertices >= _VERTICES_WORTH_WARMING
        for forest in self.forests:
            forest.reserve_vertices(vertices)

    def reserve_links(self) -> None:
        if self._link_room < len(self.links.records):
            self._link_room = len(self.links.records)
            for forest in self.forests:
                forest.reserve_links(self._link_room)

    def reserve_classes(self, classes: int) -> None:
        self._classes = classes
        for forest in self.forests:
            forest.reserve_classes(classes)

    def build(self, vertices: int) -> None:
        """Build the forests from the links and labels as they stand."""
        self.forests = self._grow(self.trees, vertices)
        self.first = self.forests[0]
        self.addresses = np.array([forest.address for forest in self.forests])
        self.reached = np.zeros(len(self.forests), np.int64)
        self._run = entry_point(_run, self, 0, 0, True)

    def _grow(self, trees: Iterable[int], vertices: int) -> list[Forest]:
        numbers = self.links.live()
        hashes = pair_hashes(self.links, numbers)

        def grow(tree: int) -> Forest:
            forest = Forest(self.links, self.labels, salt_of(self.options.seed, tree), self.options.coupling)
            forest.reserve_classes(self._classes)
            forest.reserve_vertices(self._vertex_room)
            forest.reserve_links(len(self.links.records))
            build(forest, vertices, numbers, hashes)
            return forest

        threads = min(self.workers, _BUILDERS if len(numbers) >= _LINKS_WORTH_THREADS else 1)
        return list((_threads(threads, os.getpid()).map if threads > 1 else map)(grow, trees))

    def rest_if_idle(self, changes: int, vertices: int) -> None:
        """Let the forests go once a run of changes with no question has cost as much as a build."""
        if self.forests and changes > 256 + (self.links.count + vertices) // _LINKS_BUILT_FOR_ONE_CHANGED:
            self.rest()

    def rest(self) -> None:
        """Free the forests. The next question builds them again."""
        self.forests, self.first = [], Forest(self.links, self.labels, 0, 0.0)

    def run(self, start: int, stop: int) -> None:
        if self.start(start, stop):
            self.finish(start, stop)
        elif self._run(self, start, stop, True):
            self._resume(stop)

    def start(self, start: int, stop: int) -> bool:
        """Set the other threads to work on these steps, if that pays. The caller joins them in `finish`."""
        if stop - start < _STEPS_WORTH_THREADS or self.workers == 1:
            return False
        threads, begun = _threads(self.workers - 1, os.getpid()), threading.Semaphore(0)

        def work() -> None:
            begun.release()
            self._run(self, start, stop, False)

        self.claimed[0] = 0
        self._started = [threads.submit(work) for _ in range(self.workers - 1)]
        for _ in self._started:
            begun.acquire()  # they need the GIL only to begin, and would wait milliseconds for it
        return True

    def finish(self, start: int, stop: int) -> None:
        self._run(self, start, stop, False)
        for running in self._started:
            running.result()
        self._resume(stop)

    def _resume(self, stop: int) -> None:
        while starved := [forest for forest in self.forests if forest.starved]:
            for forest in starved:
                forest.grow_pool()
            self._run(self, _WHERE_IT_STOPPED, stop, True)

    def links_of(self, tree: int, vertices: int) -> Array:
        """The numbers of a forest's links."""
        forest = self.forests[tree] if self.forests else self._grow([tree], vertices)[0]
        return np.flatnonzero(np.unpackbits(forest.members, bitorder="little"))


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _threads(count: int, process: int) -> ThreadPoolExecutor:
    """One pool for each process, since a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(count, "sapflow-forest")


@kernel
def _run(committee: Committee, start: int, stop: int, alone: bool) -> bool:
    """Claim forests one by one, and run the steps through each. Says whether any ran out of room."""
    addresses, tape, starved = committee.addresses, committee.tape, False
    if alone:
        committee.claimed[0] = 0
    tree = take_next(committee.claimed)
    while tree < len(addresses):
        forest = struct_at(committee.first, addresses[tree])
        position = first = committee.reached[tree] if start == _WHERE_IT_STOPPED else start
        while position < stop:
            if committee.warms and stop - first > _FEW_STEPS:
                if (position - first) % _STEPS_WARMED == 0:
                    warm(
                        tape,
                        forest,
                        addresses[tree : tree + 1],
                        position,
                        min(position + _STEPS_WARMED, stop),
                    )
            elif committee.warms and alone and position == first and tree % _TREES_WARMED == 0:
                warm(tape, forest, addresses[tree : tree + _TREES_WARMED], first, stop)
            if not _take_step(committee, forest, tree, position):
                starved = True
                break
            position += 1
        committee.reached[tree] = position
        tree = take_next(committee.claimed)
    return starved


@helper
def _take_step(committee: Committee, forest: Forest, tree: int, position: int) -> bool:
    step = committee.tape.steps[position]
    x = forest.places[step.vertex]
    if step.does & CONSULT:
        shares = committee.opinions.shares[tree, position]
        consult(forest, x, shares[VOTES], shares[MARGINALS])
        if forest.starved:
            return False
    if step.does & LABEL:
        forest.nodes[x].label = step.other + 1
        refresh(forest, x, True)
    if step.does & (UNLINK | REWEIGH):
        heavier = step.does == REWEIGH and forest.links.records[step.slot].weight > step.weight
        remove_link(forest, step.slot, not heavier, NOBODY)  # a heavier link keeps its place
    if step.does & (LINK | REWEIGH):
        add_link(forest, step.slot)
    if step.does == ISOLATE:
        isolate(forest, step.vertex)
    return True
