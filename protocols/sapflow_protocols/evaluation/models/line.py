"""WTA's line: a forest's vertices in preorder, and the search for the nearest label along it.

Distances are only ever added up, never subtracted, so they keep their digits at any weights.
"""

from typing import NamedTuple

import numpy as np

from sapflow.compiled import Array, Struct, allocating_kernel, array, helper, kernel
from sapflow_protocols.evaluation.dataset import NO_CLASS
from sapflow_protocols.evaluation.forests import ROOT, Rooted

SAME_DISTANCE = 1e-10
"""Two labels whose distances differ by less than this share split the vote."""


class Line(NamedTuple):
    """`weights[i]` joins `order[i]` to `order[i + 1]`; it is 0 between two trees."""

    order: Array
    weights: Array

    def gaps(self) -> Array:
        return np.divide(1, self.weights, out=np.full(len(self.weights), np.inf), where=self.weights > 0)


def line_of(forest: Rooted) -> Line:
    return Line(forest.order, _lightest_between(*forest))


@allocating_kernel
def _lightest_between(order: Array, parent: Array, weight: Array) -> Array:
    lightest = np.zeros(len(order) - 1)
    for i in range(len(lightest)):
        v, following = order[i], order[i + 1]
        lightest[i] = weight[following]
        while parent[following] != ROOT and v != parent[following]:
            lightest[i], v = min(lightest[i], weight[v]), parent[v]
    return lightest


class Lines(Struct):
    """A committee's lines. Row 2t is a segment tree over line t, and row 2t + 1 over its mirror."""

    leaf: Array = array(np.int64, 2)  # by row and vertex
    resistance: Array = array(np.float64, 2)  # from a node's first vertex to the one after its last
    label: Array = array(np.int32, 2)  # at a leaf its class; above, any class below it

    def __init__(self, lines: list[Line]) -> None:
        n, rows = len(lines[0].order), 2 * len(lines)
        width = 1 << (n - 1).bit_length()
        self.leaf = np.zeros((rows, n), np.int64)
        self.resistance = np.full((rows, 2 * width), np.inf)
        self.label = np.full((rows, 2 * width), NO_CLASS, np.int32)
        for row in range(rows):
            line, direction = lines[row // 2], -1 if row % 2 else 1
            self.leaf[row, line.order[::direction]] = width + np.arange(n)
            self.resistance[row, width : width + n - 1] = line.gaps()[::direction]
        while width > 1:
            below = self.resistance[:, width : 2 * width]
            self.resistance[:, width // 2 : width] = below[:, ::2] + below[:, 1::2]
            width //= 2


@kernel
def reveal(lines: Lines, v: int, label: int) -> None:
    for row in range(len(lines.leaf)):
        node = lines.leaf[row, v]
        while node and lines.label[row, node] == NO_CLASS:
            lines.label[row, node], node = label, node // 2


@kernel
def add_votes(lines: Lines, v: int, votes: Array) -> None:
    for row in range(0, len(lines.leaf), 2):
        ahead, behind = _next_label(lines, row, v), _next_label(lines, row + 1, v)
        _vote(ahead[0], ahead[1], behind[0], behind[1], votes)


@allocating_kernel
def add_all_votes(order: Array, gaps: Array, labels: Array, votes: Array) -> None:
    """One line's vote at every vertex, in O(n)."""
    n = len(order)
    behind, distances = np.empty(n, np.int64), np.empty(n)
    label, distance = NO_CLASS, np.inf
    for i in range(n):
        if labels[order[i]] != NO_CLASS:
            label, distance = labels[order[i]], 0.0
        behind[i], distances[i] = label, distance
        distance += gaps[i] if i < n - 1 else np.inf
    distance = np.inf
    for i in range(n - 1, -1, -1):
        if labels[order[i]] != NO_CLASS:
            label, distance = labels[order[i]], 0.0
        _vote(label, distance, behind[i], distances[i], votes[order[i]])
        distance += gaps[i - 1] if i else np.inf


@helper
def _next_label(lines: Lines, row: int, v: int) -> tuple[int, float]:
    """The first class after v in this row and its distance, in O(log n)."""
    label, resistance, node = lines.label[row], lines.resistance[row], lines.leaf[row, v]
    distance = resistance[node]
    while node % 2 or label[node + 1] == NO_CLASS:
        if node == 1:
            return NO_CLASS, np.inf
        distance += 0.0 if node % 2 else resistance[node + 1]
        node //= 2
    node += 1
    while 2 * node < len(label):
        node *= 2
        if label[node] == NO_CLASS:
            distance, node = distance + resistance[node], node + 1
    return int(label[node]), distance


@helper
def _vote(a: int, to_a: float, b: int, to_b: float, votes: Array) -> None:
    reach = min(to_a, to_b) * (1 + SAME_DISTANCE)
    if reach < np.inf:
        votes[a if to_a <= reach else b] += 0.5
        votes[b if to_b <= reach else a] += 0.5
