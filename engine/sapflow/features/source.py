"""What every family is given: the facts, what is selected, and the row to write."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sapflow.compiled import Array, Struct, array, helper, integer, nested, record_type
from sapflow.features.columns import Column, Selection
from sapflow.features.roles import LinkRoles
from sapflow.graph.features import SparseRows
from sapflow.graph.labels import Labels
from sapflow.graph.links import Links

PLACES = record_type(own="i1", averaged="i1", tracked="i1")
NO_PLACE = -1
AHEAD = 6  # neighbours between asking for a piece of memory and using it
_LARGEST = 1e30  # so that sums of features fit in single precision


class Source(Struct):
    links: Links = nested(Links)
    labels: Labels = nested(Labels)
    entity_labels: Labels = nested(Labels)
    features: SparseRows = nested(SparseRows)
    roles: LinkRoles = nested(LinkRoles)
    # The selection:
    classes: Array = array(np.int64)
    tracked_classes: Array = array(np.int64)
    class_places: Array = array(np.int64)  # by class: its place in `classes`, or else the length of that
    feature_places: Array = array(PLACES)  # by feature: its place in each of those selections, or NO_PLACE
    has_roles: int = integer()
    has_entity_labels: int = integer()
    own: int = integer()  # how many features are in each
    averaged: int = integer()
    tracked: int = integer()
    out: Any
    states: Any


class FamilyState(Struct):
    """A family's scratch space, and what it learns. Each method is optional."""

    def follow(self, old: Selection, new: Selection) -> None:
        """The columns have changed."""

    def forget(self, selection: Selection, is_stale: Callable[[Column], bool]) -> None:
        """Such columns' class or feature has gone, and its number is about to stand for another."""

    def before_training(self) -> None:
        """A run of the trainer is due."""

    def state(self) -> dict[str, Any]:
        return {}

    def restore(self, state: dict[str, Any]) -> None:
        pass


@helper
def clipped(value: float) -> float:
    return max(-_LARGEST, min(_LARGEST, value))
