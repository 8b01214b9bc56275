"""The compiled inputs against their plain twins, under every kind of event."""

import networkx as nx
import numpy as np
import pytest

from sapflow import Engine
from sapflow.models.experts import Input
from sapflow.models.newton import Newton
from tests.engine.signs.twins import PlainSigns, sign_events, trolls


def model_of(engine):
    return engine._runtime.machine.signs.model


@pytest.mark.parametrize("seed", range(6))
def test_each_batch_holds_what_the_facts_said_just_before_each_label(seed):
    twin, checked = PlainSigns(), []

    def hook(batch):
        expected = [example for example in twin.examples[-70:] if example["label"]]
        checked.append((batch, [dict(example) for example in expected]))

    engine = Engine("vote", retrain_every=40, retrain_window=70, retrain_hook=hook)
    for event in sign_events(seed, 900, 6 + 3 * seed):
        twin.take(event)
        engine.apply([event])
    assert len(checked) == len(twin.examples) // 40 >= 4
    for batch, expected in checked:
        assert batch.edges == [example["edge"] for example in expected]
        assert batch.labels.tolist() == [example["label"] for example in expected]
        for row, example in zip(batch.features, expected, strict=True):
            found = dict(zip(batch.feature_names, row, strict=True))
            wanted = {name: float(value) for name, value in example["inputs"].items()}
            assert {name: found[name] for name in wanted} == pytest.approx(wanted, abs=1e-5)


@pytest.mark.parametrize("undirected", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_the_forest_spans_the_signed_pairs_and_agrees_with_them(seed, undirected):
    engine = Engine("vote", undirected=undirected, retrain_every=0)
    engine.update_edge(0, 1, 1)
    for event in sign_events(seed, 250, 12, delete=8):
        engine.apply([event])
        totals = {}
        for fact in engine.facts():
            if getattr(fact, "label", None) and fact.edge[0] != fact.edge[1]:
                pair = tuple(sorted(map(engine._runtime.machine.graph.names.find, fact.edge)))
                totals[pair] = totals.get(pair, 0) + fact.label
        state = engine.state()["edges"]["model"]["signs"]
        assert set(map(tuple, state["ends"].tolist())) == set(totals)
        usable = nx.Graph(pair for pair, total in totals.items() if total)
        forest = nx.Graph(map(tuple, state["ends"][state["in_forest"] > 0].tolist()))
        parts = sorted(map(sorted, nx.connected_components(usable)))
        assert sorted(map(sorted, nx.connected_components(forest))) == parts
        assert forest.number_of_edges() == len(usable) - len(parts)
        for part in parts:
            assert np.flatnonzero(state["trees"] == state["trees"][part[0]]).tolist() == part
        for a, b in forest.edges:
            assert (state["flipped"][a] == state["flipped"][b]) == (totals[min(a, b), max(a, b)] > 0)


@pytest.mark.parametrize("undirected", [False, True])
def test_the_path_sign_is_known_exactly_when_other_signs_join_the_pair(undirected):
    engine, signs, found = Engine("vote", undirected=undirected), set(), set()
    for event in sign_events(5, 1500, 40, camps=True, delete=9):
        engine.apply([event])
        pair = tuple(event.get("edge", ()))
        own = {pair, pair[::-1]} if undirected else {pair}
        if event["op"] == "update":
            signs |= own
        elif event["op"] == "delete":
            signs -= own
        elif event["op"] == "erase":
            signs = {other for other in signs if event["vertex"] not in other}
        elif event["op"] == "predict" and pair[0] != pair[1] and (event["fresh"] or pair not in signs):
            others = nx.Graph(signs - own)
            others.add_nodes_from(pair)
            expected = nx.has_path(others, *pair) * (-1) ** sum(pair)
            assert model_of(engine).rows[0]["path_sign"] == expected
            found.add((expected, pair in signs))
    assert len(found) == 6


def test_the_newton_step_is_the_one_with_an_explicit_hessian():
    engine = Engine("vote", retrain_every=10**6)
    engine.load_signs([("a", "b", 1)])
    learner, examples = model_of(engine).online, engine._runtime.machine.sign_retraining.examples
    learner.drift = 0.0
    weights, hessian = learner.weights[0].copy(), np.linalg.inv(learner.covariances[0])
    engine.apply(trolls(300, 30))
    for row, label in zip(examples.rows[1:301], examples.records["label"][1:301], strict=True):
        inputs = row[:-1].astype(float)
        assert row[-1] == pytest.approx(weights @ inputs, abs=1e-4)
        share = 1 / (1 + np.exp(-weights @ inputs))
        hessian += max(share * (1 - share), 1e-3) * np.outer(inputs, inputs)
        weights += np.linalg.solve(hessian, ((label > 0) - share) * inputs)
    np.testing.assert_allclose(learner.weights[0], weights, atol=1e-8)


def test_weights_are_restored_by_name():
    old, new = (
        Newton([Input(1.0, 3.0, "a"), Input(2.0, 4.0, "b")], 0.0),
        Newton([Input(0.0, 1.0, "b"), Input(7.0, 1.0, "c")], 0.0),
    )
    new.restore(old.names, old.state())
    assert new.weights[0].tolist() == [2.0, 7.0]
    assert new.covariances[0].tolist() == [[4.0, 0.0], [0.0, 1.0]]
