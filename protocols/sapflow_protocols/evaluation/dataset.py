"""What is evaluated: a graph, and labelled vertices or signed pairs, all as arrays of indices."""

import functools
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from sapflow.compiled import Array
from sapflow.events import Describe
from sapflow.events.values import Label, Name
from sapflow.graph.names import hashes_of

NO_CLASS = -1


@dataclass(frozen=True)
class Topology:
    """Each link once, and none from a vertex to itself."""

    names: list[Name]
    sources: Array
    targets: Array
    weights: Array

    @property
    def size(self) -> int:
        return len(self.names)

    @functools.cached_property
    def adjacency(self) -> sparse.csr_array:
        half = sparse.csr_array((self.weights, (self.sources, self.targets)), shape=(self.size, self.size))
        return (half + half.T).tocsr()

    @functools.cached_property
    def components(self) -> Array:
        return csgraph.connected_components(self.adjacency, directed=False)[1]

    @functools.cached_property
    def name_hashes(self) -> Array:
        return np.frombuffer(bytearray(hashes_of(map(str, self.names))), "<u8")

    def keeping(self, links: Array) -> "Topology":
        """The same vertices with only these links, given as indices or as a mask."""
        return Topology(self.names, self.sources[links], self.targets[links], self.weights[links])

    def links(self) -> list[tuple[Name, Name, float]]:
        rows = zip(self.sources.tolist(), self.targets.tolist(), self.weights.tolist(), strict=True)
        return [(self.names[a], self.names[b], weight) for a, b, weight in rows]


@dataclass(frozen=True)
class Dataset:
    """The examples in their file's order: `targets[i]` has the class `classes[labels[i]]`.

    Targets are vertices, of shape (q,), or for signs pairs, of shape (q, 2) with classes -1 and 1.
    """

    network: Topology
    targets: Array
    labels: Array
    classes: list[Label]
    times: Array | None = None
    features: tuple[Describe, ...] = ()

    @property
    def signed(self) -> bool:
        return self.targets.ndim == 2


def labelling(size: int, vertices: Array, labels: Array) -> Array:
    """The class of every vertex, or NO_CLASS."""
    full = np.full(size, NO_CLASS)
    full[vertices] = labels
    return full
