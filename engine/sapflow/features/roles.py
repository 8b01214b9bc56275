"""Each link's roles and date, for compiled code.

A link's first vertex is a row, and its second is that row's entity in the link's roles. Those are the bits of
a mask: one for each selected role, and one for all others. They are in the mask's upper half if the row has
the greater number.
"""

from typing import Any

import numpy as np

from sapflow.compiled import Array, Struct, array, grown, helper, integer, kernel, nested
from sapflow.features.columns import MOST_ROLES
from sapflow.graph.graph import Graph
from sapflow.graph.links import Links, entries

HALF = 16
_ANY_ROLE, _UNSELECTED = (1 << HALF) - 1, 1 << MOST_ROLES
IN_ORDER = 128  # a vertex's latest so many links are kept in order
_SEARCHED = 256  # of a vertex's latest links, for its entity


class LinkRoles(Struct):
    """`dates` has when each link was made, in seconds to the millisecond, and `serials` in which order.

    A link that is not in its ends' lists has the serial number 0.
    """

    links: Links = nested(Links)
    in_use: int = integer()
    dates: Array = array(np.float64)
    serials: Array = array(np.int64)
    serial: int = integer()  # the last that a link or a row has taken
    masks: Array = array(np.int32)

    def __init__(self, graph: Graph) -> None:
        self.graph, self.links = graph, graph.links
        self.bits: dict[int, int] = {}  # of the selected roles, by number

    def mask(self, role: int, is_reversed: bool) -> int:
        return self.bits.get(role, _UNSELECTED) << HALF * is_reversed if role else 0

    def select(self, roles: tuple[int, ...]) -> None:
        """Give these roles the bits, and read every link's mask anew from the timeline."""
        self.bits = {role: 1 << place for place, role in enumerate(roles)}
        if not (self.in_use and (timeline := self.graph.timeline)):
            return
        self.grow()
        dated = timeline.links.in_order()
        links, found = self.links.between(dated.firsts, dated.seconds), timeline.roles.state(dated.entries)
        masks = [sum({self.mask(place >> 1, place & 1) for place in places}) for places in found["sets"]]
        self.masks[links] = np.array(masks, np.int32)[found["of"]]

    def grow(self) -> bool:
        """Make room for every link. False if there was room."""
        links = self.in_use * len(self.links.records)
        if is_short := links > len(self.dates):
            self.dates, self.masks = grown(self.dates, links), grown(self.masks, links)
            self.serials = grown(self.serials, links)
        return is_short

    def entities(self, vertices: Array, role: int) -> Array:
        """Each vertex's entity in a selected role, or 0."""
        found = np.zeros(len(vertices), np.int64)
        _find_entities(self, vertices.astype(np.int64), self.bits[role], found)
        return found

    def state(self) -> dict[str, Any]:
        self.grow()
        live = self.links.live()[: len(self.dates)]
        return {"dates": self.dates[live], "serials": self.serials[live], "serial": self.serial}

    def restore(self, state: dict[str, Any]) -> None:
        self.grow()
        live, self.serial = self.links.live()[: len(state["dates"])], state["serial"]
        self.dates[live], self.serials[live] = state["dates"], state["serials"]


@helper
def roles_of(mask: int, row: int, entity: int) -> int:
    """Of a link with this mask, from this row to this entity."""
    return mask & _ANY_ROLE if row < entity else mask >> HALF


@helper
def entry_of(roles: LinkRoles, vertex: int, bit: int) -> int:
    """Where the vertex's latest entity in this role is among the `neighbours`, or 0."""
    neighbours, around = roles.links.neighbours, entries(roles.links, vertex)
    for entry in range(around.stop - 1, max(around.start, around.stop - _SEARCHED) - 1, -1):
        if roles_of(roles.masks[neighbours[entry].link], vertex, neighbours[entry].vertex) & bit:
            return entry
    return 0


@helper
def entity_of(roles: LinkRoles, vertex: int, bit: int) -> int:
    """That entity, or 0."""
    return roles.links.neighbours[entry_of(roles, vertex, bit)].vertex


@kernel
def _find_entities(roles: LinkRoles, vertices: Array, bit: int, found: Array) -> None:
    for i in range(len(vertices)):
        found[i] = entity_of(roles, vertices[i], bit)
