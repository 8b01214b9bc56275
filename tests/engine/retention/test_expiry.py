import copy
import itertools
import random

import pytest

from sapflow import Engine
from sapflow.runtime import expiry
from sapflow_protocols.journal import codec
from tests.engine.retention.twins import DAY, START, PlainClock, timed_events
from tests.engine.streams import assert_close

WINDOWS = {
    "links": {"links": 7},
    "labels": {"labels": 5, "sums": True},
    "both": {"links": 6, "labels": 11, "sums": True},
    "assumed": {"links": 8, "labels": 4, "delay": 3},
    "assumed at the last moment": {"links": 5, "labels": 9, "delay": 5},
}


@pytest.fixture(autouse=True)
def numbers_are_reused_soon(monkeypatch):
    monkeypatch.setattr(expiry, "_MOST_RETIRED", 7)


def engine_for(windows, model="blend", **more):
    names = {"links": "keep_links", "labels": "keep_labels", "delay": "assume_after"}
    options = {option: f"{windows[key]}d" for key, option in names.items() if key in windows}
    assume = "ok" if "delay" in windows else None
    return Engine(model, 2, typed=True, assume=assume, sum_links=windows.get("sums"), **options, **more)


def in_batches(engine, events, size):
    return [a.to_dict() for at in range(0, len(events), size) for a in engine.apply(events[at : at + size])]


def undated(engine):
    """The facts, whichever way round a link is written."""
    facts = [fact.to_dict() for fact in engine.facts()]
    found = {
        repr([f.get("vertex"), f.get("edge"), f.get("label"), f.get("features")])
        for f in facts
        if f.get("features") or (f["op"] == "update" and "edge" in f)
    }
    return found, {frozenset(f["edge"]) for f in facts if f["op"] == "link"}, set(engine.vertices())


@pytest.mark.parametrize(("model", "size"), [("shazoo", 1), ("dprop", 10**6), ("shazoo", 61)])
@pytest.mark.parametrize("case", WINDOWS)
def test_expiry_gives_the_answers_of_explicit_unlinks_and_deletes(case, model, size):
    engine, plain = engine_for(WINDOWS[case], model), Engine(model, 2)
    events, twin = list(timed_events(size + len(case), 1500)), PlainClock(engine.options, **WINDOWS[case])
    expected = in_batches(plain, [each for event in events for each in twin.explicit(event)], 10**6)
    for found, wanted in zip(in_batches(engine, events, size), expected, strict=True):
        if "vertex" in wanted:
            if engine.options.assume and "ok" not in wanted["probabilities"] and wanted["basis"] != "known":
                wanted |= {"label": None, "probabilities": {}, "basis": "none"}
            assert_close(found, wanted, 1e-9)
        else:
            assert (found["basis"] == "known") == (wanted["basis"] == "known")
    summary = engine.summary()
    assert undated(engine) == undated(plain)
    assert engine.labels() == {v: label for v, label in plain.labels().items() if v not in twin.assumed}
    assert summary["graph"] == plain.summary()["graph"]
    assert (summary["clock"], summary["leaps"]) == (twin.clock.confirmed, twin.clock.leaps)
    assert {kind: count for kind, count in summary["expired"].items() if count} == +twin.expired
    assert summary["expired"]["vertices"] > 0 < twin.clock.leaps


@pytest.mark.parametrize("case", WINDOWS)
def test_neither_batches_nor_restarts_change_what_the_blend_answers(case):
    events, rng = list(timed_events(len(case), 1500)), random.Random(0)
    whole, engine = (engine_for(WINDOWS[case], retrain_every=50, max_waiting=25) for _ in range(2))
    answers, cuts = [], sorted({0, 10, len(events), *rng.sample(range(len(events)), 12)})
    for start, stop in itertools.pairwise(cuts):
        answers += in_batches(engine, events[start:stop], rng.choice((1, 9)))
        engine = Engine.from_state(codec.unpack(codec.pack(engine.state())))
    assert_close(answers, in_batches(whole, events, 10**6))
    assert_close(engine.summary(), whole.summary())
    assert list(engine.facts()) == list(whole.facts())


