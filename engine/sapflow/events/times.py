"""Durations, and what the clock asks of times."""

import math
import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from sapflow.events.errors import EventError, brief

USUAL_LEAP = "30d"
HOUR, DAY = 3600.0, 86_400.0
LATEST = datetime(3001, 1, 1, tzinfo=UTC).timestamp()
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_DURATION = re.compile(r"\s*([0-9]{1,15}(?:\.[0-9]{0,9})?|\.[0-9]{1,9}) ?([smhdw])\s*")


def as_duration(value: object, option: str) -> str:
    """One spelling for each length, which is what a state stores: "2160h" becomes "90d"."""
    seconds = Decimal(0)
    if isinstance(value, timedelta):
        seconds = Decimal(str(value.total_seconds()))
    elif isinstance(value, str) and (parts := _DURATION.fullmatch(value)):
        seconds = Decimal(parts[1]) * _UNITS[parts[2]]
    if not 0 < seconds < LATEST:
        raise ValueError(
            f"--{option.replace('_', '-')} ({option} in Python) must be a number above 0 and a unit, "
            f"s, m, h, d or w, such as 90d; not {brief(value)}"
        )
    unit = next((unit for unit in "dhm" if not seconds % _UNITS[unit]), "s")
    return f"{(seconds / _UNITS[unit]).normalize():f}{unit}"


def seconds_of(duration: str | None) -> float:
    """Of what `as_duration` gave. None is for ever."""
    return math.inf if duration is None else float(duration[:-1]) * _UNITS[duration[-1]]


def text_of_time(time: float) -> str:
    try:
        return (datetime(1970, 1, 1) + timedelta(seconds=time)).isoformat(timespec="seconds") + "Z"
    except OverflowError:
        return f"{time:g}"


def text_of_span(seconds: float) -> str:
    units = (("day", DAY), ("hour", HOUR), ("minute", 60))
    unit, length = next((pair for pair in units if seconds >= 2 * pair[1]), ("second", 1))
    return f"{seconds / length:,.0f} {unit}{'s' * (round(seconds / length) != 1)}"


def check_time(time: float) -> None:
    if time >= LATEST:
        raise EventError(
            f"time {time:.16g} is past the year 3000, and is probably in milliseconds: "
            "divide by 1000 to send Unix seconds, or send ISO 8601 text"
        )
