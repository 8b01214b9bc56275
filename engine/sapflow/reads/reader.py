"""Every way of asking: those of `Engine`, and those that only a program that runs one needs.

Modules that need Numba are imported where they are used, so that it loads only once there is an engine.
"""

import contextlib
import functools
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain
from typing import Any

from sapflow.events import Event, Predict, checks
from sapflow.events.answers import Prediction
from sapflow.events.errors import brief
from sapflow.events.readings import MAX_PAGE, Alert, Alerts, Drift, Models, Ranked, Top, VertexPage, Watches
from sapflow.events.summaries import Partition, Summary
from sapflow.events.values import Given, Label, Name, as_name, plain
from sapflow.features.inputs import proposed_by
from sapflow.reads.partition import partition
from sapflow.runtime.runtime import HasRuntime


def _names(vertices: Iterable[Given]) -> list[Name]:
    if isinstance(vertices, str):
        raise ValueError(f"vertices must be a list of names, not the text {brief(vertices)}")
    return [as_name(vertex) for vertex in vertices]


class Reader:
    """It has no state, and leaves no trace."""

    def __init__(self, engine: HasRuntime) -> None:
        self._runtime = runtime = engine._runtime
        self._machine, self._graph, self._read = runtime.machine, runtime.machine.graph, runtime.read
        self._scanning = runtime.machine.vertices, runtime.machine.committee, runtime.guard.run

    def summary(self) -> Summary:
        from sapflow.reads.summary import summary_of

        return self._read(summary_of, self._machine)

    def drift(self) -> Drift:
        from sapflow.reads.drift import drift_of

        return self._read(drift_of, self._machine)

    def models(self) -> Models:
        return self._read(self._machine.vertex_retraining.registry.listing)

    def schema(self) -> dict[str, Any] | None:
        return self._read(lambda: schema.to_dict() if (schema := self._graph.rows.schema) else None)

    @property
    def configured_schema(self) -> dict[str, Any] | None:
        """The last that was given as an option."""
        return self._graph.rows.configured

    def top(self, label: Given, k: int, of_type: str | None, by: str) -> Top:
        from sapflow.reads.queue import Ranking

        return self._read(lambda: Ranking(*self._scanning, label, k, of_type, by).whole())

    def frame(self, vertices: Iterable[Given] | None) -> Any:
        import pandas

        from sapflow.reads.scans import answer_columns

        names = None if vertices is None else _names(vertices)
        return pandas.DataFrame(self._read(answer_columns, *self._scanning, names))

    def vertex(self, name: Given, offset: int = 0, limit: int = 100) -> VertexPage:
        from sapflow.reads.vertex_page import rows_of, vertex_named, vertex_page

        offset, limit = checks.count("offset", offset, 0), checks.count("limit", limit, 0, MAX_PAGE)

        def read() -> VertexPage:
            vertex = vertex_named(self._graph, as_name(name))
            answer = self._runtime.ask(Predict(vertex=self._graph.names[vertex], explain=True, record=False))
            page = vertex_page(self._graph, vertex, offset, limit, answer.to_dict())
            if self._graph.is_entity(page["vertex"]):
                page["rows"] = rows_of(self._machine.vertices, vertex, offset, limit, self._answers)
            return page

        return self._read(read)

    def alerts(self, after: int, limit: int) -> Alerts:
        after, limit = checks.count("after", after, 0), checks.count("limit", limit, 1, MAX_PAGE)
        return {"alerts": self._read(self._machine.alerts.after, after, limit)}

    def watches(self) -> Watches:
        return {"watches": self._read(lambda: watcher.shown() if (watcher := self._machine.watcher) else [])}

    def inputs(self, vertices: Iterable[Given]) -> Any:
        import pandas

        if (model := self._machine.options.model) != "blend":
            raise ValueError(f"only the model blend has inputs, and this one is {model}")
        names, task, guard = _names(vertices), self._machine.vertices, self._runtime.guard
        with guard.lock:
            rows = [guard.run(task.inputs, name) for name in names]
            titles = self._read(lambda: task.retraining.titles(proposed_by(task.ensemble.inputs.selection)))
        return pandas.DataFrame(rows, pandas.Index(names, name="vertex"), titles, float)

    def forest(self, tree: int) -> list[tuple[Name, Name, float]]:
        trees = self._machine.options.trees
        if type(tree := plain(tree)) is not int or not 0 <= tree < trees:
            raise ValueError(f"tree must be an integer from 0 to {trees - 1}, not {brief(tree)}")
        _, committee, run = self._scanning
        return self._read(lambda: list(self._graph.named_links(run(committee.links_of, tree))))

    def partition(self, tree: int) -> Partition:
        names, labelled = self._graph.names, self._graph.classes.of
        return self._read(lambda: partition(list(names), self.forest(tree), {names[v] for v in labelled}))

    def facts(self) -> Iterator[Event]:
        from sapflow.reads.facts import facts

        self._read(tuple)  # a broken engine says so now, and a whole one is read from the first fact on
        return chain.from_iterable(map(functools.partial(self._read, facts), [self._machine]))

    @property
    def classes(self) -> Collection[Label]:
        """Those that an answer about a vertex would name."""
        return self._graph.classes.keys

    def has_vertex(self, name: Name) -> bool:
        return bool(self._graph.names.find(name))

    @property
    def last_alert(self) -> int:
        """The number of the latest, once the engine has been read or `apply` has returned."""
        return self._machine.alerts.last

    def alerts_after(self, number: int) -> list[Alert]:
        """Likewise. They are not paged, and include those whose vertices have expired since."""
        return self._machine.alerts.raised_after(number)

    def ranking(
        self, label: Label, k: int, of_type: str | None, by: str
    ) -> tuple[Callable[[], None], Callable[[int], Top | None]]:
        """`Engine.top` in parts, with events between them.

        The first function is called once, on any thread. The second looks at so many more vertices, until
        it has the result.
        """
        from sapflow.reads.queue import Ranking

        read = self._read
        ranking = read(lambda: Ranking(*self._scanning, label, k, of_type, by))
        inference = ranking.scorer.inference
        return inference.take if inference else lambda: None, lambda count: read(
            lambda: ranking.advance(count)
        )

    def load_batch_inference(self) -> None:
        """Load the compiled code that a large ranking needs, which would otherwise hold up other threads."""
        from sapflow.forests.batch_inference import BatchInference

        _, committee, run = self._scanning
        self._read(lambda: BatchInference(self._graph, run(committee.awake)).take())

    def answers_after(
        self, place: int, count: int, of_type: str | None
    ) -> tuple[list[Prediction], int | None]:
        """For the unlabelled vertices among so many after this place; and the place reached, or None."""
        from sapflow.reads.scans import unlabelled_after

        names, reached = self._read(lambda: unlabelled_after(self._graph, place, count, of_type))
        return self._answers(names), reached

    def _answers(self, names: list[Name]) -> list[Prediction]:
        return self._runtime.apply([Predict(vertex=name, record=False) for name in names], None)

    def review(self) -> dict[str, Any]:
        from sapflow.reads.review import review

        return self._read(review, self._machine)

    def alerts_before(self, number: int) -> list[dict[str, Any]]:
        from sapflow.reads.review import alerts_before

        return self._read(alerts_before, self._machine, number)

    def outlines(self, cases: Iterable[Ranked]) -> list[dict[str, Any]]:
        """Those of a ranking that are still there, each with its `time`, its first `values` and any label."""
        from sapflow.reads.review import outline

        found = ((case, self._graph.names.find(case["vertex"])) for case in cases)
        return self._read(lambda: [{**case, **outline(self._graph, v)} for case, v in found if v])

    def case(self, name: Name, label_text: str | None, offset: int = 0) -> dict[str, Any]:
        """`Engine.vertex`, with its `time`, what is `around` it, and a `view` of one class, its label aside.

        An entity's view is its risk. A vertex whose type has never had a label `is_unknown`, and has none.
        For a name that no vertex has, there are only the `names` that may be meant.
        """
        from sapflow.graph.types import type_of
        from sapflow.reads.review import has_had_labels
        from sapflow.reads.vertex_page import names_like, surroundings

        graph, number = self._graph, self._graph.classes.numbers.get(label_text or "")
        if not (vertex := graph.names.find(as_name(name))):
            return {"names": names_like(graph, str(name))}
        case = {**self.vertex(name, offset), "time": graph.time_of(vertex), "view": None}
        case["is_unknown"] = not (graph.rows.schema or has_had_labels(self._machine, type_of(name)))
        if number is not None and graph.classes.counts[number] and not case["is_unknown"]:
            case["view"] = (self._risk if graph.is_entity(name) else self._view)(vertex, number)
        return case | {"around": None if graph.is_entity(name) else surroundings(graph, vertex, number)}

    def _view(self, vertex: int, number: int) -> dict[str, Any] | None:
        label = next(key for key, its in self._graph.classes.keys.items() if its == number)
        with self.explaining(label):
            answer = self._runtime.ask(
                Predict(vertex=self._graph.names[vertex], explain=True, record=False, fresh=True)
            )
        view = {"label": label, "probability": answer.probabilities.get(label, 0.0)}
        return None if answer.basis == "none" else view | (answer.explanation or {})

    def _risk(self, entity: int, number: int) -> dict[str, Any]:
        from sapflow.reads.queue import risk_of

        return {
            "label": self._graph.classes.names[number],
            "probability": risk_of(*self._scanning, entity, number),
        }

    @contextlib.contextmanager
    def explaining(self, label: Label) -> Iterator[None]:
        """Within this block, a vertex's explanation is of one class: its `for`, `against` and `drivers`."""
        from sapflow.reads.vertex_reasons import explain_class

        task = self._machine.vertices
        usual, task.explain = task.explain, functools.partial(explain_class, label)
        try:
            yield
        finally:
            task.explain = usual
