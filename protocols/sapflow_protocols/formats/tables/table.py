"""A file's rows as typed columns, each row knowing its line."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sapflow.events.errors import EventError, brief
from sapflow.events.values import MAX_NAME_LENGTH, Name, as_name, text_of
from sapflow.tables import words
from sapflow.tables.cells import MISSING, PLACEHOLDERS, SPREADSHEET_ERRORS
from sapflow.tables.columns import SAMPLE_ROWS, Columns, texts_in
from sapflow_protocols.formats.reading import Report
from sapflow_protocols.formats.tables.names import lost_digits, to_name, ungrouped
from sapflow_protocols.formats.tables.numbering import factorize, number_rows
from sapflow_protocols.formats.tables.texts import Texts, are_plain_words, joined, number_texts

_MOST_LISTED = 100
_MAX_ATTRIBUTE_CELLS = 200_000_000
UNCALCULATED = "\0formula"
"""The cell of a workbook's formula that has no result."""


@dataclass
class Table(Columns):
    """A column is an array of integers, floats or times; or text, as an array of objects or as `Texts`.

    Among objects, a float is a number that the file itself typed as one. `stored` has what a column's own
    type says: "number", "short float", "duration", "text", "category", "time" or, with a zone, "instant".
    In a block of a longer table, `elsewhere` has cells of other blocks that show how a column spells numbers
    and dates. `flags` has the flag that names a role's column, where that is not the usual one.
    """

    report: Report
    titles: list[str] | None
    columns: list[Any]
    lines: np.ndarray
    stored: Mapping[int, str] = field(default_factory=dict)
    good: np.ndarray = field(init=False)
    elsewhere: Mapping[int, list[str]] = field(default_factory=dict)
    flags: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.good = np.ones(len(self.lines), bool)

    def __len__(self) -> int:
        return len(self.lines)

    @classmethod
    def of_records(
        cls, report: Report, records: Sequence[tuple[int, Mapping[str, Any]]], first: Sequence[str] = ()
    ) -> "Table":
        """From (line, attributes) pairs. The titles `first` lead, whether or not a record has them."""
        titles = list(dict.fromkeys([*first, *(key for _, record in records for key in record)]))
        if len(titles) * len(records) > _MAX_ATTRIBUTE_CELLS:
            raise report.error(f"has too many different attributes ({len(titles):,})")
        columns = [text_column(_text(record.get(title)) for _, record in records) for title in titles]
        return cls(report, titles, columns, np.array([line for line, _ in records], np.int64))

    def note(self, text: str) -> None:
        self.report.note(text)

    def error(self, cause: str) -> Exception:
        return self.report.error(cause)

    def option(self, role: str) -> str:
        return self.flags.get(role, f"--{role}-column")

    def fact(self, column: int) -> str | int:
        """How a report refers to a column."""
        return self.titles[column] if self.titles and self.titles[column] else column + 1

    def find(self, wanted: str) -> int | None:
        """The column with this title, in any case, or with this number, from 1."""
        if len(same := [i + 1 for i, title in enumerate(self.titles or ()) if title == wanted]) > 1:
            numbers = " or ".join(map(str, same[:12]))
            raise self.error(
                f"has {len(same)} columns titled {brief(wanted)}; name each by its number, {numbers}"
            )
        tests: tuple[Callable[[str], bool], ...] = (
            lambda title: title == wanted,
            lambda title: words.fold(title) == words.fold(wanted) != "",
            lambda title: words.fold(title.partition(":")[0]) == words.fold(wanted) != "",
        )
        for test in tests:
            for column, title in enumerate(self.titles or ()):
                if test(title):
                    return column
        if wanted.lower() in ("last", "-1"):
            return len(self.columns) - 1
        if wanted.isdecimal() and len(wanted) < 9 and 1 <= int(wanted) <= len(self.columns):
            return int(wanted) - 1
        return None

    def require(self, wanted: str, flag: str) -> int:
        column = self.find(wanted)
        if column is None:
            there = self.listing(self.others(()), most=_MOST_LISTED)
            raise self.report.error(f"has no column {brief(wanted)} for {flag}; it has {there}")
        return column

    def chosen(self, wanted: str | None, role: str, guess: Callable[[], int | None]) -> int | None:
        """The column that a flag names, no column if it says none, and without the flag the guess."""
        if not wanted:
            return guess()
        return None if wanted.lower() == "none" else self.require(wanted, self.option(role))

    def distinct(self, column: int) -> tuple[list[str], np.ndarray]:
        """The column's different cells, as trimmed text, and each row's position among them."""
        values, codes = self.numbered([column])
        return texts_in(values), codes[:, 0]

    def filled_sample(self, column: int) -> list[str]:
        """The first cells that hold something, however far down they are."""
        starts = range(0, len(self), SAMPLE_ROWS)
        cells = (c for start in starts for c in texts_in(self.columns[column][start : start + SAMPLE_ROWS]))
        return list(itertools.islice((cell for cell in cells if cell not in PLACEHOLDERS), SAMPLE_ROWS))

    def variety(self, column: int) -> int:
        return len(set(self.distinct(column)[0]) - MISSING)

    def numbered(self, columns: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """The different cells of these columns by first appearance, and a row of positions for each row."""
        parts = [self.columns[column] for column in columns]
        if all(isinstance(part, Texts) for part in parts):
            return number_texts(parts)
        parts = [part[:] for part in parts]
        if {part.dtype.kind for part in parts} not in ({"i"}, {"O"}):
            parts = [part if part.dtype == object else text_column(texts_in(part)) for part in parts]
        values, codes = number_rows(parts)
        if self.report.facts.get("uncalculated") and UNCALCULATED in values.tolist():
            raise self.report.error(
                "the formula here was never calculated; open the workbook in a spreadsheet, and save it",
                self.lines[(codes == values.tolist().index(UNCALCULATED)).any(axis=1).argmax()],
            )
        return values, codes

    def reject(self, rows: np.ndarray, cause: Callable[[int], str]) -> None:
        """Refuse the rows of a mask. A row is named once, for its first fault."""
        if rows.any():
            for row in np.flatnonzero(rows & self.good).tolist():
                self.report.reject(self.lines[row], cause(row))
            self.good &= ~rows

    def reject_unread(
        self, column: int, values: np.ndarray, must_be: str, missing: frozenset[str] = MISSING
    ) -> None:
        """Refuse the rows whose cell holds something, and yet has the value NaN."""
        rows = np.flatnonzero(np.isnan(values) & self.good)
        for row, text in zip(rows.tolist(), texts_in(self.columns[column][rows]), strict=True):
            if text not in missing:
                self.report.reject(self.lines[row], f"{must_be}, not {brief(text)}")
                self.good[row] = False

    def reject_repeats(self, names: Sequence[Name], codes: np.ndarray) -> None:
        """Refuse each row whose vertex an earlier row has. `codes` are the rows' positions in `names`."""
        again = np.ones(len(self), bool)
        again[np.unique(codes, return_index=True)[1]] = False
        self.reject(again, lambda row: f"vertex {brief(names[codes[row]])} is listed again")

    def head(self, rows: int) -> "Table":
        """The first rows, in the same memory."""
        columns = [Texts(c.cells[:rows]) if isinstance(c, Texts) else c[:rows] for c in self.columns]
        return Table(self.report, self.titles, columns, self.lines[:rows], self.stored)

    def names(
        self, columns: Sequence[int], roles: Sequence[str], decimal: str | None = None
    ) -> tuple[list[Name], np.ndarray]:
        """The names in these columns by first appearance, and a row of positions for each row."""
        values, codes = self.numbered(columns)
        cells = values.tolist()
        if values.dtype != object or are_plain_words(cells):
            return cells, codes
        names = self.without_thousands_marks([to_name(text) for text in texts_in(values)], decimal)
        if len(set(names)) < len(names):
            merged, renumbering = factorize(text_column(names))
            names, codes = merged.tolist(), renumbering[codes]
        self._check_names(names, codes, roles)
        self.refuse_rounded(names, codes, columns)
        return names, codes

    def without_thousands_marks(self, names: list[Name], decimal: str | None) -> list[Name]:
        plain = ungrouped(names, points=False)
        if plain is None and (pointed := ungrouped(names, points=True)):
            if decimal == "comma":
                plain = pointed
            else:
                example = next(name for name in names if isinstance(name, str))
                self.note(f"names such as {example} stay text; if they are integers, pass --decimal comma")
        if plain:
            self.note("left out the thousands marks in the vertices' numbers")
        return plain or names

    def _check_names(self, names: list[Name], codes: np.ndarray, roles: Sequence[str]) -> None:
        texts = {i: name for i, name in enumerate(names) if isinstance(name, str)}
        odd = [i for i, text in texts.items() if not (0 < len(text) <= MAX_NAME_LENGTH and text.isascii())]
        odd += [i for i, text in texts.items() if text in SPREADSHEET_ERRORS]
        faults = {i: fault for i in odd if (fault := fault_in_name(texts[i]))}
        if len(texts) < len(names) / 2:  # among numbers, NA is no name; among words it may be Namibia
            faults |= {
                i: f" is missing: {brief(text)}" for i, text in texts.items() if text and text in MISSING
            }
            if others := [text for i, text in texts.items() if i not in faults]:
                self.note(f"most names are integers, but {brief(others[0])} is text, and a vertex of its own")
        if faults:
            for side, role in enumerate(roles):
                column = codes[:, side]
                self.reject(np.isin(column, list(faults)), lambda r, c=column, s=role: f"{s}{faults[c[r]]}")  # type: ignore[misc]

    def refuse_rounded(self, names: Sequence[Name], codes: np.ndarray, columns: Sequence[int]) -> None:
        """`codes` has the positions in `names` of these columns' cells."""
        codes = codes.reshape(len(self), len(columns))
        short = [side for side, column in enumerate(columns) if self.stored.get(column) == "short float"]
        in_short = set(np.unique(codes[:, short]).tolist())
        for at, name in enumerate(names):
            if lost_digits(name) or (at in in_short and isinstance(name, int) and abs(name) > 2**24):
                raise self.report.error(
                    f"ids such as {brief(name)} have been rounded as floats, so several may have become one;"
                    " save them again as text or as integers",
                    self.lines[np.argwhere(codes == at)[0, 0]],
                )

    def finish(self) -> None:
        """Put the refused rows in order, and refuse the whole file if no row is left."""
        self.report.rejected.sort()
        self.report.facts["rejected"] = len(self.report.rejected)
        if self.report.rejected and not self.good.any():
            first = self.report.rejected[0]
            raise self.report.error(f"{first.cause}; no row of the file could be read", first.line)


def concatenated(blocks: Iterable[Table]) -> Table:
    first, *rest = tables = list(blocks)
    if not rest:
        return first
    columns = [joined(parts) for parts in zip(*(table.columns for table in tables), strict=True)]
    return Table(first.report, first.titles, columns, np.concatenate([t.lines for t in tables]), first.stored)


def fault_in_name(name: Name) -> str:
    """The end of a sentence about a name that the engine would refuse, or nothing."""
    if name in SPREADSHEET_ERRORS:
        return f" is a spreadsheet's error: {name}"
    try:
        as_name(name, "")
    except EventError as error:
        return str(error)
    return ""


def text_column(texts: Iterable[Any]) -> np.ndarray:
    return np.fromiter(texts, object)


def _text(value: Any) -> str:
    """An attribute as a cell. Nested values, such as drawing instructions, count as empty."""
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return ";".join(value)
    return text_of(value) if isinstance(value, str | int | float) else ""  # type: ignore[arg-type]
