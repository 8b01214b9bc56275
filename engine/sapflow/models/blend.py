"""The blend: it has the experts read a vertex, mixes their inputs, and learns from its label."""

from typing import Any

import numpy as np

from sapflow.compiled import Array, array, helper, integer, nested
from sapflow.graph.graph import Graph
from sapflow.graph.labels import set_label
from sapflow.graph.names import NOBODY
from sapflow.models import vertex_experts
from sapflow.models.experts import Layout
from sapflow.models.newton import Newton, softmax, softmax_step, weighted_sum
from sapflow.models.propagation import Propagation, note_label
from sapflow.models.vertex_experts.survey import Survey, look_at
from sapflow.models.vertex_experts.tallies import Tallies, count_label

LAYOUT = Layout(vertex_experts.__name__, vertex_experts.EXPERTS)
_read, _learn, _count = LAYOUT.reader(), LAYOUT.every("learn"), LAYOUT.every("count")

# Each situation has separate weights. DESCRIBED is added where features have something to say, and ALONE
# while the forests rest.
UNREACHED, FAR, NEAR, DESCRIBED, ALONE = 0, 1, 2, 3, 6
_SITUATIONS = [place + more for more in ("", "_described") for place in ("unreached", "far", "near")]
_SITUATIONS += [f"{situation}_alone" for situation in _SITUATIONS]
_DRIFT = 3e-5


class Blend(Survey):
    """An expert's `count(survey, vertex, step, features)` hears of every change to a vertex.

    `step` is -1 just before, and 1 just after. `features` says whether those change, or else its label.
    """

    states: Any = nested(LAYOUT.states_type)
    inputs: Array = array(LAYOUT.record(np.float64))  # by class
    vectors: Array = array(np.float64, 2)  # the same memory
    mixer: Newton = nested(Newton)
    situation: int = integer()  # of the vertex last consulted
    by_frequency: int = integer()  # whether it was a name never seen, which nothing learned is about

    def __init__(self, graph: Graph, model: str) -> None:
        self.links, self.labels, self.features = graph.links, graph.labels, graph.features
        self.tallies, (self.states, self.each) = Tallies(), LAYOUT.states()
        self.propagation = Propagation(graph, model)
        self.mixer = Newton(LAYOUT.inputs, _DRIFT, len(_SITUATIONS))

    def reserve(self, graph: Graph, learns: bool) -> None:
        if len(self.vectors) != (classes := self.labels.classes):  # else the last inputs may still be needed
            self.vectors = np.zeros((classes, len(LAYOUT.names)))
            self.inputs = self.vectors.view(self.inputs.dtype).ravel()
            self.votes, self.marginals, self.prior, self.around, self.scratch = np.zeros((5, classes))
        self.propagation.reserve(graph)
        if learns:
            self.tallies.reserve(graph)

    def weights(self) -> dict[str, Any]:
        situations = {name: self.mixer.state(number) for number, name in enumerate(_SITUATIONS)}
        return {"inputs": list(LAYOUT.names), "situations": situations}

    def restore_weights(self, weights: dict[str, Any]) -> None:
        for name, stored in weights["situations"].items():
            self.mixer.restore(weights["inputs"], stored, _SITUATIONS.index(name))

    def state(self) -> dict[str, Any]:
        ages = self.tallies.state()
        return {"mixer": self.weights(), "in_sorted_files": self.in_sorted_files, "label_ages": ages}

    def restore(self, state: dict[str, Any]) -> None:
        self.restore_weights(state["mixer"])
        self.in_sorted_files = state["in_sorted_files"]
        self.tallies.restore(state["label_ages"], self.labels)


@helper
def count_features(blend: Blend, vertex: int, step: int) -> None:
    _count(blend, vertex, step, True)


@helper
def relabel(blend: Blend, vertex: int, label: int, is_news: bool) -> None:
    count_label(blend.tallies, blend.links, blend.labels, vertex, label, is_news)
    _count(blend, vertex, -1, False)
    set_label(blend.labels, vertex, label)
    _count(blend, vertex, 1, False)
    note_label(blend.propagation, vertex, is_news)


@helper
def consult(
    blend: Blend, vertex: int, reached: bool, alone: bool, probabilities: Array, picks: Array
) -> bool:
    """Write the probabilities, and each expert's class. True if there is evidence. A label must exist.

    With no forests to say whether a label is connected to the vertex, one reaches it from two links at most.
    """
    labels, vectors = blend.labels, blend.vectors
    for number in range(labels.classes):
        for i in range(vectors.shape[1]):
            vectors[number, i] = 0.0
    look_at(blend, vertex, reached or (alone and blend.links.lists[vertex].degree > 0))
    _read(picks, blend, blend.inputs)
    place = NEAR if blend.near else FAR if reached or (alone and blend.beyond) else UNREACHED
    blend.situation = place + DESCRIBED * blend.described + ALONE * alone
    write_mix(blend, blend.situation, vectors, probabilities)
    blend.by_frequency = vertex == NOBODY
    if blend.by_frequency:
        for number in range(labels.classes):
            probabilities[number] = labels.counts[number] / labels.labelled
    return blend.situation % ALONE != UNREACHED


@helper
def write_mix(blend: Blend, situation: int, vectors: Array, probabilities: Array) -> None:
    for number in range(blend.labels.classes):
        score = weighted_sum(blend.mixer, situation, vectors[number])
        probabilities[number] = score if blend.labels.counts[number] else -np.inf
    softmax(probabilities, blend.labels.classes)


@helper
def learn_weights(blend: Blend, situation: int, vectors: Array, truth: int) -> None:
    if blend.labels.counts[truth]:
        write_mix(blend, situation, vectors, blend.scratch)
        softmax_step(blend.mixer, situation, vectors, blend.scratch, truth)


@helper
def teach_experts(blend: Blend, truth: int) -> None:
    """The class of the vertex last consulted."""
    _learn(blend, blend.inputs, truth)
