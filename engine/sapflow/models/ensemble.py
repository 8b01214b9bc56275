"""The second stage of a vertex's answer: the retrained model's opinion, mixed with the blend's.

The mixer starts at the blend, and learns only from labels that the model was not trained on. Classes past
those that have columns count as one, and share its probability as the blend would.
"""

import math

import numpy as np

from sapflow.compiled import Array, Struct, array, helper, integer, kernel, nested, real
from sapflow.features.columns import MOST_CLASSES
from sapflow.features.entity_aggregates import Memories, entity_of, write_memories
from sapflow.features.neighbourhood import write_around
from sapflow.feedback.vertex_examples import VertexExamples
from sapflow.graph.graph import Graph
from sapflow.models.boosting import Trees, leaf_of
from sapflow.models.experts import Input
from sapflow.models.newton import MOST_LOG_ODDS, Newton, probability, softmax, softmax_step, weighted_sum

NO_MODEL, BUILT_IN, EXTERNAL = range(3)
MIXED = (Input(1.0, 0.02, "online"), Input(0.0, 0.25, "retrained_less_online"))
_LEAST = math.exp(-MOST_LOG_ODDS)


class Boosted(Struct):
    memories: Memories = nested(Memories)
    examples: VertexExamples = nested(VertexExamples)
    trees: Trees = nested(Trees)
    mixer: Newton = nested(Newton)
    awake: int = integer()  # or else no row is written, and the blend answers alone
    source: int = integer()  # of the opinions
    row: Array = array(np.float32)
    of_labels: Array = array(np.int64)  # the places in it of the columns that labels decide
    bases: Array = array(np.float64)  # by class: its log odds before any tree, or NaN if it has no trees
    owners: Array = array(np.int64)  # by tree: its class
    opposite: int = integer()  # of two classes, the one that has no trees of its own; or -1
    opinion: Array = array(np.float64)  # by class: the model's probability, or less than 0 for none
    opined: int = integer()  # the mark of the served answer whose opinion that still is, or 0
    vectors: Array = array(np.float64, 2)  # by class, the mixer's inputs
    online: Array = array(np.float64)
    mixed: Array = array(np.float64)
    # The log loss of each, since the last run was due:
    online_loss: float = real()
    mixed_loss: float = real()

    def __init__(self, graph: Graph, typed: bool, window: int) -> None:
        self.memories, self.examples = Memories(graph, typed), VertexExamples(window)
        self.trees, self.mixer, self.awake = Trees(), Newton(MIXED, 0.0), window > 0
        self.bases, self.opinion, self.online, self.mixed = np.zeros((4, MOST_CLASSES + 1))
        self.vectors = np.zeros((MOST_CLASSES + 1, len(MIXED)))


@helper
def write_row(boosted: Boosted, vertex: int, probabilities: Array, now: float) -> None:
    """`probabilities` are the blend's."""
    memories, row = boosted.memories, boosted.row
    for label in range(memories.classes):
        odds = math.log(max(probabilities[label], _LEAST) / max(1 - probabilities[label], _LEAST))
        row[label] = odds if memories.labels.labelled else np.nan
    write_memories(memories, vertex, now, row, write_around(memories, vertex, row, memories.classes))


@kernel
def read_row(boosted: Boosted, vertex: int, probabilities: Array, now: float) -> None:
    write_row(boosted, vertex, probabilities, now)


@kernel
def find_entity(boosted: Boosted, vertex: int, role: int) -> int:
    return entity_of(boosted.memories, vertex, role)


@helper
def ask_trees(boosted: Boosted) -> None:
    trees, opinion, classes = boosted.trees, boosted.opinion, boosted.memories.classes
    for label in range(classes):
        opinion[label] = boosted.bases[label]
    for tree in range(len(trees.leaves)):
        opinion[boosted.owners[tree]] += leaf_of(trees, tree, boosted.row)
    for label in range(classes):
        opinion[label] = -1.0 if np.isnan(opinion[label]) else probability(opinion[label])
    if boosted.opposite >= 0:
        opinion[boosted.opposite] = 1 - opinion[boosted.owners[0]]


@helper
def mix(boosted: Boosted) -> int:
    """Write `mixed` from the row and the opinion, and say how many entries it has."""
    labels, seated, online = boosted.memories.labels, boosted.memories.classes, boosted.online
    size, share_left, count_left = seated + (labels.classes > seated), 1.0, labels.labelled
    for label in range(size):
        opinion, count, online[label] = -1.0, count_left, max(share_left, _LEAST)
        if label < seated:
            opinion, count, odds = boosted.opinion[label], labels.counts[label], boosted.row[label]
            online[label] = _LEAST if np.isnan(odds) else probability(odds)
        share_left, count_left = share_left - online[label], count_left - count
        inputs = boosted.vectors[label]
        inputs[0] = math.log(online[label])
        inputs[1] = math.log(max(opinion, _LEAST)) - inputs[0] if opinion >= 0 else 0.0
        boosted.mixed[label] = weighted_sum(boosted.mixer, 0, inputs) if count else -np.inf
    softmax(boosted.mixed, size)
    return size


@helper
def write_shares(boosted: Boosted, probabilities: Array) -> None:
    """Turn the blend's shares into the mixed ones."""
    seated, classes, rest = boosted.memories.classes, boosted.memories.labels.classes, 0.0
    for label in range(seated, classes):
        rest += probabilities[label] + _LEAST * boosted.memories.labels.counts[label]
    for label in range(seated, classes if rest else 0):
        probabilities[label] += _LEAST * boosted.memories.labels.counts[label]
        probabilities[label] *= boosted.mixed[seated] / rest
    for label in range(seated):
        probabilities[label] = boosted.mixed[label]


@helper
def learn_mix(boosted: Boosted, vectors: Array, truth: int) -> None:
    """Add up the losses, and take a step. Nothing is done for a class that was unknown."""
    truth = min(truth, boosted.memories.classes)
    if truth >= len(vectors) or vectors[truth, 0] <= math.log(2 * _LEAST):
        return
    for label in range(len(vectors)):
        boosted.mixed[label] = weighted_sum(boosted.mixer, 0, vectors[label])
    softmax(boosted.mixed, len(vectors))
    boosted.online_loss -= vectors[truth, 0]
    boosted.mixed_loss -= math.log(max(boosted.mixed[truth], _LEAST))
    softmax_step(boosted.mixer, 0, vectors, boosted.mixed, truth)


@helper
def add_example(boosted: Boosted, vertex: int, truth: int, asked: int, told: int, mark: int) -> None:
    """There must be room."""
    examples, links = boosted.examples, boosted.memories.links
    record, start = examples.records[examples.count], links.lists[vertex].start
    record.vertex, record.label, record.weight, record.asked, record.mark = vertex, truth, 1, asked, mark
    record.told, record.mended = told, 0
    record.hashes[0], record.hashes[1], record.hashes[2] = links.name_hashes[vertex], 0, 0
    for end in range(2 if boosted.memories.seated and links.lists[vertex].degree == 2 else 0):
        record.hashes[1 + end] = links.name_hashes[links.neighbours[start + end].vertex]
    for i in range(len(boosted.row)):
        examples.rows[examples.count, i] = boosted.row[i]
    examples.latest[vertex] = examples.count
    examples.count += 1
