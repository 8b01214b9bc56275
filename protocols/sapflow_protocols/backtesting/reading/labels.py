"""The rows' labels: their spellings, their times, and a file of their own."""

import dataclasses
import unicodedata
from typing import Any

import numpy as np
import pyarrow.compute as pc

from sapflow.compiled import Array
from sapflow.events.errors import EventError, brief
from sapflow.events.options import typed_label
from sapflow.events.times import DAY, seconds_of, text_of_time
from sapflow.events.values import Label, text_of
from sapflow.tables import roles
from sapflow_protocols.backtesting.plan import Plan, longer_than_links
from sapflow_protocols.backtesting.reading.columns import ID, LABEL, LABEL_TIME, Column, label_columns, named
from sapflow_protocols.backtesting.reading.sheets import Sheet
from sapflow_protocols.backtesting.spool import Spool, query
from sapflow_protocols.formats.reading import Reading, Report
from sapflow_protocols.formats.tables.table import Table

NO_LABEL = -1
YEAR_1973 = 1e8


def folded(label: str) -> str:
    """Without its case, the width of its letters and a last full stop; and true as 1."""
    text = unicodedata.normalize("NFKC", label).casefold().removesuffix(".")
    return {"true": "1", "false": "0"}.get(text, text)


class Labels:
    """Numbers the labels. Those that are `folded` alike take the schema's spelling, or the commonest."""

    def __init__(self, plan: Plan, sheet: Sheet) -> None:
        (column,) = sheet.with_use(LABEL) or [Column(LABEL, LABEL, [])]
        self.values: list[Label] = []
        self._plan, self._title, self._report = plan, brief(column.name), sheet.report
        self._commonest = column.commonest
        self._codes: dict[str | None, int] = {None: NO_LABEL}

    def coded(self, texts: Any) -> Array:
        cells = pc.dictionary_encode(texts, "encode")
        codes = np.array(list(map(self._code, cells.dictionary.to_pylist())), np.int32)
        return codes[cells.indices]

    def _code(self, text: str | None) -> int:
        if text is not None and text not in self._codes:
            texts = list(map(text_of, self.values))
            if text_of(label := self._spelled(text)) not in texts:
                self.values.append(label)
            if len(self.values) > (most := self._plan.options.max_classes):
                raise self._report.error(
                    f"{self._title} has more than {most} different labels;"
                    " --label-column names another column, and --max-classes raises the limit"
                )
            self._codes[text] = [*texts, text_of(label)].index(text_of(label))
        return self._codes[text]

    def _spelled(self, text: str) -> Label:
        schema = self._plan.schema
        known = [*(schema.labels.values() if schema else ()), *self._plan.assumed]
        known.sort(key=lambda label: text_of(label) != text)
        for label in [
            *known,
            *(() if schema and schema.labels else map(typed_label, self._commonest)),
            *self.values,
        ]:
            if folded(text_of(label)) == folded(text):
                if text_of(label) != text:
                    self._report.note(f"read the label {brief(text)} as {brief(label)}")
                return label
        try:
            return schema.label(typed_label(text)) if schema else typed_label(text)
        except EventError as error:
            raise self._report.error(f"in {self._title}, {error}") from None


