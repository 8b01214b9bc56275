"""How good a model's answers were."""

from typing import NamedTuple

import numpy as np

from sapflow.compiled import Array
from sapflow_protocols.evaluation.dataset import NO_CLASS
from sapflow_protocols.evaluation.predictor import Answers

LEAST_PROBABILITY = 1e-9
"""Log loss raises a smaller probability to this, as the engine does, since a vote share can be zero."""


class Quality(NamedTuple):
    trials: int
    mistakes: int
    macro_f1: float
    mcc: float
    log_loss: float | None


def quality(answers: Answers, truth: Array) -> Quality:
    """No answer is a mistake, and for the MCC a class of its own that is never right."""
    trials, classes = answers.probabilities.shape
    guesses = np.where(answers.guesses == NO_CLASS, classes, answers.guesses)
    actual, guessed, right = (
        np.bincount(labels, minlength=classes + 1).astype(np.float64)
        for labels in (truth, guesses, truth[guesses == truth])
    )
    met = np.flatnonzero((actual + guessed)[:classes])
    spread = np.sqrt((trials**2 - guessed @ guessed) * (trials**2 - actual @ actual))
    likelihoods = answers.probabilities[np.arange(trials), truth]
    loss = float(-np.log(np.maximum(likelihoods, LEAST_PROBABILITY)).mean())
    return Quality(
        trials=trials,
        mistakes=trials - int(right.sum()),
        macro_f1=float(np.mean(2 * right[met] / (actual + guessed)[met])),
        mcc=float((right.sum() * trials - guessed @ actual) / spread) if spread else 0.0,
        log_loss=None if np.isnan(loss) else loss,
    )
