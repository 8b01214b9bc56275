"""The committee: its forests run the tape, each by itself, and on several cores when that pays."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np

from sapflow.compiled import (
    Array,
    Struct,
    array,
    cores,
    entry_point,
    helper,
    integer,
    kernel,
    nested,
    on_demand,
)
from sapflow.compiled.intrinsics import struct_at, take_next
from sapflow.events.options import Options
from sapflow.forests.build import build, pair_hashes
from sapflow.forests.forest import Forest
from sapflow.forests.keys import salt_of
from sapflow.forests.spanning import add_link, isolate, remove_link, reweigh
from sapflow.forests.splay import refresh
from sapflow.forests.verdict import consult
from sapflow.forests.warming import warm
from sapflow.graph.names import NOBODY
from sapflow.tape.steps import (
    CONSULT,
    ISOLATE,
    LABEL,
    LINK,
    MARGINALS,
    REMOVAL,
    REWEIGH,
    UNLINK,
    VERTEX,
    VOTES,
    Page,
)

_STEPS_WORTH_THREADS = 128
_LINKS_WORTH_THREADS = 20_000
_FEW_STEPS, _STEPS_WARMED, _TREES_WARMED = 4, 16, 8
_VERTICES_WORTH_WARMING = 16_000
_WHERE_IT_STOPPED = -1
_BUILDERS = 4  # at once, since each needs scratch memory
_FEW_CHANGES, _LINKS_BUILT_FOR_ONE_CHANGED = 256, 32

# Threads may still be on a page when a call returns. A child would wait for them for ever.
_UNFINISHED: set[Future[None]] = set()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lambda: [helping.exception() for helping in list(_UNFINISHED)])


class Committee(Struct):
    """`Forests` on this process's threads. They are built at the first question, and then kept up to date."""

    page: Page = nested(Page)
    first: Forest = nested(Forest)
    addresses: Array = array(np.int64)
    claimed: Array = array(np.int64)  # how many forests some thread has taken up
    warms: int = integer()
    reached: Array = array(np.int64)  # how far along the page each forest has got

    def __init__(self, page: Page, options: Options, workers: int | None) -> None:
        self.page, self.graph, self.options = page, page.graph, options
        self.workers = min(workers or cores(), options.trees + 1)  # the caller has other work meanwhile
        self.first_tree = 0  # a shard holds those from another on
        self.claimed = np.zeros(1, np.int64)
        self._helpers: list[Future[None]] = []
        self._begun = self._link_room = 0  # the end of a segment that is under way
        self.rest()

    def reserve(self) -> None:
        self.warms = self.graph.room >= _VERTICES_WORTH_WARMING
        self._link_room = len(self.graph.links.records)
        for forest in self.forests:
            forest.reserve(self.graph)

    def start(self) -> None:
        self._begun = self._begin(0)

    def advance(self, start: int) -> int:
        stop = (page := self.page).length
        if (
            page.changes_links
            or stop >= _STEPS_WORTH_THREADS
            or self._begun
            or (page.trees and not self.forests)
        ):
            stop, self._begun = self._begun or self._begin(start), 0
        if self.forests and (self._run(start, stop, not self._helpers) or self._helpers):
            self._join(stop)
        return stop

    @property
    def rests(self) -> bool:
        return len(self.forests) < self.page.asked

    def rest(self) -> None:
        """Free the forests. The next question builds them again."""
        self._keep([])

    def awake(self) -> list[Forest]:
        """Those that are asked, built now if they rest. The tape must not be ahead of the graph."""
        if self.rests:
            self._keep(self._grow(range(self.first_tree, self.first_tree + self.page.asked)))
            self._run = entry_point(_run, self, 0, 0, True)
        return self.forests[: self.page.asked]

    def _keep(self, forests: list[Forest]) -> None:
        self.forests, self.first = forests, forests[0] if forests else Forest(self.graph, 0, 0.0)
        self.addresses = np.array([forest.address for forest in forests])
        self.reached = np.zeros(len(forests), np.int64)

    def pool(self) -> tuple[int, Callable[..., Iterator[Any]]]:
        """For work that needs scratch memory: a number of threads, and a `map` that runs on them."""
        threads = min(self.workers, _BUILDERS)
        return threads, _threads(threads, os.getpid()).map if threads > 1 else map

    def each(self, function: Callable[..., Any], *arguments: Iterable[Any]) -> Iterator[Any]:
        """As `map`, on those threads."""
        return self.pool()[1](function, *arguments)

    def links_of(self, tree: int) -> Array:
        """The numbers of a forest's links."""
        forest = self.forests[tree] if tree < len(self.forests) else self._grow([tree])[0]
        return np.flatnonzero(np.unpackbits(forest.members, bitorder="little"))

    def _begin(self, start: int) -> int:
        """Resolve a segment, and set the other threads to work on it if that pays."""
        page = self.page
        if len(self.forests) > page.asked:
            self._keep(self.forests[: page.asked])
        if page.kinds[start] == ISOLATE and self.forests:
            degree = self.graph.links.lists[page.steps["vertex"][start]]["degree"]
            if REMOVAL * int(degree) > self._worth_of_a_build():
                self.rest()
        if self.rests:
            if page.kinds[start] != VERTEX or not page.steps["actions"][start] & CONSULT:
                return page.segment(start, stop_at_question=True)
            self.awake()
        stop = page.segment(start)
        if self._link_room < len(page.links.records):
            self.reserve()
        if stop - start >= _STEPS_WORTH_THREADS and self.workers > 1 and self.forests:
            threads, begun = _threads(self.workers - 1, os.getpid()), threading.Semaphore(0)

            def work() -> None:
                begun.release()
                self._run(start, stop, False)

            self.claimed[0] = 0
            self._helpers = [threads.submit(work) for _ in range(self.workers - 1)]
            for helping in self._helpers:
                _UNFINISHED.add(helping)
                helping.add_done_callback(_UNFINISHED.discard)
                begun.acquire()  # they need the GIL only to begin, and would wait milliseconds for it
        return stop

    def _join(self, stop: int) -> None:
        while self._helpers:
            self._helpers.pop().result()
        while starved := [forest for forest in self.forests if forest.starved]:
            for forest in starved:
                forest.grow_pool()
            self._run(_WHERE_IT_STOPPED, stop, True)
        # A run of changes with no question that has cost as much as a build is likely to go on.
        if stop == self.page.length and self.page.idle_changes > self._worth_of_a_build():
            self.rest()

    def _worth_of_a_build(self) -> int:
        """In new links."""
        return _FEW_CHANGES + (self.graph.links.count + self.graph.size) // _LINKS_BUILT_FOR_ONE_CHANGED

    def _grow(self, trees: Iterable[int]) -> list[Forest]:
        """Build forests from the links and labels as they stand."""
        numbers = self.graph.links.live()
        hashes = pair_hashes(self.graph.links, numbers)

        def grow(tree: int) -> Forest:
            forest = Forest(self.graph, salt_of(self.options.seed, tree), self.options.coupling)
            forest.reserve(self.graph)
            build(forest, self.graph.size, numbers, hashes)
            return forest

        return list((self.each if len(numbers) >= _LINKS_WORTH_THREADS else map)(grow, trees))


