"""Which columns of a table of features hold the class, and so must be left out."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from sapflow.events.values import is_missing
from sapflow.tables.cells import MISSING, is_number, text_in

_TITLES = ("label", "class")
_LEAST_ORDERS = 1000  # of the labels, only one of which a column would match by chance


def is_class_title(title: object, class_title: object = None) -> bool:
    """`class_title` is that of the labels' own column, if they came in one."""
    return str(title).lower() in _TITLES or (
        class_title is not None and str(title).lower() == str(class_title).lower()
    )


def class_columns(
    columns: Mapping[str, Any],
    vertices: Sequence[Any],
    labels: Iterable[tuple[Any, Any]],
    class_title: object = None,
) -> list[str]:
    """The titles of those that are titled as the class is, or that repeat the labels.

    A column has a cell for each of the `vertices`, or is a dict of some by their positions. `labels` are
    pairs of a vertex and its label.
    """
    known = {text_in(vertex): text_in(label) for vertex, label in labels if not is_missing(label)}
    by_row = {row: known[text] for row, text in enumerate(map(text_in, vertices)) if text in known}

    def with_labels(cells: Any) -> Iterator[tuple[str, str]]:
        rows = filter(by_row.__contains__, cells) if isinstance(cells, dict) else by_row
        return ((text_in(cells[row]), by_row[row]) for row in rows)

    return [
        title
        for title, cells in columns.items()
        if is_class_title(title, class_title) or _repeats(with_labels(cells), class_title is None)
    ]


def _repeats(cells_and_labels: Iterable[tuple[str, str]], may_be_encoded: bool) -> bool:
    """Whether the cells are the labels, or the labels are numbers or booleans that encode the cells."""
    label_of, cell_of, counts = dict[str, str](), dict[str, str](), Counter[str]()
    for cell, label in cells_and_labels:
        if cell not in MISSING:
            if label_of.setdefault(cell, label) != label or cell_of.setdefault(label, cell) != cell:
                return False
            counts[label] += 1
    is_equal = all(cell == label for cell, label in label_of.items())
    if not all(is_number(label) or label in ("true", "false") for label in counts):
        return is_equal
    # A vertex with a class of its own shows nothing, since any column of measurements matches it.
    shared = [count for count in counts.values() if count > 1]
    orders = math.lgamma(sum(shared) + 1) - sum(math.lgamma(count + 1) for count in shared)
    return (is_equal or may_be_encoded) and orders >= math.log(_LEAST_ORDERS)
