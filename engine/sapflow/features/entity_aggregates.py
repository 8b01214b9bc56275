"""What the entities of a row remember: their other rows, by role and by recency.

A link's first vertex is a row, and its second is that row's entity in the link's role. A row's time is
that of the link. A label counts at its row's time, however late it came.
"""

from typing import Any

import numpy as np

from sapflow.compiled import Array, array, grown, helper, integer, prefetch
from sapflow.features.columns import OF_CLASS, OF_FEATURE, OF_ROWS, REMEMBERED_CLASSES
from sapflow.features.neighbourhood import AHEAD, FIRST_HOP, Around, tamed
from sapflow.graph.graph import Graph
from sapflow.graph.links import entries

LATEST, THEN = 128, 16
"""An entity's latest rows are all read. Beyond them the stride doubles after every so many."""
HOUR, DAY, WEEK, MONTH = 3600.0, 86_400.0, 7 * 86_400.0, 30 * 86_400.0
_ROWS, _CLASS, _FEATURE = len(OF_ROWS), len(OF_CLASS), len(OF_FEATURE)
_HALVES = HOUR**-3, DAY**-3, WEEK**-3, MONTH**-3
_AGE, _WEIGHT, _BACK, _VALUE, _FADES = range(5)


class Memories(Around):
    """By link, `dates` is when it was made and `roles` its role, negated if its lower end is the entity."""

    typed: int = integer()
    seated: int = integer()  # the roles that have columns
    dates: Array = array(np.float64)
    roles: Array = array(np.int16)
    # The rows being read, newest first. A number that all have is a row of `past`, so that loops vectorise.
    vertices: Array = array(np.int64)
    past: Array = array(np.float64, 2)
    labelled: Array = array(np.int64)  # the classes of those that have one
    has_others: int = integer()  # whether the last search passed a row in another role

    def __init__(self, graph: Graph, typed: bool) -> None:
        super().__init__(graph)
        self.typed, self.past = typed, np.zeros((_FADES + len(_HALVES), LATEST + 32 * THEN))
        self.vertices, self.labelled = np.zeros((2, self.past.shape[1]), np.int64)

    def grow(self) -> bool:
        """Make room for every link. False if there was room."""
        links = self.typed * len(self.links.records)
        if short := links > len(self.dates):
            self.dates, self.roles = grown(self.dates, links), grown(self.roles, links)
        return short

    def redate(self, firsts: Array, seconds: Array, after: float, time: float) -> None:
        """Give this time to those of these links that were made after the first, to the millisecond."""
        if self.typed:
            links = self.links.between(firsts, seconds)
            self.dates[links[self.dates[links] >= int(after * 1000) / 1000]] = int(time * 1000) / 1000

    def state(self) -> dict[str, Any]:
        self.grow()
        live = self.links.live() if self.typed else np.zeros(0, np.int64)
        return {"dates": self.dates[live], "roles": self.roles[live]}

    def restore(self, state: dict[str, Any]) -> None:
        self.grow()
        live = self.links.live()[: len(state["dates"])]
        self.dates[live], self.roles[live] = state["dates"], state["roles"]


@helper
def _role(memories: Memories, link: int, row: int, entity: int) -> int:
    """Not above 0 unless the link leads from this row to this entity."""
    return memories.roles[link] if row < entity else -memories.roles[link]


@helper
def entity_of(memories: Memories, vertex: int, role: int) -> int:
    """The vertex's latest entity in this role, or 0."""
    links, around = memories.links, entries(memories.links, vertex)
    for entry in range(around.stop - 1, max(around.start, around.stop - FIRST_HOP) - 1, -1):
        other = links.neighbours[entry].vertex
        if _role(memories, links.neighbours[entry].link, vertex, other) == role:
            return other
    return 0


@helper
def write_memories(memories: Memories, vertex: int, now: float, row: Array, at: int) -> None:
    classes = min(memories.classes, REMEMBERED_CLASSES)
    for i in range(at, len(row)):
        row[i] = np.nan
    for role in range(1, memories.seated + 1):
        entity = entity_of(memories, vertex, role)
        for others in range(2):
            if entity:
                is_sought = memories.has_others or not others
                count = _recall(memories, entity, vertex, role, others, now) if is_sought else 0
                _write_rows(memories, count, row, at)
                for place in range(memories.remembered if count else 0):
                    first = at + _ROWS + classes * _CLASS + place * _FEATURE
                    _write_feature(memories, count, vertex, place + 1, row, first)
                labelled = _write_labelled(memories, count, row, at)
                for label in range(classes if labelled else 0):
                    _write_class(memories, labelled, label, row, at + _ROWS + label * _CLASS)
            at += _ROWS + classes * _CLASS + memories.remembered * _FEATURE


@helper
def _recall(memories: Memories, entity: int, without: int, role: int, others: int, now: float) -> int:
    """Read the entity's rows in this role, or in all `others`, and say how many there are."""
    neighbours, around = memories.links.neighbours, entries(memories.links, entity)
    roles, dates, vertices = memories.roles, memories.dates, memories.vertices
    ages, weights = memories.past[_AGE], memories.past[_WEIGHT]
    entry, stride, left, count, has_others = around.stop - 1, 1, LATEST, 0, False
    while entry >= around.start:
        other, link = neighbours[entry].vertex, neighbours[entry].link
        later = np.uint32(neighbours[max(around.start, entry - AHEAD * stride)].link)
        prefetch(roles[later:])
        prefetch(dates[later:])
        theirs = roles[link] if other < entity else -roles[link]
        has_others |= theirs > 0 and theirs != role
        if other != without and theirs > 0 and (theirs != role) == others:
            age, place = max(0.0, now - dates[link]), count
            while place and ages[place - 1] > age:  # only the latest are kept in order
                ages[place], weights[place] = ages[place - 1], weights[place - 1]
                vertices[place], place = vertices[place - 1], place - 1
            ages[place], weights[place], vertices[place] = age, stride, other
            count += 1
        left -= 1
        if not left:
            stride, left = 2 * stride, THEN
        entry -= stride
    memories.has_others = has_others
    return count


