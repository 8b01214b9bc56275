"""Online logistic regression with one Newton step a label. A step costs O(inputs²)."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sapflow.compiled import Array, Struct, array, helper, real
from sapflow.predictors.curvature import bend, restore_by_name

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
        restore_by_name(self.weights, self.covariance, self.names, state["names"], state)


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
    share = probability(log_odds_of(learner, inputs))
    curvature = max(share * (1 - share), _LEAST_CURVATURE)
    bend(learner.covariance, learner.variances, learner.drift, inputs, curvature, learner.direction)
    for i in range(len(learner.weights)):
        learner.weights[i] += learner.direction[i] * (positive - share)
