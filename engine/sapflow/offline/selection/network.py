"""The fixed, undirected graph that selection works on."""

import math
from collections.abc import Hashable, Sequence
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse import csgraph

from sapflow.compiled import Array
from sapflow.events.errors import brief
from sapflow.events.values import plain

_LEAST_WEIGHT, _GREATEST_WEIGHT = 1e-290, 1e290  # so that sums and reciprocals stay finite


class Network:
    """Named vertices, and (m, 2) `edges` between them with positive `weights`.

    Vertices are numbered in the order of their names, and edges in the order of their ends, so
    that no choice depends on the order of a file. Self-links are dropped. Of the edges that join
    one pair the last stands, in its own direction; `origins` has each edge's place in the input.
    """

    def __init__(self, names: Sequence[Hashable], edges: ArrayLike, weights: ArrayLike | None = None) -> None:
        texts = [str(name) for name in names]
        order = sorted(range(len(names)), key=texts.__getitem__)
        self.names: list[Any] = [names[v] for v in order]
        self.size = len(names)
        ends = ranks(np.array(order, np.int64))[np.asarray(edges, np.int64).reshape(-1, 2)]
        latest = np.flatnonzero(ends[:, 0] != ends[:, 1])[::-1]
        self.origins = latest[np.unique(pair_codes(ends[latest], self.size), return_index=True)[1]]
        self.edges = ends[self.origins]
        self.weights = (
            np.ones(len(self.edges)) if weights is None else np.asarray(weights, float)[self.origins]
        )

    @classmethod
    def of(cls, graph: Any, weighted: bool = True) -> "Network":
        """From a networkx graph. Parallel edges add their conductances, and weight 0 is no edge."""
        if isinstance(graph, cls):
            return graph
        if not hasattr(graph, "is_multigraph"):
            raise TypeError(f"graph must be a networkx graph, not {type(graph).__name__}")
        index = {name: v for v, name in enumerate(graph)}
        totals: dict[tuple[int, int], float] = {}
        for a, b, given in graph.edges(data="weight", default=1.0):
            if weight := _conductance(a, b, given) if weighted else 1.0:
                pair = index[a], index[b]
                totals[pair] = totals.get(pair, 0.0) + weight
        return cls(list(index), list(totals), list(totals.values()))

    def find(self, name: Any) -> int:
        """The vertex's number. As in the engine, 7 finds "7"."""
        if (v := self.get(name)) is None:
            some = ", ".join(map(brief, self.names[:3])) + (", ..." if self.size > 3 else "")
            raise ValueError(f"vertex {brief(name)} is not one of the graph's {self.size} vertices ({some})")
        return v

    def get(self, name: Any) -> int | None:
        if not isinstance(name, Hashable):
            return None
        if name in self._index:
            return self._index[name]
        return self._index_of_text.get(str(name))

    def pairs(self, edges: Array) -> list[tuple[Any, Any]]:
        """The names at the two ends of each of these edges."""
        return [(self.names[a], self.names[b]) for a, b in self.edges[edges].tolist()]

    @cached_property
    def _index(self) -> dict[Hashable, int]:
        return {name: v for v, name in enumerate(self.names)}

    @cached_property
    def _index_of_text(self) -> dict[str, int]:
        return {str(name): v for v, name in enumerate(self.names)}

    @cached_property
    def adjacency(self) -> sparse.csr_matrix:
        return adjacency_of(self.size, self.edges, self.weights)

    @cached_property
    def degrees(self) -> Array:
        """Each vertex's total weight."""
        return np.bincount(self.edges.ravel(), np.repeat(self.weights, 2), self.size).astype(float)

    @cached_property
    def components(self) -> Array:
        return components_of(self.size, self.edges)


def adjacency_of(size: int, edges: Array, weights: Array) -> sparse.csr_matrix:
    """The symmetric matrix, in which parallel edges add up."""
    both = np.concatenate([edges, edges[:, ::-1]])
    return sparse.csr_matrix((np.tile(weights, 2), tuple(both.T)), shape=(size, size))


def arcs_of(size: int, edges: Array, values: Array) -> tuple[Array, Array, Array]:
    """For kernels: where each vertex's arcs start, their far ends in order, and their edges' values."""
    links = adjacency_of(size, edges, values)
    return links.indptr.astype(np.int64), links.indices.astype(np.int64), links.data


def components_of(size: int, edges: Array) -> Array:
    """Each vertex's component, numbered from 0."""
    half = sparse.csr_matrix((np.ones(len(edges)), tuple(edges.T)), shape=(size, size))
    return csgraph.connected_components(half, directed=False)[1].astype(np.int64)


def pair_codes(edges: Array, size: int) -> Array:
    """One number for each unordered pair."""
    return np.minimum(*edges.T) * size + np.maximum(*edges.T)


def ranks(order: Array) -> Array:
    """The inverse of a permutation."""
    inverse = np.empty(len(order), np.int64)
    inverse[order] = np.arange(len(order))
    return inverse


def as_number(value: Any) -> float:
    """A real number as a float, and anything else as NaN, which fails every check of a range."""
    value = plain(value)
    if isinstance(value, bool) or not isinstance(value, Real):
        return math.nan
    try:
        return float(value)
    except OverflowError:
        return math.inf


def checked_count(count: Any, name: str, network: Network, labelled: int) -> int:
    """How many vertices to choose, if that many are left."""
    left = network.size - labelled
    if not left:
        raise ValueError("every vertex is labelled already" if labelled else "the graph has no vertices")
    if isinstance(count, bool) or not isinstance(count, Integral) or not 1 <= int(count) <= left:
        kind = "unlabelled vertices" if labelled else "vertices"
        raise ValueError(
            f"{name} must be an integer from 1 to {left}, the number of {kind}, not {brief(count)}"
        )
    return int(count)


def generator(seed: Any) -> np.random.Generator:
    """Random numbers from any seed that the engine takes."""
    if isinstance(seed, bool) or not isinstance(seed, Integral):
        raise ValueError(f"seed must be an integer, not {brief(seed)}")
    return np.random.default_rng(int(seed) % 2**64)


def _conductance(a: Hashable, b: Hashable, given: Any) -> float:
    weight = given if type(given) is float else as_number(given)
    if not 0 <= weight <= _GREATEST_WEIGHT:
        raise ValueError(
            f"the weight of edge ({brief(a)}, {brief(b)}) must be a number "
            f"from 0 to {_GREATEST_WEIGHT:g}, not {brief(given)}"
        )
    return max(weight, _LEAST_WEIGHT) if weight else 0.0
