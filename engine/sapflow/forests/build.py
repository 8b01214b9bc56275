"""A whole forest at once: Kruskal's algorithm, and then a balanced top tree in linear time."""

import numpy as np

from sapflow.compiled import Array, helper, kernel, record_type, zeros
from sapflow.compiled.intrinsics import prefetch
from sapflow.forests.forest import NON_TREE, Forest
from sapflow.forests.keys import key_from, pair_hash, rank_of, wins_tie
from sapflow.forests.non_tree_edges import hash_of
from sapflow.forests.spanning import count_member
from sapflow.forests.splay import new_rake, pull, set_link, sketch_below
from sapflow.graph.links import Links

# `parent`, `link`, `key` and `weight` gather the exclusive or of the bits of a vertex's forest links.
# Once its children have been peeled off, what is left is the link to its parent.
_COUNTS = dict.fromkeys(("degree", "size", "heavy", "heavy_size", "next_place"), "i4")
_WORK = record_type(**_COUNTS, parent="i4", link="i4", key="i4", weight="i8")
_LEADER = record_type(up="i4")  # union-find; a leader holds minus its size
_AHEAD = 16  # how many turns early a loop fetches what it will read at random
_LINK_BITS = 32


def pair_hashes(links: Links, numbers: Array) -> Array:
    """The part of these links' keys that all trees share."""
    hashes = np.empty(len(numbers), np.uint64)
    _hash_pairs(links, numbers, hashes)
    return hashes


def build(forest: Forest, vertices: int, numbers: Array, hashes: Array) -> None:
    """Fill an empty forest from the links with these numbers, and from the labels."""
    order = zeros(np.int64, len(numbers))
    _write_keys(forest, numbers, hashes, order)
    order.sort()
    work, non_tree = zeros(_WORK, vertices), zeros(NON_TREE, vertices)
    _kruskal(forest, order, work, np.full(vertices, -1, np.int32).view(_LEADER), non_tree)
    del order  # each goes as soon as it can, since the process peaks here
    peeled, sizes, heavy = zeros(np.int32, 3, vertices)
    _peel(work, peeled)
    _place(forest, work, peeled, sizes, non_tree)
    del work, non_tree
    _assemble(forest, sizes, heavy, zeros(np.int32, 2 * vertices), zeros(np.int64, 2 * vertices))


@kernel
def _hash_pairs(links: Links, numbers: Array, hashes: Array) -> None:
    for i in range(len(numbers)):
        ends = links.records[numbers[i]].ends
        hashes[i] = pair_hash(links.name_hashes, ends[0], ends[1])


@kernel
def _write_keys(forest: Forest, numbers: Array, hashes: Array, order: Array) -> None:
    """Positive floats sort as their bits do, so a key and its link fit one integer."""
    for i in range(len(numbers)):
        key = np.float32(key_from(hashes[i], forest.salt, forest.links.records[numbers[i]].weight))
        order[i] = np.int64(key.view(np.int32)) << _LINK_BITS | numbers[i]


@helper
def _leader(leaders: Array, vertex: int) -> int:
    while leaders[vertex].up >= 0:
        above = leaders[leaders[vertex].up].up
        if above >= 0:
            leaders[vertex].up = above
        vertex = leaders[vertex].up
    return vertex


@kernel
def _kruskal(forest: Forest, order: Array, work: Array, leaders: Array, non_tree: Array) -> None:
    links, mask = forest.links, (1 << _LINK_BITS) - 1
    for i in range(1, len(order)):
        while i and order[i] ^ order[i - 1] <= mask and wins_tie(links, order[i] & mask, order[i - 1] & mask):
            order[i], order[i - 1] = order[i - 1], order[i]
            i -= 1
    for i in range(len(order)):
        if i + 2 * _AHEAD < len(order):
            prefetch(links.records[order[i + 2 * _AHEAD] & mask])
            for end in links.records[order[i + _AHEAD] & mask].ends:
                prefetch(leaders[end])
                prefetch(non_tree[end])
        link = order[i] & mask
        record = links.records[link]
        a, b = _leader(leaders, record.ends[0]), _leader(leaders, record.ends[1])
        if a != b:
            big, small = (a, b) if leaders[a].up < leaders[b].up else (b, a)
            leaders[big].up += leaders[small].up
            leaders[small].up = big
            count_member(forest, link, record.weight, 1)
            for side in range(2):
                work[record.ends[side]].degree += 1
                bits = int(np.float64(record.weight).view(np.int64))
                _toggle(work, record.ends[side], record.ends[1 - side], link, order[i] >> _LINK_BITS, bits)
        else:
            key = np.float64(np.int32(order[i] >> _LINK_BITS).view(np.float32))
            for side in range(2):
                known = non_tree[record.ends[side]]
                known.sketch ^= hash_of(forest, link)
                known.own = max(known.own, rank_of(key))


