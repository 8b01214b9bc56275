"""A table's rows, checked and in time order, with their labels and their entities' attributes."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sapflow.events.errors import brief, briefs
from sapflow.events.times import DAY, text_of_time
from sapflow.events.values import Label
from sapflow_protocols.backtesting.plan import Plan, Progress
from sapflow_protocols.backtesting.reading.columns import (
    ENTITY,
    FEATURE,
    ID,
    LABEL,
    LABEL_TIME,
    SINCE,
    TIME,
    Column,
    columns_of,
)
from sapflow_protocols.backtesting.reading.joins import Join, read_join, with_attributes
from sapflow_protocols.backtesting.reading.labels import (
    YEAR_1973,
    Labels,
    label_times,
    read_label_file,
    with_labels,
)
from sapflow_protocols.backtesting.reading.sheets import Sheet, require_rows
from sapflow_protocols.backtesting.spool import Spool, query
from sapflow_protocols.errors import InputError
from sapflow_protocols.formats.reading import Reading, Report
from sapflow_protocols.formats.tables.times import SPREADSHEET_EPOCH

LEAST_SPAN = 7 * DAY


@dataclass
class Rows:
    """A part is as a `Sheet`'s. Its `label` is a position in `labels`, and comes at the time `known`.

    `earlier` has the labels that a later one replaced, with their `id` and the time when they are `due`.
    """

    table: Sheet
    label_file: Sheet | None = None
    joins: list[Join] = field(default_factory=list)
    parts: Spool = field(default_factory=Spool)
    earlier: Spool | None = None
    labels: list[Label] = field(default_factory=list)
    first: float = math.inf
    last: float = -math.inf

    @property
    def sheets(self) -> list[Sheet]:
        return [self.table, *filter(None, [self.label_file]), *(join.sheet for join in self.joins)]

    @property
    def report(self) -> Report:
        return self.table.report

    @property
    def time(self) -> Column:
        return self.table.with_use(TIME)[0]

    @property
    def entities(self) -> list[Column]:
        return self.table.with_use(ENTITY)

    @property
    def features(self) -> list[Column]:
        """With the attributes, as the rows see them."""
        return self.table.with_use(FEATURE) + [
            c for join in self.joins for _, seen in join.seen for c in seen
        ]

    def title(self, use: str) -> str:
        """That of the labels' column, or of their times'."""
        return next((column.name for column in (self.label_file or self.table).with_use(use)), use)


def rows_of(source: Any, plan: Plan, reading: Reading, progress: Progress | None = None) -> Rows:
    """From a frame or a file."""
    if reading.has_header("table") is None and not all(title.isdecimal() for title in plan.titles):
        reading = replace(reading, header="yes")
    table = Sheet(
        source,
        lambda head: columns_of(head, plan),
        plan,
        replace(reading, titles=plan.titles),
        progress,
    )
    rows, (ids,) = Rows(table), table.with_use(ID)
    parts, reading = _without_repeats(table) if ids.places else table.parts, replace(reading, sheet=None)
    if plan.label_file is not None:
        if not ids.places:
            raise InputError(
                f"--label-file goes by the rows' ids, and the table has no column {brief(ids.name)}"
            )
        rows.label_file = read_label_file(plan, ids.name, reading)
        parts, rows.earlier = with_labels(parts, rows.label_file, plan)
    rows.joins = [read_join(given, rows.entities, plan, reading) for given in plan.joins]
    if rows.joins:
        _check_joins(rows, plan)
    if not _add_in_order(rows, parts, plan):
        rows.parts = query("from parts order by time, number", parts=rows.parts)
    _check_counts(rows, reading)
    for join in rows.joins:
        rows.parts = with_attributes(rows.parts, join, plan)
    return rows


def _without_repeats(sheet: Sheet) -> Spool:
    """A second row of one name would be answered with the first one's label."""
    if not len(query("select id from parts group by id having count(*) > 1 limit 1", parts=sheet.parts)):
        return sheet.parts
    marked = query("select *, min(line) over (partition by id) as first from parts", parts=sheet.parts)
    for part in query("select id, line, first from marked where line > first", marked=marked):
        for name, line, first in zip(*part.values(), strict=True):
            sheet.report.reject(line, f"the id {brief(name)} is also on line {first}")
    return query("select * exclude first from marked where line = first order by line", marked=marked)


def _check_counts(rows: Rows, reading: Reading) -> None:
    """Small numbers are seconds only if they span a week or more, as no steps and no short dates do."""
    remedy = "say what they count, as in --time-unit 1h, or how they spell dates, as in --time-format %y%m%d"
    if rows.time.holds_counts and not reading.step and rows.last < YEAR_1973:
        span = f"as Unix seconds the times run from {text_of_time(rows.first)} to {text_of_time(rows.last)}"
        if rows.last - rows.first < LEAST_SPAN:
            if SPREADSHEET_EPOCH < rows.first < DAY:
                remedy += "; a spreadsheet's day numbers need a column titled date"
            raise rows.report.error(f"{span}; {remedy}")
        rows.report.note(f"{span}; if they are not seconds, {remedy}")
    for join in rows.joins if rows.first >= YEAR_1973 else ():
        is_counted = any(column.holds_counts for column in join.sheet.columns)
        if is_counted and 0 < max(part[SINCE].max() for part in join.versions) < YEAR_1973:
            raise join.sheet.report.error(f"as Unix seconds its times all lie before 1974; {remedy}")


def _check_joins(rows: Rows, plan: Plan) -> None:
    if len(set(types := [join.type for join in rows.joins])) < len(types):
        raise InputError(
            f"--join names one type of entity twice, in {briefs(types, 12)}: make one file of the two"
        )
    sheets = [join.sheet for join in rows.joins] if plan.schema else rows.sheets
    if lost := [title for title in plan.features if all(s.head.find(title) is None for s in sheets)]:
        nor = "the schema names the table's own" if plan.schema else "nor has the table"
        raise InputError(f"no file of --join has a column {brief(lost[0])}, and {nor}")


def _add_in_order(rows: Rows, parts: Spool, plan: Plan) -> bool:
    """Gives the rows their labels' numbers and times. Returns whether they came in time order."""
    labels, in_order = Labels(plan, rows.label_file or rows.table), True
    for batch in parts.batches():
        known, is_good = label_times(batch, plan, rows.report)
        batch = batch if is_good.all() else batch.filter(is_good)
        if len(times := np.asarray(batch["time"])):
            cells = dict(zip(batch.schema.names, batch.columns, strict=True))
            rows.parts.add(cells | {LABEL: labels.coded(batch[LABEL]), LABEL_TIME: known[is_good]})
            in_order &= bool((np.diff(times, prepend=rows.last) >= 0).all())
            rows.first, rows.last = float(times.min(initial=rows.first)), float(times.max(initial=rows.last))
    if rows.earlier:
        earlier, rows.earlier = rows.earlier, Spool()
        for batch in earlier.batches():
            rows.earlier.add({ID: batch[ID], LABEL: labels.coded(batch[LABEL]), "due": batch["due"]})
    rows.labels = labels.values
    require_rows(rows.parts, rows.report)
    return in_order
