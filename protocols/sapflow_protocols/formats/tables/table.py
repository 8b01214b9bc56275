"""A file's rows as columns of cells, each row knowing its line."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sapflow.events.errors import EventError, brief
from sapflow.events.values import MAX_NAME_LENGTH, Name, as_name, text_of
from sapflow_protocols.formats.reading import Report
from sapflow_protocols.formats.tables import cells, words
from sapflow_protocols.formats.tables.numbering import factorize, number_rows

SAMPLE_ROWS = 200
_MAX_ATTRIBUTE_CELLS = 200_000_000


@dataclass
class Table:
    """A column is an array of text (dtype object) or, from a large file, of numbers.

    A float has lost its spelling, so `reread` fetches that column as text when a name is wanted.
    For a column of text, a reader may supply `codes`: its cells' positions in `texts`.
    """

    report: Report
    titles: list[str] | None
    columns: list[np.ndarray]
    lines: np.ndarray
    reread: Callable[[int], np.ndarray] | None = None
    texts: np.ndarray | None = None
    codes: dict[int, np.ndarray] = field(default_factory=dict)
    good: np.ndarray = field(init=False)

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

    def title(self, column: int) -> str:
        """How messages refer to a column."""
        return brief(self.titles[column]) if self.titles and self.titles[column] else str(column + 1)

    def listing(self, columns: Iterable[int]) -> str:
        titles = [self.title(column) for column in columns]
        return ", ".join(titles[:12]) + (", ..." if len(titles) > 12 else "")

    def with_role(self, role: str, taken: Iterable[int | None] = ()) -> list[int]:
        hidden = set(taken)
        titles = ["" if i in hidden else title for i, title in enumerate(self.titles or ())]
        return words.with_role(titles, role)

    def others(self, taken: Iterable[int | None]) -> list[int]:
        hidden = set(taken)
        return [column for column in range(len(self.columns)) if column not in hidden]

    def find(self, wanted: str) -> int | None:
        """The column with this title, in any case, or with this number, from 1."""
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
            there = self.listing(self.others(()))
            raise self.report.error(f"has no column {brief(wanted)} for {flag}; it has {there}")
        return column

    def sample(self, column: int) -> list[str]:
        return [cells.trim(str(cell)) for cell in self.columns[column][:SAMPLE_ROWS].tolist()]

    def exact(self, column: int) -> np.ndarray:
        """The column as text or as integers that were spelled in the plain way."""
        if self.columns[column].dtype.kind == "f" and self.reread:
            return self.reread(column)
        return self.columns[column]

    def distinct(self, column: int) -> tuple[list[str], np.ndarray]:
        """The column's different cells, trimmed, and each row's position among them."""
        values, codes = factorize(self.exact(column))
        return [cells.trim(str(value)) for value in values.tolist()], codes

    def reject(self, rows: np.ndarray, cause: Callable[[int], str]) -> None:
        """Refuse the rows of a mask. A row is named once, for its first fault."""
        if rows.any():
            for row in np.flatnonzero(rows & self.good).tolist():
                self.report.reject(self.lines[row], cause(row))
            self.good &= ~rows

    def names(self, columns: Sequence[int], roles: Sequence[str]) -> tuple[list[Name], np.ndarray]:
        """The names in these columns by first appearance, and a row of positions for each row."""
        values, codes = self._numbered(columns)
        if values.dtype != object:
            return values.tolist(), codes
        names = self._without_thousands_marks([cells.to_name(value) for value in values.tolist()])
        if len(set(names)) < len(names):
            merged, renumbering = factorize(text_column(names))
            names, codes = merged.tolist(), renumbering[codes]
        self._check_names(names, codes, roles)
        return names, codes

    def _numbered(self, columns: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        if self.texts is not None and all(column in self.codes for column in columns):
            positions, codes = number_rows([self.codes[column] for column in columns])
            return self.texts[positions], codes
        parts = [self.exact(column) for column in columns]
        if len({part.dtype for part in parts}) > 1:
            parts = [part if part.dtype == object else text_column(map(str, part.tolist())) for part in parts]
        return number_rows(parts)

    def _without_thousands_marks(self, names: list[Name]) -> list[Name]:
        """Only if every name is an integer, and each from 1000 on has the marks."""
        plain: list[Name] = []
        for name in names:
            number = name if isinstance(name, int) and name < 1000 else cells.grouped_integer(name)
            if number is None:
                return names
            plain.append(number)
        if plain != names:
            self.report.note("left out the thousands marks in the vertices' numbers")
        return plain

    def _check_names(self, names: list[Name], codes: np.ndarray, roles: Sequence[str]) -> None:
        texts = {i: name for i, name in enumerate(names) if isinstance(name, str)}
        odd = [i for i, text in texts.items() if not (0 < len(text) <= MAX_NAME_LENGTH and text.isascii())]
        faults = {i: fault for i in odd if (fault := fault_in_name(texts[i]))}
        if len(texts) < len(names) / 2:  # among numbers, NA is no name; among words it may be Namibia
            faults |= {
                i: f" is missing: {brief(text)}"
                for i, text in texts.items()
                if text and text in cells.MISSING
            }
            if others := [text for i, text in texts.items() if i not in faults]:
                self.report.note(
                    f"most names are integers, but {brief(others[0])} is text, and a vertex of its own"
                )
        for side, role in enumerate(roles) if faults else ():
            column = codes[:, side]
            self.reject(np.isin(column, list(faults)), lambda r, c=column, s=role: f"{s}{faults[c[r]]}")  # type: ignore[misc]
        if rounded := next(filter(cells.lost_digits, names), None):
            self.report.note(f"names such as {rounded} look rounded by a spreadsheet, and may have merged")

    def finish(self) -> None:
        """Put the refused rows in order, and refuse the whole file if no row is left."""
        self.report.rejected.sort()
        self.report.facts["rejected"] = len(self.report.rejected)
        if self.report.rejected and not self.good.any():
            first = self.report.rejected[0]
            raise self.report.error(f"{first.cause}; no row of the file could be read", first.line)


def fault_in_name(name: Name) -> str:
    """The end of a sentence about a name that the engine would refuse, or nothing."""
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
