"""The arrays of one spanning forest, held as a self-adjusting top tree (Tarjan and Werneck, 2005).

The forest is rooted, and split into paths. Each path is a splay tree of its vertices, with side 0
towards the root. The paths that hang from a vertex form a splay tree of rake nodes, at its `mid`; each
rake node has one such path at its own `mid`. A node with everything below it is a cluster.

Vertices have the positive indices of `nodes`, rake nodes the negative ones, and 0 is no node. Links
and the tape know vertices by the graph's own numbers; `places` translates.
"""

import numpy as np

from sapflow.compiled import Array, Struct, array, grown, integer, nested, real, record_type, zeros
from sapflow.graph.graph import Graph
from sapflow.graph.labels import Labels
from sapflow.graph.links import Links

# One cache line. A vertex has the path's link on each side, and a rake node its path's top link on side 0.
NODE = record_type(
    parent="i4",
    child="2i4",
    mid="i4",
    summary="2i4",  # of the cluster as seen from each side; 0 until it is needed
    link="2i4",
    key="2f4",
    worst="f4",  # the greatest key on the cluster's path, its two outer links included
    label="i2",  # the class plus one
    flags="i2",
    weight="2f8",
)
MARKED = 1  # the cluster holds a label
BLOCKED = 2  # the cluster's path holds a label, so that nothing passes through
REVERSED = 4  # the children's sides are yet to be swapped; the node's own have been

# What a node knows of the links outside the forest that touch its cluster: see non_tree_edges.py.
NON_TREE = record_type(sketch="i8", first="i4", own="i4")

# A summary is a HEAD and then CELLs, in one pool. messages.py says what they mean.
CELL = record_type(lane="i8", whole="i8", part="i8", mantissa="f8", exponent="i8")
# `size` says which free list the summary's room belongs to, and `ways` is at most 3. With two classes,
# `sides` has a bit for each that a label in sight carries.
HEAD = record_type(
    lanes="i4", stride="i2", size="i2", next="i4", ways="i2", sides="i2", hinge="2i4", distance="2f8"
)
MESSAGE, MAP = 1, 3  # cells a lane
REGISTERS = 3
_LONGEST_ROUTE = 256
_LARGEST_HEAP = 1 << 15


class Forest(Struct):
    links: Links = nested(Links)
    labels: Labels = nested(Labels)
    salt: int = integer()
    coupling: float = real()
    nodes: Array = array(NODE)
    places: Array = array(np.int32)  # each vertex's node
    rakes: int = integer()  # rake nodes given out
    free_rake: int = integer()  # heads a chain through `parent`
    depth_limit: int = integer()  # a walk that is longer than this splays
    members: Array = array(np.uint8)  # a bit for each link: whether it is in the forest
    non_tree: Array = array(NON_TREE)  # by node
    scales: Array = array(np.int64)  # the forest's links, counted by their weight's binary exponent
    tolerance: float = real()  # a difference of cuts up to this is a tie
    two_classes: int = integer()  # then one lane serves both
    cells: Array = array(CELL)
    heads: Array = array(HEAD)
    cells_used: int = integer()
    free_summaries: Array = array(np.int32)
    register_size: int = integer()
    starved: int = integer()  # the pool ran out: grow it, and ask again
    last_weight: float = real()
    last_mantissa: float = real()  # of exp(-coupling * last_weight)
    last_exponent: int = integer()
    routes: Array = array(np.int32, 2)
    climbs: Array = array(np.int32, 2)
    stack: Array = array(np.int32)
    seen: Array = array(np.uint8)  # a bit for each vertex, all clear between searches
    marks: Array = array(np.uint8)  # the same by node
    heaps: Array = array(np.int64, 2)  # of clusters, one for each part of a cut; the size comes first
    signs: Array = array(np.float64)

    def __init__(self, graph: Graph, salt: int, coupling: float) -> None:
        self.links, self.labels, self.salt, self.coupling = graph.links, graph.labels, salt, coupling
        self.scales = np.zeros(128, np.int64)
        self.routes = np.zeros((3, 2 * _LONGEST_ROUTE), np.int32)
        self.climbs = np.zeros((64, 4), np.int32)

    def reserve(self, graph: Graph) -> None:
        self._reserve_classes(graph.labels.classes)
        self._reserve_vertices(graph.room)
        self.members = grown(self.members, len(graph.links.records) // 8 + 1)

    def _reserve_vertices(self, vertices: int) -> None:
        if 2 * vertices > len(self.nodes):
            self.nodes, self.non_tree = (
                self._widened(old, 2 * vertices) for old in (self.nodes, self.non_tree)
            )
            self.places = np.concatenate([self.places, np.arange(len(self.places), vertices, dtype=np.int32)])
            self.heaps = np.zeros((2, min(4 * vertices, _LARGEST_HEAP)), np.int64)
            self.stack, (self.seen, self.marks) = (
                zeros(np.int32, 2 * vertices),
                np.zeros((2, vertices // 8 + 1), np.uint8),
            )
            self.depth_limit = 3 * vertices.bit_length() + 12

    def _widened(self, by_node: Array, nodes: int) -> Array:
        """With the vertices at its start and the rake nodes at its end, and no record across cache lines."""
        old, size = by_node.view(np.uint8), by_node.itemsize
        memory = zeros(np.uint8, (nodes + 1) * size)
        start = -memory.ctypes.data % size
        new, rakes = memory[start : start + nodes * size], self.rakes * size
        new[: len(old) // 2], new[len(new) - rakes :] = old[: len(old) // 2], old[len(old) - rakes :]
        return new.view(by_node.dtype)

    def _reserve_classes(self, classes: int) -> None:
        """Widen the registers at the pool's start if need be, which drops every summary."""
        if classes <= len(self.signs) and len(self.cells):
            return
        self.signs = np.zeros(1 << max(1, (classes - 1).bit_length()))
        self.two_classes = len(self.signs) == 2
        self.register_size = 1 + MAP * (len(self.signs) + 1)
        if self.cells_used:
            self.nodes["summary"][np.flatnonzero(self.nodes["summary"].any(axis=1))] = 0
        self.free_summaries = np.zeros(64, np.int32)
        self.cells_used = (1 + REGISTERS) * self.register_size
        self.cells = np.zeros(2 * self.cells_used, CELL)
        self.heads = self.cells.view(HEAD)
        # Summary 0 stands in for one that found no room, until the question is asked again.
        self.heads["lanes"][0], self.heads["stride"][0] = 1, MESSAGE
        self.cells["lane"][1], self.cells["mantissa"][1] = -1, 1.0

    def grow_pool(self) -> None:
        if len(self.cells) >= 1 << 30:
            raise MemoryError("a forest's summaries have outgrown their pool")
        self.cells = grown(self.cells, len(self.cells) + 1)
        self.heads = self.cells.view(HEAD)
        self.starved = 0
