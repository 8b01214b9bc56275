"""Program (8) of Wang, Wang, Liu and Pu, "On the ERM principle with networked data" (AAAI 2018).

Choose a distribution p on the examples to minimise a^(1/(1+β)) + b. Here a is the largest total of
p at one vertex and, with L = ln(1/δ), b is the largest of ‖p‖₂, √(L Σp²) at one vertex, and L max p.
"""

import math
from functools import cached_property

import numpy as np

from sapflow.compiled import Array, kernel
from sapflow.events.checks import number


class Program:
    """`ends[e]` holds example e's two vertices, numbered 0..n-1 in order of first appearance."""

    def __init__(self, sources: Array, targets: Array, beta: float, delta: float) -> None:
        self.exponent = 1 / (1 + number("beta", beta, 0, 1, below=True))
        self.confidence = abs(math.log(number("delta", delta, 0, 1, above=True)))  # the paper's L
        self.m = len(sources)
        if not self.m:
            raise ValueError("there are no pairs to weigh")
        given = np.column_stack([sources, targets])
        if given.min() < 0 or given.max() > 16 * self.m:
            given = np.unique(given, return_inverse=True)[1].reshape(-1, 2)
        self.ends = np.empty((self.m, 2), np.uint32)
        numbers = np.full(int(given.max()) + 1, -1, np.int32)
        self.n: int = _renumber(np.ascontiguousarray(given, np.int64), numbers, self.ends)

    @cached_property
    def adjacency(self) -> tuple[Array, Array]:
        """`starts` and `neighbours`: vertex v's partners are `neighbours[starts[v] : starts[v + 1]]`."""
        starts = np.concatenate([[0], np.cumsum(np.bincount(self.ends.ravel()))])
        neighbours = np.empty(2 * self.m, np.uint32)
        _list_neighbours(self.ends, starts.copy(), neighbours)
        return starts, neighbours

    def value(self, a: float, b: float) -> float:
        return float(a**self.exponent + b)

    def objective(self, weights: Array) -> float:
        """The objective at the distribution that is proportional to `weights`."""
        loads = np.zeros((self.n, 2))
        total, squares, largest = _add_loads(self.ends, weights, loads)
        crowded = math.sqrt(self.confidence * loads[:, 1].max())
        b = max(math.sqrt(squares), crowded, self.confidence * largest)
        return self.value(loads[:, 0].max() / total, b / total)

    def equal_weights(self) -> Array:
        return np.full(self.m, 1 / self.m)


@kernel
def _renumber(given: Array, numbers: Array, ends: Array) -> int:
    """A vertex paired with itself gets a partner of its own, so that the example counts there once."""
    n = 0
    for e in range(len(given)):
        for side in range(2):
            if numbers[given[e, side]] < 0:
                numbers[given[e, side]] = n
                n += 1
            ends[e, side] = numbers[given[e, side]]
        if ends[e, 0] == ends[e, 1]:
            ends[e, 1] = n
            n += 1
    return n


@kernel
def _list_neighbours(ends: Array, filled: Array, neighbours: Array) -> None:
    for e in range(len(ends)):
        for side in range(2):
            neighbours[filled[ends[e, side]]] = ends[e, 1 - side]
            filled[ends[e, side]] += 1


@kernel
def _add_loads(ends: Array, weights: Array, loads: Array) -> tuple[float, float, float]:
    """Add each weight and its square at both ends. Return their sum, sum of squares and largest."""
    total = squares = largest = 0.0
    for e in range(len(ends)):
        weight = weights[e]
        for side in range(2):
            loads[ends[e, side], 0] += weight
            loads[ends[e, side], 1] += weight * weight
        total += weight
        squares += weight * weight
        largest = max(largest, weight)
    return total, squares, largest
