"""Brings a stored state of an earlier format to the present one."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sapflow.events.times import steps_of
from sapflow.events.values import Name
from sapflow.graph.names import hashes_of


def migrated(state: Mapping[str, Any]) -> Mapping[str, Any]:
    """The given one is not changed. A key that is simply absent gets its default as its part is restored."""
    if state["version"] > 2:
        return state
    state = dict(state)
    if timeline := state.get("timeline"):
        state["timeline"] = timeline | {"clock": _clock(timeline)}
    if alerts := state.get("alerts"):
        state["alerts"] = _alerts(alerts, state["names"]["names"])
    if retraining := state["vertices"]["model"].get("retraining"):
        retraining = retraining | {"served": _served(retraining["served"], state["names"]["names"])}
        asked = retraining["examples"]["asked"]
        retraining["examples"] = retraining["examples"] | {"told": asked + 1, "mended": 0 * asked}
        model = state["vertices"]["model"] | {"retraining": retraining}
        state["vertices"] = state["vertices"] | {"model": model}
    return state


def _alerts(alerts: dict[str, Any], names: list[Name]) -> dict[str, Any]:
    """Those of expired vertices were kept."""
    texts = set(map(str, names))
    rows = [row for row in zip(*alerts["columns"], strict=True) if str(row[1]) in texts]
    return alerts | {"columns": list(zip(*rows, strict=True))}


def _served(served: dict[str, Any], names: list[Name]) -> dict[str, Any]:
    """A lesson that waits names its vertex, where it had only the hash."""
    hashes = np.frombuffer(hashes_of(map(str, names if served["waits"].any() else ())), "<u8")
    vertices = {name_hash: vertex for vertex, name_hash in enumerate(hashes.tolist())}
    return served | {
        "vertex": np.array([vertices.get(each, 0) for each in served["name_hash"].tolist()], int)
    }


def _clock(timeline: dict[str, Any]) -> dict[str, Any]:
    """The stream's pace is read from the dates of its facts."""
    old, times = timeline["clock"], np.concatenate([ages["times"] for ages in timeline["ages"].values()])
    times = np.sort(times[np.isfinite(times)])
    pace = {"steps": steps_of(times).tolist(), "producers": [], "first": [len(times), [], []]}
    return old | pace | {"confirmed": old["now"], "ticked": old["now"], "refuted": 0, "leap": None}
