"""A table that is a matrix: square, as Gephi, pandas and NumPy write one, or of two kinds of vertex."""

import numpy as np

from sapflow.tables import words
from sapflow.tables.cells import MISSING, is_number, mostly
from sapflow.tables.columns import texts_in
from sapflow_protocols.formats.networks.network import Listing
from sapflow_protocols.formats.reading import Reading
from sapflow_protocols.formats.tables.names import to_name
from sapflow_protocols.formats.tables.numbers import read_numbers
from sapflow_protocols.formats.tables.table import Table, text_column
from sapflow_protocols.formats.tables.totals import TOTAL

_LEAST_UNTITLED = 5  # a smaller square could as well be a few edges with weights and times
_SQUARE, _TWO_MODE = "an adjacency matrix", "a two-mode table"
_MARKS = {"x": "1", "✓": "1", "true": "1", "yes": "1", "false": "0", "no": "0"}


def read_matrix(table: Table, reading: Reading) -> Listing | None:
    """None if the table is no matrix. Zero and empty cells are no link."""
    if table.titles is None:
        square = len(table) == len(table.columns) >= _LEAST_UNTITLED
        if not square or table.sample(0)[0].strip("0.e+") not in ("", "1"):
            return None
        names = text_column(map(str, range(len(table))))
        return _listing(table, _SQUARE, names, names, table.others(()), reading)
    columns = table.others([0])
    if len(columns) > 2 and TOTAL.fullmatch(table.titles[-1]):
        columns.pop()
    top = text_column(table.titles[column] for column in columns)
    if len(columns) < 2 or not len(table):
        return None
    if len(table) == len(top) and _names(table.columns[0][:]) == _names(top):  # in any order
        return _listing(table, _SQUARE, _side(table), top, columns, reading)
    if not _is_two_mode(table, columns):
        return None
    side = _side(table)
    shared = _names(side) & _names(top)
    if shared != _names(top) != _names(side) and any(isinstance(name, int) for name in shared):
        table.note("numbers both its rows and its columns, so the columns were named b1, b2 and so on")
        top = "b" + top
    return _listing(table, _TWO_MODE, side, top, columns, reading)


def _side(table: Table) -> np.ndarray:
    return text_column(texts_in(table.columns[0][:]))


def _names(cells: np.ndarray) -> set[object]:
    return set(map(to_name, texts_in(cells)))


def _as_count(cell: str) -> str:
    return "0" if cell in MISSING else _MARKS.get(cell.lower()) or str(to_name(cell))


def _is_two_mode(table: Table, columns: list[int]) -> bool:
    """Different names down the side and along the top, and between them flags or counts with many zeros."""
    titles, side = [(table.titles or [])[column] for column in columns], table.sample(0)
    if len(set(side)) < len(side) or len(set(titles) - {""}) < len(titles):
        return False
    if any(table.with_role(role, [0]) for role in ("source", "target", "weight", "sign", "time", "class")):
        return False
    samples = [list(map(_as_count, table.sample(column))) for column in columns[:200]]
    cells = [cell for sample in samples for cell in sample]
    strays = sum(not is_number(cell) for cell in cells)  # their rows are refused later
    if strays > (len(cells) + 10) // 20:
        return False
    zeros = [sample.count("0") for sample in samples]
    named = not mostly(is_number, side)
    if sum(zeros) + cells.count("1") + strays == len(cells) > sum(zeros) + strays:
        is_star = zeros[0] in (0, len(side)) and not named  # every edge ends at the vertex 0, or at 1
        return not is_star and (named or len(columns) > 2 or len(side) > 4)
    if len(columns) < 3 or any(words.subject(title) in ("time", "amount") for title in titles[:2]):
        return False
    if named and not (table.titles or [])[0] and not any(map(words.subject, titles[:2])):
        return True
    return all(zeros[:2]) and sum(zeros) >= (0.3 if named else 0.5) * len(cells)


def _listing(
    table: Table, form: str, side: np.ndarray, top: np.ndarray, columns: list[int], reading: Reading
) -> Listing:
    report = table.report
    report.facts["format"] = form.partition(" ")[2]
    report.note(f"read as {form}; if it lists edges, pass --source-column and --target-column")
    for column in columns:
        if table.columns[column].dtype == object:
            cells = table.columns[column][:].tolist()
            table.columns[column] = text_column(_MARKS.get(str(cell).strip().lower(), cell) for cell in cells)
    matrix = np.column_stack([read_numbers(table, column, "a weight", reading) for column in columns])
    rows, places = np.nonzero(np.nan_to_num(matrix) * table.good[:, None])
    cells = [side[rows], top[places], matrix[rows, places]]
    edges = Table(report, ["source", "target", "weight"], cells, table.lines[rows])
    known = _names(side)
    names = np.concatenate([side, top[[to_name(name) not in known for name in top]]])
    lines = np.concatenate([table.lines, np.full(len(names) - len(side), table.lines[0])])
    return Listing(edges, Table(report, ["id"], [names], lines))
