"""Where the steps leave the evidence for answers that are to be accounted for, until Python takes it."""

import numpy as np

from sapflow.compiled import Array, Struct, array, integer, on_demand, record_type
from sapflow.features.inputs import write_row
from sapflow.models.attribution import MOST_TOPICS, Attribution, rival_of, walk_trees, write_side
from sapflow.models.ensemble import NO_ROW

MOST_TICKETS = 1024
MOST_NAMED = 64  # features, in the figures of one answer
_TICKET = record_type(start="i8", stop="i8", layout="i8", named="i8")


class Evidence(Struct):
    """A ticket has the `attribution` sides of its answer's class, and of the likeliest other."""

    tickets: Array = array(_TICKET)  # from 1
    numbers: Array = array(np.float32)
    used: int = integer()
    named: Array = array(np.float32, 3)  # by ticket: the features that its figures name, with their codes


@on_demand
def keep_evidence(
    evidence: Evidence,
    attribution: Attribution,
    ticket: int,
    vertex: int,
    pick: int,
    probabilities: Array,
    now: float,
) -> None:
    """For the vertex last consulted."""
    inputs, kept = attribution.ensemble.inputs, evidence.tickets[ticket]
    if attribution.ensemble.row_use == NO_ROW:
        write_row(inputs, vertex, probabilities, now)
    kept.start, kept.layout, attribution.named[0] = evidence.used, attribution.layout, 0
    rival = rival_of(pick, probabilities, inputs.labels.counts)
    for side in range(1 + (rival != pick)):
        label, room = rival if side else pick, evidence.numbers[evidence.used :]
        walk_trees(attribution.ensemble, label, pick if side else -1)
        evidence.used += write_side(attribution, vertex, label, probabilities, MOST_TOPICS, room)
    kept.stop, kept.named = evidence.used, min(attribution.named[0], evidence.named.shape[1])
    for i in range(kept.named):
        feature = attribution.named[1 + i]
        evidence.named[ticket, i, 0], evidence.named[ticket, i, 1] = (
            feature,
            inputs.feature_index.codes[feature],
        )
