"""Users' files as the events that state the same facts."""

import heapq
import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from sapflow.events import Describe, Event, Link, Update
from sapflow.events.values import Label
from sapflow_protocols.formats.files import Graph, Inputs, Labels, Signs


def events_of(inputs: Inputs, edge_labels: tuple[Label, Label] | None = None) -> Iterator[Event]:
    """Links, vertices that no other event names, then labels and ratings in time order."""
    if inputs.graph:
        yield from _links(inputs.graph)
    yield from (Describe(vertex=name, features={}) for name in _unmentioned(inputs))
    streams = []
    if inputs.labels:
        streams.append(_labels(inputs.labels))
    if inputs.signs:
        streams.append(_ratings(inputs.signs, edge_labels))
    # A file without times comes first. In one with times, the rows that lack one come last.
    untimed = [part.times is None for part in (inputs.labels, inputs.signs) if part]
    yield from itertools.chain(*itertools.compress(streams, untimed))
    timed = [stream for stream, skip in zip(streams, untimed, strict=True) if not skip]
    yield from heapq.merge(*timed, key=lambda event: math.inf if event.time is None else event.time)


def _links(graph: Graph) -> Iterator[Event]:
    weights = np.ones(len(graph.sources)) if graph.weights is None else graph.weights
    for a, b, weight in zip(graph.sources.tolist(), graph.targets.tolist(), weights.tolist(), strict=True):
        yield Link(edge=(graph.names[a], graph.names[b]), weight=weight)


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
