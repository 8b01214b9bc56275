"""How often `sapflow predict` will be wrong, judged by the labels that it was given."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from sapflow.events.answers import Prediction
from sapflow.events.values import text_of

_LEAST_TRIALS = 5
_Z_95 = 1.959964


class ErrorEstimate(NamedTuple):
    """The error on `trials` labels, each predicted before it was learned, with Wilson's 95% interval.

    `majority_error` is that of always answering the class that was commonest before those trials.
    """

    error: float
    low: float
    high: float
    trials: int
    mistakes: int
    majority_error: float


def estimate_error(trials: Sequence[Prediction], truths: Sequence[str]) -> ErrorEstimate | None:
    """From a `Labelling`'s trials and truths. It leans high, since those answers had fewer labels."""
    count = len(trials)
    if count < _LEAST_TRIALS:
        return None
    earlier, right = truths[:-count], truths[-count:]
    mistakes = sum(a.label is None or text_of(a.label) != text for a, text in zip(trials, right, strict=True))
    majority_error = 1 - right.count(Counter(earlier).most_common(1)[0][0]) / count
    return ErrorEstimate(mistakes / count, *_wilson(mistakes, count), count, mistakes, majority_error)


def _wilson(mistakes: int, trials: int) -> tuple[float, float]:
    centre = (mistakes + _Z_95**2 / 2) / (trials + _Z_95**2)
    radius = _Z_95 * math.sqrt(mistakes * (trials - mistakes) / trials + _Z_95**2 / 4) / (trials + _Z_95**2)
    return max(centre - radius, 0.0), min(centre + radius, 1.0)
