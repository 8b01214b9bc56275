"""One column's cells as values, block after block. An odd cell is a missing value, and is counted."""

import dataclasses
import re
from collections import Counter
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
from sapflow_protocols.backtesting.plan import Plan
from sapflow_protocols.backtesting.reading.columns import (
    ENTITY,
    FEATURE,
    ID,
    LABEL,
    LABEL_TIME,
    SINCE,
    TIME,
    VALUE,
    Column,
)
from sapflow_protocols.backtesting.reading.profiles import AROUND_A_NUMBER, MARKERS, Profile
from sapflow_protocols.formats.reading import Reading, Report, counted
from sapflow_protocols.formats.tables.names import to_name
from sapflow_protocols.formats.tables.numbers import numbers_in
from sapflow_protocols.formats.tables.table import Table, fault_in_name, text_column
from sapflow_protocols.formats.tables.texts import buffers_of, in_arrow
from sapflow_protocols.formats.tables.times import holds_counts, join_times, time_column, times_in

_NOBODY = frozenset({"none", "unknown", "Unknown", "UNKNOWN"})  # a category, but no entity
_NEVER = LATEST - 3 * 366 * DAY  # as 9999-12-31 and 2999-12-31 mean
_MONTH, _DAY = "(0[1-9]|1[0-2])", "(0[1-9]|[12][0-9]|3[01])"
_DATE_IN_DIGITS = re.compile(
    rf"(19|20)?\d\d{_MONTH}{_DAY}([01]\d|2[0-3])([0-5]\d){{0,2}}|({_DAY}{_MONTH}|{_MONTH}{_DAY})(19|20)\d\d"
)
_PLAIN = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_:/@-"


