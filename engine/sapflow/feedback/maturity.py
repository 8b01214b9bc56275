"""When a late label may teach, if the order in which labels come gives their class away.

A night's file may be sorted by class, and frauds are reported long before good rows are cleared. Either way
the latest labels are no fair sample, and would teach that times have changed. While that shows, a lesson
waits in `served` until most answers as old as its own have their labels, and is learned in the order asked.
Ages count the answers served since.
"""

import math
from typing import Any

import numpy as np

from sapflow.compiled import Array, Struct, array, helper, integer
from sapflow.features.columns import MOST_CLASSES

_SHORTEST_MEMORY, _FADED = 256, 0.05  # in answers; and the count at which a class's delays are forgotten
_LEAST_LABELS, _DEVIATIONS, _LEAST_GAP = 10, 4, 0.1  # for one class to be slower; the gap is of the horizon
_NUMBERS = ("horizon", "faded_at", "sorted_until", "uneven_until", "first", "newest")


class Ripening(Struct):
    sums: Array = array(np.float64, 2)  # by class: of 1, the delay and its square, fading over two horizons
    horizon: int = integer()  # the slowest class's mean delay and two deviations
    # Marks:
    faded_at: int = integer()
    sorted_until: int = integer()
    uneven_until: int = integer()
    first: int = integer()  # no lesson waits before this one, or after `newest`
    newest: int = integer()

    def __init__(self) -> None:
        self.sums, self.first = np.zeros((MOST_CLASSES + 1, 3)), 1

    def ripe(self, marks: Array, last: int) -> Array:
        """The places of the examples to train on, in the order to give them."""
        if last >= self.uneven_until:
            return np.arange(len(marks))
        return np.argsort(marks, kind="stable")[: np.count_nonzero(marks <= max(0, last - self.horizon))]

    def state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _NUMBERS} | {"sums": self.sums.copy()}

    def restore(self, state: dict[str, Any]) -> None:
        for name in _NUMBERS:
            setattr(self, name, state[name])
        self.sums[:] = state["sums"]


@helper
def note_delay(ripening: Ripening, truth: int, age: int, last: int, is_sorted: bool) -> None:
    """Of a label whose answer has this age. `last` is the latest mark."""
    if not age and not ripening.horizon:
        return
    sums, own = ripening.sums, ripening.sums[min(truth, MOST_CLASSES)]
    kept = math.exp(min(0, ripening.faded_at - last) / (2 * ripening.horizon + _SHORTEST_MEMORY))
    for label in range(len(sums)):
        for i in range(3):
            sums[label, i] *= kept
    own[0], own[1], own[2] = own[0] + 1, own[1] + age, own[2] + np.float64(age) * age
    count = total = squares = horizon = 0.0
    for label in range(len(sums)):
        count, total, squares = count + sums[label, 0], total + sums[label, 1], squares + sums[label, 2]
        if sums[label, 0] > _FADED:
            mean = sums[label, 1] / sums[label, 0]
            horizon = max(horizon, mean + 2 * math.sqrt(max(0.0, sums[label, 2] / sums[label, 0] - mean**2)))
    ripening.horizon, ripening.faded_at = round(horizon), last
    if is_sorted:
        ripening.sorted_until = last + 2 * ripening.horizon
    if count >= _LEAST_LABELS and count - own[0] > _FADED:
        mine, theirs = own[1] / own[0], (total - own[1]) / (count - own[0])
        variance = (squares - own[1] * mine - (total - own[1]) * theirs) / count
        error = math.sqrt(max(0.0, variance) * (1 / own[0] + 1 / (count - own[0])))
        if abs(mine - theirs) > max(_DEVIATIONS * error, _LEAST_GAP * horizon):
            ripening.uneven_until = last + 2 * ripening.horizon


@helper
def is_uneven(ripening: Ripening, last: int) -> bool:
    """Whether some class's labels come later than the others'."""
    return last < ripening.uneven_until


@helper
def last_ripe(ripening: Ripening, last: int) -> int:
    """The latest mark whose lesson may be learned."""
    return last - ripening.horizon * (last < max(ripening.sorted_until, ripening.uneven_until))


@helper
def note_waiting(ripening: Ripening, mark: int) -> None:
    ripening.first = min(ripening.first, mark) if ripening.first <= ripening.newest else mark
    ripening.newest = max(ripening.newest, mark)
