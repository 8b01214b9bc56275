"""The built-in learner: weighted gradient-boosted trees, for signs and for vertices.

Newton boosting on row inputs (Friedman 2001; Chen and Guestrin 2016). Each tree is grown on a
stride of the batch, so a run costs O(examples × inputs) to bin and a bounded amount more. It may also leave
out most examples that are already easy, and weigh up the rest of them (Ibragimov and Gusev, 2019).
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sapflow.compiled import Array, Struct, array, helper, integer, kernel, prefetch, real

_LEAST_GAIN = 2.0
_AHEAD, _SEED = 4, 0
# The smaller of two nodes is summed by a pass, and the larger by subtraction. Below no cut neither need be.
_BY_PASS, _BY_SUBTRACTION, _NONE = range(3)
_LEAST_CHANCE = 1 / 16  # of an easy example to be seen by a tree
_FEW_INPUTS = 8  # a tree sees at least so many, or it could miss how two of them act together


class Recipe(NamedTuple):
    """A tree sees `sample` examples at most, and with `half` half the inputs. `ridge` adds to a hessian.

    An example whose error was last below `easy` is seen in proportion to that error. It must also be below
    thrice its error at the base rate: where the inputs say little, to thin out more would raise the scores.
    """

    trees: int
    depth: int
    bins: int
    rate: float
    sample: int
    ridge: float
    half: bool
    easy: float = 0.0


FOR_SIGNS = Recipe(trees=30, depth=4, bins=32, rate=0.12, sample=12_500, ridge=30.0, half=False)


class Trees(Struct):
    """Complete trees, one a row. Split s leads to 2 s + 2 if its input passes its threshold, else 2 s + 1."""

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
def leaf_of(trees: Trees, tree: int, row: Array) -> float:
    """NaN passes no threshold."""
    node, splits = 0, trees.inputs.shape[1]
    while node < splits:
        node = 2 * node + 1 + (row[trees.inputs[tree, node]] > trees.thresholds[tree, node])
    return trees.leaves[tree, node - splits]


@helper
def trees_log_odds(trees: Trees, row: Array) -> float:
    total = np.float64(row[-1])
    for tree in range(len(trees.leaves)):
        total += leaf_of(trees, tree, row)
    return total


class _Growth(Struct):
    depth: int = integer()
    rate: float = real()
    ridge: float = real()
    easy: Array = array(np.float64)  # for a negative example, and for a positive one
    chosen: Array = array(np.int64, 2)  # by tree: the inputs that it may read
    bins: Array = array(np.uint8, 2)
    positive: Array = array(np.float64)
    weights: Array = array(np.float64)
    log_odds: Array = array(np.float64)
    applied: Array = array(np.int64)  # by example: how many trees its log odds include
    chances: Array = array(np.float64)  # by example: to be seen by the next tree
    seen: Array = array(np.int64)  # the examples that the growing tree sees
    nodes: Array = array(np.int64)  # for each of those: where it is in that tree
    gradients: Array = array(np.complex128)  # and its gradient and hessian, which add in one instruction
    sums: Array = array(np.complex128, 3)  # of those, by node, input and bin
    sources: Array = array(np.int8)  # by node: how it gets its sums
    wholes: Array = array(np.complex128)  # by node: the sum of all its gradients
    inputs: Array = array(np.int64, 2)
    cuts: Array = array(np.int64, 2)  # the last bin that goes left
    leaves: Array = array(np.float64, 2)
    splits: Array = array(np.float64, 2)  # what each would be as a leaf, for explanations


def fit_trees(features: Array, names: list[str], labels: Array, weights: Array) -> dict[str, Any]:
    """Trees for signs, as plain values. They correct the online log odds, the last of `features`."""
    rows = np.require(features, np.float32, ("C", "W"))
    varying, edges = _bin_edges(rows[:: 1 + len(rows) // 4000], FOR_SIGNS.bins)
    weights = weights / np.square(weights).sum()  # to their effective number
    model = boost(binned(rows, varying, edges), varying, edges, labels > 0, weights, rows[:, -1], FOR_SIGNS)
    return {"names": list(names), **{field: model[field] for field in ("inputs", "thresholds", "leaves")}}


def binned(rows: Array, varying: Array, edges: Array) -> Array:
    """The bin of each of the `varying` inputs, whose upper `edges` end with infinity."""
    bins = np.zeros((len(rows), len(varying)), np.uint8)
    _bin(np.ascontiguousarray(rows), varying, edges, bins)
    return bins


def boost(
    bins: Array, varying: Array, edges: Array, positive: Array, weights: Array, start: Array, recipe: Recipe
) -> dict[str, Array]:
    """Grow trees that add to the log odds at the `start`."""
    growth, size, splits = _Growth(), len(bins), 2**recipe.depth - 1
    growth.depth, growth.rate, growth.ridge = recipe.depth, recipe.rate, recipe.ridge
    growth.chosen = np.tile(np.arange(len(varying)), (recipe.trees, 1))
    if recipe.half:
        shuffled = np.argsort(np.random.RandomState(_SEED).random_sample(growth.chosen.shape), axis=1)
        growth.chosen = np.sort(shuffled[:, : max(_FEW_INPUTS, (len(varying) + 1) // 2)], axis=1)
    growth.bins, growth.positive, growth.weights = bins, positive, weights
    growth.log_odds, growth.gradients = np.array(start, np.float64), np.zeros(size)
    growth.applied, growth.seen, growth.nodes = np.zeros((3, size), np.int64)
    share = np.average(positive, weights=weights)
    growth.easy, growth.chances = np.minimum(recipe.easy, [3 * share, 3 - 3 * share]), np.ones(size)
    growth.sums = np.zeros((splits, growth.chosen.shape[1], recipe.bins))
    growth.sources, growth.wholes = np.zeros((2, 2 * splits + 1))
    growth.splits = np.zeros((recipe.trees, splits))
    growth.inputs, growth.cuts = np.zeros((2, recipe.trees, splits), np.int64)
    growth.leaves = np.zeros((recipe.trees, splits + 1))
    _boost(growth, (size - 1) // recipe.sample + 1)
    return {
        "inputs": varying[growth.inputs],
        "thresholds": edges[growth.inputs, growth.cuts],
        "leaves": growth.leaves,
        "splits": growth.splits,
    }


def _bin_edges(sample: Array, bins: int) -> tuple[Array, Array]:
    """The inputs that vary, and the upper edges of their bins."""
    columns = np.sort(sample.T, axis=1)
    varying = np.union1d(np.flatnonzero(columns[:, 0] < columns[:, -1]), [len(columns) - 1])
    edges = np.full((len(varying), bins), np.inf, np.float32)
    for uppers, column in zip(edges, columns[varying], strict=True):
        # Rare values, such as those of a count that is nearly always 0, get bins of their own.
        values = column if len(distinct := np.unique(column)) > 4 * bins else distinct
        chosen = np.unique(values[np.arange(1, bins) * (len(values) - 1) // bins])
        uppers[: len(chosen)] = chosen
    return varying, edges


@kernel
def _bin(rows: Array, varying: Array, edges: Array, bins: Array) -> None:
    for example in range(len(rows)):
        for i in range(len(varying)):
            value, uppers, passed = rows[example, varying[i]], edges[i], np.int32(0)
            for b in range(len(uppers)):
                passed = np.int32(passed + (value > uppers[b]))
            bins[example, i] = passed


@kernel
def _boost(growth: _Growth, stride: int) -> None:
    owed, chances = 0.0, growth.chances  # examples are taken in turn, as their chances add up
    for tree in range(len(growth.leaves)):
        count, seen = 0, growth.seen
        for example in range(tree % stride, len(chances), stride):
            seen[count], owed = example, owed + chances[example]
            count, owed = count + (owed >= 1), owed - (owed >= 1)
        for place in range(count):
            prefetch(growth.bins[seen[min(place + _AHEAD, count - 1)]])
            _catch_up(growth, tree, place)
        for depth in range(growth.depth):
            _gather(growth, tree, depth, count)
            for node in range((1 << depth) - 1, (2 << depth) - 1):
                _split(growth, tree, node)


@helper
def _catch_up(growth: _Growth, trees: int, place: int) -> None:
    """Add the trees grown since the example was last seen, and put it at the next one's root."""
    example = growth.seen[place]
    bins, inputs, cuts, log_odds = growth.bins[example], growth.inputs, growth.cuts, growth.log_odds[example]
    for tree in range(growth.applied[example], trees):
        node = 0
        for _ in range(growth.depth):
            node = 2 * node + 1 + (bins[inputs[tree, node]] > cuts[tree, node])
        log_odds += growth.leaves[tree, node - inputs.shape[1]]
    growth.log_odds[example], growth.applied[example], growth.nodes[place] = log_odds, trees, 0
    share, weight = 1 / (1 + math.exp(-log_odds)), growth.weights[example]
    gradient, hessian = weight * (growth.positive[example] - share), weight * share * (1 - share)
    scale = 1 / growth.chances[example]
    growth.gradients[place] = complex(gradient * scale, hessian * scale)
    easy = growth.easy[int(growth.positive[example])]
    if easy:
        growth.chances[example] = max(_LEAST_CHANCE, min(1.0, abs(growth.positive[example] - share) / easy))


