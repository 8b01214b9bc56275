"""Under a schema, whether a new model is clearly worse than the one in use, by the latest labels.

One in eight of the latest examples is held out of training, until newer ones take its place. It is the same
one in every run, so the test is as fair to the model in use as to the new one. While examples are scarce,
to spare any costs the built-in trees a little accuracy. So they train on all of the first, and the test
then favours the new trees.
"""

from typing import Any

import numpy as np

from sapflow.compiled import Array
from sapflow.features.columns import places_among
from sapflow.models.newton import MOST_LOG_ODDS
from sapflow.models.trees import Model, Trees

_EVERY, _LATEST, _MOST_LATEST = 8, 4, 8000  # one in so many is held out, of a part of the examples or so many
_FEWEST = 800  # examples, for any test
FIRST_LABELS = 8000
_LEAST_PROBABILITY = 1e-4
_SURE = 3.0  # standard errors
# A new model must also lose by a share of the other's loss, and by a share of the labels' entropy. The second
# is for a rare class, of which the test may by chance have no example.
_OF_LOSS, _OF_ENTROPY = 0.1, 0.1


def is_tested(told: Array) -> Array:
    """Of examples in their order, each with the number of its label."""
    latest = min(len(told) // _LATEST, _MOST_LATEST) * (len(told) >= _FEWEST)
    is_chosen = told * ((5**0.5 - 1) / 2) % 1 < 1 / _EVERY  # evenly, and in step with no period of a table's
    return is_chosen & (np.arange(len(told)) >= len(told) - latest)


def entropy_of(labels: Array, weights: Array) -> float:
    shares = np.bincount(labels, weights) / weights.sum()
    return float(-(shares * np.log(shares.clip(_LEAST_PROBABILITY))).sum())


def probabilities_by(model: Model, names: list[str], rows: Array, classes: int) -> Array:
    """As `training.score` gives them for a user's model. `names` are those of the rows' columns."""
    trees, found = Trees(), np.full((len(rows), classes), -1.0)
    trees.load(model, places_among(model["names"], names))
    terms = trees.terms(rows, np.arange(len(rows)))
    for label, base in zip(model["classes"], model["bases"], strict=True):
        odds = base + terms[:, model["owners"] == label].sum(axis=1)
        found[:, label] = 1 / (1 + np.exp(-odds.clip(-MOST_LOG_ODDS, MOST_LOG_ODDS)))
    if model["opposite"] >= 0:
        found[:, model["opposite"]] = 1 - found[:, model["classes"][0]]
    return found


def losses(probabilities: Array, labels: Array) -> Array:
    """NaN where the model has no opinion of the true class."""
    if probabilities.ndim < 2 or probabilities.shape[1] <= labels.max(initial=0):
        return np.full(len(labels), np.nan)
    own = probabilities[np.arange(len(labels)), labels]
    shares = own / probabilities.clip(0).sum(axis=1).clip(_LEAST_PROBABILITY)
    return np.where(own >= 0, -np.log(shares.clip(_LEAST_PROBABILITY)), np.nan)


def verdict(held: dict[str, Any], probabilities: Array) -> dict[str, Any]:
    """For an outcome. `held` has the examples, and the `losses` of the model that it is up `against`."""
    ours = losses(probabilities, held["labels"])
    is_known = ~np.isnan(ours + held["losses"])
    if not is_known.any():
        return {}
    ours, theirs, weights = ours[is_known], held["losses"][is_known], held["stands_for"][is_known]
    weights = weights / weights.sum()
    loss, its_loss = float((weights * ours).sum()), float((weights * theirs).sum())
    error = float(np.sqrt(np.square(weights * (ours - theirs - loss + its_loss)).sum()))
    margin = max(_SURE * error, _OF_LOSS * its_loss, _OF_ENTROPY * held["entropy"])
    figures = {"labels": len(ours), "log_loss": loss, "against": held["against"], "its_log_loss": its_loss}
    return {"validation": figures, "is_worse": loss - its_loss > margin}
