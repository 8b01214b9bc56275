"""The committee's opinions of every unlabelled vertex at once, in a few linear passes over each forest.

They are those of `verdict.consult`, but for the marginals' last digits. Leaves are peeled off, the
unlabelled ones first, so that a tree with any label is rooted at one. Messages then go up the peeling order
and come back down it, for one class at a time.

`BatchInference` keeps its own copy of the labels and of each forest's members, so it may be taken on any
thread while the engine moves on. It reads the links as they are then: one that has since gone is left out,
and one whose number has been reused may close a cycle, whose vertices get no opinion.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from sapflow.compiled import Array, helper, kernel, record_type
from sapflow.events.values import MAX_WEIGHT
from sapflow.forests.forest import Forest
from sapflow.forests.numbers import (
    EQUALLY_FAR,
    NO_CUT,
    ONE,
    TIE_BITS,
    Cut,
    Odds,
    as_cut,
    clamp,
    decay,
    in_units,
    minus,
    over,
    plus,
    sign,
    times,
    total,
)
from sapflow.graph.graph import Graph
from sapflow.graph.labels import UNLABELLED
from sapflow.graph.links import LINK
from sapflow.tape.steps import MARGINALS, VOTES

# `parent` and `weight` gather the exclusive or of a vertex's links, until only that to its parent is left.
_PEEL = record_type(degree="i4", parent="i4", weight="i8")
# By place in the peeling order. `ways` counts the links by which labels reach an unlabelled vertex, up to 3.
# `hinge` has the nearest label or fork above and below. The cut and the odds are the sum of its messages.
_LANE = {"whole": "i8", "part": "i8", "mantissa": "f8", "exponent": "i8"}
_NODE = record_type(
    vertex="i4", parent="i4", weight="f8", hinge="2i4", distance="2f8", **_LANE, label="i2", ways="i2"
)
_VERDICT = record_type(mantissa="f8", exponent="i8", sign="i1", vote="i1")
_ROOT, _ABOVE, _BELOW = -1, 0, 1
MOST_CLASSES, MOST_CELLS = 16, 1 << 23  # its time and memory grow as the vertices times the classes


class BatchInference:
    """After `take`, `opinions[vertex, kind, class]` sums the forests'. Make it with the tape settled."""

    def __init__(self, graph: Graph, forests: Sequence[Forest]) -> None:
        self._records, self._labels = graph.links.records, graph.labels.of[: graph.size].copy()
        self._exists = graph.labels.counts[: graph.labels.classes] > 0
        used = graph.links.used // 8 + 1
        self._forests = [(each.members[:used].copy(), each.coupling, each.tolerance) for each in forests]
        self.opinions = np.zeros((graph.size, 2, len(self._exists)))

    def take(self, threads: int = 1, each: Callable = map) -> None:
        """`each` is a `map` that runs on so many threads."""
        for start in range(0, len(self._forests), threads):
            for nodes, verdicts in each(self._of_forest, self._forests[start : start + threads]):
                _add_up(nodes, verdicts, self._exists, self.opinions)

    def _of_forest(self, forest: tuple[Array, float, float]) -> tuple[Array, Array]:
        members, coupling, tolerance = forest
        return _infer(members, self._records, self._labels, len(self._exists), coupling, tolerance)


