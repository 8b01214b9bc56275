"""Finds the first link that joins the two parts of a tree that has been cut.

The sketch settles it at once if no link crosses, or just one. Otherwise two searches go in step, with
equal effort, and the first to end has the answer:

- The *scan* lists the vertices of the smaller part, and then reads all their links. It is quick where that
  part is small, as it mostly is.
- The *descent* goes down a part's top tree, to its vertices in the order of their first non-tree edges, until
  those come after a link that is known to cross. It is quick where early links cross, as they do between
  large parts of most graphs.

Neither is quick between two large parts with few links between them. That is also what is left when a few
vertices are cut off, and a large part hangs from them by a bridge. So the *sweep* takes over once they
have cost a part of what it will. It reads every link, but in the order of memory, which is far quicker.
"""

import math

import numpy as np

from sapflow.compiled import Array, helper
from sapflow.compiled.intrinsics import prefetch
from sapflow.forests.forest import Forest
from sapflow.forests.keys import key_of, rank_of, wins_tie
from sapflow.forests.non_tree_edges import flip_bit, has_bit, hash_of, is_non_tree, link_with_hash
from sapflow.graph.links import NO_LINK, entries, is_attached

Choice = tuple[int, float]
"""A link and its key."""
_NONE = NO_LINK, math.inf
# Effort is counted in links that the scan reads.
_HEAD_START, _CLUSTER, _LINK_AT_MOST = 64, 2, 16
_SWEPT_FOR_ONE, _AHEAD = 128, 16
_NEVER = 1 << 62


@helper
def best_crossing(forest: Forest, removed: int, floor: float, leaving: int) -> Choice:
    """Call just after `sever`. `floor` was the removed link's key, and no link that crosses has a lesser."""
    links, ends = forest.links, forest.links.records[removed].ends
    bits = forest.non_tree[forest.places[ends[0]]].sketch
    if not bits:
        return _NONE
    link = link_with_hash(forest, bits)
    if 0 < link < links.used and links.records[link].weight > 0:
        ends = links.records[link].ends
        if _root(forest, ends[0])[0] != _root(forest, ends[1])[0]:
            return link, key_of(links, link, forest.salt)
    return _search(forest, removed, floor, leaving)


@helper
def _search(forest: Forest, removed: int, floor: float, leaving: int) -> Choice:
    lists, neighbours, queue, seen = forest.links.lists, forest.links.neighbours, forest.stack, forest.seen
    ends, half = forest.links.records[removed].ends, len(queue) // 2
    for part in range(2):
        queue[part * half], forest.heaps[part, 0] = ends[part], 0
        flip_bit(seen, ends[part])
        _push(
            forest.heaps[part], forest.non_tree[forest.places[ends[part]]].first, forest.places[ends[part]], 0
        )
    # Each part's scan is (start, next, end, effort); the one whose turn it is comes first.
    scan, other = (0, 0, 1, 0), (half, half, half + 1, 0)
    best, efforts = _NONE, (_HEAD_START, _HEAD_START)  # the descents'
    most, sweeps = _HEAD_START + (forest.links.used + 2 * len(forest.places)) // _SWEPT_FOR_ONE, False
    while scan[1] < scan[2]:
        if scan[3] + lists[queue[scan[1]]].degree > other[3] + lists[queue[other[1]]].degree:
            scan, other = other, scan
        start, at, end, effort = scan
        effort += lists[queue[at]].degree
        sweeps = effort > most
        if sweeps:
            break
        if effort > min(efforts[0], efforts[1]):
            left, best = _descend(forest, 0, efforts[0], effort, best, removed, floor, leaving)
            right, best = _descend(forest, 1, efforts[1], effort, best, removed, floor, leaving)
            efforts = left, right
            if min(left, right) < 0:
                break
        for i in entries(forest.links, queue[at]):
            if has_bit(forest.members, neighbours[i].link) and not has_bit(seen, neighbours[i].vertex):
                flip_bit(seen, neighbours[i].vertex)
                queue[end], end = neighbours[i].vertex, end + 1
        scan = (start, at + 1, end, effort)
    for at in range(other[0], other[2]):
        flip_bit(seen, queue[at])
    if scan[1] == scan[2]:  # the scan ended first
        for at in range(scan[0], scan[2]):
            if queue[at] == leaving:
                continue
            for i in entries(forest.links, queue[at]):
                if not has_bit(seen, neighbours[i].vertex) and is_non_tree(forest, i, removed, leaving):
                    key = key_of(forest.links, neighbours[i].link, forest.salt)
                    if _comes_before(forest, neighbours[i].link, key, best):
                        best = int(np.int64(neighbours[i].link)), key
    for at in range(scan[0], scan[2]):
        flip_bit(seen, queue[at])
    return _sweep(forest, removed, leaving) if sweeps else best


