"""A column as numbers, with a decimal point or a decimal comma.

Python's `float` reads them. What is done here is to take off the marks that people put around the digits.
"""

import math
import re

import numpy as np

from sapflow.events.errors import brief
from sapflow.tables.cells import MISSING, bare_amount, without_group_gaps
from sapflow.tables.columns import texts_in
from sapflow_protocols.formats.reading import Reading
from sapflow_protocols.formats.tables.table import Table
from sapflow_protocols.formats.tables.texts import Texts

_EXPONENT = r"(?:[eE][-+]?[0-9]+)?"
_LAKHS = r"[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"  # as in India
_PLAIN = re.compile(r"[-+0-9.,eE]*")
_FORMS = {
    "point": re.compile(
        rf"[-+]?(?:[0-9]*|[1-9][0-9]{{0,2}}(?:,[0-9]{{3}})+|{_LAKHS})(?:\.[0-9]*)?{_EXPONENT}"
    ),
    "comma": re.compile(rf"[-+]?(?:[0-9]*|[1-9][0-9]{{0,2}}(?:\.[0-9]{{3}})+)(?:,[0-9]*)?{_EXPONENT}"),
}


def read_numbers(
    table: Table, column: int, role: str, reading: Reading, missing: frozenset[str] = MISSING
) -> np.ndarray:
    """Floats, NaN where the cell is missing. A row whose cell is no finite number is refused."""
    values = numbers_in(table, column, reading)
    table.reject_unread(column, values, f"{role} must be a finite number", missing)
    return values


def numbers_in(table: Table, column: int, reading: Reading) -> np.ndarray:
    """NaN where the cell is no finite number."""
    if (values := plain_numbers(table, column, reading)) is None:
        _, distinct, codes = distinct_numbers(table, column, reading)
        return distinct[codes]
    values[np.isinf(values)] = np.nan
    return values


def plain_numbers(table: Table, column: int, reading: Reading) -> np.ndarray | None:
    """All at once, unless some cell has marks around its digits, or the column may have decimal commas."""
    if (cells := table.columns[column]).dtype.kind in "iuf":
        return cells.astype(float)
    has_commas = reading.decimal == "comma" or "," in "".join(table.elsewhere.get(column, ()))
    return cells.floats() if isinstance(cells, Texts) and not has_commas else None


def distinct_numbers(table: Table, column: int, reading: Reading) -> tuple[list[str], np.ndarray, np.ndarray]:
    """A column's different cells as text and as floats, NaN for no finite number; and each row's position."""
    cells, codes = table.numbered([column])
    texts = texts_in(cells)
    stored = np.array([type(cell) is float for cell in cells.tolist()], bool)
    typed = ["" if skip else text for text, skip in zip(texts, stored, strict=True)]
    if table.columns[column].dtype.kind == "f" or table.stored.get(column) == "number":
        typed, reading = texts, Reading(decimal="point")
    values = _parse_numbers(typed, table, column, reading)
    values[stored] = cells[stored]
    return texts, values, codes[:, 0]


def is_readable(text: str) -> bool:
    """Whether a cell is a number with one decimal mark or the other."""
    return not math.isnan(_number(_bare([text])[0], "point", strict=False))


def telling_numbers(texts: list[str]) -> list[str]:
    """At most two of these cells, which say all that they do about the decimal mark."""
    point, comma = _by_mark(_bare(texts))
    return [min(only) for only in (point - comma, comma - point) if only]


def _bare(texts: list[str]) -> list[str]:
    if _PLAIN.fullmatch("".join(texts)) and not any(text.endswith("-") for text in texts):
        return texts
    return [bare_amount(without_group_gaps(text)).replace("−", "-") for text in texts]


def _by_mark(texts: list[str]) -> list[set[str]]:
    """The cells that could have a decimal point, and those that could have a decimal comma."""
    return [{text for text in texts if form.fullmatch(text)} for form in _FORMS.values()]


def _parse_numbers(texts: list[str], table: Table, column: int, reading: Reading) -> np.ndarray:
    texts = _bare(texts)
    known = texts + table.elsewhere.get(column, [])
    decimal = reading.decimal or (_decimal_mark(known, table, column) if "," in "".join(known) else "point")
    return np.array([_number(text, decimal, strict=bool(reading.decimal)) for text in texts], float)


def _number(text: str, decimal: str, strict: bool) -> float:
    if not _FORMS[decimal].fullmatch(text):
        # 0.5 among decimal commas can mean only one thing.
        return math.nan if strict else _number(text, "point" if decimal == "comma" else "comma", True)
    try:
        value = float(
            text.replace(",", "") if decimal == "point" else text.replace(".", "").replace(",", ".")
        )
    except ValueError:
        return math.nan
    return value if math.isfinite(value) else math.nan


def _decimal_mark(texts: list[str], table: Table, column: int) -> str:
    """The mark that the column's clear cells use. It decides cells such as 1,234."""
    point, comma = _by_mark(texts)
    unclear = sorted(text for text in point & comma if "," in text or "." in text)
    if bool(point - comma) != bool(comma - point):
        return "point" if point - comma else "comma"
    if not unclear:
        return "point"
    if table.report.facts.get("delimiter") == "semicolon" and point == comma:
        table.report.note(f"read {unclear[0]} with a decimal comma; if it is not one, pass --decimal point")
        return "comma"
    rows = (row for row, cell in enumerate(texts_in(table.columns[column][:])) if unclear[0] in cell)
    raise table.report.error(
        f"{brief(unclear[0])} in column {table.title(column)} may have a decimal mark or a thousands mark; "
        "pass --decimal point or --decimal comma",
        table.lines[next(rows, 0)],
    )
