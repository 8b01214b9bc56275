"""A softmax whose weights are shared by all classes, learned by one Newton step a label.

The curvature is that of the true class against the rest: exact for two classes, and of rank one for any
number, so a step costs O(inputs² + inputs * classes).
"""

import math
from typing import Any

import numpy as np

from sapflow.compiled import Array, Struct, array, helper
from sapflow.graph.labels import Labels
from sapflow.predictors.blend.inputs import INPUTS, SITUATIONS, WIDTH, first_beliefs
from sapflow.predictors.curvature import bend, restore_by_name

_DRIFT = 3e-5  # of its first variance, what a weight's variance regains at each step
_MOST_WEIGHT = 50.0


class Mixer(Struct):
    weights: Array = array(np.float64, 2)  # [situation, input]
    covariances: Array = array(np.float64, 3)  # the inverse Hessians
    first_variances: Array = array(np.float64, 2)
    gradient: Array = array(np.float64)
    direction: Array = array(np.float64)

    def __init__(self) -> None:
        self.weights, self.first_variances = first_beliefs()
        self.covariances = np.array([np.diag(row) for row in self.first_variances])
        self.gradient, self.direction = np.zeros(WIDTH), np.zeros(WIDTH)

    def state(self) -> dict[str, Any]:
        learned = zip(SITUATIONS, self.weights.copy(), self.covariances.copy(), strict=True)
        return {
            "inputs": [entry.name for entry in INPUTS],
            "situations": {name: {"weights": w, "covariance": c} for name, w, c in learned},
        }

    def restore(self, state: dict[str, Any]) -> None:
        """An input or a situation that the state lacks starts afresh."""
        names = [entry.name for entry in INPUTS]
        for name, weights, covariance in zip(SITUATIONS, self.weights, self.covariances, strict=True):
            if stored := state["situations"].get(name):
                restore_by_name(weights, covariance, names, state["inputs"], stored)


@helper
def mix(mixer: Mixer, situation: int, inputs: Array, labels: Labels, shares: Array) -> None:
    """Write each class's probability. Some class must exist."""
    top, total = -np.inf, 0.0
    for number in range(labels.classes):
        score = 0.0
        for i in range(WIDTH):
            score += mixer.weights[situation, i] * inputs[i, number]
        shares[number] = score if labels.counts[number] else -np.inf
        top = max(top, shares[number])
    for number in range(labels.classes):
        shares[number] = math.exp(shares[number] - top)
        total += shares[number]
    for number in range(labels.classes):
        shares[number] /= total


@helper
def newton_step(mixer: Mixer, situation: int, inputs: Array, shares: Array, truth: int) -> None:
    """Learn that `truth` was the class, where `mix` gave these shares for these inputs."""
    gradient, step, weights = mixer.gradient, mixer.direction, mixer.weights[situation]
    missed = 0.0
    for i in range(WIDTH):
        gradient[i] = 0.0
    for number in range(inputs.shape[1]):
        if number != truth:
            missed += shares[number]
            for i in range(WIDTH):
                gradient[i] += shares[number] * (inputs[i, truth] - inputs[i, number])
    if missed < 1e-12:
        return
    odds = shares[truth] / missed  # the Hessian is this times the gradient's outer square
    bend(mixer.covariances[situation], mixer.first_variances[situation], _DRIFT, gradient, odds, step)
    for i in range(WIDTH):
        weights[i] = min(max(weights[i] + step[i], -_MOST_WEIGHT), _MOST_WEIGHT)
