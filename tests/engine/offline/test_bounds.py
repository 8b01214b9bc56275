import math

import numpy as np
import pytest
from scipy.special import rel_entr
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import check_estimator

from sapflow import ExponentialWeightsClassifier, KernelClassifier, exponential_weights_bound, rkhs_bound

LEARNERS = [ExponentialWeightsClassifier(), KernelClassifier(components=20)]


def kl(q, p):
    return rel_entr(q, p) + rel_entr(1 - q, 1 - p)


def population(size, noise=0.1):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(size, 2))
    return points, np.where((points[:, 0] > 0.25) ^ (rng.random(size) < noise), 1, -1)


@pytest.mark.parametrize("learner", [ExponentialWeightsClassifier(), KernelClassifier()])
def test_scikit_learn_conventions(learner):
    check_estimator(learner, on_skip=None)


def test_a_known_value():
    assert exponential_weights_bound(0.1, 1000, 100, 0.05) == pytest.approx(0.178314, abs=1e-6)


@pytest.mark.parametrize("risk", [0, 1e-9, 0.1, 0.6])
@pytest.mark.parametrize(("m", "gamma", "eta", "delta"), [(50, 3, 0.4, 1), (10**6, 900, 0.01, 1e-9)])
def test_each_bound_meets_its_formula_with_equality(risk, m, gamma, eta, delta):
    log = math.log(2 * math.sqrt(m) / delta)
    bound = exponential_weights_bound(risk, m, gamma, delta)
    assert bound > risk
    assert m * kl(risk, bound) == pytest.approx(gamma * math.sqrt(2 / m * log) + gamma**2 / (2 * m) + log)
    bound = rkhs_bound(risk, m, gamma, eta, delta)
    assert bound > risk
    assert m * kl(risk, bound) == pytest.approx(
        2 * gamma / (eta**2 * m) * math.log(8 / delta) + log + math.log(2)
    )


def test_a_vacuous_bound_says_so():
    for bound in (
        exponential_weights_bound(0.1, 10, 100),
        rkhs_bound(0, 5, 1e300, 1e-300),
        rkhs_bound(1, 5, 1, 1),
    ):
        assert bound.vacuous
        assert bound <= 1
        assert "vacuous" in str(bound)
    useful = exponential_weights_bound(0.1, 1000, 100)
    assert not useful.vacuous
    assert float(str(useful)) == useful
    assert all(clone(learner).fit(*population(8)).bound_.vacuous for learner in LEARNERS)


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize(("m", "delta", "noise"), [(2000, 0.05, 0.1), (60, 0.5, 0.3)])
def test_a_bound_fails_in_at_most_a_delta_share_of_runs(learner, m, delta, noise):
    points, labels = population(1500, noise)  # finite, so the true risk is known exactly
    learner, failures = clone(learner).set_params(delta=delta), []
    for sample in np.random.default_rng(1).integers(0, len(points), (100, m)):
        chances = learner.fit(points[sample], labels[sample]).predict_proba(points)
        failures.append(np.where(labels == 1, *chances.T).mean() > learner.bound_)
        assert m < 2000 or not learner.bound_.vacuous
    assert np.mean(failures) <= delta


def test_exponential_weights_follow_their_definition():
    points, labels = population(200)
    other = FrozenEstimator(LogisticRegression().fit(*population(30)))
    rules = [lambda X: np.sign(X[:, 0]), lambda X: np.sign(X[:, 1]), other]
    learner = clone(ExponentialWeightsClassifier(rules, gamma=7)).fit(points, labels)
    votes = np.array([rules[0](points), rules[1](points), other.predict(points)])
    risks = (votes != labels).mean(axis=1)
    weights = np.exp(-7 * risks) / np.exp(-7 * risks).sum()
    np.testing.assert_allclose(learner.predict_proba(points)[:, 1], weights @ (votes == 1))
    assert learner.bound_ == pytest.approx(exponential_weights_bound(weights @ risks, 200, 7))


def test_the_kernel_learner_minimises_its_objective_and_reports_its_process():
    points, labels = population(300)
    learner = KernelClassifier(lambda X: 5 * X, eta=0.05, gamma=2).fit(points, labels)
    signed = labels[:, None] * points / np.linalg.norm(points, axis=1, keepdims=True)
    gradient = 2 * 0.05 * learner.coef_ - np.clip(1.5 - signed @ learner.coef_, 0, 1) @ signed / 300
    np.testing.assert_allclose(gradient, 0, atol=1e-7)
    draws = np.random.default_rng(0).normal(learner.coef_, 2**-0.5, (20_000, 2))
    assert learner.empirical_risk_ == pytest.approx((draws @ signed.T < 0).mean(), abs=0.005)
    assert learner.bound_ == rkhs_bound(learner.empirical_risk_, 300, 2, 0.05)


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_choice_of_gamma_is_paid_for_and_unequal_weights_get_no_certificate(learner):
    points, labels = population(500)
    chosen = clone(learner).set_params(gamma=[1, 30, 900]).fit(points, labels, np.full(500, 1 / 500))
    fixed = clone(learner).set_params(gamma=chosen.gamma_, delta=0.05 / 3).fit(points, labels)
    assert chosen.bound_ == pytest.approx(fixed.bound_)
    expected = clone(chosen).fit(points[:300], labels[:300]).predict_proba(points)
    assert chosen.fit(points, labels, (np.arange(500) < 300) / 300).bound_ is None
    np.testing.assert_allclose(chosen.predict_proba(points), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("risk", 1.1),
        ("risk", math.nan),
        ("m", 0),
        ("m", 2.5),
        ("gamma", 0),
        ("eta", 0),
        ("delta", 0),
        ("delta", 2),
    ],
)
def test_a_bound_refuses_a_parameter_by_name(name, value):
    given = {"risk": 0.1, "m": 100, "gamma": 1, "delta": 0.05} | {name: value}
    with pytest.raises(ValueError, match=f"^{name} must be"):
        rkhs_bound(**{"eta": 1} | given)
    if name != "eta":
        with pytest.raises(ValueError, match=f"^{name} must be"):
            exponential_weights_bound(**given)


@pytest.mark.parametrize(
    ("learner", "settings"),
    [
        *((ExponentialWeightsClassifier, {"classifiers": given}) for given in ([], [3], [lambda X: X[:, 0]])),
        *((ExponentialWeightsClassifier, {"gamma": given}) for given in ([], [1, -1], "big")),
        *(
            (KernelClassifier, {name: 0})
            for name in ("eta", "delta", "components", "length_scale", "features")
        ),
    ],
)
def test_a_learner_refuses_a_parameter_by_name(learner, settings):
    with pytest.raises(ValueError, match=f"^{next(iter(settings))}"):
        learner(**settings).fit(*population(20))
