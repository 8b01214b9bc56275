"""A table's rows, checked and in time order."""

import contextlib
import itertools
import math
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sapflow.compiled import Array
from sapflow.events.definition import ROW
from sapflow.events.errors import EventError, brief
from sapflow.events.options import typed_label
from sapflow.events.times import LATEST, seconds_of, text_of_time
from sapflow.events.values import MAX_FEATURE_SIZE, Label, text_of
from sapflow.tables.frames import is_frame
from sapflow_protocols.backtesting.columns import Positions, surveyed
from sapflow_protocols.backtesting.plan import Plan, longer_than_links
from sapflow_protocols.backtesting.spool import Part, Spool, selected
from sapflow_protocols.formats.reading import Reading, Report
from sapflow_protocols.formats.tables.blocks import KIND, blocks_of_file, blocks_of_frame
from sapflow_protocols.formats.tables.names import to_label, to_name
from sapflow_protocols.formats.tables.numbers import read_numbers
from sapflow_protocols.formats.tables.table import Table, fault_in_name, text_column
from sapflow_protocols.formats.tables.times import read_times

NO_LABEL = -1


@dataclass
class Rows:
    """A part has each row's `number`, `id`, `time`, `label` and its label's time, `known`.

    A label is a position in `labels`. The entities are under `entity_key`, and features under
    `feature_key`. What is missing is None, NaN or NO_LABEL.
    """

    parts: Spool
    columns: Positions
    labels: list[Label]
    report: Report
    first: float
    last: float
    was_in_order: bool
    markers: list[str] = field(default_factory=list)  # such as NA, which were read as missing


def entity_key(position: int) -> str:
    return f"entity {position}"


def feature_key(title: str) -> str:
    return f"feature {title}"


def is_filled(cells: Array) -> Array:
    return cells.astype(bool) if cells.dtype == object else ~np.isnan(cells)


@contextlib.contextmanager
def rows_of(source: Any, plan: Plan, reading: Reading) -> Iterator[Rows]:
    """From a frame or a file. Only a table that is not in time order is held in memory, to be sorted."""
    if reading.has_header(KIND) is None and not all(title.isdecimal() for title in plan.titles):
        reading = replace(reading, header="yes")
    report = Report("the frame" if is_frame(source) else str(source))
    with tempfile.TemporaryFile() as file:
        with contextlib.ExitStack() as stack:
            blocks = (
                blocks_of_frame(source)
                if is_frame(source)
                else stack.enter_context(blocks_of_file(source, reading))
            )
            reader = _Reader(surveyed(blocks(Report(report.source)), plan), plan, reading, report)
            rows = Rows(Spool(file), reader.columns, [], report, math.inf, -math.inf, was_in_order=True)
            for table in blocks(report):
                part = reader.read(table)
                if len(times := part["time"]):
                    rows.parts.add(part)
                    rows.was_in_order &= bool((np.diff(times, prepend=rows.last) >= 0).all())
                    rows.first, rows.last = (
                        float(times.min(initial=rows.first)),
                        float(times.max(initial=rows.last)),
                    )
        report.rejected.sort()
        if not len(rows.parts):
            _, line, cause = report.rejected[0] if report.rejected else ("", None, "has no rows")
            raise report.error(cause + "; no row could be read" * bool(line), line)
        if not rows.was_in_order:
            rows.parts.sort("time")
        rows.labels, rows.markers = reader.labels, sorted(reader.markers)
        yield rows


