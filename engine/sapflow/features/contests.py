"""Which features, roles, categories and pairs have columns, when there are more of them than places.

A challenger wins a place by going with the label more surely than chance explains, and much more surely than
the holder. Old examples have NaN for a newcomer: to fill them in would teach with what was not known when
their answers were served.
"""

import math
from collections import Counter
from collections.abc import Mapping

import numpy as np

from sapflow.compiled import Array
from sapflow.features import columns
from sapflow.features.columns import Column, Selection
from sapflow.features.inputs import Inputs
from sapflow.features.relevance import (
    MOST_TESTED,
    nearby_relevance,
    own_relevance,
    pair_relevance,
    role_relevance,
)
from sapflow.features.selection import (
    Numbers,
    fields_of,
    is_trackable,
    pairs_of,
    roles_left_out,
    with_pairs,
    with_roles,
)
from sapflow.graph.graph import Graph

_TIMES, _MARGIN = 1.25, 2.0  # by which a challenger must lead, so that places seldom change hands
_WELL_USED = 2  # times the mean holder's gain: it may matter only together with another
_FIELDS = {"categories": columns.MOST_CATEGORIES, "dates": columns.MOST_DATES, "texts": columns.MOST_TEXTS}


class Contests:
    """By these examples. `gains` has what each column has earned in the trees."""

    def __init__(self, inputs: Inputs, vertices: Array, labels: Array, gains: Mapping[Column, float]) -> None:
        self._inputs, self._graph, self._vertices, self._labels = inputs, inputs.graph, vertices, labels
        self._gains = Counter[object]()
        for column, gain in gains.items():
            pair = column.role, column.partner, column.field
            for holder in (
                (column.family, column.feature),
                ("role", column.role),
                ("field", column.field),
                pair,
            ):
                self._gains[holder] += gain  # type: ignore[assignment]

    def of_features(self, selection: Selection) -> Selection:
        graph = self._graph
        may_be_own = _may_be_own(selection, graph)
        trackable = np.array([is_trackable(selection, graph, feature) for feature in range(len(may_be_own))])
        is_wide = may_be_own.sum() > (len(selection.own) if selection.of_rows else columns.AVERAGED_FEATURES)
        lacks_tracked = selection.roles and trackable.sum() > trackable[[*selection.tracked]].sum()
        crowded = [kind for kind, room in _FIELDS.items() if len(fields_of(graph, kind)) > room]
        if not (is_wide or lacks_tracked or crowded):
            return selection
        own = own_relevance(graph, self._vertices, self._labels)
        if is_wide:
            selection = selection._replace(
                own=self._contest(selection.own, columns.MOST_FEATURES, own * may_be_own, "own")
            )
        if is_wide and not selection.of_rows:
            nearby = np.maximum(nearby_relevance(graph, self._vertices, self._labels), own)
            averaged = self._contest(selection.averaged, columns.AVERAGED_FEATURES, nearby, "neighbourhood")
            selection = selection._replace(averaged=averaged)
        if lacks_tracked:
            tracked = self._contest(
                selection.tracked, columns.TRACKED_FEATURES, own * trackable, "entity_aggregates"
            )
            selection = selection._replace(tracked=tracked)
        for kind in crowded:  # a column is as good as its best value
            best, scores = np.zeros((2, len(graph.columns.field_names)))
            np.maximum.at(best, graph.columns.fields[: len(own)], own)
            scores[fields_of(graph, kind)] = best[fields_of(graph, kind)]
            fields = self._contest(getattr(selection, kind), _FIELDS[kind], scores, "field")
            selection = with_roles(selection._replace(**{kind: fields}), graph, selection.roles)  # type: ignore[arg-type]
        return selection

    def of_roles(self, selection: Selection) -> Selection:
        if not (left_out := roles_left_out(selection, self._graph)):
            return selection
        scores = role_relevance(self._graph, self._vertices, self._labels)
        scores *= np.isin(np.arange(len(scores)), [*selection.roles, *left_out])
        return with_roles(
            selection, self._graph, self._contest(selection.roles, columns.MOST_ROLES, scores, "role")
        )

    def of_pairs(self) -> Selection:
        """Among the members that the inputs now have."""
        selection, index = self._inputs.selection, self._inputs.by_row
        if len(pairs := pairs_of(selection)) <= len(selection.pairs):
            return selection
        members = [index.parts_in(selection, pair) for pair in pairs]
        scores = pair_relevance(index.parts_of, self._vertices, self._labels, members)
        holders, gains = (
            tuple(map(pairs.index, selection.pairs)),
            [self._gains[pair] for pair in selection.pairs],
        )
        winners = _contest(holders, columns.MOST_PAIRS, scores, gains)
        return with_pairs(selection, self._graph, tuple(pairs[winner] for winner in winners))

    def _contest(self, holders: Numbers, room: int, scores: Array, kind: str) -> Numbers:
        return _contest(holders, room, scores, [self._gains[kind, holder] for holder in holders])


def _may_be_own(selection: Selection, graph: Graph) -> Array:
    """By feature. Under a schema, not an entity's attribute, nor a value of a selected category."""
    fields = graph.columns.fields[: len(graph.columns.keys)]
    if not selection.of_rows:
        return np.ones(len(fields), bool)
    wanted = {field for kind in ("numbers", *_FIELDS) for field in fields_of(graph, kind)}
    return np.isin(fields, [*wanted.difference(selection.categories)])


def _contest(holders: Numbers, room: int, scores: Array, gains: list[int]) -> Numbers:
    """The strongest challengers meet the weakest holders. A winner takes the loser's place in the order."""
    by_chance = math.sqrt(2 * math.log(min(len(scores), MOST_TESTED)))  # about the highest of so many
    ranked = np.argsort(-scores, kind="stable")[: 2 * room].tolist()
    challengers = [each for each in ranked if each not in holders and scores[each] > by_chance]
    empty = room - len(holders)
    after = [*holders, *challengers[:empty]]
    open_places = [
        place for place, gain in enumerate(gains) if gain * len(holders) <= _WELL_USED * sum(gains)
    ]
    open_places.sort(key=lambda place: (scores[holders[place]], gains[place]))
    for place, challenger in zip(open_places, challengers[empty:], strict=False):
        if scores[challenger] > _TIMES * scores[holders[place]] + _MARGIN:
            after[place] = challenger
    return tuple(after)
