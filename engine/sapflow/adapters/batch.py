"""The batch case: a fixed graph, a table of features, and all the labels at once."""

import itertools
import math
import random
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sapflow.adapters.graphs import is_missing
from sapflow.answers import Prediction
from sapflow.events import Describe, Predict, Update
from sapflow.values import Label, Name, text_of

_LEAST_TRIALS = 5
_LEAST_LABELS_TO_DIFFUSE = 50
_MOST_DIFFUSED_CELLS = 20_000_000  # (vertices + links) × classes
_MOST_EXAMPLE_CELLS = 400_000  # examples × classes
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


class Labelling(NamedTuple):
    """`estimate` is None where there are too few labels. `diffused` says whether the second stage ran."""

    answers: list[Prediction]
    estimate: ErrorEstimate | None
    diffused: bool


def label_vertices(
    engine: Any, labels: Mapping[Name, Label], vertices: Sequence[Name], links: Any = None
) -> Labelling:
    """Teach `labels` to an engine that has none, and answer for those of `vertices` that lack one.

    The labels come in `Engine.load_labels`' random order, and each is predicted before it is learned.
    The last third of those predictions give the estimate, which leans high since they had fewer labels.
    `links` is (sources, targets, weights) as positions in `vertices`, and allows a second stage.
    """
    order = sorted(labels, key=text_of)
    random.Random(engine.options.seed).shuffle(order)
    truths = [text_of(labels[vertex]) for vertex in order]
    classes, held_out = len(set(truths)), len(order) // 3
    diffused = links is not None and _suits_diffusion(len(order), classes, len(vertices) + len(links[0]))
    asked = min(len(order) * 4 // 5, _MOST_EXAMPLE_CELLS // classes) if diffused else held_out
    trials = engine.apply(_lessons(order, labels, asked))
    answers = engine.apply(Predict(vertex=v, record=False) for v in vertices if v not in labels)
    held_out = min(held_out, asked * 2 // 5) if diffused else held_out
    if diffused:
        _diffuse(vertices, links, dict(zip(order, truths, strict=True)), trials, held_out, answers)
    return Labelling(answers, _estimate(trials[len(trials) - held_out :], truths), diffused)


def _suits_diffusion(labels: int, classes: int, size: int) -> bool:
    return labels >= _LEAST_LABELS_TO_DIFFUSE and classes > 1 and size * classes <= _MOST_DIFFUSED_CELLS


def _lessons(order: list[Name], labels: Mapping[Name, Label], asked: int) -> Iterator[Any]:
    for position, vertex in enumerate(order):
        if position >= len(order) - asked:
            yield Predict(vertex=vertex)
        yield Update(vertex=vertex, label=labels[vertex])


def _diffuse(
    vertices: Sequence[Name],
    links: Any,
    truths: dict[Name, str],
    trials: list[Prediction],
    held_out: int,
    answers: list[Prediction],
) -> None:
    """Revise the answers; and the held-out trials, with weights that were fitted without them."""
    from scipy import sparse
    from scipy.special import softmax

    from sapflow.adapters.diffusion import Diffusion, fit_weights

    sources, targets, weights = links
    position: dict[Any, int] = {vertex: i for i, vertex in enumerate(vertices)}
    column = {text: i for i, text in enumerate(sorted(set(truths.values())))}
    strengths = np.ones(len(sources)) if weights is None else weights
    half = sparse.csr_array((strengths, (sources, targets)), shape=(len(vertices), len(vertices)))
    labelled = np.array([position[vertex] for vertex in truths])
    classes = np.array([column[text] for text in truths.values()])
    model = Diffusion(half + half.T, labelled, classes, len(column))
    examples, right = model.examples(_shares(trials, column)), classes[-len(trials) :]

    def revise(these: list[Prediction], rows: np.ndarray, shares: np.ndarray, known: int) -> None:
        shares[model.isolated[rows]] = model.isolated_prior(known)
        for answer, row, alone in zip(these, shares.round(9).tolist(), model.isolated[rows], strict=True):
            if alone or answer.basis == "evidence":
                _set_shares(answer, {label: row[column[text_of(label)]] for label in answer.probabilities})

    shares = softmax(examples[-held_out:] @ fit_weights(examples[:-held_out], right[:-held_out]), axis=1)
    revise(trials[-held_out:], labelled[-held_out:], shares, len(labelled) - held_out)
    rows = np.array([position[answer.vertex] for answer in answers], np.int64)
    shares = model.probabilities(fit_weights(examples, right), rows, _shares(answers, column))
    revise(answers, rows, shares, len(labelled))


def _shares(answers: list[Prediction], column: dict[str, int]) -> np.ndarray:
    shares = np.zeros((len(answers), len(column)))
    for row, answer in zip(shares, answers, strict=True):
        for label, share in answer.probabilities.items():
            row[column[text_of(label)]] = share
    return shares


def _set_shares(answer: Prediction, shares: dict[Label, float]) -> None:
    """Among equal shares, the engine's label stands."""
    answer.label = max(shares, key=lambda label: (shares[label], label == answer.label))
    answer.probabilities = shares


def _estimate(trials: list[Prediction], truths: list[str]) -> ErrorEstimate | None:
    count = len(trials)
    if count < _LEAST_TRIALS:
        return None
    earlier, right = truths[:-count], truths[-count:]
    mistakes = sum(a.label is None or text_of(a.label) != text for a, text in zip(trials, right, strict=True))
    majority_error = 1 - right.count(Counter(earlier).most_common(1)[0][0]) / count
    return ErrorEstimate(mistakes / count, *_wilson(mistakes, count), count, mistakes, majority_error)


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
