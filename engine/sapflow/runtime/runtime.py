"""An engine's machine under its guard. It imports Numba only once there is a machine to make."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from operator import length_hint
from typing import TYPE_CHECKING, Any, Protocol

import msgspec

from sapflow.events import kinds
from sapflow.events.answers import Prediction
from sapflow.events.errors import EventError, brief
from sapflow.events.options import STATE_VERSION, Options, reopened
from sapflow.events.parsing import numbering
from sapflow.events.training import Hook
from sapflow.events.values import Name, plain
from sapflow.runtime.guard import Guard, Result

if TYPE_CHECKING:
    from sapflow.runtime.tasks.task import Explain

OnError = Callable[[int, EventError], None]
_READ_AHEAD = 1024  # events


class HasRuntime(Protocol):
    """An `Engine`."""

    _runtime: "Runtime"


class Runtime:
    def __init__(
        self,
        options: Options,
        hook: Hook | None,
        vertex_hook: Hook | None,
        workers: int | None,
        explain: "Explain",
    ) -> None:
        for name, given in (("retrain_hook", hook), ("vertex_hook", vertex_hook)):
            if given is not None and not callable(given):
                raise ValueError(f"{name} must be a function of one batch, not {brief(given)}")
        if workers is not None and (type(workers := plain(workers)) is not int or workers < 1):
            raise ValueError(f"workers must be an integer from 1 up, not {brief(workers)}")
        self.guard, self.workers = Guard(), workers
        self.guard.run(self._start, options, hook, vertex_hook, explain)

    def _start(
        self, options: Options, hook: Hook | None, vertex_hook: Hook | None, explain: "Explain"
    ) -> None:
        """Under the guard, since Ctrl-C could leave Numba half imported."""
        from sapflow.runtime import handlers, rows, snapshots
        from sapflow.runtime.machine import Machine

        self._handlers, self._rows, self._snapshots = handlers, rows, snapshots
        self.machine = Machine(options, hook, self.workers, self.guard.lend, vertex_hook)
        self.machine.vertices.explain = self.machine.signs.explain = explain

    def send(self, event: kinds.Event) -> None:
        self.guard.run(self._handlers.apply, self.machine, (event,), [])

    def ask(self, event: kinds.Predict | kinds.Row) -> Prediction:
        return self.guard.run(self._handlers.apply_now, self.machine, event)

    def apply(self, events: Iterable[Any], on_error: OnError | None) -> list[Prediction]:
        """A list is one piece of work. Any other iterable is a user's code, and may use the engine."""
        if isinstance(events, Mapping | str | bytes):
            raise TypeError("apply takes an iterable of events: put a single event in a list")
        answers: list[Prediction] = []

        def apply_all() -> None:
            guard, apply = self.guard, self._handlers.apply
            for done, batch in self._parts(events) if type(events) is list else enumerate(zip(events)):
                left = iter(batch)
                while length_hint(left):
                    try:
                        guard.run(apply, self.machine, left, answers, guard.held)
                    except EventError as error:
                        place = len(batch) - length_hint(left) - 1
                        error.index, error.predictions = done + place, answers
                        if on_error is None:
                            raise
                        self.machine.read_ahead = {}  # `on_error` may change the values
                        self.reject(*numbering(batch[place]))
                        on_error(done + place, error)

        self.in_bulk(apply_all)
        return answers

    def _parts(self, events: list[Any]) -> Iterator[tuple[int, Sequence[Any]]]:
        """Each with its first place, and with its rows read."""
        done = 0
        while part := events[done : done + _READ_AHEAD]:
            self._rows.read_ahead(self.machine, part)
            yield done, part
            done += len(part)

    def reject(self, producer: Name | None, seq: int | None, offset: int | None) -> None:
        self.guard.run(self._handlers.reject, self.machine, producer, seq, offset)

    def configure(self, schema: Mapping[str, Any] | None) -> None:
        if schema is not None:
            self.guard.run(self._rows.configure, self.machine, schema)

    def read(self, read: Callable[..., Result], *arguments: Any) -> Result:
        """A read changes nothing, so it may fail or be interrupted anywhere."""
        return self.guard.call(lambda: self.guard.run(self.machine.tape.settle) or read(*arguments))

    def in_bulk(self, many: Callable[[], object]) -> None:
        """Run a function that does much work, and leave none of that waiting, however it ends."""

        def then_settle() -> None:
            try:
                many()
            finally:
                self.machine.read_ahead = {}
                if not self.guard.failure:
                    self.guard.run(self.machine.tape.settle)

        self.guard.call(then_settle)

    def state(self) -> dict[str, Any]:
        return self.read(self._snapshots.state_of, self.machine)

    def restore(self, state: Mapping[str, Any]) -> None:
        self.guard.run(self._snapshots.restore, self.machine, state)

    def arguments(self) -> tuple[Any, ...]:
        """Those of `Engine.from_state`, for a copy."""
        return (
            self.state(),
            self.machine.sign_retraining.hook,
            self.workers,
            self.machine.vertex_retraining.hook,
        )


def options_for(state: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The options of an engine that is to take this state."""
    if state["version"] > STATE_VERSION:
        raise ValueError(f"the state has version {state['version']}, from a later release of sapflow")
    return msgspec.structs.asdict(reopened(state["options"], given))


class Retraining:
    """Set `clock`, to `time.perf_counter` for example, to have the summary time each retraining run."""

    __slots__ = ("_schedules",)

    def __init__(self, runtime: Runtime) -> None:
        self._schedules = runtime.read(
            lambda: (runtime.machine.sign_retraining, runtime.machine.vertex_retraining)
        )

    @property
    def clock(self) -> Callable[[], float] | None:
        return self._schedules[0].clock

    @clock.setter
    def clock(self, clock: Callable[[], float] | None) -> None:
        for schedule in self._schedules:
            schedule.clock = clock
