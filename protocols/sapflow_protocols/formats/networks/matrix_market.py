"""Matrix Market, with networkrepository's loose banners. Vertices are numbered from 1, as in the file."""

import io
import re

import numpy as np

from sapflow_protocols.formats.networks.network import MAX_DECLARED_VERTICES, Listing
from sapflow_protocols.formats.reading import Reading, Report
from sapflow_protocols.formats.tables.delimited import delimited_blocks
from sapflow_protocols.formats.tables.dialect import head_lines
from sapflow_protocols.formats.tables.layout import Layout
from sapflow_protocols.formats.tables.rows import SPACES
from sapflow_protocols.formats.tables.table import Table, concatenated

_TITLES = ["source", "target", "weight"]
_FORTRAN = re.compile(rb"(?<=[0-9.])[dD](?=[-+]?[0-9])")


def read_matrix_market(data: bytes, reading: Reading, report: Report) -> Listing:
    report.facts["format"] = "Matrix Market"
    lines = [(number, line.strip()) for number, line in enumerate(head_lines(data), 1) if line.strip()]
    banner = lines[0][1].lower().split()
    if "complex" in banner:
        raise report.error("holds complex numbers, which cannot be weights")
    at = _size_line(lines, report, 2 if "array" in banner else 3)
    rows, columns, *entries = map(int, lines[at][1].lstrip("%").split())
    if max(rows, columns) > MAX_DECLARED_VERTICES:
        raise report.error(f"declares more than {MAX_DECLARED_VERTICES:,} vertices", lines[at][0])
    if "array" in banner:
        edges = _dense(data, rows * columns, lines[at][0], report)
    else:
        first = next((line for _, line in lines[at + 1 :] if line[0] != "%"), "")
        width = 3 if "pattern" not in banner or len(first.split()) > 2 else 2
        layout = Layout(SPACES, _TITLES[:width], width, lines[at][0])
        edges = concatenated(delimited_blocks(io.BytesIO(data), "graph", reading, report, layout))
        found = len(edges) + len(report.rejected)
        if found < entries[0]:
            raise report.error(f"is truncated: it declares {entries[0]:,} entries and holds {found:,}")
        if found > entries[0]:
            report.note(f"declares {entries[0]:,} entries but holds {found:,}; all were read")
    return Listing(edges, bipartite=rows != columns, numbered=(range(1, rows + 1), range(1, columns + 1)))


def _size_line(lines: list[tuple[int, str]], report: Report, count: int) -> int:
    """The first line after the comments or, in networkrepository's files, the last comment."""

    def is_size(line: str) -> bool:
        parts = line.lstrip("%").split()
        return len(parts) == count and all(part.isdecimal() and len(part) < 19 for part in parts)

    at = next((i for i, (_, line) in enumerate(lines) if line[0] != "%"), len(lines))
    plain = at < len(lines) and is_size(lines[at][1])
    if is_size(lines[at - 1][1]) and not (plain and lines[0][1].startswith("%%")):
        return at if plain and lines[at][1].split() == lines[at - 1][1].lstrip("%").split() else at - 1
    if not plain:
        raise report.error("is truncated or not Matrix Market: the line with the matrix's size is missing")
    return at


def _dense(data: bytes, size: int, line: int, report: Report) -> Table:
    from scipy.io import mmread

    if size > 2 * len(data):
        raise report.error(f"is truncated: it declares {size:,} entries")
    try:
        matrix = np.asarray(mmread(io.BytesIO(_FORTRAN.sub(b"e", data.lstrip()))), float)
    except (ValueError, OverflowError) as error:
        raise report.error(f"is not valid Matrix Market: {error}") from None
    rows, columns = np.nonzero(matrix)
    if not np.isfinite(matrix).all():
        raise report.error("holds a number that is not finite")
    return Table(report, _TITLES, [rows + 1, columns + 1, matrix[rows, columns]], np.full(len(rows), line))
