"""How common each class is."""

import math

from sapflow.compiled import helper
from sapflow.models.experts import Input, Inputs
from sapflow.models.vertex_experts.survey import Survey, best

INPUTS = {"log_prior": Input((1.0, 0.4, 0.4, 0.8, 0.4, 0.4), 0.03)}
_FLOOR = 0.02  # so that being new does not rule a class out next to its first vertices


@helper
def read(survey: Survey, inputs: Inputs) -> int:
    for number in range(len(inputs)):
        inputs.log_prior[number] = math.log(survey.prior[number] + _FLOOR * survey.reached)
    return best(survey, inputs, inputs.log_prior, False)
