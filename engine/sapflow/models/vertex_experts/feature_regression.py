"""A softmax regression on the vertex's features."""

import math

from sapflow.compiled import helper
from sapflow.graph.features import cells
from sapflow.models.experts import Input, Inputs
from sapflow.models.newton import bounded
from sapflow.models.vertex_experts.regression import ITSELF, Regression, add, descend, regress
from sapflow.models.vertex_experts.survey import Survey, best

INPUTS = {"own_regression": Input(0.3, 0.15)}
STATE = Regression
_OUTLIER, _REMEMBERED = 8.0, 10_000


@helper
def read(survey: Survey, inputs: Inputs) -> int:
    regression = survey.states.regression
    if regression.described:
        add(regression, survey.features, survey.vertex, 1.0)
        survey.described |= regress(regression, ITSELF, inputs.own_regression)
    return best(survey, inputs, inputs.own_regression, False)


@helper
def learn(survey: Survey, inputs: Inputs, truth: int) -> None:
    descend(survey.states.regression, ITSELF, inputs.own_regression, truth)


@helper
def count(survey: Survey, vertex: int, step: int, features: bool) -> None:
    """Keep up each column's running mean and deviation."""
    if not features:
        return
    regression, rows = survey.states.regression, survey.features
    regression.described += step
    for entry in cells(rows, vertex):
        column = regression.columns[rows.columns[entry]]
        column.uses += step
        if step > 0:
            column.seen = min(column.seen + 1, _REMEMBERED)
            gap, rate = rows.values[entry] - column.mean, 1 / column.seen
            if column.deviation and column.seen > _OUTLIER:
                gap = bounded(gap, _OUTLIER * column.deviation)
            column.mean += rate * gap
            column.deviation = math.sqrt(1 - rate) * math.hypot(column.deviation, math.sqrt(rate) * gap)
