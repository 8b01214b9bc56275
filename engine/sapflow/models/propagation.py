"""Label propagation (Zhu, Ghahramani and Lafferty 2003), kept up to date by local pushes.

A labelled vertex has a score of 1 for its class. Any other has DAMPING times the weighted mean of its
neighbours' scores. A vertex keeps LANES scores at most: of the classes that share a lane, the greatest.

A vertex whose scores have moved pushes the size of that move to its neighbours, which take it from their
`slack`. One that runs out joins the queue, and at its turn works out its scores afresh from theirs. So no
error builds up, whatever comes and goes. A loss counts so many times over that scores which no label feeds
cannot stand still, and die away.

A change reads about BUDGET links at most. What is left waits in the queue, for the next change.
"""

import math
from typing import Any

import numpy as np

from sapflow.compiled import (
    Array,
    Struct,
    array,
    grown,
    helper,
    integer,
    kernel,
    nested,
    on_demand,
    prefetch,
    record_type,
)
from sapflow.graph.graph import Graph
from sapflow.graph.labels import UNLABELLED, Labels
from sapflow.graph.links import Links, entries, newest, weight_of

DAMPING, LANES, BUDGET, LEAST_SCORE = 0.98, 8, 4096, 1e-6
HUB = 2048
"""A vertex takes its mean over so many of its latest links, and pushes to so many at a time."""
SLACK, MOST_SLACK = 0.05, 0.5
"""As a share of a vertex's scores: times the root of its degree, since the moves of many partly cancel."""
_LOSS = 2 * MOST_SLACK / (1 - DAMPING)
_PRIOR_MASS = 10.0
_CACHED, _FETCHED = 200_000, 16  # vertices that fit in the cache, and neighbours
_UNIT = 2.0**32  # of `masses`, which are integers so that their sums are exact
_DUES = record_type(slack="f4", unpushed="f4")
_PLACE = record_type(first="i8", end="i8", pusher="i8", left="i8", amount="f8")
_MOST_TOUCHED = 2 * BUDGET + 4 * HUB  # vertices, by one change


class Scores(Struct):
    """By vertex. The score in a lane is for the class `lane + LANES * page`."""

    values: Array = array(np.float32, 2)
    pages: Array = array(np.uint16, 2)  # with no lanes while there is only one page
    dues: Array = array(_DUES)  # the slack is below 0 just while the vertex is in the queue

    def reserve(self, vertices: int, classes: int) -> None:
        self.values, self.dues = grown(self.values, vertices, min(classes, LANES)), grown(self.dues, vertices)
        self.pages = grown(self.pages, vertices, LANES * (classes > LANES))


