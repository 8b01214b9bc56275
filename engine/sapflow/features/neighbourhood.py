"""A vertex's own features, and the degrees, labels and features within two links of it."""

import math

import numpy as np

from sapflow.compiled import Array, Struct, array, grown, helper, integer, nested, prefetch, record_type
from sapflow.features.columns import AVERAGED_FEATURES, MOST_CLASSES, REMEMBERED_CLASSES, Shape
from sapflow.features.neighbour_regression import Hints, hint, learn_hint
from sapflow.graph.features import SparseRows, cells
from sapflow.graph.graph import Graph
from sapflow.graph.labels import Labels
from sapflow.graph.links import Links

FIRST_HOP, THROUGH, SECOND_HOP = 256, 64, 1024
"""At most so many neighbours are read, so many of them are passed through, and so many are read beyond."""
TAUGHT = 8
"""At most so many neighbours of a newly labelled vertex teach the hints."""
CELLS = 64
"""Where neighbours have more features than this, fewer of them give the means."""
_SEATS = record_type(own="i1", averaged="i1", remembered="i1")
AHEAD = 6  # neighbours between asking for a piece of memory and using it
_LARGEST = 1e30  # so that sums of features fit in single precision


class Around(Struct):
    links: Links = nested(Links)
    labels: Labels = nested(Labels)
    features: SparseRows = nested(SparseRows)
    hints: Hints = nested(Hints)
    # How many have columns:
    classes: int = integer()
    described: int = integer()
    averaged: int = integer()
    remembered: int = integer()
    seats: Array = array(_SEATS)  # by feature: its place among each of those, from 1; or 0
    sums: Array = array(np.float64)  # of one vertex's neighbours, laid out as a hop's columns are
    far: Array = array(np.float64)  # of those sums, over the neighbours

    def __init__(self, graph: Graph) -> None:
        self.hints = Hints()
        self.links, self.labels, self.features = graph.links, graph.labels, graph.features
        self.sums, self.far = np.zeros((2, 3 + 2 * MOST_CLASSES + AVERAGED_FEATURES))

    def reserve(self, features: int) -> None:
        self.seats = grown(self.seats, features)

    def follow(self, shape: Shape) -> None:
        self.classes, self.seats = shape.classes, np.zeros_like(self.seats)
        self.described, self.averaged, self.remembered = map(len, shape[2:])
        for kind, features in zip(Shape._fields[2:], shape[2:], strict=True):
            self.seats[kind][list(features)] = 1 + np.arange(len(features))


@helper
def tamed(value: float) -> float:
    return max(-_LARGEST, min(_LARGEST, value))


