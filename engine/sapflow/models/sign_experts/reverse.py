"""The sign that the target gave the source."""

from sapflow.compiled import helper
from sapflow.graph.links import find_link
from sapflow.models.experts import Input, Inputs
from sapflow.models.sign_experts.survey import Survey

INPUTS = {
    "reverse_negative": Input(-1.5, 2.0, columns=("", None)),
    "reverse_positive": Input(1.5, 2.0, columns=("", None)),
}


@helper
def read(survey: Survey, row: Inputs) -> float:
    signs, source, target = survey.signs, survey.source, survey.target
    pair = find_link(signs.pairs, source, target)
    sign = 0 if signs.undirected else signs.given[pair, int(source < target)]
    row.reverse_negative, row.reverse_positive = sign < 0, sign > 0
    return sign
