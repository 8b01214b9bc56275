"""The built-in learner: weighted gradient-boosted trees, for signs and for vertices.

Newton boosting on binned inputs (Friedman 2001; Chen and Guestrin 2016). Each tree is grown on a
stride of the batch, so a run costs O(examples × inputs) to bin and a bounded amount more. It may also leave
out most examples that are already easy, and weigh up the rest of them (Ibragimov and Gusev, 2019).

A split sends NaN to whichever side gains more. It parts categories in the order of their steps (Fisher 1958).
"""

import math
from typing import NamedTuple

import numpy as np

from sapflow.compiled import Array, Struct, array, helper, integer, kernel, prefetch, real
from sapflow.models.binning import MOST_BINS, Binning, dense_binning
from sapflow.models.trees import Model, child_of

_LEAST_GAIN = 2.0
_AHEAD, _SEED = 4, 0
_NOTHING = 1e-9  # of a hessian: what a subtraction leaves of an empty bin
_Split = tuple[float, complex, int]
"""Its gain, the sum of the gradients that go left, and its mask."""
# The smaller of two nodes is summed by a pass, and the larger by subtraction. Below no cut neither need be.
_BY_PASS, _BY_SUBTRACTION, _NONE = range(3)
_LEAST_CHANCE = 1 / 16  # of an easy example to be seen by a tree
_CATEGORY_RIDGE = 4.0  # times the ridge, for the steps that order categories
_BY_CHANCE = 2 / math.pi  # about what each category adds to the best gain, where none of them matters
_FEW_INPUTS = 8  # a tree sees at least so many, or it could miss how two of them act together


class Recipe(NamedTuple):
    """A tree sees `sample` examples at most, and a `share` of the inputs. `ridge` adds to a hessian.

    An example whose error was last below `easy` is seen in proportion to that error. It must also be below
    thrice its error at the base rate: where the inputs say little, to thin out more would raise the scores.
    """

    trees: int
    depth: int
    bins: int
    rate: float
    sample: int
    ridge: float
    share: float
    easy: float = 0.0


FOR_SIGNS = Recipe(trees=30, depth=4, bins=32, rate=0.12, sample=12_500, ridge=30.0, share=1.0)


class _Growth(Struct):
    depth: int = integer()
    rate: float = real()
    ridge: float = real()
    easy: Array = array(np.float64)  # for a negative example, and for a positive one
    chosen: Array = array(np.int64, 2)  # by tree: the inputs that it may read
    is_categorical: Array = array(np.bool_)
    nan_apart: Array = array(np.bool_)  # whether the first bin is for NaN alone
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
    masks: Array = array(np.int64, 2)
    leaves: Array = array(np.float64, 2)
    splits: Array = array(np.float64, 2)  # what each would be as a leaf, for explanations
    gains: Array = array(np.float64)  # by input, in all
    # Of the node that is being split:
    order: Array = array(np.int64)  # of a category's bins
    steps: Array = array(np.float64)  # and theirs


