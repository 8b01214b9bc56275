"""The second stage of a vertex's answer: the retrained model's opinion, mixed with the blend's.

The mixer starts at the blend, and learns only from labels that the model was not trained on. Its tables go by
a class's place in the selection. Classes that have none count as one more, and share its probability as the
blend would.
"""

import math
from typing import Any

import numpy as np

from sapflow.compiled import Array, Struct, array, helper, integer, kernel, nested, real
from sapflow.features.columns import MOST_CLASSES
from sapflow.features.inputs import LEAST, Inputs, write_row
from sapflow.graph.graph import Graph
from sapflow.models.experts import Input
from sapflow.models.newton import Newton, probability, softmax, softmax_step, weighted_sum
from sapflow.models.trees import Trees, descend, term_of

NO_MODEL, BUILT_IN, EXTERNAL = range(3)
NO_ROW, FOR_EXAMPLE, FOR_ANSWER = range(3)  # a vertex with no evidence has a row only to be trained on
MIXED = (Input(1.0, 0.02, "online"), Input(0.0, 0.25, "retrained_less_online"))
_STORED = ("awake", "online_loss", "mixed_loss", "excess", "variance")
_SURPRISE, _LEAST_EXCESS = 4.0, 0.15  # standard deviations, and a share of the loss


class Ensemble(Struct):
    inputs: Inputs = nested(Inputs)
    trees: Trees = nested(Trees)
    mixer: Newton = nested(Newton)
    awake: int = integer()  # or else no row is written, and the blend answers alone
    source: int = integer()  # of the opinions
    version: int = integer()  # while this stays the same, so does the trees' opinion of a logged row
    bases: Array = array(np.float64)  # by class: its log odds before any tree, or NaN if it has no trees
    owners: Array = array(np.int64)  # by tree: its class
    opposite: int = integer()  # of two classes, the one that has no trees of its own; or -1
    # Of the vertex last consulted:
    row_use: int = integer()
    opinion: Array = array(np.float64)  # by class: the model's probability, or less than 0 for none
    size: int = integer()  # of the next three, or 0 if no model had a say
    vectors: Array = array(np.float64, 2)  # by class, the mixer's inputs
    online: Array = array(np.float64)
    mixed: Array = array(np.float64)
    # The log loss of each, since the last run was due:
    online_loss: float = real()
    mixed_loss: float = real()
    excess: float = real()  # of the mixed loss over what the mixed probabilities expected
    variance: float = real()  # of that, if they were right

    def __init__(self, graph: Graph, awake: bool) -> None:
        self.inputs, self.trees, self.mixer, self.awake = Inputs(graph), Trees(), Newton(MIXED, 0.0), awake
        self.bases, self.opinion, self.online, self.mixed = np.zeros((4, MOST_CLASSES + 1))
        self.vectors = np.zeros((MOST_CLASSES + 1, len(MIXED)))

    @property
    def is_surprised(self) -> bool:
        return abs(self.excess) > max(_SURPRISE * math.sqrt(self.variance), _LEAST_EXCESS * self.mixed_loss)

    def use_trees(self, model: dict[str, Any] | None) -> None:
        """A column that the row has lost is absent to them, and a class that has lost its place has none."""
        self.source, self.version = BUILT_IN if model else NO_MODEL, self.version + 1
        if not model:
            self.trees.load(None)
            return
        places = self.inputs.class_places
        self.trees.load(model, self.inputs.places_of(model["names"]))
        self.bases[:], self.owners = np.nan, places[model["owners"]]
        self.bases[places[model["classes"]]] = model["bases"]
        is_paired = model["opposite"] >= 0 and self.owners[0] < len(self.inputs.classes)
        self.opposite = places[model["opposite"]] if is_paired else -1

    def take_opinion(self, probabilities: Array) -> None:
        """A user's model's, by class; or NaN."""
        self.opinion[:] = -1.0
        if not np.isnan(probabilities).any():
            places = np.flatnonzero(self.inputs.classes < len(probabilities))
            self.opinion[places] = probabilities[self.inputs.classes[places]]

    def meet_model(self) -> None:
        """Half of what the mixer knew of the last model goes for a new one."""
        covariance, variances = self.mixer.covariances[0], self.mixer.variances[0]
        covariance *= min(2.0, max(1.0, (variances / np.diag(covariance)).min()))
        covariance[1, 1] += max(0.0, min(0.01, variances[1] - covariance[1, 1]))

    def state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _STORED} | {"mixer": self.mixer.state()}

    def restore(self, state: dict[str, Any]) -> None:
        for name in _STORED:
            setattr(self, name, state[name])
        self.mixer.restore(self.mixer.names, state["mixer"])


