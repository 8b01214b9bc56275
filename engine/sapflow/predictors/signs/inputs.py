"""What the signs and the links say about a pair, as a row of numbers. Nothing here changes them.

A row costs O(the smaller end's degree), and at most `MOST_SCANNED` look-ups among signs and among links.
"""

import math

import numpy as np

from sapflow.compiled import Array, helper
from sapflow.graph.camps import detour_sign, path_sign
from sapflow.graph.leanings import NEWEST, leaning_of
from sapflow.graph.links import NO_LINK, Links, find_link
from sapflow.graph.signs import GAVE, GOT, OVERALL, SPANS, Signs, fading, got_tally
from sapflow.predictors.signs import layout

MOST_SCANNED = 512
_SMOOTHING = (2.0, 1.0, 0.5)  # by span: how many signs' worth of the overall share a tally starts from


@helper
def _faded(signs: Signs, tally: int, span: int, aside: int, stamp: int) -> tuple[float, float]:
    """A tally's negative and positive counts now, without the sign `aside` (0 for none)."""
    counts, kept = signs.tallies[tally].counts, fading(span, signs.now - signs.tallies[tally].at)
    negative, positive = counts[span, 0] * kept, counts[span, 1] * kept
    if aside < 0:
        negative = max(0.0, negative - fading(span, signs.now - stamp))
    elif aside > 0:
        positive = max(0.0, positive - fading(span, signs.now - stamp))
    return negative, positive


@helper
def _lift(negative: float, positive: float, odds: float, smoothing: float) -> float:
    """The log odds of positive, smoothed towards `odds`, less the log of those."""
    start = smoothing / (1 + odds)
    return math.log((positive + start * odds) / ((negative + start) * odds))


@helper
def tally_inputs(signs: Signs, source: int, target: int, aside: int, stamp: int, row: Array) -> float:
    """Fill in the tallies' inputs, and return the overall share of positive signs, or NaN if none exist."""
    negative, positive = _faded(signs, OVERALL, 0, aside, stamp)
    overall = positive / (negative + positive)
    odds = (positive + 1) / (negative + 1)
    row[layout.BIAS], row[layout.PRIOR] = 1.0, math.log(odds)
    for span in range(1, SPANS):
        negative, positive = _faded(signs, OVERALL, span, aside, stamp)
        row[layout.PRIOR + span] = _lift(negative, positive, odds, 4.0)
    margin = -0.5 - overall
    for i in range(4):
        involved = i == 0 or i == 3
        if signs.undirected and not involved:
            continue
        tally = (2 * source + GAVE, 2 * source + GOT, 2 * target + GAVE, got_tally(signs, target))[i]
        for span in range(SPANS):
            negative, positive = _faded(signs, tally, span, aside * (involved and source != target), stamp)
            at = layout.SOURCE_GAVE + i * layout.TALLY_WIDTH + 2 * span
            if negative + positive > 1e-6:
                row[at] = _lift(negative, positive, odds, _SMOOTHING[span])
                row[at + 1] = math.log(1 + negative + positive)
            if involved and span == 0:
                margin += positive / (negative + positive) if negative + positive else 0.5
    row[layout.TROLL_TRUST] = 0.0 if math.isnan(margin) else margin
    if signs.undirected:
        _order_ends(row, layout.SOURCE_GAVE, layout.TARGET_GOT, layout.TALLY_WIDTH)
    return overall


@helper
def partner_inputs(signs: Signs, source: int, target: int, row: Array) -> None:
    """Judge what the source gave and the target got by who was at the other end.

    A negative sign from someone who gives nothing else says less than one from the generous.
    """
    pairs, usual = signs.pairs, 1 / (1 + math.exp(-np.float64(row[layout.PRIOR])))
    for got in range(2):
        end, other = (target, source) if got else (source, target)
        own = pairs.lists[end]
        surprise = spread = lift = weighed = count = 0.0
        for at in range(own.start + max(0, own.degree - NEWEST), own.start + own.degree):
            partner = pairs.neighbours[at].vertex
            sign = signs.given[pairs.neighbours[at].link, got ^ (end > partner)]
            if sign == 0 or partner == other:
                continue
            gives, gets = (
                signs.tallies[2 * partner + GAVE].counts,
                signs.tallies[got_tally(signs, partner)].counts,
            )
            habit, standing = (gives, gets) if got else (gets, gives)
            expected = (habit[0, 1] - (sign > 0) + 2 * usual) / (habit[0, 0] + habit[0, 1] + 1)
            surprise += (sign > 0) - expected
            spread += expected * (1 - expected)
            lift += expected - usual
            good, bad = standing[0, 1] * (1 - usual), standing[0, 0] * usual
            weighed += ((sign > 0) - usual) * (good - bad) / (good + bad + 0.5)
            count += 1
        at = layout.SOURCE_PARTNERS + got * layout.PARTNERS_WIDTH
        row[at], row[at + 1], row[at + 2] = (
            surprise / (spread + 0.5),
            4 * lift / (count + 2),
            4 * weighed / (count + 2),
        )
    if signs.undirected:
        _order_ends(row, layout.SOURCE_PARTNERS, layout.TARGET_PARTNERS, layout.PARTNERS_WIDTH)


