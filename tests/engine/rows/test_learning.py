"""What the engine learns from each kind of column, and what it must not learn from."""

import random

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from sapflow import Engine
from sapflow.features import pruning
from sapflow.feedback.vertex_batches import is_gap
from tests.engine.vertices.input_twins import DAY, HOUR
from tests.engine.vertices.synthetic import START

BASE = {"id": "id", "time": "time", "labels": ["ok", "bad"], "positive": "bad"}


def stream(make, count=6000, start=START, first=0, delay=lambda cells, is_bad: HOUR):
    """`make(rng, number, time)` gives a row's cells, and whether it is bad. A row comes every ten minutes."""
    rng, timed, truths = random.Random(first), [], []
    for number in range(first, first + count):
        time = start + 600 * (number - first)
        cells, is_bad = make(rng, number, time)
        truths.append(is_bad := is_bad != (rng.random() < 0.01))
        values = cells | {"id": number, "time": time}
        told, label = time + delay(values, is_bad), "bad" if is_bad else "ok"
        timed.append((time, {"op": "row", "values": values}))
        timed.append((told, {"op": "update", "vertex": f"row:{number}", "label": label, "time": told}))
    return [event for at, event in sorted(timed, key=lambda pair: pair[0]) if at <= time], np.array(truths)


def scores_of(engine, events):
    return np.array([answer.probabilities.get("bad", 0.0) for answer in engine.apply(events)])


def precision(engine, events, truths, latest=1500):
    return average_precision_score(truths[-latest:], scores_of(engine, events)[-latest:])


def reasons_for(engine, cells):
    values = cells | {"id": "asked", "time": engine.summary()["clock"]}
    (answer,) = engine.apply([{"op": "row", "values": values, "explain": True}])
    return [reason["text"] for reason in answer.explanation["reasons"]]


def by_category(rng, number, time):
    return {"kind": (kind := rng.randrange(300))}, kind % 10 == 0


def by_gap(rng, number, time):
    return {"due": time + (days := rng.randrange(100)) * DAY}, days < 10


def by_weekday(rng, number, time):
    return {"due": (due := time + rng.randrange(100) * DAY)}, due // DAY % 7 == 2


def by_word(rng, number, time):
    words = [rng.randrange(2000) for _ in range(6)] + [rng.randrange(2000, 2020)] * (rng.random() < 0.1)
    return {"note": " ".join(f"w{word}" for word in words)}, max(words) >= 2000


def by_hour(rng, number, time):
    return {"shop": number}, time % DAY < 3 * HOUR


def by_pair(rng, number, time):
    cells = {"shop": rng.randrange(20)} | {f"c{i:02}": rng.randrange(12) for i in range(14)}
    return cells, random.Random(f"{cells['shop']} {cells['c13']}").random() < 0.15


def by_distinct(rng, number, time):
    cards = 40 if (shop := f"{number // 100} {rng.randrange(5)}").endswith("0") else 2
    return {"shop": shop, "card": f"{shop} {rng.randrange(cards)}"}, cards > 2


SHOP = {"entities": {"shop": "shop"}}
PLANTED = {
    by_category: ({"categories": ["kind"]}, {"kind": 10}, "kind=10: "),
    by_gap: ({"dates": ["due"]}, {"due": START + 43 * DAY}, "due is 1 day after it"),
    by_weekday: ({"dates": ["due"]}, {"due": "2024-02-03"}, "due is Saturday, 3 February"),
    by_word: ({"texts": ["note"]}, {"note": "w5 W2003"}, 'note has the word "w2003"'),
    by_hour: (SHOP, {"shop": "new"}, "it came on a Tuesday at 15:50 UTC"),
    by_pair: (SHOP | {"categories": [f"c{i:02}" for i in range(14)]}, None, ""),
    by_distinct: ({"entities": {"shop": "shop", "card": "card"}}, None, ""),
}


@pytest.mark.parametrize("make", PLANTED, ids=lambda make: make.__name__)
def test_a_planted_signal_is_found_and_given_as_the_reason(make):
    kinds, cells, reason = PLANTED[make]
    engine = Engine(schema=BASE | kinds)
    assert precision(engine, *stream(make)) > 0.8
    if cells:
        assert reasons_for(engine, cells)[0].startswith(reason)


