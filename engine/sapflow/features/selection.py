"""Which classes, roles and features have columns, when there are more of them than places.

Anything new takes a place that is empty, or whose holder has gone. After that it must win one. A class does
by being much commoner than the holder. A role or a feature does by going with the label more surely than
chance explains, and much more surely than the holder. Old examples have NaN for a newcomer: to fill them in
would teach with what was not known when their answers were served.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from sapflow.compiled import Array
from sapflow.events.values import text_of
from sapflow.features.columns import (
    AVERAGED_FEATURES,
    MOST_CLASSES,
    MOST_ENTITY_LABELS,
    MOST_FEATURES,
    MOST_ROLES,
    TRACKED_CLASSES,
    TRACKED_FEATURES,
    Column,
    Selection,
)
from sapflow.features.relevance import MOST_TESTED, nearby_relevance, own_relevance, role_relevance
from sapflow.graph.graph import Graph

_TIMES, _MARGIN = 1.25, 2.0  # by which a challenger must lead, so that places seldom change hands
_COMMONER = 2  # the same for a class
_WELL_USED = 2  # times the mean holder's splits: it may matter only together with another
Numbers = tuple[int, ...]


def with_new_features(selection: Selection, graph: Graph, first: int) -> Selection:
    """With the empty places given to the features numbered from `first`. Only numbers are tracked."""
    new = range(first, len(graph.columns.keys))
    numeric = [feature for feature in new if isinstance(graph.columns.keys[feature], str)]
    return selection._replace(
        own=(*selection.own, *new)[:MOST_FEATURES],
        averaged=(*selection.averaged, *new)[:AVERAGED_FEATURES],
        tracked=(*selection.tracked, *numeric)[:TRACKED_FEATURES],
    )


def with_new_classes(selection: Selection, graph: Graph) -> Selection:
    classes = _filled(selection.classes, MOST_CLASSES, range(len(graph.classes.names)))
    tracked = _filled(selection.tracked_classes, TRACKED_CLASSES, classes)
    return selection._replace(classes=classes, tracked_classes=tracked)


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
        tracked_classes=_commonest(selection.tracked_classes, TRACKED_CLASSES, classes, among),
        entity_labels=_commonest(
            selection.entity_labels, MOST_ENTITY_LABELS, range(len(of_entities)), of_entities
        ),
    )
    if not graph.timeline:
        return selection
    in_use = [min(count, 1) for count in graph.timeline.roles.counts]
    roles = _commonest(selection.roles, MOST_ROLES, np.flatnonzero(in_use).tolist(), in_use)
    return _with_roles(selection, graph, roles)


def _with_roles(selection: Selection, graph: Graph, roles: Numbers) -> Selection:
    shared = roles
    if (schema := graph.rows.schema) and graph.timeline:
        alone = {each[0] for each in schema.roles_of.values() if len(each) == 1}
        shared = tuple(role for role in roles if graph.timeline.roles.texts[role] not in alone)
    return selection._replace(roles=roles, shared_roles=shared)


def _filled(holders: Numbers, room: int, candidates: Iterable[int]) -> Numbers:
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
    return [role for role, count in enumerate(counts) if count and role not in selection.roles]


def is_contested(selection: Selection, graph: Graph) -> bool:
    if len(graph.columns.keys) > AVERAGED_FEATURES or roles_left_out(selection, graph):
        return True
    return bool(selection.roles) and not set(np.flatnonzero(_numeric(graph)).tolist()) <= set(
        selection.tracked
    )


def by_relevance(
    selection: Selection, graph: Graph, vertices: Array, labels: Array, splits: Counter[Column]
) -> Selection:
    """By these examples. `splits` counts how often the trees in use read each column."""
    own, uses = own_relevance(graph, vertices, labels), Counter[tuple[str, int]]()
    for column, count in splits.items():
        uses[column.family, column.feature] += count
        uses["role", column.role] += count

    def contest(holders: Numbers, room: int, scores: Array, user: str) -> Numbers:
        return _contest(holders, room, scores, [uses[user, holder] for holder in holders])

    if len(own) > AVERAGED_FEATURES:
        nearby = np.maximum(nearby_relevance(graph, vertices, labels), own)
        selection = selection._replace(
            own=contest(selection.own, MOST_FEATURES, own, "own"),
            averaged=contest(selection.averaged, AVERAGED_FEATURES, nearby, "neighbourhood"),
        )
    if selection.roles and len(own):
        tracked = contest(selection.tracked, TRACKED_FEATURES, own * _numeric(graph), "entity_aggregates")
        selection = selection._replace(tracked=tracked)
    if roles_left_out(selection, graph):
        roles = contest(selection.roles, MOST_ROLES, role_relevance(graph, vertices, labels), "role")
        selection = _with_roles(selection, graph, roles)
    return selection


def _numeric(graph: Graph) -> Array:
    return np.array([isinstance(key, str) for key in graph.columns.keys], bool)


def _contest(holders: Numbers, room: int, scores: Array, splits: list[int]) -> Numbers:
    """The strongest challengers meet the weakest holders. A winner takes the loser's place in the order."""
    by_chance = math.sqrt(2 * math.log(min(len(scores), MOST_TESTED)))  # about the highest of so many
    ranked = np.argsort(-scores, kind="stable")[: 2 * room].tolist()
    challengers = [each for each in ranked if each not in holders and scores[each] > by_chance]
    empty = room - len(holders)
    after = [*holders, *challengers[:empty]]
    open_places = [
        place for place, count in enumerate(splits) if count * len(holders) <= _WELL_USED * sum(splits)
    ]
    open_places.sort(key=lambda place: (scores[holders[place]], splits[place]))
    for place, challenger in zip(open_places, challengers[empty:], strict=False):
        if scores[challenger] > _TIMES * scores[holders[place]] + _MARGIN:
            after[place] = challenger
    return tuple(after)
