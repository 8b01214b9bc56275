"""Users' files as the events that state the same facts."""

import heapq
import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from sapflow.events import Describe, Event, Link, Update
from sapflow.events.kinds import with_ticks
from sapflow.events.pace import Pace
from sapflow.events.times import USUAL_LEAP, seconds_of
from sapflow.events.values import Label
from sapflow_protocols.formats.files import Inputs
from sapflow_protocols.formats.inputs.labels import Labels
from sapflow_protocols.formats.inputs.links import Graph
from sapflow_protocols.formats.inputs.signs import Signs


def events_of(
    inputs: Inputs, edge_labels: tuple[Label, Label] | None = None, max_leap: str = USUAL_LEAP
) -> Iterator[Event]:
    """Links, vertices that no other event names, labels and ratings; those with times last, in time order.

    A tick ends each gap that is longer than `max_leap`, unless only a few stray times follow it.
    """
    graph, labels, signs = inputs
    history = graph and graph.history
    streams = [
        (_links(graph) if graph else (), history and history.times),
        ((Describe(vertex=name, features={}) for name in _unmentioned(inputs)), None),
        (_labels(labels) if labels else (), labels and labels.times),
        (_ratings(signs, edge_labels) if signs else (), signs and signs.times),
    ]
    yield from itertools.chain(*(events for events, times in streams if times is None))
    if timed := [(events, times) for events, times in streams if times is not None]:
        # In a file with times, the rows that lack one come last.
        merged = heapq.merge(
            *(events for events, _ in timed), key=lambda e: math.inf if e.time is None else e.time
        )
        gap = seconds_of(max_leap)
        last = Pace(gap, gap).last_believed(np.concatenate([times for _, times in timed]))
        yield from with_ticks(merged, gap, last)


def _links(graph: Graph) -> Iterator[Event]:
    rows = graph.history or graph
    weights = itertools.repeat(1.0) if rows.weights is None else rows.weights.tolist()
    for a, b, weight, time in zip(
        rows.sources.tolist(), rows.targets.tolist(), weights, _times(rows.times), strict=False
    ):
        yield Link(edge=(graph.names[a], graph.names[b]), weight=weight, time=time)


def _unmentioned(inputs: Inputs) -> list[Any]:
    mentioned = set(inputs.labels.vertices if inputs.labels else ())
    for part in (inputs.graph, inputs.signs):
        if part:
            mentioned.update(part.names[i] for i in np.union1d(part.sources, part.targets).tolist())
    listed = dict.fromkeys([*inputs.names(), *(inputs.signs.names if inputs.signs else ())])
    return [name for name in listed if name not in mentioned]


def _labels(labels: Labels) -> Iterator[Event]:
    for vertex, label, time in zip(labels.vertices, labels.labels, _times(labels.times), strict=False):
        yield Update(vertex=vertex, label=label, time=time)


def _ratings(signs: Signs, edge_labels: tuple[Label, Label] | None) -> Iterator[Event]:
    rows = zip(signs.triples(edge_labels), signs.ratings.tolist(), _times(signs.times), strict=False)
    for (a, b, label), rating, time in rows:
        number = int(rating) if rating.is_integer() and abs(rating) < 2**53 else rating
        yield Update(edge=(a, b), label=label if edge_labels else number, time=time)


def _times(times: np.ndarray | None) -> Iterator[float | None]:
    return itertools.repeat(None) if times is None else (None if math.isnan(t) else t for t in times.tolist())
