"""How well one score ranks some rows. The figures are exact, in memory for the positive rows alone."""

from typing import Any

import numpy as np

from sapflow.compiled import Array

CALIBRATION_BINS, _RESAMPLES = 10, 200


class Ranking:
    """It is given the positive rows' scores first, and then all the rows in any number of parts."""

    def __init__(self, positive_scores: Array, budgets: Array) -> None:
        self._levels, self._positives = np.unique(positive_scores, return_counts=True)
        self._others = np.zeros(2 * len(self._levels) + 1, int)  # below the first level, at it, above it, ...
        self._budgets, self.reviewed, self.caught = budgets, np.zeros(len(budgets)), np.zeros(len(budgets))
        self.bins = np.zeros((3, CALIBRATION_BINS))  # rows, positive ones, and the sum of the scores
        self.rows, self.positives = 0, len(positive_scores)

    def add(self, scores: Array, truths: Array, above: Array, tied: Array) -> None:
        """`above` and `tied` are as `places` gives them."""
        self.rows += len(scores)
        others = scores[truths == 0]
        np.add.at(
            self._others,
            np.searchsorted(self._levels, others) + np.searchsorted(self._levels, others, "right"),
            1,
        )
        for position, budget in enumerate(self._budgets):
            chances = reviewed(above, tied, budget)
            self.reviewed[position] += chances.sum()
            self.caught[position] += chances[truths == 1].sum()
        bins = np.minimum((scores * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
        self.bins += [np.bincount(bins, weights, CALIBRATION_BINS) for weights in (None, truths, scores)]

    def curve(self) -> tuple[Array, Array]:
        """Recall and precision with the threshold at each positive row's score, from the highest down."""
        right, precision = _descent(self._positives, self._others)
        return right / max(1, self.positives), precision

    @property
    def average_precision(self) -> float | None:
        return _share(self._positives[::-1] @ self.curve()[1], self.positives)

    def standard_error(self) -> float:
        """Of the average precision, by a Poisson bootstrap of the rows."""
        rng, found = np.random.default_rng(0), []
        for _ in range(_RESAMPLES):
            positives = rng.poisson(self._positives)
            precision = _descent(positives, rng.poisson(self._others))[1]
            found.append(positives[::-1] @ precision / max(1, positives.sum()))
        return float(np.std(found))

    def figures(self, budget: int) -> dict[str, float | None]:
        """`budget` is a position among the budgets."""
        pairs = self.positives * (self.rows - self.positives)
        beaten = self._others.cumsum()[1::2] - self._others[1::2] / 2
        return {
            "average_precision": self.average_precision,
            "auc": _share(self._positives @ beaten, pairs),
            "precision_at_budget": _share(self.caught[budget], self.reviewed[budget]),
            "recall_at_budget": _share(self.caught[budget], self.positives),
            "calibration_error": _share(np.abs(self.bins[1] - self.bins[2]).sum(), self.rows),
        }


def _descent(positives: Array, others: Array) -> tuple[Array, Array]:
    """The positive rows at or above each level, from the highest down, and their share of all rows there."""
    right, wrong = positives[::-1].cumsum(), others[::-1].cumsum()[1::2]
    return right, right / np.maximum(1, right + wrong)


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
    return round(float(part / whole), 12) if whole else None
