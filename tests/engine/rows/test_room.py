"""Where room is limited, it goes to what is useful now, and not to what came first."""

import copy
import random

import pytest

from sapflow import Engine
from tests.engine.rows.tables import START, by_hand, precision, stream
from tests.engine.streams import assert_close


def wide(count):
    """Of so many entities, only the last tells."""
    entities = {f"e{n:02}": f"e{n:02}" for n in range(count)}
    last = max(entities)
    return entities, *stream(
        3000,
        lambda rng, n: {role: rng.randrange(60) for role in entities},
        lambda v: 0.7 if v[last] < 6 else 0.02,
    )


def test_the_order_of_a_schemas_columns_changes_no_answer():
    entities, events, labels = wide(8)
    answers = [
        Engine(schema={"time": "time", "entities": dict(order)}).apply(events)
        for order in (entities.items(), reversed(entities.items()))
    ]
    assert answers[0] == answers[1]
    assert precision(answers[0], labels) > 0.5


def test_a_telling_role_wins_a_place_and_the_summary_names_those_left_out():
    entities, events, labels = wide(16)
    engine = Engine(schema={"time": "time", "entities": entities}, trees=2)
    answers = engine.apply(events[:3000])
    twin = copy.deepcopy(engine)
    answers += (later := engine.apply(events[3000:]))
    assert_close([a.probabilities for a in twin.apply(events[3000:])], [a.probabilities for a in later])
    assert precision(answers, labels) > 0.5
    summary = engine.summary()
    assert len(summary["left_out"]["roles"]) == 4 and "e15" not in summary["left_out"]["roles"]
    assert any("most telling roles" in warning for warning in summary["warnings"])


JUNK = {
    "roles": [{"op": "link", "edge": [f"junk:{n}", "junk:x"], "role": f"r{n}"} for n in range(12)],
    "classes": [{"op": "update", "vertex": f"junk:{n}", "label": f"c{n}"} for n in range(16)],
}


@pytest.mark.parametrize("erased", ["before", "later", "never"])
@pytest.mark.parametrize("junk", JUNK)
def test_what_was_used_once_gives_its_place_up(junk, erased):
    entities, rows, labels = wide(2)
    events, erases = (
        list(by_hand(rows, entities)),
        [{"op": "erase", "vertex": f"junk:{n}"} for n in range(16)],
    )
    cut = {"before": 0, "later": 500, "never": len(events)}[erased]
    engine = Engine(typed=True, trees=2)
    answers = engine.apply(JUNK[junk] + events[:cut] + erases + events[cut:])
    assert {"e01.share.fraud", "hop1.count.fraud"} <= {*engine.inputs([])}
    assert precision(answers, labels) > precision(Engine(typed=True, trees=2).apply(events), labels) - 0.05


def test_a_rare_positive_label_keeps_its_place_among_commoner_classes():
    engine = Engine(schema={"entities": {"card": "card"}, "positive": "fraud"})
    for n, label in enumerate([*"abcde" * 5, "fraud"]):
        engine.row({"id": n, "card": 1})
        engine.update(f"row:{n}", label)
    assert "card.share.fraud" in engine.inputs([])


def devices(rng, n):
    """Ever new ids, and from halfway on a few that recur."""
    is_known = n > 1500 and rng.random() < 0.3
    return {"device": f"usual{rng.randrange(6)}" if is_known else f"once{n}", "amount": rng.random()}


def test_rare_categories_give_way_and_no_value_is_lost():
    events, labels = stream(
        4000, devices, lambda v: 0.9 if v["device"] == "usual0" or v["amount"] > 0.97 else 0.01
    )
    schema = {"time": "time", "numbers": ["amount"], "categories": ["device"]}
    engine = Engine(schema=schema, max_features=100)
    answers = engine.apply(events[:5000])
    twin = copy.deepcopy(engine)
    answers += (later := engine.apply(events[5000:]))
    assert_close(
        [a.probabilities for e in events[5000:] for a in twin.apply([e])], [a.probabilities for a in later]
    )
    assert precision(answers, labels) > precision(Engine(schema=schema).apply(events), labels) - 0.05
    assert len(engine.state()["columns"]["keys"]) <= 100
    assert engine.summary()["left_out"]["categories"] > 3000
    assert engine.vertex("row:5")["features"]["device"] == "once5"
    engine.erase("row:5")
    assert "once5'" not in repr(engine.state())


@pytest.mark.parametrize("seed", range(4))
def test_features_are_as_last_given_whatever_has_been_evicted(seed):
    rng, engine, given = random.Random(seed), Engine(max_features=6, trees=1), {}
    for _ in range(150):
        events = []
        for _ in range(rng.choice((1, 9))):
            target = rng.choice([("vertex", rng.randrange(12)), ("edge", (rng.randrange(3), 20))])
            names = rng.sample("abcdefgh", rng.choice((0, 1, 2, 8)))
            given[target] = {name: 1.0 if name < "c" else str(rng.randrange(4)) for name in names}
            events += [{"op": "describe", target[0]: target[1], "features": given[target]}]
            events += [{"op": "update", "vertex": rng.randrange(12), "label": rng.randrange(2)}]
        engine.apply(events)
        engine = copy.deepcopy(engine) if rng.random() < 0.1 else engine
        described = [fact for fact in engine.facts() if getattr(fact, "features", None)]
        found = {("edge", f.edge) if f.edge else ("vertex", f.vertex): f.features for f in described}
        assert found == {target: features for target, features in given.items() if features}
    assert engine.summary()["left_out"]["categories"] > 50


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("has_schema", [True, False])
def test_one_entity_in_two_roles_has_both_histories_also_after_an_export(has_schema, order):
    entities = dict([("billing", "address"), ("shipping", "address")][::order])
    addresses = [(1, 1), (1, 1), (1, 2), (1, 1)]
    events = [
        {"op": "row", "values": {"id": n, "time": START + n, "billing": billing, "shipping": shipping}}
        for n, (billing, shipping) in enumerate(addresses)
    ]
    engine = Engine(schema={"time": "time", "entities": entities}) if has_schema else Engine(typed=True)
    engine.apply(events if has_schema else by_hand(events, entities))
    (replayed := Engine(typed=True)).apply(engine.facts())
    for each in (engine, copy.deepcopy(engine), replayed):
        row = each.inputs(["row:3"]).iloc[0]
        assert [
            row[f"{role}{others}.rows"] for role in ("billing", "shipping") for others in ("", ".other_roles")
        ] == [3, 2, 2, 3]
