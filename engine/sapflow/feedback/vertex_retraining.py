"""When the model for vertices is retrained, and the tables that must follow the row's columns.

The first run is due after `FIRST` labels, and the gaps grow with the labels so far, up to
`retrain_every`. Built-in trees that earn nothing rest: no row is written, and the blend answers alone.
"""

from collections import Counter
from collections.abc import Collection
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from sapflow.compiled import Array, grown
from sapflow.events.options import Options
from sapflow.events.training import Hook
from sapflow.events.values import Name
from sapflow.features.columns import (
    MOST_CLASSES,
    MOST_FEATURES,
    Shape,
    column_of,
    columns_of,
    title,
)
from sapflow.features.selection import is_contested, reseated, welcomed
from sapflow.feedback.feature_log import Served
from sapflow.feedback.maturity import Ripening
from sapflow.feedback.sorted_files import SortedFiles
from sapflow.feedback.vertex_examples import rearranged
from sapflow.graph.graph import Graph
from sapflow.graph.names import hash_of
from sapflow.models import training
from sapflow.models.blend import LAYOUT
from sapflow.models.ensemble import BUILT_IN, EXTERNAL, NO_MODEL, Boosted
from sapflow.models.requests import Request
from sapflow.models.schedule import Schedule
from sapflow.models.training import Lend

FIRST = 200
_KEPT_CLASSES = 64  # with more, the blend's own inputs are too many to keep for each waiting answer
_LEAST_EARNED, _WELL_EARNED = 0.01, 0.03  # of the blend's log loss
_CHEAP_CLASSES = 6  # each has its own trees, so more must earn more
_IDLE_GAPS, _ENOUGH_RARE = 2, 400  # before a rest: gaps in a row, and labels outside the commonest class
_PATIENCE = 2  # times as many gaps, and as short a rest, where there are features or roles to learn from
_REST, _LONGEST_REST = 4, 20  # times the labels so far, and times `retrain_every`
_OWN = ("labels", "due_at", "_number", "_idle", "_on_trial")
_OF_BOOSTED = ("awake", "online_loss", "mixed_loss")
_BY_EXAMPLE = ("hashes", "asked", "labels", "stands_for", "inputs")


