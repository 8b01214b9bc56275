"""What a program that runs an engine may read of it, beyond its public methods."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Collection, Iterator
from typing import TYPE_CHECKING, Any

from sapflow.events import Predict
from sapflow.events.values import text_of

if TYPE_CHECKING:  # so that Numba is loaded only once there is an engine
    from sapflow.engine import Engine
    from sapflow.events.answers import Prediction
    from sapflow.events.readings import Alert, Top
    from sapflow.events.values import Label, Name

_LATEST_ALERTS = 50


class Reader:
    """It has no state, and leaves no trace."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._machine, self._graph = engine, engine._machine, engine._machine.graph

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

        read = self._engine._read
        ranking = read(lambda: Ranking(*self._engine._scanning, label, k, of_type))
        inference = ranking.scorer.inference
        return inference.take if inference else lambda: None, lambda count: read(
            lambda: ranking.advance(count)
        )

    def load_batch_inference(self) -> None:
        """Load the compiled code that a large ranking needs, which would otherwise hold up other threads."""
        from sapflow.forests.batch_inference import BatchInference

        _, committee, run = self._engine._scanning
        self._engine._read(lambda: BatchInference(self._graph, run(committee.awake)).take())

    def answers_after(
        self, place: int, count: int, of_type: str | None
    ) -> tuple[list[Prediction], int | None]:
        """For the unlabelled vertices among so many after this place; and the place reached, or None."""
        from sapflow.reads.scans import unlabelled_after

        names, reached = self._engine._read(lambda: unlabelled_after(self._graph, place, count, of_type))
        return self._engine.apply([Predict(vertex=name, record=False) for name in names]), reached

    def review(self) -> dict[str, Any]:
        """The `classes`, the rarest first; the `watches`; and the latest `alerts`, with any `known` label."""
        graph, classes, watches = self._graph, self._graph.classes, self._engine.watches()["watches"]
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

        page, view, number = self._engine.vertex(name), None, None
        for label in [key for key in self.classes if text_of(key) == label_text]:
            with self.explaining(label):
                answer = self._engine.predict(name, explain=True, record=False, fresh=True)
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
