"""A label on an entity is an input of its rows, and none of their classes."""

import copy

from sapflow import Engine
from tests.engine.rows.tables import START, precision, stream

SCHEMA = {"time": "time", "entities": {"payer": "account", "payee": "account"}, "labels": ["ok", "fraud"]}


def takeovers():
    """Every account is new, so only its own label tells. It matters for a payer, and not for a payee."""
    rows, labels = stream(
        3000,
        lambda rng, n: {role: f"{role}{n}{'!' * (rng.random() < 0.1)}" for role in ("payer", "payee")},
        lambda values: 0.9 if "!" in values["payer"] else 0.01,
    )
    events = []
    for event in rows:
        marked = [key for key in event.get("values", {}).values() if "!" in str(key)]
        events += [
            *({"op": "update", "vertex": f"account:{key}", "label": "takeover"} for key in marked),
            event,
        ]
    return events, labels


def test_it_is_learned_from_by_role_and_is_never_answered_for_a_row():
    (events, labels), engine = takeovers(), Engine(schema=SCHEMA)
    answers = engine.apply(events)
    assert {label for answer in answers for label in answer.probabilities} == {"ok", "fraud"}
    assert precision(answers, labels) > 0.75
    assert engine.summary()["vertex"]["trials"] == 2980
    engine.update("account:x", "takeover")
    answer = copy.deepcopy(engine).row({"id": "x", "time": None, "payer": "x", "payee": "y"}, explain=True)
    assert answer.label == "fraud"
    assert answer.explanation["reasons"][0]["text"] == "account:x is labelled takeover"


def test_it_is_read_corrected_deleted_and_expired_like_any_label():
    engine = Engine(schema=SCHEMA, keep_labels="10d")
    for n in range(2):
        engine.row({"id": n, "time": START, "payer": "a", "payee": "b"})
    engine.update("row:0", "ok")
    engine.load_labels({"account:a": "mule"})
    engine.update("account:a", "takeover")
    assert engine.labels() == {"row:0": "ok", "account:a": "takeover"}
    assert engine.predict("account:a").to_dict()["probabilities"] == {"takeover": 1}
    assert (
        engine.vertex("account:a")["label"] == engine.predict_frame(["account:a"])["label"][0] == "takeover"
    )
    assert [each["vertex"] for each in engine.top("ok", type="account")["vertices"]] == ["account:b"]

    def inputs(engine):
        return engine.inputs(["row:1"]).filter(like=".label.").iloc[0].to_dict()

    assert {title for title, value in inputs(engine).items() if value} == {"payer.label.takeover"}
    for event in (
        {"op": "delete", "vertex": "account:a"},
        {"op": "erase", "vertex": "account:a"},
        {"op": "tick", "time": 2e9},
    ):
        (twin := copy.deepcopy(engine)).apply([event])
        assert "account:a" not in twin.labels() and not any(inputs(twin).values())


def test_a_question_about_an_entity_never_makes_it_a_trial():
    engine = Engine(schema=SCHEMA, assume="ok", assume_after="1d")
    engine.row({"id": 0, "time": START, "payer": "a", "payee": "b"})
    engine.predict("account:a")
    engine.tick(START + 10**6)
    assert (engine.summary()["assumed"]["total"], engine.summary()["waiting_predictions"]) == (1, 0)


def test_a_first_schema_turns_entities_labels_into_inputs():
    edges, labels = [("row:1", "account:a"), ("row:2", "account:b")], {"account:a": "takeover", "row:2": "ok"}
    engine = Engine.from_edges(edges, labels, typed=True)
    assert engine.predict("row:1").label == "takeover"
    engine.apply([{"op": "schema", **SCHEMA}])
    assert (engine.predict("row:1").probabilities, engine.labels()) == ({"ok": 1}, labels)
