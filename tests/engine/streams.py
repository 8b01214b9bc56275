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


def all_events(seed, count, vertices, classes=3, weights="decimal"):
    """Every kind of event, about vertices and about pairs, with every flag. A few are bad or repeated."""
    rng, pairs, last = random.Random(seed), [[0, 1]], {"op": "delete", "vertex": 0}
    mix = {"link": 8, "unlink": 2, "update": 10, "delete": 2, "predict": 9, "describe": 3, "erase": 0.2}
    for number, op in enumerate(rng.choices(list(mix), list(mix.values()), k=count)):
        vertex, pair = rng.randrange(vertices), [rng.randrange(vertices), rng.randrange(vertices)]
        pair = rng.choice(pairs[-50:])[:: rng.choice((1, -1))] if rng.random() < 0.4 else pair
        pairs.append(pair)
        is_pair = op in ("link", "unlink") or (op != "erase" and rng.random() < 0.5)
        event = {"op": op, "edge": pair} if is_pair else {"op": op, "vertex": vertex}
        if last["op"] == "predict" and op == "update" and rng.random() < 0.6:
            event = {"op": op} | {key: last[key] for key in ("vertex", "edge") if key in last}
        if op == "link":
            event["weight"] = WEIGHTS[weights](rng) if rng.random() < 0.99 else -1
        elif op == "update" and "edge" in event:
            event["label"] = 1 if (event["edge"][1] % 4 > 0) == (rng.random() < 0.9) else -1
        elif op == "update":
            event["label"] = f"c{(event['vertex'] if rng.random() < 0.7 else rng.randrange(99)) % classes}"
        elif op == "predict":
            event |= {
                "fresh": rng.random() < 0.4,
                "record": rng.random() < 0.8,
                "explain": rng.random() < 0.05,
            }
        elif op == "describe":
            given = {
                "size": rng.gauss(vertex % classes, 1),
                "kind": rng.choice("xyz"),
                f"tag{vertex % 9}": True,
            }
            event["features"] = dict(rng.sample(sorted(given.items()), rng.randrange(4)))
        last = last if rng.random() < 0.02 else event | ({"id": number} if rng.random() < 0.3 else {})
        yield last


def assert_close(found, expected, tolerance=1e-6, place="the result"):
    """Plain values that are equal, but for the last digits of their floats."""
    if isinstance(expected, dict):
        assert found.keys() == expected.keys(), place
        for key in expected:
            assert_close(found[key], expected[key], tolerance, f"{place}[{key!r}]")
    elif isinstance(expected, list):
        assert len(found) == len(expected), place
        for i, pair in enumerate(zip(found, expected, strict=True)):
            assert_close(*pair, tolerance, f"{place}[{i}]")
    else:
        assert abs(found - expected) <= tolerance if isinstance(expected, float) else found == expected, place