@helper
def _gather(growth: _Growth, tree: int, depth: int, count: int) -> None:
    """Sum one level's gradients."""
    sums, bins, nodes, sources = growth.sums, growth.bins, growth.nodes, growth.sources
    first, width, chosen = (1 << depth) - 1, sums.shape[1], growth.chosen[tree]
    for node in range(first, 2 * first + 1):
        if sources[node] == _BY_PASS:
            for i in range(width):
                for b in range(sums.shape[2]):
                    sums[node, i, b] = 0
    seen, gradients, inputs, cuts = growth.seen, growth.gradients, growth.inputs[tree], growth.cuts[tree]
    for place in range(count):
        node, row, gradient = nodes[place], bins[seen[place]], gradients[place]
        if depth:
            nodes[place] = node = 2 * node + 1 + (row[inputs[node]] > cuts[node])
        if sources[node] == _BY_PASS:
            level = sums[node]
            for i in range(width):
                level[np.uint64(i), row[np.uint64(chosen[i])]] += (
                    gradient  # unsigned indices need no wrapping
                )
    for node in range(first, 2 * first + 1):
        parent, sibling = (node - 1) // 2, ((node - 1) ^ 1) + 1
        if sources[node] == _BY_SUBTRACTION:
            for i in range(width):
                for b in range(sums.shape[2]):
                    sums[node, i, b] = sums[parent, i, b] - sums[sibling, i, b]


