"""What the events about one pair's sign mean: trial, correction or nothing. It turns them into steps."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sapflow.answers import Prediction
from sapflow.errors import EventError, brief
from sapflow.events import Describe, Event, Update
from sapflow.graph.features import Row
from sapflow.graph.names import NOBODY
from sapflow.ledger import Ledger
from sapflow.options import Options
from sapflow.pipeline import Pipeline
from sapflow.predictors.signs.descriptions import Descriptions, Pair
from sapflow.predictors.signs.explain import expert_log_odds, expert_shares, nearest_signs
from sapflow.predictors.signs.layout import BASELINES
from sapflow.predictors.signs.runner import Runner
from sapflow.predictors.signs.stage import ASK, CHANGE, PRELOAD, TRIAL
from sapflow.retraining.schedule import Retraining
from sapflow.retraining.training import Hook
from sapflow.scoreboard import Scoreboard
from sapflow.tape import NO_SLOT
from sapflow.values import Label, Name, text_of


class Edges:
    """`pending` is true while steps wait that must run before a link or a feature changes."""

    def __init__(self, options: Options, pipeline: Pipeline, ledger: Ledger, hook: Hook | None) -> None:
        self._options, self._pipeline, self._ledger, self._names = options, pipeline, ledger, pipeline.names
        self.labels: tuple[Label, Label] = options.edge_labels or (-1, 1)
        self.pending = False
        self.retraining = Retraining(options, pipeline.names, hook)
        self.descriptions = Descriptions(pipeline.columns, pipeline.stage.features)
        self._board = ledger.edge = Scoreboard(BASELINES, 2)
        self._undirected = options.undirected
        self._signs: dict[Pair, int] = {}  # the sign times one more than its stamp, oldest first
        self._runner: Runner | None = None

    def __len__(self) -> int:
        return len(self._signs)

    def _start(self) -> Runner:
        self._runner = Runner(self._options, self._pipeline, self._board, self.descriptions, self.retraining)
        return self._runner

    def sign_of(self, label: Label | float) -> int:
        """1 for positive and 0 for negative."""
        if self._options.edge_labels:
            text = text_of(int(label) if isinstance(label, float) and label.is_integer() else label)  # type: ignore[arg-type]
            if text in (texts := [text_of(name) for name in self.labels]):
                return texts.index(text)
            raise EventError(
                f"an edge's label must be {brief(texts[0])} or {brief(texts[1])}, not {brief(label)}"
            )
        if isinstance(label, str) or (label == 0 and label is not False):
            raise EventError(f"an edge's label must be a non-zero number or a boolean, not {brief(label)}")
        return int(label > 0)

    def _pair(self, source: int, target: int) -> Pair:
        return (target, source) if self._undirected and target < source else (source, target)

    def _texts(self, a: Name, b: Name) -> tuple[str, str]:
        """The pair as the ledger knows it, since a question may name unknown vertices."""
        first, second = str(a), str(b)
        return (second, first) if self._undirected and second < first else (first, second)

    def predict(self, a: Name, b: Name, explain: bool, record: bool, fresh: bool) -> Prediction:
        """The answer, which may be blank until `flush`."""
        index = self._names.index
        source, target = index.get(str(a), NOBODY), index.get(str(b), NOBODY)
        pair = self._pair(source, target)
        own = self._signs.get(pair, 0)
        answer, position = Prediction(None, {}, "none", None, (a, b)), None
        if own and not fresh:
            answer.label, answer.basis = self.labels[own > 0], "known"
            answer.probabilities = {self.labels[1]: float(own > 0), self.labels[0]: float(own < 0)}
        elif self._runner or record:
            runner = self._runner or self._start()
            slot = self._ledger.wait(self._texts(a, b)) if record else NO_SLOT
            position, self.pending = runner.length, True
            runner.questions.append((position, answer))
            runner.write(ASK, source, target, 0, own, self.descriptions.numbers.get(pair, 0), slot)
        if explain:
            self._explain(answer, source, target, position)
        return answer

    def _explain(self, answer: Prediction, source: int, target: int, position: int | None) -> None:
        self.flush()
        parts, nearest = {}, []
        if self._runner:
            stage = self._runner.stage
            parts = {} if position is None else expert_log_odds(stage, position)
            nearest = nearest_signs(stage.signs, source, target, lambda pair: abs(self._own(*pair)) - 1)
        answer.explanation = {
            "experts": expert_shares(parts, answer.label == self.labels[1], self.labels),
            "nearest": [
                {"edge": [self._names[a], self._names[b]], "label": self.labels[self._own(a, b) > 0]}
                for a, b in nearest
            ],
        }

    def _own(self, source: int, target: int) -> int:
        return self._signs.get(self._pair(source, target), 0)

    def update(self, a: Name, b: Name, sign: int, counted: bool = True) -> None:
        """`sign` is as `sign_of` gives it."""
        runner, names, sign = self._runner or self._start(), self._names, 2 * sign - 1
        source = names.index.get(str(a)) or names.add(a)
        target = names.index.get(str(b)) or names.add(b)
        pair = self._pair(source, target)
        own, slot = self._signs.get(pair, 0), self._ledger.settle(self._texts(a, b))
        self.pending = True
        if not own or slot != NO_SLOT:
            if own:
                del self._signs[pair]
            self._signs[pair] = sign * (runner.now + 1)
            row = self.descriptions.numbers.get(pair, 0)
            runner.write(TRIAL if counted else PRELOAD, source, target, sign, own, row, slot)
        elif own * sign < 0:
            self._board.corrections += counted
            self._signs[pair] = -own
            runner.write(CHANGE, source, target, sign, own, 0, NO_SLOT)

    def delete(self, a: Name, b: Name) -> None:
        self._delete(self._names.find(a), self._names.find(b))

    def _delete(self, source: int, target: int) -> None:
        own = self._signs.pop(self._pair(source, target), 0)
        if own and self._runner:
            self.pending = True
            self._runner.write(CHANGE, source, target, 0, own, 0, NO_SLOT)

    def describe(self, a: Name, b: Name, row: Row) -> None:
        pair = self._pair(self._names.add(a), self._names.add(b))
        if pair in self.descriptions.numbers:  # no waiting step can name a row that is new
            self.flush()
        self.descriptions.put(pair, row)

    def erase(self, vertex: int) -> None:
        self.flush()
        if self._runner:
            for other in (vertex, *self._runner.stage.signs.partners(vertex).tolist()):
                self._delete(vertex, other)
                self._delete(other, vertex)
            self.flush()
            self.retraining.erase(vertex, self._names[vertex])
        self.descriptions.erase(vertex)

    def flush(self) -> None:
        """Run whatever waits, and fill in the answers."""
        if self.pending and self._runner:
            self.pending = False
            self._runner.flush()

    def summary(self) -> dict[str, Any]:
        """The summary's blocks about edges."""
        scores = self._board.summary([text_of(label) for label in self.labels])
        return {"edge": scores, "retraining": self.retraining.summary()}

    def warnings(self) -> list[str]:
        return self.retraining.warnings(self.retraining.examples.count, self._ledger.events)

    def facts(self) -> Iterator[Event]:
        names = self._names
        for (a, b), row in self.descriptions:
            yield Describe(edge=(names[a], names[b]), features=self._pipeline.columns.decode(row))
        for (a, b), own in self._signs.items():
            yield Update(edge=(names[a], names[b]), label=self.labels[own > 0])

    def state(self) -> dict[str, Any]:
        used = self._runner and self._runner.now
        return {
            "pairs": np.array(list(self._signs), np.int32).reshape(-1, 2),
            "signs": np.fromiter(self._signs.values(), np.int64, len(self._signs)),
            "descriptions": self.descriptions.state(),
            "model": self._runner.stage.state(len(self._names.texts)) if self._runner and used else None,
            "retraining": self.retraining.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        pairs = zip(*state["pairs"].T.tolist(), strict=True)
        self._signs = dict(zip(pairs, state["signs"].tolist(), strict=True))
        self.descriptions.restore(state["descriptions"])
        self.retraining.restore(state["retraining"])
        if state["model"] is not None:
            self._start().restore(state["model"])
