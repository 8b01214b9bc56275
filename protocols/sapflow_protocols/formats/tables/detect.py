"""A table in whichever form it was saved: whole, or as a run of short ones."""

import contextlib
import dataclasses
import io
import itertools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from sapflow_protocols.formats.opening import as_text, limited_chunks
from sapflow_protocols.formats.output import PathLike
from sapflow_protocols.formats.reading import Reading, Report
from sapflow_protocols.formats.tables import delimited
from sapflow_protocols.formats.tables.parquet import is_parquet, parquet_blocks
from sapflow_protocols.formats.tables.table import Table, concatenated
from sapflow_protocols.formats.tables.totals import without_totals
from sapflow_protocols.formats.tables.workbook import is_workbook, read_workbook

_FEATHER = (b"ARROW1\0", b"FEA1\0")
_MOST_PACKED = 100  # times, beyond which a file is hardly a table

Blocks = Callable[[Report], Iterator[Table]]
"""Reads the table from its start, and tells this report how."""


def text_if_any(data: bytes, reading: Reading, report: Report) -> bytes | None:
    """A text file as UTF-8; None for Parquet and workbooks."""
    return b"".join(as_text(iter([data]), reading, report)) if _is_text(data, report) else None


def read_table(data: bytes, text: bytes | None, kind: str, reading: Reading, report: Report) -> Table:
    """`text` is what `text_if_any` made of `data`."""
    table = concatenated(_blocks(io.BytesIO(data if text is None else text), kind, reading, report))
    if not len(table) and not report.rejected:
        raise report.error(f"has a header but no rows; if that line is data, pass --header {kind}=no")
    return without_totals(table)


@contextlib.contextmanager
def blocks_of_file(path: PathLike, reading: Reading, report: Report) -> Iterator[Blocks]:
    """For a table of any length. It is unpacked to a temporary file, since a pipe gives it only once."""

    def blocks(report: Report) -> Iterator[Table]:
        last = next(tables := _blocks(copy, "table", reading, report))
        for table in tables:
            yield last
            last = table
        yield without_totals(last)

    usual = reading  # for a workbook, which is read whole
    if reading.max_megabytes == Reading.max_megabytes and Path(path).is_file():
        most = max(reading.max_megabytes, _MOST_PACKED * Path(path).stat().st_size >> 20)
        reading = dataclasses.replace(reading, max_megabytes=most)
    with tempfile.TemporaryFile() as copy:
        head = next(chunks := limited_chunks(path, reading, report, delimited.BLOCK_BYTES), b"")
        chunks, reading = itertools.chain([head], chunks), usual if is_workbook(head) else reading
        copy.writelines(as_text(chunks, reading, report) if _is_text(head, report) else chunks)
        yield blocks


def _is_text(head: bytes, report: Report) -> bool:
    if head.startswith(_FEATHER):
        raise report.error("is an Arrow (Feather) file, which is not read; save it as Parquet")
    return not (is_parquet(head) or is_workbook(head))


def _blocks(stream: IO[bytes], kind: str, reading: Reading, report: Report) -> Iterator[Table]:
    stream.seek(0)
    head = stream.read(8)
    stream.seek(0)
    if is_parquet(head):
        return parquet_blocks(stream, kind, reading, report)
    if is_workbook(head):
        return iter([read_workbook(stream.read(), kind, reading, report)])
    return delimited.delimited_blocks(stream, kind, reading, report)
