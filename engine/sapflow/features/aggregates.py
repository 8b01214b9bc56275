"""Reads a history as one vertex sees it. The families of aggregates choose among these figures.

Under a schema, a row sees the rows before it, as they stood at its own time. So later rows cannot change
its answer, until they get labels. Any other vertex sees all rows but itself, as they stand now.

Labels count at their rows' times, however late they came. A window of labels ends at the latest labelled
row, so that a delay does not empty it.
"""

from typing import Any

import numpy as np

from sapflow.compiled import Array, Struct, array, helper, integer, nested, real
from sapflow.events.times import DAY
from sapflow.features.columns import TRACKED_FEATURES
from sapflow.features.histories import (
    DEEPEST,
    LABELLED,
    ROWS,
    Histories,
    Stamp,
    add_between,
    count_before,
    latest_labels,
    nth,
    root_of,
)
from sapflow.features.source import Source

WEEK, MONTH = 7 * DAY, 30 * DAY
LATEST = 64  # labels
SHARES = "smoothed_share share_last_8 share_last_64 share_week"
_FADED = 32  # labels, after which one weighs next to nothing
_PROMPT = 8  # labels that may be well ahead of the others
_LAST = 1 << 62  # serial number


class Past(Struct):
    histories: Histories = nested(Histories)
    root: int = integer()
    time: float = real()  # at which its windows end
    rows: int = integer()  # that it sees
    own: int = integer()  # the rank of the row that it skips, or `rows` if it skips none
    labelled: int = integer()
    labelled_at: float = real()  # the time of the latest labelled row
    # Scratch:
    sums: Array = array(np.float64, 2)
    stack: Array = array(np.int64)
    labels: Array = array(np.int64)  # the latest, the newest first
    listed: int = integer()  # how many, once they have been needed

    def __init__(self, histories: Histories) -> None:
        self.histories, self.sums = histories, np.zeros((TRACKED_FEATURES, 3))
        self.stack, self.labels = np.zeros(DEEPEST), np.zeros(_FADED)


@helper
def look_back(past: Past, key: int, stamp: Stamp) -> None:
    """At the rows before this stamp."""
    histories = past.histories
    past.root, past.time = root_of(histories, key), stamp[0]
    past.rows = past.own = count_before(histories, past.root, stamp, ROWS)
    past.labelled = histories.counts[past.root, LABELLED]
    latest = past.labelled and nth(histories, past.root, past.labelled - 1, LABELLED, 0)
    past.labelled_at, past.listed = histories.nodes[latest].time, 0


@helper
def look_back_at_many(past: Past, key: int, stamp: Stamp) -> None:
    """For a history that unrelated rows share. Its windows of labels count back from where most have come.

    Or else one prompt verdict on a new row would be all that they held, and would move every score. That is
    where the labels would end if they had come in order, but at most `_PROMPT` labels before the latest.
    """
    look_back(past, key, stamp)
    histories, root = past.histories, past.root
    if past.labelled:
        in_order = histories.nodes[nth(histories, root, past.labelled - 1, ROWS, 0)].time
        if in_order < past.labelled_at:
            earliest = nth(histories, root, max(0, past.labelled - 1 - _PROMPT), LABELLED, 0)
            past.labelled_at = max(in_order, histories.nodes[earliest].time)


@helper
def look_around(past: Past, stamp: Stamp, now: float) -> None:
    """After `look_back`, at the later rows too."""
    has_own = count_before(past.histories, past.root, (stamp[0], stamp[1] + 1), ROWS) - past.own
    past.rows, past.time = past.histories.counts[past.root, ROWS] - has_own, now
    past.own = past.own if has_own else past.rows


@helper
def rows_in(past: Past, window: float) -> int:
    older = count_before(past.histories, past.root, (past.time - window, _LAST), ROWS)
    return max(0, past.rows - older + (older > past.own))


@helper
def row_at(past: Past, rank: int) -> int:
    return nth(past.histories, past.root, rank + (rank >= past.own), ROWS, 0)


