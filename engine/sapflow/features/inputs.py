"""The row of inputs: it lays the families' blocks end to end, and has each family write its own."""

import functools
import math
from collections.abc import Callable
from importlib import import_module
from typing import Any

import msgspec
import numpy as np

from sapflow.compiled import Array, Struct, array, grown, helper, in_turn, nested, on_demand
from sapflow.features import FAMILIES
from sapflow.features.columns import Block, Column, Selection, each, places_among
from sapflow.features.histories import FIRST_CLASS, LABELLED, ROWS
from sapflow.features.role_index import RELABEL, RoleIndex, change_row
from sapflow.features.roles import LinkRoles
from sapflow.features.row_index import RowIndex, note_label, settle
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


@functools.lru_cache(maxsize=16)
def laid_out(selection: Selection) -> dict[str, Column]:
    columns = (column for family, block in _BLOCKS.values() for column in block.columns(family, selection))
    return {column.key: column for column in columns}


def proposed_by(selection: Selection) -> dict[str, Column]:
    """By key, the columns that may be inputs."""
    blocks = ((family, block) for family, block in _BLOCKS.values() if not block.is_input)
    lacking = {column.key for family, block in blocks for column in block.columns(family, selection)}
    return {
        key: column for key, column in laid_out(selection._replace(pruned=())).items() if key not in lacking
    }


def columns_of(selection: Selection) -> dict[str, Column]:
    """By key, in the row's order."""
    pruned = set(selection.pruned)
    return {key: column for key, column in proposed_by(selection).items() if key not in pruned}


class Inputs(Source):
    out: Any = nested(_Out)
    states: Any = nested(_States)
    figures: Array = array(np.float32)  # the memory of `out`
    kept: Array = array(np.int64)  # the places in it of the inputs
    row: Array = array(np.float32)  # the inputs. The first are the blend's log odds.
    of_labels: Array = array(np.int64)  # the places in it of the columns that labels decide
    has_columns: Array = array(np.bool_)  # by family

    def __init__(self, graph: Graph) -> None:
        self.graph, self.roles, self.out, self.states = graph, LinkRoles(graph), _Out(), _States()
        self.links, self.features = graph.links, graph.features
        self.labels, self.entity_labels = graph.labels, graph.entity_labels
        self.by_role, self.by_row = RoleIndex(graph, self.roles), RowIndex(graph, self.roles)
        self.feature_index = graph.columns
        self.families: dict[str, FamilyState] = {name: kind(self) for name, kind in _STATES.items()}
        for name, state in self.families.items():
            setattr(self.states, name, state)
        self.selection, self.has_columns = Selection(), np.zeros(len(FAMILIES))
        self.laid_out: dict[str, Column] = {}
        self.columns: dict[str, Column] = {}

    def reserve(self) -> None:
        """Make room for the graph's vertices and features."""
        self.by_role.reserve()
        self.by_row.reserve()
        self.feature_places = grown(self.feature_places, len(self.graph.columns.keys), fill=NO_PLACE)

    def follow(self, selection: Selection) -> None:
        """Lay the row out anew."""
        old, self.selection, self.columns = self.selection, selection, columns_of(selection)
        self.laid_out, start = laid_out(selection._replace(pruned=())), 0
        self.figures, self.row = np.zeros(len(self.laid_out)), np.zeros(len(self.columns))
        proposed = proposed_by(selection)
        self._proposed = np.flatnonzero([key in proposed for key in self.laid_out])
        self.kept = np.flatnonzero([key in self.columns for key in self.laid_out])
        for name, (_, block) in _BLOCKS.items():
            view = np.ndarray(block.shape(selection), block.dtype, self.figures, start)
            setattr(self.out, name, view)
            start += view.nbytes
        self.has_columns = np.isin(FAMILIES, [column.family for column in self.laid_out.values()])
        self.of_labels = self.places(lambda column: column.reads_labels)
        self.classes, self.tracked_classes = np.array(selection.classes), np.array(selection.tracked_classes)
        self.class_places = np.full(len(self.graph.classes.names), len(self.classes))
        self.class_places[self.classes] = np.arange(len(self.classes))
        self.feature_places = np.full(len(self.graph.columns.keys), NO_PLACE, PLACES)
        for kind in PLACES.names or ():
            setattr(self, kind, len(features := list(getattr(selection, kind))))
            self.feature_places[kind][features] = np.arange(len(features))
        self.has_roles, self.has_entity_labels = bool(selection.roles), bool(selection.entity_labels)
        self.of_rows = selection.of_rows
        self._index(old, selection)
        for state in self.families.values():
            state.follow(old, selection)

    def _index(self, old: Selection, new: Selection) -> None:
        """Build the histories again, if they are no longer of the right rows or figures."""

        def differs(*fields: str) -> bool:
            return any(getattr(old, field) != getattr(new, field) for field in fields)

        columns = np.full(len(self.class_places), LABELLED)
        columns[self.tracked_classes] = FIRST_CLASS + np.arange(len(self.tracked_classes))
        self.by_role.class_columns = self.by_row.class_columns = columns
        self.reserve()
        if differs("roles"):
            self.roles.select(new.roles)
        if differs("roles", "tracked_classes", "tracked"):
            self.by_role.tracked = np.array(new.tracked)
            self.by_role.rebuild(len(new.tracked_classes))
        if differs("roles", "tracked_classes", "of_rows", "categories", "dates", "texts", "pairs"):
            self.by_row.select(new)
            self.by_row.rebuild(len(new.tracked_classes))

    def grow(self) -> bool:
        """Make the room that a step may lack. False if it had all."""
        return self.roles.grow() | self.by_role.grow() | self.by_row.grow()

    def unpruned(self) -> Array:
        """The last row, with all the columns that are proposed."""
        return self.figures[self._proposed]

    def places(self, is_wanted: Callable[[Column], bool]) -> Array:
        return np.flatnonzero([is_wanted(column) for column in self.columns.values()])

    def places_of(self, keys: list[str]) -> Array:
        """Or -1 for a column that the row no longer has."""
        return places_among(keys, self.columns)

    def state(self) -> dict[str, Any]:
        return {
            "selection": msgspec.json.decode(msgspec.json.encode(self.selection._asdict())),
            "columns": list(self.columns),
            "links": self.roles.state(),
            "rows": self.by_row.state(),
            "families": {name: found for name, state in self.families.items() if (found := state.state())},
        }

    def restore_facts(self, state: dict[str, Any]) -> Selection:
        """Returns the stored selection, to follow next."""
        self._index(self.selection, Selection())
        self.selection = Selection(classes=self.selection.classes)
        self.roles.restore(state["links"])
        self.by_row.restore(state["rows"])
        return msgspec.convert([state["selection"][name] for name in Selection._fields], Selection)

    def restore(self, state: dict[str, Any]) -> None:
        """Once it follows the stored selection."""
        for name, stored in state["families"].items():
            self.families[name].restore(stored)


