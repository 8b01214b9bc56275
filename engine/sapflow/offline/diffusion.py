"""A second stage for the batch case, where labels can be diffused over the whole graph.

It is a softmax whose few weights are shared by all classes. Its inputs are the online model's answer,
label spreading at four ranges (Zhou et al., NIPS 2003), the harmonic solution (Zhu, Ghahramani and
Lafferty, ICML 2003), personalised PageRank, and how each class sits among the degrees. A labelled vertex
gets its inputs with its own fold's labels hidden. The cost is about 500 products of the adjacency
with an (n, classes) array.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.special import logsumexp, softmax

from sapflow.compiled import Array

_FOLDS, _STEPS = 6, 30
_RANGES = ((0.6, 1e-3), (0.93, 1e-6))  # the decay at each step, and the mass below which the prior speaks
_RIDGE = 4.0
_SHRINKAGE = 10  # labels
_BINS = np.linspace(-4, 4, 65)  # of log degree, in standard deviations
# In the order of `_inputs`: the long range and the harmonic solution start with a voice, as do the
# prior, the online model and PageRank.
_START = np.array([0, 0, 0, 0, 0, 0, 0.5, 0.15, 0.5, 0, 0.25, 0, 0, 0.5, 0.5, 0])
_ONLINE, _ONLINE_FLOOR = 13, 1e-3  # the online model's place among those


class Diffusion:
    """`labelled` holds vertices in random order, and `classes` their classes, from 0 to `count` - 1.

    Degrees are judged against those of the `counted` vertices.
    """

    def __init__(
        self, adjacency: sparse.csr_array, labelled: Array, classes: Array, count: int, counted: Array
    ) -> None:
        self._labelled, self._classes, self._count = labelled, classes, count
        degrees = adjacency.sum(axis=1)
        self.isolated = degrees == 0
        inverse = sparse.diags_array(np.divide(1, degrees, out=np.zeros(len(degrees)), where=degrees > 0))
        self._walk = (inverse @ adjacency).tocsr()
        self._spread = (inverse.sqrt() @ adjacency @ inverse.sqrt()).tocsr()
        self._bins = [_binned(logs, counted) for logs in (np.log1p(degrees), self._walk @ np.log1p(degrees))]

    def examples(self, online: Array) -> Array:
        """(vertex, class, input) for the last labelled vertices, one for each row of `online`."""
        folds, first = np.arange(len(self._labelled)) % _FOLDS, len(self._labelled) - len(online)
        found = np.empty((len(online), self._count, len(_START)))
        for fold in range(_FOLDS):
            rows = folds[first:] == fold
            inputs = self._inputs(folds != fold, self._labelled[first:][rows], online[rows])
            found[rows] = np.stack(list(inputs), axis=2)
        return found

    def scores(self, weights: Array) -> tuple[Array, float]:
        """Each vertex's score for each class without the online model, and that model's weight."""
        size = len(self.isolated)
        undecided = np.zeros((size, self._count))  # which adds the same to every class
        inputs = self._inputs(np.ones(len(self._labelled), bool), np.arange(size), undecided)
        return sum(map(np.multiply, weights, inputs), undecided), weights[_ONLINE]

    def isolated_prior(self, known: int) -> Array:
        """Class frequencies among isolated vertices by the first `known` labels, shrunk to the overall."""
        classes = self._classes[:known]
        alone = np.bincount(classes[self.isolated[self._labelled[:known]]], minlength=self._count)
        return (alone + _SHRINKAGE * np.bincount(classes, minlength=self._count) / known) / (
            alone.sum() + _SHRINKAGE
        )

    def _inputs(self, shown: Array, vertices: Array, online: Array) -> Iterator[Array]:
        """One (vertices, classes) array for each weight, from the labels that are `shown`."""
        seeds = self._labelled[shown]
        labels = np.zeros((self._walk.shape[0], self._count))
        labels[seeds, self._classes[shown]] = 1
        prior = (labels.sum(axis=0) + 1) / (len(seeds) + self._count)
        for mass, prior_mass in self._diffusions(labels, seeds, vertices):
            probabilities = (mass + prior_mass * prior) / (mass.sum(axis=1, keepdims=True) + prior_mass)
            yield probabilities - prior
            yield np.log(probabilities / prior + 0.02)
        yield np.broadcast_to(np.log(prior), online.shape)
        for bins in self._bins:
            yield _lift(bins[seeds], self._classes[shown], prior)[bins[vertices]]
        yield np.log(online + _ONLINE_FLOOR)
        ranks = self._page_ranks(labels, vertices)
        yield ranks
        yield np.log(ranks * self._count + 0.02)

    def _page_ranks(self, labels: Array, vertices: Array) -> Array:
        """Each class's share of personalised PageRank, where every class starts with the same mass."""
        mass, total = labels / np.maximum(labels.sum(axis=0), 1), np.full((len(vertices), self._count), 1e-12)
        for step in range(1, _STEPS // 3 + 1):
            mass = self._walk.T @ mass
            total += 0.85**step * mass[vertices]
        return total / total.sum(axis=1, keepdims=True)

    def _diffusions(self, labels: Array, seeds: Array, vertices: Array) -> Iterator[tuple[Array, float]]:
        spread, totals = labels, np.zeros((len(_RANGES), len(vertices), self._count))
        for step in range(1, _STEPS + 1):
            spread = self._spread @ spread
            arrived = spread[vertices]
            for total, (decay, _) in zip(totals, _RANGES, strict=True):
                total += decay**step * arrived
            if step <= 2:
                yield arrived, 0.05
        yield from zip(totals, (prior_mass for _, prior_mass in _RANGES), strict=True)
        harmonic, clamped = labels, labels[seeds]
        for _ in range(_STEPS):
            harmonic = self._walk @ harmonic
            harmonic[seeds] = clamped
        yield harmonic[vertices], 1e-6


def fit_weights(examples: Array, classes: Array) -> Array:
    """Damped Newton steps on the log loss, with a ridge towards the starting weights."""
    right = examples[np.arange(len(classes)), classes].sum(axis=0)

    def loss(w: Array) -> float:
        return float(
            logsumexp(examples @ w, axis=1).sum() - right @ w + _RIDGE / 2 * (w - _START) @ (w - _START)
        )

    weights = _START
    for _ in range(50):
        probabilities = softmax(examples @ weights, axis=1)[:, :, None]
        means = (probabilities * examples).sum(axis=1)
        centred = ((examples - means[:, None]) * np.sqrt(probabilities)).reshape(-1, len(weights))
        gradient = means.sum(axis=0) - right + _RIDGE * (weights - _START)
        step = np.linalg.solve(centred.T @ centred + _RIDGE * np.eye(len(weights)), gradient)
        before = loss(weights)
        while np.abs(step).max() > 1e-7 and loss(weights - step) > before:
            step /= 2
        weights = weights - step
        if np.abs(step).max() <= 1e-7:
            break
    return weights


def with_online(scores: Array, weight: float, online: Array) -> Array:
    """The probabilities, from `Diffusion.scores` and the online model's."""
    return softmax(scores + weight * np.log(online + _ONLINE_FLOOR), axis=1)


def _binned(values: Array, counted: Array) -> Array:
    scores = (values - values[counted].mean()) / (values[counted].std() + 1e-6)
    return np.searchsorted((_BINS[1:] + _BINS[:-1]) / 2, scores)


def _lift(bins: Array, classes: Array, prior: Array) -> Array:
    """For each bin, the log of how much commoner each class is near it than overall."""
    counts = np.zeros((len(_BINS), len(prior)))
    np.add.at(counts, (bins, classes), 1)
    near = np.exp(-0.5 * ((_BINS[:, None] - _BINS) / 0.3) ** 2) @ counts
    return np.log((near / prior + 3) / (near.sum(axis=1, keepdims=True) + 3))
