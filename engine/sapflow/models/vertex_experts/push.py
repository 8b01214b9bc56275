"""Label propagation: the vertex's own shares, and a vote of its neighbours by theirs."""

import math

import numpy as np

from sapflow.compiled import Array, array, grown, helper
from sapflow.graph.graph import Graph
from sapflow.graph.labels import pick
from sapflow.models.experts import ExpertState, Input, Inputs
from sapflow.models.propagation import Scores, class_in, class_scale, write_shares
from sapflow.models.vertex_experts.survey import Survey, walk, weight_at

INPUTS = {
    "propagated": Input(0.8, 0.3),
    "log_propagated": Input(0.35, 0.05),
    "propagated_vote": Input((0.5, 0.5, 0.3), 0.1),
}
_FLOOR, _DOUBT = 0.01, 0.3


class Scales(ExpertState):
    by_class: Array = array(np.float64)

    def reserve(self, graph: Graph) -> None:
        self.by_class = grown(self.by_class, len(graph.classes.names))


STATE = Scales


@helper
def read(survey: Survey, inputs: Inputs) -> int:
    field, shares = survey.propagation, survey.scratch
    if not (field.in_use and write_shares(field, survey.vertex, shares)):
        return pick(survey.labels, survey.prior, survey.prior)
    for number in range(len(inputs)):
        inputs.propagated[number] = shares[number]
        if shares[number]:
            inputs.log_propagated[number] = math.log(1 + shares[number] / _FLOOR)
    _write_vote(survey, inputs.propagated_vote)
    return pick(survey.labels, shares, shares)


@helper
def _write_vote(survey: Survey, votes: Array) -> None:
    """A neighbour's vote goes by the fourth power of its shares, and counts less the more links it has."""
    scores, scales, whole = survey.propagation.scores, survey.states.scales.by_class, _DOUBT
    for number in range(len(votes)):
        scales[number] = class_scale(survey.propagation, number)
    for i in walk(survey):
        other, total = survey.links.neighbours[i].vertex, 0.0
        for lane in range(scores.values.shape[1]):
            total += _power(scores, scales, other, lane)
        if total:
            part = weight_at(survey, i) / (survey.unit * math.sqrt(survey.links.lists[other].degree))
            whole, scale = whole + part, part / total
            for lane in range(scores.values.shape[1]):
                votes[class_in(scores, other, lane)] += scale * _power(scores, scales, other, lane)
    for number in range(len(votes)):
        votes[number] /= math.sqrt(whole)


@helper
def _power(scores: Scores, scales: Array, vertex: int, lane: int) -> float:
    share = scores.values[vertex, lane] * scales[class_in(scores, vertex, lane)]
    return (share * share) * (share * share)