@helper
def write_around(around: Around, vertex: int, row: Array, at: int) -> int:
    """Write from `at` on, and return where the columns end. NaN is for what there is none of."""
    links, features, sums, far = around.links, around.features, around.sums, around.far
    for column in range(around.described):
        row[at + column] = np.nan
    for cell in cells(features, vertex):
        seat = around.seats[features.columns[cell]].own
        if seat:
            row[at + seat - 1] = tamed(features.values[cell])
    row[at + around.described] = features.lengths[vertex]
    at += around.described + 1
    start, degree = links.lists[vertex].start, links.lists[vertex].degree
    means = 2 + 2 * around.classes
    width = means + around.averaged + 1
    _write_degrees(around, vertex, row, at)
    at += 4
    hints_at, hinted, hinting = at + 2 * width, _hinted(around), 0
    for i in range(3 * hinted):
        row[hints_at + i] = np.nan
    described = _sum_up(around, vertex, -1, FIRST_HOP)
    for i in range(width):
        row[at + i] = sums[i] if (described if i >= means else degree) else np.nan
        far[i] = 0.0
    through, leading_on, described = min(degree, THROUGH), 0, 0
    for turn in range(through):
        other = links.neighbours[start + turn * degree // through].vertex
        described += _sum_up(around, other, vertex, min(FIRST_HOP, SECOND_HOP // through))
        if links.lists[other].degree > 1:
            leading_on += 1
            for i in range(width):
                far[i] += sums[i]
        if around.hints.solved and _take_in_hand(around, other):
            hinting += 1
            _add_hints(around, other, hinting, row, hints_at)
    for i in range(width):
        count = described if i >= means else leading_on
        row[at + width + i] = far[i] / count if count else np.nan
    return hints_at + 3 * hinted


@helper
def _write_degrees(around: Around, vertex: int, row: Array, at: int) -> None:
    """Its own, its neighbours' least and most, and what flows in if each of them spreads 1 over its links."""
    links = around.links
    start, degree = links.lists[vertex].start, links.lists[vertex].degree
    stride, least, most, inflow = max(1, (degree - 1) // FIRST_HOP + 1), np.inf, 0.0, 0.0
    for entry in range(start, start + degree, stride):
        theirs = np.float64(links.lists[links.neighbours[entry].vertex].degree)
        least, most, inflow = min(least, theirs), max(most, theirs), inflow + stride / theirs
    row[at], row[at + 1], row[at + 2], row[at + 3] = degree, least if degree else 0.0, most, inflow


@helper
def _hinted(around: Around) -> int:
    """How many classes have hints."""
    return min(around.classes, REMEMBERED_CLASSES) if around.described else 0


@helper
def _take_in_hand(around: Around, vertex: int) -> bool:
    """Give the hints its features. False if it has none that they read."""
    hints, features = around.hints, around.features
    hints.count = 1
    for cell in cells(features, vertex):
        seat = around.seats[features.columns[cell]].averaged
        if seat:
            hints.terms[hints.count] = seat
            hints.values[hints.count] = tamed(features.values[cell])
            hints.count += 1
    return hints.count > 1


@helper
def _add_hints(around: Around, other: int, count: int, row: Array, at: int) -> None:
    """Take one more neighbour, whose `sums` are at hand, into each class's least, most and mean."""
    hints, sums, degree = around.hints, around.sums, around.links.lists[other].degree
    for label in range(_hinted(around)):
        value, place = hint(hints, label, sums[2 + label], sums[1], degree), at + 3 * label
        if count == 1 or value < row[place]:
            row[place] = value
        if count == 1 or value > row[place + 1]:
            row[place + 1], hints.strongest[label] = value, other
        row[place + 2] = value if count == 1 else row[place + 2] + (value - row[place + 2]) / count


@helper
def learn_hints(around: Around, vertex: int, truth: int) -> None:
    links, sums = around.links, around.sums
    start, degree = links.lists[vertex].start, links.lists[vertex].degree
    taught = min(degree, TAUGHT) if around.described else 0
    for turn in range(taught):
        other = links.neighbours[start + turn * degree // taught].vertex
        if _take_in_hand(around, other):
            _sum_up(around, other, vertex, SECOND_HOP // THROUGH)
            for label in range(_hinted(around)):
                theirs = links.lists[other].degree
                learn_hint(around.hints, label, sums[2 + label], sums[1], theirs, truth == label)


@helper
def _sum_up(around: Around, vertex: int, without: int, most: int) -> int:
    """Fill `sums` from evenly spaced neighbours. 1 if any of them has features, and else 0."""
    links, labels, features, sums = around.links, around.labels, around.features, around.sums
    classes, averaged = around.classes, around.averaged
    start, degree, means = links.lists[vertex].start, links.lists[vertex].degree, 2 + 2 * around.classes
    for i in range(means + averaged + 1):
        sums[i] = 0.0
    stride, read, described, product = (degree - 1) // most + 1, 0, 0, 1.0
    neighbours, lists, classes_of, seats = links.neighbours, links.lists, labels.of, around.seats
    starts, lengths, columns, values = features.starts, features.lengths, features.columns, features.values
    labelled = cells_read = 0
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
            sums[0], product = sums[0] + math.log(product), 1.0
        theirs = classes_of[other]
        labelled += theirs >= 0
        if 0 <= theirs < classes:
            sums[2 + theirs] += 1
        if averaged and lengths[other] and cells_read < CELLS * most:
            described, cells_read = described + 1, cells_read + lengths[other]
            for cell in range(starts[other], starts[other] + lengths[other]):
                seat = seats[columns[cell]].averaged
                if seat:
                    sums[means + seat - 1] += tamed(values[cell])
    sums[1], sums[means + averaged] = labelled, cells_read
    sums[0] = (sums[0] + math.log(product)) / max(read, 1)
    for label in range(classes):  # as if one more neighbour had the overall frequencies
        sums[2 + classes + label] = (sums[2 + label] + labels.counts[label] / max(labels.labelled, 1)) / (
            sums[1] + 1
        )
    for i in range(1, 2 + classes):
        sums[i] *= stride
    for i in range(means, means + averaged + 1):
        sums[i] /= max(described, 1)
    return int(described > 0)
