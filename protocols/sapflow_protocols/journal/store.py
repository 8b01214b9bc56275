"""The one writer of a state directory."""

import logging
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol, Self

from sapflow import Engine
from sapflow.runtime.driver import Driver
from sapflow_protocols.drivers import retrain_elsewhere
from sapflow_protocols.errors import InputError
from sapflow_protocols.journal import codec, disk, ownership
from sapflow_protocols.journal.aside import SetAside
from sapflow_protocols.journal.directory import Generation, StateDirectory
from sapflow_protocols.journal.home import Home
from sapflow_protocols.journal.in_flight import InFlight, fingerprint_of
from sapflow_protocols.journal.records import Change, Mark, Message, Place, Record, Replicated, Scores
from sapflow_protocols.journal.recovery import (
    Prepare,
    Recovered,
    find_end,
    is_ahead_of,
    recover,
    stored_form,
    with_options,
)
from sapflow_protocols.journal.segment import HEADER_SIZE, SegmentReader, SegmentWriter
from sapflow_protocols.record.keeper import Keeper

log = logging.getLogger("sapflow.journal")


class Replicas(Protocol):
    """The replicated journal, as its leader writes it."""

    def append(self, after: Mark, change: Change, scores: Scores | None, erases: bool) -> Mark: ...

    def offer(self, snapshot: bytes, mark: Mark) -> None: ...


