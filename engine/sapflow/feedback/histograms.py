"""Probabilities in bins, from which precision and recall follow at any threshold."""

import math

import numpy as np

from sapflow.compiled import Array, helper

_STEPS, _TAIL = 500, 50  # probabilities are binned in steps of 1/500, and finer within 0.01 of the ends
BINS = _STEPS + 2 * _TAIL


def share_of(part: float, whole: int) -> float | None:
    return part / whole if whole else None


def bin_from(threshold: float) -> int:
    """The first at or above it. It must be a whole step, and no nearer the ends than 0.01."""
    return _TAIL + round(threshold * _STEPS)


def flagged_and_right(histogram: Array, trials: int) -> tuple[Array, Array]:
    """From each bin up. `histogram` has the trials of other classes, and then those of this one."""
    others, right = np.cumsum(histogram[:, ::-1], axis=1)[:, ::-1]
    flagged = right + others
    flagged[0] = trials  # with those from before the class appeared
    return flagged, right


def average_precision(histogram: Array, trials: int) -> float | None:
    flagged, right = flagged_and_right(histogram, trials)
    return share_of(float((histogram[1] * right / np.maximum(flagged, 1)).sum()), int(right[0]))


@helper
def bin_of(share: float) -> int:
    step = int(share * _STEPS + 1e-4)  # so that 0.9 in single precision reaches the threshold 0.9
    edge = _STEPS // 100
    if edge <= step < _STEPS - edge:
        return _TAIL + step
    depth = int((_TAIL + edge) * math.sqrt(math.sqrt(100 * max(0.0, min(share, 1 - share)))))
    depth = min(depth, _TAIL + edge - 1)
    return depth if step < edge else BINS - 1 - depth
