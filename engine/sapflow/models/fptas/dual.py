"""Coordinate descent on the dual of program (8) at a fixed ratio r = a/b. A sweep costs O(m).

With q = p/b the program is: maximise Σq, subject to Σq ≤ r and L Σq² ≤ 1 at each vertex (with
multipliers y and z), ‖q‖² ≤ 1 (multiplier μ) and 0 ≤ q ≤ 1/L. Given multipliers, the example
between i and j takes q = clip(s/d, 0, 1/L), where s = 1 - y_i - y_j and d = μ + L (z_i + z_j).
"""

import math

import numpy as np

from sapflow.compiled import Array, Struct, array, helper, kernel, real
from sapflow.models.fptas.program import Program

_Y, _Z = 0, 1
_NEWTON_STEPS = 40


class Dual(Struct):
    """The multipliers. `prices[i]` is y_i and L z_i, side by side because they are read together."""

    ends: Array = array(np.uint32, 2)
    starts: Array = array(np.int64)
    neighbours: Array = array(np.uint32)
    prices: Array = array(np.float64, 2)
    nearby: Array = array(np.float64, 2)  # s and d of one vertex's examples, less its own prices
    loads: Array = array(np.float64, 2)
    mu: float = real()
    ratio: float = real()
    confidence: float = real()
    cap: float = real()
    precision: float = real()


def start(program: Program) -> Dual:
    """The multipliers that give equal weights."""
    dual = Dual()
    dual.ends, (dual.starts, dual.neighbours) = program.ends, program.adjacency
    dual.prices, dual.loads = np.zeros((program.n, 2)), np.zeros((program.n, 2))
    dual.nearby = np.zeros((np.diff(dual.starts).max(), 2))
    dual.mu, dual.confidence = math.sqrt(program.m), program.confidence
    dual.cap = 1 / max(program.confidence, 1.0)  # ‖q‖ ≤ 1 caps q too
    return dual


class Momentum:
    """Sweeps with Nesterov's extrapolation, restarted when a sweep pushes back.

    Near a tie, neighbours outbid each other in tiny steps, as in an auction. This speeds them along.
    """

    def __init__(self) -> None:
        self._run = 0
        self._step: Array | float = 0.0

    def sweep(self, dual: Dual) -> None:
        before = dual.prices.copy()
        ahead = np.maximum(before + self._run / (self._run + 3) * self._step, 0.0)
        ahead[:, _Y] = np.minimum(ahead[:, _Y], 1.0)
        dual.prices[:] = ahead
        sweep(dual)
        self._step = dual.prices - before
        self._run = self._run + 1 if ((dual.prices - ahead) * self._step).sum() >= 0 else 0


@kernel
def sweep(dual: Dual) -> None:
    """Set each vertex's multipliers in turn, so that its own constraints hold."""
    prices, nearby, neighbours, mu = dual.prices, dual.nearby, dual.neighbours, dual.mu
    squares_can_bind = dual.confidence > 1 and dual.ratio > 1
    for vertex in range(len(prices)):
        count = 0
        for entry in range(dual.starts[vertex], dual.starts[vertex + 1]):
            other = neighbours[entry]
            nearby[count, 0], nearby[count, 1] = 1 - prices[other, _Y], mu + prices[other, _Z]
            count += 1
        y, z = prices[vertex, _Y], prices[vertex, _Z] if squares_can_bind else 0.0
        y = prices[vertex, _Y] = _fit_total(dual, count, y, z)
        prices[vertex, _Z] = _fit_squares(dual, count, y, z) if squares_can_bind else 0.0


