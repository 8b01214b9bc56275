"""From the first lines of delimited text: its delimiter, its quotes and its layout."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

from sapflow.tables import words
from sapflow.tables.cells import is_number, mostly, trim
from sapflow.tables.columns import SAMPLE_ROWS
from sapflow_protocols.formats.reading import Reading, Report
from sapflow_protocols.formats.tables.layout import (
    MAX_TITLE_ROWS,
    Layout,
    expected_header,
    find_layout,
    names_columns,
)
from sapflow_protocols.formats.tables.rows import SPACES, Row, comment_test, split_rows

_DELIMITERS = {"\t": "tab", ";": "semicolon", ",": "comma", "|": "bar", SPACES: "spaces"}
_HEAD_BYTES = 1 << 20
_SINGLE_QUOTED = re.compile(rb"(?<![^\s,;|])'((?:[^'\n]|''|'(?=\w))*+)'(?![^\s,;|])")
_SPACED_DECIMAL_COMMAS = re.compile(r"\s*[^\s,]+\s+[^\s,]+(\s+([^\s,]+|-?\d+,\d+([eE][-+]?\d+)?))+\s*")


def head_lines(data: bytes) -> list[str]:
    end = data.find(b"\n", _HEAD_BYTES)
    return (data if end < 0 else data[:end]).decode().split("\n")


def has_single_quotes(data: bytes) -> bool:
    """Whether the rows have them in place of double ones. The header need not."""
    rows = [
        line for line in data.split(b"\n", SAMPLE_ROWS)[:SAMPLE_ROWS] if line.strip() and line[0] not in b"#%"
    ]
    rows = rows[min(MAX_TITLE_ROWS, len(rows) // 2) :]
    return bool(rows) and all(_SINGLE_QUOTED.search(row) and b'"' not in row for row in rows)


def double_quoted(data: bytes) -> bytes:
    return _SINGLE_QUOTED.sub(lambda cell: b'"%b"' % cell[1].replace(b"''", b"'").replace(b'"', b'""'), data)


def layout_of(data: bytes, kind: str, reading: Reading, report: Report) -> Layout:
    if not data.strip():
        raise report.error("the file is empty")
    lines, is_comment = head_lines(data), comment_test(reading.comments)
    declared = re.fullmatch(r'"?sep=(.)"?[,;\s]*', lines[0], re.IGNORECASE)  # Excel's hint
    if declared:
        lines[0] = ""
    delimiter = reading.separator or (declared[1] if declared else _find_delimiter(lines, kind, reading))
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


def _sample(lines: Sequence[str], delimiter: str, is_comment: Callable[[str], bool]) -> list[Row]:
    rows: list[Row] = []
    for index, cells in split_rows(lines, delimiter, is_comment):
        if cells is not None:
            rows.append((index, [trim(cell) for cell in cells]))
        if len(rows) == SAMPLE_ROWS:
            break
    return rows


def _find_delimiter(lines: Sequence[str], kind: str, reading: Reading) -> str:
    """The first delimiter that splits the rows about as evenly as any does."""
    scores, is_even = {}, {}
    for delimiter in _DELIMITERS:
        rows = _sample(lines, delimiter, comment_test(reading.comments))
        if delimiter != SPACES and expected_header([cells for _, cells in rows], reading) is not None:
            return delimiter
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
