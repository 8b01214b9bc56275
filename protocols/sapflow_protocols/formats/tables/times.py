"""A column as Unix seconds: from numbers, from a stated format, or from dates in their usual spellings."""

import contextlib
import math
import re
from collections.abc import Sequence
from datetime import UTC, datetime, time, timedelta, timezone, tzinfo
from typing import Any

import numpy as np

from sapflow.events.errors import brief
from sapflow.events.times import DAY, LATEST
from sapflow.tables.cells import is_date, is_number, mostly
from sapflow.tables.columns import seconds_in, texts_in
from sapflow.tables.roles import holds_times_of_day
from sapflow_protocols.formats.reading import Reading
from sapflow_protocols.formats.tables.numbers import numbers_in
from sapflow_protocols.formats.tables.table import Table, text_column
from sapflow_protocols.formats.tables.texts import Texts

_YEAR_LAST = re.compile(r"([0-9]{1,2})([-/.]) ?([0-9]{1,2})\2 ?(?:[0-9]{4}|[0-9]{2})\b")
_COMPACT_DATE = re.compile(
    r"(19|20|99)[0-9]{2}(0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01])([0-2][0-9]{3}([0-9]{2})?)?"
)
_HOUR = re.compile(r"[0-9][:hT][0-9]|[0-9] ?[AaPp][Mm]|[0-9]{12}")
_MIDNIGHT = re.compile(r"[T ]00:00(:00(\.0+)?)?$")
_UNITS = ((1e17, 1e9, "nanoseconds"), (1e14, 1e6, "microseconds"), (1e11, 1e3, "milliseconds"))
SPREADSHEET_EPOCH = 25569  # the day number of 1 January 1970
_ZONES = {
    "UTC": 0,
    "GMT": 0,
    "EST": -5,
    "EDT": -4,
    "CDT": -5,
    "MST": -7,
    "MDT": -6,
    "PST": -8,
    "PDT": -7,
    "CET": 1,
    "CEST": 2,
}


def read_times(table: Table, column: int, reading: Reading) -> np.ndarray:
    """NaN where the cell is missing. A row whose cell is no time is refused."""
    if holds_times_of_day(table, column + 1) and mostly(is_date, table.sample(column)):
        column = join_times(table, [column, column + 1], reading)
    return time_column(table, column, reading)


def time_column(table: Table, column: int, reading: Reading) -> np.ndarray:
    values = times_in(table, column, reading)
    table.reject_unread(
        column,
        values,
        f"the time must be {reading.time_format or 'Unix seconds, a date, or as --time-format says'}",
    )
    is_wild = np.abs(values) >= LATEST
    table.reject(
        is_wild, lambda row: f"the time in {table.title(column)} is not between the years 1000 and 3000"
    )
    values[is_wild] = np.nan
    return values


def times_in(table: Table, column: int, reading: Reading, day_end: bool = False) -> np.ndarray:
    """NaN where the cell is no time. With `day_end`, a date with no hour is that day's last second."""
    cells = table.columns[column]
    if cells.dtype.kind == "M":
        if table.stored.get(column) == "instant" or not (day_end or reading.time_zone):
            return seconds_in(cells)
        unit = "us" if table.elsewhere.get(column) or telling_hours(cells) else "D"
        spelled = Table(
            table.report, None, [cells.astype(f"datetime64[{unit}]").astype(str).astype(object)], table.lines
        )
        return times_in(spelled, 0, Reading(time_zone=reading.time_zone), day_end)
    if not (reading.time_format or reading.time_zone) and (plain := iso_seconds(cells, day_end)) is not None:
        return plain
    if holds_counts(table, column, reading):
        return _in_seconds(numbers_in(table, column, reading), table, column, reading, day_end)
    texts, codes = table.distinct(column)
    day_first = not reading.time_format and _day_comes_first(texts, codes, table, column, reading)
    values = np.empty(len(texts))
    for place, text in enumerate(texts):
        try:
            values[place] = _seconds(text, day_first, reading, day_end)
        except KeyError as unknown:
            raise table.report.error(
                f"cannot tell the offset of {unknown} in {brief(text)}; name its zone, as in"
                " --time-zone Europe/London",
                table.lines[np.argmax(codes == place)],
            ) from None
    return values[codes]


