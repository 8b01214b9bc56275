"""Aggregates over the other rows of a row's entities, by role and by recency.

A row's time is that of its link, and a label counts at its row's time, however late it came. A vertex with
several entities in one role has the aggregates of the latest.
"""

import math
from typing import Any

import numpy as np

from sapflow.compiled import Array, array, helper, integer, prefetch, record_type
from sapflow.events.times import DAY, HOUR
from sapflow.features.columns import Block, Column, Selection, each, feature_title, role_title
from sapflow.features.roles import ANY_ROLE, entity_of, roles_of
from sapflow.features.source import AHEAD, FamilyState, Source, clipped
from sapflow.features.words import Facts, Reason, Topic, ago, counted, number
from sapflow.graph.graph import Graph
from sapflow.graph.links import entries

LATEST, THEN = 128, 16
"""An entity's latest rows are all read. Beyond them the stride doubles after every so many."""
_HALF_LIVES = HOUR**-3, DAY**-3, (7 * DAY) ** -3, (30 * DAY) ** -3
_HOUR, _DAY, _WEEK, _MONTH = range(4)
_GROUP = record_type(bit="i8", others="i8")


def _groups(selection: Selection) -> list[dict[str, Any]]:
    """The rows of each role's entity in that role, and then those in its other roles."""
    shared = selection.shared_roles
    return [{"role": role, "others": n} for role in selection.roles for n in range(1 + (role in shared))]


BLOCKS = {
    "activity": Block("rows rows_hour rows_day rows_week rows_month since_last since_first", _groups),
    "labelling": Block("labelled labelled_week since_labelled", _groups),
    "past_labels": Block(
        "share share_last_2 share_last_8 share_day share_week share_month since run since_run",
        _groups,
        each("label", "tracked_classes"),
    ),
    "past_values": Block(
        "mean_day mean_week mean_month over_mean_month over_mean", _groups, each("feature", "tracked")
    ),
}


class Past(FamilyState):
    """The first `count` rows of the group that is being read, the newest first."""

    groups: Array = array(_GROUP)
    count: int = integer()
    vertices: Array = array(np.int64)
    ages: Array = array(np.float64)
    weights: Array = array(np.float64)  # how many rows each stands for
    faded: Array = array(np.float64, 2)  # those weights, by half-life
    values: Array = array(np.float64)
    labels: Array = array(np.int64)

    def __init__(self) -> None:
        most = LATEST + 32 * THEN
        self.vertices, self.labels = np.zeros((2, most), np.int64)
        self.ages, self.weights, self.values = np.zeros((3, most))
        self.faded = np.zeros((len(_HALF_LIVES), most))

    def follow(self, old: Selection, new: Selection) -> None:
        groups = [(1 << new.roles.index(group["role"]), group["others"]) for group in _groups(new)]
        self.groups = np.array(groups, _GROUP)


STATE = Past


@helper
def write(source: Source, vertex: int, now: float) -> None:
    past, out, entity, passed = source.states.entity_aggregates, source.out, 0, 0
    for place in range(len(past.groups)):
        group = past.groups[place]
        if not group.others:
            entity, passed = entity_of(source.roles, vertex, group.bit), ANY_ROLE
        if not entity:
            continue
        wanted, past.count = ANY_ROLE - group.bit if group.others else group.bit, 0
        if wanted & passed:
            passed = _read_rows(source, entity, vertex, wanted, now)
        _write_activity(past, out.activity[place])
        if past.count:
            for feature in range(source.tracked):
                _write_values(source, vertex, feature, out.past_values[place, feature])
        _keep_labelled(source, out.labelling[place])
        if past.count:
            for label in range(len(source.tracked_classes)):
                _write_labels(past, source.tracked_classes[label], out.past_labels[place, label])


