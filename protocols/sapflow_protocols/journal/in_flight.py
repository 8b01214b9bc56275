"""Which message the process had in flight when it died.

The note is written before each message, and never synced: it need only outlive the process. It decides
nothing, since a death may as well come from outside. It lets the next start name a suspect.
"""

import contextlib
import hashlib
import os
import shlex
import struct
from typing import NamedTuple

from sapflow_protocols.errors import InputError
from sapflow_protocols.journal.codec import first_line
from sapflow_protocols.journal.directory import StateDirectory
from sapflow_protocols.journal.records import Place

NOT_JOURNALLED = Place(0, 0, 0)
_FIRST_LINE = first_line("in-hand")
_ENTRY = struct.Struct("<8s5Q")  # the fingerprint, the size, the deaths and the place
_BLANK = bytes(_ENTRY.size)
_SIZE = len(_FIRST_LINE) + 2 * _ENTRY.size  # the last suspect, and then the message in flight


def fingerprint_of(payload: bytes) -> bytes:
    return hashlib.sha256(payload).digest()[:8]


class Suspect(NamedTuple):
    fingerprint: bytes
    size: int
    deaths: int
    place: Place


class InFlight:
    """For the holder of the directory's lock. `has_died` says that the last process did, on `suspect`."""

    def __init__(self, directory: StateDirectory) -> None:
        self.suspect: Suspect | None = None
        self._directory, self._path = directory, directory.in_flight
        self._descriptor: int | None = None
        self._is_new = not self._path.exists()
        self._held = _BLANK
        data = b"" if self._is_new else self._path.read_bytes()
        if len(data) == _SIZE and data.startswith(_FIRST_LINE):
            self.suspect, self._held = _entry(data[len(_FIRST_LINE) : -_ENTRY.size]), data[-_ENTRY.size :]
        self.has_died = (held := _entry(self._held)) is not None
        if held:
            last = self.suspect if self.suspect and self.suspect.fingerprint == held.fingerprint else held
            self.suspect = held._replace(deaths=last.deaths + 1)

    def take(self, fingerprint: bytes, size: int, place: Place = NOT_JOURNALLED) -> None:
        self._write(_ENTRY.pack(fingerprint, size, 0, *place))

    def put_down(self) -> None:
        if self._held != _BLANK:
            self._write(_BLANK)

    def failure(self, error: Exception) -> InputError:
        """What to stop with, after this error in the engine."""
        held = _entry(self._held) if self._descriptor is not None else None
        return InputError(f"the engine failed with {error!r}" + (f" on {self.advice(held)}" if held else ""))

    def advice(self, suspect: Suspect) -> str:
        name, (generation, start, position) = suspect.fingerprint.hex(), suspect.place
        segment = self._directory.file("journal", generation)
        place = (
            f"number {position + 1} in the record at byte {start} of {segment}"
            if generation
            else "not journalled"
        )
        command = shlex.join(["sapflow", "set-aside", "--state", str(self._directory.path), name])
        return (
            f"message {name} ({suspect.size} bytes, {place}). Nothing was deleted. "
            f"If more memory does not help, stop the service and run: {command}"
        )

    def close(self) -> None:
        """What is still in flight counts as a death at the next start."""
        if self._descriptor is not None:
            os.close(self._descriptor)
            if self._is_new and self.suspect is None and self._held == _BLANK:
                self._path.unlink(missing_ok=True)

    def _write(self, held: bytes) -> None:
        self._held, last = held, self.suspect
        suspect = _ENTRY.pack(*last[:3], *last.place) if last else _BLANK
        with contextlib.suppress(OSError):  # on a full disk the service does without
            if self._descriptor is None:
                self._descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o666)
            os.pwrite(self._descriptor, _FIRST_LINE + suspect + held, 0)


def _entry(data: bytes) -> Suspect | None:
    fingerprint, size, deaths, *place = _ENTRY.unpack(data)
    return None if data == _BLANK else Suspect(fingerprint, size, deaths, Place(*place))
