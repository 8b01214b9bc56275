"""The name or the label that a cell's text stands for."""

import re
from decimal import Decimal

from sapflow.events.values import Label, Name
from sapflow.tables.cells import MISSING, trim, without_group_gaps
from sapflow_protocols.formats.csv_out import unguard

_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,37})(?:\.0+|,00?)?|(0)E-[0-9]+")
_SCIENTIFIC = re.compile(r"-?[0-9]\.?([0-9]*)[eE]\+([0-9]{2})")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}(?:[, ][0-9]{3}){1,5}")
_POINTED = re.compile(r"[1-9][0-9]{0,2}(?:\.[0-9]{3}){1,2}")
_ROUNDED = re.compile(r"-?[0-9](?:[.,][0-9]+)?[eE]\+[0-9]{2,3}|[0-9]{17,}\.0")
_ROUNDED_FROM = 11  # spreadsheets show numbers from 1e11 on with six digits, and save them so


def ungrouped(names: list[Name], points: bool) -> list[Name] | None:
    """Names such as 1,033, or with `points` 1.033, as integers: if each from 1000 on has thousands marks."""
    plain: list[Name] = []
    for name in names:
        if isinstance(name, int) and name < 1000:
            plain.append(name)
        elif isinstance(name, str) and (_POINTED if points else _GROUPED).fullmatch(name):
            plain.append(int(re.sub("[,. ]", "", name)))
        else:
            return None
    return None if plain == names else plain


def to_name(cell: str) -> Name:
    """`7`, `7.0` and NumPy's `7.000000e+00` are the integer 7; `007` stays text."""
    text = trim(cell)
    if not text or text[0].isalpha():
        return text
    if whole := _WHOLE.fullmatch(without_group_gaps(text) if text.isdecimal() else text):
        digits = whole[1] or whole[2]
        return text if lost_digits(text) else int(digits) if len(digits.lstrip("-")) < 20 else digits
    if (parts := _SCIENTIFIC.fullmatch(text)) and int(parts[2]) <= max(
        min(len(parts[1]), 15), _ROUNDED_FROM - 1
    ):
        value = Decimal(text)
        return int(value) if value == int(value) else text
    return unguard(text)


def lost_digits(name: Name) -> bool:
    """Whether a name looks like a long number that has been a float, as 1.23457E+11 has."""
    return isinstance(name, str) and name[-1:].isdigit() and bool(_ROUNDED.fullmatch(name))


def to_label(cell: str, keep_missing: bool = False) -> Label | None:
    text = trim(cell)
    if not text or (text in MISSING and not keep_missing):
        return None
    if text in ("true", "false"):
        return text == "true"
    return to_name(text)
