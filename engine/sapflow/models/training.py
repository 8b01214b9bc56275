"""One retraining run. It needs no engine, so it can run in another process.

A request goes in, and an outcome comes out for `Schedule.accept`. Both are plain values, and the
outcome holds no name of a vertex or of a described feature.
"""

import operator
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sapflow.compiled import Array
from sapflow.events.training import Batch, Hook, VertexBatch
from sapflow.events.values import text_of
from sapflow.models import holdout
from sapflow.models.boosting import fit_trees
from sapflow.models.experts import ONLINE
from sapflow.models.requests import Request, thaw
from sapflow.models.vertex_training import HookModel, Map, fit_vertex_trees, thaw_vertices, weigh

Outcome = dict[str, Any]
Lend = Callable[..., Any]
"""`lend(function, *arguments)` makes every call to a user's code."""
_CHECKED_ROWS = 2000
_LONGEST_CAUSE = 300


class BuiltIn(NamedTuple):
    """The built-in learner's model, which the engine evaluates itself."""

    trees: dict[str, Any]


def built_in(batch: Batch) -> BuiltIn:
    """The built-in learner as a hook, for a hook that only wants to look at the batch."""
    return fit_to(batch, _equal(len(batch)))


def fit_to(batch: Batch, weights: Array) -> BuiltIn:
    names = batch.feature_names[: batch.feature_names.index(ONLINE) + 1]
    return BuiltIn(fit_trees(batch.features[:, : len(names)], names, batch.labels, weights))


def _equal(count: int) -> Array:
    """As measured, the FPTAS weights do not help the built-in trees, for signs or for vertices."""
    return np.full(count, 1 / count)


