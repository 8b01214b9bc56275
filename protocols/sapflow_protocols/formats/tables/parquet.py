"""Parquet files, through Arrow."""

from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any

from sapflow.events.values import plain, text_of
from sapflow_protocols.formats.opening import check_size
from sapflow_protocols.formats.reading import Reading, Report
from sapflow_protocols.formats.tables import typed
from sapflow_protocols.formats.tables.adjacency_lists import ADJACENCY_LIST
from sapflow_protocols.formats.tables.table import Table


def is_parquet(data: bytes) -> bool:
    return data.startswith(b"PAR1\x15")  # a page's header and the footer both begin with that byte


def parquet_blocks(stream: IO[bytes], kind: str, reading: Reading, report: Report) -> Iterator[Table]:
    """A few bytes can stand for any number of cells, so the size is checked before and while they unpack."""
    import pyarrow as pa
    from pyarrow import parquet

    report.facts["format"], start, size = "Parquet", 0, 0
    try:  # in nanoseconds, the INT96 times of Spark and Hive would wrap round after the year 2262
        file = parquet.ParquetFile(
            stream, buffer_size=1 << 20, pre_buffer=False, coerce_int96_timestamp_unit="us"
        )
        schema = file.schema_arrow
        check_size(4 * file.metadata.num_rows * file.metadata.num_columns, reading, report)
        if not file.metadata.num_rows:
            raise report.error("the Parquet file has no rows")
        if kind == "graph" and len(schema) == 2 and any("list" in str(form) for form in schema.types):
            raise report.error(ADJACENCY_LIST)
        for group in range(file.num_row_groups):
            for batch in file.iter_batches(typed.BLOCK_ROWS, [group]):
                check_size(size := size + batch.nbytes, reading, report)
                yield typed.typed_table(_with_index_first(schema, batch, start), start, report)
                start += len(batch)
    except (pa.ArrowException, OSError) as error:
        cause = " ".join(str(error).split())
        raise report.error(f"the Parquet file is damaged or truncated: {cause}") from None


def _with_index_first(schema: Any, batch: Any, start: int) -> list[tuple[str, Any]]:
    """pandas stores a frame's index last, or only as a range. In its CSV the index comes first."""
    import pyarrow as pa

    index = (schema.pandas_metadata or {}).get("index_columns", [])
    columns = sorted(zip(schema.names, batch.columns, strict=True), key=lambda pair: pair[0] not in index)
    for level in index:
        if isinstance(level, dict) and level.get("name"):
            numbers = range(level["start"], level["stop"], level["step"])[start : start + len(batch)]
            columns.insert(0, (str(level["name"]), pa.array(numbers)))
    return [("" if title.startswith("__index_level_") else title.strip(), cells) for title, cells in columns]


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
