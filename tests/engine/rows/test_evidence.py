"""The reasons that are made later from an answer's evidence are those that it would have been served with."""

import msgspec
import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

from sapflow import Engine
from sapflow.features.inputs import MODULES
from sapflow.models.blend import LAYOUT
from sapflow.reads.past_reasons import past_reasons
from sapflow.runtime import recorder
from sapflow.runtime.driver import Driver
from tests.engine.rows.tables import START, stream

SCHEMA = {
    "time": "time",
    "entities": {"payer": "account", "payee": "account", "shop": "shop"},
    "numbers": ["amount"],
    "categories": ["kind"],
    "dates": ["due"],
    "texts": ["note"],
    "positive": "fraud",
}


def payment(rng, n):
    return {
        "payer": rng.randrange(40),
        "payee": rng.choice([None, *range(40)]),
        "shop": rng.randrange(400),
        "amount": rng.choice([None, *[rng.expovariate(0.02)] * 9]),
        "kind": rng.choice([None, *"abcd"]),
        "due": START + 86400 * rng.randrange(60),
        "note": " ".join(rng.sample(["gift", "rent", "urgent", "food", "fee", "tax"], 2)),
    }


def chance(values):
    signs = values["payer"] < 4, values["shop"] % 5 == 0, values["shop"] % 7 == 0, "urgent" in values["note"]
    signs += values["kind"] == "a", (values["amount"] or 0) > 120, values["time"] % 86400 < 15_000
    return min(0.95, 0.01 + 0.2 * sum(signs) ** 2 / 2)


def events_of(classes):
    events, _ = stream(1300, payment, chance)
    mixed = [{"op": "update", "vertex": f"shop:{n}", "label": "shady"} for n in range(0, 400, 7)]
    mixed += [
        {"op": "describe", "vertex": f"shop:{n}", "features": {"land": "XY"[n % 5 == 0], "age": n % 5}}
        for n in range(400)
    ]
    for n, event in enumerate(events):
        mixed.append(event | {"label": "late"} if classes > 2 and "label" in event and n % 9 == 0 else event)
        if event["op"] == "row" and n % 50 == 0:  # its category goes, and the number to another
            mixed.append({"op": "predict", "vertex": f"row:{event['values']['id']}"})
            mixed.append({"op": "describe", "vertex": "account:1", "features": {"mail": f"m{n}"}})
    return mixed


def small_tree(batch):
    return DecisionTreeClassifier(max_depth=2, random_state=0).fit(batch.features, batch.labels)


def text(value):
    return msgspec.json.encode(value).decode()


@pytest.mark.parametrize(
    ("classes", "options"), [(2, {}), (3, {}), (2, {"retrain_every": 0}), (2, {"vertex_hook": small_tree})]
)
def test_past_reasons_equal_the_served_ones_and_recording_changes_no_answer(classes, options, monkeypatch):
    monkeypatch.setattr(recorder, "MOST_TICKETS", 300)
    events, (engine, twin) = events_of(classes), (Engine(schema=SCHEMA, trees=2, **options) for _ in range(2))
    Driver(engine).record()
    answers, entries = engine.apply(events), Driver(engine).take_entries()
    explained = twin.apply([e | {"explain": True} if e["op"] in ("row", "predict") else e for e in events])
    assert [served[0] for served in entries.answers] == answers
    told = []
    for (answer, _, _, entities, cells), grounds, wanted in zip(
        entries.answers, entries.grounds, explained, strict=True
    ):
        wording, evidence, named = grounds
        sides = evidence and past_reasons(
            answer.vertex, entities, cells, text(wording), evidence, named and text(named)
        )
        assert answer.probabilities == wanted.probabilities
        assert (sides[answer.label] if sides else []) == wanted.explanation["reasons"]
        told += [reason["text"] for side in (sides or {}).values() for reason in side]
    kinds = [
        "has the word",
        "its land is",
        "labelled shady",
        "kind=",
        " UTC",
        "due is",
        " with account",
        "'s mean",
    ]
    assert options or classes > 2 or [kind for kind in kinds if not any(kind in each for each in told)] == []


def plain_parts(task, label):
    """Each topic's part of the trees' score, by a walk down every tree."""
    model, inputs, parts = task.retraining._trees, task.ensemble.inputs, {}
    sign, columns = -1 if label == model["opposite"] else 1, list(inputs.columns.values())
    for tree in np.flatnonzero((model["owners"] == label) | (sign < 0)):
        values, node = [*model["splits"][tree], *model["leaves"][tree]], 0
        while node < len(model["splits"][tree]):
            read = model["inputs"][tree, node]
            child = (
                2 * node + 1 + (int(model["masks"][tree, node]) >> int(task.ensemble.trees.bins[read]) & 1)
            )
            column = columns[task.ensemble.trees.reads[read]]
            if column.family in MODULES:
                topic = MODULES[column.family].topic(column)
                parts[topic] = parts.get(topic, 0) + sign * (values[child] - values[node])
            node = child
    return parts


@pytest.mark.parametrize("classes", [2, 3])
def test_the_trees_parts_agree_with_a_plain_walk(classes):
    engine = Engine(schema=SCHEMA, trees=2)
    engine.apply(events_of(classes))
    task = engine._runtime.machine.vertices
    task.blend.mixer.weights[:] = np.zeros(len(LAYOUT.names))  # so that the experts hand nothing on
    task.ensemble.mixer.weights[0, 1] = 1
    for name in (f"row:{n}" for n in range(1285, 1300)):
        engine.predict(name, record=False)
        for label in range(classes):
            side = task.learner.attribution.side(
                task.graph.names.find(name), label, task.board.probabilities, True
            )
            found = {
                topic: part for topic, part in side.parts.items() if topic.family != "blend" and part > 1e-6
            }
            wanted = {topic: part for topic, part in plain_parts(task, label).items() if part > 1e-6}
            assert found == pytest.approx(wanted, rel=1e-5)
