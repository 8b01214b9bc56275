"""Whether the two ends lean to the same camp."""

import math

from sapflow.compiled import helper
from sapflow.graph.leanings import leaning_of
from sapflow.models.experts import Input, Inputs
from sapflow.models.sign_experts.survey import Survey

INPUTS = {"camps_agree": Input(0.0, 2.0), "camps_agree_root": Input(0.0, 1.0)}


@helper
def read(survey: Survey, row: Inputs) -> float:
    signs, source, target = survey.signs, survey.source, survey.target
    if source != target:
        agreement = leaning_of(signs, source, target) * leaning_of(signs, target, source)
        row.camps_agree = 2 * agreement
        row.camps_agree_root = math.copysign(math.sqrt(abs(agreement)), agreement)
    return row.camps_agree
