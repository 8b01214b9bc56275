"""What a program that runs an engine may do to it, beyond its public methods."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Collection, Iterator
from typing import TYPE_CHECKING, Any

from sapflow.events import Predict
from sapflow.events.values import text_of

if TYPE_CHECKING:  # so that Numba is loaded only once there is an engine
    from sapflow.compiled import Array
    from sapflow.engine import Engine
    from sapflow.events.answers import Prediction
    from sapflow.events.readings import Alert, Top
    from sapflow.events.training import Hook
    from sapflow.events.values import Label, Name
    from sapflow.graph.graph import Graph
    from sapflow.learning.requests import Request
    from sapflow.learning.training import Outcome
    from sapflow.tape.steps import Page
    from sapflow.tape.tape import Forests

_LATEST_ALERTS = 50


class Driver:
    """Moves an engine's slow work elsewhere, or splits it. It has no state, so make one at need."""

    def __init__(self, engine: Engine, task: str = "edge") -> None:
        """What it does about retraining is for one task, "edge" or "vertex"."""
        self._engine, self._machine, self._guard = engine, engine._machine, engine._guard
        self._retraining = {"edge": self._machine.retraining, "vertex": self._machine.vertex_retraining}[task]

    def retrain_here(self, clock: Callable[[], float] | None = None) -> None:
        """Have each run happen in the event that makes it due, as in a new engine, timed by this clock."""
        self._settled(self._retraining.here, clock)

    def retrain_elsewhere(
        self, scorer: Callable[[Array], Array] | None = None, hook: Hook | None = None
    ) -> None:
        """Have each run wait in `pending`, for `begin`, `train` and `accept`.

        `scorer` stands in for a user's model: what `score` gives, or NaN. `hook` is never called,
        and only tells the summary's warnings that there is one.
        """
        self._settled(self._retraining.elsewhere, scorer, hook)

    @property
    def pending(self) -> Request | None:
        return self._retraining.pending

    @property
    def stored(self) -> Request | None:
        """The request that the user's model in use was trained on."""
        return self._retraining.stored

    def begin(self) -> None:
        """`pending` has been taken, and must now be kept even if a newer request overtakes it."""
        self._settled(self._retraining.begin)

    def accept(self, outcome: Outcome) -> None:
        """Its model, if it has one, answers from the next event on."""
        self._settled(self._retraining.accept, outcome)

    @property
    def classes(self) -> Collection[Label]:
        """Those that an answer about a vertex would name."""
        return self._machine.graph.classes.keys

    def has_vertex(self, name: Name) -> bool:
        return bool(self._machine.graph.names.find(name))

    @property
    def last_alert(self) -> int:
        """The number of the latest, once the engine has been read or `apply` has returned."""
        return self._machine.alerts.last

    def alerts_after(self, number: int) -> list[Alert]:
        """Likewise. They are not paged."""
        return self._machine.alerts.after(number, self.last_alert)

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
        census = ranking.scorer.census
        return census.take if census else lambda: None, lambda count: read(lambda: ranking.advance(count))

    def load_census(self) -> None:
        """Load the compiled code that a large ranking needs, which would otherwise hold up other threads."""
        from sapflow.forests.census import Census

        machine = self._machine
        self._engine._read(lambda: Census(machine.graph, self._guard.run(machine.committee.awake)).take())

    def answers_after(
        self, place: int, count: int, of_type: str | None
    ) -> tuple[list[Prediction], int | None]:
        """For the unlabelled vertices among so many after this place; and the place reached, or None."""
        from sapflow.reads.scans import unlabelled_after

        names, reached = self._engine._read(
            lambda: unlabelled_after(self._machine.graph, place, count, of_type)
        )
        return self._engine.apply([Predict(vertex=name, record=False) for name in names]), reached

    def review(self) -> dict[str, Any]:
        """The `classes`, the rarest first; the `watches`; and the latest `alerts`, with any `known` label."""
        graph, watches = self._machine.graph, self._engine.watches()["watches"]
        classes, latest = (
            graph.classes,
            self._engine.alerts(max(0, self.last_alert - _LATEST_ALERTS))["alerts"],
        )

        def known(name: Name) -> Label | None:
            vertex = graph.names.find(name)
            return classes.names[classes.of[vertex]] if graph.is_known(vertex) else None

        by_count = sorted(classes.keys, key=lambda key: (classes.counts[classes.keys[key]], text_of(key)))
        return {
            "classes": by_count,
            "watches": watches,
            "alerts": [alert | {"known": known(alert["vertex"])} for alert in latest],
        }

    def case(self, name: Name, label: Label | None) -> dict[str, Any]:
        """`Engine.vertex`, with what is `around` it, and a `view` of one class, its label set aside."""
        from sapflow.reads.vertex_page import surroundings

        graph, page = self._machine.graph, self._engine.vertex(name)
        label = next(
            (key for key in self.classes if label is not None and text_of(key) == text_of(label)), None
        )
        view = None
        if label is not None:
            with self.explaining(label):
                answer = self._engine.predict(name, explain=True, record=False, fresh=True)
            chance = answer.probabilities.get(label, 0.0)
            view = {
                "label": label,
                "probability": chance,
                "basis": answer.basis,
                **(answer.explanation or {}),
            }
        number = None if label is None else graph.classes.keys[label]
        return {**page, "view": view, "around": surroundings(graph, graph.names.find(name), number)}

    @contextlib.contextmanager
    def replaying(self, answers: bool, version: int) -> Iterator[None]:
        """Within this block, events do what they did under this stored version.

        Without `answers`, a question changes all that it would, but its answer stays blank.
        """
        machine = self._machine
        machine.vertices.answers = machine.signs.answers = answers
        machine.ledger.count_bytes(version > 1)
        try:
            yield
        finally:
            machine.vertices.answers = machine.signs.answers = True
            machine.ledger.count_bytes(True)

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

    @contextlib.contextmanager
    def forests_from(self, make: Callable[[Page], Forests]) -> Iterator[None]:
        """Within this block, these forests take the place of the engine's."""
        tape, committee = self._machine.tape, self._machine.committee
        self._settled(committee.rest)
        tape.forests = make(tape.page)
        try:
            yield
        finally:
            tape.forests = committee  # which starts from the graph as it stands, whatever waits
            committee.reserve()

    def _settled(self, function: Callable[..., object], *arguments: object) -> None:
        with self._guard.lock:
            self._guard.run(self._machine.tape.settle)
            self._machine.tape.asked = -1  # the last prediction may no longer stand
            self._guard.run(function, *arguments)


def end_labels(engine: Engine, count: int) -> None:
    """For the core's batch methods: the last `count` labels were a load, to be trained on whole."""
    Driver(engine)._settled(engine._machine.end_labels, count)


def settled_graph(engine: Engine) -> Graph:
    """For the core's batch methods, to read."""
    return engine._read(lambda: engine._machine.graph)
