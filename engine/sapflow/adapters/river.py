"""The engine as a River classifier."""

import copy
from datetime import date, time, timedelta
from typing import Any, Self

import msgspec
import numpy as np

from sapflow.engine import Engine
from sapflow.events import Predict, Update, Watch
from sapflow.events.answers import Prediction
from sapflow.events.errors import EventError, brief
from sapflow.events.values import Given, Label, is_missing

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

    Args:
        engine: The engine to drive. By default a new one.

    Example:
        >>> model = RiverClassifier()
        >>> model.learn_one({"vertex": "a"}, "spam")
        >>> model.predict_one({"vertex": "b", "neighbours": ["a"]})
        'spam'
    """

    _given: dict[str, Any] | None = None  # the engine's state before any sample, if it had a graph

    def __init__(self, engine: Engine | None = None) -> None:
        self.engine = Engine() if engine is None else engine
        if self.engine.summary()["graph"]["vertices"]:
            self._given = self.engine.state()

    @property
    def _multiclass(self) -> bool:
        return True

    def learn_one(self, x: dict[str, Any], y: Given) -> None:
        """Reveal that the sample `x` has the label `y`."""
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
            retrain_hook=self.engine.retraining.hook,
            vertex_hook=self.engine._machine.vertex_retraining.hook,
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
        events: list[dict[str, Any]] = [
            {"op": "link", "edge": (x["vertex"], other)} for other in x.get("neighbours", ())
        ]
        if features := {key: value for key, value in x.items() if key not in _KEYS and _is_feature(value)}:
            events.append({"op": "describe", "features": features, **target})
        events.append(event | target)
        if self.engine.options.has_clock:
            moments = (
                value
                for value in x.values()
                if isinstance(value, date | np.datetime64) and not is_missing(value)
            )
            events[0]["time"] = next(moments, None)
        return self.engine.apply(events)


def _is_feature(value: Any) -> bool:
    """River leaves a sample's `moment` and `delay` among its keys."""
    return not is_missing(value) and not isinstance(value, date | time | timedelta | np.datetime64)


def _target(x: dict[str, Any]) -> dict[str, Any]:
    if "vertex" in x:
        return {"vertex": x["vertex"]}
    if "neighbours" not in x and ("edge" in x or ("source" in x and "target" in x)):
        return {"edge": x["edge"] if "edge" in x else (x["source"], x["target"])}
    raise EventError(f'a sample needs "vertex", "edge", or "source" and "target", not {brief(list(x))}')
