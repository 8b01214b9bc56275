"""Label maturity: when a late label may be learned from, if the order of the labels gives their class away.

A night's file may be sorted by class, and frauds are reported long before good rows are cleared. Either way
the latest labels are no fair sample, and would teach that times have changed. While that shows, an update
waits in the feature log until most answers as old as its own have their labels, and is then learned in the
order asked. Ages count the answers served since.

Labels may fall due at one of the row's dates, as a booking's do at its arrival. The trees can then be trained
on every row whose date has passed, however young it is.
"""

import math
from typing import Any

import numpy as np

from sapflow.compiled import Array, Struct, array, helper, integer
from sapflow.features.columns import MOST_CLASSES

_SHORTEST_MEMORY, _FADED = 256, 0.05  # in answers; and the count at which a class's delays are forgotten
_LEAST_LABELS, _DEVIATIONS, _LEAST_GAP = 10, 4, 0.1  # for one class to be slower; the gap is of the horizon
_NUMBERS = ("horizon", "faded_at", "sorted_until", "uneven_until", "first", "newest", "goes_by_date")
_TOLD = 0.98  # the share of each class that is told by a date and its lag
_MORE = 1.1  # times as many examples, for a date to be worth going by


class Maturity(Struct):
    sums: Array = array(np.float64, 2)  # by class: of 1, the delay and its square, fading over two horizons
    horizon: int = integer()  # the slowest class's mean delay and two deviations
    # Sequence numbers:
    faded_at: int = integer()
    sorted_until: int = integer()
    uneven_until: int = integer()
    first: int = integer()  # no update waits before this one, or after `newest`
    newest: int = integer()
    goes_by_date: int = integer()  # whether the last examples to train on were chosen so

    def __init__(self) -> None:
        self.sums, self.first = np.zeros((MOST_CLASSES + 1, 3)), 1

    def mature(self, examples: Array, last: int, leads: list[Array]) -> Array:
        """The places of those to train on, in the order to give them. `leads` are seconds to their dates."""
        self.goes_by_date = False
        if last >= self.uneven_until or not len(examples):
            return np.arange(len(examples))
        order = np.argsort(examples["sequence"], kind="stable")
        by_age = examples["sequence"] <= max(0, last - self.horizon)
        by_date = max((_is_due(examples, lead) for lead in leads), key=np.sum, default=by_age)
        self.goes_by_date = bool(by_date.sum() > _MORE * by_age.sum())
        return order[(by_date if self.goes_by_date else by_age)[order]]

    def state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _NUMBERS} | {"sums": self.sums.copy()}

    def restore(self, state: dict[str, Any]) -> None:
        for name in _NUMBERS:
            setattr(self, name, state[name])
        self.sums[:] = state["sums"]


def _is_due(examples: Array, leads: Array) -> Array:
    leads, labels = np.nan_to_num(leads).clip(0), examples["label"]
    lag = max(np.quantile((examples["delay"] - leads)[labels == label], _TOLD) for label in np.unique(labels))
    return examples["time"] + leads + lag < np.max(examples["time"] + examples["delay"])


@helper
def note_delay(maturity: Maturity, place: int, age: int, last: int, is_sorted: bool) -> None:
    """Of a label whose class has this place, and whose answer has this age.

    `last` is the latest sequence number.
    """
    if not age and not maturity.horizon:
        return
    sums, own = maturity.sums, maturity.sums[place]
    kept = math.exp(min(0, maturity.faded_at - last) / (2 * maturity.horizon + _SHORTEST_MEMORY))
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
    maturity.horizon, maturity.faded_at = round(horizon), last
    if is_sorted:
        maturity.sorted_until = last + 2 * maturity.horizon
    if count >= _LEAST_LABELS and count - own[0] > _FADED:
        mine, theirs = own[1] / own[0], (total - own[1]) / (count - own[0])
        variance = (squares - own[1] * mine - (total - own[1]) * theirs) / count
        error = math.sqrt(max(0.0, variance) * (1 / own[0] + 1 / (count - own[0])))
        if abs(mine - theirs) > max(_DEVIATIONS * error, _LEAST_GAP * horizon):
            maturity.uneven_until = last + 2 * maturity.horizon


@helper
def is_uneven(maturity: Maturity, last: int) -> bool:
    """Whether some class's labels come later than the others'."""
    return last < maturity.uneven_until


@helper
def last_mature(maturity: Maturity, last: int) -> int:
    """The latest sequence number whose update may be learned."""
    return last - maturity.horizon * (last < max(maturity.sorted_until, maturity.uneven_until))


@helper
def note_waiting(maturity: Maturity, sequence: int) -> None:
    maturity.first = min(maturity.first, sequence) if maturity.first <= maturity.newest else sequence
    maturity.newest = max(maturity.newest, sequence)
