"""The handlers of `update`, `delete` and `close`.

event     the vertex has           meaning
update    anything                 it gets the label, even if it is closed
delete    a label                  the label goes, and a closed vertex stays closed
delete    none                     a closed vertex is open again
close     an assumed label         that label and its trial are withdrawn, and it is closed
close     anything else            it is closed, and its served answer waits on for a real label
"""

from math import nan
from typing import Any

from msgspec import UNSET

from sapflow.events.answers import Prediction
from sapflow.events.errors import EventError, brief
from sapflow.events.kinds import Close
from sapflow.events.parsing import check_slips
from sapflow.events.schema import is_row
from sapflow.events.values import Name, text_of
from sapflow.graph.cases import Closure
from sapflow.graph.graph import Graph
from sapflow.runtime import rows
from sapflow.runtime.machine import Machine


def update(machine: Machine, event: Any, answers: list[Prediction]) -> bool:
    target, label, labellers = event.edge or event.vertex, event.label, machine.graph.cases.labellers
    if event.if_label is not UNSET or event.ignored:
        _check_condition(machine, event, "label")
    before = _known(machine.graph, event) if labellers else None
    if retention := machine.retention:
        label = check_label(machine, target, label)
        if event.if_label is not UNSET or (machine.graph.rows.schema and is_row(event.vertex)):
            retention.advance_keeping(target, event.time, event.producer)
        else:
            retention.advance(event.time, event.edge or (target,), event.producer, ())
        give_label(machine, target, label, True)
    else:
        (machine.signs if event.edge else machine.vertices).update(target, label)
    if event.by is not None or (labellers and before != text_of(label)):
        _note_labeller(machine.graph, event)
    if machine.recorder:
        machine.recorder.note_verdict(event, "update", label)
    return True


def check_label(machine: Machine, target: Any, label: Any) -> Any:
    """Refuse it, or return it as it is to be given."""
    if machine.graph.rows.schema:
        return rows.check_label(machine, target, label)
    (machine.signs if type(target) is tuple else machine.vertices).check(target, label)
    return label


def give_label(machine: Machine, target: Any, label: Any, counted: bool, time: float = nan) -> None:
    """One that is not `counted` is no trial, and may have been given at an earlier `time`."""
    if type(target) is tuple:
        machine.signs.update(target, label, counted)
    elif machine.graph.rows.schema and not is_row(target):
        machine.vertices.label_entity(target, label)
    else:
        machine.vertices.update(target, label, counted)
    if not counted and type(target) is not tuple and (labellers := machine.graph.cases.labellers):
        labellers.pop(machine.graph.names.find(target), None)
    if machine.retention:
        machine.retention.labelled(target, time)


def delete(machine: Machine, event: Any, answers: list[Prediction]) -> bool:
    target, graph = event.edge or event.vertex, machine.graph
    _check_condition(machine, event, "change")
    if retention := machine.retention:
        rows.check_names(machine, event.edge or (target,))
        retention.advance(event.time, event.edge or (target,), event.producer)
    if _known(graph, event) is not None:
        _note_labeller(graph, event)
    elif not event.edge and not graph.cases.has_expired(vertex := graph.names.find(target)):
        graph.cases.closed.pop(vertex, None)
    (machine.signs if event.edge else machine.vertices).delete(target)
    if retention:
        retention.deleted(target)
    if machine.recorder:
        machine.recorder.note_verdict(event, "delete")
    return True


def close(machine: Machine, event: Close, answers: list[Prediction]) -> bool:
    graph, name = machine.graph, str(event.vertex)
    if machine.version < 3:
        raise EventError("unknown op 'close'")
    rows.check_names(machine, (name,))
    if not (vertex := graph.names.find(name)):
        raise rows.absent(name, "close")
    _check_condition(machine, event, "close")
    if retention := machine.retention:
        retention.close(vertex, event.time, event.producer)
    if graph.names.texts[vertex]:
        graph.cases.closed[vertex] = Closure(event.reason, event.by)
    if machine.recorder:
        machine.recorder.note_verdict(event, "close", reason=event.reason)
    return True


def _known(graph: Graph, event: Any) -> str | None:
    label = None if event.edge else graph.known_label(graph.names.find(event.vertex))
    return None if label is None else text_of(label)


def _note_labeller(graph: Graph, event: Any) -> None:
    if event.edge:
        return
    if event.by is None:
        graph.cases.labellers.pop(graph.names.find(event.vertex), None)
    else:
        graph.cases.labellers[graph.names.find(event.vertex)] = event.by


def _check_condition(machine: Machine, event: Any, verb: str) -> None:
    if event.if_label is UNSET:
        if event.ignored and machine.version > 2:
            check_slips(event.ignored, ["if_label"])
        return
    graph, name, wanted = machine.graph, event.vertex, event.if_label
    if not (vertex := graph.names.find(name)):
        raise rows.absent(name, verb)
    if wanted is not None and graph.rows.schema and is_row(name):
        wanted = graph.rows.schema.label(wanted)
    if _known(graph, event) != (None if wanted is None else text_of(wanted)):
        raise EventError(_conflict(graph, vertex, name))


def _conflict(graph: Graph, vertex: int, name: Name) -> str:
    label, by = graph.known_label(vertex), graph.cases.labellers.get(vertex)
    if label is None:
        return f"{brief(name)} has no label" + ("" if by is None else f": {brief(by)} has removed it")
    return f"{brief(name)} is already labelled {brief(label)}" + ("" if by is None else f", by {brief(by)}")