@helper
def _split(growth: _Growth, tree: int, node: int) -> None:
    """Choose the node's best cut, or send everything left. On the last level, set its two leaves."""
    sums, ridge, splits = growth.sums[node], growth.ridge, growth.inputs.shape[1]
    is_open = growth.sources[node] != _NONE
    whole = 0j if is_open else growth.wholes[node]
    if is_open:
        for b in range(sums.shape[1]):
            whole += sums[0, b]
    best, best_left, is_cut = _value(whole, ridge) * whole.real + _LEAST_GAIN, whole, False
    growth.inputs[tree, node], growth.cuts[tree, node] = 0, sums.shape[1] - 1
    growth.splits[tree, node] = growth.rate * _value(whole, ridge)
    if is_open and whole.imag:
        for i in range(len(sums)):
            left = 0j
            for b in range(sums.shape[1] - 1):
                left += sums[i, b]
                right, below, above = whole - left, left.imag + ridge, whole.imag - left.imag + ridge
                if left.real**2 * above + right.real**2 * below < best * below * above or not sums[i, b].imag:
                    continue  # as most are, without a division
                gain = _value(left, ridge) * left.real + _value(right, ridge) * right.real
                if gain > best:
                    best, best_left, is_cut = gain, left, True
                    growth.inputs[tree, node], growth.cuts[tree, node] = growth.chosen[tree, i], b
    child, larger = 2 * node + 1, int(2 * best_left.imag < whole.imag)
    growth.wholes[child], growth.wholes[child + 1] = best_left, whole - best_left
    growth.sources[child + larger] = _BY_SUBTRACTION if is_cut else _NONE
    growth.sources[child + 1 - larger] = _BY_PASS if is_cut else _NONE
    if child >= splits:
        growth.leaves[tree, child - splits] = growth.rate * _value(best_left, ridge)
        growth.leaves[tree, child - splits + 1] = growth.rate * _value(whole - best_left, ridge)


@helper
def _value(gradient: complex, ridge: float) -> float:
    """The Newton step for a leaf with this gradient and hessian."""
    return gradient.real / (gradient.imag + ridge)
