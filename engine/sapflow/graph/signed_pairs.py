"""The signs as far as the tape has run: who gave what to whom, and what each vertex gave and got.

Time is counted in signs. A sign's stamp is the time at which it came, so that it can be taken out of
the fading tallies exactly. A vertex's sign for itself counts in the overall tally alone.
"""

import math
from typing import Any

import numpy as np

from sapflow.compiled import Array, Struct, array, grown, helper, integer, kernel, nested, record_type
from sapflow.graph.camps import Camps, set_pair_sign
from sapflow.graph.links import NO_LINK, Links, attach, can_register, detach, find_link, register, unregister

HALF_LIVES = (math.inf, 1000.0, 30.0)
SPANS = len(HALF_LIVES)
_GAVE, _GOT = 1, 2  # each vertex has two tallies; without direction, only the first is used
OVERALL = 0
# `counts[span]` are the negative and the positive signs, faded up to the time `at`.
_TALLY = record_type(counts=f"({SPANS},2)f8", at="i8")


class SignedPairs(Struct):
    undirected: int = integer()
    now: int = integer()
    pairs: Links = nested(Links)
    given: Array = array(np.int8, 2)  # by pair: the sign that each end gave the other, or 0
    tallies: Array = array(_TALLY)
    camps: Camps = nested(Camps)
    leanings: Array = array(np.float32)

    def __init__(self, undirected: bool) -> None:
        self.undirected = undirected
        self.pairs = Links()
        self.camps = Camps(self.pairs)
        self.reserve(1, 1)

    def reserve(self, vertices: int, more_pairs: int) -> None:
        self.pairs.reserve_vertices(vertices)
        self.pairs.reserve(more_pairs)
        vertices, pairs = len(self.pairs.lists), len(self.pairs.records)
        self.camps.reserve(vertices, pairs)
        self.tallies, self.leanings = grown(self.tallies, 2 * vertices + 1), grown(self.leanings, vertices)
        self.given = grown(self.given, pairs, 2)

    def partners(self, vertex: int) -> Array:
        """The vertices that gave this one a sign or got one from it."""
        if vertex >= len(self.pairs.lists):
            return np.zeros(0, np.int32)
        start, degree, _ = self.pairs.lists[vertex].item()
        return self.pairs.neighbours["vertex"][start : start + degree]

    def state(self, vertices: int) -> dict[str, Any]:
        records, camps, live = self.pairs.records, self.camps, self.pairs.live()
        live = live[np.lexsort(records["ends"][live].T)]
        return {
            "now": self.now,
            "ends": records["ends"][live],
            "places": records["places"][live],
            "given": self.given[live],
            "in_forest": camps.in_forest[live].astype(np.uint8),
            **{field: _first(self.tallies[field], 2 * vertices + 1) for field in ("counts", "at")},
            "trees": _first(camps.trees, vertices),
            "flipped": _first(camps.flipped.view(np.uint8), vertices),
            "leanings": _first(self.leanings, vertices),
            "last_tree": camps.last_tree,
        }

    def restore(self, state: dict[str, Any]) -> None:
        ends, vertices, camps = np.array(state["ends"], np.int32), len(state["trees"]), self.camps
        self.reserve(vertices, len(ends))
        # A list's room is under twice its length, and its outgrown copies take as much again.
        self.pairs.neighbours = grown(self.pairs.neighbours, 8 * len(ends) + 1)
        _enter_pairs(self.pairs, ends)
        self.pairs.reorder(state["places"])
        live = self.pairs.live()
        self.given[live], camps.in_forest[live] = state["given"], state["in_forest"]
        camps.signs[live] = np.sign(state["given"].sum(axis=1))
        for field in ("counts", "at"):
            self.tallies[field][: 2 * vertices + 1] = state[field]
        camps.trees[:vertices], camps.flipped[:vertices] = state["trees"], state["flipped"]
        self.leanings[:vertices] = state["leanings"]
        self.now, camps.last_tree = state["now"], state["last_tree"]


def _first(values: Array, count: int) -> Array:
    """A copy of this many, with zeros for the vertices that came after the last sign."""
    return grown(values[:count].copy(), count)[:count]


@kernel
def _enter_pairs(pairs: Links, ends: Array) -> None:
    for i in range(len(ends)):
        attach(pairs, register(pairs, ends[i, 0], ends[i, 1], 1.0))


@helper
def has_room(signs: SignedPairs, source: int, target: int) -> bool:
    """Whether `set_sign` can go ahead without `reserve` or `pairs.grow_lists`."""
    pairs = signs.pairs
    if max(source, target) >= len(pairs.lists) or not can_register(pairs):
        return False
    most = 2 * (pairs.lists[source].room + pairs.lists[target].room) + 4
    return pairs.neighbours_used + most <= len(pairs.neighbours)


@helper
def fading(span: int, age: int) -> float:
    return math.exp(-math.log(2.0) * age / HALF_LIVES[span]) if span else 1.0


@helper
def gave_tally(vertex: int) -> int:
    return 2 * vertex + _GAVE


@helper
def got_tally(signs: SignedPairs, vertex: int) -> int:
    return 2 * vertex + (_GAVE if signs.undirected else _GOT)


@helper
def count_sign(signs: SignedPairs, source: int, target: int, sign: int, stamp: int, change: int) -> None:
    """Add a sign to its tallies, or with a change of -1 take it out."""
    for i in range(1 if source == target else 3):
        tally = signs.tallies[(OVERALL, gave_tally(source), got_tally(signs, target))[i]]
        counts, side = tally.counts, (sign + 1) // 2
        for span in range(SPANS):
            kept = fading(span, signs.now - tally.at)
            counts[span, 0] *= kept
            counts[span, 1] *= kept
            changed = counts[span, side] + change * fading(span, signs.now - stamp)
            counts[span, side] = max(changed, 0.0) if span == 0 or counts[0, side] else 0.0
        tally.at = signs.now


@helper
def set_sign(signs: SignedPairs, source: int, target: int, sign: int) -> None:
    """Store what the source gives the target: ±1, or 0 for nothing. The tallies are the caller's."""
    if source == target:
        return
    pairs = signs.pairs
    pair = find_link(pairs, source, target)
    if pair == NO_LINK:
        pair = register(pairs, source, target, 1.0)
        attach(pairs, pair)
    for end in range(2):
        if signs.undirected or end == (source > target):
            signs.given[pair, end] = sign
    total = signs.given[pair, 0] + signs.given[pair, 1]
    set_pair_sign(signs.camps, pair, max(-1, min(1, total)))
    if signs.given[pair, 0] == 0 and signs.given[pair, 1] == 0:
        unregister(pairs, pair)
        detach(pairs, pair)
