"""From the first rows of a text file or a sheet: its header, and where its data begins."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from sapflow.events.errors import brief
from sapflow.tables import words
from sapflow.tables.cells import MISSING, is_date, is_number, is_quantity, mostly
from sapflow_protocols.formats.reading import Reading, Report
from sapflow_protocols.formats.tables.adjacency_lists import refuse_adjacency_list
from sapflow_protocols.formats.tables.rows import SPACES, Row, filled_width

MAX_TITLE_ROWS = 12
_UNIT = re.compile(
    r"\([^0-9()]+\)|\[[^0-9\[\]]+\]|in \w+|[-–%$€£#°]\w?|units?|text|string|integer|int|float|number|id|name"
    r"|years?|months?|days?|hours?|minutes?|seconds?|count|kg|km|cm|mm|ms|eur|usd|gbp",
    re.IGNORECASE,
)


class Layout(NamedTuple):
    """`start` is the number of lines before the first row of data."""

    delimiter: str
    titles: list[str] | None
    width: int
    start: int


def find_layout(rows: Sequence[Row], delimiter: str, kind: str, reading: Reading, report: Report) -> Layout:
    cells = [row for _, row in rows]
    at, has_header = _find_first_row(cells, reading.has_header(kind), delimiter == SPACES)
    if (named := expected_header(cells, reading)) is not None:
        at, has_header = named, True
    first, below = cells[at], cells[at + 1 :]
    sure = True
    if has_header is None:
        has_header, sure = _judge_header(first, below, kind)
    if kind in ("graph", "pairs", "signs") and not reading.source_column:
        refuse_adjacency_list(first if has_header else None, below if has_header else cells[at:], report)
    top = at
    while has_header and top and _is_like(cells[top - 1], below):  # the header came after some data
        top -= 1
    if top:
        more = f" and {top - 1} more" if top > 1 else ""
        title = brief(delimiter.join(cells[0]).strip(delimiter))
        report.note(f"skipped line {rows[0][0] + 1}{more} as a title: {title}")
    if has_header and top == at:
        first, at = _whole_header(rows, at, report)
        top = at
    if not sure:
        report.facts["header_is_a_guess"] = True
        what, other = ("a header", "no") if has_header else ("data", "yes")
        row = brief(", ".join(first))
        report.note(f"took the first row, {row}, as {what}; if not, pass --header {kind}={other}")
    if not has_header:
        # A row before the first sampled one has an open quote, and is refused by its line.
        return Layout(delimiter, None, _data_width(cells[at:], kind), rows[at][0] if at else 0)
    if top < at:
        return Layout(delimiter, first, len(first), rows[top][0])
    titles = _titles(first, cells[at + 1 :])
    return Layout(delimiter, titles, len(titles), rows[at][0] + 1 + "".join(cells[at]).count("\n"))


def expected_header(rows: Sequence[Sequence[str]], reading: Reading) -> int | None:
    """The first row that has most of the titles that the user has named, and at least two."""
    wanted = set(map(words.fold, reading.titles)) - {""}
    hits = [len(wanted.intersection(map(words.fold, row))) for row in rows] if wanted else [0]
    return hits.index(max(hits)) if max(hits, default=0) > 1 else None


def names_columns(cells: Sequence[str]) -> bool:
    """Whether a row can hardly be anything but a header."""
    few = [cell for cell in cells[:50] if cell]
    known = {cell for cell in few if words.is_known(cell)}
    return len(known) >= 2 and not any(map(is_number, few[:2]))


def _usual_width(rows: Sequence[Sequence[str]]) -> int:
    widths = Counter(map(len, rows))
    return max(widths, key=lambda width: (widths[width] * (2 if width > 1 else 1), -width))


def _find_first_row(cells: list[list[str]], has_header: bool | None, spaced: bool) -> tuple[int, bool | None]:
    """The position of the first row after any title, and whether it is known to be a header."""
    width = _usual_width(cells)
    if has_header is not False:
        for at, row in enumerate(cells[:MAX_TITLE_ROWS]):
            below = cells[at + 1 :]
            fits = not below or _usual_width(below) - 1 <= len(row) <= 2 * max(map(len, below))
            if fits and names_columns(row) and not _recurs(row, below) and not any(map(_is_data, cells[:at])):
                return at, True
    at = 0
    while at < min(MAX_TITLE_ROWS, len(cells) - 1) and _is_title(cells[at], cells[at + 1 :], width, spaced):
        at += 1
    return at, has_header


def _is_data(row: Sequence[str]) -> bool:
    return filled_width(row) > 1 and is_number(row[0])


def _is_title(row: Sequence[str], below: Sequence[Sequence[str]], width: int, spaced: bool) -> bool:
    if is_number(row[0]) or not any(c.isalpha() for c in "".join(row)[:1000]) or _recurs(row, below):
        return False
    if row[0].startswith(("#", "%")) and len(row) != width:
        return True
    if len(row) != width:
        if _lacks_a_corner(row, below) or (2 < len(row) < width and _heads_wider_rows(row, below, width)):
            return False
        if len(row) == 1 or _differs_in_type(below[0], below[1:]):
            return True
        if spaced and len(row) > width + 1 and not any(map(is_number, row[1:width])):
            return True  # a sentence
        fits = [_fits(cell, _column(below, i)) for i, cell in enumerate(row[:2])]
        return not all(fits) and (len(row) > width + 1 or not any(map(is_number, row[2:3])))
    if filled_width(row) > 1 or width == 1:
        return False
    # A spreadsheet pads a title with empty cells, but a vertex without a label looks the same.
    return (
        mostly(is_number, _column(below, 0))
        or _differs_in_type(below[0], below[1:])
        or _is_prose(row[0], _column(below[2:], 0))
    )


def _heads_wider_rows(row: Sequence[str], below: Sequence[Sequence[str]], width: int) -> bool:
    """As where each row ends with a comma, and the header does not."""
    return (
        3 * len(row) > 2 * width
        and _differs_in_type(row, below)
        and not _differs_in_type(below[0], below[1:])
    )


def _lacks_a_corner(row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether the row titles columns of numbers, and not the names before them, as R writes a matrix."""
    names = _column(below, 0)
    if len(row) < 2 or len(below) < 2 or any(len(other) != len(row) + 1 for other in below):
        return False
    if len(set(names)) < len(names) or mostly(is_number, names) or any(map(is_number, row)):
        return False
    numeric = all(mostly(is_number, _column(below, i + 1)) for i in range(min(len(row), 50)))
    return numeric and not any(words.with_role(row[:1], role) for role in ("source", "vertex"))


