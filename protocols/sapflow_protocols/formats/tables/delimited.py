"""Delimited text to a table."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from sapflow.tables import words
from sapflow.tables.cells import is_number, mostly, trim
from sapflow.tables.columns import SAMPLE_ROWS
from sapflow_protocols.formats.reading import Reading, Report
from sapflow_protocols.formats.tables.bulk import read_in_bulk
from sapflow_protocols.formats.tables.layout import MAX_TITLE_ROWS, Layout, find_layout, names_columns
from sapflow_protocols.formats.tables.lines import note_counts, read_by_line
from sapflow_protocols.formats.tables.rows import (
    SPACES,
    Row,
    comment_test,
    split_rows,
)
from sapflow_protocols.formats.tables.table import Table

LARGE_BYTES = 2 << 20
"""From this size on, importing Arrow costs less than it saves."""

_DELIMITERS = {"\t": "tab", ";": "semicolon", ",": "comma", "|": "bar", SPACES: "spaces"}
_HEAD_BYTES = 1 << 20
_SINGLE_QUOTED = re.compile(rb"(?<![^\s,;|])'([^'\n]*)'(?![^\s,;|])")
_SPACED_DECIMAL_COMMAS = re.compile(r"\s*[^\s,]+\s+[^\s,]+(\s+([^\s,]+|-?\d+,\d+([eE][-+]?\d+)?))+\s*")


def head_lines(data: bytes) -> list[str]:
    end = data.find(b"\n", _HEAD_BYTES)
    return (data if end < 0 else data[:end]).decode().split("\n")


def read_delimited(data: bytes, kind: str, reading: Reading, report: Report) -> Table:
    data = _requoted(data) if _has_single_quotes(data) else data
    return read_body(data, _layout_of(data, kind, reading, report), reading, report)


def delimited_blocks(blocks: Iterator[bytes], kind: str, reading: Reading, report: Report) -> Iterator[Table]:
    """A table for each block of whole rows, all laid out as the first is."""
    first, before, counts = next(blocks), 0, list[dict[str, int]]()
    if _has_single_quotes(first):
        first, blocks = _requoted(first), map(_requoted, blocks)
    layout = _layout_of(first, kind, reading, report)
    for data in itertools.chain([first], blocks):
        own = Report("")
        table = read_body(data, layout._replace(start=0) if before else layout, reading, own, len(first))
        for _, line, cause in own.rejected:
            report.reject(before + line, cause)
        counts.append(own.facts)
        yield Table(report, table.titles, table.columns, table.lines.astype(int) + before)
        before += data.count(b"\n")
    note_counts(report, *counts)


def _layout_of(data: bytes, kind: str, reading: Reading, report: Report) -> Layout:
    lines, is_comment = head_lines(data), comment_test(reading.comments)
    declared = re.fullmatch(r'"?sep=(.)"?[,;\s]*', lines[0], re.IGNORECASE)  # Excel's hint
    if declared:
        lines[0] = ""
    delimiter = reading.separator or (declared[1] if declared else _find_delimiter(lines, is_comment, kind))
    rows = _sample(lines, delimiter, is_comment)
    if not rows:
        raise report.error("has no rows: only comments, empty lines or a quote that never closes")
    layout = find_layout(rows, delimiter, kind, reading, report)
    if layout.titles is None:
        titles = _commented_header(lines[: max(layout.start, rows[0][0])], layout)
        layout = layout._replace(titles=titles, start=max(layout.start, bool(declared)))
    report.facts |= {
        "format": "delimited text",
        "delimiter": _DELIMITERS.get(delimiter, delimiter),
        "header": layout.titles is not None,
    }
    return layout


def _has_single_quotes(data: bytes) -> bool:
    if b"'" not in data[:_HEAD_BYTES] or b'"' in data:
        return False
    rows = [line.encode() for line in head_lines(data)[:SAMPLE_ROWS] if line.strip() and line[0] not in "#%"]
    return all(_SINGLE_QUOTED.search(row) for row in rows)


def _requoted(data: bytes) -> bytes:
    return _SINGLE_QUOTED.sub(rb'"\1"', data)


def _sample(lines: Sequence[str], delimiter: str, is_comment: Callable[[str], bool]) -> list[Row]:
    rows: list[Row] = []
    for index, cells in split_rows(lines, delimiter, is_comment):
        if cells is not None:
            rows.append((index, [trim(cell) for cell in cells]))
        if len(rows) == SAMPLE_ROWS:
            break
    return rows


def _find_delimiter(lines: Sequence[str], is_comment: Callable[[str], bool], kind: str) -> str:
    """The first delimiter that splits the rows about as evenly as any does."""
    scores, is_even = {}, {}
    for delimiter in _DELIMITERS:
        rows = _sample(lines, delimiter, is_comment)
        named = next((i for i, (_, row) in enumerate(rows[:MAX_TITLE_ROWS]) if names_columns(row)), None)
        rows = rows[named or 0 :]
        widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
        evenness = (max(widths.values(), default=0) + widths.total()) / (2 * len(rows) or 1)
        is_even[delimiter] = evenness == 1
        if delimiter == "," and all(_SPACED_DECIMAL_COMMAS.fullmatch(lines[i]) for i, _ in rows):
            evenness = 0
        if delimiter == SPACES:  # names and titles hold spaces more often than they hold the others
            evenness *= 0 if kind == "labels" and _are_lone_classes([cells for _, cells in rows]) else 0.8
        if delimiter == "\t" and any(" " in c and all(map(is_number, c.split())) for _, r in rows for c in r):
            evenness /= 2
        scores[delimiter] = evenness * (1 if named is None else 1.5)
    if is_even[SPACES] and not is_even["\t"]:
        scores["\t"] = 0  # tabs and spaces are mixed
    best = max(scores.values())
    return next(d for d, score in scores.items() if score >= 0.9 * best) if best else ","


def _are_lone_classes(rows: list[list[str]]) -> bool:
    """Whether lines of words are one column of classes, such as "under review": vertices would not repeat."""
    titled = bool(rows) and len(rows[0]) == 1 and bool(words.with_role(rows[0], "class"))
    rows = rows[titled:]
    firsts, lone = [row[0] for row in rows], sum(len(row) == 1 for row in rows)
    if len(set(firsts)) == len(firsts):
        return titled and 2 * lone >= len(rows)
    if mostly(is_number, firsts) and 2 * lone < len(rows):
        return False
    repeated = len(rows) - len(set(map(tuple, rows)))
    return titled or (lone > 0 and repeated > 0) or (2 * repeated >= len(rows) > 3)


def _commented_header(above: Sequence[str], layout: Layout) -> list[str] | None:
    """Column names in the last comment before the data, as SNAP writes them."""
    last = next((line for line in reversed(above) if line.strip()), "").lstrip("#% \t")
    for _, cells in split_rows([last], layout.delimiter, lambda line: False):
        if cells and len(cells) == layout.width and names_columns(titles := [trim(cell) for cell in cells]):
            return titles
    return None


def read_body(data: bytes, layout: Layout, reading: Reading, report: Report, besides: int = 0) -> Table:
    """`besides` is the size of another block, for which Arrow may have been imported anyway."""
    table = read_in_bulk(data, layout, reading, report) if max(len(data), besides) >= LARGE_BYTES else None
    return read_by_line(data, layout, reading, report) if table is None else table
