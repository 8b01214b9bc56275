"""A schema reads each value by its column's kind, and a row is whole or refused."""

import copy
import datetime
import math

import numpy as np
import pandas as pd
import pytest

from sapflow import Engine, EventError
from sapflow.events import parse
from tests.engine import payments

SCHEMA = {
    "id": "id",
    "time": "time",
    "entities": {"card": "card", "payer": "account"},
    "numbers": ["amount"],
    "categories": ["mcc"],
    "dates": ["signup"],
    "texts": ["note"],
    "labels": ["ok", "fraud"],
    "positive": "fraud",
}
VALUES = {"id": "p7", "time": "2025-04-30T04:00:00Z", "card": 50, "payer": "a1", "amount": 480}
VALUES |= {"mcc": "0742", "signup": "2024-12-01", "note": "Gift card, gift!"}


def test_a_row_is_a_vertex_with_its_links_and_features():
    engine = Engine(schema=SCHEMA)
    answer = engine.row(VALUES | {"colour": ["ignored"]})
    assert answer.to_dict() == {
        "vertex": "row:p7",
        "label": None,
        "probabilities": {},
        "basis": "none",
        "model": 0,
    }
    page = engine.vertex("row:p7")
    assert page["features"] == {
        "amount": 480,
        "mcc": "0742",
        "signup": "2024-12-01T00:00:00Z",
        "note": VALUES["note"],
    }
    assert {n["vertex"]: n["roles"] for n in page["neighbours"]} == {
        "card:50": ["card"],
        "account:a1": ["payer"],
    }
    inputs = engine.inputs(["row:p7"]).filter(regex="^own").iloc[0].to_dict()
    assert inputs == pytest.approx({"own.amount": 480, "own.signup": 150 + 1 / 6})
    summary = engine.summary()
    assert (summary["events"], summary["clock"], summary["waiting_predictions"]) == (1, 1745985600, 1)
    assert (engine.schema, engine.options.typed) == (SCHEMA, True)


@pytest.mark.parametrize(
    "spelling",
    [
        *({"card": card} for card in ("50", 50.0, "50.0", " 50 ", np.int64(50), np.float32(50))),
        *({"amount": amount} for amount in ("480", " 480.0", 480.0, np.int16(480), "4.8e2")),
        *({"time": time} for time in (1745985600, "1745985600", "2025-04-30 06:00+02:00")),
        {"time": pd.Timestamp("2025-04-30T04:00Z")},
        *(
            {"signup": day}
            for day in (
                datetime.date(2024, 12, 1),
                "20241201",
                20241201,
                20241201.0,
                1733011200,
                np.datetime64("2024-12-01"),
            )
        ),
    ],
    ids=repr,
)
def test_other_spellings_are_the_same_row(spelling):
    engine = Engine(schema=SCHEMA)
    engine.row(VALUES)
    engine.row(VALUES | spelling)
    assert (engine.summary()["events"], engine.summary()["duplicates"]) == (1, 1)


@pytest.mark.parametrize("nothing", [None, "", math.nan, pd.NA, pd.NaT], ids=repr)
def test_null_is_missing(nothing):
    engine = Engine(schema=SCHEMA)
    assert engine.row(pd.Series(dict.fromkeys(VALUES, nothing) | {"id": 1}, dtype=object)).missing is None
    assert (engine.vertices(), engine.vertex("row:1")["features"]) == (["row:1"], {})


def test_a_category_is_one_whatever_its_json_type_and_a_code_keeps_its_zeros():
    engine = Engine(schema={"categories": ["c"]})
    for n, value in enumerate([742, "742", 742.0, "0742", True, "True", "true", 1.5]):
        engine.row({"id": n, "c": value})
    assert [engine.vertex(f"row:{n}")["features"]["c"] for n in (0, 3, 4, 7)] == [
        "742",
        "0742",
        "true",
        "1.5",
    ]
    assert engine.inputs(engine.vertices())["c.code"].factorize()[0].tolist() == [0, 0, 0, 1, 2, 2, 2, 3]


