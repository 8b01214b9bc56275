"""How much of each limit is in use, where to reach it means that something is refused or dropped."""

from sapflow.events.readings import NEARLY_FULL, Limit
from sapflow.runtime.machine import Machine

_LEAST = 10  # a smaller limit is one that its user means to fill
_WORDS = {
    "classes": ("classes", "A label of one more is refused: raise --max-classes."),
    "waiting": (
        "waiting predictions",
        "Past it the oldest are dropped, and never scored: raise --max-waiting.",
    ),
    "features": ("distinct features", "Past it the rarest categories give way: raise --max-features."),
    "types": ("types", "A name of one more is refused."),
    "roles": ("roles", "A link with one more is refused."),
}


def limits_of(machine: Machine) -> dict[str, Limit]:
    graph, options = machine.graph, machine.options
    found = {
        "classes": (len(graph.classes.keys), options.max_classes),
        "waiting": (len(machine.ledger.waiting), machine.ledger.room),
        "features": (len(graph.columns.numbers), options.max_features),
    }
    if graph.names.types and graph.timeline:
        for name, texts in (("types", graph.names.types), ("roles", graph.timeline.roles)):
            found[name] = len(texts.in_use()), texts.limit
    return {name: {"used": used, "limit": limit} for name, (used, limit) in found.items()}


def limit_warnings(machine: Machine) -> list[str]:
    """Categories that have given way have a warning of their own."""
    return [
        f"The limit on {_WORDS[name][0]} is {'nearly ' * (one['used'] < one['limit'])}reached: "
        f"{one['used']:,} of {one['limit']:,}. {_WORDS[name][1]}"
        for name, one in limits_of(machine).items()
        if one["used"] >= NEARLY_FULL * one["limit"]
        and one["limit"] >= _LEAST
        and not (name == "features" and machine.graph.columns.evicted)
    ]
