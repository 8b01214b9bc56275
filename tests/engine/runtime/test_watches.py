"""Watches, held to what a question about every vertex after every event would show."""

import itertools
import math
import random
from collections import defaultdict

import networkx
import pytest

from sapflow import Engine, EventError
from sapflow.reads.reader import Reader
from sapflow.runtime.watching import alerts, watcher
from sapflow.runtime.watching.affected_set import MOST_LINKS
from sapflow_protocols.journal import codec
from tests.engine.retention.twins import timed_events
from tests.engine.streams import all_events, assert_close, random_events

MODELS = ("blend", "shazoo", "dprop", "vote")
WINDOWS = {"typed": True, "keep_links": "12d", "keep_labels": "9d", "assume": "ok", "assume_after": "2d"}
TICK = {"op": "tick", "time": 0}
ABOVE = 0.55


def ignore(index, error):
    pass


def stream(seed, timed, count=900):
    """The options, the watch, and events that begin with it."""
    watch = {"op": "watch", "above": ABOVE} | ({"label": "bad", "type": "card"} if timed else {"label": "c1"})
    events = timed_events(seed, count, 40) if timed else all_events(seed, count, 70)
    return (WINDOWS if timed else {}) | {"retrain_every": 100}, watch, [watch, *events]


def chances(engine, watch):
    frame, column = engine.predict_frame(), f"p_{watch['label']}"
    found = zip(frame["vertex"], frame[column] if column in frame else [0.0] * len(frame), strict=True)
    return {v: p for v, p in found if "type" not in watch or v.startswith(f"{watch['type']}:")}


def raised(engine, after=0):
    engine.apply(())
    return Reader(engine).alerts_after(after)


def names(engine, after=0):
    return [alert["vertex"] for alert in engine.alerts(after)["alerts"]]


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("model", MODELS)
def test_each_alert_was_true_and_came_once_and_none_was_late(model, timed):
    options, watch, events = stream(MODELS.index(model), timed, 1800 if timed else 900)
    engine, last, most_vertices = Engine(model, 3, **options), 0, 0
    alerted, above_since = set(), {}  # both since the vertex was last clearly below, or not open
    for event in events:
        engine.apply([event], ignore)
        now, scores = engine._runtime.machine.ledger.events, chances(engine, watch)
        if timed and "time" in event:  # a vertex that the event names may have expired just before
            alerted -= set(event.get("edge", [event.get("vertex")]))
        for alert in raised(engine, last):
            last, vertex = last + 1, alert["vertex"]
            assert (alert["number"], alert["label"]) == (last, watch["label"])
            assert alert["probability"] == pytest.approx(scores[vertex], abs=1e-9)
            assert alert["probability"] > ABOVE
            assert alert["time"] == (
                engine._runtime.machine.graph.timeline.clock.event_time if timed else None
            )
            assert vertex not in alerted
            alerted.add(vertex)
        alerted = {v for v in alerted if scores.get(v, 0) >= ABOVE / (2 - ABOVE)}
        above_since = {v: above_since.get(v, now) for v, p in scores.items() if p > ABOVE + 1e-6}
        flagged = {each["vertex"] for each in engine.watches()["watches"][0]["vertices"]}
        most_vertices = max(most_vertices, len(engine.vertices()))
        assert flagged <= scores.keys()
        assert all(v in flagged for v, since in above_since.items() if now - since > 8 * most_vertices)
    assert last > 10


@pytest.mark.parametrize("typed", [False, True])
def test_the_sweep_alone_reports_all_that_stay_above_once_within_eight_events_a_vertex(monkeypatch, typed):
    monkeypatch.setattr(watcher, "FIRST_SWEEP", 0)
    edges = [(f"t{a % 3}:{a}", f"t{b % 3}:{b}") for a, b in networkx.gnm_random_graph(400, 700, 1).edges]
    labels = {a: ("bad", "ok")[n % 2] for n, (a, _) in enumerate(edges[::3])}
    engine = Engine.from_edges(edges, labels, typed=typed)
    watch = {"op": "watch", "label": "bad", "above": ABOVE} | ({"type": "t1"} if typed else {})
    scores = chances(engine, watch)
    engine.apply([watch] + [TICK] * (8 * len(scores) - 1))
    assert sorted(names(engine)) == sorted(v for v, p in scores.items() if p > ABOVE)
    engine.apply([TICK] * (24 * len(scores)))
    assert len(names(engine)) == sum(p > ABOVE for p in scores.values()) > 10
    shown = engine.watches()["watches"][0]
    assert shown["flagged"] == len(names(engine))
    best = sorted(scores.values(), reverse=True)[: min(100, shown["flagged"])]
    assert [each["probability"] for each in shown["vertices"]] == best


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("model", MODELS)
def test_the_alerts_do_not_depend_on_batches_threads_or_restarts(model, timed):
    options, _, events = stream(9, timed, 5000)
    events[2000:2000] = [{"op": "watch", "label": "worse" if timed else "c2", "above": 0.3}]
    events[3000:3000] = [event for event in events if event["op"] in ("predict", "update")][:3000] * 2
    whole, restarted, rng = (
        Engine(model, 3, workers=2, **options),
        Engine(model, 3, **options),
        random.Random(0),
    )
    whole.apply(events, ignore)
    heard = []
    for event in events:
        restarted.apply([event], ignore)
        heard += raised(restarted, len(heard))
        if rng.random() < 0.002:
            restarted = Engine.from_state(codec.unpack(codec.pack(restarted.state())), workers=1)
    assert_close([heard[alert["number"] - 1] for alert in raised(whole)], raised(whole), 1e-9)
    assert len(heard) == whole.summary()["alerts"]
    assert_close(restarted.alerts(), whole.alerts(), 1e-9)
    assert len(raised(whole)) > 20


