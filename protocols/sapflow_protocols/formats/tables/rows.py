"""Lines of delimited text to rows of cells."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence

from sapflow.tables.cells import trim

MAX_QUOTED_LINES = 100
SPACES = " "
"""The delimiter that stands for any run of spaces and tabs."""

Row = tuple[int, list[str]]
"""A row's index among the lines, and its cells."""

_GAP = re.compile(r"[ \t]+")
_PLAIN_COMMENT = re.compile(r"[ \t]*(?:[#%]+(?:\s|$)|[#%]\w+:\s|##|%%|[#%][-=*]{3}|//\s|```)")


def comment_test(markers: str | None) -> Callable[[str], bool]:
    """Without --comments, `# text` is a comment but `#text` may be a name."""
    if markers is None:
        return lambda line: bool(_PLAIN_COMMENT.match(line))
    starts = () if markers.lower() == "none" else tuple(markers)
    return lambda line: line.lstrip().startswith(starts)


def split_rows(
    lines: Sequence[str], delimiter: str, is_comment: Callable[[str], bool]
) -> Iterator[tuple[int, list[str] | None]]:
    """Each row's index in `lines` and its cells, or None if a quote in it never closes.

    Comments and empty rows are left out.
    """
    index = 0
    while index < len(lines):
        line, used = lines[index], 1
        if line and (line[0].isalnum() or not is_comment(line)):
            if '"' in line:
                cells, used = _quoted(lines, index, delimiter)
            else:
                cells = _GAP.split(line.strip(" \t")) if delimiter == SPACES else line.split(delimiter)
            if cells is None or line[0].isalnum() or any(map(trim, cells)):
                yield index, cells
        index += used


def _quoted(lines: Sequence[str], index: int, delimiter: str) -> tuple[list[str] | None, int]:
    """A row with quotes, and how many lines it takes."""
    last = min(index + MAX_QUOTED_LINES, len(lines))

    def feed() -> Iterator[str]:
        for i in range(index, last):
            yield (lines[i].replace("\t", " ").strip(" ") if delimiter == SPACES else lines[i]) + "\n"
        yield ""  # the reader asks for this only from inside an open quote

    reader = csv.reader(feed(), delimiter=delimiter, skipinitialspace=True)
    try:
        cells = next(reader)
        used = reader.line_num
        if used > 1:  # two stray quotes on different lines must not swallow the rows between them
            next(csv.reader(feed(), delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return None, 1
    return (cells, used) if index + used <= last else (None, 1)


def filled_width(cells: Sequence[str]) -> int:
    """The number of cells up to the last that holds something."""
    width = len(cells)
    while width and not trim(cells[width - 1]):
        width -= 1
    return width
