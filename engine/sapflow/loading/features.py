"""Tables of features."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sapflow.events import Describe
from sapflow.loading.graphs import is_missing


def feature_rows(
    numbers: Any, titles: Sequence[str] = (), categories: Mapping[str, Sequence[Any]] | None = None
) -> Iterator[dict[str, Any]]:
    """Each row of a dense or sparse matrix as the features of a `describe`, without the missing ones."""
    for row, (columns, values) in enumerate(_present(numbers)):
        features = dict(zip((titles[c] if titles else str(c) for c in columns), values, strict=True))
        for title, column in (categories or {}).items():
            if not is_missing(column[row]):
                features[title] = column[row]
        yield features


def _present(numbers: Any) -> Iterator[tuple[list[int], list[float]]]:
    if hasattr(numbers, "tocsr"):
        matrix = numbers.tocsr()
        for start, stop in itertools.pairwise(matrix.indptr.tolist()):
            yield matrix.indices[start:stop].tolist(), matrix.data[start:stop].tolist()
        return
    dense = np.asarray(numbers, float)
    if dense.ndim != 2:
        raise ValueError(f"features must have a row for each vertex, not shape {dense.shape}")
    # A column of mostly zeros, such as a word count, is sparse data written out in full.
    is_sparse = (dense == 0).mean(axis=0) > 0.5 if len(dense) else False
    for row in dense:
        columns = np.flatnonzero(~np.isnan(row) & ~(is_sparse & (row == 0)))
        yield columns.tolist(), row[columns].tolist()


def describe_all(engine: Any, vertices: Iterable[Any], rows: Iterable[dict[str, Any]]) -> None:
    engine.apply(Describe(vertex=vertex, features=row) for vertex, row in zip(vertices, rows, strict=True))
