"""Scoring many vertices, and a table of their answers. A scan leaves no trace."""

import queue
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from sapflow.compiled import Array
from sapflow.events.answers import BASES, KNOWN, NONE
from sapflow.events.errors import EventError, brief, listed
from sapflow.events.values import Label, Name, as_label, text_of
from sapflow.forests import batch_inference
from sapflow.forests.committee import Committee
from sapflow.graph.graph import Graph
from sapflow.graph.labels import UNLABELLED
from sapflow.reads import bulk
from sapflow.reads.bulk import BASIS, PICK, PROBABILITIES
from sapflow.runtime.tasks.vertices import VertexTask

Run = Callable[..., Any]
"""`run(work, *arguments)` does work that must not stop half way."""
WORTH_A_BATCH = 4000  # vertices to score, if they are also a sixteenth of all


def class_named(graph: Graph, label: Any) -> Label:
    """The class as answers name it."""
    text = text_of(as_label(label))
    for key in graph.classes.keys:
        if text_of(key) == text:
            return key
    raise EventError(f"no vertex has the label {brief(label)}: {listed('classes', graph.classes.keys)}")


def check_type(graph: Graph, of_type: Any) -> None:
    if of_type is None:
        return
    if not graph.names.types:
        raise EventError(f"no vertex has the type {brief(of_type)}: there are no types without --typed")
    if of_type not in (known := graph.names.types.in_use()):
        raise EventError(f"no vertex has the type {brief(of_type)}: {listed('types', known)}")


def unlabelled(graph: Graph, vertices: Array, of_type: str | None = None) -> Array:
    """Those of these numbers that are vertices of the type, with no label or an assumed one."""
    names: Any = graph.names
    vertices = vertices[graph.lack_labels(vertices)]
    if of_type is not None:
        kinds = np.frombuffer(names.type_numbers, np.uint16)[vertices]
        vertices = vertices[kinds == names.types.numbers.get(of_type, -1)]
    return vertices[np.fromiter(map(bool, map(names.texts.__getitem__, vertices.tolist())), bool)]


def unlabelled_after(
    graph: Graph, place: int, count: int, of_type: str | None
) -> tuple[list[Name], int | None]:
    check_type(graph, of_type)
    vertices = unlabelled(graph, np.arange(place + 1, min(place + 1 + count, graph.size)), of_type)
    reached = place + count if place + count + 1 < graph.size else None
    return [graph.names[v] for v in vertices.tolist()], reached


