"""How much each topic speaks for a class, and the figures that put the strongest into words.

The trees' score is shared out along each tree's path, to the columns that its splits read. The blend's is
shared out among its experts. On a table, each expert hands its part on to the topics that the trees found in
the same evidence.

The result is a *side*, a short run of single-precision numbers that can be stored:

    the class, its labels, all labels, and how many numbers follow; then for each topic, the strongest first:
    its weightiest column's place (or -1 less the topic's own number), its part, that figure, and the quoted
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from sapflow.compiled import Array, Struct, array, helper, integer, kernel, nested
from sapflow.features.columns import Column, Selection
from sapflow.features.topics import (
    DEGREE,
    FREQUENCIES,
    NEARBY,
    NO_TOPIC,
    ONE_HOP,
    OWN,
    TWO_HOPS,
    VAGUE,
    Topics,
    speaks_for,
    topics_of,
)
from sapflow.features.words import Topic
from sapflow.graph.links import entries
from sapflow.models.blend import LAYOUT, Blend
from sapflow.models.ensemble import BUILT_IN, FOR_ANSWER, Ensemble
from sapflow.models.trees import add_by_input, descend

MOST_TOPICS = 8  # of a side that reasons are chosen from. Some have nothing to say.
HEAD, FOR_TOPIC = 4, 3  # numbers
_LEAST_PART = 0.01  # of the strongest topic's
_FREQUENCIES, _NEARBY, _ONE_HOP, _TWO_HOPS = map(VAGUE.index, (FREQUENCIES, NEARBY, ONE_HOP, TWO_HOPS))
_GOES_BY = {
    **dict.fromkeys(("majority", "recent"), FREQUENCIES),
    **dict.fromkeys(("feature_counts", "feature_regression"), OWN),
    "nearby_features": NEARBY,
    "degree": DEGREE,
    "two_hops": TWO_HOPS,
}
_EXPERTS = [*dict.fromkeys(one.expert for one in LAYOUT.inputs)]
_EXPERT_OF = tuple(_EXPERTS.index(one.expert) for one in LAYOUT.inputs)
_TOPIC_OF = tuple(VAGUE.index(_GOES_BY.get(expert, ONE_HOP)) for expert in _EXPERTS)
_NEAR_LABELS = Column("neighbourhood", "hop1.labelled")


class Side(NamedTuple):
    """`parts` are in log odds. The rest is as in `Facts`."""

    parts: dict[Topic, float]
    values: dict[Column, float]
    leads: dict[Topic, Column]
    label: int
    alike: float
    labelled: float


class Attribution(Struct):
    blend: Blend = nested(Blend)
    ensemble: Ensemble = nested(Ensemble)
    topic_of: Array = array(np.int64)
    names_feature: Array = array(np.bool_)  # by place too
    quotes: Array = array(np.int64, 2)  # by topic: how many, and their places
    speaks_for: Array = array(np.int64)  # by topic: a vague one, or NO_TOPIC
    layout: int = integer()  # counts the selections that it has followed
    longest: int = integer()  # that a side of MOST_TOPICS can be
    near_labels: int = integer()  # the place of the count of labelled neighbours, or -1
    # Of the last side:
    parts: Array = array(np.float64)  # by topic
    leads: Array = array(np.int64)
    lead_parts: Array = array(np.float64)
    by_expert: Array = array(np.float64)
    vague: Array = array(np.float64, 2)  # by vague topic: the experts' part, and that of its speakers
    named: Array = array(np.int64)  # how many features the quoted figures name, and which

    def __init__(self, blend: Blend, ensemble: Ensemble) -> None:
        self.blend, self.ensemble = blend, ensemble
        self.selection: Selection | None = None
        self.on_follow: Callable[[], None] = lambda: None
        self.by_expert, self.vague = np.zeros(len(_EXPERTS)), np.zeros((len(VAGUE), 2))

    def follow(self) -> None:
        """Lay the tables out for the columns in use."""
        selection = self.ensemble.inputs.selection
        if selection is self.selection:
            return
        self.selection = selection
        self.topics = columns, topic_of, topics, quotes = topics_of(selection)
        self.topic_of, self.names_feature = np.array(topic_of), np.array([c.names_feature for c in columns])
        self.quotes = np.zeros((len(topics), 1 + max(map(len, quotes))))
        for row, places in zip(self.quotes, quotes, strict=True):
            row[: 1 + len(places)] = len(places), *places
        vague = [speaks_for(topic) if selection.of_rows else None for topic in topics]
        self.speaks_for = np.array([VAGUE.index(each) if each else NO_TOPIC for each in vague])
        self.near_labels = columns.index(_NEAR_LABELS) if _NEAR_LABELS in columns else -1
        self.parts, self.leads, self.lead_parts = np.zeros((3, len(topics)))
        self.named = np.zeros(1 + 2 * np.count_nonzero(self.names_feature))
        self.layout, self.longest = self.layout + 1, self._room_for(MOST_TOPICS)
        self.on_follow()

    def _room_for(self, topics: int) -> int:
        return HEAD + topics * (FOR_TOPIC + self.quotes.shape[1])

    def side(self, vertex: int, label: int, probabilities: Array, is_whole: bool = False) -> Side:
        """For the vertex last consulted, with its row written. It has every figure, quoted or not."""
        self.follow()
        most = len(self.parts) if is_whole else MOST_TOPICS
        numbers, self.named[0] = np.zeros(self._room_for(most), np.float32), 0
        end = _write_side(self, vertex, label, probabilities, most, numbers)
        figures = dict(zip(self.topics.columns, self.ensemble.inputs.figures.tolist(), strict=True))
        return next(sides_in(numbers[:end], self.topics))._replace(values=figures)


def sides_in(run: Array, topics: Topics) -> Iterator[Side]:
    numbers, at = run.tolist(), 0
    while at < len(numbers):
        label, count, labelled, length = numbers[at : at + HEAD]
        side, at = Side({}, {}, {}, int(label), count, labelled), at + HEAD
        end = at + int(length)
        while at < end:
            lead, part, figure = int(numbers[at]), numbers[at + 1], numbers[at + 2]
            number = topics.topic_of[lead] if lead >= 0 else -1 - lead
            side.parts[topics.topics[number]] = part
            if lead >= 0:
                side.leads[topics.topics[number]] = topics.columns[lead]
                side.values[topics.columns[lead]] = figure
            quoted, at = topics.quotes[number], at + FOR_TOPIC
            side.values.update((topics.columns[place], numbers[at + n]) for n, place in enumerate(quoted))
            at += len(quoted)
        yield side


@kernel
def rival_of(label: int, probabilities: Array, counts: Array) -> int:
    """The likeliest other class, or else the same."""
    rival = label
    for other in range(len(counts)):
        if (
            counts[other]
            and other != label
            and (rival == label or probabilities[other] > probabilities[rival])
        ):
            rival = other
    return rival


@kernel
def _write_side(
    attribution: Attribution, vertex: int, label: int, probabilities: Array, most: int, out: Array
) -> int:
    if attribution.ensemble.source == BUILT_IN:
        descend(attribution.ensemble.trees, attribution.ensemble.inputs.row)
    walk_trees(attribution.ensemble, label, -1)
    return write_side(attribution, vertex, label, probabilities, most, out)


@helper
def walk_trees(ensemble: Ensemble, label: int, walked: int) -> None:
    """Share out the class's score of the last row by input. `walked` is the class that last was, or -1."""
    if ensemble.row_use != FOR_ANSWER or ensemble.source != BUILT_IN:
        return
    trees, places, by_input = ensemble.trees, ensemble.inputs.class_places, ensemble.trees.by_input
    place, owner, opposite = places[label], ensemble.owners[0], ensemble.opposite
    is_mirror = walked >= 0 and opposite >= 0 and min(place, places[walked]) == min(owner, opposite)
    is_mirror = is_mirror and max(place, places[walked]) == max(owner, opposite)
    for i in range(len(by_input)):
        by_input[i] = -by_input[i] if is_mirror else 0.0
    for tree in range(0 if is_mirror else len(trees.leaves)):
        if place == opposite or place == ensemble.owners[tree]:
            add_by_input(trees, ensemble.splits, tree, -1.0 if place == opposite else 1.0, by_input)


