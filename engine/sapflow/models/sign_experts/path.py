"""The product of the signs along a path of the spanning forest, or failing one, the reverse sign."""

from sapflow.compiled import helper
from sapflow.graph.camps import detour_sign, path_sign
from sapflow.graph.links import find_link
from sapflow.models.experts import Input, Inputs
from sapflow.models.sign_experts.survey import Survey

INPUTS = {"path_sign": Input(1.5, 2.0)}


@helper
def read(survey: Survey, row: Inputs) -> float:
    camps, reverse = survey.signs.camps, row.reverse_positive - row.reverse_negative
    pair = find_link(camps.pairs, survey.source, survey.target)
    if camps.in_forest[pair] and not reverse:
        row.path_sign = detour_sign(camps, pair)
    elif survey.source != survey.target:
        row.path_sign = path_sign(camps, survey.source, survey.target) or reverse
    return row.path_sign
