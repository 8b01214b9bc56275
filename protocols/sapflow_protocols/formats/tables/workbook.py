"""A sheet of a workbook as a table, through calamine. A row's "line" is its number in the sheet."""

import io
import re
import zipfile
from collections.abc import Iterator
from datetime import datetime
from typing import Any
from xml.etree import ElementTree

from sapflow.events.errors import brief
from sapflow.tables import words
from sapflow.tables.cells import text_in
from sapflow.tables.columns import SAMPLE_ROWS
from sapflow_protocols.errors import InputError
from sapflow_protocols.formats.opening import ZIP, check_size
from sapflow_protocols.formats.reading import Reading, Report
from sapflow_protocols.formats.tables.layout import MAX_TITLE_ROWS, find_layout
from sapflow_protocols.formats.tables.lines import table_of
from sapflow_protocols.formats.tables.rows import Row, comment_test, filled_width
from sapflow_protocols.formats.tables.table import UNCALCULATED, Table

Grid = list[list[Any]]

_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_CELL_BYTES = 32  # what calamine takes for each cell of a sheet's rectangle, filled or not
_EXACT_DIGITS = 1e15  # a spreadsheet keeps 15 digits
_EDGES, _VERTICES = "edges edge edgelist links graph network relationships", "nodes vertices"
_SHEET_NAMES = {
    "graph": [_EDGES],
    "pairs": ["pairs", _EDGES],
    "signs": ["signs ratings", _EDGES],
    "labels": ["labels label classes", _VERTICES],
    "features": ["features attributes points", _VERTICES],
    "table": ["table data transactions"],
}
_SHEET_ROLES = {"labels": ("vertex", "class"), "features": ("vertex",), "table": ()}
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})([0-9]{1,7})"[^>]*(?<!/)>')
_ERROR_CELL = re.compile(rb'<c r="([A-Z]+)([0-9]+)"[^>]* t="e"[^>]*>(?:<f[^>]*>(?:[^<]*</f>)?)?<v>([^<]*)')
_FORMULA = re.compile(rb'<c r="([A-Z]+)([0-9]+)"([^>]*)><f[^>]*>(?:[^<]*</f>)?(?:<v ?/>|<v>([^<]*)</v>)?</c>')


def is_workbook(data: bytes) -> bool:
    return data.startswith((ZIP, _OLD_EXCEL))


def read_workbook(data: bytes, kind: str, reading: Reading, report: Report) -> Table:
    try:
        name, grid = _chosen_sheet(data, kind, reading, report)
    except InputError:
        raise
    except Exception as error:  # calamine, zipfile, zlib and expat each raise their own
        cause = f"cannot be read as a workbook ({error}); if it is one, save it as CSV or as .xlsx"
        raise report.error(cause) from None
    is_comment = comment_test(reading.comments)
    rows = [row for row in _rows(grid) if not is_comment(" ".join(row[1]))]
    if not rows:
        raise report.error(f"sheet {brief(name)} is empty")
    layout = find_layout(rows[:SAMPLE_ROWS], ",", kind, reading, report)
    report.facts |= {"format": "workbook", "sheet": name, "header": layout.titles is not None}
    table = table_of((row for row in rows if row[0] >= layout.start), layout, report)
    for position, line in enumerate(table.lines.tolist()):  # a number is not read again from its text
        for column, cell in zip(table.columns, grid[line - 1], strict=False):
            if type(cell) is float and not cell.is_integer():
                column[position] = cell
    return table


def _chosen_sheet(data: bytes, kind: str, reading: Reading, report: Report) -> tuple[str, Grid]:
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    parts = _sheet_parts(data, reading, report)
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    there = ", ".join(map(brief, names[:12]))

    def grid(name: str) -> Grid:
        return _grid(book, name, parts.get(name, b""), parts.get("", b""), reading, report)

    if wanted := reading.sheet_of(kind):
        named = [name for name in names if name.casefold() == wanted.casefold()]
        named += [name for number, name in enumerate(names, 1) if str(number) == wanted]
        if not named:
            raise report.error(f"has no sheet {brief(wanted)} for --sheet; it has {there}")
        name, cells = named[0], grid(named[0])
    else:
        grids = {
            sheet.name: grid(sheet.name) for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible
        }
        filled = {name: cells for name, cells in grids.items() if next(_rows(cells), None)}
        if not filled:
            raise report.error("the workbook is empty")
        name, *others = _likely_sheets(filled, kind)
        if others:
            raise report.error(f"cannot tell which sheet holds the {kind}; --sheet names one of {there}")
        if len(filled) > 1:
            report.note(f"read the sheet {brief(name)}; --sheet names another")
        cells = filled[name]
    return name, cells


