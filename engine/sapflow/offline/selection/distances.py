"""Ways to find the vertex that is farthest, in p-resistance, from a growing set of centres.

Every distance here is a logarithm. Each way takes a `start` of infinity for the vertices that may be
chosen and minus infinity for the rest. `farthest` needs a centre wherever one may be chosen.
"""

import heapq
import math
from typing import Protocol

import numpy as np
from scipy.spatial.distance import cdist

from sapflow.compiled import Array, allocating_kernel, kernel
from sapflow.offline.laplacian import BLOCK, LaplacianSolver
from sapflow.offline.selection.energy import upper_bound
from sapflow.offline.selection.network import Network, arcs_of
from sapflow.offline.selection.resistance import log_resistance
from sapflow.offline.selection.star_mesh import StarMesh

DIMENSIONS = 4 * BLOCK
SHORTLIST = 3
_SOLVE_TOLERANCE = 1e-2  # far below the projection's own error, which is about √(2 / DIMENSIONS)
_CHUNK = 2**22  # numbers in a temporary matrix


class Distances(Protocol):
    method: str

    def add(self, centres: Array) -> None: ...

    def farthest(self) -> tuple[int, float]: ...


def _greatest(distances: Array) -> tuple[int, float]:
    """Ties, rounding apart, go to the first name."""
    top = float(distances.max())
    return int(np.argmax(distances >= top - 1e-12)), top


class Table:
    """Exact for p = 2, from all pairs' effective resistances."""

    method = "exact"

    def __init__(self, network: Network, start: Array) -> None:
        self._table = StarMesh(network.size, network.edges).resistances(network.weights)
        self._table[network.components[:, None] != network.components] = np.inf
        self._distances = start.copy()

    def add(self, centres: Array) -> None:
        with np.errstate(divide="ignore"):
            self._distances = np.minimum(self._distances, np.log(self._table[centres].min(axis=0)))

    def farthest(self) -> tuple[int, float]:
        return _greatest(self._distances)


class Certified:
    """Exact for any p. A pair is solved only while its vertex's upper bound is the greatest."""

    method = "exact"

    def __init__(self, network: Network, start: Array, p: float) -> None:
        self._network, self._p = network, p
        self._paths = _Paths(network, p)
        self._bounds = start.copy()
        self._unsolved: list[list[int]] = [[] for _ in range(network.size)]

    def add(self, centres: Array) -> None:
        self._paths.add(centres)
        self._bounds = np.minimum(self._bounds, self._paths.bounds)
        components = self._network.components
        for centre in centres.tolist():
            for v in np.flatnonzero(components == components[centre]):
                self._unsolved[v].append(centre)

    def farthest(self) -> tuple[int, float]:
        while True:
            v, distance = _greatest(self._bounds)
            unsolved, likeliest = self._unsolved[v], self._paths.nearest[v]
            if not unsolved or distance == -math.inf:
                return v, distance
            centre = unsolved.pop(unsolved.index(likeliest) if likeliest in unsolved else 0)
            self._bounds[v] = log_resistance(self._network, v, centre, self._p, cap=self._bounds[v])


class Projected:
    """For p = 2: points whose squared distances estimate the effective resistances.

    Spielman and Srivastava, "Graph sparsification by effective resistances", 2008.
    """

    method = f"effective resistances from a random projection to {DIMENSIONS} dimensions"

    def __init__(self, network: Network, start: Array, rng: np.random.Generator) -> None:
        self.solver = LaplacianSolver(network.adjacency)
        self.distances = start.copy()
        self.nearest = np.full(network.size, -1)

        # Rows are in the order of components, so that each component is one slice.
        self._vertices = np.argsort(network.components, kind="stable")
        self._components = network.components
        self._starts = np.concatenate([[0], np.cumsum(np.bincount(network.components))])
        self._points = np.empty((network.size, DIMENSIONS))
        ends = np.sort(network.edges, axis=1)  # so that an edge's direction changes nothing
        amounts = np.sqrt(network.weights / DIMENSIONS)
        for first in range(0, DIMENSIONS, BLOCK):
            signs = rng.integers(0, 2**BLOCK, len(network.edges))
            currents = np.zeros((network.size, BLOCK))
            _push(currents, ends, amounts, signs)
            self._points[:, first : first + BLOCK] = self.solver.solve(currents, _SOLVE_TOLERANCE)[
                self._vertices
            ]

    def add(self, centres: Array) -> None:
        centres = centres[np.argsort(self._components[centres], kind="stable")]
        components, firsts = np.unique(self._components[centres], return_index=True)
        for component, group in zip(components, np.split(centres, firsts[1:]), strict=True):
            rows = slice(self._starts[component], self._starts[component + 1])
            vertices, points = self._vertices[rows], self._points[rows]
            which, squares = _nearest(points, points[np.searchsorted(vertices, group)])
            distances = np.log(np.maximum(squares, np.finfo(float).tiny))
            nearer = distances < self.distances[vertices]
            self.distances[vertices[nearer]] = distances[nearer]
            self.nearest[vertices[nearer]] = group[which[nearer]]
        self.distances[centres] = -np.inf

    def farthest(self) -> tuple[int, float]:
        return _greatest(self.distances)


