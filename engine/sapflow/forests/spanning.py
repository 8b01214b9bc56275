"""Keeps a forest the minimum spanning forest as links come, go and change their weight.

A new link costs O(log n) amortised. Losing a forest link costs, besides, the degrees of the smaller of
the two parts, unless one of them touches no spare link.
"""

import math

from sapflow.compiled import Array, helper
from sapflow.forests.forest import OWN_SPARE, REVERSED, Forest
from sapflow.forests.keys import key_of, wins_tie
from sapflow.forests.numbers import TIE_BITS
from sapflow.forests.splay import access, evert, is_alone, join, refresh, sever
from sapflow.graph.links import NO_LINK, entries

_APART = -1.0
_UNIT_SCALE = 64


@helper
def has_bit(bits: Array, index: int) -> bool:
    return bits[index >> 3] >> (index & 7) & 1 != 0


@helper
def flip_bit(bits: Array, index: int) -> None:
    bits[index >> 3] ^= 1 << (index & 7)


@helper
def count_member(forest: Forest, link: int, weight: float, change: int) -> None:
    """Note that a link has entered the forest (+1) or left it (-1)."""
    flip_bit(forest.members, link)
    scale = math.frexp(weight)[1] + _UNIT_SCALE
    forest.scales[scale] += change
    if forest.scales[scale] == max(change, 0):
        scale = 0
        while scale < len(forest.scales) - 1 and not forest.scales[scale]:
            scale += 1
        forest.tolerance = math.ldexp(1.0, scale - _UNIT_SCALE - 1 - TIE_BITS)


@helper
def _count_spare(forest: Forest, link: int, change: int) -> None:
    for side in range(2):
        end = forest.links.records[link].ends[side]
        forest.spares[end] += change
        if forest.spares[end] == max(change, 0):
            forest.nodes[forest.places[end]].flags ^= OWN_SPARE
            refresh(forest, forest.places[end], False)


@helper
def _enter(forest: Forest, link: int, key: float) -> None:
    record = forest.links.records[link]
    count_member(forest, link, record.weight, 1)
    join(forest, forest.places[record.ends[0]], forest.places[record.ends[1]], link, key, record.weight)


@helper
def _climb_both(forest: Forest, a: int, b: int) -> tuple[int, int]:
    """Write the routes from a and from b to the top, and return their lengths. Splay a deep one first.

    The two climb in step, so that their cache misses overlap.
    """
    nodes, routes = forest.nodes, forest.routes
    while True:
        x, y, i, j = a, b, 0, 0
        while (x or y) and max(i, j) <= forest.depth_limit:
            routes[0, i], routes[1, j] = x, y
            i, j = i + (x != 0), j + (y != 0)
            x, y = nodes[x].parent, nodes[y].parent
        if not (x or y):
            return i, j
        access(forest, a if x else b)


@helper
def _worst_along(forest: Forest, route: Array, last: int) -> float:
    """The greatest key between the vertex `route[0]` and the vertex of the node `route[last]`."""
    nodes = forest.nodes
    worst = up = down = 0.0  # to the current node, and past the two ends of its cluster
    for i in range(last + 1):
        node = nodes[route[i]]
        if route[i] < 0:
            worst = up
        elif i == 0 or route[i - 1] < 0:
            up = max(worst, max(node.key[0], nodes[node.child[0]].worst))
            down = max(worst, max(node.key[1], nodes[node.child[1]].worst))
        else:
            if node.flags & REVERSED:
                up, down = down, up
            if node.child[0] == route[i - 1]:
                worst, down = down, max(down, max(node.key[1], nodes[node.child[1]].worst))
            else:
                worst, up = up, max(up, max(node.key[0], nodes[node.child[0]].worst))
    return worst


@helper
def _worst_between(forest: Forest, a: int, b: int) -> float:
    """The greatest key on the forest's path from a to b, or _APART. It seldom writes to the forest."""
    if is_alone(forest, a) or is_alone(forest, b):
        return _APART
    routes = forest.routes
    i, j = _climb_both(forest, a, b)
    if routes[0, i - 1] != routes[1, j - 1]:
        return _APART
    while i and j and routes[0, i - 1] == routes[1, j - 1]:
        i, j = i - 1, j - 1
    return max(_worst_along(forest, routes[0], i), _worst_along(forest, routes[1], j))


