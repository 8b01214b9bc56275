"""What changes the record: new entries, erasures, and age."""

import sqlite3
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, count
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from sapflow.events.schema import is_row
from sapflow.events.values import text_of

if TYPE_CHECKING:
    from sapflow.runtime.recorder import Entries, Wording

Position = tuple[int, int]
"""Of a record in the journal: its segment's generation, and its first byte."""
_ANSWER, _LABEL = f"({'?, ' * 8}{'CAST(? AS TEXT), ' * 3}?, ?, CAST(? AS TEXT))", f"({'?, ' * 8}?)"
_MOST_ROWS = 512  # in a statement
_SLICE = 5000  # entries that one step of tidying looks at
_encode = msgspec.json.Encoder().encode


class Batch(NamedTuple):
    """What one record of the journal led to. Where the engine has no clock, its `arrival` stands in."""

    entries: "Entries"
    position: Position
    arrival: float

    @property
    def size(self) -> int:
        return len(self.entries.answers) + len(self.entries.verdicts) + len(self.entries.erasures)


class Writer:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._wording: Wording | None = None
        self._wording_number: int | None = None

    def write(self, batches: Sequence[Batch]) -> None:
        """In one transaction."""
        database = self._database
        try:
            database.execute("BEGIN IMMEDIATE")
            self._write(batches)
            database.execute("COMMIT")
        except BaseException:
            self._wording = None
            database.rollback()
            raise

    def _write(self, batches: Sequence[Batch]) -> None:
        last_answer, last_label = self._database.execute("SELECT answers, labels FROM position").fetchone()
        answers, labels, erasures = list[Any](), list[Any](), list[tuple[str, int, int]]()
        for entries, _, arrival in batches:
            first_answer, first_label = last_answer + len(answers), last_label + len(labels)
            erasures += [(name, first_answer + a, first_label + v) for name, a, v in entries.erasures]
            answers += self._answers(entries, first_answer + 1, arrival)
            labels += _labels(entries, first_label + 1, arrival)
        self._insert("answers", _ANSWER, answers)
        self._insert("labels", _LABEL, labels)
        for erasure in erasures:
            erase(self._database, *erasure)
        self._database.execute(
            "UPDATE position SET generation = ?, start = ?, answers = ?, labels = ?, clock = ?",
            (
                *batches[-1].position,
                last_answer + len(answers),
                last_label + len(labels),
                batches[-1].entries.clock,
            ),
        )

    def _answers(self, entries: "Entries", first: int, arrival: float) -> Iterator[tuple[Any, ...]]:
        both = zip(count(first), entries.answers, entries.grounds)
        for number, (answer, time, clock, entities, cells), (wording, evidence, named) in both:
            if wording and wording is not self._wording:
                added = self._database.execute(
                    "INSERT INTO wordings (json) VALUES (?)", (_encode(wording).decode(),)
                )
                self._wording, self._wording_number = wording, added.lastrowid
            label, chances = answer.label, answer.probabilities
            if bool in map(type, chances):  # which JSON has no keys for
                chances = {text_of(key): probability for key, probability in chances.items()}
            yield (
                number,
                answer.vertex,
                arrival if time is None else time,
                arrival if clock is None else clock,
                answer.model,
                *_stored(label),
                answer.basis,
                _encode(chances),
                _encode(entities),
                _encode(cells),
                wording and self._wording_number,
                evidence,
                named and _encode(named),
            )

    def _insert(self, table: str, row: str, rows: list[Any]) -> None:
        """Many rows to a statement, since after each this thread must win the GIL back from the engine's."""
        start = 0
        while left := len(rows) - start:
            size = min(_MOST_ROWS, 1 << left.bit_length() - 1)  # few sizes, so that statements are reused
            values = list(chain.from_iterable(rows[start : start + size]))
            self._database.execute(f"INSERT INTO {table} VALUES {', '.join([row] * size)}", values)
            start += size


def _labels(entries: "Entries", first: int, arrival: float) -> Iterator[tuple[Any, ...]]:
    for number, (vertex, time, clock, op, label, reason, by) in enumerate(entries.verdicts, first):
        time, clock = arrival if time is None else time, arrival if clock is None else clock
        yield number, vertex, time, clock, op, *_stored(label), reason, None if by is None else str(by)


@lru_cache(maxsize=1024, typed=True)
def _stored(label: Any) -> tuple[str | None, int]:
    """Its text, and whether that stands for a number or a boolean."""
    return (label, 0) if label is None or type(label) is str else (text_of(label), 1)


def erase(database: sqlite3.Connection, name: str, last_answer: int, last_label: int) -> None:
    """From the entries up to these numbers. An entity's rows have no index, and are left to `scrub`."""
    database.execute("DELETE FROM answers WHERE vertex = ? AND +number <= ?", (name, last_answer))
    database.execute("DELETE FROM labels WHERE vertex = ? AND +number <= ?", (name, last_label))
    if not is_row(name):
        database.execute("INSERT INTO erasing VALUES (?, 0, ?)", (name, last_answer))


def without_erased(database: sqlite3.Connection, number: int, entities: dict[str, str]) -> dict[str, str]:
    """Of the answer with this number."""
    query = "SELECT 1 FROM erasing WHERE name = ? AND last >= ?"
    return {
        role: name
        for role, name in entities.items()
        if not database.execute(query, (name, number)).fetchone()
    }


def scrub(database: sqlite3.Connection) -> bool:
    """Take erased entities out of some more answers. Those that wait together share a pass. False if done."""
    if not (oldest := database.execute("SELECT done FROM erasing ORDER BY rowid LIMIT 1").fetchone()):
        return False
    first = database.execute("SELECT min(number) FROM answers WHERE number > ?", oldest).fetchone()[0]
    stop = 2**62 if first is None else first + _SLICE
    found = database.execute(  # some releases of SQLite cut a JSON text short at a NUL
        r"""
        SELECT number, entities FROM answers WHERE number BETWEEN ? AND ? AND (
            instr(entities, '\u0000')
            OR EXISTS (SELECT 1 FROM json_each(entities) CROSS JOIN erasing ON name = value)
        )""",
        (first, stop),
    ).fetchall()
    for number, entities in found:
        if (
            left := _encode(without_erased(database, number, msgspec.json.decode(entities))).decode()
        ) != entities:
            database.execute("UPDATE answers SET entities = ?, named = NULL WHERE number = ?", (left, number))
    database.execute("UPDATE erasing SET done = ? WHERE done = ?", (stop, *oldest))
    database.execute("DELETE FROM erasing WHERE done >= last")
    return True


def horizon_of(database: sqlite3.Connection, keep: float, now: float) -> float:
    """Entries whose clock is before it are too old. `now` stands in for an engine that has no clock."""
    clock = database.execute("SELECT clock FROM position").fetchone()[0]
    return (now if clock is None else clock) - keep if keep else float("inf")


def expire(database: sqlite3.Connection, since: float, until: float) -> bool:
    """Delete some more of the entries whose clock is in this span. False if there were none."""
    query = "DELETE FROM {0} WHERE number IN (SELECT number FROM {0} WHERE clock >= ? AND clock < ? LIMIT ?)"
    answers, labels = (
        database.execute(query.format(table), (since, until, _SLICE)).rowcount
        for table in ("answers", "labels")
    )
    if answers:
        database.execute(
            "DELETE FROM wordings WHERE number < coalesce("
            "(SELECT wording FROM answers WHERE wording NOT NULL ORDER BY number LIMIT 1),"
            "(SELECT max(number) FROM wordings))"
        )
    return answers + labels > 0