def infer_forest(ends: Array, weights: Array, labels: Array, coupling: float) -> tuple[Array, Array]:
    """The votes and the marginals, by vertex and class, on a forest that no engine holds.

    `ends` has a row for each link. `labels` has each vertex's class, or UNLABELLED; no class is left out.
    """
    records, members = np.zeros(len(weights), LINK), np.full(len(weights) // 8 + 1, 0xFF, np.uint8)
    records["ends"], records["weight"] = np.sort(ends, axis=1) + 1, weights  # the kernels count from 1
    labels, classes = np.append(UNLABELLED, labels).astype(np.int16), int(labels.max()) + 1
    tolerance = math.ldexp(1.0, math.frexp(weights.min(initial=MAX_WEIGHT))[1] - 1 - TIE_BITS)
    opinions = np.zeros((len(labels), 2, classes))
    _add_up(*_infer(members, records, labels, classes, coupling, tolerance), np.ones(classes, bool), opinions)
    return opinions[1:, VOTES], opinions[1:, MARGINALS]


def _infer(
    members: Array, records: Array, labels: Array, classes: int, coupling: float, tolerance: float
) -> tuple[Array, Array]:
    nodes, verdicts = np.zeros(len(labels), _NODE), np.zeros((len(labels), classes), _VERDICT)
    _order(members, records, labels, np.zeros(len(labels), _PEEL), nodes)
    _find_hinges(nodes)
    for number in range(1 if classes == 2 else classes):
        _pass_messages(nodes, number, coupling)
        _judge(nodes, number, tolerance, verdicts)
    return nodes, verdicts


@kernel
def _order(members: Array, records: Array, labels: Array, peel: Array, nodes: Array) -> None:
    """Children come before their parents."""
    for link in range(min(8 * len(members), len(records))):
        if members[link >> 3] >> (link & 7) & 1:
            a, b, weight = records[link].ends[0], records[link].ends[1], records[link].weight
            for end, other in ((a, b), (b, a)):
                if weight > 0 and 0 < a < b < len(peel):
                    peel[end].degree += 1
                    peel[end].parent ^= other
                    peel[end].weight ^= np.float64(weight).view(np.int64)
    count = 0
    for turn in range(3):  # unlabelled leaves, any leaves, and the roots
        for first in range(len(peel)):
            vertex = first
            while turn < 2 and peel[vertex].degree == 1 and (turn or labels[vertex] == UNLABELLED):
                node, parent = nodes[count], peel[vertex].parent
                node.vertex, node.parent = vertex, parent
                node.weight = np.int64(peel[vertex].weight).view(np.float64)
                peel[parent].degree -= 1
                peel[parent].parent ^= vertex
                peel[parent].weight ^= peel[vertex].weight
                peel[vertex].degree, vertex, count = ~count, parent, count + 1
            if turn == 2 and peel[vertex].degree >= 0:
                nodes[count].vertex, nodes[count].parent = vertex, _ROOT
                peel[vertex].degree, count = ~count, count + 1
    for node in nodes:
        node.label = labels[node.vertex]
        node.parent = _ROOT if node.parent == _ROOT else ~peel[node.parent].degree


@helper
def _extend(nodes: Array, place: int, side: int, source: int, weight: float, is_hinge: bool) -> None:
    node, other = nodes[place], nodes[source]
    node.hinge[side] = source if is_hinge else other.hinge[side]
    node.distance[side] = 1 / weight + (0.0 if is_hinge else other.distance[side])
    node.ways = min(3, node.ways + 1)


@kernel
def _find_hinges(nodes: Array) -> None:
    for place in range(len(nodes)):
        node = nodes[place]
        if node.parent != _ROOT and (node.ways or node.label != UNLABELLED):
            _extend(nodes, node.parent, _BELOW, place, node.weight, node.label != UNLABELLED or node.ways > 1)
    for place in range(len(nodes) - 1, -1, -1):
        node, parent = nodes[place], nodes[nodes[place].parent]
        if node.parent != _ROOT and (parent.ways or parent.label != UNLABELLED):
            _extend(
                nodes, place, _ABOVE, node.parent, node.weight, parent.label != UNLABELLED or parent.ways > 2
            )
        else:
            node.ways = 0


@helper
def _sent(label: int, number: int, cut: Cut, odds: Odds, weight: float, against: Odds) -> tuple[Cut, Odds]:
    """The message over a link, from a vertex that has this label or else has gathered this cut and odds."""
    most = as_cut(weight)
    if label == number:
        return most, over(ONE, against)
    if label != UNLABELLED:
        return minus(most), against
    return clamp(cut, minus(most), most), over(total(odds, against), total(times(against, odds), ONE))


@helper
def _receive(nodes: Array, place: int, cut: Cut, odds: Odds) -> None:
    node = nodes[place]
    node.whole, node.part = plus((node.whole, node.part), cut)
    node.mantissa, node.exponent = times((node.mantissa, node.exponent), odds)


@kernel
def _pass_messages(nodes: Array, number: int, coupling: float) -> None:
    """On the way down, a vertex gets all that its parent has, less what it sent up."""
    for node in nodes:
        node.whole, node.part = NO_CUT
        node.mantissa, node.exponent = ONE
    weight, against, size = 0.0, ONE, len(nodes)
    for turn in range(2 * size):
        is_down = turn >= size
        place = 2 * size - 1 - turn if is_down else turn
        node, parent = nodes[place], nodes[nodes[place].parent]
        sends = node.label != UNLABELLED or node.ways > 1
        if not node.ways or not (node.label == UNLABELLED if is_down else sends):
            continue
        if node.weight != weight:
            weight, against = node.weight, decay(coupling * node.weight)
        cut, odds = (node.whole, node.part), (node.mantissa, node.exponent)
        if sends:
            cut, odds = _sent(node.label, number, cut, odds, weight, against)
        if is_down:
            cut = plus((parent.whole, parent.part), minus(cut))
            odds = over((parent.mantissa, parent.exponent), odds)
            cut, odds = _sent(parent.label, number, cut, odds, weight, against)
        _receive(nodes, place if is_down else node.parent, cut, odds)


@kernel
def _judge(nodes: Array, number: int, tolerance: float, verdicts: Array) -> None:
    """With two classes, the first one's lane serves both."""
    for place in range(len(nodes)):
        node, verdict = nodes[place], verdicts[place, number]
        certain = 1 if node.label == number else -1
        verdict.sign = sign((node.whole, node.part), tolerance) if node.label == UNLABELLED else certain
        odds = node.mantissa, node.exponent
        verdict.mantissa, verdict.exponent = over(odds, total(odds, ONE))
        if verdicts.shape[1] == 2:
            verdicts[place, 1].mantissa, verdicts[place, 1].exponent = over(ONE, total(odds, ONE))
    for place in range(len(nodes) - 1, -1, -1):
        node, vote = nodes[place], verdicts[place, number].sign
        if node.label == UNLABELLED and node.ways == 1:
            vote = verdicts[node.parent, number].vote
        elif node.label == UNLABELLED and node.ways == 2:
            nearer = int(node.distance[1] < node.distance[0])
            vote = verdicts[node.hinge[nearer], number].sign
            if not vote or node.distance[nearer] >= (1 - EQUALLY_FAR) * node.distance[1 - nearer]:
                vote = max(-1, min(1, vote + verdicts[node.hinge[1 - nearer], number].sign))
        verdicts[place, number].vote = vote
        if verdicts.shape[1] == 2:
            verdicts[place, 1].vote = -vote


@kernel
def _add_up(nodes: Array, verdicts: Array, exists: Array, opinions: Array) -> None:
    for place in range(len(nodes)):
        node, own = nodes[place], verdicts[place]
        if node.label != UNLABELLED or not node.ways:
            continue
        top, unit, sharing, whole = 0, -(1 << 62), 0, 0.0
        for number in range(len(exists)):
            if exists[number]:
                top, unit = max(top, own[number].vote), max(unit, own[number].exponent)
        for number in range(len(exists)):
            if exists[number]:
                sharing += own[number].vote == top
                whole += in_units((own[number].mantissa, own[number].exponent), unit)
        for number in range(len(exists)):
            if exists[number]:
                chance = in_units((own[number].mantissa, own[number].exponent), unit)
                opinions[node.vertex, MARGINALS, number] += chance / whole
                opinions[node.vertex, VOTES, number] += 1 / sharing if own[number].vote == top else 0.0
