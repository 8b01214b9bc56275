"""The expert on described features: a sparse additive model of what the other experts leave unexplained.

A feature has weights of its own in each role: on the pair, on the source, on the target, and as the
gap between two ends that both carry it. A number enters through its standard score and that of its
logarithm, each as a line and as a curve through seven knots, so its scale does not matter. A category
never varies, so only its presence counts. A pass costs O(features of the pair and its ends).
"""

import math
from typing import Any

import numpy as np

from sapflow.compiled import Array, Struct, array, grown, helper, integer, nested, real
from sapflow.graph.features import Rows
from sapflow.predictors.signs import layout
from sapflow.predictors.signs.newton import MOST_LOG_ODDS, bounded, probability

_ROLES = 4
_PAIR, _SOURCE, _TARGET, _GAP = range(_ROLES)
_REACH = 3  # standard scores are cut off here, and each whole one is a knot
_CURVE = 2 * _REACH + 2  # a slope, and the knots
_PRESENT, _ZERO, _CURVES = range(3)
_TERMS = _CURVES + 2 * _CURVE
_PRIOR_PRECISION = 1.0
_MOST_PRECISION = 2000.0  # so that a weight can still follow a change
# The moments are those of the values, and of the logarithms of their sizes.
_SLOT = np.dtype(
    [
        ("seen", np.float64, 2),
        ("means", np.float64, 2),
        ("squares", np.float64, 2),
        ("weights", np.float64, _TERMS),
        ("precisions", np.float64, _TERMS),
    ]
)
_FIELDS = ("seen", "means", "squares", "weights", "precisions")


class Described(Struct):
    undirected: int = integer()
    vertices: Rows = nested(Rows)
    pairs: Rows = nested(Rows)
    slots: Array = array(_SLOT)  # by column and role
    places: Array = array(np.int64)  # by column: where it last stood in a source's row
    # What a pass over the features adds up:
    log_odds: float = real()
    spread: float = real()
    familiar: int = integer()
    alike: int = integer()
    # What it does to each weight, if `curvature` is not 0:
    gradient: float = real()
    curvature: float = real()

    def __init__(self, undirected: bool, vertices: Rows, pairs: Rows) -> None:
        self.undirected, self.vertices, self.pairs = undirected, vertices, pairs

    def reserve(self, columns: int) -> None:
        if columns > len(self.places):
            self.places = grown(self.places, columns)
            self.slots = grown(self.slots, _ROLES * len(self.places))

    def forget(self, column: int) -> None:
        self.slots[_ROLES * column : _ROLES * (column + 1)] = 0

    def state(self) -> dict[str, Any]:
        used = np.flatnonzero(self.slots["seen"][:, 0])
        return {"slots": used, **{field: self.slots[field][used] for field in _FIELDS}}

    def restore(self, state: dict[str, Any]) -> None:
        self.reserve(int(state["slots"].max(initial=0)) // _ROLES + 1)
        for field in _FIELDS:
            self.slots[field][state["slots"]] = state[field]


@helper
def described_inputs(model: Described, source: int, target: int, pair: int, row: Array) -> bool:
    """Fill in the features' inputs. True if a label has been learned with any of these features."""
    model.curvature = 0.0
    lengths = _visit_all(model, source, target, pair)
    row[layout.DESCRIBED] = bounded(model.log_odds, MOST_LOG_ODDS)
    if min(lengths):
        row[layout.ALIKE] = math.log(1.0 + model.alike)
        row[layout.UNLIKE] = math.log(1.0 + max(lengths) - model.alike)
    return model.familiar > 0


@helper
def learn_described(
    model: Described, source: int, target: int, pair: int, rest: float, positive: bool
) -> None:
    """Call straight after `described_inputs`. `rest` is the log odds by the other experts."""
    share = probability(rest + model.log_odds)
    curvature = max(share * (1 - share), 0.01)
    damping = 1 / (1 + curvature * model.spread)
    model.gradient, model.curvature = (positive - share) * damping, curvature * damping
    _visit_all(model, source, target, pair)


@helper
def _span(rows: Rows, row: int) -> tuple[int, int]:
    if row >= len(rows.lengths):
        return 0, 0
    return rows.starts[row], rows.starts[row] + rows.lengths[row]


@helper
def _visit_all(model: Described, source: int, target: int, pair: int) -> tuple[int, int]:
    """Pass over every feature in each of its roles, and return how many each end has."""
    model.log_odds = model.spread = 0.0
    model.familiar = model.alike = 0
    if model.undirected and source > target:
        source, target = target, source
    start, stop = _span(model.pairs, pair)
    for at in range(start, stop):
        _visit(model, _ROLES * model.pairs.columns[at] + _PAIR, model.pairs.values[at])
    columns, values = model.vertices.columns, model.vertices.values
    first, last = _span(model.vertices, source)
    for at in range(first, last):
        model.places[columns[at]] = at
        _visit(model, _ROLES * columns[at] + _SOURCE, values[at])
    start, stop = _span(model.vertices, target)
    for at in range(start, stop):
        _visit(model, _ROLES * columns[at] + (_SOURCE if model.undirected else _TARGET), values[at])
        twin = model.places[columns[at]]
        if first <= twin < last and columns[twin] == columns[at]:
            _visit(model, _ROLES * columns[at] + _GAP, abs(values[at] - values[twin]))
            model.alike += values[at] == values[twin]
    return last - first, stop - start


@helper
def _visit(model: Described, number: int, value: float) -> None:
    slot = model.slots[number]
    model.familiar += slot.seen[0] > 0
    _term(model, number, _PRESENT, 1.0)
    if value == 0 and slot.squares[0] > 0:
        _term(model, number, _ZERO, 1.0)
    for scale in range(2 if value else 1):
        x = math.log(abs(value)) if scale else value
        deviation = math.sqrt(slot.squares[scale] / max(slot.seen[scale], 1.0))
        if deviation > 0:
            score = bounded((x - slot.means[scale]) / deviation, float(_REACH))
            curve, knot = _CURVES + scale * _CURVE, min(int(score + _REACH), 2 * _REACH - 1)
            beyond = score + _REACH - knot
            _term(model, number, curve, score / (1 + scale))
            _term(model, number, curve + 1 + knot, (1 - beyond) / 2)
            _term(model, number, curve + 2 + knot, beyond / 2)
        if model.curvature:
            slot.seen[scale] += 1
            gap = x - slot.means[scale]
            slot.means[scale] += gap / slot.seen[scale]
            slot.squares[scale] += gap * (x - slot.means[scale])


@helper
def _term(model: Described, number: int, term: int, value: float) -> None:
    slot = model.slots[number]
    variance = 1 / (_PRIOR_PRECISION + slot.precisions[term])
    model.log_odds += slot.weights[term] * value
    model.spread += variance * value * value
    if model.curvature:
        slot.weights[term] += variance * value * model.gradient
        slot.precisions[term] = min(slot.precisions[term] + model.curvature * value * value, _MOST_PRECISION)