@helper
def _fade(past: Array, count: int, of_ages: int, first: int) -> None:
    """Write the weights as they are at these ages, for each half-life from the `first`."""
    ages, weights = past[of_ages], past[_WEIGHT]
    for half in range(first, len(_HALVES)):
        faded, scale = past[_FADES + half], _HALVES[half]
        for i in range(count):
            faded[i] = weights[i] / (1 + scale * ages[i] * ages[i] * ages[i])


@helper
def _write_rows(memories: Memories, count: int, row: Array, at: int) -> None:
    past = memories.past
    _fade(past, count, _AGE, 0)
    rows = hour = day = week = month = 0.0
    for i in range(count):
        rows, hour, day = rows + past[_WEIGHT, i], hour + past[_FADES, i], day + past[_FADES + 1, i]
        week, month = week + past[_FADES + 2, i], month + past[_FADES + 3, i]
    row[at], row[at + 1], row[at + 2], row[at + 3], row[at + 4] = rows, hour, day, week, month
    if count:
        row[at + 5], row[at + 6] = past[_AGE, 0], past[_AGE, count - 1]


@helper
def _read_values(memories: Memories, count: int, seat: int) -> None:
    """Each row's value of a remembered feature, or NaN."""
    features, seats, vertices, found = (
        memories.features,
        memories.seats,
        memories.vertices,
        memories.past[_VALUE],
    )
    starts, lengths, columns, values = features.starts, features.lengths, features.columns, features.values
    for i in range(count):
        vertex, found[i] = np.uint32(vertices[i]), np.nan
        start = np.uint64(starts[vertex])
        for cell in range(start, start + np.uint64(lengths[vertex])):
            if seats[np.uint32(columns[cell])].remembered == seat:
                found[i] = tamed(values[cell])
                break


@helper
def _write_feature(memories: Memories, count: int, vertex: int, seat: int, row: Array, at: int) -> None:
    """Its means of a day, a week and a month; and the vertex's value over a month's and all time's."""
    past, memories.vertices[count] = memories.past, vertex
    _read_values(memories, count + 1, seat)
    day = week = month = ever = days = weeks = months = always = 0.0
    for i in range(count):
        value = past[_VALUE, i]
        if not np.isnan(value):
            day, days = day + past[_FADES + 1, i] * value, days + past[_FADES + 1, i]
            week, weeks = week + past[_FADES + 2, i] * value, weeks + past[_FADES + 2, i]
            month, months = month + past[_FADES + 3, i] * value, months + past[_FADES + 3, i]
            ever, always = ever + past[_WEIGHT, i] * value, always + past[_WEIGHT, i]
    if days:
        row[at], row[at + 1], row[at + 2] = day / days, week / weeks, month / months
    own = past[_VALUE, count]
    if not np.isnan(own):
        row[at + 3] = tamed(own * months / month) if month else np.nan
        row[at + 4] = tamed(own * always / ever) if ever else np.nan


@helper
def _write_labelled(memories: Memories, count: int, row: Array, at: int) -> int:
    """Keep only the rows that have a label, faded from the latest of them back. Say how many they are."""
    past, vertices, labels, of, kept = (
        memories.past,
        memories.vertices,
        memories.labelled,
        memories.labels.of,
        0,
    )
    for i in range(count):
        label = of[np.uint32(vertices[i])]
        if label >= 0:
            labels[kept], past[_AGE, kept], past[_WEIGHT, kept] = label, past[_AGE, i], past[_WEIGHT, i]
            kept += 1
    for i in range(kept):
        past[_BACK, i] = past[_AGE, i] - past[_AGE, 0]
    _fade(past, kept, _BACK, 1)
    labelled = lately = 0.0
    for i in range(kept):
        labelled, lately = labelled + past[_WEIGHT, i], lately + past[_FADES + 2, i]
    row[at + 7], row[at + 8], row[at + 9] = labelled, lately, past[_AGE, 0] if kept else np.nan
    return kept


@helper
def _write_class(memories: Memories, count: int, label: int, row: Array, at: int) -> None:
    """`since_run` is of the class's last run, ended or not."""
    past, labels = memories.past, memories.labelled
    parts = wholes = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    fast = slow = 1.0
    for i in range(count):
        weight = past[_WEIGHT, i]
        each = (
            weight,
            weight * fast,
            weight * slow,
            past[_FADES + 1, i],
            past[_FADES + 2, i],
            past[_FADES + 3, i],
        )
        wholes, fast, slow = _sum(wholes, each), fast * 0.5, slow * 0.875
        if labels[i] == label:
            parts = _sum(parts, each)
    for i in range(6):
        row[at + i] = parts[i] / wholes[i]
    first = 0
    while first < count and labels[first] != label:
        first += 1
    last, run = first, 0.0
    while last < count and labels[last] == label:
        last, run = last + 1, run + past[_WEIGHT, last]
    row[at + 7] = 0.0 if first else run
    if first < count:
        row[at + 6], row[at + 8] = past[_AGE, first], past[_AGE, last - 1]


@helper
def _sum(a: Any, b: Any) -> Any:
    """Of six numbers each. A tuple stays in registers."""
    return a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3], a[4] + b[4], a[5] + b[5]
