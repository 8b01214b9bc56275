"""What each end gave and got, and who was at the other end. Explanations credit `source` and `target`."""

import math

import numpy as np

from sapflow.compiled import Array, helper
from sapflow.graph.leanings import NEWEST
from sapflow.graph.links import newest
from sapflow.graph.signed_pairs import SPANS, gave_tally, got_tally
from sapflow.models.experts import Input, Inputs
from sapflow.models.sign_experts.survey import Survey, faded, lift, order_ends

_ODDS, _COUNT = range(2)
_SMOOTHING = (2.0, 1.0, 0.5)  # by span: how many signs' worth of the overall share a tally starts from


def _input(end: str, way: str, plain: str | None, measure: str, weight: float = 0.0) -> Input:
    variance = 0.02 if "count" in measure else 0.1
    return Input(weight, variance, f"{end}{way}_{measure}", end, ("", plain and f"{plain}_{measure}"))


def _tally(end: str, way: str, plain: str | None = None, weight: float = 0.0) -> list[list[Input]]:
    """By span, the odds and the count."""
    spans = (("", weight), ("recent_", 0.0), ("latest_", 0.0))
    return [[_input(end, way, plain, f"{s}odds", w), _input(end, way, plain, f"{s}count")] for s, w in spans]


_BY_PARTNERS = ("surprise", "partners_share", "by_standing")
INPUTS = {
    "source_gave": _tally("source", "_gave", "worse_end", 0.6),
    "source_got": _tally("source", "_got"),
    "target_gave": _tally("target", "_gave"),
    "target_got": _tally("target", "_got", "better_end", 0.6),
    "source_partners": [_input("source", "", "lower", measure) for measure in _BY_PARTNERS],
    "target_partners": [_input("target", "", "higher", measure) for measure in _BY_PARTNERS],
}
BASELINE = False


@helper
def read(survey: Survey, row: Inputs) -> float:
    signs, source, target = survey.signs, survey.source, survey.target
    _read_tally(survey, gave_tally(source), source != target, row.source_gave)
    _read_tally(survey, got_tally(signs, target), source != target, row.target_got)
    order_ends(survey, row.source_gave, row.target_got)
    if not signs.undirected:
        _read_tally(survey, got_tally(signs, source), False, row.source_got)
        _read_tally(survey, gave_tally(target), False, row.target_gave)
    if source != target:
        usual = 1 / (1 + math.exp(-np.float64(row.overall_odds)))
        _read_partners(survey, source, target, 0, usual, row.source_partners)
        _read_partners(survey, target, source, 1, usual, row.target_partners)
        order_ends(survey, row.source_partners, row.target_partners)
    return 0.0


@helper
def _read_tally(survey: Survey, tally: int, has_pair: bool, inputs: Array) -> None:
    for span in range(SPANS):
        counts = faded(survey, tally, span, has_pair)
        if counts[0] + counts[1] > 1e-6:
            inputs[span, _ODDS] = lift(counts, survey.odds, _SMOOTHING[span])
            inputs[span, _COUNT] = math.log(1 + counts[0] + counts[1])
    survey.informed |= inputs[0, _COUNT] > 0


@helper
def _read_partners(survey: Survey, end: int, other: int, got: int, usual: float, inputs: Array) -> None:
    """Judge what an end gave, or got, by who was at the other end.

    A negative sign from someone who gives nothing else says less than one from the generous.
    """
    signs, pairs = survey.signs, survey.signs.pairs
    surprise = spread = lifted = weighed = count = 0.0
    for at in newest(pairs, end, NEWEST):
        partner = pairs.neighbours[at].vertex
        sign = signs.given[pairs.neighbours[at].link, got ^ (end > partner)]
        if sign == 0 or partner == other:
            continue
        gives = signs.tallies[gave_tally(partner)].counts
        gets = signs.tallies[got_tally(signs, partner)].counts
        habit, standing = (gives, gets) if got else (gets, gives)
        expected = (habit[0, 1] - (sign > 0) + 2 * usual) / (habit[0, 0] + habit[0, 1] + 1)
        surprise += (sign > 0) - expected
        spread += expected * (1 - expected)
        lifted += expected - usual
        good, bad = standing[0, 1] * (1 - usual), standing[0, 0] * usual
        weighed += ((sign > 0) - usual) * (good - bad) / (good + bad + 0.5)
        count += 1
    inputs[0] = surprise / (spread + 0.5)
    inputs[1], inputs[2] = 4 * lifted / (count + 2), 4 * weighed / (count + 2)
