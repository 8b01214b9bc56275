"""How well one score ranks some rows. The figures are exact, in memory for the positive rows alone."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sapflow.compiled import Array

CALIBRATION_BINS = 10


class Ranking:
    """It is given the positive rows' scores first, and then all the rows in any number of parts.

    They go to `add`, and once more to `review`. `reviewed`, `caught` and `saved` are by budget.
    """

    def __init__(self, positive_scores: Array, budgets: Array) -> None:
        self._levels, self._positives = np.unique(positive_scores, return_counts=True)
        self._others = np.zeros(2 * len(self._levels) + 1, int)  # below the first level, at it, above it, ...
        self._budgets, (self.reviewed, self.caught, self.saved) = budgets, np.zeros((3, len(budgets)))
        self.bins = np.zeros((3, CALIBRATION_BINS))  # rows, positive ones, and the sum of the scores
        self.rows, self.positives, self.value = 0, len(positive_scores), 0.0
        self.is_probability = True

    def add(self, scores: Array, truths: Array) -> None:
        self.rows += len(scores)
        np.add.at(self._others, self._cells(scores[truths == 0]), 1)
        self.is_probability &= bool(((scores <= 1) & ((scores >= 0) | np.isinf(scores))).all())
        chances = scores.clip(0, 1)
        bins = np.minimum((chances * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
        self.bins += [np.bincount(bins, weights, CALIBRATION_BINS) for weights in (None, truths, chances)]

    def review(self, truths: Array, values: Array, above: Array, tied: Array) -> None:
        """`above` and `tied` are as `places` gives them."""
        is_positive = truths == 1
        self.value += values[is_positive].sum()
        for position, budget in enumerate(self._budgets):
            chances = reviewed(above, tied, budget)
            self.reviewed[position] += chances.sum()
            self.caught[position] += chances[is_positive].sum()
            self.saved[position] += chances[is_positive] @ values[is_positive]

    def _cells(self, scores: Array) -> Array:
        return np.searchsorted(self._levels, scores) + np.searchsorted(self._levels, scores, "right")

    def calibration(self) -> Callable[[Array], Array]:
        """Turns scores into probabilities, as its users would before they multiply one by a value.

        Scores that are such already stay. Others get an isotonic regression, with the benefit of hindsight.
        """
        if self.is_probability and self.positives / 2 <= self.bins[2].sum() <= 2 * self.positives:
            return lambda scores: scores.clip(0, 1)
        if not self._others[::2].any() and len(self._levels) == 1:  # one score for all
            return lambda scores: np.full(len(scores), self.positives / self.rows)
        from scipy.optimize import isotonic_regression  # only now, to spare its memory

        shares = np.zeros(len(self._others))
        shares[1::2] = self._positives
        rows = shares + self._others
        shares[rows > 0] = isotonic_regression(shares[rows > 0] / rows[rows > 0], weights=rows[rows > 0]).x
        return lambda scores: shares[self._cells(scores)]

    def curve(self) -> tuple[Array, Array]:
        """Recall and precision with the threshold at each positive row's score, from the highest down."""
        right, wrong = self._positives[::-1].cumsum(), self._others[::-1].cumsum()[1::2]
        return right / max(1, self.positives), right / np.maximum(1, right + wrong)

    @property
    def average_precision(self) -> float | None:
        return _share(self._positives[::-1] @ self.curve()[1], self.positives)

    def figures(self, budget: int) -> dict[str, float | None]:
        """`budget` is a position among the budgets."""
        pairs = self.positives * (self.rows - self.positives)
        beaten = self._others.cumsum()[1::2] - self._others[1::2] / 2
        return {
            "average_precision": self.average_precision,
            "auc": _share(self._positives @ beaten, pairs),
            "caught": _share(self.caught[budget], 1),
            "precision_at_budget": _share(self.caught[budget], self.reviewed[budget]),
            "recall_at_budget": _share(self.caught[budget], self.positives),
            "calibration_error": _share(
                np.abs(self.bins[1] - self.bins[2]).sum(), self.rows * self.is_probability
            ),
        }


def places(scores: Array, windows: Array) -> tuple[Array, Array]:
    """For each row, how many of its window score higher, and how many the same, itself among them."""
    order = np.lexsort((-scores, windows))
    windows, scores = windows[order], scores[order]
    begins = np.flatnonzero(np.append(True, (windows[1:] != windows[:-1]) | (scores[1:] != scores[:-1])))
    sizes, above, tied = np.diff(begins, append=len(order)), np.empty_like(order), np.empty_like(order)
    above[order] = np.repeat(begins, sizes) - np.searchsorted(windows, windows)
    tied[order] = np.repeat(sizes, sizes)
    return above, tied


def reviewed(above: Array, tied: Array, budget: int) -> Array:
    """Each row's chance of a review, where a tie at the budget's edge is settled by lot."""
    return np.clip((budget - above) / tied, 0, 1)


def _share(part: Any, whole: float) -> float | None:
    """Rounded, since the last digits of a sum depend on how its rows were cut into parts."""
    return float(f"{part / whole:.12g}") if whole else None
