"""Approximate Cholesky factorisation of a Laplacian plus a diagonal, in nearly linear time.

Eliminating a vertex joins its neighbours by a clique. Here a sampled tree with the same expectation
stands for the clique, so the graph never grows (Kyng and Sachdeva, FOCS 2016; Gao, Kyng and
Spielman, 2023). Nothing is subtracted, so weights may differ by any factor. Forests come out exact.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from sapflow.compiled import Array, Struct, allocating_kernel, array, grown, helper, integer, kernel

_NONE = -1
_MULTIPLIER = 6364136223846793005  # Knuth's linear congruential generator


class Factor(NamedTuple):
    """Step i eliminated vertex `order[i]` with `pivots[i]`, and spread it over row i of `shares`."""

    order: Array
    pivots: Array
    shares: sparse.csr_matrix


class _Remainder(Struct):
    """What is left of the graph. Halves 2e and 2e + 1 are edge e, seen from each of its ends."""

    first_half: Array = array(np.int64)
    next_half: Array = array(np.int64)
    far_end: Array = array(np.int32)
    weight: Array = array(np.float64)  # by edge; 0 once it is gone
    ground: Array = array(np.float64)
    degree: Array = array(np.int64)

    # Vertices wait in a list for each degree. The lists are rings, whose heads follow the vertices.
    before: Array = array(np.int32)
    after: Array = array(np.int32)
    least_degree: int = integer()

    order: Array = array(np.int32)
    pivots: Array = array(np.float64)
    starts: Array = array(np.int64)
    columns: Array = array(np.int32)
    shares: Array = array(np.float64)
    done: int = integer()
    random: int = integer()


def factorise(adjacency: sparse.csr_matrix, ground: Array) -> Factor:
    """Factor diag(degrees + ground) - adjacency. The same input always gives the same factor."""
    n = len(ground)
    edges = sparse.triu(adjacency, 1, format="coo")
    rest = _Remainder()
    rest.far_end = np.column_stack([edges.row, edges.col]).ravel()
    rest.weight, rest.ground = edges.data.copy(), ground.copy()
    rest.first_half, rest.next_half = np.full(n, _NONE), np.full(2 * edges.nnz, _NONE)
    rest.degree = np.bincount(rest.far_end, minlength=n)
    rest.before, rest.after = np.arange(2 * n + 1), np.arange(2 * n + 1)
    rest.order, rest.pivots, rest.starts = np.zeros(n), np.zeros(n), np.zeros(n + 1)
    room = 3 * edges.nnz + n
    while rest.done < n:
        rest.columns, rest.shares = grown(rest.columns, room), grown(rest.shares, room)
        _eliminate(rest)
        room *= 2
    stages = np.arange(n)
    _postpone(rest, stages)
    steps = np.argsort(stages[rest.order], kind="stable")
    size = rest.starts[-1]
    shares = sparse.csr_matrix((rest.shares[:size], rest.columns[:size], rest.starts), (n, n))
    return Factor(rest.order[steps], rest.pivots[steps], shares[steps])


@kernel
def _postpone(rest: _Remainder, stages: Array) -> None:
    """Delay each vertex until those that feed it are done.

    Any such order gives the same factor. The one nearest the caller's numbering keeps its locality.
    """
    for step, vertex in enumerate(rest.order):
        for entry in range(rest.starts[step], rest.starts[step + 1]):
            stages[rest.columns[entry]] = max(stages[rest.columns[entry]], stages[vertex])


@allocating_kernel
def _eliminate(rest: _Remainder) -> None:
    """Eliminate vertices, least degree first, while the factor surely has room for one more."""
    n = len(rest.ground)
    if rest.done == 0:
        for half in range(len(rest.far_end)):
            _attach(rest, half, rest.far_end[half ^ 1])
        for vertex in range(n):
            _requeue(rest, vertex)
    halves, half_to, tails = np.empty(n, np.int64), np.full(n, _NONE), np.empty(n + 1)
    while rest.done < n and rest.starts[rest.done] + n <= len(rest.shares):
        vertex = _take_least(rest)
        star = halves[: _gather(rest, vertex, halves, half_to)]
        _sort_by_weight(rest, star)
        tails[len(star)] = 0.0
        for i in range(len(star) - 1, -1, -1):
            tails[i] = tails[i + 1] + rest.weight[star[i] >> 1]
        pivot = tails[0] + rest.ground[vertex]
        _record(rest, vertex, star, pivot)
        _join_neighbours(rest, star, tails, pivot)
        for entry in range(rest.starts[rest.done - 1], rest.starts[rest.done]):
            _requeue(rest, rest.columns[entry])


@helper
def _attach(rest: _Remainder, half: int, vertex: int) -> None:
    rest.next_half[half] = rest.first_half[vertex]
    rest.first_half[vertex] = half


@helper
def _dequeue(rest: _Remainder, vertex: int) -> None:
    rest.after[rest.before[vertex]] = rest.after[vertex]
    rest.before[rest.after[vertex]] = rest.before[vertex]


@helper
def _requeue(rest: _Remainder, vertex: int) -> None:
    _dequeue(rest, vertex)
    n = len(rest.ground)
    degree = min(rest.degree[vertex], n)
    head = n + degree
    rest.before[vertex], rest.after[vertex] = head, rest.after[head]
    rest.before[rest.after[head]] = vertex
    rest.after[head] = vertex
    rest.least_degree = min(rest.least_degree, degree)


@helper
def _take_least(rest: _Remainder) -> int:
    n = len(rest.ground)
    while rest.after[n + rest.least_degree] >= n:
        rest.least_degree += 1
    vertex = rest.after[n + rest.least_degree]
    _dequeue(rest, vertex)
    return vertex


@helper
def _gather(rest: _Remainder, vertex: int, halves: Array, half_to: Array) -> int:
    """List one half for each neighbour, merging parallel edges, and return their number."""
    count, half = 0, rest.first_half[vertex]
    while half != _NONE:
        neighbour = rest.far_end[half]
        if rest.weight[half >> 1] > 0:
            if half_to[neighbour] == _NONE:
                half_to[neighbour] = halves[count] = half
                count += 1
            else:
                rest.weight[half_to[neighbour] >> 1] += rest.weight[half >> 1]
                rest.weight[half >> 1] = 0.0
                rest.degree[neighbour] -= 1
        half = rest.next_half[half]
    for i in range(count):
        half_to[rest.far_end[halves[i]]] = _NONE
    return count


@helper
def _sort_by_weight(rest: _Remainder, star: Array) -> None:
    """Shell sort, in place: most stars have a handful of edges."""
    gap = 1
    while 9 * gap < len(star):
        gap = 3 * gap + 1
    while gap:
        for i in range(gap, len(star)):
            half, j = star[i], i
            while j >= gap and rest.weight[star[j - gap] >> 1] > rest.weight[half >> 1]:
                star[j] = star[j - gap]
                j -= gap
            star[j] = half
        gap //= 3


@helper
def _record(rest: _Remainder, vertex: int, star: Array, pivot: float) -> None:
    """Write the vertex's row of the factor. Its way to ground passes to the neighbours exactly."""
    entry = rest.starts[rest.done]
    for half in star:
        neighbour, share = rest.far_end[half], rest.weight[half >> 1] / pivot
        rest.columns[entry], rest.shares[entry] = neighbour, share
        rest.ground[neighbour] += share * rest.ground[vertex]
        entry += 1
    rest.order[rest.done], rest.pivots[rest.done] = vertex, pivot
    rest.done += 1
    rest.starts[rest.done] = entry


@helper
def _join_neighbours(rest: _Remainder, star: Array, tails: Array, pivot: float) -> None:
    """Swing each edge of the star over to a heavier neighbour, drawn in proportion to its weight."""
    last = len(star) - 1
    for i in range(last):
        rest.random = rest.random * _MULTIPLIER + 1
        drawn = tails[i + 1] * (((rest.random >> 33) & 0x7FFFFFFF) / 2.0**31)
        low, high = i + 1, last
        while low < high:
            middle = (low + high) // 2
            if tails[middle + 1] > drawn:
                low = middle + 1
            else:
                high = middle
        half, partner = star[i], rest.far_end[star[low]]
        rest.weight[half >> 1] *= tails[i + 1] / pivot
        rest.far_end[half ^ 1] = partner
        _attach(rest, half, partner)
        rest.degree[partner] += 1
    if last >= 0:
        rest.weight[star[last] >> 1] = 0.0
        rest.degree[rest.far_end[star[last]]] -= 1
