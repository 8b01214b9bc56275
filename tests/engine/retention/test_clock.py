from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from sapflow import Engine, EventError, RiverClassifier
from sapflow_protocols.journal import codec
from tests.engine.retention.twins import DAY, START


def clock(engine):
    return engine.summary()["clock"]


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ("90d", "90d"),
        ("2160h", "90d"),
        ("2w", "14d"),
        ("1.5h", "90m"),
        (".5 s", "0.5s"),
        ("100s", "100s"),
        (timedelta(days=90), "90d"),
        (pd.Timedelta("36h"), "36h"),
    ],
)
def test_a_duration_has_one_stored_form(given, stored):
    engine = Engine(keep_links=given)
    assert Engine.from_state(engine.state(), keep_links=stored).options.keep_links == stored


@pytest.mark.parametrize("option", ["keep_links", "keep_labels", "max_leap", "assume_after"])
@pytest.mark.parametrize(
    "given", [90, "90", "", "d", "0d", "-1d", "3M", "1y", "1e3s", "9" * 14 + "w", timedelta(0)]
)
def test_a_bad_duration_says_what_to_write(option, given):
    with pytest.raises(ValueError, match=f"{option} in Python.*such as 90d"):
        Engine(**{option: given})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"assume": "ok"}, "as in --assume ok --assume-after 30d"),
        ({"assume_after": "3d"}, "as in --assume ok --assume-after 30d"),
        ({"assume": "ok", "assume_after": "8d", "keep_links": "1w"}, "8d is longer than --keep-links 7d"),
        ({"typed": "no"}, "typed must be True or False"),
    ],
)
def test_options_that_do_not_go_together(options, message):
    with pytest.raises(ValueError, match=message):
        Engine(**options)


@pytest.mark.parametrize(
    "time",
    [
        1735689600,
        "2025-01-01",
        "2025-01-01T01:00+01:00",
        date(2025, 1, 1),
        datetime(2025, 1, 1, tzinfo=UTC),
        pd.Timestamp("2025-01-01"),
        np.datetime64("2025-01-01", "ns"),
        np.datetime64("2025-01-01"),
    ],
)
def test_every_method_takes_a_time_in_any_form(time):
    calls = {
        "link": "ab",
        "unlink": "ab",
        "update": "ax",
        "delete": "a",
        "predict": "a",
        "erase": "a",
        "tick": "",
    }
    calls |= {"update_edge": (1, 2, 1), "delete_edge": "ab", "predict_edge": "ab"}
    for method, arguments in (calls | {"describe": ("a", {}), "describe_edge": (1, 2, {})}).items():
        getattr(engine := Engine("vote", typed=True), method)(*arguments, time=time)
        assert (clock(engine), engine.summary()["events"]) == (1735689600, 1)


def test_without_the_options_there_is_no_clock_and_a_tick_is_harmless():
    engine = Engine(sum_links=True, max_leap="1d")
    engine.link("a", "b", time=1e18)
    engine.tick(2e18)
    summary = engine.summary()
    assert (summary["events"], summary["graph"]["links"], "clock" in summary) == (2, 1, False)
    assert "--max-leap does nothing" in summary["warnings"][0]


def test_a_window_with_no_times_is_warned_of():
    engine = Engine(keep_links="1d")
    engine.link("a", "b")
    assert clock(engine) is None and "No event has had a time" in engine.summary()["warnings"][0]
    engine.tick(START)
    assert engine.summary()["warnings"] == []


@pytest.mark.parametrize(
    ("event", "message"),
    [
        ({"op": "link", "edge": ["a", "b"], "time": START * 1000}, "milliseconds: divide by 1000"),
        ({"op": "tick", "time": START * 1000}, "milliseconds"),
        ({"op": "tick", "time": None}, 'tick needs the field "time"'),
        ({"op": "link", "edge": [1, 2], "role": 5}, 'role must be text .* such as "sender", not 5'),
        ({"op": "link", "edge": [1, 2], "role": ["payer"]}, "role must be text"),
        ({"op": "link", "edge": [1, 2], "role": object()}, "role must be text"),
        ({"op": "link", "edge": [1, 2], "role": ""}, "role must be text"),
        ({"op": "update", "vertex": "new", "label": "third"}, "past the limit"),
        ({"op": "update", "edge": [1, 2], "label": "good"}, "non-zero number"),
        ({"op": "describe", "vertex": "new", "features": {"x": 1, "y": 2}}, "past the limit"),
    ],
)
def test_a_refused_event_does_not_move_the_clock(event, message):
    engine = Engine(
        typed=True, keep_links="9d", max_classes=2, max_features=1, assume="ok", assume_after="1d"
    )
    engine.link("a", "b", time=START)
    engine.update("a", "bad")
    engine.predict("b")
    before = codec.pack(engine.state())
    with pytest.raises(EventError, match=message):
        engine.apply([{"time": START + 9 * DAY} | event])
    assert codec.pack(engine.state()) == before


