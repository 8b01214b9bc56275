"""Program (8) to within 1 + ε, by cutting planes in (a, b).

The feasible (a, b) form a convex set, and any dual multipliers give a half-plane that contains it.
The objective is concave, so over the polygon that the half-planes leave it is least at a corner.
That corner is a lower bound, and its ratio a/b is where the multipliers are improved next.
"""

import math
from typing import NamedTuple

import numpy as np

from sapflow.compiled import Array
from sapflow.models.fptas import dual as duals
from sapflow.models.fptas.program import Program

Point = tuple[float, float]
_PLAIN_SWEEPS = 12  # enough for most graphs; momentum is for the rest


class Solution(NamedTuple):
    weights: Array
    objective: float
    lower_bound: float
    sweeps: int


def default_sweeps(m: int) -> int:
    """A cap on work, not on time, so that a replay gets the same weights on any machine."""
    return min(max(4 * 10**8 // m, 400), 100_000)


def solve(program: Program, epsilon: float, max_sweeps: int) -> Solution:
    """Stop when the best weights are within 1 + ε of the bound, or after `max_sweeps` sweeps."""
    best, trial = program.equal_weights(), np.empty(program.m)
    upper = program.objective(best)
    polygon, dual, sweeps = _box(program), duals.start(program), 0
    momentum = duals.Momentum()
    while True:
        a, b = min(polygon, key=lambda corner: program.value(*corner))
        lower = min(program.value(a, b), upper)
        gap = upper / lower - 1
        if gap <= epsilon or sweeps >= max_sweeps:
            return Solution(best / best.sum(), upper, lower, sweeps)
        dual.ratio, dual.precision = a / b, min(gap, 0.1) * 0.03
        if sweeps < _PLAIN_SWEEPS:
            duals.sweep(dual)
        else:
            momentum.sweep(dual)
        sweeps += 1
        a_factor, b_factor, squares = duals.respond(dual, trial)
        polygon = _cut(polygon, a_factor, b_factor)
        duals.trim(dual, trial)
        total = trial.sum()
        if total > 0 and (objective := program.objective(trial)) < upper * (1 - 1e-12):
            best, trial, upper = trial, best, objective
        # μ steers ‖q‖ to 1. Sweeps stall as it nears 0, and the floor costs only a part of the gap.
        steered = dual.mu * min(max(math.sqrt(squares), 0.5), 2.0)
        dual.mu = max(steered, min(gap, 1.0) * total / 2)


def _box(program: Program) -> list[Point]:
    """Bounds on a and b that hold for any distribution."""
    least_a, least_b = 2 / program.n, max(1 / math.sqrt(program.m), program.confidence / program.m)
    most_b = max(1.0, program.confidence)
    return [(least_a, least_b), (1.0, least_b), (1.0, most_b), (least_a, most_b)]


def _cut(polygon: list[Point], a_factor: float, b_factor: float) -> list[Point]:
    """The part of a convex polygon where a_factor × a + b_factor × b ≥ 1, with room for rounding."""
    margins = [a_factor * a + b_factor * b - (1 - 1e-12) for a, b in polygon]
    kept = []
    for i, corner in enumerate(polygon):
        if (margins[i - 1] < 0) != (margins[i] < 0):
            inner, outer = (i, i - 1) if margins[i] >= 0 else (i - 1, i)
            t = margins[outer] / (margins[outer] - margins[inner])
            (a0, b0), (a1, b1) = polygon[outer], polygon[inner]
            kept.append((a0 + t * (a1 - a0), b0 + t * (b1 - b0)))
        if margins[i] >= 0:
            kept.append(corner)
    return kept