@helper
def _sweep(forest: Forest, removed: int, leaving: int) -> Choice:
    links, seen, best = forest.links, forest.seen, _NONE
    _mark_part(forest, links.records[removed].ends[0])
    unfound = forest.non_tree[forest.places[links.records[removed].ends[0]]].sketch
    for link in range(1, links.used):
        record = links.records[link]
        a, b = np.uint32(record.ends[0]), np.uint32(record.ends[1])
        if (
            has_bit(seen, a) != has_bit(seen, b)
            and is_attached(links, link)
            and link != removed
            and leaving not in (a, b)
        ):
            key, unfound = key_of(links, link, forest.salt), unfound ^ hash_of(forest, link)
            best = (link, key) if _comes_before(forest, link, key, best) else best
            if not unfound:
                break
    for place in range(len(seen)):
        seen[place] = 0
    return best


@helper
def _mark_part(forest: Forest, root: int) -> None:
    """Set the bits in `seen` of the vertices in this one's top tree."""
    nodes, queue, marks, turn, count = forest.nodes, forest.stack, forest.marks, 0, 1
    queue[0] = forest.places[root]
    while turn < count:
        prefetch(nodes[queue[min(turn + _AHEAD, count - 1)]])
        node = nodes[queue[turn]]
        for below in (node.child[0], node.child[1], node.mid):
            queue[count], count = below, count + (below != 0)
        turn += 1
    for x in queue[:count]:
        flip_bit(marks, max(x, 0))
    bits = 0
    for vertex, x in enumerate(forest.places):
        bits = (bits if vertex & 7 else 0) | has_bit(marks, np.uint32(x)) << (vertex & 7)
        forest.seen[vertex >> 3] = bits
    for place in range(len(marks)):
        marks[place] = 0


@helper
def _descend(
    forest: Forest,
    part: int,
    effort: int,
    allowed: int,
    best: Choice,
    removed: int,
    floor: float,
    leaving: int,
) -> tuple[int, Choice]:
    """Go on in one part. The effort returned is -1 once `best` is proven, and `_NEVER` if it gives up."""
    heap, links, non_tree = forest.heaps[part], forest.links, forest.non_tree
    end = links.records[removed].ends[part]
    root = forest.places[end]
    while effort < allowed:
        if not heap[0] or heap[1] >> 32 < rank_of(best[1]):
            return -1, best
        if heap[0] + 4 >= len(heap):
            return _NEVER, best
        x, is_own = heap[1] << 32 >> 33, heap[1] & 1
        vertex = _vertex_at(forest, x) if is_own and x != root else end
        if is_own and _LINK_AT_MOST * links.lists[vertex].degree > allowed:
            break  # a hub waits until the scan has cost as much as it could
        _pop(heap)
        effort += _CLUSTER
        if not is_own:
            node = forest.nodes[x]
            _push(heap, non_tree[x].own, x, 1)
            for below in (node.child[0], node.child[1], node.mid):
                prefetch(forest.nodes[below])
                _push(heap, non_tree[below].first, below, 0)
            continue
        for i in entries(links, vertex):
            effort += 1
            if is_non_tree(forest, i, removed, leaving):
                link = int(np.int64(links.neighbours[i].link))
                key = key_of(links, link, forest.salt)
                if key >= floor and _comes_before(forest, link, key, best):
                    top, depth = _root(forest, links.neighbours[i].vertex)
                    best, effort = best if top == root else (link, key), effort + depth
    return effort, best


@helper
def _comes_before(forest: Forest, link: int, key: float, best: Choice) -> bool:
    return key < best[1] or (key == best[1] and wins_tie(forest.links, link, best[0]))


@helper
def _vertex_at(forest: Forest, x: int) -> int:
    """Any vertex but a top tree's root has a link on its path."""
    ends = forest.links.records[max(forest.nodes[x].link[0], forest.nodes[x].link[1])].ends
    return ends[int(forest.places[ends[1]] == x)]


@helper
def _root(forest: Forest, vertex: int) -> tuple[int, int]:
    """The root of a vertex's top tree, and how far it is. It splays nothing, since the heaps hold nodes."""
    x, depth = forest.places[vertex], 0
    while forest.nodes[x].parent:
        x, depth = forest.nodes[x].parent, depth + 1
    return x, depth


@helper
def _push(heap: Array, rank: int, x: int, is_own: int) -> None:
    """An item is a cluster, or with `is_own` only its top vertex. Its rank is in the high half."""
    if rank:
        heap[0] += 1
        item, at = rank << 32 | (x << 1 | is_own) & 0xFFFFFFFF, heap[0]
        while at > 1 and heap[at >> 1] < item:
            heap[at], at = heap[at >> 1], at >> 1
        heap[at] = item


@helper
def _pop(heap: Array) -> None:
    item, size, at = heap[heap[0]], heap[0] - 1, 1
    while 2 * at <= size:
        child = 2 * at + (2 * at < size and heap[2 * at + 1] > heap[2 * at])
        if heap[child] <= item:
            break
        heap[at], at = heap[child], child
    heap[0], heap[at] = size, item
