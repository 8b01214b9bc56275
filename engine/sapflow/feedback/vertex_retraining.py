"""When the model for vertices is retrained, and on which columns.

The first run is due after `FIRST` labels, and the gaps grow with the labels so far, up to `retrain_every`.
On rows, labels that surprise the built-in trees end a gap early. Built-in trees that earn nothing rest: no
row is written, and the blend answers alone. Under a schema they never do, as aggregates take long to fill.
"""

from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np

from sapflow.compiled import Array
from sapflow.events.options import Options
from sapflow.events.training import Hook
from sapflow.events.values import Name
from sapflow.features import pruning
from sapflow.features import selection as select
from sapflow.features.columns import MOST_CLASSES, MOST_FEATURES, Column, Selection, rearranged
from sapflow.features.contests import Contests
from sapflow.feedback import vertex_batches as batches
from sapflow.feedback.learner import Learner
from sapflow.feedback.registry import Registry
from sapflow.graph.names import hash_of
from sapflow.models import holdout, training
from sapflow.models.ensemble import BUILT_IN, EXTERNAL
from sapflow.models.requests import Request
from sapflow.models.schedule import Schedule
from sapflow.models.training import Lend, Outcome

FIRST = 200
_LEAST_EARNED, _WELL_EARNED = 0.01, 0.03  # of the blend's log loss
_LEAST_LOSS = 0.25  # of what the classes' frequencies alone would lose
_CHEAP_CLASSES = 6  # each has its own trees, so more must earn more
_IDLE_GAPS, _ENOUGH_RARE = 2, 400  # before a rest: gaps in a row, and labels outside the commonest class
_PATIENCE = 2  # times as many gaps, and as short a rest, where there are features or roles to learn from
_REST, _LONGEST_REST = 4, 20  # times the labels so far, and times `retrain_every`
_CHEAP = 30_000  # labels, below which a table's runs cost little
_LOOKS = 4  # in a gap, at whether the labels of rows surprise the trees
_REVIEW = 4  # runs from one contest of pairs, and one pruning, to the next
_OWN = ("labels", "due_at", "_latest_due", "_number", "_idle", "_on_trial")


