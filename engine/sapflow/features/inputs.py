"""The row of inputs: it lays the families' blocks end to end, and has each family write its own."""

import functools
import math
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from sapflow.compiled import Array, Struct, array, grown, helper, in_turn, nested
from sapflow.features import FAMILIES
from sapflow.features.columns import Block, Column, Selection, each
from sapflow.features.roles import LinkRoles
from sapflow.features.source import NO_PLACE, PLACES, FamilyState, Source
from sapflow.graph.graph import Graph

MODULES = {name: import_module(f"sapflow.features.{name}") for name in FAMILIES}
LEAST = math.exp(-16.0)  # probability, so that log odds stay finite
_BLOCKS = {
    "online": ("online", Block("online_log_odds", each("label", "classes"))),  # the blend's own answer
    **{name: (family, block) for family, module in MODULES.items() for name, block in module.BLOCKS.items()},
}
_STATES = {name: module.STATE for name, module in MODULES.items() if hasattr(module, "STATE")}
_Out: Any = type("Out", (Struct,), {name: array(b.dtype, b.ndim) for name, (_, b) in _BLOCKS.items()})
_States: Any = type("FamilyStates", (Struct,), {name: nested(kind) for name, kind in _STATES.items()})
_write = in_turn([module.write for module in MODULES.values()])
learn_inputs = in_turn([module.learn for module in MODULES.values() if hasattr(module, "learn")])


@functools.lru_cache(maxsize=16)
def columns_of(selection: Selection) -> dict[str, Column]:
    """By key, in the row's order."""
    columns = (column for family, block in _BLOCKS.values() for column in block.columns(family, selection))
    return {column.key: column for column in columns}


class Inputs(Source):
    out: Any = nested(_Out)
    states: Any = nested(_States)
    row: Array = array(np.float32)  # the memory of `out`
    of_labels: Array = array(np.int64)  # the places in it of the columns that labels decide

    def __init__(self, graph: Graph) -> None:
        self.graph, self.roles, self.out, self.states = graph, LinkRoles(graph), _Out(), _States()
        self.links, self.features = graph.links, graph.features
        self.labels, self.entity_labels = graph.labels, graph.entity_labels
        self.families: dict[str, FamilyState] = {name: kind() for name, kind in _STATES.items()}
        for name, state in self.families.items():
            setattr(self.states, name, state)
        self.selection = Selection()
        self.columns: dict[str, Column] = {}

    def reserve(self) -> None:
        """Make room for the graph's features."""
        self.feature_places = grown(self.feature_places, len(self.graph.columns.keys), fill=NO_PLACE)

    def follow(self, selection: Selection) -> None:
        """Lay the row out anew."""
        old, self.selection, self.columns = self.selection, selection, columns_of(selection)
        self.row, start = np.zeros(len(self.columns), np.float32), 0
        for name, (_, block) in _BLOCKS.items():
            view = np.ndarray(block.shape(selection), block.dtype, self.row, start)
            setattr(self.out, name, view)
            start += view.nbytes
        self.of_labels = self.places(lambda column: column.reads_labels)
        self.classes, self.tracked_classes = np.array(selection.classes), np.array(selection.tracked_classes)
        self.class_places = np.full(len(self.graph.classes.names), len(self.classes))
        self.class_places[self.classes] = np.arange(len(self.classes))
        self.feature_places = np.full(len(self.graph.columns.keys), NO_PLACE, PLACES)
        for kind in PLACES.names or ():
            setattr(self, kind, len(features := list(getattr(selection, kind))))
            self.feature_places[kind][features] = np.arange(len(features))
        self.has_roles, self.has_entity_labels = bool(selection.roles), bool(selection.entity_labels)
        if selection.roles != old.roles:
            self.roles.select(selection.roles)
        for state in self.families.values():
            state.follow(old, selection)

    def places(self, is_wanted: Callable[[Column], bool]) -> Array:
        return np.flatnonzero([is_wanted(column) for column in self.columns.values()])

    def places_of(self, keys: list[str]) -> Array:
        """Or -1 for a column that the row no longer has."""
        places = {key: place for place, key in enumerate(self.columns)}
        return np.array([places.get(key, -1) for key in keys], np.int64)

    def state(self) -> dict[str, Any]:
        return {
            "selection": {name: list(numbers) for name, numbers in self.selection._asdict().items()},
            "columns": list(self.columns),
            "links": self.roles.state(),
            "families": {name: found for name, state in self.families.items() if (found := state.state())},
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Once it follows the stored selection."""
        self.roles.restore(state["links"])
        for name, stored in state["families"].items():
            self.families[name].restore(stored)


@helper
def write_row(inputs: Inputs, vertex: int, probabilities: Array, now: float) -> None:
    """`probabilities` are the blend's."""
    for i in range(len(inputs.row)):
        inputs.row[i] = np.nan
    if inputs.labels.labelled:
        for place, label in enumerate(inputs.classes):
            odds = max(probabilities[label], LEAST) / max(1 - probabilities[label], LEAST)
            inputs.out.online[place].online_log_odds = math.log(odds)
    _write(inputs, vertex, now)
