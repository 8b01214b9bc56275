"""The weighted tree algorithm (Cesa-Bianchi, Gentile, Vitale and Zappella, JMLR 2013)."""

import functools

import numpy as np

from sapflow.compiled import Array
from sapflow_protocols.evaluation.dataset import labelling
from sapflow_protocols.evaluation.forests import rooted
from sapflow_protocols.evaluation.models import line
from sapflow_protocols.evaluation.predictor import Answers, Context, Scorer


class WeightedTreeAlgorithm(Scorer):
    """Each forest is laid out on a line, and votes for the nearest revealed label on it."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._lines = [line.line_of(rooted(forest)) for forest in context.forests()]

    @functools.cached_property
    def _search(self) -> line.Lines:
        return line.Lines(self._lines)

    def scores(self, target: int) -> Array:
        votes = np.zeros(len(self.counts))
        line.add_votes(self._search, target, votes)
        return votes

    def update(self, target: int, label: int) -> None:
        super().update(target, label)
        line.reveal(self._search, target, label)

    def batch(self, targets: Array, labels: Array, questions: Array) -> Answers:
        size = self.context.network.size
        known, votes = labelling(size, targets, labels), np.zeros((size, len(self.counts)))
        for member in self._lines:
            line.add_all_votes(member.order, member.gaps(), known, votes)
        return self.decide_batch(votes[questions], labels)
