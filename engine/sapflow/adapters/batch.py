"""The batch case: a fixed graph, a table of features, and all the labels at once."""

import itertools
import math
import random
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sapflow.adapters.graphs import is_missing
from sapflow.events import Describe, Predict, Update
from sapflow.values import Label, Name, text_of

_LEAST_TRIALS = 5
_Z_95 = 1.959964


class ErrorEstimate(NamedTuple):
    """The error on `trials` labels, each predicted before it was learned, with Wilson's 95% interval.

    `majority_error` is that of always answering the class that was commonest before those trials.
    """

    error: float
    low: float
    high: float
    trials: int
    mistakes: int
    majority_error: float


def learn_and_estimate(engine: Any, labels: Mapping[Name, Label]) -> ErrorEstimate | None:
    """Learn the labels in `Engine.load_labels`' random order, predicting each of the last third first.

    No label informs its own prediction, and each prediction has fewer labels than the final answers do,
    so the estimate leans high. It is None where there are too few labels to tell anything.
    """
    order = sorted(labels, key=text_of)
    random.Random(engine.options.seed).shuffle(order)
    start = len(order) - len(order) // 3
    if len(order) - start < _LEAST_TRIALS:
        start = len(order)

    def events() -> Iterator[Any]:
        for position, vertex in enumerate(order):
            if position >= start:
                yield Predict(vertex=vertex)
            yield Update(vertex=vertex, label=labels[vertex])

    answers = engine.apply(events())
    if not answers:
        return None
    truths = [text_of(labels[vertex]) for vertex in order]
    mistakes = sum(text_of(a.label) != truth for a, truth in zip(answers, truths[start:], strict=True))
    commonest, trials = Counter(truths[:start]).most_common(1)[0][0], len(answers)
    majority_error = 1 - truths[start:].count(commonest) / trials
    return ErrorEstimate(mistakes / trials, *_wilson(mistakes, trials), trials, mistakes, majority_error)


def _wilson(mistakes: int, trials: int) -> tuple[float, float]:
    centre = (mistakes + _Z_95**2 / 2) / (trials + _Z_95**2)
    radius = _Z_95 * math.sqrt(mistakes * (trials - mistakes) / trials + _Z_95**2 / 4) / (trials + _Z_95**2)
    return max(centre - radius, 0.0), min(centre + radius, 1.0)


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
