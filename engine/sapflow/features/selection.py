"""Which features have columns, when there are more of them than seats.

A new feature takes any empty seat. After that it must win one, by going with the label more surely than
chance explains, and much more surely than the feature that it replaces. Old examples have NaN for it: to
fill them in would teach with what was not known when their answers were served.
"""

import math
from collections import Counter

import numpy as np

from sapflow.compiled import Array
from sapflow.features.columns import (
    AVERAGED_FEATURES,
    MOST_FEATURES,
    REMEMBERED_FEATURES,
    Column,
    Shape,
)
from sapflow.features.relevance import MOST_TESTED, nearby_relevance, own_relevance
from sapflow.graph.graph import Graph

_TIMES, _MARGIN = 1.25, 2.0  # by which a challenger must lead, so that seats seldom change hands
_WELL_USED = 2  # times the mean seat's forks: such a feature may matter only together with another


def welcomed(shape: Shape, graph: Graph, first: int) -> Shape:
    """With the empty seats given to the features numbered from `first`. Only numbers are remembered."""
    new = range(first, len(graph.columns.keys))
    numeric = [feature for feature in new if isinstance(graph.columns.keys[feature], str)]
    return shape._replace(
        own=(*shape.own, *new)[:MOST_FEATURES],
        averaged=(*shape.averaged, *new)[:AVERAGED_FEATURES],
        remembered=(*shape.remembered, *numeric)[:REMEMBERED_FEATURES],
    )


def is_contested(shape: Shape, graph: Graph) -> bool:
    return len(graph.columns.keys) > AVERAGED_FEATURES or (
        shape.roles > 0 and not set(np.flatnonzero(_numeric(graph)).tolist()) <= set(shape.remembered)
    )


def reseated(shape: Shape, graph: Graph, vertices: Array, labels: Array, forks: Counter[Column]) -> Shape:
    """By these examples. `forks` counts how often the trees in use read each column."""
    own, uses = own_relevance(graph, vertices, labels), Counter[tuple[str, int]]()
    for column, count in forks.items():
        uses[column.family, column.feature] += count

    def contest(seats: tuple[int, ...], room: int, scores: Array, family: str) -> tuple[int, ...]:
        return _contest(seats, room, scores, [uses[family, feature] for feature in seats])

    if len(own) > AVERAGED_FEATURES:
        nearby = np.maximum(nearby_relevance(graph, vertices, labels), own)
        shape = shape._replace(
            own=contest(shape.own, MOST_FEATURES, own, "features"),
            averaged=contest(shape.averaged, AVERAGED_FEATURES, nearby, "nearby_features"),
        )
    if shape.roles:
        scores = own * _numeric(graph)
        shape = shape._replace(remembered=contest(shape.remembered, REMEMBERED_FEATURES, scores, "memories"))
    return shape


def _numeric(graph: Graph) -> Array:
    return np.array([isinstance(key, str) for key in graph.columns.keys], bool)


def _contest(seats: tuple[int, ...], room: int, scores: Array, forks: list[int]) -> tuple[int, ...]:
    """The strongest challengers meet the weakest holders. A winner takes the loser's place in the order."""
    by_chance = math.sqrt(2 * math.log(min(len(scores), MOST_TESTED)))  # about the highest of so many
    ranked = np.argsort(-scores, kind="stable")[: 2 * room].tolist()
    challengers = [feature for feature in ranked if feature not in seats and scores[feature] > by_chance]
    empty = room - len(seats)
    after = [*seats, *challengers[:empty]]
    open_places = [
        place for place, count in enumerate(forks) if count * len(seats) <= _WELL_USED * sum(forks)
    ]
    open_places.sort(key=lambda place: (scores[seats[place]], forks[place]))
    for place, feature in zip(open_places, challengers[empty:], strict=False):
        if scores[feature] > _TIMES * scores[seats[place]] + _MARGIN:
            after[place] = feature
    return tuple(after)
