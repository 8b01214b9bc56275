"""The data-dependent kernel of Lever, Diethe and Shawe-Taylor (AISTATS 2012), in nearly linear time.

A function's norm is its RBF norm plus η times its roughness on a graph of all the points, measured
through its values at l landmarks. With A the landmarks' block of the graph's Q⁻¹, K̂ the RBF kernel
among them and k_x a point's RBF values to them, the kernel is K(x, x') - η k_xᵀ (A + η K̂)⁻¹ k_x'.
A fit costs l sparse solves and O(n l) memory.

With Laplacian L, degrees D and M = L + (ridge/n) D, Q is M at power 1, and M D⁻¹ M at power 2. The landmarks
are chosen near k-means centres. The neighbour graph's links are weakened where points are sparse, which keeps
apart clusters that touch.
"""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.metrics import euclidean_distances
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from sapflow.compiled import Array
from sapflow.events.checks import count, number
from sapflow.events.errors import brief
from sapflow.events.values import MAX_FEATURE_SIZE, NetworkxGraph
from sapflow.loading.graphs import Table
from sapflow.offline import geometry

_LANDMARKS = 200
_NEARBY_LANDMARKS = 5
_REACH = 2.5  # the RBF's squared width, in squared distances between nearby landmarks
_VARIANCE = 10.0  # of the outputs, in total: enough for a linear model's default penalty to be mild
_NEGLIGIBLE = 1e-13


