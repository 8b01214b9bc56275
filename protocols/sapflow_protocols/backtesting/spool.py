"""Columns that wait on disk, so that memory need not grow with a table's length."""

from collections.abc import Iterator, Mapping
from typing import IO, Any

import numpy as np
import pyarrow as pa

from sapflow.compiled import Array

Part = dict[str, Array]
"""Some rows, by column."""
_PART_ROWS = 4096


def selected(part: Part, rows: Array | slice) -> Part:
    return {key: cells[rows] for key, cells in part.items()}


def joined(parts: list[Part]) -> Part:
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


class Spool:
    """All parts are added, and then read any number of times. `file` is a temporary one."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._rows = file, 0
        self._writer: Any = None

    def __len__(self) -> int:
        return self._rows

    def add(self, part: Mapping[str, Array]) -> None:
        """An array of objects holds text, or None."""
        columns = {
            key: pa.array(c, pa.large_string() if c.dtype == object else None) for key, c in part.items()
        }
        self._write(pa.table(columns))

    def __iter__(self) -> Iterator[Part]:
        reader = self._reader()
        for batch in map(reader.get_batch, range(reader.num_record_batches)):
            yield {key: batch[key].to_numpy(zero_copy_only=False) for key in batch.schema.names}

    def sort(self, key: str) -> None:
        """Stably, and in memory."""
        table = self._reader().read_all().sort_by(key)
        self._file.seek(0)
        self._file.truncate()
        self._rows = 0
        self._write(table)

    def _write(self, table: Any) -> None:
        self._writer = self._writer or pa.ipc.new_file(self._file, table.schema)
        self._writer.write_table(table, _PART_ROWS)
        self._rows += len(table)

    def _reader(self) -> Any:
        if self._writer:
            self._writer.close()
            self._writer = None
        return pa.ipc.open_file(self._file, options=pa.ipc.IpcReadOptions(use_threads=False))