class Store:
    """Holds the directory's lock. Call `resume` or `begin` before `append`.

    `keep_journal` and `keep_answers` are remembered in the directory; None leaves one as it was. Changes to
    `settings` are stored by `resume`, by each snapshot, and by `write_settings`.

    A state has a `mark` while it is a replicated journal's, and no more. A leader's has `replicas` too.
    """

    def __init__(self, path: Path, keep_journal: bool | None = None, keep_answers: str | None = None) -> None:
        self.directory = StateDirectory(path)
        if not path.exists():
            path.mkdir(0o700, parents=True, exist_ok=True)
            disk.sync_directory(path.resolve().parent)
        self._lock = disk.lock_directory(path)
        try:
            self.settings, self.home = self.directory.read_settings(), Home.of(path)
            ownership.follow_move(self.settings, self.home)
            self.settings.keep_answers = keep_answers or self.settings.keep_answers
            self.record = Keeper(self.directory.record, self.settings.keep_seconds)
            self.in_flight, self.aside = InFlight(self.directory), SetAside(self.directory)
        except BaseException:
            os.close(self._lock)
            raise
        if keep_journal is not None:
            self.settings.keep_journal = keep_journal
        self._writing_settings = threading.Lock()  # or a prune could delete their draft
        self.mark: Mark | None = None
        self.replicas: Replicas | None = None
        self.snapshot_bytes = 0
        self.is_past_snapshot = False
        self._generation = 0
        self._segment: SegmentWriter | None = None
        self._refused_bytes = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._segment:
            self._segment.close()
        self.record.close()
        self.in_flight.close()
        os.close(self._lock)

    @property
    def journal_bytes(self) -> int:
        return self._writer.size

    @property
    def _writer(self) -> SegmentWriter:
        assert self._segment is not None, "neither resume nor begin was called"
        return self._segment

    def resume(self, options: dict[str, Any], prepare: Prepare = retrain_elsewhere) -> Engine:
        """Recover the engine, with retraining deferred. No stored data changes unless all is well."""
        engine, generations, segment, self.mark = self._recover(prepare)
        # The journal ran under the limits and the schema of its time; others start a new origin.
        if (changed := with_options(self.directory.path, engine, options)) is not None:
            prepare(engine := changed)
        self._continue_after(generations, segment)
        if changed is not None:
            self.begin(engine)
        elif segment.version != codec.VERSION:  # what comes now is not to be read by its rules
            self._start_segment()
        return engine

    def begin(self, engine: Engine, mark: Mark | None = None) -> None:
        """Make `engine` the state, whatever was here before."""
        if self._segment is None and self.directory.holds_state():
            if self.record.path.exists() and is_ahead_of(self.directory, self.record):
                recover(self.directory, archive=self.record)
            self._continue_after(*find_end(self.directory))
        self.record.erase(Driver(engine).erasures)
        self.mark = mark
        self.prepare_snapshot(engine, "origin")()

    def compact(self, engine: Engine) -> None:
        """Leave one snapshot and an empty journal, even where that is kept, and nothing set aside."""
        self.prepare_snapshot(engine)()
        self.directory.prune(keep_journal=False)
        for path in self.directory.asides():
            path.unlink()
        self.record.compact()
        disk.sync_directory(self.directory.path)

    def append(self, record: Record) -> Place:
        """Return once the record is on disk. After an OSError the journal is as it was."""
        data, place = codec.pack(record), Place(self._generation, self.journal_bytes, 0)
        try:
            self._writer.append(data)
        except OSError:
            self._refused_bytes = len(data)
            raise
        self.is_past_snapshot, self.mark = True, record.mark if isinstance(record, Replicated) else None
        return place

    def replicate(self, change: Change, scores: Scores | None = None, erases: bool = False) -> Place:
        """The replicas get it first, so that this directory never holds what they do not."""
        assert self.replicas and self.mark
        return self.keep(Replicated(change, scores, self.replicas.append(self.mark, change, scores, erases)))

    def keep(self, entry: Replicated) -> Place:
        """A replica does not wait for room, since another can lead."""
        try:
            return self.append(entry)
        except OSError as error:
            raise InputError(f"cannot write the journal: {error.filename}: {error.strerror}") from None

    def take_back(self, place: Place) -> None:
        """Remove the last record, which is at this place. Nobody may have been told of it."""
        self._writer.cut_back(place.start)

    def has_room_again(self) -> bool:
        """Whether the record that last failed would now fit."""
        try:
            self._writer.check_room(self._refused_bytes)
        except OSError:
            return False
        return True

    def prepare_snapshot(self, engine: Engine, kind: str = "snapshot") -> Callable[[], None]:
        """Copy the engine and start a segment. The function returned does the slow rest, in any thread."""
        packed, mark, replicas = stored_form(engine, self.mark), self.mark, self.replicas
        self._start_segment()
        path = self.directory.file(kind, self._generation)
        self.is_past_snapshot = False

        def write() -> None:
            try:
                self.record.flush().result()  # since no recovery will read the journal before it
                codec.write_snapshot(path, packed)
            except OSError:
                self.is_past_snapshot = True
                raise
            self.snapshot_bytes = len(packed)
            self._tidy()
            if replicas and mark:
                replicas.offer(packed, mark)

        return write

    def write_settings(self) -> None:
        """Any thread may call this."""
        with self._writing_settings:
            self.directory.write_settings(self.settings)

    def _recover(self, prepare: Prepare) -> Recovered:
        in_flight = self.in_flight
        if in_flight.has_died and in_flight.suspect and in_flight.suspect.deaths > 1:
            log.error(
                "the process has died %d times on %s",
                in_flight.suspect.deaths,
                in_flight.advice(in_flight.suspect),
            )

        def screen(message: Message, place: Place) -> Message:
            if isinstance(message := self.aside.screen(message, place), bytes):
                in_flight.take(fingerprint_of(message), len(message), place)
            else:
                in_flight.put_down()
            return message

        try:
            recovered = recover(self.directory, screen=screen, prepare=prepare, archive=self.record)
        except (InputError, OSError, KeyboardInterrupt):
            in_flight.put_down()
            raise
        except Exception as error:
            raise in_flight.failure(error) from error
        in_flight.put_down()
        return recovered

    def _continue_after(self, generations: list[Generation], segment: SegmentReader) -> None:
        snapshot = generations[0].snapshot
        if torn := segment.size - segment.end:
            log.warning("%s: dropped a torn last record of %d bytes, never acknowledged", segment.path, torn)
        if self._segment:
            self._segment.close()
        self._generation = generations[-1].number
        self._segment = SegmentWriter(segment.path, segment.end)
        self._segment.adopt()
        self.is_past_snapshot = len(generations) > 1 or segment.end > HEADER_SIZE
        self.snapshot_bytes = snapshot.stat().st_size if snapshot else 0
        self._tidy()

    def _tidy(self) -> None:
        with self._writing_settings:
            self.directory.write_settings(self.settings)
            self.directory.prune(self.settings.keep_journal)

    def _start_segment(self) -> None:
        path, old = self.directory.file("journal", self._generation + 1), self._segment
        if old:
            old.settle()
        try:
            self._segment = SegmentWriter.create(path, old.size if old else 0)
        except OSError:
            path.unlink(missing_ok=True)  # the old segment grows on, so no file may claim to follow it
            raise
        self._generation += 1
        if old:
            old.close()
