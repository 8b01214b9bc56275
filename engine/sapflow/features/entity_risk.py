"""An entity's risk: the share of its recent rows that have a label, or by their scores are likely to.

A row weighs half as much for every four rows after it, and for every week of its age. One more row, which
does not have the label, stands beside them, so that an entity with few or only old rows ranks low.
"""

from collections.abc import Callable

import numpy as np

from sapflow.compiled import Array
from sapflow.events.times import DAY
from sapflow.features.roles import IN_ORDER, LinkRoles
from sapflow.graph.graph import Graph

RECENT_ROWS, HALF_IN_ROWS, HALF_IN_TIME = 16, 4, 7 * DAY


def latest_rows(graph: Graph, roles: LinkRoles, entities: Array, most: int) -> tuple[Array, Array, Array]:
    """Each row's entity by its place, the row, and its link's time. An entity's latest row comes first."""
    assert graph.timeline
    lists = graph.links.lists[entities]
    counts = np.minimum(lists["degree"], most) if roles.in_use and most <= IN_ORDER else lists["degree"]
    owners = np.repeat(np.arange(len(entities)), counts)
    rows = graph.links.neighbours["vertex"][(lists["start"] + lists["degree"] - 1)[owners] - _ranks(owners)]
    times = graph.timeline.times_of_links(entities[owners], rows)
    order = np.lexsort((-times, owners))[_ranks(owners) < most]
    return owners[order], rows[order].astype(np.int64), times[order]


def _ranks(owners: Array) -> Array:
    return np.arange(len(owners)) - np.searchsorted(owners, owners)


class RecentRows:
    """Those of some entities. `score` gives the probabilities of rows with no label, or an assumed one."""

    def __init__(
        self, graph: Graph, roles: LinkRoles, entities: Array, label: int, score: Callable[[Array], Array]
    ) -> None:
        assert graph.timeline
        self._count, now = len(entities), graph.timeline.clock.now
        self._owners, self.rows, times = latest_rows(graph, roles, entities, RECENT_ROWS)
        ages = (now - times).clip(0) if np.isfinite(now) else 0.0
        self._weights = 0.5 ** (_ranks(self._owners) / HALF_IN_ROWS + ages / HALF_IN_TIME)
        self._outcomes = (graph.labels.of[self.rows] == label).astype(np.float64)
        is_open = graph.lack_labels(self.rows)
        distinct, places = np.unique(self.rows[is_open], return_inverse=True)
        self._outcomes[is_open] = score(distinct)[places]

    def risks(self) -> Array:
        return self.total(1.0) / (1 + np.bincount(self._owners, self._weights, self._count))

    def total(self, values: Array | float) -> Array:
        """By entity, the weighted sum of what its `rows` lose, or are expected to."""
        return np.bincount(self._owners, self._weights * self._outcomes * values, self._count)