def label_times(batch: Any, plan: Plan, report: Report) -> tuple[Array, Array]:
    """When each row's label comes, or NaN; and which rows are good."""
    times, lines, has_label = (
        np.asarray(batch["time"]),
        np.asarray(batch["line"]),
        np.asarray(batch[LABEL].is_valid()),
    )
    known = np.where(
        has_label, np.asarray(batch[LABEL_TIME]) if plan.delay is None else times + plan.delay, np.nan
    )
    known[(known <= 0) & (times > YEAR_1973)] = np.nan  # some programs write 1970 or 1900 for no date
    is_its_day = (known < times) & (times < known + DAY) & (known % DAY == 0)  # a date, spelled as midnight
    known[is_its_day] += DAY - 1
    is_early = known + 1 <= times
    for row in np.flatnonzero(is_early).tolist():
        cause = f"the label is dated {text_of_time(known[row])}, before its row, {text_of_time(times[row])}"
        report.reject(lines[row], cause)
    if plan.delay is None and (is_late := known - times > seconds_of(plan.options.keep_links)).any():
        raise report.error(f"the label's delay {longer_than_links(plan.options)}", lines[is_late.argmax()])
    # A label that comes just as one is assumed, or its row expires, goes first by an instant.
    for limit in filter(None, (plan.options.assume_after, plan.options.keep_links)):
        instant, last = 4 * np.abs(np.spacing(known)), times + seconds_of(limit)
        known = np.where(np.abs(known - last) < instant, last - instant, known)
    return np.maximum(known, times), ~is_early


def read_label_file(plan: Plan, id_name: str, reading: Reading) -> Sheet:
    """Columns that the flags do not name are taken only where there is no other choice."""

    def choose(table: Table) -> list[Column]:
        table.flags = {"vertex": "--id-column", "time": "--label-time-column"}
        columns = label_columns(table, plan)
        taken = [column.places[0] for column in columns]
        ids = table.find(id_name)
        ids = roles.labelled_vertex_column(table, next(iter(taken), None)) if ids is None else ids
        columns.append(named(table, ID, str((ids or 0) + 1), "--id-column"))
        if (
            plan.label_time_column is None
            and (time := roles.time_column(table, [*taken, ids or 0], is_optional=False)) is not None
        ):
            taken.append(time)
            columns += [named(table, LABEL_TIME, str(time + 1), "--label-time-column")] * (plan.delay is None)
        if plan.delay is None and not any(column.use == LABEL_TIME for column in columns):
            raise table.error(
                "say when the labels came with one of --delay, such as 7d, and --label-time-column"
            )
        if plan.label_column is None and (free := table.others([*taken, ids or 0])):
            if free[1:]:
                raise table.error(f"--label-column must name one of {table.listing(free)}")
            columns.append(named(table, LABEL, str(free[0] + 1), "--label-column"))
        return columns

    titles = tuple(filter(None, (id_name, plan.label_column, plan.label_time_column)))
    return Sheet(plan.label_file, choose, plan, dataclasses.replace(reading, titles=titles))


def with_labels(rows: Spool, sheet: Sheet, plan: Plan) -> tuple[Spool, Spool | None]:
    """Each row with its last label; and the earlier labels in time order, if there are times.

    A file with no column of labels lists the positive rows.
    """
    told = Spool()
    for batch in sheet.parts.batches():
        same = {
            LABEL: [plan.positive] * len(batch),
            LABEL_TIME: np.full(len(batch), np.nan),
        }
        told.add({key: batch[key] if key in batch.schema.names else same[key] for key in (ID, "line", *same)})
    newest_first = "partition by id order by isnan(known), known desc, line desc"
    told = query(
        f"select *, row_number() over ({newest_first}) as age from told where label is not null", told=told
    )
    joined = query(
        "select rows.*, label, coalesce(known, 'nan') as known"
        " from rows left join (from told where age = 1) using (id) order by time, number",
        rows=rows,
        told=told,
    )
    strangers = query("select id from told anti join rows using (id) order by line", rows=rows, told=told)
    if len(strangers):
        example = brief(next(iter(strangers))[ID][0])
        if len(strangers) == len(told):
            raise sheet.report.error(
                f"names no row of the table: it has ids such as {example}; see --id-column"
            )
        sheet.report.count("strangers", len(strangers), "label", f"for no row, such as {example}: left out")
    earlier = query(
        "select id, label, known as due from told join rows using (id)"
        " where age > 1 and known >= time and not isnan(known) order by known, told.line",
        rows=rows,
        told=told,
    )
    return joined, earlier if len(earlier) else None
