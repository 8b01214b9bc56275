"""Closed cases, and verdicts that name who gave them and the label that they expect."""

import random

import pytest

from benchmarks.decisions import ABOVE, Policy, blocking
from benchmarks.tables_data import sample_table, table_named
from sapflow import Engine, EventError
from sapflow.runtime.driver import Driver
from tests.engine import payments
from tests.engine.payments import DAY, ROWS, SCHEMA, TRUTH
from tests.engine.rows.tables import START


def row(number, day=0, card=1):
    values = {"id": number, "time": START + day * DAY, "card": card, "shop": number % 3, "amount": 10}
    return {"op": "row", "values": values}


def small(**options):
    engine = Engine(schema=SCHEMA, trees=2, **options)
    engine.apply([*map(row, range(6)), payments.label("row:0", "fraud"), payments.label("row:1", "ok")])
    return engine


def queue(engine, k=10_000):
    return [each["vertex"] for each in engine.top("fraud", k)["vertices"]]


def alerted(engine):
    return {alert["vertex"] for alert in engine.alerts()["alerts"]}


def rebuilt(engine, **options):
    (other := Engine(**options)).apply([event.to_dict() for event in engine.facts()])
    return other


def test_a_closed_row_leaves_the_queue_raises_no_alert_and_is_never_assumed():
    engine = small(assume="ok", assume_after="2d")
    engine.close("row:2", "blocked", by="rules")
    engine.watch("fraud", 0.0)
    engine.predict("row:2")
    assert alerted(engine) == set(queue(engine)) == {"row:3", "row:4", "row:5"}
    engine.tick(START + 9 * DAY)
    assert alerted(engine) == {"row:3", "row:4", "row:5"} and queue(engine) == []
    summary = engine.summary()
    assert (summary["vertex"]["trials"], summary["assumed"]["total"], summary["closed"]) == (5, 3, 1)
    for each in (engine, Engine.from_state(engine.state()), rebuilt(engine, assume="ok", assume_after="2d")):
        page = each.vertex("row:2")
        assert (page["closed"], page["label"], "assumed" in page) == (
            {"reason": "blocked", "by": "rules"},
            None,
            False,
        )
        assert "row:2" not in queue(each) and each.summary()["assumed"]["total"] == 3

    engine.update("row:2", "fraud")
    assert engine.summary()["vertex"]["served"]["trials"] == 6
    engine.delete("row:2")
    assert "row:2" not in queue(engine)
    engine.delete("row:2")
    engine.watch("fraud", 0.0)
    assert "row:2" in set(queue(engine)) & alerted(engine)


@pytest.mark.parametrize("reopened", [False, True])
def test_a_row_leaves_the_queue_for_good_when_it_is_assumed_to_be_good(reopened):
    engine = small(assume="ok", assume_after="2d", keep_labels="20d")
    engine.watch("fraud", 0.0)
    engine.tick(START + 3 * DAY)
    engine = Engine.from_state(engine.state()) if reopened else engine
    seen = engine.alerts()["alerts"][-1]["number"]
    for number, day in ((6, 3), (9, 30)):
        engine.tick(START + day * DAY)
        engine.apply(row(n, day) for n in range(number, number + 3))
        engine.apply([payments.label(f"row:{number}", "fraud"), payments.label(f"row:{number + 1}", "ok")])
        engine.watch("fraud", 0.0)
        assert queue(engine) == [f"row:{number + 2}"]
        assert [each["vertex"] for each in engine.watches()["watches"][0]["vertices"]] == queue(engine)
    assert {alert["vertex"] for alert in engine.alerts(seen)["alerts"]}.isdisjoint(
        f"row:{n}" for n in range(6)
    )


def test_a_first_schema_settles_the_rows_that_were_assumed_before_it_as_a_restart_would():
    engine = Engine(typed=True, assume="ok", assume_after="2d")
    for number in range(4):
        engine.link(f"row:{number}", "card:1", role="card", time=START)
        engine.predict(f"row:{number}")
    engine.update("row:0", "fraud")
    engine.watch("fraud", 0.999)
    engine.tick(START + 3 * DAY)
    engine.apply([{"op": "schema", **SCHEMA}])
    for each in (Engine.from_state(engine.state()), engine):
        each.watch("fraud", 0.0)
        assert alerted(each) == set() and each.summary()["assumed"]["labels"] == 3


