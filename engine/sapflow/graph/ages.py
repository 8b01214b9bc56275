"""When each fact of one kind was last given: a hash table whose entries form a ring, the oldest first.

A fact is about an ordered pair of vertices, and one about a vertex pairs it with itself. Dating a fact,
dropping one and finding the oldest take constant time, and an entry takes about 50 bytes.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sapflow.compiled import (
    Array,
    Struct,
    array,
    entry_point,
    grown,
    helper,
    integer,
    kernel,
    nested,
    real,
    record_type,
)
from sapflow.graph.links import NO_LINK, Links, can_register, find_link, free_number, register, unregister

# Entry 0 closes the ring: its `newer` is the oldest entry.
_ENTRY = record_type(time="f8", older="i4", newer="i4")
_AT_ONCE = 1024


class Dated(NamedTuple):
    firsts: Array
    seconds: Array
    times: Array
    entries: Array


class Holds(Struct):
    """For each vertex, how many facts name it. Several kinds may share one."""

    counts: Array = array(np.int32)

    def __contains__(self, vertex: int) -> bool:
        return vertex < len(self.counts) and self.counts.item(vertex) > 0


class Ages(Struct):
    """An entry's number stays the same for as long as its fact is here."""

    keys: Links = nested(Links)  # the pair (a, b) is the link from 2a to 2b + 1, and is never attached
    entries: Array = array(_ENTRY)
    holds: Holds = nested(Holds)
    oldest: float = real()  # no time is less
    unsorted: int = integer()  # a load has given times out of order
    taken: Array = array(np.int64, 2)

    def __init__(self, holds: Holds | None = None) -> None:
        self.keys, self.holds, self.oldest = Links(), Holds() if holds is None else holds, math.inf
        self.taken = np.zeros((_AT_ONCE, 3), np.int64)
        self._reserve(1, 0)
        self._date, self._drop = entry_point(_date, self, 0, 0, 0.0), entry_point(_drop, self, 0, 0)
        self._take, self._find = entry_point(_take, self, 0.0, 0.0), entry_point(_find, self, 0, 0)

    def __len__(self) -> int:
        return self.keys.count

    def date(self, a: int, b: int, time: float) -> int:
        """Add a fact, or make it younger. Returns its entry."""
        while not (entry := self._date(a, b, time)):
            self._reserve(1, max(a, b))
        return entry

    def date_many(self, firsts: Array, seconds: Array, times: Array | float) -> Array:
        entries = np.zeros(len(firsts), np.int64)
        if len(entries):
            self._reserve(len(entries), int(max(firsts.max(), seconds.max())))
            _date_many(
                self, firsts.astype(np.int64), seconds.astype(np.int64), entries + np.float64(times), entries
            )
        return entries

    def entry_of(self, a: int, b: int) -> int:
        """Or 0."""
        return self._find(a, b)

    def time_of(self, a: int, b: int) -> float:
        """Of a fact that is here."""
        return float(self.entries["time"][self._find(a, b)])

    def times_of(self, firsts: Array, seconds: Array) -> Array:
        return self.entries["time"][self.keys.between(2 * firsts, 2 * seconds + 1)]

    def drop(self, a: int, b: int) -> int:
        """Returns the entry that the fact had, or 0."""
        return self._drop(a, b)

    def take_due(self, span: float, until: float) -> Iterator[list[int]]:
        """Drop the facts that are `span` old by this time, and give the pair and the entry of each."""
        while self.oldest + span <= until:
            if self.unsorted:
                self._sort()
            yield from self.taken[: self._take(span, until)].tolist()

    def start(self, time: float) -> None:
        """Give every fact this time."""
        self.entries["time"][: self.keys.used], self.oldest = time, time

    def redate(self, after: float, time: float) -> Array:
        """Give this time to the facts that are dated after the first, and return their entries."""
        if self.unsorted:
            self._sort()
        entries = np.zeros(_count_after(self, after), np.int64)
        if len(entries):
            _walk(self, entries)
            self.entries["time"][entries], self.oldest = time, min(self.oldest, time)
        return entries

    def in_order(self) -> Dated:
        entries = np.zeros(len(self), np.int64)
        _walk(self, entries)
        if self.unsorted:
            entries = entries[np.argsort(self.entries["time"][entries], kind="stable")]
        return self.dated(entries)

    def dated(self, entries: Array) -> Dated:
        low, high = self.keys.records["ends"][entries].T
        firsts, seconds = np.where(low & 1, (high, low), (low, high)) >> 1
        return Dated(firsts, seconds, self.entries["time"][entries], entries)

    def _sort(self) -> None:
        ring = np.concatenate([[0], self.in_order().entries, [0]])
        self.entries["newer"][ring[:-1]], self.entries["older"][ring[1:]], self.unsorted = (
            ring[1:],
            ring[:-1],
            0,
        )

    def _reserve(self, more: int, vertex: int) -> None:
        self.keys.reserve(more)
        self.entries = grown(self.entries, len(self.keys.records))
        self.holds.counts = grown(self.holds.counts, vertex + 1)