class _Reader:
    """Turns one block after another into parts, and refuses their bad rows."""

    def __init__(self, columns: Positions, plan: Plan, reading: Reading, report: Report) -> None:
        self.columns, self._plan, self._reading, self._report = columns, plan, reading, report
        self.labels: list[Label] = []
        self.markers: set[str] = set()
        self._codes: dict[str, int] = {}
        self._lines_of_ids: dict[str, int] = {}
        self._unsplit: list[int] = []
        self._counted = self._refused = 0

    def read(self, table: Table) -> Part:
        columns, table.elsewhere = self.columns, self.columns.elsewhere
        part = {"number": self._numbers(table), "time": self._times(table, columns.time)}
        table.reject(np.isnan(part["time"]), lambda row: "the row has no time")
        for position, entity in enumerate(columns.entities):
            part[entity_key(position)] = self._texts(table, entity.column, f"{entity.type}:")
        for title, column in columns.features.items():
            part[feature_key(title)] = self._feature(table, column, columns.kinds[title])
        labels = self._texts(table, columns.label, is_input=False)
        known = self._known(table, part["time"], is_filled(labels))
        for limit in (self._plan.options.assume_after, self._plan.options.keep_links):
            known = _in_time(known, part["time"] + seconds_of(limit))
        part["known"] = np.maximum(known, part["time"])
        if columns.id is not None:
            part["id"] = self._ids(table, columns.id)
        else:
            part["id"] = text_column(map(str, part["number"].tolist()))
        self._refused = len(self._report.rejected)
        return selected(part, table.good) | {"label": self._coded(labels[table.good])}

    def _numbers(self, table: Table) -> Array:
        """A row that could not be split into cells keeps its place in the count."""
        self._unsplit += [rejection.line for rejection in self._report.rejected[self._refused :]]
        self._unsplit.sort()
        numbers = self._counted + 1 + np.arange(len(table)) + np.searchsorted(self._unsplit, table.lines)
        self._counted += len(table)
        return numbers

    def _times(self, table: Table, column: int) -> Array:
        times = read_times(table, column, self._reading)
        table.reject(
            np.abs(times) >= LATEST, lambda row: f"the time in {table.title(column)} is past the year 3000"
        )
        return times

    def _known(self, table: Table, times: Array, has_label: Array) -> Array:
        if self.columns.label_time is None:
            return np.where(has_label, times + self._plan.delay, np.nan)
        known = np.where(has_label, self._times(table, self.columns.label_time), np.nan)
        table.reject(
            known < times,
            lambda row: (
                f"the label is dated {text_of_time(known[row])}, before its row, {text_of_time(times[row])}"
            ),
        )
        options = self._plan.options
        if (late := table.good & (known - times > seconds_of(options.keep_links))).any():
            raise self._report.error(
                f"the label's delay {longer_than_links(options)}", table.lines[late.argmax()]
            )
        return known

    def _texts(self, table: Table, column: int, prefix: str = "", is_input: bool = True) -> Array:
        """Each cell as the text of a name, which must fit after `prefix`; or None if it is missing."""
        cells, codes = table.distinct(column)
        values = [to_label(cell, self._reading.keep_missing) for cell in cells]
        self.markers.update(
            cell for cell, value in zip(cells, values, strict=True) if cell and value is None and is_input
        )
        present = [value for value in values if value is not None]
        names = iter(table.without_thousands_marks(present, self._reading.decimal) if prefix else present)
        texts = [None if value is None else text_of(next(names)) for value in values]
        faults = [text and (fault_in_name(text) or fault_in_name(prefix + text)) for text in texts]
        table.reject(np.array(faults, bool)[codes], lambda row: f"{table.title(column)}{faults[codes[row]]}")
        table.note_rounded(present)
        return text_column(texts)[codes]

    def _feature(self, table: Table, column: int, kind: str) -> Array:
        if kind == "categories":
            return self._texts(table, column)
        if kind == "dates":
            return read_times(table, column, self._reading)
        if kind == "texts":
            cells, codes = table.distinct(column)
            return text_column(cell or None for cell in cells)[codes]
        values = read_numbers(table, column, f"column {table.title(column)}", self._reading)
        table.reject(
            np.abs(values) > MAX_FEATURE_SIZE, lambda row: f"a feature is beyond ±{MAX_FEATURE_SIZE:g}"
        )
        return values

    def _ids(self, table: Table, column: int) -> Array:
        """A second row of one name would be answered with the first one's label."""
        names = self._texts(table, column, f"{ROW}:")
        table.reject(~is_filled(names), lambda row: "the row has no id")
        cells, codes = table.distinct(column)
        suspects = np.array([hash(to_name(cell)) in self.columns.repeated for cell in cells], bool)[codes]
        firsts = table.lines.copy()
        for row in np.flatnonzero(suspects & table.good).tolist():
            firsts[row] = self._lines_of_ids.setdefault(names[row], firsts[row])
        table.reject(
            firsts != table.lines,
            lambda row: f"the id {brief(cells[codes[row]])} is also on line {firsts[row]}",
        )
        return names

    def _coded(self, texts: Array) -> Array:
        most = self._plan.options.max_classes
        for text in dict.fromkeys(texts.tolist()):
            if text is not None and self._codes.setdefault(text, len(self.labels)) == len(self.labels):
                self.labels.append(typed_label(text))
                if schema := self._plan.schema:
                    try:
                        self.labels[-1] = schema.label(self.labels[-1])
                    except EventError as error:
                        raise self._report.error(f"in {brief(self._plan.label_column)}, {error}") from None
            if len(self.labels) > most:
                raise self._report.error(
                    f"{brief(self._plan.label_column)} has more than {most} different labels;"
                    " --label-column names another column, and --max-classes raises the limit"
                )
        return np.fromiter(map(self._codes.get, texts.tolist(), itertools.repeat(NO_LABEL)), np.int32)


def _in_time(known: Array, limit: Array) -> Array:
    """A label that comes just as one is assumed, or its row expires, goes first by an instant."""
    instant = 4 * np.abs(np.spacing(known))
    return np.where(np.abs(known - limit) < instant, limit - instant, known)
