"""Broken inputs are named, with both figures, and whole ones are not."""

import copy
import math
import random

import numpy as np
import pytest

from sapflow import Engine
from sapflow.compiled import kernel
from sapflow.feedback.drift import monitor as kinds
from tests.engine.rows.tables import START, stream

SCHEMA = {
    "time": "time",
    "entities": {"card": "card", "shop": "shop"},
    "numbers": ["amount", "refunds"],
    "categories": ["channel"],
    "dates": ["signup"],
    "texts": ["note"],
    "value": "loss",
    "labels": ["ok", "fraud"],
    "positive": "fraud",
}
WARM = 3010


def payment(rng, n):
    return {
        "card": rng.randrange(200),
        "shop": rng.choice([None, *range(9)]),
        "amount": round(rng.lognormvariate(3, 1), 2),
        "refunds": rng.choice([0, 0, 0, 0, 1, 2]),
        "channel": rng.choice(["web", "web", "app", "till"]),
        "signup": START + 600 * n - 86400 * rng.randrange(1, 900),
        "note": " ".join(rng.sample(["a", "b", "c", "d", "e"], 2)),
        "loss": rng.lognormvariate(3, 1),
    }


EVENTS, _ = stream(WARM + 4000, payment, lambda values: 0.6 if values["amount"] > 80 else 0.03)
CUT = 2 * WARM - 20


@pytest.fixture(scope="module")
def warm():
    engine = Engine(schema=SCHEMA, trees=2)
    engine.apply(EVENTS[:CUT])
    return engine


@pytest.fixture
def engine(warm):
    return copy.deepcopy(warm)


def later(first, last, column=None, change=None):
    events = EVENTS[CUT + 2 * first : CUT + 2 * last]
    return [
        event | {"values": event["values"] | {column: change(event["values"][column])}}
        if column and event["op"] == "row"
        else event
        for event in events
    ]


def about_columns(engine):
    return [warning for warning in engine.summary()["warnings"] if "column" in warning]


def test_a_whole_stream_has_no_warning_and_no_break(engine):
    engine.apply(later(0, 4000))
    drift = engine.drift()
    measures = [its for column in drift["columns"].values() for name, its in column.items() if name != "kind"]
    measures += [drift["score"], drift["labels"]["classes"], drift["labels"]["delay"]]
    assert all(measure["learned"] is not None and not measure["breaks"] for measure in measures)
    assert not drift["warnings"] and not engine.summary()["warnings"]
    assert drift["columns"]["shop"]["missing"]["learned"] == pytest.approx(0.1, abs=0.02)
    assert drift["labels"]["rate"]["now"] == pytest.approx(1, abs=0.01)
    assert drift["labels"]["delay"]["median"] == {"now": 12_000, "learned": 12_000}


@pytest.mark.parametrize(
    ("column", "change", "measure", "words"),
    [
        ("amount", lambda x: 100 * x, "size", "Its median is"),
        ("amount", lambda x: x / 100, "size", "at most"),
        ("amount", lambda x: -x, "distribution", "at most"),
        ("refunds", lambda x: 100 * x, "size", "the size of column 'refunds' is above"),
        ("loss", lambda x: 100 * x, "size", "Its median is"),
        ("amount", lambda x: None, "missing", "is missing in 100% of the latest 250 rows, against 0%"),
        ("shop", lambda x: None, "missing", "is missing in 100%"),
        ("note", lambda x: "", "missing", "is missing in 100%"),
        ("card", lambda x: f"c-{x}", "unseen", "is new to the model in 100%"),
        ("shop", lambda x: x if x is None else f"s-{x}", "unseen", "is new to the model in 100%"),
        ("card", lambda x: 0, "distribution", "the same as in the row before"),
        ("channel", str.upper, "unseen", "is new to the model in 100%"),
        ("channel", lambda x: "app", "distribution", "is 'app' in 100% of the latest 250 rows, against 2"),
        ("signup", lambda x: "1970-02-01", "distribution", "days in 100%"),
    ],
)
def test_a_break_is_named_within_300_rows_and_ends_when_it_is_mended(engine, column, change, measure, words):
    engine.apply(later(0, 300, column, change))
    (warning,) = about_columns(engine)
    assert f"column '{column}'" in warning and words in warning
    assert engine.drift()["columns"][column][measure]["broken"]
    engine.apply(later(300, 650))
    assert not about_columns(engine)
    assert engine.drift()["columns"][column][measure]["breaks"] == 1


def test_a_lasting_change_is_told_until_the_model_has_learned_it_and_for_ever_while_pinned(engine):
    pinned, cents = copy.deepcopy(engine), later(0, 4000, "amount", lambda x: 100 * x)
    pinned.use_model("current")
    for each in (engine, pinned):
        each.apply(cents[:1600])
        assert about_columns(each)
        each.apply(cents[1600:])
    assert about_columns(pinned)
    before, after = (each.drift()["columns"]["amount"]["size"]["drift"] for each in (pinned, engine))
    assert after < 0.6 * before


