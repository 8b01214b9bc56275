"""The Newton step that the vertex blend and the sign learner share. It costs O(inputs²)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sapflow.compiled import Array, helper


@helper
def bend(
    covariance: Array, first_variances: Array, drift: float, along: Array, curvature: float, step: Array
) -> None:
    """Add `curvature` times the outer square of `along` to the Hessian whose inverse is `covariance`.

    Writes the new inverse times `along` to `step`. Each variance then regains `drift` of its first value,
    so that learning never ends.
    """
    size, spread = len(step), 0.0
    for j in range(size):
        step[j] = 0.0
    for i in range(size):
        value, line = np.float64(along[i]), covariance[i]
        for j in range(size if value else 0):
            step[j] += line[j] * value
    for i in range(size):
        spread += step[i] * along[i]
    damping = 1 / (1 + curvature * max(spread, 0.0))
    shrink = curvature * damping
    for i in range(size):
        own, line = step[i], covariance[i]
        for j in range(size if own else 0):
            line[j] -= (own * step[j]) * shrink  # stays symmetric
        if line[i] < first_variances[i]:
            line[i] += drift * first_variances[i]
    for i in range(size):
        step[i] *= damping


def restore_by_name(
    weights: Array,
    covariance: Array,
    names: Sequence[str],
    stored_names: Sequence[str],
    stored: dict[str, Any],
) -> None:
    """Copy in the stored `weights` and `covariance`. An input that they do not name starts afresh."""
    own = [i for i, name in enumerate(names) if name in stored_names]
    theirs = [stored_names.index(names[i]) for i in own]
    weights[own] = stored["weights"][theirs]
    covariance[np.ix_(own, own)] = stored["covariance"][np.ix_(theirs, theirs)]