class Scorer:
    """Gives rows as in `bulk.py`. Make it, and call it, with the tape settled.

    Where it is to score many, it has a batch `inference`, which must be taken before anything is scored.
    """

    def __init__(self, task: VertexTask, committee: Committee, run: Run, count: int) -> None:
        self.task, self.graph, self._committee, self._run = task, task.graph, committee, run
        graph, classes, self.inference = task.graph, task.graph.labels.classes, None
        fits = classes <= batch_inference.MOST_CLASSES and graph.size * classes <= batch_inference.MOST_CELLS
        if fits and count >= max(WORTH_A_BATCH, graph.size // 16) and task.tape.forests is committee:
            self.inference = batch_inference.BatchInference(graph, run(committee.awake))

    def some(self, vertices: Array) -> Array:
        """On this thread. The engine may have moved on since that ran."""
        rows, size = (
            np.zeros((len(vertices), PROBABILITIES + self.graph.labels.classes)),
            bulk.page_size(self.task),
        )
        is_counted = self._is_counted(vertices)
        for places in _parts(np.flatnonzero(is_counted), size):
            opinions = self.inference.opinions[vertices[places]]  # type: ignore[union-attr]
            rows[places] = self._run(bulk.ask_with_opinions, self.task, vertices[places], opinions)
        for places in _parts(np.flatnonzero(~is_counted), size):
            rows[places] = self._run(bulk.ask_tape, self.task, vertices[places])
        return rows

    def all(self, vertices: Array) -> Iterator[tuple[Array, Array]]:
        """Parts of the vertices in no fixed order, each with its rows. It uses every worker."""
        threads, each, size = *self._committee.pool(), bulk.page_size(self.task)
        if (taken := self.inference) is not None:
            taken.take(threads, each)
            twins: queue.SimpleQueue[Any] = queue.SimpleQueue()
            while twins.qsize() < threads and (twin := bulk.twin_of(self.task)):
                twins.put(twin)

            def score(part: Array) -> tuple[Array, Array]:
                rows = bulk.ask_with_opinions(self.task, part, taken.opinions[part], twin := twins.get())
                twins.put(twin)
                return part, rows

            def score_all(group: Array) -> list[tuple[Array, Array]]:
                return list(each(score, _parts(group, size)))

            is_counted = self._is_counted(vertices) & (not twins.empty())
            for group in _parts(vertices[is_counted], 8 * threads * size):
                yield from self._run(score_all, group)  # so that Ctrl-C leaves no thread reading the graph
            vertices = vertices[~is_counted]
        for part in _parts(vertices, size):
            yield part, self.some(part)

    def rows(self, vertices: Array) -> Array:
        """As `all`, in the order of the vertices, which is ascending."""
        rows = np.zeros((len(vertices), PROBABILITIES + self.graph.labels.classes))
        for part, answers in self.all(vertices):
            rows[np.searchsorted(vertices, part)] = answers
        return rows

    def _is_counted(self, vertices: Array) -> Array:
        if self.inference is None or self.inference.opinions.shape[2] != self.graph.labels.classes:
            return np.zeros(len(vertices), bool)
        return (vertices < len(self.inference.opinions)) & (self.graph.labels.of[vertices] == UNLABELLED)


def _parts(values: Array, size: int) -> Iterator[Array]:
    return (values[start : start + size] for start in range(0, len(values), size))


def answer_columns(
    task: VertexTask, committee: Committee, run: Run, names: Sequence[Name] | None
) -> dict[str, Any]:
    """The columns of `Engine.predict_frame`."""
    graph, classes = task.graph, task.graph.classes
    if names is None:
        vertices = asked = distinct = unlabelled(graph, np.arange(graph.size))
        names = list(map(graph.names.__getitem__, vertices.tolist()))
    else:
        vertices = np.fromiter(map(graph.names.find, names), np.int64, len(names))
        distinct = np.unique(vertices)
        asked = np.concatenate([distinct[distinct == 0], unlabelled(graph, distinct)])
    rows = np.zeros((len(distinct), PROBABILITIES + len(classes.names)))
    rows[:, PICK], rows[:, BASIS] = graph.labels.of[distinct], KNOWN
    rows[:, PROBABILITIES:] = rows[:, [PICK]] == np.arange(len(classes.names))
    if graph.rows.schema:  # an entity gets no answer
        is_entity = np.fromiter((bool(v) and graph.is_entity(graph.names[v]) for v in asked.tolist()), bool)
        rows[np.searchsorted(distinct, asked[is_entity]), BASIS], asked = NONE, asked[~is_entity]
    rows[np.searchsorted(distinct, asked)] = Scorer(task, committee, run, len(asked)).rows(asked)
    rows = rows[np.searchsorted(distinct, vertices)]
    picks = rows[:, PICK].astype(np.int64)
    labels = _chosen([*classes.names, None], picks)
    chances = np.where(picks == UNLABELLED, np.nan, rows[np.arange(len(rows)), PROBABILITIES + picks])
    for place in np.flatnonzero((picks == UNLABELLED) & (rows[:, BASIS] == KNOWN)).tolist():  # an entity's
        labels[place], chances[place] = graph.label_of(int(vertices[place])), 1.0
    return {
        "vertex": names,
        "label": labels,
        "probability": chances,
        "basis": _chosen(BASES, rows[:, BASIS].astype(np.int64)),
        **{f"p_{text_of(key)}": rows[:, PROBABILITIES + number] for key, number in classes.keys.items()},
    }


def _chosen(values: Iterable[Any], places: Array) -> list[Any]:
    return np.array(list(values), object)[places].tolist()
