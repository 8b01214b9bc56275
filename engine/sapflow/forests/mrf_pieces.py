"""The decomposition tree D of a fixed tree, built in O(n).

A piece is a subtree that meets the rest in at most two vertices, its ends. Piece n + e is edge e.
Piece v is what merging all pieces at vertex v gives: those with no other end, which hang from v,
and at most two with one, its arms. Each round merges, from the leaves up, every vertex that has at
most two arms and no neighbour merged in that round, so a constant share of the vertices goes.
"""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from sapflow.compiled import Array, Struct, allocating_kernel, array, helper

NOTHING = -1


class Pieces(Struct):
    ends: Array = array(np.int64, 2)
    arms: Array = array(np.int64, 2)  # arms[v, side] leads from v to ends[v, side]
    parent: Array = array(np.int64)  # the vertex at which a piece is merged
    order: Array = array(np.int64)  # the vertices, each before its parent

    def __init__(self, edges: Array) -> None:
        n = len(edges) + 1
        self.ends = np.vstack([np.full((n, 2), NOTHING), edges])
        self.arms = np.full((n, 2), NOTHING)
        self.parent = np.full(2 * n - 1, NOTHING)
        self.order = np.zeros(n, np.int64)
        rounds = _merge_all(self, _leaves_up(edges))
        # The first round only folds each leaf into its edge, which is no level of D.
        self.height: int = rounds - 1 if n > 2 else 0


def _leaves_up(edges: Array) -> Array:
    """The vertices, each before its parent, with a leaf as the root."""
    n = len(edges) + 1
    links = sparse.csr_array((np.ones(n - 1), (edges[:, 0], edges[:, 1])), shape=(n, n))
    root = int(np.bincount(edges.ravel(), minlength=n).argmin())
    order = csgraph.breadth_first_order(links, root, directed=False, return_predecessors=False)
    if len(order) < n:
        apart = np.setdiff1d(np.arange(n), order)[0]
        raise ValueError(f"edges must form a tree, but no path joins vertices {root} and {apart}")
    return order[::-1].astype(np.int64)


@allocating_kernel
def _merge_all(pieces: Pieces, waiting: Array) -> int:
    n = len(waiting)
    degree, blocked = np.zeros(n, np.int64), np.full(n, NOTHING)
    spans = np.arange(n, 2 * n - 1)  # the unmerged pieces with two ends
    merged = rounds = 0
    while merged < n:
        left = n - merged
        for v in waiting[:left]:
            degree[v] = 0
        for piece in spans[: left - 1]:
            for v in pieces.ends[piece]:
                pieces.arms[v, min(degree[v], 1)] = piece
                degree[v] += 1
        kept, first = 0, merged
        for v in waiting[:left]:
            if degree[v] <= min(rounds + 1, 2) and blocked[v] != rounds:
                _merge(pieces, v, degree[v])
                for end in pieces.ends[v, : degree[v]]:
                    blocked[end] = rounds
                pieces.order[merged] = v
                merged += 1
            else:
                waiting[kept] = v
                kept += 1
        _renew_spans(pieces, spans[: left - 1], pieces.order[first:merged])
        rounds += 1
    return rounds


@helper
def _merge(pieces: Pieces, v: int, degree: int) -> None:
    for side in range(2):
        if side < degree:
            arm = pieces.arms[v, side]
            pieces.parent[arm] = v
            pieces.ends[v, side] = pieces.ends[arm, 0] + pieces.ends[arm, 1] - v
        else:
            pieces.arms[v, side] = NOTHING
    if degree == 1:
        pieces.parent[v] = pieces.ends[v, 0]


@helper
def _renew_spans(pieces: Pieces, spans: Array, just_merged: Array) -> None:
    kept = 0
    for piece in spans:
        if pieces.parent[piece] == NOTHING:
            spans[kept] = piece
            kept += 1
    for v in just_merged:
        if pieces.ends[v, 1] != NOTHING:
            spans[kept] = v
            kept += 1
