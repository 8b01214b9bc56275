"""A split of a signed graph into two camps that few edges violate.

The best split is NP-hard to find, but a mistake bound holds for any split, so a local search will
do. It finds a split with no violation whenever there is one.
"""

import math

import numpy as np

from sapflow.compiled import Array, kernel
from sapflow.offline.selection.network import Network, adjacency_of, arcs_of
from sapflow.offline.selection.rooted import RootedForest

_SMOOTHING_STEPS = 100
_TEMPERATURES = np.concatenate([np.linspace(1.0, 0.1, 30), np.zeros(3)])


def violations(network: Network, signs: Array, rng: np.random.Generator) -> int:
    """The edges, of sign ±1, that violate the best split found for each component."""
    signed = adjacency_of(network.size, network.edges, signs.astype(float))
    by_tree = 1 - 2 * (RootedForest(network.size, network.edges).path_sums(signs < 0) % 2)

    # A lazy walk over signed edges tends to the leading eigenvector, which sees through noise.
    smooth, degrees = by_tree + rng.normal(size=network.size), np.diff(signed.indptr).clip(1)
    for _ in range(_SMOOTHING_STEPS):
        smooth = (smooth + signed @ smooth / degrees) / 2

    def count(camps: Array) -> Array:
        a, b = network.edges.T
        return np.bincount(network.components[a], camps[a] * camps[b] != signs, network.size)

    links, counts = arcs_of(network.size, network.edges, signs), []
    for camps in (np.ones(network.size), by_tree, np.where(smooth < 0, -1.0, 1.0)):
        counts.append(count(camps))
        for temperature in _TEMPERATURES:
            _sweep(links, camps, rng.random(network.size), temperature)
        counts.append(count(camps))
    return int(np.min(counts, axis=0).sum())


@kernel
def _sweep(links: tuple[Array, Array, Array], camps: Array, draws: Array, temperature: float) -> None:
    """Move each vertex to the other camp if that mends edges, or at some temperature by chance."""
    starts, heads, signs = links
    for v in range(len(camps)):
        cost = 0.0
        for arc in range(starts[v], starts[v + 1]):
            cost += signs[arc] * camps[heads[arc]] * camps[v]
        if cost < -temperature * math.log(draws[v] / (1 - draws[v])):
            camps[v] = -camps[v]
