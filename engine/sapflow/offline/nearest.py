"""The weighted nearest-neighbour graph of Cesa-Bianchi, Gentile, Vitale and Zappella (JMLR 2013).

Two points are joined if either is among the other's k nearest. At distance d their weight is
exp(-d² / s), where s is the mean of the two points' mean squared distances to their neighbours.
The search is exact: about n log n in few dimensions, and n² in many. Memory is O(nk).
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sapflow.events.checks import count
from sapflow.events.values import MIN_WEIGHT


class NeighbourGraph(NamedTuple):
    """Each link once, as row numbers with the source below the target, in sorted order."""

    size: int
    sources: NDArray[np.int64]
    targets: NDArray[np.int64]
    weights: NDArray[np.float64]

    def adjacency(self) -> sparse.csr_array:
        half = sparse.csr_array((self.weights, (self.sources, self.targets)), shape=(self.size, self.size))
        return (half + half.T).tocsr()


def nearest_neighbour_graph(points: Any, k: int = 10) -> NeighbourGraph:
    """Join each row of a dense or sparse table to its k nearest, or to all others if there are fewer.

    Weights lie between the engine's least weight and 1. Equal points are joined with weight 1.
    """
    from sklearn.neighbors import NearestNeighbors

    k = count("the number of neighbours", k)
    table = _conditioned(_checked(points))
    n = table.shape[0]
    k = min(k, n - 1)
    if k < 1:
        return NeighbourGraph(n, np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))
    near = NearestNeighbors(n_neighbors=k).fit(table).kneighbors(return_distance=False)
    # The search's own distances come from inner products, which leave equal points slightly apart.
    squares = np.column_stack([_squared_norms(table - table[column]) for column in near.T])
    a, b = np.repeat(np.arange(n), k), near.ravel().astype(np.int64)
    codes, first = np.unique(np.minimum(a, b) * n + np.maximum(a, b), return_index=True)
    sources, targets = np.divmod(codes, n)
    spread = squares.mean(axis=1)
    scale = (spread[sources] + spread[targets]) / 2
    ratios = np.divide(squares.ravel()[first], scale, out=np.zeros(len(codes)), where=scale > 0)
    return NeighbourGraph(n, sources, targets, np.maximum(np.exp(-ratios), MIN_WEIGHT))


def _checked(points: Any) -> Any:
    if sparse.issparse(points):
        table: Any = sparse.csr_array(points, dtype=np.float64)
    else:
        try:
            table = np.asarray(points, dtype=np.float64)
        except (TypeError, ValueError, OverflowError) as error:
            raise ValueError(f"points must be a table of numbers: {error}") from None
    if table.ndim != 2 or 0 in table.shape:
        raise ValueError(f"points must be a table with a row for each point, not of shape {table.shape}")
    if not np.isfinite(table.data if sparse.issparse(table) else table).all():
        cells = sparse.coo_array(table)
        bad = np.flatnonzero(~np.isfinite(cells.data))[0]
        place = f"row {cells.row[bad]}, column {cells.col[bad]} (counted from 0)"
        raise ValueError(f"points must be finite, but {place} is {cells.data[bad]}")
    return table


def _conditioned(table: Any) -> Any:
    """The same shape of cloud near the origin and of unit size, so that squares keep their digits."""
    if sparse.issparse(table):
        table = table.copy()
        table.data = _unit_sized(table.data)
        return table
    table = _unit_sized(table)
    return _unit_sized(table - np.quantile(table, 0.5, axis=0, method="lower"))


def _unit_sized(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.ldexp(values, -np.frexp(np.abs(values).max(initial=0))[1])  # exact, unlike a division


def _squared_norms(rows: Any) -> NDArray[np.float64]:
    return np.asarray((rows * rows).sum(axis=1)).ravel()
