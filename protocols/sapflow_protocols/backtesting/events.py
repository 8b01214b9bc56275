"""The events that a service would have been sent: the schema, each row, and each label as it came."""

import functools
import math
from collections import deque
from collections.abc import Iterator
from itertools import repeat
from typing import Any

import numpy as np

from sapflow.compiled import Array
from sapflow.events import Describe, Event, Row, SetSchema, Tick, Update
from sapflow.events.cells import read_key
from sapflow.events.records import row_name
from sapflow.events.schema import Schema
from sapflow.events.times import DAY, seconds_of, text_of_time
from sapflow.events.values import text_of
from sapflow_protocols.backtesting.checks import Truth
from sapflow_protocols.backtesting.delay_queue import DelayQueue
from sapflow_protocols.backtesting.plan import Plan, Progress
from sapflow_protocols.backtesting.reading.columns import ENTITY, FEATURE, ID, TIME, VALUE, Column
from sapflow_protocols.backtesting.reading.joins import Join, latest, news_key
from sapflow_protocols.backtesting.reading.rows import Rows
from sapflow_protocols.backtesting.spool import Part, is_filled, joined, selected


def schema_of(rows: Rows, plan: Plan, truth: Truth) -> Schema:
    """It names the cells that were read as missing, so that production reads them so too."""
    labels = [*rows.labels, *plan.assumed]
    made = definition_of(rows.table.columns) | {
        "labels": sorted(labels, key=text_of),
        "positive": truth.positive,
    }
    definition = plan.schema.to_dict() if plan.schema else made
    definition |= {"value": rows.table.with_use(VALUE)[0].name} if plan.value else {}
    definition |= {"noun": plan.noun} if plan.noun else {}
    return Schema(
        definition | {"missing": sorted(plan.missing.union(*(c.markers for c in rows.table.columns)))}
    )


def definition_of(columns: list[Column]) -> dict[str, Any]:
    definition: dict[str, Any] = {column.use: column.name for column in columns if column.use in (ID, TIME)}
    for column in columns:
        if column.use == FEATURE:
            definition.setdefault(str(column.kind), []).append(column.name)
    return definition | {"entities": {column.name: column.kind for column in columns if column.use == ENTITY}}


def events_of(rows: Rows, plan: Plan, truth: Truth, progress: Progress | None = None) -> Iterator[Event]:
    yield SetSchema(schema=schema_of(rows, plan, truth).to_dict())
    for _, events in batches_of(rows, plan, progress):
        yield from events
    yield from last_attributes(rows)


def last_attributes(rows: Rows) -> Iterator[Event]:
    """The rows bring only the attributes that they see. A live service needs those of every entity."""
    for join in rows.joins:
        for part in latest(join, rows.last):
            yield from _descriptions(join, part[ID], join.sheet.with_use(FEATURE), part)


def batches_of(rows: Rows, plan: Plan, progress: Progress | None) -> Iterator[tuple[Part, list[Event]]]:
    """Each row comes at its time, and its label if that comes in time. A tick ends each long gap.

    A label comes after all the rows of its instant, since nothing says that they could have seen it.
    """
    queue, left, before = DelayQueue(), len(rows.parts), rows.first
    earlier, reached = iter(rows.earlier or ()), -math.inf

    @functools.cache
    def last_believed() -> float:
        """A tick would make a stray date certain. It takes a pass over the table, which few tables need."""
        return plan.options.pace.last_believed(
            np.concatenate(deque((p["time"] for p in rows.parts), maxlen=2))
        )

    for part in rows.parts:
        left -= len(part["time"])
        coming, end = [{"due": part["known"], "id": part["id"], "label": part["label"]}], part["time"][-1]
        while reached <= end and (more := next(earlier, None)):
            coming.insert(-1, more)
            reached = more["due"][-1]
        due = queue.exchange(
            selected(both := joined(coming), both["due"] <= rows.last), end if left else math.inf
        )
        events: list[Event] = [Row(values=values) for values in _values(rows, part)]
        events += [
            Update(vertex=row_name(key), label=rows.labels[label], time=time)
            for key, label, time in zip(
                due["id"].tolist(), due["label"].tolist(), due["due"].tolist(), strict=True
            )
        ]
        times = np.concatenate([part["time"], due["due"]])
        for join in rows.joins:
            for entity, seen in join.seen:
                news = selected(part, part[news_key(entity)])
                events[:0] = _descriptions(join, news[entity.key], seen, news)
                times = np.concatenate([news["time"], times])
        order = np.argsort(times, kind="stable")
        events, times = [events[place] for place in order.tolist()], times[order]
        for place in np.flatnonzero(np.diff(times, prepend=before) > seconds_of(plan.options.longest_leap))[
            ::-1
        ]:
            if times[place] <= last_believed():
                events.insert(place, Tick(time=times[place]))
        yield part, events
        before = times[-1]
        if progress:
            progress(len(rows.parts) - left, len(rows.parts))


def _values(rows: Rows, part: Part) -> Iterator[dict[str, object]]:
    columns = [column for use in (ID, TIME, ENTITY, FEATURE, VALUE) for column in rows.table.with_use(use)]
    names, cells = [column.name for column in columns], [_cells(part[column.key]) for column in columns]
    for place, column in enumerate(columns):
        if (column.use, column.kind) == (FEATURE, "dates"):
            texts = {cell: text_of_time(cell) for cell in {*cells[place]} - {None}}
            cells[place] = [*map(texts.get, cells[place])]
    return map(dict, map(zip, repeat(names), zip(*cells, strict=True)))


def _descriptions(join: Join, keys: Array, columns: list[Column], part: Part) -> list[Event]:
    """An entity's features are numbers and categories, so a date is its days since 1970."""
    names = [column.name for column in join.sheet.with_use(FEATURE)]
    cells = [_cells(part[c.key] / DAY if c.kind == "dates" else part[c.key]) for c in columns]
    times = part["time"].tolist() if "time" in part else [None] * len(keys)
    return [
        Describe(
            vertex=f"{join.type}:{read_key(key)}", features=dict(zip(names, row, strict=True)), time=time
        )
        for key, time, *row in zip(keys, times, *cells, strict=True)
    ]


def _cells(values: Array) -> list[Any]:
    return np.where(is_filled(values), values, None).tolist()  # type: ignore[call-overload]
