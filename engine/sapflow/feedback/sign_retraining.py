"""Retraining for signs: a run after every `retrain_every` of them, on a window of the latest examples."""

from functools import partial
from typing import Any

import numpy as np

from sapflow.compiled import Array
from sapflow.events.options import Options
from sapflow.events.training import Hook
from sapflow.events.values import Name
from sapflow.feedback.sign_batches import MOST_DESCRIBED, described_columns, freeze, without
from sapflow.feedback.sign_examples import Examples, Snapshots
from sapflow.graph.names import Names
from sapflow.models import training
from sapflow.models.experts import Layout
from sapflow.models.requests import Request
from sapflow.models.schedule import Schedule
from sapflow.models.training import Lend
from sapflow.models.trees import Trees


class SignRetraining(Schedule):
    def __init__(self, options: Options, layout: Layout, names: Names, hook: Hook | None, lend: Lend) -> None:
        super().__init__(options.retrain_every, hook, lend)
        self.examples = Examples(options.retrain_window if self.every else 0, layout)
        self.trees = Trees()
        self._names, self._inputs = names, layout.columns(options.undirected)

    def _freeze(self) -> Request:
        return freeze(self.examples.count // self.every, self.examples, self._names, self._inputs)

    def _load(self) -> None:
        places = [self._inputs.get(name, -1) for name in (self._trees["names"] if self._trees else ())]
        self.trees.load(None if -1 in places else self._trees, np.array(places))
        if self._columns and not self._inputs.keys() >= set(self._columns["inputs"]):
            self._columns = self.stored = None

    def _erase_examples(self, vertex: int, name: Name) -> None:
        self.examples.erase(vertex)

    def _without(self, request: Request, names: set[Name]) -> Request:
        return without(request, names)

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
            probabilities = np.asarray(self.scorer(features))
        else:
            scorer = partial(self._lend, training.score, self._model, whole=False)
            probabilities = training.score_each(scorer, features, failures)
        for row, cause in failures.items():
            if labelled[row] and not self._faulty:  # a question alone must leave no trace
                self._faulty = True
                self._fail(f"a later pair: {cause}")
        with np.errstate(all="ignore"):
            return np.log(probabilities) - np.log1p(-probabilities)

    def warnings(self, events: int) -> list[str]:
        found, labels, last = [], self.examples.count, dict(self.last or {})
        if self.hook and not self.every:
            found.append("The retraining hook never runs, since retrain_every is 0.")
        elif self.hook and events and not labels:
            found.append(
                "The retraining hook has not run: only edge labels make examples for it, and none have come. "
                "The hook for vertices is --vertex-hook."
            )
        elif self.hook and 0 < labels < self.every:
            found.append(
                f"The retraining hook has not run: it runs after every {self.every:,} edge labels "
                f"(--retrain-every), and {labels:,} have come."
            )
        if self.hook and last.get("features_left_out"):
            found.append(
                f"The last batch had columns for its {MOST_DESCRIBED} commonest described features, "
                f"and left out {last['features_left_out']:,}."
            )
        return found + self._troubles("Retraining")

    def state(self) -> dict[str, Any]:
        return super().state() | {"examples": self.examples.state()}

    def restore(self, state: dict[str, Any]) -> None:
        self.examples.restore(state["examples"])
        super().restore(state)