@helper
def _order_ends(row: Array, first: int, second: int, width: int) -> None:
    """Put the lesser of two ends' inputs first, so that the row does not depend on the pair's order."""
    i = 0
    while i < width - 1 and row[first + i] == row[second + i]:
        i += 1
    if row[first + i] > row[second + i]:
        for i in range(width):
            row[first + i], row[second + i] = row[second + i], row[first + i]


@helper
def _smaller_end(links: Links, a: int, b: int) -> tuple[int, int, int, int]:
    """The end with the shorter list, the other end, and the stretch of that list to scan."""
    lead = links.lists[a].degree - links.lists[b].degree
    near, far = (a, b) if lead < 0 or (lead == 0 and a < b) else (b, a)
    stop = links.lists[near].start + links.lists[near].degree
    return near, far, max(links.lists[near].start, stop - MOST_SCANNED), stop


@helper
def triad_inputs(signs: Signs, source: int, target: int, row: Array) -> None:
    pairs, given = signs.pairs, signs.given
    near, far, start, stop = _smaller_end(pairs, source, target)
    ways = 1 if signs.undirected else 2
    balanced = unbalanced = 0.0
    for at in range(start, stop):
        third, near_pair = pairs.neighbours[at].vertex, pairs.neighbours[at].link
        far_pair = find_link(pairs, far, third)
        if far_pair == NO_LINK:
            continue
        source_pair, target_pair = (near_pair, far_pair) if near == source else (far_pair, near_pair)
        for source_got in range(ways):
            for target_got in range(ways):
                first = given[source_pair, source_got ^ (source > third)]
                second = given[target_pair, target_got ^ (target > third)]
                if signs.undirected and first > second:
                    first, second = second, first
                if first and second:
                    row[layout.TRIADS + 8 * source_got + 4 * (first > 0) + 2 * target_got + (second > 0)] += 1
                    balanced += first == second
                    unbalanced += first != second
    if balanced + unbalanced:
        for i in range(layout.TRIADS, layout.BALANCE):
            row[i] = math.log(1.0 + row[i])
        row[layout.BALANCE] = math.log((1 + balanced) / (1 + unbalanced))


@helper
def pair_inputs(signs: Signs, source: int, target: int, row: Array) -> None:
    """The reverse sign, the path sign and the camps. None reads what the source gave the target."""
    agreement = leaning_of(signs, source, target) * leaning_of(signs, target, source)
    row[layout.CAMPS], row[layout.CAMPS_ROOT] = (
        2 * agreement,
        math.copysign(math.sqrt(abs(agreement)), agreement),
    )
    pair = find_link(signs.pairs, source, target)
    reverse = 0 if signs.undirected else signs.given[pair, np.int64(source < target)]
    row[layout.REVERSE_NEGATIVE], row[layout.REVERSE_POSITIVE] = reverse < 0, reverse > 0
    if signs.camps.in_forest[pair] and reverse == 0:
        row[layout.PATH] = detour_sign(signs.camps, pair)
    else:
        path = path_sign(signs.camps, source, target)
        row[layout.PATH] = path if path else reverse


@helper
def link_inputs(
    links: Links, signs: Signs, source: int, target: int, aside: int, usual_weight: float, row: Array
) -> float:
    """Fill in the links' inputs, and return the log weight of the pair's own link, or NaN."""
    pair = find_link(signs.pairs, source, target)
    alone = (
        aside != 0 and pair != NO_LINK and not (row[layout.REVERSE_NEGATIVE] + row[layout.REVERSE_POSITIVE])
    )
    for i in range(2):
        end = (source, target)[i]
        degree = links.lists[end].degree if end < len(links.lists) else 0
        row[layout.SOURCE_LINKS + 2 * i] = math.log(1.0 + degree)
        unsigned = degree - (signs.pairs.lists[end].degree - alone)
        row[layout.SOURCE_UNSIGNED + 2 * i] = math.log(1.0 + max(0, unsigned))
    if signs.undirected:
        _order_ends(row, layout.SOURCE_LINKS, layout.TARGET_LINKS, 2)
    if source == target or not (row[layout.SOURCE_LINKS] and row[layout.TARGET_LINKS]):
        return math.nan
    _, far, start, stop = _smaller_end(links, source, target)
    common = 0
    for at in range(start, stop):
        common += find_link(links, far, links.neighbours[at].vertex) != NO_LINK
    row[layout.COMMON_LINKS] = math.log(1.0 + common)
    link = find_link(links, source, target)
    if link == NO_LINK:
        return math.nan
    weight = math.log(links.records[link].weight)
    row[layout.LINKED] = 1.0
    row[layout.LINK_WEIGHT] = 0.0 if math.isnan(usual_weight) else math.asinh(weight - usual_weight)
    return weight