@helper
def _fit_total(dual: Dual, count: int, y: float, z: float) -> float:
    """The least y ≥ 0 at which the vertex's total is within r, by Newton steps kept in a bracket."""
    nearby, cap, ratio = dual.nearby, dual.cap, dual.ratio
    low, high = -1.0, 1.0
    for _ in range(_NEWTON_STEPS):
        total = slope = 0.0
        for k in range(count):
            inverse = 1 / (nearby[k, 1] + z)
            q = (nearby[k, 0] - y) * inverse
            total += min(max(q, 0.0), cap)
            slope += inverse * ((q > 0) & (q < cap))
        excess = total - ratio
        if abs(excess) <= dual.precision * ratio or (excess < 0 and y == 0):
            break
        low, high = (y, high) if excess > 0 else (low, y)
        y += excess / slope if slope > 0 else np.inf
        if not low < y < high:
            y = _middle(dual, count, z, low, high)
        y = max(y, 0.0)
    return y


@helper
def _middle(dual: Dual, count: int, z: float, low: float, high: float) -> float:
    """Halve the bracket, first narrowed to where the vertex's best example takes any weight."""
    best = 0
    for k in range(count):
        if dual.nearby[k, 0] > dual.nearby[best, 0]:
            best = k
    if dual.nearby[best, 0] < high or high == 1:
        filling = dual.nearby[best, 0] - min(dual.ratio, dual.cap) * (dual.nearby[best, 1] + z)
        if low < filling < high:
            return filling
    return (low + high) / 2


@helper
def _fit_squares(dual: Dual, count: int, y: float, z: float) -> float:
    """The least L z ≥ 0 at which L Σq² ≤ 1. Newton steps on 1/√(LΣq²), which is nearly linear in z."""
    low, high = -1.0, math.sqrt(dual.confidence * count)
    for _ in range(_NEWTON_STEPS):
        squares = slope = 0.0
        for k in range(count):
            inverse = 1 / (dual.nearby[k, 1] + z)
            q = min(max((dual.nearby[k, 0] - y) * inverse, 0.0), dual.cap)
            squares += q * q
            slope += q * q * inverse * (q < dual.cap)
        excess = math.sqrt(dual.confidence * squares) - 1
        if abs(excess) <= dual.precision or (excess < 0 and z == 0):
            break
        low, high = (z, high) if excess > 0 else (low, z)
        z += excess * squares / slope if slope > 0 else np.inf
        z = max(z if low < z < high else (low + high) / 2, 0.0)
    return z


@kernel
def respond(dual: Dual, q: Array) -> tuple[float, float, float]:
    """Write the q that the multipliers give, and return Y, B and ‖q‖².

    Whatever the multipliers, weak duality gives Y a + B b ≥ 1 for every feasible a and b.
    """
    prices, loads, ends = dual.prices, dual.loads, dual.ends
    y_sum = z_sum = surplus = squares = 0.0
    for vertex in range(len(prices)):
        y_sum += prices[vertex, _Y]
        z_sum += prices[vertex, _Z]
        loads[vertex, 0] = loads[vertex, 1] = 0.0
    for e in range(len(ends)):
        i, j = ends[e, 0], ends[e, 1]
        s, d = 1 - prices[i, _Y] - prices[j, _Y], dual.mu + prices[i, _Z] + prices[j, _Z]
        share = q[e] = min(max(s / d, 0.0), dual.cap)
        surplus += share * (s - d * share / 2)
        squares += share * share
        for vertex in (i, j):
            loads[vertex, 0] += share
            loads[vertex, 1] += share * share
    return y_sum, surplus + (dual.mu + z_sum * dual.cap) / 2, squares


@kernel
def trim(dual: Dual, q: Array) -> None:
    """Scale each q from `respond` down by the worse excess at its two ends."""
    loads, ends = dual.loads, dual.ends
    for vertex in range(len(loads)):
        excess = max(loads[vertex, 0] / dual.ratio, math.sqrt(dual.confidence * loads[vertex, 1]))
        loads[vertex, 0] = 1 / max(excess, 1.0)
    for e in range(len(ends)):
        q[e] *= min(loads[ends[e, 0], 0], loads[ends[e, 1], 0])
