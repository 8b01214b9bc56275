import numpy as np
import pytest

from sapflow import Engine
from tests.engine.forests.invariants import check, forests_of
from tests.engine.streams import WEIGHTS, random_events
from tests.engine.twins import rank


def answers(engine, vertices):
    return engine.apply({"op": "predict", "vertex": v, "record": False} for v in vertices)


def assert_as_if_loaded_afresh(engine, vertices):
    fresh = Engine(engine.options.model, engine.options.trees)
    fresh.apply(reversed(list(engine.facts())))
    for own, other in zip(answers(engine, vertices), answers(fresh, vertices), strict=True):
        assert (own.label, own.basis) == (other.label, other.basis)
        assert own.probabilities == pytest.approx(other.probabilities, abs=1e-12)


@pytest.mark.parametrize("model", ["shazoo", "dprop"])
@pytest.mark.parametrize("weights", WEIGHTS)
def test_answers_do_not_depend_on_history(model, weights):
    engine = Engine(model)
    engine.apply(random_events(5, 8000, 400, 4, weights, delete=12))
    assert_as_if_loaded_afresh(engine, range(400))


def test_a_long_run_of_links_with_no_question_changes_no_answer():
    engine = Engine("dprop")
    engine.apply(random_events(1, 500, 900))
    engine.apply(random_events(2, 900, 900, predict=0, update=0))
    assert not forests_of(engine)
    engine.apply(random_events(3, 500, 900))
    check(engine)
    assert_as_if_loaded_afresh(engine, range(900))


def test_links_whose_keys_tie_are_ordered_alike_in_bulk_and_one_by_one():
    """Each link weighs what makes its key 1."""
    pairs = [(a, b) for a in range(60) for b in range(a)]
    engine = Engine("shazoo", trees=1)
    for a, b in pairs:
        engine.link(a, b, float(rank(a, b, 1.0, 0, 0)[0]))
        engine.predict(a)
    for a, b, _ in engine.forest()[::3]:
        engine.unlink(a, b)
    fresh = Engine("shazoo", trees=1)
    fresh.apply(engine.facts())
    assert len(np.unique(forests_of(engine)[0].nodes["key"])) <= 4
    assert {frozenset(link[:2]) for link in engine.forest()} == {
        frozenset(link[:2]) for link in fresh.forest()
    }


@pytest.mark.parametrize("weights", ["equal", "decimal"])
@pytest.mark.parametrize("scale", [2.0**30, 2.0**-30])
def test_scaling_every_weight_changes_no_answer_of_shazoo(weights, scale):
    events = list(random_events(7, 5000, 150, 3, weights, delete=8))
    scaled = [event | {"weight": event["weight"] * scale} if "weight" in event else event for event in events]
    assert Engine("shazoo").apply(scaled) == Engine("shazoo").apply(events)


def test_nothing_drifts_after_a_million_updates_and_deletes():
    engine = Engine("dprop", trees=1)
    engine.apply(random_events(0, 600, 100, 2, "decimal"))
    engine.load_labels({"one": "c0", "other": "c1"})
    for vertex, label in np.random.default_rng(0).integers(0, (100, 2), (500_000, 2)).tolist():
        engine.update(vertex, f"c{label}")
        engine.delete(vertex * 7 % 90)
    assert_as_if_loaded_afresh(engine, range(100))
    assert forests_of(engine)[0].cells_used < 5000


@pytest.mark.parametrize("model", ["shazoo", "dprop"])
@pytest.mark.parametrize("grown", [False, True])
def test_a_long_path_with_a_label_at_each_end_splits_in_the_middle(model, grown):
    engine, n = Engine(model, trees=1), 20_000
    engine.update(0, "left")
    for vertex in range(1, n):
        engine.link(vertex - 1, vertex)
        if grown and vertex % 100 == 0:
            engine.predict(0, fresh=True, record=False)
    engine.update(n - 1, "right")
    assert [answer.label for answer in answers(engine, range(n))] == ["left"] * (n // 2) + ["right"] * (
        n // 2
    )


@pytest.mark.parametrize("model", ["shazoo", "dprop", "vote"])
@pytest.mark.parametrize("light", [1e-12, 0.1, 1, 1e8])
@pytest.mark.parametrize(("heavy", "winner"), [(1001, "heavy"), (999, "light")])
def test_many_light_links_win_only_if_their_sum_is_heavier(model, light, heavy, winner):
    engine = Engine(model)
    for leaf in range(1000):
        engine.link("hub", leaf, light)
    engine.link("hub", "rival", heavy * light)
    engine.load_labels({"rival": "heavy"} | dict.fromkeys(range(1000), "light"))
    assert engine.predict("hub").label == winner


def test_decimal_weights_tie_and_the_lightest_link_breaks_a_tie_of_the_heaviest():
    for weights, probability in (((0.1, 0.2, 0.3), 0.5), ((1e12, 1e-12, 1e12), 1.0)):
        engine = Engine("shazoo")
        for leaf, weight in enumerate(weights):
            engine.link("fork", leaf, weight)
        engine.load_labels(enumerate("aab"))
        assert engine.predict("fork").probabilities["a"] == probability


SHAPES = {
    "path": lambda v: v - 1,
    "star": lambda v: 0 * v,
    "comb": lambda v: np.where(v % 2, v - 1, v - 2),
    "binary": lambda v: (v - 1) // 2,
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_loaded_tree_of_any_shape_is_shallow(shape):
    n = 2**11
    engine = Engine("dprop", trees=1)
    engine.load_links(range(n), np.arange(1, n), SHAPES[shape](np.arange(1, n)))
    engine.predict(0)
    assert check(engine) <= forests_of(engine)[0].depth_limit