def _likely_sheets(grids: dict[str, Grid], kind: str) -> list[str]:
    """By their names, then by their headers, then by being a table and not a page of notes."""
    for known in _SHEET_NAMES[kind]:
        if named := [name for name in grids if words.fold(name) in known.split()]:
            return named
    heads = {name: [row for _, row in _rows(grid[: 2 * MAX_TITLE_ROWS])] for name, grid in grids.items()}
    roles = _SHEET_ROLES.get(kind, ("source", "target"))
    titled = [n for n, rows in heads.items() if any(all(words.with_role(r, x) for x in roles) for r in rows)]
    tables = [name for name, rows in heads.items() if sum(filled_width(row) > 1 for row in rows) > 1]
    return [name for name in titled if name in tables] or tables or list(grids)


def _sheet_parts(data: bytes, reading: Reading, report: Report) -> dict[str, bytes]:
    """The XML of each sheet of an .xlsx, and under "" of the book, for what calamine does not tell."""
    if not data.startswith(ZIP):
        return {}
    archive = zipfile.ZipFile(io.BytesIO(data))
    check_size(sum(member.file_size for member in archive.infolist()), reading, report)
    if "xl/workbook.xml" not in archive.namelist():
        return {}
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    paths = {link.get("Id"): "xl/" + link.get("Target", "").removeprefix("/xl/") for link in links}
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    ids = {sheet.attrib["name"]: v for sheet in sheets for k, v in sheet.items() if k.endswith("}id")}
    parts = {name: paths[key] for name, key in ids.items()} | {"": "xl/workbook.xml"}
    return {name: archive.read(path) for name, path in parts.items() if path in archive.namelist()}


def _grid(book: Any, name: str, part: bytes, about: bytes, reading: Reading, report: Report) -> Grid:
    """A sheet's cells from its first row on, without the empty columns to the left of its table."""
    places = _FILLED_CELL.findall(part)
    width = max(map(_column_number, {letters for letters, _ in places}), default=0)
    height = max((int(row) for _, row in places), default=0)
    if width * height * _CELL_BYTES > reading.max_megabytes << 20:
        raise report.error(
            f"sheet {brief(name)} reaches row {height:,} and column {width:,}; clear any stray cell, "
            "or raise --max-megabytes"
        )
    sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    grid: Grid = sheet.to_python(skip_empty_area=False)
    for letters, row, text in _hidden_cells(part, about, report):
        grid += ([] for _ in range(len(grid), int(row)))
        (cells := grid[int(row) - 1]).extend([""] * (width - len(cells)))
        cells[_column_number(letters) - 1] = text.decode()
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        cells = grid[top : bottom + 1]
        if not cells or left >= len(cells[0]):
            continue
        for below in cells[1:]:
            if any(cell != "" for cell in below):  # a cell merged over several rows belongs to each
                below[left] = cells[0][left]
    starts = [[i for i, cell in enumerate(row) if cell != ""][:2] for row in grid[: 2 * SAMPLE_ROWS]]
    margin = min((start[0] for start in starts if len(start) > 1), default=None)
    margin = min((start[0] for start in starts if start), default=0) if margin is None else margin
    return [_without_margin(row, margin) for row in grid] if margin else grid


def _hidden_cells(part: bytes, about: bytes, report: Report) -> list[tuple[bytes, bytes, bytes]]:
    """Errors, and formulas with no result. Some programs store 0 for each, and ask for a calculation."""
    formulas = _FORMULA.findall(part) if b"<f" in part else []
    are_stand_ins = b'fullCalcOnLoad="1"' in about and all(value in (b"", b"0") for *_, value in formulas)
    unknown = [f[:2] for f in formulas if are_stand_ins or not (f[3] or b't="str"' in f[2])]
    if unknown:
        report.facts["uncalculated"] = True
    errors = _ERROR_CELL.findall(part) if b't="e"' in part else []
    return errors + [(*place, UNCALCULATED.encode()) for place in unknown]


def _without_margin(row: list[Any], margin: int) -> list[Any]:
    stray = [cell for cell in row[:margin] if cell != ""]
    return stray + row[margin:]


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))


def _rows(grid: Grid) -> Iterator[Row]:
    for index, row in enumerate(grid):
        if any(cells := [cell if cell == "" else _text(cell) for cell in row]):
            yield index, cells


def _text(cell: Any) -> str:
    if type(cell) in (int, float) and abs(cell) >= _EXACT_DIGITS:
        mantissa, exponent = f"{cell:.14E}".split("E")
        return f"{mantissa.rstrip('0').rstrip('.')}E{exponent}"
    return cell.isoformat() if isinstance(cell, datetime) else text_in(cell)
