"""A table of features: one row for each vertex or point."""

import io
import zipfile
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from sapflow.events.errors import brief
from sapflow.events.values import MAX_FEATURE_SIZE, Name
from sapflow.tables.cells import MISSING, PLACEHOLDERS, is_quantity, mostly
from sapflow.tables.class_columns import class_columns, is_class_title
from sapflow.tables.roles import described_vertex_column
from sapflow_protocols.formats.inputs.labels import row_names
from sapflow_protocols.formats.opening import ZIP
from sapflow_protocols.formats.reading import Reading, Report, counted
from sapflow_protocols.formats.tables.names import to_name
from sapflow_protocols.formats.tables.numbers import read_numbers
from sapflow_protocols.formats.tables.table import Table


class Features(NamedTuple):
    """`numbers` has a row for each name and NaN where a cell is missing; from a .npz it is sparse.

    `categories` holds the columns of text, with None for a missing cell. Unless `named`, the file has
    no column of vertices and `names` are the rows' numbers from 0.
    """

    names: list[Name]
    named: bool
    numbers: Any
    titles: list[str]
    categories: dict[str, list[Name | None]]
    report: Report


def features_of(table: Table, reading: Reading, known: frozenset[Name] | None) -> Features:
    """An untitled first column names the rows if it is text or, given `known`, mostly those vertices."""
    report = table.report
    label = table.find(reading.class_column) if reading.class_column else None

    def is_vertex(cell: str) -> bool:
        return to_name(cell) in (known or ())

    vertex = table.chosen(
        reading.vertex_column, "vertex", lambda: described_vertex_column(table, label, is_vertex)
    )
    names, rows = row_names(table, vertex, reading)
    titles = table.distinct_titles()
    classes = [i for i, title in enumerate(titles) if i == label or is_class_title(title)]
    if classes:
        report.note(f"column {table.listing(classes)} is the class, and so not a feature")
    free = table.others([vertex, *classes])
    if not free:
        raise report.error("has no column of features")
    numeric = [i for i in free if not (cells := table.filled_sample(i)) or mostly(is_quantity, cells)]
    numbers = np.empty((len(table), len(numeric)))
    for position, i in enumerate(numeric):
        numbers[:, position] = read_numbers(table, i, f"column {table.title(i)}", reading, PLACEHOLDERS)
    too_large = np.any(np.abs(numbers) > MAX_FEATURE_SIZE, axis=1)
    table.reject(too_large, lambda row: f"a feature is beyond ±{MAX_FEATURE_SIZE:g}")
    table.reject_repeats(names, rows)
    table.finish()
    report.facts |= {"rows": int(table.good.sum()), "features": len(free)}
    return Features(
        [names[row] for row in rows[table.good].tolist()],
        vertex is not None,
        numbers[table.good],
        [titles[i] for i in numeric],
        {titles[i]: _categories(table, i) for i in sorted(set(free) - set(numeric))},
        report,
    )


def without_class(features: Features, labels: Iterable[tuple[Any, Any]], title: object) -> Features:
    """`labels` are pairs of a vertex and its label, and `title` is that of their column."""
    if not isinstance(features.numbers, np.ndarray):
        return features
    columns = dict(zip(features.titles, features.numbers.T, strict=True)) | features.categories
    if not (classes := class_columns(columns, features.names, labels, title)):
        return features
    features.report.note(f"column {', '.join(map(brief, classes))} is the class, and so not a feature")
    if len(classes) == len(columns):
        raise features.report.error("has no column of features")
    features.report.facts["features"] -= len(classes)
    kept = [i for i, title in enumerate(features.titles) if title not in classes]
    return features._replace(
        numbers=features.numbers[:, kept],
        titles=[features.titles[i] for i in kept],
        categories={title: cells for title, cells in features.categories.items() if title not in classes},
    )


def _categories(table: Table, column: int) -> list[Name | None]:
    texts, codes = table.distinct(column)
    values = [None if text in MISSING else to_name(text) for text in texts]
    return [values[code] for code in codes[table.good].tolist()]


def is_sparse_matrix(data: bytes) -> bool:
    return data.startswith(ZIP) and b".npy" in data[:100]


def sparse_features(data: bytes, reading: Reading, report: Report) -> Features:
    """A matrix saved by `scipy.sparse.save_npz`, which holds no pickle."""
    from scipy import sparse

    try:
        size = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist())
        if size > reading.max_megabytes << 20:
            raise ValueError(f"it unpacks to more than {reading.max_megabytes} MB (see --max-megabytes)")
        matrix = sparse.load_npz(io.BytesIO(data))
        if hasattr(matrix, "check_format"):
            matrix.check_format()
        if max(matrix.shape) > reading.max_megabytes << 14:
            raise ValueError(f"its shape is {matrix.shape} (see --max-megabytes)")
        matrix = sparse.csr_matrix(matrix, dtype=float)
    except Exception as error:  # NumPy, SciPy, zipfile and zlib each raise their own
        raise report.error(f"cannot be read as a SciPy sparse matrix: {error}") from None
    if not (np.abs(matrix.data) <= MAX_FEATURE_SIZE).all():
        raise report.error(f"holds a number that is not finite and within ±{MAX_FEATURE_SIZE:g}")
    rows, columns = matrix.shape
    report.facts |= {"format": "SciPy sparse matrix", "rows": rows, "features": columns}
    return Features(list(range(rows)), False, matrix, [], {}, report)


def require_numbers(features: Features) -> Features:
    """Points have only numbers, and all of them."""
    report = features.report
    if features.categories:
        titles = ", ".join(map(brief, list(features.categories)[:12]))
        report.note(f"{counted(len(features.categories), 'column')} of text left out: {titles}")
    if not features.numbers.shape[1]:
        raise report.error("has no column of numbers")
    if isinstance(features.numbers, np.ndarray) and np.isnan(features.numbers).any():
        row, column = np.argwhere(np.isnan(features.numbers))[0]
        raise report.error(
            f"point {brief(features.names[row])} has no value in column {features.titles[column]}"
        )
    return features