def fit_trees(features: Array, names: list[str], labels: Array, weights: Array) -> Model:
    """Trees for signs. They correct the online log odds, the last of `features`."""
    rows = np.require(features, np.float32, ("C", "W"))
    binning = dense_binning(rows[:: 1 + len(rows) // 4000], FOR_SIGNS.bins)
    weights = weights / np.square(weights).sum()  # to their effective number
    bins = binning.bins(rows, np.arange(len(rows)))
    model = boost(bins, binning, labels > 0, weights, rows[:, -1], FOR_SIGNS)
    trees = {field: model[field] for field in ("inputs", "masks", "leaves")}
    return {"names": list(names), **binning._asdict(), **trees}


def boost(
    bins: Array, binning: Binning, positive: Array, weights: Array, start: Array, recipe: Recipe
) -> dict[str, Array]:
    """Grow trees that add to the log odds at the `start`."""
    growth, (size, width), splits = _Growth(), bins.shape, 2**recipe.depth - 1
    growth.depth, growth.rate, growth.ridge = recipe.depth, recipe.rate, recipe.ridge
    shuffled = np.argsort(np.random.RandomState(_SEED).random_sample((recipe.trees, width)), axis=1)
    growth.chosen = np.sort(shuffled[:, : max(_FEW_INPUTS, math.ceil(recipe.share * width))], axis=1)
    growth.is_categorical, growth.nan_apart = binning.is_categorical, binning.edges[:, 0] == -np.inf
    growth.bins, growth.positive, growth.weights = bins, positive, weights
    growth.log_odds, growth.gradients = np.array(start, np.float64), np.zeros(size)
    growth.applied, growth.seen, growth.nodes = np.zeros((3, size), np.int64)
    share = np.average(positive, weights=weights)
    growth.easy, growth.chances = np.minimum(recipe.easy, [3 * share, 3 - 3 * share]), np.ones(size)
    growth.sums = np.zeros((splits, growth.chosen.shape[1], recipe.bins))
    growth.sources, growth.wholes = np.zeros((2, 2 * splits + 1))
    growth.splits, growth.gains = np.zeros((recipe.trees, splits)), np.zeros(width)
    growth.inputs, growth.masks = np.zeros((2, recipe.trees, splits), np.int64)
    growth.leaves = np.zeros((recipe.trees, splits + 1))
    growth.order, growth.steps = np.zeros((2, MOST_BINS))
    _boost(growth, (size - 1) // recipe.sample + 1)
    return {field: getattr(growth, field) for field in ("inputs", "masks", "leaves", "splits", "gains")}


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
        inputs, masks, leaves = growth.inputs[tree], growth.masks[tree], growth.leaves[tree]
        for place, example in enumerate(seen[:count]):  # they are one step from their leaves
            node = growth.nodes[place]
            node = child_of(node, masks[node], growth.bins[example, inputs[node]])
            growth.log_odds[example] += leaves[node - len(inputs)]
            growth.applied[example] = tree + 1


@helper
def _catch_up(growth: _Growth, trees: int, place: int) -> None:
    """Add the trees grown since the example was last seen, and put it at the next one's root."""
    example = growth.seen[place]
    bins, inputs, masks, log_odds = (
        growth.bins[example],
        growth.inputs,
        growth.masks,
        growth.log_odds[example],
    )
    for tree in range(growth.applied[example], trees):
        node = 0
        for _ in range(growth.depth):
            node = child_of(node, masks[tree, node], bins[inputs[tree, node]])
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
    seen, gradients, inputs, masks = growth.seen, growth.gradients, growth.inputs[tree], growth.masks[tree]
    for place in range(count):
        node, row, gradient = nodes[place], bins[seen[place]], gradients[place]
        if depth:
            nodes[place] = node = child_of(node, masks[node], row[inputs[node]])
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
    unsplit = _value(whole, ridge) * whole.real
    best, best_input = (unsplit + _LEAST_GAIN, whole, 0), 0
    if is_open and whole.imag:
        for i, candidate in enumerate(growth.chosen[tree]):
            if growth.is_categorical[candidate]:
                found = _part_categories(growth, sums[i], whole, best)
            else:
                found = _cut(sums[i], whole, ridge, 0, best)
                if growth.nan_apart[candidate] and sums[i, 0].imag > _NOTHING:
                    found = _cut(sums[i], whole, ridge, 1, found)
            if found[0] > best[0]:
                best, best_input = found, candidate
    gain, best_left, mask = best
    is_cut = mask != 0
    growth.inputs[tree, node], growth.masks[tree, node] = best_input, mask
    growth.splits[tree, node] = growth.rate * _value(whole, ridge)
    growth.gains[best_input] += is_cut * (gain - unsplit)
    child, larger = 2 * node + 1, int(2 * best_left.imag < whole.imag)
    growth.wholes[child], growth.wholes[child + 1] = best_left, whole - best_left
    growth.sources[child + larger] = _BY_SUBTRACTION if is_cut else _NONE
    growth.sources[child + 1 - larger] = _BY_PASS if is_cut else _NONE
    if child >= splits:
        growth.leaves[tree, child - splits] = growth.rate * _value(best_left, ridge)
        growth.leaves[tree, child - splits + 1] = growth.rate * _value(whole - best_left, ridge)


@helper
def _cut(sums: Array, whole: complex, ridge: float, first: int, best: _Split) -> _Split:
    """The better of `best` and the cuts that send the bins from `first` up to some bin left."""
    left = 0j
    for b in range(first, len(sums) - 1):
        left += sums[b]
        right, below, above = whole - left, left.imag + ridge, whole.imag - left.imag + ridge
        if left.real**2 * above + right.real**2 * below < best[0] * below * above or not sums[b].imag:
            continue  # as most are, without a division
        gain = _value(left, ridge) * left.real + _value(right, ridge) * right.real
        if gain > best[0]:
            best = gain, left, (-2 << b) | first
    return best


@helper
def _part_categories(growth: _Growth, sums: Array, whole: complex, best: _Split) -> _Split:
    """Those that the node has no example of go with the larger part."""
    order, steps, ridge, count = growth.order, growth.steps, growth.ridge, 0
    usual = _value(whole, ridge)
    for b in range(len(sums)):
        if sums[b].imag > _NOTHING:
            step, place = _value(sums[b] - usual * sums[b].imag, _CATEGORY_RIDGE * ridge), count
            while place and steps[place - 1] > step:
                order[place], steps[place], place = order[place - 1], steps[place - 1], place - 1
            order[place], steps[place], count = b, step, count + 1
    low, mask = 0j, 0
    for b in order[: max(0, count - 1)]:
        low, mask = low + sums[b], mask | 1 << b
        high = whole - low
        gain = _value(low, ridge) * low.real + _value(high, ridge) * high.real - _BY_CHANCE * (count - 2)
        if gain > best[0] and low.imag <= high.imag:
            best = gain, high, mask
        elif gain > best[0]:
            best = gain, low, _mask_of(order[:count]) & ~mask
    return best


@helper
def _mask_of(bins: Array) -> int:
    mask = 0
    for b in bins:
        mask |= 1 << b
    return mask


@helper
def _value(gradient: complex, ridge: float) -> float:
    """The Newton step for a leaf with this gradient and hessian."""
    return gradient.real / (gradient.imag + ridge)
