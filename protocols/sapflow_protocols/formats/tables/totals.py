"""Rows of totals under a table, which a spreadsheet's author added and which are no vertices."""

import re

import numpy as np

from sapflow.events.errors import brief
from sapflow.tables.cells import MISSING, is_number, is_quantity, mostly
from sapflow.tables.columns import texts_in
from sapflow_protocols.errors import InputError
from sapflow_protocols.formats.reading import Reading, Report
from sapflow_protocols.formats.tables.numbers import distinct_numbers
from sapflow_protocols.formats.tables.table import Table

TOTAL = re.compile(
    r"(?P<plain>(grand |sub-?)?total(s|e|es)?( \w+| \(.*\))?"
    r"|gesamt(summe|ergebnis)?|summe|totaal|合计|合計)\s?:?"
    r"|(sum|all|overall|count|average|avg|mean|median|min(imum)?|max(imum)?)\s?:?",
    re.IGNORECASE,
)
_LAST_ROWS = 4
_MOST_COLUMNS = 50


def without_totals(table: Table) -> Table:
    """A row is skipped if its figures bear its title out, and otherwise only noted."""
    last = [texts_in(column[-_LAST_ROWS:]) for column in table.columns[:_MOST_COLUMNS]]
    found: list[tuple[int, int, list[str]]] = []
    for row, cells in zip(
        range(len(table) - 1, 0, -1), reversed(list(zip(*last, strict=True))), strict=False
    ):
        filled = [column for column, cell in enumerate(cells) if cell not in MISSING]
        if len(cells) < 2 or not filled or not TOTAL.fullmatch(cells[filled[0]]):
            break
        if not all(is_quantity(cells[column]) for column in filled[1:]):
            break
        found.append((row, filled[0], list(cells)))
    for row, column, cells in reversed(found):
        line, title = table.lines[row], brief(cells[column])
        if _is_summary(table, row, column, cells):
            more = f" and {len(table) - row - 1} more" if row < len(table) - 1 else ""
            table.note(f"skipped line {line}{more} as totals: {title}")
            return table.head(row)
        table.note(f"line {line} begins with {title} and was read as data; remove it if it holds totals")
    return table


def _is_summary(table: Table, rows: int, named: int, cells: list[str]) -> bool:
    """`rows` is the number of rows of data, and `named` the column with the word."""
    names = table.sample(named)[:rows]
    if cells[named] in names:
        return False
    figures = [column for column, cell in enumerate(cells) if column != named and cell not in MISSING]
    plain = (TOTAL.fullmatch(cells[named]) or {"plain": None})["plain"]
    if plain and (len(figures) < len(cells) - 1 or mostly(is_number, names)):
        return True
    return rows > 1 and any(
        _sums_up(table, rows, column, cells[column], bool(plain)) for column in figures[:5]
    )


def _sums_up(table: Table, rows: int, column: int, cell: str, plain: bool) -> bool:
    quiet = Table(Report("", table.report.facts), table.titles, table.columns, table.lines)
    try:
        texts, numbers, codes = distinct_numbers(quiet, column, Reading())
    except InputError:  # the decimal mark is unclear, and either one gives the same sum
        texts, numbers, codes = distinct_numbers(quiet, column, Reading(decimal="point"))
    figure, above = numbers[texts.index(cell)], numbers[codes[:rows]]
    above = above[~np.isnan(above)]
    if not len(above):
        return bool(figure == rows)
    if not plain and figure in above and above.min() >= 0 and above.max() <= 1:
        return False  # a class, of a vertex that happens to be called "mean"
    summaries = [above.sum()] if plain else [above.sum(), above.mean()]
    return bool(np.isclose(summaries, figure, rtol=2e-3, atol=0.0051).any())
