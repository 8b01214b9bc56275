"""Delimited text to a table.

The line-by-line reader defines the result. A large file goes to pandas' parser, and comes back here
if it has anything that the two could read differently.
"""

import codecs
import io
import itertools
import os
import re
import warnings
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from sapflow_protocols.formats.reading import Reading, Report
from sapflow_protocols.formats.tables.cells import trim
from sapflow_protocols.formats.tables.layout import DELIMITERS, Layout, find_layout
from sapflow_protocols.formats.tables.numbering import blocks, number_byte_strings
from sapflow_protocols.formats.tables.rows import SPACES, comment_test, filled_width, split_rows
from sapflow_protocols.formats.tables.table import SAMPLE_ROWS, Table, text_column

LARGE_BYTES = 2 << 20
"""From this size on, importing pandas costs less than it saves."""

_HEAD_BYTES = 1 << 20
_PART_BYTES, _MOST_THREADS = 1 << 21, 4
_SHORT_TEXT = 44  # bytes
_SINGLE_QUOTED = re.compile(rb"(?<![^\s,;|])'([^'\n]*)'(?![^\s,;|])")


def head_lines(data: bytes) -> list[str]:
    end = data.find(b"\n", _HEAD_BYTES)
    return (data if end < 0 else data[:end]).decode().split("\n")


def read_table(data: bytes, kind: str, reading: Reading, report: Report) -> Table:
    if b"'" in data[:_HEAD_BYTES] and b'"' not in data and _has_single_quotes(head_lines(data)):
        data = _SINGLE_QUOTED.sub(rb'"\1"', data)
    layout = find_layout(head_lines(data), kind, reading, report)
    report.facts |= {
        "format": "delimited text",
        "delimiter": DELIMITERS.get(layout.delimiter, layout.delimiter),
        "header": layout.titles is not None,
    }
    table = read_body(data, layout, reading, report)
    if not len(table) and not report.rejected:
        raise report.error(f"has a header but no rows; if that line is data, pass --header {kind}=no")
    return table


def _has_single_quotes(lines: list[str]) -> bool:
    rows = [line.encode() for line in lines[:SAMPLE_ROWS] if line.strip() and line[0] not in "#%"]
    return all(_SINGLE_QUOTED.search(row) for row in rows)


def read_body(data: bytes, layout: Layout, reading: Reading, report: Report) -> Table:
    table = _read_in_bulk(data, layout, reading, report) if len(data) >= LARGE_BYTES else None
    return _read_by_line(data, layout, reading, report) if table is None else table


def _read_by_line(data: bytes, layout: Layout, reading: Reading, report: Report) -> Table:
    lines, width = data.decode().split("\n"), layout.width
    flat: list[str] = []
    numbers = []
    marked = headers = 0
    for index, cells in split_rows(lines, layout.delimiter, comment_test(reading.comments), layout.start):
        if cells is None:
            report.reject(index + 1, "a quote opens here and never closes")
            continue
        if reading.comments is None and lines[index][0] in "#%":
            if len(cells) < width or filled_width(cells) > width:
                continue
            marked += 1
        if len(cells) != width:
            if filled_width(cells) > width:
                report.reject(index + 1, f"the row has {filled_width(cells)} cells, not {width}")
                continue
            cells = (cells + [""] * width)[:width]
        if layout.titles and layout.titles[-1] in cells[-1] and list(map(trim, cells)) == layout.titles:
            headers += 1
            continue
        flat += cells
        numbers.append(index + 1)
    _note_marked(marked, report)
    if headers:
        report.count("repeated_headers", headers, "row", "repeating the header: skipped")
    columns = list(text_column(flat).reshape(-1, width).T)
    return Table(report, layout.titles, columns, np.array(numbers, np.int64))


def _note_marked(count: int, report: Report) -> None:
    if count:
        outcome = "beginning with # or %: read as data; --comments '#%' skips such rows"
        report.count("marked_rows", count, "row", outcome)


def _read_in_bulk(data: bytes, layout: Layout, reading: Reading, report: Report) -> Table | None:
    offset = 0
    for _ in range(layout.start):
        offset = data.find(b"\n", offset) + 1
    marked = _marked_rows(data, offset, reading, layout)
    if marked is None or (layout.start and not offset):
        return None

    def parse(**options: Any) -> list[np.ndarray]:
        return _parse(data, offset, layout.delimiter, options)

    try:
        columns = parse(dtype=_byte_types(parse(nrows=SAMPLE_ROWS)))
        respelled = any(c.dtype.kind == "i" for c in columns) and _has_padded_integers(data, offset)
        texts, codes = _decode_byte_columns(columns)
        unsure = [i for i, c in enumerate(columns) if i not in codes and not _is_faithful(c, respelled)]
        for i, column in zip(unsure, parse(usecols=unsure, dtype=object) if unsure else (), strict=True):
            columns[i] = column
    except (ValueError, OverflowError):
        return None
    lines = _line_numbers(data, offset, len(columns[0]))
    if lines is None or len(columns) != layout.width:
        return None
    if all(c.dtype == object for c in columns) and _has_odd_rows(
        columns[0], layout, texts if 0 in codes else None
    ):
        return None
    _note_marked(marked, report)
    lines += layout.start
    return Table(
        report, layout.titles, columns, lines, lambda i: parse(usecols=[i], dtype=object)[0], texts, codes
    )


