"""Histories: for each key, its rows in time order, with exact counts and sums over any stretch of them.

A history is a treap (Seidel and Aragon 1996) in which each node has the totals of its subtree, so a change
or a question takes logarithmic time. Priorities are hashes of the rows' serial numbers. A history's shape,
and with it the rounding of every sum, therefore depends only on the rows that it now has: a removed row
leaves no trace, and a history that is built again from the facts is the same to the last bit.
"""

from typing import Any

import numpy as np

from sapflow.compiled import Array, Struct, array, grown, helper, integer, kernel, record_type, zeros
from sapflow.graph.links import scramble

ROWS, LABELLED, FIRST_CLASS = range(3)
"""The columns of `counts`. A row's `label` is the last column that it counts in."""
COUNT, SUM, SQUARES = range(3)
Stamp = tuple[Any, Any]
"""A row's time, and a serial number that orders the rows of one time."""
DEEPEST = 256  # a treap of a billion rows is deeper with a chance far below 1e-40
_NODE = record_type(time="f8", serial="i8", children="2i4", label="i8")
_SLOT = record_type(key="i8", root="i4")


class Histories(Struct):
    """Node 0 stands for none, and its totals stay 0."""

    nodes: Array = array(_NODE)
    counts: Array = array(np.int32, 2)  # [node, column], of its subtree
    values: Array = array(np.float64, 2)  # [node, feature], its own or NaN
    sums: Array = array(np.float64, 3)  # [node, feature, COUNT or SUM or SQUARES], of its subtree
    size: int = integer()
    used: int = integer()
    free: int = integer()  # heads a chain through `children[0]`
    slots: Array = array(_SLOT)  # open addressing, at most half full
    keys: int = integer()
    given: Array = array(np.float64)  # the values for `insert` and `revalue`
    path: Array = array(np.int64)

    def __init__(self) -> None:
        self.path = np.zeros(DEEPEST)
        self.clear(0, 0)

    def clear(self, classes: int, features: int) -> None:
        self.nodes, self.slots = np.zeros(1, _NODE), np.zeros(2, _SLOT)
        self.counts, self.given = np.zeros((1, FIRST_CLASS + classes)), np.zeros(features)
        self.values, self.sums = np.zeros((1, features)), np.zeros((1, features, 3))
        self.size, self.used, self.free, self.keys = 0, 1, 0, 0

    def reserve(self, more: int) -> bool:
        """Make room for so many more rows. False if there was room."""
        if lacks_nodes := self.size + more >= len(self.nodes):
            for name in ("nodes", "counts", "values", "sums"):
                setattr(self, name, grown(getattr(self, name), self.size + more + 1))
        if lacks_slots := 2 * (self.keys + more) > len(self.slots):
            old, self.slots = self.slots, zeros(_SLOT, 1 << (2 * (self.keys + more)).bit_length())
            _refill(self, old)
        return lacks_nodes or lacks_slots


@helper
def has_room(histories: Histories, more: int) -> bool:
    return histories.size + more < len(histories.nodes) and 2 * (histories.keys + more) <= len(
        histories.slots
    )


@helper
def key_of(first: int, second: int) -> int:
    """Of two numbers, either of which may be such a key."""
    return np.int64(scramble(np.int64(scramble(first)) + second))  # type: ignore[arg-type,return-value]


@helper
def _slot(histories: Histories, key: int) -> int:
    """Where the key is in the table, or where it would go."""
    slots = histories.slots
    slot = key & (len(slots) - 1)
    while slots[slot].root and slots[slot].key != key:
        slot = (slot + 1) & (len(slots) - 1)
    return slot


@kernel
def _refill(histories: Histories, old: Array) -> None:
    for place in range(len(old)):
        if old[place].root:
            histories.slots[_slot(histories, old[place].key)] = old[place]


@helper
def _vacate(histories: Histories, hole: int) -> None:
    """Move up the keys that had to pass an emptied slot."""
    slots, mask, slot = histories.slots, len(histories.slots) - 1, hole
    while slots[(slot + 1) & mask].root:
        slot = (slot + 1) & mask
        if (slot - slots[slot].key) & mask >= (slot - hole) & mask:
            slots[hole], hole = slots[slot], slot
    slots[hole].root = 0
    histories.keys -= 1


