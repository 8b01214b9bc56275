"""The named columns of one file or frame, as values on disk."""

import contextlib
import dataclasses
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sapflow.compiled import Array
from sapflow.events.definition import ROW
from sapflow.events.errors import brief
from sapflow.events.times import DAY, LATEST, text_of_time
from sapflow.events.values import MAX_FEATURE_SIZE, MAX_NAME_LENGTH, text_of
from sapflow.tables.cells import text_in
from sapflow.tables.columns import texts_in
from sapflow.tables.frames import is_frame
from sapflow_protocols.backtesting.plan import Progress
from sapflow_protocols.backtesting.reading.columns import ENTITY, FEATURE, ID, LABEL, LABEL_TIME, TIME, Column
from sapflow_protocols.backtesting.reading.profiles import AROUND_A_NUMBER, MARKERS, Profile
from sapflow_protocols.backtesting.spool import Spool
from sapflow_protocols.formats.reading import Reading, Report, counted
from sapflow_protocols.formats.tables.detect import Blocks, blocks_of_file
from sapflow_protocols.formats.tables.names import to_name
from sapflow_protocols.formats.tables.numbers import numbers_in
from sapflow_protocols.formats.tables.table import Table, fault_in_name, text_column
from sapflow_protocols.formats.tables.texts import buffers_of, in_arrow
from sapflow_protocols.formats.tables.times import holds_counts, join_times, time_column, times_in
from sapflow_protocols.formats.tables.typed import blocks_of_frame

_NOBODY = frozenset({"none", "unknown", "Unknown", "UNKNOWN"})  # a category, but no entity
_NEVER = LATEST - 3 * 366 * DAY  # as 9999-12-31 and 2999-12-31 mean
_PLAIN = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_:/@-"


@contextlib.contextmanager
def opened(source: Any, reading: Reading) -> Iterator[tuple[Blocks, Report]]:
    if is_frame(source):
        yield blocks_of_frame(source), Report("the frame")
    else:
        with blocks_of_file(source, reading, report := Report(str(source))) as blocks:
            yield blocks, report


