"""All that is known of one vertex, and the part of the graph around it."""

import itertools
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from sapflow.events.errors import UnknownVertex, brief
from sapflow.events.readings import Neighbour, VertexPage
from sapflow.events.values import Name
from sapflow.graph.graph import Graph
from sapflow.graph.labels import UNLABELLED
from sapflow.graph.types import type_of

_SEARCHED, _BRANCHES = 2000, 200  # vertices in all, and the latest neighbours of each
_DRAWN_NEIGHBOURS, _DRAWN, _DRAWN_HOPS = 10, 22, 4


def vertex_named(graph: Graph, name: Name) -> int:
    if vertex := graph.names.find(name):
        return vertex
    near = graph.names.find(str(name).strip())
    hint = f": did you mean {brief(graph.names[near])}?" if near else ""
    raise UnknownVertex(f"no vertex has the name {brief(name)}{hint}")


def vertex_page(graph: Graph, vertex: int, offset: int, limit: int, answer: Any) -> VertexPage:
    """The latest links come first, as far as removals have kept their order."""
    name, (start, degree, _) = graph.names[vertex], graph.links.lists[vertex].item()
    entries = graph.links.neighbours[start : start + degree][::-1][offset:][:limit]
    links = zip(
        entries["vertex"].tolist(), graph.links.records["weight"][entries["link"]].tolist(), strict=True
    )
    page: VertexPage = {
        "vertex": name,
        "type": (type_of(name) or None) if graph.names.types else None,
        "label": None,
        "features": graph.features_of(graph.features, vertex),
        "degree": degree,
        "neighbours": [_neighbour(graph, vertex, other, weight) for other, weight in links],
        "next": offset + limit if offset + limit < degree else None,
        "answer": answer,
    }
    own = graph.named_vertex(vertex)
    page["assumed" if "assumed" in own else "label"] = own["label"]
    return page


def _neighbour(graph: Graph, vertex: int, other: int, weight: float) -> Neighbour:
    neighbour: Any = graph.named_vertex(other) | {"weight": weight}
    if graph.names.types:
        neighbour["roles"] = graph.roles_of(vertex, other)
    return neighbour


def surroundings(graph: Graph, vertex: int, number: int | None) -> dict[str, Any]:
    """A few vertices to draw, each after its `parent`, and all `links` among them, by position.

    The nearest labels of class `number` come first, then neighbours, then other labels, each with its path.
    """
    parents, hops, queue = {vertex: vertex}, {vertex: 0}, deque([vertex])
    while queue and len(parents) < _SEARCHED and hops[here := queue.popleft()] < _DRAWN_HOPS:
        start, degree, _ = graph.links.lists[here].item()
        others = graph.links.neighbours["vertex"][start : start + degree][::-1][: 100 * _BRANCHES]
        labels = graph.labels.of[others]
        for other in others[np.lexsort((labels == UNLABELLED, labels != number))[:_BRANCHES]].tolist():
            if other not in parents:
                parents[other], hops[other] = here, hops[here] + 1
                queue.append(other)
    drawn, label_of = {vertex: 0}, graph.classes.of

    def draw(other: int) -> None:
        if other not in drawn:
            draw(parents[other])
            drawn[other] = len(drawn)

    def by_turns(vertices: list[int]) -> list[int]:
        """So that one neighbour's do not crowd out the others'."""
        turns: defaultdict[int, Iterator[int]] = defaultdict(itertools.count)
        return sorted(vertices, key=lambda other: (hops[other], next(turns[parents[other]])))

    found = list(parents)[1:]
    nearest = min((hops[v] for v in found if v in label_of), default=0)
    labelled = [v for v in found if v in label_of and hops[v] <= max(2, nearest)]
    ours = [v for v in labelled if label_of[v] == number] or [
        v for v in found if label_of.get(v, UNLABELLED) == number
    ][:2]
    near = [v for v in found if hops[v] == 1]
    near.sort(key=lambda v: (label_of.get(v) == number, v not in label_of))
    rest = by_turns([v for v in labelled if label_of[v] != number])
    ours = by_turns(ours)
    for other in (*ours[: _DRAWN // 3], *near[:_DRAWN_NEIGHBOURS], *rest, *ours):
        if len(drawn) < _DRAWN:
            draw(other)
    numbers = np.array(list(drawn))
    firsts, seconds = np.triu_indices(len(numbers), 1)
    is_link = graph.links.between(numbers[firsts], numbers[seconds]) > 0
    return {
        "vertices": [graph.named_vertex(v) | {"parent": drawn[parents[v]], "hops": hops[v]} for v in drawn],
        "links": np.column_stack([firsts, seconds])[is_link].tolist(),
    }
