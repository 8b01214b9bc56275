"""The queue under a schema: by expected loss, and of entities."""

from collections import defaultdict
from datetime import datetime

import pytest

from benchmarks.decisions import entities
from benchmarks.tables_data import sample_table
from sapflow import Engine, EventError
from sapflow.reads import scans
from sapflow.reads.reader import Reader
from tests.engine import payments
from tests.engine.payments import DAY, SCHEMA

VALUED = SCHEMA | {"value": "amount", "noun": "payment"}


def served(count=1500, **options):
    """The engine, and each row's values and first answer."""
    engine, events = Engine(**{"schema": VALUED, "trees": 2} | options), payments.rows(0, count)
    answers = engine.apply(payments.only_bad_news(events) if "assume" in options else events)
    rows = [event["values"] for event in events if event["op"] == "row"]
    return engine, {answer.vertex: (values, answer) for values, answer in zip(rows, answers, strict=True)}


def score(engine, name):
    return engine.predict(name, record=False).probabilities["fraud"]


def seconds(values):
    return datetime.fromisoformat(values["time"] + "Z").timestamp()


def plain_risks(engine, rows, of_type):
    """By entity: its risk, and its expected loss."""
    now, recent, risks = engine.summary()["clock"], defaultdict(list), {}
    for name in set(engine.vertices()) & rows.keys():
        if engine.vertex(name, limit=0)["degree"]:
            recent[f"{of_type}:{rows[name][0][of_type]}"].append((seconds(rows[name][0]), name))
    for entity, its in recent.items():
        weights = {
            name: 0.5 ** (rank / 4 + (now - time) / (7 * DAY))
            for rank, (time, name) in enumerate(sorted(its, reverse=True)[:16])
        }
        bad = {name: weight * score(engine, name) for name, weight in weights.items()}
        loss = sum(part * float(rows[name][0]["amount"]) for name, part in bad.items())
        risks[entity] = sum(bad.values()) / (1 + sum(weights.values())), loss
    return risks


def in_slices(engine, *query):
    prepare, advance = Reader(engine).ranking(*query)
    prepare()
    while (top := advance(97)) is None:
        pass
    return top


@pytest.mark.parametrize(
    "options", [{}, {"model": "vote", "keep_links": "9d"}, {"assume": "ok", "assume_after": "4d"}]
)
def test_entities_are_ranked_by_their_recent_rows(options, monkeypatch):
    monkeypatch.setattr(scans, "WORTH_A_BATCH", 10)
    engine, rows = served(**options)
    plain = plain_risks(engine, rows, "shop")
    for by, key, place in (("probability", "probability", 0), ("value", "expected_loss", 1)):
        best = sorted((each[place] for each in plain.values()), reverse=True)[:20]
        for top in (engine.top("fraud", 20, "shop", by), in_slices(engine, "fraud", 20, "shop", by)):
            assert [each[key] for each in top["vertices"]] == pytest.approx(best)
            assert [plain[each["vertex"]][place] for each in top["vertices"]] == pytest.approx(best)


def test_a_card_with_a_run_of_frauds_leads_and_has_no_verdict_of_the_models():
    engine, _ = served()
    now = engine.summary()["clock"]
    engine.watch("fraud", 0.6, "card")
    for number in range(6):
        for card, label in (("bad", "fraud"), ("clean", "ok")):
            engine.row({"id": f"{card}{number}", "time": now, "card": card, "shop": number, "amount": 20})
            engine.update(f"row:{card}{number}", label)
    top = engine.top("fraud", 1000, "card")["vertices"]
    assert (top[0]["vertex"], top[-1]) == ("card:bad", {"vertex": "card:clean", "probability": 0})
    assert Reader(engine).case("card:bad", "fraud")["view"]["probability"] == top[0]["probability"] > 0.75
    assert [alert["vertex"] for alert in engine.alerts()["alerts"]] == ["card:bad"]
    answer = engine.predict("card:bad", explain=True)
    assert (answer.label, answer.probabilities, answer.basis) == (None, {}, "none")
    frame = engine.predict_frame().set_index("vertex")
    assert set(frame["basis"][~frame.index.str.startswith("row:")]) == {"none"}

    engine.watch("fraud", 0.0)
    names = [each["vertex"] for each in (*engine.top("fraud", 9999)["vertices"], *engine.alerts(1)["alerts"])]
    assert set(names) == set(payments.waiting(1500))
    engine.update("card:bad", "stolen")
    assert engine.top("fraud", 1, "card")["vertices"] == top[1:2]
    assert [watch["flagged"] for watch in engine.watches()["watches"] if watch["type"]] == [0]


def test_an_entitys_page_has_its_rows():
    engine, rows = served()
    own = [name for name, (values, _) in reversed(rows.items()) if values["shop"] == "38"]
    pages = [engine.vertex("shop:38", offset, 5)["rows"] for offset in range(0, len(own), 5)]
    listed = [each for page in pages for each in page]
    assert [each["vertex"] for each in listed] == own and {each["label"] for each in listed} >= {None, "ok"}
    for each in listed:
        values, first = rows[name := each["vertex"]]
        assert each["values"] == {"amount": float(values["amount"]), "card": values["card"], "shop": "38"}
        assert (each["time"], each["label"]) == (seconds(values), engine.labels().get(name))
        assert each["probabilities"].get("fraud") == (
            first.probabilities.get("fraud") if each["label"] else score(engine, name)
        )


@pytest.mark.parametrize("is_input", [True, False])
def test_the_queue_by_expected_loss(is_input):
    schema = VALUED if is_input else VALUED | {"numbers": []}
    engine, rows = served(schema=schema)
    now, without = engine.summary()["clock"], served(schema=schema | {"value": None})[1]
    assert [answer for _, answer in rows.values()] == [answer for _, answer in without.values()]
    for name, amount in (("refund", -50), ("blank", None)):
        engine.row({"id": name, "time": now, "card": 1, "shop": 1, "amount": amount})
    losses = {name: score(engine, name) * float(rows[name][0]["amount"]) for name in payments.waiting(1500)}
    (copy := Engine(trees=2)).apply(engine.facts())
    assert copy.vertex("row:refund")["features"] == {"amount": -50} and copy.schema["value"] == "amount"
    for each in (engine, Engine.from_state(engine.state())):
        top = {
            case["vertex"]: case["expected_loss"] for case in each.top("fraud", 999, by="value")["vertices"]
        }
        assert top == pytest.approx(losses | {"row:refund": 0, "row:blank": 0})
        assert list(top.values()) == sorted(top.values(), reverse=True)


def test_what_cannot_be_ranked_by_value_is_refused():
    engine, _ = served(400, schema=SCHEMA)
    with pytest.raises(EventError, match="the schema must name its column"):
        engine.top("fraud", by="value")
    with pytest.raises(EventError, match="by must be 'probability' or 'value'"):
        engine.top("fraud", by="amount")
    with pytest.raises(EventError, match="value must be a number, and 'card' is an entity"):
        Engine(schema=SCHEMA | {"value": "card"})


def test_on_the_sample_the_ranking_of_entities_leads_their_recent_share():
    precision = entities(sample_table())["precision"].unstack()
    assert precision["sapflow"].mean() > precision.drop(columns="sapflow").mean().max()
