"""The events that a service would have been sent."""

import functools
import math
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, repeat
from typing import Any

import numpy as np
from msgspec.structs import force_setattr

from sapflow.compiled import Array
from sapflow.events import Describe, Event, Link, Predict, Update
from sapflow.events.times import seconds_of, with_ticks
from sapflow_protocols.backtesting.delay_queue import DelayQueue
from sapflow_protocols.backtesting.plan import ROW, Plan
from sapflow_protocols.backtesting.rows import Rows, entity_key, feature_key, is_filled
from sapflow_protocols.backtesting.spool import Part, selected


def events_of(rows: Rows, plan: Plan) -> Iterator[Event]:
    return chain.from_iterable(events for _, events in batches_of(rows, plan))


def batches_of(rows: Rows, plan: Plan) -> Iterator[tuple[Part, list[Event]]]:
    """Each row is linked, described and asked about at its time, and gets its label if that comes in time.

    A label comes after all the rows of its instant, since nothing says that they could have seen it.
    """
    queue, labels, left = DelayQueue(), np.array(rows.labels, object), len(rows.parts)
    leap, previous, before = seconds_of(plan.options.longest_leap), list[Event](), rows.first

    @functools.cache
    def last_believed() -> float:
        """A tick would make a stray date certain. It takes a pass over the table, which few tables need."""
        return plan.options.pace.last_believed(
            np.concatenate(deque((p["time"] for p in rows.parts), maxlen=2))
        )

    for part in rows.parts:
        times, left = part["time"], left - len(part["time"])
        coming = {"due": part["known"], "name": part["name"], "label": part["label"]}
        due = queue.exchange(selected(coming, part["known"] <= rows.last), times[-1] if left else math.inf)
        updates = _like(
            Update(vertex=ROW, label=0),
            time=due["due"].tolist(),
            vertex=due["name"].tolist(),
            label=labels[due["label"]].tolist(),
        )
        places, events = zip(
            (np.searchsorted(times, due["due"], "right"), updates), *_of_rows(rows, part), strict=True
        )
        ordered = np.concatenate(events)[np.argsort(np.concatenate(places), kind="stable")].tolist()
        if (np.append(before, times[:-1]) + leap < times).any():  # labels can only shorten the rows' gaps
            ordered = list(with_ticks(previous + ordered, leap, last_believed()))[len(previous) :]
        yield part, ordered
        previous, before = ordered[-1:], times[-1]


def _of_rows(rows: Rows, part: Part) -> Iterator[tuple[Array, Array]]:
    """For each event that a row may have, in order: the rows that have it, and their events."""
    names, times = part["name"], part["time"].astype(object)
    for position, entity in enumerate(rows.columns.entities):
        others = part[entity_key(position)]
        own = np.flatnonzero(is_filled(others))
        edges = zip(names[own].tolist(), others[own].tolist(), strict=True)
        yield own, _like(Link(edge=(ROW, ROW), role=entity.role), time=times[own].tolist(), edge=edges)
    if rows.columns.features:
        features: Array = np.array([{} for _ in names])
        for title in rows.columns.features:
            cells = part[feature_key(title)]
            own = np.flatnonzero(is_filled(cells))
            for found, value in zip(features[own].tolist(), cells[own].tolist(), strict=True):
                found[title] = value
        own = np.flatnonzero(features)
        model = Describe(vertex=ROW, features=dict.fromkeys(rows.columns.features, 0))
        columns = {"vertex": names[own].tolist(), "features": features[own].tolist()}
        yield own, _like(model, time=times[own].tolist(), **columns)
    yield np.arange(len(names)), _like(Predict(vertex=ROW), time=times.tolist(), vertex=names.tolist())


def _like(model: Event, time: list[float], **columns: Iterable[Any]) -> Array:
    """Copies of an event with other values, which skip its checks: reading the rows has made those."""
    events = list(map(type(model).__copy__, repeat(model, len(time))))  # type: ignore[attr-defined]
    for field, values in {"time": time, **columns}.items():
        deque(map(force_setattr, events, repeat(field), values), maxlen=0)
    return np.fromiter(events, object, len(events))
