"""One name's entries in the record, as `sapflow why` and `GET /history/NAME` give them."""

import contextlib
import sqlite3
import time
from pathlib import Path
from typing import Any

import msgspec

from sapflow.events.errors import brief
from sapflow.events.readings import History, PastAnswer, PastLabel
from sapflow.events.schema import ROW_PREFIX
from sapflow.events.values import Label
from sapflow_protocols.record import tables
from sapflow_protocols.record.writing import Batch, Position, Writer, horizon_of, without_erased

MOST_ENTRIES = 1000  # of each kind: the first, and the latest


def not_recorded(name: str) -> str:
    return (
        f"the record has nothing on {brief(name)}: it has only what a service with a schema was sent, "
        "until that is erased or older than --keep-answers"
    )


def history_in(database: sqlite3.Connection, name: str, keep: float) -> History | None:
    """A row's id will do for its name."""
    horizon = horizon_of(database, keep, time.time())
    for vertex in _meant_by(name):
        answers, labels = (_entries(database, table, vertex, horizon) for table in ("answers", "labels"))
        if answers or labels:
            return {
                "vertex": vertex,
                "answers": [_answer(database, a) for a in answers],
                "labels": list(map(_label, labels)),
            }
    return None


def _meant_by(name: str) -> tuple[str, str]:
    return name, ROW_PREFIX + name.strip()


def _entries(database: sqlite3.Connection, table: str, vertex: str, horizon: float) -> list[sqlite3.Row]:
    cursor = database.cursor()
    cursor.row_factory = sqlite3.Row
    query = f"SELECT * FROM {table} WHERE vertex = ? AND +clock >= ? ORDER BY +number"
    latest = cursor.execute(f"{query} DESC LIMIT {MOST_ENTRIES}", (vertex, horizon)).fetchall()[::-1]
    return cursor.execute(f"{query} LIMIT 1", (vertex, horizon)).fetchall() + latest[1:]


def _answer(database: sqlite3.Connection, row: sqlite3.Row) -> PastAnswer:
    from sapflow.reads.past_reasons import past_reasons

    recorded, cells = msgspec.json.decode(row["entities"]), msgspec.json.decode(row["features"])
    entities, sides = without_erased(database, row["number"], recorded), dict[str, Any]()
    if row["evidence"] and row["basis"] == "evidence":
        (wording,) = database.execute(
            "SELECT json FROM wordings WHERE number = ?", (row["wording"],)
        ).fetchone()
        named = row["named"] if entities == recorded else None
        sides = past_reasons(row["vertex"], entities, cells, wording, row["evidence"], named)
    return {
        "time": row["time"],
        "label": _as_sent(row),
        "probabilities": msgspec.json.decode(row["probabilities"]),
        "basis": row["basis"],
        "model": row["model"],
        "values": {role: entity.partition(":")[2] for role, entity in entities.items()} | cells,
        "reasons": sides.pop(row["label"], []),
        "against": next(iter(sides.values()), []),
    }


def _label(row: sqlite3.Row) -> PastLabel:
    label: PastLabel = {"time": row["time"], "op": row["op"], "label": _as_sent(row), "by": row["by"]}
    if row["reason"] is not None:
        label["reason"] = row["reason"]
    return label


def _as_sent(row: sqlite3.Row) -> Label | None:
    label: Label | None = msgspec.json.decode(row["label"]) if row["is_literal"] else row["label"]
    return label


class Excerpt:
    """A copy in memory of what a record has on one name. The journal's later entries can be added to it."""

    is_wanted = True

    def __init__(self, path: Path, name: str) -> None:
        self._name, self._database = name, sqlite3.connect(":memory:", isolation_level=None, uri=True)
        self._database.executescript(tables.TABLES)
        self._writer = Writer(self._database)
        if path.exists():
            with tables.faults_of(path):
                self._copy(path)
        self.covered: Position = self._database.execute("SELECT generation, start FROM position").fetchone()

    def _copy(self, path: Path) -> None:
        execute = self._database.execute
        execute("ATTACH ? AS whole", (f"{path.resolve().as_uri()}?mode=ro",))
        execute("BEGIN")
        if tables.version_of(self._database, "whole", path):
            for table in ("answers", "labels"):
                execute(
                    f"INSERT INTO main.{table} SELECT * FROM whole.{table} WHERE vertex IN (?, ?)",
                    _meant_by(self._name),
                )
            execute(
                "INSERT INTO main.wordings SELECT * FROM whole.wordings "
                "WHERE number IN (SELECT wording FROM main.answers)"
            )
            execute("DELETE FROM main.position")
            for table in ("erasing", "position"):
                execute(f"INSERT INTO main.{table} SELECT * FROM whole.{table}")
        execute("COMMIT")
        execute("DETACH whole")

    def catch_up(self, batch: Batch) -> None:
        self._writer.write([batch])
        self.covered = batch.position

    def history(self, keep: float) -> History | None:
        with contextlib.closing(self._database):
            return history_in(self._database, self._name, keep)
