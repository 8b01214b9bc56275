"""The neighbours' labels: by weight, with low degrees first, with new labels first, and by count."""

import math

from sapflow.compiled import helper
from sapflow.graph.labels import UNLABELLED
from sapflow.models.experts import Input, Inputs
from sapflow.models.vertex_experts.survey import Survey, best, to_shares, walk, weight_at
from sapflow.models.vertex_experts.tallies import HUB

INPUTS = {
    "neighbours": Input(0.0, 0.6),
    "close_neighbours": Input((0.0, 0.0, 0.7), 0.6),
    "new_neighbours": Input(0.0, 0.2),
    "unweighted_neighbours": Input(0.0, 0.3),
}


@helper
def read(survey: Survey, inputs: Inputs) -> int:
    links, labels, tallies = survey.links, survey.labels, survey.tallies
    if links.lists[survey.vertex].degree > HUB:
        for number in range(len(inputs)):
            row, count = inputs[number], tallies.rows[tallies.row_of[survey.vertex], number]
            row.neighbours = row.close_neighbours = row.unweighted_neighbours = count
    for i in walk(survey):
        other = links.neighbours[i].vertex
        if labels.of[other] != UNLABELLED:
            row, strength = inputs[labels.of[other]], weight_at(survey, i) / survey.unit
            age = (tallies.clock - tallies.stamps[other]) / labels.labelled
            row.neighbours += strength
            row.unweighted_neighbours += 1
            row.close_neighbours += strength / math.sqrt(links.lists[other].degree)
            row.new_neighbours += strength / (1 + 4 * age) ** 2
    for number in range(len(inputs)):
        survey.around[number] = inputs.neighbours[number]
        survey.near |= survey.around[number] > 0
    to_shares(inputs.neighbours, 1.0)
    to_shares(inputs.unweighted_neighbours, 1.0)
    to_shares(inputs.close_neighbours, 0.3)
    to_shares(inputs.new_neighbours, 0.1)
    return best(survey, inputs, inputs.neighbours, False)