@helper
def write_side(
    attribution: Attribution, vertex: int, label: int, probabilities: Array, most: int, out: Array
) -> int:
    """After `walk_trees` for the class. Returns its length."""
    parts, labels, figures = attribution.parts, attribution.blend.labels, attribution.ensemble.inputs.figures
    online = _share_out_trees(attribution, label)
    _share_out_blend(attribution, label, rival_of(label, probabilities, labels.counts), online)
    _drop_untrue(attribution, vertex, label)
    end, least = HEAD, 0.0
    for _ in range(most):
        topic = 0
        for other in range(len(parts)):
            topic = other if parts[other] > parts[topic] else topic
        if parts[topic] <= least:
            break
        least = max(least, _LEAST_PART * parts[topic] * (most < len(parts)))
        lead = attribution.leads[topic]
        out[end], out[end + 1] = lead if lead >= 0 else -1 - topic, parts[topic]
        out[end + 2], parts[topic], end = figures[max(lead, 0)], 0.0, end + FOR_TOPIC
        for place in attribution.quotes[topic, 1 : 1 + attribution.quotes[topic, 0]]:
            out[end], end = figures[place], end + 1
            if attribution.names_feature[place] and figures[place] >= 0:
                attribution.named[0] += 1
                attribution.named[attribution.named[0]] = figures[place]
    out[0], out[1], out[2], out[3] = label, labels.counts[label], labels.labelled, end - HEAD
    return end


