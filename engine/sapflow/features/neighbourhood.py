"""The degrees, labels and features within two links of a vertex.

The first hop sums up the vertex's neighbours. The second is the mean, over those neighbours, of the same sums
for theirs, less the vertex itself. It is also given through only the neighbours with the fewest links, and
those with the most, as a review's author and its hotel are.

Under a schema, the aggregates say all this by role, and these columns are left out.
"""

import math
from typing import Any

import numpy as np

from sapflow.compiled import Array, Struct, array, helper, integer, nested, prefetch, real
from sapflow.features.columns import (
    AVERAGED_FEATURES,
    MOST_CLASSES,
    Block,
    Column,
    Selection,
    each,
    without_schema,
)
from sapflow.features.source import AHEAD, NO_PLACE, FamilyState, Source
from sapflow.features.words import Facts, Legend, Reason, Topic, counted, number
from sapflow.graph.features import clipped

FIRST_HOP, THROUGH, SECOND_HOP = 256, 64, 1024
"""At most so many neighbours are read, so many of them are passed through, and so many are read beyond."""
CELLS = 64
"""Where neighbours have more features than this, fewer of them give the means."""


def _hops(selection: Selection) -> list[dict[str, Any]]:
    return [{"prefix": prefix} for prefix in ("hop1.", "hop2.") if not selection.of_rows]


def _ways(selection: Selection) -> list[dict[str, Any]]:
    return [{"prefix": f"hop2.via_{way}."} for way in ("least", "most") if not selection.of_rows]


_OPPOSITE = 1.5  # times as often as another class links to itself
BLOCKS = {
    "degrees": Block("degree hop1.least hop1.most hop1.inflow", without_schema),
    "hops": Block("log_degree labelled features", _hops),
    "hop_labels": Block("count share", _hops, each("label", "classes")),
    "ways": Block("log_degree labelled", _ways),
    "way_labels": Block("share", _ways, each("label", "tracked_classes")),
    "hop_features": Block("mean", _hops, each("feature", "averaged")),
}


class Sums(Struct):
    """Of some neighbours. The arrays are by place in the selection."""

    linked: int = integer()  # what the next four are to be divided by
    log_degree: float = real()
    labelled: float = real()
    counts: Array = array(np.float64)
    shares: Array = array(np.float64)
    described: int = integer()  # and the next two
    features: float = real()
    means: Array = array(np.float64)

    def __init__(self) -> None:
        self.counts, self.shares = np.zeros((2, MOST_CLASSES + 1))
        self.means = np.zeros(AVERAGED_FEATURES)


class Neighbourhood(FamilyState):
    near: Sums = nested(Sums)
    far: Sums = nested(Sums)
    ends: Array = array(
        np.int64, 2
    )  # by way: the degree that it goes through, and how many neighbours have it
    # The neighbours that the second hop passed through, each with its own `labelled` and `counts`:
    passed: int = integer()
    vertices: Array = array(np.int64)
    labelled: Array = array(np.float64)
    counts: Array = array(np.float64, 2)

    def __init__(self, source: Source) -> None:
        self.near, self.far, self.ends = Sums(), Sums(), np.zeros((2, 2))
        self.vertices, self.labelled = np.zeros((2, THROUGH))
        self.counts = np.zeros((THROUGH, MOST_CLASSES))


STATE = Neighbourhood


