"""The labels two links away: past unlabelled neighbours, past labelled ones, and as a lift."""

import math

import numpy as np

from sapflow.compiled import Array, array, grown, helper
from sapflow.graph.graph import Graph
from sapflow.graph.labels import UNLABELLED
from sapflow.graph.links import entries
from sapflow.models.experts import ExpertState, Input, Inputs
from sapflow.models.vertex_experts.survey import SAMPLE, Survey, best, to_shares, walk, weight_at
from sapflow.models.vertex_experts.tallies import FEW

INPUTS = {
    "two_hops": Input((0.5, 0.3, 0.7), 0.3),
    "past_labelled": Input((0.0, 0.0, 0.5), 0.3),
    "two_hops_lift": Input(0.3, 0.015),
}
_STRONG = math.e  # a link this much heavier than usual is always taken; no ratio of weights lands on it


class Beyond(ExpertState):
    counts: Array = array(np.float64)  # by class; all zero between calls
    present: Array = array(np.int64)  # the classes that have a count

    def reserve(self, graph: Graph) -> None:
        if len(self.counts) < (classes := len(graph.classes.names)):
            self.counts, self.present = grown(self.counts, classes), grown(self.present, classes)


STATE = Beyond


@helper
def read(survey: Survey, inputs: Inputs) -> int:
    links, beyond, degree = survey.links, survey.states.beyond, survey.links.lists[survey.vertex].degree
    lift_scale = 1 / math.sqrt(min(survey.strength, SAMPLE))
    for i in walk(survey):
        other, strength = links.neighbours[i].vertex, weight_at(survey, i) / survey.unit
        if degree <= SAMPLE or strength > _STRONG or np.int64(links.name_hashes[other]) % degree < SAMPLE:
            kinds, count = _count_around(survey, beyond, other)
            into = inputs.two_hops if survey.labels.of[other] == UNLABELLED else inputs.past_labelled
            survey.beyond |= kinds > 0
            for kind in range(kinds):
                number = beyond.present[kind]
                part, beyond.counts[number] = beyond.counts[number], 0.0
                into[number] += strength * part / (count + 1)
                lift = math.log(1 + part / (2 * survey.prior[number]))
                inputs.two_hops_lift[number] += strength * lift_scale * lift
    to_shares(inputs.two_hops, 0.5)
    to_shares(inputs.past_labelled, 0.5)
    return best(survey, inputs, inputs.two_hops, False)


@helper
def _count_around(survey: Survey, beyond: Beyond, vertex: int) -> tuple[int, float]:
    """Fill `counts` and `present` from a vertex's neighbours, and return how many classes and labels."""
    links, labels, counts = survey.links, survey.labels, beyond.counts
    kinds, count = 0, 0.0
    if links.lists[vertex].degree > FEW:
        row = survey.tallies.rows[survey.tallies.row_of[vertex]]
        for number in range(labels.classes):
            if row[number]:
                counts[number], beyond.present[kinds] = row[number], number
                count += counts[number]
                kinds += 1
        return kinds, count
    total = squares = 0.0
    for i in entries(links, vertex):
        label, weight = labels.of[links.neighbours[i].vertex], weight_at(survey, i)
        total += weight
        squares += weight * weight
        if label != UNLABELLED:
            if not counts[label]:
                beyond.present[kinds] = label
                kinds += 1
            counts[label] += weight
    for kind in range(kinds):
        counts[beyond.present[kind]] *= total / squares
        count += counts[beyond.present[kind]]
    return kinds, count
