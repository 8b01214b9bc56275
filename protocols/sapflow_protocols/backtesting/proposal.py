"""A guess at a table's schema, for a user who has not named its columns. Nothing is run on a guess."""

import dataclasses
import itertools
import shlex
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from sapflow.events.errors import brief
from sapflow.events.options import typed_label
from sapflow.events.times import DAY
from sapflow.events.values import text_of
from sapflow.tables import words
from sapflow.tables.cells import is_clock, mostly
from sapflow.tables.columns import texts_in
from sapflow_protocols.backtesting import leaks
from sapflow_protocols.backtesting.checks import UNKNOWN
from sapflow_protocols.backtesting.events import definition_of
from sapflow_protocols.backtesting.plan import Plan
from sapflow_protocols.backtesting.reading.columns import (
    ENTITY,
    FEATURE,
    ID,
    LABEL,
    TIME,
    Column,
    by_flags,
    label_columns,
    named,
)
from sapflow_protocols.backtesting.reading.labels import folded
from sapflow_protocols.backtesting.reading.profiles import MARKERS, Profile
from sapflow_protocols.backtesting.reading.rows import LEAST_SPAN
from sapflow_protocols.backtesting.reading.sheets import opened
from sapflow_protocols.errors import InputError
from sapflow_protocols.formats.reading import Reading
from sapflow_protocols.formats.schemas import schema_text
from sapflow_protocols.formats.tables.names import to_name
from sapflow_protocols.formats.tables.numbers import numbers_in
from sapflow_protocols.formats.tables.table import Table, concatenated
from sapflow_protocols.formats.tables.times import join_times, times_in

_BLOCKS, _MOST_LABELS, _MOST_CATEGORIES = 8, 5, 50
_LABEL_WORDS = ("label outcome target class y", "fraud laundering chargeback disputed bad result")
_VERDICTS = frozenset(
    {"label", "labelled", "labeled", "reported", "resolved", "chargeback", "known", "outcome"}
)
_DATE_PARTS = ("year", "month", "day")


class Proposal(NamedTuple):
    """`text` is TOML, and `flags` are those to give beside it."""

    text: str
    flags: str


def proposal_of(source: Any, plan: Plan, reading: Reading) -> Proposal:
    """From the first blocks. What the flags say stands."""
    reading = dataclasses.replace(reading, header=reading.header or "yes", titles=plan.titles)
    with opened(source, reading) as (blocks, report):
        table = concatenated(itertools.islice(blocks(report), _BLOCKS))
    guess = _Guess(table, plan, reading)
    flags = [word for flag in guess.flags.items() for word in flag]
    remarks = [
        f"A guess from the first {len(table):,} rows. Keep only what is known at a row's time.",
        *guess.remarks,
    ]
    return Proposal(schema_text(definition_of(guess.columns) | guess.labels, remarks), shlex.join(flags))


