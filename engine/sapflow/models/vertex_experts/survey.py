"""What every expert is given about a vertex.

A link counts by its weight relative to the others at the same vertex, so no input depends on the
weights' scale. The work is bounded whatever the degrees: see `HUB`, `FEW` and `SAMPLE`.
"""

import math
from typing import Any

import numpy as np

from sapflow.compiled import Array, Struct, array, helper, integer, nested, real
from sapflow.graph.features import SparseRows
from sapflow.graph.labels import Labels, pick
from sapflow.graph.links import Links, entries
from sapflow.models.propagation import Propagation
from sapflow.models.vertex_experts.tallies import FEW, HUB, Tallies

SAMPLE = 64
"""The second hop goes through about this many neighbours at most, chosen by their names' hashes."""
LEAST_COUNT = 10
"""Counts of labels give no lift until they number this many."""
_GRID = 2.0**24


class Survey(Struct):
    links: Links = nested(Links)
    labels: Labels = nested(Labels)
    features: SparseRows = nested(SparseRows)
    tallies: Tallies = nested(Tallies)
    propagation: Propagation = nested(Propagation)
    states: Any
    vertex: int = integer()
    reached: int = integer()  # whether a label is connected to it
    unit: float = real()  # the weight of the link that a random walk takes from it, on average
    strength: float = real()  # of all its links, in that unit
    # By class:
    votes: Array = array(np.float64)
    marginals: Array = array(np.float64)
    prior: Array = array(np.float64)
    scratch: Array = array(np.float64)
    # What experts find:
    around: Array = array(np.float64)  # by class, the strength of the links to labelled neighbours
    near: int = integer()  # whether there is any
    beyond: int = integer()  # whether a label was found two links away
    described: int = integer()  # whether features have something to say
    of_rows: int = integer()  # under a schema, where a neighbour's degree mostly tells the time
    in_sorted_files: int = integer()  # if so, the latest labels say only which class came last
    warmed: int = integer()  # written only so that the compiler keeps the reads in `_warm`


@helper
def look_at(survey: Survey, vertex: int, reached: bool) -> None:
    labels = survey.labels
    survey.vertex, survey.reached = vertex, reached
    survey.near = survey.beyond = survey.described = 0
    for number in range(labels.classes):
        survey.prior[number] = max(labels.counts[number], 1) / labels.labelled
    _warm(survey)
    total = squares = 0.0
    for i in walk(survey):
        total += weight_at(survey, i)
        squares += weight_at(survey, i) ** 2
    survey.unit = squares / total
    survey.strength = total / survey.unit


@helper
def walk(survey: Survey) -> range:
    """Where the vertex's neighbours are. A hub's are too many to read, and it seems to have none."""
    return entries(survey.links, survey.vertex * (survey.links.lists[survey.vertex].degree <= HUB))


@helper
def weight_at(survey: Survey, entry: int) -> float:
    links = survey.links
    return links.records[links.neighbours[entry].link].weight if links.weighted else 1.0


@helper
def _warm(survey: Survey) -> None:
    """Read what the experts will, in loops without branches, so that the cache misses overlap."""
    links, around, total = survey.links, walk(survey), 0
    span = range(around.start, min(around.stop, around.start + SAMPLE))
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
def rounded(share: float) -> float:
    """A committee's share without its last digits, which go by the forests' shape and change at a restart."""
    return np.rint(share * _GRID) / _GRID


@helper
def to_shares(values: Array, doubt: float) -> None:
    """Divide by the total plus `doubt`, so that little evidence gives small shares."""
    for number in range(len(values)):
        doubt += values[number]
    for number in range(len(values)):
        values[number] /= doubt


@helper
def write_lifts(survey: Survey, counts: Array, lifts: Array) -> None:
    """A lift is the log of a ratio to the prior."""
    total = 0
    for number in range(len(lifts)):
        total += counts[number]
    if total >= LEAST_COUNT:
        for number in range(len(lifts)):
            if counts[number]:
                lifts[number] = math.log(1 + counts[number] / (LEAST_COUNT * survey.prior[number]))


@helper
def best(survey: Survey, inputs: Array, values: Array, are_lifts: bool) -> int:
    """The class that these values favour."""
    for number in range(len(values)):
        survey.scratch[number] = values[number] + are_lifts * inputs[number].log_prior
    return pick(survey.labels, survey.scratch, survey.scratch)
