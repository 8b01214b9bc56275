"""The two binary learners that `bounds` is about, as scikit-learn classifiers.

`predict_proba` gives the chance of each answer of the randomised classifier, whose risk `bound_`
limits. `predict` gives its likelier answer, which errs at most twice as often.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize
from scipy.special import ndtr, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.preprocessing import normalize
from sklearn.utils import check_array, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from sapflow.compiled import Array
from sapflow.events.checks import count, number
from sapflow.events.errors import brief
from sapflow.offline.bounds import RiskBound, exponential_weights_bound, rkhs_bound

_THRESHOLDS = np.linspace(-3, 3, 25)[:, None]


class _CertifiedClassifier(ClassifierMixin, BaseEstimator):
    """What the learners share: two classes, a choice of gamma that the bound pays for, and `bound_`."""

    gamma: Any
    delta: float

    def predict_proba(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        positive = np.clip(
            self._chance_of_positive(validate_data(self, X, dtype=np.float64, reset=False)), 0, 1
        )
        return np.column_stack([1 - positive, positive])

    def predict(self, X: ArrayLike) -> Array:
        likelier = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likelier]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _chance_of_positive(self, X: Array) -> Array:
        raise NotImplementedError

    def _sample(self, X: Any, y: Any, sample_weight: Any) -> tuple[Array, Array, Array, int]:
        """The points, whether each is positive, their shares of the weight, and the sample's size."""
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        self.classes_, positive = np.unique(y, return_inverse=True)
        if len(self.classes_) != 2:
            raise ValueError(
                f"Only binary classification is supported, and y has {len(self.classes_)} class(es)"
            )
        weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, np.float64)
        if weights.shape != y.shape or not (np.isfinite(weights) & (weights >= 0)).all() or not weights.any():
            raise ValueError(
                "sample_weight must have a finite weight of 0 or more for each row, not all zero"
            )
        shares = weights / weights.sum()
        if np.ptp(weights) == 0:
            return X, positive == 1, shares, len(y)
        # Weights that count repeats give their sum; weights that sum to 1 give their effective size.
        return X, positive == 1, shares, round(min(max(weights.sum(), 1 / np.square(shares).sum()), 1e15))

    def _certify(
        self, grid: Array, risk_at: Callable[[float], float], bound: Callable[..., RiskBound], shares: Array
    ) -> None:
        """Take the gamma with the least bound. Trying G of them costs a union bound: δ/G each."""
        given = grid if self.gamma is None else np.ravel(np.array(self.gamma, object))
        gammas = [number("gamma", gamma, 0, above=True) for gamma in given]
        if not gammas:
            raise ValueError("gamma must be a number or a sequence of numbers, not empty")
        delta = number("delta", self.delta, 0, 1, above=True) / len(gammas)
        risks = [min(float(risk_at(gamma)), 1.0) for gamma in gammas]
        bounds = [bound(risk, gamma, delta) for risk, gamma in zip(risks, gammas, strict=True)]
        best = int(np.argmin(bounds))
        self.gamma_, self.empirical_risk_ = gammas[best], risks[best]
        self.bound_ = bounds[best] if np.ptp(shares) == 0 else None  # the theorems weigh examples equally


class ExponentialWeightsClassifier(_CertifiedClassifier):
    """Draws one of a fixed set of classifiers, in proportion to exp(-gamma × its training error).

    After `fit`: `weights_`, `gamma_`, `empirical_risk_`, and `bound_` (None under unequal weights).

    Args:
        classifiers: Functions from X to labels, or fitted models, chosen without seeing the sample. By
            default stumps: each feature against -3, -2.75, ..., 3, both ways round.
        gamma: A number, or several to choose from. By default the powers of 2 from 2 to 4096.
        delta: The chance that `bound_` may fail.

    Example:
        >>> ExponentialWeightsClassifier().fit([[-1], [1]] * 50, [0, 1] * 50).predict([[2]]).tolist()
        [1]
    """

    def __init__(
        self, classifiers: Sequence[object] | None = None, gamma: ArrayLike | None = None, delta: float = 0.05
    ) -> None:
        self.classifiers = classifiers
        self.gamma = gamma
        self.delta = delta

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        X, positive, shares, m = self._sample(X, y, sample_weight)
        risks = np.concatenate([(votes != positive) @ shares for votes in self._votes(X)])
        self._certify(
            2.0 ** np.arange(1, 13),
            lambda gamma: softmax(-gamma * risks) @ risks,
            lambda risk, gamma, delta: exponential_weights_bound(risk, m, gamma, delta),
            shares,
        )
        self.weights_ = softmax(-self.gamma_ * risks)
        return self

    def _chance_of_positive(self, X: Array) -> Array:
        chance, start = np.zeros(len(X)), 0
        for votes in self._votes(X):
            chance += self.weights_[start : start + len(votes)] @ votes
            start += len(votes)
        return chance

    def _votes(self, X: Array) -> Iterator[Array]:
        """Blocks with a row for each classifier: whether it calls each point positive."""
        if self.classifiers is None:
            yield from (np.vstack([column > _THRESHOLDS, column <= _THRESHOLDS]) for column in X.T)
            return
        if not isinstance(self.classifiers, list | tuple) or not self.classifiers:
            raise ValueError(f"classifiers must be a list of one or more, not {brief(self.classifiers)}")
        for i, classifier in enumerate(self.classifiers):
            predict = getattr(classifier, "predict", classifier)
            labels = np.asarray(predict(X) if callable(predict) else None)
            if labels.shape != (len(X),) or not np.isin(labels, self.classes_).all():
                raise ValueError(f"classifiers[{i}] must give one of {self.classes_.tolist()} for each row")
            yield (labels == self.classes_[1])[None]


