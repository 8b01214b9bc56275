"""Users' files as the events that state the same facts."""

import heapq
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from sapflow.values import Label
from sapflow_protocols.formats.files import Graph, Inputs, Labels, Signs

Fields = dict[str, Any]


def events_of(inputs: Inputs, edge_labels: tuple[Label, Label] | None = None) -> Iterator[Fields]:
    """Links, then vertices that no other event names, then labels and ratings: the timed ones in time order."""
    if inputs.graph:
        yield from _links(inputs.graph)
    yield from ({"op": "describe", "vertex": name, "features": {}} for name in _unmentioned(inputs))
    streams = []
    if inputs.labels:
        streams.append((inputs.labels.times, _labels(inputs.labels)))
    if inputs.signs:
        streams.append((inputs.signs.times, _ratings(inputs.signs, edge_labels)))
    for times, events in streams:
        yield from events if times is None else ()
    timed = [_with_times(events, times) for times, events in streams if times is not None]
    yield from heapq.merge(*timed, key=lambda event: event.get("time", math.inf))


def _links(graph: Graph) -> Iterator[Fields]:
    weights = np.ones(len(graph.sources)) if graph.weights is None else graph.weights
    for a, b, weight in zip(graph.sources.tolist(), graph.targets.tolist(), weights.tolist(), strict=True):
        link = {"op": "link", "edge": (graph.names[a], graph.names[b])}
        yield link if weight == 1 else link | {"weight": weight}


def _unmentioned(inputs: Inputs) -> list[Any]:
    mentioned = set(inputs.labels.vertices if inputs.labels else ())
    for part in (inputs.graph, inputs.signs):
        if part:
            mentioned.update(part.names[i] for i in np.union1d(part.sources, part.targets).tolist())
    listed = dict.fromkeys([*inputs.names(), *(inputs.signs.names if inputs.signs else ())])
    return [name for name in listed if name not in mentioned]


def _labels(labels: Labels) -> Iterator[Fields]:
    for vertex, label in zip(labels.vertices, labels.labels, strict=True):
        yield {"op": "update", "vertex": vertex, "label": label}


def _ratings(signs: Signs, edge_labels: tuple[Label, Label] | None) -> Iterator[Fields]:
    for (a, b, label), rating in zip(signs.triples(edge_labels), signs.ratings.tolist(), strict=True):
        yield {"op": "update", "edge": (a, b), "label": label if edge_labels else _short(rating)}


def _with_times(events: Iterator[Fields], times: np.ndarray) -> Iterator[Fields]:
    for event, time in zip(events, times.tolist(), strict=True):
        yield event if math.isnan(time) else event | {"time": _short(time)}


def _short(number: float) -> float:
    return int(number) if number.is_integer() and abs(number) < 2**53 else number
