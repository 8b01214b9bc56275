"""Tables of features."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sapflow.events import Describe
from sapflow.events.errors import EventError, brief
from sapflow.events.values import as_name, is_missing, plain, text_of
from sapflow.loading.frames import NAMES_NO_VERTEX, class_title, label_columns
from sapflow.tables import roles
from sapflow.tables.cells import text_in
from sapflow.tables.class_columns import class_columns, is_class_title
from sapflow.tables.frames import Frame, is_frame, log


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


def described(
    features: Any, vertices: Sequence[Any], labels: Sequence[tuple[Any, Any]] = (), source: Any = None
) -> dict[Any, Any]:
    """Each vertex's features, from a frame, a mapping, or a matrix with a row for each of 0, 1, 2 and so on.

    The `vertices` help to find a frame's column of names. The class is no feature: `labels` are pairs of a
    vertex and its label, and `source` is what the user gave them as.
    """
    if is_frame(features):
        frame = Frame(features, "features")
        known = set(map(text_of, vertices))
        vertex, label = label_columns(frame) if features is source else (_vertex_column(frame, known), None)
        return _from_frame(frame, vertex, _feature_columns(frame, vertex, labels, source, label))
    if isinstance(features, Mapping):
        return _without_class(features, labels, source)
    if isinstance(features, str | bytes) or not (hasattr(features, "__len__") or hasattr(features, "tocsr")):
        raise ValueError(f"features must be a frame, a mapping or a matrix, not {brief(features)}")
    return dict(enumerate(feature_rows(features)))


def _feature_columns(
    frame: Frame, vertex: int | None, labels: Sequence[tuple[Any, Any]], source: Any, label: int | None
) -> list[int]:
    """All but the vertex and the class. Numbers without titles are a matrix, which is taken as it is."""
    titles, free = frame.distinct_titles(), frame.others([vertex, label])
    columns = {titles[c]: frame.columns[c] for c in free if frame.titles or c not in frame.numeric}
    title = class_title(source) if frame.titles else None
    classes = _classes(columns, frame.vertices(vertex), labels, title)
    return [column for column in free if titles[column] not in classes]


def _without_class(rows: Mapping[Any, Any], labels: Sequence[tuple[Any, Any]], source: Any) -> dict[Any, Any]:
    good = {vertex: row for vertex, row in rows.items() if isinstance(row, Mapping)}  # `Describe` checks them
    columns = defaultdict[str, dict[int, Any]](dict)
    for number, row in enumerate(good.values()):
        for key, value in row.items():
            columns[key][number] = value
    classes = _classes(columns, list(good), labels, class_title(source))
    return dict(rows) | {v: {key: row[key] for key in row if key not in classes} for v, row in good.items()}


def _classes(
    columns: Mapping[str, Any], vertices: list[Any], labels: Sequence[tuple[Any, Any]], title: Any
) -> list[str]:
    classes = class_columns(columns, vertices, labels, title)
    for found in classes:
        if not is_class_title(found, title):
            log.warning("the features: column %s repeats the labels, and so is not a feature", brief(found))
        elif str(found) == str(title) or class_columns({"": columns[found]}, vertices, labels):
            log.info("the features: column %s is the class, and so not a feature", brief(found))
        else:
            log.warning(
                "the features: column %s is left out as the class; if it is not, rename it", brief(found)
            )
    return classes


def _from_frame(frame: Frame, vertex: int | None, columns: list[int]) -> dict[Any, Any]:
    names = frame.vertices(vertex)
    titles, numbers, categories = [], [], {}
    for column in columns:
        title, cells = text_of(plain(frame.keys[column])), frame.columns[column]
        if cells.dtype.kind in "Mm" or any(hasattr(cell, "isoformat") for cell in cells[:100].tolist()):
            frame.note(f"column {brief(title)} holds times, and so is not a feature")
        elif column in frame.numeric:
            titles.append(title)
            numbers.append(
                [np.nan if is_missing(c) else c for c in cells] if cells.dtype == object else cells
            )
        else:
            categories[title] = cells.tolist()
    matrix = np.array(numbers, float).reshape(len(titles), len(frame)).T
    for row, name in enumerate(names):
        try:
            as_name(name)
        except EventError as error:
            raise frame.error(f"row {row}: {error}") from None
    return dict(zip(names, feature_rows(matrix, titles, categories), strict=True))


def _vertex_column(frame: Frame, known: set[str]) -> int | None:
    """None if pandas' index, or else the rows' numbers, name the vertices at least as well."""
    by_rows = len(known.intersection(map(text_in, frame.vertices(None))))
    if by_rows and frame.has_own_index():
        return None
    if (column := roles.described_vertex_column(frame, None, known.__contains__)) is not None:
        matched = len(known.intersection(map(text_in, frame.vertices(column))))
        if matched > by_rows or (matched == by_rows > 0 and frame.with_role("vertex")):
            return column
    if known and len(frame) and not by_rows:
        raise frame.error(NAMES_NO_VERTEX)
    return None


def describe_all(engine: Any, vertices: Iterable[Any], rows: Iterable[dict[str, Any]]) -> None:
    engine.apply(Describe(vertex=vertex, features=row) for vertex, row in zip(vertices, rows, strict=True))
