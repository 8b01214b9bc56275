"""The committee's marginals by D-propagation."""

from sapflow.compiled import helper
from sapflow.graph.labels import pick
from sapflow.models.experts import Input, Inputs
from sapflow.models.vertex_experts.survey import Survey, rounded

INPUTS = {"marginals": Input((0.5, 0.5, 0.1), 0.1)}


@helper
def read(survey: Survey, inputs: Inputs) -> int:
    for number in range(len(inputs)):
        inputs.marginals[number] = rounded(survey.marginals[number])
    return pick(survey.labels, survey.marginals, survey.votes)
