"""The tape: accepted events about links and vertices, as numbers, waiting for compiled code.

It runs in segments. `resolve` numbers a segment's links; each forest then runs the segment on its own;
last, the predictor runs it and brings the neighbour lists and labels up to date. A step for which the
forests must read those lists always starts a segment, when the lists are current.
"""

import struct

import numpy as np

from sapflow.compiled import Array, Struct, array, helper, integer, kernel
from sapflow.graph.links import NO_LINK, Links, find_link, register, unregister

# `other` is a link's second vertex, or a class. `slot` is a link's number, or a waiting prediction's.
STEP = np.dtype(
    [
        ("does", np.int32),
        ("vertex", np.int32),
        ("other", np.int32),
        ("slot", np.int32),
        ("weight", np.float64),
    ]
)
pack_step = struct.Struct("=iiiid").pack_into
CAPACITY = 4096
NO_SLOT = -1

# A step about a vertex does any of these, in this order.
CONSULT = 1  # make a prediction for the vertex; without this, the last one stands
ANSWER = 2  # hand it out, and keep it in `slot`
SCORE = 4  # score the prediction in `slot`, or else that one, against the class `other`
LEARN = 8  # learn from the class `other`
LABEL = 16  # give the vertex the class `other`, or none
QUIET = 32  # with LABEL: no news, only a label that is set aside, put back or read from a snapshot
# A step about links does one of these.
LINK, REWEIGH, UNLINK, ISOLATE = 64, 128, 256, 512


class Tape(Struct):
    steps: Array = array(STEP)
    idle_changes: int = integer()  # changes to links since the last prediction

    def __init__(self) -> None:
        self.steps = np.zeros(CAPACITY, STEP)


@kernel
def resolve(tape: Tape, links: Links, start: int, stop: int, stop_at_question: bool) -> int:
    """Number the links of the segment that begins at `start`, and return where it ends.

    A step that changes nothing is blanked. REWEIGH keeps the link's old weight in the step.
    """
    for position in range(start, stop):
        step = tape.steps[position]
        if step.does & CONSULT:
            if stop_at_question:
                return position
            tape.idle_changes = 0
        elif step.does >= LINK:
            if not _resolve_step(tape, links, position, position == start):
                return position
            tape.idle_changes += step.does != 0
    return stop


@helper
def _resolve_step(tape: Tape, links: Links, position: int, first: bool) -> bool:
    step = tape.steps[position]
    if step.does == ISOLATE:
        own = links.lists[step.vertex]
        for i in range(own.degree if first else 0):
            unregister(links, links.neighbours[own.start + i].link)
        return first
    a, b = step.vertex, step.other
    link = find_link(links, a, b)
    record = links.records[link]
    if link == NO_LINK and step.does == LINK:
        link = register(links, a, b, step.weight)
    elif link == NO_LINK or (step.does == LINK and record.weight == step.weight):
        step.does = 0
    elif not first:
        return False
    elif step.does == LINK:
        step.does = REWEIGH
        record.weight, step.weight = step.weight, record.weight
    else:
        unregister(links, link)
    step.slot = link
    return True