def test_a_late_close_takes_back_the_assumed_label_and_its_trial():
    early, late = (Engine(schema=SCHEMA, assume="ok", assume_after="4d", retrain_every=0) for _ in "12")
    for engine in (early, late):
        engine.apply(payments.only_bad_news(payments.rows(0, 900)))
    blocked = [name for name in payments.waiting(900) if TRUTH[name] == "fraud" or name.endswith("7")]
    closes = [{"op": "close", "vertex": name} for name in blocked]
    tick = {"op": "tick", "time": early.summary()["clock"] + 5 * DAY}
    early.apply([*closes, tick])
    late.apply([tick, *closes])

    def scores(engine):
        summary = engine.summary()
        counted = ("trials", "mistakes", "recent_error", "classes", "served", "baselines")
        return [summary["vertex"][key] for key in counted], summary["assumed"]["labels"], summary["graph"]

    assert scores(late) == scores(early) and late.summary()["assumed"]["closed"] == len(blocked)
    for engine in (early, late := Engine.from_state(late.state())):
        engine.apply(map(payments.label, blocked))
    assert scores(late) == scores(early) and early.summary()["vertex"]["unserved"]["trials"] == 0


def test_a_close_that_comes_with_the_end_of_the_wait_is_in_time():
    engine = small(assume="ok", assume_after="2d", keep_links="9d")
    engine.close("row:2", time=START + 2 * DAY)
    assert engine.summary()["assumed"] == {"labels": 3, "waiting": 0, "total": 3, "overturned": 0}
    engine.watch("fraud", 0.5)
    engine.close("row:2", time=START + 9 * DAY)
    assert "row:2" not in engine.vertices() and "closed" not in engine.summary()


@pytest.mark.parametrize("options", [{"schema": SCHEMA}, {"typed": True}])
def test_a_settled_case_stays_settled_when_its_label_expires(options):
    engine = Engine(**options, keep_labels="5d", trees=2)
    engine.watch("fraud", 0.2)
    engine.apply((payments.rows if "schema" in options else payments.events)(0, 1500))
    assert engine.summary()["expired"]["labels"] > 600
    seen, waiting = engine.summary()["alerts"], set(payments.waiting(1500))
    engine.watch("fraud", 0.0, "row")
    assert {alert["vertex"] for alert in engine.alerts(seen)["alerts"]} <= waiting
    for each in (engine, Engine.from_state(engine.state()), rebuilt(engine, typed=True)):
        assert set(queue(each)) & set(ROWS) == waiting


def test_what_happens_to_a_vertex_after_its_label_has_expired_is_a_new_case():
    engine = Engine(keep_labels="5d")
    engine.load_links("abcd", [0, 1, 2], [1, 2, 3])
    engine.apply([payments.label(name, "fraud") | {"time": START} for name in "abc"])
    engine.tick(START + 6 * DAY)
    engine.update("d", "fraud")
    assert queue(engine) == []
    engine.link("a", "d")
    engine.describe("b", {"age": 3})
    assert sorted(queue(engine)) == ["a", "b"]


def test_a_verdict_that_was_overtaken_is_refused_and_says_who_did_what():
    engine = small()
    engine.update("row:2", "fraud", by="ann", if_label=None)
    before = engine.summary()
    for act in (engine.delete, engine.close, lambda name, **given: engine.update(name, "ok", **given)):
        for expected in (None, "ok"):
            with pytest.raises(EventError, match="'row:2' is already labelled 'fraud', by 'ann'"):
                act("row:2", by="bob", if_label=expected, time=START + 60)
    assert engine.summary() == before
    engine.update("row:2", "fraud")  # the chargeback agrees
    for each in (Engine.from_state(engine.state()), rebuilt(engine)):
        assert each.vertex("row:2")["by"] == "ann"
    engine.delete("row:2", by="bob", if_label="fraud")
    with pytest.raises(EventError, match="has no label: 'bob' has removed it"):
        engine.delete("row:2", if_label="fraud")
    engine.update("row:2", "ok")
    assert "by" not in engine.vertex("row:2")


