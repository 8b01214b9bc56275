"""The experts that read the labels within two links of a vertex, and the overall counts.

A link counts by its weight relative to the others at the same vertex, so no input depends on the
weights' scale. The work is bounded whatever the degrees: see `HUB`, `FEW` and `SAMPLE`.
"""

import math

import numpy as np

from sapflow.compiled import Array, Struct, array, helper, integer, nested, real
from sapflow.graph.labels import UNLABELLED, Labels
from sapflow.graph.links import Links
from sapflow.predictors.blend.inputs import (
    CLASS_LINKS_LIFT,
    CLOSE_NEIGHBOURS,
    DEGREE_LIFT,
    LOG_PRIOR,
    NEIGHBOURS,
    NEW_NEIGHBOURS,
    PAST_LABELLED,
    RECENT_LIFT,
    TWO_HOPS,
    TWO_HOPS_LIFT,
    UNWEIGHTED_NEIGHBOURS,
    WIDTH,
)
from sapflow.predictors.blend.tallies import FEW, HUB, Tallies, band

SAMPLE = 64
"""The second hop goes through about this many neighbours at most, chosen by their names' hashes."""
_STRONG = math.e  # a link this much heavier than usual is always taken; no ratio of weights lands on it
_PRIOR_FLOOR = 0.02  # so that being new does not rule a class out next to its first vertices
LEAST_COUNT = 10
"""A band of degrees, or the recent labels, say nothing until they number this many."""


class Survey(Struct):
    """The inputs for one vertex, and the room to work them out."""

    links: Links = nested(Links)
    labels: Labels = nested(Labels)
    tallies: Tallies = nested(Tallies)
    inputs: Array = array(np.float64, 2)  # [input, class]
    prior: Array = array(np.float64)
    counts: Array = array(np.float64)  # by class; all zero between calls
    present: Array = array(np.int64)  # the classes that have a count
    only_weight: float = real()  # while every link so far has had one weight, none need be read
    weighted: int = integer()
    warmed: int = integer()  # written only so that the compiler keeps the reads in `_warm`

    def __init__(self, links: Links, labels: Labels, tallies: Tallies) -> None:
        self.links, self.labels, self.tallies = links, labels, tallies

    def reserve_classes(self, classes: int) -> None:
        self.inputs = np.zeros((WIDTH, classes))
        self.prior, self.counts = np.zeros(classes), np.zeros(classes)
        self.present = np.zeros(classes, np.int64)


@helper
def note_weight(survey: Survey, weight: float) -> None:
    survey.only_weight = survey.only_weight or weight
    survey.weighted |= weight != survey.only_weight


@helper
def _weight(survey: Survey, entry: int) -> float:
    links = survey.links
    return links.records[links.neighbours[entry].link].weight if survey.weighted else 1.0


@helper
def overall_inputs(survey: Survey, vertex: int, reached: bool) -> None:
    """The prior, and how each class departs from it at this degree and among the latest labels."""
    labels, tallies = survey.labels, survey.tallies
    floor = _PRIOR_FLOOR if reached else 0.0
    for number in range(labels.classes):
        survey.prior[number] = max(labels.counts[number], 1) / labels.labelled
        survey.inputs[LOG_PRIOR, number] = math.log(survey.prior[number] + floor)
    _lift(survey, tallies.bands[band(survey.links.lists[vertex].degree)], DEGREE_LIFT)
    _lift(survey, tallies.recent, RECENT_LIFT)


@helper
def _lift(survey: Survey, counts: Array, into: int) -> None:
    total = 0
    for number in range(survey.labels.classes):
        total += counts[number]
    for number in range(survey.labels.classes if total >= LEAST_COUNT else 0):
        if counts[number]:
            survey.inputs[into, number] = math.log(1 + counts[number] / (LEAST_COUNT * survey.prior[number]))


@helper
def neighbour_inputs(survey: Survey, vertex: int) -> bool:
    """The inputs from one and two links away. True if a neighbour has a label."""
    links, labels, tallies, inputs = survey.links, survey.labels, survey.tallies, survey.inputs
    own = links.lists[vertex]
    if own.degree > HUB:
        for number in range(labels.classes):
            count = tallies.rows[tallies.row_of[vertex], number]
            inputs[NEIGHBOURS, number] = inputs[CLOSE_NEIGHBOURS, number] = count
            inputs[UNWEIGHTED_NEIGHBOURS, number] = count
    elif own.degree:
        _warm(survey, vertex)
        _walk(survey, vertex)
    labelled = _class_links(survey)
    _to_shares(survey, NEIGHBOURS, 1.0)
    _to_shares(survey, UNWEIGHTED_NEIGHBOURS, 1.0)
    _to_shares(survey, CLOSE_NEIGHBOURS, 0.3)
    _to_shares(survey, NEW_NEIGHBOURS, 0.1)
    _to_shares(survey, TWO_HOPS, 0.5)
    _to_shares(survey, PAST_LABELLED, 0.5)
    return labelled


