"""The reasons for an answer that was served, from what a `Recorder` kept of it."""

import functools
from typing import Any

import msgspec
import numpy as np

from sapflow.events.values import Feature
from sapflow.features.columns import Key
from sapflow.features.words import Case
from sapflow.models.attribution import sides_in
from sapflow.reads.tree_reasons import reasons
from sapflow.runtime.recorder import Wording


@functools.lru_cache(maxsize=4)
def _decoded(wording: str) -> Wording:
    return msgspec.json.decode(wording, type=Wording)


def past_reasons(
    name: str,
    entities: dict[str, str],
    cells: dict[str, Feature],
    wording: str,
    evidence: bytes,
    named: str | None,
) -> dict[str, list[dict[str, Any]]]:
    """By class. `wording` and `named` are JSON. A reason about an entity that is not given is left out."""
    topics, legend = _decoded(wording)
    features = msgspec.json.decode(named or "{}", type=dict[int, Key])
    case = Case(name, len({*entities.values()}), cells, entities, features)
    sides = sides_in(np.frombuffer(evidence, "<f4"), topics)
    return {legend.classes[side.label]: reasons(legend, case, side) for side in sides}
