"""Under a schema, the kept models by the numbers of their runs: the latest few, and some older ones.

A model is its trees, the columns that they read, and the online weights as they stood when it was trained.
"""

import copy
from typing import Any

import msgspec
import numpy as np

from sapflow.events.errors import EventError
from sapflow.events.readings import Models
from sapflow.features.columns import Column, Selection
from sapflow.feedback.learner import Learner
from sapflow.feedback.model_scores import ModelScores
from sapflow.graph.graph import Graph
from sapflow.models.training import Outcome
from sapflow.models.trees import Model

MOST_KEPT, LATEST_KEPT = 24, 12
Kept = dict[str, Any]
"""What is shown of a model; and its `trees`, `selection`, `codes`, `weights` and `reference`."""
_SHOWN = ("number", "time", "labels", "examples", "kind", "refused", "validation")


class Registry:
    def __init__(self, learner: Learner) -> None:
        self._learner, self.scores = learner, ModelScores()
        self.kept: dict[int, Kept] = {}

    @property
    def current(self) -> int:
        return self.scores.current

    def add(self, outcome: Outcome, labels: int, is_refused: bool) -> None:
        """Once it is in use, unless it `is_refused`."""
        learner, graph, number = self._learner, self._learner.graph, outcome["number"]
        self.kept[number] = {
            "number": number,
            "time": graph.timeline.clock.event_time if graph.timeline else None,
            "labels": labels,
            "examples": outcome["examples"],
            "kind": "hook" if outcome["external"] else "built-in",
            "refused": is_refused,
            "validation": copy.copy(outcome.get("validation")),
            "trees": copy.deepcopy(outcome["trees"]),
            "selection": msgspec.json.decode(msgspec.json.encode(learner.ensemble.inputs.selection)),
            "codes": _codes(graph),
            "weights": _weights(learner),
            "reference": learner.drift.reference_of(*outcome.get("learned_from", (0, 0, 0))),
        }
        if not is_refused:
            self.use(number)
        if len(self.kept) > MOST_KEPT:
            del self.kept[self._least_missed()]
        self.scores.keep(list(self.kept))

    def _least_missed(self) -> int:
        """A refused one, or else the one that leaves the smallest gap for its age."""
        numbers = list(self.kept)
        cost = {
            number: (not self.kept[number]["refused"], (later - earlier) / (numbers[-1] - earlier))
            for earlier, number, later in zip(
                [0, *numbers], numbers[:-LATEST_KEPT], numbers[1:], strict=False
            )
            if number != self.current
        }
        return min(cost, key=cost.__getitem__)

    def use(self, number: int) -> None:
        self.scores.current = number
        self._learner.drift.compare_with(self.kept[number]["reference"] if number in self.kept else None)

    def to_pin(self, number: int) -> Kept:
        if number not in self.kept:
            known = (
                f"those kept are {', '.join(map(str, self.kept))}" if self.kept else "none has been trained"
            )
            raise EventError(f"there is no model {number}: {known}")
        if not self._can_pin(number):
            raise EventError(
                f"model {number} was a hook's, which is code and is not kept once it is out of use"
            )
        return self.kept[number]

    def _can_pin(self, number: int) -> bool:
        return self.kept[number]["trees"] is not None or number == self.current

    def selection_of(self, kept: Kept) -> Selection:
        """Its classes are as they stand now, since the rows that wait for a label go by their places."""
        now = self._learner.ensemble.inputs.selection
        return msgspec.convert(kept["selection"], Selection)._replace(classes=now.classes)

    def put_back_weights(self, kept: Kept) -> None:
        learner, weights = self._learner, kept["weights"]
        learner.blend.restore_weights(weights["blend"])
        learner.ensemble.mixer.restore(learner.ensemble.mixer.names, weights["mixer"])
        learner.blend.states.regression.put_back(weights["regression"], _are_same(kept, learner.graph))
        learner.forest_use.put_back(weights["wakes_at"])

    def as_it_reads_now(self, trees: Model | None) -> Model | None:
        """The trees in use, blind to any feature whose number has since gone to another."""
        if not trees or self.current not in self.kept:
            return trees
        same = _are_same(self.kept[self.current], self._learner.graph)
        columns = map(Column.of, trees["names"])
        is_gone = [0 <= column.feature < len(same) and not same[column.feature] for column in columns]
        return trees | {
            "names": ["" if gone else key for key, gone in zip(trees["names"], is_gone, strict=True)]
        }

    def warnings(self) -> list[str]:
        latest = next(reversed(self.kept.values()), None)
        if not (latest and latest["refused"] and latest["number"] != self.current):
            return []
        test = latest["validation"]
        return [
            f"Model {latest['number']} was not put to use. On {test['labels']:,} of the latest labels, "
            f"its log loss is {test['log_loss']:.3g}, "
            f"against {test['its_log_loss']:.3g} for model {test['against']}."
        ]

    def clear(self) -> None:
        """A class's number has gone to another."""
        self.kept = {}
        self.scores.keep([])
        self.use(0)

    def listing(self) -> Models:
        models: list[Any] = [
            {
                **copy.deepcopy({key: kept[key] for key in _SHOWN}),
                "can_pin": self._can_pin(n),
                **self.scores.of(n),
            }
            for n, kept in self.kept.items()
        ]
        return {"current": self.current, "pinned": bool(self._learner.is_pinned), "models": models}

    def state(self) -> dict[str, Any]:
        kept = copy.deepcopy(list(self.kept.values()))
        return {"kept": kept, "scores": self.scores.state(), "is_pinned": self._learner.is_pinned}

    def restore(self, state: dict[str, Any]) -> None:
        self.kept = {kept["number"]: kept for kept in copy.deepcopy(state["kept"])}
        self.scores.restore(state["scores"])
        self._learner.is_pinned = state["is_pinned"]
        self.use(self.current)


def _weights(learner: Learner) -> dict[str, Any]:
    return {
        "blend": learner.blend.weights(),
        "mixer": learner.ensemble.mixer.state(),
        "regression": learner.blend.states.regression.learned(),
        "wakes_at": learner.forest_use.wakes_at,
    }


def _codes(graph: Graph) -> np.ndarray:
    """By feature, a number that tells it from any other that may take its place."""
    index, count = graph.columns, len(graph.columns.keys)
    is_there = np.fromiter(map(bool, index.keys), bool, count)
    return is_there * (index.fields[:count].astype(np.int64) << 32 | index.codes[:count].astype(np.int64) + 2)


def _are_same(kept: Kept, graph: Graph) -> np.ndarray:
    return kept["codes"] == _codes(graph)[: len(kept["codes"])]
