"""A user's own predictor, which sees a networkx graph and the user's own names and labels."""

import inspect
import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from sapflow.events.answers import Prediction
from sapflow.events.errors import brief
from sapflow.events.values import as_label, text_of
from sapflow_protocols.errors import InputError
from sapflow_protocols.evaluation.dataset import NO_CLASS
from sapflow_protocols.evaluation.predictor import Answer, Context, Predictor


class Plugin(Predictor):
    """It is driven one step at a time, so it can never see a label before its question."""

    def __init__(self, name: str, make: Callable[..., Any], context: Context) -> None:
        super().__init__(context)
        self._name = name
        self._index = {text_of(label): i for i, label in enumerate(context.classes)}
        self._model = self._call("its constructor", _construct, make, context)
        for method in ("predict", "update"):
            if not callable(getattr(self._model, method, None)):
                raise InputError(f"model {name}: it needs predict(target) and update(target, label)")

    def predict(self, target: Any) -> Answer:
        named = self.context.named(target)
        given = self._call("predict", self._model.predict, named)
        try:
            return self._read(given)
        except ValueError as error:
            raise InputError(f"model {self._name}: predict({brief(named)}): {error}") from None

    def update(self, target: Any, label: int) -> None:
        self._call("update", self._model.update, self.context.named(target), self.context.classes[label])

    def _call(self, what: str, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except (Exception, SystemExit) as error:
            raise InputError(f"model {self._name}: {what} raised {type(error).__name__}: {error}") from error

    def _read(self, given: Any) -> Answer:
        if isinstance(given, Prediction):
            return self._class_of(given.label), self._probabilities(given.probabilities)
        if isinstance(given, Mapping) or given is None:
            probabilities = self._probabilities(given or {})
            return int(probabilities.argmax()) if probabilities.any() else NO_CLASS, probabilities
        return self._class_of(given), np.full(len(self._index), np.nan)

    def _class_of(self, label: Any) -> int:
        if label is None:
            return NO_CLASS
        text = text_of(as_label(label))
        if text not in self._index:
            raise ValueError(f"{brief(label)} is none of the classes {brief(self.context.classes)}")
        return self._index[text]

    def _probabilities(self, given: Mapping[Any, Any]) -> Any:
        probabilities = np.zeros(len(self._index))
        for label, value in given.items():
            if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
                raise ValueError(f"a probability must be a finite number from 0 up, not {brief(value)}")
            probabilities[self._class_of(as_label(label))] += float(value)
        return probabilities / (probabilities.sum() or 1)


def _construct(make: Callable[..., Any], context: Context) -> Any:
    import networkx

    wanted = inspect.signature(make).parameters
    seed = {"seed": context.options.seed} if "seed" in wanted else {}
    if len(wanted) == len(seed):
        return make(**seed)
    graph = networkx.Graph()
    graph.add_nodes_from(context.network.names)
    graph.add_weighted_edges_from(context.network.links())
    return make(graph, **seed)
