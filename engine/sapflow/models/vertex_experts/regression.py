"""Two softmax regressions learned by AdaGrad: on a vertex's features, and on their mean over two hops.

A column gives two terms: that it is present, and its value in standard deviations from its mean. A term
gets a row of weights when it is first learned from, and loses it when no vertex has the column.
"""

import math
from typing import Any

import numpy as np

from sapflow.compiled import Array, array, grown, helper, integer, on_demand, record_type
from sapflow.graph.features import SparseRows, cells
from sapflow.graph.graph import Graph
from sapflow.models.experts import ExpertState
from sapflow.models.newton import bounded, softmax

ITSELF, POOLED = 0, 1
NO_ROW = 0
_RATE, _FIRST_SQUARES = 0.7, 0.03
_MOST_DEVIATIONS = 4.0

# `rows[view]` are the rows of the column's two terms. `mass` and `sum` are zero between calls.
COLUMN = record_type(uses="i4", seen="i4", mean="f8", deviation="f8", rows="(2,2)i4", mass="f8", sum="f8")
_TERMS = 4  # of a column, in both views
_STORED = ("uses", "seen", "mean", "deviation")
TERM = record_type(column="i4", kind="i4", value="f8")


class Regression(ExpertState):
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
        self.rows_used, self._classes = 1, 0
        self.term_counts = np.zeros(2, np.int64)

    def reserve(self, graph: Graph) -> None:
        columns, classes = len(graph.columns.keys), len(graph.classes.names)
        self._classes = classes
        if len(self.columns) < columns or len(self.errors) < classes:
            self.columns, self.errors = grown(self.columns, columns), grown(self.errors, classes)
            room, old = len(self.columns), self.weights[: self.rows_used]
            self.weights = np.zeros((4 * room + 1, len(self.errors)), np.float32)
            self.weights[: len(old), : old.shape[1]] = old  # rows that are not written take no memory
            self.squares = grown(self.squares, len(self.weights))
            self.touched, self.terms = grown(self.touched, room), grown(self.terms, 2, 2 * room)

    def release(self, graph: Graph, column: int) -> None:
        if not self.columns["uses"][column]:
            for row in self.columns["rows"][column].ravel().tolist():
                if row != NO_ROW:
                    self.weights[row], self.squares[row], self.free_row = 0, self.free_row, row
            self.columns[column] = 0

    def forget_class(self, number: int) -> None:
        self.weights[: self.rows_used, number] = 0

    def learned(self) -> dict[str, Array]:
        """The weights of the terms that have any. A term's number is its place among the columns' `rows`."""
        rows = self.columns["rows"].ravel()
        terms = np.flatnonzero(rows != NO_ROW).astype(np.int32)
        return {"terms": terms, "weights": self.weights[rows[terms], : self._classes]}

    def put_back(self, learned: dict[str, Array], is_same: Array) -> None:
        """Any other term starts from 0, and so does a column that is no longer the same."""
        rows, weights = self.columns["rows"].ravel()[learned["terms"]], learned["weights"]
        fits = is_same[learned["terms"] // _TERMS] & (rows != NO_ROW)
        self.weights[: self.rows_used] = 0
        self.weights[rows[fits], : weights.shape[1]] = weights[fits]

    def state(self, graph: Graph) -> dict[str, Any]:
        columns = np.flatnonzero(self.columns["uses"])
        rows = self.columns["rows"][columns]
        stored = {
            "described": self.described,
            "columns": columns,
            **{field: self.columns[field][columns] for field in _STORED},
            "learned": (rows != NO_ROW).astype(np.uint8),
            "weights": self.weights[rows[rows != NO_ROW], : len(graph.classes.names)],
            "squares": self.squares[rows[rows != NO_ROW]],
        }
        return {"regression": stored}

    def restore(self, state: dict[str, Any]) -> None:
        stored = state["regression"]
        columns, learned, weights = stored["columns"], stored["learned"], stored["weights"]
        self.described, self.rows_used = stored["described"], 1 + len(weights)
        for field in _STORED:
            self.columns[field][columns] = stored[field]
        self.columns["rows"][columns] = np.cumsum(learned).reshape(learned.shape) * learned
        self.weights[1 : self.rows_used, : weights.shape[1]] = weights
        self.squares[1 : self.rows_used] = stored["squares"]


@helper
def regress(regression: Regression, view: int, scores: Array) -> bool:
    """Score the classes by the features that have been added. True if some term has been learned from."""
    informed = False
    _make_terms(regression, view)
    for i in range(regression.term_counts[view]):
        term = regression.terms[view, i]
        row = regression.columns[term.column].rows[view, term.kind]
        informed |= row != NO_ROW
        for number in range(len(scores)):
            scores[number] += term.value * regression.weights[row, number]
    return informed


@helper
def add(regression: Regression, rows: SparseRows, vertex: int, mass: float) -> None:
    for entry in cells(rows, vertex):
        column = regression.columns[rows.columns[entry]]
        if not column.mass:
            regression.touched[regression.touched_count] = rows.columns[entry]
            regression.touched_count += 1
        column.mass += mass
        if column.deviation:
            score = (rows.values[entry] - column.mean) / column.deviation
            column.sum += mass * bounded(score, _MOST_DEVIATIONS)


@on_demand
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
def descend(regression: Regression, view: int, scores: Array, truth: int) -> None:
    """Learn that `truth` was the class of the vertex for which `regress` gave these scores."""
    if not regression.described:
        return
    errors, classes, size = regression.errors, len(scores), 0.0
    for number in range(classes):
        errors[number] = scores[number]
    softmax(errors, classes)
    for number in range(classes):
        errors[number] = (number == truth) - errors[number]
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
