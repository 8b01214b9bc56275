"""A column as Unix seconds, from numbers or from dates in their usual spellings."""

import math
import re
import warnings
from datetime import UTC, datetime

import numpy as np

from sapflow.events.errors import brief
from sapflow.events.values import as_time
from sapflow.tables.cells import MISSING, is_date, is_number, mostly
from sapflow.tables.columns import seconds_in, texts_in
from sapflow.tables.roles import holds_times_of_day
from sapflow_protocols.formats.reading import Reading
from sapflow_protocols.formats.tables.numbering import blocks
from sapflow_protocols.formats.tables.numbers import read_numbers
from sapflow_protocols.formats.tables.table import Table, text_column

_YEAR_LAST = re.compile(r"([0-9]{1,2})([-/.]) ?([0-9]{1,2})\2 ?(?:[0-9]{4}|[0-9]{2})\b")
_COMPACT_DATE = re.compile(r"(19|20)[0-9]{2}(0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01])([0-2][0-9]{5})?")
_ISO_CELLS = re.compile(
    r"(?:(?:[12][0-9]{3}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]{1,6})?)?Z?)?)?\n)*+"
)
_UNITS = ((1e17, 1e9, "nanoseconds"), (1e14, 1e6, "microseconds"), (1e11, 1e3, "milliseconds"))
_SPREADSHEET_EPOCH = 25569  # the day number of 1 January 1970
_ZONES = {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "CET": 1, "CEST": 2}


def read_times(table: Table, column: int, reading: Reading) -> np.ndarray:
    """NaN where the cell is missing. A row whose cell is no time is refused."""
    sample, with_clock = table.filled_sample(column), holds_times_of_day(table, column + 1)
    if table.columns[column].dtype.kind == "M" and not with_clock:
        return seconds_in(table.columns[column])
    compact = all(_COMPACT_DATE.fullmatch(cell) for cell in sample)
    if not compact and mostly(lambda cell: is_number(cell) and not is_date(cell), sample):
        return _in_seconds(read_numbers(table, column, "the time", reading), table, column)
    if with_clock:
        days, clocks = (texts_in(table.columns[i][:]) for i in (column, column + 1))
        table.columns[column] = text_column(map("{} {}".format, days, clocks))
    if (plain := iso_seconds(table, column)) is not None:
        return plain
    texts, codes = table.distinct(column)
    day_first = _day_comes_first(texts, codes, table, column, reading)
    values = np.array([_seconds(text, day_first) for text in texts], float)
    bad = np.isnan(values) & np.array([text not in MISSING for text in texts], bool)
    table.reject(
        bad[codes], lambda row: f"the time must be Unix seconds or a date, not {brief(texts[codes[row]])}"
    )
    return values[codes]


def iso_seconds(table: Table, column: int) -> np.ndarray | None:
    """All at once, if each cell is empty or a time in UTC as ISO 8601 usually spells it."""
    parts = [np.zeros(0)]
    try:
        for rows in blocks(len(table)):
            cells = table.columns[column][rows].tolist()
            whole = "\n".join([*cells, ""])
            if not _ISO_CELLS.fullmatch(whole) or whole.count("\n") != len(cells):
                return None
            parts.append(seconds_in(np.array(whole.replace("Z", "").splitlines(), "datetime64[us]")))
    except (TypeError, ValueError):  # a cell is no text, or its day is not in the calendar
        return None
    return np.concatenate(parts)


def time_order(times: np.ndarray, table: Table) -> np.ndarray:
    """The stable order of these times, with the missing ones last."""
    table.report.count("untimed", int(np.isnan(times).sum()), "row", "without a time: put after the others")
    return np.argsort(times, kind="stable")


def _in_seconds(values: np.ndarray, table: Table, column: int) -> np.ndarray:
    present = values[~np.isnan(values)]
    typical = np.median(present) if len(present) else 0
    for least, divisor, unit in _UNITS:
        if typical >= least:
            table.report.note(f"read the times as {unit} since 1970")
            return values / divisor
    if len(present) and present.min() > _SPREADSHEET_EPOCH and present.max() < 3 * _SPREADSHEET_EPOCH:
        if "date" in table.title(column).lower():
            table.report.note("read the dates as a spreadsheet's day numbers")
            return np.round((values - _SPREADSHEET_EPOCH) * 86400, 3)
        table.report.note("read the times as seconds; a spreadsheet's day numbers need a column titled date")
    return values


def telling_dates(texts: list[str]) -> list[str]:
    """At most two of these cells, which say all that they do about the order of day and month."""
    dates = list(filter(None, map(_YEAR_LAST.match, texts)))
    return [max((int(date[part]), date.string) for date in dates)[1] for part in (1, 3) if dates]


def _day_comes_first(
    texts: list[str], codes: np.ndarray, table: Table, column: int, reading: Reading
) -> bool:
    if reading.date_order:
        return reading.date_order == "dmy"
    dates = {i: match for i, text in enumerate(texts) if (match := _YEAR_LAST.match(text))}
    known = [*dates.values(), *filter(None, map(_YEAR_LAST.match, table.elsewhere.get(column, [])))]
    day_first, month_first = (any(int(date[part]) > 12 for date in known) for part in (1, 3))
    if day_first != month_first:
        return day_first
    unclear = [i for i, date in dates.items() if date[2] != "." and int(date[1]) != int(date[3])]
    if unclear:
        raise table.report.error(
            f"cannot tell day from month in dates such as {brief(texts[unclear[0]])}; "
            "pass --date-order dmy or --date-order mdy",
            table.lines[np.argmax(codes == unclear[0])],
        )
    return True  # dates with dots put the day first


def _seconds(text: str, day_first: bool) -> float:
    if is_number(text) and not is_date(text) and not _COMPACT_DATE.fullmatch(text):
        return float(text) if re.fullmatch(r"[0-9]{9,10}(\.[0-9]+)?", text) else math.nan
    try:
        return as_time(text)
    except ValueError:
        spelled = len(text) < 80 and (is_date(text) or _COMPACT_DATE.fullmatch(text))
        return _spelled_date(text, day_first) if spelled else math.nan


def _spelled_date(text: str, day_first: bool) -> float:
    from dateutil import parser

    year_last = _YEAR_LAST.match(text)
    zones = {name: hours * 3600 for name, hours in _ZONES.items()}
    # In "GMT+2" people mean two hours ahead, and dateutil would take POSIX's opposite sense.
    text = re.sub(r"(?:GMT|UTC)(?=[-+][0-9])", "", text)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", parser.UnknownTimezoneWarning)
            moment = parser.parse(
                text,
                default=datetime(4, 1, 1, tzinfo=UTC),
                dayfirst=day_first and bool(year_last),
                tzinfos=zones,
            )
        swapped = year_last and moment.day != int(year_last[1 if day_first else 3])
        return math.nan if swapped or moment.year == 4 else as_time(moment)
    except (ValueError, ArithmeticError, Warning):
        return math.nan
