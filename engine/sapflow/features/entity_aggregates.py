"""Aggregates over the other rows of a row's entities, by role and by recency.

A row's time is that of its link. A vertex with several entities in one role has the aggregates of the latest.
"""

import math
from typing import Any

import numpy as np

from sapflow.compiled import Array, array, helper, nested
from sapflow.events.times import DAY, HOUR
from sapflow.features import aggregates as read
from sapflow.features.aggregates import MONTH, WEEK, Past
from sapflow.features.columns import Block, Column, Selection, each
from sapflow.features.histories import COUNT, FIRST_CLASS, LABELLED, SQUARES, SUM
from sapflow.features.role_index import history_key
from sapflow.features.roles import entry_of
from sapflow.features.source import FamilyState, Source
from sapflow.features.words import (
    WINDOWS,
    Facts,
    Legend,
    Reason,
    Topic,
    ago,
    counted,
    number,
    of_labels,
    were,
)
from sapflow.graph.feature_index import CODES
from sapflow.graph.features import clipped, value_of

_FLAT = 1e-6  # of a mean: a spread below this is rounding


def _groups(selection: Selection) -> list[dict[str, Any]]:
    """The rows of each role's entity in that role, and then those in its other roles."""
    shared = selection.shared_roles
    return [{"role": role, "others": n} for role in selection.roles for n in range(1 + (role in shared))]


BLOCKS = {
    "entity_codes": Block("code", lambda selection: each("role", "roles")(selection) * selection.of_rows),
    "activity": Block(
        "rows rows_hour rows_day rows_week rows_month since_last since_4th since_16th since_first waiting",
        _groups,
    ),
    "labelling": Block("labelled labelled_day labelled_week since_labelled", _groups),
    "past_labels": Block(
        "share smoothed_share share_last_2 share_last_8 share_last_64 share_hour share_day share_week "
        "share_month count_hour count_day since run last_run since_run since_end",
        _groups,
        each("label", "tracked_classes"),
    ),
    "past_values": Block(
        "sum_hour sum_day sum_week mean_day mean_week mean_month mean spread "
        "over_mean_month over_mean z_score change",
        _groups,
        each("feature", "tracked"),
    ),
}

QUOTED = {
    "rows": "rows since_first since_last",
    "labels": "rows run labelled smoothed_share share_last_64",
    "values": "rows mean mean_month over_mean over_mean_month",
}


class Groups(FamilyState):
    past: Past = nested(Past)
    groups: Array = array(np.int64, 2)  # a role's place, and whether it is of the other roles

    def __init__(self, source: Source) -> None:
        self.past = Past(source.by_role.histories)

    def follow(self, old: Selection, new: Selection) -> None:
        groups = [(new.roles.index(group["role"]), group["others"]) for group in _groups(new)]
        self.groups = np.reshape(groups, (-1, 2))


STATE = Groups


@helper
def write(source: Source, vertex: int, now: float) -> None:
    state, out, roles = source.states.entity_aggregates, source.out, source.roles
    past = state.past
    for place in range(len(state.groups)):
        role, others = state.groups[place, 0], state.groups[place, 1]
        entry = entry_of(roles, vertex, 1 << role)
        if not entry:
            continue
        entity, link = source.links.neighbours[entry].vertex, source.links.neighbours[entry].link
        stamp = roles.dates[link], roles.serials[link]
        read.look_back(past, history_key(entity, role, others), stamp)
        if source.of_rows:
            out.entity_codes[role].code = np.int64(source.links.name_hashes[entity]) % CODES
        else:
            read.look_around(past, stamp, now)
        counts = _write_activity(past, out.activity[place])
        _write_labelling(past, now, out.labelling[place])
        for tracked in range(len(source.tracked_classes)):
            _write_labels(source, past, tracked, now, out.past_labels[place, tracked])
        if past.rows and len(source.by_role.tracked):
            _write_means(past, counts, out.past_values[place])
            _write_contrasts(source, past, vertex, out.past_values[place])


@helper
def _write_activity(past: Past, out: Any) -> tuple[int, int, int, int]:
    """Returns how many rows each window has."""
    counts = (
        read.rows_in(past, HOUR),
        read.rows_in(past, DAY),
        read.rows_in(past, WEEK),
        read.rows_in(past, MONTH),
    )
    out.rows_hour, out.rows_day, out.rows_week, out.rows_month = counts
    out.rows, out.waiting = past.rows, read.waiting(past)
    out.since_last, out.since_4th = read.age_at(past, past.rows - 1), read.age_at(past, past.rows - 4)
    out.since_16th, out.since_first = read.age_at(past, past.rows - 16), read.age_at(past, 0)
    return counts


@helper
def _write_labelling(past: Past, now: float, out: Any) -> None:
    out.labelled = past.labelled
    out.labelled_day = read.count_since(past, LABELLED, past.labelled_at - DAY)
    out.labelled_week = read.count_since(past, LABELLED, past.labelled_at - WEEK)
    if past.labelled:
        out.since_labelled = max(0.0, now - past.labelled_at)


@helper
def _write_labels(source: Source, past: Past, tracked: int, now: float, out: Any) -> None:
    """A run seems ended by labels that were assumed too soon, which `since_end` gives away."""
    column = FIRST_CLASS + tracked
    read.write_shares(past, column, read.overall_rate(source, tracked), out)
    if not past.labelled:
        return
    out.share, out.run = read.count_of(past, column) / past.labelled, 0
    out.share_hour, out.share_day = read.share_since(past, column, HOUR), read.share_since(past, column, DAY)
    out.share_month = read.share_since(past, column, MONTH)
    out.share_last_2 = read.faded_share(past, column, 2)
    out.count_hour = read.count_since(past, column, now - HOUR)
    out.count_day = read.count_since(past, column, now - DAY)
    if read.count_of(past, column):
        out.last_run, first, last, ended = read.last_run(past, column)
        out.run, out.since_end = out.last_run * np.isnan(ended), now - ended
        out.since, out.since_run = max(0.0, now - last), max(0.0, now - first)


