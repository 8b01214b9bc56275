"""Exact Laplacian solves on graphs that fill in little, whatever the spread of their weights.

Vertices are eliminated by the star-mesh transform, which only adds positive numbers. Solving goes
back along edges rather than vertices, so that even a tiny drop across a heavy edge keeps its digits.
"""

import heapq
from collections.abc import Sequence

import numpy as np

from sapflow.compiled import Array, allocating_kernel
from sapflow.offline.selection.network import pair_codes, ranks


class TooDenseError(Exception):
    """Elimination would take more work than was allowed."""


class StarMesh:
    """The pattern of elimination of a graph: least degree first, and the `held` vertices last."""

    def __init__(self, size: int, edges: Array, held: Sequence[int] = (), budget: float = np.inf) -> None:
        order, stars = _least_degree_first(size, edges, held, budget)
        self._rank = rank = ranks(np.array(order, np.int64))
        self._free = size - len(held)
        centres = np.repeat(np.arange(size), [len(star) for star in stars])
        codes = np.sort(centres * size + rank[[v for star in stars for v in star]])
        self._pattern = np.searchsorted(codes, np.arange(size + 1) * size), codes % size
        self._slots = np.searchsorted(codes, pair_codes(rank[edges], size))
        self._turns = np.where(rank[edges[:, 0]] < rank[edges[:, 1]], 1.0, -1.0)

    def _eliminated(self, conductances: Array) -> tuple[Array, Array]:
        shares = np.bincount(self._slots, conductances, len(self._pattern[1])).astype(float)
        return shares, _eliminate(self._pattern, shares, self._free)

    def solve(self, conductances: Array, currents: Array) -> tuple[Array, Array]:
        """The potentials when `currents` enter and the held vertices stay at 0, and each edge's drop."""
        shares, totals = self._eliminated(conductances)
        entering = np.empty(len(currents))
        entering[self._rank] = currents
        potentials, drops = _substitute(self._pattern, shares, totals, entering)
        return potentials[self._rank], drops[self._slots] * self._turns

    def resistances(self, conductances: Array) -> Array:
        """The effective resistances of all pairs; those across components mean nothing."""
        shares, totals = self._eliminated(conductances)
        starts, others = self._pattern
        table = np.zeros((len(totals), len(totals)))
        for v in np.flatnonzero(totals)[::-1]:
            star, share = others[starts[v] : starts[v + 1]], shares[starts[v] : starts[v + 1]]
            mean = share @ table[star, v + 1 :]
            table[v, v + 1 :] = table[v + 1 :, v] = 1 / totals[v] + mean - share @ mean[star - v - 1] / 2
        return table[np.ix_(self._rank, self._rank)]


def _least_degree_first(
    size: int, edges: Array, held: Sequence[int], budget: float
) -> tuple[list[int], list[set[int]]]:
    """The order, and each vertex's neighbours when its turn comes."""
    around: list[set[int]] = [set() for _ in range(size)]
    for a, b in edges.tolist():
        around[a].add(b)
        around[b].add(a)
    left = set(range(size)).difference(held)
    queue = sorted((len(around[v]), v) for v in left)
    order = []
    while left:
        degree, v = heapq.heappop(queue)
        if v not in left or degree != len(around[v]):
            continue
        if degree == len(left) + len(held) - 1:  # the rest is a clique
            budget -= degree**3 / 3
            break
        budget -= degree**2
        if budget < degree**2 * min(len(left), degree) / 3:
            raise TooDenseError
        left.remove(v)
        order.append(v)
        for other in around[v]:
            around[other] |= around[v]
            around[other] -= {other, v}
            heapq.heappush(queue, (len(around[other]), other))
    if budget < 0:
        raise TooDenseError
    rest = [*sorted(left), *held]
    return order + rest, [around[v] for v in order] + [set(rest[i + 1 :]) for i in range(len(rest))]


@allocating_kernel
def _eliminate(pattern: tuple[Array, Array], shares: Array, free: int) -> Array:
    """Turn each star's conductances into shares of its total, and return the totals."""
    starts, others = pattern
    totals = np.zeros(free)
    for v in range(free):
        end = starts[v + 1]
        for i in range(starts[v], end):
            totals[v] += shares[i]
        for i in range(starts[v], end):
            shares[i] /= totals[v]
            slot = starts[others[i]]
            for j in range(i + 1, end):
                while others[slot] != others[j]:
                    slot += 1
                shares[slot] += shares[i] * shares[j]
    return totals


@allocating_kernel
def _substitute(
    pattern: tuple[Array, Array], shares: Array, totals: Array, currents: Array
) -> tuple[Array, Array]:
    starts, others = pattern
    for v in range(len(totals)):
        for i in range(starts[v], starts[v + 1]):
            currents[others[i]] += shares[i] * currents[v]
    potentials, drops = np.zeros(len(currents)), np.zeros(len(others))
    for v in range(len(totals) - 1, -1, -1):
        end = starts[v + 1]
        rise = potentials[v] = currents[v] / totals[v]
        for i in range(starts[v], end):
            potentials[v] += shares[i] * potentials[others[i]]
            drops[i] += rise
            slot = starts[others[i]]
            for j in range(i + 1, end):
                while others[slot] != others[j]:
                    slot += 1
                drops[j] += shares[i] * drops[slot]
                drops[i] -= shares[j] * drops[slot]
    return potentials, drops
