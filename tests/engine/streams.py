"""Seeded random streams of events."""

import random

WEIGHTS = {
    "equal": lambda rng: 1.0,
    "decimal": lambda rng: rng.choice((0.1, 0.2, 0.3, 0.4, 0.7)),
    "extreme": lambda rng: rng.choice((1e-12, 3e-12, 1.0, 1e12)),
    "spread": lambda rng: 10 ** rng.uniform(-12, 12),
}
MIX = {"link": 8, "unlink": 3, "update": 4, "delete": 3, "predict": 6, "describe": 1, "erase": 0.5, "sign": 1}


def random_events(seed, count, vertices, classes=2, weights="equal", **mix):
    rng, mix, pairs = random.Random(seed), MIX | mix, [[0, 1]]
    for op in rng.choices(list(mix), list(mix.values()), k=count):
        vertex, pair = rng.randrange(vertices), [rng.randrange(vertices), rng.randrange(vertices)]
        if op == "link":
            pairs.append(rng.choice(pairs)[::-1] if rng.random() < 0.2 else pair)
            yield {"op": op, "edge": pairs[-1], "weight": WEIGHTS[weights](rng)}
        elif op == "unlink":
            yield {"op": op, "edge": rng.choice(pairs[-2 * vertices :])}
        elif op == "update":
            yield {"op": op, "vertex": vertex, "label": f"c{rng.randrange(classes)}"}
        elif op == "predict":
            yield {"op": op, "vertex": vertex, "fresh": rng.random() < 0.3}
        elif op == "describe":
            yield {"op": op, "vertex": vertex, "features": {"size": rng.random(), "kind": rng.choice("xyz")}}
        elif op == "sign":
            yield {"op": "update", "edge": pair, "label": rng.choice((-1, 1))}
        else:
            yield {"op": op, "vertex": vertex}
