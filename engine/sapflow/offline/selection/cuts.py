"""The minimum cut for real weights, from SciPy's maximum flow for integers."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

_UNITS = 2**29  # the two directions of an edge must fit in 32 bits together
_TOLERANCE = 1e-12


def minimum_cut(adjacency: sparse.csr_matrix, a: int, b: int) -> float:
    """The least weight that parts a from b.

    Each round scales the flow that may still be missing to whole units and routes what it can.
    Rounding loses at most a unit an edge, so the gap between flow and cut shrinks by 2^29 / m.
    """
    residual = adjacency.copy()
    cut = gap = float(min(adjacency[a].sum(), adjacency[b].sum()))
    while gap > _TOLERANCE * cut:
        unit = gap / _UNITS
        capacities = residual.copy()
        capacities.data = (residual.data.clip(0, 2 * gap) / unit).clip(0, _UNITS + 1).astype(np.int32)
        flow = csgraph.maximum_flow(capacities, a, b).flow
        residual = residual - flow * unit
        near = np.zeros(adjacency.shape[0], bool)
        near[csgraph.breadth_first_order(capacities - flow > 0, a, return_predecessors=False)] = True
        cut = float(adjacency[near][:, ~near].sum())
        gap = float(residual[near][:, ~near].sum())
    return cut
