"""PAC-Bayes risk bounds with distribution-dependent priors (Lever, Laviolette, Shawe-Taylor, TCS 2013).

Each holds with probability 1 - δ over m independent examples, for parameters fixed beforehand, and
bounds the risk of a randomised classifier. Neither has a term for the size of the model class.
"""

import math

from sapflow.events.checks import count, number


class RiskBound(float):
    """An upper bound on a probability of error. It is a float that says when it is vacuous."""

    @property
    def vacuous(self) -> bool:
        """Whether it promises no more than a coin does."""
        return self >= 0.5

    def __repr__(self) -> str:
        return float.__repr__(self) + (" (vacuous)" if self.vacuous else "")


def exponential_weights_bound(risk: float, m: int, gamma: float, delta: float = 0.05) -> RiskBound:
    """The risk of a classifier drawn in proportion to exp(-gamma × its empirical risk) is at most this.

    Args:
        risk: The draw's expected error on the training examples.
        m: The number of training examples.
        gamma: Above 0, and fixed beforehand.
        delta: The chance that the bound may fail.

    Example:
        >>> exponential_weights_bound(0.05, 10_000, 100).vacuous
        False
    """
    m, gamma, log_delta = _checked(m, gamma, delta)
    confidence = math.log(2 * math.sqrt(m)) - log_delta
    return _invert_kl(
        risk, (gamma * math.sqrt(2 * confidence / m) + gamma * gamma / (2 * m) + confidence) / m
    )


def rkhs_bound(risk: float, m: int, gamma: float, eta: float, delta: float = 0.05) -> RiskBound:
    """The risk of the sign of a Gaussian process with mean h and covariance K/gamma is at most this.

    h minimises mean loss + eta ‖h‖² with no intercept, for a convex 1-Lipschitz loss and a kernel
    with K(x, x) ≤ 1 that was not fitted to the sample.

    Args:
        risk: The process's error on the training examples.
        m: The number of training examples.
        gamma: Above 0, and fixed beforehand.
        eta: The weight of the penalty.
        delta: The chance that the bound may fail.

    Example:
        >>> rkhs_bound(0.05, 10_000, 100, 0.1).vacuous
        False
    """
    m, gamma, log_delta = _checked(m, gamma, delta)
    eta = number("eta", eta, 0, above=True)
    divergence = 2 * gamma / eta / eta / m * (math.log(8) - log_delta)
    return _invert_kl(risk, (divergence + math.log(4 * math.sqrt(m)) - log_delta) / m)


def _checked(m: float, gamma: float, delta: float) -> tuple[int, float, float]:
    whole = int(m) if isinstance(m, float) and m.is_integer() else m
    log_delta = math.log(number("delta", delta, 0, 1, above=True))
    return count("m", whole), number("gamma", gamma, 0, above=True), log_delta


def _invert_kl(risk: float, budget: float) -> RiskBound:
    """The largest p with kl(risk, p) ≤ budget, by bisection, rounded up."""
    low = risk = number("risk", risk, 0, 1)
    high = 1.0
    while low < (middle := (low + high) / 2) < high:
        low, high = (middle, high) if _kl(risk, middle) <= budget else (low, middle)
    return RiskBound(high)


def _kl(q: float, p: float) -> float:
    wrong = q * math.log(q / p) if q > 0 else 0.0
    return wrong + (1 - q) * (math.log1p(-q) - math.log1p(-p))