@helper
def _read_rows(source: Source, entity: int, without: int, wanted: int, now: float) -> int:
    """Read the entity's rows in the `wanted` roles. Returns all the roles that the search passed."""
    neighbours, around = source.links.neighbours, entries(source.links, entity)
    masks, dates, past = source.roles.masks, source.roles.dates, source.states.entity_aggregates
    vertices, ages, weights = past.vertices, past.ages, past.weights
    entry, stride, left, count, passed = around.stop - 1, 1, LATEST, 0, 0
    while entry >= around.start:
        other, link = neighbours[entry].vertex, neighbours[entry].link
        later = np.uint32(neighbours[max(around.start, entry - AHEAD * stride)].link)
        prefetch(masks[later:])
        prefetch(dates[later:])
        theirs = roles_of(masks[link], other, entity)
        passed |= theirs
        if other != without and theirs & wanted:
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
    past.count = count
    return passed


@helper
def _fade(past: Past, newest: float, shortest: int) -> None:
    """By the rows' ages beyond the `newest`, for each half-life from the `shortest` on."""
    ages, weights = past.ages, past.weights
    for span in range(shortest, len(_HALF_LIVES)):
        faded, scale = past.faded[span], _HALF_LIVES[span]
        for i in range(past.count):
            age = ages[i] - newest
            faded[i] = weights[i] / (1 + scale * age * age * age)


@helper
def _write_activity(past: Past, out: Any) -> None:
    _fade(past, 0.0, _HOUR)
    faded = past.faded
    rows = hour = day = week = month = 0.0
    for i in range(past.count):
        rows, hour, day = rows + past.weights[i], hour + faded[_HOUR, i], day + faded[_DAY, i]
        week, month = week + faded[_WEEK, i], month + faded[_MONTH, i]
    out.rows, out.rows_hour, out.rows_day, out.rows_week, out.rows_month = rows, hour, day, week, month
    if past.count:
        out.since_last, out.since_first = past.ages[0], past.ages[past.count - 1]


@helper
def _read_values(source: Source, count: int, place: int) -> None:
    """So many rows' values of a tracked feature, or NaN."""
    features, places, past = source.features, source.feature_places, source.states.entity_aggregates
    starts, lengths, columns, values = features.starts, features.lengths, features.columns, features.values
    vertices, found = past.vertices, past.values
    for i in range(count):
        vertex, found[i] = np.uint32(vertices[i]), np.nan
        start = np.uint64(starts[vertex])
        for cell in range(start, start + np.uint64(lengths[vertex])):
            if places[np.uint32(columns[cell])].tracked == place:
                found[i] = clipped(values[cell])
                break


@helper
def _write_values(source: Source, vertex: int, place: int, out: Any) -> None:
    past = source.states.entity_aggregates
    faded, past.vertices[past.count] = past.faded, vertex
    _read_values(source, past.count + 1, place)
    day = week = month = ever = days = weeks = months = always = 0.0
    for i in range(past.count):
        value = past.values[i]
        if not np.isnan(value):
            day, days = day + faded[_DAY, i] * value, days + faded[_DAY, i]
            week, weeks = week + faded[_WEEK, i] * value, weeks + faded[_WEEK, i]
            month, months = month + faded[_MONTH, i] * value, months + faded[_MONTH, i]
            ever, always = ever + past.weights[i] * value, always + past.weights[i]
    if days:
        out.mean_day, out.mean_week, out.mean_month = day / days, week / weeks, month / months
    own = past.values[past.count]
    if not np.isnan(own):
        out.over_mean_month = clipped(own * months / month) if month else np.nan
        out.over_mean = clipped(own * always / ever) if ever else np.nan


@helper
def _keep_labelled(source: Source, out: Any) -> None:
    """Keep only the rows that have a label, faded from the latest of them back."""
    past, classes_of, kept = source.states.entity_aggregates, source.labels.of, 0
    vertices, labels, ages, weights = past.vertices, past.labels, past.ages, past.weights
    for i in range(past.count):
        label = classes_of[np.uint32(vertices[i])]
        if label >= 0:
            labels[kept], ages[kept], weights[kept] = label, ages[i], weights[i]
            kept += 1
    past.count = kept
    _fade(past, ages[0], _DAY)
    labelled = lately = 0.0
    for i in range(kept):
        labelled, lately = labelled + weights[i], lately + past.faded[_WEEK, i]
    out.labelled, out.labelled_week, out.since_labelled = labelled, lately, ages[0] if kept else np.nan