def _of_each_family(name: str) -> Any:
    """Compiled: calls this function of each family that has columns. The others stay uncompiled."""

    def of_one(place: int, function: Any) -> Any:
        def call(inputs: Any, *arguments: Any) -> None:
            if inputs.has_columns[place]:
                function(inputs, *arguments)

        call.__qualname__ = f"{FAMILIES[place]}.{name}"  # machine code is linked by name
        return helper(call)

    found = [(place, getattr(module, name, None)) for place, module in enumerate(MODULES.values())]
    return in_turn([of_one(place, on_demand(function, Inputs)) for place, function in found if function])


_write, learn_inputs = _of_each_family("write"), _of_each_family("learn")


@helper
def write_row(inputs: Inputs, vertex: int, probabilities: Array, now: float) -> None:
    """`probabilities` are the blend's."""
    figures = inputs.figures
    for i in range(len(figures)):
        figures[i] = np.nan
    if inputs.labels.labelled:
        for place, label in enumerate(inputs.classes):
            odds = max(probabilities[label], LEAST) / max(1 - probabilities[label], LEAST)
            inputs.out.online[place].online_log_odds = math.log(odds)
    settle(inputs.by_row)
    _write(inputs, vertex, now)
    for i, place in enumerate(inputs.kept):
        inputs.row[i] = figures[np.uint64(place)]


@helper
def note_relabelled(inputs: Inputs, vertex: int, old: int) -> None:
    """Call this once a vertex's label has changed from the `old` one."""
    if inputs.roles.in_use:
        change_row(inputs.by_role, vertex, RELABEL)
        note_label(inputs.by_row, vertex, inputs.by_row.class_columns[old] if old >= 0 else ROWS)