@cache
def _threads(count: int, process: int) -> ThreadPoolExecutor:
    """One pool for each process, since a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(count, "sapflow-forest")


@kernel
def _run(committee: Committee, start: int, stop: int, alone: bool) -> bool:
    """Claim forests one by one, and run the steps through each. True asks for `_join`."""
    addresses, page, starved = committee.addresses, committee.page, False
    if alone:
        committee.claimed[0] = 0
    tree = take_next(committee.claimed)
    while tree < len(addresses):
        forest = struct_at(committee.first, addresses[tree])
        position = first = committee.reached[tree] if start == _WHERE_IT_STOPPED else start
        while position < stop:
            if committee.warms and stop - first > _FEW_STEPS:
                if (position - first) % _STEPS_WARMED == 0:
                    ahead = min(position + _STEPS_WARMED, stop)
                    _warm(committee, tree, 1, position, ahead)
            elif committee.warms and alone and position == first and tree % _TREES_WARMED == 0:
                _warm(committee, tree, _TREES_WARMED, first, stop)
            if not _take_step(committee, forest, tree, position):
                starved = True
                break
            position += 1
        committee.reached[tree] = position
        tree = take_next(committee.claimed)
    return starved or page.idle_changes > _FEW_CHANGES


@on_demand
def _warm(committee: Committee, tree: int, trees: int, start: int, stop: int) -> None:
    home = struct_at(committee.first, committee.addresses[tree])
    warm(committee.page, home, committee.addresses[tree : tree + trees], start, stop)


@helper
def _take_step(committee: Committee, forest: Forest, tree: int, position: int) -> bool:
    step = committee.page.steps[position]
    x = forest.places[step.vertex]
    if step.kind == VERTEX and step.actions & CONSULT:
        opinions = committee.page.opinions[tree, position]
        consult(forest, x, opinions[VOTES], opinions[MARGINALS])
        if forest.starved:
            return False
    if step.kind == VERTEX and step.actions & LABEL:
        forest.nodes[x].label = step.label + 1
        refresh(forest, x)
    if step.kind == LINK:
        add_link(forest, step.slot)
    if step.kind == REWEIGH:
        reweigh(forest, step.slot, step.weight)
    if step.kind == UNLINK:
        remove_link(forest, step.slot, forest.links.records[step.slot].weight, True, NOBODY)
    if step.kind == ISOLATE:
        isolate(forest, step.vertex)
    return True
