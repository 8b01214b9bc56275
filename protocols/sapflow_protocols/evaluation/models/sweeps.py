"""Shazoo's votes and the marginals at every vertex of a forest, by one sweep up and one down.

Each costs O(n) a class. Every tree with a label must be rooted at a labelled vertex. Columns
follow `classes`, the classes that some vertex carries, each taken against the rest.
"""

import math

import numpy as np

from sapflow.compiled import Array, allocating_kernel, helper
from sapflow_protocols.evaluation.dataset import NO_CLASS
from sapflow_protocols.evaluation.forests import ROOT, Rooted
from sapflow_protocols.evaluation.predictor import normalised

_NOWHERE = -1


def shazoo_votes(tree: Rooted, known: Array, classes: Array) -> Array:
    near, far, tied = _connection_nodes(*tree, known)
    verdicts = np.zeros((len(known), len(classes)))
    for column, chosen in enumerate(classes):
        signs = np.append(_cut_signs(*tree, known, chosen), 0)
        verdicts[:, column] = np.where(tied | (signs[near] == 0), signs[near] + signs[far], signs[near])
    positive = verdicts > 0
    votes = np.where(positive.any(axis=1, keepdims=True), positive, verdicts == 0)
    return normalised(votes * (near != _NOWHERE)[:, None])


def marginals(tree: Rooted, known: Array, classes: Array, coupling: float) -> Array:
    odds = np.column_stack([_log_odds(*tree, known, chosen, coupling) for chosen in classes])
    logs = -np.logaddexp(0, -np.nan_to_num(odds))
    return normalised(np.exp(logs - logs.max(axis=1, keepdims=True)) * ~np.isnan(odds))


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
            tied[v] = abs(to_above[v] - to_below[v]) <= 1e-10 * to_above[v]
        elif up != ROOT:
            near[v], far[v], tied[v] = near[up], far[up], tied[up]
    return near, far, tied


@allocating_kernel
def _cut_signs(order: Array, parent: Array, weight: Array, known: Array, chosen: int) -> Array:
    """The sign of Δ. A subtree sends its parent its own Δ, clamped to the weight of their link."""
    delta, sent = np.zeros(len(order)), np.zeros(len(order))
    for v in order[::-1]:
        if known[v] != NO_CLASS:
            delta[v] = np.inf if known[v] == chosen else -np.inf
        if parent[v] != ROOT:
            sent[v] = min(max(delta[v], -weight[v]), weight[v])
            delta[parent[v]] += sent[v]
    for v in order:
        if parent[v] != ROOT:
            delta[v] += min(max(delta[parent[v]] - sent[v], -weight[v]), weight[v])
    return np.sign(delta)


@allocating_kernel
def _log_odds(
    order: Array, parent: Array, weight: Array, known: Array, chosen: int, coupling: float
) -> Array:
    """Of the chosen class at each vertex; NaN where no label reaches."""
    odds, sent = np.zeros(len(order)), np.zeros(len(order))
    for v in order[::-1]:
        if known[v] != NO_CLASS:
            odds[v] = np.inf if known[v] == chosen else -np.inf
        if parent[v] != ROOT:
            sent[v] = _across(odds[v], coupling * weight[v])
            odds[parent[v]] += sent[v]
    for v in order:
        if parent[v] != ROOT:
            odds[v] += _across(odds[parent[v]] - sent[v], coupling * weight[v])
        elif known[v] == NO_CLASS:
            odds[v] = np.nan
    return odds


@helper
def _across(odds: float, strength: float) -> float:
    """What log odds at one end of a link say about the other end: a softened clamp."""
    if odds == 0 or math.isnan(odds):
        return odds
    size = abs(odds)
    softening = math.log1p(math.exp(-size - strength)) - math.log1p(math.exp(-abs(size - strength)))
    return math.copysign(min(size, strength) + softening, odds)