@helper
def _write_labels(past: Past, label: int, out: Any) -> None:
    """`since_run` is of the class's last run, ended or not."""
    labels, weights, faded, count = past.labels, past.weights, past.faded, past.count
    parts = wholes = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    fast = slow = 1.0
    for i in range(count):
        each = (
            weights[i],
            weights[i] * fast,
            weights[i] * slow,
            faded[_DAY, i],
            faded[_WEEK, i],
            faded[_MONTH, i],
        )
        wholes, fast, slow = _sum(wholes, each), fast * 0.5, slow * 0.875
        if labels[i] == label:
            parts = _sum(parts, each)
    out.share, out.share_last_2, out.share_last_8, out.share_day, out.share_week, out.share_month = _ratios(
        parts, wholes
    )
    first = 0
    while first < count and labels[first] != label:
        first += 1
    last, run = first, 0.0
    while last < count and labels[last] == label:
        last, run = last + 1, run + weights[last]
    out.run = 0.0 if first else run
    if first < count:
        out.since, out.since_run = past.ages[first], past.ages[last - 1]


@helper
def _sum(a: Any, b: Any) -> Any:
    """Of six numbers each. A tuple stays in registers."""
    return a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3], a[4] + b[4], a[5] + b[5]


@helper
def _ratios(a: Any, b: Any) -> Any:
    return a[0] / b[0], a[1] / b[1], a[2] / b[2], a[3] / b[3], a[4] / b[4], a[5] / b[5]


def topic(column: Column) -> Topic:
    return column._replace(
        what="values" if column.feature >= 0 else "labels" if column.label >= 0 else "rows", label=-1
    )


def subject(graph: Graph, topic: Topic) -> str:
    entity, where = f"the {role_title(graph, topic.role)}", " in other roles" * topic.others
    if topic.what == "values":
        return f"{feature_title(graph, topic.feature)} beside {entity}'s usual{where}"
    return f"{entity}'s {'past labels' if topic.what == 'labels' else 'activity'}{where}"


def reason(facts: Facts, topic: Topic) -> Reason | None:
    entity, words = facts.entity(topic.role), _of_values if topic.what == "values" else _of_rows
    text = entity and words(facts, topic, facts.graph.names.texts[entity], " in other roles" * topic.others)
    return Reason(text, entity) if text else None


def _of_values(facts: Facts, topic: Topic, entity: str, where: str) -> str | None:
    title = feature_title(facts.graph, topic.feature)
    mean, ratio = facts.read(topic, "mean_month"), facts.read(topic, "over_mean_month")
    if math.isnan(ratio):
        return None if math.isnan(mean) else f"{entity}: its mean {title}{where} is {number(mean)}"
    own = dict(zip(*facts.graph.features.get(facts.vertex), strict=True))[topic.feature]
    return f"{title} {number(own)} is {ratio:.2g} times {entity}'s mean{where}"


def _of_rows(facts: Facts, topic: Topic, entity: str, where: str) -> str | None:
    if not (rows := facts.read(topic, "rows")):
        return f"{entity}: it has no other row{where}"
    if topic.what == "rows":
        last = facts.read(topic, "since_last")
        return f"{entity}: it has {counted(rows, 'other row')}{where}" + f", the last {ago(last)}" * (
            last > 0
        )
    if not (labelled := facts.read(topic, "labelled")):
        return f"{entity}: none of its rows{where} has a label"
    share, run = (facts.read(topic, what, label=facts.label) for what in ("share", "run"))
    if run > 0:
        latest = f"{run:,.0f} labelled rows{where} were" if run > 1 else f"labelled row{where} was"
        return f"{entity}: its last {latest} {facts.label_name}"
    if math.isnan(share):
        return None
    count, whole = round(share * labelled), counted(labelled, "labelled row")
    return f"{entity}: {count:,} of its {whole}{where} {'was' if count == 1 else 'were'} {facts.label_name}"
