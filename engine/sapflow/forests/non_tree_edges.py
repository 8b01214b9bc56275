"""What each cluster knows of the non-tree edges that touch it, so that a lost link's successor is found fast.

`first` is the greatest rank among them, and a vertex's `own` the greatest at that very vertex.

`sketch` is the exclusive or of their hashes, once for each end in the cluster (Kapron, King and Mountjoy,
SODA 2013). Links inside it cancel. So a tree's sketch is 0 if no link leaves it, and names the link if
one does; otherwise it does either with a chance of about 2⁻⁶⁴.
"""

import numpy as np

from sapflow.compiled import Array, helper
from sapflow.forests.forest import Forest
from sapflow.forests.keys import key_of, rank_of
from sapflow.forests.splay import climb_both, first_non_tree
from sapflow.graph.links import entries, scramble


@helper
def has_bit(bits: Array, index: int | np.uint32) -> bool:
    return bits[index >> 3] >> (index & 7) & 1 != 0


@helper
def flip_bit(bits: Array, index: int) -> None:
    bits[index >> 3] ^= 1 << (index & 7)


@helper
def hash_of(forest: Forest, link: int) -> int:
    return int(np.int64(scramble(link ^ forest.salt)))


@helper
def link_with_hash(forest: Forest, bits: int) -> int:
    """The inverse of `hash_of`. For other bits it is far outside the links' numbers."""
    x = np.uint64(bits)
    x = (x ^ (x >> np.uint64(31)) ^ (x >> np.uint64(62))) * np.uint64(0x319642B2D24D8EC3)
    x = (x ^ (x >> np.uint64(27)) ^ (x >> np.uint64(54))) * np.uint64(0x96DE1B173F119089)
    return int(np.int64(x ^ (x >> np.uint64(30)) ^ (x >> np.uint64(60))) ^ forest.salt)


@helper
def is_non_tree(forest: Forest, entry: int, removed: int, leaving: int) -> bool:
    """Of an entry of the neighbour lists, which still hold the `removed` link and all those of `leaving`."""
    neighbour = forest.links.neighbours[entry]
    return (
        neighbour.link != removed
        and neighbour.vertex != leaving
        and not has_bit(forest.members, neighbour.link)
    )


@helper
def sketch(forest: Forest, link: int) -> None:
    """Enter a link in the sketches, or take it out."""
    ends, bits = forest.links.records[link].ends, hash_of(forest, link)
    lengths = climb_both(forest, forest.places[ends[0]], forest.places[ends[1]])[:2]
    for side in range(2):
        for i in range(lengths[side]):
            forest.non_tree[forest.routes[side, i]].sketch ^= bits


@helper
def rank(forest: Forest, link: int, key: float) -> None:
    """Enter a non-tree edge in the ranks."""
    non_tree, own = forest.non_tree, rank_of(key)
    for side in range(2):
        x = forest.places[forest.links.records[link].ends[side]]
        non_tree[x].own = max(non_tree[x].own, own)
        while x and non_tree[x].first < own:
            non_tree[x].first, x = own, forest.nodes[x].parent


@helper
def unrank(forest: Forest, link: int, key: float, removed: int, leaving: int) -> None:
    """Take out of the ranks a link that is no longer a non-tree edge by `is_non_tree`.

    An end at which it came first has its links read: with random keys, that costs O(1) on average.
    """
    links, non_tree = forest.links, forest.non_tree
    for side in range(2):
        end = links.records[link].ends[side]
        x = forest.places[end]
        if non_tree[x].own != rank_of(key):
            continue
        non_tree[x].own = 0
        if end != leaving:
            for entry in entries(links, end):
                if is_non_tree(forest, entry, removed, leaving):
                    non_tree[x].own = max(
                        non_tree[x].own, rank_of(key_of(links, links.neighbours[entry].link, forest.salt))
                    )
        while x and non_tree[x].first != first_non_tree(forest, x):
            non_tree[x].first, x = first_non_tree(forest, x), forest.nodes[x].parent
