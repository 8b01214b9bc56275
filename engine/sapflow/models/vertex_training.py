"""Training on a request of vertices: the built-in trees, and what a vertex hook is given and gives back."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from sapflow.compiled import Array
from sapflow.events.training import VertexBatch
from sapflow.events.values import text_of
from sapflow.features.columns import Column, places_among
from sapflow.features.sampling import balanced, thinned
from sapflow.models import validation
from sapflow.models.binning import MOST_BINS, Binning, binning
from sapflow.models.boosting import Recipe, boost
from sapflow.models.requests import Request
from sapflow.models.trees import Model

Map = Callable[..., Iterator[Any]]
"""As `map`, which may take the classes on several threads."""
_MOST_EXAMPLES, _SCREENED, _TESTED, _BINNED = 48_000, 12_000, 4000, 4000  # examples
_MOST_READ = 64  # columns
_SCREENING = 3  # runs at most, from one quick run on all columns to the next
_REMEMBERED = 0.7  # of a column's gain, from one run to the next
_LEAST_OF_A_CLASS = 5
_FEW_EXAMPLES = 2000
_UNLIKELY = 3.0  # less the log of a chance
_SMALL = Recipe(trees=0, depth=0, bins=32, rate=0.12, sample=_MOST_EXAMPLES, ridge=3.0, share=0.5)
_LARGE = _SMALL._replace(bins=MOST_BINS, rate=0.08, ridge=10.0, share=0.35, easy=0.2)
_SCREEN = {"trees": 30, "depth": 4, "rate": 0.2, "share": 0.3}


class _Sample(NamedTuple):
    """Places among the request's inputs, and how many labels each stands for."""

    places: Array
    labels: Array
    weights: Array
    asked: Array

    def thinned(self, most: int) -> "_Sample":
        """The commonest classes give way first."""
        sizes = np.bincount(self.labels, minlength=1)
        each = int(sizes.max())
        while np.minimum(sizes, each).sum() > most:
            each = each * 9 // 10
        strides = np.maximum(1, -(-sizes // max(1, each)))
        sample = self.of(thinned(self.labels, strides))
        return sample._replace(weights=sample.weights * strides[sample.labels])

    def of(self, chosen: Array) -> "_Sample":
        return _Sample(*(part[chosen] for part in self))


def fit_vertex_trees(request: Request, each: Map = map) -> Model | None:
    """Trees for each class against the rest, or for the rarer of two. None if every class is too rare.

    Of many columns, they read only those that gain most in a quick run on fewer examples. The first columns
    are the blend's own answer, which helps them on a table and not on a graph.
    """
    places = request.get("places", np.arange(len(request["labels"])))
    whole = _Sample(places, request["labels"], request["stands_for"].astype(np.float64), request["asked"])
    whole = whole.of(~_in_unfinished_file(request))
    classes, opposite = _classes(whole.labels, request["selected_classes"])
    if not len(classes):
        return None
    rows, keys, sample = request["inputs"], request["input_names"], whole.thinned(_MOST_EXAMPLES)
    recipe = _SMALL if len(sample.places) < _FEW_EXAMPLES or request["on_trial"] else _LARGE
    gains, evidence = _hindsight(request, whole)
    recipe = recipe._replace(**_size(request, recipe, evidence)._asdict())
    is_categorical = np.array([Column.of(key).is_categorical for key in keys])
    # Every class has a like say in the quantiles, so the bins are fine where a rare class lies.
    read = binning(
        rows[sample.places[balanced(sample.labels, _BINNED)]],
        is_categorical,
        recipe.bins,
    )
    is_blends = read.reads < len(request["selected_classes"])
    if not (request["reads_blend"] or is_blends.all()):
        read = read.of(~is_blends)
    if len(read.reads) > _MOST_READ and _is_screened(request, len(classes)):
        few = whole.thinned(_SCREENED)
        few = few._replace(weights=few.weights * sample.weights.mean() / few.weights.mean())
        gains[read.reads] += _grow(rows, few, read, classes, recipe._replace(**_SCREEN), each)["gains"]  # type: ignore[arg-type]
    if len(read.reads) > _MOST_READ:
        read = read.of(np.sort(np.argsort(-gains[read.reads], kind="stable")[:_MOST_READ]))
    model = _grow(rows, sample, read, classes, recipe, each)
    gains[read.reads] += model["gains"]
    return {
        **model,
        **read._asdict(),
        "names": list(keys),
        "gains": gains,
        "evidence": evidence,
        "asked": int(whole.asked.max()),
        "classes": classes,
        "owners": np.repeat(classes, recipe.trees),
        "opposite": opposite,
    }


def _is_screened(request: Request, classes: int) -> bool:
    """Each class has its own run, so with several the columns sometimes go by their remembered gains."""
    if not (previous := request["previous"]) or previous["names"] != request["input_names"]:
        return True
    return request["number"] % min(classes, _SCREENING) == 0


def _classes(labels: Array, selected: list[int]) -> tuple[Array, int]:
    """Those that get trees, and the other of two, or -1."""
    sizes = np.bincount(labels)
    enough = np.minimum(sizes, len(labels) - sizes) >= _LEAST_OF_A_CLASS
    classes = np.intersect1d(np.flatnonzero(enough), selected)
    if not len(classes) == np.count_nonzero(sizes) == 2:
        return classes, -1
    rarer, opposite = classes[np.argsort(sizes[classes], kind="stable")].tolist()
    return np.array([rarer]), opposite


def _grow(rows: Array, sample: _Sample, read: Binning, classes: Array, recipe: Recipe, each: Map) -> Model:
    """Its `gains` sum to 1, or to 0."""
    bins, totals = read.bins(rows, sample.places), np.bincount(sample.labels, sample.weights)[classes]
    bases = np.log(totals / (sample.weights.sum() - totals))

    def against_the_rest(label: int, base: float) -> Model:
        return boost(bins, read, sample.labels == label, sample.weights, np.full(len(bins), base), recipe)

    models = list((each if len(classes) > 1 else map)(against_the_rest, classes, bases))
    gains = np.sum([model.pop("gains") for model in models], axis=0)
    trees = {field: np.concatenate([model[field] for model in models]) for field in models[0]}
    return trees | {"bases": bases, "gains": gains / max(gains.sum(), 1e-9)}


def _size(request: Request, recipe: Recipe, evidence: Array) -> validation.Size:
    """With few examples, and on trial after a rest, the trees are few and small."""
    if recipe == _SMALL:
        return validation.SMALLEST
    previous = request["previous"]
    if not previous or previous["edges"].shape[1] < recipe.bins:
        return validation.USUAL
    return validation.next_size(previous, evidence)


def _hindsight(request: Request, whole: _Sample) -> tuple[Array, Array]:
    """What is remembered of each column's gains, and the evidence from the examples that have come since."""
    gains = np.zeros(len(request["input_names"]))
    if not (previous := request["previous"]):
        return gains, np.zeros((2, 3))
    places = places_among(previous["names"], request["input_names"])
    gains[places[places >= 0]] = _REMEMBERED * previous["gains"][places >= 0]
    later = whole.of(whole.asked > previous["asked"]).thinned(_TESTED)
    return gains, validation.evidence_of(previous, places, request["inputs"], *later[:3])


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
