"""A large delimited file through Arrow's parser, unless the line reader could read it differently."""

import re
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from sapflow.tables.cells import BLANKS
from sapflow_protocols.formats.reading import Reading, Report
from sapflow_protocols.formats.tables.layout import Layout
from sapflow_protocols.formats.tables.numbering import blocks
from sapflow_protocols.formats.tables.rows import SPACES, comment_test, note_marked_rows
from sapflow_protocols.formats.tables.table import Table
from sapflow_protocols.formats.tables.texts import Texts, typed

_BLOCK_BYTES = 1 << 20


def read_in_bulk(data: bytes, layout: Layout, reading: Reading, report: Report) -> Table | None:
    offset = 0
    for _ in range(layout.start):
        offset = data.find(b"\n", offset) + 1
    marked = _marked_rows(data, offset, reading, layout)
    if marked is None or (layout.start and not offset):
        return None
    if layout.delimiter == SPACES:
        if b'"' in data and (b"\t" in data or b"  " in data):
            return None
        data, offset = _single_spaced(data[offset:]), 0
    columns = None if _has_odd_quotes(data, layout) else _parse(data, offset, layout)
    lines = None if columns is None else _line_numbers(data, offset, len(columns[0]))
    if columns is None or lines is None or _may_have_odd_rows(columns, layout, data):
        return None
    note_marked_rows(marked, report)
    lines += layout.start
    return Table(report, layout.titles, columns, lines)


def _single_spaced(data: bytes) -> bytes:
    data = data.replace(b"\t", b" ")
    while b"  " in data:
        data = data.replace(b"  ", b" ")
    return data.replace(b" \n", b"\n").replace(b"\n ", b"\n").strip(b" ")


def _has_odd_quotes(data: bytes, layout: Layout) -> bool:
    """Whether a quote does not close on its line, or opens after a space, which Arrow takes as text."""
    if b'"' not in data:
        return False
    codes = np.frombuffer(data, np.uint8)
    marks = codes[(codes == ord('"')) | (codes == ord("\n"))]
    if (np.diff(np.flatnonzero(marks == ord("\n")), prepend=-1, append=len(marks)) % 2 == 0).any():
        return True
    spaced = rb'(?:^|%b) +"' % re.escape(layout.delimiter.encode())
    return layout.delimiter != SPACES and b' "' in data and bool(re.search(spaced, data, re.MULTILINE))


def _parse(data: bytes, offset: int, layout: Layout) -> list[Any] | None:
    """Every cell is read as text, since a guess at its type would lose a name's spelling."""
    import pyarrow as pa
    from pyarrow import csv

    names = [str(column) for column in range(layout.width)]
    try:
        cells = csv.read_csv(
            pa.BufferReader(pa.py_buffer(data)[offset:]),
            csv.ReadOptions(column_names=names, block_size=_BLOCK_BYTES),
            csv.ParseOptions(delimiter=layout.delimiter),
            csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    with ThreadPoolExecutor(pa.cpu_count()) as threads:
        return list(threads.map(typed, cells.columns))


def _marked_rows(data: bytes, offset: int, reading: Reading, layout: Layout) -> int | None:
    """How many rows of data begin with # or %, or None if there may be comments among the rows."""
    markers = "#%/`" if reading.comments is None else "" if reading.comments == "none" else reading.comments
    if not any(data.find(marker.encode(), offset) >= 0 for marker in markers):
        return 0
    is_comment, count = comment_test(reading.comments), 0
    starts = b"|".join(re.escape(marker.encode()) for marker in markers)
    for match in re.compile(rb"^[ \t]*(?:%b).*" % starts, re.MULTILINE).finditer(data, offset):
        line = match[0].decode()
        if is_comment(line) or line.count(layout.delimiter) != layout.width - 1:
            return None
        count += line[0] in "#%"
    return count


def _line_numbers(data: bytes, offset: int, rows: int) -> np.ndarray | None:
    """Each row's line from `offset` on, if every line that is not empty gave one row."""
    codes = np.frombuffer(data, np.uint8)[offset:]
    breaks = sum(np.count_nonzero(codes[block] == ord("\n")) for block in blocks(len(codes)))
    if breaks + (not data.endswith(b"\n")) == rows:
        return np.arange(1, rows + 1, dtype=np.uint32)
    ends = np.flatnonzero(codes == ord("\n"))
    lines = np.flatnonzero(np.diff(ends, prepend=-1, append=len(data) - offset) > 1) + 1
    return lines if len(lines) == rows else None


def _may_have_odd_rows(columns: list[Any], layout: Layout, data: bytes) -> bool:
    """Whether, by the first column, some row may be all empty cells, or the header again."""
    import pyarrow.compute as pc

    if not all(isinstance(column, Texts) for column in columns):
        return False
    first = columns[0].cells
    if not data.isascii() or any(c.encode() in data for c in " \t\v\f" if c != layout.delimiter):
        first = pc.utf8_trim(first, BLANKS)
    return any(pc.any(pc.equal(first, cell)).as_py() for cell in ["", *(layout.titles or ())[:1]])
