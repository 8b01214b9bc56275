"""The blend: it gathers the experts' inputs for a vertex, mixes them, and learns from its label."""

import math
from typing import Any

import numpy as np

from sapflow.compiled import Array, Struct, array, helper, integer, kernel, nested, real
from sapflow.graph.features import Row, Rows
from sapflow.graph.labels import UNLABELLED, Labels
from sapflow.graph.links import Links
from sapflow.predictors.blend.bayes import Bayes, bayes_lift, count_tokens
from sapflow.predictors.blend.inputs import (
    BAYES_LIFT,
    DESCRIBED,
    FAR,
    IS_LIFT,
    LEADING,
    LOG_PRIOR,
    LOG_VOTES,
    MARGINALS,
    NEAR,
    OWN_REGRESSION,
    UNREACHED,
    VOTES,
    WIDTH,
)
from sapflow.predictors.blend.local import Survey, neighbour_inputs, overall_inputs
from sapflow.predictors.blend.mixer import Mixer, mix, newton_step
from sapflow.predictors.blend.regression import Regression, count_columns, descend, regress
from sapflow.predictors.blend.tallies import Tallies, count_label
from sapflow.predictors.simple import pick

_GRID = 2.0**24  # the forests' rounding depends on their shape, which a restart changes
_SORTED = 16.0  # a run of one class with a chance below e to the minus this is a sorted file


