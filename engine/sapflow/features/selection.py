"""Which classes, roles, features and columns of a schema have places among the inputs.

Anything new takes a place that is empty, or whose holder has gone. After that it must win one. A class does
by being much commoner than the holder, and the rest in `contests.py`.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import combinations, product
from typing import Any

import numpy as np

from sapflow.events.schema import Schema
from sapflow.events.values import text_of
from sapflow.features.columns import (
    AVERAGED_FEATURES,
    MOST_ATTRIBUTES,
    MOST_CATEGORIES,
    MOST_CLASSES,
    MOST_DATES,
    MOST_ENTITY_LABELS,
    MOST_FEATURES,
    MOST_PAIRS,
    MOST_ROLES,
    MOST_TEXTS,
    TRACKED_CLASSES,
    TRACKED_FEATURES,
    Selection,
    role_title,
)
from sapflow.graph.graph import Graph

_COMMONER = 2  # times the holder's count, so that places seldom change hands
Numbers = tuple[int, ...]
Pair = tuple[int, int, int]


def with_new_features(selection: Selection, graph: Graph, first: int) -> Selection:
    """With the empty places given to the features numbered from `first`."""
    new: Sequence[int] = range(first, len(graph.columns.keys))
    trackable = [feature for feature in new if is_trackable(selection, graph, feature)]
    if selection.of_rows:
        new = [feature for feature in new if _kind_of(graph, feature) in ("numbers", "dates")]
    return selection._replace(
        own=_filled(selection.own, MOST_FEATURES, new),
        averaged=(*selection.averaged, *new)[: AVERAGED_FEATURES * (not selection.of_rows)],
        tracked=_filled(selection.tracked, TRACKED_FEATURES, trackable),
    )


def is_trackable(selection: Selection, graph: Graph, feature: int) -> bool:
    """Whether entities may have sums of it. A date's mean gap would only tell the trees the season."""
    if selection.of_rows:
        return _kind_of(graph, feature) == "numbers"
    return isinstance(graph.columns.keys[feature], str)


def _kind_of(graph: Graph, feature: int) -> str | None:
    key = graph.columns.keys[feature]
    return graph.rows.schema.features.get(key) if graph.rows.schema and isinstance(key, str) else None


def with_new_classes(selection: Selection, graph: Graph) -> Selection:
    classes = _filled(selection.classes, MOST_CLASSES, range(len(graph.classes.names)))
    tracked = _filled(selection.tracked_classes, TRACKED_CLASSES, classes)
    return selection._replace(classes=classes, tracked_classes=_without_mirror(tracked, graph))


def _without_mirror(tracked: Numbers, graph: Graph) -> Numbers:
    """Of a schema's two labels, the other's share says nothing that the positive one's does not."""
    if (schema := graph.rows.schema) and schema.positive is not None and len(graph.classes.names) <= 2:
        positive = graph.classes.numbers.get(text_of(schema.positive))
        return tuple(label for label in tracked if label == positive)
    return tracked


def features_in(selection: Selection) -> set[int]:
    return {*selection.own, *selection.averaged, *selection.tracked}


def with_attributes(selection: Selection, graph: Graph, roles: list[str], names: Iterable[str]) -> Selection:
    """With the empty places given to these attributes of an entity. One that has no field yet is -1."""
    if len(selection.attributes) >= MOST_ATTRIBUTES or not graph.timeline:
        return selection
    numbers = [role for role in map(graph.timeline.roles.numbers.get, roles) if role in selection.roles]
    fields = [graph.columns.field_numbers.get(name, -1) for name in sorted(names)]
    return selection._replace(
        attributes=_filled(selection.attributes, MOST_ATTRIBUTES, product(numbers, fields))
    )


def by_counts(selection: Selection, graph: Graph) -> Selection:
    """With the classes, entities' labels and roles as they now stand. A positive label comes first."""
    schema, counts = graph.rows.schema, list[float](graph.classes.counts)
    if schema and schema.positive is not None and text_of(schema.positive) in graph.classes.numbers:
        counts[graph.classes.numbers[text_of(schema.positive)]] = math.inf
    classes = _commonest(selection.classes, MOST_CLASSES, range(len(counts)), counts)
    among = [count if label in classes else -1 for label, count in enumerate(counts)]
    of_entities = graph.entity_classes.counts
    selection = selection._replace(
        classes=classes,
        tracked_classes=_without_mirror(
            _commonest(selection.tracked_classes, TRACKED_CLASSES, classes, among), graph
        ),
        entity_labels=_commonest(
            selection.entity_labels, MOST_ENTITY_LABELS, range(len(of_entities)), of_entities
        ),
    )
    if not graph.timeline:
        return selection
    if schema:
        return _by_schema(selection, graph, schema)
    in_use = [min(count, 1) for count in graph.timeline.roles.counts]
    roles = _commonest(selection.roles, MOST_ROLES, np.flatnonzero(in_use).tolist(), in_use)
    return with_roles(selection, graph, roles)