@helper
def root_of(histories: Histories, key: int) -> int:
    return np.int64(histories.slots[_slot(histories, key)].root)  # type: ignore[return-value]


@helper
def _side(node: Any, stamp: Stamp) -> int:
    """1 if the stamp comes after the node's, and else 0."""
    return int(stamp[0] > node.time or (stamp[0] == node.time and stamp[1] > node.serial))


@helper
def _descend(histories: Histories, slot: int, stamp: Stamp) -> int:
    """Write the path to a row, or to node 0 in its place. Returns its depth."""
    nodes, path, depth = histories.nodes, histories.path, 0
    path[0] = histories.slots[slot].root
    while path[depth] and nodes[path[depth]].serial != stamp[1]:
        path[depth + 1] = nodes[path[depth]].children[_side(nodes[path[depth]], stamp)]
        depth += 1
    return depth


@helper
def _hang(histories: Histories, slot: int, depth: int, stamp: Stamp, node: int) -> None:
    """Put a node at this depth of the path to the stamp."""
    histories.path[depth] = node
    if depth:
        parent = histories.nodes[histories.path[depth - 1]]
        parent.children[_side(parent, stamp)] = node
    else:
        histories.slots[slot].root = node


@helper
def _rotate(histories: Histories, parent: int, side: int) -> None:
    """Lift the child on this side above its parent."""
    above = histories.nodes[parent].children
    below = histories.nodes[above[side]].children
    above[side], below[1 - side] = below[1 - side], parent


@helper
def _outranks(histories: Histories, node: int, other: int) -> bool:
    return scramble(histories.nodes[node].serial) > scramble(histories.nodes[other].serial)


@helper
def _counts_in(label: int, column: int) -> int:
    return int(column == label or column <= min(label, LABELLED))


@helper
def _total(histories: Histories, node: int) -> None:
    """From its own row and its children's totals."""
    counts, sums, own = histories.counts, histories.sums, histories.nodes[node]
    left, right = own.children[0], own.children[1]
    for column in range(counts.shape[1]):
        counts[node, column] = counts[left, column] + counts[right, column] + _counts_in(own.label, column)
    for feature in range(sums.shape[1]):
        for moment in range(3):
            sums[node, feature, moment] = sums[left, feature, moment] + sums[right, feature, moment]
        _add_value(histories.values[node, feature], sums[node, feature])


@helper
def _add_value(value: float, sums: Array) -> None:
    if not np.isnan(value):
        sums[COUNT] += 1
        sums[SUM] += value
        sums[SQUARES] += value * value


@helper
def _total_path(histories: Histories, length: int) -> None:
    for depth in range(length - 1, -1, -1):
        _total(histories, histories.path[depth])


@helper
def insert(histories: Histories, key: int, stamp: Stamp, label: int) -> None:
    """A row with the `given` values. There must be room, and the key must have no row of this serial."""
    node, slot, path = histories.free or histories.used, _slot(histories, key), histories.path
    own = histories.nodes[node]
    histories.used += not histories.free
    histories.free = own.children[0] if histories.free else 0
    histories.size += 1
    histories.keys += not histories.slots[slot].root
    histories.slots[slot].key = key
    own.time, own.serial, own.label, own.children[0], own.children[1] = stamp[0], stamp[1], label, 0, 0
    for feature in range(len(histories.given)):
        histories.values[node, feature] = histories.given[feature]
    depth = _descend(histories, slot, stamp)
    _hang(histories, slot, depth, stamp, node)
    while depth and _outranks(histories, node, path[depth - 1]):
        depth -= 1
        _rotate(histories, path[depth], _side(histories.nodes[path[depth]], stamp))
        _total(histories, path[depth])
        _hang(histories, slot, depth, stamp, node)
    _total_path(histories, depth + 1)


@helper
def remove(histories: Histories, key: int, stamp: Stamp) -> None:
    """The key must have this row, as for `relabel` and `revalue`."""
    slot = _slot(histories, key)
    depth = _descend(histories, slot, stamp)
    node = histories.path[depth]
    children = histories.nodes[node].children
    while children[0] and children[1]:
        side = int(_outranks(histories, children[1], children[0]))
        _hang(histories, slot, depth, stamp, children[side])
        _rotate(histories, node, side)
        depth += 1
    _hang(histories, slot, depth, stamp, children[0] + children[1])
    _total_path(histories, depth)
    children[0], histories.free = histories.free, node
    histories.size -= 1
    if not histories.slots[slot].root:
        _vacate(histories, slot)


