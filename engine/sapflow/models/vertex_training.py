"""Training on a request of vertices: the built-in trees, and what a vertex hook is given and gives back."""

from typing import Any, NamedTuple

import numpy as np

from sapflow.compiled import Array
from sapflow.events.training import VertexBatch
from sapflow.events.values import text_of
from sapflow.features import FAMILIES
from sapflow.features.sampling import balanced, thinned
from sapflow.models.boosting import Recipe, binned, boost
from sapflow.models.requests import Request

_MOST_EXAMPLES = 24_000
_LEAST_OF_A_CLASS = 5
_FEW_EXAMPLES = 2000
_UNLIKELY = 3.0  # less the log of a chance
_SMALL = Recipe(trees=40, depth=3, bins=32, rate=0.12, sample=_MOST_EXAMPLES, ridge=3.0, half=True)
_LARGE = Recipe(trees=100, depth=4, bins=64, rate=0.08, sample=_MOST_EXAMPLES, ridge=5.0, half=True, easy=0.2)


def fit_vertex_trees(request: Request) -> dict[str, Any] | None:
    """Trees for each class against the rest, or for the rarer of two. None if every class is too rare.

    After a rest they are `on_trial`, and few and small until they earn something. They do not read
    the blend's own answer, which adds nothing to them.
    """
    whole = np.flatnonzero(~_in_unfinished_file(request))
    keys, labels = request["input_names"], request["labels"][whole]
    sizes = np.bincount(labels)
    enough = np.minimum(sizes, len(labels) - sizes) >= _LEAST_OF_A_CLASS
    classes, opposite = np.intersect1d(np.flatnonzero(enough), request["selected_classes"]), -1
    if len(classes) == np.count_nonzero(sizes) == 2:
        rarer, opposite = classes[np.argsort(sizes[classes], kind="stable")].tolist()
        classes = np.array([rarer])
    if not len(classes):
        return None
    strides = _strides(sizes)
    kept = whole[thinned(labels, strides)]
    labels = request["labels"][kept]
    weights = request["stands_for"][kept] * strides[labels].astype(np.float64)
    read = [place for place, key in enumerate(keys) if key.partition("/")[0] in FAMILIES]
    recipe = _SMALL if len(kept) < _FEW_EXAMPLES or request["on_trial"] else _LARGE
    rows = request["inputs"][kept].take(read, axis=1)
    varying, edges = _bin_edges(rows, labels, recipe.bins)
    bins = binned(rows, varying, edges)
    totals = np.bincount(labels, weights)[classes]
    bases = np.log(totals / (weights.sum() - totals))
    models = [
        boost(bins, varying, edges, labels == label, weights, np.full(len(kept), base), recipe)
        for label, base in zip(classes, bases, strict=True)
    ]
    return {
        **{field: np.concatenate([model[field] for model in models]) for field in models[0]},
        "names": [keys[place] for place in read],
        "classes": classes,
        "bases": bases,
        "owners": np.repeat(classes, recipe.trees),
        "opposite": opposite,
    }


def _in_unfinished_file(request: Request) -> Array:
    """Which examples were asked about since the earliest of a last, unlikely run of one class.

    A run of the trainer may fall inside a file that is sorted by class. The period that the file covers
    then lacks its other classes, and the trees would learn that times have changed.
    """
    labels, asked = request["labels"], request["asked"]
    alike = labels == labels[-1]
    length = int(np.argmin(alike[::-1]))
    if -length * np.log(np.average(alike, weights=request["stands_for"])) < _UNLIKELY:
        return np.zeros(len(labels), bool)
    return (asked >= asked[-length:].min()) & (np.arange(len(labels)) >= len(labels) // 2)


def _strides(sizes: Array) -> Array:
    """By class, one in how many examples is trained on. The commonest classes give way first."""
    most = int(sizes.max())
    while np.minimum(sizes, most).sum() > _MOST_EXAMPLES:
        most = most * 9 // 10
    return np.maximum(1, -(-sizes // most))


def _bin_edges(rows: Array, labels: Array, bins: int) -> tuple[Array, Array]:
    """The inputs that vary, and their bins' upper edges. NaN falls in the first bin, by itself.

    Every class has a like say in the quantiles, so the bins are fine where a rare class lies.
    """
    sample = rows[balanced(labels, 4000)]
    columns = np.sort(np.where(np.isnan(sample), -np.inf, sample).T, axis=1)
    varying = np.union1d(np.flatnonzero(columns[:, 0] < columns[:, -1]), [0])
    edges = np.full((len(varying), bins), np.inf, np.float32)
    for uppers, column in zip(edges, columns[varying], strict=True):
        chosen = _distinct(column)
        if len(chosen) >= bins:
            inner = column[column.searchsorted(chosen[1]) :]
            quantiles = inner[np.arange(1, bins - 1) * len(inner) // (bins - 1)]
            chosen = _distinct(np.concatenate([chosen[:1], quantiles]))
        uppers[: len(chosen)] = chosen
    return varying, edges


def _distinct(ordered: Array) -> Array:
    """As `np.unique`, which would sort them again."""
    return ordered[np.concatenate([[True], ordered[1:] != ordered[:-1]])]


def weigh(request: Request) -> tuple[Array, dict[str, Any]]:
    """Weights that sum to 1, and how well they were solved for.

    Rows between two entities are networked examples, and share their part by the FPTAS weights.
    """
    from sapflow.models.weights import solve_weights

    ends, weights, found = request["hashes"][:, 1:], request["stands_for"].astype(np.float64), {}
    if (between := ends.all(axis=1)).any():
        numbers = np.unique(ends[between], return_inverse=True)[1].reshape(-1, 2)
        solved = solve_weights(numbers[:, 0], numbers[:, 1])
        weights[between] *= solved.weights * between.sum()
        found = {"objective": float(solved.objective), "gap": float(solved.gap)}
        found["converged"] = bool(solved.converged)
    weights /= weights.sum()
    return weights, found | {"effective_size": float(1 / np.square(weights).sum())}


def thaw_vertices(request: Request, weights: Array) -> VertexBatch:
    classes = request["classes"]
    present = {type(classes[label]) for label in np.unique(request["labels"]).tolist()}
    labels = np.array(classes, object)[request["labels"]]
    labels = np.array(labels.tolist() if len(present) == 1 else [text_of(label) for label in labels])
    features = request["inputs"].astype(np.float64)
    names, titles, stands_for = [*request["names"]], [*request["titles"]], request["stands_for"]
    return VertexBatch(
        request["number"], names, features, titles, labels, weights, stands_for / stands_for.mean()
    )


class HookModel(NamedTuple):
    """A user's model, the texts of the engine's classes by number, and the sorted labels of its batch."""

    model: Any
    classes: list[str]
    seen: list[Any]
