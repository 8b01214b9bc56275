"""Wrong dates delete nothing, and real pauses are followed."""

import copy
import functools
import random

import numpy as np
import pytest

from sapflow import Engine
from sapflow_protocols.journal import codec
from tests.engine import payments
from tests.engine.payments import DAY, ROWS, WINDOWS, events, only_bad_news, precision, undisturbed
from tests.engine.retention.twins import START

ASSUMED = {"assume": "ok", "assume_after": "3d"}
SOME = random.Random(0).sample(ROWS, 1800)


def row_of(event):
    return None if event["op"] == "update" else event.get("vertex") or event["edge"][0]


def misdated(stream, rows, days):
    rows = set(rows)
    return [
        event | {"time": event["time"] + days * DAY} if row_of(event) in rows else event for event in stream
    ]


def later(stream, days):
    return [event | {"time": event["time"] + days * DAY} for event in stream]


@functools.cache
def _warm(assumes):
    engine = Engine("vote", typed=True, **WINDOWS, **(ASSUMED if assumes else {}))
    engine.apply(only_bad_news(events(0, 3200)) if assumes else events(0, 3200))
    return engine


def after(stream, assumes=False):
    """An engine with full windows, that has then had these events."""
    engine = copy.deepcopy(_warm(assumes))
    engine.apply(stream)
    return engine


def standing(engine, *keys):
    summary = engine.summary()
    return [summary.get(key) for key in keys or ("clock", "graph", "expired")]


@pytest.mark.parametrize("assumes", [False, True])
@pytest.mark.parametrize("days", [0.5, 2, 25, 365, 90_000])
@pytest.mark.parametrize("count", [1, 3, 50])
def test_a_few_rows_dated_ahead_delete_nothing_and_assume_nothing(count, days, assumes):
    rows = [event for event in events(3200, 3200 + count) if event["op"] != "update"]
    engine, before = after(later(rows, days), assumes), _warm(assumes).summary()
    assert (engine.summary()["clock"], engine.summary()["expired"]) == (before["clock"], before["expired"])
    assert engine.summary().get("assumed", {}).get("total") == before.get("assumed", {}).get("total")
    rest = events(3200 + count, 3600)
    engine.apply(rest)
    assert standing(engine) == standing(after(rows + rest, assumes))
    assert engine.summary()["clock"] == rest[-1]["time"] >= max(fact.time for fact in engine.facts())
    assert engine.summary()["leaps"] > 0


@pytest.mark.parametrize("flipped", [False, True])
def test_a_row_counts_once_however_many_entities_it_has_or_often_it_is_sent(flipped):
    time = _warm(False).summary()["clock"] + 365 * DAY
    links = [{"op": "link", "edge": ["row:x", f"tag:{n}"][:: -1 if flipped else 1]} for n in range(80)]
    engine = after([link | {"time": time + n / 1000} for n, link in enumerate(links * 3)])
    assert engine.summary()["expired"] == _warm(False).summary()["expired"]


def test_a_file_of_labels_with_one_wrong_date_deletes_nothing():
    time = _warm(False).summary()["clock"] + 365 * DAY
    engine = after([payments.label(row) | {"time": time} for row in payments.waiting(3200)])
    assert engine.summary()["expired"] == _warm(False).summary()["expired"]


def test_a_large_batch_from_one_producer_is_not_believed_while_another_is_silent():
    wrong = later([event for event in events(3220, 3520) if event["op"] != "update"], 25)
    right = [event | {"producer": "right", "offset": n} for n, event in enumerate(events(3200, 3220))]
    engine = after(right + [event | {"producer": "wrong", "offset": n} for n, event in enumerate(wrong)])
    assert engine.summary()["expired"] == after(right).summary()["expired"]


@pytest.mark.parametrize("options", [{}, WINDOWS], ids=["no windows", "windows"])
@pytest.mark.parametrize(
    ("rows", "days"),
    [(ROWS[4000:4001], 25), (ROWS[:1], 365), (ROWS[14:15], 25), (SOME, 25), ([ROWS[0], *SOME], -400)],
    ids=["one row", "the first", "an early one", "a producer ahead", "a producer behind"],
)
def test_later_scores_are_as_good(rows, days, options):
    engine = Engine(typed=True, **options)
    answers = engine.apply(misdated(events(), rows, days))
    assert precision(answers) > undisturbed(**options) - 0.05
    assert engine.summary()["clock"] == pytest.approx(events()[-1]["time"], abs=DAY / 24)
    assert engine.summary()["graph"]["links"] == pytest.approx(6000 if options else 12_000, abs=20)


