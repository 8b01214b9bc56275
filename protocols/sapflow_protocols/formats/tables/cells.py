"""What the text of one cell stands for."""

import re
from collections.abc import Callable, Iterable
from decimal import Decimal

from sapflow.events.values import Label, Name
from sapflow_protocols.formats.csv_out import unguard

MISSING = frozenset({"", "-", "NA", "NaN", "nan", "NAN", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "\\N"})
_BLANKS = " \t\n\v\f\xa0\u2007\u2009\u202f\u3000\u200b\ufeff"
_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,18})(?:\.0+|,00?)?")
_SCIENTIFIC = re.compile(r"-?[0-9]\.?([0-9]*)[eE]\+([0-9]{2})")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}(?:[, ][0-9]{3}){1,5}")
_GROUP_GAPS = re.compile("(?<=[0-9])[ '’\xa0\u202f\u2009](?=[0-9]{3}(?![0-9]))")
_ROUNDED_FROM = 11  # spreadsheets show numbers from 1e11 on with six digits, and save them so
_NUMBER = re.compile(r"[-+−]?(?:[0-9][0-9.,]*|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?")
_LARGE_NUMBER = re.compile(
    r"([0-9]{9,}|[0-9]{1,3}([.,][0-9]{3}){3,})([.,][0-9]+)?|[1-9]([.,][0-9]+)?[eE]\+?(0?[89]|1[0-9])"
)
_DATE = re.compile(
    r"[0-9]{1,4}([-/.]) ?[0-9]{1,2}\1 ?[0-9]{1,4}\b"
    r"|(?=.*[0-9]{2}).{0,12}\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}[ ,./-]+[0-9]",
    re.IGNORECASE,
)


def trim(text: str) -> str:
    return text.strip(_BLANKS).replace("\xa0", " ")


def without_group_gaps(text: str) -> str:
    """1 200 and 1'200 as 1200."""
    return _GROUP_GAPS.sub("", text)


def grouped_integer(name: Name) -> int | None:
    """The integer that a name such as 1,033 would be, had a spreadsheet added the thousands marks."""
    return int(re.sub("[, ]", "", name)) if isinstance(name, str) and _GROUPED.fullmatch(name) else None


def to_name(cell: str) -> Name:
    """`7`, `7.0` and NumPy's `7.000000e+00` are the integer 7; `007` stays text."""
    text = trim(cell)
    if not text or text[0].isalpha():
        return text
    if whole := _WHOLE.fullmatch(text):
        return int(whole[1])
    if (parts := _SCIENTIFIC.fullmatch(text)) and int(parts[2]) <= max(
        min(len(parts[1]), 15), _ROUNDED_FROM - 1
    ):
        value = Decimal(text)
        return int(value) if value == int(value) else text
    return unguard(text)


def lost_digits(name: Name) -> bool:
    """Whether a name looks like a long number that a spreadsheet rounded, as in 1.23457E+11."""
    return isinstance(name, str) and "E+" in name and bool(_SCIENTIFIC.fullmatch(name.replace(",", ".")))


def to_label(cell: str, keep_missing: bool = False) -> Label | None:
    text = trim(cell)
    if not text or (text in MISSING and not keep_missing):
        return None
    if text in ("true", "false"):
        return text == "true"
    return to_name(text)


def is_number(text: str) -> bool:
    return bool(len(text) < 400 and (_NUMBER.fullmatch(text) or _NUMBER.fullmatch(without_group_gaps(text))))


def is_date(text: str) -> bool:
    return bool(_DATE.match(text[:100]))


def is_time(text: str) -> bool:
    """A date, or a number as large as Unix times since 1973 are."""
    return is_date(text) or bool(_LARGE_NUMBER.fullmatch(without_group_gaps(text)))


def mostly(test: Callable[[str], bool], cells: Iterable[str]) -> bool:
    """Whether more than half of the cells that hold something pass the test."""
    results = [test(cell) for cell in cells if cell not in MISSING]
    return 2 * sum(results) > len(results)
