"""One file of the journal: checksummed records, each followed by a seal once it is on disk.

A seal is written only after an fsync. So bad bytes with a seal behind them were once durable, and
are damage; with none behind them, they are a write that a crash tore, and that nobody was told of.
"""

import contextlib
import os
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from sapflow_protocols.journal import disk
from sapflow_protocols.journal.codec import DamageError, check_first_line, first_line

_FIRST_LINE = first_line("journal")
_PREVIOUS_SIZE = struct.Struct("<Q")
_FRAME = struct.Struct("<II")  # the record's length, and the CRC-32 of that length and the record
_SEAL_MARK = b"\xff\xff\xff\xffseal"
_SEAL_SIZE = len(_SEAL_MARK) + 8
HEADER_SIZE = len(_FIRST_LINE) + _PREVIOUS_SIZE.size


def _seal(offset: int) -> bytes:
    return _SEAL_MARK + offset.to_bytes(8, "little")


def _checksum(record: bytes) -> int:
    return zlib.crc32(record, zlib.crc32(len(record).to_bytes(4, "little")))


class SegmentReader:
    """Iterates over the records. `start` is where the latest begins, and `end` where the sound part ends."""

    def __init__(self, path: Path, stream: IO[bytes]) -> None:
        self.path = path
        self._stream = stream
        self.size = os.fstat(stream.fileno()).st_size
        header = stream.read(HEADER_SIZE)
        self.version = check_first_line(path, "journal", header)
        if len(header) < HEADER_SIZE:
            raise DamageError(path, "its header is cut short")
        (self.previous_size,) = _PREVIOUS_SIZE.unpack_from(header, len(_FIRST_LINE))
        self.start = self.end = HEADER_SIZE

    def __iter__(self) -> Iterator[bytes]:
        while self.end + _FRAME.size <= self.size:
            frame = self._stream.read(_FRAME.size)
            if frame == _SEAL_MARK and frame + self._stream.read(8) == _seal(self.end):
                self.end += _SEAL_SIZE
            elif record := self._record(frame):
                self.start, self.end = self.end, self.end + _FRAME.size + len(record)
                yield record
            else:
                break
        if self._is_sealed_further_on():
            raise DamageError(self.path, f"the record at byte {self.end} fails its checksum")

    def _record(self, frame: bytes) -> bytes | None:
        length, checksum = _FRAME.unpack(frame.ljust(_FRAME.size, b"\xff"))
        if self.end + _FRAME.size + length > self.size:
            return None
        record = self._stream.read(length)
        return record if _checksum(record) == checksum else None

    def _is_sealed_further_on(self) -> bool:
        self._stream.seek(self.end)
        rest = self._stream.read(max(0, self.size - self.end))
        at = 0
        while (at := rest.find(_SEAL_MARK, at + 1)) >= 0:
            if rest.startswith(_seal(self.end + at), at):
                return True
        return False


class SegmentWriter:
    """Appends after byte `end`, and cuts off whatever lies past it."""

    def __init__(self, path: Path, end: int) -> None:
        self.path = path
        self.size = end
        self._descriptor = os.open(path, os.O_WRONLY)
        self._has_tail = True

    @classmethod
    def create(cls, path: Path, previous_size: int) -> "SegmentWriter":
        with disk.replacing(path) as stream:
            stream.write(_FIRST_LINE + _PREVIOUS_SIZE.pack(previous_size))
        return cls(path, HEADER_SIZE)

    def append(self, record: bytes) -> None:
        """Return once the record is on disk. After an OSError it is not part of the journal."""
        self._write(_FRAME.pack(len(record), _checksum(record)) + record, durably=True)
        self._add_seal()

    def settle(self) -> None:
        """Make all that was read or written so far durable, with no tail behind it."""
        self._cut_tail()
        disk.sync(self._descriptor)

    def adopt(self) -> None:
        """Seal what a crash left complete but unsealed, since recovery has now applied it."""
        self.settle()
        if self.size > HEADER_SIZE:
            self._add_seal()

    def cut_back(self, size: int) -> None:
        self.size, self._has_tail = size, True
        self.settle()

    def check_room(self, size: int) -> None:
        """Raise OSError unless a record of this size could be written."""
        end = self.size
        self._write(bytes(size + _FRAME.size), durably=True)
        self.cut_back(end)

    def close(self) -> None:
        os.close(self._descriptor)

    def _add_seal(self) -> None:
        with contextlib.suppress(OSError):  # the record stands without it
            self._write(_seal(self.size), durably=False)

    def _write(self, data: bytes, durably: bool) -> None:
        try:
            self._cut_tail()
            done = 0
            while done < len(data):
                done += os.pwrite(self._descriptor, data[done:], self.size + done)
            if durably:
                disk.sync(self._descriptor)
        except OSError as error:
            self._has_tail = True
            with contextlib.suppress(OSError):
                self.settle()
            raise OSError(error.errno, error.strerror, str(self.path)) from None
        self.size += len(data)

    def _cut_tail(self) -> None:
        if self._has_tail:
            os.ftruncate(self._descriptor, self.size)
            self._has_tail = False