@helper
def read_inputs(
    ensemble: Ensemble, vertex: int, has_evidence: bool, probabilities: Array, now: float
) -> None:
    """Write the vertex's row, if it is of any use. `probabilities` are the blend's."""
    inputs, ensemble.row_use = ensemble.inputs, NO_ROW
    if ensemble.awake and (
        has_evidence or inputs.links.lists[vertex].degree or inputs.features.lengths[vertex]
    ):
        ensemble.row_use = FOR_ANSWER if has_evidence else FOR_EXAMPLE
        write_row(inputs, vertex, probabilities, now)


@kernel
def read_row(ensemble: Ensemble, vertex: int, probabilities: Array, now: float) -> None:
    write_row(ensemble.inputs, vertex, probabilities, now)


@helper
def mix(ensemble: Ensemble) -> None:
    """Write `mixed` from the row and the model's opinion of it. A user's model must have given that."""
    inputs, online, ensemble.size = ensemble.inputs, ensemble.online, 0
    labels, selected = inputs.labels, len(inputs.classes)
    if ensemble.row_use != FOR_ANSWER or ensemble.source == NO_MODEL or not labels.labelled:
        return
    if ensemble.source == BUILT_IN:
        _ask_trees(ensemble)
    ensemble.size, chance_left, count_left = selected + (labels.classes > selected), 1.0, labels.labelled
    for place in range(ensemble.size):
        opinion, count, online[place] = -1.0, count_left, max(chance_left, LEAST)
        if place < selected:
            opinion, count = ensemble.opinion[place], labels.counts[inputs.classes[place]]
            odds = inputs.row[place]
            online[place] = LEAST if np.isnan(odds) else probability(odds)
        chance_left, count_left = chance_left - online[place], count_left - count
        vector = ensemble.vectors[place]
        vector[0] = math.log(online[place])
        vector[1] = math.log(max(opinion, LEAST)) - vector[0] if opinion >= 0 else 0.0
        ensemble.mixed[place] = weighted_sum(ensemble.mixer, 0, vector) if count else -np.inf
    softmax(ensemble.mixed, ensemble.size)


@helper
def _ask_trees(ensemble: Ensemble) -> None:
    trees, opinion, classes = ensemble.trees, ensemble.opinion, len(ensemble.inputs.classes)
    for place in range(classes):
        opinion[place] = ensemble.bases[place]
    descend(trees, ensemble.inputs.row)
    for tree in range(len(trees.leaves)):
        opinion[ensemble.owners[tree]] += term_of(trees, tree)
    for place in range(classes):
        opinion[place] = -1.0 if np.isnan(opinion[place]) else probability(opinion[place])
    if ensemble.opposite >= 0:
        opinion[ensemble.opposite] = 1 - opinion[ensemble.owners[0]]


@helper
def write_probabilities(ensemble: Ensemble, probabilities: Array) -> None:
    """Turn the blend's into the mixed ones."""
    places, selected, rest = ensemble.inputs.class_places, len(ensemble.inputs.classes), 0.0
    for label, place in enumerate(places):
        if place == selected:
            probabilities[label] += LEAST * ensemble.inputs.labels.counts[label]
            rest += probabilities[label]
    for label, place in enumerate(places):
        if place < selected:
            probabilities[label] = ensemble.mixed[place]
        elif rest:
            probabilities[label] *= ensemble.mixed[place] / rest


@helper
def learn_mix(ensemble: Ensemble, vectors: Array, truth: int) -> None:
    """Add up the losses, and take a step. Nothing is done for a class that was unknown."""
    truth = ensemble.inputs.class_places[truth]
    if truth >= len(vectors) or vectors[truth, 0] <= math.log(2 * LEAST):
        return
    for place in range(len(vectors)):
        ensemble.mixed[place] = weighted_sum(ensemble.mixer, 0, vectors[place])
    softmax(ensemble.mixed, len(vectors))
    ensemble.online_loss -= vectors[truth, 0]
    ensemble.mixed_loss -= math.log(max(ensemble.mixed[truth], LEAST))
    expected = squares = 0.0
    for chance in ensemble.mixed[: len(vectors)]:
        loss = -math.log(max(chance, LEAST))
        expected, squares = expected + chance * loss, squares + chance * loss * loss
    ensemble.excess -= math.log(max(ensemble.mixed[truth], LEAST)) + expected
    ensemble.variance += max(0.0, squares - expected * expected)
    softmax_step(ensemble.mixer, 0, vectors, ensemble.mixed, truth)
