"""Have every kernel of the engine compiled, by using each part of it once. The image's build runs this."""

import logging
import random
from typing import Any

from sklearn.dummy import DummyClassifier

from sapflow import Engine
from sapflow.compiled import load_on_demand
from sapflow.events.kinds import Update
from sapflow.reads.reader import Reader

_DAY = 86_400
_CATEGORIES = [f"kind{number}" for number in range(8)]
_SCHEMA = {
    "id": "id",
    "time": "time",
    "entities": {"card": "card", "shop": "shop"},
    "numbers": ["amount"],
    "categories": _CATEGORIES,
    "value": "amount",
    "labels": ["bad", "good"],
    "positive": "bad",
}


def _graph_events(rng: random.Random) -> list[dict[str, Any]]:
    events: list[dict[str, Any]] = [{"op": "watch", "label": "bad", "above": 0.5}]
    for step in range(1500):
        a, b = (f"{kind}:{rng.randrange(400)}" for kind in ("user", "shop"))
        label, time = "good" if rng.random() < 0.7 else "bad", step * _DAY / 20
        some = [
            {"op": "link", "edge": [a, b]},
            {"op": "describe", "vertex": a, "features": {"age": rng.random(), "town": f"t{step}"}},
            {"op": "predict", "vertex": a, "explain": True},
            {"op": "update", "vertex": a, "label": label},
            {"op": "predict", "edge": [a, b], "explain": True},
            {"op": "update", "edge": [a, b], "label": 1 if label == "good" else -1},
        ]
        if step % 2 == 0:
            some.append({"op": "erase", "vertex": b} if step % 50 == 0 else {"op": "delete", "vertex": a})
        events += [event | {"time": time} for event in some]
    return events


def _row_events(rng: random.Random) -> list[dict[str, Any]]:
    """Some are dated far ahead."""
    events: list[dict[str, Any]] = []
    for step in range(3000):
        card, time = rng.randrange(200), 1.7e9 + (step / 50 + 20 * (2000 <= step < 2003)) * _DAY
        values = {"id": step, "time": time, "card": card, "shop": rng.randrange(50), "amount": rng.random()}
        values |= {column: rng.choice("abc") for column in _CATEGORIES}
        events.append({"op": "row", "values": values, "explain": step % 9 == 0})
        if step % 7:
            events.append({"op": "update", "vertex": f"row:{step}", "label": "good" if card % 5 else "bad"})
        if step % 700 == 699:
            events.append({"op": "close", "vertex": f"row:{step - 139}"})
    return [*events, {"op": "erase", "vertex": "card:1"}, {"op": "watch", "label": "bad", "above": 0.5}]


def _hook(batch: Any) -> Any:
    return DummyClassifier().fit(batch.features, batch.labels)


def main() -> None:
    logging.disable(logging.WARNING)
    rng, windows = random.Random(0), {"keep_links": "30d", "keep_labels": "30d"}
    runs: list[tuple[dict[str, Any], list[dict[str, Any]]]] = [
        ({"retrain_every": 500, "max_features": 50, "vertex_hook": _hook}, _graph_events(rng)),
        ({"typed": True, "retrain_every": 0, **windows}, _graph_events(rng)),
        ({"schema": _SCHEMA, "assume": "good", "assume_after": "1d", **windows}, _row_events(rng)),
    ]
    for options, events in runs:
        (engine := Engine(**options)).apply(events[:-100])
        engine.apply(_corrections(engine))
        (engine := Engine.from_state(engine.state())).apply(events[-100:])
        Reader(engine).load_batch_inference()
        engine.top("bad", by="value" if "schema" in options else "probability")
        engine.predict_frame()
        engine.drift()
        list(engine.facts())
    load_on_demand()
    state = Engine.from_edges([(n, n + 1) for n in range(9000)], {0: "good"}).state()
    state["vertices"]["model"]["propagation"] = None  # as in an earlier release's
    Engine.from_state(state)


def _corrections(engine: Engine) -> list[dict[str, Any]]:
    """Enough signs are turned for the engine to learn again."""
    signs = [fact for fact in engine.facts() if isinstance(fact, Update) and fact.edge]
    return [{"op": "update", "edge": sign.edge, "label": -int(sign.label)} for sign in signs[:100]]


if __name__ == "__main__":
    main()
