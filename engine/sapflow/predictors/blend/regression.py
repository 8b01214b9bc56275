"""Two softmax regressions learned by AdaGrad: on a vertex's features, and on their mean over two hops.

A column gives two terms: that it is present, and its value in standard deviations from its mean. A term
gets a row of weights when it is first learned from, and loses it when no vertex has the column.
"""

import math
from typing import Any

import numpy as np

from sapflow.compiled import Array, Struct, array, grown, helper, integer
from sapflow.graph.features import Rows
from sapflow.graph.links import Links

OWN, POOLED = 0, 1
NO_ROW = 0
POOL_DEGREE, POOL_ENTRIES = 64, 8192
"""The mean goes through no vertex with more links, and takes no hop that brings it past these entries."""
_RATE, _FIRST_SQUARES = 0.7, 0.03
_MOST_DEVIATIONS, _OUTLIER, _MEMORY = 4.0, 8.0, 10_000

# `rows[view]` are the rows of the column's two terms. `mass` and `sum` are zero between calls.
COLUMN = np.dtype(
    [
        ("uses", np.int32),
        ("seen", np.int32),
        ("mean", np.float64),
        ("deviation", np.float64),
        ("rows", np.int32, (2, 2)),
        ("mass", np.float64),
        ("sum", np.float64),
    ]
)
_STORED = ("uses", "seen", "mean", "deviation")
TERM = np.dtype([("column", np.int32), ("kind", np.int32), ("value", np.float64)])


class Regression(Struct):
    described: int = integer()  # vertices that have features
    columns: Array = array(COLUMN)
    weights: Array = array(np.float32, 2)  # [row, class]; NO_ROW stays zero
    squares: Array = array(np.float64)  # of each row's gradients; the next free row, for a free one
    rows_used: int = integer()
    free_row: int = integer()
    touched: Array = array(np.int32)  # the columns that have mass
    touched_count: int = integer()
    terms: Array = array(TERM, 2)  # [view, i], of the vertex last consulted
    term_counts: Array = array(np.int64)
    errors: Array = array(np.float64)

    def __init__(self) -> None:
        self.rows_used = 1
        self.term_counts = np.zeros(2, np.int64)

    def reserve(self, columns: int, classes: int) -> None:
        self.columns, self.errors = grown(self.columns, columns), grown(self.errors, classes)
        room = len(self.columns)
        shape = (4 * room + 1, len(self.errors))
        if self.weights.shape != shape:
            old, self.weights = self.weights[: self.rows_used], np.zeros(shape, np.float32)
            self.weights[: len(old), : old.shape[1]] = old  # rows that are not written take no memory
            self.squares = grown(self.squares, shape[0])
            self.touched, self.terms = np.zeros(room, np.int32), np.zeros((2, 2 * room), TERM)

    def state(self, classes: int) -> dict[str, Any]:
        columns = np.flatnonzero(self.columns["uses"])
        rows = self.columns["rows"][columns]
        return {
            "described": self.described,
            "columns": columns,
            **{field: self.columns[field][columns] for field in _STORED},
            "learned": (rows != NO_ROW).astype(np.uint8),
            "weights": self.weights[rows[rows != NO_ROW], :classes],
            "squares": self.squares[rows[rows != NO_ROW]],
        }

    def restore(self, state: dict[str, Any]) -> None:
        columns, learned, weights = state["columns"], state["learned"], state["weights"]
        self.described, self.rows_used = state["described"], 1 + len(weights)
        for field in _STORED:
            self.columns[field][columns] = state[field]
        self.columns["rows"][columns] = np.cumsum(learned).reshape(learned.shape) * learned
        self.weights[1 : self.rows_used, : weights.shape[1]] = weights
        self.squares[1 : self.rows_used] = state["squares"]

    def forget_column(self, number: int) -> None:
        for row in self.columns["rows"][number].ravel().tolist():
            if row != NO_ROW:
                self.weights[row], self.squares[row], self.free_row = 0, self.free_row, row
        self.columns[number] = 0


@helper
def count_columns(regression: Regression, rows: Rows, vertex: int, step: int) -> None:
    """Count the features that a vertex has just got (`step` is 1), or is about to lose (-1)."""
    regression.described += step * (rows.lengths[vertex] > 0)
    for entry in range(rows.starts[vertex], rows.starts[vertex] + rows.lengths[vertex]):
        column = regression.columns[rows.columns[entry]]
        column.uses += step
        if step > 0:
            column.seen = min(column.seen + 1, _MEMORY)
            gap, rate = rows.values[entry] - column.mean, 1 / column.seen
            if column.deviation and column.seen > _OUTLIER:
                gap = min(max(gap, -_OUTLIER * column.deviation), _OUTLIER * column.deviation)
            column.mean += rate * gap
            column.deviation = math.sqrt(1 - rate) * math.hypot(column.deviation, math.sqrt(rate) * gap)


