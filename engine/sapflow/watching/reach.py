"""The vertices whose answers a change at one place can have moved, the likeliest first.

The experts read labels up to two links away. Further off a label acts only through the forests, and there
only along a path that has no other label on it. So the search takes every link for two hops, and then
follows a link only if some forest holds the whole path so far. Such a vertex counts by the share of forests
that do.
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
from sapflow.compiled.intrinsics import struct_at
from sapflow.forests.committee import Committee
from sapflow.graph.links import Links, entries

MOST_LINKS = 4096  # that one search reads
_BRANCHES = 64  # the latest links of a vertex, unless the search starts there
_MOST_TREES, _FADING = 16, 0.7
_FOUND = record_type(vertex="i4", hops="i4", paths="i8", influence="f8")  # `paths` has a bit for each forest


class Reach(Struct):
    links: Links = nested(Links)
    committee: Committee = nested(Committee)
    is_known: Array = array(np.uint8)  # by vertex, as accepted: whether it has a label that is not assumed
    places: Array = array(np.int32)  # by vertex, in `found`; it counts only if that entry points back
    found: Array = array(_FOUND)
    ranked: Array = array(np.int32)
    influences: Array = array(np.float64)
    links_read: int = integer()

    def __init__(self, committee: Committee) -> None:
        self.committee, self.links = committee, committee.graph.links
        self.found = np.zeros(MOST_LINKS + 2, _FOUND)
        self.ranked, self.influences = np.zeros((2, len(self.found)))
        self.known, self._ranked = bytearray(), self.ranked.data
        self._search = entry_point(_search, self, 0, 0, 0, 0)

    def reserve(self, vertices: int) -> None:
        """`known` is the memory of `is_known`, which Python reads and searches faster."""
        if vertices > len(self.known):
            self.known = self.known + bytes(2 * vertices - len(self.known))
            self.is_known, self.places = (
                np.frombuffer(self.known, np.uint8),
                np.zeros(len(self.known), np.int32),
            )

    def around(self, vertex: int, hops: int, trees: int, most_links: int) -> memoryview:
        """`hops` is the vertex's distance from the change. With no `trees`, every link is a forest's."""
        return self._ranked[: self._search(self, vertex, hops, trees, min(most_links, MOST_LINKS))]


@helper
def _holders(reach: Reach, link: int, paths: int, trees: int) -> tuple[int, float]:
    """Those of these forests that hold the link, and their share of all."""
    count, committee = 0, reach.committee
    for tree in range(trees):
        if paths >> tree & 1:
            holds = struct_at(committee.first, committee.addresses[tree]).members[link >> 3]
            paths ^= (1 - (holds >> (link & 7) & 1)) << tree
            count += paths >> tree & 1
    return paths, count / trees if trees else min(paths, 1)


@kernel
def _search(reach: Reach, start: int, hops: int, trees: int, most_links: int) -> int:
    links, found, trees = reach.links, reach.found, min(trees, _MOST_TREES)
    found[0].vertex, found[0].hops, found[0].influence = start, hops, 0.0
    found[0].paths, reach.places[start] = (1 << max(trees, 1)) - 1, 0
    turn, count, reach.links_read = 0, 1, 0
    while turn < count and reach.links_read < most_links and start < len(links.lists):
        here, around = found[turn], entries(links, found[turn].vertex)
        paths = 0 if turn and reach.is_known[here.vertex] else here.paths
        taken = min(len(around), most_links - reach.links_read, _BRANCHES if turn else MOST_LINKS // 4)
        taken *= paths != 0 or here.hops < 2
        nearness = 0.0 if here.hops > 1 else 0.5 / math.sqrt(len(around)) if here.hops else 1.0
        fading = 0.5 * _FADING**here.hops
        for entry in range(around.stop - 1, around.stop - 1 - taken, -1):
            other = links.neighbours[entry].vertex
            held, share = _holders(reach, links.neighbours[entry].link, paths, trees)
            place = reach.places[other]
            if not (place < count and found[place].vertex == other):
                if not (held or nearness):
                    continue
                place, reach.places[other], count = count, count, count + 1
                found[place].vertex, found[place].hops = other, here.hops + 1
                found[place].paths = found[place].influence = 0
            if place > turn:
                found[place].paths |= held
                found[place].influence += fading * share + nearness / math.sqrt(links.lists[other].degree)
        reach.links_read, turn = reach.links_read + taken, turn + 1
    return _rank(reach, count)


@helper
def _rank(reach: Reach, count: int) -> int:
    """The search has found them nearly in order, which suits an insertion sort."""
    ranked, influences, size = reach.ranked, reach.influences, 0
    for each in reach.found[1:count]:
        if not reach.is_known[each.vertex]:
            place, size = size, size + 1
            while place and influences[place - 1] < each.influence:
                ranked[place], influences[place], place = ranked[place - 1], influences[place - 1], place - 1
            ranked[place], influences[place] = each.vertex, each.influence
    return size
