"""Exact marginals of a Markov random field on a fixed tree, under changing evidence.

This is D-propagation: Herbster, Pasteris and Vitale, "Online sum-product computation over trees",
NIPS 2012.
"""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sapflow.compiled import Array, entry_point
from sapflow.events.errors import brief
from sapflow.forests.mrf_kernels import UNKNOWN, Field, marginals, observe
from sapflow.forests.mrf_pieces import NOTHING, Pieces


class TreeMRF:
    """A Markov random field on a tree with the vertices 0 to n-1, each in one of K states.

    Building costs O(n K³), `update` and `delete` O(height K³), and `predict` O(height K²), at worst.

    Args:
        edges: The tree's edges, as an array of shape (n-1, 2).
        potentials: `potentials[e, i, j]` weighs state i at `edges[e, 0]` together with state j at
            `edges[e, 1]`. Any finite number from 0 up will do.

    Example:
        >>> tree = TreeMRF([[0, 1]], [[[3, 1], [1, 3]]])
        >>> tree.update(0, 1)
        >>> tree.predict(1).round(2).tolist()
        [0.25, 0.75]
    """

    def __init__(self, edges: ArrayLike, potentials: ArrayLike) -> None:
        pairs = _as_edges(edges)
        weights = _as_potentials(potentials, len(pairs))
        self._size, self._states = len(pairs) + 1, weights.shape[1]
        self._field = Field(Pieces(pairs), weights)
        self._observe = entry_point(observe, self._field, 0, 0)
        self._marginals = entry_point(marginals, self._field, 0, np.empty(1))
        if not self._observe(NOTHING, UNKNOWN):
            raise ValueError("the zeros in the potentials rule out every assignment of states")

    @property
    def height(self) -> int:
        """The height χ of the decomposition tree: 1 for a star, about log₂ n for a path."""
        return self._field.pieces.height

    def update(self, v: int, state: int) -> None:
        """Reveal or correct the state of v. Evidence of probability zero is refused."""
        v, state = _as_index(v, self._size, "vertex"), _as_index(state, self._states, "state")
        before = self._field.evidence.item(v)
        if not self._observe(v, state):
            self._observe(v, before)
            raise ValueError(
                f"state {state} at vertex {v} is impossible: the potentials give it probability zero"
                " with the other revealed states"
            )

    def delete(self, v: int) -> None:
        """Forget the state of v, if it was revealed."""
        self._observe(_as_index(v, self._size, "vertex"), UNKNOWN)

    def predict(self, v: int) -> Array:
        """The probability of each state of v, given all revealed states."""
        out = np.empty(self._states)
        self._marginals(_as_index(v, self._size, "vertex"), out)
        return out


def _as_index(value: Any, count: int, what: str) -> int:
    if (type(value) is int or isinstance(value, Integral)) and 0 <= int(value) < count:
        return int(value)
    raise ValueError(f"{what} must be an integer from 0 to {count - 1}, not {brief(value)}")


def _as_numbers(given: Any, what: str) -> Array:
    try:
        if not np.iscomplexobj(given):
            return np.asarray(given, np.float64)
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError(f"{what} must be a rectangular array of real numbers, not {brief(given)}")


def _as_edges(edges: ArrayLike) -> Array:
    pairs = _as_numbers(edges, "edges")
    if pairs.shape == (0,):
        pairs = pairs.reshape(0, 2)
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        raise ValueError(f"edges must have shape (n-1, 2), not {pairs.shape}")
    fits = (pairs >= 0) & (pairs <= len(pairs)) & (pairs == np.floor(pairs))
    if not fits.all():
        e, end = np.argwhere(~fits)[0]
        raise ValueError(
            f"edges[{e}] names {pairs[e, end]:.15g}, but a tree with {len(pairs)} edges"
            f" has the vertices 0 to {len(pairs)}"
        )
    return pairs.astype(np.int64)


def _as_potentials(potentials: ArrayLike, edges: int) -> Array:
    weights = _as_numbers(potentials, "potentials")
    if weights.ndim != 3 or len(weights) != edges or not 0 < weights.shape[1] == weights.shape[2]:
        raise ValueError(f"potentials must have shape ({edges}, K, K), a matrix an edge, not {weights.shape}")
    fits = np.isfinite(weights) & (weights >= 0)
    if not fits.all():
        e, i, j = np.argwhere(~fits)[0]
        raise ValueError(f"potentials[{e}, {i}, {j}] must be finite and not negative, not {weights[e, i, j]}")
    usable = weights.any(axis=(1, 2))
    if not usable.all():
        raise ValueError(f"potentials[{usable.argmin()}] is all zeros, which rules out every pair of states")
    return weights
