"""A table of any length as a run of short ones, which may be read more than once."""

import contextlib
import itertools
import tempfile
from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy as np

from sapflow.tables.columns import texts_in
from sapflow.tables.frames import Frame
from sapflow_protocols.formats.opening import limited_chunks, text_blocks
from sapflow_protocols.formats.output import PathLike
from sapflow_protocols.formats.reading import Reading, Report
from sapflow_protocols.formats.tables.delimited import delimited_blocks
from sapflow_protocols.formats.tables.detect import is_text, read_table, text_if_any
from sapflow_protocols.formats.tables.parquet import is_parquet, parquet_blocks
from sapflow_protocols.formats.tables.table import Table, text_column
from sapflow_protocols.formats.tables.totals import without_totals

BLOCK_BYTES, BLOCK_ROWS = 3 << 20, 1 << 15
KIND = "table"

Blocks = Callable[[Report], Iterator[Table]]
"""Reads the table from its start, and tells this report how."""


@contextlib.contextmanager
def blocks_of_file(path: PathLike, reading: Reading) -> Iterator[Blocks]:
    """The bytes are unpacked to a temporary file, since a pipe gives them only once."""
    with tempfile.TemporaryFile() as copy:
        copy.writelines(limited_chunks(path, reading, Report(str(path)), BLOCK_BYTES))
        size = copy.tell()
        yield lambda report: _read(copy, size, reading, report)


def _read(stream: IO[bytes], size: int, reading: Reading, report: Report) -> Iterator[Table]:
    stream.seek(0)
    head = stream.read(BLOCK_BYTES)
    if is_parquet(head):
        tables = parquet_blocks(stream, BLOCK_ROWS, reading, report)
    elif size > len(head) and is_text(head):
        chunks = itertools.chain([head], iter(lambda: stream.read(BLOCK_BYTES), b""))
        tables = delimited_blocks(text_blocks(chunks, reading, report), KIND, reading, report)
    else:
        data = head + stream.read()
        yield read_table(data, text_if_any(data, reading, report), KIND, reading, report)
        return
    last = next(tables)
    for table in tables:
        yield last
        last = table
    yield without_totals(last)


def blocks_of_frame(given: Any) -> Blocks:
    """A row's "line" is its position, from 1. An index of pandas' that has a name counts as a column."""
    if hasattr(given, "iloc"):
        levels = [name for name in given.index.names if name is not None and name not in given.columns]
        given = given.reset_index(levels) if levels else given
    frame = Frame(given, KIND)

    def blocks(report: Report) -> Iterator[Table]:
        for start in range(0, max(1, len(frame)), BLOCK_ROWS):
            stop = min(start + BLOCK_ROWS, len(frame))
            columns = [_as_in_a_file(column[start:stop]) for column in frame.columns]
            yield Table(report, list(map(str, frame.keys)), columns, np.arange(start, stop) + 1)

    return blocks


def _as_in_a_file(cells: np.ndarray) -> np.ndarray:
    if cells.dtype.kind == "f" and cells.dtype != float:
        return cells.astype(str).astype(float)  # so that 0.1 stays 0.1
    return cells if cells.dtype.kind in "ifM" else text_column(texts_in(cells))
