"""The vertices whose answers a change at one place can have moved, the likeliest first.

The experts read labels up to two links away. Further off a label acts only through the forests, and there
only along a path that has no other label on it. So the search takes every link for two hops, and then
follows a path while a forest is likely enough to hold all of it. That chance is judged from the degrees, so
alerts do not depend on where the forests are, or on whether they rest.
"""

import math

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
    record_type,
)
from sapflow.graph.links import Links, entries

MOST_LINKS = 4096  # that one search reads
_BRANCHES = 64  # the latest links of a vertex, unless the search starts there
_LEAST_CHANCE, _FADING = 1 / 16, 0.7
_FOUND = record_type(vertex="i4", hops="i4", chance="f8", influence="f8")


class AffectedSet(Struct):
    links: Links = nested(Links)
    is_known: Array = array(np.uint8)  # by vertex, as accepted: whether it is closed, or has a real label
    places: Array = array(np.int32)  # by vertex, in `found`; it counts only if that entry points back
    found: Array = array(_FOUND)
    ranked: Array = array(np.int32)
    influences: Array = array(np.float64)
    links_read: int = integer()

    def __init__(self, links: Links) -> None:
        self.links = links
        self.found = np.zeros(MOST_LINKS + 2, _FOUND)
        self.ranked, self.influences = np.zeros((2, len(self.found)))
        self.known, self._ranked = bytearray(), self.ranked.data
        self._search = entry_point(_search, self, 0, 0, 0)

    def reserve(self, vertices: int) -> None:
        """`known` is the memory of `is_known`, which Python reads and searches faster."""
        if vertices > len(self.known):
            self.known = self.known + bytes(2 * vertices - len(self.known))
            self.is_known, self.places = (
                np.frombuffer(self.known, np.uint8),
                np.zeros(len(self.known), np.int32),
            )

    def around(self, vertex: int, hops: int, most_links: int) -> memoryview:
        """`hops` is the vertex's distance from the change."""
        return self._ranked[: self._search(vertex, hops, min(most_links, MOST_LINKS))]


@helper
def _chance_of_link(degree: int, other_degree: int) -> float:
    """That a random spanning tree holds a link, which is its effective resistance.

    Here each end's other links are taken to lead far away, so the chance is 1 at a leaf and along a path.
    """
    return min(1.0, 1 / degree + 1 / other_degree)


@kernel
def _search(affected: AffectedSet, start: int, hops: int, most_links: int) -> int:
    links, found = affected.links, affected.found
    found[0].vertex, found[0].hops, found[0].influence = start, hops, 0.0
    found[0].chance, affected.places[start] = 1.0, 0
    turn, count, affected.links_read = 0, 1, 0
    while turn < count and affected.links_read < most_links and start < len(links.lists):
        here, around = found[turn], entries(links, found[turn].vertex)
        chance = 0.0 if turn and affected.is_known[here.vertex] else here.chance
        taken = min(len(around), most_links - affected.links_read, _BRANCHES if turn else MOST_LINKS // 4)
        taken *= chance >= _LEAST_CHANCE or here.hops < 2
        nearness = 0.0 if here.hops > 1 else 0.5 / math.sqrt(len(around)) if here.hops else 1.0
        fading = 0.5 * _FADING**here.hops
        for entry in range(around.stop - 1, around.stop - 1 - taken, -1):
            other = links.neighbours[entry].vertex
            held = chance * _chance_of_link(len(around), links.lists[other].degree)
            place = affected.places[other]
            if not (place < count and found[place].vertex == other):
                if held < _LEAST_CHANCE and not nearness:
                    continue
                place, affected.places[other], count = count, count, count + 1
                found[place].vertex, found[place].hops = other, here.hops + 1
                found[place].chance = found[place].influence = 0.0
            if place > turn:
                found[place].chance = min(1.0, found[place].chance + held)
                found[place].influence += fading * held + nearness / math.sqrt(links.lists[other].degree)
        affected.links_read, turn = affected.links_read + taken, turn + 1
    return _rank(affected, count)


@helper
def _rank(affected: AffectedSet, count: int) -> int:
    """The search has found them nearly in order, which suits an insertion sort."""
    ranked, influences, size = affected.ranked, affected.influences, 0
    for each in affected.found[1:count]:
        if not affected.is_known[each.vertex]:
            place, size = size, size + 1
            while place and influences[place - 1] < each.influence:
                ranked[place], influences[place], place = ranked[place - 1], influences[place - 1], place - 1
            ranked[place], influences[place] = each.vertex, each.influence
    return size
