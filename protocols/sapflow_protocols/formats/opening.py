"""From a path to bytes, and from bytes to text: the one way in for tables, graph files and logs."""

import bz2
import codecs
import contextlib
import gzip
import io
import itertools
import lzma
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import chardet
import filetype

from sapflow_protocols.errors import InputError
from sapflow_protocols.formats.output import PathLike
from sapflow_protocols.formats.reading import Reading, Report

ZIP = b"PK\3\4"

_MARKED = ("utf-8-sig", "utf-16", "utf-32")
_ENCODINGS = (*_MARKED, "utf-8", "utf-16-le", "utf-16-be", "cp1252")
_DOCUMENT_PARTS = ("[Content_Types].xml", "mimetype", ".npy")  # zips that are a format of their own
_MAGIC_BYTES = 6
_UNPACKERS: dict[Any, Callable[[Any], Any]] = {"gz": gzip.open, "bz2": bz2.open, "xz": lzma.open}


class DamageError(Exception):
    """The packed data ends here, too early."""


class _Source(io.RawIOBase):
    """Counts the bytes, and gives what has arrived without waiting for more."""

    def __init__(self, head: bytes, rest: Any, on_bytes: Callable[[int], None]) -> None:
        self._head, self._rest, self._on_bytes = head, rest, on_bytes

    def read(self, size: int = -1) -> bytes:
        chunk, self._head = self._head[:size], self._head[size:]
        chunk = chunk or (self._rest.read if self._rest.seekable() else self._rest.read1)(size)
        self._on_bytes(len(chunk))
        return chunk

    read1 = read


def read_chunks(
    path: PathLike, size: int, most: int, on_bytes: Callable[[int], None] = lambda count: None
) -> Iterator[bytes]:
    """The unpacked bytes of a file or, for "-", of standard input, as they arrive.

    A zip has its index at the end, so one that comes through a pipe is held in memory, up to `most` bytes.
    """
    with contextlib.nullcontext(sys.stdin.buffer) if str(path) == "-" else Path(path).open("rb") as stream:
        head = stream.read(_MAGIC_BYTES)
        packing = head and filetype.guess_extension(head)
        if again := str(path) != "-" and stream.seekable():  # so that a plain file can come in one piece
            stream.seek(0)
        unpacked: Any = _Source(b"" if again else head, stream, on_bytes)
        try:
            if packing == "zip":
                unpacked = _unzipped(stream if again else io.BytesIO(head + stream.read(most)), path)
            elif packing in _UNPACKERS:
                unpacked = _UNPACKERS[packing](unpacked)
            while chunk := unpacked.read1(size):
                yield chunk
        except EOFError:
            raise DamageError("the compressed file is truncated: its data is cut short") from None
        except (OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, RuntimeError) as error:
            if not packing:
                raise
            raise DamageError(f"the compressed file is damaged or truncated: {error}") from None


def _unzipped(stream: Any, path: PathLike) -> Any:
    archive = zipfile.ZipFile(stream)
    names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
    if any(name.endswith(_DOCUMENT_PARTS) for name in names):
        stream.seek(0)
        return stream
    if len(names) != 1:
        raise InputError(f"{path}: is a zip archive of {len(names)} files; unpack it and name one")
    return archive.open(names[0])


def read_bytes(path: PathLike, reading: Reading, report: Report) -> bytes:
    return b"".join(limited_chunks(path, reading, report))


def limited_chunks(path: PathLike, reading: Reading, report: Report, size: int = 0) -> Iterator[bytes]:
    """As `read_chunks`, within --max-megabytes. With no `size`, a plain file comes in one piece."""
    total = 0
    try:
        stored = 0 if str(path) == "-" else Path(path).stat().st_size
        check_size(stored, reading, report)
        for chunk in read_chunks(path, size or max(stored, 1 << 20), reading.max_megabytes << 20):
            check_size(total := total + len(chunk), reading, report)
            yield chunk
    except (OSError, DamageError) as error:
        raise report.error(getattr(error, "strerror", None) or str(error)) from None


def check_size(size: int, reading: Reading, report: Report) -> None:
    if size > reading.max_megabytes << 20:
        raise report.error(f"holds more than {reading.max_megabytes} MB; --max-megabytes raises the limit")


def encoding_of(data: bytes, given: str | None = None) -> str:
    """A byte order mark outranks the `given` one, which may serve several files."""
    found = chardet.detect(
        data,
        include_encodings=_MARKED if given else _ENCODINGS,
        max_bytes=len(data) + 1,
        no_match_encoding=None,
        empty_input_encoding=None,
        compat_names=False,
    )
    return found["encoding"] or given or "utf-8"


def as_text(chunks: Iterator[bytes], reading: Reading, report: Report) -> Iterator[bytes]:
    """UTF-8 with plain line ends."""
    held = b""
    for chunk in _as_utf8(chunks, reading, report):
        if b"\0" in chunk:
            raise report.error("is a binary file, not text; if it is text, --encoding names its encoding")
        if held or b"\r" in chunk:
            chunk = (whole := held + chunk).rstrip(b"\r")  # its line feed may be in the next chunk
            held = whole[len(chunk) :]
            chunk = chunk.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        yield chunk.removesuffix(b"\x1a")


def _as_utf8(chunks: Iterator[bytes], reading: Reading, report: Report) -> Iterator[bytes]:
    report.facts["encoding"] = "utf-8"
    for chunk in chunks:
        if chunk.isascii() and b"\0" not in chunk and not reading.encoding:
            yield chunk
            continue
        chunk += next(chunks, b"")  # its first letter may have been cut in two
        encoding = report.facts["encoding"] = encoding_of(chunk, reading.encoding)
        if encoding == "cp1252" and not reading.encoding:
            report.note("is not UTF-8, so it was read as Windows-1252; --encoding names another")
        try:
            yield from map(str.encode, codecs.iterdecode(itertools.chain([chunk], chunks), encoding))
        except (UnicodeError, LookupError):
            cause = f"is binary, truncated, or text that is not {encoding}; --encoding names another"
            raise report.error(cause) from None
