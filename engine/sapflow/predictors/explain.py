"""The reasons for an answer about a vertex: each expert's share, and the nearest labelled vertices."""

import heapq
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from sapflow.answers import EVIDENCE
from sapflow.graph.labels import UNLABELLED
from sapflow.pipeline import Pipeline
from sapflow.predictors.blend.inputs import EXPERTS, INPUTS
from sapflow.predictors.stage import Stage
from sapflow.scoreboard import NO_PICK

NEAREST = 5
_MOST_STEPS = 5000  # vertices that the search may queue
_BRANCHES = 64  # of a vertex's unlabelled neighbours, it queues those with the heaviest links


def explanation(pipeline: Pipeline, vertex: int) -> dict[str, Any]:
    """Call on an empty tape. Unless the vertex has a label, it must be the one last consulted."""
    stage, classes = pipeline.stage, pipeline.classes.names
    experts = [] if vertex in pipeline.classes.of else _experts(stage, pipeline.classes.alive)
    return {
        "experts": {name: {"share": share, "label": classes[own]} for name, share, own in experts},
        "nearest": [
            {
                "vertex": pipeline.names[found],
                "label": classes[pipeline.classes.of[found]],
                "distance": distance,
                "links": links,
            }
            for distance, links, found in _nearest(pipeline, vertex)
        ],
    }


def _experts(stage: Stage, alive: list[int]) -> list[tuple[str, float, int]]:
    """Each expert's part in the answer's lead over the runner-up, and its own class; the largest first."""
    answer, *own = stage.board.picks.tolist()
    if answer == NO_PICK:
        return []
    if not stage.learns:
        return [(stage.name if stage.basis == EVIDENCE else "majority", 1.0, answer)]
    rival = max(alive, key=lambda number: (number != answer, stage.board.shares[number]))
    inputs, weights = stage.blend.survey.inputs, stage.blend.mixer.weights[stage.blend.situation]
    parts = dict.fromkeys(EXPERTS, 0.0)
    for entry, lead in zip(INPUTS, (weights * (inputs[:, answer] - inputs[:, rival])).tolist(), strict=True):
        parts[entry.expert] += lead if abs(lead) > 1e-12 else 0.0
    total = sum(map(abs, parts.values()))
    if not total:  # a tie, or only one class
        return [("majority", 1.0, answer)]
    shares = [
        (name, parts[name] / total, pick) for name, pick in zip(EXPERTS, own, strict=True) if parts[name]
    ]
    return sorted(shares, key=lambda entry: -entry[1])


def _nearest(pipeline: Pipeline, vertex: int) -> Iterator[tuple[float, int, int]]:
    """Dijkstra's search, where a link's length is 1 / weight: distance, links and labelled vertex."""
    labels, texts = pipeline.stage.labels.of, pipeline.names.texts
    queue, best = [(0.0, 0, "", vertex)], {vertex: 0.0}
    wanted = min(NEAREST, pipeline.stage.labels.labelled)
    while queue and wanted:
        distance, links, _, here = heapq.heappop(queue)
        if distance > best[here]:
            continue
        if labels[here] != UNLABELLED:
            wanted -= 1
            yield distance, links, here
        if len(best) > _MOST_STEPS:
            continue
        others, weights = pipeline.links.around(here)
        if len(others) > _BRANCHES:
            known = labels[others] != UNLABELLED
            kept = np.concatenate([_heaviest(weights, known), _heaviest(weights, ~known)])
            others, weights = others[kept], weights[kept]
        for other, weight in zip(others.tolist(), weights.tolist(), strict=True):
            if (further := distance + 1 / weight) < best.get(other, math.inf):
                best[other] = further
                heapq.heappush(queue, (further, links + 1, texts[other], other))


def _heaviest(weights: np.ndarray, among: np.ndarray) -> np.ndarray:
    places = np.flatnonzero(among)
    return places[np.argsort(-weights[places], kind="stable")[:_BRANCHES]]
