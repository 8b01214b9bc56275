"""A large delimited file, in blocks of lines on several cores.

Arrow parses each block, unless it has an odd row. Only such a block goes to the line reader.
"""

import re
from typing import Any, NamedTuple

import numpy as np

from sapflow.tables.cells import BLANKS
from sapflow_protocols.formats.reading import Reading, Report
from sapflow_protocols.formats.tables.layout import Layout
from sapflow_protocols.formats.tables.lines import note_counts, read_by_line
from sapflow_protocols.formats.tables.numbering import in_parallel
from sapflow_protocols.formats.tables.rows import SPACES, comment_test
from sapflow_protocols.formats.tables.table import Table
from sapflow_protocols.formats.tables.texts import integers_between, joined, typed_part

_BLOCK_BYTES = 1 << 21


class _Block(NamedTuple):
    """`lines` count from the block's first, and are None if each is a row. It spans `breaks` of them."""

    columns: list[Any]
    lines: np.ndarray | None
    breaks: int
    report: Report


def read_in_bulk(data: bytes, layout: Layout, reading: Reading, report: Report) -> Table | None:
    """None if a quote may hide a line's end, so that the file cannot be cut into blocks."""
    offset = 0
    for _ in range(layout.start):
        offset = data.find(b"\n", offset) + 1 or len(data)
    cuts = {data.find(b"\n", at) + 1 for at in range(offset + _BLOCK_BYTES, len(data), _BLOCK_BYTES)}
    bounds = sorted(cuts - {0} | {offset, len(data)})
    spans, body = (bounds[:-1], bounds[1:]), layout._replace(start=0)
    if offset == len(data):
        return None
    if b'"' in data and any(in_parallel(lambda start, stop: _has_open_quote(data[start:stop]), *spans)):
        return None
    blocks = in_parallel(lambda start, stop: _read_block(data[start:stop], body, reading), *spans)
    first, rows = layout.start + 1, sum(len(block.columns[0]) for block in blocks)
    lines, row, before = np.arange(first, first + rows, dtype=np.uint32), 0, layout.start
    for block in blocks:
        own = lines[row : row + len(block.columns[0])]
        if block.lines is not None:
            own[:] = block.lines + before
        elif skipped := before - layout.start - row:
            own += skipped
        for _, line, cause in block.report.rejected:
            report.reject(before + line, cause)
        row, before = row + len(own), before + block.breaks
    note_counts(report, *(block.report.facts for block in blocks))
    columns = zip(*(block.columns for block in blocks), strict=True)
    return Table(report, layout.titles, in_parallel(joined, columns), lines)


def _has_open_quote(data: bytes) -> bool:
    codes = np.frombuffer(data, np.uint8)
    marks = codes[(codes == ord('"')) | (codes == ord("\n"))]
    return bool((np.diff(np.flatnonzero(marks == ord("\n")), prepend=-1, append=len(marks)) % 2 == 0).any())


def _read_block(data: bytes, layout: Layout, reading: Reading) -> _Block:
    import pyarrow as pa

    report, breaks = Report(""), int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
    marked = _marked_rows(data, layout, reading)
    columns = None if marked is None else _integer_columns(data, layout) or _parse(data, layout)
    if columns and len(columns[0]) == breaks + (not data.endswith(b"\n")):
        report.facts["marked_rows"] = marked
        return _Block(columns, None, breaks, report)
    table = read_by_line(data, layout, reading, report)
    columns = [typed_part(pa.array(column, pa.string())) for column in table.columns]
    return _Block(columns, table.lines, breaks, report)


def _marked_rows(data: bytes, layout: Layout, reading: Reading) -> int | None:
    """How many rows of data begin with # or %, or None if there may be comments among the rows."""
    markers = "#%/`" if reading.comments is None else "" if reading.comments == "none" else reading.comments
    if not any(marker.encode() in data for marker in markers):
        return 0
    is_comment, count = comment_test(reading.comments), 0
    starts = b"|".join(re.escape(marker.encode()) for marker in markers)
    for match in re.finditer(rb"^[ \t]*(?:%b).*" % starts, data, re.MULTILINE):
        line = match[0].decode()
        if is_comment(line):
            return None
        count += line[0] in "#%"
    return count


def _integer_columns(data: bytes, layout: Layout) -> list[Any] | None:
    """Rows of nothing but integer names need no parser: their cells lie between the separators."""
    ends = (layout.delimiter * (layout.width - 1) + "\n").encode()
    if data[:1000].translate(None, b"-0123456789" + ends) or not data.endswith(b"\n"):
        return None
    codes = np.frombuffer(data, np.uint8)
    cuts = np.flatnonzero((codes == ends[0]) | (codes == ends[-1]))
    if codes.take(cuts).tobytes() != ends * (len(cuts) // len(ends)):
        return None
    values = integers_between(np.append(0, cuts[:-1] + 1), cuts, codes)
    return None if values is None else list(values.reshape(-1, layout.width).T)


def _parse(data: bytes, layout: Layout) -> list[Any] | None:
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
    columns = [typed_part(c.chunk(0) if c.num_chunks == 1 else c.combine_chunks()) for c in cells.columns]
    return None if _may_have_odd_rows(columns, layout, data) else columns


def _has_spaced_quote(data: bytes, layout: Layout) -> bool:
    """Arrow takes a quote after a space as text, and runs of spaces cannot be cut short inside quotes."""
    if layout.delimiter == SPACES:
        return b"\t" in data or b"  " in data
    spaced = rb'(?:^|%b) +"' % re.escape(layout.delimiter.encode())
    return b' "' in data and bool(re.search(spaced, data, re.MULTILINE))


def _single_spaced(data: bytes) -> bytes:
    data = data.replace(b"\t", b" ")
    is_gap = np.frombuffer(data, np.uint8) <= ord(" ")
    if not (is_gap[0] or (is_gap[1:] & is_gap[:-1]).any() or data.endswith(b" ")):
        return data
    while b"  " in data:
        data = data.replace(b"  ", b" ")
    return data.replace(b" \n", b"\n").replace(b"\n ", b"\n").strip(b" ")


def _may_have_odd_rows(columns: list[Any], layout: Layout, data: bytes) -> bool:
    """Whether, by the first column, some row may be all empty cells, or the header again."""
    import pyarrow.compute as pc

    if any(isinstance(column, np.ndarray) for column in columns):
        return False
    first = columns[0]
    if not data.isascii() or any(c.encode() in data for c in " \t\v\f" if c != layout.delimiter):
        first = pc.utf8_trim(first, BLANKS)
    return any(pc.any(pc.equal(first, cell)).as_py() for cell in ["", *(layout.titles or ())[:1]])
