"""The troll-trust rule (Le Falher, Cesa-Bianchi, Gentile and Vitale, AISTATS 2017)."""

from typing import Any

import numpy as np

from sapflow.compiled import Array
from sapflow_protocols.evaluation.predictor import Answers, Context, Scorer, counts_by_round


class TrollTrust(Scorer):
    """A sign is positive with chance (1 - tr) + (1 - un) - τ, cut off at 0 and 1.

    tr and un are the negative shares of what the source gave and the target got, or ½ with no
    signs, and τ is the positive share of all.
    """

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._gave = np.zeros((context.network.size, 2))
        self._got = self._gave if context.options.undirected else self._gave.copy()

    def scores(self, target: Any) -> Array:
        if not self.counts.any():
            return np.zeros(2)
        return _scores(self._gave[target[0]], self._got[target[1]], self.counts)

    def update(self, target: Any, label: int) -> None:
        super().update(target, label)
        self._gave[target[0], label] += 1
        self._got[target[1], label] += 1

    def online_scores(self, targets: Array, labels: Array, delay: int) -> Array:
        rounds, role = np.arange(len(labels)), np.array([0, self._got is not self._gave])
        tallies = (2 * targets + role) * (len(labels) + 1)  # where each end's signs start, once sorted
        arrived = np.maximum(rounds - delay, 0)[:, None]
        ends = np.zeros((len(labels), 2, 2))
        for sign in (0, 1):
            given = np.sort((tallies + rounds[:, None])[labels == sign], axis=None)
            ends[..., sign] = np.searchsorted(given, tallies + arrived) - np.searchsorted(given, tallies)
        counts = counts_by_round(labels, 2, delay)
        return _scores(ends[:, 0], ends[:, 1], counts) * (arrived > 0)

    def batch(self, targets: Array, labels: Array, questions: Array) -> Answers:
        np.add.at(self._gave, (targets[:, 0], labels), 1)
        np.add.at(self._got, (targets[:, 1], labels), 1)
        counts = np.bincount(labels, minlength=2)
        return self.decide_batch(
            _scores(self._gave[questions[:, 0]], self._got[questions[:, 1]], counts), labels
        )


def _scores(gave: Array, got: Array, everyone: Array) -> Array:
    positive = np.clip(_positive_share(gave) + _positive_share(got) - _positive_share(everyone), 0, 1)
    return np.stack([1 - positive, positive], axis=-1)


def _positive_share(counts: Array) -> Array:
    totals = counts.sum(axis=-1)
    return np.where(totals > 0, counts[..., 1] / np.maximum(totals, 1), 0.5)
