"""Have every kernel of the engine compiled, by using each part of it once. The image's build runs this."""

import random
from typing import Any

from sapflow import Engine
from sapflow.reads.reader import Reader

_DAY = 86_400
_SCHEMA = {
    "id": "id",
    "time": "time",
    "entities": {"card": "card", "shop": "shop"},
    "numbers": ["amount"],
    "categories": ["land"],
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
            {"op": "describe", "vertex": a, "features": {"age": rng.random()}},
            {"op": "predict", "vertex": a, "explain": True},
            {"op": "update", "vertex": a, "label": label},
            {"op": "predict", "edge": [a, b], "explain": True},
            {"op": "update", "edge": [a, b], "label": 1 if label == "good" else -1},
            {"op": "erase", "vertex": b} if step % 50 == 0 else {"op": "delete", "vertex": a},
        ]
        events += [event | {"time": time} for event in some[: 7 if step % 2 == 0 else 6]]
    return events


def _row_events(rng: random.Random) -> list[dict[str, Any]]:
    events: list[dict[str, Any]] = []
    for step in range(3000):
        card, land = rng.randrange(200), rng.choice("abc")
        values = {"id": step, "time": 1.7e9 + step * _DAY / 50, "card": card, "shop": rng.randrange(50)}
        events.append(
            {"op": "row", "values": values | {"amount": rng.random(), "land": land}, "explain": step % 9 == 0}
        )
        if step % 7:
            events.append({"op": "update", "vertex": f"row:{step}", "label": "good" if card % 5 else "bad"})
    return [*events, {"op": "erase", "vertex": "card:1"}, {"op": "watch", "label": "bad", "above": 0.5}]


def main() -> None:
    rng, windows = random.Random(0), {"keep_links": "30d", "keep_labels": "30d"}
    runs: list[tuple[dict[str, Any], list[dict[str, Any]]]] = [
        ({}, _graph_events(rng)),
        ({"typed": True, **windows}, _graph_events(rng)),
        ({"schema": _SCHEMA, **windows}, _row_events(rng)),
    ]
    for options, events in runs:
        (engine := Engine(**options)).apply(events[:-100])
        (engine := Engine.from_state(engine.state())).apply(events[-100:])
        Reader(engine).load_batch_inference()
        engine.top("bad")
        engine.predict_frame()
        engine.drift()
        list(engine.facts())


if __name__ == "__main__":
    main()
