"""What the events about one vertex mean: trial, correction or nothing. It turns them into steps."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from sapflow.answers import Prediction
from sapflow.events import Describe, Event, Update
from sapflow.graph.features import Row
from sapflow.graph.labels import UNLABELLED
from sapflow.graph.names import NOBODY
from sapflow.ledger import Ledger
from sapflow.pipeline import Pipeline
from sapflow.predictors.explain import explanation
from sapflow.tape import ANSWER, CONSULT, ISOLATE, LABEL, LEARN, NO_SLOT, QUIET, SCORE
from sapflow.values import Label, Name, text_of


class Vertices:
    def __init__(self, pipeline: Pipeline, ledger: Ledger) -> None:
        self._pipeline, self._ledger = pipeline, ledger
        self._names, self._classes, self._stage = pipeline.names, pipeline.classes, pipeline.stage
        ledger.vertex = pipeline.stage.board

    def predict(self, name: Name, explain: bool, record: bool, fresh: bool) -> Prediction:
        """The answer, which may be blank until the pipeline is flushed."""
        pipeline, classes, text = self._pipeline, self._classes, str(name)
        vertex = self._names.index.get(text, NOBODY)
        own = classes.of.get(vertex, UNLABELLED)
        if own != UNLABELLED:
            if not fresh:
                shares = {key: float(n == own) for key, n in zip(classes.keys, classes.alive, strict=True)}
                answer = Prediction(classes.names[own], shares, "known", name)
                return self._explained(answer, vertex) if explain else answer
            self._set(LABEL | QUIET, vertex, UNLABELLED)
        answer = Prediction(None, {}, "", name)
        pipeline.questions.append(answer)
        pipeline.consulted = vertex
        pipeline.write(CONSULT | ANSWER, vertex, 0, self._ledger.wait(text) if record else NO_SLOT)
        if explain:
            self._explained(answer, vertex)
        if own != UNLABELLED:
            self._set(LABEL | QUIET, vertex, own)
        return answer

    def _explained(self, answer: Prediction, vertex: int) -> Prediction:
        self._pipeline.flush()
        answer.explanation = explanation(self._pipeline, vertex)
        return answer

    def update(self, name: Name, label: Label, counted: bool = True) -> None:
        classes, text = self._classes, str(name)
        vertex = self._names.index.get(text, NOBODY)
        own = classes.of.get(vertex, UNLABELLED)
        number = classes.numbers.get(text_of(label))
        if number is None or type(label) is not type(classes.names[number]):
            number = self._admit(label, vertex, own)
        vertex = vertex or self._names.add(name)
        slot = self._ledger.settle(text)
        if own != UNLABELLED:
            if slot == NO_SLOT:
                if vertex not in classes.of or number != own:
                    self._stage.board.corrections += counted
                    self._set(LABEL, vertex, number)
                return
            self._set(LABEL | QUIET, vertex, UNLABELLED)
        learns = self._stage.learns
        does = LABEL | (SCORE if counted else 0) | (LEARN if learns else 0)
        if (learns or (counted and slot == NO_SLOT)) and self._pipeline.consulted != vertex:
            does |= CONSULT
        self._set(does, vertex, number, slot)

    def _admit(self, label: Label, vertex: int, own: int) -> int:
        """Number a new class, or settle the form of one that has come in two."""
        classes = self._classes
        number = classes.numbers.get(text_of(label))
        if number is None:
            number = classes.place_for(label, leaving=own)
            if number == own:
                self._set(LABEL, vertex, UNLABELLED)
            self._pipeline.flush()
            if number < len(classes.names):
                self._stage.forget_class(number)
            classes.name(number, label)
            self._pipeline.reserve_classes()
        elif type(label) is not str or not classes.counts[number]:
            self._pipeline.flush()
            classes.name(number, label)
            classes.refresh()
        return number

    def _set(self, does: int, vertex: int, number: int, slot: int = NO_SLOT) -> None:
        """Write a step that changes a label, and end the tape there if a class appears or goes."""
        pipeline, classes = self._pipeline, self._classes
        old = classes.of.pop(vertex, UNLABELLED)
        classes_change = False
        if old != UNLABELLED:
            classes.counts[old] -= 1
            classes_change = not classes.counts[old]
        if number != UNLABELLED:
            classes.of[vertex] = number
            classes_change |= not classes.counts[number]
            classes.counts[number] += 1
        pipeline.consulted = -1
        pipeline.write(does, vertex, number, slot)
        if classes_change:
            pipeline.flush()
            classes.refresh()

    def delete(self, vertex: int) -> None:
        if vertex in self._classes.of:
            self._set(LABEL, vertex, UNLABELLED)

    def describe(self, vertex: int, row: Row) -> None:
        self._pipeline.flush()
        self._pipeline.consulted = -1
        old, _ = self._stage.features.get(vertex)
        if old or row[0]:
            self._stage.describe(vertex, row)
            self._pipeline.columns.release(old)

    def erase(self, vertex: int) -> None:
        self.delete(vertex)
        self.describe(vertex, ([], []))
        self._pipeline.write_link(ISOLATE, vertex)
        self._pipeline.flush()

    def check_room(self, labels: Iterable[Label]) -> None:
        """Refuse these labels, before any is applied, if they bring too many classes."""
        classes = self._classes
        texts = {text_of(key) for key in classes.keys}
        for label in labels:
            texts.add(text_of(label))
            if len(texts) > classes.limit:
                raise classes.past_limit(label)

    def labels(self) -> dict[Name, Label]:
        return {self._names[vertex]: self._classes.names[n] for vertex, n in self._classes.of.items()}

    def facts(self) -> Iterator[Event]:
        """Each vertex that has features or nothing else to create it, and then each label."""
        rows, degrees = self._stage.features, self._pipeline.links.lists["degree"]
        for vertex, text in enumerate(self._names.texts):
            if text and (rows.lengths[vertex] or not (degrees[vertex] or vertex in self._classes.of)):
                features = self._pipeline.columns.decode(rows.get(vertex))
                yield Describe(vertex=self._names[vertex], features=features)
        for name, label in self.labels().items():
            yield Update(vertex=name, label=label)

    def state(self) -> dict[str, Any]:
        stage = self._stage
        return {**self._classes.state(), "features": stage.features.state(), "model": stage.state()}

    def restore(self, state: dict[str, Any]) -> None:
        classes = self._classes
        for number, label in enumerate(state["classes"]):
            classes.name(number, label)
        self._pipeline.reserve_classes()
        classes.of = dict(zip(state["vertices"].tolist(), state["labels"].tolist(), strict=True))
        classes.counts = np.bincount(state["labels"], minlength=len(classes.names)).tolist()
        classes.refresh()
        self._pipeline.write_many(LABEL | QUIET, state["vertices"], state["labels"])
        self._stage.features.restore(state["features"])
        self._stage.restore(state["model"])