class Sheet:
    """`parts` has each good row's `line`, its `number` from 1, and a value under each column's key.

    What is missing is null or NaN. `markers` are the cells that were read so and that a live row may have
    too, such as NA. `counts_time` says that the times were bare numbers.
    """

    def __init__(
        self,
        source: Any,
        choose: Callable[[Table], list[Column]],
        reading: Reading,
        missing: frozenset[str],
        progress: Progress | None = None,
    ) -> None:
        self.parts, self.markers, self.counts_time = Spool(), set[str](), False
        self._reading, self._missing, self._profiles = reading, missing, defaultdict[str, Profile](Profile)
        self._odd, self._first_odd = Counter[tuple[str, str]](), dict[str, str]()
        with opened(source, reading) as (blocks, self.report):
            first = next(tables := blocks(Report(self.report.source)))
            first.report = self.report
            self.columns, self._head = choose(first), first.head(0)
            total, done = sum(map(self._survey, itertools.chain([first], tables))), 0
            for column in self.columns:
                if column.use == FEATURE and not column.kind:
                    column.kind = self._kind_of(column)
            unsplit, seen = (
                list[int](),
                0,
            )  # a row that could not be split into cells keeps its place in the count
            for table in blocks(self.report):
                unsplit += sorted(rejection.line for rejection in self.report.rejected[seen:])
                numbers = done + 1 + np.arange(len(table)) + np.searchsorted(unsplit, table.lines)
                self._add(table, numbers)
                done, seen = done + len(table), len(self.report.rejected)
                if progress:
                    progress(done, total)
        self._finish()

    def with_use(self, use: str) -> list[Column]:
        return [column for column in self.columns if column.use == use]

    def has(self, title: str) -> bool:
        return self._head.find(title) is not None

    def _place(self, table: Table, column: Column) -> int:
        return join_times(table, column.places, self._reading) if column.places[1:] else column.places[0]

    def _survey(self, table: Table) -> int:
        for column in self.columns:
            if column.use not in (ENTITY, ID) and column.kind not in ("categories", "texts"):
                self._profiles[column.key].add(table, self._place(table, column), self._reading)
        return len(table)

    def _kind_of(self, column: Column) -> str:
        kind, reason = self._profiles[column.key].kind(column.name)
        if kind is None:
            raise self.report.error(
                f"cannot tell what {brief(column.name)} is, since {reason};"
                " name it with --number or --category"
            )
        if reason:
            other = "--category" if kind == "numbers" else "--number"
            self.report.note(f"read {brief(column.name)} as {kind}, since {reason}; {other} says otherwise")
        return kind

    def _add(self, table: Table, numbers: Array) -> None:
        part = {"line": table.lines.astype(int), "number": numbers, ID: pa.array(numbers).cast(pa.string())}
        for column in (column for column in self.columns if column.places):
            place = self._place(table, column)
            table.elsewhere = {place: self._profiles[column.key].telling}
            part[column.key] = values = self._values(table, place, column)
            is_missing = np.isnan(values) if isinstance(values, np.ndarray) else np.asarray(values.is_null())
            if column.use == ID or (column.use == TIME and not column.kind):
                table.reject(is_missing, lambda row: f"the row has no {column.use}")  # noqa: B023
            self._describe(table, place, column, values, is_missing)
        self.parts.add(pa.table(part) if table.good.all() else pa.table(part).filter(table.good))

    def _values(self, table: Table, place: int, column: Column) -> Any:
        if column.use == TIME:
            self.counts_time |= holds_counts(table, place, self._reading)
            return time_column(table, place, self._reading)
        if column.use == LABEL_TIME or (column.use, column.kind) == (FEATURE, "dates"):
            return self._dates(table, place, column)
        if (column.use, column.kind) == (FEATURE, "numbers"):
            return self._numbers(table, place, column)
        markers = self._missing | (
            {""} if self._reading.keep_missing else MARKERS | (_NOBODY if column.use == ENTITY else set())
        )
        if column.use == LABEL and len((seen := self._profiles[LABEL]).words | seen.numbers) == 1:
            markers -= {"None", "NONE"} - self._missing  # beside a single class, it is the other
        is_text = (column.use, column.kind) == (FEATURE, "texts")
        texts = (
            pc.utf8_trim_whitespace(in_arrow(table.columns[place]))
            if is_text
            else _names(table, place, column, self._reading)
        )
        is_marker = pc.is_in(texts, pa.array(markers, pa.string()))
        return pc.if_else(is_marker, None, texts) if pc.any(is_marker).as_py() else texts

    def _numbers(self, table: Table, place: int, column: Column) -> Array:
        if (unit := (profile := self._profiles[column.key]).unit()) and len(profile.words) > len(
            profile.numbers
        ):
            found = ((cell, AROUND_A_NUMBER.fullmatch(cell)) for cell in texts_in(table.columns[place][:]))
            bare = text_column(
                parts[2] if parts and parts.group(1, 3) == unit else cell for cell, parts in found
            )
            table = dataclasses.replace(table, columns=[*table.columns[:place], bare])
        values = numbers_in(table, place, self._reading)
        stand_ins = [float(cell) for cell in self._missing if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", cell)]
        return np.where((np.abs(values) > MAX_FEATURE_SIZE) | np.isin(values, stand_ins), np.nan, values)

    def _dates(self, table: Table, place: int, column: Column) -> Array:
        """The flags for the rows' times apply to a column that is spelled like those."""
        reading, day_end = self._reading, column.use == LABEL_TIME
        values = times_in(
            table, place, reading if day_end else dataclasses.replace(reading, time_unit=None), day_end
        )
        if reading.time_format and np.isnan(values).all():
            values = times_in(table, place, dataclasses.replace(reading, time_format=None), day_end)
        if (is_never := values >= _NEVER).any():
            self._missing |= set(texts_in(np.unique(table.columns[place][np.flatnonzero(is_never)])[:10]))
        return np.where(is_never | (values < -LATEST), np.nan, values)

    def _describe(self, table: Table, place: int, column: Column, values: Any, is_missing: Array) -> None:
        cells, rows = table.columns[place], np.flatnonzero(is_missing & table.good)
        if not column.example and len(filled := np.flatnonzero(~is_missing & table.good)[:1]):
            cell, value = texts_in(cells[filled])[0], values[int(filled[0])]
            is_time = column.use in (TIME, LABEL_TIME) or (column.use, column.kind) == (FEATURE, "dates")
            read = text_of_time(value) if is_time else text_in(value) if isinstance(value, float) else cell
            cell = cell.partition(".")[0] if cells.dtype.kind == "M" else cell
            is_plain = (
                read.removesuffix("Z").startswith(cell.replace(" ", "T").removesuffix("Z")) and "-" in cell
            )
            column.example = cell if read == cell or (is_time and is_plain) else f"{cell} = {read}"
        column.missing += len(rows)
        if len(rows) and (odd := Counter(texts := texts_in(cells[rows]))).keys() - {""}:
            at = next(i for i, text in enumerate(texts) if text)
            self._first_odd.setdefault(column.key, f"{brief(texts[at])} on line {table.lines[rows[at]]}")
            markers = odd.keys() & (MARKERS | _NOBODY | self._missing) - {""}
            self.markers |= markers if column.use in (ENTITY, FEATURE) else set()
            for text, count in odd.items():
                self._odd[column.key, "marker" if text in markers else "unread"] += count * bool(text)

    def _finish(self) -> None:
        report, rows = self.report, len(self.parts)
        report.rejected.sort()
        if not rows:
            _, line, cause = report.rejected[0] if report.rejected else ("", None, "has no rows")
            raise report.error(cause + "; no row could be read" * bool(line), line)
        for column in self.columns:
            marked, unread = (self._odd[column.key, sort] for sort in ("marker", "unread"))
            what = f"of {brief(column.name)}, such as {self._first_odd.get(column.key)}"
            if unread > max(1, rows - column.missing):
                raise report.error(f"most cells {what}, cannot be read as {column.kind or 'times'}")
            if marked + unread:
                hint = "; --keep-missing makes such marks labels" * (column.use == LABEL)
                report.note(f"{counted(marked + unread, 'cell')} {what}, read as missing{hint}")
            column.missing = min(1.0, column.missing / rows)


def _names(table: Table, place: int, column: Column, reading: Reading) -> Any:
    """Each cell as the text of a name, which must fit after its type."""
    prefix, cells = {ENTITY: f"{column.kind}:", ID: f"{ROW}:"}.get(column.use, ""), table.columns[place]
    if (
        cells.dtype.kind != "f"
        and all(map(_is_plain, (texts := in_arrow(cells)).chunks))
        and len(prefix) < MAX_NAME_LENGTH / 2
    ):
        return texts
    distinct, codes = table.distinct(place)
    names, title = list(map(to_name, distinct)), table.title(place)
    if prefix:
        present = [i for i, cell in enumerate(distinct) if cell not in MARKERS]
        plain = table.without_thousands_marks([names[i] for i in present], reading.decimal)
        for i, name in zip(present, plain, strict=True):
            names[i] = name
    table.refuse_rounded(names, codes, place)
    faults = [
        "" if cell in MARKERS else fault_in_name(prefix + text_of(name))
        for cell, name in zip(distinct, names, strict=True)
    ]
    table.reject(np.array(faults, bool)[codes], lambda row: f"{title}{faults[codes[row]]}")
    return pa.array(map(text_of, names), pa.string()).take(codes)


def _is_plain(chunk: Any) -> bool:
    """Whether each cell is a name as it stands."""
    bounds, data = buffers_of(chunk)
    marks = data[bounds[0] : bounds[-1]].tobytes().translate(None, _PLAIN)
    return not marks and np.diff(bounds).max(initial=0) < MAX_NAME_LENGTH / 2
