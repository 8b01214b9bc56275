"""Recognise adjacency lists. Read as a table of edges, they would lose most of their links."""

import re
from collections import Counter
from collections.abc import Sequence

from sapflow.tables import words
from sapflow.tables.cells import is_number, mostly
from sapflow_protocols.formats.reading import Report
from sapflow_protocols.formats.tables.rows import filled_width

ADJACENCY_LIST = (
    "is an adjacency list, which is not read; save it with one edge on each row or, "
    "if it has that already, pass --source-column and --target-column"
)
_LIST_TITLE = re.compile(r"neighbou?rs|adjacen|adj(list)?$|(friends|targets|links|edges|connections)$")
_WITHIN_A_CELL = re.compile(r"""[\s,;|'"\[\]{}]+""")

Rows = Sequence[Sequence[str]]


def refuse_adjacency_list(header: Sequence[str] | None, rows: Rows, report: Report) -> None:
    rows = [row[: filled_width(row)] for row in rows]
    firsts = {row[0] for row in rows}
    if len(rows) < 2 or len(firsts) < len(rows):
        return
    titled = header is not None and len(header) > 1 and bool(_LIST_TITLE.match(words.fold(header[1])))
    if _has_lists_in_cells(rows, firsts, titled) or all(re.search(r"\w:( |$)", row[0]) for row in rows):
        raise report.error(ADJACENCY_LIST)
    series = header is not None and len({words.fold(title).rstrip("0123456789") for title in header[1:]}) == 1
    if (header is None or series or titled) and _has_lists_in_rows(rows, firsts):
        raise report.error(ADJACENCY_LIST)


def _has_lists_in_cells(rows: Rows, firsts: set[str], titled: bool) -> bool:
    """As in `ann,"bob,cy"`."""
    cells = [row[1] for row in rows if len(row) > 1 and row[1] not in firsts]
    lists = [items for cell in cells if len(items := list(filter(None, _WITHIN_A_CELL.split(cell)))) > 1]
    if not lists or max(map(len, rows)) > 2:
        return False
    if all(cell[0] + cell[-1] in ("[]", "{}") for cell in cells):
        return True
    if titled and (any(re.search("[,;|]", cell) for cell in cells) or mostly(is_number, lists[0])):
        return True
    return 4 * len(lists) >= len(rows) and mostly(firsts.__contains__, [i for items in lists for i in items])


def _has_lists_in_rows(rows: Rows, firsts: set[str]) -> bool:
    widths, cells = Counter(map(len, rows)), [cell for row in rows for cell in row]
    integers = all(cell.isdecimal() for cell in cells)
    if max(widths) < 3 or not (integers or not any(map(is_number, cells))):
        return False
    if len(widths) > 3 or (len(widths) == 3 and 2 * max(widths.values()) <= len(rows)):
        return True
    simple = all(len(set(row)) == len(row) for row in rows)
    if 1 in widths and simple and firsts.issuperset(cells):  # a row for every vertex, even with no list
        return True
    if not integers:
        names = {cell for row in rows for cell in row[:2]}
        further = [cell for row in rows for cell in row[2:]]
        return 3 * sum(len(row) > 2 for row in rows) >= len(rows) and mostly(names.__contains__, further)
    # Further integers may be weights, unless each link is listed from both its ends.
    lists = {row[0]: set(row[1:]) for row in rows}
    mutual = [vertex in lists[other] for vertex in lists for other in lists[vertex] & firsts]
    return len(mutual) > len(rows) and all(mutual) and simple
