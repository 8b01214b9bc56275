"""The source's share of positive signs given and the target's of those got, against the overall share."""

import math

from sapflow.compiled import helper
from sapflow.graph.signed_pairs import gave_tally, got_tally
from sapflow.models.experts import Input, Inputs
from sapflow.models.sign_experts.survey import Survey, faded

INPUTS = {"troll_trust": Input()}


@helper
def read(survey: Survey, row: Inputs) -> float:
    margin = -0.5 - survey.overall
    for tally in (gave_tally(survey.source), got_tally(survey.signs, survey.target)):
        negative, positive = faded(survey, tally, 0, survey.source != survey.target)
        margin += positive / (negative + positive) if negative + positive else 0.5
    row.troll_trust = 0.0 if math.isnan(margin) else margin
    return row.troll_trust
