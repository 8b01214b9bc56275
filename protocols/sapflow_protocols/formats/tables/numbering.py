"""Number the different values of some columns by first appearance."""

import itertools
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

MANY_CELLS = 200_000
"""Up to here a dict does the numbering sooner than compiled code is loaded."""

_BLOCK = 1 << 15
_MOST_THREADS = 4


def blocks(count: int) -> Iterator[slice]:
    """Work done a block at a time stays in the cache, and its temporaries need no fresh memory."""
    return (slice(start, min(start + _BLOCK, count)) for start in range(0, count, _BLOCK))


def in_parallel(work: Callable[..., Any], *arguments: Iterable[Any]) -> list[Any]:
    """For work that Arrow and NumPy do without Python's lock."""
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as threads:
        return list(threads.map(work, *arguments))


def number_rows(columns: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The different values, reading row by row, and a (rows, columns) array of positions among them."""
    rows = len(columns[0])
    if rows * len(columns) > MANY_CELLS and all(c.dtype.kind == "i" and c.min() >= 0 for c in columns):
        limit = max(int(column.max()) for column in columns) + 1
        if limit <= min(8 * rows, 2**31) and len(columns) <= 2:
            from sapflow_protocols.formats.tables.interning import number_small_integers

            return number_small_integers(columns, limit)
    values = np.column_stack(columns).ravel()
    if len(values) > MANY_CELLS:
        import pandas as pd

        codes, distinct = pd.factorize(values)
    else:
        seen = defaultdict[Any, int](itertools.count().__next__)
        codes = np.fromiter(map(seen.__getitem__, values.tolist()), np.int64, len(values))
        distinct = np.fromiter(seen, values.dtype, len(seen))
    return distinct, codes.reshape(rows, len(columns))


def factorize(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The different values of one column, and each value's position among them."""
    distinct, codes = number_rows([values])
    return distinct, codes[:, 0]
