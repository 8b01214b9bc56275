"""Uncertainty sampling: the labels that would cover the most uncertainty. Linear in the number of vertices.

Short random walks start from every vertex, each carrying that vertex's uncertainty, which fades at every
step. A walk is informed by the first labelled vertex on it. A vertex scores the uncertainty that its label
would newly inform, times its own: a label that is already expected teaches little.
"""

import heapq

import numpy as np

from sapflow.compiled import Array, allocating_kernel
from sapflow.offline.selection.network import Network, arcs_of

STEPS = 10
FADING = 0.9
_WALKS = 2**18  # in all, unless that is outside `_WALKS_EACH`
_WALKS_EACH = 4, 64
_LEAST_AGREEMENT = 0.1
_LEAST_EXPECTED = 4  # agreements, and disagreements, before their rate is believed


class Walks:
    """The walks of one graph, which serve for any labels."""

    def __init__(self, network: Network, rng: np.random.Generator) -> None:
        self._size = network.size
        self._each = int(np.clip(_WALKS // max(network.size, 1), *_WALKS_EACH))
        links = arcs_of(network.size, network.edges, network.weights)
        self._walks = _walk(links, rng.random((network.size, self._each, STEPS), np.float32))
        visits = np.flatnonzero(self._walks.ravel() >= 0)
        visited = self._walks.ravel()[visits]
        self._visits = visits[np.argsort(visited, kind="stable")]
        self._starts = np.concatenate([[0], np.cumsum(np.bincount(visited, minlength=network.size))])

    def labels_ignore_links(self, labelled: Array, classes: Array) -> bool:
        """Whether the labels so far show that near vertices agree little more often than by chance.

        Coverage is then worth nothing, and going for hubs only gives the model a skewed sample.
        `classes` numbers the labels from 0. Agreement is Cohen's kappa between each labelled
        vertex and the labels that its walks meet, the early ones counting most.
        """
        class_of = np.full(self._size + 1, -1)
        class_of[labelled] = classes
        met = class_of[self._walks.reshape(self._size, self._each, -1)[labelled, :, 1:]]
        owners, _, steps = found = np.nonzero(met >= 0)
        shares = 0.5**steps / np.bincount(owners, 0.5**steps)[owners]
        judged = shares.sum()
        agreed = shares[met[found] == classes[owners]].sum()
        by_chance = (
            shares
            @ np.bincount(met[found], shares, classes.max(initial=0) + 1)[classes[owners]]
            / max(judged, 1)
        )
        enough = min(by_chance, judged - by_chance) >= _LEAST_EXPECTED
        return bool(enough and agreed - by_chance < _LEAST_AGREEMENT * (judged - by_chance))

    def choose(
        self, count: int, labelled: Array, uncertainty: Array, eligible: Array | None = None
    ) -> list[int]:
        """`count` unlabelled vertices, best first. `uncertainty` is positive at each vertex."""
        fading = FADING ** np.arange(STEPS + 1)
        known = np.zeros(self._size + 1, bool)  # the last place stands for "no vertex"
        known[labelled] = True
        carried = np.repeat(np.where(known[:-1], 0.0, uncertainty), self._each)
        informed = (known[self._walks] * fading).max(axis=1)

        def coverage(v: int) -> tuple[Array, Array]:
            walks, steps = np.divmod(self._visits[self._starts[v] : self._starts[v + 1]], STEPS + 1)
            return walks, np.maximum(fading[steps] - informed[walks], 0.0)

        walks, steps = np.divmod(self._visits, STEPS + 1)
        gains = np.add.reduceat(carried[walks] * (fading[steps] - informed[walks]).clip(0), self._starts[:-1])
        candidates = np.flatnonzero(~known[:-1] if eligible is None else ~known[:-1] & eligible)
        queue = sorted(zip((-gains * uncertainty)[candidates].tolist(), candidates.tolist(), strict=True))
        chosen: list[int] = []
        while len(chosen) < count:
            _, v = heapq.heappop(queue)
            walks, added = coverage(v)
            entry = -float(uncertainty[v] * (carried[walks] @ added)), v
            if queue and entry > queue[0]:  # gains only shrink, so a stale one is an upper bound
                heapq.heappush(queue, entry)
            else:
                informed[walks] += added
                chosen.append(v)
        return chosen


@allocating_kernel
def _walk(links: tuple[Array, Array, Array], draws: Array) -> Array:
    """One row a walk: its vertices, with -1 in place of any that it has visited before."""
    starts, heads, weights = links
    totals = weights.copy()
    size, each, steps = draws.shape
    for v in range(size):
        for arc in range(starts[v] + 1, starts[v + 1]):
            totals[arc] += totals[arc - 1]
    walks = np.full((size * each, steps + 1), -1, np.int32)
    for walk in range(size * each):
        v = walk // each
        walks[walk, 0] = v
        if starts[v] == starts[v + 1]:
            continue
        for step in range(steps):
            low, high = starts[v], starts[v + 1] - 1
            mark = draws[walk // each, walk % each, step] * totals[high]
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if totals[middle] <= mark else (low, middle)
            v = walks[walk, step + 1] = heads[low]
            for earlier in range(step + 1):
                if walks[walk, earlier] == v:
                    walks[walk, step + 1] = -1
    return walks