def holds_counts(table: Table, column: int, reading: Reading) -> bool:
    """Whether the times are numbers that count from 1970."""
    sample = table.filled_sample(column)
    if reading.time_format or (not reading.step and all(map(_COMPACT_DATE.fullmatch, sample))):
        return False
    return mostly(lambda cell: is_number(cell) and not is_date(cell), sample)


def telling_hours(cells: np.ndarray) -> list[str]:
    """One of these typed times that is not at midnight, if there is any."""
    return texts_in(cells[cells > cells.astype("datetime64[D]")][:1]) if cells.dtype.kind == "M" else []


def join_times(table: Table, columns: Sequence[int], reading: Reading) -> int:
    """Adds the column that these spell together: a date or its three parts, and then the clock's.

    Returns its position. A single column stands for itself.
    """
    if len(columns) == 1:
        return columns[0]
    parts = [texts_in(table.columns[column][:]) for column in columns]
    if table.stored.get(columns[-1]) == "duration":
        parts[-1] = [cell and str(timedelta(seconds=float(cell))) for cell in parts[-1]]
    in_date = 3 if len(parts) > 2 and not mostly(is_date, parts[0][:200]) else 1
    if not reading.time_format and len(parts) == in_date + 1 and mostly(str.isdecimal, parts[-1][:200]):
        longest = max(len(cell) for cell in parts[-1] if cell.isdecimal())  # as in 5, 530 or 53000
        digits = longest + longest % 2
        parts[-1] = [c and ":".join([*re.findall("..", c.zfill(digits)), "00"][:3]) for c in parts[-1]]

    def spelled(*cells: str) -> str:
        if reading.time_format or not all(cells):
            return " ".join(cells) * all(cells)
        date = _MIDNIGHT.sub("", "-".join(cell.zfill(2) for cell in cells[:in_date]))
        return f"{date} {':'.join(cell.zfill(2) for cell in cells[in_date:])}".rstrip()

    table.titles = table.titles and [*table.titles, "+".join(table.titles[column] for column in columns)]
    table.columns = [*table.columns, text_column(map(spelled, *parts))]
    return len(table.columns) - 1


def iso_seconds(cells: Any, day_end: bool = False) -> np.ndarray | None:
    """All at once, if Arrow holds the cells, and each is empty or ISO 8601: all with an offset, or none."""
    if isinstance(cells, Texts):
        import pyarrow as pa
        import pyarrow.compute as pc

        lengths = pc.binary_length(texts := cells.cells).to_numpy()
        texts = texts if lengths.all() else pc.if_else(lengths > 0, texts, None)
        for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")) * bool(lengths.any()):
            with contextlib.suppress(pa.ArrowInvalid):
                texts[int(lengths.argmax()) :][:1].cast(kind)  # failing on all would take long
                values = seconds_in(texts.cast(kind).to_numpy())
                values[values < datetime.min.replace(tzinfo=UTC).timestamp()] = np.nan  # Arrow has a year 0
                return values + (DAY - 1) * (lengths == len("2025-03-31")) if day_end else values
    return None


def time_order(times: np.ndarray, table: Table) -> np.ndarray:
    """The stable order of these times, with the missing ones last."""
    table.report.count("untimed", int(np.isnan(times).sum()), "row", "without a time: put after the others")
    return np.argsort(times, kind="stable")


