"""What the data-dependent kernel reads from the points: landmarks, a graph, and its covariance."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import pairwise_distances_argmin
from sklearn.utils.extmath import row_norms

from sapflow.compiled import Array
from sapflow.events.values import MIN_WEIGHT
from sapflow.offline.laplacian import LaplacianSolver
from sapflow.offline.nearest import nearest_neighbour_graph

_SAMPLE_PER_LANDMARK = 25
_LEAST_DENSITY = 1e-4  # so that an outlier stays attached
_SMALL_GRAPH = 2000


def choose_landmarks(points: Any, wanted: int, random: np.random.RandomState) -> Array:
    """Rows near the k-means centres of a sample. They cover the data more evenly than random rows."""
    order = random.permutation(points.shape[0])
    if wanted == len(order):
        return np.arange(wanted)
    sample = points[order[: _SAMPLE_PER_LANDMARK * wanted]]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # fewer distinct points than centres
        centres = KMeans(wanted, n_init=1, max_iter=10, random_state=random).fit(sample).cluster_centers_
    nearest = np.unique(order[pairwise_distances_argmin(centres, sample)])
    return np.sort(np.concatenate([nearest, order[~np.isin(order, nearest)]])[:wanted])


def neighbour_graph(points: Any, neighbours: int) -> sparse.csr_array:
    """Join the distinct points, and tie each copy to its original. Copies would crowd out neighbours."""
    n, width = points.shape
    fingerprints = sparse.csr_array(points).sorted_indices() @ np.random.default_rng(0).normal(size=width)
    _, distinct, group = np.unique(fingerprints, return_index=True, return_inverse=True)
    links = _density_graph(points[distinct], neighbours).tocoo()
    copies = np.flatnonzero(distinct[group] != np.arange(n))
    originals, degrees = distinct[group[copies]], links.sum(axis=1)
    # Together the copies weigh as much as their original.
    ties = (np.where(degrees > 0, degrees, 1.0) / np.bincount(group))[group[copies]]
    ends = np.r_[distinct[links.row], copies, originals], np.r_[distinct[links.col], originals, copies]
    return sparse.csr_array((np.r_[links.data, ties, ties], ends), shape=(n, n))


def _density_graph(points: Any, neighbours: int) -> sparse.csr_array:
    """The nearest-neighbour graph, with its links weakened where points are sparse.

    Its own weights adapt to the local scale, so a thin bridge between two clusters would conduct
    as well as their cores.
    """
    graph = nearest_neighbour_graph(points, neighbours)
    if not len(graph.sources):
        return graph.adjacency()
    parts = np.array_split(np.arange(len(graph.sources)), neighbours)
    squares = np.concatenate(
        [row_norms(points[graph.sources[part]] - points[graph.targets[part]], squared=True) for part in parts]
    )
    ends = np.concatenate([graph.sources, graph.targets])
    spread = np.bincount(ends, np.tile(squares, 2)) / np.bincount(ends)
    scale = spread[graph.sources] + spread[graph.targets]
    dense = np.quantile(scale[scale > 0], 0.25) if scale.any() else 1.0
    density = np.maximum((dense / np.maximum(scale, dense)) ** 2, _LEAST_DENSITY)
    return graph._replace(weights=graph.weights * density).adjacency()


def given_graph(graph: Any, n: int) -> sparse.csr_array:
    """A user's adjacency matrix or networkx graph. Of a link's two directions the heavier counts."""
    if hasattr(graph, "is_multigraph"):
        import networkx as nx

        numbered = set(graph) == set(range(n))
        graph = nx.to_scipy_sparse_array(graph, range(n) if numbered else None) if len(graph) else [[]]
    try:
        links = sparse.csr_array(graph if sparse.issparse(graph) else np.asarray(graph), dtype=np.float64)
    except (TypeError, ValueError):
        raise ValueError("graph must be an adjacency matrix or a networkx graph") from None
    if links.shape != (n, n):
        raise ValueError(f"graph must have a vertex for each of the {n} points, not shape {links.shape}")
    if not (np.isfinite(links.data) & (links.data >= 0)).all():
        raise ValueError("graph must have finite weights that are not negative")
    upper = sparse.triu(links.maximum(links.T), 1, format="csr")
    upper.eliminate_zeros()
    # A vertex's variance is one over its degree, which must not overflow.
    upper.data = np.maximum(upper.data, MIN_WEIGHT * upper.data.max(initial=0))
    return upper + upper.T


def component_shares(links: sparse.csr_array) -> Array:
    """For each point, the size of its component over that of the largest."""
    component = connected_components(links, directed=False)[1]
    sizes = np.bincount(component)
    return sizes[component] / sizes.max()


def landmark_covariance(links: sparse.csr_array, landmarks: Array, power: int, ridge: float) -> Array:
    """The landmarks' block of Q⁻¹, by one sparse solve for each. It is positive definite by construction.

    With D the degrees and M = L + (ridge/n) D, Q is M for power 1 and M D⁻¹ M for power 2.
    """
    n, degrees = links.shape[0], links.sum(axis=1)
    degrees[degrees == 0] = np.median(degrees[degrees > 0]) if degrees.any() else 1.0
    leaks = ridge / n * degrees
    units = sparse.eye_array(n, format="csc")[:, landmarks]
    # The kernel smooths a solve's error away, so only a small graph, where digits are cheap, gets them all.
    columns = LaplacianSolver(links, leaks).solve(units, tolerance=1e-12 if n <= _SMALL_GRAPH else 1e-3)
    if power == 1:
        return columns.T @ ((sparse.diags_array(links.sum(axis=1) + leaks) - links) @ columns)
    columns *= np.sqrt(degrees)[:, None]
    return columns.T @ columns