@helper
def _share_out_trees(attribution: Attribution, label: int) -> float:
    """Returns what is left to the blend: its own share of the answer, and what the trees take from it."""
    ensemble, by_input = attribution.ensemble, attribution.ensemble.trees.by_input
    trees, place, trust, through_trees = ensemble.trees, ensemble.inputs.class_places[label], 0.0, 0.0
    for topic in range(len(attribution.parts)):
        attribution.parts[topic], attribution.leads[topic], attribution.lead_parts[topic] = 0.0, -1, -np.inf
    if ensemble.row_use == FOR_ANSWER and ensemble.source == BUILT_IN:
        trust = max(0.0, min(1.0, ensemble.mixer.weights[0, 1]))
        for i, read in enumerate(trees.reads):
            if read < 0 or not by_input[i]:
                continue
            column = ensemble.inputs.kept[read]
            topic = attribution.topic_of[column]
            if topic == NO_TOPIC:
                through_trees += trust * by_input[i]
                continue
            attribution.parts[topic] += trust * by_input[i]
            if by_input[i] >= attribution.lead_parts[topic]:
                attribution.leads[topic], attribution.lead_parts[topic] = column, by_input[i]
    labels = ensemble.inputs.labels
    odds = ensemble.inputs.figures[place] if place < len(ensemble.inputs.classes) else 0.0
    lift = odds - math.log((labels.counts[label] + 1) / (labels.labelled - labels.counts[label] + 1))
    return (1 - trust) * max(0.1, lift) + max(0.0, through_trees)


@helper
def _share_out_blend(attribution: Attribution, label: int, rival: int, online: float) -> None:
    """Each expert's share is that of the class's lead over its rival."""
    blend, parts, by_expert, vague = (
        attribution.blend,
        attribution.parts,
        attribution.by_expert,
        attribution.vague,
    )
    whole, near = 0.0, attribution.near_labels
    for expert in range(len(by_expert)):
        by_expert[expert] = 0.0
    for topic in range(len(vague)):
        vague[topic, 0] = vague[topic, 1] = 0.0
    for i, expert in enumerate(_EXPERT_OF):
        lead = blend.mixer.weights[blend.situation, i] * (blend.vectors[label, i] - blend.vectors[rival, i])
        by_expert[expert] += lead if abs(lead) > 1e-12 else 0.0
    for part in by_expert:
        whole += abs(part)
    is_near = near >= 0 and attribution.ensemble.inputs.figures[near] > 0
    for expert, topic in enumerate(_TOPIC_OF):
        vague[_TWO_HOPS if topic == _ONE_HOP and not is_near else topic, 0] += by_expert[expert] / (
            whole or 1.0
        )
    vague[_FREQUENCIES, 0] += not whole
    for topic, spoken in enumerate(attribution.speaks_for):
        if spoken != NO_TOPIC and parts[topic] > 0:
            vague[spoken, 1] += parts[topic]
    for topic, spoken in enumerate(attribution.speaks_for):
        if spoken != NO_TOPIC and parts[topic] > 0:
            parts[topic] *= 1 + online * vague[spoken, 0] / vague[spoken, 1]
    for topic in range(len(vague)):
        parts[topic] += 0.0 if vague[topic, 1] else online * vague[topic, 0]


@helper
def _drop_untrue(attribution: Attribution, vertex: int, label: int) -> None:
    """Frequencies speak only for the commonest class, and entities' features only if they have some."""
    blend, is_described = attribution.blend, not attribution.ensemble.inputs.of_rows
    for count in blend.labels.counts:
        if count > blend.labels.counts[label]:
            attribution.parts[_FREQUENCIES] = 0.0
    if not is_described:
        for entry in entries(blend.links, vertex):
            is_described |= blend.features.lengths[blend.links.neighbours[entry].vertex] > 0
    attribution.parts[_NEARBY] *= is_described
