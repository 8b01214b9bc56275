"""`Engine.load_links`, `load_labels` and `load_signs`. A load is checked whole, and then counts no event."""

from collections.abc import Iterable
from itertools import repeat
from math import nan
from typing import Any

from numpy.typing import NDArray

from sapflow.events.errors import EventError
from sapflow.events.values import Label, Name, as_edge_label, as_name
from sapflow.loading import frames, graphs
from sapflow.loading.arrays import checked_links, checked_times
from sapflow.runtime import handlers, verdicts
from sapflow.runtime.machine import Machine
from sapflow.runtime.runtime import Runtime
from sapflow.tables.frames import is_frame
from sapflow.tape.tape import Call


def load_links(runtime: Runtime, names: Any, sources: Any, targets: Any, weights: Any, times: Any) -> None:
    machine, links = runtime.machine, checked_links(names, sources, targets, weights)
    dates = checked_times(times, len(links[1])) if machine.retention else None
    runtime.guard.run(_load_links, machine, *links, dates)


def _load_links(machine: Machine, names: list[Name], *columns: Any) -> None:
    if machine.graph.rows.schema and names:
        raise EventError("under a schema, links come with their rows: send row events, and not a graph")
    machine.linker.load(machine.retention, names, *columns)


def load_labels(runtime: Runtime, labels: Any, times: Any) -> None:
    machine, run, pairs = runtime.machine, runtime.guard.run, graphs.checked_labels(labels)
    with runtime.guard.lock:
        if machine.graph.rows.schema:
            pairs = [(name, run(verdicts.check_label, machine, name, label)) for name, label in pairs]
        order = graphs.learning_order(pairs, machine.options.seed)
        dates = graphs.label_times(order, labels, times) if machine.retention else None
        run(_expect_labels, machine, pairs, dates)
        _learn(runtime, order, dates)
        run(machine.tape.call, Call.RETRAIN, machine.vertices.end_load, len(order))


def _expect_labels(machine: Machine, pairs: list[tuple[Name, Label]], times: NDArray | None) -> None:
    """Create the vertices in this order, if their classes fit."""
    graph = machine.graph
    for classes in (graph.classes, graph.entity_classes)[: 2 if graph.rows.schema else 1]:
        classes.check_room(label for _, label in pairs)
    if machine.retention:
        machine.retention.begin_load([vertex for vertex, _ in pairs], times)
    vertices = [graph.names.add(vertex) for vertex, _ in pairs]
    if machine.retention:
        machine.retention.note_isolated(vertices)


def load_signs(runtime: Runtime, signs: Any, times: Any) -> None:
    machine, known = runtime.machine, runtime.machine.graph.signs
    if is_frame(signs):
        signs, times = frames.signs_in_order(signs, times)
    checked = [
        ((as_name(a), as_name(b)), known.names[known.number_of(as_edge_label(s))]) for a, b, s in signs
    ]
    dates = checked_times(times, len(checked)) if machine.retention else None
    with runtime.guard.lock:
        if machine.graph.rows.schema:
            for edge, label in checked:
                verdicts.check_label(machine, edge, label)
        if machine.retention:
            runtime.guard.run(
                machine.retention.begin_load, [end for edge, _ in checked for end in edge], dates
            )
        _learn(runtime, checked, dates)


def _learn(runtime: Runtime, labels: Iterable[tuple[Any, Label]], times: NDArray | None) -> None:
    def learn_all() -> None:
        for (target, label), time in zip(
            labels, repeat(nan) if times is None else times.tolist(), strict=False
        ):
            runtime.guard.run(_learn_one, runtime.machine, target, label, time)
        if retention := runtime.machine.retention:
            runtime.guard.run(retention.end_load)

    runtime.in_bulk(learn_all)


def _learn_one(machine: Machine, target: Any, label: Label, time: float) -> None:
    verdicts.give_label(machine, target, label, False, time)
    if machine.vertices.is_due or machine.signs.is_due:
        handlers.retrain(machine)
    if machine.watcher and type(target) is not tuple:
        machine.watcher.labelled(target, counted=False)