@helper
def relabel(histories: Histories, key: int, stamp: Stamp, label: int) -> None:
    depth = _descend(histories, _slot(histories, key), stamp)
    own = histories.nodes[histories.path[depth]]
    for column in range(LABELLED, histories.counts.shape[1]):
        change = _counts_in(label, column) - _counts_in(own.label, column)
        for above in range(depth + 1):
            histories.counts[histories.path[above], column] += change
    own.label = label


@helper
def revalue(histories: Histories, key: int, stamp: Stamp) -> None:
    depth = _descend(histories, _slot(histories, key), stamp)
    for feature in range(len(histories.given)):
        histories.values[histories.path[depth], feature] = histories.given[feature]
    _total_path(histories, depth + 1)


@helper
def stamp_of(histories: Histories, node: int) -> Stamp:
    return histories.nodes[node].time, histories.nodes[node].serial


@helper
def count_before(histories: Histories, node: int, stamp: Stamp, column: int) -> int:
    """How many rows under a node come before the stamp, and count in this column."""
    nodes, counts, count = histories.nodes, histories.counts, 0
    while node:
        side = _side(nodes[node], stamp)
        child = np.int64(nodes[node].children[side])
        count += side * (counts[node, column] - counts[child, column])
        node = child  # type: ignore[assignment]
    return count


@helper
def nth(histories: Histories, node: int, rank: int, column: int, unless: int) -> int:
    """The node of a rank, from 0, among those that count in a column, and not in `unless` if it is one."""
    nodes, counts = histories.nodes, histories.counts
    while True:
        left, right = nodes[node].children[0], nodes[node].children[1]
        before = counts[left, column] - (counts[left, unless] if unless else 0)
        own = _counts_in(nodes[node].label, column) and not (unless and nodes[node].label == unless)
        if rank < before:
            node = left
        elif own and rank == before:
            return node
        else:
            node, rank = right, rank - before - own


@helper
def latest_labels(histories: Histories, node: int, stack: Array, labels: Array) -> int:
    """Fill `labels` from the latest labelled row back. Returns how many there were."""
    nodes, counts, depth, found = histories.nodes, histories.counts, 0, 0
    while found < len(labels) and (depth or counts[node, LABELLED]):
        if counts[node, LABELLED]:
            stack[depth], node, depth = node, nodes[node].children[1], depth + 1
        else:
            depth -= 1
            labels[found], node = nodes[stack[depth]].label, nodes[stack[depth]].children[0]
            found += labels[found] >= LABELLED
    return found


@helper
def add_between(histories: Histories, node: int, start: int, stop: int, sums: Array) -> None:
    """Add the values of the rows with these ranks to `sums[feature]`."""
    nodes, counts = histories.nodes, histories.counts
    if start >= stop:
        return
    own = counts[nodes[node].children[0], ROWS]
    while not start <= own < stop:
        side = int(own < start)
        node, start, stop = nodes[node].children[side], start - side * (own + 1), stop - side * (own + 1)
        own = counts[nodes[node].children[0], ROWS]
    _add_row_and_subtree(histories, node, 0, sums)
    _add_nearest(histories, nodes[node].children[0], 1, own - start, sums)
    _add_nearest(histories, nodes[node].children[1], 0, stop - own - 1, sums)


@helper
def _add_nearest(histories: Histories, node: int, side: int, count: int, sums: Array) -> None:
    """Add so many of the rows under a node, from this side."""
    while count:
        near = histories.nodes[node].children[side]
        if histories.counts[near, ROWS] < count:
            _add_row_and_subtree(histories, node, near, sums)
            node, count = histories.nodes[node].children[1 - side], count - histories.counts[near, ROWS] - 1
        else:
            node = near


@helper
def _add_row_and_subtree(histories: Histories, row: int, subtree: int, sums: Array) -> None:
    for feature in range(histories.sums.shape[1]):
        _add_value(histories.values[row, feature], sums[feature])
        for moment in range(3):
            sums[feature, moment] += histories.sums[subtree, feature, moment]
