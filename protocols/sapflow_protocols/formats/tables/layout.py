"""From the first lines of delimited text: its delimiter, its header, and where its rows begin."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from sapflow.events.errors import brief
from sapflow_protocols.formats.reading import Reading, Report
from sapflow_protocols.formats.tables import words
from sapflow_protocols.formats.tables.cells import MISSING, is_date, is_number, mostly, trim
from sapflow_protocols.formats.tables.rows import SPACES, comment_test, filled_width, split_rows
from sapflow_protocols.formats.tables.table import SAMPLE_ROWS

DELIMITERS = {"\t": "tab", ";": "semicolon", ",": "comma", "|": "bar", SPACES: "spaces"}
_MAX_TITLE_ROWS = 12
_SPACED_DECIMAL_COMMAS = re.compile(r"\s*[^\s,]+\s+[^\s,]+(\s+([^\s,]+|-?\d+,\d+([eE][-+]?\d+)?))+\s*")

Row = tuple[int, list[str]]


class Layout(NamedTuple):
    """`start` is the number of lines before the first row of data."""

    delimiter: str
    titles: list[str] | None
    width: int
    start: int


def find_layout(lines: list[str], kind: str, reading: Reading, report: Report) -> Layout:
    is_comment = comment_test(reading.comments)
    declared = re.fullmatch(r'"?sep=(.)"?[,;\s]*', lines[0], re.IGNORECASE)  # Excel's hint
    if declared:
        lines = ["", *lines[1:]]
    delimiter = reading.separator or (declared[1] if declared else _find_delimiter(lines, is_comment))
    rows = _sample(lines, delimiter, is_comment)
    if not rows:
        raise report.error("has no rows: only comments, empty lines or a quote that never closes")
    at, has_header = _find_first_row(rows, reading.has_header(kind))
    if at:
        more = f" and {at - 1} more" if at > 1 else ""
        report.note(f"skipped line {rows[0][0] + 1}{more} as a title: {brief(lines[rows[0][0]])}")
    (line, first), below = rows[at], [cells for _, cells in rows[at + 1 :]]
    if has_header is None:
        has_header = _judge_header(first, below, kind, report)
    if has_header:
        titles = _titles(first, below)
        return Layout(delimiter, titles, len(titles), line + 1 + "".join(first).count("\n"))
    width = _data_width([first, *below], kind)
    commented = _commented_header(lines[:line], delimiter, width)
    # A row before the first sampled one has an open quote, and is refused by its line.
    return Layout(delimiter, commented, width, line if at else int(bool(declared)))


def _sample(lines: Sequence[str], delimiter: str, is_comment: Callable[[str], bool]) -> list[Row]:
    rows: list[Row] = []
    for index, cells in split_rows(lines, delimiter, is_comment):
        if cells is not None:
            rows.append((index, [trim(cell) for cell in cells]))
        if len(rows) == SAMPLE_ROWS:
            break
    return rows


def _find_delimiter(lines: Sequence[str], is_comment: Callable[[str], bool]) -> str:
    """The first delimiter that splits the rows about as evenly as any does."""
    scores, is_even = {}, {}
    for delimiter in DELIMITERS:
        rows = _sample(lines, delimiter, is_comment)
        named = next((i for i, (_, row) in enumerate(rows[:_MAX_TITLE_ROWS]) if _names_columns(row)), None)
        rows = rows[named or 0 :]
        widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
        evenness = (max(widths.values(), default=0) + widths.total()) / (2 * len(rows) or 1)
        is_even[delimiter] = evenness == 1
        if delimiter == "," and all(_SPACED_DECIMAL_COMMAS.fullmatch(lines[i]) for i, _ in rows):
            evenness = 0
        if delimiter == SPACES:  # names and titles hold spaces more often than they hold the others
            evenness *= 0.8
        if delimiter == "\t" and any(" " in c and all(map(is_number, c.split())) for _, r in rows for c in r):
            evenness /= 2
        scores[delimiter] = evenness * (1 if named is None else 1.5)
    if is_even[SPACES] and not is_even["\t"]:
        scores["\t"] = 0  # tabs and spaces are mixed
    best = max(scores.values())
    return next(d for d, score in scores.items() if score >= 0.9 * best) if best else ","


def _names_columns(cells: Sequence[str]) -> bool:
    """Whether a row can hardly be anything but a header."""
    few = [cell for cell in cells[:50] if cell]
    known = {cell for cell in few if words.is_known(cell)}
    return len(known) >= 2 and not any(map(is_number, few[:2]))


def _usual_width(rows: Sequence[Sequence[str]]) -> int:
    widths = Counter(map(len, rows))
    return max(widths, key=lambda width: (widths[width] * (2 if width > 1 else 1), -width))


def _find_first_row(rows: Sequence[Row], has_header: bool | None) -> tuple[int, bool | None]:
    """The position of the first row after any title, and whether it is known to be a header."""
    cells = [row for _, row in rows]
    width = _usual_width(cells)
    for at, row in enumerate(cells[:_MAX_TITLE_ROWS] if has_header is not False else ()):
        below = cells[at + 1 :]
        fits = not below or _usual_width(below) - 1 <= len(row) <= 2 * max(map(len, below))
        if fits and _names_columns(row) and not _recurs(row, below) and not any(map(_is_data, cells[:at])):
            return at, True
    at = 0
    while at < min(_MAX_TITLE_ROWS, len(cells) - 1) and _is_title(cells[at], cells[at + 1 :], width):
        at += 1
    return at, has_header


def _is_data(row: Sequence[str]) -> bool:
    return filled_width(row) > 1 and is_number(row[0])


def _is_title(row: Sequence[str], below: Sequence[Sequence[str]], width: int) -> bool:
    if is_number(row[0]) or not any(c.isalpha() for c in "".join(row)[:1000]) or _recurs(row, below):
        return False
    if row[0].startswith(("#", "%")) and len(row) != width:
        return True
    if len(row) != width:
        return len(row) == 1 or not any(map(is_number, row[2:3])) or len(row) > width + 1
    if filled_width(row) > 1 or width == 1:
        return False
    # A spreadsheet pads a title with empty cells, but a vertex without a label looks the same.
    return (
        mostly(is_number, _column(below, 0))
        or _differs_in_type(below[0], below[1:])
        or _is_prose(row[0], _column(below[2:], 0))
    )


def _is_prose(cell: str, names: Sequence[str]) -> bool:
    return cell.count(" ") > 1 + max((name.count(" ") for name in names), default=0)


def _column(rows: Sequence[Sequence[str]], i: int) -> list[str]:
    return [row[i] for row in rows if i < len(row)]


def _recurs(row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether the row's first words come again further down, as names and classes do."""
    later = {cell for other in below if other != row for cell in other[:3]}
    return any(cell in later for cell in row[:2] if cell and not is_number(cell))


