"""Data frames of pandas, polars and Arrow as typed columns."""

import logging
from collections.abc import Hashable
from typing import Any, Protocol

import numpy as np

from sapflow.events.errors import brief
from sapflow.tables.columns import Columns, Taken

log = logging.getLogger("sapflow.tables")


class DataFrame(Protocol):
    @property
    def columns(self) -> Any: ...


def is_frame(value: Any) -> bool:
    """A Series is none, though it speaks Arrow's protocol too."""
    if hasattr(value, "collect_schema") or hasattr(value, "columns"):  # a lazy frame warns about `columns`
        return True
    return hasattr(value, "__arrow_c_stream__") and hasattr(getattr(value, "schema", None), "names")


def values_of(column: Any) -> Any:
    """An Arrow array as an array of NumPy's, and a reader as a table. Anything else stays as it is."""
    if hasattr(column, "read_all"):  # which can be read only once
        return column.read_all()
    return _from_arrow(column) if hasattr(column, "to_pylist") and not is_frame(column) else column


class Frame(Columns):
    """`what` names the frame in messages. `index` is pandas' index, if it has one level."""

    def __init__(self, frame: Any, what: str) -> None:
        self.what, self.index = what, None
        if hasattr(frame, "iloc"):
            self.keys: list[Hashable] = list(frame.columns)
            self.columns = [_from_pandas(column) for _, column in frame.items()]
            self.index, self._rows = frame.index if frame.index.nlevels == 1 else None, len(frame)
            numeric = [kind.kind in "iuf" for kind in frame.dtypes]
        elif hasattr(frame, "__arrow_c_stream__") or hasattr(frame, "collect_schema"):
            import pyarrow as pa

            table = pa.table(frame.collect() if hasattr(frame, "collect") else frame)
            self.keys, self._rows = table.column_names, len(table)
            self.columns = list(map(_from_arrow, table.columns))
            tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal
            numeric = [any(test(kind) for test in tests) for kind in table.schema.types]
        else:
            self.keys = list(frame.columns)
            self.columns = [np.asarray(frame[key]) for key in self.keys]
            self._rows = len(self.columns[0]) if self.columns else 0
            numeric = [cells.dtype.kind in "iuf" for cells in self.columns]
        self.numeric = set(np.flatnonzero(numeric).tolist())
        untitled = self.keys == list(range(len(self.keys)))
        self.titles = None if untitled else list(map(str, self.keys))

    def __len__(self) -> int:
        return self._rows

    def note(self, text: str) -> None:
        log.info("the frame of %s: %s", self.what, text)

    def error(self, cause: str) -> Exception:
        return ValueError(f"the frame of {self.what}: {cause}")

    def option(self, role: str) -> str:
        return f"{role}=" if self.what == "edges" else f"the title {role!r}"

    def position(self, key: Hashable | None) -> int | None:
        if key is not None and key not in self.keys:
            raise ValueError(f"the frame has no column {brief(key)}; it has {brief(self.keys)}")
        return None if key is None else self.keys.index(key)

    def require_two_ends(self, taken: Taken = ()) -> None:
        if len(self.others(taken)) < 2:
            raise ValueError(f"a frame of edges needs two columns of vertices, not {brief(self.keys)}")

    def vertices(self, column: int | None) -> list[Any]:
        """Each row's vertex: from this column, or else from pandas' index or the rows' order."""
        if column is not None:
            return self.columns[column].tolist()
        return list(range(len(self))) if self.index is None else self.index.tolist()

    def has_own_index(self) -> bool:
        """Whether the index is more than pandas' numbering of the rows, perhaps filtered."""
        return self.index is not None and (self.index.name is not None or self.index.dtype.kind not in "iu")


def _from_pandas(column: Any) -> np.ndarray:
    if column.dtype.kind in "iub" and column.hasnans:  # as floats, long integers would lose digits
        return column.to_numpy(object, na_value=None)
    if column.dtype.name == "category":
        return column.to_numpy(object)
    return np.asarray(column)


def _from_arrow(cells: Any) -> np.ndarray:
    import pyarrow as pa

    kind = cells.type
    whole = pa.types.is_integer(kind) and not cells.null_count
    if whole or pa.types.is_floating(kind) or pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return cells.to_numpy(zero_copy_only=False)
    return np.fromiter(cells.to_pylist(), object, len(cells))
