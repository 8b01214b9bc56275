"""Cuts and mistake bounds of one forest. `known` holds each vertex's class, or NO_CLASS.

The upper bounds hold in any order, if each label comes straight after its prediction.
"""

import math
from typing import NamedTuple

import numpy as np

from sapflow.compiled import Array, allocating_kernel
from sapflow_protocols.evaluation.adversary import xi
from sapflow_protocols.evaluation.dataset import NO_CLASS, Topology
from sapflow_protocols.evaluation.forests import ROOT, Rooted, find_leader
from sapflow_protocols.evaluation.models.line import SAME_DISTANCE, Line

_NEAR_TIES = 100 * SAME_DISTANCE  # a split vote may be a mistake although the right label is nearer


class Cut(NamedTuple):
    """The number and total weight of the links that join two different classes."""

    size: int
    weight: float


def cut(network: Topology, known: Array) -> Cut:
    a, b = known[network.sources], known[network.targets]
    crossing = (a != b) & (a != NO_CLASS) & (b != NO_CLASS)
    return Cut(int(crossing.sum()), float(network.weights[crossing].sum()))


def forest_cut(forest: Topology, known: Array) -> tuple[Cut, int]:
    """The cut once every vertex has a class, and ξ of its weight."""
    found = cut(forest, completed(forest.sources, forest.targets, forest.weights, known))
    return found, xi(forest.weights, found.weight)


def completed(sources: Array, targets: Array, weights: Array, known: Array) -> Array:
    """Spread the labels along the heaviest links first, so that the cut falls on light ones."""
    if (known != NO_CLASS).all():
        return known
    order = np.argsort(-weights, kind="stable")
    order = order[weights[order] > 0]
    return _spread(sources[order], targets[order], known.copy())


def wta_bound(line: Line, known: Array) -> float:
    """Each run of one class on the line costs 1, and ⌊log₂(1 + R w)⌋ at each cut end.

    R is the run's resistance and w the cut link's weight.
    """
    labels = completed(line.order[:-1], line.order[1:], line.weights, known)[line.order]
    breaks = (labels[:-1] != labels[1:]) | (line.weights == 0)
    run = np.concatenate([[0], breaks.cumsum()])
    resistance = np.bincount(run[1:], np.where(breaks, 0, line.gaps()), run[-1] + 1)
    ends = line.weights[breaks] * np.stack([resistance[:-1], resistance[1:]])
    runs = len(np.unique(run[labels != NO_CLASS]))
    return float(runs + np.floor(np.log2(1 + ends) + _NEAR_TIES).sum())


def dprop_bound(forest: Rooted, known: Array, coupling: float) -> float:
    """-log₂ P(labels): a mistake gave the truth at most ½, and the rounds' chances multiply to P.

    With more than two classes it is the sum over each class against the rest, where a tree's
    first label, which costs one bit in each, is counted once.
    """
    classes = np.unique(known[known != NO_CLASS])
    fields = [_surprise(*forest, known, c, coupling) for c in (classes if len(classes) > 2 else classes[:1])]
    return sum(bits for bits, _ in fields) + (fields[0][1] if fields else 0)


@allocating_kernel
def _surprise(
    order: Array, parent: Array, weight: Array, known: Array, chosen: int, coupling: float
) -> tuple[float, int]:
    """The bits in "is it the chosen class?" after each tree's first label, and how many trees have one."""
    inside, outside = np.zeros(len(order)), np.zeros(len(order))  # log P(labels below v | v's side)
    reached, total, trees = known != NO_CLASS, 0.0, 0
    for v in order[::-1]:
        if not reached[v]:
            continue
        a = inside[v] if known[v] in (NO_CLASS, chosen) else -np.inf
        b = outside[v] if known[v] != chosen else -np.inf
        if parent[v] == ROOT:
            total, trees = total + np.logaddexp(a, b), trees + 1
        else:
            strength = coupling * weight[v]
            agree = -math.log1p(math.exp(-strength))
            inside[parent[v]] += agree + np.logaddexp(a, b - strength)
            outside[parent[v]] += agree + np.logaddexp(b, a - strength)
            reached[parent[v]] = True
    return max(-total / math.log(2), 0.0), trees


@allocating_kernel
def _spread(sources: Array, targets: Array, labels: Array) -> Array:
    leader = np.arange(len(labels))
    for link in range(len(sources)):
        a, b = find_leader(leader, sources[link]), find_leader(leader, targets[link])
        if labels[a] == NO_CLASS:
            leader[a] = b
        elif labels[b] == NO_CLASS:
            leader[b] = a
    for v in range(len(labels)):
        labels[v] = labels[find_leader(leader, v)]
    return labels
