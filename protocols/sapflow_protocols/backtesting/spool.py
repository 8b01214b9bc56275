"""Columns that wait on disk, so that memory need not grow with a table's length."""

import itertools
import tempfile
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from sapflow.compiled import Array

Part = dict[str, Array]
"""Some rows, by column."""
_PART_ROWS, _BATCH_ROWS = 4096, 1 << 14
_MEGABYTES = (200, 400, 800, 1600, 3200, 6400)
# Each thread would keep some address space for good, which counts under `ulimit -v`.
_SETTINGS = {"threads": "1", "async_threads": "0", "autoinstall_known_extensions": "false"}


def selected(part: Part, rows: Array | slice) -> Part:
    return {key: cells[rows] for key, cells in part.items()}


def joined(parts: list[Part]) -> Part:
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def is_filled(cells: Array) -> Array:
    return cells.astype(bool) if cells.dtype == object else ~np.isnan(cells)


class Spool:
    """All parts are added, and then read any number of times."""

    def __init__(self) -> None:
        self._file, self._rows = tempfile.TemporaryFile(), 0  # noqa: SIM115
        self._writer: Any = None
        weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return self._rows

    def add(self, part: Mapping[str, Any]) -> None:
        """Text is in arrays of Arrow's."""
        table = pa.table(part)
        self._writer = self._writer or pa.ipc.new_stream(self._file, table.schema)
        for batch in table.to_batches(_BATCH_ROWS) or [pa.RecordBatch.from_pylist([], table.schema)]:
            self._writer.write_batch(batch)
        self._rows += len(table)

    def batches(self) -> Any:
        """A reader of Arrow's, with a place of its own in the file."""
        self._file.flush()
        whole = pa.OSFile(f"/dev/fd/{self._file.fileno()}")
        own = whole.get_stream(0, whole.size())
        return pa.ipc.open_stream(own, options=pa.ipc.IpcReadOptions(use_threads=False))

    def __iter__(self) -> Iterator[Part]:
        for batch in self.batches():
            for start in range(0, len(batch), _PART_ROWS):
                yield {key: np.asarray(batch[key][start : start + _PART_ROWS]) for key in batch.schema.names}


def query(sql: str, **spools: Spool) -> Spool:
    """By DuckDB, in as little memory as the rows' width allows. The text may read each spool once."""
    import duckdb

    for megabytes in _MEGABYTES:
        with (
            tempfile.TemporaryDirectory() as folder,
            duckdb.connect(
                config={**_SETTINGS, "memory_limit": f"{megabytes}MB", "temp_directory": folder}
            ) as database,
        ):
            database.execute("set asof_loop_join_threshold = 0")  # it takes a stream for a few rows
            for name, spool in spools.items():
                database.register(name, spool.batches().__arrow_c_stream__())  # which is not read ahead
            try:
                return _spooled(database.sql(sql).to_arrow_reader(_BATCH_ROWS))
            except (duckdb.OutOfMemoryException, duckdb.IOException, OSError) as error:
                cause = str(error).partition("\n")[0]
                if "memory" not in cause.lower():
                    break
    raise OSError(f"cannot sort the table in {tempfile.gettempdir()}: {cause}")


def _spooled(reader: Any) -> Spool:
    spool = Spool()
    for batch in itertools.chain([reader.schema.empty_table()], reader):
        spool.add(batch)
    return spool
