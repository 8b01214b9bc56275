"""What a column holds, gathered over all its blocks; and from that, its kind."""

import re
from collections import Counter
from typing import Any

import numpy as np

from sapflow.events.errors import brief
from sapflow.tables import words
from sapflow.tables.cells import PLACEHOLDERS, SPREADSHEET_ERRORS, is_amount, is_clock, is_moment, is_number
from sapflow_protocols.formats.reading import Reading
from sapflow_protocols.formats.tables.numbers import is_readable, plain_numbers, telling_numbers
from sapflow_protocols.formats.tables.table import Table
from sapflow_protocols.formats.tables.texts import Texts, buffers_of
from sapflow_protocols.formats.tables.times import iso_seconds, telling_dates, telling_hours

MARKERS = (
    PLACEHOLDERS
    | SPREADSHEET_ERRORS
    | {sign + word for sign in ("", "-") for word in ("inf", "Inf", "Infinity")}
)
"""The cells that are missing values in a row."""
AROUND_A_NUMBER = re.compile(r"([^\d+-]{0,12}?)([-+]?[\d.,]*\d)(\D{0,12})")

_CODE = re.compile(r"0\d+|-?\d{16,}")  # as a number, either would lose digits
_WHOLE = re.compile(r"\d+(\.0)?|-\d{16,}")
_HEXADECIMAL = re.compile(r"\d\d+[eE]\d+")
_CODE_TITLE = re.compile(r"\b(mcc|zip|code|id)$|\b(zip|post)code\b")
_MOST_KEPT, _MANY, _FEW_WORDS, _ODD_SHARE = 2000, 20, 3, 0.02


class Profile:
    """`numbers` and `words` have different cells with their counts, up to a limit."""

    def __init__(self) -> None:
        self.numbers, self.words = Counter[str](), Counter[str]()
        self.telling: list[str] = []  # as in `Table.elsewhere`
        self.markers: set[str] = set()
        self._numeric = self._other = 0  # cells
        self._stored, self._first_code = set[str](), ""

    def add(self, table: Table, column: int, reading: Reading) -> None:
        cells = table.columns[column]
        self._stored.add(table.stored.get(column, ""))
        if cells.dtype.kind == "M" or iso_seconds(cells) is not None:
            self._stored.add("time")
            self.telling = self.telling or telling_hours(cells)
            return
        values = plain_numbers(table, column, reading)
        if values is not None and not self._may_be_codes(cells):
            # Plain numbers need no look at each cell, and once there are many, not even at a few.
            texts = table.filled_sample(column) if len(self.numbers) < _MOST_KEPT or not self.telling else []
            counts = np.ones(len(texts), int)
            self._numeric += np.isfinite(values).sum() - len(texts)
        else:
            texts, codes = table.distinct(column)
            counts = np.bincount(codes)
        for text, count in zip(texts, counts.tolist(), strict=True):
            self._count(text, count)
        if cells.dtype == object and table.stored.get(column) != "number":
            self.telling = telling_numbers(texts := texts + self.telling) + telling_dates(texts)

    def _may_be_codes(self, numbers: Any) -> bool:
        """Whether they are stored as text, or one begins with a zero and another digit, or has an E."""
        if not isinstance(numbers, Texts):
            return False
        for bounds, data in map(buffers_of, numbers.cells.chunks):
            starts = bounds[:-1][np.diff(bounds) > 1]
            if (
                data[starts[data[starts] == ord("0")] + 1] != ord(".")
            ).any() or b"E" in data.tobytes().upper():
                return True
        return "text" in self._stored

    def _count(self, text: str, count: int) -> None:
        if text in MARKERS:
            self.markers.add(text)
            return
        is_numeric = text in self.numbers
        if not is_numeric and text not in self.words:
            is_numeric = is_readable(text) and not _HEXADECIMAL.fullmatch(text)
        if is_numeric:
            self._numeric += count
            if not self._first_code and _CODE.fullmatch(text):
                self._first_code = text
        else:
            self._other += count
        if text in (kept := self.numbers if is_numeric else self.words) or len(kept) < _MOST_KEPT:
            kept[text] += count

    def unit(self) -> tuple[str, str] | None:
        """What stands before and after the number in most cells, as in 12.5 kg."""
        found = Counter((parts[1], parts[3]) for parts in map(AROUND_A_NUMBER.fullmatch, self.words) if parts)
        most = 0.9 * max(len(self.words), len(self.numbers))
        return next((unit for unit, count in found.items() if count > most), None)

    def kind(self, title: str) -> tuple[str | None, str]:
        """A key of the schema, or None if it is unclear; and the reason, unless that goes without saying."""
        numbers, others = self.numbers, self.words
        if "category" in self._stored:
            return "categories", "it is stored as such" * bool(numbers)
        dates = sum(count for text, count in others.items() if is_moment(text) and not is_clock(text))
        if self._stored & {"time", "instant"} or 2 * dates > others.total() + numbers.total():
            return "dates", ""
        if others and len(others) >= len(numbers) and self._other > max(1, _ODD_SHARE * self._numeric):
            return self._kind_of_words()
        example, are_whole = brief(next(iter(others), "")), all(map(_WHOLE.fullmatch, numbers))
        if others and not numbers:
            return "categories", ""
        if are_whole and numbers and (reason := self._why_codes(title)):
            return "categories", reason
        are_few = len(numbers) <= _MANY and all(map(is_number, numbers))  # as versions are
        if (are_whole or are_few) and numbers and "text" in self._stored:
            if others or self.markers - {""}:  # which may be the only reason that it is text
                return None, "it is stored as text, and has numbers that may be codes"
            return "categories", "it is stored as text"
        if self._other <= max(1, _ODD_SHARE * self._numeric) or (len(others) <= _FEW_WORDS and not are_whole):
            return "numbers", "it is stored as text, but has amounts" * ("text" in self._stored)
        return None, f"it has numbers such as {brief(next(iter(numbers)))}, and text such as {example}"

    def _why_codes(self, title: str) -> str:
        if self._first_code:
            return f"it has codes such as {brief(self._first_code)}"
        widths = set(map(len, [*self.numbers, *self.words]))
        if self.words and len(widths) == 1 and all(word.isalnum() and word.isupper() for word in self.words):
            return f"it has codes such as {brief(next(iter(self.words)))}"
        return "its title says that it has codes" * bool(_CODE_TITLE.search(" ".join(words.parts(title))))

    def _kind_of_words(self) -> tuple[str | None, str]:
        if len(self.words) > _MANY:
            cells = list(filter(None, map(AROUND_A_NUMBER.fullmatch, self.words)))
            with_units = 2 * sum(is_amount(parts[2]) and not parts[1] for parts in cells) > len(self.words)
            if with_units or (self.unit() and any(is_amount(parts[2]) or parts[3] for parts in cells)):
                return None, f"it has numbers among other marks, such as {brief(next(iter(self.words)))}"
            if (
                not self._first_code
                and self._numeric > self._other
                and not all(map(_WHOLE.fullmatch, self.numbers))
            ):
                return None, f"it has mostly numbers, and text such as {brief(next(iter(self.words)))}"
            if 2 * sum(text.count(" ") >= 3 for text in self.words) > len(self.words):
                return "texts", ""
        return "categories", ""