class KernelClassifier(_CertifiedClassifier):
    """Minimises mean hinge loss + eta ‖h‖², and answers with a Gaussian process around h.

    The kernel is the cosine between feature vectors, so K(x, x) = 1. The process has covariance K/gamma.
    After `fit`: `coef_`, `eta_`, `gamma_`, `empirical_risk_`, and `bound_` (None under unequal weights).

    Args:
        features: A function from X to those vectors, or a fitted transformer, which for `bound_` to hold
            must not have seen the sample. By default random Fourier pairs for the RBF kernel.
        eta: By default 2/√m, for m examples.
        gamma: A number, or several to choose from. By default the powers of 2 up to 2²⁰.
        delta: The chance that `bound_` may fail.
        length_scale: Of the default features. By default √(d/2), for d columns.
        components: How many pairs they have.
        random_state: Chooses them.

    Example:
        >>> KernelClassifier().fit([[-1], [1]] * 50, [0, 1] * 50).predict([[1]]).tolist()
        [1]
    """

    def __init__(
        self,
        features: Callable[[Array], object] | BaseEstimator | None = None,
        eta: float | None = None,
        gamma: ArrayLike | None = None,
        delta: float = 0.05,
        length_scale: float | None = None,
        components: int = 200,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.features = features
        self.eta = eta
        self.gamma = gamma
        self.delta = delta
        self.length_scale = length_scale
        self.components = components
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        X, positive, shares, m = self._sample(X, y, sample_weight)
        self.eta_ = 2 / math.sqrt(m) if self.eta is None else number("eta", self.eta, 0, above=True)
        length = math.sqrt(X.shape[1] / 2) if self.length_scale is None else self.length_scale
        shape = (X.shape[1], count("components", self.components))
        spread = 1 / number("length_scale", length, 0, above=True)
        self.frequencies_ = check_random_state(self.random_state).normal(0, spread, shape)
        vectors = self._vectors(X)
        signs = np.where(positive, 1.0, -1.0)
        self.coef_ = _minimise_hinge(vectors, signs, shares, self.eta_)
        margins = signs * (vectors @ self.coef_)
        self._certify(
            2.0 ** np.arange(21),
            lambda gamma: ndtr(-margins * math.sqrt(gamma)) @ shares,
            lambda risk, gamma, delta: rkhs_bound(risk, m, gamma, self.eta_, delta),
            shares,
        )
        return self

    def _chance_of_positive(self, X: Array) -> Array:
        return ndtr(self._vectors(X) @ self.coef_ * math.sqrt(self.gamma_))

    def _vectors(self, X: Array) -> Array:
        if self.features is None:
            angles = X @ self.frequencies_
            return np.hstack([np.cos(angles), np.sin(angles)]) / math.sqrt(angles.shape[1])
        transform = getattr(self.features, "transform", self.features)
        if not callable(transform):
            raise ValueError(f"features must be a function or a fitted transformer, not {brief(transform)}")
        return normalize(
            check_array(transform(X), accept_sparse="csr", dtype=np.float64, input_name="features")
        )


def _minimise_hinge(vectors: Any, signs: Array, shares: Array, eta: float) -> Array:
    """The hinge loss, with its corner rounded between margins of ½ and 1½: convex and 1-Lipschitz.

    The logistic loss pulls half as hard at 0, which at one eta halves the margins and weakens the bound.
    """

    def objective(coef: Array) -> tuple[float, Array]:
        short = 1.5 - signs * (vectors @ coef)
        pull = np.clip(short, 0, 1)
        loss = shares @ (pull * (short - pull / 2))
        return loss + eta * coef @ coef, 2 * eta * coef - vectors.T @ (shares * pull * signs)

    limits = {"ftol": 0, "gtol": 1e-10, "maxiter": 2000}
    found = minimize(objective, np.zeros(vectors.shape[1]), method="L-BFGS-B", jac=True, options=limits)
    if np.abs(found.jac).max() > 1e-6:
        raise ValueError(
            f"eta {eta:g} is too small: the fit did not reach the minimum that the bound assumes"
        )
    return found.x
