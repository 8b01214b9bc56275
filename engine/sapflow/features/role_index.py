"""Each entity's history in each role, kept in step with the links, the labels and the features.

An entity also has a history of its rows in all roles but one. That is kept only for roles that have been
seen to share an entity, so a table of cards and shops pays nothing for it.
"""

import numpy as np

from sapflow.compiled import Array, Struct, array, grown, helper, integer, kernel, nested, on_demand
from sapflow.features import histories
from sapflow.features.columns import MOST_ROLES
from sapflow.features.histories import ROWS, Histories, key_of
from sapflow.features.roles import LinkRoles, roles_of
from sapflow.graph.features import SparseRows, value_of
from sapflow.graph.graph import Graph
from sapflow.graph.labels import Labels
from sapflow.graph.links import entries

ENTER, LEAVE, RELABEL, REVALUE = range(4)
_MOST_A_LINK = 4 * MOST_ROLES  # of histories: in and beside each role, at both ends
_IS_ROW = 1 << MOST_ROLES + 1


class RoleIndex(Struct):
    histories: Histories = nested(Histories)
    roles: LinkRoles = nested(LinkRoles)
    labels: Labels = nested(Labels)
    features: SparseRows = nested(SparseRows)
    class_columns: Array = array(np.int64)  # by class: its column in the histories' counts
    tracked: Array = array(np.int64)  # the features whose values they sum
    selected: int = integer()  # how many roles are
    # As bits, and perhaps more than is true by now:
    roles_at: Array = array(np.int16)  # by vertex: the roles that it has, and whether it is a row
    sharing: Array = array(np.int64)  # by role: those that have shared an entity with it
    is_stale: int = integer()  # whether `sharing` has grown since the histories were built

    def __init__(self, graph: Graph, roles: LinkRoles) -> None:
        self.histories, self.roles, self.labels, self.features = (
            Histories(),
            roles,
            graph.labels,
            graph.features,
        )
        self.graph, self.sharing = graph, np.zeros(MOST_ROLES + 1)

    def reserve(self) -> None:
        self.roles_at = grown(self.roles_at, self.graph.room)

    def rebuild(self, classes: int) -> None:
        """For so many tracked classes, and the roles and features as they are now selected."""
        self.selected, self.roles_at[:], self.sharing[:] = len(self.roles.bits), 0, 0
        self._build(classes)

    def _build(self, classes: int) -> None:
        self.histories.clear(classes, len(self.tracked))
        links = np.flatnonzero(self.roles.serials)
        links = links[np.argsort(self.roles.serials[links])]
        if len(links):
            _note_all(self, links)
        self.is_stale = False
        self.enter(links)

    def enter(self, links: Array) -> None:
        while len(links) and len(links := links[_change_all(self, links, ENTER) :]):
            self.grow()

    def grow(self) -> bool:
        """False if `admits` had no cause to refuse."""
        if self.is_stale:
            self._build(self.histories.counts.shape[1] - histories.FIRST_CLASS)
            return True
        return self.histories.reserve(_MOST_A_LINK)

    def redate(self, firsts: Array, seconds: Array, after: float, time: float) -> None:
        """Give this time to those of these links that were made after the first."""
        if self.roles.in_use:
            links = self.roles.links.between(firsts, seconds)
            links = links[self.roles.dates[links] >= int(after * 1000) / 1000]
            _change_all(self, links, LEAVE)
            self.roles.dates[links] = int(time * 1000) / 1000
            self.enter(links)


@helper
def history_key(entity: int, role: int, others: int) -> int:
    """`role` is a place in the selection."""
    return key_of(entity, 2 * role + others)


@helper
def label_column(labels: Labels, class_columns: Array, vertex: int) -> int:
    return class_columns[labels.of[vertex]] if labels.of[vertex] >= 0 else ROWS


@helper
def admits(index: RoleIndex, link: int, mask: int) -> bool:
    """Whether a link may enter with these roles. If not, call `grow`."""
    ends = index.roles.links.records[link].ends
    for side in range(2):
        bits = roles_of(mask, ends[side], ends[1 - side])
        if bits:
            index.roles_at[ends[side]] |= _IS_ROW
            _note_roles(index, ends[1 - side], bits)
    return not index.is_stale and histories.has_room(index.histories, _MOST_A_LINK)


@on_demand
def _note_roles(index: RoleIndex, entity: int, bits: int) -> None:
    if bits & ~index.roles_at[entity]:
        index.roles_at[entity] |= bits
        for role in range(index.selected):
            others = index.roles_at[entity] & ~_IS_ROW & ~(1 << role)
            if index.roles_at[entity] >> role & 1 and others & ~index.sharing[role]:
                index.sharing[role] |= others
                index.is_stale = True


@kernel
def _note_all(index: RoleIndex, links: Array) -> None:
    for link in links:
        admits(index, link, index.roles.masks[link])


@kernel
def _change_all(index: RoleIndex, links: Array, change: int) -> int:
    """Returns how many there was room for."""
    for done, link in enumerate(links):
        if change == ENTER and not histories.has_room(index.histories, _MOST_A_LINK):
            return done
        change_link(index, link, change)
    return len(links)


@on_demand
def change_link(index: RoleIndex, link: int, change: int) -> None:
    """ENTER or LEAVE."""
    ends = index.roles.links.records[link].ends
    for side in range(2):
        if roles_of(index.roles.masks[link], ends[side], ends[1 - side]):
            if change == ENTER:
                _give_values(index, ends[side])
            _change(index, link, ends[side], ends[1 - side], change)


@helper
def change_row(index: RoleIndex, vertex: int, change: int) -> None:
    """RELABEL or REVALUE, once the vertex's label or features have changed."""
    if index.roles.in_use and index.roles_at[vertex] & _IS_ROW:
        if change == REVALUE:
            _give_values(index, vertex)
        for entry in entries(index.roles.links, vertex):
            neighbour = index.roles.links.neighbours[entry]
            _change(index, neighbour.link, vertex, neighbour.vertex, change)


@helper
def _give_values(index: RoleIndex, vertex: int) -> None:
    for place, feature in enumerate(index.tracked):
        index.histories.given[place] = value_of(index.features, vertex, feature)


@on_demand
def _change(index: RoleIndex, link: int, row: int, entity: int, change: int) -> None:
    bits, stamp = (
        roles_of(index.roles.masks[link], row, entity),
        (index.roles.dates[link], index.roles.serials[link]),
    )
    label = label_column(index.labels, index.class_columns, row)
    for role in range(index.selected):
        for others in range(2):
            if not bits & (index.sharing[role] if others else 1 << role):
                continue
            key = history_key(entity, role, others)
            if change == ENTER:
                histories.insert(index.histories, key, stamp, label)
            elif change == LEAVE:
                histories.remove(index.histories, key, stamp)
            elif change == RELABEL:
                histories.relabel(index.histories, key, stamp, label)
            else:
                histories.revalue(index.histories, key, stamp)
