"""The runs of one task, signs or vertices, and which model is in use.

By default a run happens at the end of the event that makes it due, so its model starts at a fixed place in
the stream. While `deferred`, the request waits in `pending` for a `Driver` to have it trained elsewhere.
"""

import copy
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, cast

from sapflow.compiled import Array
from sapflow.events.summaries import Run, Runs
from sapflow.events.training import Hook
from sapflow.events.values import Name
from sapflow.models import training
from sapflow.models.requests import Request
from sapflow.models.training import Lend, Outcome
from sapflow.models.vertex_training import Map

_LOG = logging.getLogger("sapflow.retraining")
_COUNTS = ("runs", "failures", "skipped", "models")
_REQUESTS = ("pending", "stored", "overtaken")
_STORED = (*_COUNTS, *_REQUESTS, "_trees", "_columns", "_faulty", "last", "last_failure")


def _kept_request(role: str) -> Any:
    """A request that vertices are erased from when it is next read, so that many erases share one copy."""

    def read(schedule: "Schedule") -> Request | None:
        request, erased = schedule._requests[role]
        if request and erased:
            write(schedule, request := schedule._without(request, erased))
        return request

    def write(schedule: "Schedule", request: Request | None) -> None:
        schedule._requests[role] = request, set()

    return property(read, write)


class Schedule(ABC):
    """`runs` counts those that ended well, `failures` those that did not, and `skipped` the rest.

    `stored` is the request that a user's model in use was trained on: a model is code, and is not stored.
    `overtaken` is the one that a slow driver may be at work on.
    """

    pending, stored, overtaken = map(_kept_request, _REQUESTS)

    def __init__(self, every: int, hook: Hook | None, lend: Lend) -> None:
        self.hook, self.every, self._lend = hook, every, lend
        self.deferred = False
        self.each: Map = map
        self.scorer: Callable[[Array], Array] | None = None
        self.clock: Callable[[], float] | None = None
        self.runs = self.failures = self.skipped = self.models = 0
        self._requests: dict[str, tuple[Request | None, set[Name]]] = {
            role: (None, set()) for role in _REQUESTS
        }
        self.last: Run | None = None
        self.last_failure: str | None = None
        self._trees: dict[str, Any] | None = None
        self._columns: dict[str, list[str]] | None = None
        self._model: Any = None
        self._faulty = False  # whether the model in use has been counted as failing

    @abstractmethod
    def _freeze(self) -> Request:
        """The examples as they stand."""

    @abstractmethod
    def _load(self) -> None:
        """Put `_trees` to use, or a user's model that reads `_columns`."""

    def _meet_model(self) -> None:  # noqa: B027
        """A new model has been loaded."""

    @abstractmethod
    def _erase_examples(self, vertex: int, name: Name) -> None: ...

    @abstractmethod
    def _without(self, request: Request, names: set[Name]) -> Request:
        """The request less all that it has about these vertices."""

    @property
    def has_pending(self) -> bool:
        """Another thread may ask this."""
        return self._requests["pending"][0] is not None

    @property
    def external(self) -> bool:
        """Whether the model in use is a user's."""
        return self._columns is not None

    def here(self, clock: Callable[[], float] | None) -> None:
        self.deferred, self.scorer, self.clock = False, None, clock

    def elsewhere(self, scorer: Callable[[Array], Array] | None, hook: Hook | None) -> None:
        self.deferred, self.scorer, self.hook = True, scorer, hook

    def request(self) -> None:
        """A run is due."""
        if self.pending is not None:
            self.skipped += 1
            self.overtaken = self.overtaken or self.pending
        self.pending = self._freeze()
        if self.deferred:
            return
        start = self.clock() if self.clock else 0.0
        outcome, model = training.train(self.pending, self.hook, self._lend, self.each)
        if self.accept({**outcome, "seconds": self.clock() - start if self.clock else None}):
            self._model = model

    def begin(self) -> None:
        """The driver has taken `pending`, which must now be kept even if a newer request overtakes it."""
        self.overtaken = None

    def accept(self, outcome: Outcome) -> bool:
        """Take the outcome of a run. True if it has a model that answers from the next event on."""
        number = outcome["number"]
        requests = [request for request in (self.overtaken, self.pending) if request]
        if self.pending is not None and self.pending["number"] == number:
            self.pending = None
        else:
            self.skipped = max(0, self.skipped - 1)  # it was counted when it was overtaken
        self.overtaken = None
        if outcome["skipped"]:
            self.skipped += 1
            _LOG.info("Retraining batch %d was skipped: %s.", number, outcome["skipped"])
            return False
        self.last = cast(Run, {key: outcome.get(key) for key in Run.__annotations__})
        if outcome["failure"]:
            self._fail(f"batch {number}: {outcome['failure']}")
            return False
        self.runs += 1
        trained_on = next((request for request in requests if request["number"] == number), None)
        return bool(outcome["external"] or outcome["trees"]) and self._adopt(outcome, trained_on)

    def _adopt(self, outcome: Outcome, trained_on: Request | None) -> bool:
        self._use(outcome["trees"], outcome["columns"], trained_on if outcome["external"] else None)
        self._meet_model()
        self.models += 1
        return True

    def _use(self, trees: dict[str, Any] | None, columns: Any = None, stored: Request | None = None) -> None:
        self._trees, self._columns = copy.deepcopy((trees, columns))
        self.stored, self._model, self._faulty = stored, None, False
        self._load()

    def _fail(self, cause: str) -> None:
        self.failures += 1
        self.last_failure = cause
        _LOG.warning("Retraining failed on %s", cause)

    def erase(self, vertex: int, name: Name) -> None:
        self._erase_examples(vertex, name)
        for request, erased in self._requests.values():
            if request:
                erased.add(name)
        if self.last_failure and training.quotes(self.last_failure, str(name)):
            self.last_failure = "an earlier batch: the cause named an erased vertex"
            if self.last and self.last["failure"]:
                self.last["failure"] = self.last_failure

    def summary(self) -> Runs:
        return {
            "runs": self.runs,
            "failures": self.failures,
            "skipped": self.skipped,
            "model": "hook" if self.external else "built-in" if self._trees else None,
            "last": copy.copy(self.last),
            "last_failure": self.last_failure,
        }

    def _troubles(self, subject: str) -> list[str]:
        found, last = [], dict(self.last or {})
        if self.last_failure and (last.get("failure") or self._faulty):
            found.append(f"{subject} failed on {self.last_failure}")
        if last.get("converged") is False:
            found.append(
                f"The last batch's weights stopped short of their target, with a gap of {last['gap']:.2%}."
            )
        if self.external and not (self.deferred or self.scorer) and self._model is None:
            found.append(
                "The stored engine used a hook's model, which is out of use until the next retraining."
            )
        return found

    def state(self) -> dict[str, Any]:
        return copy.deepcopy({name.lstrip("_"): getattr(self, name) for name in _STORED})

    def restore(self, state: dict[str, Any]) -> None:
        """With a hook, a user's model is trained again on the batch that it came from."""
        for name in _STORED:
            setattr(self, name, copy.deepcopy(state[name.lstrip("_")]))
        self._load()
        if self.hook and self.stored:
            _, self._model = training.train(self.stored, self.hook, self._lend)