@kernel
def _date(ages: Ages, a: int, b: int, time: float) -> int:
    """0, with nothing done, asks for more room."""
    return _enter(ages, a, b, time) if _has_room(ages, a, b) else 0


@kernel
def _date_many(ages: Ages, firsts: Array, seconds: Array, times: Array, entries: Array) -> None:
    for i in range(len(entries)):
        entries[i] = _enter(ages, firsts[i], seconds[i], times[i])


@kernel
def _find(ages: Ages, a: int, b: int) -> int:
    return find_link(ages.keys, 2 * a, 2 * b + 1)


@kernel
def _drop(ages: Ages, a: int, b: int) -> int:
    entry = find_link(ages.keys, 2 * a, 2 * b + 1)
    if entry != NO_LINK:
        _leave(ages, entry, a, b)
    return entry


@kernel
def _take(ages: Ages, span: float, until: float) -> int:
    count, entry = 0, ages.entries[0].newer
    while entry and count < len(ages.taken) and ages.entries[entry].time + span <= until:
        ends = ages.keys.records[entry].ends
        a, b = ends[ends[0] & 1] >> 1, ends[1 - (ends[0] & 1)] >> 1
        ages.taken[count, 0], ages.taken[count, 1], ages.taken[count, 2] = a, b, entry
        _leave(ages, entry, a, b)
        count, entry = count + 1, ages.entries[0].newer
    ages.oldest = ages.entries[entry].time if entry else math.inf
    return count


@kernel
def _walk(ages: Ages, entries: Array) -> None:
    """Write the newest entries, the oldest of them first."""
    entry = 0
    for i in range(len(entries) - 1, -1, -1):
        entries[i] = entry = ages.entries[entry].older


@kernel
def _count_after(ages: Ages, time: float) -> int:
    count, entry = 0, ages.entries[0].older
    while entry and ages.entries[entry].time > time:
        count, entry = count + 1, ages.entries[entry].older
    return count


@helper
def _has_room(ages: Ages, a: int, b: int) -> bool:
    return can_register(ages.keys) and max(a, b) < len(ages.holds.counts)


@helper
def _enter(ages: Ages, a: int, b: int, time: float) -> int:
    entries, entry = ages.entries, find_link(ages.keys, 2 * a, 2 * b + 1)
    if entry == NO_LINK:
        entry = register(ages.keys, 2 * a, 2 * b + 1, 1.0)
        ages.holds.counts[a] += 1
        ages.holds.counts[b] += 1
    elif time < entries[entry].time:
        return entry
    else:
        _unring(entries, entry)
    newest = entries[0].older
    ages.unsorted |= newest != 0 and time < entries[newest].time
    entries[entry].time, entries[entry].older, entries[entry].newer = time, newest, 0
    entries[newest].newer = entries[0].older = entry
    ages.oldest = min(ages.oldest, time)
    return entry


@helper
def _leave(ages: Ages, entry: int, a: int, b: int) -> None:
    _unring(ages.entries, entry)
    unregister(ages.keys, entry)
    free_number(ages.keys, entry)
    ages.holds.counts[a] -= 1
    ages.holds.counts[b] -= 1


@helper
def _unring(entries: Array, entry: int) -> None:
    older, newer = entries[entry].older, entries[entry].newer
    entries[older].newer, entries[newer].older = newer, older