@helper
def _last_link(forest: Forest, root: int) -> tuple[int, int]:
    """The link that comes last on the path whose splay root this is, and one of its ends."""
    nodes, stack = forest.nodes, forest.stack
    worst, last, end = nodes[root].worst, NO_LINK, 0
    stack[0], size = root, 1
    while size:
        size -= 1
        x = stack[size]
        for side in range(2):
            link, child = nodes[x].link[side], nodes[x].child[side]
            if link and nodes[x].key[side] == worst and (not last or wins_tie(forest.links, last, link)):
                last, end = link, x
            if child and nodes[child].worst == worst:
                stack[size], size = child, size + 1
    return last, end


@helper
def add_link(forest: Forest, link: int) -> None:
    """If the link closes a cycle, the cycle's last link stays outside the forest."""
    links = forest.links
    a, b = forest.places[links.records[link].ends[0]], forest.places[links.records[link].ends[1]]
    key, worst, spare = key_of(links, link, forest.salt), _worst_between(forest, a, b), link
    if worst == _APART:
        spare = NO_LINK
    elif key <= worst:
        evert(forest, a)
        access(forest, b)
        last, end = _last_link(forest, b)
        if key < worst or wins_tie(links, link, last):
            node = forest.nodes[end]
            count_member(forest, last, node.weight[int(node.link[1] == last)], -1)
            sever(forest, end, last)
            spare = last
    if spare != link:
        _enter(forest, link, key)
    if spare:
        _count_spare(forest, spare, 1)


@helper
def remove_link(forest: Forest, link: int, mend: bool, leaving: int) -> None:
    """Take a link out. `mend` puts in its place the best other link that does not touch `leaving`."""
    if not has_bit(forest.members, link):
        _count_spare(forest, link, -1)
        return
    a, b = forest.links.records[link].ends[0], forest.links.records[link].ends[1]
    access(forest, forest.places[a])
    lower = forest.places[a if forest.nodes[forest.places[a]].link[0] == link else b]
    access(forest, lower)
    count_member(forest, link, forest.nodes[lower].weight[0], -1)
    if sever(forest, lower, link) and mend:
        best, key = _best_crossing(forest, a, b, link, leaving)
        if best:
            _count_spare(forest, best, -1)
            _enter(forest, best, key)


@helper
def isolate(forest: Forest, vertex: int) -> None:
    """Remove all of a vertex's links, the spare ones first."""
    links = forest.links
    for member in (False, True):
        for i in entries(links, vertex):
            if has_bit(forest.members, links.neighbours[i].link) == member:
                remove_link(forest, links.neighbours[i].link, True, vertex)


@helper
def _smaller_part(forest: Forest, a: int, b: int) -> tuple[int, int]:
    """Search the trees of a and b with equal effort until one is complete, and leave that one `seen`.

    Returns the stretch of `stack` that lists it.
    """
    lists, neighbours, queue, seen = forest.links.lists, forest.links.neighbours, forest.stack, forest.seen
    # Each search is (start, next, end, work); the one whose turn it is comes first.
    search, other = (0, 0, 1, 0), (len(queue) // 2, len(queue) // 2, len(queue) // 2 + 1, 0)
    queue[search[0]], queue[other[0]] = a, b
    flip_bit(seen, a)
    flip_bit(seen, b)
    while search[1] < search[2]:
        if search[3] + lists[queue[search[1]]].degree > other[3] + lists[queue[other[1]]].degree:
            search, other = other, search
        start, at, end, work = search
        around = lists[queue[at]]
        for i in range(around.start, around.start + around.degree):
            if has_bit(forest.members, neighbours[i].link) and not has_bit(seen, neighbours[i].vertex):
                flip_bit(seen, neighbours[i].vertex)
                queue[end], end = neighbours[i].vertex, end + 1
        search = (start, at + 1, end, work + around.degree)
    for i in range(other[0], other[2]):
        flip_bit(seen, queue[i])
    return search[0], search[2]


@helper
def _best_crossing(forest: Forest, a: int, b: int, removed: int, leaving: int) -> tuple[int, float]:
    """The first link that joins the trees of a and b, and its key."""
    links, queue = forest.links, forest.stack
    start, end = _smaller_part(forest, a, b)
    best, least = NO_LINK, math.inf
    for at in range(start, end):
        vertex = queue[at]
        around = links.lists[vertex]
        for i in range(around.start, around.start + (around.degree if vertex != leaving else 0)):
            other, link = links.neighbours[i].vertex, links.neighbours[i].link
            if link != removed and other != leaving and not has_bit(forest.seen, other):
                key = key_of(links, link, forest.salt)
                if key < least or (key == least and wins_tie(links, link, best)):
                    best, least = link, key
    for at in range(start, end):
        flip_bit(forest.seen, queue[at])
    return best, least
