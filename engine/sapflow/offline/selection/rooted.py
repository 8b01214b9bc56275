"""A rooted spanning forest of fixed edges, with sums along its paths in linear time."""

import numpy as np

from sapflow.compiled import Array, allocating_kernel
from sapflow.offline.selection.network import arcs_of


class RootedForest:
    """The breadth-first forest of `edges`, grown from the lowest-numbered vertex of each component.

    `parent_edge` is -1 at a root, which is its own `parent`. `order` puts parents before children.
    """

    def __init__(self, size: int, edges: Array) -> None:
        self.edges = edges
        self.order, self.parent, self.parent_edge = _search(*arcs_of(size, edges, np.arange(len(edges))))
        self.children = np.flatnonzero(self.parent_edge >= 0)
        self.tree_edges = self.parent_edge[self.children]

    def non_tree_edges(self) -> Array:
        """The edges outside the forest."""
        return np.delete(np.arange(len(self.edges)), self.tree_edges)

    def subtree_sums(self, values: Array) -> Array:
        return _sum_up(self.order, self.parent, values.astype(np.float64))

    def path_sums(self, values: Array) -> Array:
        """For each vertex, the sum of the edges' values on its way to the root."""
        steps = np.zeros(len(self.parent))
        steps[self.children] = values[self.tree_edges]
        return _sum_down(self.order, self.parent, steps)

    def postorder(self) -> tuple[Array, Array]:
        """Each vertex's place in a depth-first order, children first, and its subtree's first place."""
        sizes = self.subtree_sums(np.ones(len(self.parent))).astype(np.int64)
        firsts = _first_places(self.order, self.parent, sizes)
        return firsts + sizes - 1, firsts

    def common_ancestors(self, pairs: Array) -> Array:
        """Where the two ways to the root meet, in O(log n) a pair."""
        return _common_ancestors(self.order, self.parent, np.ascontiguousarray(pairs))

    def crossings(self, pairs: Array) -> Array:
        """For each edge, how many of the paths between these pairs use it."""
        size = len(self.parent)
        ends = np.bincount(pairs.ravel(), minlength=size)
        leaving = self.subtree_sums(ends - 2 * np.bincount(self.common_ancestors(pairs), minlength=size))
        counts = np.zeros(len(self.edges), np.int64)
        counts[self.tree_edges] = leaving[self.children]
        return counts


@allocating_kernel
def _search(starts: Array, heads: Array, edges: Array) -> tuple[Array, Array, Array]:
    size = len(starts) - 1
    order, parent, parent_edge = np.full(size, -1), np.full(size, -1), np.full(size, -1)
    visited = queued = 0
    for root in range(size):
        if parent[root] < 0:
            parent[root] = order[queued] = root
            queued += 1
        while visited < queued:
            v = order[visited]
            visited += 1
            for arc in range(starts[v], starts[v + 1]):
                child = heads[arc]
                if parent[child] < 0:
                    parent[child], parent_edge[child], order[queued] = v, edges[arc], child
                    queued += 1
    return order, parent, parent_edge


@allocating_kernel
def _sum_up(order: Array, parent: Array, sums: Array) -> Array:
    for v in order[::-1]:
        if parent[v] != v:
            sums[parent[v]] += sums[v]
    return sums


@allocating_kernel
def _sum_down(order: Array, parent: Array, sums: Array) -> Array:
    for v in order:
        if parent[v] != v:
            sums[v] += sums[parent[v]]
    return sums


@allocating_kernel
def _first_places(order: Array, parent: Array, sizes: Array) -> Array:
    firsts, free = np.full(len(order), 0), np.full(len(order), 0)
    placed = 0
    for v in order:
        if parent[v] == v:
            firsts[v] = placed
            placed += sizes[v]
        else:
            firsts[v] = free[parent[v]]
            free[parent[v]] += sizes[v]
        free[v] = firsts[v]
    return firsts


@allocating_kernel
def _common_ancestors(order: Array, parent: Array, pairs: Array) -> Array:
    """Each vertex has one jump upwards, of a skew-binary length that depends on its depth alone."""
    depth, jump = np.full(len(order), 0), parent.copy()
    for v in order:
        up = parent[v]
        if up != v:
            depth[v] = depth[up] + 1
            if depth[up] - depth[jump[up]] == depth[jump[up]] - depth[jump[jump[up]]]:
                jump[v] = jump[jump[up]]
    found = np.full(len(pairs), 0)
    for i in range(len(pairs)):
        a, b = pairs[i, 0], pairs[i, 1]
        if depth[a] < depth[b]:
            a, b = b, a
        while depth[a] > depth[b]:
            a = jump[a] if depth[jump[a]] >= depth[b] else parent[a]
        while a != b:
            a, b = (jump[a], jump[b]) if jump[a] != jump[b] else (parent[a], parent[b])
        found[i] = a
    return found
