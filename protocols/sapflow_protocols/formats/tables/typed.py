"""Typed columns, as Parquet and data frames have them, as tables. A row's "line" is its position, from 1."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from sapflow.events.errors import brief
from sapflow.tables.columns import texts_in
from sapflow_protocols.formats.reading import Report
from sapflow_protocols.formats.tables.table import Table
from sapflow_protocols.formats.tables.texts import Texts, narrowed

BLOCK_ROWS = 1 << 16


def typed_table(columns: Sequence[tuple[str, Any]], start: int, report: Report) -> Table:
    """From titles and Arrow's arrays. `start` is the number of rows before these."""
    found = [(title, *_cells(cells)) for title, cells in columns]
    if nested := [brief(title) for title, cells, _ in found if cells is None]:
        report.note(f"left out what is not text, a number or a time: column {', '.join(nested[:12])}")
    if not (found := [each for each in found if each[1] is not None]):
        raise report.error("has no column of text, numbers or times")
    titles, cells, types = map(list, zip(*found, strict=True))
    numbered = titles == [str(i) for i in range(len(titles))]  # pandas' stand-ins for no titles
    lines = np.arange(start + 1, start + 1 + len(cells[0]), dtype=np.uint32)
    return Table(report, None if numbered else titles, cells, lines, dict(enumerate(types)))


def _cells(cells: Any) -> tuple[Any, str]:
    """A column, or None for lists, records and bytes; and what its type says, as in `Table.stored`."""
    import pyarrow as pa
    from pyarrow import types

    if types.is_dictionary(kind := cells.type):
        plain = pa.string() if types.is_string_view(kind.value_type) else kind.value_type  # as polars has
        return _cells(cells.cast(pa.dictionary(kind.index_type, plain)).cast(plain))[0], "category"
    if types.is_duration(kind):
        return np.asarray(cells) / np.timedelta64(1, "s"), "duration"
    if types.is_integer(kind) and not cells.null_count and kind != pa.uint64():
        return narrowed(np.asarray(cells)), "number"
    if types.is_timestamp(kind) or types.is_date(kind):
        return np.asarray(cells), "instant" if getattr(kind, "tz", None) else "time"
    if types.is_floating(kind):
        exact = cells if kind == pa.float64() else cells.cast(pa.string())  # so that 0.1 stays 0.1
        return np.asarray(exact.cast(pa.float64())), "number" if kind == pa.float64() else "short float"
    if getattr(kind, "storage_type", kind) == pa.binary(16):
        cells = cells.cast(pa.binary(16)).to_pylist()
        cells = pa.array([cell and str(uuid.UUID(bytes=cell)) for cell in cells], pa.string())
    try:
        texts = cells.cast(pa.string()).fill_null("")
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None, ""
    is_number = types.is_integer(kind) or types.is_decimal(kind)
    column = Texts(texts if isinstance(texts, pa.ChunkedArray) else pa.chunked_array([texts]))
    return column, "number" if is_number else "" if types.is_binary(kind) else "text"


def blocks_of_frame(frame: Any) -> Callable[[Report], Iterator[Table]]:
    """An index of pandas' that has a name counts as a column."""
    import pyarrow as pa

    if hasattr(frame, "iloc"):
        levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
        columns = [
            (str(key), _from_pandas(c)) for key, c in (frame.reset_index(levels) if levels else frame).items()
        ]
    else:
        table = pa.table(frame.collect() if hasattr(frame, "collect") else frame)
        columns = list(zip(table.column_names, table.columns, strict=True))
    rows = len(columns[0][1]) if columns else 0
    return lambda report: (
        typed_table([(title, cells[start : start + BLOCK_ROWS]) for title, cells in columns], start, report)
        for start in range(0, max(1, rows), BLOCK_ROWS)
    )


def _from_pandas(column: Any) -> Any:
    """Objects of mixed types become what a file would hold: bytes, which are of no type."""
    import pyarrow as pa

    column = column.dt.to_timestamp() if column.dtype.name.startswith("period") else column
    try:
        return pa.array(column, pa.string() if column.dtype == object else None, from_pandas=True)
    except (pa.ArrowException, UnicodeError, OverflowError):
        texts = pa.array(
            [text.encode(errors="replace") for text in texts_in(column.to_numpy(object))], pa.binary()
        )
        return texts.dictionary_encode() if column.dtype.name == "category" else texts
