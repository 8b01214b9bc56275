"""Label propagation: the harmonic solution (Zhu, Ghahramani and Lafferty, ICML 2003).

A vertex's scores are the chances that a random walk from it meets each class first.
"""

import math
import os

import numpy as np
from scipy.linalg import solve_triangular

from sapflow.compiled import Array, allocating_kernel
from sapflow.offline.laplacian import LaplacianSolver
from sapflow_protocols.errors import InputError
from sapflow_protocols.evaluation.dataset import NO_CLASS, Topology, labelling
from sapflow_protocols.evaluation.predictor import Answers, Context, Scorer

EXACT_UP_TO = 10_000
_REFIT_GROWTH = 1.25
_BALL, _BALL_LINKS, _SWEEPS = 48, 1000, 3
APPROXIMATION = (
    f"above {EXACT_UP_TO:,} vertices it is solved only when the labels have grown by a quarter,"
    f" and each question relaxes the {_BALL} nearest unlabelled vertices"
)


class LabelPropagation(Scorer):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._known = np.full(context.network.size, NO_CLASS)
        self._solution: Array | None = None

    def scores(self, target: int) -> Array:
        if self._solution is None:
            self._solution = harmonic(self.context.network, self._known, len(self.counts))
        return self._solution[target]

    def update(self, target: int, label: int) -> None:
        super().update(target, label)
        self._known[target], self._solution = label, None

    def online_scores(self, targets: Array, labels: Array, delay: int) -> Array:
        network = self.context.network
        method = exact_online if self.context.exact or network.size <= EXACT_UP_TO else approximate_online
        return method(network, targets, labels, len(self.counts), delay)

    def batch(self, targets: Array, labels: Array, questions: Array) -> Answers:
        network = self.context.network
        solution = harmonic(network, labelling(network.size, targets, labels), len(self.counts))
        return self.decide_batch(solution[questions], labels)


def harmonic(network: Topology, known: Array, classes: int, tolerance: float = 1e-11) -> Array:
    """The scores of all vertices; zeros where no label reaches."""
    fixed = (known[:, None] == np.arange(classes)).astype(np.float64)
    solver = LaplacianSolver(network.adjacency, grounded=known != NO_CLASS)
    return np.maximum(solver.solve(network.adjacency @ fixed, tolerance), 0) + fixed


def exact_online(network: Topology, targets: Array, labels: Array, classes: int, delay: int) -> Array:
    """Every round's exact scores from one dense factorisation, in O(n³) time and O(n²) memory.

    Eliminate the vertices in reverse order of arrival. A vertex's row then says where a walk from
    it first meets an earlier vertex, so no round reads a later label.
    """
    _check_memory(network.size)
    order = np.concatenate([np.setdiff1d(np.arange(network.size), targets), targets[::-1]])
    walks = network.adjacency[order][:, order].toarray()
    _eliminate(walks, np.zeros(len(order)), 0, len(order))
    walks = walks[-len(targets) :, -len(targets) :]
    revealed = np.eye(classes)[labels[::-1]]
    if not delay:
        return (walks @ revealed)[::-1]
    scores, direct = np.zeros_like(revealed), np.zeros((classes, len(targets)))
    for i in range(len(targets) - delay - 2, -1, -1):
        arrived = i + delay + 1
        direct[labels[-1 - arrived], :arrived] += walks[:arrived, arrived]
        # Walks also pass through the vertices that were asked about and still wait for a label.
        between, start = -walks[i:arrived, i:arrived], np.eye(1, delay + 1)[0]
        visits = solve_triangular(between, start, trans="T", unit_diagonal=True, check_finite=False)
        scores[i] = direct[:, i:arrived] @ visits
    return scores[::-1]


def _eliminate(walks: Array, totals: Array, low: int, high: int) -> None:
    """Turn rows of weights into chances of stepping to each later vertex.

    This is Cholesky's method with each pivot summed from its row. Nothing is subtracted, so it
    needs no ridge and is accurate at any weights.
    """
    if high - low == 1:
        walks[low, :high] = 0
        totals[low] = walks[low].sum()
        walks[low] /= totals[low] or 1
        return
    middle = (low + high) // 2
    _eliminate(walks, totals, low, middle)
    done = walks[low:middle]
    for start in range(middle, high, 512):  # in strips, which skip most of the unused triangle
        rows = slice(start, min(start + 512, high))
        walks[rows, start:] += (done[:, rows].T * totals[low:middle]) @ done[:, start:]
    _eliminate(walks, totals, middle, high)


def _check_memory(size: int) -> None:
    needed, present = 9 * size**2, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if needed > 0.8 * present:
        raise InputError(
            f"exact online labprop on {size:,} vertices needs {needed / 1e9:,.1f} GB of memory,"
            f" and this machine has {present / 1e9:.1f}"
        )


def approximate_online(network: Topology, targets: Array, labels: Array, classes: int, delay: int) -> Array:
    """About 3 log₂ n sparse solves, with local relaxation in between."""
    scores, links = np.zeros((len(targets), classes)), network.adjacency
    arrays = links.indptr.astype(np.int64), links.indices.astype(np.int64), links.data
    count = 1
    while count + delay < len(targets):
        known = labelling(network.size, targets[:count], labels[:count])
        field = harmonic(network, known, classes, tolerance=1e-3)
        following = math.ceil(count * _REFIT_GROWTH)
        asked = slice(count + delay, following + delay)
        _relax_rounds(arrays, field, known, targets[asked], targets[count:], labels[count:], scores[asked])
        count = following
    return scores


@allocating_kernel
def _relax_rounds(
    links: tuple[Array, Array, Array],
    field: Array,
    known: Array,
    questions: Array,
    arrivals: Array,
    labels: Array,
    scores: Array,
) -> None:
    starts, neighbours, weights = links
    ball, seen, pull = np.empty(_BALL, np.int64), np.full(len(known), -1), np.empty(field.shape[1])
    for i, asked in enumerate(questions):
        ball[0], seen[asked], size, head, budget = asked, i, 1, 0, _BALL_LINKS
        while head < size < _BALL:
            for u in neighbours[starts[ball[head]] : starts[ball[head] + 1]]:
                degree = starts[u + 1] - starts[u]
                if known[u] == NO_CLASS and seen[u] != i and size < _BALL and degree <= budget:
                    ball[size], seen[u], size, budget = u, i, size + 1, budget - degree
            head += 1
        for step in range(_SWEEPS * size - 1, -1, -1):
            v, total = ball[step % size], 0.0
            pull[:] = 0.0
            for entry in range(starts[v], starts[v + 1]):
                total += weights[entry]
                for c in range(len(pull)):
                    pull[c] += weights[entry] * field[neighbours[entry], c]
            if total:
                for c in range(len(pull)):
                    field[v, c] = pull[c] / total
        known[arrivals[i]] = labels[i]
        for c in range(len(pull)):
            scores[i, c] = field[asked, c]
            field[arrivals[i], c] = c == labels[i]
