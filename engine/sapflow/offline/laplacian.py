"""Sparse solves with a graph Laplacian, in time nearly linear in the number of edges.

Conjugate gradients, on many right-hand sides at once, preconditioned by `elimination`. That takes
a few dozen iterations on meshes and on graphs with hubs alike, and whatever the weights.

Algebraic multigrid is not used, since its set-up is dear on graphs with hubs.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse import csgraph

from sapflow.compiled import Array, kernel
from sapflow.offline.elimination import factorise

BLOCK = 32
"""Right-hand sides are solved this many at a time, which fills the processor's vector units."""


class NotConvergedError(ValueError):
    """A solve ran out of iterations. The message gives the accuracy that it reached."""


class LaplacianSolver:
    """Solves (L + diag(ridge)) x = b, where L is the Laplacian of a symmetric weighted adjacency.

    `ridge` is one number or one for each vertex. The `grounded` vertices (indices or a mask) are
    held at 0, and their rows of b are ignored. On a component with neither, x is the
    pseudo-inverse's: b loses its mean there, and x has none. Self-loops have no effect.
    """

    def __init__(self, adjacency: Any, ridge: ArrayLike = 0.0, grounded: ArrayLike | None = None) -> None:
        links = _checked(adjacency)
        self.size: int = links.shape[0]
        self.iterations = 0  # the most that any block of the last solve took
        ground = np.broadcast_to(np.asarray(ridge, np.float64), self.size)
        if not (np.isfinite(ground) & (ground >= 0)).all():
            raise ValueError("ridge must be finite and not negative")
        held = np.zeros(self.size, bool)
        if grounded is not None and np.size(grounded):
            held[np.asarray(grounded)] = True
        ground = ground + links @ held.astype(np.float64)

        # Neighbours get nearby numbers first, so that large graphs are read from the cache.
        free = csgraph.reverse_cuthill_mckee(links, True) if self.size else np.zeros(0, int)
        self._vertices = free = free[~held[free]]
        links, self._ground = links[free][:, free], ground[free]
        order, pivots, shares = factorise(links, self._ground)
        self._links, self._shares = _arrays(links), (order, *_arrays(shares))
        self._inverse_pivots = np.divide(1.0, pivots, out=np.zeros_like(pivots), where=pivots > 0)
        self._floating = _floating_components(links, self._ground)

    def solve(self, b: Any, tolerance: float = 1e-10, max_iterations: int = 1000) -> Array:
        """x for b of shape (n,) or (n, k), dense or sparse.

        `tolerance` is each column's estimated relative error, in energy and in its largest entry.
        """
        b = sparse.csc_matrix(b) if sparse.issparse(b) else np.asarray(b, np.float64)
        if b.ndim not in (1, 2) or b.shape[0] != self.size:
            raise ValueError(f"the right-hand side must have {self.size} rows, not shape {b.shape}")
        columns = b[:, None] if b.ndim == 1 else b
        x = np.zeros(columns.shape)
        self.iterations = 0
        if not len(self._vertices):
            return x.reshape(b.shape)
        for start in range(0, columns.shape[1], BLOCK):
            block = columns[:, start : start + BLOCK][self._vertices]
            block = np.ascontiguousarray(block.toarray() if sparse.issparse(block) else block, np.float64)
            scale = np.maximum(block.max(axis=0), -block.min(axis=0))  # keeps squares in range
            if not np.isfinite(scale).all():
                raise ValueError("the right-hand side must be finite")
            block /= np.where(scale > 0, scale, 1.0)
            found = self._iterate(self._centred(block), tolerance, max_iterations)
            found *= scale
            x[self._vertices, start : start + BLOCK] = self._centred(found)
        return x.reshape(b.shape)

    def _centred(self, block: Array) -> Array:
        if self._floating.nnz:
            block -= self._floating.T @ (self._floating @ block)
        return block

    def _iterate(self, residual: Array, tolerance: float, max_iterations: int) -> Array:
        x, direction, work = np.zeros_like(residual), np.zeros_like(residual), residual.copy()
        energy, curvature, change, size = np.zeros((4, residual.shape[1]))
        _precondition(self._shares, self._inverse_pivots, work, energy, change)
        first, previous = energy.copy(), np.full_like(energy, np.inf)
        for iteration in range(max_iterations + 1):
            active = ~((energy <= tolerance**2 * first) & (change <= tolerance * size)) & (energy != 0)
            if not active.any():
                self.iterations = max(self.iterations, iteration)
                return x
            if iteration < max_iterations:
                _turn(direction, work, _ratio(energy, previous, active))
                _multiply(self._links, self._ground, direction, work, curvature)
                _advance(x, residual, direction, work, _ratio(energy, curvature, active), size)
                previous = energy.copy()
                _precondition(self._shares, self._inverse_pivots, work, energy, change)
        reached = np.maximum(np.sqrt(_ratio(energy, first, active)), _ratio(change, size, active)).max()
        raise NotConvergedError(
            f"the Laplacian solve did not converge: after {max_iterations} iterations "
            f"its relative error is about {reached:.1e}, not {tolerance:g}"
        )