@pytest.mark.parametrize("good, bad", [(400, 3), ("gold", "guest")])
def test_an_entitys_attribute_is_an_input_of_its_first_row(good, bad):
    events, truths = stream(lambda rng, number, time: ({"shop": number}, number % 9 == 0), 3000)
    engine = Engine(schema=BASE | SHOP)
    for shop in [*range(3000), "new"]:
        engine.describe(f"shop:{shop}", {"age": good if shop != "new" and shop % 9 else bad})
    assert precision(engine, events, truths) > 0.8
    assert reasons_for(engine, {"shop": "new"})[0] == f"shop:new: its age is {bad}"


def hacked_shops(rng, number, time):
    shop = rng.randrange(60)
    cells = {"shop": shop, "card": rng.randrange(500), "amount": rng.uniform(5, 200)}
    return cells, random.Random(f"{shop} {(time + shop * DAY) // (10 * DAY)}").random() < 0.1


PAYMENTS = BASE | {"entities": {"shop": "shop", "card": "card"}, "numbers": ["amount"]}


def test_unlabelled_rows_do_not_wash_out_a_bad_shops_risk():
    engine = Engine(schema=PAYMENTS)
    engine.apply(stream(hacked_shops)[0])
    now = engine.summary()["clock"]

    def pay(name, amount):
        values = {"id": name, "time": now, "shop": "bad", "card": name, "amount": amount}
        return engine.row(values).probabilities["bad"]

    for name in "abcd":
        pay(name, 100)
        engine.update(f"row:{name}", "bad")
    before = pay("waiting", 100)
    for name in "xyz":
        pay(name, 5)
    assert engine.predict("row:waiting").probabilities["bad"] == pytest.approx(before, abs=0.05)
    assert pay("next", 100) > before - 0.1 > 0.5


def test_flipping_later_labels_changes_no_earlier_score():
    events, other = stream(hacked_shops, 3000)[0], {"ok": "bad", "bad": "ok"}
    flipped = [e | {"label": other[e["label"]]} if "label" in e else e for e in events[4000:]]
    scores = [scores_of(Engine(schema=PAYMENTS), events[:4000] + rest) for rest in (events[4000:], flipped)]
    rows = sum(event["op"] == "row" for event in events[:4000])
    assert (scores[0][:rows] == scores[1][:rows]).all() and (scores[0] != scores[1]).any()


def test_after_a_pause_that_empties_the_windows_it_does_as_well_as_a_new_engine():
    options, later = {"keep_links": "20d", "keep_labels": "20d"}, START + 100 * DAY
    old, new = Engine(schema=PAYMENTS, **options), Engine(schema=PAYMENTS, **options)
    old.apply([*stream(hacked_shops)[0], {"op": "tick", "time": later}])
    assert old.vertices() == []
    after = stream(hacked_shops, 3000, later, first=6000)
    assert precision(old, *after) > precision(new, *after) - 0.02
    assert old.inputs(["row:8999"])[["own.amount", "shop.mean.amount"]].notna().all(axis=None)


def test_assumed_labels_that_are_overturned_teach_nearly_as_those_that_come_in_time():
    events, truths = stream(hacked_shops, delay=lambda cells, is_bad: DAY)
    events = [event for event in events if event.get("label") != "ok"]
    early, late = (Engine(schema=PAYMENTS, assume="ok", assume_after=after) for after in ("6h", "25h"))
    assert precision(early, events, truths, 3000) > precision(late, events, truths, 3000) - 0.05 > 0.7
    assert early.summary()["assumed"]["overturned"] > 300


@pytest.mark.parametrize("assumed", [True, False])
def test_the_scores_are_true_from_the_start_when_good_rows_are_cleared_long_after_bad_ones(assumed):
    events, truths = stream(hacked_shops, 4500, delay=lambda cells, is_bad: DAY if is_bad else 14 * DAY)
    events = [event for event in events if not assumed or event.get("label") != "ok"]
    engine = Engine(schema=PAYMENTS, **({"assume": "ok", "assume_after": "14d"} if assumed else {}))
    cleared = slice(17 * 144, None)  # while all that has matured was answered with only bad labels known
    assert scores_of(engine, events)[cleared].mean() == pytest.approx(np.mean(truths[cleared]), rel=0.5)