class Propagation(Struct):
    links: Links = nested(Links)
    labels: Labels = nested(Labels)
    in_use: int = integer()
    has_begun: int = integer()  # with the first label
    scores: Scores = nested(Scores)
    masses: Array = array(np.int64)  # by class: the sum of all vertices' scores
    queue: Array = array(np.int32)  # a ring
    # Its first and its end; and the vertex that has yet to push this `amount` to so many neighbours.
    # The second record is the first as it was before a label was set aside.
    place: Array = array(_PLACE)
    # While a label is set aside, the vertices that have changed, and what they had:
    is_aside: int = integer()
    touched: int = integer()
    old_vertices: Array = array(np.int32)
    old_scores: Scores = nested(Scores)
    # Scratch, all zero between calls:
    sums: Array = array(np.float64)  # by class
    seen: Array = array(np.bool_)
    found: Array = array(np.int32)

    def __init__(self, graph: Graph, model: str) -> None:
        self.links, self.labels, self.in_use = graph.links, graph.labels, model in ("blend", "push")
        self.scores, self.old_scores, self.place = Scores(), Scores(), np.zeros(2, _PLACE)
        self.old_vertices, self.found = np.zeros((2, _MOST_TOUCHED), np.int32)

    def reserve(self, graph: Graph) -> None:
        if not self.in_use:
            return
        classes = len(graph.classes.names)
        self.scores.reserve(graph.room, classes)
        self.old_scores.reserve(_MOST_TOUCHED, classes)
        self.masses, self.sums = grown(self.masses, classes), grown(self.sums, classes)
        self.seen = grown(self.seen, graph.room)
        if len(self.queue) < graph.room + _MOST_TOUCHED:
            turns = np.arange(self.place["first"][self.is_aside], self.place["end"][0])
            waiting = self.queue[turns % max(1, len(self.queue))]
            self.queue = np.zeros(1 << (graph.room + _MOST_TOUCHED).bit_length(), np.int32)
            self.queue[turns % len(self.queue)] = waiting

    @property
    def is_settled(self) -> bool:
        first, end, _, left, _ = self.place.item(0)
        return not self.in_use or (first == end and not left)

    def finish(self) -> None:
        """Empty the queue, however long that takes."""
        if not self.is_settled:
            _finish(self)

    def forget_class(self, number: int) -> None:
        """It has no label, and another class is about to take its number."""
        if self.in_use:
            self.scores.values[self._classes() == number], self.masses[number] = 0, 0

    def _classes(self) -> Array:
        values, pages = self.scores.values, self.scores.pages
        return np.arange(values.shape[1]) + LANES * (
            pages if pages.size else np.zeros(values.shape, np.uint16)
        )

    def state(self, size: int) -> dict[str, Any]:
        scores, size = self.scores, size if self.in_use and self.has_begun else 0
        first, end, *pushing = self.place.item(0)
        tables = {"values": scores.values, "pages": scores.pages} | {
            name: scores.dues[name] for name in ("slack", "unpushed")
        }
        queue = self.queue[np.arange(first, end) % max(1, len(self.queue))]
        return {name: table[:size].copy() for name, table in tables.items()} | {
            "queue": queue,
            "pushing": pushing,
        }

    def restore(self, state: dict[str, Any] | None) -> None:
        """Once the links and the labels are back. With no state, it is worked out from them."""
        if self.in_use and state is None:
            _spread_labels(self)
            self.finish()
        elif self.in_use and state and (size := len(state["values"])):
            scores, self.has_begun = self.scores, True
            scores.values[:size], scores.pages[:size] = state["values"], state["pages"]
            scores.dues["slack"][:size], scores.dues["unpushed"][:size] = state["slack"], state["unpushed"]
            self.queue[: len(state["queue"])] = state["queue"]
            self.place[0] = 0, len(state["queue"]), *state["pushing"]
            np.add.at(self.masses, self._classes()[:size], (_UNIT * state["values"]).astype(np.int64))


@helper
def class_in(scores: Scores, vertex: int, lane: int) -> int:
    return lane + LANES * (scores.pages[vertex, lane] if scores.pages.shape[1] else 0)


@helper
def note_label(field: Propagation, vertex: int, is_news: bool) -> None:
    """Call this once a vertex's label has changed. One that is no news is set aside, or put back."""
    if not field.in_use:
        return
    if field.labels.of[vertex] != UNLABELLED and not is_news:
        if field.is_aside:  # or else it comes from a snapshot
            _put_back(field)
        return
    field.place[1], field.is_aside, field.touched = field.place[0], not is_news, 0
    _label(field, vertex)
    if field.labels.of[vertex] == UNLABELLED:
        clear_if_cut_off(field, vertex)
    settle(field)


@helper
def _label(field: Propagation, vertex: int) -> None:
    label, dues, degree = field.labels.of[vertex], field.scores.dues[vertex], field.links.lists[vertex].degree
    if label != UNLABELLED:
        field.sums[label], field.has_begun = 1.0, True
    _take_sums(field, vertex, 1.0)
    if degree <= HUB:
        _push(field, vertex, 0, degree, dues.unpushed)
        dues.unpushed = 0.0
    if dues.slack >= 0:
        dues.slack = np.inf if label != UNLABELLED and degree <= HUB else 0.0
        _take_slack(field, vertex, 1.0)


@helper
def note_link(field: Propagation, a: int, b: int, change: float) -> None:
    """The weight between these two has changed by so much, in the lists too. `settle` must follow."""
    if field.in_use and field.has_begun:
        at_a, at_b = _mass(field.scores, a), _mass(field.scores, b)
        hidden = LEAST_SCORE * (change < 0)  # a heavy link may have kept a light one's scores below that
        for vertex in (a, b) if at_a < at_b else (b, a):  # or the fuller would lose by the other's wait
            _take_slack(field, vertex, _LOSS * abs(change) * (at_a + at_b + hidden))


