"""The engine's own models, through the real `Engine`."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import numpy as np

from sapflow import Engine
from sapflow.compiled import Array
from sapflow.events import Event, Predict, Update
from sapflow.events.answers import Prediction
from sapflow.offline.labelling import learn_labels
from sapflow_protocols.evaluation.dataset import NO_CLASS
from sapflow_protocols.evaluation.predictor import Answer, Answers, Context, Predictor

_CHUNK = 20_000  # questions for one call of the engine, so that their answers take little memory


class EngineModel(Predictor):
    """A pair of vertices may be signed again, so every question about a sign is a fresh one."""

    def __init__(self, context: Context, model: str) -> None:
        super().__init__(context)
        self._model = model
        # Names that sort as the classes do, and that no dict confuses, as it does True and 1.
        self._labels: list[Any] = (
            [-1, 1] if context.signed else [f"{i:05}" for i in range(len(context.classes))]
        )
        self._index = {label: i for i, label in enumerate(self._labels)} | {None: NO_CLASS}

    @functools.cached_property
    def _engine(self) -> Engine:
        context, network = self.context, self.context.network
        options: dict[str, Any] = msgspec.structs.asdict(context.options) | {
            "model": self._model,
            "edge_labels": None,
        }
        options["max_classes"] = max(options["max_classes"], len(self._labels))
        if self._model == "blend":
            options |= {"retrain_hook": context.retrain_hook, "vertex_hook": context.vertex_hook}
        engine = Engine(**options)
        engine.load_links(network.names, network.sources, network.targets, network.weights)
        if self._model == "blend":
            engine.apply(context.features)
        return engine

    def predict(self, target: Any) -> Answer:
        answers = self._ask([self._question(self.context.named(target))])
        return int(answers.guesses[0]), answers.probabilities[0]

    def update(self, target: Any, label: int) -> None:
        self._engine.apply([self._update(self.context.named(target), label)])

    def online(self, targets: Array, labels: Array, delay: int = 0) -> Answers:
        named, given = list(map(self.context.named, targets.tolist())), labels.tolist()

        def events(rounds: range) -> Iterator[Event]:
            for i in rounds:
                yield self._question(named[i])
                if i >= delay:
                    yield self._update(named[i - delay], given[i - delay])

        return _joined(self._ask(events(rounds)) for rounds in _chunks(len(named)))

    def batch(self, targets: Array, labels: Array, questions: Array) -> Answers:
        if self.context.signed:
            return self.stepwise(targets, labels, questions)
        known = zip(map(self.context.named, targets.tolist()), labels.tolist(), strict=True)
        labelling = learn_labels(self._engine, {vertex: self._labels[label] for vertex, label in known})
        return _joined(self._tabled(labelling.answers(named)) for named in self._named_chunks(questions))

    def stepwise(self, targets: Array, labels: Array, questions: Array) -> Answers:
        known = zip(map(self.context.named, targets.tolist()), labels.tolist(), strict=True)
        if self.context.signed:
            self._engine.load_signs((*pair, self._labels[label]) for pair, label in known)
        else:
            self._engine.apply(self._update(vertex, label) for vertex, label in known)
        chunks = (
            (self._question(one, record=False) for one in named) for named in self._named_chunks(questions)
        )
        return _joined(map(self._ask, chunks))

    def _named_chunks(self, targets: Array) -> Iterator[Iterator[Any]]:
        return (map(self.context.named, targets[part].tolist()) for part in _chunks(len(targets)))

    def _question(self, named: Any, record: bool = True) -> Predict:
        if self.context.signed:
            return Predict(edge=named, record=record, fresh=True)
        return Predict(vertex=named, record=record)

    def _update(self, named: Any, label: int) -> Update:
        if self.context.signed:
            return Update(edge=named, label=self._labels[label])
        return Update(vertex=named, label=self._labels[label])

    def _ask(self, events: Iterable[Event]) -> Answers:
        return self._tabled(self._engine.apply(events))

    def _tabled(self, answers: list[Prediction]) -> Answers:
        probabilities = [answer.probabilities.get(label, 0.0) for answer in answers for label in self._labels]
        guesses = np.array([self._index[answer.label] for answer in answers])
        return Answers(guesses, np.reshape(probabilities, (len(answers), -1)))


def _chunks(count: int) -> Iterator[range]:
    return (range(start, min(start + _CHUNK, count)) for start in range(0, count, _CHUNK))


def _joined(parts: Iterable[Answers]) -> Answers:
    return Answers(*map(np.concatenate, zip(*parts, strict=True)))
