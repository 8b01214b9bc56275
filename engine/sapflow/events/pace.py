"""How long a step of the clock may be before it is a leap."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

MANY_ROWS = 64
"""Fewer than these, far ahead of the others, may be wrongly dated."""
_OUTLIERS = 0.05


def steps_of(times: NDArray) -> NDArray:
    """From each of these sorted times to the next that differs."""
    steps = np.diff(times)
    return steps[steps > 0]


class Pace(NamedTuple):
    """In seconds: a step of the clock up to `least` is never a leap, and one beyond `most` always is."""

    least: float
    most: float

    def longest_step(self, steps: Iterable[float]) -> float:
        """That is no leap after these. It goes by the second longest, which one pause does not raise."""
        return min(self.most, max(self.least, 3 * min(sorted(steps)[-2:], default=0)))

    def believed(self, times: NDArray) -> NDArray:
        """A table's times, sorted, without a few strays that a leap parts from all the others."""
        times = np.sort(times[~np.isnan(times)])
        sure = len(times) - (few := min(MANY_ROWS - 1, int(_OUTLIERS * len(times))))
        usual = self.longest_step(np.sort(steps_of(times[few:sure]))[-2:].tolist())
        leaps = np.flatnonzero(np.diff(times[max(0, sure - 1) :]) > usual)
        return times[: sure + leaps[0]] if len(leaps) else times

    def last_believed(self, times: NDArray) -> float:
        return float(self.believed(times).max(initial=-math.inf))
