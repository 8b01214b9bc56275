"""When to retrain, and which model is in use.

By default a run happens at the end of the event that makes it due, so its model starts at a fixed place in
the stream. While `deferred`, the request waits in `pending` for a `Driver` to have it trained elsewhere.
"""

import copy
import logging
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np

from sapflow.compiled import Array
from sapflow.events.options import Options
from sapflow.events.summaries import Run, Runs
from sapflow.events.training import Hook
from sapflow.events.values import Name
from sapflow.graph.names import Names
from sapflow.learning import training
from sapflow.learning.boosting import Trees
from sapflow.learning.examples import Examples, Snapshots
from sapflow.learning.layout import Layout
from sapflow.learning.requests import MOST_DESCRIBED, Request, described_columns, freeze, without
from sapflow.learning.training import Lend, Outcome

_LOG = logging.getLogger("sapflow.retraining")
_COUNTS = ("runs", "failures", "skipped", "models")
_MODEL = ("stored", "_trees", "_columns", "_faulty")
_STORED = (*_COUNTS, *_MODEL, "pending", "last", "last_failure", "_overtaken")


class Retraining:
    """`runs` counts those that ended well, `failures` those that did not, and `skipped` the rest.

    `stored` is the request that a user's model in use was trained on: a model is code, and is not stored.
    """

    def __init__(self, options: Options, layout: Layout, names: Names, hook: Hook | None, lend: Lend) -> None:
        self.hook, self.every, self._lend = hook, options.retrain_every, lend
        self.deferred = False
        self.scorer: Callable[[Array], Array] | None = None
        self.clock: Callable[[], float] | None = None
        self.examples = Examples(options.retrain_window if self.every else 0, layout)
        self.trees = Trees()
        self.runs = self.failures = self.skipped = self.models = 0
        self.pending: Request | None = None
        self.stored: Request | None = None
        self.last: Run | None = None
        self.last_failure: str | None = None
        self._names, self._inputs = names, layout.columns(options.undirected)
        self._overtaken: Request | None = None  # the one that a slow driver may be at work on
        self._trees: dict[str, Any] | None = None
        self._columns: dict[str, list[str]] | None = None
        self._model: Any = None
        self._faulty = False  # whether the model in use has been counted as failing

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
            self._overtaken = self._overtaken or self.pending
        self.pending = freeze(self.examples.count // self.every, self.examples, self._names, self._inputs)
        if self.deferred:
            return
        start = self.clock() if self.clock else 0.0
        outcome, model = training.train(self.pending, self.hook, self._lend)
        self.accept({**outcome, "seconds": self.clock() - start if self.clock else None})
        if model is not None:
            self._model = model

    def begin(self) -> None:
        """The driver has taken `pending`, which must now be kept even if a newer request overtakes it."""
        self._overtaken = None

    def accept(self, outcome: Outcome) -> None:
        """Take the outcome of a run. Its model, if it has one, answers from the next event on."""
        number = outcome["number"]
        requests = [request for request in (self._overtaken, self.pending) if request]
        if self.pending is not None and self.pending["number"] == number:
            self.pending = None
        else:
            self.skipped = max(0, self.skipped - 1)  # it was counted when it was overtaken
        self._overtaken = None
        if outcome["skipped"]:
            self.skipped += 1
            _LOG.info("Retraining batch %d was skipped: %s.", number, outcome["skipped"])
            return
        self.last = cast(Run, {key: outcome.get(key) for key in Run.__annotations__})
        if outcome["failure"]:
            self._fail(f"batch {number}: {outcome['failure']}")
            return
        self.runs += 1
        if outcome["external"] or outcome["trees"]:
            self._trees, self._columns = copy.deepcopy((outcome["trees"], outcome["columns"]))
            trained_on = (request for request in requests if request["number"] == number)
            self.stored = next(trained_on, None) if outcome["external"] else None
            self._model, self._faulty = None, False
            self.trees.load(self._trees, self._inputs)
            self.models += 1

    def _fail(self, cause: str) -> None:
        self.failures += 1
        self.last_failure = cause
        _LOG.warning("Retraining failed on %s", cause)

    def log_odds(self, rows: Array, snapshots: list[Snapshots | None], labelled: Array) -> Array:
        """A user's model's opinion of these rows: NaN where it has none."""
        assert self._columns is not None
        if self.scorer is None and self._model is None:
            return np.full(len(rows), np.nan)
        places = {digest: place for place, digest in enumerate(self._columns["described"])}
        inputs = rows[:, [self._inputs[name] for name in self._columns["inputs"]]]
        features = np.hstack([inputs, described_columns(snapshots, places)])
        failures: dict[int, str] = {}
        if self.scorer:
            shares = np.asarray(self.scorer(features))
        else:
            scorer = partial(self._lend, training.score, self._model, whole=False)
            shares = training.score_each(scorer, features, failures)
        for row, cause in failures.items():
            if labelled[row] and not self._faulty:  # a question alone must leave no trace
                self._faulty = True
                self._fail(f"a later pair: {cause}")
        with np.errstate(all="ignore"):
            return np.log(shares) - np.log1p(-shares)

    def erase(self, vertex: int, name: Name) -> None:
        self.examples.erase(vertex)
        self.pending, self.stored = without(self.pending, name), without(self.stored, name)
        self._overtaken = without(self._overtaken, name)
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

    def warnings(self, events: int) -> list[str]:
        found, labels, last = [], self.examples.count, dict(self.last or {})
        if self.hook and not self.every:
            found.append("The retraining hook never runs, since retrain_every is 0.")
        elif self.hook and events and not labels:
            found.append(
                "The retraining hook has not run: only edge labels make examples, and none have come."
            )
        elif self.hook and 0 < labels < self.every:
            found.append(
                f"The retraining hook has not run: it runs after every {self.every:,} edge labels "
                f"(--retrain-every), and {labels:,} have come."
            )
        if self.last_failure and (last.get("failure") or self._faulty):
            found.append(f"Retraining failed on {self.last_failure}")
        if last.get("converged") is False:
            found.append(
                f"The last batch's weights stopped short of their target, with a gap of {last['gap']:.2%}."
            )
        if self.hook and last.get("features_left_out"):
            found.append(
                f"The last batch had columns for its {MOST_DESCRIBED} commonest described features, "
                f"and left out {last['features_left_out']:,}."
            )
        if self.external and not (self.deferred or self.scorer) and self._model is None:
            found.append(
                "The stored engine used a hook's model, which is out of use until the next retraining."
            )
        return found

    def state(self) -> dict[str, Any]:
        stored = {name.lstrip("_"): getattr(self, name) for name in _STORED}
        return {**copy.deepcopy(stored), "examples": self.examples.state()}

    def restore(self, state: dict[str, Any]) -> None:
        """With a hook, a user's model is trained again on the batch that it came from."""
        for name in _STORED:
            setattr(self, name, copy.deepcopy(state[name.lstrip("_")]))
        self.examples.restore(state["examples"])
        self.trees.load(self._trees, self._inputs)
        if self._columns and not self._inputs.keys() >= set(self._columns["inputs"]):
            self._columns = self.stored = None
        if self.hook and self.stored:
            _, self._model = training.train(self.stored, self.hook, self._lend)