def test_rows_whose_date_has_passed_are_trained_on_however_young_they_are():
    def booking(rng, number, time):
        return {"due": time + int(rng.expovariate(1 / 6) * DAY)}, rng.random() < 0.3

    def delay(cells, is_bad):
        return (cells["due"] - cells["time"]) // (10 if is_bad else 1) + HOUR

    batches = []
    Engine(schema=BASE | {"dates": ["due"]}, vertex_hook=batches.append).apply(
        stream(booking, delay=delay)[0]
    )
    numbers = np.array([int(name.removeprefix("row:")) for name in batches[-1].vertices])
    latest = batches[-1].labels[numbers > numbers.max() - 1000]
    assert len(numbers) > 0.75 * numbers.max() and np.mean(latest == "bad") == pytest.approx(0.3, abs=0.06)


def test_a_wide_row_is_pruned_and_a_column_that_matters_only_later_comes_back(monkeypatch):
    def make(rng, number, time):
        cells = {f"n{i:02}": rng.random() for i in range(40)}
        return cells | {"due": "2025-01-01"}, cells["n00" if number < 3000 else "n39"] < 0.15

    for name, value in {"MOST_COLUMNS": 30, "CHALLENGERS": 12, "LEAST_EXAMPLES": 500}.items():
        monkeypatch.setattr(pruning, name, value)
    engine = Engine(
        schema=BASE | {"numbers": [f"n{i:02}" for i in range(40)], "dates": ["due"]},
        retrain_every=250,
        retrain_window=3000,
    )
    assert precision(engine, *stream(make, 9000)) > 0.8
    assert engine._runtime.machine.vertices.learner.examples.rows.shape[1] == 30 < engine.inputs([]).shape[1]
    retraining = engine._runtime.machine.vertex_retraining
    assert (
        len(retraining.inputs.places(lambda column: is_gap(retraining.inputs, column))) == 1
    )  # labels may mature by it
    assert Engine.from_state(engine.state()).predict("row:8999") == engine.predict("row:8999")


def test_the_category_that_matters_wins_a_place_among_many():
    def make(rng, number, time):
        return (cells := {f"c{i:02}": rng.randrange(8) for i in range(40)}), cells["c39"] == 0

    engine = Engine(schema=BASE | {"categories": [f"c{i:02}" for i in range(40)]})
    assert precision(engine, *stream(make, 3000)) > 0.85
    assert len(codes := engine.inputs([]).filter(like=".code").columns) == 16 and "c39.code" in codes


def test_columns_that_a_later_schema_drops_give_up_their_places():
    engine = Engine(schema=PAYMENTS)
    engine.apply(stream(hacked_shops, 1500)[0])
    engine.apply([{"op": "schema", **BASE, "entities": {"card": "card"}}])
    engine.apply(stream(hacked_shops, 1500, START + 1500 * 600, first=1500)[0])
    assert engine.inputs([]).filter(regex="shop|card.*amount").columns.empty
    assert "left_out" not in engine.summary() and not engine.summary()["vertex_retraining"]["failures"]


class Counting:
    """A model of one column, which counts how often it is asked."""

    def __init__(self, batch, calls):
        self.place, self.calls = batch.feature_names.index("shop.smoothed_share.bad"), calls

    def predict_proba(self, features):
        self.calls.append(len(features))
        share = np.nan_to_num(features[:, self.place])
        return np.column_stack([share, 1 - share])


@pytest.mark.parametrize("delay", [lambda *_: 0, lambda _, is_bad: HOUR if is_bad else DAY])
def test_a_hooks_model_is_asked_in_batches_and_answers_as_if_it_were_not(delay):
    events, calls = stream(hacked_shops, 2500, delay=delay)[0], ([], [])
    together, apart = (
        Engine(schema=PAYMENTS, vertex_hook=lambda batch, its=its: Counting(batch, its)) for its in calls
    )
    assert together.apply(events) == [answer for event in events for answer in apart.apply([event])]
    assert together.summary() == apart.summary()
    assert sum(calls[0]) == sum(calls[1]) and 30 * len(calls[0]) < len(calls[1])


def test_a_row_whose_number_of_links_matters_can_be_explained():
    engine = Engine(schema=BASE | {"entities": {"card": "card", "shop": "shop"}})
    for number in range(200):
        engine.row(
            {"id": number, "time": float(number), "card": number, "shop": number if number % 3 else None}
        )
        engine.update(f"row:{number}", "ok" if number % 3 else "bad")
    answer = engine.row({"id": "new", "time": 200.0, "card": "new", "shop": None}, explain=True)
    assert "it has 1 link" in [reason["text"] for reason in answer.explanation["reasons"]]