@on_demand
def clear_if_cut_off(field: Propagation, vertex: int) -> None:
    """It has lost a link or its label. If that leaves it in a small part with no label, that part is emptied.

    Its scores would take a while to die away, and a lone vertex's number may go to a new one meanwhile.
    """
    if not (field.in_use and field.has_begun) or field.labels.of[vertex] != UNLABELLED:
        return
    links, found, seen = field.links, field.found, field.seen
    found[0], seen[vertex], count, turn, budget = vertex, True, 1, 0, BUDGET
    while turn < count and links.lists[found[turn]].degree <= budget:
        budget -= links.lists[found[turn]].degree
        for entry in entries(links, found[turn]):
            other = links.neighbours[entry].vertex
            budget = -1 if field.labels.of[other] != UNLABELLED else budget
            found[count], count, seen[other] = other, count + (not seen[other]), True
        turn += 1
    for other in found[:count]:
        seen[other] = False
        if turn == count and budget >= 0:
            _take_sums(field, other, 0.0)
            dues = field.scores.dues[other]
            dues.slack, dues.unpushed = min(dues.slack, 0.0), 0.0


@on_demand
def settle(field: Propagation) -> None:
    """Work on the queue, as far as one change may."""
    place, links, queue, budget = field.place[0], field.links, field.queue, BUDGET
    while budget > 0 and (place.left or place.first < place.end):
        if not place.left:
            vertex = queue[place.first & (len(queue) - 1)]
            if len(field.seen) > _CACHED:
                _expect(field)
            place.first += 1
            _relax(field, vertex)
            budget -= 1 + min(HUB, links.lists[vertex].degree) + field.labels.classes // LANES
        if place.left:
            stop = min(
                place.left, links.lists[place.pusher].degree
            )  # backwards, so that no removal hides one
            place.left = max(0, stop - HUB)
            _push(field, place.pusher, place.left, stop, place.amount)
            budget -= stop - place.left


@helper
def _expect(field: Propagation) -> None:
    """Start to fetch what the next turns will read: a list's place, the list, and its vertices' scores."""
    links, queue, first, mask = field.links, field.queue, field.place[0].first, len(field.queue) - 1
    prefetch(links.lists[queue[first + 3 & mask]])
    prefetch(links.neighbours[links.lists[queue[first + 2 & mask]].start :])
    for entry in newest(links, queue[first + 1 & mask] * (first + 1 < field.place[0].end), _FETCHED):
        prefetch(field.scores.values[links.neighbours[entry].vertex])
        prefetch(field.scores.dues[links.neighbours[entry].vertex])


@helper
def _relax(field: Propagation, vertex: int) -> None:
    """Work out its scores afresh, and make it the pusher if they have moved."""
    dues, degree, place = field.scores.dues[vertex], field.links.lists[vertex].degree, field.place[0]
    if field.labels.of[vertex] == UNLABELLED:
        strength = _add_neighbours(field, vertex, field.sums)
        mass = _take_sums(field, vertex, DAMPING / strength if degree else 0.0)
        dues.slack = min(MOST_SLACK, SLACK * math.sqrt(degree)) * mass * strength * max(1.0, degree / HUB)
    else:
        _touch(field, vertex)
        dues.slack = np.inf
    if dues.unpushed > 0:
        place.pusher, place.left, place.amount, dues.unpushed = vertex, degree, dues.unpushed, 0.0


@helper
def _add_neighbours(field: Propagation, vertex: int, sums: Array) -> float:
    """Add their scores by their links' weights, and return the sum of those."""
    links, scores, strength = field.links, field.scores, 0.0
    around = newest(links, vertex, HUB)
    for entry in around:
        strength += weight_of(links, entry)
    if scores.pages.shape[1]:
        for entry in around:
            other, weight = links.neighbours[entry].vertex, weight_of(links, entry)
            for lane in range(LANES):
                sums[np.uint64(class_in(scores, other, lane))] += weight * scores.values[other, lane]
        return strength
    for lane in range(scores.values.shape[1]):  # each sum stays in a register
        total = 0.0
        for entry in around:
            total += weight_of(links, entry) * scores.values[links.neighbours[entry].vertex, lane]
        sums[lane] = total
    return strength


@helper
def _take_sums(field: Propagation, vertex: int, scale: float) -> float:
    """Make the `sums`, so scaled, its scores. Returns their total."""
    scores, sums, masses, moved, had, has = field.scores, field.sums, field.masses, 0.0, 0.0, 0.0
    _touch(field, vertex)
    for lane in range(scores.values.shape[1]):
        best, most, sums[lane] = lane, sums[lane], 0.0
        for number in range(lane + LANES, field.labels.classes, LANES):
            best, most = (number, sums[number]) if sums[number] > most else (best, most)
            sums[number] = 0.0
        before, old = class_in(scores, vertex, lane), scores.values[vertex, lane]
        new: Any = np.float32(most * scale if most * scale >= LEAST_SCORE else 0.0)
        masses[before] -= int(_UNIT * old)
        masses[best] += int(_UNIT * new)
        moved, had, has = moved + (abs(new - old) if best == before else new + old), had + old, has + new
        scores.values[vertex, lane] = new
        if scores.pages.shape[1]:
            scores.pages[vertex, lane] = best // LANES
    scores.dues[vertex].unpushed += moved + _LOSS * max(0.0, had - has)
    return has


