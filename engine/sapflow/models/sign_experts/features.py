"""The expert on described features: a sparse additive model of what the other experts leave unexplained.

A feature has separate weights in each role: on the pair, on the source, on the target, and as the
gap between two ends that both carry it. A number enters through its standard score and that of its
logarithm, each as a line and as a curve through seven knots, so its scale does not matter. A category
never varies, so only its presence counts. A pass costs O(features of the pair and its ends).
"""

import math
from typing import Any

import numpy as np

from sapflow.compiled import Array, array, grown, helper, integer, real, record_type
from sapflow.graph.features import cells
from sapflow.graph.graph import Graph
from sapflow.models.experts import ExpertState, Input, Inputs
from sapflow.models.newton import MOST_LOG_ODDS, bounded, probability
from sapflow.models.sign_experts.survey import Survey

INPUTS = {
    "features_alike": Input(0.0, 1.0),
    "features_unlike": Input(0.0, 1.0),
    "features_log_odds": Input(1.0, 0.1),
}
_ROLES = 4
_PAIR, _SOURCE, _TARGET, _GAP = range(_ROLES)
_REACH = 3  # standard scores are cut off here, and each whole one is a knot
_CURVE = 2 * _REACH + 2  # a slope, and the knots
_PRESENT, _ZERO, _CURVES = range(3)
_TERMS = _CURVES + 2 * _CURVE
_PRIOR_PRECISION = 1.0
_MOST_PRECISION = 2000.0  # so that a weight can still follow a change
# The moments are those of the values, and of the logarithms of their sizes.
_SLOT = record_type(seen="2f8", means="2f8", squares="2f8", weights=f"{_TERMS}f8", precisions=f"{_TERMS}f8")
_FIELDS = ("seen", "means", "squares", "weights", "precisions")


class Described(ExpertState):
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

    def reserve(self, graph: Graph) -> None:
        if len(self.places) < len(graph.columns.keys):
            self.places = grown(self.places, len(graph.columns.keys))
            self.slots = grown(self.slots, _ROLES * len(self.places))

    def release(self, graph: Graph, column: int) -> None:
        if graph.columns.keys[column] is None:
            self.slots.reshape(-1, _ROLES)[column] = 0

    def state(self, graph: Graph) -> dict[str, Any]:
        used = np.flatnonzero(self.slots["seen"][:, 0])
        return {"described": {"slots": used, **{field: self.slots[field][used] for field in _FIELDS}}}

    def restore(self, state: dict[str, Any]) -> None:
        for field in _FIELDS:
            self.slots[field][state["described"]["slots"]] = state["described"][field]


STATE = Described


@helper
def read(survey: Survey, row: Inputs) -> float:
    model = survey.states.described
    model.curvature = 0.0
    lengths = _visit_all(survey, model)
    row.features_log_odds = bounded(model.log_odds, MOST_LOG_ODDS)
    if min(lengths):
        row.features_alike = math.log(1.0 + model.alike)
        row.features_unlike = math.log(1.0 + max(lengths) - model.alike)
    survey.informed |= model.familiar > 0
    return row.overall_odds + row.features_log_odds


@helper
def learn(survey: Survey, row: Inputs, positive: bool) -> None:
    model = survey.states.described
    others = row.online_log_odds - survey.weights[0].features_log_odds * row.features_log_odds
    share = probability(others + model.log_odds)
    curvature = max(share * (1 - share), 0.01)
    damping = 1 / (1 + curvature * model.spread)
    model.gradient, model.curvature = (positive - share) * damping, curvature * damping
    _visit_all(survey, model)


@helper
def _visit_all(survey: Survey, model: Described) -> tuple[int, int]:
    """Pass over every feature in each of its roles, and return how many each end has."""
    model.log_odds = model.spread = 0.0
    model.familiar = model.alike = 0
    source, target, undirected = survey.source, survey.target, survey.signs.undirected
    if undirected and source > target:
        source, target = target, source
    pairs, rows = survey.pair_features, survey.features
    for at in cells(pairs, survey.pair_row):
        _visit(model, _ROLES * pairs.columns[at] + _PAIR, pairs.values[at])
    columns, values, sources = rows.columns, rows.values, cells(rows, source)
    for at in sources:
        model.places[columns[at]] = at
        _visit(model, _ROLES * columns[at] + _SOURCE, values[at])
    for at in cells(rows, target):
        _visit(model, _ROLES * columns[at] + (_SOURCE if undirected else _TARGET), values[at])
        twin = model.places[columns[at]]
        if sources.start <= twin < sources.stop and columns[twin] == columns[at]:
            _visit(model, _ROLES * columns[at] + _GAP, abs(values[at] - values[twin]))
            model.alike += values[at] == values[twin]
    return rows.lengths[source], rows.lengths[target]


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