def stated(engine):
    """Every fact with its time and role. A link's weight is summed, and features need no time."""
    found, weights = set(), {}
    for fact in [fact.to_dict() for fact in engine.facts()]:
        if fact["op"] == "link":
            pair = frozenset(fact["edge"])
            weights[pair] = fact.pop("weight") + engine.options.sum_links * weights.get(pair, 0)
            fact["edge"] = fact["edge"] if "role" in fact else sorted(pair)
        if fact["op"] != "tick" and (fact["op"] != "predict" or engine.options.assume_after):
            found.add(repr(fact | {"time": None} if fact["op"] == "describe" else fact))
    return found, weights, engine.summary()["clock"], engine.summary()["graph"]


@pytest.mark.parametrize("count", [15, 400, 900])
@pytest.mark.parametrize("case", WINDOWS)
def test_the_facts_rebuild_an_engine_that_forgets_at_the_same_times(case, count):
    engine, again = engine_for(WINDOWS[case], "dprop"), engine_for(WINDOWS[case], "dprop")
    engine.apply(timed_events(count, count))
    if time := engine._runtime.machine.retention.clock.event_time:
        engine.tick(time)  # which settles any leap
    again.apply(fact.to_dict() for fact in engine.facts())
    assert not again.summary()["leaps"] and not any(again.summary()["expired"].values())
    assert stated(again) == stated(engine)
    now = engine.summary()["clock"] or START
    for day in range(13):
        for each in (engine, again):
            each.tick(now + day * DAY)
        assert engine.summary()["graph"] == again.summary()["graph"]
        assert set(engine.vertices()) == set(again.vertices())


def rows(first, count):
    """Ever new rows and cards, a row an hour. One row in ten hears of its label."""
    for n in range(first, first + count):
        row, time = f"row:{n:06}", START + 3600 * n
        yield {"op": "link", "edge": [row, f"card:{n // 40:06}"], "time": time}
        yield {"op": "link", "edge": [row, f"shop:{n * 7 % 13}"]}
        yield {"op": "describe", "vertex": row, "features": {"amount": n % 97, "batch": f"{n // 9:06}"}}
        yield {"op": "describe", "vertex": f"note:{n:06}", "features": {"length": 1}}
        yield {"op": "update", "edge": [row, f"note:{n:06}"], "label": n % 5 > 0}
        yield {"op": "predict", "vertex": row}
        if n % 10 == 0 < n:
            yield {"op": "update", "vertex": f"row:{n - 9:06}", "label": "bad"}


@pytest.mark.parametrize("more", [{}, {"delay": 2}])
def test_ten_windows_of_new_rows_leave_the_state_and_the_arrays_flat(more):
    engine, sizes = engine_for({"links": 10, "labels": 10} | more, retrain_every=0), []
    graph = engine._runtime.machine.graph
    for window in range(12):
        engine.apply(rows(240 * window, 240))
        arrays = graph.room, graph.links.used, len(graph.links.neighbours), len(graph.features.values)
        sizes.append((len(codec.pack(engine.state())), *arrays, engine._runtime.machine.vertices.board.slots))
    assert all(last <= 1.05 * early for early, last in zip(sizes[2], sizes[-1], strict=True)), sizes


def test_a_vertex_goes_with_its_features_and_its_waiting_predictions():
    engine = Engine(keep_links="2d")
    engine.link("row", "card", time=START)
    engine.describe("row", {"amount": 5})
    engine.update("card", "bad")
    engine.predict("row")
    engine.predict_edge("row", "card")
    before = copy.deepcopy(engine)
    before.tick(START + 2 * DAY - 1)
    engine.tick(START + 2 * DAY)
    assert (before.vertices(), engine.vertices()) == (["row", "card"], ["card"])
    assert [engine.summary()[key] for key in ("waiting_predictions", "dropped_predictions")] == [0, 2]
    assert not engine._runtime.machine.graph.columns.numbers
