"""From a path to bytes, and from bytes to text: the one way in for tables, graph files and logs."""

import bz2
import codecs
import contextlib
import gzip
import io
import itertools
import lzma
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import chardet
import filetype

from sapflow_protocols.errors import InputError
from sapflow_protocols.formats.output import PathLike
from sapflow_protocols.formats.reading import Reading, Report

MARKED = ("utf-8-sig", "utf-16", "utf-32")
UNICODE = ("utf-8", *MARKED, "utf-16-le", "utf-16-be")
ZIP = b"PK\3\4"
MAX_QUOTED_LINES = 100

_DOCUMENT_PARTS = ("[Content_Types].xml", "mimetype", ".npy")  # zips that are a format of their own
_CONTROLS = re.compile(rb"[\x00-\x08\x0e-\x19\x1c-\x1f]")
_XML_ENCODING = re.compile(rb"""\s*<\?xml[^>]{0,100}encoding=["'](?!utf-8)([\w.-]+)""", re.IGNORECASE)
_HEAD, _MAGIC_BYTES = 4096, 6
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


def encoding_of(data: bytes, among: Sequence[str]) -> str | None:
    """Which of these encodings the bytes are in. None for plain ASCII, and if none of them fits."""
    data = data[:_HEAD] if data.isascii() else data
    found = chardet.detect(
        data,
        include_encodings=["ascii", *among],
        max_bytes=len(data) + 1,
        no_match_encoding="cp1252" if "cp1252" in among else "ascii",
        empty_input_encoding="ascii",
        compat_names=False,
    )["encoding"]
    return None if found == "ascii" else found


def as_text(data: bytes, reading: Reading, report: Report) -> bytes:
    """UTF-8 with plain line ends."""
    encoding = _encoding(data, reading, report) or "utf-8"
    if encoding != "utf-8" or not data.isascii():
        with _decoding(encoding, report):
            data = data.decode(encoding).encode()
    report.facts["encoding"] = encoding
    data = _with_plain_ends(data, report)
    if not data or data.isspace():
        raise report.error("the file is empty")
    return data


def text_blocks(chunks: Iterable[bytes], reading: Reading, report: Report) -> Iterator[bytes]:
    """As `as_text`, in blocks of whole rows. The first block that is not plain ASCII tells the encoding."""

    def decoded() -> Iterator[bytes]:
        blocks = _whole_rows(chunks)
        for block in blocks:
            if encoding := _encoding(block, reading, report):
                with _decoding(encoding, report):
                    yield from map(str.encode, codecs.iterdecode(itertools.chain([block], blocks), encoding))
            else:
                yield block

    return (_with_plain_ends(block, report) for block in _whole_rows(decoded()))


def _whole_rows(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Cuts at the end of a line, and if one is near, at one that is outside quotes."""
    rest: list[bytes] = []
    for chunk in chunks:
        if b"\n" not in chunk and b"\r" not in chunk:
            rest.append(chunk)
            continue
        data = b"".join([*rest, chunk])
        end = b"\n" if b"\n" in data else b"\r"
        cut = last = data.rstrip(b"\r").rfind(end) + 1
        quotes = data.count(b'"', 0, cut)
        for _ in range(MAX_QUOTED_LINES):
            if not quotes % 2:
                break
            start = data.rfind(end, 0, cut - 1) + 1
            quotes, cut = quotes - data.count(b'"', start, cut), start
        cut = cut if cut and not quotes % 2 else last
        rest = [data[cut:]]
        if cut:
            yield data[:cut]
    if any(rest):
        yield b"".join(rest)


def _encoding(data: bytes, reading: Reading, report: Report) -> str | None:
    """None for plain ASCII. A byte order mark outranks --encoding, which serves several files."""
    found = encoding_of(data[:_HEAD], MARKED) if reading.encoding else encoding_of(data, (*UNICODE, "cp1252"))
    if found == "cp1252" and (declared := _XML_ENCODING.match(data)):
        return declared[1].decode()
    if found == "cp1252":
        report.note("is not UTF-8, so it was read as Windows-1252; --encoding names another")
    return found or reading.encoding or (None if data.isascii() else "utf-8")


@contextlib.contextmanager
def _decoding(encoding: str, report: Report) -> Iterator[None]:
    try:
        yield
    except (UnicodeError, LookupError) as error:
        if "truncated" in str(error) or "unexpected end" in str(error):
            raise report.error("the file is truncated in the middle of a character") from None
        raise report.error(f"is binary, or text that is not {encoding}; --encoding names another") from None


def _with_plain_ends(data: bytes, report: Report) -> bytes:
    if b"\0" in data or len(_CONTROLS.findall(data, 0, _HEAD)) > 2 + min(len(data), _HEAD) // 50:
        raise report.error("is a binary file, not text; if it is text, --encoding names its encoding")
    if b"\r" in data:
        data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data.removesuffix(b"\x1a")
