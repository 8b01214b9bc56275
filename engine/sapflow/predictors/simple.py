"""The vertex models that learn no weights: the prior, the neighbour vote and the two committees."""

import numpy as np

from sapflow.compiled import Array, helper
from sapflow.graph.labels import UNLABELLED, Labels
from sapflow.graph.links import Links
from sapflow.scoreboard import NO_PICK

TIE = 1e-9
"""Shares this close count as equal, since their rounding depends on the order of events."""


@helper
def normalise(shares: Array, classes: int) -> bool:
    """Scale the shares to sum to 1, unless they are all zero."""
    total = 0.0
    for number in range(classes):
        total += shares[number]
    for number in range(classes if total > 0 else 0):
        shares[number] /= total
    return total > 0


@helper
def prior_shares(labels: Labels, shares: Array) -> bool:
    for number in range(labels.classes):
        shares[number] = labels.counts[number]
    return normalise(shares, labels.classes)


@helper
def neighbour_shares(links: Links, labels: Labels, vertex: int, shares: Array) -> bool:
    """Each class's share of the weight of the links to labelled neighbours. O(degree)."""
    for number in range(labels.classes):
        shares[number] = 0
    own = links.lists[vertex]
    for i in range(own.start, own.start + own.degree):
        label = labels.of[links.neighbours[i].vertex]
        if label != UNLABELLED:
            shares[label] += links.records[links.neighbours[i].link].weight
    return normalise(shares, labels.classes)


@helper
def committee_shares(opinions: Array, position: int, kind: int, classes: int, shares: Array) -> bool:
    """The mean of the trees' votes or marginals, over the trees that have any."""
    for number in range(classes):
        total = 0.0
        for tree in range(len(opinions)):
            total += opinions[tree, position, kind, number]
        shares[number] = total
    return normalise(shares, classes)


@helper
def pick(labels: Labels, shares: Array, second: Array) -> int:
    """The likeliest class. Ties go by `second`, then to the commoner class, then by the names' order."""
    top = below = runner_up = -np.inf
    best = NO_PICK
    for number in range(labels.classes):
        share = shares[number] if labels.counts[number] else -np.inf
        best = number if share > top else best
        top, below = max(top, share), max(below, min(top, share))
    if below < top - TIE:
        return best
    for number in range(labels.classes):
        if labels.counts[number] and shares[number] >= top - TIE:
            runner_up = max(runner_up, second[number])
    best = NO_PICK
    for number in range(labels.classes):
        if labels.counts[number] and shares[number] >= top - TIE and second[number] >= runner_up - TIE:
            lead = labels.counts[number] - labels.counts[best]
            if best == NO_PICK or lead > 0 or (lead == 0 and labels.ranks[number] < labels.ranks[best]):
                best = number
    return best
