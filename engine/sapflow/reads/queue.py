"""The review queue: the open cases that are likeliest to have a label, or that stand to lose most by it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sapflow.compiled import Array
from sapflow.events import checks
from sapflow.events.answers import NONE
from sapflow.events.definition import ROW
from sapflow.events.errors import EventError, brief
from sapflow.events.readings import MAX_TOP, ORDERS, Ranked, Top
from sapflow.features.entity_risk import RecentRows
from sapflow.forests.committee import Committee
from sapflow.graph.labels import UNLABELLED
from sapflow.reads.bulk import BASIS, PROBABILITIES
from sapflow.reads.scans import Run, Scorer, check_type, class_named, unlabelled
from sapflow.runtime.tasks.vertices import VertexTask

_CASE = np.dtype([("vertex", "i8"), ("probability", "f8"), ("key", "f8")])


def risk_of(task: VertexTask, committee: Committee, run: Run, entity: int, number: int) -> float:
    return _recent_rows(task, np.array([entity]), number, Scorer(task, committee, run, 0).some).risks().item()


def _recent_rows(
    task: VertexTask, entities: Array, number: int, score: Callable[[Array], Array]
) -> RecentRows:
    roles = task.ensemble.inputs.roles
    return RecentRows(
        task.graph, roles, entities, number, lambda rows: score(rows)[:, PROBABILITIES + number]
    )


class Ranking:
    """The search for the head of the queue: `whole`, or by `advance` with events in between.

    A first pass scores every case, and keeps some more than are wanted. A second asks about those again
    as `predict` would, so that what a long scan saw early on is not passed off as current.
    """

    def __init__(
        self, task: VertexTask, committee: Committee, run: Run, label: Any, k: Any, of_type: Any, by: Any
    ) -> None:
        self.graph = graph = task.graph
        schema, self._k = graph.rows.schema, checks.count("k", k, 1, MAX_TOP)
        self._label = class_named(graph, label)
        check_type(graph, of_type)
        if by not in ORDERS:
            raise EventError(f"by must be {' or '.join(map(repr, ORDERS))}, not {brief(by)}")
        self._value = schema.value if schema and by == "value" else None
        if by == "value" and not self._value:
            raise EventError('to rank by value, the schema must name its column, as in value = "amount"')
        self._type = of_type or (ROW if schema else None)
        self._of_entities = bool(schema) and self._type != ROW
        names: Any = graph.names
        count = names.types.counts[names.types.numbers[of_type]] if of_type and not schema else graph.size
        self.scorer = Scorer(task, committee, run, min(count, graph.size - graph.labels.labelled))
        self._left: range | Array = range(1, graph.size)
        self._is_first, self._wanted = True, self._k + self._k // 4 + 32
        self._kept, self._floor = np.zeros(0, _CASE), -1.0

    def whole(self) -> Top:
        vertices = self._open(np.arange(self.graph.size))
        if self._of_entities:
            self._keep(self._entities(vertices, self.scorer.rows))
        else:
            for part, rows in self.scorer.all(vertices):
                self._keep(self._answered(part, rows))
        self._left = range(0)
        while (top := self.advance(self._wanted)) is None:
            pass
        return top

    def advance(self, count: int) -> Top | None:
        """Look at so many more vertices. The result, if that was the last of them."""
        numbers, self._left = self._left[:count], self._left[count:]
        vertices, score = self._open(np.array(numbers, np.int64)), self.scorer.some
        self._keep(
            self._entities(vertices, score)
            if self._of_entities
            else self._answered(vertices, score(vertices))
        )
        if len(self._left):
            return None
        best = self._best()
        if self._is_first:
            self._left, self._is_first, self.scorer.inference = best["vertex"], False, None
            self._kept, self._floor = best[:0], -1.0
            return None
        best = best[np.isin(best["vertex"], self._open(best["vertex"]))][: self._k]
        return {"vertices": [self._ranked(*case) for case in best.tolist()]}

    def _open(self, numbers: Array) -> Array:
        vertices = unlabelled(self.graph, numbers, self._type)
        if not self.graph.assumed_cases:
            vertices = vertices[self.graph.labels.of[vertices] == UNLABELLED]
        if closed := self.graph.cases.closed:
            return vertices[~np.fromiter(map(closed.__contains__, vertices.tolist()), bool)]
        return vertices

    @property
    def _number(self) -> int:
        return self.graph.classes.keys[class_named(self.graph, self._label)]

    def _losses(self, rows: Array) -> Array:
        """A row with no value, or a negative one, loses nothing."""
        return np.fmax(0.0, self.graph.features.numbers(rows, str(self._value)))

    def _answered(self, vertices: Array, answers: Array) -> Array:
        probabilities = answers[:, PROBABILITIES + self._number]
        keys = probabilities * self._losses(vertices) if self._value else probabilities
        return np.rec.fromarrays([vertices, probabilities, keys], _CASE)[answers[:, BASIS] != NONE]

    def _entities(self, entities: Array, score: Callable[[Array], Array]) -> Array:
        recent = _recent_rows(self.scorer.task, entities, self._number, score)
        risks = recent.risks()
        return np.rec.fromarrays(
            [entities, risks, recent.total(self._losses(recent.rows)) if self._value else risks], _CASE
        )

    def _keep(self, cases: Array) -> None:
        self._kept = np.concatenate([self._kept, cases[cases["key"] >= self._floor]])
        if len(self._kept) > 2 * self._wanted:
            self._kept = self._best()
            self._floor = self._kept["key"][-1]

    def _best(self) -> Array:
        """Equals stand in the order of `Engine.vertices`."""
        kept = self._kept
        return kept[np.lexsort((kept["vertex"], -kept["probability"], -kept["key"]))[: self._wanted]]

    def _ranked(self, vertex: int, probability: float, key: float) -> Ranked:
        ranked = Ranked(vertex=self.graph.names[vertex], probability=probability)
        if self._value:
            ranked["expected_loss"] = key
        return ranked
