"""What every family is given: the facts, what is selected, and the row to write."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sapflow.compiled import Array, Struct, array, integer, nested, record_type
from sapflow.features.columns import Column, Selection
from sapflow.features.role_index import RoleIndex
from sapflow.features.roles import LinkRoles
from sapflow.features.row_index import RowIndex
from sapflow.graph.feature_index import FeatureIndex
from sapflow.graph.features import SparseRows
from sapflow.graph.labels import Labels
from sapflow.graph.links import Links

PLACES = record_type(own="i2", averaged="i1")
NO_PLACE = -1
AHEAD = 6  # neighbours between asking for a piece of memory and using it


class Source(Struct):
    links: Links = nested(Links)
    labels: Labels = nested(Labels)
    entity_labels: Labels = nested(Labels)
    features: SparseRows = nested(SparseRows)
    feature_index: FeatureIndex = nested(FeatureIndex)
    roles: LinkRoles = nested(LinkRoles)
    by_role: RoleIndex = nested(RoleIndex)
    by_row: RowIndex = nested(RowIndex)
    # The selection:
    classes: Array = array(np.int64)
    tracked_classes: Array = array(np.int64)
    class_places: Array = array(np.int64)  # by class: its place in `classes`, or else the length of that
    feature_places: Array = array(PLACES)  # by feature: its place in each of those selections, or NO_PLACE
    of_rows: int = integer()
    has_roles: int = integer()
    has_entity_labels: int = integer()
    own: int = integer()  # how many features are in each
    averaged: int = integer()
    selection: Selection
    out: Any
    states: Any


class FamilyState(Struct):
    """A family's scratch space, and what it learns. Each method is optional."""

    def __init__(self, source: Source) -> None:
        pass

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
