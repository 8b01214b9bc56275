"""Reads one cell of a row, by its column's kind. A reader returns None for a missing value."""

import re
import unicodedata
from collections.abc import Callable
from math import isfinite
from numbers import Real
from typing import Any

from sapflow.events.errors import EventError, brief
from sapflow.events.times import LATEST, check_time, text_of_time
from sapflow.events.values import (
    MAX_FEATURE_SIZE,
    MAX_NAME_LENGTH,
    as_label,
    as_meta,
    as_name,
    as_time,
    is_missing,
    plain,
    text_of,
)

_WHOLE = re.compile(r"(0|-?[1-9][0-9]*)\.0+")
_SECONDS = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_COMPACT_DAY = re.compile(r"(19|20)[0-9]{2}(0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01])")
_LEAST_DATE = 1e6  # in seconds. A smaller number is a year, or a spreadsheet's count of days.
_BOOLEANS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}


def read_key(value: Any) -> str | None:
    """One text for 50, 50.0 and "50", for True and "true", and for both of Unicode's spellings of é."""
    if type(value) is int and abs(value) < 1 << 63:
        return str(value)
    if type(value) is not str:
        if is_missing(value := plain(value)):
            return None
        is_fraction = type(value) is float and isfinite(value) and not value.is_integer()
        value = repr(value) if is_fraction else text_of(as_label(value, "its value"))
    if not (text := value.strip()):
        return None
    if text[-1] == "0" and (whole := _WHOLE.fullmatch(text)):
        text = whole[1]
    if len(text) > MAX_NAME_LENGTH or not text.isascii():
        text = unicodedata.normalize("NFC", str(as_name(text, "its value")))
    return _BOOLEANS.get(text, text)


def _number(value: Any) -> float | None:
    if type(value) is float and abs(value) <= MAX_FEATURE_SIZE:
        return value
    if _is_blank(value := plain(value)):
        return None
    try:
        if type(value) is not bool and abs(number := float(value)) <= MAX_FEATURE_SIZE:
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    raise EventError(f"its value must be a number within ±{MAX_FEATURE_SIZE:g}, not {brief(value)}")


def read_time(value: Any) -> float | None:
    if type(value) is float and abs(value) < LATEST:
        return value
    if _is_blank(value):
        return None
    if isinstance(value, str):
        is_number = _SECONDS.fullmatch(value := value.strip()) and not _COMPACT_DAY.fullmatch(value)
        value = float(value) if is_number else value
    seconds = as_time(value)
    if type(plain(value)) is int and _COMPACT_DAY.fullmatch(str(value)):
        raise EventError(f'{value} may be a date or Unix seconds: send "{value}" for a date, or {value}.0')
    if type(plain(value)) in (int, float):
        check_time(abs(seconds))
    return seconds


def _date(value: Any) -> str | None:
    if _is_blank(value):
        return None
    if isinstance(value, str | Real) and _SECONDS.fullmatch(key := str(read_key(value))):
        if abs(float(key)) < _LEAST_DATE:
            raise EventError(f"its value must be ISO 8601 text or Unix seconds, not {brief(value)}")
        value = key
    as_time(text := text_of_time(read_time(value) or 0.0))  # an offset may have taken it out of the calendar
    return text


def _text(value: Any) -> str | None:
    return as_meta(value.strip()) or None if isinstance(value, str) else read_key(value)


def _is_blank(value: Any) -> bool:
    return is_missing(value) or (isinstance(value, str) and not value.strip())


READERS: dict[str, Callable[[Any], Any]] = {
    "numbers": _number,
    "categories": read_key,
    "dates": _date,
    "texts": _text,
}
