"""Columns of text in Arrow's memory. Only the cells that are asked for become Python strings."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from sapflow.events.values import MAX_NAME_LENGTH
from sapflow.tables.columns import texts_in
from sapflow_protocols.formats.tables import numbering


class Texts:
    """A chunked array of strings, without nulls, that gives an array of objects when it is sliced."""

    dtype = np.dtype(object)

    def __init__(self, cells: Any) -> None:
        self.cells = cells

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        """Rows in an array must rise. Arrow's own `take` would first copy the whole column into one chunk."""
        if isinstance(rows, slice):
            return self.cells[rows].to_numpy()
        starts = np.cumsum([0, *map(len, self.cells.chunks)])
        shares = zip(
            self.cells.chunks, np.split(rows, np.searchsorted(rows, starts[1:])), starts, strict=False
        )
        return np.concatenate([np.asarray(chunk.take(own - start)) for chunk, own, start in shares])

    def floats(self) -> np.ndarray | None:
        """NaN for an empty cell; or None, unless all others are numbers with a decimal point."""
        import pyarrow as pa
        import pyarrow.compute as pc

        def cast(chunk: Any) -> np.ndarray:
            empty = np.diff(buffers_of(chunk)[0]) == 0
            return np.asarray((pc.if_else(empty, None, chunk) if empty.any() else chunk).cast(pa.float64()))

        try:
            cast(self.cells[:100].combine_chunks())  # failing on all would take long
            return np.concatenate([np.zeros(0), *numbering.in_parallel(cast, self.cells.chunks)])
        except pa.ArrowInvalid:
            return None


def typed(cells: Any) -> Texts | np.ndarray:
    """Arrow's strings as integers, if each is a name that is one."""
    from sapflow_protocols.formats.tables.interning import integer_names

    values = np.empty(len(cells), np.int64)
    is_whole = cells.num_chunks == 1 and integer_names(*buffers_of(cells.chunk(0)), values)
    return narrowed(values) if is_whole else Texts(cells)


def narrowed(integers: np.ndarray) -> np.ndarray:
    """Fresh memory is much of what reading costs."""
    fits = integers.min(initial=0) >= -(2**31) and integers.max(initial=0) < 2**31
    return integers.astype(np.int32 if fits else np.int64, copy=False)


def in_arrow(column: Any) -> Any:
    """Any column of a table as a chunked array of strings."""
    import pyarrow as pa

    if isinstance(column, Texts):
        return column.cells
    return pa.chunked_array(
        [pa.array(column if column.dtype.kind == "i" else texts_in(column)).cast(pa.string())]
    )


def joined(parts: Sequence[Any]) -> Texts | np.ndarray:
    """One column from its blocks."""
    import pyarrow as pa

    if {part.dtype.kind for part in parts} in ({"i"}, {"f"}, {"M"}):
        return np.concatenate(parts)
    return Texts(pa.chunked_array([chunk for part in parts for chunk in in_arrow(part).chunks]))


def buffers_of(chunk: Any) -> tuple[np.ndarray, np.ndarray]:
    """Where each string of an Arrow array begins and ends, and their bytes."""
    _, offsets, data = chunk.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(chunk) + 1, 4 * chunk.offset)
    return bounds, np.frombuffer(data or b"", np.uint8)


def number_texts(columns: Sequence[Texts]) -> tuple[np.ndarray, np.ndarray]:
    """As `number_rows`."""
    import pyarrow as pa

    from sapflow_protocols.formats.tables.interning import Interner, packed

    interner, at = Interner(), 0
    codes = np.empty((len(columns[0]), len(columns)), np.int64, order="F")
    batches = pa.table({str(i): column.cells for i, column in enumerate(columns)}).to_batches()
    for cells in numbering.in_parallel(lambda batch: packed(list(map(buffers_of, batch.columns))), batches):
        found = interner.number(cells).reshape(-1, len(columns))
        codes[at : (at := at + len(found))] = found
    ends, data = interner.distinct()
    return np.asarray(
        pa.LargeStringArray.from_buffers(len(ends) - 1, *map(pa.py_buffer, (ends, data)))
    ), codes


_PLAIN_WORDS = re.compile(rf"(?:[A-Za-z][ -~]{{0,{MAX_NAME_LENGTH - 1}}}+(?<! )\0)*+")


def are_plain_words(cells: list[Any]) -> bool:
    """Whether all cells are names as they stand: ASCII that begins with a letter and needs no trimming."""
    try:
        whole = "\0".join([*cells, ""])
    except TypeError:
        return False
    return bool(_PLAIN_WORDS.fullmatch(whole)) and whole.count("\0") == len(cells)
