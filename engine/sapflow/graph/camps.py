"""A spanning forest of the signed pairs, which gives the product of signs along a path in O(1).

Each vertex has the number of its tree and a side, ±1, such that every forest pair's sign is the
product of its ends' sides. Joining two trees, and changing or removing a forest pair, rewrites the
smaller part: it costs that part's pairs, and joins alone cost O(log n) for each pair, amortised.
"""

import numpy as np

from sapflow.compiled import Array, Struct, array, grown, helper, integer, nested, record_type
from sapflow.graph.links import NO_LINK, Links, entries

_ALONE = 0  # the tree of a vertex that has never been joined
_DETOUR_STEPS = 8192  # a question stops searching here, so that it stays quick between two hubs
_NO_LIMIT = 2**62
_SEARCH = record_type(found="i8", done="i8", entry="i8")


class Camps(Struct):
    pairs: Links = nested(Links)
    signs: Array = array(np.int8)  # by pair: ±1, or 0 for one that no path may use
    in_forest: Array = array(np.bool_)
    trees: Array = array(np.int64)
    flipped: Array = array(np.bool_)  # whether the vertex's side is -1
    last_tree: int = integer()
    searches: Array = array(_SEARCH)
    queues: Array = array(np.int32, 2)  # a column for each of the two searches
    marks: Array = array(np.int64)  # `epoch` plus the search that found the vertex
    epoch: int = integer()

    def __init__(self, pairs: Links) -> None:
        self.pairs = pairs
        self.searches = np.zeros(2, _SEARCH)

    def reserve(self, vertices: int, pairs: int) -> None:
        self.trees, self.flipped = grown(self.trees, vertices), grown(self.flipped, vertices)
        self.queues, self.marks = grown(self.queues, vertices, 2), grown(self.marks, vertices)
        self.signs, self.in_forest = grown(self.signs, pairs), grown(self.in_forest, pairs)


@helper
def path_sign(camps: Camps, a: int, b: int) -> int:
    """The product of signs along the forest's path, or 0 if there is none."""
    if camps.trees[a] != camps.trees[b] or camps.trees[a] == _ALONE:
        return 0
    return 1 if camps.flipped[a] == camps.flipped[b] else -1


@helper
def detour_sign(camps: Camps, pair: int) -> int:
    """The path sign that a forest pair's ends would have without it, or 0. It changes nothing."""
    part = _smaller_part(camps, pair, _DETOUR_STEPS)
    other = NO_LINK if part < 0 else _crossing(camps, part, pair)
    return 0 if other == NO_LINK else _fit(camps, other) * camps.signs[pair]


@helper
def set_pair_sign(camps: Camps, pair: int, sign: int) -> None:
    if sign == camps.signs[pair]:
        return
    camps.signs[pair] = sign
    ends = camps.pairs.records[pair].ends
    if not camps.in_forest[pair] and (sign == 0 or path_sign(camps, ends[0], ends[1]) != 0):
        return
    part = _smaller_part(camps, pair, _NO_LIMIT)
    # A pair whose sign changes gives way to another if it can, so that its next change is cheap.
    bridge = _crossing(camps, part, pair) if camps.in_forest[pair] else NO_LINK
    camps.in_forest[pair] = False
    if bridge == NO_LINK and sign != 0:
        bridge = pair
    tree, flip = camps.trees[ends[1 - part]], False
    if bridge == NO_LINK or tree == _ALONE:
        camps.last_tree += 1
        tree = camps.last_tree
    if bridge != NO_LINK:
        camps.in_forest[bridge], camps.trees[ends[1 - part]] = True, tree
        flip = _fit(camps, bridge) < 0
    for i in range(camps.searches[part].found):
        vertex = camps.queues[i, part]
        camps.trees[vertex] = tree
        camps.flipped[vertex] ^= flip


@helper
def _fit(camps: Camps, pair: int) -> int:
    """1 if the pair's sign agrees with its ends' sides, and -1 if not."""
    ends = camps.pairs.records[pair].ends
    return camps.signs[pair] * (1 if camps.flipped[ends[0]] == camps.flipped[ends[1]] else -1)


@helper
def _smaller_part(camps: Camps, pair: int, steps: int) -> int:
    """Search the forest from a pair's two ends by turns. Return the first to finish in time, or -1."""
    pairs = camps.pairs
    camps.epoch += 2
    for part in range(2):
        search, end = camps.searches[part], pairs.records[pair].ends[part]
        search.found, search.done, search.entry = 1, 0, 0
        camps.queues[0, part], camps.marks[end] = end, camps.epoch + part
    part = 0
    while camps.searches[part].done < camps.searches[part].found:
        search = camps.searches[part]
        steps -= 1
        if steps < 0:
            return -1
        around = pairs.lists[camps.queues[search.done, part]]
        entry = pairs.neighbours[around.start + search.entry]
        if camps.in_forest[entry.link] and camps.marks[entry.vertex] < camps.epoch:
            camps.queues[search.found, part], camps.marks[entry.vertex] = entry.vertex, camps.epoch + part
            search.found += 1
        search.entry += 1
        if search.entry == around.degree:
            search.done, search.entry = search.done + 1, 0
        part = 1 - part
    return part


@helper
def _crossing(camps: Camps, part: int, pair: int) -> int:
    """Another signed pair that leaves the part just searched, or NO_LINK."""
    for i in range(camps.searches[part].found):
        for at in entries(camps.pairs, camps.queues[i, part]):
            entry = camps.pairs.neighbours[at]
            leaves = camps.marks[entry.vertex] != camps.epoch + part
            if leaves and entry.link != pair and camps.signs[entry.link] != 0:
                return entry.link
    return NO_LINK
