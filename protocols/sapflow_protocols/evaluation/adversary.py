"""The adversary of the lower bound (Vitale, Cesa-Bianchi, Gentile and Zappella, NIPS 2011)."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csgraph

from sapflow.compiled import Array
from sapflow_protocols.evaluation.dataset import Topology

_ROUNDING = 1e-12


class Attack(NamedTuple):
    """A class, 0 or 1, for every vertex, and their order. The first `coins` are fair coin flips."""

    labels: Array
    order: Array
    coins: int


def xi(weights: Array, budget: float) -> int:
    """ξ: how many of the lightest links fit in a cut of this weight."""
    return int(np.searchsorted(np.sort(weights).cumsum(), budget * (1 + _ROUNDING), side="right"))


def attack(forest: Topology, budget: float, rng: np.random.Generator) -> Attack:
    """Cut the ξ lightest links and label each piece by a coin. The order never sees the coins."""
    cut = np.zeros(len(forest.weights), bool)
    cut[np.lexsort((rng.random(len(cut)), forest.weights))[: xi(forest.weights, budget)]] = True
    pieces = forest.keeping(~cut).components
    coins = rng.integers(0, 2, pieces.max() + 1)
    return Attack(coins[pieces], hostile_order(forest, cut, rng), len(coins))


def hostile_order(network: Topology, cut: Array, rng: np.random.Generator) -> Array:
    """All vertices, in an order that misleads a learner who trusts what is near.

    First comes one vertex in each piece that the cut leaves, as far from the cut as can be. Then
    the end of each cut link on its shallower side. Then vertices that close in on the cut from
    the other side, each at half the last one's distance, and so nearer the wrong label.
    """
    inside, n = network.keeping(~cut), network.size
    a, b = network.sources[cut], network.targets[cut]
    gap = np.full(n, np.inf)  # the resistance across a vertex's shortest cut link
    np.minimum.at(gap, np.concatenate([a, b]), np.tile(1 / network.weights[cut], 2))
    depth, border = _nearest(inside, np.flatnonzero(np.isfinite(gap)))
    shuffled = rng.permutation(n)
    deepest = _first_of_each(shuffled[np.argsort(-depth[shuffled], kind="stable")], inside.components)

    reached = shuffled[np.isfinite(depth[shuffled])]
    reach = np.zeros(n)
    np.maximum.at(reach, border[reached], depth[reached])
    decoys = np.where(reach[a] <= reach[b], a, b)

    level = np.zeros(n, np.int64)
    level[reached] = np.log2(depth[reached] / gap[border[reached]] + 2)
    steps = _first_of_each(reached[np.argsort(depth[reached], kind="stable")], level * n + border)
    steps = steps[np.argsort(-level[steps], kind="stable")]

    order = np.concatenate([rng.permutation(deepest), rng.permutation(decoys), steps, shuffled])
    return order[np.sort(np.unique(order, return_index=True)[1])]


def _nearest(network: Topology, starts: Array) -> tuple[Array, Array]:
    """Each vertex's resistance distance from the nearest of `starts`, and which that is."""
    if not len(starts):
        return np.full(network.size, np.inf), np.zeros(network.size, np.int64)
    lengths = network.adjacency.copy()
    lengths.data = 1 / lengths.data
    distance, _, source = csgraph.dijkstra(lengths, indices=starts, min_only=True, return_predecessors=True)
    return distance, source.astype(np.int64)


def _first_of_each(vertices: Array, groups: Array) -> Array:
    return vertices[np.unique(groups[vertices], return_index=True)[1]]
