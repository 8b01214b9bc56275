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
from sapflow.events.readings import MAX_PAGE, Alert, Alerts, Top, VertexPage, Watches
from sapflow.events.summaries import Partition, Summary
from sapflow.events.values import Given, Label, Name, as_name, plain, text_of
from sapflow.features.inputs import proposed_by
from sapflow.reads.partition import partition
from sapflow.runtime.runtime import HasRuntime

_LATEST_ALERTS = 50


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

    def schema(self) -> dict[str, Any] | None:
        return self._read(lambda: schema.to_dict() if (schema := self._graph.rows.schema) else None)

    @property
    def configured_schema(self) -> dict[str, Any] | None:
        """The last that was given as an option."""
        return self._graph.rows.configured

    def top(self, label: Given, k: int, of_type: str | None) -> Top:
        from sapflow.reads.scans import Ranking

        return self._read(lambda: Ranking(*self._scanning, label, k, of_type).whole())

    def frame(self, vertices: Iterable[Given] | None) -> Any:
        import pandas

        from sapflow.reads.scans import answer_columns

        names = None if vertices is None else _names(vertices)
        return pandas.DataFrame(self._read(answer_columns, *self._scanning, names))

    def vertex(self, name: Given, offset: int = 0, limit: int = 100) -> VertexPage:
        from sapflow.reads.vertex_page import vertex_named, vertex_page

        offset, limit = checks.count("offset", offset, 0), checks.count("limit", limit, 0, MAX_PAGE)

        def read() -> VertexPage:
            vertex = vertex_named(self._graph, as_name(name))
            answer = self._runtime.ask(Predict(vertex=self._graph.names[vertex], explain=True, record=False))
            return vertex_page(self._graph, vertex, offset, limit, answer.to_dict())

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
        self, label: Label, k: int, of_type: str | None
    ) -> tuple[Callable[[], None], Callable[[int], Top | None]]:
        """`Engine.top` in parts, with events between them.

        The first function is called once, on any thread. The second looks at so many more vertices, until
        it has the result.
        """
        from sapflow.reads.scans import Ranking

        read = self._read
        ranking = read(lambda: Ranking(*self._scanning, label, k, of_type))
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
        return self._runtime.apply([Predict(vertex=name, record=False) for name in names], None), reached

    def review(self) -> dict[str, Any]:
        """The `classes`, the rarest first; the `watches`; and the latest `alerts`, with any `known` label."""
        graph, classes, watches = self._graph, self._graph.classes, self.watches()["watches"]
        latest = self._machine.alerts.after(self.last_alert - _LATEST_ALERTS, _LATEST_ALERTS)

        def known(name: Name) -> Label | None:
            found = graph.named_vertex(graph.names.find(name))
            return None if "assumed" in found else found["label"]

        return {
            "classes": sorted(
                classes.keys, key=lambda key: (classes.counts[classes.keys[key]], text_of(key))
            ),
            "watches": watches,
            "is_low_on_credit": bool(self._machine.watcher and self._machine.watcher.is_low_on_credit),
            "alerts": [alert | {"known": known(alert["vertex"])} for alert in latest],
        }

    def case(self, name: Name, label_text: str | None) -> dict[str, Any]:
        """`Engine.vertex`, with what is `around` it, and a `view` of one class, its label set aside."""
        from sapflow.reads.vertex_page import surroundings

        page, view, number = self.vertex(name), None, None
        for label in [key for key in self.classes if text_of(key) == label_text]:
            with self.explaining(label):
                answer = self._runtime.ask(Predict(vertex=name, explain=True, record=False, fresh=True))
            if answer.basis == "none":
                break
            view = {"label": label, "probability": answer.probabilities.get(label, 0.0)}
            view, number = view | (answer.explanation or {}), self._graph.classes.keys[label]
        return {
            **page,
            "view": view,
            "around": surroundings(self._graph, self._graph.names.find(name), number),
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
