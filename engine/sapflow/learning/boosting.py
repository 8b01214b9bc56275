"""The built-in learner: weighted gradient-boosted trees that correct the online learner's log odds.

Newton boosting on row inputs (Friedman 2001; Chen and Guestrin 2016). Each tree is grown on a
stride of the batch, so a run costs O(examples × inputs) to bin and a bounded amount more.
"""

import math
from typing import Any

import numpy as np

from sapflow.compiled import Array, Struct, array, helper, kernel

_TREES, _DEPTH, _BINS = 30, 4, 32
_FORKS = 2**_DEPTH - 1
_RATE = 0.12
_SAMPLE = 12_500  # examples that one tree sees, at most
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
    total, forks = np.float64(row[-1]), trees.inputs.shape[1]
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
    applied: Array = array(np.int64)  # by example: how many trees its log odds include
    nodes: Array = array(np.int64)  # by example: where it is in the tree that is growing
    slopes: Array = array(np.complex128)  # by example: gradient and curvature, which add in one instruction
    sums: Array = array(np.complex128, 3)  # of those, by node, input and bin
    summed: Array = array(np.bool_)  # by node: whether it is the smaller of two, and so is summed by a pass
    inputs: Array = array(np.int64, 2)
    cuts: Array = array(np.int64, 2)  # the last bin that goes left
    leaves: Array = array(np.float64, 2)


def fit_trees(features: Array, names: list[str], labels: Array, weights: Array) -> dict[str, Any]:
    """The trees as plain values. `features` are the engine's inputs, with the online log odds last."""
    rows, size = np.require(features, np.float32, ("C", "W")), len(features)
    varying, edges = _bin_edges(rows[:: 1 + size // 4000])
    growth = _Growth()
    growth.bins = np.zeros((size, len(varying)), np.uint8)
    growth.positive, growth.weights = labels > 0, weights / np.square(weights).sum()
    growth.log_odds, growth.slopes = rows[:, -1], np.zeros(size)
    growth.applied, growth.nodes = np.zeros((2, size), np.int64)
    growth.sums, growth.summed = np.zeros((_FORKS, len(varying), _BINS)), np.ones(2 * _FORKS + 1)
    growth.inputs, growth.cuts = np.zeros((2, _TREES, _FORKS), np.int64)
    growth.leaves = np.zeros((_TREES, _FORKS + 1))
    _boost(growth, rows, varying, edges)
    return {
        "names": list(names),
        "inputs": varying[growth.inputs],
        "thresholds": edges[growth.inputs, growth.cuts],
        "leaves": growth.leaves,
    }


def _bin_edges(sample: Array) -> tuple[Array, Array]:
    """The inputs that vary, and the upper edges of their bins."""
    columns = np.sort(sample.T, axis=1)
    varying = np.union1d(np.flatnonzero(columns[:, 0] < columns[:, -1]), [len(columns) - 1])
    edges = np.full((len(varying), _BINS), np.inf, np.float32)
    for uppers, column in zip(edges, columns[varying], strict=True):
        # Rare values, such as those of a count that is nearly always 0, get bins of their own.
        values = column if len(distinct := np.unique(column)) > 4 * _BINS else distinct
        chosen = np.unique(values[np.arange(1, _BINS) * (len(values) - 1) // _BINS])
        uppers[: len(chosen)] = chosen
    return varying, edges


@kernel
def _boost(growth: _Growth, rows: Array, varying: Array, edges: Array) -> None:
    bins, stride = growth.bins, (len(rows) - 1) // _SAMPLE + 1
    for example in range(len(rows)):
        for i in range(len(varying)):
            value, uppers, passed = rows[example, varying[i]], edges[i], np.int32(0)
            for b in range(len(uppers)):
                passed = np.int32(passed + (value > uppers[b]))
            bins[example, i] = passed
    for tree in range(_TREES):
        for example in range(tree % stride, len(rows), stride):
            _catch_up(growth, tree, example)
        for depth in range(_DEPTH):
            _gather(growth, tree, depth, stride)
            for node in range((1 << depth) - 1, (2 << depth) - 1):
                _split(growth, tree, node)


@helper
def _catch_up(growth: _Growth, trees: int, example: int) -> None:
    """Add the trees grown since the example was last used, and put it at the next one's root."""
    bins, inputs, cuts, log_odds = growth.bins[example], growth.inputs, growth.cuts, growth.log_odds[example]
    for tree in range(growth.applied[example], trees):
        node = 0
        for _ in range(_DEPTH):
            node = 2 * node + 1 + (bins[inputs[tree, node]] > cuts[tree, node])
        log_odds += growth.leaves[tree, node - _FORKS]
    growth.log_odds[example], growth.applied[example], growth.nodes[example] = log_odds, trees, 0
    share, weight = 1 / (1 + math.exp(-log_odds)), growth.weights[example]
    growth.slopes[example] = complex(
        weight * (growth.positive[example] - share), weight * share * (1 - share)
    )


@helper
def _gather(growth: _Growth, tree: int, depth: int, stride: int) -> None:
    """Sum one level's slopes: the smaller child's by a pass, and the larger one's by subtraction."""
    sums, bins, nodes, summed = growth.sums, growth.bins, growth.nodes, growth.summed
    first, width = (1 << depth) - 1, bins.shape[1]
    for node in range(first, 2 * first + 1):
        for i in range(width):
            for b in range(_BINS):
                sums[node, i, b] = 0
    for example in range(tree % stride, len(bins), stride):
        node, row, slope = nodes[example], bins[example], growth.slopes[example]
        if depth:
            nodes[example] = node = 2 * node + 1 + (row[growth.inputs[tree, node]] > growth.cuts[tree, node])
        if summed[node]:
            level = sums[node]
            for i in range(width):
                level[i, row[i]] += slope
    for node in range(first, 2 * first + 1):
        parent, sibling = (node - 1) // 2, ((node - 1) ^ 1) + 1
        for i in range(0 if summed[node] else width):
            for b in range(_BINS):
                sums[node, i, b] = sums[parent, i, b] - sums[sibling, i, b]


@helper
def _split(growth: _Growth, tree: int, node: int) -> None:
    """Choose the node's best cut, or send everything left. On the last level, set its two leaves."""
    sums, whole = growth.sums[node], 0j
    for b in range(_BINS):
        whole += sums[0, b]
    best, best_left = _value(whole) * whole.real + _LEAST_GAIN, whole
    growth.inputs[tree, node], growth.cuts[tree, node] = 0, _BINS - 1
    for i in range(len(sums)):
        left = 0j
        for b in range(_BINS - 1):
            left += sums[i, b]
            gain = _value(left) * left.real + _value(whole - left) * (whole - left).real
            if gain > best:
                best, best_left = gain, left
                growth.inputs[tree, node], growth.cuts[tree, node] = i, b
    child = 2 * node + 1
    growth.summed[child] = 2 * best_left.imag < whole.imag
    growth.summed[child + 1] = not growth.summed[child]
    if child >= _FORKS:
        growth.leaves[tree, child - _FORKS] = _RATE * _value(best_left)
        growth.leaves[tree, child - _FORKS + 1] = _RATE * _value(whole - best_left)


@helper
def _value(slope: complex) -> float:
    """The Newton step for a leaf with this gradient and curvature."""
    return slope.real / (slope.imag + _RIDGE)
