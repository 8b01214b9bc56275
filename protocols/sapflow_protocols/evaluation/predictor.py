"""The one interface of every model in the harness.

A target is a vertex's index or a pair of them, and a label is a class's index. `predict` and
`update` define a model. `online` and `batch` run a whole protocol; a model may override them with
something faster that gives the same answers. The blend's `batch` on vertices is `sapflow predict`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sapflow.compiled import Array
from sapflow.events import Describe
from sapflow.events.options import Options
from sapflow.events.values import Label
from sapflow.graph.labels import TIE
from sapflow_protocols.evaluation.dataset import NO_CLASS, Topology
from sapflow_protocols.evaluation.forests import sampler

Answer = tuple[int, Array]
"""A class or NO_CLASS, and each class's probability: zeros with no answer, NaN if there are none."""


class Answers(NamedTuple):
    """An `Answer` in each row."""

    guesses: Array
    probabilities: Array


@dataclass(frozen=True)
class Context:
    """All that a model may know before the first label."""

    network: Topology
    classes: list[Label]
    signed: bool = False
    options: Options = field(default_factory=Options)
    tree_kind: str = "engine"
    exact: bool = False
    features: tuple[Describe, ...] = ()
    retrain_hook: Callable[..., Any] | None = None
    vertex_hook: Callable[..., Any] | None = None

    def named(self, target: Any) -> Any:
        """A target as its vertex's name, or as a pair of names."""
        names = self.network.names
        return (names[target[0]], names[target[1]]) if self.signed else names[target]

    def forests(self) -> Iterator[Topology]:
        forest = sampler(self.network, self.tree_kind)
        return (forest(self.options.seed, member) for member in range(self.options.trees))


class Predictor(ABC):
    """A model serves one run: one of `online`, `batch`, or any sequence of single steps."""

    def __init__(self, context: Context) -> None:
        self.context = context

    @abstractmethod
    def predict(self, target: Any) -> Answer:
        """Answer for a target whose label has not been given."""

    @abstractmethod
    def update(self, target: Any, label: int) -> None:
        """Learn a target's label."""

    def online(self, targets: Array, labels: Array, delay: int = 0) -> Answers:
        """Predict each target in turn, and learn its label `delay` questions later."""
        asked, given, answers = targets.tolist(), labels.tolist(), []
        for i, target in enumerate(asked):
            answers.append(self.predict(target))
            if i >= delay:
                self.update(asked[i - delay], given[i - delay])
        return stacked(answers)

    def batch(self, targets: Array, labels: Array, questions: Array) -> Answers:
        """Learn these labels, then answer the questions and learn nothing more."""
        for target, label in zip(targets.tolist(), labels.tolist(), strict=True):
            self.update(target, label)
        return stacked([self.predict(target) for target in questions.tolist()])

    def stepwise(self, targets: Array, labels: Array, questions: Array) -> Answers:
        """As `batch`, but always with the answers of single steps."""
        return self.batch(targets, labels, questions)


class Scorer(Predictor):
    """A model that gives each class a score from 0 up, and settles the rest as the engine does."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.counts = np.zeros(len(context.classes))

    @abstractmethod
    def scores(self, target: Any) -> Array:
        """All zeros if no label reaches the target."""

    def predict(self, target: Any) -> Answer:
        answers = decide(self.scores(target)[None], self.counts[None])
        return int(answers.guesses[0]), answers.probabilities[0]

    def update(self, target: Any, label: int) -> None:
        self.counts[label] += 1

    def online_scores(self, targets: Array, labels: Array, delay: int) -> Array:
        asked, given = targets.tolist(), labels.tolist()
        scores = np.zeros((len(asked), len(self.counts)))
        for i, target in enumerate(asked):
            scores[i] = self.scores(target)
            if i >= delay:
                self.update(asked[i - delay], given[i - delay])
        return scores

    def online(self, targets: Array, labels: Array, delay: int = 0) -> Answers:
        counts = counts_by_round(labels, len(self.counts), delay)
        return decide(self.online_scores(targets, labels, delay), counts)

    def decide_batch(self, scores: Array, labels: Array) -> Answers:
        return decide(scores, np.bincount(labels, minlength=len(self.counts))[None])


def decide(scores: Array, counts: Array, second: Array | None = None) -> Answers:
    """Without scores the revealed counts decide. Ties go by `second`, by the counts, then to the first."""
    probabilities = normalised(np.where(scores.any(axis=1, keepdims=True), scores, counts))
    best = probabilities >= probabilities.max(axis=1, keepdims=True) - TIE
    if second is not None:
        second = np.where(best, normalised(second), -1)
        best = second >= second.max(axis=1, keepdims=True) - TIE
    return Answers(
        np.where(probabilities.any(axis=1), np.where(best, counts, -1).argmax(axis=1), NO_CLASS),
        probabilities,
    )


def normalised(scores: Array) -> Array:
    """Rows that sum to 1, or stay zero."""
    totals = scores.sum(axis=1, keepdims=True)
    return scores / np.where(totals > 0, totals, 1)


def counts_by_round(labels: Array, classes: int, delay: int) -> Array:
    """How many labels of each class have arrived before each question."""
    arrivals, rounds = np.zeros((len(labels), classes)), np.arange(delay + 1, len(labels))
    arrivals[rounds, labels[: len(rounds)]] = 1
    return arrivals.cumsum(axis=0)


def stacked(answers: list[Answer]) -> Answers:
    return Answers(np.array([guess for guess, _ in answers]), np.array([row for _, row in answers]))
