"""All that is known of one vertex, and the part of the graph around it."""

import itertools
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from sapflow.events.answers import Prediction
from sapflow.events.definition import ROW
from sapflow.events.errors import UnknownVertex, brief
from sapflow.events.readings import Neighbour, VertexPage
from sapflow.events.values import Name
from sapflow.features.entity_risk import latest_rows
from sapflow.graph.graph import Graph
from sapflow.graph.labels import UNLABELLED
from sapflow.graph.types import type_of
from sapflow.runtime.tasks.vertices import VertexTask

_SEARCHED, _BRANCHES = 2000, 200  # vertices in all, and the latest neighbours of each
_DRAWN_NEIGHBOURS, _DRAWN, _DRAWN_HOPS = 10, 22, 4


def vertex_named(graph: Graph, name: Name) -> int:
    if vertex := graph.names.find(name):
        return vertex
    near = names_like(graph, str(name))
    hint = f": did you mean {brief(near[0])}?" if near else ""
    raise UnknownVertex(f"no vertex has the name {brief(name)}{hint}")


def names_like(graph: Graph, text: str) -> list[Name]:
    """Those that differ from it only by spaces around it, or by having a type before it. Rows come first."""
    types = sorted(graph.names.types.in_use(), key=lambda each: each != ROW) if graph.names.types else []
    names = [text.strip(), *(f"{each}:{text.strip()}" for each in types)]
    return [graph.names[vertex] for vertex in map(graph.names.find, names) if vertex]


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
    if "closed" in own:
        page["closed"] = own["closed"]
    if vertex in graph.cases.labellers:
        page["by"] = graph.cases.labellers[vertex]
    return page


def described(graph: Graph, vertex: int) -> dict[str, Any]:
    """As `named_vertex`, with its `time` and `values`. Of a row's, the schema's value is first."""
    values, schema = graph.features_of(graph.features, vertex), graph.rows.widest
    if schema and not graph.is_entity(graph.names[vertex]):
        entities = {
            role: graph.names.texts[v].partition(":")[2] for role, v in graph.entities_of(vertex).items()
        }
        values = dict(sorted(values.items(), key=lambda cell: cell[0] != schema.value)) | dict(
            sorted(entities.items())
        )
    return graph.named_vertex(vertex) | {"time": graph.time_of(vertex), "values": values}


def rows_of(
    task: VertexTask, entity: int, offset: int, limit: int, ask: Callable[[list[Name]], list[Prediction]]
) -> list[Any]:
    """An entity's, the latest first."""
    graph, roles = task.graph, task.ensemble.inputs.roles
    rows = latest_rows(graph, roles, np.array([entity]), offset + limit)[1][offset:]
    is_open = graph.lack_labels(rows)
    current = iter(ask([graph.names[row] for row in rows[is_open].tolist()]))
    found = []
    for row, has_no_label in zip(rows.tolist(), is_open, strict=True):
        answer = next(current) if has_no_label else Prediction(None, {}, "")
        if not has_no_label and row in graph.rows.digests:
            task.give_first_answer(answer, row)
        found.append(described(graph, row) | {"probabilities": answer.to_dict()["probabilities"]})
    return found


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