def _by_schema(selection: Selection, graph: Graph, schema: Schema) -> Selection:
    """The columns that the schema has dropped give up their places, and those that it has added fill them."""
    assert graph.timeline

    def refilled(holders: Numbers, room: int, candidates: list[int]) -> Numbers:
        return _filled(tuple(holder for holder in holders if holder in candidates), room, candidates)

    own = selection.own * selection.of_rows
    tracked = tuple(feature for feature in selection.tracked if _kind_of(graph, feature) == "numbers")
    selection = with_new_features(
        selection._replace(of_rows=True, own=own, averaged=(), tracked=tracked), graph, 0
    )
    selection = selection._replace(
        categories=refilled(selection.categories, MOST_CATEGORIES, fields_of(graph, "categories")),
        dates=refilled(selection.dates, MOST_DATES, fields_of(graph, "dates")),
        texts=refilled(selection.texts, MOST_TEXTS, fields_of(graph, "texts")),
    )
    roles = [*filter(None, map(graph.timeline.roles.numbers.get, schema.entities))]
    return with_roles(selection, graph, refilled(selection.roles, MOST_ROLES, roles))


def fields_of(graph: Graph, kind: str) -> list[int]:
    columns = graph.rows.schema.features if graph.rows.schema else {}
    return [graph.columns.field_numbers[name] for name, its in columns.items() if its == kind]


def with_roles(selection: Selection, graph: Graph, roles: Numbers) -> Selection:
    if not (schema := graph.rows.schema):
        return selection._replace(roles=roles, shared_roles=roles)
    types = {role: schema.entities[role_title(graph, role)] for role in roles}
    selection = selection._replace(
        roles=roles,
        shared_roles=tuple(role for role in roles if len(schema.roles_of[types[role]]) > 1),
        attributes=tuple(attribute for attribute in selection.attributes if attribute[0] in roles),
    )
    candidates = pairs_of(selection)
    kept = tuple(pair for pair in selection.pairs if pair in candidates)
    return with_pairs(selection, graph, _filled(kept, MOST_PAIRS, candidates))


def with_pairs(selection: Selection, graph: Graph, pairs: tuple[Pair, ...]) -> Selection:
    assert graph.rows.schema
    types = {role: graph.rows.schema.entities[role_title(graph, role)] for role in selection.roles}
    alike = tuple(pair for pair in pairs if types[pair[0]] == types.get(pair[1]))
    return selection._replace(pairs=pairs, same_type_pairs=alike)


def pairs_of(selection: Selection) -> list[Pair]:
    """All that could be selected, the likeliest first."""
    roles, fields = sorted(selection.roles) * selection.of_rows, (*selection.dates, *selection.categories)
    return [(a, b, -1) for a, b in combinations(roles, 2)] + [(r, -1, f) for f in fields for r in roles]


def _filled(holders: tuple[Any, ...], room: int, candidates: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(dict.fromkeys((*holders, *candidates)))[:room]


def _commonest(holders: Numbers, room: int, candidates: Sequence[int], counts: Sequence[float]) -> Numbers:
    after = list(_filled(holders, room, candidates))
    challengers = sorted((each for each in candidates if each not in after), key=lambda each: -counts[each])
    places = sorted(range(len(after)), key=lambda place: counts[after[place]])
    for place, challenger in zip(places, challengers, strict=False):
        if counts[challenger] > _COMMONER * counts[after[place]]:
            after[place] = challenger
    return tuple(after)


def roles_left_out(selection: Selection, graph: Graph) -> list[int]:
    counts = graph.timeline.roles.counts if graph.timeline else []
    unselected = [role for role, count in enumerate(counts) if count and role not in selection.roles]
    schema = graph.rows.schema
    return [role for role in unselected if not schema or role_title(graph, role) in schema.entities]
