"""Parquet files, through Arrow. A row's "line" is its position, from 1."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any

import numpy as np

from sapflow.events.errors import brief
from sapflow.events.values import plain, text_of
from sapflow_protocols.formats.opening import check_size
from sapflow_protocols.formats.reading import Reading, Report
from sapflow_protocols.formats.tables import numbering
from sapflow_protocols.formats.tables.adjacency_lists import ADJACENCY_LIST
from sapflow_protocols.formats.tables.numbering import in_parallel
from sapflow_protocols.formats.tables.table import Table
from sapflow_protocols.formats.tables.texts import joined, narrowed, typed_part

_BATCH_ROWS = 1 << 18


def is_parquet(data: bytes) -> bool:
    return data.startswith(b"PAR1") and (data.endswith(b"PAR1") or data[4:5] == b"\x15")


def read_parquet(data: bytes, kind: str, reading: Reading, report: Report) -> Table:
    import pyarrow as pa
    from pyarrow import parquet

    def read_group(group: int) -> list[list[Any]]:
        own = parquet.ParquetFile(pa.BufferReader(data), metadata=file.metadata)
        return list(_parts(own, _BATCH_ROWS, [group], sizes, reading, report))

    with _undamaged(report):
        file, sizes = _opened(pa.BufferReader(data), reading, report), list[int]()
        batches = list(itertools.chain.from_iterable(in_parallel(read_group, range(file.num_row_groups))))
        return _table(file.schema_arrow, batches, range(file.metadata.num_rows), kind, report)


def parquet_blocks(stream: IO[bytes], rows: int, reading: Reading, report: Report) -> Iterator[Table]:
    with _undamaged(report):
        file, sizes, start = _opened(stream, reading, report), list[int](), 0
        for group in range(file.num_row_groups):
            end = start + file.metadata.row_group(group).num_rows
            for parts in _parts(file, rows, [group], sizes, reading, report):
                positions = range(start, start := min(start + rows, end))
                yield _table(file.schema_arrow, [parts], positions, "table", report)


@contextlib.contextmanager
def _undamaged(report: Report) -> Iterator[None]:
    import pyarrow as pa

    try:
        yield
    except (pa.ArrowException, OSError) as error:
        cause = " ".join(str(error).split())
        raise report.error(f"the Parquet file is damaged or truncated: {cause}") from None


def _table(schema: Any, batches: list[list[Any]], rows: range, kind: str, report: Report) -> Table:
    cells = [None if any(p is None for p in parts) else joined(parts) for parts in zip(*batches, strict=True)]
    columns = _with_index_first(schema, cells, rows)
    if nested := [title for title, column in columns if column is None]:
        if kind == "graph" and len(columns) == 2 and any("list" in str(form) for form in schema.types):
            raise report.error(ADJACENCY_LIST)
        report.note(
            f"left out what is not text, a number or a time: column {', '.join(map(brief, nested[:12]))}"
        )
    columns = [pair for pair in columns if pair[1] is not None]
    if not columns:
        raise report.error("the Parquet file has no column of text, numbers or times")
    titles = [title for title, _ in columns]
    numbered = titles == [str(i) for i in range(len(titles))]  # pandas' stand-ins for no titles
    report.facts["format"] = "Parquet"
    lines = np.arange(rows.start + 1, rows.stop + 1, dtype=np.uint32)
    return Table(report, None if numbered else titles, [column for _, column in columns], lines)


def _opened(source: Any, reading: Reading, report: Report) -> Any:
    """A few bytes can stand for any number of cells, so the size is checked before and while they unpack."""
    from pyarrow import parquet

    file = parquet.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False)
    check_size(4 * file.metadata.num_rows * file.metadata.num_columns, reading, report)
    if not file.metadata.num_rows:
        raise report.error("the Parquet file has no rows")
    return file


def _parts(
    file: Any, rows: int, groups: list[int], sizes: list[int], reading: Reading, report: Report
) -> Iterator[list[Any]]:
    for batch in file.iter_batches(rows, groups, use_threads=False):
        sizes.append(batch.nbytes)
        check_size(sum(sizes), reading, report)
        yield [_part(cells, file.metadata.num_rows > numbering.MANY_CELLS) for cells in batch.columns]


def _with_index_first(schema: Any, cells: list[Any], rows: range) -> list[tuple[str, Any]]:
    """pandas stores a frame's index last, or only as a range. In its CSV the index comes first."""
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    columns = sorted(zip(schema.names, cells, strict=True), key=lambda pair: pair[0] not in index)
    for level in index:
        if isinstance(level, dict) and level.get("name"):
            numbers = level["start"] + level["step"] * np.arange(rows.start, rows.stop)
            columns.insert(0, (str(level["name"]), numbers))
    return [("" if title.startswith("__index_level_") else title.strip(), cells) for title, cells in columns]


def _part(cells: Any, is_large: bool) -> Any:
    """None for lists, records and bytes."""
    import pyarrow as pa

    kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
    cells = cells.cast(kind)
    if pa.types.is_integer(kind) and not cells.null_count and kind != pa.uint64():
        return narrowed(cells.to_numpy())
    if pa.types.is_floating(kind) or (pa.types.is_decimal(kind) and kind.scale > 0):
        exact = cells if kind == pa.float64() else cells.cast(pa.string())  # so that 0.1 stays 0.1
        return exact.cast(pa.float64()).to_numpy(zero_copy_only=False)
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return cells.to_numpy(zero_copy_only=False)
    try:
        texts = cells.cast(pa.string()).fill_null("")
        return typed_part(texts) if is_large else texts
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def write_parquet(stream: IO[bytes], header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A column has the type that all its values share, and is otherwise text."""
    import pyarrow as pa
    from pyarrow import parquet

    def column(cells: Iterable[object]) -> Any:
        values = [plain(cell) for cell in cells]
        kinds = set(map(type, values)) - {type(None)}
        if kinds in ({bool}, {float}) or (kinds == {int} and all(v is None or v < 2**63 for v in values)):
            return pa.array(values)
        return pa.array([None if value is None else text_of(value) for value in values], pa.string())

    columns = list(zip(*rows, strict=True)) or [()] * len(header)
    parquet.write_table(pa.table(list(map(column, columns)), names=list(header)), stream)
