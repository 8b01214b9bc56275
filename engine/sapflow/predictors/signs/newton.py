"""Online logistic regression with one Newton step a label. A step costs O(inputs²)."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sapflow.compiled import Array, Struct, array, helper, real

MOST_LOG_ODDS = 16.0
_LEAST_CURVATURE = 1e-3  # so that a confident mistake takes a bounded step


class Newton(Struct):
    """`covariance` is the inverse Hessian. It regains `drift` of its start a step, so learning never ends."""

    weights: Array = array(np.float64)
    covariance: Array = array(np.float64, 2)
    variances: Array = array(np.float64)
    direction: Array = array(np.float64)
    drift: float = real()

    def __init__(
        self, names: Sequence[str], weights: Sequence[float], variances: Sequence[float], drift: float
    ) -> None:
        self.names, self.drift = list(names), drift
        self.weights, self.variances = np.array(weights), np.array(variances)
        self.covariance, self.direction = np.diag(self.variances), np.zeros(len(names))

    def state(self) -> dict[str, Any]:
        return {
            "names": list(self.names),
            "weights": self.weights.copy(),
            "covariance": self.covariance.copy(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        """An input that the state does not name starts afresh."""
        stored = [i for i, name in enumerate(state["names"]) if name in self.names]
        own = [self.names.index(state["names"][i]) for i in stored]
        self.weights[own] = state["weights"][stored]
        self.covariance[np.ix_(own, own)] = state["covariance"][np.ix_(stored, stored)]


@helper
def bounded(value: float, limit: float) -> float:
    return max(-limit, min(limit, value))


@helper
def probability(log_odds: float) -> float:
    return 1 / (1 + math.exp(-bounded(log_odds, MOST_LOG_ODDS)))


@helper
def log_odds_of(learner: Newton, inputs: Array) -> float:
    total = 0.0
    for i in range(len(learner.weights)):
        total += learner.weights[i] * inputs[i]
    return bounded(total, MOST_LOG_ODDS)


@helper
def newton_step(learner: Newton, inputs: Array, positive: bool) -> None:
    size, direction, covariance = len(learner.weights), learner.direction, learner.covariance
    for j in range(size):
        direction[j] = 0.0
    for i in range(size):
        value = np.float64(inputs[i])
        if value != 0:
            line = covariance[i]
            for j in range(size):
                direction[j] += line[j] * value
    spread = 0.0
    for i in range(size):
        spread += direction[i] * inputs[i]
    share = probability(log_odds_of(learner, inputs))
    curvature = max(share * (1 - share), _LEAST_CURVATURE)
    damping = 1 / (1 + curvature * max(spread, 0.0))
    shrink = curvature * damping
    for i in range(size):
        along, line = direction[i], covariance[i]
        if along != 0:
            learner.weights[i] += along * (positive - share) * damping
            for j in range(size):
                line[j] -= (along * direction[j]) * shrink  # stays symmetric
            if line[i] < learner.variances[i]:
                line[i] += learner.drift * learner.variances[i]
