"""How many trees to grow, and how deep, by how the last ones did on the labels that came after them.

Those labels are a test that costs no example. Each run takes one step: it grows more if the last trees or the
last level helped there, and less if they did harm.
"""

from typing import NamedTuple

import numpy as np

from sapflow.compiled import Array
from sapflow.models.trees import Model, Trees

FEWEST, MOST, SHALLOWEST, DEEPEST = 40, 140, 3, 7
_STEP = 20  # trees
_LEAST_TESTED = 5  # labels outside the commonest class
# A part's worth is the multiple of it that would have been best. Above a half, it lowered the loss.
_TREES_WORTH, _LEVEL_WORTH = (0.2, 0.5), (0.6, 0.9)


class Size(NamedTuple):
    """`trees` are for each class."""

    trees: int
    depth: int


SMALLEST, USUAL = Size(FEWEST, SHALLOWEST), Size(100, 4)


def next_size(model: Model, rows: Array, later: Array, labels: Array, weights: Array, places: Array) -> Size:
    """`later` are places in `rows`, with these labels and weights. `places` are those of the model's inputs."""
    size = Size(len(model["leaves"]) // len(model["classes"]), model["inputs"].shape[1].bit_length())
    if len(later) - np.bincount(labels).max(initial=0) < _LEAST_TESTED:
        return size
    upper = model["inputs"].shape[1] // 2
    pruned = {
        "inputs": model["inputs"][:, :upper],
        "masks": model["masks"][:, :upper],
        "leaves": model["splits"][:, upper:],
    }
    whole, shallow = (_terms(model | change, rows, later, places) for change in ({}, pruned))
    log_odds, truths = model["bases"] + whole.sum(axis=2), labels[:, None] == model["classes"]

    def step(part: Array, bounds: tuple[float, float]) -> int:
        chances = 1 / (1 + np.exp(-(log_odds - part / 2).clip(-30, 30)))
        slope = np.sum(weights[:, None] * part * (truths - chances))
        curvature = np.sum(weights[:, None] * part * part * chances * (1 - chances))
        worth = 0.5 + slope / curvature if curvature > 1e-9 else 0.0
        LOG.append(round(float(worth), 2))
        return int(worth > bounds[1]) - int(worth < bounds[0])

    trees = size.trees + _STEP * step(whole[:, :, -_STEP:].sum(axis=2), _TREES_WORTH)
    depth = size.depth + step((whole - shallow).sum(axis=2), _LEVEL_WORTH)
    LOG.append(tuple(size))
    return Size(max(FEWEST, min(MOST, trees)), max(SHALLOWEST, min(DEEPEST, depth)))


LOG = []


def _terms(model: Model, rows: Array, examples: Array, places: Array) -> Array:
    """By example, class and tree."""
    trees = Trees()
    trees.load(model, places)
    return trees.terms(rows, examples).reshape(len(examples), len(model["classes"]), -1)
