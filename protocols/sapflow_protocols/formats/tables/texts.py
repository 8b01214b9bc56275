"""Columns of text in Arrow's memory. Only the cells that are asked for become Python strings."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from sapflow.events.values import MAX_NAME_LENGTH


class Texts:
    """A chunked array of strings, without nulls, that gives an array of objects when it is sliced."""

    dtype = np.dtype(object)

    def __init__(self, cells: Any) -> None:
        self.cells = cells

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        if isinstance(rows, slice):
            return self.cells[rows].to_numpy()
        # Arrow's own `take` would first copy the whole column into one chunk.
        starts = np.cumsum([0, *map(len, self.cells.chunks)])
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        homes, found = np.searchsorted(starts, rows, "right") - 1, np.empty(len(rows), object)
        for home in np.unique(homes).tolist():
            here = homes == home
            found[here] = self.cells.chunk(home).take(rows[here] - starts[home]).to_pylist()
        return found

    def take(self, rows: np.ndarray) -> "Texts | np.ndarray":
        return typed(self.cells.take(rows))

    def floats(self) -> np.ndarray | None:
        """NaN for an empty cell; or None, unless all others are finite numbers with a decimal point."""
        import pyarrow as pa
        import pyarrow.compute as pc

        cells, empty = self.cells, pc.equal(pc.binary_length(self.cells), 0)
        if missing := pc.sum(empty).as_py():
            cells = pc.if_else(empty, None, cells)
        try:
            values = np.require(cells.cast(pa.float64()).to_numpy(), requirements="W")
        except pa.ArrowInvalid:
            return None
        return values if np.count_nonzero(~np.isfinite(values)) == (missing or 0) else None


def typed(cells: Any) -> Texts | np.ndarray:
    """Integers, if every cell spells one in the plain way: 007, +7 and -0 are not the names 7 and 0."""
    import pyarrow as pa

    values, at = np.empty(len(cells), np.int64), 0
    for chunk in filter(len, cells.chunks):
        try:
            values[at : at + len(chunk)] = chunk.cast(pa.int64()).to_numpy()
        except pa.ArrowInvalid:
            return Texts(cells)
        offsets, data = buffers_of(chunk)
        starts = offsets[:-1]
        suspects = np.flatnonzero(data[starts] <= ord("0"))
        starts = starts[suspects[offsets[suspects + 1] - starts[suspects] > 1]]
        if ((data[starts] != ord("-")) | (data[starts + 1] == ord("0"))).any():
            return Texts(cells)
        at += len(chunk)
    return values


def buffers_of(chunk: Any) -> tuple[np.ndarray, np.ndarray]:
    """Where each string of an Arrow array begins and ends, and their bytes."""
    _, offsets, data = chunk.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(chunk) + 1, 4 * chunk.offset)
    return bounds, np.frombuffer(data or b"", np.uint8)


def number_texts(columns: Sequence[Texts]) -> tuple[np.ndarray, np.ndarray]:
    """As `number_rows`."""
    import pyarrow as pa

    from sapflow_protocols.formats.tables.interning import Interner

    interner, at = Interner(), 0
    codes = np.empty((len(columns[0]), len(columns)), np.int64, order="F")
    for batch in pa.table({str(i): column.cells for i, column in enumerate(columns)}).to_batches():
        interner.number([buffers_of(chunk) for chunk in batch.columns], codes[at : at + len(batch)])
        at += len(batch)
    ends, data = interner.distinct()
    texts = pa.LargeStringArray.from_buffers(len(ends) - 1, pa.py_buffer(ends), pa.py_buffer(data))
    return texts.to_numpy(zero_copy_only=False), codes


_PLAIN_WORDS = re.compile(rf"(?:[A-Za-z][ -~]{{0,{MAX_NAME_LENGTH - 1}}}+(?<! )\0)*+")


def are_plain_words(cells: list[Any]) -> bool:
    """Whether all cells are names as they stand: ASCII that begins with a letter and needs no trimming."""
    try:
        joined = "\0".join([*cells, ""])
    except TypeError:
        return False
    return bool(_PLAIN_WORDS.fullmatch(joined)) and joined.count("\0") == len(cells)
