"""An export replays to a model as good as the old one."""

import json

import pytest

from sapflow import Engine
from tests.engine import payments
from tests.engine.rows.test_entity_labels import SCHEMA, takeovers
from tests.engine.rows.test_schema import SCHEMA as EVERY_KIND
from tests.engine.rows.test_schema import VALUES
from tests.engine.streams import assert_close


def replayed(engine, **options):
    again = Engine(**options)
    return again, again.apply(json.loads(json.dumps(fact.to_dict())) for fact in engine.facts())


def assert_alike(found, expected):
    assert_close([answer.to_dict() for answer in found], [answer.to_dict() for answer in expected])


@pytest.mark.parametrize(
    "options", [{}, {"assume": "ok", "assume_after": "4d", "max_leap": "1d", "retrain_every": 0}]
)
@pytest.mark.parametrize("way", ["rows", "by hand", "no schema"])
def test_the_replay_gives_every_answer_again_and_goes_on_alike(way, options):
    engine = Engine(typed=True, schema=None if way == "no schema" else payments.SCHEMA, **options)
    events = payments.rows if way == "rows" else payments.events
    keep = payments.only_bad_news if options else list
    answers = engine.apply(keep(events(0, 2500)))
    again, found = replayed(engine, typed=True, **options)
    assert_alike(found, answers)
    assert_alike(again.apply(keep(events(2500, 3000))), engine.apply(keep(events(2500, 3000))))


def test_rows_without_times_and_their_entities_keep_their_order():
    schema = {key: value for key, value in SCHEMA.items() if key != "time"}
    events = takeovers()[0][:1500]
    events.insert(700, {"op": "describe", "vertex": "account:payer3", "features": {"blocked": True}})
    answers = (engine := Engine(schema=schema)).apply(events)
    again, found = replayed(engine)
    assert_alike(found, answers)
    assert list(again.facts()) == list(engine.facts())


def test_an_exported_row_is_the_same_row():
    engine, late = Engine(schema=EVERY_KIND), VALUES | {"id": 2, "time": "2025-04-29", "card": None}
    for values in (VALUES, late):
        engine.row(values)
    again, _ = replayed(engine)
    for values in (VALUES, late):
        again.row(values)
    assert (again.schema, again.summary()["duplicates"]) == (EVERY_KIND, 2)


def stated(engine):
    pages = [engine.vertex(name) for name in sorted(engine.vertices())]
    return [
        (p["vertex"], p["label"], p["features"], sorted(n["vertex"] for n in p["neighbours"])) for p in pages
    ]


def test_what_later_events_kept_alive_does_not_expire_in_the_replay():
    engine = Engine(schema=EVERY_KIND, keep_links="30d")
    engine.describe("card:50", {"bank": "a"}, time="2025-04-30")
    engine.row(VALUES)
    engine.update("row:p7", "ok")
    for n, time in enumerate(["2025-05-20", "2025-06-10", "2025-07-01"]):
        engine.tick(time)
        engine.row(VALUES | {"id": n, "time": time})
    engine.update("row:p7", "fraud")
    assert stated(replayed(engine, keep_links="30d")[0]) == stated(engine)


def test_the_facts_of_dropped_columns_come_too():
    engine = Engine(schema=EVERY_KIND)
    engine.row(VALUES)
    engine.update("card:50", "stolen")
    engine.watch("fraud", 0.9, type="card")
    engine.apply([{"op": "schema", "labels": EVERY_KIND["labels"]}])
    again, _ = replayed(engine)
    assert (stated(again), again.schema) == (stated(engine), engine.schema)


def test_rows_that_were_changed_or_have_lost_columns_come_back_as_they_stand():
    engine = Engine(schema=EVERY_KIND)
    for n in range(4):
        engine.row(VALUES | {"id": n})
    engine.describe("row:0", {"amount": "5", "note": "Refund"})
    engine.link("row:1", "card:51")
    engine.unlink("row:2", "card:50")
    engine.erase("account:a1")
    engine.describe("row:bare", {})
    engine.update("row:bare", "ok")
    again, _ = replayed(engine)
    assert "a1" not in repr(engine.state())
    assert stated(again) == stated(engine)
