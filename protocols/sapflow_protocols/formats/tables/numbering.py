"""Number the different values of some columns by first appearance."""

import itertools
import os
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

MANY_CELLS = 200_000
"""Up to here the numbering is done sooner than compiled code is loaded."""

_THREADS = min(os.cpu_count() or 1, 4)


def in_parallel(work: Callable[[Any], Any], jobs: Iterable[Any]) -> Iterator[Any]:
    """For work that is done without Python's lock. It runs only a few jobs ahead of its reader."""
    if isinstance(jobs, list) and len(jobs) < 2:
        yield from map(work, jobs)
        return
    with ThreadPoolExecutor(_THREADS) as threads:
        begun = deque[Future[Any]]()
        for job in jobs:
            begun.append(threads.submit(work, job))
            if len(begun) > 2 * _THREADS:
                yield begun.popleft().result()
        yield from (each.result() for each in begun)


def number_rows(columns: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The different values, reading row by row, and a (rows, columns) array of positions among them."""
    rows = len(columns[0])
    if rows * len(columns) > MANY_CELLS and all(c.dtype.kind == "i" for c in columns):
        from sapflow_protocols.formats.tables.interning import number_small_integers

        limit = max(int(column.max()) for column in columns) + 1
        if limit <= min(8 * rows, 2**31) and min(column.min() for column in columns) >= 0:
            return number_small_integers(columns, limit)
        import pandas as pd

        codes, distinct = pd.factorize(np.column_stack(columns).ravel())
        return distinct, codes.reshape(rows, -1)
    values, seen = np.column_stack(columns).ravel(), defaultdict[Any, int](itertools.count().__next__)
    codes = np.fromiter(map(seen.__getitem__, values.tolist()), np.int64, len(values))
    return np.fromiter(seen, values.dtype, len(seen)), codes.reshape(-1, len(columns))


def factorize(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The different values of one column, and each value's position among them."""
    distinct, codes = number_rows([values])
    return distinct, codes[:, 0]
