"""The work that waits for a user's model, so that it is asked about a whole page of rows at once.

No input depends on the model's opinion. So the steps run on without it: each row that needs one is put by,
and its ticket stands in the mixer's inputs, wherever those are copied to. Whatever would calculate with them
is a job, with the figures of its moment. The jobs are done in their order once the opinions are in, and so
give what they would have given at once.
"""

from typing import Any

import numpy as np

from sapflow.compiled import Array, Struct, array, grown, helper, integer, nested, record_type
from sapflow.features.columns import MOST_CLASSES
from sapflow.feedback.feature_log import copy_vectors
from sapflow.graph.labels import Labels
from sapflow.models.ensemble import FIRST_TICKET, MIXED, lead_of

MIX, UPDATE, CONCLUDE, KEEP = range(4)
MOST_ROWS, _MOST_BYTES = 2048, 16 << 20
_JOB = record_type(kind="i8", position="i8", size="i8", basis="i8", truth="i8", weighs="i8")
_TICKET = record_type(sequence="i8", is_label="i8")
_TABLES = ("jobs", "figures", "counts", "picks", "mixes")


class Backlog(Struct):
    taken: int = integer()  # tickets
    tickets: Array = array(_TICKET)  # `sequence` is that of the answer in the feature log, or 0
    sources: Array = array(np.int64)  # by column of the model: its place in a row, or -1
    rows: Array = array(np.float64, 2)
    opinions: Array = array(np.float64, 2)  # by ticket, as the ensemble's
    count: int = integer()  # jobs
    jobs: Array = array(_JOB)
    figures: Array = array(np.float64, 3)  # [job, 0 or 1, class]
    counts: Array = array(np.int64, 2)  # of the classes
    picks: Array = array(np.int16, 2)
    mixes: Array = array(np.float64, 3)
    labels: Labels = nested(Labels)  # has the counts of the job that is being done

    def __init__(self) -> None:
        self.labels = Labels()

    def fit(self, labels: Labels, experts: int, jobs: int) -> None:
        """Make room for so many jobs at least. It must be empty."""
        classes, width = labels.classes, len(self.sources)
        rows = max(1, min(MOST_ROWS, _MOST_BYTES // (8 * width + 128 * classes)))
        jobs, places = jobs + 3 * rows, min(classes, MOST_CLASSES + 1)
        if self.rows.shape != (rows, width):
            self.tickets, self.rows = np.zeros(rows, _TICKET), np.zeros((rows, width))
            self.opinions = np.zeros((rows, MOST_CLASSES + 1))
        if len(self.jobs) < jobs or self.counts.shape[1] != classes:
            self.jobs, self.picks = grown(self.jobs, jobs), grown(self.picks, jobs, experts)
            self.figures, self.counts = (
                np.zeros((len(self.jobs), 2, classes)),
                np.zeros((len(self.jobs), classes)),
            )
            self.mixes = np.zeros((len(self.jobs), places, len(MIXED)))
        self.labels.classes, self.labels.counts = classes, np.zeros(classes)


@helper
def has_room(backlog: Backlog, labels: Labels, jobs: int) -> bool:
    fits = backlog.counts.shape[1] == labels.classes and backlog.rows.shape[1] == len(backlog.sources)
    return fits and backlog.taken < len(backlog.rows) and backlog.count + jobs <= len(backlog.jobs)


@helper
def take_ticket(backlog: Backlog, row: Array, sequence: int, is_label: bool) -> int:
    ticket, backlog.taken = backlog.taken, backlog.taken + 1
    backlog.tickets[ticket].sequence, backlog.tickets[ticket].is_label = sequence, is_label
    for i, place in enumerate(backlog.sources):
        backlog.rows[ticket, i] = row[place] if place >= 0 else np.nan
    return ticket


@helper
def add_job(backlog: Backlog, kind: int, labels: Labels, mix: Array, first: Array, second: Array) -> Any:
    """With the mixer's inputs, and two figures by class. Returns its record."""
    place, backlog.count = backlog.count, backlog.count + 1
    for label in range(labels.classes):
        backlog.counts[place, label] = labels.counts[label]
        backlog.figures[place, 0, label], backlog.figures[place, 1, label] = first[label], second[label]
    copy_vectors(mix, backlog.mixes[place], len(mix))
    backlog.jobs[place].kind, backlog.jobs[place].size = kind, len(mix)
    return backlog.jobs[place]


@helper
def redeem(backlog: Backlog, mixes: Array) -> None:
    """Put the opinions in the place of their tickets."""
    for entry in range(len(mixes)):
        for place in range(mixes.shape[1]):
            ticket = int(mixes[entry, place, 1] - FIRST_TICKET)
            if ticket >= 0:
                mixes[entry, place, 1] = lead_of(backlog.opinions[ticket, place], mixes[entry, place, 0])
