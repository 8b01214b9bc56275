"""Naive Bayes on a vertex's own features, from exact counts over the labelled vertices.

A category, or a number that is 1, is a token with a row of its own. Any other number is a token for its
column, sign and half-octave, which needs no scale and is not moved by outliers; these share rows by a hash.
"""

import math

import numpy as np

from sapflow.compiled import Array, Struct, array, grown, helper
from sapflow.graph.features import Rows
from sapflow.graph.links import scramble

_HASHED = 1 << 15
_SMOOTHING = 10.0
_FLOOR = -20.0


class Bayes(Struct):
    counts: Array = array(np.int32, 2)  # [token, class]
    totals: Array = array(np.int64)  # tokens by class

    def reserve(self, columns: int, classes: int) -> None:
        self.totals = grown(self.totals, classes)
        self.counts = grown(self.counts, _HASHED + columns if columns else 0, len(self.totals))


@helper
def _token(rows: Rows, entry: int) -> int:
    column, value = np.int64(rows.columns[entry]), rows.values[entry]
    if value == 1:
        return int(_HASHED + column)
    magnitude = (np.float64(value + 0.0).view(np.int64) >> 51) & 0x1FFF  # adding 0 makes -0 into 0
    return int(np.int64(scramble(int(column << 13 | magnitude))) & (_HASHED - 1))


@helper
def count_tokens(bayes: Bayes, rows: Rows, vertex: int, label: int, step: int) -> None:
    for entry in range(rows.starts[vertex], rows.starts[vertex] + rows.lengths[vertex]):
        bayes.counts[_token(rows, entry), label] += step
    bayes.totals[label] += step * rows.lengths[vertex]


@helper
def bayes_lift(bayes: Bayes, rows: Rows, vertex: int, lifts: Array) -> bool:
    """Write each class's log lift, over the root of the tokens' number. True if any token has been seen."""
    start, length = rows.starts[vertex], rows.lengths[vertex]
    total, top = len(lifts), 0.0
    for number in range(len(lifts)):
        total += bayes.totals[number]
    for number in range(len(lifts) if length else 0):
        scale = total / (_SMOOTHING * (bayes.totals[number] + 1))
        product, logarithm = 1.0, 0.0
        for entry in range(start, start + length):
            product *= 1 + scale * bayes.counts[_token(rows, entry), number]
            if product > 1e200:
                product, logarithm = 1.0, logarithm + math.log(product)
        lifts[number] = (logarithm + math.log(product)) / math.sqrt(length)
        top = max(top, lifts[number])
    for number in range(len(lifts)):
        lifts[number] = max(lifts[number] - top, _FLOOR)
    return top > 0
