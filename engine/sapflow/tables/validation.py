"""Column validation: reasons why two columns are probably not the ends of edges."""

import itertools
from collections.abc import Sequence
from functools import cached_property

from sapflow.tables import words
from sapflow.tables.cells import MISSING, is_amount, is_date, is_moment, is_quantity, mostly
from sapflow.tables.columns import SAMPLE_ROWS, Columns

Pair = tuple[int, int]

_MOST_COLUMNS = 40  # that are looked at for a better pair
_FEW, _FEW_IF_TITLED = 8, 60
_RELATIONS = frozenset({"neighbor", "neighbour", "friend", "next", "follows", "manager"})
_FLAGS = ({"0", "1"}, {"true", "false"}, {"yes", "no"}, {"y", "n"})
_UNIX_TIMES = [(6 * 10 ** (8 + digits), 22 * 10 ** (8 + digits)) for digits in (0, 3, 6, 9)]  # 1989 to 2039


class _Profile:
    """What one column holds."""

    def __init__(self, table: Columns, column: int) -> None:
        self.title = table.titles[column] if table.titles else ""
        self.subject = words.subject(self.title)
        if self.title == "t" and not {"s", "h"} & set(table.titles or ()):
            self.subject = "time"
        self.cells = table.spread(column)
        filled = [cell for cell in self.cells if cell not in MISSING]
        self.count, self.values = len(filled), set(filled)
        self.sample = filled[:: 1 + len(filled) // SAMPLE_ROWS]
        self.numeric = mostly(is_quantity, self.sample)

    @cached_property
    def holds(self) -> str | None:
        """Times or amounts, by the cells alone."""
        if mostly(is_moment, self.sample):
            return "times"
        return (
            "amounts" if self.numeric and 3 * sum(map(is_amount, self.sample)) >= len(self.sample) else None
        )

    @cached_property
    def titled_as(self) -> str | None:
        """Times or amounts, by the title, if the cells can be that."""
        if self.subject in ("time", "amount") and (self.numeric or mostly(is_date, self.sample)):
            return f"{self.subject}s"
        return None

    @cached_property
    def like_unix_times(self) -> bool:
        numbers = [int(cell) if cell.isdecimal() and len(cell) < 20 else 0 for cell in self.sample] or [0]
        inside = any(low <= min(numbers) and max(numbers) <= high for low, high in _UNIX_TIMES)
        return inside and self.subject != "entity"

    @cached_property
    def few(self) -> bool:
        kinds = len(self.values)
        if self.subject == "category":
            return kinds <= _FEW or (kinds <= _FEW_IF_TITLED and self.count >= 4 * kinds)
        return self.subject != "entity" and kinds <= _FEW and self.count >= max(12, 4 * kinds)

    @cached_property
    def flags(self) -> bool:
        return len(self.values) <= 2 and any({v.lower() for v in self.values} <= pair for pair in _FLAGS)

    @cached_property
    def numbers_rows(self) -> bool:
        return self.subject == "row" and len(self.values) == self.count

    @cached_property
    def could_be_an_end(self) -> bool:
        unfit = self.holds or self.titled_as or self.like_unix_times or self.few or self.flags
        return not (unfit or self.numbers_rows) and 2 * self.count > len(self.cells)


class ColumnValidation:
    """An objection that rests on little counts only if the table has a column that would do better."""

    def __init__(self, table: Columns) -> None:
        self.table = table
        self._profiles: dict[int, _Profile] = {}

    def __getitem__(self, column: int) -> _Profile:
        if column not in self._profiles:
            self._profiles[column] = _Profile(self.table, column)
        return self._profiles[column]

    def about(self, pair: Pair, given: Sequence[int] = (), titled: bool = False) -> str | None:
        """Why these are hardly the ends, if so. The user chose those in `given`."""
        if titled and not self._are_loosely_titled(pair):
            return self._about_titled(pair, given)
        for column, other in (pair, pair[::-1]):
            if column not in given and (what := self._unfit(column, other)):
                return f"column {self.table.title(column)} holds {what}"
        if cause := self._about_both(pair):
            return f"columns {self.table.listing(pair)} {cause}"
        if not given and (better := self._outranking(pair)):
            return f"columns {self.table.listing(better)} are as likely as {self.table.listing(pair)}"
        return None

    def favour_the_first_two(self, guess: Pair) -> bool:
        """Whether the first two columns can stand in for a guess that failed validation."""
        if self.about((0, 1)):
            return False
        titles_misled = not {0, 1} & set(guess) and all(self[c].could_be_an_end for c in (0, 1))
        return self._belong_together((0, 1)) or (titles_misled and not self._rivals([0, 1, *guess]))

    def were_set_aside_wrongly(self, guess: Pair) -> bool:
        """Whether the first two columns, titled like `id, friend` or `key, value`, are the ends after all."""
        if guess == (0, 1) or self._belong_together(guess) or self.about((0, 1)):
            return False
        if self[0].numbers_rows and self[0].numeric:
            return bool(_RELATIONS.intersection(words.parts(self[1].title))) and self._overlap((0, 1))
        return (self._overlap((0, 1)) and not self[1].few) or (
            guess[0] == 1 and self[0].subject == "row" and not self[0].numbers_rows
        )

    def better_pair(self, taken: Sequence[int] = ()) -> Pair | None:
        """Two columns that would do as the ends, and that their titles or their ids bind together."""
        rivals = self._rivals(taken)
        pairs = itertools.chain(self._directed(rivals), itertools.combinations(rivals, 2))
        return next((pair for pair in pairs if self._belong_together(pair)), None)

    def _rivals(self, taken: Sequence[int]) -> list[int]:
        return [c for c in self.table.others(taken)[:_MOST_COLUMNS] if self[c].could_be_an_end]

    def _directed(self, among: Sequence[int]) -> list[Pair]:
        return [pair for pair in words.directed_pairs(self.table.titles or ()) if set(pair) <= set(among)]

    def _overlap(self, pair: Pair) -> bool:
        """Whether a tenth of the ids are in both columns, allowing for the rows that were not looked at."""
        a, b = self[pair[0]], self[pair[1]]
        seen = len(a.cells) / len(self.table)
        return len(a.values & b.values) >= max(1, 0.1 * seen * min(len(a.values), len(b.values)))

    def _share_words(self, pair: Pair) -> bool:
        """Numbers overlap by chance; words do not."""
        return not self[pair[0]].numeric and not self[pair[1]].numeric and self._overlap(pair)

    def _belong_together(self, pair: Pair) -> bool:
        entities = all(self[column].subject == "entity" for column in pair)
        return entities or bool(self._directed(pair)) or self._overlap(pair)

    def _are_loosely_titled(self, pair: Pair) -> bool:
        """`start` and `end` are often times, `x1` and `x2` features, and `amount1` is no vertex."""
        titles = [self[column].title for column in pair]
        if numbered := words.numbered_pair(titles):
            series = sum(words.fold(t).rstrip("0123456789") == numbered[2] for t in self.table.titles or ())
            return series > 2 or len(numbered[2]) == 1 or self[pair[0]].subject not in (None, "entity", "row")
        return "start" in map(words.fold, titles) or "end" in map(words.fold, titles)

    def _about_titled(self, pair: Pair, given: Sequence[int]) -> str | None:
        if {words.fold(self[column].title) for column in pair} != {"source", "target"}:
            for column in pair:
                if column not in given and self[column].holds == "times":
                    return f"column {self.table.title(column)} holds times"
        if len(self.table.columns) < 4 or self._share_words(pair):
            return None
        for column, other in (pair, pair[::-1]):
            this = self[column]
            what = this.holds or ("times" if this.like_unix_times and self._is_span(pair) else None)
            what = what or (
                "only a few values" if this.few and (self[other].few or not this.numeric) else None
            )
            better = self.better_pair(pair) if what and column not in given else None
            if better and (self._share_words(better) or self[better[0]].subject == "entity"):
                return f"column {self.table.title(column)} holds {what}"
        return None

    def _unfit(self, column: int, other: int) -> str | None:
        this, that, pair = self[column], self[other], (column, other)
        if this.titled_as and not (that.subject in (None, this.subject) and self._is_chain(pair)):
            return this.titled_as
        if this.holds and not (that.holds == this.holds and self._is_chain(pair)):
            return this.holds
        if this.like_unix_times and not that.like_unix_times and self._rivals(pair):
            return "times"
        if this.few and (this.title or not this.numeric) and not self._share_words(pair):
            set_aside = column > 1 and self._overlap((0, 1))
            if set_aside or any(self[c].title or not self[c].numeric for c in self._rivals(pair)):
                return "only a few categories"
        if this.numbers_rows and column < other and not self._share_words(pair):
            names_rows = set(words.parts(this.title)[:1]) & set(words.parts(that.title))  # order, next_order
            if not names_rows and words.fold(this.title) != "id" and self._rivals(pair):
                return "the rows' own ids"
        return None

    def _is_chain(self, pair: Pair) -> bool:
        """Whether the vertices themselves may be times or amounts, as in `step, next step`."""
        loose = {"start", "end"} & {words.fold(self[column].title) for column in pair}
        return not loose and self._overlap(pair) and not self._rivals(pair)

    def _is_span(self, pair: Pair) -> bool:
        """Whether the first is never greater than the second."""
        rows = itertools.islice(zip(self[pair[0]].cells, self[pair[1]].cells, strict=True), SAMPLE_ROWS)
        numbers = [(a, b) for a, b in rows if a.isdecimal() and b.isdecimal()]
        return bool(numbers) and all((len(a), a) <= (len(b), b) for a, b in numbers)

    def _about_both(self, pair: Pair) -> str | None:
        a, b = self[pair[0]], self[pair[1]]
        rows, width = len(self.table), len(self.table.columns)
        if (rows > 2 or width > 3) and a.count and a.cells == b.cells:
            return "are equal in every row, and give no links"
        if a.flags and b.flags and a.count and (rows > 4 or width > 4):
            return "hold only flags"
        if a.few and b.few and not self._overlap(pair) and a.count > 2 * len(a.values) * len(b.values):
            return "hold only a few categories"
        if words.fold(a.title) == "start" and self._is_span(pair):
            better = self.better_pair(pair)
            if a.like_unix_times or (better and (max(better) < min(pair) or not self[better[0]].numeric)):
                return "hold spans of time"
        return None

    def _outranking(self, pair: Pair) -> Pair | None:
        """Other columns that have what this pair lacks: titles that say so, or names in common."""
        if len(self.table.columns) < 3 or self._share_words(pair) or self._directed(pair):
            return None
        if all(self[column].subject == "entity" for column in pair):
            return None
        rivals = self._rivals(())
        if (directed := self._directed(rivals)) or (self._overlap(pair) and pair == (0, 1)):
            return next(iter(directed), None)
        entities = [column for column in rivals if self[column].subject == "entity"]
        sharing = (other for other in itertools.combinations(rivals, 2) if self._share_words(other))
        titled = (entities[0], entities[1]) if len(entities) > 1 and not self._overlap(pair) else None
        return next(sharing, titled)