class _Guess:
    def __init__(self, table: Table, plan: Plan, reading: Reading) -> None:
        self._table, self._reading, self.remarks = table, reading, list[str]()
        self.columns = [column for column in by_flags(table, plan) if column.places]
        given = [] if plan.label_file is not None else label_columns(table, plan)
        self._taken = [place for column in (*self.columns, *given) for place in column.places]
        judging = {
            flag: title for flag, title in (("--value", plan.value), ("--compare", plan.compare)) if title
        }
        self._taken += [table.require(plan.compare, "--compare")] if plan.compare else []
        self._titles = [named(table, FEATURE, str(place + 1), "").name for place in table.others(())]
        self._profiles = [Profile() for _ in table.columns]
        for place, profile in enumerate(self._profiles):
            profile.add(table, place, reading)
        self._kinds = [
            profile.kind(title)[0] for profile, title in zip(self._profiles, self._titles, strict=True)
        ]
        if not plan.time_columns:
            self._add(TIME, self._time())
        self._times = next(
            (self._seconds(c.places) for c in self.columns if c.use == TIME), np.full(len(table), np.nan)
        )
        self.label = next((column for column in given if column.use == LABEL), None)
        if self.label is None and plan.label_file is None and (found := self._label()) is not None:
            self.label = Column(LABEL, self._titles[found], [found])
            self._taken.append(found)
        self.labels, truths = self._truths(plan)
        self.flags = (
            ({"--label-column": self.label.name} if self.label else {}) | self._timing(plan) | judging
        )
        if not plan.id_column:
            self._add(ID, [place for place in table.others(self._taken) if self._is_id(place)][:1])
        for column in self.columns:
            if column.use == FEATURE and not column.kind:
                column.kind = self._kinds[column.places[0]] or "categories"
        for place in table.others(self._taken):
            self._add_input(place, truths)

    def _add(self, use: str, places: list[int], kind: str | None = None) -> None:
        if places:
            self.columns.append(Column(use, "+".join(self._titles[place] for place in places), places, kind))
            self._taken += places

    def _time(self) -> list[int]:
        table, free = self._table, self._table.others(self._taken)
        by_title = {words.fold(self._titles[place]): place for place in free}
        clocks = [place for place in free if mostly(is_clock, table.sample(place))][:1]
        if all(part in by_title for part in _DATE_PARTS):
            return [*map(by_title.__getitem__, _DATE_PARTS), *clocks]
        dates = [place for place in free if self._kinds[place] == "dates"]
        titled = [
            place for place in free if words.subject(self._titles[place]) == "time" and place not in clocks
        ]
        plain = [place for place in table.with_role("time", self._taken) if place not in clocks]
        found = (plain or [place for place in titled if place in dates] or dates or titled)[:1]
        is_day = bool(found) and found[0] in dates and not any(":" in cell for cell in table.sample(found[0]))
        return found + clocks * is_day

    def _seconds(self, places: list[int]) -> np.ndarray:
        """Good enough to compare two columns by, even if the day cannot be told from the month."""
        table = dataclasses.replace(self._table)
        place = join_times(table, places, self._reading)
        try:
            return times_in(table, place, self._reading)
        except InputError:
            return np.full(len(table), np.nan)

    def _is_later(self, place: int) -> bool:
        """Whether a column of dates lies after the rows' times, as far as can be told."""
        if self._kinds[place] != "dates":
            return False
        gaps = self._seconds([place]) - self._times
        return bool((gaps > 0).sum() >= (gaps <= 0).sum())

    def _timing(self, plan: Plan) -> dict[str, str]:
        flags = {"--time-unit": "1h"} if 0 < np.nan_to_num(self._times).max() < LEAST_SPAN else {}
        if plan.label_time_column or plan.label_file is not None:
            return flags | ({"--label-time-column": plan.label_time_column} if plan.label_time_column else {})
        for place in self._table.others(self._taken) if plan.delay is None else ():
            if _VERDICTS.intersection(words.parts(self._titles[place])) and self._is_later(place):
                self._taken.append(place)
                return flags | {"--label-time-column": self._titles[place]}
        return flags | {"--delay": "7d" if plan.delay is None else f"{plan.delay / DAY:g}d"}

    def _label(self) -> int | None:
        few = [p for p in self._table.others(self._taken) if 0 < len(self._values(p)) <= _MOST_LABELS]
        for group in _LABEL_WORDS:
            if titled := [p for p in few if set(group.split()).intersection(words.parts(self._titles[p]))]:
                return min(titled, key=lambda place: len(self._titles[place]))
        return next((place for place in reversed(few) if len(self._values(place)) == 2), None)

    def _values(self, place: int) -> Counter[str]:
        return self._profiles[place].words + self._profiles[place].numbers

    def _truths(self, plan: Plan) -> tuple[dict[str, Any], np.ndarray]:
        """The schema's keys for the labels, and whether each row is positive."""
        cells = texts_in(self._table.columns[self.label.places[0]][:]) if self.label else []
        counts = Counter(cell for cell in cells if cell not in MARKERS)
        if not (positive := plan.positive or (counts and counts.most_common()[-1][0])):
            return {}, np.full(len(self._table), UNKNOWN)
        meanings = {cell: folded(cell) == folded(str(positive)) for cell in counts}
        truths = [meanings.get(cell, UNKNOWN) for cell in cells]
        labels = {folded(cell): typed_label(text_of(to_name(cell))) for cell, _ in counts.most_common()[::-1]}
        keys: dict[str, Any] = {"positive": labels.get(folded(str(positive)), typed_label(str(positive)))}
        if len(labels) > 1 and keys["positive"] in labels.values():
            keys["labels"] = sorted(labels.values(), key=text_of)
        return keys, np.array(truths or [UNKNOWN] * len(self._table))

    def _is_id(self, place: int) -> bool:
        is_unique = self._table.variety(place) == len(self._table)
        return is_unique and words.subject(self._titles[place]) == "row" and self._is_name(place)

    def _is_name(self, place: int) -> bool:
        is_whole = all(cell.isdecimal() for cell in self._profiles[place].numbers)
        return self._kinds[place] == "categories" or (self._kinds[place] == "numbers" and is_whole)

    def _add_input(self, place: int, truths: np.ndarray) -> None:
        table, title, kind, tally = self._table, self._titles[place], self._kinds[place], leaks.Tally()
        variety, subject = table.variety(place), words.subject(title)
        is_entity = self._is_name(place) and (
            subject == "entity"
            or (kind == "categories" and variety > _MOST_CATEGORIES and subject != "category")
        )
        if kind == "numbers" and not is_entity:
            tally.add(numbers_in(table, place, Reading(decimal=self._reading.decimal or "point")), truths)
        else:
            cells = texts_in(table.columns[place][:])
            tally.add(
                np.array([None if c in MARKERS else "any" if is_entity else c for c in cells], object), truths
            )
        if sign := tally.sign() or leaks.by_title(title):
            self.remarks.append(f"Left out {brief(title)}, which {sign}, and looks like a leak.")
        elif self._is_later(place):
            self.remarks.append(f"Left out {brief(title)}, whose dates may not be known at the row's time.")
        elif kind is None:
            self.remarks.append(
                f"Left out {brief(title)}, which may be one of the numbers or of the categories."
            )
        elif len(set(table.distinct(place)[0])) < 2 or not (table.titles and table.titles[place]):
            self.remarks.append(f"Left out {brief(title)}, which has no title or never changes.")
        else:
            self._add(ENTITY if is_entity else FEATURE, [place], self._type(place) if is_entity else kind)

    def _type(self, place: int) -> str:
        """The two ends of a payment, such as nameOrig and nameDest, name the same things."""
        titles = self._table.titles or []
        twin = next(
            (b if a == place else a for a, b in words.directed_pairs(titles) if place in (a, b)), place
        )
        shared = [word for word in words.parts(titles[place]) if word in words.parts(titles[twin])]
        kind = "_".join(shared)
        return "party" if kind in ("", "name", "row") else kind
