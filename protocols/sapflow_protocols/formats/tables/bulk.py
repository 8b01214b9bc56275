"""A large delimited file through Arrow's parser, unless the line reader could read it differently."""

import itertools
import re
from typing import Any, NamedTuple

import numpy as np

from sapflow.tables.cells import BLANKS
from sapflow_protocols.formats.reading import Reading, Report
from sapflow_protocols.formats.tables.layout import Layout
from sapflow_protocols.formats.tables.numbering import in_parallel
from sapflow_protocols.formats.tables.rows import SPACES, comment_test, note_marked_rows
from sapflow_protocols.formats.tables.table import Table
from sapflow_protocols.formats.tables.texts import Texts, joined, typed_part

_BLOCK_BYTES = 1 << 22


class _Part(NamedTuple):
    """`filled` has the rows' positions among the lines, if some of those are empty."""

    columns: list[Any]
    breaks: int
    filled: np.ndarray | None
    marked: int


def read_in_bulk(data: bytes, layout: Layout, reading: Reading, report: Report) -> Table | None:
    offset = 0
    for _ in range(layout.start):
        offset = data.find(b"\n", offset) + 1
    if layout.start and not offset:
        return None
    cuts = {data.find(b"\n", at) + 1 for at in range(offset + _BLOCK_BYTES, len(data), _BLOCK_BYTES)}
    spans = itertools.pairwise(sorted(cuts - {0} | {offset, len(data)}))
    parts = in_parallel(lambda span: _parse(data[slice(*span)], layout, reading), spans)
    if not parts or any(part is None for part in parts):
        return None
    columns = [joined(pieces) for pieces in zip(*(part.columns for part in parts), strict=True)]
    if _may_have_odd_rows(columns, layout, data):
        return None
    note_marked_rows(sum(part.marked for part in parts), report)
    starts = np.cumsum([layout.start + 1, *(part.breaks for part in parts)])
    if all(part.filled is None for part in parts):
        return Table(
            report, layout.titles, columns, np.arange(starts[0], starts[0] + len(columns[0]), dtype=np.uint32)
        )
    lines = [np.arange(len(part.columns[0])) if part.filled is None else part.filled for part in parts]
    return Table(report, layout.titles, columns, np.concatenate(list(map(np.add, lines, starts))))


def _single_spaced(data: bytes) -> bytes:
    data = data.replace(b"\t", b" ")
    is_gap = np.frombuffer(data, np.uint8) <= ord(" ")
    if not (is_gap[0] or (is_gap[1:] & is_gap[:-1]).any() or data.endswith(b" ")):
        return data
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


def _parse(data: bytes, layout: Layout, reading: Reading) -> _Part | None:
    """Whole lines. Every cell is read as text, since a guess at its type would lose a name's spelling."""
    import pyarrow as pa
    from pyarrow import csv

    if (marked := _marked_rows(data, reading, layout)) is None:
        return None
    if layout.delimiter == SPACES:
        if b'"' in data and (b"\t" in data or b"  " in data):
            return None
        data = _single_spaced(data)
    if _has_odd_quotes(data, layout):
        return None
    names = [str(column) for column in range(layout.width)]
    try:
        cells = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(use_threads=False, column_names=names, block_size=len(data) + 1),
            csv.ParseOptions(delimiter=layout.delimiter),
            csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    is_break = np.frombuffer(data, np.uint8) == ord("\n")
    breaks, filled = int(np.count_nonzero(is_break)), None
    if breaks + (not data.endswith(b"\n")) != len(cells):
        filled = np.flatnonzero(np.diff(np.flatnonzero(is_break), prepend=-1, append=len(data)) > 1)
        if len(filled) != len(cells):
            return None
    chunks = (
        column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in cells.columns
    )
    return _Part(list(map(typed_part, chunks)), breaks, filled, marked)


def _marked_rows(data: bytes, reading: Reading, layout: Layout) -> int | None:
    """How many rows of data begin with # or %, or None if there may be comments among the rows."""
    markers = "#%/`" if reading.comments is None else "" if reading.comments == "none" else reading.comments
    if not any(marker.encode() in data for marker in markers):
        return 0
    is_comment, count = comment_test(reading.comments), 0
    starts = b"|".join(re.escape(marker.encode()) for marker in markers)
    for match in re.compile(rb"^[ \t]*(?:%b).*" % starts, re.MULTILINE).finditer(data):
        line = match[0].decode()
        if is_comment(line) or line.count(layout.delimiter) != layout.width - 1:
            return None
        count += line[0] in "#%"
    return count


def _may_have_odd_rows(columns: list[Any], layout: Layout, data: bytes) -> bool:
    """Whether, by the first column, some row may be all empty cells, or the header again."""
    import pyarrow.compute as pc

    if not all(isinstance(column, Texts) for column in columns):
        return False
    first = columns[0].cells
    if not data.isascii() or any(c.encode() in data for c in " \t\v\f" if c != layout.delimiter):
        first = pc.utf8_trim(first, BLANKS)
    suspects = ["", *(layout.titles or ())[:1]]
    return any(in_parallel(lambda cell: pc.any(pc.equal(first, cell)).as_py(), suspects))
