"""Keeps a forest the minimum spanning forest as links come, go and change their weight.

A change costs O(log n) amortised. Losing a forest link costs, besides, the search in crossing.py.
"""

import math

from sapflow.compiled import Array, helper, on_demand
from sapflow.forests.crossing import best_crossing
from sapflow.forests.forest import REVERSED, Forest
from sapflow.forests.keys import key_from, key_of, pair_hash, wins_tie
from sapflow.forests.non_tree_edges import flip_bit, has_bit, rank, sketch, unrank
from sapflow.forests.numbers import TIE_BITS
from sapflow.forests.splay import access, climb_both, evert, is_alone, join, sever
from sapflow.graph.links import NO_LINK, entries
from sapflow.graph.names import NOBODY

_APART = -1.0
_UNIT_SCALE = 64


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
def _enter(forest: Forest, link: int, key: float) -> None:
    record = forest.links.records[link]
    count_member(forest, link, record.weight, 1)
    join(forest, forest.places[record.ends[0]], forest.places[record.ends[1]], link, key, record.weight)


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
    i, j, meet = climb_both(forest, a, b)
    if not meet:
        return _APART
    return max(_worst_along(forest, forest.routes[0], i), _worst_along(forest, forest.routes[1], j))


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


@on_demand
def add_link(forest: Forest, link: int) -> None:
    """If the link closes a cycle, the cycle's last link stays outside the forest."""
    links = forest.links
    a, b = forest.places[links.records[link].ends[0]], forest.places[links.records[link].ends[1]]
    key, worst, left_out = key_of(links, link, forest.salt), _worst_between(forest, a, b), link
    if worst == _APART:
        left_out = NO_LINK
    elif key <= worst:
        evert(forest, a)
        access(forest, b)
        last, end = _last_link(forest, b)
        if key < worst or wins_tie(links, link, last):
            node = forest.nodes[end]
            count_member(forest, last, node.weight[int(node.link[1] == last)], -1)
            sever(forest, end, last)
            left_out = last
    if left_out != link:
        _enter(forest, link, key)
    if left_out:
        sketch(forest, left_out)
        rank(forest, left_out, key if left_out == link else worst)


@on_demand
def remove_link(forest: Forest, link: int, weight: float, mend: bool, leaving: int) -> None:
    """Take out a link that entered with this weight.

    `mend` puts in its place the best other link that does not touch `leaving`.
    """
    ends = forest.links.records[link].ends
    key = key_from(pair_hash(forest.links.name_hashes, ends[0], ends[1]), forest.salt, weight)
    if not has_bit(forest.members, link):
        sketch(forest, link)
        unrank(forest, link, key, link, leaving)
        return
    a, b = forest.places[ends[0]], forest.places[ends[1]]
    access(forest, a)
    lower = a if forest.nodes[a].link[0] == link else b
    access(forest, lower)
    count_member(forest, link, weight, -1)
    sever(forest, lower, link)
    if mend:
        best, key = best_crossing(forest, link, key, leaving)
        if best:
            _enter(forest, best, key)
            sketch(forest, best)
            unrank(forest, best, key, link, leaving)


@on_demand
def reweigh(forest: Forest, link: int, old_weight: float) -> None:
    heavier = forest.links.records[link].weight > old_weight
    if not heavier or has_bit(forest.members, link):
        remove_link(forest, link, old_weight, not heavier, NOBODY)  # a heavier link keeps its place
        add_link(forest, link)
        return
    # It rises in the ranks without leaving them, or a hub's busiest link would cost the hub's degree.
    key = key_of(forest.links, link, forest.salt)
    sketch(forest, link)
    rank(forest, link, key)
    add_link(forest, link)
    if has_bit(forest.members, link):
        unrank(forest, link, key, link, NOBODY)


@on_demand
def isolate(forest: Forest, vertex: int) -> None:
    """Remove all of a vertex's links, the non-tree edges first."""
    links = forest.links
    for member in (False, True):
        for i in entries(links, vertex):
            link = links.neighbours[i].link
            if has_bit(forest.members, link) == member:
                remove_link(forest, link, links.records[link].weight, True, vertex)
