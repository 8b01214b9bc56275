"""Under a schema, the earlier rows that had two of this row's cells, and how many partners an entity has had.

A pair is two entities, or an entity and a category or date. Two entities of one type are also looked up the
other way round, as when a payee has paid the payer.
"""

from typing import Any

import numpy as np

from sapflow.compiled import Array, array, helper
from sapflow.events.times import DAY, HOUR
from sapflow.features import aggregates as read
from sapflow.features.aggregates import Past
from sapflow.features.columns import Block, Column, Selection, each
from sapflow.features.histories import FIRST_CLASS
from sapflow.features.row_index import group_key, is_row, partners_key
from sapflow.features.source import FamilyState, Source
from sapflow.features.words import WINDOWS, Facts, Legend, Reason, Topic, ago, counted, of_labels


def _pairs(selection: Selection) -> list[dict[str, Any]]:
    pairs = [{"role": role, "partner": partner, "field": field} for role, partner, field in selection.pairs]
    return pairs + [{"role": a, "partner": b, "others": 1} for a, b, _ in selection.same_type_pairs]


def _sides(selection: Selection) -> list[dict[str, Any]]:
    """Each entity of a pair, with the rest of it."""
    sides = (
        [{"role": role, "partner": partner, "field": field}, {"role": partner, "partner": role}][
            : 1 + (partner >= 0)
        ]
        for role, partner, field in selection.pairs
    )
    return [side for both in sides for side in both]


BLOCKS = {
    "pair": Block("rows rows_hour rows_day since_last waiting labelled", _pairs),
    "pair_shares": Block(read.SHARES, _pairs, each("label", "tracked_classes")),
    "partners": Block("distinct distinct_hour distinct_day", _sides),
}

QUOTED = {"pair": "rows since_last labelled smoothed_share share_last_64"}


class Pairs(FamilyState):
    groups: Array = array(np.int64)  # by place in the block: its group in the index

    def follow(self, old: Selection, new: Selection) -> None:
        places = [*range(len(new.pairs)), *map(new.pairs.index, new.same_type_pairs)]
        self.groups = 1 + len(new.categories) + np.array(places)


STATE = Pairs


@helper
def write(source: Source, vertex: int, now: float) -> None:
    index, out, groups = source.by_row, source.out, source.states.pairs.groups
    if not (source.of_rows and is_row(index, vertex)):
        return
    past, parts, side_place = source.states.overall.past, source.states.overall.parts, 0
    date, serial = index.rows[vertex].date, index.rows[vertex].serial
    for place, number in enumerate(groups):
        group, turned = index.groups[number], int(number != groups[0] + place)
        first, second = parts[group.parts[turned]], parts[group.parts[1 - turned]]
        if first and second:
            read.look_back(past, group_key(number, first, second), (date, serial))
            _write_pair(source, past, out.pair[place], out.pair_shares[place])
        for side in range(0 if turned else group.partners):
            if parts[group.parts[side]]:
                read.look_back(past, partners_key(number, side, parts[group.parts[side]]), (date, serial + 1))
                its = out.partners[side_place]
                its.distinct, its.distinct_hour = past.rows, read.rows_in(past, HOUR)
                its.distinct_day = read.rows_in(past, DAY)
            side_place += 1


@helper
def _write_pair(source: Source, past: Past, out: Any, shares: Array) -> None:
    out.rows, out.rows_hour, out.rows_day = past.rows, read.rows_in(past, HOUR), read.rows_in(past, DAY)
    out.since_last, out.waiting, out.labelled = (
        read.age_at(past, past.rows - 1),
        read.waiting(past),
        past.labelled,
    )
    for tracked in range(len(shares)):
        read.write_shares(past, FIRST_CLASS + tracked, read.overall_rate(source, tracked), shares[tracked])


def topic(column: Column) -> Topic:
    return column._replace(what="distinct" if column.what.startswith("distinct") else "pair", label=-1)


def subject(legend: Legend, topic: Topic) -> str:
    first, second = legend.members(topic)
    if topic.what == "distinct":
        return f"how many values of {second} the {first} has had"
    return f"the {first} with the {second}" + ", the other way round" * topic.others


def reason(facts: Facts, topic: Topic) -> Reason | None:
    entity, lead = facts.entity(topic.role), facts.lead(topic)
    title, window = facts.legend.members(topic)[1], WINDOWS.get(lead.rpartition("_")[2])
    if entity is None or not (figure := facts.read(topic, lead if topic.what == "distinct" else "rows")) >= 0:
        return None
    if topic.what == "distinct":
        when = f" in the last {window}" if window else ""
        return Reason(f"{entity}: it has had {counted(figure, 'value')} of {title}{when}", entity)
    partner = facts.entity(topic.partner) if topic.partner >= 0 else f"this {title}"
    if partner is None:
        return None
    fact = of_labels(facts, topic, "their") if "share" in lead else None
    if not figure:
        fact = f"they have no {facts.row}" if topic.others else f"this is their first {facts.row}"
    elif not fact:
        rows = counted(figure, f"earlier {facts.row}")
        fact = f"they have {rows}, the latest {ago(facts.read(topic, 'since_last'))}"
    return Reason(f"{entity} with {partner}{', the other way round' * topic.others}: {fact}", entity)
