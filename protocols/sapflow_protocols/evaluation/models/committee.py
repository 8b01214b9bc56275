"""Committees of Shazoo and of D-propagation, over any kind of tree."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec.structs import replace as replace_fields

from sapflow.compiled import Array
from sapflow.forests.batch_inference import infer_forest
from sapflow_protocols.evaluation.dataset import labelling
from sapflow_protocols.evaluation.models.engine import EngineModel
from sapflow_protocols.evaluation.predictor import (
    Answer,
    Answers,
    Context,
    Predictor,
    counts_by_round,
    decide,
    normalised,
)


class Committee(Predictor):
    """Online it is the engine, or a one-tree engine on each tree of another kind. Batch is O(n) a tree."""

    def __init__(self, context: Context, model: str) -> None:
        super().__init__(context)
        self._model = model
        self._counts = np.zeros(len(context.classes))

    def _engines(self) -> Iterator[EngineModel]:
        if self.context.tree_kind == "engine":
            yield EngineModel(self.context, self._model)
            return
        alone = replace_fields(self.context.options, trees=1)
        for forest in self.context.forests():
            yield EngineModel(replace(self.context, network=forest, options=alone), self._model)

    @functools.cached_property
    def _members(self) -> list[EngineModel]:
        return list(self._engines())

    def predict(self, target: Any) -> Answer:
        each = (member.predict(target) for member in self._members)
        answers = self._pool((Answers(np.array([g]), p[None]) for g, p in each), self._counts[None])
        return int(answers.guesses[0]), answers.probabilities[0]

    def update(self, target: Any, label: int) -> None:
        self._counts[label] += 1
        for member in self._members:
            member.update(target, label)

    def online(self, targets: Array, labels: Array, delay: int = 0) -> Answers:
        each = (member.online(targets, labels, delay) for member in self._engines())
        return self._pool(each, counts_by_round(labels, len(self._counts), delay))

    def batch(self, targets: Array, labels: Array, questions: Array) -> Answers:
        counts = np.bincount(labels, minlength=len(self._counts))
        classes, codes = np.unique(labels, return_inverse=True)
        known, coupling = labelling(self.context.network.size, targets, codes), self.context.options.coupling
        votes, marginals = np.zeros((2, len(questions), len(counts)))
        for forest in self.context.forests():
            ends = np.column_stack([forest.sources, forest.targets])
            own_votes, own_marginals = infer_forest(ends, forest.weights, known, coupling)
            votes[:, classes] += own_votes[questions]
            marginals[:, classes] += own_marginals[questions]
        return decide(marginals if self._model == "dprop" else votes, counts[None], votes)

    def _pool(self, members: Iterable[Answers], counts: Array) -> Answers:
        if self.context.tree_kind == "engine":
            return next(iter(members))
        probabilities, picks = np.zeros((2, *counts.shape))
        prior = normalised(counts)
        for guesses, given in members:
            # A tree on which Shazoo abstains answers with the prior, and has no vote.
            abstains = (np.abs(given - prior) < 1e-12).all(axis=1, keepdims=True) & (self._model == "shazoo")
            probabilities += np.where(abstains, 0, given)
            picks += guesses[:, None] == np.arange(counts.shape[1])
        return decide(probabilities, counts, picks if self._model == "dprop" else None)