def test_the_methods_raise_what_their_events_do():
    events = list(random_events(2, 3000, 300, erase=0, sign=0, describe=0, unlink=0))
    by_events, by_methods = Engine(), Engine()
    by_events.apply([{"op": "watch", "label": "c0", "above": ABOVE}, *events])
    by_methods.watch("c0", ABOVE)
    for event in events:
        given = {key: value for key, value in event.items() if key not in ("op", "edge")}
        getattr(by_methods, event["op"])(*event.get("edge", ()), **given)
    assert by_methods.alerts() == by_events.alerts() != {"alerts": []}


@pytest.mark.parametrize("seed", range(5))
def test_the_search_finds_exactly_what_lies_within_two_links_or_along_a_likely_open_path(seed):
    graph = networkx.random_labeled_tree(150, seed=seed)
    engine = Engine.from_edges(list(graph.edges), {n: n % 2 for n in range(0, 150, 7)}, model="vote")
    engine.watch(1, 0.9)
    machine, known, far = engine._runtime.machine, set(engine.labels()), 0
    for start in known:
        reached = machine.watcher.affected.around(machine.graph.names.find(start), 0, MOST_LINKS)
        expected = set(networkx.ego_graph(graph, start, 2))
        for end, path in networkx.shortest_path(graph.subgraph(set(graph) - known | {start}), start).items():
            links = itertools.pairwise(path)
            if math.prod(min(1, 1 / graph.degree[a] + 1 / graph.degree[b]) for a, b in links) >= 1 / 16:
                expected.add(end)
                far += len(path) > 3
        assert {machine.graph.names[vertex] for vertex in reached} == expected - known
    assert far > 50


@pytest.mark.parametrize("model", ["shazoo", "dprop", "blend"])
def test_a_confirmation_reports_vertices_far_from_it_at_once(model):
    graph = networkx.random_labeled_tree(3000, seed=1)
    engine = Engine.from_edges(
        list(graph.edges), {n: "ok" if n else "bad" for n in range(0, 3000, 30)}, model=model
    )
    watch, distances = {"op": "watch", "label": "bad", "above": 0.5}, defaultdict(int)
    engine.apply([watch] + [TICK] * 24_000)
    for vertex in (101, 1202, 2303):
        before, last = chances(engine, watch), engine.summary()["alerts"]
        engine.update(vertex, "bad")
        crossed = {v for v, p in chances(engine, watch).items() if p > 0.5 + 1e-9 and before[v] < 1 / 3}
        assert crossed <= set(names(engine, last))
        for other in crossed:
            distances[networkx.shortest_path_length(graph, vertex, other)] += 1
    assert max(distances) > 2


def test_a_new_link_reports_the_vertices_behind_it_at_once():
    engine = Engine.from_edges([("a", "b"), ("b", "c"), ("c", "d")], {"x": "bad", "y": "ok"}, model="shazoo")
    engine.watch("bad", 0.9)
    engine.link("x", "a", time="2025-01-01")
    assert [(alert["vertex"], alert["time"]) for alert in raised(engine)] == [(v, 1735689600) for v in "abcd"]


def test_rescoring_stays_within_its_budget(monkeypatch):
    engine = Engine.from_edges(list(networkx.gnm_random_graph(9000, 40_000, 0).edges), {0: "bad", 1: "ok"})
    engine.watch("bad", 0.9)
    task, spent = engine._runtime.machine.vertices, []
    monkeypatch.setattr(task, "rescore", lambda v, rescore=task.rescore: spent.append(v) or rescore(v))
    engine.update(2, "bad")
    assert 100 < len(spent) <= watcher.MOST_AT_ONCE + 1
    engine.apply({"op": "update", "vertex": n, "label": "bad"} for n in range(3, 4002))
    assert len(spent) <= watcher.MOST_CREDIT + 4000 / 8
    spent.clear()
    engine.update(4500, "bad", if_label=None)
    assert 30 < len(spent) <= watcher.FOR_A_VERDICT / 4 + 1
    engine.watch("bad", 0.9)
    spent.clear()
    engine.update(5000, "bad")
    assert len(spent) > 30


