"""Even samples of examples, by class."""

import numpy as np

from sapflow.compiled import Array


def thinned(labels: Array, strides: Array) -> Array:
    """Whether each example is kept, if one in `strides[class]` is, from the newest back."""
    kept = np.zeros(len(labels), bool)
    for label in np.unique(labels).tolist():
        kept[np.flatnonzero(labels == label)[:: -strides[label]]] = True
    return kept


def balanced(labels: Array, about: int) -> Array:
    """Whether each example is in a sample of this size or less, in which every class has a like say."""
    sizes = np.bincount(labels)
    return thinned(labels, 1 + sizes * np.count_nonzero(sizes) // about)
