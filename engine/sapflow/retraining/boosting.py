"""The built-in learner: weighted gradient-boosted trees that correct the online learner's log odds.

Newton boosting on binned inputs (Friedman 2001; Chen and Guestrin 2016). Each tree is grown on a
stride of the batch, so a run costs O(examples × inputs) to bin and a bounded amount more.
"""

from typing import Any

import numpy as np

from sapflow.compiled import Array, Struct, array, helper, kernel
from sapflow.predictors.signs import layout

_TREES, _DEPTH, _BINS = 30, 4, 32
_FORKS = 2**_DEPTH - 1
_RATE = 0.12
_SAMPLE = 20_000  # examples that one tree sees, at most
_RIDGE = 30.0  # in units of curvature, with the weights scaled to their effective number
_LEAST_GAIN = 2.0


class Trees(Struct):
    """Complete trees, one a row. Fork f leads to 2 f + 1, or to 2 f + 2 if its input passes its threshold."""

    inputs: Array = array(np.int64, 2)
    thresholds: Array = array(np.float32, 2)
    leaves: Array = array(np.float64, 2)

    def load(self, model: dict[str, Any] | None, columns: dict[str, int]) -> None:
        """Take a model from `fit_trees`, or none. `columns` gives each named input's place in a row."""
        if model is None or not columns.keys() >= set(model["names"]):
            self.leaves = np.zeros((0, 0))
            return
        self.inputs = np.array([columns[name] for name in model["names"]])[model["inputs"]]
        self.thresholds, self.leaves = model["thresholds"], model["leaves"]


@helper
def trees_log_odds(trees: Trees, row: Array) -> float:
    total, forks = np.float64(row[layout.ONLINE]), trees.inputs.shape[1]
    for tree in range(len(trees.leaves)):
        node = 0
        while node < forks:
            node = 2 * node + 1 + (row[trees.inputs[tree, node]] > trees.thresholds[tree, node])
        total += trees.leaves[tree, node - forks]
    return total


class _Growth(Struct):
    bins: Array = array(np.uint8, 2)
    positive: Array = array(np.float64)
    weights: Array = array(np.float64)
    log_odds: Array = array(np.float64)
    sums: Array = array(np.float64, 4)  # by node, input and bin: gradient and curvature
    inputs: Array = array(np.int64, 2)
    cuts: Array = array(np.int64, 2)  # the last bin that goes left
    leaves: Array = array(np.float64, 2)


def fit_trees(features: Array, names: list[str], labels: Array, weights: Array) -> dict[str, Any]:
    """The trees as plain values. `features` are the engine's inputs, with the online log odds last."""
    size, width = features.shape
    rows = np.require(features, np.float32, ("C", "W"))
    sample = np.sort(rows[:: 1 + size // 4000], axis=0)
    edges = np.full((width, _BINS), np.inf, np.float32)
    for i in range(width):
        # Rare values, such as a count that is nearly always 0, get bins of their own.
        values = sample[:, i] if len(distinct := np.unique(sample[:, i])) > 4 * _BINS else distinct
        chosen = np.unique(values[np.linspace(0, len(values) - 1, _BINS).astype(int)[:-1]])
        edges[i, : len(chosen)] = chosen
    stride = -(-size // _SAMPLE)
    growth = _Growth()
    growth.bins, growth.sums = np.zeros((size, width), np.uint8), np.zeros((2 * _FORKS + 1, width, _BINS, 2))
    growth.positive, growth.weights = labels > 0, weights / np.square(weights).sum()
    growth.log_odds = rows[:, -1]
    growth.inputs, growth.cuts = np.zeros((2, _TREES, _FORKS), np.int64)
    growth.leaves = np.zeros((_TREES, _FORKS + 1))
    _boost(growth, rows, edges, stride)
    thresholds = edges[growth.inputs, growth.cuts]
    return {"names": list(names), "inputs": growth.inputs, "thresholds": thresholds, "leaves": growth.leaves}


@kernel
def _boost(growth: _Growth, rows: Array, edges: Array, stride: int) -> None:
    for example in range(len(rows)):
        for i in range(rows.shape[1]):
            low, half = 0, _BINS // 2
            while half:
                low += half * (rows[example, i] > edges[i, low + half - 1])
                half //= 2
            growth.bins[example, i] = low
    for tree in range(_TREES):
        for depth in range(_DEPTH):
            _gather(growth, tree, depth, stride)
            for node in range(2**depth - 1, 2 ** (depth + 1) - 1):
                _split(growth, tree, node)
        for example in range(len(rows)):
            growth.log_odds[example] += growth.leaves[tree, _descend(growth, tree, example, _DEPTH) - _FORKS]


@helper
def _descend(growth: _Growth, tree: int, example: int, depth: int) -> int:
    node = 0
    for _ in range(depth):
        node = 2 * node + 1 + (growth.bins[example, growth.inputs[tree, node]] > growth.cuts[tree, node])
    return node


@helper
def _gather(growth: _Growth, tree: int, depth: int, stride: int) -> None:
    """Sum gradients for one level: the right children's by a pass, and the left ones' by subtraction."""
    sums, width = growth.sums, growth.bins.shape[1]
    level = range(2**depth - 1, 2 ** (depth + 1) - 1)
    for node in level:
        for i in range(width):
            for b in range(_BINS):
                sums[node, i, b, 0] = sums[node, i, b, 1] = 0.0
    for example in range(tree % stride, len(growth.bins), stride):
        node = _descend(growth, tree, example, depth)
        if node % 2 == 0:
            share, weight = 1 / (1 + np.exp(-growth.log_odds[example])), growth.weights[example]
            gradient, curvature = weight * (growth.positive[example] - share), weight * share * (1 - share)
            for i in range(width):
                sums[node, i, growth.bins[example, i], 0] += gradient
                sums[node, i, growth.bins[example, i], 1] += curvature
    for node in level:
        for i in range(width * (node % 2)):
            for b in range(_BINS):
                for kind in range(2):
                    sums[node, i, b, kind] = sums[node // 2, i, b, kind] - sums[node + 1, i, b, kind]


@helper
def _split(growth: _Growth, tree: int, node: int) -> None:
    """Choose the node's best cut, or send everything left. On the last level, set its two leaves."""
    sums = growth.sums[node]
    gradient = curvature = 0.0
    for b in range(_BINS):
        gradient += sums[0, b, 0]
        curvature += sums[0, b, 1]
    best = gradient * gradient / (curvature + _RIDGE) + _LEAST_GAIN
    growth.inputs[tree, node], growth.cuts[tree, node] = 0, _BINS - 1
    left_value, right_value = gradient / (curvature + _RIDGE), 0.0
    for i in range(len(sums)):
        left_gradient = left_curvature = 0.0
        for b in range(_BINS - 1):
            left_gradient += sums[i, b, 0]
            left_curvature += sums[i, b, 1]
            left = left_gradient / (left_curvature + _RIDGE)
            right = (gradient - left_gradient) / (curvature - left_curvature + _RIDGE)
            gain = left * left_gradient + right * (gradient - left_gradient)
            if gain > best:
                best, left_value, right_value = gain, left, right
                growth.inputs[tree, node], growth.cuts[tree, node] = i, b
    leaf = 2 * node + 1 - _FORKS
    if leaf >= 0:
        growth.leaves[tree, leaf], growth.leaves[tree, leaf + 1] = _RATE * left_value, _RATE * right_value
