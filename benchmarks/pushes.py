"""The incremental peer: label propagation that local pushes keep up to date, compiled with Numba.

A labelled vertex has its class's indicator, and any other `damping` times the mean of its neighbours. A
residual is what a vertex lacks of that. It is pushed on to the neighbours once it passes the tolerance.
"""

from collections.abc import Iterable

import numpy as np

from benchmarks.common import LabelledGraph
from sapflow.compiled import Array, Struct, array, entry_point, helper, kernel, real

SHARE, QUEUED, RESIDUALS = range(3)  # a vertex's row: then a residual for each class, and then its scores


class Field(Struct):
    starts: Array = array(np.int32)
    neighbours: Array = array(np.int32)
    rows: Array = array(np.float64, 2)  # SHARE is a neighbour's part in its mean, or 0 once it is labelled
    queue: Array = array(np.int32)
    moved: Array = array(np.float64)
    counts: Array = array(np.float64)  # by class: its labels
    masses: Array = array(np.float64)  # by class: the sum of the unlabelled vertices' scores
    guesses: Array = array(np.int32)
    tolerance: float = real()


class Pushes:
    """`predict(vertex)` returns a class, and `update(vertex, label)` labels a vertex that has no label.

    The classes' masses are scaled to their labels' counts (Zhu, Ghahramani and Lafferty 2003).
    """

    def __init__(
        self, graph: LabelledGraph, known: Iterable[tuple[int, int]], tolerance: float, damping: float
    ) -> None:
        adjacency, size, classes = graph.adjacency(), len(graph.labels), int(graph.labels.max()) + 1
        self.field = field = Field()
        field.starts, field.neighbours = adjacency.indptr, adjacency.indices
        field.rows = np.zeros((size, RESIDUALS + 2 * classes))
        field.rows[:, SHARE] = damping / np.maximum(1, np.diff(adjacency.indptr))
        field.queue, field.guesses = np.zeros(size + 1), np.zeros(size)
        field.moved, field.counts, field.masses = np.zeros((3, classes))
        self.predict = entry_point(_predict, field, 0)
        self.update = entry_point(_update, field, 0, 0)
        field.tolerance = np.inf
        for vertex, label in known:
            self.update(vertex, label)
        field.tolerance = min(tolerance, 1e-3)  # so that it starts from a good solution
        _settle_all(field)
        field.tolerance = tolerance

    def scores(self) -> np.ndarray:
        residuals, scores = np.hsplit(self.field.rows[:, RESIDUALS:], 2)
        return residuals + scores


@kernel
def _predict(field: Field, vertex: int) -> int:
    """Its own residual counts, which is one more push for nothing. The commoner class wins a tie."""
    row, classes, best, highest = field.rows[vertex], len(field.counts), 0, -1.0
    for c in range(classes):
        score = row[RESIDUALS + c] + row[RESIDUALS + classes + c]
        score *= field.counts[c] / max(field.masses[c], 1e-9)
        if (score := score + 1e-18 * field.counts[c]) > highest:
            best, highest = c, score
    field.guesses[vertex] = best
    return best


@kernel
def _update(field: Field, vertex: int, label: int) -> None:
    row, classes = field.rows[vertex], len(field.counts)
    for c in range(classes):
        score = row[RESIDUALS + classes + c]
        field.masses[c] -= score + row[RESIDUALS + c]
        field.moved[c], row[RESIDUALS + c], row[RESIDUALS + classes + c] = (c == label) - score, 0, c == label
    row[SHARE] = 0
    field.counts[label] += 1
    _settle(field, _spread(field, vertex, 0))


@kernel
def _settle_all(field: Field) -> None:
    for vertex in range(len(field.rows)):
        field.queue[vertex], field.rows[vertex, QUEUED] = vertex, 1
    _settle(field, len(field.rows))


@helper
def _settle(field: Field, end: int) -> None:
    """First in, first out, which needs no heap."""
    first, classes = 0, len(field.counts)
    while first != end:
        vertex = field.queue[first]
        row, first = field.rows[vertex], first + 1 if first < len(field.rows) else 0
        for c in range(classes):
            field.moved[c], row[RESIDUALS + c] = row[RESIDUALS + c], 0
            row[RESIDUALS + classes + c] += field.moved[c]
        row[QUEUED] = 0
        end = _spread(field, vertex, end)


@helper
def _spread(field: Field, vertex: int, end: int) -> int:
    """Tell the neighbours how its scores have `moved`. Returns the queue's new end."""
    rows, moved, tolerance, shares = field.rows, field.moved, field.tolerance, 0.0
    for other in field.neighbours[field.starts[vertex] : field.starts[vertex + 1]]:
        share, largest = rows[other, SHARE], 0.0
        shares += share
        for c in range(len(moved)):
            rows[other, RESIDUALS + c] += share * moved[c]
            largest = max(largest, abs(rows[other, RESIDUALS + c]))
        if largest > tolerance and not rows[other, QUEUED]:
            rows[other, QUEUED], field.queue[end] = 1, other
            end = end + 1 if end < len(rows) else 0
    for c in range(len(moved)):
        field.masses[c] += shares * moved[c]
    return end