def _is_value(cell: str) -> bool:
    return is_number(cell.lstrip("#")) or is_date(cell)


def _differs_in_type(row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether the row has words, and no numbers, above the columns of numbers or dates."""
    above = [c for i, c in enumerate(row[:50]) if c not in MISSING and mostly(_is_value, _column(below, i))]
    return bool(above) and not any(map(_is_value, above))


def _judge_header(first: list[str], below: list[list[str]], kind: str, report: Report) -> bool:
    """Whether a first row that is not plainly a header is one. A close call gets a note."""
    if not first[0] and len(first) > 1 and (len(first) > 2 or kind not in ("graph", "pairs")):
        return True  # pandas and R leave the index column untitled
    verdict = _names_columns(first)
    if not verdict:
        if _recurs(first, below):
            return False
        verdict = words.is_known(first[0]) or _differs_in_type(first, below)
        if verdict and mostly(_is_value, _column(below, 0)):
            return True
        if not verdict and any(map(_is_value, first)):
            return False
        verdict = verdict or _stands_apart(first, below, kind)
    report.facts["header_is_a_guess"] = True
    what, other = ("a header", "no") if verdict else ("data", "yes")
    report.note(
        f"took the first row, {brief(', '.join(first))}, as {what}; if not, pass --header {kind}={other}"
    )
    return verdict


def _stands_apart(first: list[str], below: list[list[str]], kind: str) -> bool:
    """Whether a row of words is unlike the rows of words below it."""
    names = _column(below, 0)
    if pair := words.numbered_pair(first):
        return bool(names) and not any(words.fold(name).startswith(pair[2]) for name in names)
    if first[:2] in (["u", "v"], ["i", "j"], ["x", "y"]):
        return bool(names) and all(len(name) > 1 for name in names)
    return any(map(words.is_known, first)) or (kind == "labels" and _is_lone_class(first, below))


def _is_lone_class(first: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether the first row's class would be the only one that a single vertex carries."""
    sizes = Counter(row[-1] for row in below)
    return len(below) >= 10 and min(sizes.values()) > 2 and first[-1] not in MISSING | sizes.keys()


def _titles(header: list[str], below: list[list[str]]) -> list[str]:
    titles = [header[0].lstrip("#% "), *header[1:]]
    if len(below) > 1 and all(filled_width(row) == len(titles) + 1 for row in below):
        numbered = _column(below, 0) == [str(i + 1) for i in range(len(below))]
        return ["", *titles] if numbered and len(titles) > 1 else titles  # R writes row names without a title
    return titles[: max(map(filled_width, [titles, *(row[: len(titles)] for row in below)]))]


def _data_width(rows: list[list[str]], kind: str) -> int:
    width = _usual_width(rows)
    longer = [row for row in rows if filled_width(row) > width]
    if kind == "graph" and width == 2 and longer and all(len(r) == 3 and is_number(r[2]) for r in longer):
        return 3  # some rows have a weight
    return min(width, max(map(filled_width, rows))) if width > 2 else width


def _commented_header(above: Sequence[str], delimiter: str, width: int) -> list[str] | None:
    """Column names in the last comment before the data, as SNAP writes them."""
    last = next((line for line in reversed(above) if line.strip()), "").lstrip("#% \t")
    for _, cells in split_rows([last], delimiter, lambda line: False):
        if cells and len(cells) == width and _names_columns(titles := [trim(cell) for cell in cells]):
            return titles
    return None
