"""The baseline that ignores the graph."""

from typing import Any

import numpy as np

from sapflow.compiled import Array
from sapflow_protocols.evaluation.predictor import Answers, Scorer


class Majority(Scorer):
    """The commonest class so far: with no scores, the counts always decide."""

    def scores(self, target: Any) -> Array:
        return np.zeros(len(self.counts))

    def online_scores(self, targets: Array, labels: Array, delay: int) -> Array:
        return np.zeros((len(targets), len(self.counts)))

    def batch(self, targets: Array, labels: Array, questions: Array) -> Answers:
        return self.decide_batch(np.zeros((len(questions), len(self.counts))), labels)
