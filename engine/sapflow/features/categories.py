"""Under a schema, each category's value, and how the rows that had that value turned out.

A value's count of all rows is no input. It only grows, so the trees would take it for the date.
"""

from sapflow.compiled import helper
from sapflow.events.times import DAY
from sapflow.features import aggregates as read
from sapflow.features.columns import Block, Column, each
from sapflow.features.histories import FIRST_CLASS
from sapflow.features.row_index import group_key, is_row
from sapflow.features.source import Source
from sapflow.features.words import Facts, Legend, Reason, Topic, ago, counted, of_labels

_CATEGORIES = each("field", "categories")
BLOCKS = {
    "category": Block("code rows_day since_last", _CATEGORIES),
    "category_shares": Block(read.SHARES, _CATEGORIES, each("label", "tracked_classes")),
    "category_counts": Block("labelled", _CATEGORIES, is_input=False),
}
QUOTED = {"value": "labelled smoothed_share share_last_64"}


@helper
def write(source: Source, vertex: int, now: float) -> None:
    index, out, state = source.by_row, source.out, source.states.overall
    if not (source.of_rows and is_row(index, vertex)):
        return
    past, stamp = state.past, (index.rows[vertex].date, index.rows[vertex].serial)
    for place in range(len(out.category)):
        part, its = state.parts[1 + index.entities + place], out.category[place]
        if not part:
            continue
        read.look_back_at_many(past, group_key(1 + place, part, 1), stamp)
        its.code, its.rows_day = source.feature_index.codes[part - 1], read.rows_in(past, DAY)
        its.since_last, out.category_counts[place].labelled = read.age_at(past, past.rows - 1), past.labelled
        for tracked in range(len(source.tracked_classes)):
            rate = read.overall_rate(source, tracked)
            read.write_shares(past, FIRST_CLASS + tracked, rate, out.category_shares[place, tracked])


def topic(column: Column) -> Topic:
    return column._replace(what="value", label=-1)


def subject(legend: Legend, topic: Topic) -> str:
    return legend.fields[topic.field]


def reason(facts: Facts, topic: Topic) -> Reason:
    title = subject(facts.legend, topic)
    if (value := facts.case.cells.get(title)) is None:
        return Reason(f"it has no {title}", feature=title)
    fact: str | None
    if (lead := facts.lead(topic)) == "rows_day":
        fact = f"it has {counted(facts.read(topic, lead), f'earlier {facts.row}')} in the last day"
    elif lead == "since_last":
        age = facts.read(topic, lead)
        fact = f"it was last seen {ago(age)}" if age >= 0 else "it is new"
    else:
        fact = of_labels(facts, topic)
    name = f"{title}={value}"
    return Reason(f"{name}: {fact}" if fact else f"it has {name}", feature=name)