class DataDependentKernel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Maps points to features in which those of one cluster or manifold lie close together.

    Fit it on all points, labelled or not. Inner products of the outputs are the kernel's Nyström
    approximation, exact when either point is a landmark.

    After `fit`: `landmark_indices_`, `graph_`, `gamma_`, `eta_` and `scale_`.

    Args:
        landmarks: How many points the features are built on: by default 200, or all if there are fewer.
        neighbours: The k of the nearest-neighbour graph.
        gamma: The base kernel is exp(-gamma d²). None sets it from the points, as for `eta` and `scale`.
        eta: Weighs the graph against the base kernel.
        power: The power of the graph's Laplacian in the regulariser: 1 or 2.
        ridge: A constant that is added to the diagonal of that Laplacian.
        scale: Multiplies the kernel.
        random_state: Chooses the landmarks.

    Example:
        >>> DataDependentKernel(landmarks=2).fit_transform([[0.0], [0.1], [5.0], [5.1]]).shape
        (4, 2)
    """

    def __init__(
        self,
        landmarks: int | None = None,
        *,
        neighbours: int = 10,
        gamma: float | None = None,
        eta: float | None = None,
        power: int = 2,
        ridge: float = 0.1,
        scale: float | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.landmarks = landmarks
        self.neighbours = neighbours
        self.gamma = gamma
        self.eta = eta
        self.power = power
        self.ridge = ridge
        self.scale = scale
        self.random_state = random_state

    def fit(self, X: Table, y: object = None, graph: Table | NetworkxGraph | None = None) -> Self:
        """`graph`, an adjacency matrix or a networkx graph on X's rows, replaces the nearest neighbours."""
        points = check_array(X, accept_sparse="csr", dtype=np.float64, input_name="X")
        if max(points.max(), -points.min()) > MAX_FEATURE_SIZE:
            raise ValueError(f"X must be within ±{MAX_FEATURE_SIZE:g}, so that squared distances are finite")
        n = points.shape[0]
        wanted = self._check_parameters(n)
        links = None if graph is None else geometry.given_graph(graph, n)
        random = check_random_state(self.random_state)
        validate_data(self, X, skip_check_array=True)
        # Distances come from inner products, which lose their digits far from the origin.
        self._origin = None if sparse.issparse(points) else np.median(points, axis=0)
        points = self._shifted(points)
        self.graph_ = geometry.neighbour_graph(points, min(self.neighbours, n)) if links is None else links
        self.landmark_indices_ = geometry.choose_landmarks(points, wanted, random)
        self._landmarks = points[self.landmark_indices_]
        squares = euclidean_distances(self._landmarks, squared=True)
        self.gamma_ = _default_gamma(squares) if self.gamma is None else float(self.gamma)
        covariance = geometry.landmark_covariance(self.graph_, self.landmark_indices_, self.power, self.ridge)
        self._deform(np.exp(-self.gamma_ * squares), covariance)
        self._n_features_out = wanted
        return self

    def transform(self, X: Table) -> Array:
        """One feature for each landmark, for points seen in `fit` and new ones alike."""
        return self._base(self._checked(X), self._landmarks) @ self._projection

    def kernel(self, X: Table, Y: Table | None = None) -> Array:
        """The kernel itself between the rows of X and of Y, with no Nyström approximation."""
        left = self._checked(X)
        right = left if Y is None else self._checked(Y)
        first, second = (self._base(side, self._landmarks) @ self._removed for side in (left, right))
        return self.scale_ * (self._base(left, right) - first @ second.T)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _check_parameters(self, n: int) -> int:
        wanted = min(_LANDMARKS, n) if self.landmarks is None else count("landmarks", self.landmarks)
        if wanted > n:
            raise ValueError(f"landmarks must be at most the number of points (n_samples={n}), not {wanted}")
        count("neighbours", self.neighbours)
        number("ridge", self.ridge, 1e-4, 1e12)
        if isinstance(self.power, bool) or self.power not in (1, 2):
            raise ValueError(f"power must be 1 or 2, not {brief(self.power)}")
        for name in ("gamma", "eta", "scale"):
            if getattr(self, name) is not None:
                number(name, getattr(self, name), 0, above=name != "eta")
        return wanted

    def _deform(self, base: Array, covariance: Array) -> None:
        """Find the directions of the base kernel's feature space that the graph shrinks independently.

        Each keeps a share in (0, 1] of its variance, so no rounding can make the kernel indefinite.
        """
        variances, axes = np.linalg.eigh(base)
        roots = np.sqrt(np.where(variances > _NEGLIGIBLE * variances[-1], variances, 0.0))
        _, singular_values, turn = np.linalg.svd(_inverse_root(covariance) @ (axes * roots))
        shares = geometry.component_shares(self.graph_)[self.landmark_indices_]
        self.eta_ = float(_default_knee(covariance, shares) / variances[-1] if self.eta is None else self.eta)
        kept = 1 / (1 + self.eta_ * singular_values**2)
        whitening = (axes * np.divide(1, roots, out=np.zeros_like(roots), where=roots > 0)) @ turn.T
        projection = (whitening * np.sqrt(kept))[:, ::-1]
        spread = (base @ projection).var(axis=0).sum()
        automatic = _VARIANCE / spread if spread > _NEGLIGIBLE else 1.0
        self.scale_ = float(automatic if self.scale is None else self.scale)
        self._projection, self._removed = projection * np.sqrt(self.scale_), whitening * np.sqrt(1 - kept)

    def _checked(self, X: Any) -> Any:
        check_is_fitted(self)
        return self._shifted(validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False))

    def _shifted(self, X: Any) -> Any:
        if self._origin is None:
            return X
        return (X.toarray() if sparse.issparse(X) else X) - self._origin

    def _base(self, left: Any, right: Any) -> Array:
        values = euclidean_distances(left, right, squared=True)
        values *= -self.gamma_
        return np.exp(values, out=values)


def _default_gamma(squares: Array) -> float:
    """Wide enough to interpolate between landmarks, and narrow enough to tell clusters apart."""
    apart = np.where(squares > _NEGLIGIBLE * squares.max(), squares, np.inf)
    nearby = np.sort(apart, axis=1)[:, :_NEARBY_LANDMARKS]
    nearby = nearby[np.isfinite(nearby)]
    return float(1 / (_REACH * np.median(nearby))) if len(nearby) else 1.0


def _default_knee(covariance: Array, shares: Array) -> float:
    """The graph's variance above which modes count alike; below it, they fade in proportion.

    It lies just above the first mode after the constant, which is the one that splits the clusters.
    Small components have huge variances, so each landmark counts by its component's share.
    """
    modes = np.linalg.eigvalsh(covariance * shares * shares[:, None])[::-1]
    return float(3 * max(modes.take(1, mode="clip"), _NEGLIGIBLE * modes[0]))


def _inverse_root(covariance: Array) -> Array:
    """R with Rᵀ R = covariance⁻¹. Weakly attached landmarks have huge variances, so scale first."""
    deviations = np.sqrt(np.diag(covariance))
    values, axes = np.linalg.eigh(covariance / deviations / deviations[:, None])
    return (axes / np.sqrt(np.maximum(values, 1e-16 * values[-1]))).T / deviations
