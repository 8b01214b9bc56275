"""A machine's state as plain values and NumPy arrays, and back."""

from collections.abc import Mapping
from typing import Any

import msgspec

from sapflow.events.options import STATE_VERSION
from sapflow.runtime.machine import Machine
from sapflow.runtime.migrations import migrate
from sapflow.runtime.watching.watcher import Watcher
from sapflow.tape.steps import LABEL, LINK, QUIET, VERTEX


def state_of(machine: Machine) -> dict[str, Any]:
    options = msgspec.json.decode(msgspec.json.encode(machine.options))
    state = {"version": STATE_VERSION, "options": options, **machine.graph.state()}
    state["vertices"]["model"] = machine.vertices.state()
    state["edges"] |= machine.signs.state()
    state["vertices"] |= machine.retention.state() if machine.retention else {}
    state |= {"alerts": machine.alerts.state()} if machine.alerts.last else {}
    state |= {"watcher": machine.watcher.state()} if machine.watcher else {}
    return state | {"ledger": machine.ledger.state(), "duplicates": machine.duplicates.state()}


def restore(machine: Machine, state: Mapping[str, Any]) -> None:
    state = migrate(state)
    links, vertices, write_many = state["links"], state["vertices"], machine.tape.write_many
    machine.graph.restore(state)
    machine.tape.reserve()
    write_many(kind=LINK, vertex=links["ends"][:, 0], other=links["ends"][:, 1], weight=links["weight"])
    machine.graph.links.reorder(links["places"])
    write_many(kind=VERTEX, actions=LABEL | QUIET, vertex=vertices["vertices"], label=vertices["labels"])
    machine.vertices.restore(vertices["model"])
    machine.signs.restore(state["edges"])
    machine.ledger.restore(state["ledger"])
    machine.duplicates.restore(state["duplicates"])
    if machine.retention:
        machine.retention.restore(vertices)
    if "alerts" in state:
        machine.alerts.restore(state["alerts"])
    if "watcher" in state:
        machine.set_watcher(watcher := Watcher(machine.vertices, machine.alerts))
        watcher.restore(state["watcher"])