def test_scores_and_labels_are_watched_too(engine):
    flipped, silent, slow = (copy.deepcopy(engine) for _ in range(3))
    engine.use_model("current")
    engine.apply(later(0, 300, "amount", lambda x: 100))
    assert engine.drift()["score"]["broken"]
    flipped.apply([event | {"label": "fraud"} if "label" in event else event for event in later(0, 500)])
    assert any(text.startswith("Drift: the label is") for text in flipped.summary()["warnings"])
    rows, labels = ([event for event in later(0, 1200) if event["op"] == op] for op in ("row", "update"))
    silent.apply(rows[:1100])
    assert "no label has come during the last 1,100 rows" in silent.summary()["warnings"][0]
    slow.apply(rows + labels)
    assert any(text.startswith("Drift: the delay is above 7 hours") for text in slow.summary()["warnings"])
    assert not slow.drift()["labels"]["rate"]["broken"]


def test_the_figures_are_the_same_in_any_batches_and_after_a_restore(engine):
    other, events = copy.deepcopy(engine), later(0, 400, "card", lambda x: x + 1000)
    engine.apply(events)
    for start in range(0, len(events), 170):
        other = Engine.from_state(other.state())
        other.apply(iter(events[start : start + 170]))
    assert other.drift() == engine.drift()


def test_a_later_schema_keeps_the_past_of_the_columns_that_stay(engine):
    before = engine.drift()["columns"]["channel"]
    engine.apply([{"op": "schema", **SCHEMA, "numbers": ["age", "amount"]}])
    columns = engine.drift()["columns"]
    assert "refunds" not in columns and columns["channel"] == before
    assert columns["age"]["missing"]["learned"] is None


def test_rows_that_run_behind_the_clock_are_told(engine):
    engine.apply(later(0, 50, "time", lambda time: time - 5 * 86400))
    assert "The stream runs behind the clock" in engine.summary()["warnings"][0]
    assert engine.drift()["behind"] == 5 * 86400 - 50 * 600
    engine.apply(later(50, 200))
    assert not engine.summary()["warnings"]


def numbered(events, first=0):
    return [event | {"producer": "p/0", "offset": offset} for offset, event in enumerate(events, first)]


def test_offsets_that_start_again_are_told_and_a_retry_is_not(engine):
    engine.apply(sent := numbered(later(0, 100)))
    engine.apply(sent[150:] + sent)
    assert not engine.summary()["warnings"]
    engine = Engine.from_state(engine.state())
    engine.apply(numbered(later(100, 104)))
    assert (
        "Producer 'p/0' has started its offsets or seqs again: it is at 7 after 199"
        in engine.drift()["warnings"][0]
    )
    engine.apply(numbered(later(104, 300), 8), lambda *_: None)
    assert Engine.from_state(engine.state()).drift()["restarts"][0]["number"] == 199


def test_without_times_a_long_run_of_old_numbers_is_told_until_it_has_caught_up():
    engine, events = Engine(), numbered({"op": "link", "edge": [n, n + 1]} for n in range(50))
    engine.apply(events + events[:20])
    assert engine.drift()["restarts"] == [{"producer": "p/0", "number": 19, "last": 49, "skipped": 20}]
    engine.apply(events[20:])
    assert not engine.drift()["restarts"]


def test_a_limit_is_told_before_it_is_reached():
    engine = Engine(max_waiting=100)
    engine.apply([{"op": "predict", "vertex": n} for n in range(79)])
    assert not engine.summary()["warnings"]
    engine.predict("one more")
    assert "waiting predictions is nearly reached: 80 of 100" in engine.summary()["warnings"][0]
    assert engine.drift()["limits"]["waiting"] == {"used": 80, "limit": 100}


@kernel
def add_lines(monitor, lines):
    for line in lines:
        for i, value in enumerate(line):
            monitor.line[i] = value
        kinds.add_line(monitor)


@pytest.mark.parametrize("seed", range(3))
def test_the_monitor_agrees_with_a_plain_count(seed):
    rng, monitor = random.Random(seed), kinds.Monitor(40, 10, 0.5, 2.5)
    monitor.follow([kinds.Series("n", kinds.NUMBER), kinds.Series("c", kinds.CATEGORY)])
    lines = [[rng.choice([math.nan, rng.gauss(n / 3000, 1)]), rng.randrange(14)] for n in range(9000)]
    add_lines(monitor, np.float32(lines[:8000]))
    numbers = monitor.numbers[: monitor.sampled].tolist()
    assert kinds.SAMPLE / 4 < len(numbers) <= kinds.SAMPLE
    monitor.compare_with(monitor.reference_of(1000, 6000))
    add_lines(monitor, np.float32(lines[8000:]))
    for place, holds in enumerate([float.__gt__, float.__eq__]):

        def share(some, cut, place=place, holds=holds):
            known = [float(np.float32(line[place])) for line in some if not math.isnan(line[place])]
            return sum(holds(value, cut) for value in known) / len(known)

        learned = [lines[number - 1] for number in numbers if 1000 <= number <= 6000]
        cuts = [cut for cut in monitor.cuts[place].tolist() if not math.isnan(cut)]
        pairs = [(share(lines[-40:], cut), share(learned, cut)) for cut in cuts]
        worst = max(pairs, key=lambda pair: abs(math.asin(pair[0] ** 0.5) - math.asin(pair[1] ** 0.5)))
        assert monitor.standing[place][["now", "learned"]].item() == pytest.approx(worst)