def test_a_second_alert_needs_a_clear_fall_or_a_label_in_between():
    engine = Engine.from_edges([("v", "bad", 9), ("v", "ok", 1)], {"bad": "bad", "ok": "ok"}, model="vote")
    engine.watch("bad", 0.8)
    for weight, count in ((3, 1), (9, 1), (1.9, 1), (4, 1), (9, 2)):
        engine.link("v", "bad", weight)
        assert names(engine) == ["v"] * count
    engine.update("v", "ok")
    assert engine.watches()["watches"][0]["flagged"] == 0
    engine.delete("v")
    assert names(engine) == ["v"] * 3


def test_a_watch_can_be_changed_removed_and_exported():
    engine = Engine.from_edges([("v", "bad", 3), ("v", "ok", 1)], {"bad": "bad", "ok": "ok"}, model="vote")
    for above in (0.7, 0.7, 0.6, 0.8):
        engine.watch("bad", above)
    assert list(engine.facts())[-1].to_dict() == {"op": "watch", "label": "bad", "above": 0.8}
    engine.link("v", "bad", 9)
    assert names(engine) == ["v", "v"]
    engine.watch("bad", None)
    engine.watch("never set", None)
    engine.link("w", "bad")
    assert (engine.watches(), Engine.from_state(engine.state()).alerts()) == (
        {"watches": []},
        engine.alerts(),
    )
    assert engine.summary()["alerts"] == 2


def test_alerts_come_in_pages_and_the_latest_are_kept_but_not_an_erased_vertexs(monkeypatch):
    monkeypatch.setattr(alerts, "KEPT_ALERTS", 1600)
    engine = Engine.from_edges([], {"x": "bad", "y": "ok"}, model="vote")
    engine.watch("bad", 0.9)
    engine.apply({"op": "link", "edge": [f"secret {n}", "x"]} for n in range(1, 2001))
    first = engine.alerts()["alerts"][0]["number"]
    assert (1 < first <= 401, len(names(engine)), names(engine, 1998)) == (
        True,
        1000,
        ["secret 1999", "secret 2000"],
    )
    engine.erase("secret 1999")
    assert names(engine, 1998) == ["secret 2000"]
    assert b"secret 1999" not in codec.pack(engine.state())
    for arguments in ([-1], [0, 1001], ["5"]):
        with pytest.raises(ValueError, match="must be an integer"):
            engine.alerts(*arguments)


@pytest.mark.parametrize(
    ("event", "message"),
    [
        ({"label": "bad"}, 'watch needs the field "above"'),
        ({"above": 0.5}, 'watch needs the field "label"'),
        *(({"label": "bad", "above": x}, "above must be a probability") for x in (80, 1, -0.1, "0.8", True)),
        ({"label": "bad", "above": float("nan")}, "above must be a probability"),
        ({"label": None, "above": 0.5}, "label"),
        ({"label": "bad", "above": 0.5, "type": "card:"}, "type must be text with no colon"),
        ({"label": "bad", "above": 0.5, "tpye": "card"}, 'did you mean "type"'),
        ({"label": "one more", "above": 0.5, "time": 9}, "past the limit of 32 watches"),
    ],
)
def test_a_bad_watch_changes_nothing(event, message):
    engine = Engine(typed=True)
    engine.apply({"op": "watch", "label": n % 32, "above": 0.5} for n in range(40))
    before = codec.pack(engine.state())
    with pytest.raises(EventError, match=message):
        engine.apply([{"op": "watch", **event}])
    assert codec.pack(engine.state()) == before


def test_a_watch_that_can_raise_nothing_says_so():
    with pytest.raises(EventError, match="no types without --typed"):
        Engine().watch("bad", 0.5, "card")
    engine = Engine.from_edges([("card:1", "shop:1")], {"card:1": "fraud", "card:2": "ok"}, typed=True)
    engine.watch("frad", 0.5, "crad")
    about_class, about_type = engine.summary()["warnings"]
    assert about_class.endswith("the classes are 'fraud', 'ok'.")
    assert about_type.endswith("the types are 'card', 'shop'.")


def test_one_class_alone_raises_nothing():
    engine = Engine.from_edges([("a", "b"), ("c", "d")], {"a": "bad"})
    engine.watch("bad", ABOVE)
    assert names(engine) == []
    engine.update("c", "ok")
    engine.apply([TICK] * 16)
    assert names(engine) == ["b"]


@pytest.mark.parametrize("keeps_watch", [False, True])
def test_an_expired_vertex_takes_its_alerts_along_but_a_driver_still_hears_them(keeps_watch):
    engine = Engine(keep_links="1d")
    engine.load_labels({"ring": "bad", "shop": "ok"})
    link = {"op": "link", "edge": ["Rumpel", "ring"], "time": 0}
    watch = {"op": "watch", "label": "bad", "above": ABOVE}
    engine.apply([watch, link, *[watch | {"above": None}] * (not keeps_watch), TICK | {"time": 86_400}])
    assert [alert["vertex"] for alert in raised(engine)] == ["Rumpel"]
    assert names(engine) == Reader(engine).review()["alerts"] == []
    assert b"Rumpel" not in codec.pack(engine.state())
    engine.apply([watch, link])
    assert [(alert["number"], alert["vertex"]) for alert in engine.alerts()["alerts"]] == [(2, "Rumpel")]
