"""SCCCC: a covering of edges by circuits that share few edges. O(m log m).

Cesa-Bianchi, Gentile, Vitale and Zappella, "A correlation clustering approach to link
classification in signed networks", COLT 2012.
"""

import numpy as np

from sapflow.compiled import Array, allocating_kernel
from sapflow.offline.selection.network import arcs_of
from sapflow.offline.selection.rooted import RootedForest


class Covering:
    """Which of `edges` to ask about, and a circuit of asked edges for each of the others.

    A breadth-first forest is asked, and cut into subtrees that each have `theta` edges or more to
    the rest. Those edges are bundled into sheaves of `sheaf`, and one in each is asked: the middle
    one, or a random one given `rng`. With `theta` infinite, the forest is all that is asked.

    An edge in a sheaf is predicted by way of its `proxy`, the sheaf's asked edge. Every other
    predicted edge has proxy -1, and its circuit is its path in the forest.
    """

    def __init__(
        self, edges: Array, sheaf: int, theta: float, rng: np.random.Generator | None = None
    ) -> None:
        self.forest = forest = RootedForest(int(edges.max()) + 1, edges)
        non_tree = forest.non_tree_edges()
        place, first = forest.postorder()
        subtree = _subtrees(forest, forest.edges[non_tree], place, first, theta)

        # Each edge's near end is the one whose subtree is removed first.
        ends = forest.edges.copy()
        turned = subtree[ends[:, 0]] > subtree[ends[:, 1]]
        ends[turned] = ends[turned, ::-1]
        near, far = ends[non_tree].T
        leaving = np.flatnonzero(subtree[near] != subtree[far])
        leaving = leaving[np.lexsort((place[near[leaving]], place[far[leaving]], subtree[near[leaving]]))]
        self.proxy = np.full(len(edges), -1)
        self.proxy[non_tree[leaving]] = non_tree[leaving][_proxies(subtree[near[leaving]], sheaf, rng)]
        self.asked = self.proxy == np.arange(len(edges))
        self.asked[forest.tree_edges] = True
        self._ends = ends

    def _paths(self) -> tuple[Array, Array, Array]:
        """The edges predicted through the forest, those through a proxy, and the latter's proxies."""
        bundled = np.flatnonzero(~self.asked & (self.proxy >= 0))
        return np.flatnonzero(~self.asked & (self.proxy < 0)), bundled, self.proxy[bundled]

    def circuit_sums(self, marks: Array) -> Array:
        """For each predicted edge, how many of the asked edges in its circuit are marked."""
        forest, ends = self.forest, self._ends
        heights = forest.path_sums(marks)

        def between(a: Array, b: Array) -> Array:
            return heights[a] + heights[b] - 2 * heights[forest.common_ancestors(np.column_stack([a, b]))]

        direct, bundled, proxies = self._paths()
        sums = np.zeros(len(ends), np.int64)
        sums[direct] = between(*ends[direct].T)
        sums[bundled] = marks[proxies] + sum(between(ends[bundled, i], ends[proxies, i]) for i in (0, 1))
        return sums

    def loads(self) -> Array:
        """How many circuits pass through each edge. A predicted edge lies on its own alone."""
        direct, bundled, proxies = self._paths()
        detours = np.column_stack([self._ends[bundled].ravel(), self._ends[proxies].ravel()])
        through_forest = self.forest.crossings(np.concatenate([self._ends[direct], detours]))
        return through_forest + np.bincount(proxies, minlength=len(self.asked)) + ~self.asked


def _proxies(owners: Array, sheaf: int, rng: np.random.Generator | None) -> Array:
    """Cut each run of equal `owners` into sheaves, the last with the remainder; pick one of each."""
    _, starts, counts = np.unique(owners, return_index=True, return_counts=True)
    offsets = np.arange(len(owners)) - np.repeat(starts, counts)
    room = np.repeat(counts, counts) - offsets
    heads = np.flatnonzero((offsets == 0) | ((offsets % sheaf == 0) & (room >= sheaf)))
    sizes = np.diff(heads, append=len(owners))
    return np.repeat(heads + (sizes // 2 if rng is None else rng.integers(sizes)), sizes)


def _subtrees(forest: RootedForest, non_tree: Array, place: Array, first: Array, theta: float) -> Array:
    """Number each vertex's subtree, in the order of their removal."""
    order = np.argsort(place)
    ancestors = place[forest.common_ancestors(non_tree)]
    links = arcs_of(len(place), place[non_tree], ancestors)
    leaving = np.diff(links[0]) - 2 * np.bincount(ancestors, minlength=len(place))
    return _remove_subtrees(place[forest.parent[order]], first[order], links, leaving, float(theta))[place]


@allocating_kernel
def _remove_subtrees(
    parent: Array, first: Array, links: tuple[Array, Array, Array], leaving: Array, theta: float
) -> Array:
    """Vertices are numbered in post-order here.

    `leaving` holds +1 at each end of a non-tree edge and -2 at their common ancestor, so that its sum
    over a subtree counts the edges that leave it. Each vertex passes that sum to its parent.
    """
    starts, heads, ancestors = links
    subtree, waiting = np.full(len(parent), -1), np.full(len(parent), -1)
    removed = height = 0
    for top in range(len(parent)):
        waiting[height] = top
        height += 1
        if leaving[top] < theta and parent[top] != top:
            leaving[parent[top]] += leaving[top]
            continue
        while height and waiting[height - 1] >= first[top]:
            height -= 1
            v = waiting[height]
            subtree[v] = removed
            for arc in range(starts[v], starts[v + 1]):
                other, ancestor = heads[arc], ancestors[arc]
                if subtree[other] < 0 and ancestor > top:
                    leaving[ancestor] += 2
                    leaving[other if other > top else ancestor] -= 1  # a finished vertex has passed it up
        removed += 1
    return subtree
