"""The trees' columns against their plain twins."""

import random

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from sapflow import Engine
from tests.engine.streams import random_events
from tests.engine.vertices.input_twins import (
    DAY,
    PlainRegression,
    feature_aggregate_columns,
    graph_columns,
    label_columns,
    pace_columns,
)
from tests.engine.vertices.synthetic import START
from tests.engine.vertices.twins import Facts


def assert_columns(row, expected):
    assert row.dropna().to_dict() == pytest.approx(expected, rel=1e-5, abs=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_the_neighbourhood_is_that_of_the_facts_as_they_stand(seed):
    engine, facts, classes = Engine(), Facts(), ["c0", "c1", "c2"]
    for number, event in enumerate(random_events(seed, 1500, 40, 3, describe=4)):
        engine.apply([event])
        facts.take(event)
        if number % 100 == 99:
            for v, row in engine.inputs(range(41)).filter(regex=r"^(own|features|degree|hop)").iterrows():
                assert_columns(row.filter(regex="^(?!.*unused)"), graph_columns(facts, v, classes))


@pytest.mark.parametrize("seed", range(3))
def test_an_entitys_rows_are_aggregated_by_role(seed):
    engine, rng, rows, now = Engine(typed=True), random.Random(seed), {}, START
    for n in range(400):
        now += rng.choice((1, 600, DAY // 2))
        name, (payer, payee) = f"row:{n}", rng.sample(range(12), 2)
        rows[name] = {
            "time": now,
            "payer": payer,
            "payee": payee,
            "amount": rng.uniform(1, 99),
            "fee": rng.uniform(1, 5) if n % 3 else None,
            "label": None,
        }
        for role in ("payer", "payee"):
            engine.link(name, f"user:{rows[name][role]}", role=role, time=now)
        engine.describe(name, {"kind": "web"} | {key: rows[name][key] for key in ("fee", "amount")})
        earlier, action = rng.choice(list(rows)), rng.random()
        if action < 0.8:
            rows[earlier]["label"] = rng.choice(("ok", "ok", "bad"))
            engine.update(earlier, rows[earlier]["label"])
        elif action < 0.9:
            rows[earlier]["label"] = None
            engine.delete(earlier)
        else:
            del rows[earlier]
            engine.erase(earlier)
    for name, found in engine.inputs(list(rows)[::9]).iterrows():
        own = rows[name]
        labels = [row["label"] for row in rows.values() if row["label"] and row is not own]
        rates = {label: labels.count(label) / len(labels) for label in ("ok", "bad")}
        for role, other in (("payer", "payee"), ("payee", "payer")):
            for title, theirs in ((role, role), (f"{role}.other_roles", other)):
                past = [row for row in reversed(rows.values()) if row[theirs] == own[role] and row is not own]
                aged = [(now - row["time"], row["label"]) for row in past]
                expected = pace_columns(aged) | label_columns(aged, rates)
                for key in ("fee", "amount"):
                    values = [(now - row["time"], row[key]) for row in past]
                    expected |= feature_aggregate_columns(key, values, own[key])
                assert_columns(
                    found.filter(regex=rf"^{title}\.(?!other)"),
                    {f"{title}.{k}": x for k, x in expected.items()},
                )


def test_the_neighbours_estimates_are_those_of_two_ridge_regressions():
    graph, rng = nx.random_regular_graph(4, 520, seed=0), np.random.default_rng(0)
    labels = [True, False, True, *(rng.random(517) < 0.4).tolist()]
    features = np.array(
        [[sum(labels[u] for u in graph[v]) + rng.normal(0, 0.2), rng.normal()] for v in range(520)]
    )
    engine, plain = Engine.from_networkx(graph), PlainRegression(graph, features)
    for v, (count, noise) in enumerate(features.tolist()):
        engine.describe(v, {"count": count, "noise": noise})
    for v in range(450):
        engine.update(v, labels[v])
        plain.learn(v, labels[v], teaches=v > 1)  # a class's first label teaches nothing
        if v + 1 in (200, 300, 400):
            plain.solve()
    found = engine.inputs(range(450, 520))[[f"hint.{what}.true" for what in ("least", "most", "mean")]]
    np.testing.assert_allclose(found, [plain.columns(v) for v in range(450, 520)], atol=1e-5)
    assert np.corrcoef(found["hint.mean.true"], labels[450:])[0, 1] > 0.8


@pytest.mark.parametrize("window", [None, "100h"])
def test_a_hubs_neighbours_are_sampled_and_its_rows_count_in_full(window):
    engine, size = Engine(typed=True, retrain_every=0, keep_links=window), 20_000
    engine.apply(
        {"op": "link", "edge": [f"row:{n}", "shop:1"], "role": "shop", "time": START + 60 * n}
        for n in range(size)
    )
    rng = random.Random(0)
    labels = {f"row:{n}": "bad" if n >= size - 9 or rng.random() < 0.3 else "ok" for n in range(size - 1)}
    engine.load_labels(labels | {f"row:{size - 10}": "ok"})
    row, hub = (found for _, found in engine.inputs([f"row:{size - 1}", "shop:1"]).iterrows())
    assert (row["shop.run.bad"], row["shop.since_last"]) == (8, 60)
    assert (row["shop.rows"] + 1, row["shop.rows_hour"]) == (hub["degree"], 59)
    assert hub["degree"] == pytest.approx(6000 if window else size, abs=1)
    assert [row["shop.share.bad"], row["hop2.share.bad"], hub["hop1.share.bad"]] == pytest.approx(
        [0.3] * 3, abs=0.15
    )


def test_asking_leaves_no_trace_and_needs_the_blend():
    engine = Engine.from_edges([("a", "b")], {"a": 1, "c": 0})
    before = engine.summary(), engine.labels()
    frame = engine.inputs(["a", "b", "nobody"])
    assert ((engine.summary(), engine.labels()), frame["hop1.count.1"].tolist()[:2]) == (before, [0, 1])
    pd.testing.assert_index_equal(engine.inputs([]).columns, frame.columns)
    assert Engine().inputs(["a"])["degree"].tolist() == [0]
    with pytest.raises(ValueError, match="only the model blend"):
        Engine("vote").inputs(["a"])
    with pytest.raises(ValueError, match="a list of names"):
        engine.inputs("ab")