def train(
    request: Request, hook: Hook | None = None, lend: Lend = operator.call, each: Map = map
) -> tuple[Outcome, Any]:
    """Weigh the batch and train on it. Return the outcome, and the hook's model if it gave a usable one."""
    outcome, labels = _blank(request), request["labels"]
    if len(np.unique(labels)) < 2:
        return outcome | {"skipped": "all of its labels are the same" if len(labels) else "it is empty"}, None
    doing, of_vertices = "weighing the batch", "task" in request
    batch: Batch | VertexBatch
    try:
        if hook is not None or not of_vertices:  # the summary for signs always has the weights' figures
            weights, found = weigh(request) if of_vertices else _weigh_signs(request)
            outcome |= found
        if hook is None:
            doing = "the built-in learner"
            if not of_vertices:
                trees: Any = fit_trees(request["inputs"], request["input_names"], labels, _equal(len(labels)))
            elif (trees := fit_vertex_trees(request, each)) is None:
                return outcome | {"skipped": "no class has enough examples"}, None
            if held := request.get("held_out"):
                classes = len(request["classes"])
                outcome |= holdout.verdict(
                    held, holdout.probabilities_by(trees, request["input_names"], held["inputs"], classes)
                )
            return {**outcome, "trees": trees}, None
        batch = thaw_vertices(request, weights) if of_vertices else thaw(request, weights.copy())
        seen = np.unique(batch.labels).tolist()
        sample = batch.features[:: 1 + len(batch) // _CHECKED_ROWS].copy()  # the hook may write on its own
        doing = "the hook"
        model = lend(hook, batch)
        if model is None or (isinstance(model, BuiltIn) and not of_vertices):
            return {**outcome, "trees": model and model.trees}, None
        doing = "the hook's model"
        if of_vertices:
            model = HookModel(model, [text_of(name) for name in request["classes"]], seen)
        lend(score, model, sample)
        if held := request.get("held_out"):
            outcome |= holdout.verdict(held, lend(score, model, held["inputs"].astype(np.float64)))
    except (Exception, SystemExit) as error:
        return {**outcome, "failure": cause_of(doing, error)}, None
    columns = {"inputs": request["input_names"], "described": request.get("described_digests", [])}
    return {**outcome, "external": True, "columns": columns}, model


def _weigh_signs(request: Request) -> tuple[Array, dict[str, Any]]:
    from sapflow.models.weights import solve_weights

    solved = solve_weights(request["ends"][:, 0], request["ends"][:, 1])
    found = {key: float(getattr(solved, key)) for key in ("objective", "gap", "effective_size")}
    return solved.weights, found | {"converged": bool(solved.converged)}


def failed(request: Request, cause: str) -> Outcome:
    """The outcome of a run that a driver gave up on."""
    return {**_blank(request), "failure": cause}


def _blank(request: Request) -> Outcome:
    return {
        **{key: request[key] for key in ("task", "learned_from") if key in request},
        "number": request["number"],
        "examples": len(request["labels"]),
        "features_left_out": request["left_out"],
        "external": False,
        **dict.fromkeys(("failure", "skipped", "objective", "gap", "converged", "effective_size", "seconds")),
        **dict.fromkeys(("trees", "columns")),
    }


class UnusableError(ValueError):
    """A model broke the terms of `predict_proba`."""


def cause_of(doing: str, error: BaseException) -> str:
    if isinstance(error, UnusableError):
        return f"{doing} is unusable: {error}"
    cause = f"{doing} raised {type(error).__name__}: {error}".removesuffix(": ")
    return cause[:_LONGEST_CAUSE].encode(errors="replace").decode()


def quotes(cause: str, name: str) -> bool:
    """Whether the part of a cause that a user's error wrote has this name in it, as a whole word."""
    message = re.sub(r"\bbatch \d+", "", cause.partition(" raised ")[2].partition(": ")[2], flags=re.I)
    spellings = "|".join(map(re.escape, (name, repr(name)[1:-1])))
    return bool(re.search(rf"(?<![^\W_])(?<!\d\.)({spellings})(?![^\W_]|(?<=\d)\.\d)", message))


def score(model: Any, features: Array) -> Array:
    """Each row's probability of +1. The model's `classes_`, if it has them, say which column that is.

    For vertices a row has a probability for each of the engine's classes, or -1 if the model has none.
    """
    if not isinstance(model, HookModel):
        probabilities = _checked_probabilities(model, features, 2)
        classes = np.asarray(getattr(model, "classes_", (-1, 1))).tolist()
        return probabilities[:, 0 if classes in ([1, -1], [1, 0]) else 1]
    theirs = [text_of(name) for name in np.asarray(getattr(model.model, "classes_", model.seen)).tolist()]
    if strangers := set(theirs).difference(model.classes):
        raise UnusableError(f"{len(strangers)} of its classes_ are not labels of the batch")
    by_class = np.full((len(features), len(model.classes)), -1.0)
    by_class[:, list(map(model.classes.index, theirs))] = _checked_probabilities(
        model.model, features, len(theirs)
    )
    return by_class


def _checked_probabilities(model: Any, features: Array, classes: int) -> Array:
    if not callable(getattr(model, "predict_proba", None)):
        raise UnusableError(f"a {type(model).__name__} has no predict_proba")
    probabilities = np.asarray(model.predict_proba(features), np.float64)
    if probabilities.shape != (len(features), classes):
        raise UnusableError(
            f"predict_proba gave the shape {probabilities.shape} for {len(features)} rows, "
            f"not {classes} columns"
        )
    if not np.isfinite(probabilities).all():
        raise UnusableError("predict_proba gave NaN or infinity")
    if probabilities.min() < -1e-6 or probabilities.max() > 1 + 1e-6:
        raise UnusableError("predict_proba gave numbers outside 0 to 1")
    return probabilities.clip(0, 1)


def score_each(
    scorer: Callable[[Array], Array], features: Array, failures: dict[int, str], at: int = 0
) -> Array:
    """NaN only for the rows that a model fails on, so that answers do not depend on their company."""
    try:
        return scorer(features.copy())
    except (Exception, SystemExit) as error:
        if len(features) <= 1:
            failures[at] = cause_of("the hook's model", error)
            return np.full(len(features), np.nan)
    half = len(features) // 2
    parts = (features[:half], failures, at), (features[half:], failures, at + half)
    halves = [score_each(scorer, *part) for part in parts]
    if columns := max(each.shape[1:] for each in halves):  # a half that failed whole has none
        halves = [np.broadcast_to(each.reshape(len(each), -1), (len(each), *columns)) for each in halves]
    return np.concatenate(halves)
