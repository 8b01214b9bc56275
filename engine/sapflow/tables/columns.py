"""Titled columns of typed cells: what a file's table and a data frame have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from sapflow.events.errors import brief
from sapflow.tables import words
from sapflow.tables.cells import MISSING, text_in

SAMPLE_ROWS = 200
_SPREAD_ROWS = 10_000

Taken = Sequence[int | None]


class Columns(ABC):
    """A column is a NumPy array of any type, or something that gives one when it is sliced.

    `titles` is None if there is no header.
    """

    titles: list[str] | None
    columns: list[Any]

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def note(self, text: str) -> None:
        """Tell the user of a choice that could have gone another way."""

    @abstractmethod
    def error(self, cause: str) -> Exception: ...

    @abstractmethod
    def option(self, role: str) -> str:
        """How the user names the column for a role."""

    def title(self, column: int) -> str:
        """How messages refer to a column."""
        return brief(self.titles[column]) if self.titles and self.titles[column] else str(column + 1)

    def distinct_titles(self) -> list[str]:
        """A name for each column. One with no title, or with an earlier one's, gets its number."""
        names: dict[str, None] = {}
        for number, title in enumerate(self.titles or [""] * len(self.columns), 1):
            name = title or str(number)
            while name in names:
                name = f"{name} {number}"
            names[name] = None
        return list(names)

    def listing(
        self, columns: Iterable[int], show: Callable[[int], str] | None = None, most: int = 12
    ) -> str:
        chosen = list(columns)
        return ", ".join(map(show or self.title, chosen[:most])) + (", ..." if len(chosen) > most else "")

    def choices(self, columns: Iterable[int]) -> str:
        return self.listing(columns, lambda column: f"{self.title(column)} ({self.variety(column)} values)")

    def with_role(self, role: str, taken: Iterable[int | None] = ()) -> list[int]:
        hidden = set(taken)
        titles = ["" if i in hidden else title for i, title in enumerate(self.titles or ())]
        return words.with_role(titles, role)

    def others(self, taken: Iterable[int | None]) -> list[int]:
        hidden = set(taken)
        return [column for column in range(len(self.columns)) if column not in hidden]

    def sample(self, column: int) -> list[str]:
        """The first cells, as text."""
        return texts_in(self.columns[column][:SAMPLE_ROWS])

    def spread(self, column: int) -> list[str]:
        """Cells from the whole length of a column, as text, since tables are often sorted."""
        if len(self) <= _SPREAD_ROWS:
            return texts_in(self.columns[column][:])
        rows = np.unique(np.random.default_rng(0).integers(0, len(self), _SPREAD_ROWS))
        return texts_in(self.columns[column][rows])

    def variety(self, column: int) -> int:
        """The number of different cells."""
        return len(set(texts_in(self.columns[column][:])) - MISSING)


def seconds_in(times: np.ndarray) -> np.ndarray:
    """A typed column of times as Unix seconds, and NaN for no time."""
    return (times - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def texts_in(cells: np.ndarray) -> list[str]:
    if cells.dtype.kind in "Mm":
        return np.where(np.isnat(cells), "", cells.astype(str)).tolist()
    return list(map(str if cells.dtype.kind in "iu" else text_in, cells.tolist()))
