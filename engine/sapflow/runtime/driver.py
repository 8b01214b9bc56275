"""What a program that runs an engine may do to it, beyond its public methods."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from sapflow.events import parse
from sapflow.events.errors import EventError
from sapflow.events.options import STATE_VERSION

if TYPE_CHECKING:  # so that Numba is loaded only once there is an engine
    from sapflow.compiled import Array
    from sapflow.events.answers import Prediction
    from sapflow.events.training import Hook
    from sapflow.events.values import Name
    from sapflow.graph.graph import Graph
    from sapflow.models.requests import Request
    from sapflow.models.training import Outcome
    from sapflow.runtime.guard import Result
    from sapflow.runtime.recorder import Entries
    from sapflow.runtime.runtime import HasRuntime, OnError
    from sapflow.tape.steps import Page
    from sapflow.tape.tape import Forests


class Driver:
    """Moves an engine's slow work elsewhere. It has no state, so make one wherever it is needed."""

    def __init__(self, engine: HasRuntime, task: str = "edge") -> None:
        """What it does about retraining is for one task, "edge" or "vertex"."""
        self._machine, self._guard = engine._runtime.machine, engine._runtime.guard
        self._retraining = {"edge": self._machine.sign_retraining, "vertex": self._machine.vertex_retraining}[
            task
        ]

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
    def has_pending(self) -> bool:
        """Any thread may ask this, even while the engine is at work."""
        return self._retraining.has_pending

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

    def accept(self, outcome: Outcome) -> bool:
        """True if it has a model that answers from the next event on."""
        from sapflow.runtime.migrations import migrate_outcome

        return self._settled(self._retraining.accept, migrate_outcome(outcome, self._machine.version))

    @property
    def takes_columns(self) -> bool:
        """Whether `link_all` may be called now: a clock or a watch must see each link by itself."""
        return not (self._machine.retention or self._machine.watcher)

    @property
    def removals(self) -> int:
        """While this stays the same, so does every vertex's number."""
        return self._machine.graph.names.removals

    def link_all(self, vertices: Array, names: list[Name], weights: Array, removals: int) -> bool:
        """As a link event for each two of `vertices`. Where one is 0, the next name's number is put there.

        The names and the weights must have been checked. False, with nothing done, if another thread has
        added a watch, or removed a vertex since the numbers were found.
        """

        def link() -> bool:
            if is_current := self.takes_columns and removals == self.removals:
                self._machine.linker.link_all(vertices, names, weights)
                self._machine.ledger.events += len(weights)
            return is_current

        return self._guard.call(lambda: self._guard.run(link))

    @property
    def events(self) -> int:
        return self._machine.ledger.events

    def seek(self, offsets: Mapping[str, int | None]) -> None:
        """Make these the producers' last offsets, with no event. None forgets one."""
        for producer, offset in offsets.items():
            self._guard.run(self._machine.duplicates.seek, producer, offset)

    def answer_again(self, events: list[Any], on_error: OnError) -> list[Prediction]:
        """As `Engine.apply` for events that have all been applied before, but they are not even counted."""
        from sapflow.runtime.handlers import answer_again

        answers: list[Prediction] = []
        for index, event in enumerate(events):
            try:
                self._guard.run(answer_again, self._machine, parse(event), answers)
            except EventError as error:
                on_error(index, error)
        self._guard.run(self._machine.tape.settle)
        return answers

    def record(self, whole: bool = True) -> None:
        """From now on, collect what `take_entries` gives; or unless `whole`, only the `erasures`."""
        from sapflow.runtime.recorder import Recorder

        if not (self._machine.recorder and self._machine.recorder.whole == whole):
            self._machine.recorder = self._settled(Recorder, self._machine.vertices, whole)

    def take_entries(self) -> Entries:
        """What has been served, judged and erased since the last call."""
        assert self._machine.recorder
        return self._guard.run(self._machine.recorder.take)

    @property
    def erasures(self) -> list[str]:
        """The names among those entries, if any are collected."""
        return recorder.erasures if (recorder := self._machine.recorder) else []

    @contextlib.contextmanager
    def replaying(self, answers: bool, version: int) -> Iterator[None]:
        """Within this block, events do what they did under this stored version.

        Without `answers`, a question changes all that it would, but its answer stays blank.
        """
        from sapflow.runtime.migrations import follow_format

        machine = self._machine
        machine.vertices.answers = machine.signs.answers = answers
        self._settled(follow_format, machine, version)
        try:
            yield
        finally:
            machine.vertices.answers = machine.signs.answers = True
            follow_format(machine, STATE_VERSION)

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

    def _settled(self, function: Callable[..., Result], *arguments: object) -> Result:
        with self._guard.lock:
            self._guard.run(self._machine.tape.settle)
            self._machine.tape.asked = -1  # the last prediction may no longer stand
            return self._guard.run(function, *arguments)


def end_labels(engine: HasRuntime, count: int) -> None:
    """For the core's batch methods: the last `count` labels were a load, to be trained on whole."""
    Driver(engine)._settled(engine._runtime.machine.vertices.end_load, count)


def settled_graph(engine: HasRuntime) -> Graph:
    """For the core's batch methods, to read."""
    return engine._runtime.read(lambda: engine._runtime.machine.graph)