@helper
def write(source: Source, vertex: int, now: float) -> None:
    links, state = source.links, source.states.neighbourhood
    if source.of_rows:
        return
    _write_degrees(source, vertex)
    sum_up(source, vertex, -1, FIRST_HOP)
    _write_hop(source, 0, state.near)
    _clear(source, state.far)
    start, degree = links.lists[vertex].start, links.lists[vertex].degree
    state.passed = min(degree, THROUGH)
    for turn in range(state.passed):
        other = links.neighbours[start + turn * degree // state.passed].vertex
        sum_up(source, other, vertex, min(FIRST_HOP, SECOND_HOP // state.passed))
        if links.lists[other].degree > 1:
            _add(source, state.near, state.far)
        for way in range(2):
            _add_way(source, way, links.lists[other].degree, not turn)
        state.vertices[turn], state.labelled[turn] = other, state.near.labelled
        for place in range(len(source.classes)):
            state.counts[turn, place] = state.near.counts[place]
    _write_hop(source, 1, state.far)


@helper
def _add_way(source: Source, way: int, degree: int, is_first: bool) -> None:
    """Keep the mean of the sums of the neighbours of the least degree, or of the most."""
    near, end, out = (
        source.states.neighbourhood.near,
        source.states.neighbourhood.ends[way],
        source.out.ways[way],
    )
    if is_first or (degree > end[0] if way else degree < end[0]):
        end[0], end[1] = degree, 0
    if degree == end[0]:
        end[1] += 1
        out.log_degree = _mean(out.log_degree, near.log_degree, end[1])
        out.labelled = _mean(out.labelled, near.labelled, end[1])
        for place, label in enumerate(source.tracked_classes):
            its = source.out.way_labels[way, place]
            its.share = _mean(its.share, near.shares[source.class_places[label]], end[1])


@helper
def _mean(so_far: float, value: float, count: int) -> float:
    return so_far + (value - so_far) / count if count > 1 else value


@helper
def _write_degrees(source: Source, vertex: int) -> None:
    """Its own, its neighbours' least and most, and what flows in if each of them spreads 1 over its links."""
    links, out = source.links, source.out.degrees[0]
    start, degree = links.lists[vertex].start, links.lists[vertex].degree
    stride, least, most, inflow = max(1, (degree - 1) // FIRST_HOP + 1), np.inf, 0.0, 0.0
    for entry in range(start, start + degree, stride):
        theirs = np.float64(links.lists[links.neighbours[entry].vertex].degree)
        least, most, inflow = min(least, theirs), max(most, theirs), inflow + stride / theirs
    out.degree, out.least, out.most, out.inflow = degree, least if degree else 0.0, most, inflow


@helper
def _write_hop(source: Source, hop: int, sums: Sums) -> None:
    out = source.out.hops[hop]
    if sums.linked:
        out.log_degree, out.labelled = sums.log_degree / sums.linked, sums.labelled / sums.linked
        for place in range(len(source.classes)):
            labels = source.out.hop_labels[hop, place]
            labels["count"], labels.share = sums.counts[place] / sums.linked, sums.shares[place] / sums.linked
    if sums.described:
        out.features = sums.features / sums.described
        for place in range(source.averaged):
            source.out.hop_features[hop, place]["mean"] = sums.means[place] / sums.described


@helper
def _clear(source: Source, sums: Sums) -> None:
    sums.linked = sums.described = 0
    sums.log_degree = sums.labelled = sums.features = 0.0
    for place in range(len(source.classes) + 1):
        sums.counts[place] = sums.shares[place] = 0.0
    for place in range(source.averaged):
        sums.means[place] = 0.0


@helper
def _add(source: Source, sums: Sums, total: Sums) -> None:
    total.linked += sums.linked
    total.described += sums.described
    total.log_degree += sums.log_degree
    total.labelled += sums.labelled
    total.features += sums.features
    for place in range(len(source.classes)):
        total.counts[place] += sums.counts[place]
        total.shares[place] += sums.shares[place]
    for place in range(source.averaged):
        total.means[place] += sums.means[place]


@helper
def sum_up(source: Source, vertex: int, without: int, most: int) -> None:
    """Fill the state's `near` from at most so many evenly spaced neighbours."""
    links, labels, features, sums = (
        source.links,
        source.labels,
        source.features,
        source.states.neighbourhood.near,
    )
    _clear(source, sums)
    start, degree, averaged = links.lists[vertex].start, links.lists[vertex].degree, source.averaged
    neighbours, lists, classes_of = links.neighbours, links.lists, labels.of
    starts, lengths, columns, values = features.starts, features.lengths, features.columns, features.values
    class_places, feature_places, counts, means = (
        source.class_places,
        source.feature_places,
        sums.counts,
        sums.means,
    )
    stride, product, logarithm = (degree - 1) // most + 1, 1.0, 0.0
    read = described = labelled = cells_read = 0
    for entry in range(start, start + degree, max(stride, 1)):
        other = np.uint32(neighbours[entry].vertex)  # unsigned indices need no wrapping
        if entry + 2 * AHEAD * stride < start + degree:
            later = np.uint32(neighbours[entry + 2 * AHEAD * stride].vertex)
            prefetch(lists[later])
            prefetch(classes_of[later:])
            if averaged:
                prefetch(lengths[later:])
                prefetch(starts[later:])
                first = starts[np.uint32(neighbours[entry + AHEAD * stride].vertex)]
                prefetch(columns[first:])
                prefetch(values[first:])
        if other == without:
            continue
        read += 1
        product *= lists[other].degree
        if product > 1e280:  # one logarithm serves many neighbours
            logarithm, product = logarithm + math.log(product), 1.0
        if classes_of[other] >= 0:
            labelled += 1
            counts[class_places[classes_of[other]]] += 1
        if averaged and lengths[other] and cells_read < CELLS * most:
            described, cells_read = described + 1, cells_read + lengths[other]
            for cell in range(starts[other], starts[other] + lengths[other]):
                place = feature_places[columns[cell]].averaged
                if place != NO_PLACE:
                    means[place] += clipped(values[cell])
    sums.linked, sums.described = degree > 0, described > 0
    sums.log_degree, sums.labelled = (logarithm + math.log(product)) / max(read, 1), labelled * stride
    for place, label in enumerate(source.classes):  # as if one more neighbour had the overall frequencies
        sums.shares[place] = (counts[place] + labels.counts[label] / max(labels.labelled, 1)) / (labelled + 1)
        counts[place] *= stride
    sums.features = cells_read / max(described, 1)
    for place in range(averaged):
        means[place] /= max(described, 1)


def topic(column: Column) -> Topic:
    """Its `what` is "degree", or a hop with "degrees", "labels" or "features"."""
    way, _, measure = column.what.rpartition(".")
    hop = way.partition(".")[0]
    kind = "labels" if column.reads_labels else "features" if measure in ("mean", "features") else "degrees"
    return column._replace(what=f"{hop}.{kind}" if hop else measure, label=-1)


def subject(legend: Legend, topic: Topic) -> str:
    if topic.feature >= 0:
        return f"{legend.feature(topic.feature)} nearby"
    return "the numbers of links" if "degree" in topic.what else f"{topic.what.partition('.')[2]} nearby"


def reason(facts: Facts, topic: Topic) -> Reason | None:
    if topic.what == "degree":
        return Reason(f"it has {counted(facts.case.degree, 'link')}")
    hop, kind = topic.what.split(".")
    if kind == "labels":
        return Reason(text) if (text := _of_labels(facts, topic, hop)) else None
    measure = "log_degree" if kind == "degrees" else "mean" if topic.feature >= 0 else "features"
    if math.isnan(value := facts.read(topic, f"{hop}.{measure}")):
        return None
    who = "its neighbours" if hop == "hop1" else "its neighbours' neighbours"
    if kind == "degrees":
        return Reason(f"{who} typically have {counted(math.exp(value), 'link')}")
    if topic.feature < 0:
        return Reason(f"{who} have {counted(value, 'feature')} on average")
    return Reason(f"{facts.legend.feature(topic.feature)} averages {number(value)} over {who}")


def _of_labels(facts: Facts, topic: Topic, hop: str) -> str | None:
    labelled, count = (
        facts.read(topic, f"{hop}.labelled"),
        facts.read(topic, f"{hop}.count", label=facts.label),
    )
    name = facts.label_name
    if not labelled > 0 or math.isnan(count):
        return f"labels further off point to {name}" if hop == "hop2" else "no neighbour has a label"
    share = count / labelled
    if hop == "hop2":
        near = "of its entities" if facts.legend.of_rows else "two links away"
        return facts.backed_by(share, f"{share:.0%} of the labels {near} are {name}")
    return facts.backed_by(share, _of_neighbours(count, labelled, name)) or _of_opposites(
        facts, topic, labelled
    )


def _of_neighbours(count: float, labelled: float, name: str) -> str:
    verb = "is" if count == 1 else "are"
    return f"{count:,.0f} of its {counted(labelled, 'labelled neighbour')} {verb} {name}"


def _of_opposites(facts: Facts, topic: Topic, labelled: float) -> str | None:
    """Most neighbours are of another class, and links to that one are indeed a mark of this one."""
    assert facts.case.class_links is not None
    for other, name in enumerate(facts.legend.classes):
        count, links = (
            facts.read(topic, "hop1.count", label=other),
            facts.case.class_links[[facts.label, other]],
        )
        ours, theirs = links[:, other] / links.sum(axis=1).clip(1)
        if 2 * count >= labelled and ours > _OPPOSITE * theirs:
            neighbours = _of_neighbours(count, labelled, name)
            return f"{facts.label_name} tends to be linked to {name}, and {neighbours}"
    return None
