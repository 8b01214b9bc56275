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
        ours = [i for i, entry in enumerate(INPUTS) if entry.name in state["inputs"]]
        theirs = [state["inputs"].index(INPUTS[i].name) for i in ours]
        for situation, name in enumerate(SITUATIONS):
            if stored := state["situations"].get(name):
                self.weights[situation, ours] = stored["weights"][theirs]
                self.covariances[situation][np.ix_(ours, ours)] = stored["covariance"][np.ix_(theirs, theirs)]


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
    gradient, direction, covariance = mixer.gradient, mixer.direction, mixer.covariances[situation]
    missed = 0.0
    for i in range(WIDTH):
        gradient[i] = direction[i] = 0.0
    for number in range(inputs.shape[1]):
        if number != truth:
            missed += shares[number]
            for i in range(WIDTH):
                gradient[i] += shares[number] * (inputs[i, truth] - inputs[i, number])
    if missed < 1e-12:
        return
    for i in range(WIDTH):
        slope = gradient[i]
        for j in range(WIDTH if slope else 0):
            direction[j] += slope * covariance[i, j]
    spread = 0.0
    for i in range(WIDTH):
        spread += gradient[i] * direction[i]
    odds = shares[truth] / missed  # the Hessian is this times the gradient's outer square
    damping = 1 / (1 + odds * max(spread, 0.0))
    shrink = odds * damping
    for i in range(WIDTH):
        along = direction[i]
        if along:
            weight = mixer.weights[situation, i] + damping * along
            mixer.weights[situation, i] = min(max(weight, -_MOST_WEIGHT), _MOST_WEIGHT)
            for j in range(WIDTH):
                covariance[i, j] -= along * direction[j] * shrink
        if covariance[i, i] < mixer.first_variances[situation, i]:
            covariance[i, i] += _DRIFT * mixer.first_variances[situation, i]
