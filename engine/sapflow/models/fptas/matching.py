"""Weights from a maximum fractional matching (Wang, Guo and Ramon, ALT 2017), which minimise a alone.

SciPy's bipartite matching did not finish in a minute on a 300 × 300 lattice with holes, and its
maximum flow costs ten times the weights themselves. Hence this push-relabel matching.
"""

import numpy as np

from sapflow.compiled import Array, allocating_kernel, helper
from sapflow.models.fptas.program import Program

_FREE = -1


def solve(program: Program) -> Array:
    """Half a maximum matching of the bipartite double cover. Examples of one pair share its weight."""
    a, b = program.ends.astype(np.int64).T
    partner = _match(*program.adjacency)
    weights = (partner[a] == b).astype(np.float64) + (partner[b] == a)
    used = np.flatnonzero(weights)
    pairs = np.minimum(a[used], b[used]) * program.n + np.maximum(a[used], b[used])
    _, pair, repeats = np.unique(pairs, return_inverse=True, return_counts=True)
    weights[used] /= repeats[pair]
    return weights / weights.sum()


@allocating_kernel
def _match(starts: Array, neighbours: Array) -> Array:
    """For each vertex's right copy, the left copy that holds it. The two have the same neighbours.

    `height` never exceeds a right copy's number of swaps from a free one; n means out of reach.
    """
    n = len(starts) - 1
    holder, held = np.full(n, _FREE, np.int32), np.full(n, _FREE, np.int32)
    height, scratch = np.zeros(n, np.int32), np.empty(n, np.int32)
    waiting, front, back, work = np.arange(n), 0, n, 0
    while front < back:
        left, lowest, least, second = waiting[front % n], 0, n, n
        front += 1
        for right in neighbours[starts[left] : starts[left + 1]]:
            if height[right] < least:
                lowest, least, second = int(right), height[right], least
            elif height[right] < second:
                second = height[right]
        if least < n:
            if holder[lowest] != _FREE:
                held[holder[lowest]], waiting[back % n] = _FREE, holder[lowest]
                back += 1
            holder[lowest], held[left], height[lowest] = left, lowest, min(second + 1, n)
        work += starts[left + 1] - starts[left]
        if work > len(neighbours):
            work = 0
            _measure_heights(starts, neighbours, holder, held, height, scratch)
    return holder


@helper
def _measure_heights(
    starts: Array, neighbours: Array, holder: Array, held: Array, height: Array, queue: Array
) -> None:
    """Make the heights exact, by breadth-first search from the free right copies."""
    n, front, back = len(holder), 0, 0
    for right in range(n):
        height[right] = n
        if holder[right] == _FREE:
            height[right], queue[back] = 0, right
            back += 1
    while front < back:
        right = queue[front]
        front += 1
        for left in neighbours[starts[right] : starts[right + 1]]:
            if held[left] != _FREE and height[held[left]] == n:
                height[held[left]], queue[back] = height[right] + 1, held[left]
                back += 1
