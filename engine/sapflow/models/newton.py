"""A linear model that learns by one Newton step a label, as a logistic regression or as a softmax.

A step costs O(inputs²). The softmax's weights are shared by all classes, and its curvature is that of the
true class against the rest: exact for two classes, and of rank one for any number.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sapflow.compiled import Array, Struct, array, helper, real
from sapflow.models.experts import Input

MOST_LOG_ODDS = 16.0
_LEAST_CURVATURE = 1e-3  # so that a confident mistake takes a bounded step
_MOST_WEIGHT = 50.0


class Newton(Struct):
    """Each situation has separate weights. A variance regains `drift` of its first value at each step."""

    weights: Array = array(np.float64, 2)  # [situation, input]
    covariances: Array = array(np.float64, 3)  # the inverse Hessians
    variances: Array = array(np.float64, 2)  # the first ones
    gradient: Array = array(np.float64)
    step: Array = array(np.float64)
    drift: float = real()

    def __init__(self, inputs: Sequence[Input], drift: float, situations: int = 1) -> None:
        self.names, self.drift = [one.name for one in inputs], drift
        self._first_weights = np.transpose([np.resize(one.weight, situations) for one in inputs])
        self.weights = self._first_weights.copy()
        self.variances = np.array([[one.variance for one in inputs]] * situations)
        self.covariances = np.array([np.diag(row) for row in self.variances])
        self.gradient, self.step = np.zeros((2, len(inputs)))

    def reset(self) -> None:
        self.weights[:], self.covariances[:] = self._first_weights, [np.diag(row) for row in self.variances]

    def do_without(self, inputs: list[int], source: int, target: int) -> None:
        """Give a situation what another has learned, on the condition that these inputs' weights are 0."""
        weights, covariance = self.weights[source].copy(), self.covariances[source].copy()
        for i in inputs:
            weights -= covariance[i] * (weights[i] / covariance[i, i])
            covariance -= np.outer(covariance[i], covariance[i]) / covariance[i, i]
        weights[inputs] = covariance[inputs] = covariance[:, inputs] = 0
        self.weights[target], self.covariances[target] = weights, covariance

    def state(self, situation: int = 0) -> dict[str, Any]:
        return {"weights": self.weights[situation].copy(), "covariance": self.covariances[situation].copy()}

    def restore(self, names: list[str], state: dict[str, Any], situation: int = 0) -> None:
        """`names` are those of the stored inputs. Any other starts afresh."""
        ours = [i for i, name in enumerate(self.names) if name in names]
        theirs = [names.index(self.names[i]) for i in ours]
        self.weights[situation, ours] = state["weights"][theirs]
        self.covariances[situation][np.ix_(ours, ours)] = state["covariance"][np.ix_(theirs, theirs)]


@helper
def _add_curvature(learner: Newton, situation: int, along: Array, curvature: float) -> None:
    """Add `curvature` times the outer square of `along` to the Hessian, by Sherman and Morrison's formula.

    Leaves the new inverse times `along` in `step`.
    """
    covariance, variances, step = learner.covariances[situation], learner.variances[situation], learner.step
    size, spread = len(step), 0.0
    for j in range(size):
        step[j] = 0.0
    for i in range(size):
        value, line = np.float64(along[i]), covariance[i]
        if value:
            for j in range(size):
                step[j] += line[j] * value
    for i in range(size):
        spread += step[i] * along[i]
    damping = 1 / (1 + curvature * max(spread, 0.0))
    shrink = curvature * damping
    for i in range(size):
        part, line = step[i], covariance[i]
        if part:
            for j in range(size):
                line[j] -= (part * step[j]) * shrink  # stays symmetric
        if line[i] < variances[i]:
            line[i] += learner.drift * variances[i]
    for i in range(size):
        step[i] *= damping


@helper
def bounded(value: float, limit: float) -> float:
    return max(-limit, min(limit, value))


@helper
def probability(log_odds: float) -> float:
    return 1 / (1 + math.exp(-bounded(log_odds, MOST_LOG_ODDS)))


@helper
def weighted_sum(learner: Newton, situation: int, inputs: Array) -> float:
    total, weights = 0.0, learner.weights[situation]
    for i in range(len(weights)):
        total += weights[i] * inputs[i]
    return total


@helper
def logistic_step(learner: Newton, inputs: Array, positive: bool) -> None:
    share = probability(weighted_sum(learner, 0, inputs))
    _add_curvature(learner, 0, inputs, max(share * (1 - share), _LEAST_CURVATURE))
    for i in range(len(learner.step)):
        learner.weights[0, i] += learner.step[i] * (positive - share)


@helper
def softmax(scores: Array, classes: int) -> None:
    """Turn scores into probabilities, in place."""
    top, total = -np.inf, 0.0
    for number in range(classes):
        top = max(top, scores[number])
    for number in range(classes):
        scores[number] = math.exp(scores[number] - top)
        total += scores[number]
    for number in range(classes):
        scores[number] /= total


@helper
def softmax_step(learner: Newton, situation: int, inputs: Array, probabilities: Array, truth: int) -> None:
    """Learn that `truth` was the class, where `inputs[class]` gave these probabilities."""
    gradient, weights, missed = learner.gradient, learner.weights[situation], 0.0
    for i in range(len(gradient)):
        gradient[i] = 0.0
    for number in range(len(inputs)):
        if number != truth:
            missed += probabilities[number]
            for i in range(len(gradient)):
                gradient[i] += probabilities[number] * (inputs[truth, i] - inputs[number, i])
    if missed >= 1e-12:
        _add_curvature(learner, situation, gradient, probabilities[truth] / missed)
        for i in range(len(gradient)):
            weights[i] = bounded(weights[i] + learner.step[i], _MOST_WEIGHT)
