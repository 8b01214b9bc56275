"""Under a schema, where a row's time and its dates fall in the calendar, in UTC. Monday is weekday 0.

How far a date is from the row's time is one of its own features.
"""

from datetime import UTC, datetime

from sapflow.compiled import helper
from sapflow.events.times import DAY, HOUR
from sapflow.features.columns import Block, Column, each, under_schema
from sapflow.features.row_index import date_in, is_row
from sapflow.features.source import Source
from sapflow.features.words import Facts, Legend, Reason, Topic
from sapflow.graph.features import cells

BLOCKS = {
    "clock": Block("time.hour time.weekday", under_schema),
    "dates": Block("hour weekday day month", each("field", "dates")),
}
QUOTED = {"calendar": "time.hour time.weekday weekday day month"}
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_ROUNDING = 2e-4  # of an hour in single precision, in minutes
_ERA, _FROM_MARCH_OF_YEAR_0 = 146_097, 719_468  # days: in 400 years, and up to 1970


@helper
def write(source: Source, vertex: int, now: float) -> None:
    index, features, out = source.by_row, source.features, source.out
    if not (source.of_rows and is_row(index, vertex)):
        return
    out.clock[0].hour, out.clock[0].weekday = _in_week(index.rows[vertex].time)
    for cell in cells(features, vertex):
        place = index.field_parts[source.feature_index.fields[features.columns[cell]]] - index.first_date
        if place >= 0:
            its, date = out.dates[place], date_in(index, vertex, features.values[cell])
            its.hour, its.weekday = _in_week(date)
            its.day, its.month = _in_year(int(date // DAY))


@helper
def _in_week(time: float) -> tuple[float, float]:
    return time % DAY / HOUR, (time // DAY + 3) % 7


@helper
def _in_year(days: int) -> tuple[int, int]:
    """The day and the month, by Howard Hinnant's formulas for years that begin in March."""
    of_era = (days + _FROM_MARCH_OF_YEAR_0) % _ERA
    year = (of_era - of_era // 1460 + of_era // 36_524 - of_era // (_ERA - 1)) // 365
    of_year = of_era - 365 * year - year // 4 + year // 100
    month = (5 * of_year + 2) // 153
    return of_year - (153 * month + 2) // 5 + 1, (month + 2) % 12 + 1


def topic(column: Column) -> Topic:
    return column._replace(what="calendar")


def subject(legend: Legend, topic: Topic) -> str:
    return f"{legend.fields[topic.field]} in the calendar" if topic.field >= 0 else "its time of the week"


def reason(facts: Facts, topic: Topic) -> Reason | None:
    if topic.field < 0:
        minutes = int(60 * facts.read(topic, "time.hour") + _ROUNDING) % (24 * 60)
        name = _WEEKDAYS[int(facts.read(topic, "time.weekday"))]
        return Reason(f"it came on a {name} at {minutes // 60:02}:{minutes % 60:02} UTC")
    title = facts.legend.fields[topic.field]
    weekday, day, month = (facts.read(topic, what) for what in ("weekday", "day", "month"))
    if not day > 0:
        return Reason(f"it has no {title}", feature=title)
    date = f"{_WEEKDAYS[int(weekday)]}, {day:.0f} {datetime(2000, int(month), 1, tzinfo=UTC):%B}"
    return Reason(f"{title} is {date}", feature=title)
