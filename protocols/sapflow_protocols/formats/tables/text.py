"""A user's file as UTF-8 with plain line ends, however it was packed and encoded."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import sys
import zipfile
import zlib
from pathlib import Path
from typing import Any

from sapflow_protocols.formats.output import PathLike
from sapflow_protocols.formats.reading import Reading, Report

_PACKERS = ((rb"\x1f\x8b", gzip.open), (rb"BZh[1-9]1AY&SY", bz2.open), (rb"\xfd7zXZ\0", lzma.open))
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_CONTROLS = re.compile(rb"[\x00-\x08\x0e-\x19\x1c-\x1f]")
_XML_ENCODING = re.compile(rb"""\s*<\?xml[^>]{0,100}encoding=["']([\w.-]+)""")
_HEAD = 4096


def read_text(path: PathLike, reading: Reading, report: Report) -> bytes:
    return as_text(read_bytes(path, reading, report), reading, report)


def read_bytes(path: PathLike, reading: Reading, report: Report) -> bytes:
    """The bytes of a file or, for "-", of standard input."""
    if str(path) == "-":
        return _within_limit(sys.stdin.buffer, reading, report)
    try:
        with Path(path).open("rb") as stream:
            size = Path(path).stat().st_size
            if size > reading.max_megabytes << 20:
                raise _too_large(reading, report)
            return stream.read() if size else _within_limit(stream, reading, report)
    except OSError as error:
        raise report.error(error.strerror or str(error)) from None


def as_text(data: bytes, reading: Reading, report: Report) -> bytes:
    data = _as_utf8(_unpacked(data, reading, report), reading, report)
    if b"\r" in data:
        data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    data = data.removesuffix(b"\x1a")
    if not data or data.isspace():
        raise report.error("the file is empty")
    return data


def _too_large(reading: Reading, report: Report) -> Exception:
    return report.error(f"holds more than {reading.max_megabytes} MB; --max-megabytes raises the limit")


def _within_limit(stream: Any, reading: Reading, report: Report) -> bytes:
    chunks: list[bytes] = []
    room = reading.max_megabytes << 20
    while chunk := stream.read(1 << 22):
        room -= len(chunk)
        if room < 0:
            raise _too_large(reading, report)
        chunks.append(chunk)
    return b"".join(chunks)


def _unpacked(data: bytes, reading: Reading, report: Report) -> bytes:
    try:
        for magic, unpack in _PACKERS:
            if re.match(magic, data):
                return _within_limit(unpack(io.BytesIO(data)), reading, report)
        if data.startswith(b"PK\3\4"):
            return _within_limit(_only_member(zipfile.ZipFile(io.BytesIO(data)), report), reading, report)
    except EOFError:
        raise report.error("the compressed file is truncated") from None
    except (OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, RuntimeError) as error:
        raise report.error(f"the compressed file is damaged or truncated: {error}") from None
    return data


def _only_member(archive: zipfile.ZipFile, report: Report) -> Any:
    names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
    if "[Content_Types].xml" in names or "mimetype" in names:
        raise report.error("is a spreadsheet or document in a binary form; save it as CSV")
    if len(names) != 1:
        raise report.error(f"is a zip archive of {len(names)} files; unpack it and name one")
    return archive.open(names[0])


def _as_utf8(data: bytes, reading: Reading, report: Report) -> bytes:
    encoding = _marked_encoding(data) or reading.encoding or _unmarked_encoding(data)
    try:
        if encoding != "utf-8" or not data.isascii():
            data = data.decode(encoding).encode()
    except (UnicodeError, LookupError) as error:
        if "truncated" in str(error) or "unexpected end" in str(error):
            raise report.error("the file is truncated in the middle of a character") from None
        raise report.error(f"is binary, or text that is not {encoding}; --encoding names another") from None
    if b"\0" in data or len(_CONTROLS.findall(data, 0, _HEAD)) > 2 + min(len(data), _HEAD) // 50:
        raise report.error("is a binary file, not text")
    if encoding == "cp1252" and not reading.encoding:
        report.note("is not UTF-8, so it was read as Windows-1252; --encoding names another")
    report.facts["encoding"] = encoding
    return data


def _marked_encoding(data: bytes) -> str | None:
    return next((encoding for mark, encoding in _MARKS if data.startswith(mark)), None)


def _unmarked_encoding(data: bytes) -> str:
    even, odd = data[:_HEAD:2].count(0), data[1:_HEAD:2].count(0)
    if max(even, odd) > min(len(data), _HEAD) // 8 + 10 * min(even, odd):
        return "utf-16-le" if odd > even else "utf-16-be"
    try:
        if not data.isascii():
            # A last character that was cut short is truncation, not another encoding.
            codecs.getincrementaldecoder("utf-8")().decode(data, final=data[:-1].isascii())
    except UnicodeDecodeError:
        declared = _XML_ENCODING.match(data)
        return declared[1].decode() if declared and declared[1].lower() != b"utf-8" else "cp1252"
    return "utf-8"
