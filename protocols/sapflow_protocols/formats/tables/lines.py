"""The line-by-line reader of delimited text. It defines the result, and Arrow's is held to it."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from sapflow.tables.cells import trim
from sapflow_protocols.formats.reading import Reading, Report
from sapflow_protocols.formats.tables.layout import Layout
from sapflow_protocols.formats.tables.rows import Row, comment_test, filled_width, split_rows
from sapflow_protocols.formats.tables.table import Table, text_column

_COUNTED = {
    "repeated_headers": "repeating the header: skipped",
    "short_rows": "with fewer cells than the header: the last columns were read as empty",
    "marked_rows": "beginning with # or %: read as data; --comments '#%' skips such rows",
}


def note_counts(report: Report, counts: Mapping[str, int]) -> None:
    for fact, outcome in _COUNTED.items():
        if count := counts.get(fact):
            report.count(fact, count, "row", outcome)


def read_by_line(data: bytes, layout: Layout, reading: Reading, report: Report) -> Table:
    lines, counts = data.decode().split("\n"), Counter[str]()

    def rows() -> Iterable[Row]:
        for index, cells in split_rows(lines, layout.delimiter, comment_test(reading.comments)):
            if cells is None:
                report.reject(index + 1, "a quote opens here and never closes")
            elif reading.comments is not None or lines[index][0] not in "#%":
                counts["short_rows"] += bool(reading.titles) and len(cells) < layout.width
                yield index, cells
            elif len(cells) >= layout.width >= filled_width(cells):
                counts["marked_rows"] += 1
                yield index, cells

    table = table_of(rows(), layout, report)
    note_counts(report, counts)
    return table


def table_of(rows: Iterable[Row], layout: Layout, report: Report) -> Table:
    """Short rows are filled up, long ones refused, and repeats of the header skipped."""
    flat: list[str] = []
    numbers, headers, width = [], 0, layout.width
    for index, cells in rows:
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
    note_counts(report, {"repeated_headers": headers})
    columns = list(text_column(flat).reshape(-1, width).T)
    return Table(report, layout.titles, columns, np.array(numbers, np.uint32))
