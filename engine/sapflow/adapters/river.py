"""The engine as a River classifier."""

import copy
import functools
import hashlib
from collections import OrderedDict
from datetime import date, time, timedelta
from typing import Any, Self

import msgspec
import numpy as np

from sapflow.engine import Engine
from sapflow.events import Predict, Update, Watch
from sapflow.events.answers import Prediction
from sapflow.events.errors import EventError, brief
from sapflow.events.values import Given, Label, is_missing
from sapflow.tables.cells import text_in
from sapflow.tables.class_columns import is_class_title

try:
    from river.base import Classifier
except ImportError:  # River is optional, and the methods work without it
    Classifier = object

_KEYS = ("vertex", "neighbours", "edge", "source", "target")


class RiverClassifier(Classifier):
    """Drive an engine from River's loops.

    A sample is `{"vertex": v}`, `{"edge": (a, b)}` or `{"source": a, "target": b}`. A vertex may bring
    `"neighbours"` to be linked to. Every other key is a feature, unless it holds a date: the first
    date is the sample's time, for an engine with a clock. A sample's links
    and features enter the engine when it is first seen, since they are known before its label is.
    The keys "label" and "class" are not used as features, nor is a key that has always equalled the label.

    Args:
        engine: The engine to drive. By default a new one.

    Example:
        >>> model = RiverClassifier()
        >>> model.learn_one({"vertex": "a"}, "spam")
        >>> model.predict_one({"vertex": "b", "neighbours": ["a"]})
        'spam'
    """

    _given: dict[str, Any] | None = None  # the engine's state before any sample, if it had a graph
    _class_keys: set[str] | None = None  # None before the first label

    def __init__(self, engine: Engine | None = None) -> None:
        self.engine = Engine() if engine is None else engine
        if self.engine.summary()["graph"]["vertices"]:
            self._given = self.engine.state()

    @property
    def _multiclass(self) -> bool:
        return True

    def learn_one(self, x: dict[str, Any], y: Given) -> None:
        """Reveal that the sample `x` has the label `y`."""
        keys, label = x if self._class_keys is None else self._class_keys, text_in(y)
        self._class_keys = {key for key in keys if _holds(x.get(key), label)}
        self._send(x, {"op": "update", "label": y})

    def predict_one(self, x: dict[str, Any]) -> Label | None:
        """The likeliest label of the sample `x`, or None before any label."""
        return self._ask(x).label

    def predict_proba_one(self, x: dict[str, Any]) -> dict[Label, float]:
        """Each label's probability for the sample `x`."""
        return self._ask(x).probabilities

    def clone(self, new_params: dict[str, Any] | None = None, include_attributes: bool = False) -> Self:
        """An untrained classifier, with the engine's options and hook, and the graph that it came with.

        Args:
            new_params: `{"engine": other}` drives that engine instead.
            include_attributes: Copy all that has been learned too.
        """
        if engine := (new_params or {}).get("engine"):
            return type(self)(engine)
        if include_attributes:
            return copy.deepcopy(self)
        engine = Engine(
            retrain_hook=self.engine._runtime.machine.sign_retraining.hook,
            vertex_hook=self.engine._runtime.machine.vertex_retraining.hook,
            **msgspec.structs.asdict(self.engine.options),
        )
        if self._given is not None:
            given = Engine.from_state(self._given)
            engine.load_links(given.vertices(), [], [])
            engine.apply(fact for fact in given.facts() if not isinstance(fact, Update | Predict | Watch))
        return type(self)(engine)

    def _ask(self, x: dict[str, Any]) -> Prediction:
        # River scores every sample, so a target that comes again must not be answered from memory.
        return self._send(x, {"op": "predict", "fresh": True})[0]

    def _send(self, x: dict[str, Any], event: dict[str, Any]) -> list[Prediction]:
        target = _target(x)
        neighbours = list(x.get("neighbours", ()))
        sample = _digest(x, neighbours) if neighbours and self.engine.options.sum_links else None
        events: list[dict[str, Any]] = []
        if sample not in self._linked:
            events += [{"op": "link", "edge": (x["vertex"], other)} for other in neighbours]
        classes = self._class_keys or ()
        if features := {
            key: value for key, value in x.items() if key not in classes and _is_feature(key, value)
        }:
            events.append({"op": "describe", "features": features, **target})
        events.append(event | target)
        if self.engine.options.has_clock:
            moments = (
                value
                for value in x.values()
                if isinstance(value, date | np.datetime64) and not is_missing(value)
            )
            events[0]["time"] = next(moments, None)
        answers = self.engine.apply(events)
        if sample and event["op"] == "update":
            self._linked.pop(sample, None)
        elif sample:
            self._linked[sample] = None
            if len(self._linked) > self.engine.options.max_waiting:
                self._linked.popitem(last=False)
        return answers

    @functools.cached_property
    def _linked(self) -> OrderedDict[bytes, None]:
        """Under `sum_links`, the samples that have added their links and wait for their labels."""
        return OrderedDict()


def _digest(x: dict[str, Any], neighbours: list[Any]) -> bytes:
    """What tells one sample's links from another's."""
    dates = sorted(str(value) for value in x.values() if isinstance(value, date | np.datetime64))
    return hashlib.sha256(
        repr([text_in(x["vertex"]), sorted(map(text_in, neighbours)), dates]).encode()
    ).digest()


def _holds(value: Any, label: str) -> bool:
    return np.isscalar(value) and text_in(value) == label


def _is_feature(key: str, value: Any) -> bool:
    """River leaves a sample's `moment` and `delay` among its keys."""
    if key in _KEYS or is_class_title(key):
        return False
    return not is_missing(value) and not isinstance(value, date | time | timedelta | np.datetime64)


def _target(x: dict[str, Any]) -> dict[str, Any]:
    if "vertex" in x:
        return {"vertex": x["vertex"]}
    if "neighbours" not in x and ("edge" in x or ("source" in x and "target" in x)):
        return {"edge": x["edge"] if "edge" in x else (x["source"], x["target"])}
    raise EventError(f'a sample needs "vertex", "edge", or "source" and "target", not {brief(list(x))}')
