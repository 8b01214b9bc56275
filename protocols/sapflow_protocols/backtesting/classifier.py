"""The model of the features alone: the engine's boosted trees, and a logistic regression for few examples."""

import numpy as np

from sapflow.compiled import Array
from sapflow.models.trees import Trees
from sapflow.models.vertex_training import fit_vertex_trees

_RIDGE, _STEPS, _OUTLIER = 5.0, 25, 5.0
_FARTHEST = 20.0  # median distances


class Classifier:
    """It answers with the mean of the two chances, or with the regression's while a class is too rare."""

    def __init__(self, inputs: Array, truths: Array, times: Array, weights: Array) -> None:
        """`inputs` are in single precision, with NaN for what is missing, and `truths` are 0 or 1."""
        self._medians, self._units = np.transpose([_middle(column) for column in inputs.T])
        counts, tamed = np.maximum(1, weights @ ~np.isnan(inputs)), self._tamed(inputs)
        self._means = weights @ np.nan_to_num(tamed) / counts
        deviations = np.sqrt(weights @ np.nan_to_num(tamed - self._means) ** 2 / counts)
        self._scales = np.where(deviations > 1e-9, deviations, np.inf)
        self._coefficients = _regression(self._standard(inputs), truths, weights)
        names = [f"own/own/{place}" for place in range(inputs.shape[1])]
        self._boosted = fit_vertex_trees(
            {
                "input_names": names,
                "selected_classes": [0, 1],
                "inputs": inputs,
                "labels": truths.astype(np.int64),
                "asked": times,
                "stands_for": weights,
                "on_trial": False,
                "previous": None,
                "reads_blend": True,  # there is none, so no column is to be kept from them
            }
        )
        self._trees = Trees()
        self._trees.load(self._boosted)

    def chances(self, inputs: Array) -> Array:
        """A row's answer is the same to the last digit in any batch, as a product of matrices is not."""
        linear = _chance((self._standard(inputs) * self._coefficients).sum(axis=1))
        if self._boosted is None:
            return linear
        log_odds = self._boosted["bases"][0] + self._trees.terms(inputs, np.arange(len(inputs))).sum(axis=1)
        return (linear + _chance(log_odds if self._boosted["classes"][0] else -log_odds)) / 2

    def _tamed(self, inputs: Array) -> Array:
        """So that one huge value cannot make all the others look alike."""
        return ((inputs - self._medians) / self._units).clip(-_FARTHEST, _FARTHEST)

    def _standard(self, inputs: Array) -> Array:
        """A column of ones comes first."""
        scaled = np.nan_to_num((self._tamed(inputs) - self._means) / self._scales).clip(-_OUTLIER, _OUTLIER)
        return np.column_stack([np.ones(len(inputs)), scaled])


def _middle(column: Array) -> tuple[float, float]:
    """The median, and the median distance from it of the values that differ."""
    values = column[~np.isnan(column)].astype(np.float64)
    median = float(np.median(values)) if len(values) else 0.0
    distances = np.abs(values[values != median] - median)
    return median, float(np.median(distances)) if len(distances) else np.inf


def _regression(rows: Array, truths: Array, weights: Array) -> Array:
    """By Newton's method, with steps of at most 1 so that it cannot overshoot far."""
    good, bad = np.bincount(truths, weights, 2) + 0.5
    prior = np.append(np.log(bad / good), np.zeros(rows.shape[1] - 1))
    fitted = prior.copy()
    for _ in range(_STEPS):
        chances = _chance(rows @ fitted)
        hessian = (rows.T * (weights * chances * (1 - chances))) @ rows + _RIDGE * np.eye(len(fitted))
        step = np.linalg.solve(hessian, (weights * (truths - chances)) @ rows - _RIDGE * (fitted - prior))
        fitted += step / max(1, size := np.abs(step).max())
        if size < 1e-3:
            break
    return fitted


def _chance(log_odds: Array) -> Array:
    return 1 / (1 + np.exp(-log_odds.clip(-100, 100)))
