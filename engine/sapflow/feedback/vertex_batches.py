"""Which examples of vertices a retraining run gets, and the request that carries them."""

from collections.abc import Callable
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from sapflow.compiled import Array
from sapflow.events.times import DAY
from sapflow.events.values import Name
from sapflow.features.columns import MOST_FEATURES, Column
from sapflow.features.inputs import Inputs
from sapflow.features.selection import fields_of
from sapflow.feedback.learner import Learner
from sapflow.graph.names import hash_of
from sapflow.models import holdout
from sapflow.models.requests import Request

Opinions = Callable[[Array], Array]
"""Those of the model in use about some rows, as `training.score` gives them."""
_BY_EXAMPLE = ("hashes", "asked", "labels", "stands_for", "inputs")


def is_gap(inputs: Inputs, column: Column) -> bool:
    """Whether it has the days from a date to the row's time, by which labels may mature."""
    fields, dates = inputs.graph.columns.fields, inputs.selection.dates
    return column.family == "own" and column.feature >= 0 and fields[column.feature] in dates


def fit_to_learn(learner: Learner) -> Array:
    """The places of the examples that are not withdrawn, immature, or in an unfinished sorted file."""
    records, inputs = learner.examples.records, learner.ensemble.inputs
    live = np.flatnonzero(records["weight"][: learner.examples.count])
    if learner.files.holds:
        live = live[records["asked"][live] < learner.files.began_at]
    gaps = inputs.places(partial(is_gap, inputs))
    leads = [-DAY * learner.examples.rows[live, gap].astype(np.float64) for gap in gaps]
    return live[learner.maturity.mature(records[live], learner.log.last, leads)]


def still_there(learner: Learner, records: Array) -> Array:
    """The examples' vertices, or 0 for one that has gone."""
    vertices = records["vertex"]
    return vertices * (learner.graph.links.name_hashes[vertices] == records["hashes"][:, 0])


def freeze(
    learner: Learner, is_kept: bool, is_external: bool, opinions: Opinions | None, in_use: int
) -> Request:
    """Unless it `is_kept`, it is trained on at once, and needs no names and no copy of the rows."""
    examples, graph, inputs = learner.examples, learner.graph, learner.ensemble.inputs
    live, of_rows = fit_to_learn(learner), dict[str, Any]()
    if graph.rows.schema and len(live):
        told, rows = examples.records["told"][live], examples.records["row"][live]
        of_rows["learned_from"] = [int(rows.min()), int(rows.max()), learner.runs.count - int(told.min())]
        is_tested = holdout.is_tested(told)
        if opinions and is_tested.any():
            of_rows["held_out"] = _held_out(learner, live[is_tested], opinions) | {"against": in_use}
        live = live[~(is_tested & (is_external | (told > holdout.FIRST_LABELS)))]
    records = examples.records[live]
    vertices = still_there(learner, records).tolist() if is_kept else []
    features = len(fields_of(graph, "numbers") if graph.rows.schema else graph.columns.keys)
    return {
        "task": "vertex",
        "names": [graph.names[vertex] if graph.names.texts[vertex] else None for vertex in vertices],
        "asked": records["asked"].copy(),
        **_labelled(records),
        "classes": list(graph.classes.names),
        "selected_classes": list(inputs.selection.classes),
        "input_names": list(inputs.columns),
        **({"inputs": examples.rows[live]} if is_kept else {"inputs": examples.rows, "places": live}),
        "reads_blend": inputs.selection.of_rows,
        "left_out": max(0, features - MOST_FEATURES),
        **of_rows,
    }


def _labelled(records: Array) -> dict[str, Array]:
    fields = {"hashes": "hashes", "labels": "label", "stands_for": "weight"}
    return {key: records[field].copy() for key, field in fields.items()}


def _held_out(learner: Learner, places: Array, opinions: Opinions) -> dict[str, Any]:
    examples = learner.examples
    records, rows, every = examples.records[places], examples.rows[places], examples.records[: examples.count]
    return _labelled(records) | {
        "inputs": rows,
        "losses": holdout.losses(opinions(rows), records["label"]),
        "entropy": holdout.entropy_of(every["label"], every["weight"]),
    }


def without(request: Request, names: set[Name]) -> Request:
    hashes = list(map(hash_of, names))
    if held := request.get("held_out"):
        kept = ~np.isin(held["hashes"], hashes).any(axis=1)
        held = held | {field: part[kept] for field, part in held.items() if np.ndim(part)}
        request = request | {"held_out": held if kept.any() else None}
    kept = ~np.isin(request["hashes"], hashes).any(axis=1)
    if kept.all():
        return request
    request = request | {field: request[field][kept] for field in _BY_EXAMPLE}
    return request | {"names": list(compress(request["names"], np.asarray(kept)))}
