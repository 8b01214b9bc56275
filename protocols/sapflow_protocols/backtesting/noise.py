"""How far a figure may be from its long-run value. Cases come in bursts, so it goes by periods, not rows."""

import numpy as np
from numpy.typing import ArrayLike

# Student's t for 95%, by degrees of freedom. To import SciPy's would take 110 MB of address space.
_T = {100: 1.984, 10: 2.228, 5: 2.571, 3: 3.182, 2: 4.303, 1.5: 6.017, 1: 12.706}


def student_t(freedom: float) -> float:
    return float(np.exp(np.interp(1 / freedom, [1 / each for each in _T], np.log([*_T.values()]))))


def noise_of_mean(values: ArrayLike, weights: ArrayLike) -> float | None:
    """Half a 95% interval for the weighted mean of the periods' values. None for one period.

    It is the jackknife, which leaves each period out in turn, with Student's t since the periods are few.
    Periods of unequal weights count as fewer still.
    """
    each, sizes = np.asarray(values, float), np.asarray(weights, float)
    each, sizes = each[sizes > 0], sizes[sizes > 0]
    if (count := len(each)) < 2:
        return None
    means = (each @ sizes - each * sizes) / (sizes.sum() - sizes)
    error = np.sqrt((count - 1) * means.var())
    freedom = max(1.0, sizes.sum() ** 2 / (sizes @ sizes) - 1)
    return float(f"{student_t(freedom) * error:.6g}")


def noise_of_sum(values: ArrayLike) -> float | None:
    each = np.asarray(values, float)
    return noise_of_mean(each * len(each), np.ones(len(each)))
