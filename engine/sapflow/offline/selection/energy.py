"""Bounds on a p-resistance, and the smoothed energy that Newton's method minimises.

All bounds are logarithms, since the values leave a float's range near p = 1 and at large p.
"""

import math

import numpy as np

from sapflow.compiled import Array, allocating_kernel, helper, kernel


def soft_maximum(values: Array, temperature: float) -> float:
    """T log Σ exp(values / T), which at T = 0 is the maximum."""
    top = values.max()
    if temperature == 0 or not math.isfinite(top):
        return float(top)
    return float(top + temperature * math.log(np.exp((values - top) / temperature).sum()))


def lower_bound(drops: Array, log_weights: Array, p: float) -> float:
    """From any potential that is 1 at one end and 0 at the other: one over its energy."""
    with np.errstate(divide="ignore", over="ignore"):
        return -soft_maximum(log_weights + p * np.log(np.abs(drops)), 1.0)


def upper_bound(flows: Array, log_weights: Array, p: float) -> float:
    """From any unit flow between the ends, by Hölder's inequality: the dual problem's value."""
    with np.errstate(divide="ignore", over="ignore"):
        return soft_maximum(p * np.log(np.abs(flows)) - log_weights, p - 1)


@helper
def _derivatives_at(x: float, p: float, barrier: float) -> tuple[float, float]:
    """The first two derivatives of the least value over y of y^p - barrier × log(y² - x²).

    That tends to |x|^p, but it is smooth at 0 for small p, and for large p it curves before |x|
    reaches 1. The best y has p y^(p-2) (y² - x²) = 2 × barrier, solved here for log(y² - x²).
    """
    target, power = math.log(2 * barrier / p), p / 2 - 1
    log_square = 2 * math.log(max(abs(x), 1e-150))
    near, far = 2 * target / p, target - power * log_square
    log_slack = min(near, far) if p > 2 else max(near, far)
    for _ in range(100):
        ratio = math.exp(-abs(log_slack - log_square))
        share = (1.0 if log_slack > log_square else ratio) / (1 + ratio)
        excess = power * (max(log_slack, log_square) + math.log1p(ratio)) + log_slack - target
        step = excess / (1 + power * share)
        log_slack -= step
        if abs(step) < 1e-7:
            break
    slack = math.exp(max(log_slack, -500.0))
    stiffness = 2 * barrier / slack
    return stiffness * x, stiffness * ((2 * (p - 1) * x * x + p * slack) / (2 * x * x + p * slack))


@allocating_kernel
def derivatives(x: Array, p: float, barrier: float) -> tuple[Array, Array]:
    first, second = np.zeros(len(x)), np.zeros(len(x))
    for e in range(len(x)):
        first[e], second[e] = _derivatives_at(x[e], p, barrier)
    return first, second


@kernel
def step_length(x: Array, change: Array, p: float, barrier: float, descent: float) -> float:
    """How far to go along `change`, where the slope starts at -descent: nearly to the least value."""
    low, high, length = 0.0, math.inf, 1.0
    for _ in range(60):
        slope = 0.0
        for e in range(len(x)):
            slope += change[e] * _derivatives_at(x[e] + length * change[e], p, barrier)[0]
        if abs(slope) <= 0.3 * descent:
            return length
        if slope < 0:
            low = length
        else:
            high = length
        length = 2 * low if high == math.inf else (low + high) / 2 if low else high / 4
    return low
