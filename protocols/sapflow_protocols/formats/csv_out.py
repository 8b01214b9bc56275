"""CSV that opens safely in a spreadsheet, and that our readers take back unchanged."""

import itertools
import re
from collections.abc import Iterable, Sequence
from typing import IO

from sapflow.events.values import plain, text_of
from sapflow_protocols.formats.output import PathLike, open_output

_FORMULA = re.compile(r"'*(?:\s*[=+\-@]|[\t\r])")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")
# Other delimiters are quoted too: a spreadsheet set to semicolons would start a new cell there.
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]|^[#%\s]|\s$')


def guard(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text) else text


def unguard(text: str) -> str:
    """The inverse of `guard`."""
    return text[1:] if text[:1] == "'" and guard(text[1:]) == text else text


def cell(value: object) -> str:
    item = plain(value)
    if item is None:
        return ""
    if not isinstance(item, str):
        return text_of(item)
    text = guard(item)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def write_csv(
    path: PathLike,
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    inputs: Iterable[PathLike | None] = (),
) -> None:
    """Write UTF-8 CSV through `open_output`: whole or not at all, and never over one of `inputs`."""
    with open_output(path, inputs) as stream:
        write_rows(stream, header, rows)


def write_rows(stream: IO[bytes], header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = (",".join(map(cell, row)) + "\n" for row in itertools.chain([header], rows))
    while chunk := "".join(itertools.islice(lines, 10_000)):
        stream.write(chunk.encode())
