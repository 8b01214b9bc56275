"""How a family names its columns, and which classes, roles and features they are repeated for."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from sapflow.compiled import Array
from sapflow.events.values import text_of
from sapflow.graph.graph import Graph

MOST_CLASSES, TRACKED_CLASSES, MOST_ROLES, MOST_ENTITY_LABELS = 16, 4, 12, 4
MOST_FEATURES, AVERAGED_FEATURES, TRACKED_FEATURES = 192, 32, 4
MOST_CATEGORIES, MOST_DATES, MOST_TEXTS, MOST_PAIRS, MOST_ATTRIBUTES = 16, 4, 4, 10, 64
Key = str | tuple[str, str | bool] | None
"""A number's name; a category's, with its value; or None for a feature that has gone."""


class Selection(NamedTuple):
    """The numbers of what has columns. `selection.py` chooses them.

    Entities' aggregates cover only the `tracked` classes and features. A role is `shared` if its entities may
    have other roles too.

    The fields from `of_rows` on are for a schema. Categories, dates and texts are its columns. A pair is a
    role and either a partner role or a column, with -1 for the other. An attribute is a role and a field.

    Of the columns that all this proposes, the row lacks those whose keys are `pruned`.
    """

    classes: tuple[int, ...] = ()
    tracked_classes: tuple[int, ...] = ()
    roles: tuple[int, ...] = ()
    shared_roles: tuple[int, ...] = ()
    entity_labels: tuple[int, ...] = ()
    own: tuple[int, ...] = ()
    averaged: tuple[int, ...] = ()
    tracked: tuple[int, ...] = ()
    of_rows: bool = False
    categories: tuple[int, ...] = ()
    dates: tuple[int, ...] = ()
    texts: tuple[int, ...] = ()
    pairs: tuple[tuple[int, int, int], ...] = ()
    same_type_pairs: tuple[tuple[int, int, int], ...] = ()
    attributes: tuple[tuple[int, int], ...] = ()
    pruned: tuple[str, ...] = ()


class Column(NamedTuple):
    """The numbers are -1 where they do not apply. With `others`, the entities are in their other roles."""

    family: str
    what: str
    label: int = -1
    feature: int = -1
    role: int = -1
    others: int = 0
    entity_label: int = -1
    partner: int = -1
    field: int = -1

    @property
    def reads_labels(self) -> bool:
        return self.label >= 0 or "labelled" in self.what or self.what == "waiting"

    @property
    def is_categorical(self) -> bool:
        """Its values only stand for categories, and have no order."""
        return self.what == "code"

    @property
    def names_feature(self) -> bool:
        """Its values are the numbers of features."""
        return self.what.endswith("_feature")

    @property
    def key(self) -> str:
        """Stands for the column in a stored model, and holds no text of a user's."""
        return "/".join(map(str, self))

    @classmethod
    def of(cls, key: str) -> "Column":
        family, what, *numbers = key.split("/")
        return cls(family, what, *map(int, numbers))

    def title(self, graph: Graph) -> str:
        """What a hook and `Engine.inputs` call it."""
        members = [role_title(graph, role) for role in (self.role, self.partner) if role >= 0]
        members += [graph.columns.field_names[self.field]] * (self.field >= 0)
        parts = [*filter(None, ["+".join(members), "other_roles" * self.others, self.what])]
        if self.label >= 0:
            parts.append(text_of(graph.classes.names[self.label]))
        if self.entity_label >= 0:
            parts.append(text_of(graph.entity_classes.names[self.entity_label]))
        if self.feature >= 0:
            parts.append(feature_title(graph, self.feature))
        return ".".join(parts)


def role_title(graph: Graph, role: int) -> str:
    assert graph.timeline
    return graph.timeline.roles.texts[role]


def feature_title(graph: Graph, feature: int) -> str:
    return title_of(graph.columns.keys[feature], feature)


def title_of(key: Key, feature: int) -> str:
    if key is None:
        return f"unused_{feature}"
    return key if isinstance(key, str) else f"{key[0]}={text_of(key[1])}"


Axis = Callable[[Selection], list[dict[str, Any]]]
"""For each place along it, the fields of `Column` that it sets. A `prefix` goes before the name."""


def each(field: str, selected: str) -> Axis:
    """As in `each("label", "classes")`: one place for each of a field of `Selection`."""
    return lambda selection: [{field: number} for number in getattr(selection, selected)]


def under_schema(selection: Selection) -> list[dict[str, Any]]:
    """An axis of one place, or of none."""
    return [{}] * selection.of_rows


def without_schema(selection: Selection) -> list[dict[str, Any]]:
    return [{}] * (not selection.of_rows)


class Block:
    """Columns with these names, repeated along some axes.

    Compiled code sees an array of records, with a dimension for each axis, or a single record at [0]. A
    field is the last part of a name. A block that is no input is only there for the reasons to quote.
    """

    def __init__(self, names: str, *axes: Axis, is_input: bool = True) -> None:
        self._names, self.is_input = names.split(), is_input
        self._axes: tuple[Axis, ...] = axes or (lambda selection: [{}],)
        self.dtype = np.dtype([(name.rpartition(".")[2], np.float32) for name in self._names])
        self.ndim = len(self._axes)

    def shape(self, selection: Selection) -> tuple[int, ...]:
        return tuple(len(axis(selection)) for axis in self._axes)

    def columns(self, family: str, selection: Selection) -> Iterator[Column]:
        for places in product(*(axis(selection) for axis in self._axes)):
            fields = {field: value for place in places for field, value in place.items()}
            prefix = fields.pop("prefix", "")
            yield from (Column(family, prefix + name, **fields) for name in self._names)


def places_among(keys: Iterable[Hashable], among: Iterable[Hashable]) -> Array:
    """Each key's place, or -1."""
    places = {key: place for place, key in enumerate(among)}
    return np.array([places.get(key, -1) for key in keys], np.int64)


def rearranged(rows: Array, sources: Array) -> Array:
    """`sources` has each new column's old place, or -1 for a column of NaN."""
    if np.array_equal(sources, np.arange(rows.shape[1])):
        return rows.astype(np.float32, copy=False)
    if not rows.shape[1]:
        return np.full((len(rows), len(sources)), np.nan, np.float32)
    new = rows.take(sources, axis=1, mode="clip").astype(np.float32, copy=False)
    new[:, sources < 0] = np.nan
    return new