class ColumnReader:
    """It surveys every block, then settles the kind, and then reads every block."""

    def __init__(self, column: Column, plan: Plan, reading: Reading) -> None:
        self.column, self._plan, self._reading, self._profile = column, plan, reading, Profile()
        self._markers = set[str]()
        self._odd, self._first_odd, self._missing = Counter[bool](), "", 0  # by whether they are markers

    def survey(self, table: Table) -> None:
        if self.column.use not in (ENTITY, ID) and self.column.kind not in ("categories", "texts"):
            self._profile.add(table, self._place(table), self._reading)

    def settle(self, report: Report) -> None:
        column, plan, profile = self.column, self._plan, self._profile
        if column.use == FEATURE and not column.kind:
            column.kind, reason = profile.kind(column.name)
            if column.kind is None:
                cause = f"cannot tell what {brief(column.name)} is, since {reason}"
                raise report.error(f"{cause}; name it with --number or --category")
            if reason:
                other = "--category" if column.kind == "numbers" else "--number"
                report.note(
                    f"read {brief(column.name)} as {column.kind}, since {reason}; {other} says otherwise"
                )
        usual = MARKERS | _NOBODY if column.use == ENTITY else MARKERS
        self._markers = {""} if self._reading.keep_missing and not column.holds_floats else set(usual)
        if column.use != LABEL:
            self._markers |= plan.missing
            return
        column.commonest = [word for word, _ in profile.words.most_common()]
        self._markers -= {*(plan.schema.labels if plan.schema else ()), plan.positive}
        if len(profile.words) + len(profile.numbers) + len(plan.assumed) == 1:
            self._markers -= {"None", "NONE"}  # beside a single class, it is the other

    def read(self, table: Table) -> Any:
        """Floats with NaN, or Arrow's strings with null. A row that lacks its id or time is refused."""
        column, place = self.column, self._place(table)
        table.elsewhere = {place: self._profile.telling}
        if column.holds_floats:
            values = self._numbers(table, place) if column.kind == "numbers" else self._times(table, place)
            is_missing = np.isnan(values)
        else:
            is_text = (column.use, column.kind) == (FEATURE, "texts")
            values = (
                pc.utf8_trim_whitespace(in_arrow(table.columns[place]))
                if is_text
                else self._names(table, place)
            )
            is_missing = np.asarray(pc.is_in(values, pa.array(self._markers, pa.string())))
            values = pc.if_else(is_missing, None, values) if is_missing.any() else values
        if column.use in (ID, TIME):
            table.reject(is_missing, lambda row: f"the row has no {column.use}")
        if not column.example and len(filled := np.flatnonzero(~is_missing & table.good)):
            column.example = self._example(table.columns[place][filled[:1]], values[int(filled[0])])
        if len(rows := np.flatnonzero(is_missing & table.good)):
            self._count(texts_in(table.columns[place][rows]), table.lines[rows])
        return values

    def finish(self, rows: int, report: Report) -> None:
        column, what = self.column, f"of {brief(self.column.name)}, such as {self._first_odd}"
        if self._odd[False] > max(1, rows - self._missing):
            raise report.error(f"most cells {what}, cannot be read as {column.kind or 'times'}")
        if self._odd.total():
            hint = "; --keep-missing makes such marks labels" * (column.use == LABEL)
            report.note(f"{counted(self._odd.total(), 'cell')} {what}, read as missing{hint}")
        column.missing = min(1.0, self._missing / rows)

    def _place(self, table: Table) -> int:
        return join_times(table, self.column.places, self._reading)

    def _names(self, table: Table, place: int) -> Any:
        """Each cell as the text of a name, which must fit after its type."""
        prefix = {ENTITY: f"{self.column.kind}:", ID: f"{ROW}:"}.get(self.column.use, "")
        if (cells := table.columns[place]).dtype.kind != "f":
            texts = in_arrow(cells)
            if all(_is_plain(chunk, MAX_NAME_LENGTH - len(prefix)) for chunk in texts.chunks):
                return texts
        distinct, codes = table.distinct(place)
        names, present = (
            list(map(to_name, distinct)),
            [i for i, cell in enumerate(distinct) if cell not in MARKERS],
        )
        table.refuse_rounded(names, codes, [place])
        plain, faults = [names[i] for i in present], [""] * len(names)
        plain = table.without_thousands_marks(plain, self._reading.decimal) if prefix else plain
        for i, name in zip(present, plain, strict=True):
            names[i], faults[i] = name, fault_in_name(prefix + text_of(name))
        table.reject(np.array(faults, bool)[codes], lambda row: f"{table.title(place)}{faults[codes[row]]}")
        return pa.array(map(text_of, names), pa.string()).take(codes)

    def _numbers(self, table: Table, place: int) -> Array:
        if unit := self._profile.unit():
            found = ((cell, AROUND_A_NUMBER.fullmatch(cell)) for cell in texts_in(table.columns[place][:]))
            bare = (parts[2] if parts and parts.group(1, 3) == unit else cell for cell, parts in found)
            table = dataclasses.replace(table, columns=[*table.columns[:place], text_column(bare)])
        values = numbers_in(table, place, self._reading)
        stand_ins = [cell for cell in self._markers if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", cell)]
        values[(np.abs(values) > MAX_FEATURE_SIZE) | np.isin(values, np.array(stand_ins, float))] = np.nan
        return values

    def _times(self, table: Table, place: int) -> Array:
        """--time-format is for the rows' times, and for another column only if it fits."""
        use, reading = self.column.use, self._reading
        if use != TIME and reading.time_format and np.isnan(times_in(table, place, reading)).all():
            reading = dataclasses.replace(reading, time_format=None)
        if use in (TIME, SINCE):
            if not self.column.example:
                self.column.holds_counts = holds_counts(table, place, reading)
                if self.column.holds_counts and not reading.step and _are_dates(cells := table.spread(place)):
                    raise table.error(
                        f"times such as {cells[0]} look like dates; pass --time-format, or --time-unit 1s"
                    )
            return time_column(table, place, reading)
        reading = dataclasses.replace(reading, time_unit=None) if use == FEATURE else reading
        values = times_in(table, place, reading, day_end=use == LABEL_TIME)
        if len(endless := np.flatnonzero(np.abs(values) >= _NEVER)):
            self._markers.update(texts_in(table.columns[place][endless[:1]]))
            values[endless] = np.nan
        return values

    def _example(self, cells: Array, value: Any) -> str:
        """A cell, and what was made of it unless that is plain to see."""
        cell = texts_in(cells.astype("datetime64[s]") if cells.dtype.kind == "M" else cells)[0]
        if not self.column.holds_floats:
            return cell
        read = text_in(value) if self.column.kind == "numbers" else text_of_time(value)
        is_plain = read == cell or (cell[4:5] == "-" and read.startswith(cell.replace(" ", "T")))
        return cell if is_plain else f"{cell} = {read}"

    def _count(self, cells: list[str], lines: Array) -> None:
        self._missing += len(cells)
        for cell, count in Counter(filter(None, cells)).items():
            self._first_odd = self._first_odd or f"{brief(cell)} on line {lines[cells.index(cell)]}"
            self._odd[cell in self._markers] += count
            if cell in self._markers and self.column.use in (ENTITY, FEATURE, VALUE):
                self.column.markers.add(cell)


def _are_dates(cells: list[str]) -> bool:
    """Whether whole numbers spell dates too often for a count of seconds."""
    distinct = set(cells) - MARKERS
    if len(distinct) < 20 or not all(_DATE_IN_DIGITS.fullmatch(cell.zfill(8)) for cell in distinct):
        return False
    return max(map(int, distinct)) - min(map(int, distinct)) > 100


def _is_plain(chunk: Any, longest: int) -> bool:
    """Whether each cell is a name as it stands."""
    bounds, data = buffers_of(chunk)
    marks = data[bounds[0] : bounds[-1]].tobytes().translate(None, _PLAIN)
    return not marks and np.diff(bounds).max(initial=0) <= longest
