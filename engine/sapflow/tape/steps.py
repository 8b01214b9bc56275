"""A step, and the page of steps that is running.

A page runs in segments. `resolve` numbers a segment's links; each forest then runs the segment by itself;
last, the tasks run it and bring the neighbour lists and labels up to date. A step for which the forests
must read those lists always starts a segment, when the lists are current.
"""

import struct
from typing import Any

import numpy as np

from sapflow.compiled import Array, Struct, array, entry_point, helper, integer, kernel, nested, record_type
from sapflow.events.values import MAX_WEIGHT
from sapflow.graph.graph import Graph
from sapflow.graph.links import (
    NO_LINK,
    Links,
    can_register,
    entries,
    expect_link,
    find_link,
    register,
    unregister,
)

# A step's kind: what it is about. The forests ignore the last five.
BLANK, VERTEX, LINK, REWEIGH, UNLINK, ISOLATE, DESCRIBE, KEEP, ROW, SIGN, PYTHON = range(11)
# A VERTEX or SIGN step has any of these actions, which are taken in this order.
CONSULT = 1  # make a prediction for the target; without this, the last one stands
ANSWER = 2  # hand it out, and keep it in `slot`
SCORE = 4  # score the prediction in `slot`, or else that one, against `label`
LEARN = 8  # learn from `label`
LABEL = 16  # give the target `label`, or none
QUIET = 32  # with LABEL: no news, only a label that is set aside, put back or read from a snapshot
MEND = 64  # with SCORE: the trial has been scored already, against the assumed class
EXPIRY = 128  # with LABEL: it goes for its age or with its vertex, and was not wrong
QUESTION = CONSULT | ANSWER
ADD = 128  # a LINK step's only action: its weight adds to the one that the link has
EDIT, DATE, END = range(3)  # a ROW step's action: the row is about to change, with its own time too, or to go

# `other` is a pair's second vertex, or a vertex's type. `slot` is a waiting prediction's number, or a link's.
# A SIGN step has the last two: the pair's stamped sign until now, and the row of its features.
# A DESCRIBE step shows `other` features that were staged from the place in `stamped` on, or drops all.
# A KEEP step keeps the answer just given as its row's first, and has the schema's value in `weight`.
# A ROW step has a time in `stamped`. A VERTEX step's `row` is a ticket for its evidence, or 0.
# Under --typed, a VERTEX step has the clock in `weight`. A LINK step has it in `stamped`, in milliseconds,
# and its role's mask in `row`.
_LEAN = {"weight": "f8", "vertex": "i4", "other": "i4", "kind": "u1", "actions": "u1", "label": "i2"}
STEP = record_type(**_LEAN, slot="i4", stamped="i8", row="i8")
LEAN_STEP = record_type(**_LEAN)  # all that forests in another process need
_PACKED = struct.Struct("=diiBBhiqq")
pack_step = _PACKED.pack_into
CAPACITY = 4096
AHEAD = 8  # how many steps early a loop fetches what it will read at random
NO_SLOT = -1
AGAIN = -2  # less the slot, for a question about a vertex whose earlier answer waits there
VOTES, MARGINALS = 0, 1
REMOVAL = 4  # it costs the forests as much as so many new links
_MOST_OPINIONS = 1 << 21


class Page(Struct):
    """The first `length` steps are running. The forests write `opinions[tree, position, kind, class]`.

    The kind is VOTES or MARGINALS. Each row sums to 1 or is all zero: the marginals when no label reaches
    the vertex, and the votes then too, or when Shazoo abstains.
    """

    steps: Array = array(STEP)
    opinions: Array = array(np.float64, 4)
    links: Links = nested(Links)
    asked: int = integer()  # how many of the forests are, from the first
    idle_changes: int = integer()  # the cost, in new links, of the changes since the last prediction

    def __init__(self, graph: Graph, trees: int) -> None:
        self.graph, self.links, self.trees, self.asked, self.length = graph, graph.links, trees, trees, 0
        self.steps, self.changes_links = np.zeros(CAPACITY, STEP), False
        self.kinds, self.bytes = self.steps["kind"].data, self.steps.view(np.uint8).data  # faster for Python
        self._resolve = entry_point(resolve, self, 0, 0, False)

    def reserve(self) -> int:
        """Make room for the classes, and return how many steps fit."""
        classes = len(self.graph.classes.names)
        steps = max(1, min(CAPACITY, _MOST_OPINIONS // (2 * max(1, self.trees) * max(1, classes))))
        self.opinions = np.zeros((max(1, self.trees), steps, 2, classes))
        return steps

    def segment(self, start: int, stop_at_question: bool = False) -> int:
        """Number the links of the segment that begins here, and return where it ends."""
        while (stop := self._resolve(start, self.length, stop_at_question)) == start:
            self.links.reserve(self.length)
        return stop

    def read(self, start: int, stop: int) -> list[tuple[Any, ...]]:
        return list(_PACKED.iter_unpack(self.bytes[start * _PACKED.size : stop * _PACKED.size]))

    def questions(self) -> Array:
        """The positions at which the forests give an opinion."""
        steps = self.steps[: self.length if self.asked else 0]
        return np.flatnonzero((steps["kind"] == VERTEX) & (steps["actions"] & CONSULT > 0))


@kernel
def resolve(page: Page, start: int, stop: int, stop_at_question: bool) -> int:
    """A step that changes nothing is blanked. REWEIGH keeps the link's old weight in the step."""
    # With no forests to read the lists, unlinks may begin a segment together.
    leading = stop_at_question or not page.asked
    for position in range(start, stop):
        step = page.steps[position]
        if position + AHEAD < stop:
            expect_link(page.links, page.steps[position + AHEAD].vertex, page.steps[position + AHEAD].other)
        leading = leading and step.kind == UNLINK
        if step.kind == VERTEX and step.actions & CONSULT:
            if stop_at_question:
                return position
            page.idle_changes = 0
        elif LINK <= step.kind <= ISOLATE:
            if not _resolve_step(page, position, position == start or leading):
                return position
            page.idle_changes += REMOVAL if step.kind == UNLINK else step.kind != BLANK
    return stop


@helper
def _resolve_step(page: Page, position: int, first: bool) -> bool:
    """False if the step must start a segment, or needs more room."""
    step, links = page.steps[position], page.links
    if step.kind == ISOLATE:
        if first:
            for i in entries(links, step.vertex):
                unregister(links, links.neighbours[i].link)
        return first
    link = find_link(links, step.vertex, step.other)
    record = links.records[link]
    weight = min(step.weight + record.weight, MAX_WEIGHT) if step.actions & ADD else step.weight
    if link == NO_LINK and step.kind == LINK:
        if not can_register(links):
            return False
        link = register(links, step.vertex, step.other, step.weight)
    elif link == NO_LINK or (step.kind == LINK and record.weight == weight):
        step.kind = BLANK
    elif not first:
        return False
    elif step.kind == LINK:
        step.kind = REWEIGH
        record.weight, step.weight = weight, record.weight
    else:
        unregister(links, link)
    step.slot = link
    return True