@helper
def age_at(past: Past, rank: int) -> float:
    """Or NaN, if there is no row of that rank."""
    if not 0 <= rank < past.rows:
        return np.nan
    return max(0.0, past.time - past.histories.nodes[row_at(past, rank)].time)


@helper
def waiting(past: Past) -> int:
    """How many of the rows have no label."""
    if past.own < past.rows or not past.rows:
        return past.rows - (past.labelled if past.rows else 0)
    last = past.histories.nodes[row_at(past, past.rows - 1)]
    return past.rows - count_before(past.histories, past.root, (last.time, last.serial + 1), LABELLED)


@helper
def sum_latest(past: Past, count: int, but: int) -> None:
    """Add to `sums` the values of the latest so many rows, `but` for the very latest so many."""
    start, stop = past.rows - count, past.rows - but
    add_between(past.histories, past.root, start, min(stop, past.own), past.sums)
    add_between(past.histories, past.root, max(start, past.own) + 1, stop + 1, past.sums)


@helper
def count_of(past: Past, column: int) -> int:
    """How many rows have a class's label, or with LABELLED any."""
    return past.histories.counts[past.root, column]


@helper
def count_since(past: Past, column: int, time: float) -> int:
    """The same among the rows after this time."""
    return count_of(past, column) - count_before(past.histories, past.root, (time, _LAST), column)


@helper
def count_in_latest(past: Past, column: int, labels: int) -> int:
    """The same among the latest so many labels."""
    if labels >= past.labelled:
        return count_of(past, column)
    first = past.histories.nodes[nth(past.histories, past.root, past.labelled - labels, LABELLED, 0)]
    return count_of(past, column) - count_before(
        past.histories, past.root, (first.time, first.serial), column
    )


@helper
def share_since(past: Past, column: int, window: float) -> float:
    """Of the labels in a window that ends at the latest. There must be one."""
    start = past.labelled_at - window
    return count_since(past, column, start) / count_since(past, LABELLED, start)


@helper
def faded_share(past: Past, column: int, span: int) -> float:
    """Of the latest labels, each of which weighs 1 - 1 / `span` of the next. There must be one."""
    past.listed = past.listed or latest_labels(past.histories, past.root, past.stack, past.labels)
    weight, part, whole, kept = 1.0, 0.0, 0.0, 1 - 1 / span
    for i in range(past.listed):
        part, whole, weight = part + weight * (past.labels[i] == column), whole + weight, weight * kept
    return part / whole


@helper
def overall_rate(source: Source, tracked: int) -> float:
    """Of the tracked class at this place."""
    return source.labels.counts[source.tracked_classes[tracked]] / max(1, source.labels.labelled)


@helper
def write_shares(past: Past, column: int, rate: float, out: Any) -> None:
    """The columns in SHARES. The smoothed one counts one more label, at the overall `rate`."""
    out.smoothed_share = (count_of(past, column) + rate) / (past.labelled + 1)
    if past.labelled:
        write_latest_shares(past, column, out)


@helper
def write_latest_shares(past: Past, column: int, out: Any) -> None:
    out.share_last_8, out.share_week = faded_share(past, column, 8), share_since(past, column, WEEK)
    out.share_last_64 = count_in_latest(past, column, LATEST) / min(LATEST, past.labelled)


@helper
def last_run(past: Past, column: int) -> tuple[int, float, float, float]:
    """Of a class that has a label: its length, and the times of its first, its last, and the next or NaN."""
    histories, root, count = past.histories, past.root, count_of(past, column)
    last, earlier = histories.nodes[nth(histories, root, count - 1, column, 0)], 0
    others = count_before(histories, root, (last.time, last.serial), LABELLED) - (count - 1)
    if others:
        other = histories.nodes[nth(histories, root, others - 1, LABELLED, column)]
        earlier = count_before(histories, root, (other.time, other.serial), column)
    first = histories.nodes[nth(histories, root, earlier, column, 0)]
    if others + count == past.labelled:
        return count - earlier, first.time, last.time, np.nan
    ended = histories.nodes[nth(histories, root, others + count, LABELLED, 0)]
    return count - earlier, first.time, last.time, ended.time