class VertexRetraining(Schedule):
    """`labels` counts those accepted to learn from, and a run is due when it reaches `due_at`."""

    def __init__(self, options: Options, graph: Graph, hook: Hook | None, lend: Lend) -> None:
        self.learns = options.model == "blend"
        super().__init__(options.retrain_every * self.learns, hook, lend)
        self.graph, self.served, self.ripening = graph, Served(options.max_waiting), Ripening()
        self.files = SortedFiles()
        self.boosted = Boosted(
            graph, options.typed and self.learns, options.retrain_window * bool(self.every)
        )
        self.labels = self._number = self._idle = 0
        self._on_trial = False  # whether they have rested, and earned nothing since
        self.due_at = min(FIRST, self.every) or -1
        self.shape, self._welcomed = Shape(-1), 0  # and how many features it has heard of
        self._places: dict[str, int] = {}
        self._sources = np.zeros(0, np.int64)  # of a user's model's columns
        self._lost_features = True  # whether any may have gone since the last erase
        self.refit()

    def refit(self, lost: Collection[int] = (), roles: int = 0) -> None:
        """Follow the graph's classes and features, of which a vertex may have lost these."""
        if not self.learns:
            return
        graph, boosted, memories, shape = self.graph, self.boosted, self.boosted.memories, self.shape
        classes, features = len(graph.classes.names), len(graph.columns.keys)
        boosted.examples.latest = grown(boosted.examples.latest, graph.room)
        self.served.latest = grown(self.served.latest, graph.room)
        if features > self._welcomed:
            memories.reserve(features)
            shape, self._welcomed = welcomed(shape, graph, self._welcomed), features
        shape = shape._replace(classes=min(classes, MOST_CLASSES), roles=max(roles, shape.roles))
        if shape != self.shape or self.served.vectors.shape[1] < min(classes, _KEPT_CLASSES):
            self._lay_out(shape)
        self._lost_features |= any(graph.columns.keys[n] is None for n in lost)
        if gone := {n for n in lost if graph.columns.keys[n] is None and any(memories.seats[n].item())}:
            self._blank([column.feature in gone for column in columns_of(shape).values()])
            for feature in gone.intersection(shape.averaged):
                memories.hints.forget_term(memories.seats["averaged"][feature])

    def _lay_out(self, shape: Shape) -> None:
        boosted, kept = self.boosted, min(len(self.graph.classes.names), _KEPT_CLASSES)
        sources = np.array([self._places.get(key, -1) for key in columns_of(shape)])
        self.shape, self._places = shape, {key: place for place, key in enumerate(columns_of(shape))}
        boosted.row, boosted.memories.seated = np.zeros(len(sources)), shape.roles
        boosted.of_labels = np.flatnonzero([column.reads_labels for column in columns_of(shape).values()])
        boosted.memories.follow(shape)
        boosted.examples.reshape(sources)
        self.served.reshape(sources, kept, len(LAYOUT.names))
        self._load()

    def _reseat(self) -> None:
        """Let the features that have no columns contend for them."""
        examples, trees, before = self.boosted.examples, self._trees, self.shape
        records = examples.records[self._fit_to_learn()]
        records = records[self._still_there(records) > 0]
        if not len(records):
            return
        read = trees["inputs"][np.isfinite(trees["thresholds"])].tolist() if trees else []
        forks = Counter({column_of(trees["names"][i]): n for i, n in Counter(read).items() if trees})
        labels = np.minimum(records["label"], MOST_CLASSES)
        if (shape := reseated(before, self.graph, records["vertex"], labels, forks)) != before:
            self._lay_out(shape)
            for place in np.flatnonzero(np.not_equal(shape.averaged, before.averaged)).tolist():
                self.boosted.memories.hints.forget_term(1 + place)

    def _fit_to_learn(self) -> Array:
        """The places of the examples that are not withdrawn, too young, or in an unfinished sorted file."""
        examples, files = self.boosted.examples, self.files
        live = np.flatnonzero(examples.records["weight"][: examples.count])
        if files.holds:
            live = live[examples.records["asked"][live] < files.began_at]
        return live[self.ripening.ripe(examples.records["mark"][live], self.served.last)]

    def _still_there(self, records: Array) -> Array:
        """The examples' vertices, or 0 for one that has gone."""
        vertices = records["vertex"]
        return vertices * (self.graph.links.name_hashes[vertices] == records["hashes"][:, 0])

    def _blank(self, columns: list[bool]) -> None:
        """These columns are about to stand for something else."""
        examples, places, self.boosted.opined = self.boosted.examples, np.flatnonzero(columns), 0
        examples.rows[: examples.count, places] = self.served.rows[: self.served.last + 1, places] = np.nan

    def forget_class(self, number: int) -> None:
        examples = self.boosted.examples
        examples.keep(examples.records["label"][: examples.count] != number)
        self.served.records["classes"][: self.served.last + 1] = 0
        self.ripening.sums[min(number, MOST_CLASSES)] = 0
        self.boosted.memories.hints.forget_class(number)
        if number < self.shape.classes:
            self._blank([column.label == number for column in columns_of(self.shape).values()])
            self._trees = self._columns = self.stored = self._model = None
            self._load()

    def fall_due(self) -> None:
        """Run, or begin or end a rest."""
        boosted, counts = self.boosted, self.graph.labels.counts
        earned = 1 - boosted.mixed_loss / boosted.online_loss if boosted.online_loss else 0.0
        gap = self.labels // (8 if earned >= _WELL_EARNED else 4)
        self.due_at = self.labels + min(self.every, max(FIRST // 2, gap))
        self.served.grow()
        if boosted.online_loss:
            least = _LEAST_EARNED * max(1, self.shape.classes / _CHEAP_CLASSES)
            self._idle = self._idle + 1 if earned < least and boosted.source == BUILT_IN else 0
            self._on_trial &= self._idle > 0
        boosted.online_loss = boosted.mixed_loss = 0.0
        patience = _PATIENCE if self.shape.own or self.shape.roles else 1
        if not boosted.awake:
            boosted.awake, self._idle, self._on_trial = True, 0, True
        elif self._idle >= patience * _IDLE_GAPS and counts.sum() - counts.max() >= _ENOUGH_RARE:
            boosted.awake = False
            self.due_at = self.labels + min(_REST * self.labels, _LONGEST_REST * self.every) // patience
        else:
            if is_contested(self.shape, self.graph):
                self._reseat()
            boosted.memories.hints.solve()
            self.request()

    def end_load(self, count: int) -> None:
        """After a load of many labels the next ones may be far off, so the last are trained on now."""
        if self.boosted.awake and self.labels > FIRST and count > self.labels // 4:
            self.request()

    def run_early(self) -> None:
        """The trees may have learned from wrong labels, or have been sent to rest for them."""
        if self._number:
            self.boosted.awake, self._idle = True, 0
            self.request()

    def titles(self, keys: Collection[str] = ()) -> list[str]:
        """Of these columns, or else of all."""
        return [title(self.graph, column_of(key)) for key in keys or self._places]

    def _freeze(self) -> Request:
        """The built-in learner, here, is done at once. It needs no names, and no copy of the rows."""
        examples, names, is_kept = self.boosted.examples, self.graph.names, self.deferred or self.hook
        live = self._fit_to_learn()
        is_lent = not is_kept and np.array_equal(live, np.arange(examples.count))
        records, self._number = examples.records[live], self._number + 1
        vertices = self._still_there(records).tolist() if is_kept else []
        return {
            "task": "vertex",
            "number": self._number,
            "names": [names[vertex] if names.texts[vertex] else None for vertex in vertices],
            "hashes": records["hashes"].copy(),
            "asked": records["asked"].copy(),
            "classes": list(self.graph.classes.names),
            "labels": records["label"].copy(),
            "stands_for": records["weight"].copy(),
            "input_names": list(self._places),
            "titles": self.titles(),
            "inputs": examples.rows[: examples.count] if is_lent else examples.rows[live],
            "on_trial": self._on_trial,
            "left_out": max(0, len(self.graph.columns.keys) - MOST_FEATURES),
        }

    def _load(self) -> None:
        """To a model from before a feature lost its seat, that feature is absent."""
        boosted, model = self.boosted, self._trees
        boosted.trees.load(model, dict.fromkeys(model["names"] if model else (), 0) | self._places)
        boosted.opined = 0
        boosted.source = EXTERNAL if self._columns else BUILT_IN if model else NO_MODEL
        if self._columns:
            self._sources = np.array([self._places.get(key, -1) for key in self._columns["inputs"]])
        elif model:
            is_gone = np.array([key not in self._places for key in model["names"]])
            boosted.trees.thresholds = np.where(is_gone[model["inputs"]], np.inf, model["thresholds"])
            boosted.bases[:], boosted.owners, boosted.opposite = np.nan, model["owners"], model["opposite"]
            boosted.bases[model["classes"]] = model["bases"]

    def _meet_model(self) -> None:
        """Half of what the mixer knew of the last model goes for the new one."""
        mixer = self.boosted.mixer
        room = (mixer.variances[0] / np.diag(mixer.covariances[0])).min()
        mixer.covariances[0] *= min(2.0, max(1.0, room))
        mixer.covariances[0, 1, 1] += max(0.0, min(0.01, mixer.variances[0, 1] - mixer.covariances[0, 1, 1]))

    @property
    def built_in(self) -> dict[str, Any] | None:
        """The trees that are in use."""
        return self._trees

    def ask_model(self, labelled: bool) -> None:
        """Write a user's model's opinion of the row."""
        failures: dict[int, str] = {}
        self.give_opinion(self.opinions_of(self.boosted.row[None], failures)[0])
        if failures and labelled and not self._faulty:  # a question alone must leave no trace
            self._faulty = True
            self._fail(f"a later vertex: {failures[0]}")

    def opinions_of(self, rows: Array, failures: dict[int, str]) -> Array:
        """A user's model's shares for each row, or NaN."""
        features = rearranged(rows, self._sources).astype(np.float64)
        probabilities: Array = np.full(len(rows), np.nan)
        if self.scorer:
            probabilities = self.scorer(features)
        elif self._model is not None:
            scorer = partial(self._lend, training.score, self._model, whole=False)
            probabilities = training.score_each(scorer, features, failures)
        return probabilities.reshape(len(rows), -1)

    def give_opinion(self, probabilities: Array) -> None:
        self.boosted.opinion[:] = -1.0
        if not np.isnan(probabilities).any():
            self.boosted.opinion[: min(len(probabilities), MOST_CLASSES)] = probabilities[:MOST_CLASSES]

    def _erase_examples(self, vertex: int, name: Name) -> None:
        for table in (self.boosted.examples, self.served):
            table.erase(hash_of(name))
        for request, _ in self._requests.values():  # a category that has gone may be its name
            if request and self._lost_features:
                request["titles"] = self.titles(request["input_names"])
        self._lost_features = False

    def _without(self, request: Request, names: set[Name]) -> Request:
        kept = ~np.isin(request["hashes"], list(map(hash_of, names))).any(axis=1)
        if kept.all():
            return request
        request = request | {field: request[field][kept] for field in _BY_EXAMPLE}
        return request | {"names": list(compress(request["names"], np.asarray(kept)))}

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
        if self.served.falls_short:
            found.append(
                f"A label came {self.served.needed:,} answers after its own, and the inputs of only the last "
                f"{self.served.limit:,} are kept. Such labels make no examples for retraining."
            )
        return found + self._troubles("Retraining for vertices")

    def state(self) -> dict[str, Any]:
        """A request is stored without the names of the vertices that have expired since it was made."""
        state, find = super().state(), self.graph.names.find
        for request in filter(None, map(state.get, self._requests)):
            request["names"] = [
                name if name is not None and find(name) else None for name in request["names"]
            ]
        return state

    def whole_state(self, marks: Array) -> dict[str, Any]:
        """`marks` are those of the answers that wait."""
        boosted = self.boosted
        return {
            **self.state(),
            **{name.lstrip("_"): getattr(self, name) for name in _OWN},
            **{name: getattr(boosted, name) for name in _OF_BOOSTED},
            "roles": self.shape.roles,
            "seats": [list(features) for features in self.shape[2:]],
            "mixer": boosted.mixer.state(),
            "examples": boosted.examples.state(),
            "hints": boosted.memories.hints.state(),
            "links": boosted.memories.state(),
            "ripening": self.ripening.state(),
            "served": self.served.state(marks),
        }

    def restore(self, state: dict[str, Any]) -> None:
        boosted = self.boosted
        self.refit()
        self._lay_out(Shape(self.shape.classes, state["roles"], *map(tuple, state["seats"])))
        for name in _OWN:
            setattr(self, name, state[name.lstrip("_")])
        for name in _OF_BOOSTED:
            setattr(boosted, name, state[name])
        boosted.mixer.restore(boosted.mixer.names, state["mixer"])
        boosted.examples.restore(state["examples"])
        boosted.memories.hints.restore(state["hints"])
        boosted.memories.restore(state["links"])
        self.ripening.restore(state["ripening"])
        self.served.restore(state["served"])
        super().restore(state)
