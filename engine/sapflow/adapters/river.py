"""The engine as a River classifier."""

from typing import Any, Self

from sapflow.engine import Engine
from sapflow.events.answers import Prediction
from sapflow.events.errors import EventError, brief
from sapflow.events.values import Given, Label

try:
    from river.base import Classifier
except ImportError:  # River is optional, and the methods work without it
    Classifier = object

_KEYS = ("vertex", "neighbours", "edge", "source", "target")


class RiverClassifier(Classifier):
    """Drive an engine from River's loops.

    A sample is `{"vertex": v}`, `{"edge": (a, b)}` or `{"source": a, "target": b}`. A vertex may bring
    `"neighbours"` to be linked to. Every other key is a feature. A sample's links and features enter
    the engine when it is first seen, since they are known before its label is.

    Args:
        engine: The engine to drive. By default a new one.

    Example:
        >>> model = RiverClassifier()
        >>> model.learn_one({"vertex": "a"}, "spam")
        >>> model.predict_one({"vertex": "b", "neighbours": ["a"]})
        'spam'
    """

    def __init__(self, engine: Engine | None = None) -> None:
        self.engine = Engine() if engine is None else engine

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
        """A classifier with a copy of the engine as it stands."""
        engine = (new_params or {}).get("engine") or Engine.from_state(self.engine.state())
        return type(self)(engine)

    def _ask(self, x: dict[str, Any]) -> Prediction:
        # River scores every sample, so a target that comes again must not be answered from memory.
        return self._send(x, {"op": "predict", "fresh": True})[0]

    def _send(self, x: dict[str, Any], event: dict[str, Any]) -> list[Prediction]:
        target = _target(x)
        events: list[dict[str, Any]] = [
            {"op": "link", "edge": (x["vertex"], other)} for other in x.get("neighbours", ())
        ]
        if features := {key: value for key, value in x.items() if key not in _KEYS and value == value}:
            events.append({"op": "describe", "features": features, **target})
        return self.engine.apply([*events, event | target])


def _target(x: dict[str, Any]) -> dict[str, Any]:
    if "vertex" in x:
        return {"vertex": x["vertex"]}
    if "neighbours" not in x and ("edge" in x or ("source" in x and "target" in x)):
        return {"edge": x["edge"] if "edge" in x else (x["source"], x["target"])}
    raise EventError(f'a sample needs "vertex", "edge", or "source" and "target", not {brief(list(x))}')
