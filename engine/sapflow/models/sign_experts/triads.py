"""The common partners, each counted under how the source, and how the target, stands to it."""

import math

from sapflow.compiled import helper
from sapflow.graph.links import NO_LINK, find_link
from sapflow.models.experts import Input, Inputs
from sapflow.models.sign_experts.survey import Survey, smaller_end

_WAYS = ("gave_negative", "gave_positive", "got_negative", "got_positive")
_PLAIN = {(0, 0): "triads_both_negative", (0, 1): "triads_mixed", (1, 1): "triads_both_positive"}
_NAMES = [[f"triads_source_{first}_target_{second}" for second in _WAYS] for first in _WAYS]
_TABLE = [[Input(name=_NAMES[i][j], columns=("", _PLAIN.get((i, j)))) for j in range(4)] for i in range(4)]
INPUTS = {"triads": _TABLE, "triads_balance": Input(0.5, 0.5)}


@helper
def read(survey: Survey, row: Inputs) -> float:
    signs, source, target, triads = survey.signs, survey.source, survey.target, row.triads
    near, far, stretch = smaller_end(signs.pairs, source, target)
    ways, balanced, unbalanced = 1 if signs.undirected else 2, 0.0, 0.0
    if source != target:
        for at in stretch:
            third, near_pair = signs.pairs.neighbours[at].vertex, signs.pairs.neighbours[at].link
            far_pair = find_link(signs.pairs, far, third)
            source_pair, target_pair = (near_pair, far_pair) if near == source else (far_pair, near_pair)
            if far_pair != NO_LINK:
                for source_got in range(ways):
                    for target_got in range(ways):
                        first = signs.given[source_pair, source_got ^ (source > third)]
                        second = signs.given[target_pair, target_got ^ (target > third)]
                        if signs.undirected and first > second:
                            first, second = second, first
                        if first and second:
                            triads[2 * source_got + (first > 0), 2 * target_got + (second > 0)] += (
                                1  # as in _WAYS
                            )
                            balanced += first == second
                            unbalanced += first != second
    if balanced + unbalanced:
        for i in range(triads.size):
            triads.flat[i] = math.log(1.0 + triads.flat[i])
        row.triads_balance = math.log((1 + balanced) / (1 + unbalanced))
    return row.triads_balance
