"""The neighbours' labels, read through the table of which class links to which.

A class with few links is taken to keep to itself as much as the others do.
"""

import math

from sapflow.compiled import helper
from sapflow.models.experts import Input, Inputs
from sapflow.models.vertex_experts.survey import Survey, best

INPUTS = {"class_links_lift": Input((0.0, 0.0, 0.1), 0.03)}


@helper
def read(survey: Survey, inputs: Inputs) -> int:
    tallies, classes = survey.tallies, len(inputs)
    count, ends, alike = 0.0, classes, 1
    for number in range(classes):
        count += survey.around[number]
        ends += tallies.ends[number]
        alike += tallies.pairs[number, number]
    for theirs in range(classes):
        strength = survey.around[theirs] / math.sqrt(max(count, 1.0))
        if strength:
            for number in range(classes):
                seen = tallies.pairs[theirs, number] / 5 + (number == theirs) * alike / ends
                if seen:
                    lift = math.log(1 + seen * ends / (tallies.ends[number] + 1))
                    inputs.class_links_lift[number] += strength * lift
    return best(survey, inputs, inputs.class_links_lift, True)
