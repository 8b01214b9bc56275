"""Lists and methods, with features staged in compiled code, against one event at a time with none."""

import random

import numpy as np
import pytest

from sapflow import Engine, EventError
from sapflow.events import parse
from sapflow.graph.features import SparseRows
from tests.engine.retention.twins import timed_events
from tests.engine.streams import all_events
from tests.engine.vertices.synthetic import payments


def made(given):
    try:
        return parse(given)
    except EventError:
        return given


def the_long_way(events, monkeypatch, **options):
    engine, refused = Engine(**options), []
    with monkeypatch.context() as patched:
        patched.setattr(SparseRows, "stage", lambda *_: -1)
        return engine, engine.apply(iter(events), lambda index, _: refused.append(index)), refused


def numberless(engine):
    """Its state, with the links in one order. Their numbers go by when the tape ran."""
    state = engine.state()
    order = np.lexsort(state["links"]["ends"].T)
    state["links"] = {field: values[order] for field, values in state["links"].items()}
    if engine.options.typed and engine.options.model == "blend":
        links = state["vertices"]["model"]["retraining"]["inputs"]["links"]
        links |= {field: links[field][order] for field in ("dates", "serials")}
    return state


def without_numbers(events):
    return [{key: value for key, value in event.items() if key != "id"} for event in events]


WINDOWS = {"typed": True, "keep_links": "9d", "keep_labels": "14d"}
STREAMS = {
    "untimed": (lambda: all_events(1, 3000, 300), {"retrain_every": 100}),
    "vote": (lambda: without_numbers(all_events(2, 3000, 300)), {"model": "vote", "sum_links": True}),
    "limits": (lambda: without_numbers(all_events(3, 3000, 300, 4)), {"max_features": 9, "max_classes": 3}),
    "typed": (lambda: without_numbers(timed_events(4, 3000, 200)), {"typed": True, "max_waiting": 20}),
    "windows": (lambda: without_numbers(timed_events(5, 3000, 200)), WINDOWS | {"max_classes": 2}),
    "untyped": (lambda: without_numbers(timed_events(6, 3000, 200)), {"keep_links": "9d", "model": "dprop"}),
    "rows": (lambda: payments(12, 120)[0], {"typed": True, "keep_links": "6d"}),
}


@pytest.mark.parametrize("stream", STREAMS)
def test_a_list_of_events_does_what_they_do_one_by_one(stream, monkeypatch):
    make, options = STREAMS[stream]
    events = list(map(made, make()))
    engine, refused = Engine(trees=2, **options), []
    answers = engine.apply(events, lambda index, _: refused.append(index))
    twin, expected, also_refused = the_long_way(events, monkeypatch, trees=2, **options)
    assert (answers, refused) == (expected, also_refused)
    np.testing.assert_equal(numberless(engine), numberless(twin))


@pytest.mark.parametrize("options", [{}, {"model": "vote"}, {"model": "shazoo"}, {"typed": True}])
def test_the_methods_do_what_their_events_do(options, monkeypatch):
    rng, engine, events, answers = random.Random(0), Engine(trees=2, **options), [], []
    names, name = [*range(40), *map(str, range(30, 60)), "card:1", 2**64 - 1], 0
    for op in rng.choices(["link", "predict", "update", "delete", "erase"], [2, 6, 6, 5, 0.5], k=4000):
        name = name if rng.random() < 0.5 else rng.choice(names)
        given = {"link": [rng.choice(names)], "update": [rng.choice([0, 1, "1", True, "true"])]}.get(op, [])
        answers += filter(None, [getattr(engine, op)(name, *given)])
        target = {"edge": [name, *given]} if op == "link" else {"vertex": name}
        events.append({"op": op, **target} | ({"label": given[0]} if op == "update" else {}))
    twin, expected, _ = the_long_way(events, monkeypatch, trees=2, **options)
    assert answers == expected
    np.testing.assert_equal(engine.state(), twin.state())


def test_a_label_finds_its_vertex_after_the_number_has_passed_to_another():
    engine = Engine.from_edges([("a", "b"), ("b", "c")], {"b": "x"})
    engine.predict("a")
    engine.erase("a")
    engine.link("d", "b")
    engine.predict("d", explain=False, record=False)
    engine.update("a", "x")
    assert engine.labels() == {"b": "x", "a": "x"}


@pytest.mark.parametrize(
    "name, label", [(10**5000, 1), ("", 1), ("a", []), (None, 1), ("a", "")], ids=range(5)
)
def test_a_bad_label_or_name_is_refused_and_breaks_nothing(name, label):
    engine = Engine.from_edges([("a", "b")], {"b": 1})
    engine.predict("a")
    with pytest.raises(EventError):
        engine.update(name, label)
    assert engine.labels() == {"b": 1}