BAD_ROWS = [
    ({"id": None}, "column 'id': a row must have an id"),
    ({"id": "x" * 1021}, "column 'id'.*longer than 1024"),
    ({"time": "soon"}, "column 'time'"),
    ({"time": 1745985600000}, "column 'time'.*milliseconds"),
    ({"card": [50]}, "column 'card'"),
    ({"card": 2.0**60}, "column 'card'.*lost digits"),
    *(
        ({"amount": amount}, "column 'amount'.*must be a number")
        for amount in ("4,80", "inf", "nan", True, [1], 10**400)
    ),
    ({"mcc": {}}, "column 'mcc'"),
    ({"time": 20250430}, "column 'time'.*may be a date or Unix seconds"),
    ({"signup": "2024"}, "column 'signup'"),
    ({"signup": "01/12/2024"}, "column 'signup'"),
    ({"note": "\ud800"}, "column 'note'"),
]


@pytest.mark.parametrize(("change", "cause"), BAD_ROWS, ids=[str(n) for n in range(len(BAD_ROWS))])
def test_a_bad_row_names_its_column_and_changes_nothing(change, cause):
    engine = Engine(schema=SCHEMA, keep_links="1d")
    engine.row(VALUES | {"id": 0, "time": "2025-04-29"})
    before = engine.state()
    with pytest.raises(EventError, match=cause):
        engine.row(VALUES | change)
    np.testing.assert_equal(engine.state(), before)


def test_a_row_past_a_limit_changes_nothing():
    engine = Engine(schema={"entities": {"card": "card"}, "numbers": ["a", "b"]}, max_features=1)
    with pytest.raises(EventError, match="past the limit"):
        engine.row({"id": 1, "card": 1, "a": 1, "b": 2})
    assert engine.vertices() == []


def test_the_schemas_own_markers_are_missing():
    engine = Engine(schema=SCHEMA | {"missing": ["NA"]})
    engine.row(dict.fromkeys(VALUES, "NA") | {"id": 1, "mcc": "N/A"})
    assert (engine.vertices(), engine.vertex("row:1")["features"]) == (["row:1"], {"mcc": "N/A"})


def test_a_date_is_measured_from_its_rows_time_also_when_it_is_described_again():
    engine = Engine(schema=SCHEMA)
    engine.row(VALUES)
    engine.describe("row:p7", {"signup": VALUES["signup"]}, time="2025-05-10")
    assert engine.inputs(["row:p7"])["own.signup"].item() == pytest.approx(150 + 1 / 6)


def test_a_label_whose_own_time_would_expire_its_row_is_scored_by_the_served_answer():
    engine = Engine(schema=SCHEMA, keep_links="30d")
    engine.row(VALUES)
    engine.update("row:p7", "ok", time="2025-05-30T04:00:00Z")
    assert (engine.summary()["vertex"]["served"]["trials"], engine.summary()["graph"]["links"]) == (1, 0)
    assert engine.vertex("row:p7")["features"]["amount"] == 480


def test_a_row_needs_a_schema():
    with pytest.raises(EventError, match="needs a schema"):
        Engine(typed=True).row(VALUES)


def test_the_same_row_again_gets_its_first_answer_even_after_its_label_and_a_restart():
    engine = Engine(schema=payments.SCHEMA)
    answers = engine.apply(events := payments.rows(0, 900))
    again = [event for event in events if event["op"] == "row"]
    for each in (engine, copy.deepcopy(engine)):
        assert each.apply(again) == answers
        assert (each.summary()["events"], each.summary()["duplicates"]) == (len(events), 900)
    with pytest.raises(EventError, match="exists, and did not come with these values"):
        engine.row(again[0]["values"] | {"amount": 1})
    engine.erase(answers[0].vertex)
    assert engine.row(again[0]["values"] | {"amount": 1}).basis == "evidence"


def test_a_repeat_by_a_producers_number_is_answered_alike():
    engine = Engine(schema=payments.SCHEMA)
    events = [
        event | {"producer": "p", "seq": n, "id": n} for n, event in enumerate(payments.rows(0, 400), 1)
    ]
    assert engine.apply(events) == engine.apply(events)
    assert engine.summary()["duplicates"] == len(events)


@pytest.mark.parametrize(
    "options", [{}, {"keep_links": "30d"}, {"model": "dprop"}, {"assume": "ok", "assume_after": "4d"}]
)
def test_a_schema_event_does_what_the_option_does_and_rows_what_their_links_do(options):
    by_event, given = Engine(**options), Engine(schema=payments.SCHEMA, **options)
    by_event.watch("fraud", 0.03)
    answers = by_event.apply([{"op": "schema", **payments.SCHEMA}, *payments.rows(0, 1200)])
    assert answers == given.apply(payments.rows(0, 1200))
    assert answers == Engine(schema=payments.SCHEMA, **options).apply(payments.events(0, 1200))
    assert by_event.options == given.options == copy.deepcopy(by_event).options
    assert by_event.summary()["alerts"] > 0


