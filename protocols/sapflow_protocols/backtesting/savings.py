"""The saving from reviewing every row above a threshold, chosen on earlier rows and tried on later ones."""

from typing import Any

import numpy as np

from sapflow.compiled import Array

THRESHOLDS = np.concatenate([np.arange(10) / 1000, np.arange(1, 101) / 100])
EARLIER, LATER = 0, 1
_ROWS, _POSITIVES, _VALUE = range(3)


def money(amount: float) -> float:
    """Rounded, since the last digits of a sum depend on how its rows were cut into parts."""
    return float(f"{amount:.12g}")


class Savings:
    """Rows from the time `split` on are the later ones."""

    def __init__(self, cost: float, split: float) -> None:
        self._cost, self._split = cost, split
        self._sums = np.zeros((2, 3, len(THRESHOLDS) + 1))  # by period, figure, and thresholds passed
        self._worth_it = np.zeros(3)  # the later rows whose expected loss is above the cost

    def add(self, chances: Array, truths: Array, values: Array, times: Array) -> None:
        passed, is_later = np.searchsorted(THRESHOLDS, chances), times >= self._split
        figures = np.array([np.ones(len(truths)), truths, truths * values])
        for period, own in enumerate((~is_later, is_later)):
            self._sums[period] += [
                np.bincount(passed[own], each[own], len(THRESHOLDS) + 1) for each in figures
            ]
        self._worth_it += figures[:, is_later & (chances * values > self._cost)].sum(axis=1)

    def _above(self, period: int) -> Array:
        return self._sums[period, :, ::-1].cumsum(axis=1)[:, ::-1][:, 1:]

    def nets(self, period: int) -> Array:
        """By threshold."""
        above = self._above(period)
        return above[_VALUE] - self._cost * above[_ROWS]

    def best(self, period: int) -> int:
        """Of equals, the highest."""
        return len(THRESHOLDS) - 1 - int(np.argmax([money(net) for net in self.nets(period)[::-1]]))

    def result(self) -> dict[str, Any]:
        chosen, hindsight = self.best(EARLIER), self.best(LATER)
        return {
            "threshold": THRESHOLDS[chosen].item(),
            "earlier": self._outcome(EARLIER, self._above(EARLIER)[:, chosen]),
            "later": self._outcome(LATER, self._above(LATER)[:, chosen]),
            "later_at_best": self._outcome(LATER, self._above(LATER)[:, hindsight])
            | {"threshold": THRESHOLDS[hindsight].item()},
            "later_by_expected_loss": self._outcome(LATER, self._worth_it),
        }

    def _outcome(self, period: int, sums: Array) -> dict[str, Any]:
        return {
            "reviewed": int(sums[_ROWS]),
            "positives": int(sums[_POSITIVES]),
            "total": money(self._sums[period, _VALUE].sum()),
            "caught": money(sums[_VALUE]),
            "net": money(sums[_VALUE] - self._cost * sums[_ROWS]),
        }
