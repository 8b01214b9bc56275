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
_FOR_ROWS, _FIRST_TRUST = (
    (1e-9, 0.05),
    0.8,
)  # the mixer's variances under a schema, and its weight for the trees
FIRST_TICKET = 1e6  # far above any input of the mixer's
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
    splits: Array = array(np.float64, 2)  # the value that each would have as a leaf
    opposite: int = integer()  # of two classes, the one that has no trees of its own; or -1
    # Of the vertex last consulted:
    row_use: int = integer()
    opinion: Array = array(np.float64)  # by class: the model's probability, or less than 0 for none
    ticket: int = integer()  # stands for that of a user's model, until it is asked
    size: int = integer()  # of the next, or 0 if no model had a say
    vectors: Array = array(np.float64, 2)  # by class, the mixer's inputs
    mixed: Array = array(np.float64)  # scratch
    # The log loss of each, since the last run was due:
    online_loss: float = real()
    mixed_loss: float = real()
    excess: float = real()  # of the mixed loss over what the mixed probabilities expected
    variance: float = real()  # of that, if they were right

    def __init__(self, graph: Graph, awake: bool) -> None:
        self.inputs, self.trees, self.mixer, self.awake = Inputs(graph), Trees(), Newton(MIXED, 0.0), awake
        self.bases, self.opinion, self.mixed = np.zeros((3, MOST_CLASSES + 1))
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
        self.bases[:], self.owners, self.splits = np.nan, places[model["owners"]], model["splits"]
        self.bases[places[model["classes"]]] = model["bases"]
        is_paired = model["opposite"] >= 0 and self.owners[0] < len(self.inputs.classes)
        self.opposite = places[model["opposite"]] if is_paired else -1

    def opinions_in(self, probabilities: Array) -> Array:
        """Of a user's model's probabilities by row and class, with NaN where it failed."""
        opinions = np.full((len(probabilities), len(self.opinion)), -1.0)
        places = np.flatnonzero(self.inputs.classes < probabilities.shape[1])
        opinions[:, places] = probabilities[:, self.inputs.classes[places]]
        opinions[np.isnan(probabilities).any(axis=1)] = -1.0
        return opinions

    def expect_rows(self) -> None:
        """Under a schema the mixer only shares out its trust. Late labels would mislead it about more."""
        self.mixer.weights[0, 0], self.mixer.variances[0] = 1.0, _FOR_ROWS
        self.mixer.covariances[0] = np.diag(_FOR_ROWS)

    def meet_model(self, is_first: bool) -> None:
        """Half of what the mixer knew of the last model goes for a new one."""
        if is_first and self.inputs.of_rows and self.source == BUILT_IN:  # their test may be weeks away
            self.mixer.weights[0, 1] = _FIRST_TRUST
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
    """Write the mixer's inputs, from the row and the model's opinion of it."""
    inputs, ensemble.size = ensemble.inputs, 0
    labels, selected = inputs.labels, len(inputs.classes)
    if ensemble.row_use != FOR_ANSWER or ensemble.source == NO_MODEL or not labels.labelled:
        return
    if ensemble.source == BUILT_IN:
        _ask_trees(ensemble)
    ensemble.size, chance_left = selected + (labels.classes > selected), 1.0
    for place in range(selected):
        vector, odds = ensemble.vectors[place], inputs.row[place]
        online = LEAST if np.isnan(odds) else probability(odds)
        vector[0], chance_left = math.log(online), chance_left - online
        is_known = ensemble.source == BUILT_IN
        vector[1] = (
            lead_of(ensemble.opinion[place], vector[0]) if is_known else FIRST_TICKET + ensemble.ticket
        )
    ensemble.vectors[selected, 0], ensemble.vectors[selected, 1] = math.log(max(chance_left, LEAST)), 0.0


@helper
def lead_of(opinion: float, online: float) -> float:
    """Of the model's log probability over the blend's."""
    return math.log(max(opinion, LEAST)) - online if opinion >= 0 else 0.0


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
def write_probabilities(ensemble: Ensemble, vectors: Array, counts: Array, probabilities: Array) -> None:
    """Turn the blend's into the mixed ones. `counts` are those of the classes' labels."""
    places, selected, rest = ensemble.inputs.class_places, len(ensemble.inputs.classes), 0.0
    ensemble.mixed[: len(vectors)] = -np.inf
    for label, place in enumerate(places):
        if counts[label]:
            ensemble.mixed[place] = weighted_sum(ensemble.mixer, 0, vectors[place])
        if place == selected:
            probabilities[label] += LEAST * counts[label]
            rest += probabilities[label]
    softmax(ensemble.mixed, len(vectors))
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
