"""The reasons for an answer about a vertex: each expert's share, and the nearest labelled vertices."""

import heapq
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from sapflow.events.answers import Prediction
from sapflow.events.values import Label
from sapflow.features.words import Case, Legend
from sapflow.graph.graph import Graph
from sapflow.graph.labels import UNLABELLED
from sapflow.models.attribution import rival_of
from sapflow.models.blend import LAYOUT
from sapflow.models.ensemble import FOR_ANSWER
from sapflow.reads.tree_reasons import drivers, reasons
from sapflow.runtime.tasks.vertices import VertexTask

NEAREST, RETRAINED = 5, "retrained"
_MOST_STEPS = 5000  # vertices that the search may queue
_BRANCHES = 64  # of a vertex's unlabelled neighbours, it queues those with the heaviest links


def explain_vertex(task: VertexTask, answer: Prediction, vertex: int) -> None:
    """Unless the vertex has a label, it must be the one last consulted."""
    graph, classes = task.graph, task.graph.classes
    pick = int(task.board.picks[0])
    experts = _experts(task, answer.basis, pick) if answer.basis in ("evidence", "prior") else []
    in_words: list[dict[str, Any]] = []
    if task.learns and answer.basis == "evidence":
        legend, case = _read(task, vertex)
        in_words = reasons(
            legend, case, task.learner.attribution.side(vertex, pick, task.board.probabilities)
        )
    answer.explanation = {
        "reasons": in_words,
        "experts": {name: {"share": share, "label": classes.names[own]} for name, share, own in experts},
        "nearest": [
            graph.named_vertex(v) | {"distance": far, "links": links}
            for far, links, v in _nearest(graph, vertex)
        ],
    }


def explain_class(label: Label, task: VertexTask, answer: Prediction, vertex: int) -> None:
    """What speaks for one class and what against it, whichever was answered."""
    answer.explanation = {"for": [], "against": [], "drivers": {}}
    if task.learns and answer.basis == "evidence" and label in task.classes.keys:
        (legend, case), number = _read(task, vertex), task.classes.keys[label]
        side, probabilities = task.learner.attribution.side, task.board.probabilities
        answer.explanation = {
            "for": reasons(legend, case, side(vertex, number, probabilities)),
            "against": reasons(legend, case, side(vertex, _rival(task, number), probabilities)),
            "drivers": drivers(legend, case, side(vertex, number, probabilities, is_whole=True)),
        }


def _read(task: VertexTask, vertex: int) -> tuple[Legend, Case]:
    task.read_row(vertex)
    graph, inputs = task.graph, task.ensemble.inputs
    legend = Legend.of(graph, inputs.selection)
    task.learner.attribution.follow()
    named = [int(n) for n in inputs.figures[task.learner.attribution.names_feature].tolist() if n >= 0]
    found = {role: inputs.roles.entities(np.array([vertex]), role).item() for role in inputs.selection.roles}
    return legend, Case(
        graph.names[vertex],
        int(graph.links.lists["degree"][vertex]),
        graph.features_of(graph.features, vertex),
        {legend.roles[role]: graph.names[entity] for role, entity in found.items() if entity},
        {feature: graph.columns.keys[feature] for feature in named},
        task.blend.tallies.pairs,
        [graph.names[other] for other in inputs.states.neighbour_regression.strongest.tolist()],
    )


def _rival(task: VertexTask, answer: int) -> int:
    return rival_of(answer, task.board.probabilities, task.graph.labels.counts)


def _experts(task: VertexTask, basis: str, answer: int) -> list[tuple[str, float, int]]:
    """Each expert's part in a class's lead over the likeliest other, and its own class; the largest first."""
    blend, picks = task.blend, task.board.picks[1:].tolist()
    if not task.learns or blend.by_frequency:
        return [(task.model.name if basis == "evidence" else "majority", 1.0, answer)]
    rival = _rival(task, answer)
    leads = blend.mixer.weights[blend.situation] * (blend.vectors[answer] - blend.vectors[rival])
    parts = LAYOUT.by_expert(np.where(abs(leads) > 1e-12, leads, 0))
    pick_of, ensemble = dict(zip(task.board.baselines, picks, strict=True)), task.ensemble
    if ensemble.row_use == FOR_ANSWER and ensemble.source:
        ours, theirs = np.log(task.board.probabilities[[answer, rival]].clip(1e-300)).tolist()
        opinion = ensemble.opinion[: len(ensemble.inputs.classes)]
        parts[RETRAINED] = ours - theirs - sum(parts.values())
        pick_of[RETRAINED] = int(ensemble.inputs.classes[opinion.argmax()]) if opinion.max() >= 0 else answer
    total = sum(map(abs, parts.values()))
    shares = [(name, part / total, pick_of[name]) for name, part in parts.items() if part]
    return sorted(shares, key=lambda entry: -entry[1]) or [("majority", 1.0, answer)]  # a tie, or one class


def _nearest(graph: Graph, vertex: int) -> Iterator[tuple[float, int, int]]:
    """Dijkstra's search, where a link's length is 1 / weight: distance, links and labelled vertex."""
    labels, texts = graph.labels.of, graph.names.texts
    queue, best = [(0.0, 0, "", vertex)], {vertex: 0.0}
    wanted = min(NEAREST, graph.labels.labelled)
    while queue and wanted:
        distance, links, _, here = heapq.heappop(queue)
        if distance > best[here]:
            continue
        if labels[here] != UNLABELLED:
            wanted -= 1
            yield distance, links, here
        if len(best) > _MOST_STEPS:
            continue
        others, weights = graph.links.around(here)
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