@helper
def _push(field: Propagation, vertex: int, start: int, stop: int, amount: float) -> None:
    links, first, end = field.links, field.links.lists[vertex].start, field.place[0].end
    for entry in range(first + start, first + stop * field.is_aside):
        _keep(field, links.neighbours[entry].vertex)
    for entry in range(first + start, first + stop):
        _take_slack(field, links.neighbours[entry].vertex, amount * weight_of(links, entry))
    if field.place[0].end > end + 1:
        _sort_from(field, end)


@helper
def _sort_from(field: Propagation, start: int) -> None:
    """Shell's sort of the queue's end, by names' hashes, so that the links' order plays no part."""
    queue, hashes, end, mask = field.queue, field.links.name_hashes, field.place[0].end, len(field.queue) - 1
    gap = (end - start) // 8 + 1
    while gap:
        for turn in range(start + gap, end):
            vertex, hole = queue[turn & mask], turn
            while hole - gap >= start and hashes[queue[hole - gap & mask]] > hashes[vertex]:
                queue[hole & mask], hole = queue[hole - gap & mask], hole - gap
            queue[hole & mask] = vertex
        gap = (gap + 1) // 3


@helper
def _take_slack(field: Propagation, vertex: int, amount: float) -> None:
    dues, place = field.scores.dues[vertex], field.place[0]
    had, has = dues.slack, np.float32(dues.slack - amount)
    dues.slack = has
    if (had >= 0) & (has < 0):
        field.queue[place.end & (len(field.queue) - 1)] = vertex
        place.end += 1


@helper
def _touch(field: Propagation, vertex: int) -> None:
    if field.is_aside:
        _keep(field, vertex)


@on_demand
def _keep(field: Propagation, vertex: int) -> None:
    _copy(field.scores, vertex, field.old_scores, field.touched)
    field.old_vertices[field.touched] = vertex
    field.touched += 1


@on_demand
def _put_back(field: Propagation) -> None:
    scores = field.scores
    for turn in range(field.touched - 1, -1, -1):
        vertex = field.old_vertices[turn]
        for lane in range(scores.values.shape[1]):
            field.masses[class_in(scores, vertex, lane)] -= int(_UNIT * scores.values[vertex, lane])
            field.masses[class_in(field.old_scores, turn, lane)] += int(
                _UNIT * field.old_scores.values[turn, lane]
            )
        _copy(field.old_scores, turn, scores, vertex)
    field.place[0], field.is_aside = field.place[1], False


@helper
def _copy(source: Scores, start: int, target: Scores, end: int) -> None:
    target.dues[end] = source.dues[start]
    for lane in range(source.values.shape[1]):
        target.values[end, lane] = source.values[start, lane]
    for lane in range(source.pages.shape[1]):
        target.pages[end, lane] = source.pages[start, lane]


@helper
def _mass(scores: Scores, vertex: int) -> float:
    total = 0.0
    for lane in range(scores.values.shape[1]):
        total += scores.values[vertex, lane]
    return total


@helper
def class_scale(field: Propagation, number: int) -> float:
    """What brings a class's scores, over the unlabelled vertices, to the number of its labels.

    A few more vertices with the classes' frequencies count too, or else the last ones would all get those.
    """
    count = field.labels.counts[number]
    assumed = _PRIOR_MASS * max(count, 1) / max(field.labels.labelled, 1)
    return count / (field.masses[number] / _UNIT - count + assumed)


@helper
def write_shares(field: Propagation, vertex: int, shares: Array) -> bool:
    """From its neighbours' scores as they stand, by class-mass normalisation. False if they have none."""
    total = 0.0
    for number in range(len(shares)):
        shares[number] = 0.0
    _add_neighbours(field, vertex, shares)
    for number in range(len(shares)):
        shares[number] *= class_scale(field, number)
        total += shares[number]
    for number in range(len(shares) * (total > 0)):
        shares[number] /= total
    return total > 0


@kernel
def _finish(field: Propagation) -> None:
    while field.place[0].left or field.place[0].first < field.place[0].end:
        settle(field)


@kernel
def _spread_labels(field: Propagation) -> None:
    for vertex in range(len(field.seen)):
        if vertex < len(field.labels.of) and field.labels.of[vertex] != UNLABELLED:
            _label(field, vertex)
