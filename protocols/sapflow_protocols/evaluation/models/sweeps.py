"""Shazoo's votes and the marginals at every vertex of a forest, by one sweep up and one down.

Each costs O(n) a class. Every tree with a label must be rooted at a labelled vertex. Columns
follow `classes`, the classes that some vertex carries, each taken against the rest. The
numbers are the engine's own kinds, so that ties fall as they do there.
"""

import math

import numpy as np

from sapflow.compiled import Array, allocating_kernel, helper
from sapflow.events.values import MAX_WEIGHT
from sapflow.forests import numbers
from sapflow_protocols.evaluation.dataset import NO_CLASS
from sapflow_protocols.evaluation.forests import ROOT, Rooted
from sapflow_protocols.evaluation.predictor import normalised

_NOWHERE = -1


def shazoo_votes(tree: Rooted, known: Array, classes: Array) -> Array:
    near, far, tied = _connection_nodes(*tree, known)
    lightest = tree.weight[tree.parent != ROOT].min(initial=MAX_WEIGHT)
    tie = math.ldexp(1.0, math.frexp(lightest)[1] - 1 - numbers.TIE_BITS)
    verdicts = np.zeros((len(known), len(classes)))
    for column, chosen in enumerate(classes):
        signs = np.append(_cut_signs(*tree, known, chosen, tie), 0)
        verdicts[:, column] = np.where(tied | (signs[near] == 0), signs[near] + signs[far], signs[near])
    positive = verdicts > 0
    votes = np.where(positive.any(axis=1, keepdims=True), positive, verdicts == 0)
    return normalised(votes * (near != _NOWHERE)[:, None])


def marginals(tree: Rooted, known: Array, classes: Array, coupling: float) -> Array:
    mantissas, exponents = (
        np.zeros((len(classes), len(known))),
        np.zeros((len(classes), len(known)), np.int64),
    )
    for row, chosen in enumerate(classes):
        _chances(*tree, known, chosen, coupling, mantissas[row], exponents[row])
    below_best = np.maximum(exponents - exponents.max(axis=0), -8)
    return normalised(np.ldexp(mantissas, 256 * below_best).T)


@allocating_kernel
def _connection_nodes(order: Array, parent: Array, weight: Array, known: Array) -> tuple[Array, Array, Array]:
    """Each vertex's nearer and farther connection node, and whether they are equally far."""
    n = len(order)
    ways = np.zeros(n, np.int64)  # the children with a label below them
    below, to_below = np.full(n, _NOWHERE), np.zeros(n)  # the first hinge on such a way
    for v in order[::-1]:
        if known[v] != NO_CLASS or ways[v] >= 2:
            below[v], to_below[v] = v, 0.0
        if below[v] != _NOWHERE and parent[v] != ROOT:
            ways[parent[v]] += 1
            below[parent[v]], to_below[parent[v]] = below[v], to_below[v] + 1 / weight[v]
    above, to_above = np.full(n, _NOWHERE), np.zeros(n)
    near, far, tied = np.full(n, _NOWHERE), np.full(n, _NOWHERE), np.zeros(n, np.bool_)
    for v in order:
        up = parent[v]
        if below[v] == v:
            near[v] = above[v] = v
        elif below[v] != _NOWHERE:
            above[v], to_above[v] = above[up], to_above[up] + 1 / weight[v]
            near[v], far[v] = (above[v], below[v]) if to_above[v] < to_below[v] else (below[v], above[v])
            tied[v] = min(to_above[v], to_below[v]) >= (1 - numbers.EQUALLY_FAR) * max(
                to_above[v], to_below[v]
            )
        elif up != ROOT:
            near[v], far[v], tied[v] = near[up], far[up], tied[up]
    return near, far, tied


@allocating_kernel
def _cut_signs(order: Array, parent: Array, weight: Array, known: Array, chosen: int, tie: float) -> Array:
    """The sign of Δ. A subtree sends its parent its own Δ, clamped to the weight of their link."""
    delta, sent, signs = [numbers.NO_CUT] * len(order), [numbers.NO_CUT] * len(order), np.zeros(len(order))
    for v in order[::-1]:
        if known[v] != NO_CLASS:
            delta[v] = numbers.HUGE_CUT if known[v] == chosen else numbers.minus(numbers.HUGE_CUT)
        if parent[v] != ROOT:
            sent[v] = _clamped(delta[v], weight[v])
            delta[parent[v]] = numbers.plus(delta[parent[v]], sent[v])
    for v in order:
        if parent[v] != ROOT:
            delta[v] = numbers.plus(
                delta[v], _clamped(numbers.plus(delta[parent[v]], numbers.minus(sent[v])), weight[v])
            )
        signs[v] = numbers.sign(delta[v], tie)
    return signs


@helper
def _clamped(delta: numbers.Cut, weight: float) -> numbers.Cut:
    return numbers.clamp(delta, numbers.minus(numbers.as_cut(weight)), numbers.as_cut(weight))


@allocating_kernel
def _chances(
    order: Array,
    parent: Array,
    weight: Array,
    known: Array,
    chosen: int,
    coupling: float,
    mantissas: Array,
    exponents: Array,
) -> None:
    """The chosen class's probability at each unlabelled vertex that a label reaches."""
    odds, sent, reached = [numbers.ONE] * len(order), [numbers.ONE] * len(order), known.copy()
    for v in order[::-1]:
        if parent[v] != ROOT and reached[v] != NO_CLASS:
            sent[v] = _across(odds[v], known[v], chosen, coupling * weight[v])
            odds[parent[v]], reached[parent[v]] = numbers.times(odds[parent[v]], sent[v]), reached[v]
    for v in order:
        up = parent[v]
        if up != ROOT and reached[up] != NO_CLASS:
            heard = _across(numbers.over(odds[up], sent[v]), known[up], chosen, coupling * weight[v])
            odds[v], reached[v] = numbers.times(odds[v], heard), reached[up]
            mantissas[v], exponents[v] = numbers.over(odds[v], numbers.total(odds[v], numbers.ONE))


@helper
def _across(odds: numbers.Odds, label: int, chosen: int, strength: float) -> numbers.Odds:
    """What a vertex with these odds, or with this label, says about the far end of a link."""
    disagree = numbers.decay(strength)
    if label == NO_CLASS:
        return numbers.over(
            numbers.total(odds, disagree), numbers.total(numbers.times(odds, disagree), numbers.ONE)
        )
    return numbers.over(numbers.ONE, disagree) if label == chosen else disagree
