"""The blend's counts and inputs against their plain twins."""

import random
from collections import Counter

import numpy as np
import pytest

from sapflow import Engine
from sapflow.models.vertex_experts.regression import POOLED
from sapflow.models.vertex_experts.tallies import FEW, HUB
from tests.engine.streams import random_events
from tests.engine.vertices import twins


def feed(engine, facts, events):
    """Questions leave no trace, so that no update of a labelled vertex is a trial."""
    events = [event | {"record": False} if event["op"] == "predict" else event for event in events]
    engine.apply(events)
    for event in events:
        facts.take(event)


def by_name(table, *axes):
    keys = (tuple(axis[i] for axis, i in zip(axes, at, strict=True)) for at in np.argwhere(table))
    return Counter({k if len(axes) > 1 else k[0]: n for k, n in zip(keys, table[table != 0], strict=True)})


def check_tallies(engine, facts):
    graph = engine._runtime.machine.graph
    tallies, classes = engine._runtime.machine.vertices.blend.tallies, graph.classes.names
    assert by_name(tallies.pairs, classes, classes) == facts.pairs()
    assert (tallies.ends == tallies.pairs.sum(axis=1)[: len(tallies.ends)]).all()
    assert by_name(tallies.bands, range(64), classes) == facts.bands()
    assert by_name(tallies.recent, classes) == facts.recent()
    wide = [v for v, degree in facts.graph.degree if degree > FEW]
    assert np.count_nonzero(tallies.row_of) == len(wide)
    for v in wide:
        assert by_name(tallies.rows[tallies.row_of[graph.names.find(v)]], classes) == facts.row(v)
    return len(wide)


@pytest.mark.parametrize("weights", ["equal", "decimal", "spread"])
def test_counts_and_inputs_follow_from_the_facts_alone(weights):
    engine, facts, wide = Engine(trees=1), twins.Facts(), 0
    events = list(random_events(1, 6000, 48, 4, weights, link=30, unlink=1, erase=0.08, update=6))
    for start in range(0, len(events), 300):
        feed(engine, facts, events[start : start + 300])
        if start % 900 == 0:
            engine = Engine.from_state(engine.state())
        wide += check_tallies(engine, facts)
        graph = engine._runtime.machine.graph
        for v in sorted(set(range(48)) - set(facts.labels))[:3]:
            engine.predict(v, record=False)
            for name, expected in twins.local_inputs(facts, v).items():
                found = engine._runtime.machine.vertices.blend.inputs[name]
                assert found == pytest.approx([expected[k] for k in graph.classes.names], abs=1e-9), name
    assert wide > 20


def test_counts_as_two_linked_vertices_become_hubs_and_stop_being_them():
    engine, facts, rng = Engine(trees=1), twins.Facts(), random.Random(0)
    feed(engine, facts, [{"op": "link", "edge": [hub, v]} for hub in "ab" for v in range(HUB - 2)])
    feed(engine, facts, [{"op": "update", "vertex": v, "label": "xyz"[v % 3]} for v in range(0, HUB, 5)])
    degrees = set()
    for _ in range(25):
        for _ in range(6):
            edge = [rng.choice("ab"), rng.choice(["a", "b", HUB, HUB + 1, HUB + 2, HUB + 3])]
            label = {"op": rng.choice(["update", "update", "delete"]), "vertex": rng.choice(edge)}
            label |= {"label": rng.choice("xyz")} if label["op"] == "update" else {}
            feed(engine, facts, [{"op": rng.choice(["link", "unlink"]), "edge": edge}, label])
        degrees.add(facts.graph.degree["a"])
        check_tallies(engine, facts)
    assert min(degrees) <= HUB < max(degrees)
    feed(engine, facts, [{"op": "link", "edge": ["a", -v]} for v in range(1, 9)])
    feed(engine, facts, [{"op": "erase", "vertex": "a"}])
    check_tallies(engine, facts)


def described_stream(seed):
    rng = random.Random(seed)
    for event in random_events(seed, 1500, 40, 3, "decimal", describe=6, link=3):
        if event["op"] == "describe":
            event["features"] = {name: rng.choice("uvw") for name in rng.sample("pqrs", rng.randrange(4))}
        yield event


@pytest.mark.parametrize("seed", range(3))
def test_feature_counts_and_pooling_follow_from_the_facts_alone(seed):
    engine, facts = Engine(trees=1), twins.Facts()
    feed(engine, facts, described_stream(seed))
    engine = Engine.from_state(engine.state()) if seed else engine
    graph = engine._runtime.machine.graph
    blend = engine._runtime.machine.vertices.blend
    uses = Counter(token for features in facts.features.values() for token in features.items())
    asked = [v for v, own in facts.features.items() if own and v not in facts.labels and facts.around(v)]
    assert len(asked) > 3
    for v in asked:
        engine.predict(v, record=False)
        expected = twins.bayes_lift(facts, v, graph.classes.names)
        assert blend.inputs["bayes_lift"] == pytest.approx(expected)
        masses = Counter()
        for u, mass in twins.pooled_masses(facts, v).items():
            masses.update(dict.fromkeys(facts.features.get(u, {}).items(), mass))
        length, described = np.linalg.norm(list(masses.values())), sum(map(bool, facts.features.values()))
        terms = blend.states.regression.terms[POOLED, : blend.states.regression.term_counts[POOLED]]
        assert {graph.columns.keys[column]: value for column, _, value in terms} == pytest.approx(
            {k: m / length * max(1 - uses[k] / described, len(masses) ** -0.5) for k, m in masses.items()}
        )


def test_two_classes_are_learned_by_exact_newton_steps():
    engine, rng = Engine(trees=2), np.random.default_rng(0)
    engine.load_links(range(200), *rng.integers(0, 200, (2, 600)))
    engine.load_labels({0: "a", 1: "b"})
    blend = engine._runtime.machine.vertices.blend
    for v in range(2, 200):
        share = engine.predict(v).probabilities["a"]
        x, mixer = blend.vectors[0] - blend.vectors[1], blend.mixer
        weights, covariance = mixer.weights[blend.situation].copy(), mixer.covariances[blend.situation].copy()
        assert share == pytest.approx(1 / (1 + np.exp(-weights @ x)))
        engine.update(v, "ab"[v % 2])
        engine.summary()
        after = np.linalg.solve(
            np.eye(len(x)) + share * (1 - share) * covariance @ np.outer(x, x), covariance
        )
        assert mixer.weights[blend.situation] == pytest.approx(weights + after @ x * (1 - v % 2 - share))
        regained = mixer.drift * mixer.variances[0] * (np.diag(after) < mixer.variances[0])
        error = mixer.covariances[blend.situation] - after - np.diag(regained)
        assert error[np.ix_(x != 0, x != 0)] == pytest.approx(0, abs=1e-5)
