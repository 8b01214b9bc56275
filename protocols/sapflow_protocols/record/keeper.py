"""The record's one writer. It works on a thread of its own, so that no answer waits for it."""

import contextlib
import sqlite3
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from math import inf
from pathlib import Path
from typing import TypeVar

from sapflow.events.readings import History
from sapflow_protocols.record import tables, writing
from sapflow_protocols.record.history import history_in
from sapflow_protocols.record.writing import Batch, Position, Writer

Value = TypeVar("Value")
_A_TRANSACTION, _MOST_WAITING = 4000, 100_000  # entries


class Keeper:
    """Entries are kept for `keep` seconds. The file is made for the first. One thread at a time may `add`.

    What cannot be written waits for the next try, and `problem` says why.
    """

    def __init__(self, path: Path, keep: float) -> None:
        self.path, self.keep = path, keep
        self.problem: str | None = None
        self.covered: Position = 0, 0
        self._waiting: deque[Batch] = deque()
        self._added = self._ordered = self._written = 0  # entries
        self._thread = ThreadPoolExecutor(1, "record")
        self._database: sqlite3.Connection | None = None
        if path.exists():
            with tables.faults_of(path):
                self.covered = self._open().execute("SELECT generation, start FROM position").fetchone()

    def _open(self) -> sqlite3.Connection:
        if self._database is None:
            self._database = tables.connect(self.path)
            self._writer = Writer(self._database)
        return self._database

    @property
    def is_wanted(self) -> bool:
        """Or else only erasures are."""
        return self.keep > 0

    @property
    def is_backlogged(self) -> bool:
        return self._added - self._written > _MOST_WAITING

    @property
    def size(self) -> int:
        """In bytes, with SQLite's log."""
        found = 0
        for suffix in ("", "-wal"):
            with contextlib.suppress(FileNotFoundError):
                found += Path(f"{self.path}{suffix}").stat().st_size
        return found

    def add(self, batch: Batch) -> None:
        """The journal must have all that led to it."""
        self._waiting.append(batch)
        self.covered, self._added = batch.position, self._added + batch.size
        if self._added - self._ordered >= _A_TRANSACTION:
            self._ordered = self._added
            self.flush()

    def catch_up(self, batch: Batch) -> None:
        """As `add`, for a recovery, which can wait."""
        self.add(batch)
        if self.is_backlogged:
            self.flush().result()

    def flush(self) -> Future[None]:
        """Once it is done, all that was added is on disk. It may end in an OSError, as the others may."""
        return self._order(lambda: None)

    def tidy(self, seconds: float) -> Future[None]:
        """Flush, and deal with what is too old or erased: one slice, and more for about so long."""
        return self._order(lambda: self._tidy(time.monotonic() + seconds))

    def history(self, name: str) -> Future[History | None]:
        return self._order(lambda: history_in(self._database, name, self.keep) if self._database else None)

    def erase(self, names: list[str]) -> None:
        """Those that an engine has erased with no journal."""

        def work() -> None:
            if database := self._database:
                with database:
                    database.execute("BEGIN IMMEDIATE")
                    last = database.execute("SELECT answers, labels FROM position").fetchone()
                    for name in names:
                        writing.erase(database, name, *last)
                self._tidy(inf)

        if names:
            self._order(work).result()

    def compact(self) -> None:
        """Leave no trace in the file of what is too old or erased."""

        def work() -> None:
            if self._database:
                self._tidy(inf, trusts_clock=True)
                self._database.executescript("PRAGMA journal_mode = DELETE; VACUUM")

        self._order(work).result()

    def close(self) -> None:
        """What waits is left to the journal. The record is one plain file, unless a user has it open."""
        self._thread.shutdown()
        if self._database:
            with contextlib.closing(self._database), contextlib.suppress(sqlite3.Error):
                self._database.execute("PRAGMA journal_mode = DELETE")

    def _order(self, then: Callable[[], Value]) -> Future[Value]:
        def work() -> Value:
            try:
                with tables.faults_of(self.path):
                    self._write()
                    value, self.problem = then(), None
            except OSError as error:
                self.problem = f"{self.path.name}: {error.strerror}"
                raise
            return value

        return self._thread.submit(work)

    def _write(self) -> None:
        batches = list(self._waiting.copy())
        if batches and (self._database or any(b.entries.answers or b.entries.verdicts for b in batches)):
            self._open()
            self._writer.write(batches)
        self._written += sum(self._waiting.popleft().size for _ in batches)

    def _tidy(self, deadline: float, trusts_clock: bool = False) -> None:
        """One wrong tick must not empty the record, so the wall clock spares what it knows to be young."""
        has_work = True
        while (database := self._database) and has_work:
            with database:
                database.execute("BEGIN")
                horizon = writing.horizon_of(database, self.keep, now := time.time())
                young = now if trusts_clock else now - self.keep
                has_work = writing.scrub(database) | writing.expire(database, -inf, min(horizon, young))
                has_work |= writing.expire(database, now, horizon)
            has_work &= time.monotonic() < deadline