@helper
def _warm(survey: Survey, vertex: int) -> None:
    """Read what `_walk` will, in loops without branches, so that the cache misses overlap."""
    links, own = survey.links, survey.links.lists[vertex]
    span, total = range(own.start, own.start + min(own.degree, SAMPLE)), 0
    for i in span:
        other = links.neighbours[i].vertex
        total += links.lists[other].degree + survey.labels.of[other] + survey.tallies.shown[other]
    for i in span:
        theirs = links.lists[links.neighbours[i].vertex]
        total += links.neighbours[theirs.start].vertex
        total += links.neighbours[theirs.start + min(theirs.degree, FEW) - 1].vertex
        total += survey.tallies.stamps[links.neighbours[i].vertex]
    survey.warmed = total


@helper
def _walk(survey: Survey, vertex: int) -> None:
    links, labels, tallies, inputs = survey.links, survey.labels, survey.tallies, survey.inputs
    own = links.lists[vertex]
    total = squares = 0.0
    for i in range(own.start, own.start + own.degree):
        total += _weight(survey, i)
        squares += _weight(survey, i) ** 2
    unit = squares / total  # the weight of the link that a random walk takes, on average
    lift_scale = 1 / math.sqrt(min(total / unit, SAMPLE))
    for i in range(own.start, own.start + own.degree):
        other, strength = links.neighbours[i].vertex, _weight(survey, i) / unit
        label = labels.of[other]
        if label != UNLABELLED:
            age = (tallies.clock - tallies.stamps[other]) / labels.labelled
            inputs[NEIGHBOURS, label] += strength
            inputs[UNWEIGHTED_NEIGHBOURS, label] += 1
            inputs[CLOSE_NEIGHBOURS, label] += strength / math.sqrt(links.lists[other].degree)
            inputs[NEW_NEIGHBOURS, label] += strength / (1 + 4 * age) ** 2
        if (
            own.degree <= SAMPLE
            or strength > _STRONG
            or np.int64(links.name_hashes[other]) % own.degree < SAMPLE
        ):
            kinds, count = _count_around(survey, other)
            into = TWO_HOPS if label == UNLABELLED else PAST_LABELLED
            for kind in range(kinds):
                number = survey.present[kind]
                part, survey.counts[number] = survey.counts[number], 0.0
                inputs[into, number] += strength * part / (count + 1)
                lift = math.log(1 + part / (2 * survey.prior[number]))
                inputs[TWO_HOPS_LIFT, number] += strength * lift_scale * lift


@helper
def _count_around(survey: Survey, vertex: int) -> tuple[int, float]:
    """Fill `counts` and `present` from a vertex's neighbours, and return how many classes and labels."""
    links, labels, counts = survey.links, survey.labels, survey.counts
    own = links.lists[vertex]
    kinds, count = 0, 0.0
    if own.degree > FEW:
        row = survey.tallies.row_of[vertex]
        for number in range(labels.classes):
            if survey.tallies.rows[row, number]:
                counts[number], survey.present[kinds] = survey.tallies.rows[row, number], number
                count += counts[number]
                kinds += 1
        return kinds, count
    total = squares = 0.0
    for i in range(own.start, own.start + own.degree):
        label, weight = labels.of[links.neighbours[i].vertex], _weight(survey, i)
        total += weight
        squares += weight * weight
        if label != UNLABELLED:
            if not counts[label]:
                survey.present[kinds] = label
                kinds += 1
            counts[label] += weight
    for kind in range(kinds):
        counts[survey.present[kind]] *= total / squares
        count += counts[survey.present[kind]]
    return kinds, count


@helper
def _class_links(survey: Survey) -> bool:
    """Read the neighbours' labels through the table of which class links to which.

    A class with few links is taken to keep to itself as much as the others do.
    """
    tallies, inputs, classes = survey.tallies, survey.inputs, survey.labels.classes
    count, ends, alike = 0.0, classes, 1
    for number in range(classes):
        count += inputs[NEIGHBOURS, number]
        ends += tallies.ends[number]
        alike += tallies.pairs[number, number]
    for theirs in range(classes):
        if inputs[NEIGHBOURS, theirs]:
            strength = inputs[NEIGHBOURS, theirs] / math.sqrt(max(count, 1.0))
            for number in range(classes):
                seen = tallies.pairs[theirs, number] / 5 + (number == theirs) * alike / ends
                if seen:
                    lift = math.log(1 + seen * ends / (tallies.ends[number] + 1))
                    inputs[CLASS_LINKS_LIFT, number] += strength * lift
    return count > 0


@helper
def _to_shares(survey: Survey, which: int, doubt: float) -> None:
    """Divide by the total plus `doubt`, so that little evidence gives small shares."""
    for number in range(survey.labels.classes):
        doubt += survey.inputs[which, number]
    for number in range(survey.labels.classes):
        survey.inputs[which, number] /= doubt
