"""Under a schema, the whole table just now: how fast its rows come, and how the latest turned out."""

import numpy as np

from sapflow.compiled import Array, array, helper, nested
from sapflow.events.times import DAY, HOUR
from sapflow.features import aggregates as read
from sapflow.features.aggregates import LATEST, Past
from sapflow.features.columns import Block, Column, Selection, each, under_schema
from sapflow.features.histories import FIRST_CLASS
from sapflow.features.row_index import WHOLE, group_key, is_row, read_parts
from sapflow.features.source import FamilyState, Source
from sapflow.features.words import WINDOWS, Facts, Legend, Reason, Topic, counted, were

BLOCKS = {
    "overall_pace": Block("all.rows_hour all.rows_day", under_schema),
    "overall_shares": Block(
        "all.share_last_8 all.share_last_64 all.share_hour all.share_day all.share_week",
        under_schema,
        each("label", "tracked_classes"),
    ),
}

QUOTED = {"labels": "all.share_last_64"}


class RowReader(FamilyState):
    """The later families read the row's `parts` too, and use `past`."""

    past: Past = nested(Past)
    parts: Array = array(np.int64)

    def __init__(self, source: Source) -> None:
        self.past = Past(source.by_row.histories)

    def follow(self, old: Selection, new: Selection) -> None:
        self.parts = np.zeros(1 + len(new.roles) + len(new.categories) + len(new.dates))


STATE = RowReader


@helper
def write(source: Source, vertex: int, now: float) -> None:
    index, state = source.by_row, source.states.overall
    if not (source.of_rows and is_row(index, vertex)):
        return
    past, pace = state.past, source.out.overall_pace[0]
    read_parts(index, vertex, state.parts)
    read.look_back_at_many(past, group_key(WHOLE, 1, 1), (index.rows[vertex].date, index.rows[vertex].serial))
    pace.rows_hour, pace.rows_day = read.rows_in(past, HOUR), read.rows_in(past, DAY)
    for tracked in range(len(source.tracked_classes) * (past.labelled > 0)):
        out, column = source.out.overall_shares[0, tracked], FIRST_CLASS + tracked
        read.write_latest_shares(past, column, out)
        out.share_hour, out.share_day = (
            read.share_since(past, column, HOUR),
            read.share_since(past, column, DAY),
        )


def topic(column: Column) -> Topic:
    return Topic(column.family, "labels" if column.label >= 0 else "rows")


def subject(legend: Legend, topic: Topic) -> str:
    return "the latest labels of all rows" if topic.what == "labels" else "the pace of all rows"


def reason(facts: Facts, topic: Topic) -> Reason | None:
    if topic.what == "rows":
        earlier, window = facts.read(topic, facts.lead(topic)), WINDOWS[facts.lead(topic).rpartition("_")[2]]
        return Reason(f"in all, {counted(earlier, f'other {facts.row}')} came in the last {window}")
    share, latest = facts.share(topic, "all.share_last_64"), min(LATEST, facts.labelled)
    if not share >= 0:
        return None
    count = round(share * latest)
    rows = counted(latest, f"labelled {facts.row}")
    fact = f"{count} of the table's last {rows} {were(count)} {facts.label_name}"
    return Reason(text) if (text := facts.backed_by(share, fact)) else None
