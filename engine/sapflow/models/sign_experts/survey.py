"""What every expert is given about a pair.

A row costs O(the smaller end's degree), and at most `MOST_SCANNED` look-ups among signs and among links.
"""

import math
from typing import Any

from sapflow.compiled import Array, Struct, helper, integer, nested, real
from sapflow.graph.features import SparseRows
from sapflow.graph.links import Links, newest
from sapflow.graph.signed_pairs import SignedPairs, fading

MOST_SCANNED = 512


class Survey(Struct):
    signs: SignedPairs = nested(SignedPairs)
    links: Links = nested(Links)
    features: SparseRows = nested(SparseRows)
    pair_features: SparseRows = nested(SparseRows)
    states: Any
    weights: Any  # the online learner's, as `weights[0].NAME`
    source: int = integer()
    target: int = integer()
    pair_row: int = integer()  # in `pair_features`
    aside: int = integer()  # the sign that the pair has, ±1, or 0
    stamp: int = integer()  # of that sign
    # What experts find:
    overall: float = real()  # the share of positive signs, or NaN if there are none
    odds: float = real()  # the same, smoothed
    informed: int = integer()  # whether anything is evidence about this very pair


@helper
def faded(survey: Survey, tally: int, span: int, has_pair: bool) -> tuple[float, float]:
    """A tally's negative and positive counts now, less the pair's sign if it `has_pair`."""
    signs = survey.signs
    counts, kept = signs.tallies[tally].counts, fading(span, signs.now - signs.tallies[tally].at)
    negative, positive = counts[span, 0] * kept, counts[span, 1] * kept
    if has_pair and survey.aside < 0:
        negative = max(0.0, negative - fading(span, signs.now - survey.stamp))
    elif has_pair and survey.aside > 0:
        positive = max(0.0, positive - fading(span, signs.now - survey.stamp))
    return negative, positive


@helper
def lift(counts: tuple[float, float], odds: float, smoothing: float) -> float:
    """The log odds of positive, smoothed towards `odds`, less the log of those."""
    start = smoothing / (1 + odds)
    return math.log((counts[1] + start * odds) / ((counts[0] + start) * odds))


@helper
def order_ends(survey: Survey, first: Array, second: Array) -> None:
    """Without direction, put the lesser of two ends' inputs first, so that their order does not matter."""
    i = 0
    while i < first.size - 1 and first.flat[i] == second.flat[i]:
        i += 1
    if survey.signs.undirected and first.flat[i] > second.flat[i]:
        for j in range(first.size):
            first.flat[j], second.flat[j] = second.flat[j], first.flat[j]


@helper
def smaller_end(links: Links, a: int, b: int) -> tuple[int, int, range]:
    """The end with the shorter list, the other end, and the stretch of that list to scan."""
    lead = links.lists[a].degree - links.lists[b].degree
    near, far = (a, b) if lead < 0 or (lead == 0 and a < b) else (b, a)
    return near, far, newest(links, near, MOST_SCANNED)
