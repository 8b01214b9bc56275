"""What the text of one cell stands for."""

import re
from collections.abc import Callable, Iterable
from decimal import Decimal

from sapflow.values import Label, Name
from sapflow_protocols.formats.csv_out import unguard

MISSING = frozenset({"", "-", "NA", "NaN", "nan", "NAN", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "\\N"})
_BLANKS = " \t\n\v\f\xa0\u2007\u2009\u202f\u3000\u200b\ufeff"
_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,18})(?:\.0+|,00?)?")
_SCIENTIFIC = re.compile(r"-?[0-9]\.([0-9]+)[eE]\+([0-9]{2})")
_NUMBER = re.compile(r"[-+−]?(?:[0-9][0-9.,]*|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?")
_DATE = re.compile(
    r"[0-9]{1,4}([-/.]) ?[0-9]{1,2}\1 ?[0-9]{1,4}\b"
    r"|(?=.*[0-9]{2}).{0,12}\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}[ ,./-]+[0-9]",
    re.IGNORECASE,
)


def trim(text: str) -> str:
    return text.strip(_BLANKS)


def to_name(cell: str) -> Name:
    """`7`, `7.0` and NumPy's `7.000000e+00` are the integer 7; `007` stays text."""
    text = trim(cell)
    if not text or text[0].isalpha():
        return text
    if whole := _WHOLE.fullmatch(text):
        return int(whole[1])
    if (parts := _SCIENTIFIC.fullmatch(text)) and int(parts[2]) <= min(len(parts[1]), 15):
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
    return bool(_NUMBER.fullmatch(text))


def is_date(text: str) -> bool:
    return bool(_DATE.match(text))


def is_time(text: str) -> bool:
    """A date, or a number as large as Unix times since 1973 are."""
    digits = re.split("[.,]", text)[0]
    return is_date(text) or (digits.isdecimal() and len(digits) >= 9)


def mostly(test: Callable[[str], bool], cells: Iterable[str]) -> bool:
    """Whether more than half of the cells that hold something pass the test."""
    results = [test(cell) for cell in cells if cell not in MISSING]
    return 2 * sum(results) > len(results)
