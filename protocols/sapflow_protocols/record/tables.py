"""The record's tables, and how its file is opened."""

import contextlib
import errno
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from sapflow_protocols.errors import InputError

VERSION = 3
PART_BITS = 16
TABLES = f"""
BEGIN;
CREATE TABLE answers (
    number INTEGER PRIMARY KEY, vertex TEXT NOT NULL, time REAL NOT NULL, clock REAL NOT NULL,
    model INTEGER, label TEXT, is_literal INTEGER NOT NULL, basis TEXT NOT NULL, probabilities TEXT NOT NULL,
    entities TEXT NOT NULL, features TEXT NOT NULL, wording INTEGER, evidence BLOB, named TEXT
);
CREATE TABLE labels (
    number INTEGER PRIMARY KEY, vertex TEXT NOT NULL, time REAL NOT NULL, clock REAL NOT NULL,
    op TEXT NOT NULL, label TEXT, is_literal INTEGER NOT NULL, reason TEXT, by TEXT
);
-- Random ids would have each new entry rewrite a page of a large index. So it is in parts by age, and only
-- the latest changes. The statistics at the end have SQLite look a name up in each part, by a skip-scan.
CREATE INDEX answers_by_vertex ON answers (number >> {PART_BITS}, vertex);
CREATE INDEX answers_by_clock ON answers (clock);
CREATE INDEX labels_by_vertex ON labels (number >> {PART_BITS}, vertex);
CREATE INDEX labels_by_clock ON labels (clock);
CREATE TABLE wordings (number INTEGER PRIMARY KEY AUTOINCREMENT, json TEXT NOT NULL);
-- Entities that are yet to be taken out of the answers after the number `done`, up to `last`.
CREATE TABLE erasing (name TEXT NOT NULL, done INTEGER NOT NULL, last INTEGER NOT NULL);
CREATE INDEX erasing_by_name ON erasing (name);
-- The journal's last record that is covered, the last numbers given out, and the engine's clock.
CREATE TABLE position (generation INTEGER, start INTEGER, answers INTEGER, labels INTEGER, clock REAL);
INSERT INTO position VALUES (0, 0, 0, 0, NULL);
ANALYZE sqlite_schema;
INSERT INTO sqlite_stat1 SELECT tbl_name, name, '10000000 {1 << PART_BITS} 1' FROM sqlite_schema
    WHERE name LIKE '%by_vertex';
ANALYZE sqlite_schema;
PRAGMA user_version = {VERSION};
COMMIT;
"""
_SETTINGS = """
PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;
PRAGMA cache_size = -16384; PRAGMA wal_autocheckpoint = 8192; PRAGMA journal_size_limit = 67108864;
"""
_PATIENCE = 1.0  # seconds, for a user's lock


def connect(path: Path) -> sqlite3.Connection:
    """For the one writer. The file is made if need be."""
    path.touch(0o600)
    database = sqlite3.connect(path, _PATIENCE, isolation_level=None, check_same_thread=False)
    try:
        is_new = not version_of(database, "main", path)
        database.executescript(_SETTINGS + TABLES * is_new)
    except BaseException:
        database.close()
        raise
    return database


def version_of(database: sqlite3.Connection, name: str, path: Path) -> int:
    """0 for a file that has no tables yet."""
    version: int = database.execute(f"PRAGMA {name}.user_version").fetchone()[0]
    if version > VERSION:
        raise InputError(f"{path}: has format version {version}, and this release reads up to {VERSION}")
    return version


@contextlib.contextmanager
def faults_of(path: Path) -> Iterator[None]:
    """SQLite's errors, as those of the file."""
    try:
        yield
    except sqlite3.Error as error:
        is_damaged = type(error) is sqlite3.DatabaseError
        advice = "; move it away to begin a new record" * is_damaged
        raise OSError(errno.EIO, f"{error}{advice}", str(path)) from error