def _in_seconds(values: np.ndarray, table: Table, column: int, reading: Reading, day_end: bool) -> np.ndarray:
    if reading.step:
        return values * reading.step
    present = values[~np.isnan(values)]
    typical = np.median(present) if len(present) else 0
    for least, divisor, unit in _UNITS:
        if typical >= least:
            table.report.note(f"read the times as {unit} since 1970")
            return values / divisor
    if SPREADSHEET_EPOCH < typical < 3 * SPREADSHEET_EPOCH and present.min() > SPREADSHEET_EPOCH:
        if "date" in table.title(column).lower():
            table.report.note("read the dates as a spreadsheet's day numbers")
            return np.round((values - SPREADSHEET_EPOCH) * DAY, 3) + (DAY - 1) * day_end * (values % 1 == 0)
        if present.max() < 3 * SPREADSHEET_EPOCH:
            table.report.note(
                "read the times as seconds; a spreadsheet's day numbers need a column titled date"
            )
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
    firsts, lasts = ({int(re.split("[-/.]", date[0])[part]) for date in dates.values()} for part in (0, 2))
    if day_first and len(lasts) > max(5, len(firsts)) and max(lasts) <= 31:
        raise table.report.error(
            f"dates such as {brief(known[0].string)} may begin with the year;"
            " pass --time-format or --date-order"
        )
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


def _seconds(text: str, day_first: bool, reading: Reading, day_end: bool) -> float:
    """Raises KeyError for an abbreviation that is not the zone's, and is not known."""
    if not reading.time_format and is_number(text) and not (is_date(text) or _COMPACT_DATE.fullmatch(text)):
        return float(text) if re.fullmatch(r"[0-9]{9,10}(\.[0-9]+)?", text) else math.nan
    try:
        moment, name = (
            _formatted(text, reading.time_format) if reading.time_format else _spelled(text, day_first)
        )
        has_hour = re.search("%[HIcX]", reading.time_format) if reading.time_format else _HOUR.search(text)
        if day_end and moment.time() == time() and not has_hour:
            moment += timedelta(seconds=DAY - 1)
        return (moment if moment.tzinfo else _in_zone(moment, name, reading.zone)).timestamp()
    except (ValueError, ArithmeticError):
        return math.nan


def _in_zone(moment: datetime, name: str | None, zone: tzinfo) -> datetime:
    """Of an hour that comes twice, the abbreviation tells which is meant. Without one it is the first."""
    for fold in (0, 1):
        if name in (None, (local := moment.replace(tzinfo=zone, fold=fold)).tzname()):
            return local
    return moment.replace(tzinfo=timezone(timedelta(hours=_ZONES[str(name)])))


def _formatted(text: str, form: str) -> tuple[datetime, str | None]:
    """`strptime` knows only this machine's abbreviations. A number has lost the zeros before it."""
    name = [None, *re.findall(r"\b(?![AP]M)[A-Z]{3,5}\b", text)][-1] if "%Z" in form else None
    if text.isdecimal():
        text = text.zfill(len(datetime(2025, 12, 31, tzinfo=UTC).strftime(form)))
    return datetime.strptime(text, form.replace("%Z", name or "%Z")), name


def _spelled(text: str, day_first: bool) -> tuple[datetime, str | None]:
    """A time, and the abbreviation that it has in place of an offset."""
    from dateutil import parser

    if _COMPACT_DATE.fullmatch(text):
        return _formatted(text.ljust(14, "0"), "%Y%m%d%H%M%S")
    with contextlib.suppress(ValueError):
        return datetime.fromisoformat(text), None
    if len(text) >= 80 or not is_date(text):
        raise ValueError
    year_last, names = _YEAR_LAST.match(text), list[str | None]()

    def offset_of(name: str | None, offset: int | None) -> int | None:
        names.append(name)
        return offset

    # In "GMT+2" people mean two hours ahead, and dateutil would take POSIX's opposite sense.
    text = re.sub(r"(?:GMT|UTC)(?=[-+][0-9])", "", text)
    moment = parser.parse(
        text, default=datetime(4, 1, 1), dayfirst=day_first and bool(year_last), tzinfos=offset_of
    )
    if moment.year == 4 or (year_last and moment.day != int(year_last[1 if day_first else 3])):
        raise ValueError
    return moment, names[0]
