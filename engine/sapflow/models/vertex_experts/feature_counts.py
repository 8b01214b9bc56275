"""Naive Bayes on a vertex's own features, from exact counts over the labelled vertices.

A category, or a number that is 1, is a token with a row to itself. Any other number is a token for its
column, sign and half-octave, which needs no scale and is not moved by outliers; these share rows by a hash.
"""

import math

import numpy as np

from sapflow.compiled import Array, array, grown, helper
from sapflow.graph.features import SparseRows, cells
from sapflow.graph.graph import Graph
from sapflow.graph.labels import UNLABELLED
from sapflow.graph.links import scramble
from sapflow.models.experts import ExpertState, Input, Inputs
from sapflow.models.vertex_experts.survey import Survey, best

INPUTS = {"bayes_lift": Input(0.7, 0.15)}
_HASHED = 1 << 15
_SMOOTHING = 10.0
_FLOOR = -20.0


class Bayes(ExpertState):
    counts: Array = array(np.int32, 2)  # [token, class]
    totals: Array = array(np.int64)  # tokens by class

    def reserve(self, graph: Graph) -> None:
        tokens = _HASHED + len(graph.columns.keys) if graph.columns.keys else 0
        classes = len(graph.classes.names)
        if len(self.counts) < tokens or len(self.totals) < classes:
            self.totals = grown(self.totals, classes)
            self.counts = grown(self.counts, tokens, len(self.totals))


STATE = Bayes


@helper
def _token(rows: SparseRows, entry: int) -> int:
    column, value = np.int64(rows.columns[entry]), rows.values[entry]
    if value == 1:
        return int(_HASHED + column)
    magnitude = (np.float64(value + 0.0).view(np.int64) >> 51) & 0x1FFF  # adding 0 makes -0 into 0
    return int(np.int64(scramble(int(column << 13 | magnitude))) & (_HASHED - 1))


@helper
def count(survey: Survey, vertex: int, step: int, features: bool) -> None:
    bayes, label = survey.states.bayes, survey.labels.of[vertex]
    if survey.features.used and label != UNLABELLED:
        for entry in cells(survey.features, vertex):
            bayes.counts[_token(survey.features, entry), label] += step
            bayes.totals[label] += step


@helper
def read(survey: Survey, inputs: Inputs) -> int:
    """Each class's log lift, over the root of the tokens' number."""
    bayes, rows, lifts = survey.states.bayes, survey.features, inputs.bayes_lift
    total, top, length = len(lifts), 0.0, rows.lengths[survey.vertex] if rows.used else 0
    for number in range(len(lifts)):
        total += bayes.totals[number]
    if length:
        for number in range(len(lifts)):
            scale = total / (_SMOOTHING * (bayes.totals[number] + 1))
            product, logarithm = 1.0, 0.0
            for entry in cells(rows, survey.vertex):
                product *= 1 + scale * bayes.counts[_token(rows, entry), number]
                if product > 1e200:
                    product, logarithm = 1.0, logarithm + math.log(product)
            lifts[number] = (logarithm + math.log(product)) / math.sqrt(length)
            top = max(top, lifts[number])
    for number in range(len(lifts)):
        lifts[number] = max(lifts[number] - top, _FLOOR)
    survey.described |= top > 0
    return best(survey, inputs, lifts, True)
