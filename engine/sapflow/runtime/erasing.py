"""Removing a vertex, and everything that names it."""

from sapflow.events.values import Name
from sapflow.runtime.machine import Machine
from sapflow.tape.steps import END, EXPIRY, ISOLATE, LABEL
from sapflow.tape.tape import Call

_FEW_PARTNERS = 256


def erase(machine: Machine, name: Name) -> None:
    graph, tape = machine.graph, machine.tape
    machine.ledger.erase(str(name))
    if graph.rows.schema:
        graph.rows.schema.reader.forget()
    if machine.watcher or machine.alerts.last:
        tape.call(Call.ERASE, machine.alerts.erase, str(name))
    if graph.timeline:
        graph.timeline.asked.pop(str(name), None)
    if vertex := graph.names.find(name):
        tape.call(Call.ERASE, _strip, machine, vertex, name)
        for retraining in (machine.sign_retraining, machine.vertex_retraining):
            tape.call(Call.ERASE, retraining.erase, vertex, graph.names[vertex])
        if machine.watcher:
            machine.watcher.removing(vertex)
        graph.remove(vertex)
    elif machine.retention:  # the examples of a vertex outlast its expiry
        tape.call(Call.ERASE, machine.vertex_retraining.erase, vertex, name)


def _strip(machine: Machine, vertex: int, name: Name) -> None:
    if machine.retention:
        machine.retention.erasing(vertex)
    names = machine.graph.names
    partners = machine.graph.signed_pairs.partners(vertex).tolist()
    if len(partners) > _FEW_PARTNERS:
        # Each one's camp is rewritten as it joins another. In their own order, that may be the next.
        partners = names.shuffled(partners, _FEW_PARTNERS)
    for other in (vertex, *partners):
        machine.signs.delete((name, names[other]), LABEL | EXPIRY)
        machine.signs.delete((names[other], name), LABEL | EXPIRY)
    for a, b in sorted(machine.graph.pair_rows.at.get(vertex, ())):
        machine.describer.describe((names[a], names[b]), {})
    machine.vertices.delete(name, LABEL | EXPIRY)
    if machine.graph.rows.schema:
        machine.vertices.note_row(vertex, END)
    machine.describer.describe(name, {})
    machine.tape.write_link(ISOLATE, vertex)