def test_a_schema_event_survives_its_plain_form():
    event = {"op": "schema", **SCHEMA, "producer": "p", "seq": 1}
    assert parse(event).to_dict() == event


BAD_SCHEMAS = [
    ({"number": ["a"]}, "no key 'number'.*did you mean 'numbers'"),
    ({"numbers": "amount"}, "must be a list"),
    ({"numbers": ["a"], "categories": ["a"]}, "column 'a' twice"),
    ({"entities": ["card"]}, "must map"),
    ({"entities": {"card": "row"}}, "not 'row'"),
    ({"entities": {"card": "a:b"}}, "no colon"),
    ({"labels": ["ok"], "positive": "fraud"}, "not among its labels"),
    ({"labels": ["good", "bad"]}, "labels lack 'ok'"),
    ({"id": 3}, "must be text"),
    ({"texts": ["x"], "numbers": ["x:a"]}, "named as a text's word"),
    ({"labels": [*range(300)]}, "more than 256 labels"),
]


@pytest.mark.parametrize(("schema", "cause"), BAD_SCHEMAS, ids=[cause for _, cause in BAD_SCHEMAS])
def test_a_bad_schema_is_refused(schema, cause):
    engine = Engine(assume="ok", assume_after="1d")
    with pytest.raises(EventError, match=cause):
        engine.apply([{"op": "schema", **schema}])
    assert (engine.schema, engine.options.typed) == (None, False)


def test_a_later_schema_may_add_and_drop_columns_and_add_labels():
    engine = Engine(schema=SCHEMA)
    engine.row(VALUES)
    for change, cause in [
        ({"numbers": ["mcc"], "categories": []}, "'mcc' is one of the categories"),
        ({"entities": {"card": "account"}}, "'card' is an entity of type 'card'"),
        ({"labels": ["fraud"]}, "drops 'ok'"),
    ]:
        with pytest.raises(EventError, match=cause):
            engine.apply([{"op": "schema", **SCHEMA, **change}])
    later = SCHEMA | {"entities": {"card": "card"}, "numbers": ["fee"], "labels": ["ok", "fraud", "abuse"]}
    engine.apply([{"op": "schema", **later}])
    with pytest.raises(EventError, match="'amount' is one of the numbers"):
        engine.apply([{"op": "schema", **later, "categories": ["mcc", "amount"]}])
    with pytest.raises(EventError, match="lacks the column 'fee'"):
        engine.row(VALUES | {"id": 8})
    engine.row(VALUES | {"id": 8, "fee": 1})
    engine.update("row:p7", "abuse")
    assert (engine.vertex("row:8")["degree"], "amount" in engine.vertex("row:8")["features"]) == (1, False)
    assert Engine.from_state(engine.state(), schema=SCHEMA).schema == later  # an old flag does not undo it
    assert Engine.from_state(engine.state(), schema=later | {"texts": ["memo"]}).schema["texts"] == ["memo"]


def test_a_first_schema_must_fit_what_the_engine_holds():
    event = {"op": "schema", **SCHEMA}
    for engine, cause in [
        (Engine.from_edges([("row:1", "card:1")]), "implies --typed"),
        (Engine.from_edges([("tx:1", "card:1")], typed=True), "types that the schema lacks: 'tx'"),
        (Engine.from_edges([("row:1", "card:1")], {"row:1": "spam"}, typed=True), "labels lack 'spam'"),
    ]:
        with pytest.raises(EventError, match=cause):
            engine.apply([event])
        assert engine.schema is None


def test_spellings_that_look_alike_are_one_entity_and_one_label():
    engine = Engine(schema={"entities": {"shop": "shop"}, "labels": ["False", "True"]})
    for number, (shop, label) in enumerate([("caf\u00e9", True), ("cafe\u0301", "TRUE")]):
        engine.row({"id": number, "shop": shop})
        engine.update(f"row:{number}", label)
    assert len(engine.vertex("shop:caf\u00e9")["neighbours"]) == 2
    assert engine.labels() == {"row:0": "True", "row:1": "True"}
