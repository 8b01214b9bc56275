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
ANY_ROLE, _UNSELECTED = (1 << HALF) - 1, 1 << MOST_ROLES
_SEARCHED = 256  # of a vertex's latest links, for its entity


class LinkRoles(Struct):
    """`dates` has when each link was made, in seconds to the millisecond."""

    links: Links = nested(Links)
    in_use: int = integer()
    dates: Array = array(np.float64)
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
        return is_short

    def redate(self, firsts: Array, seconds: Array, after: float, time: float) -> None:
        """Give this time to those of these links that were made after the first."""
        if self.in_use:
            links = self.links.between(firsts, seconds)
            self.dates[links[self.dates[links] >= int(after * 1000) / 1000]] = int(time * 1000) / 1000

    def entities(self, vertices: Array, role: int) -> Array:
        """Each vertex's entity in a selected role, or 0."""
        found = np.zeros(len(vertices), np.int64)
        _find_entities(self, vertices.astype(np.int64), self.bits[role], found)
        return found

    def state(self) -> dict[str, Any]:
        self.grow()
        return {"dates": self.dates[self.links.live()] if self.in_use else np.zeros(0)}

    def restore(self, state: dict[str, Any]) -> None:
        self.grow()
        self.dates[self.links.live()[: len(state["dates"])]] = state["dates"]


@helper
def roles_of(mask: int, row: int, entity: int) -> int:
    """Of a link with this mask, from this row to this entity."""
    return mask & ANY_ROLE if row < entity else mask >> HALF


@helper
def entity_of(roles: LinkRoles, vertex: int, bit: int) -> int:
    """The vertex's latest entity in this role, or 0."""
    neighbours, around = roles.links.neighbours, entries(roles.links, vertex)
    for entry in range(around.stop - 1, max(around.start, around.stop - _SEARCHED) - 1, -1):
        if roles_of(roles.masks[neighbours[entry].link], vertex, neighbours[entry].vertex) & bit:
            return neighbours[entry].vertex
    return 0


@kernel
def _find_entities(roles: LinkRoles, vertices: Array, bit: int, found: Array) -> None:
    for i in range(len(vertices)):
        found[i] = entity_of(roles, vertices[i], bit)
