"""Counts of labels by neighbour, by pair of linked classes, by degree and by age.

All are integers that follow from the links, the labels and the labels' ages, so taking a label or a link
away leaves nothing of it. A label costs O(min(degree, HUB)), and so does the link that takes a vertex
past `FEW` or `HUB`; any other link costs O(1).
"""

from typing import Any

import numpy as np

from sapflow.compiled import Array, Struct, array, grown, helper, integer
from sapflow.compiled.intrinsics import bit_length
from sapflow.graph.graph import Graph
from sapflow.graph.labels import UNLABELLED, Labels
from sapflow.graph.links import Links, entries

FEW = 32
"""A vertex with more links than this has a row that counts its neighbours' labels."""
HUB = 2048
"""The label of a vertex with more links than this is left out of the rows and of `pairs`."""
WINDOW = 128
NO_ROW = 0
_BANDS = 33


class Tallies(Struct):
    shown: Array = array(np.int16)  # each vertex's label as the rows and `pairs` count it
    row_of: Array = array(np.int32)
    rows: Array = array(np.int32, 2)  # [row, class]
    rows_used: int = integer()
    free_row: int = integer()  # heads a chain through the first column
    pairs: Array = array(np.int64, 2)  # links by the classes of their ends, both ways round
    ends: Array = array(np.int64)  # the sums of the rows of `pairs`
    bands: Array = array(np.int64, 2)  # labels by the length in bits of their degree, and class
    clock: int = integer()  # counts the labels given, from WINDOW up
    stamps: Array = array(np.int64)  # the clock when each vertex got its label
    latest: Array = array(np.int32)  # the vertex with each of the last stamps, modulo WINDOW
    recent: Array = array(np.int64)  # their labels by class

    def __init__(self) -> None:
        self.rows_used, self.clock = 1, WINDOW
        self.rows, self.latest = np.zeros((8, 1), np.int32), np.zeros(WINDOW, np.int32)

    def reserve(self, graph: Graph) -> None:
        vertices, classes = graph.room, len(graph.classes.names)
        self.shown = grown(self.shown, vertices, fill=UNLABELLED)
        self.row_of, self.stamps = grown(self.row_of, vertices), grown(self.stamps, vertices)
        self.ends, self.recent = grown(self.ends, classes), grown(self.recent, classes)
        room = len(self.ends)
        self.rows, self.pairs = grown(self.rows, 0, room), grown(self.pairs, room, room)
        self.bands = grown(self.bands, _BANDS, room)

    def grow_rows(self) -> bool:
        """Make room to count one more link. False if there was room."""
        old, self.rows = self.rows, grown(self.rows, self.rows_used + 2)
        return self.rows is not old

    def state(self) -> dict[str, Any]:
        vertices = np.flatnonzero(self.stamps).astype(np.int32)
        return {"vertices": vertices, "ages": self.clock - self.stamps[vertices]}

    def restore(self, state: dict[str, Any], labels: Labels) -> None:
        """The other counts have been rebuilt as the links and the labels came back."""
        vertices, ages = state["vertices"], state["ages"]
        self.clock = WINDOW + int(ages.max(initial=0))
        self.stamps[vertices] = self.clock - ages
        latest = vertices[ages < WINDOW]
        self.latest[self.stamps[latest] % WINDOW] = latest
        self.recent[:] = np.bincount(labels.of[latest], minlength=len(self.recent))


@helper
def has_room(tallies: Tallies) -> bool:
    """Whether one more link can be counted. If not, call `grow_rows`."""
    return tallies.rows_used + 2 <= len(tallies.rows)


@helper
def count_label(tallies: Tallies, links: Links, labels: Labels, vertex: int, new: int, is_news: bool) -> None:
    """Count the label that a vertex is about to get, or lose. A label that is no news keeps its age."""
    degree, old = links.lists[vertex].degree, labels.of[vertex]
    if old != UNLABELLED:
        tallies.bands[bit_length(degree), old] -= 1
        tallies.recent[old] -= tallies.stamps[vertex] > tallies.clock - WINDOW
    if is_news:
        tallies.stamps[vertex] = 0
    if is_news and new != UNLABELLED:
        tallies.clock += 1
        oldest = tallies.latest[tallies.clock % WINDOW]
        if tallies.stamps[oldest] == tallies.clock - WINDOW:
            tallies.recent[labels.of[oldest]] -= 1
        tallies.stamps[vertex] = tallies.clock
        tallies.latest[tallies.clock % WINDOW] = vertex
    if new != UNLABELLED:
        tallies.bands[bit_length(degree), new] += 1
        tallies.recent[new] += tallies.stamps[vertex] > tallies.clock - WINDOW
    if degree <= HUB:
        _show(tallies, links, vertex, new)


@helper
def _show(tallies: Tallies, links: Links, vertex: int, label: int) -> None:
    old = int(np.int64(tallies.shown[vertex]))
    tallies.shown[vertex] = label
    for number, step in ((old, -1), (label, 1)):
        if number != UNLABELLED:
            for i in entries(links, vertex):
                other = links.neighbours[i].vertex
                if tallies.rows_used > 1 and tallies.row_of[other] != NO_ROW:
                    tallies.rows[tallies.row_of[other], number] += step
                if tallies.shown[other] != UNLABELLED:
                    _count_pair(tallies, number, tallies.shown[other], step)


@helper
def _count_pair(tallies: Tallies, a: int, b: int, step: int) -> None:
    tallies.pairs[a, b] += step
    tallies.pairs[b, a] += step
    tallies.ends[a] += step
    tallies.ends[b] += step


@helper
def count_link(tallies: Tallies, links: Links, labels: Labels, a: int, b: int, step: int) -> None:
    """Count a link that has just entered the neighbour lists (`step` is 1) or left them (-1)."""
    if tallies.shown[a] != UNLABELLED and tallies.shown[b] != UNLABELLED:
        _count_pair(tallies, tallies.shown[a], tallies.shown[b], step)
    for vertex, other in ((a, b), (b, a)):
        if links.lists[vertex].degree - step > FEW and tallies.shown[other] != UNLABELLED:
            tallies.rows[tallies.row_of[vertex], tallies.shown[other]] += step
    for vertex in (a, b):
        degree, label = links.lists[vertex].degree, labels.of[vertex]
        lesser = min(degree, degree - step)
        if lesser == FEW:
            _toggle_row(tallies, links, vertex)
        if label != UNLABELLED and not lesser & (lesser + 1):
            tallies.bands[bit_length(degree - step), label] -= 1
            tallies.bands[bit_length(degree), label] += 1
        if lesser == HUB:
            _show(tallies, links, vertex, label if degree == HUB else UNLABELLED)


@helper
def _toggle_row(tallies: Tallies, links: Links, vertex: int) -> None:
    row = tallies.row_of[vertex]
    if row != NO_ROW:
        tallies.rows[row, 0], tallies.free_row, tallies.row_of[vertex] = tallies.free_row, row, NO_ROW
        return
    row = tallies.free_row
    if row != NO_ROW:
        tallies.free_row = tallies.rows[row, 0]
        for number in range(tallies.rows.shape[1]):
            tallies.rows[row, number] = 0
    else:
        row = tallies.rows_used
        tallies.rows_used += 1
    tallies.row_of[vertex] = row
    for i in entries(links, vertex):
        if tallies.shown[links.neighbours[i].vertex] != UNLABELLED:
            tallies.rows[row, tallies.shown[links.neighbours[i].vertex]] += 1