@helper
def _write_means(past: Past, counts: tuple[int, int, int, int], out: Array) -> None:
    """The sums grow window by window, and are left as those of all the rows."""
    sums, summed = past.sums, 0
    for feature in range(len(out)):
        sums[feature, COUNT] = sums[feature, SUM] = sums[feature, SQUARES] = 0.0
    for window in range(5):
        count = counts[window] if window < 4 else past.rows
        read.sum_latest(past, count, summed)
        summed = count
        for feature in range(len(out)):
            its, total = out[feature], clipped(sums[feature, SUM])
            mean = sums[feature, SUM] / sums[feature, COUNT] if sums[feature, COUNT] else np.nan
            if window == 0:
                its.sum_hour = total
            elif window == 1:
                its.sum_day, its.mean_day = total, mean
            elif window == 2:
                its.sum_week, its.mean_week = total, mean
            elif window == 3:
                its.mean_month = mean
            else:
                its["mean"] = mean


@helper
def _write_contrasts(source: Source, past: Past, vertex: int, out: Array) -> None:
    """Of the vertex's own values with the entity's."""
    last = past.histories.values[read.row_at(past, past.rows - 1)]
    for place, feature in enumerate(source.by_role.tracked):
        its, sums, own = out[place], past.sums[place], value_of(source.features, vertex, feature)
        if not sums[COUNT]:
            continue
        mean = sums[SUM] / sums[COUNT]
        spread = math.sqrt(max(0.0, sums[SQUARES] / sums[COUNT] - mean * mean))
        if sums[COUNT] > 1:
            its.spread = spread if spread > _FLAT * abs(mean) else 0.0
        its.change, its.z_score = own - last[place], _ratio(own - mean, its.spread)
        its.over_mean, its.over_mean_month = _ratio(own, mean), _ratio(own, its.mean_month)


@helper
def _ratio(part: float, whole: float) -> float:
    return clipped(part / whole) if whole and not np.isnan(part + whole) else np.nan


def topic(column: Column) -> Topic:
    return column._replace(
        what="values" if column.feature >= 0 else "labels" if column.label >= 0 else "rows", label=-1
    )


def subject(legend: Legend, topic: Topic) -> str:
    entity, where = f"the {legend.roles[topic.role]}", " in other roles" * topic.others
    if topic.what == "values":
        return f"{legend.feature(topic.feature)} beside {entity}'s usual{where}"
    return f"{entity}'s {'past labels' if topic.what == 'labels' else 'activity'}{where}"


def reason(facts: Facts, topic: Topic) -> Reason | None:
    words = {"values": _of_values, "labels": _of_labels, "rows": _of_rows}[topic.what]
    entity, where = facts.entity(topic.role), " in other roles" * topic.others
    if entity is None:
        return None
    if facts.lead(topic) == "code":
        return Reason(f"its {facts.legend.roles[topic.role]} is {entity}", entity)
    if not facts.read(topic, "rows", feature=-1):
        return Reason(f"{entity}: it has no {facts.other} {facts.row}{where}", entity)
    return Reason(text, entity) if (text := words(facts, topic, str(entity), where)) else None


def _of_values(facts: Facts, topic: Topic, entity: str, where: str) -> str | None:
    title, lead = facts.legend.feature(topic.feature), facts.lead(topic)
    kind, _, window = lead.partition("_")
    if kind in ("sum", "mean") and window and not math.isnan(figure := facts.read(topic, lead)):
        figure_name = "total" if kind == "sum" else kind
        return f"{entity}: its {figure_name} {title}{where} in the last {WINDOWS[window]} is {number(figure)}"
    month = "_month" * (
        lead == "over_mean_month" and facts.read(topic, lead) != facts.read(topic, "over_mean")
    )
    mean, ratio = facts.read(topic, f"mean{month}"), facts.read(topic, f"over_mean{month}")
    if math.isnan(ratio):
        return None if math.isnan(mean) else f"{entity}: its mean {title}{where} is {number(mean)}"
    when = f" in the last {WINDOWS['month']}" if month else ""
    own = float(facts.case.cells[title])
    return f"{title} {number(own)} is {ratio:.2g} times {entity}'s mean{where}{when}"


def _of_rows(facts: Facts, topic: Topic, entity: str, where: str) -> str:
    rows, lead = facts.read(topic, "rows"), facts.lead(topic)
    if lead.startswith("rows_"):
        recent = counted(facts.read(topic, lead), f"{facts.other} {facts.row}")
        return f"{entity}: it has {recent}{where} in the last {WINDOWS[lead.removeprefix('rows_')]}"
    text = f"{entity}: it has {counted(rows, f'{facts.other} {facts.row}')}{where}"
    if lead == "waiting":
        return f"{text}, {facts.read(topic, lead):,.0f} of them without a label"
    which, column = ("first", lead) if lead == "since_first" else ("latest", "since_last")
    age = facts.read(topic, column)
    return text + f", the {which} {ago(age)}" * (age > 0)


def _of_labels(facts: Facts, topic: Topic, entity: str, where: str) -> str | None:
    if (run := facts.read(topic, "run", label=facts.label)) > 0:
        latest = counted(run, f"labelled {facts.row}").removeprefix("1 ")
        return f"{entity}: its last {latest}{where} {were(run)} {facts.label_name}"
    text = of_labels(facts, topic, where=where)
    return text and f"{entity}: {text}"