def _fits(cell: str, column: Sequence[str]) -> bool:
    """Whether a cell is shaped like some cell of a column."""

    def shape(text: str) -> tuple[bool, ...]:
        marks = " " in text, text.endswith(":"), any(map(str.isdigit, text[:100])), text[:1].isupper()
        return (True,) if _is_value(text) else marks

    return shape(cell) in map(shape, column)


def _is_like(row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether a row above the header is plainly one of the rows below it."""
    if not below or len(row) != _usual_width(below) or not all(row):
        return False
    alike = all(_fits(cell, _column(below, i)) for i, cell in enumerate(row[:50]))
    return alike and (_recurs(row, below) or (len(row) > 2 and any(map(is_number, row))))


def _is_prose(cell: str, names: Sequence[str]) -> bool:
    return cell.count(" ") > 1 + max((name.count(" ") for name in names), default=0)


def _column(rows: Sequence[Sequence[str]], i: int) -> list[str]:
    return [row[i] for row in rows if i < len(row)]


def _recurs(row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether the row's first words come again further down, as names and classes do."""
    later = {cell for other in below if other != row for cell in other[:3]}
    return any(cell in later for cell in row[:2] if cell and not is_number(cell))


def _is_value(cell: str) -> bool:
    return is_quantity(cell.lstrip("#")) or is_date(cell)


def _differs_in_type(row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether the row has words, and no numbers, above the columns of numbers or dates."""
    above = [c for i, c in enumerate(row[:50]) if c not in MISSING and mostly(_is_value, _column(below, i))]
    return bool(above) and not any(map(_is_value, above))


def _judge_header(first: list[str], below: list[list[str]], kind: str) -> tuple[bool, bool]:
    """Whether a first row that is not plainly a header is one, and whether that is more than a close call."""
    if not first[0] and len(first) > 1 and (len(first) > 2 or kind not in ("graph", "pairs")):
        return True, True  # pandas and R leave the index column untitled
    if names_columns(first):
        return True, False
    if _recurs(first, below):
        return False, True
    too_wide = bool(below) and filled_width(first) > max(map(len, below)) and any(map(_is_value, first))
    verdict = words.is_known(first[0]) or (_differs_in_type(first, below) and not too_wide)
    if verdict and mostly(_is_value, _column(below, 0)):
        return True, True
    if not verdict and any(map(_is_value, first)):
        return False, True
    return verdict or _stands_apart(first, below, kind), False


def _stands_apart(first: list[str], below: list[list[str]], kind: str) -> bool:
    """Whether a row of words is unlike the rows of words below it."""
    names = _column(below, 0)
    if pair := words.numbered_pair(first):
        return bool(names) and not any(words.fold(name).startswith(pair[2]) for name in names)
    if first[:2] in (["u", "v"], ["i", "j"], ["x", "y"]):
        return bool(names) and all(len(name) > 1 for name in names)
    if below and any(words.is_noun(c) and not _fits(c, _column(below, i)) for i, c in enumerate(first[:50])):
        return True
    return any(map(words.is_known, first)) or (kind == "labels" and _is_lone_class(first, below))


def _is_lone_class(first: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether the first row's class would be the only one that a single vertex carries."""
    sizes = Counter(row[-1] for row in below)
    return len(below) >= 10 and min(sizes.values()) > 2 and first[-1] not in MISSING | sizes.keys()


def _whole_header(rows: Sequence[Row], at: int, report: Report) -> tuple[list[str], int]:
    """The titles, with those that further rows add; and the header's last row, which may hold units."""
    header = rows[at][1]
    for index, row in rows[at + 1 : at + 3]:
        below = [cells for _, cells in rows[at + 2 :]]
        if not below or _recurs(row, below) or any(map(_is_value, row)):
            break
        padded = header + [""] * (len(row) - len(header))
        over_values = _differs_in_type(row, below)
        fills_gaps = all(not title for title, cell in zip(padded, row, strict=False) if cell)
        if (over_values and _is_lower_header(padded, row)) or (fills_gaps and header is not rows[at][1]):
            header = [cell or title for title, cell in zip(padded, row + [""] * len(padded), strict=False)]
            report.note(f"skipped line {rows[at][0] + 1} as a title above the header on line {index + 1}")
        elif _are_units(row, over_values, below):
            report.note(f"skipped line {index + 1} as a row of units: {brief(', '.join(row))}")
        else:
            break
        at += 1
    return header, at


def _are_units(row: list[str], over_values: bool, below: list[list[str]]) -> bool:
    """Words that units are, or any words over numbers in a row that names no vertex."""
    if over_values and row[0] in ("", "-") and all(other[0] not in ("", "-") for other in below):
        return True
    bracketed = [any(cell.startswith(("(", "[")) for cell in cells) for cells in (row, *below)]
    stands_out = over_values or "-" in row[:2] or (bracketed[0] and not any(bracketed[1:]))
    return all(_UNIT.fullmatch(cell) for cell in row if cell) and stands_out


def _is_lower_header(upper: list[str], lower: list[str]) -> bool:
    """An upper row groups the columns: it has gaps or repeats, or fewer of the words that headers use."""
    if all(_UNIT.fullmatch(cell) for cell in lower if cell) and all(upper):
        return False
    gaps = any(cell and not title for title, cell in zip(upper[1:], lower[1:], strict=False))
    titles = [title for title in upper if title]
    known = sum(map(words.is_known, lower[:50])) > sum(map(words.is_known, upper[:50]))
    return (gaps and not names_columns(upper)) or len(set(titles)) < len(titles) or known


def _titles(header: list[str], below: list[list[str]]) -> list[str]:
    titles = [header[0].lstrip("#% "), *header[1:]]
    if len(below) > 1 and all(filled_width(row) == len(titles) + 1 for row in below):
        numbered = _column(below, 0) == [str(i + 1) for i in range(len(below))]
        if len(titles) > 1 and (numbered or _lacks_a_corner(titles, below)):
            return ["", *titles]  # R writes row names without a title
        return titles
    return titles[: max(map(filled_width, [titles, *(row[: len(titles)] for row in below)]))]


def _data_width(rows: list[list[str]], kind: str) -> int:
    width = _usual_width(rows)
    longer = [row for row in rows if filled_width(row) > width]
    if kind == "graph" and width == 2 and longer and all(len(r) == 3 and is_number(r[2]) for r in longer):
        return 3  # some rows have a weight
    if kind == "labels" and width == 1 and longer and len(set(_column(rows, 0))) == len(rows):
        return 2  # few vertices have a label
    return min(width, max(map(filled_width, rows))) if width > 2 else width