@pytest.mark.parametrize("assumes", [False, True])
@pytest.mark.parametrize("wrong", [[], SOME], ids=["alone", "beside a wrong producer"])
@pytest.mark.parametrize("days", [0.5, 10, 45, 4000])
def test_a_real_pause_is_followed_and_keeps_the_rows_that_showed_it(days, wrong, assumes):
    stream = later([event for event in events(3200, 3300) if event["op"] != "update"], days)
    stream = [*misdated(stream[:-4], wrong, 20), *stream[-4:]]
    told = after([{"op": "tick", "time": later(events(3200, 3201), days)[-1]["time"]}, *stream], assumes)
    engine = after(stream, assumes)
    assert standing(engine, "clock", "graph", "assumed") == standing(told, "clock", "graph", "assumed")
    assert engine.summary()["clock"] == stream[-1]["time"] and set(ROWS[3200:3300]) <= set(engine.vertices())


def test_the_rows_after_a_night_are_scored_at_their_own_times():
    stream = later(events(300, 330), 0.7)
    engines = [Engine(typed=True, **WINDOWS) for _ in range(2)]
    engines[0].apply(events(0, 300) + stream)
    engines[1].apply([*events(0, 300), {"op": "tick", "time": stream[0]["time"]}, *stream])
    assert engines[0].inputs(ROWS[300:330]).equals(engines[1].inputs(ROWS[300:330]))
    assert engines[0].summary()["leaps"] == 0


def test_a_refuted_row_has_the_age_that_it_would_have_had_without_a_date():
    row = [event for event in events(300, 301) if event["op"] != "update"]
    engines = [Engine(typed=True) for _ in range(2)]
    for engine, given in zip(
        engines, (later(row, 25), [event | {"time": None} for event in row]), strict=True
    ):
        engine.apply(events(0, 300) + given + events(301, 305))
    assert engines[0].inputs(ROWS[:305]).equals(engines[1].inputs(ROWS[:305]))


def test_a_tick_moves_any_distance_and_settles_a_leap_either_way():
    now, row = _warm(False).summary()["clock"], later(events(3200, 3201)[-4:], 100)
    assert after([{"op": "tick", "time": now + 9000 * DAY}]).vertices() == []
    assert after([*row, {"op": "tick", "time": now + 40 * DAY}]).vertices() == []
    assert ROWS[3200] in after([*row, {"op": "tick", "time": now + 101 * DAY}]).vertices()


def test_a_stream_that_slows_down_for_good_is_followed():
    engine, times = Engine(keep_links="30d"), START + np.cumsum([1] * 500 + [DAY] * 100)
    engine.apply({"op": "link", "edge": [n, "hub"], "time": time} for n, time in enumerate(times.tolist()))
    assert (engine.summary()["clock"], engine.summary()["graph"]["links"]) == (times[-1], 30)


def test_a_given_max_leap_replaces_the_pace():
    engine = Engine("vote", typed=True, max_leap="30d")
    engine.apply(events(0, 200) + later(events(200, 201), 25))
    assert engine.summary()["clock"] == events(200, 201)[-1]["time"] + 25 * DAY


def test_restarts_and_an_export_do_not_settle_a_leap():
    stream = misdated(events(3200, 3230), ROWS[3205:3208], 25) + later(events(3230, 3290), 45)
    engine = after([])
    for start in range(0, len(stream), 37):
        engine.apply(stream[start : start + 37])
        engine = Engine.from_state(codec.unpack(codec.pack(engine.state())))
    assert standing(engine) == standing(after(stream))
    engine, again = after(later(events(3200, 3203), 25)), Engine("vote", typed=True, **WINDOWS)
    again.apply(engine.facts())
    assert standing(again, "clock", "graph") == standing(engine, "clock", "graph")


@pytest.mark.parametrize("size", [3, 1000])
def test_a_few_loaded_rows_dated_ahead_delete_nothing(size):
    engine, now = after([]), _warm(False).summary()["clock"]
    times = [*(now + n for n in range(size - 3)), *[now + 25 * DAY] * 3]
    engine.load_links(range(size + 1), [size] * size, range(size), times=times)
    assert engine.summary()["clock"] < now + size
