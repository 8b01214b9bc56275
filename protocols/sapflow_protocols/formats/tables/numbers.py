"""A column as numbers, with a decimal point or a decimal comma."""

import math
import re

import numpy as np

from sapflow.events.errors import brief
from sapflow_protocols.formats.reading import Reading
from sapflow_protocols.formats.tables.cells import MISSING, without_group_gaps
from sapflow_protocols.formats.tables.table import Table

_EXPONENT = r"(?:[eE][-+]?[0-9]+)?"
_FORMS = {
    "point": re.compile(rf"[-+]?(?:[0-9]*|[1-9][0-9]{{0,2}}(?:,[0-9]{{3}})+)(?:\.[0-9]*)?{_EXPONENT}"),
    "comma": re.compile(rf"[-+]?(?:[0-9]*|[1-9][0-9]{{0,2}}(?:\.[0-9]{{3}})+)(?:,[0-9]*)?{_EXPONENT}"),
}


def read_numbers(table: Table, column: int, role: str, reading: Reading) -> np.ndarray:
    """Floats, NaN where the cell is missing. A row whose cell is no finite number is refused."""
    if table.columns[column].dtype != object and (reading.decimal != "comma" or not table.reread):
        return table.columns[column].astype(float)
    texts, codes = table.distinct(column)
    values = parse_numbers(texts, table, column, reading)
    bad = np.isnan(values) & np.array([text not in MISSING for text in texts], bool)
    table.reject(bad[codes], lambda row: f"{role} must be a finite number, not {brief(texts[codes[row]])}")
    return values[codes]


def parse_numbers(texts: list[str], table: Table, column: int, reading: Reading) -> np.ndarray:
    """The different cells of a column as floats, NaN for those that are not finite numbers."""
    joined = "".join(texts)
    if not joined.isascii() or " " in joined or "'" in joined:
        texts = [without_group_gaps(text).replace("−", "-") for text in texts]
    decimal = reading.decimal or (_decimal_mark(texts, table, column) if "," in joined else "point")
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
    point, comma = ({text for text in texts if form.fullmatch(text)} for form in _FORMS.values())
    unclear = sorted(text for text in point & comma if "," in text or "." in text)
    if bool(point - comma) != bool(comma - point):
        return "point" if point - comma else "comma"
    if not unclear:
        return "point"
    if table.report.facts.get("delimiter") == "semicolon" and point == comma:
        table.report.note(f"read {unclear[0]} with a decimal comma; if it is not one, pass --decimal point")
        return "comma"
    rows = (row for row, cell in enumerate(table.columns[column]) if unclear[0] in cell)
    raise table.report.error(
        f"{brief(unclear[0])} in column {table.title(column)} may have a decimal mark or a thousands mark; "
        "pass --decimal point or --decimal comma",
        table.lines[next(rows, 0)],
    )