def _checked(adjacency: Any) -> sparse.csr_matrix:
    links = sparse.csr_matrix(adjacency, dtype=np.float64, copy=True)
    if links.shape[0] != links.shape[1]:
        raise ValueError(f"the graph's adjacency matrix must be square, not {links.shape}")
    links.sum_duplicates()
    if not (np.isfinite(links.data) & (links.data >= 0)).all():
        raise ValueError("the graph's weights must be finite and not negative")
    if (abs(links - links.T) > 1e-9 * links).nnz:
        raise ValueError("the graph's adjacency matrix must be symmetric")
    upper = sparse.triu(links, 1, format="csr")
    return upper + upper.T


def _arrays(matrix: sparse.csr_matrix) -> tuple[Array, Array, Array]:
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), matrix.data


def _floating_components(links: sparse.csr_matrix, ground: Array) -> sparse.csr_matrix:
    """The null space: a unit row, constant on the component, for each one with no way to ground."""
    count, component = csgraph.connected_components(links, directed=False)
    members = np.flatnonzero(np.bincount(component, ground, count)[component] == 0)
    heights = np.bincount(component)[component[members]] ** -0.5
    return sparse.csr_matrix((heights, (component[members], members)), shape=(count, len(ground)))


def _ratio(top: Array, bottom: Array, wanted: Array) -> Array:
    return np.divide(top, bottom, out=np.zeros_like(top), where=wanted & (bottom != 0))


@kernel
def _precondition(shares: Any, inverse_pivots: Array, work: Array, energy: Array, change: Array) -> None:
    """Turn the residual in `work` into an estimate of the error; give its energy and largest entry."""
    order, starts, columns, values = shares
    n, width = work.shape
    energy[:] = 0.0
    change[:] = 0.0
    for i in range(n):
        row = work[order[i]]
        for entry in range(starts[i], starts[i + 1]):
            other, share = work[columns[entry]], values[entry]
            for c in range(width):
                other[c] += share * row[c]
        inverse = inverse_pivots[i]
        for c in range(width):
            energy[c] += row[c] * row[c] * inverse
            row[c] *= inverse
    for i in range(n - 1, -1, -1):
        row = work[order[i]]
        for entry in range(starts[i], starts[i + 1]):
            other, share = work[columns[entry]], values[entry]
            for c in range(width):
                row[c] += share * other[c]
        for c in range(width):
            change[c] = max(change[c], abs(row[c]))


@kernel
def _multiply(links: Any, ground: Array, direction: Array, product: Array, curvature: Array) -> None:
    """Sum flows along edges rather than subtract from a degree, which would lose the light edges."""
    starts, columns, weights = links
    n, width = direction.shape
    curvature[:] = 0.0
    for i in range(n):
        here, row, leak = direction[i], product[i], ground[i]
        for c in range(width):
            row[c] = leak * here[c]
        for entry in range(starts[i], starts[i + 1]):
            other, weight = direction[columns[entry]], weights[entry]
            for c in range(width):
                row[c] += weight * (here[c] - other[c])
        for c in range(width):
            curvature[c] += here[c] * row[c]


@kernel
def _turn(direction: Array, error: Array, kept: Array) -> None:
    for i in range(len(direction)):
        for c in range(len(kept)):
            direction[i, c] = error[i, c] + kept[c] * direction[i, c]


@kernel
def _advance(x: Array, residual: Array, direction: Array, work: Array, step: Array, size: Array) -> None:
    """Step along `direction`, whose product `work` holds, and leave the new residual in `work` too."""
    size[:] = 0.0
    for i in range(len(x)):
        for c in range(len(step)):
            x[i, c] += step[c] * direction[i, c]
            size[c] = max(size[c], abs(x[i, c]))
        for c in range(len(step)):
            residual[i, c] -= step[c] * work[i, c]
            work[i, c] = residual[i, c]
