"""What a page for analysts needs to know of the engine as a whole."""

from itertools import islice
from typing import Any

from sapflow.events.values import Label, text_of
from sapflow.graph.graph import Graph
from sapflow.reads.vertex_page import described
from sapflow.runtime.machine import Machine

ALERTS_A_PAGE = 50
_VALUES, _LETTERS = 6, 80  # of a case in a list


def review(machine: Machine) -> dict[str, Any]:
    """The `classes`, the rarest first; the `positive` one; the `types` that have a queue; and the rest."""
    graph, classes, schema = machine.graph, machine.graph.classes, machine.graph.rows.schema
    by_size = sorted(classes.keys, key=lambda key: (classes.counts[classes.keys[key]], text_of(key)))
    watches = machine.watcher.shown() if machine.watcher else []
    in_use = graph.names.types.in_use() if graph.names.types else []
    return {
        "classes": by_size,
        "positive": _positive(machine, by_size, [watch["label"] for watch in watches]),
        "schema": schema and schema.to_dict(),
        "types": [each for each in in_use if schema or has_had_labels(machine, each)],
        "watches": watches,
        "alerts": alerts_before(machine, machine.alerts.last + 1),
    }


def _positive(machine: Machine, by_size: list[Label], watched: list[Label]) -> Label | None:
    """Where nothing says which, it is the commonest after the usual one, since the rarest may be a slip."""
    if (schema := machine.graph.rows.schema) and schema.positive is not None:
        return schema.label(schema.positive)
    usual = by_size[-1:] if machine.options.assume is None else [machine.options.assume]
    unusual = [label for label in reversed(by_size) if text_of(label) != text_of(usual[0])]
    return next(iter([*(label for label in watched if label in by_size), *unusual, *by_size]), None)


def has_had_labels(machine: Machine, of_type: str) -> bool:
    """If not, the models have never met a vertex of the type with its label."""
    if not (types := machine.graph.names.types):
        return True
    number = types.numbers[of_type]
    return number in machine.vertices.labelled_types or bool(machine.vertices.board.by_type[number, 0])


def outline(graph: Graph, vertex: int) -> dict[str, Any]:
    """As `described`, with only so much of its values as one line has room for."""
    case = described(graph, vertex)
    first = islice(case["values"].items(), _VALUES)
    return case | {
        "values": {name: value[:_LETTERS] if type(value) is str else value for name, value in first}
    }


def alerts_before(machine: Machine, number: int) -> list[dict[str, Any]]:
    """A page of them, the latest first, each with its `case` as it stands."""
    graph = machine.graph
    return [
        {**alert, "case": outline(graph, graph.names.find(alert["vertex"]))}
        for alert in machine.alerts.before(number, ALERTS_A_PAGE)
    ]
