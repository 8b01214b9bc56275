"""k centres in p-resistance, farthest first: within 2^(p-1) of the least radius (Herbster, 2010)."""

import math
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np

from sapflow.compiled import Array
from sapflow.events.values import NetworkxGraph
from sapflow.offline.selection.distances import Certified, Distances, Projected, Shortlisted, Table
from sapflow.offline.selection.network import Network, checked_count, generator
from sapflow.offline.selection.resistance import checked_p

TABLE_VERTICES = 1000
CERTIFIED_SIZE = 200_000  # vertices × edges

Progress = Callable[[float, float | None], None]


class Vertices(list[Any]):
    """Chosen vertices in order, and how they were found.

    For centres, `radius` is the greatest p-resistance from a vertex to its nearest centre (infinite
    if a component has none), and `approximate` says whether the resistances were estimates.
    `note` says why, if `strategy` is not the one that was asked for.
    """

    strategy: str
    method: str | None = None
    approximate: bool = False
    radius: float | None = None
    note: str | None = None


def k_centers(
    graph: NetworkxGraph | Network,
    k: int,
    p: float = 2,
    *,
    chosen: Iterable[Hashable] = (),
    exact: bool | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Vertices:
    """Choose k more centres, each the farthest from those before it and from `chosen`.

    Components with no centre are infinitely far, so they come first, the largest first. In each, the
    vertex whose links weigh most is chosen.

    Args:
        graph: A networkx graph whose `weight` is a conductance.
        k: How many to choose.
        p: Distances are p-resistances with this p.
        chosen: The centres so far.
        exact: Whether resistances are exact or estimated. By default they are exact on small graphs.
        seed: The seed of the estimates.
        progress: Is called with the number chosen so far, and k.

    Example:
        >>> import networkx
        >>> k_centers(networkx.path_graph(5), 1, chosen=[0])
        [4]
    """
    p, rng = checked_p(p), generator(seed)
    network = Network.of(graph)
    given = np.unique([network.find(name) for name in chosen]).astype(np.int64)
    k = checked_count(k, "k", network, len(given))
    return farthest_first(network, k, p, given, np.ones(network.size, bool), rng, exact, progress)


def farthest_first(
    network: Network,
    k: int,
    p: float,
    given: Array,
    eligible: Array,
    rng: np.random.Generator,
    exact: bool | None = None,
    progress: Progress | None = None,
) -> Vertices:
    """`k_centers` on checked arguments, among the `eligible` vertices."""
    centres = _openers(network, given, eligible).tolist()
    result = Vertices()
    result.strategy, result.method, result.radius = "centres", "exact", math.inf
    if len(centres) <= k:
        distances = _distances(network, np.where(eligible, np.inf, -np.inf), p, exact, rng)
        distances.add(np.array([*given, *centres], np.int64))
        v, distance = distances.farthest()
        while len(centres) < k:
            centres.append(v)
            distances.add(np.array([v]))
            v, distance = distances.farthest()
            if progress:
                progress(len(centres), k)
        result.method, result.approximate = distances.method, distances.method != "exact"
        with np.errstate(over="ignore"):
            result.radius = float(np.exp(distance))
    result.extend(network.names[v] for v in centres[:k])
    return result


def _openers(network: Network, given: Array, eligible: Array) -> Array:
    """The vertex of most weight in each component that has no centre, largest component first."""
    components = network.components
    order = np.lexsort((-network.degrees, -np.bincount(components)[components]))
    order = order[eligible[order] & ~np.isin(components[order], components[given])]
    return order[np.sort(np.unique(components[order], return_index=True)[1])]


def _distances(
    network: Network, start: Array, p: float, exact: bool | None, rng: np.random.Generator
) -> Distances:
    if p == 2 and network.size <= TABLE_VERTICES and exact is not False:
        return Table(network, start)
    if exact is None:
        exact = network.size * len(network.edges) <= CERTIFIED_SIZE
    if exact:
        return Certified(network, start, p)
    return Projected(network, start, rng) if p == 2 else Shortlisted(network, start, p, rng)