@helper
def regress(regression: Regression, links: Links, rows: Rows, vertex: int, scores: Array) -> bool:
    """Write `scores[view, class]`. True if some term has been learned from."""
    informed = False
    for view in range(2):
        if view == OWN:
            _add(regression, rows, vertex, 1.0)
        else:
            _pool(regression, links, rows, vertex)
        _make_terms(regression, view)
        for i in range(regression.term_counts[view]):
            term = regression.terms[view, i]
            row = regression.columns[term.column].rows[view, term.kind]
            informed |= row != NO_ROW
            for number in range(scores.shape[1]):
                scores[view, number] += term.value * regression.weights[row, number]
    return informed


@helper
def _add(regression: Regression, rows: Rows, vertex: int, mass: float) -> None:
    for entry in range(rows.starts[vertex], rows.starts[vertex] + rows.lengths[vertex]):
        column = regression.columns[rows.columns[entry]]
        if not column.mass:
            regression.touched[regression.touched_count] = rows.columns[entry]
            regression.touched_count += 1
        column.mass += mass
        if column.deviation:
            score = (rows.values[entry] - column.mean) / column.deviation
            column.sum += mass * min(max(score, -_MOST_DEVIATIONS), _MOST_DEVIATIONS)


@helper
def _pool(regression: Regression, links: Links, rows: Rows, vertex: int) -> None:
    """Add the features where a random walk that may stand still is after two steps."""
    own = links.lists[vertex]
    if not 0 < own.degree <= POOL_DEGREE:
        return
    first_hop = second_hop = 0
    for i in range(own.start, own.start + own.degree):
        theirs = links.lists[links.neighbours[i].vertex]
        first_hop += rows.lengths[links.neighbours[i].vertex]
        for j in range(theirs.start, theirs.start + (theirs.degree if theirs.degree <= POOL_DEGREE else 0)):
            second_hop += rows.lengths[links.neighbours[j].vertex]
    if first_hop > POOL_ENTRIES:
        return
    stay, per_weight = _chances(links, vertex)
    home = stay * stay
    for i in range(own.start, own.start + own.degree):
        other, arrive = (
            links.neighbours[i].vertex,
            per_weight * links.records[links.neighbours[i].link].weight,
        )
        theirs, rest = links.lists[other], 1.0
        if theirs.degree <= POOL_DEGREE and first_hop + second_hop <= POOL_ENTRIES:
            rest, onwards = _chances(links, other)
            for j in range(theirs.start, theirs.start + theirs.degree):
                mass = arrive * onwards * links.records[links.neighbours[j].link].weight
                if links.neighbours[j].vertex == vertex:
                    home += mass
                else:
                    _add(regression, rows, links.neighbours[j].vertex, mass)
        _add(regression, rows, other, arrive * (stay + rest))
    _add(regression, rows, vertex, home)


@helper
def _chances(links: Links, vertex: int) -> tuple[float, float]:
    """The chance to stand still, which weighs as the mean link does, and to take a link of weight 1."""
    own, total = links.lists[vertex], 0.0
    for i in range(own.start, own.start + own.degree):
        total += links.records[links.neighbours[i].link].weight
    stay = 1 / (own.degree + 1)
    return stay, (1 - stay) / total


@helper
def _make_terms(regression: Regression, view: int) -> None:
    """Turn the columns' masses and sums into terms, scaled to a length of about 1."""
    squares, count = 0.0, 0
    for i in range(regression.touched_count):
        squares += regression.columns[regression.touched[i]].mass ** 2
    scale, least = 1 / math.sqrt(squares), 1 / math.sqrt(regression.touched_count)
    for i in range(regression.touched_count):
        column = regression.columns[regression.touched[i]]
        # Columns that every vertex has would each be one more intercept, and together learn too fast.
        rarity = max(1 - column.uses / regression.described, least)
        for kind in range(2 if column.deviation else 1):
            term = regression.terms[view, count]
            term.column, term.kind = regression.touched[i], kind
            term.value = scale * (column.sum if kind else rarity * column.mass)
            count += 1
        column.mass = column.sum = 0.0
    regression.term_counts[view], regression.touched_count = count, 0


@helper
def descend(regression: Regression, scores: Array, truth: int) -> None:
    """Learn that `truth` was the class of the vertex for which `regress` gave these scores."""
    errors, classes = regression.errors, scores.shape[1]
    for view in range(2):
        top, total, size = -np.inf, 0.0, 0.0
        for number in range(classes):
            top = max(top, scores[view, number])
        for number in range(classes):
            errors[number] = math.exp(scores[view, number] - top)
            total += errors[number]
        for number in range(classes):
            errors[number] = (number == truth) - errors[number] / total
            size += errors[number] ** 2
        for i in range(regression.term_counts[view]):
            term = regression.terms[view, i]
            column = regression.columns[term.column]
            if column.rows[view, term.kind] == NO_ROW:
                column.rows[view, term.kind] = _new_row(regression)
            row = column.rows[view, term.kind]
            regression.squares[row] += size * term.value**2
            step = _RATE * term.value / math.sqrt(regression.squares[row])
            for number in range(classes):
                regression.weights[row, number] += step * errors[number]


@helper
def _new_row(regression: Regression) -> int:
    row = regression.free_row
    if row != NO_ROW:
        regression.free_row = int(regression.squares[row])
    else:
        row = regression.rows_used
        regression.rows_used += 1
    regression.squares[row] = _FIRST_SQUARES
    return row
