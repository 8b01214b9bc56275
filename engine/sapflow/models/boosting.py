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
from sapflow.compiled.intrinsics import bit_length
from sapflow.models.binning import MOST_BINS, Binning, dense_binning
from sapflow.models.trees import Model

_LEAST_GAIN = 2.0
_AHEAD, _SEED = 6, 0
_NOTHING = 1e-9  # of a hessian: what a subtraction leaves of an empty bin
_Split = tuple[float, complex, int]
"""Its gain, the sum of the gradients that go left, and its mask."""
_CERTAIN = 1 << 16  # as a chance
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
    chosen: Array = array(np.uint32, 2)  # by tree: the inputs that it may read
    is_categorical: Array = array(np.bool_)
    nan_apart: Array = array(np.bool_)  # whether the first bin is for NaN alone
    widths: Array = array(np.int64)  # by input: how many bins it uses
    bins: Array = array(np.uint8, 2)  # [example, input]
    columns: Array = array(np.uint8, 2)  # the same by input first
    positive: Array = array(np.float64)
    weights: Array = array(np.float64)
    log_odds: Array = array(np.float64)
    chances: Array = array(np.uint32)  # by example: to be seen by the next tree
    gradients: Array = array(np.complex128)  # with its hessian, so that they add in one instruction
    reached: Array = array(np.uint8)  # its leaf
    seen: Array = array(np.uint32)  # the examples that the growing tree sees, each node's together
    spare: Array = array(np.uint32)
    spans: Array = array(np.int64, 2)  # by node: where those start and stop
    sums: Array = array(np.complex128, 3)  # of their gradients, by input and bin
    is_open: Array = array(np.bool_)  # by node: whether all above it are cut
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
    growth.columns, growth.widths = bins.T, 1 + np.int64(bins.max(axis=0))
    growth.reached, (growth.seen, growth.spare) = np.zeros(size), np.zeros((2, size + 1))
    share = np.average(positive, weights=weights)
    growth.easy, growth.chances = np.minimum(recipe.easy, [3 * share, 3 - 3 * share]), np.full(size, _CERTAIN)
    growth.sums = np.zeros(
        (2 * recipe.depth, growth.chosen.shape[1], recipe.bins + 1)
    )  # no two align in the cache
    growth.spans, (growth.is_open, growth.wholes) = np.zeros((splits, 2)), np.zeros((2, 2 * splits + 1))
    growth.splits, growth.gains = np.zeros((recipe.trees, splits)), np.zeros(width)
    growth.inputs, growth.masks = np.zeros((2, recipe.trees, splits), np.int64)
    growth.leaves = np.zeros((recipe.trees, splits + 1))
    growth.order, growth.steps = np.zeros((2, MOST_BINS))
    _boost(growth, (size - 1) // recipe.sample + 1)
    return {field: getattr(growth, field) for field in ("inputs", "masks", "leaves", "splits", "gains")}


@kernel
def _boost(growth: _Growth, stride: int) -> None:
    owed, chances, seen = (
        0,
        growth.chances,
        growth.seen,
    )  # examples are taken in turn, as their chances add up
    for tree in range(len(growth.leaves)):
        owed %= _CERTAIN
        for example in range(tree % stride, len(chances), stride):
            seen[owed // _CERTAIN], owed = example, owed + chances[example]
        growth.spans[0, 0], growth.spans[0, 1] = 0, owed // _CERTAIN
        for example in seen[: owed // _CERTAIN]:
            _find_gradient(growth, example)
        _add_up(growth, tree, 0)
        node = 0
        while node >= 0:
            node = _grow_node(growth, tree, node)
        _apply(growth, tree)


@helper
def _find_gradient(growth: _Growth, example: int) -> None:
    share, positive = 1 / (1 + math.exp(-growth.log_odds[example])), growth.positive[example]
    weight = growth.weights[example] * (_CERTAIN / growth.chances[example])
    growth.gradients[example] = complex(weight * (positive - share), weight * share * (1 - share))
    easy = growth.easy[int(positive)]
    if easy:
        growth.chances[example] = int(_CERTAIN * max(_LEAST_CHANCE, min(1.0, abs(positive - share) / easy)))


@helper
def _grow_node(growth: _Growth, tree: int, node: int) -> int:
    """Returns the next node, or -1. Depth comes first, so that a node's sums are still in the cache."""
    larger, child = _split(growth, tree, node), 2 * node + 1
    if child < growth.inputs.shape[1]:
        is_cut = growth.masks[tree, node] != 0
        growth.is_open[child] = growth.is_open[child + 1] = is_cut
        if is_cut:  # the smaller part is added up, and the larger found by subtraction
            _partition(growth, tree, node)
            _add_up(growth, tree, child + 1 - larger)
            _subtract(growth, tree, node, child + larger, child + 1 - larger)
        return child
    while node and not node & 1:
        node = (node - 1) >> 1
    return node + 1 if node else -1


@helper
def _partition(growth: _Growth, tree: int, node: int) -> None:
    """Share its span of `seen` between its children."""
    seen, spare, spans, column = (
        growth.seen,
        growth.spare,
        growth.spans,
        growth.columns[growth.inputs[tree, node]],
    )
    start, stop, mask, rights = spans[node, 0], spans[node, 1], growth.masks[tree, node], 0
    for place in range(start, stop):
        example = seen[np.uint64(place)]
        seen[np.uint64(place - rights)] = spare[np.uint64(rights)] = example
        rights += mask >> column[example] & 1
    for place in range(rights):
        seen[np.uint64(stop - rights + place)] = spare[place]
    spans[2 * node + 1, 0], spans[2 * node + 1, 1] = start, stop - rights
    spans[2 * node + 2, 0], spans[2 * node + 2, 1] = stop - rights, stop


@helper
def _room(node: int) -> int:
    """Its place in `sums`. There is room for two nodes of each level."""
    return 2 * bit_length(node + 1) - 2 + (node & 1)


@helper
def _add_up(growth: _Growth, tree: int, node: int) -> None:
    """Its examples' gradients, by input and bin. Unsigned indices need no wrapping."""
    sums, chosen, seen, bins = growth.sums[_room(node)], growth.chosen[tree], growth.seen, growth.bins
    for i in range(len(chosen)):
        for b in range(growth.widths[chosen[i]]):
            sums[i, b] = 0
    start, stop = growth.spans[node, 0], growth.spans[node, 1]
    for place in range(start, stop):
        later, example = seen[np.uint64(min(place + _AHEAD, stop - 1))], seen[np.uint64(place)]
        prefetch(bins[later])
        prefetch(growth.gradients[later:])
        gradient = growth.gradients[example]
        for i in range(0, len(chosen) - 3, 4):  # four reads, and then four writes
            b0, b1, b2, b3 = (
                bins[example, chosen[i]],
                bins[example, chosen[i + 1]],
                bins[example, chosen[i + 2]],
                bins[example, chosen[i + 3]],
            )
            sums[i, b0] += gradient
            sums[i + 1, b1] += gradient
            sums[i + 2, b2] += gradient
            sums[i + 3, b3] += gradient
        for i in range(len(chosen) & -4, len(chosen)):
            sums[i, bins[example, chosen[i]]] += gradient


@helper
def _subtract(growth: _Growth, tree: int, parent: int, node: int, sibling: int) -> None:
    whole, sums, others = growth.sums[_room(parent)], growth.sums[_room(node)], growth.sums[_room(sibling)]
    for i, candidate in enumerate(growth.chosen[tree]):
        for b in range(growth.widths[candidate]):
            sums[i, b] = whole[i, b] - others[i, b]


@helper
def _split(growth: _Growth, tree: int, node: int) -> int:
    """Choose the node's best cut, or send everything left. On the last level, set its two leaves.

    Returns the side of the larger part.
    """
    sums, ridge, splits, chosen = (
        growth.sums[_room(node)],
        growth.ridge,
        growth.inputs.shape[1],
        growth.chosen[tree],
    )
    is_open = not node or growth.is_open[node]
    whole = 0j if is_open else growth.wholes[node]
    for b in range(growth.widths[chosen[0]] * is_open):
        whole += sums[0, b]
    unsplit = _value(whole, ridge) * whole.real
    best, best_input = (unsplit + _LEAST_GAIN, whole, 0), np.int64(0)
    for i in range(len(chosen) * (is_open and whole.imag != 0)):
        candidate = np.int64(chosen[i])
        own = sums[i, : growth.widths[candidate]]
        if growth.is_categorical[candidate]:
            found = _part_categories(growth, own, whole, best)
        else:
            found = _cut(own, whole, ridge, 0, best)
            if growth.nan_apart[candidate] and own[0].imag > _NOTHING:
                found = _cut(own, whole, ridge, 1, found)
        if found[0] > best[0]:
            best, best_input = found, candidate
    gain, best_left, mask = best
    growth.inputs[tree, node], growth.masks[tree, node] = best_input, mask
    growth.splits[tree, node] = growth.rate * _value(whole, ridge)
    growth.gains[best_input] += (mask != 0) * (gain - unsplit)
    child = 2 * node + 1
    growth.wholes[child], growth.wholes[child + 1] = best_left, whole - best_left
    if child >= splits:
        growth.leaves[tree, child - splits] = growth.rate * _value(best_left, ridge)
        growth.leaves[tree, child - splits + 1] = growth.rate * _value(whole - best_left, ridge)
    return int(2 * best_left.imag < whole.imag)


@helper
def _apply(growth: _Growth, tree: int) -> None:
    """Add the tree to every example's log odds. A cut sets one bit in many leaves' numbers at once."""
    reached, leaves = growth.reached, growth.leaves[tree]
    for example in range(len(reached)):
        reached[example] = 0
    for node, mask in enumerate(growth.masks[tree]):
        column, below = growth.columns[growth.inputs[tree, node]], growth.depth + 1 - bit_length(node + 1)
        here, step = np.uint8(((node + 1) << below) - len(leaves)), np.uint8(1 << below - 1)
        if mask and growth.is_categorical[growth.inputs[tree, node]]:
            for example in range(len(reached)):
                reached[example] += step if (reached[example] == here) & (mask >> column[example] & 1) else 0
        elif mask:  # the bins that go left are a run, from `first` on
            first, count = np.uint8(mask & 1), np.uint8(bit_length(~mask) - (mask & 1))
            for example in range(len(reached)):
                reached[example] += (
                    step if (reached[example] == here) & (np.uint8(column[example] - first) >= count) else 0
                )
    for example in range(len(reached)):
        growth.log_odds[example] += leaves[reached[example]]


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