@helper
def _toggle(work: Array, vertex: int, other: int, link: int, key: int, weight: int) -> None:
    item = work[vertex]
    item.parent ^= other
    item.link ^= link
    item.key ^= key
    item.weight ^= weight


@kernel
def _peel(work: Array, order: Array) -> None:
    """List children before their parents, and find each subtree's size and heaviest child."""
    count = 0
    for first in range(1, len(work)):
        if first + _AHEAD < len(work) and work[first + _AHEAD].degree == 1:
            prefetch(work[work[first + _AHEAD].parent])
        v = first
        while v and 0 <= work[v].degree <= 1 and v <= first:
            item, parent = work[v], work[work[v].parent]
            item.degree = -1
            item.size += 1
            order[count], count = v, count + 1
            if item.parent:
                _toggle(work, item.parent, v, item.link, item.key, item.weight)
                parent.degree -= 1
                parent.size += item.size
                if item.size > parent.heavy_size:
                    parent.heavy, parent.heavy_size = v, item.size
            v = item.parent


@kernel
def _place(forest: Forest, work: Array, order: Array, sizes: Array, non_tree: Array) -> None:
    """Number the nodes in preorder, each heaviest child last, so that a question reads few memory pages."""
    work[0].next_place = 1
    for i in range(len(work) - 2, -1, -1):
        if i >= 2 * _AHEAD:
            prefetch(work[order[i - 2 * _AHEAD]])
            prefetch(non_tree[order[i - 2 * _AHEAD]])
            prefetch(work[work[order[i - _AHEAD]].parent])
        v = order[i]
        item, parent = work[v], work[work[v].parent]
        if v == parent.heavy:
            x = forest.places[item.parent] + parent.size - item.size
        else:
            x = parent.next_place
            parent.next_place += item.size
        forest.places[v], item.next_place, sizes[x] = x, x + 1, item.size
        key, weight = np.float64(np.int32(item.key).view(np.float32)), np.int64(item.weight).view(np.float64)
        set_link(forest, x, 0, item.link, key, weight)
        forest.non_tree[x] = non_tree[v]
        forest.nodes[x].label = forest.labels.of[v] + 1


@kernel
def _assemble(forest: Forest, sizes: Array, heavy: Array, items: Array, sums: Array) -> None:
    """Continue each node's path to its heaviest child, and hang the other children's paths from it."""
    nodes, half = forest.nodes, len(items) // 2
    for x in range(len(sizes) - 1, 0, -1):
        child, end, count = x + 1, x + sizes[x], 0
        while child < end:
            node = nodes[child]
            if child + sizes[child] == end:
                heavy[x] = child
                set_link(forest, x, 1, node.link[0], node.key[0], node.weight[0])
            else:
                path = _build_path(forest, sizes, heavy, child, items, sums)
                items[half + count] = new_rake(forest, path, node.link[0], node.key[0], node.weight[0])
                sums[half + count], count = sizes[child], count + 1
            child += sizes[child]
        if count:
            root = _balance(forest, items, sums, half, half + count)
            nodes[x].mid, nodes[root].parent = root, x
        if not nodes[x].link[0]:
            _build_path(forest, sizes, heavy, x, items, sums)


@helper
def _build_path(forest: Forest, sizes: Array, heavy: Array, top: int, items: Array, sums: Array) -> int:
    count = 0
    while top:
        items[count], sums[count] = top, sizes[top] - sizes[heavy[top]]
        top, count = heavy[top], count + 1
    return _balance(forest, items, sums, 0, count)


@helper
def _balance(forest: Forest, items: Array, sums: Array, start: int, stop: int) -> int:
    """Make a tree of these nodes in which one of size s, given in `sums`, has depth log2(total / s).

    A node stands as high as the highest bit that its size changes in the running total. The two
    arrays' front parts are reused as the stack of the tree's right spine.
    """
    nodes, running, top = forest.nodes, 0, start
    for i in range(start, stop + 1):
        x, size = (items[i], sums[i]) if i < stop else (0, 1 << 62)
        height, below = running ^ (running + size), 0
        running += size
        while top > start and sums[top - 1] < height:
            top -= 1
            nodes[items[top]].child[1] = below
            if below:
                nodes[below].parent = items[top]
            below = items[top]
            forest.non_tree[below].sketch ^= sketch_below(forest, below)
            pull(forest, below)
        if i == stop:
            break
        nodes[x].child[0] = below
        if below:
            nodes[below].parent = x
        items[top], sums[top], top = x, height, top + 1
    return below