class Blend(Struct):
    links: Links = nested(Links)
    labels: Labels = nested(Labels)
    features: Rows = nested(Rows)
    tallies: Tallies = nested(Tallies)
    survey: Survey = nested(Survey)
    bayes: Bayes = nested(Bayes)
    regression: Regression = nested(Regression)
    mixer: Mixer = nested(Mixer)
    situation: int = integer()  # of the vertex last consulted
    run_class: int = integer()  # the class last learned
    run_surprise: float = real()  # less the log of the chance of its repeats since another class
    alone: Array = array(np.float64)  # one expert's scores

    def __init__(self, links: Links, labels: Labels, features: Rows) -> None:
        self.links, self.labels, self.features = links, labels, features
        self.tallies, self.bayes, self.regression, self.mixer = Tallies(), Bayes(), Regression(), Mixer()
        self.survey = Survey(links, labels, self.tallies)

    def reserve_classes(self, classes: int) -> None:
        self.tallies.reserve_classes(classes)
        self.survey.reserve_classes(classes)
        self.alone = np.zeros(classes)
        self._reserve_columns(0)

    def _reserve_columns(self, columns: int) -> None:
        self.regression.reserve(columns, self.labels.classes)
        self.bayes.reserve(len(self.regression.columns), self.labels.classes)

    def forget_class(self, number: int) -> None:
        self.regression.weights[: self.regression.rows_used, number] = 0

    def describe(self, vertex: int, row: Row) -> None:
        if (columns := max(row[0], default=-1) + 1) > len(self.regression.columns):
            self._reserve_columns(columns)
        old, _ = self.features.get(vertex)
        if old:
            _count_features(self, vertex, vertex + 1, -1, True)
        self.features.put(vertex, *row)
        _count_features(self, vertex, vertex + 1, 1, True)
        for column in set(old).difference(row[0]):
            if not self.regression.columns["uses"][column]:
                self.regression.forget_column(column)

    def state(self) -> dict[str, Any]:
        return {
            "mixer": self.mixer.state(),
            "run": [self.run_class, self.run_surprise],
            "label_ages": self.tallies.state(),
            "regression": self.regression.state(self.labels.classes),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.mixer.restore(state["mixer"])
        self.run_class, self.run_surprise = state["run"]
        self.tallies.restore(state["label_ages"], self.labels)
        if state["regression"]["described"]:
            self._reserve_columns(int(state["regression"]["columns"].max()) + 1)
            self.regression.restore(state["regression"])
            _count_features(self, 0, len(self.labels.of), 1, False)


@kernel
def _count_features(blend: Blend, start: int, stop: int, step: int, is_news: bool) -> None:
    """Count these vertices' features in (`step` is 1) or out (-1)."""
    for vertex in range(start, stop):
        if is_news:
            count_columns(blend.regression, blend.features, vertex, step)
        if blend.labels.of[vertex] != UNLABELLED:
            count_tokens(blend.bayes, blend.features, vertex, blend.labels.of[vertex], step)


@helper
def relabel(blend: Blend, vertex: int, label: int, is_news: bool) -> None:
    """Bring every count up to date, just before the vertex's label changes."""
    count_label(blend.tallies, blend.links, blend.labels, vertex, label, is_news)
    for number, step in ((int(np.int64(blend.labels.of[vertex])), -1), (label, 1)):
        if blend.regression.described and number != UNLABELLED:
            count_tokens(blend.bayes, blend.features, vertex, number, step)


@helper
def consult(blend: Blend, vertex: int, votes: Array, marginals: Array, shares: Array) -> None:
    """Write the probabilities, given the committees' shares. Some vertex must have a label."""
    inputs, classes = blend.survey.inputs, blend.labels.classes
    situation = UNREACHED
    for i in range(WIDTH):
        for number in range(classes):
            inputs[i, number] = 0.0
    for number in range(classes):
        inputs[VOTES, number] = np.rint(votes[number] * _GRID) / _GRID
        inputs[MARGINALS, number] = np.rint(marginals[number] * _GRID) / _GRID
        if inputs[VOTES, number]:
            inputs[LOG_VOTES, number] = math.log(1 + 10 * inputs[VOTES, number])
        if marginals[number]:
            situation = FAR
    overall_inputs(blend.survey, vertex, situation == FAR)
    if neighbour_inputs(blend.survey, vertex):
        situation = NEAR
    if blend.regression.described:
        scores = inputs[OWN_REGRESSION:]
        counted = bayes_lift(blend.bayes, blend.features, vertex, inputs[BAYES_LIFT])
        if regress(blend.regression, blend.links, blend.features, vertex, scores) or counted:
            situation += DESCRIBED
    blend.situation = situation
    mix(blend.mixer, situation, inputs, blend.labels, shares)


@helper
def pick_alone(blend: Blend, votes: Array, marginals: Array, picks: Array) -> None:
    """After `consult`: write the class that each expert would have answered by itself."""
    inputs, alone = blend.survey.inputs, blend.alone
    for expert in range(len(LEADING)):
        leading = LEADING[expert]
        if leading == VOTES:
            picks[expert] = pick(blend.labels, votes, votes)
        elif leading == MARGINALS:
            picks[expert] = pick(blend.labels, marginals, votes)
        elif leading >= BAYES_LIFT and blend.situation < DESCRIBED:
            picks[expert] = picks[0]
        else:
            for number in range(blend.labels.classes):
                alone[number] = inputs[leading, number] + IS_LIFT[leading] * inputs[LOG_PRIOR, number]
            picks[expert] = pick(blend.labels, alone, alone)


@helper
def learn(blend: Blend, shares: Array, truth: int) -> None:
    """Learn the class of the vertex last consulted, unless the labels seem to come sorted by class.

    Those would teach that the last class is always the answer. They show as an improbable run of one
    class, or as a run that begins with a new class.
    """
    inputs, labels = blend.survey.inputs, blend.labels
    if not labels.counts[truth]:
        blend.run_surprise = _SORTED
    elif truth == blend.run_class:
        blend.run_surprise += math.log(labels.labelled / labels.counts[truth])
    else:
        blend.run_surprise = 0.0
    blend.run_class = truth
    if blend.run_surprise >= _SORTED:
        return
    newton_step(blend.mixer, blend.situation, inputs, shares, truth)
    if blend.regression.described:
        descend(blend.regression, inputs[OWN_REGRESSION:], truth)
