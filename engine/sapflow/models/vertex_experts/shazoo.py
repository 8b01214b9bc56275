"""The committee's votes by Shazoo."""

import math

from sapflow.compiled import helper
from sapflow.graph.labels import pick
from sapflow.models.experts import Input, Inputs
from sapflow.models.vertex_experts.survey import Survey, rounded

INPUTS = {"votes": Input(0.1, 0.1), "log_votes": Input(0.05, 0.01)}


@helper
def read(survey: Survey, inputs: Inputs) -> int:
    for number in range(len(inputs)):
        inputs.votes[number] = share = rounded(survey.votes[number])
        inputs.log_votes[number] = math.log(1 + 10 * share) if share else 0.0
    return pick(survey.labels, survey.votes, survey.votes)