class Shortlisted:
    """For other p: upper bounds, exact on trees, for the few likeliest vertices of each round.

    A pair's bound is the better of two unit flows: its best single path, and its electrical flow,
    which is the approximation of Saito and Herbster (ICML 2023). The shortlist holds the vertices
    with the greatest bounds so far, and those farthest at p = 2.
    """

    method = "upper bounds from paths and electrical flows, on a shortlist in each round"

    def __init__(self, network: Network, start: Array, p: float, rng: np.random.Generator) -> None:
        self._network, self._p = network, p
        self._paths, self._projected = _Paths(network, p), Projected(network, start, rng)
        self._bounds = start.copy()
        self._solved: set[tuple[int, int]] = set()

    def add(self, centres: Array) -> None:
        self._paths.add(centres)
        self._projected.add(centres)
        self._bounds = np.minimum(self._bounds, self._paths.bounds)

    def farthest(self) -> tuple[int, float]:
        rankings = self._bounds, self._projected.distances
        shortlist = np.unique([np.argsort(-ranking, kind="stable")[:SHORTLIST] for ranking in rankings])
        pairs = {
            (v, int(nearest[v]))
            for v in shortlist.tolist()
            for nearest in (self._paths.nearest, self._projected.nearest)
        }
        self._tighten(sorted((v, c) for v, c in pairs - self._solved if self._bounds[v] > -math.inf))
        self._solved |= pairs
        best, distance = _greatest(self._bounds[shortlist])
        return int(shortlist[best]), distance

    def _tighten(self, pairs: list[tuple[int, int]]) -> None:
        network = self._network
        currents = np.zeros((network.size, len(pairs)))
        for column, (v, centre) in enumerate(pairs):
            currents[[v, centre], column] = 1.0, -1.0
        logs = np.log(network.weights)
        for (v, _), potential in zip(pairs, self._projected.solver.solve(currents, 1e-6).T, strict=True):
            flows = network.weights * (potential[network.edges[:, 0]] - potential[network.edges[:, 1]])
            self._bounds[v] = min(self._bounds[v], upper_bound(flows, logs, self._p))


class _Paths:
    """Each vertex's best single path to a centre: by the series law, an upper bound."""

    def __init__(self, network: Network, p: float) -> None:
        self._links = arcs_of(network.size, network.edges, -np.log(network.weights))
        self._p = p
        self.bounds = np.full(network.size, np.inf)
        self.nearest = np.full(network.size, -1)

    def add(self, centres: Array) -> None:
        _relax(self._links, self.bounds, self.nearest, np.sort(centres), self._p - 1.0)


def _nearest(points: Array, centres: Array) -> tuple[Array, Array]:
    """Each point's nearest centre, and the squared distance."""
    if len(centres) == 1:
        return np.zeros(len(points), np.int64), cdist(centres, points, "sqeuclidean")[0]
    halves, step = (centres**2).sum(axis=1) / 2, 1 + _CHUNK // max(len(centres), DIMENSIONS)
    chunks = [points[start : start + step] for start in range(0, len(points), step)]
    which = [(halves - chunk @ centres.T).argmin(axis=1) for chunk in chunks]
    squares = [((chunk - centres[i]) ** 2).sum(axis=1) for chunk, i in zip(chunks, which, strict=True)]
    return np.concatenate(which), np.concatenate(squares)


@kernel
def _push(currents: Array, edges: Array, amounts: Array, signs: Array) -> None:
    """In each column every edge pushes its amount one way or the other, by one bit of `signs`."""
    for e in range(len(edges)):
        for column in range(BLOCK):
            amount = amounts[e] * (2 * ((signs[e] >> column) & 1) - 1)
            currents[edges[e, 0], column] += amount
            currents[edges[e, 1], column] -= amount


@allocating_kernel
def _relax(
    links: tuple[Array, Array, Array], bounds: Array, nearest: Array, centres: Array, temperature: float
) -> None:
    """Dijkstra's search, in which the logarithms of resistances in series add by a soft maximum."""
    starts, heads, resistances = links
    queue = [(-math.inf, centre) for centre in centres]
    for centre in centres:
        bounds[centre], nearest[centre] = -math.inf, centre
    while queue:
        distance, v = heapq.heappop(queue)
        if distance > bounds[v]:
            continue
        for arc in range(starts[v], starts[v + 1]):
            other, total = heads[arc], max(distance, resistances[arc])
            if temperature > 0:
                total += temperature * math.log1p(math.exp(-abs(distance - resistances[arc]) / temperature))
            if total < bounds[other]:
                bounds[other], nearest[other] = total, nearest[v]
                heapq.heappush(queue, (total, other))