def test_a_verdict_brings_no_erased_vertex_back_and_an_assumed_label_is_none():
    engine = Engine.from_edges([("a", "b"), ("b", "c")], {"a": 1}, assume=0, assume_after="1d")
    engine.predict("b", time=START)
    engine.tick(START + 2 * DAY)
    with pytest.raises(EventError, match="'b' has no label"):
        engine.delete("b", if_label=0)
    engine.update("b", 1, if_label=None, by="ann")
    engine.update("b", 0, if_label="1")
    engine.close("b", by="ann")
    engine.erase("b")
    for op in ("update", "delete", "close"):
        with pytest.raises(EventError, match="there is no 'b' to"):
            engine.apply([{"op": op, "vertex": "b", "label": 1, "if_label": None}])
    engine.link("new", "c")
    assert engine.vertex("new").keys().isdisjoint({"by", "closed"})


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        ({"op": "close", "edge": ["a", "b"]}, "takes no edge"),
        ({"op": "close", "vertex": "nobody"}, "there is no 'nobody' to close"),
        ({"op": "close", "vertex": "b", "reason": ["x"]}, "reason"),
        ({"op": "close", "vertex": "b", "time": 1e13}, "milliseconds"),
        ({"op": "update", "edge": ["a", "b"], "label": 1, "if_label": None}, "goes with a vertex"),
        ({"op": "update", "vertex": "a", "label": "y", "if_label": ["x"]}, "if_label"),
        ({"op": "update", "vertex": "a", "label": "y", "iflabel": None}, 'did you mean "if_label"'),
    ],
)
def test_a_bad_verdict_changes_nothing(event, cause):
    engine = Engine.from_edges([("a", "b")], {"a": "x"}, typed=True)
    before = engine.summary(), list(engine.facts())
    with pytest.raises(EventError, match=cause):
        engine.apply([event])
    assert (engine.summary(), list(engine.facts())) == before


def test_a_by_that_is_no_name_and_an_old_journals_keys_are_the_users_own():
    engine = Engine.from_edges([("a", "b")], {"a": "x"})
    engine.apply([{"op": "update", "vertex": "a", "label": "y", "by": {"team": 1}}])
    with Driver(engine).replaying(True, 2):
        old = {"op": "update", "vertex": "a", "label": "z", "by": "ann", "if_label": None}
        engine.apply([old, {"op": "close", "vertex": "b"}], lambda *_: None)
    summary = engine.summary()
    assert (engine.labels(), summary["ignored_keys"], summary["rejected"]) == ({"a": "z"}, 3, 1)


@pytest.mark.parametrize("seed", range(4))
def test_the_queue_and_the_conditions_follow_a_plain_record_of_the_cases(seed):
    rng, engine = random.Random(seed), small(assume="ok", assume_after="3d")
    labels, closed = {f"row:{n}": None for n in range(2, 6)}, set()
    engine.watch("fraud", 0.3)
    for number in range(6, 400):
        engine.apply([row(number, number / 10, rng.randrange(5))])
        labels[f"row:{number}"] = None
        name, expected = rng.choice(list(labels)), rng.choice((None, None, "ok", "fraud"))
        op, label = rng.choice(("update", "delete", "close", "erase")), rng.choice(("ok", "fraud"))
        event, refused = {"op": op, "vertex": name, "label": label, "if_label": expected}, []
        engine.apply([event], lambda *fault, refused=refused: refused.append(fault))
        assert bool(refused) == (op != "erase" and expected != labels[name])
        if op == "erase":
            del labels[name]
        elif not refused and op == "close":
            closed.add(name)
        elif not refused:
            closed -= {name} if op == "delete" and labels[name] is None else set()
            labels[name] = label if op == "update" else None
        if number % 50 == 0:
            engine = Engine.from_state(engine.state())
    unlabelled = {name for name, label in labels.items() if label is None}
    assert set(queue(engine)) == {
        name for name in unlabelled - closed if "assumed" not in engine.vertex(name)
    }
    assert not any("assumed" in engine.vertex(name) for name in closed & labels.keys())


def frauds_above(table, policy):
    rows = blocking(table, policy)
    return rows["bad"][rows["score"] > ABOVE].sum()


def test_blocking_on_its_own_scores_does_not_blind_it():
    table = sample_table()
    unblocked = frauds_above(table, Policy(1.0))
    assert (
        frauds_above(table, Policy(0.0)) >= 0.75 * unblocked > frauds_above(table, Policy(0.0, closes=False))
    )


def test_nor_on_a_quarter_of_the_terminals_of_cards(data):
    table = table_named("cards")
    table = table._replace(rows=table.rows.query("terminal % 4 == 0").reset_index(drop=True))
    assert frauds_above(table, Policy(0.0)) >= 0.75 * frauds_above(table, Policy(1.0))