class VertexRetraining(Schedule):
    """`labels` counts those accepted to learn from, and a run is due when it reaches `due_at`."""

    def __init__(self, options: Options, learner: Learner, hook: Hook | None, lend: Lend) -> None:
        self.learns = options.model == "blend"
        super().__init__(options.retrain_every * self.learns, hook, lend)
        self.learner, self.graph = learner, learner.graph
        self.ensemble, self.inputs = learner.ensemble, learner.ensemble.inputs
        self.registry = Registry(learner)
        self.labels = self._number = self._idle = 0
        self._on_trial = False  # whether they have rested, and earned nothing since
        self.due_at = self._latest_due = min(FIRST, self.every) or -1
        self._features_seen = 0
        self._lost_features = True  # whether any may have gone since the last erase

    def refit(self, lost: Collection[int] = ()) -> None:
        """Follow the graph's classes and features, of which a vertex may have lost these."""
        if not self.learns:
            return
        graph, inputs, selection = self.graph, self.inputs, self.inputs.selection
        if (features := len(graph.columns.keys)) > self._features_seen:
            inputs.reserve()
            self.learner.drift.reserve()
            selection, self._features_seen = (
                select.with_new_features(selection, graph, self._features_seen),
                features,
            )
        if len(graph.classes.names) > len(inputs.class_places) or not inputs.columns:
            self._follow(select.with_new_classes(selection, graph))
        elif selection != inputs.selection:
            self._follow(selection)
        gone = {feature for feature in lost if graph.columns.keys[feature] is None}
        self._lost_features |= bool(gone)
        if gone and not gone.isdisjoint(select.features_in(selection)):
            self.learner.forget(lambda column: column.feature in gone)
            self._load()

    def reselect(self) -> None:
        """A class, a role or an entity's label has come into use."""
        if (
            self.learns
            and (selection := select.by_counts(self.inputs.selection, self.graph)) != self.inputs.selection
        ):
            self._follow(selection)

    def lacks_attributes(self, roles: list[str], names: Collection[str]) -> bool:
        """Whether an entity in these roles has an attribute for which there is room, and no column."""
        return (
            select.with_attributes(self.inputs.selection, self.graph, roles, names) != self.inputs.selection
        )

    def add_attributes(self, roles: list[str], names: Collection[str]) -> None:
        if self.lacks_attributes(roles, names):
            self.graph.columns.add_fields(sorted(names))
            self._follow(select.with_attributes(self.inputs.selection, self.graph, roles, names))

    def _follow(self, selection: Selection) -> None:
        self.learner.follow(selection)
        self._load()

    def _contest(self) -> None:
        """Let what has no columns contend for them. What is costly to change does so only now and then."""
        inputs, trees, records = (
            self.inputs,
            self._trees,
            self.learner.examples.records[batches.fit_to_learn(self.learner)],
        )
        gains = (
            dict(zip(map(Column.of, trees["names"]), trees["gains"].tolist(), strict=True)) if trees else {}
        )
        is_review = self._number % _REVIEW == _REVIEW - 1
        selection, there = inputs.selection, records[batches.still_there(self.learner, records) > 0]
        if len(there):
            labels = np.minimum(inputs.class_places[there["label"]], MOST_CLASSES)
            contests = Contests(inputs, there["vertex"], labels, gains)
            selection = contests.of_roles(
                contests.of_features(contests.of_pairs() if is_review else selection)
            )
        if (
            is_review
            and gains
            and len(records) >= min(pruning.LEAST_EXAMPLES, self.learner.examples.window // 2)
        ):
            selection = pruning.pruned(selection, gains, partial(batches.is_gap, inputs))
        if not gains:  # a user's model gets every column
            selection = selection._replace(pruned=())
        if selection != inputs.selection:
            self._follow(selection)

    def forget_class(self, number: int) -> None:
        if not self.learns:
            return
        self.learner.forget_class(number)
        if number in self.inputs.selection.classes:
            self.registry.clear()
            self._use(None)

    def pin(self, use: int | str | None) -> None:
        """As a `model` event says, with the tape settled."""
        learner, registry = self.learner, self.registry
        if use is None and learner.is_pinned:
            self.due_at = self._latest_due = self.labels + 1 if self.every else -1
        elif isinstance(use, int):
            kept = registry.to_pin(use)
            registry.use(use)
            registry.put_back_weights(kept)
            if kept["trees"]:
                self._use(kept["trees"])
                self._follow(select.by_counts(registry.selection_of(kept), self.graph))
        if use is not None:
            learner.replay.clear()  # or a correction would bring back the weights of its checkpoints
        learner.is_pinned = use is not None

    def accept(self, outcome: Outcome) -> bool:
        return super().accept(
            outcome | {"skipped": "a model is pinned"} if self.learner.is_pinned else outcome
        )

    def _adopt(self, outcome: Outcome, trained_on: Request | None) -> bool:
        if is_taken := not outcome.get("is_worse"):
            self.registry.use(0)  # the last model's features are not to blind the new one
            super()._adopt(outcome, trained_on)
        if self.graph.rows.schema:
            self.registry.add(outcome, self.labels, not is_taken)
        return is_taken

    def can_wait(self) -> bool:
        """Whether this was only a look, which found the labels as the trees expect them."""
        if can_wait := self.labels < self._latest_due and not self.ensemble.is_surprised:
            self._look_again()
        return can_wait

    def _look_again(self) -> None:
        gap = max(FIRST // 2, min(self.every, self.labels // 8) // _LOOKS)
        self.due_at = min(self._latest_due, self.labels + gap)

    def fall_due(self) -> None:
        """Run, or begin or end a rest."""
        ensemble, selection, counts = self.ensemble, self.inputs.selection, self.graph.labels.counts
        earned = self._earned()
        is_worth_more = self.labels < _CHEAP if selection.of_rows else earned >= _WELL_EARNED
        gap = self.labels // (8 if is_worth_more else 4)
        self.due_at = self._latest_due = self.labels + min(self.every, max(FIRST // 2, gap))
        self.learner.log.grow()
        if self.learner.is_pinned:
            return
        if ensemble.online_loss:
            least = _LEAST_EARNED * max(1, np.count_nonzero(counts[self.inputs.classes]) / _CHEAP_CLASSES)
            self._idle = self._idle + 1 if earned < least and ensemble.source == BUILT_IN else 0
            self._on_trial &= self._idle > 0
        ensemble.online_loss = ensemble.mixed_loss = ensemble.excess = ensemble.variance = 0.0
        patience = _PATIENCE if selection.own or selection.roles else 1
        is_idle = self._idle >= patience * _IDLE_GAPS and counts.sum() - counts.max() >= _ENOUGH_RARE
        if not ensemble.awake:
            ensemble.awake, self._idle, self._on_trial = True, 0, True
        elif is_idle and not selection.of_rows:
            ensemble.awake = False
            self.due_at = self.labels + min(_REST * self.labels, _LONGEST_REST * self.every) // patience
        else:
            self.reselect()
            self._contest()
            for family in self.inputs.families.values():
                family.before_training()
            self.request()
            if self.inputs.has_roles and ensemble.source == BUILT_IN:
                self._look_again()

    def _earned(self) -> float:
        """By the trees since the last run, as a share of the blend's loss, unless that is next to nothing."""
        ensemble, counts = self.ensemble, self.graph.labels.counts
        if not ensemble.online_loss:
            return 0.0
        by_frequency = holdout.entropy_of(np.arange(len(counts)), counts) * min(self.every, self.labels // 8)
        return (ensemble.online_loss - ensemble.mixed_loss) / max(
            ensemble.online_loss, _LEAST_LOSS * by_frequency
        )

    def end_load(self, count: int) -> None:
        """After a load of many labels the next ones may be far off, so the last are trained on now."""
        is_large = self.labels > FIRST and count > self.labels // 4
        if is_large and self.ensemble.awake and not self.learner.is_pinned:
            self.request()

    def run_early(self) -> None:
        """The trees may have learned from wrong labels, or have been sent to rest for them."""
        if self._number and not self.learner.is_pinned:
            self.ensemble.awake, self._idle = True, 0
            self.request()

    def titles(self, keys: Collection[str] = ()) -> list[str]:
        """Of these columns, or else of all."""
        return [Column.of(key).title(self.graph) for key in keys or self.inputs.columns]

    def _freeze(self) -> Request:
        opinions = self._opinions_of if self._trees or self._columns else None
        self._number += 1
        return batches.freeze(
            self.learner, bool(self.deferred or self.hook), self.external, opinions, self.registry.current
        ) | {
            "number": self._number,
            "titles": self.titles(),
            "on_trial": self._on_trial,
            "previous": None if self.hook else self._trees,
        }

    def _opinions_of(self, rows: Array) -> Array:
        if trees := self.registry.as_it_reads_now(self._trees):
            return holdout.probabilities_by(
                trees, list(self.inputs.columns), rows, len(self.graph.classes.names)
            )
        return self._ask_hook(rearranged(rows, self.learner.backlog.sources).astype(np.float64), {})

    def _load(self) -> None:
        self.ensemble.use_trees(self.registry.as_it_reads_now(self._trees))
        if self._columns:
            self.ensemble.source, self.learner.backlog.sources = (
                EXTERNAL,
                self.inputs.places_of(self._columns["inputs"]),
            )

    def _meet_model(self) -> None:
        self.ensemble.meet_model(is_first=not self.models)

    def _ask_hook(self, features: Array, failures: dict[int, str]) -> Array:
        """Of a user's model, with NaN where it has none."""
        if self.scorer:
            return self.scorer(features.copy())
        if self._model is None:
            return np.full(len(features), np.nan)
        return training.score_each(
            partial(self._lend, training.score, self._model, whole=False), features, failures
        )

    def ask_model(self) -> None:
        """Give the backlog a user's model's opinions of its rows."""
        backlog, failures = self.learner.backlog, dict[int, str]()
        probabilities = self._ask_hook(backlog.rows[: backlog.taken], failures)
        backlog.opinions[: backlog.taken] = self.ensemble.opinions_in(
            probabilities.reshape(backlog.taken, -1)
        )
        self.ensemble.opinion[:] = backlog.opinions[backlog.taken - 1]
        causes = [cause for row, cause in failures.items() if backlog.tickets["is_label"][row]]
        if causes and not self._faulty:  # a question alone must leave no trace
            self._faulty = True
            self._fail(f"a later vertex: {causes[0]}")

    def _erase_examples(self, vertex: int, name: Name) -> None:
        self.learner.erase(hash_of(name))
        for request, _ in self._requests.values():  # a category that has gone may be its name
            if request and self._lost_features:
                request["titles"] = self.titles(request["input_names"])
        self._lost_features = False

    def _without(self, request: Request, names: set[Name]) -> Request:
        return batches.without(request, names)

    def warnings(self, events: int) -> list[str]:
        found = []
        if self.hook and not self.every:
            cause = "retrain_every is 0" if self.learns else "the model is not blend"
            found.append(f"The vertex hook never runs, since {cause}.")
        elif self.hook and events and not self._number:
            found.append(
                f"The vertex hook has not run: it first runs after {self.due_at:,} vertex labels, "
                f"and {self.labels:,} have come."
            )
        if self.hook and self.last and self.last["features_left_out"]:
            found.append(
                f"The last batch of vertices had columns for {MOST_FEATURES} features, "
                f"and left out {self.last['features_left_out']:,}."
            )
        if (log := self.learner.log).falls_short:
            found.append(
                f"A label came {log.needed:,} answers after its own, and the inputs of only the last "
                f"{log.limit:,} are kept. Such labels make no examples for retraining."
            )
        return found + self.registry.warnings() + self._troubles("Retraining for vertices")

    def state(self) -> dict[str, Any]:
        """A request is stored without the names of the vertices that have expired since it was made."""
        state, find = super().state(), self.graph.names.find
        for request in filter(None, map(state.get, self._requests)):
            request["names"] = [
                name if name is not None and find(name) else None for name in request["names"]
            ]
        state["registry"] = self.registry.state() if self.graph.rows.schema else None
        return state | {name.lstrip("_"): getattr(self, name) for name in _OWN}

    def restore(self, state: dict[str, Any]) -> None:
        """`state` has the learner's too."""
        self._follow(self.inputs.restore_facts(state["inputs"]))
        self.learner.restore(state)
        for name in _OWN:
            setattr(self, name, state[name.lstrip("_")])
        if state["registry"]:
            self.registry.restore(state["registry"])
        super().restore(state)
