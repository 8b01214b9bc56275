"""Delimited text to tables, a block of lines at a time and on several cores.

Arrow parses each block, unless it has an odd row. Only such a block goes to the line reader.
"""

import itertools
import re
from collections import Counter
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from sapflow.tables.cells import BLANKS
from sapflow_protocols.formats.reading import Reading, Report
from sapflow_protocols.formats.tables.dialect import double_quoted, has_single_quotes, layout_of
from sapflow_protocols.formats.tables.layout import Layout
from sapflow_protocols.formats.tables.lines import note_counts, read_by_line
from sapflow_protocols.formats.tables.numbering import in_parallel
from sapflow_protocols.formats.tables.rows import MAX_QUOTED_LINES, SPACES, comment_test, split_rows
from sapflow_protocols.formats.tables.table import Table
from sapflow_protocols.formats.tables.texts import typed

BLOCK_BYTES = 2 << 20
"""A file of less than one block is read by the line, since importing Arrow would cost more than it saves."""


def delimited_blocks(
    stream: IO[bytes], kind: str, reading: Reading, report: Report, layout: Layout | None = None
) -> Iterator[Table]:
    """From UTF-8 with plain line ends. Without a `layout`, the first lines tell it."""
    head = stream.read(1 << 20) + stream.readline(BLOCK_BYTES)
    quoted = double_quoted if has_single_quotes(head) else bytes
    body = layout or layout_of(quoted(head), kind, reading, report)
    is_large, before, counts = stream.seek(0, 2) >= BLOCK_BYTES, body.start, Counter[str]()
    stream.seek(sum(len(line) + 1 for line in head.split(b"\n", body.start)[: body.start]))

    def read(data: bytes) -> tuple[Table, int]:
        data, own = quoted(data), Report("")
        breaks = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
        columns = _parse(data, body, reading) if is_large else None
        if columns and len(columns[0]) == breaks + (not data.endswith(b"\n")):
            return Table(
                own, body.titles, columns, np.arange(1, len(columns[0]) + 1, dtype=np.uint32)
            ), breaks
        return read_by_line(data, body, reading, own), breaks

    for table, breaks in in_parallel(read, _whole_rows(stream, body, reading)):
        for _, line, cause in table.report.rejected:
            report.reject(before + line, cause)
        counts.update(table.report.facts)
        table.report = report
        table.lines += before
        before += breaks
        yield table
    note_counts(report, counts)


def _whole_rows(stream: IO[bytes], layout: Layout, reading: Reading) -> Iterator[bytes]:
    """At least one block. Where a quoted cell may span a block's end, the line reader finds the next row."""
    block = stream.read(BLOCK_BYTES)
    while True:
        block += stream.readline()
        if b'"' in block and any(each.count(b'"') % 2 for each in block.rsplit(b"\n", MAX_QUOTED_LINES)):
            more, count = list(itertools.islice(stream, MAX_QUOTED_LINES)), block.count(b"\n")
            lines = b"".join([block, *more]).decode().split("\n")
            rows = split_rows(lines, layout.delimiter, comment_test(reading.comments))
            needed = next((index - count for index, _ in rows if index >= count), len(more))
            block = b"".join([block, *more[:needed]])
            stream.seek(-sum(map(len, more[needed:])), 1)
        yield block
        if not (block := stream.read(BLOCK_BYTES)):
            return


def _parse(data: bytes, layout: Layout, reading: Reading) -> list[Any] | None:
    """Every cell is read as text, since a guess at its type would lose a name's spelling."""
    import pyarrow as pa
    from pyarrow import csv

    if b'"' in data and _has_spaced_quote(data, layout):
        return None
    names = [str(column) for column in range(layout.width)]
    try:
        cells = csv.read_csv(
            pa.BufferReader(_single_spaced(data) if layout.delimiter == SPACES else data),
            csv.ReadOptions(use_threads=False, column_names=names, block_size=len(data) + 1),
            csv.ParseOptions(delimiter=layout.delimiter),
            csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    columns = list(map(typed, cells.columns))
    last_line = data[data.rfind(b"\n", 0, -1) + 1 :]  # where Arrow would close an open quote
    is_odd = last_line.count(b'"') % 2 or _may_have_odd_rows(columns[0], data, layout, reading)
    return None if is_odd else columns


def _has_spaced_quote(data: bytes, layout: Layout) -> bool:
    """Arrow takes a quote after a space as text, and runs of spaces cannot be cut short inside quotes."""
    if layout.delimiter == SPACES:
        return b"\t" in data or b"  " in data
    spaced = rb'(?:^|%b) +"' % re.escape(layout.delimiter.encode())
    return b' "' in data and bool(re.search(spaced, data, re.MULTILINE))


def _single_spaced(data: bytes) -> bytes:
    data = data.replace(b"\t", b" ")
    is_gap = np.frombuffer(data, np.uint8) <= ord(" ")
    if not (is_gap[:1].any() or (is_gap[1:] & is_gap[:-1]).any() or data.endswith(b" ")):
        return data
    while b"  " in data:
        data = data.replace(b"  ", b" ")
    return data.replace(b" \n", b"\n").replace(b"\n ", b"\n").strip(b" ")


def _may_have_odd_rows(first: Any, data: bytes, layout: Layout, reading: Reading) -> bool:
    """Whether, by the first column, some row may be a comment, all empty cells, or the header again."""
    import pyarrow.compute as pc

    if isinstance(first, np.ndarray):
        return False
    is_padded = not data.isascii() or any(c.encode() in data for c in " \t\v\f" if c != layout.delimiter)
    cells = pc.utf8_trim(first.cells, BLANKS) if is_padded else first.cells
    marks = "#%/`" if reading.comments is None else "" if reading.comments == "none" else reading.comments
    tests = [pc.equal(cells, cell) for cell in ["", *(layout.titles or ())[:1]]]
    tests += [pc.starts_with(cells, mark) for mark in marks if mark.encode() in data]
    return any(pc.any(test).as_py() for test in tests)
