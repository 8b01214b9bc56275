"""Boosted trees as plain arrays, and how a row is scored by them."""

from typing import Any

import numpy as np

from sapflow.compiled import Array, Struct, array, helper, kernel
from sapflow.models.binning import bin_of

Model = dict[str, Any]
"""It has the `names` of a row's inputs, the fields of a `Binning` of those, and the arrays of `Trees`."""


class Trees(Struct):
    """Complete trees, one a row. Split s leads to 2 s + 2 if its mask has its input's bin, else 2 s + 1."""

    reads: Array = array(np.int64)  # by input: its place in a row, or -1 if the row lacks it
    edges: Array = array(np.float32, 2)
    is_categorical: Array = array(np.bool_)
    inputs: Array = array(np.int64, 2)
    masks: Array = array(np.int64, 2)
    leaves: Array = array(np.float64, 2)
    # Of the last row:
    bins: Array = array(np.uint8)
    reached: Array = array(np.int64)  # by tree: its leaf
    by_input: Array = array(np.float64)  # scratch

    def load(self, model: Model | None, places: Array | None = None) -> None:
        """`places` has those of the model's named inputs in a row, if they have changed."""
        if model is None:
            self.reads, self.leaves = np.zeros(0), np.zeros((0, 0))
            return
        self.reads = model["reads"] if places is None else places[model["reads"]]
        self.edges, self.is_categorical = model["edges"], model["is_categorical"]
        self.inputs, self.masks, self.leaves = model["inputs"], model["masks"], model["leaves"]
        self.bins, self.reached = np.zeros(len(self.reads)), np.zeros(len(self.leaves))
        self.by_input = np.zeros(len(self.reads))

    def terms(self, rows: Array, examples: Array) -> Array:
        """What each tree adds for each of these rows."""
        terms = np.zeros((len(examples), len(self.leaves)))
        _write_terms(self, np.require(rows, np.float32, ("C", "W")), examples, terms)
        return terms

    def parts(self, splits: Array, rows: Array, examples: Array) -> tuple[Array, Array]:
        """The `terms`, and what the splits on the way add by level.

        `splits` has the value that each would have as a leaf.
        """
        widths = len(self.leaves), splits.shape[1].bit_length()
        terms, by_level = (np.zeros((len(examples), width)) for width in widths)
        values, rows = np.hstack([splits, self.leaves]), np.require(rows, np.float32, ("C", "W"))
        _write_parts(self, values, rows, examples, terms, by_level)
        return terms, by_level


def trees_of(model: Model, chosen: Array) -> Model:
    return model | {field: model[field][chosen] for field in ("inputs", "masks", "leaves")}


@helper
def descend(trees: Trees, row: Array) -> None:
    """Write the leaves that the row has `reached`."""
    bins, inputs, masks, reached = trees.bins, trees.inputs, trees.masks, trees.reached
    for i, place in enumerate(trees.reads):
        bins[i] = bin_of(row[place], trees.edges[i], trees.is_categorical[i]) if place >= 0 else 0
    for tree in range(len(trees.leaves)):
        reached[tree] = 0
    width = 1
    while width < trees.leaves.shape[1]:  # level by level, so that no step waits for the one before
        for tree in range(len(trees.leaves)):
            node = np.uint64(width - 1 + reached[tree])
            reached[tree] = 2 * reached[tree] + (masks[tree, node] >> bins[np.uint64(inputs[tree, node])] & 1)
        width *= 2


@helper
def term_of(trees: Trees, tree: int) -> float:
    """For the last row."""
    return trees.leaves[tree, trees.reached[tree]]


@helper
def add_by_input(trees: Trees, splits: Array, tree: int, scale: float, by_input: Array) -> None:
    """What each split on the last row's way adds to the tree's term (Saabas 2014)."""
    node, value = trees.inputs.shape[1] + trees.reached[tree], term_of(trees, tree)
    while node:
        node = (node - 1) >> 1
        by_input[trees.inputs[tree, node]] += scale * (value - splits[tree, node])
        value = splits[tree, node]


@helper
def trees_log_odds(trees: Trees, row: Array) -> float:
    """Of trees that correct the row's last input."""
    descend(trees, row)
    total = np.float64(row[-1])
    for tree in range(len(trees.leaves)):
        total += term_of(trees, tree)
    return total


@kernel
def _write_terms(trees: Trees, rows: Array, examples: Array, terms: Array) -> None:
    for place, example in enumerate(examples):
        descend(trees, rows[example])
        for tree in range(len(trees.leaves)):
            terms[place, tree] = term_of(trees, tree)


@kernel
def _write_parts(
    trees: Trees, values: Array, rows: Array, examples: Array, terms: Array, by_level: Array
) -> None:
    for place, example in enumerate(examples):
        descend(trees, rows[example])
        for tree in range(len(trees.leaves)):
            terms[place, tree], node = term_of(trees, tree), trees.inputs.shape[1] + trees.reached[tree]
            for level in range(by_level.shape[1] - 1, -1, -1):
                parent = (node - 1) >> 1
                by_level[place, level] += values[tree, node] - values[tree, parent]
                node = parent
