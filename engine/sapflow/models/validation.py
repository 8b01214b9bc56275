"""How the trees in use did on the labels that came after them, and so how large the next are to be.

Those labels are a test that costs no example. A part of the trees has a worth: the multiple of it that would
have been best there. Above a half, it lowered the loss. The parts are the last trees, and the deepest
level. The evidence fades from run to run.
"""

from typing import NamedTuple

import numpy as np

from sapflow.compiled import Array
from sapflow.models.trees import Model, Trees, trees_of

FEWEST, MOST, SHALLOWEST, DEEPEST = 60, 140, 3, 7
LAST_TREES, DEEPEST_LEVEL = range(2)
"""The rows of a table of evidence. Its columns are a part's slope, its curvature and the slope's variance."""
_STEP = 20  # trees
_WORTH = {LAST_TREES: (0.0, 0.5), DEEPEST_LEVEL: (0.7, 1.0)}  # below which to grow less, and above which more
_SURE = 1.0  # standard errors
_FADING = (0.8, 0.8, 0.8**2)


class Size(NamedTuple):
    """`trees` are for each class."""

    trees: int
    depth: int


SMALLEST, USUAL = Size(40, SHALLOWEST), Size(100, 5)


def evidence_of(
    model: Model, places: Array, rows: Array, later: Array, labels: Array, weights: Array
) -> Array:
    """`later` are places in `rows`, with these labels and weights. `places` are the model's inputs'."""
    found, trees = model["evidence"] * _FADING, Trees()
    for label, base in zip(model["classes"], model["bases"], strict=True):
        own = np.flatnonzero(model["owners"] == label)
        trees.load(trees_of(model, own), places)
        terms, by_level = trees.parts(model["splits"][own], rows, later)
        chances = 1 / (1 + np.exp(-(base + terms.sum(axis=1)).clip(-30, 30)))
        parts = np.column_stack([terms[:, -_STEP:].sum(axis=1), by_level[:, -1]])
        errors, curvatures = weights * ((labels == label) - chances), weights * chances * (1 - chances)
        parts -= _sum(curvatures, parts) / max(
            curvatures.sum(), 1e-30
        )  # a change in the overall rate is no evidence
        squares = np.square(parts)
        figures = np.column_stack([_sum(errors, parts), _sum(curvatures, squares), _sum(errors**2, squares)])
        found += figures
    return found


def _sum(weights: Array, rows: Array) -> Array:
    """Not by BLAS, whose rounding depends on its threads."""
    return np.einsum("i,ij", weights, rows)


def _above(evidence: Array, worth: float) -> Array:
    """By how many standard errors."""
    slope, curvature, variance = evidence.T
    return (slope + (1 - worth) * curvature) / np.sqrt(np.maximum(variance, curvature) + 1e-12)


def next_size(model: Model, evidence: Array) -> Size:
    """One step at most. The evidence for a step is spent on it."""
    steps = [
        int(_above(evidence[part], high) > _SURE) - int(_above(evidence[part], low) < -_SURE)
        for part, (low, high) in _WORTH.items()
    ]
    evidence[np.flatnonzero(steps)] = 0
    trees = len(model["leaves"]) // len(model["classes"]) + _STEP * steps[LAST_TREES]
    depth = model["inputs"].shape[1].bit_length() + steps[DEEPEST_LEVEL]
    return Size(max(FEWEST, min(MOST, trees)), max(SHALLOWEST, min(DEEPEST, depth)))