def test_a_duplicate_or_an_unrecorded_question_does_not_move_it():
    engine, event = Engine(typed=True), {"op": "link", "edge": [1, 2], "producer": "p", "seq": 1}
    engine.apply([event | {"time": START}, event | {"time": START + 5}])
    engine.predict(1, record=False, time=START + 6)
    assert clock(engine) == START


def test_in_a_new_stream_one_wrong_date_empties_nothing_and_ten_rows_are_a_pause(caplog):
    engine = Engine(keep_links="7d")
    engine.link("a", "b", time=START)
    engine.link("b", "c", time=START + 900 * DAY)
    engine.link("c", "d", time=START + 1)
    assert (clock(engine), engine.summary()["graph"]["links"], engine.summary()["leaps"]) == (START + 1, 3, 1)
    assert "more than 7d ahead" in engine.summary()["warnings"][0] in caplog.text
    for day in range(60, 50, -1):
        assert clock(engine) == START + 1
        engine.link("late", day, time=START + day * DAY)
    assert (clock(engine), engine.vertices()) == (START + 51 * DAY, ["late", *range(60, 50, -1)])


def test_a_clock_that_is_far_ahead_of_the_events_is_warned_of():
    engine = Engine(typed=True)
    engine.apply({"op": "link", "edge": [1, 2], "time": time} for time in ["2204-01-01", *[START] * 10])
    assert "behind the clock, 2204-01-01T00:00:00Z" in engine.summary()["warnings"][0]


def days(*numbers):
    return pd.to_datetime([START + DAY * n for n in numbers], unit="s")


def test_frames_bring_their_times_whatever_the_order_of_loading():
    edges = pd.DataFrame(
        {"source": [*"aace"], "target": [*"bbdf"], "when": days(20, 0, 1, 15), "weight": [2, 3, 1, 1]}
    )
    labels = pd.DataFrame({"vertex": [*"abe"], "label": [*"xyx"], "time": days(2, 12, 18)})
    engine = Engine.from_edges(edges, labels, keep_links="10d", keep_labels="10d", max_leap="30d")
    engine.load_signs(
        pd.DataFrame({"source": [*"aa"], "target": [*"ef"], "sign": [1, -1], "time": days(3, 13)})
    )
    assert (clock(engine), sorted(engine.forest())) == (START + 20 * DAY, [("a", "b", 2), ("e", "f", 1)])
    assert (engine.labels(), sorted(engine.vertices())) == ({"b": "y", "e": "x"}, [*"abef"])
    for day, counts in ((21, [2, 2, 1]), (22, [2, 1, 1]), (23, [2, 1, 0]), (25, [1, 1, 0]), (30, [0, 0, 0])):
        engine.tick(START + day * DAY)
        assert [
            engine.summary()["graph"][key] for key in ("links", "labelled_vertices", "labelled_edges")
        ] == counts
    assert engine.vertices() == []


def test_a_load_makes_nothing_older_and_one_stray_date_in_it_empties_nothing():
    engine = Engine(keep_links="10d")
    engine.link(0, 1, time=START + 50 * DAY)
    times = [START, *[START + 45 * DAY] * 38, START + 9000 * DAY]
    engine.load_links(range(41), [0] * 40, range(1, 41), times=times)
    assert (engine.summary()["graph"]["links"], engine.summary()["leaps"]) == (40, 1)
    engine.tick(START + 55 * DAY)
    assert engine.vertices() == [0, 1, 40]
    with pytest.raises(EventError, match="milliseconds"):
        engine.load_links("ab", [0], [1], times=[START * 1000])
    with pytest.raises(EventError, match="one for each row"):
        engine.load_links("ab", [0], [1], times=[START, START])
    assert engine.vertices() == [0, 1, 40]


def test_a_river_samples_date_is_its_time():
    model = RiverClassifier(Engine(keep_links="5d"))
    for day in range(8):
        model.learn_one({"vertex": day, "neighbours": ["hub"], "moment": datetime(2025, 1, 1 + day)}, day % 2)
    assert model.engine.summary()["expired"]["links"] == 3
