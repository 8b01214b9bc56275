"""How common positive signs are: overall, recently, and among the very latest."""

import math

from sapflow.compiled import helper
from sapflow.graph.signed_pairs import OVERALL
from sapflow.models.experts import Input, Inputs
from sapflow.models.sign_experts.survey import Survey, faded, lift

INPUTS = {
    "bias": Input(0.0, 0.5, columns=(None, None)),
    "overall_odds": Input(1.0, 0.02),
    "overall_recent_odds": Input(),
    "overall_latest_odds": Input(),
}


@helper
def read(survey: Survey, row: Inputs) -> float:
    negative, positive = faded(survey, OVERALL, 0, True)
    survey.overall, survey.odds = positive / (negative + positive), (positive + 1) / (negative + 1)
    row.bias, row.overall_odds = 1.0, math.log(survey.odds)
    row.overall_recent_odds = lift(faded(survey, OVERALL, 1, True), survey.odds, 4.0)
    row.overall_latest_odds = lift(faded(survey, OVERALL, 2, True), survey.odds, 4.0)
    return survey.overall - 0.5
