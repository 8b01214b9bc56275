"""Columns of text in Arrow's memory. Only the cells that are asked for become Python strings."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from sapflow.events.values import MAX_NAME_LENGTH
from sapflow_protocols.formats.tables.numbering import in_parallel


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
        homes, found = np.searchsorted(starts, rows, "right") - 1, np.empty(len(rows), object)
        for home in np.unique(homes).tolist():
            here = homes == home
            found[here] = self.cells.chunk(home).take(rows[here] - starts[home]).to_pylist()
        return found

    def floats(self) -> np.ndarray | None:
        """NaN for an empty cell; or None, unless all others are finite numbers with a decimal point."""
        import pyarrow as pa
        import pyarrow.compute as pc

        def fill(chunk: Any, start: int) -> bool:
            empty = np.diff(buffers_of(chunk)[0]) == 0
            try:
                numbers = (pc.if_else(empty, None, chunk) if empty.any() else chunk).cast(pa.float64())
            except pa.ArrowInvalid:
                return False
            values[start : start + len(chunk)] = part = numbers.to_numpy(zero_copy_only=False)
            return bool((np.isfinite(part) | empty).all())

        values, chunks = np.empty(len(self)), self.cells.chunks
        return values if all(in_parallel(fill, chunks, np.cumsum([0, *map(len, chunks)]))) else None


def typed_part(chunk: Any) -> Any:
    """Integers, if every string is a name that is one."""
    bounds, data = buffers_of(chunk)
    bounds = bounds.astype(np.int64)
    values = integers_between(bounds[:-1], bounds[1:], data)
    return chunk if values is None else values


def integers_between(starts: np.ndarray, stops: np.ndarray, data: np.ndarray) -> np.ndarray | None:
    from sapflow_protocols.formats.tables.interning import integer_names

    values = np.empty(len(starts), np.int64)
    return narrowed(values) if integer_names(starts, stops, data, values) else None


def narrowed(integers: np.ndarray) -> np.ndarray:
    """Fresh memory is much of what reading costs."""
    fits = integers.min(initial=0) >= -(2**31) and integers.max(initial=0) < 2**31
    return integers.astype(np.int32 if fits else np.int64)


def joined(parts: Sequence[Any]) -> Texts | np.ndarray:
    """One column, from arrays of NumPy's and strings of Arrow's."""
    import pyarrow as pa

    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts)
    return Texts(
        pa.chunked_array([pa.array(p).cast(pa.string()) if isinstance(p, np.ndarray) else p for p in parts])
    )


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
        whole = "\0".join([*cells, ""])
    except TypeError:
        return False
    return bool(_PLAIN_WORDS.fullmatch(whole)) and whole.count("\0") == len(cells)