def _parse(data: bytes, offset: int, delimiter: str, options: dict[str, Any]) -> list[np.ndarray]:
    """Parse parts of the file on all cores, unless that could change the result."""
    import pandas as pd

    spaced = b" " in data  # to look for spaces halves the parser's speed

    def parse(stream: io.BytesIO) -> list[np.ndarray]:
        separator = r"\s+" if delimiter == SPACES else delimiter
        frame = pd.read_csv(
            stream, sep=separator, header=None, na_filter=False, skipinitialspace=spaced, **options
        )
        return [np.asarray(frame[name]) for name in frame.columns]

    def parse_part(span: slice) -> list[np.ndarray]:
        return parse(io.BytesIO(data[span]))

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)
        spans = [] if "nrows" in options else _spans(data, offset)
        if len(spans) > 1:
            with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as threads:
                parts = list(threads.map(parse_part, spans))
            if len({tuple(column.dtype for column in part) for part in parts}) == 1:
                return [np.concatenate(pieces) for pieces in zip(*parts, strict=True)]
        whole = io.BytesIO(data)
        whole.seek(offset)
        return parse(whole)


def _spans(data: bytes, offset: int) -> list[slice]:
    """Runs of whole lines. There are none if a quote could hide a line end, or one could begin with a BOM."""
    if b'"' in data or (codecs.BOM_UTF8[:1] in data and codecs.BOM_UTF8 in data):
        return []
    starts = {
        data.find(b"\n", at) + 1 for at in range(offset + _PART_BYTES, len(data) - _PART_BYTES, _PART_BYTES)
    }
    return list(itertools.starmap(slice, itertools.pairwise(sorted(starts - {0} | {offset, len(data)}))))


def _byte_types(sample: list[np.ndarray]) -> dict[int, str]:
    """pandas fills short text into fixed-width bytes several times quicker than it makes strings."""
    longest = {
        i: max(len(str(cell).encode()) for cell in c) for i, c in enumerate(sample) if c.dtype == object
    }
    return {i: f"S{(n + 11) // 8 * 8}" for i, n in longest.items() if n <= _SHORT_TEXT and len(longest) <= 4}


def _decode_byte_columns(columns: list[np.ndarray]) -> tuple[np.ndarray | None, dict[int, np.ndarray]]:
    """Turn into text, in place, each column of bytes in which no cell fills the width and may be cut."""
    whole = {i: np.ascontiguousarray(c) for i, c in enumerate(columns) if c.dtype.kind == "S"}
    whole = {i: c for i, c in whole.items() if not c.view(np.uint8)[c.itemsize - 1 :: c.itemsize].any()}
    numbered = number_byte_strings(list(whole.values())) if whole else None
    if numbered is None:
        return None, {}
    texts, codes = numbered[0], dict(zip(whole, numbered[1], strict=True))
    for i in codes:
        columns[i] = texts[codes[i]]
    return texts, codes


def _is_faithful(column: np.ndarray, respelled: bool) -> bool:
    """Whether pandas' guess at the type lost nothing that `Table` cannot fetch again."""
    if column.dtype == object:
        from pandas.api.types import infer_dtype

        return bool(infer_dtype(column, skipna=False) == "string")
    return bool(np.isfinite(column).all()) if column.dtype == float else column.dtype == int and not respelled


def _has_padded_integers(data: bytes, offset: int) -> bool:
    """Whether some cell may be spelled like 007, +7 or -0, which are not the names 7 and 0."""
    if b"+" in data and re.search(rb"\+(?<![eE0-9]\+)[0-9]", data):
        return True
    if b"-" in data and re.search(rb"-0(?![.0-9])", data):
        return True
    codes, step = np.frombuffer(data, np.uint8), 1 << 18
    for start in range(max(offset - 1, 0), len(codes), step):
        part = codes[start : start + step + 2]
        opens = (part[:-2] < ord(".")) | (part[:-2] > ord(":"))
        for at in np.flatnonzero(opens & (part[1:-1] == ord("0")) & (part[2:] - ord("0") < 10)).tolist():
            if data[start + at - 1 : start + at + 1].lower() not in (b"e-", b"e+"):
                return True
    return offset == 0 and bool(re.match(rb"0[0-9]", data))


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


def _has_odd_rows(first: np.ndarray, layout: Layout, texts: np.ndarray | None) -> bool:
    """Whether, by the first column, some row may be all empty cells, or the header again."""
    suspects = ["", *(layout.titles or ())[:1]]
    return any((texts is None or cell in texts) and cell in first for cell in suspects)
