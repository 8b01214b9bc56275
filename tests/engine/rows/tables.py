"""Synthetic tables whose labels follow what is planted in them."""

import random

from sklearn.metrics import average_precision_score

START = 1_740_000_000


def stream(count, values_of, chance_of, seed=0, delay=20):
    """Rows ten minutes apart, each labelled so many rows later; and their labels."""
    rng, events, labels = random.Random(seed), [], []
    for n in range(count):
        values = {"id": n, "time": START + 600 * n} | values_of(rng, n)
        labels.append("fraud" if rng.random() < chance_of(values) else "ok")
        events.append({"op": "row", "values": values})
        if n >= delay:
            events.append({"op": "update", "vertex": f"row:{n - delay}", "label": labels[n - delay]})
    return events, labels


def by_hand(events, entities):
    """The same for an engine with no schema, with the links in this order."""
    for event in events:
        if event["op"] != "row":
            yield event
            continue
        values = dict(event["values"])
        name, time = f"row:{values.pop('id')}", values.pop("time")
        for role, of_type in entities.items():
            yield {"op": "link", "edge": [name, f"{of_type}:{values.pop(role)}"], "role": role, "time": time}
        if values:
            yield {"op": "describe", "vertex": name, "features": values}
        yield {"op": "predict", "vertex": name}


def precision(answers, labels):
    """Over the later half."""
    half = len(labels) // 2
    scores = [answer.probabilities.get("fraud", 0) for answer in answers[half:]]
    return average_precision_score([label == "fraud" for label in labels[half:]], scores)
