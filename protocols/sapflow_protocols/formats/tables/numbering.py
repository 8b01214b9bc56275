"""Number the different values of some columns by first appearance."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

_BLOCK = 1 << 15
_MANY = 1_000_000


def blocks(count: int) -> Iterator[slice]:
    """Work done a block at a time stays in the cache, and its temporaries need no fresh memory."""
    return (slice(start, min(start + _BLOCK, count)) for start in range(0, count, _BLOCK))


def number_rows(columns: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The different values, reading row by row, and a (rows, columns) array of positions among them."""
    rows = len(columns[0])
    if rows and all(column.dtype.kind == "i" and column.min() >= 0 for column in columns):
        limit = max(int(column.max()) for column in columns) + 1
        if limit <= min(8 * rows, 2**31):
            return _number_small_integers(columns, limit)
    values = np.column_stack(columns).ravel()
    if len(values) > _MANY:
        import pandas as pd

        codes, distinct = pd.factorize(values)
    else:
        seen: dict[Any, int] = {}
        codes = np.array([seen.setdefault(value, len(seen)) for value in values.tolist()], np.int64)
        distinct = np.fromiter(seen, values.dtype, len(seen))
    return distinct, codes.reshape(rows, len(columns))


def factorize(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The different values of one column, and each value's position among them."""
    distinct, codes = number_rows([values])
    return distinct, codes[:, 0]


def _number_small_integers(columns: Sequence[np.ndarray], limit: int) -> tuple[np.ndarray, np.ndarray]:
    """Small integers index a table directly, which is several times quicker than hashing them."""
    table = np.full(limit, -1, np.int32)
    codes = np.empty((len(columns[0]), len(columns)), np.int64, order="F")
    distinct, count = [], 0
    for block in blocks(len(codes)):
        values = np.column_stack([column[block] for column in columns]).ravel()
        found = table.take(values)
        unseen = np.flatnonzero(found < 0)
        if len(unseen):
            new, marks = values[unseen], (unseen - len(values) - 1).astype(np.int32)
            np.minimum.at(table, new, marks)
            distinct.append(new[table[new] == marks])
            table[distinct[-1]] = np.arange(count, count + len(distinct[-1]))
            count += len(distinct[-1])
            found[unseen] = table[new]
        codes[block] = found.reshape(-1, len(columns))
    return np.concatenate(distinct), codes
