"""What users are promised about answers on signs."""

import math
import random

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from sapflow import Engine, EventError
from tests.engine.signs.twins import asked, plain, sign_events, trolls, two_camps, updates


def run(events, **options):
    engine = Engine("vote", **options)
    engine.apply(events)
    return engine


def test_the_four_bases():
    engine = Engine("vote")
    nothing = engine.predict_edge("a", "b")
    assert (nothing.label, nothing.probabilities, nothing.basis) == (None, {}, "none")
    engine.load_signs([("a", "b", 5), ("c", "d", True), ("e", "f", 1), ("g", "h", -0.5)])
    known, prior = engine.predict_edge("g", "h"), engine.predict_edge("x", "y")
    assert (known.label, known.probabilities, known.basis) == (-1, {1: 0.0, -1: 1.0}, "known")
    assert (prior.label, prior.probabilities, prior.basis) == (1, {1: 0.75, -1: 0.25}, "prior")
    reverse = engine.predict_edge("h", "g")
    assert (reverse.label, reverse.basis, reverse.edge) == (-1, "evidence", ("h", "g"))
    assert "x" not in engine.vertices()
    assert engine.summary()["edge"]["trials"] == 0


def test_trials_corrections_and_late_labels():
    engine = run(updates([["a", "b"]], [1]))  # a null answer is a mistake
    assert engine.predict_edge("x", "y").label == 1
    engine.load_signs([("x", other, -1) for other in range(20)])
    assert engine.predict_edge("x", "y", record=False).label == -1
    engine.update_edge("x", "y", -1)  # scored against the answer that was served
    engine.update_edge("x", "y", -1)
    engine.update_edge("x", "y", 1)
    scores = engine.summary()["edge"]
    assert (scores["trials"], scores["mistakes"], scores["corrections"]) == (2, 2, 1)
    assert engine.predict_edge("x", "y", fresh=True).basis == "evidence"
    engine.update_edge("x", "y", -1)
    scores = engine.summary()["edge"]
    assert (scores["trials"], scores["corrections"], scores["served"]["trials"]) == (3, 1, 2)


def test_named_labels_and_bad_ones():
    engine = Engine("vote", edge_labels=("fraud", "ok"))
    engine.update_edge(1, 2, "fraud")
    assert engine.predict_edge(3, 4).probabilities == {"ok": 0.0, "fraud": 1.0}
    with pytest.raises(EventError, match=r"'fraud' or 'ok'|\"fraud\" or \"ok\""):
        engine.update_edge(5, 6, 1)
    assert engine.vertices() == [1, 2]


def test_without_direction_both_orders_are_one_pair():
    engine = run(sign_events(1, 1500, 30), undirected=True, retrain_every=100)
    for a in range(30):
        for b in range(a):
            there, back = (engine.predict_edge(*pair, record=False, fresh=True) for pair in ((a, b), (b, a)))
            assert there.probabilities == back.probabilities
    engine.update_edge("p", "q", -1)
    assert engine.predict_edge("q", "p").basis == "known"
    engine.delete_edge("q", "p")
    assert engine.predict_edge("p", "q").basis != "known"


@pytest.mark.parametrize("undirected", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_answers_depend_on_no_cut_restart_or_side_question(seed, undirected):
    events, rng = list(sign_events(seed, 3000, 40)), random.Random(seed)
    options = {"undirected": undirected, "retrain_every": 150, "retrain_window": 400}
    whole, cut = Engine("vote", **options), Engine("vote", **options)
    expected, answers = whole.apply(events), []
    while events:
        size = rng.choice((1, 2, 7, 150))
        answers += cut.apply(events[:size])
        events = events[size:]
        cut.predict_edge(rng.randrange(45), rng.randrange(45), explain=True, record=False, fresh=True)
        if rng.random() < 0.3:
            cut = Engine.from_state(cut.state())
    assert answers == expected
    assert cut.summary() == whole.summary()
    assert whole.summary()["retraining"]["runs"] >= 4
    assert plain(cut.state()["edges"]) == plain(whole.state()["edges"])


def test_a_long_run_of_signs_crosses_the_end_of_the_tape():
    events, single = asked(trolls(1500)), Engine("vote")
    assert Engine("vote").apply(events[1:]) == [a for event in events[1:] for a in single.apply([event])]


def test_a_question_without_record_leaves_the_state_as_it_was():
    for engine in (Engine("vote"), run(sign_events(2, 500, 12))):
        before = plain(engine.state())
        for pair in np.ndindex(12, 12):
            engine.predict_edge(*pair, record=False, fresh=True)
        assert plain(engine.state()) == before


def test_facts_rebuild_the_signs_and_features():
    engine = run(sign_events(3, 600, 15))
    old, new = (
        [f for f in e.facts() if f.edge and not hasattr(f, "weight")] for e in (engine, run(engine.facts()))
    )
    assert new == old
    assert len(old) > engine.summary()["graph"]["labelled_edges"] > 20


def test_no_kernel_is_loaded_until_an_edge_event_needs_it():
    engine = run([{"op": "link", "edge": [1, 2]}, {"op": "erase", "vertex": 1}])
    engine.summary()
    assert not any(
        "_passes" in vars(e._runtime.machine.signs) for e in (engine, Engine.from_state(engine.state()))
    )


@pytest.mark.parametrize("undirected", [False, True])
def test_two_camps_cost_about_half_a_mistake_a_vertex(undirected):
    assert run(two_camps(500, 2000), undirected=undirected).summary()["edge"]["mistakes"] <= 0.65 * 500


def test_noisy_camps_are_found_where_the_path_sign_fails():
    scores = run(two_camps(500, 5000, noise=0.05)).summary()["edge"]
    assert scores["baselines"]["path"]["error"] > 0.35
    assert scores["recent_error"] < 0.07


@pytest.mark.parametrize("scale", [1e-30, 1.0, 1e60])
def test_a_pairs_number_is_learned_on_any_scale(scale):
    amounts = np.random.default_rng(0).lognormal(0, 2, 1500)
    engine = Engine("vote")
    for i, amount in enumerate(amounts):
        engine.describe_edge(f"s{i}", f"t{i}", {"amount": amount * scale, "noise": i % 7})
        engine.update_edge(f"s{i}", f"t{i}", 1 if 0.3 < amount < 4 else -1)
    assert engine.summary()["edge"]["recent_error"] < 0.08


@pytest.mark.parametrize(
    "rule",
    [
        lambda a, b: a["land"] in "ab",
        lambda a, b: a["land"] == b["land"],
        lambda a, b: a["age"] > b["age"],
        lambda a, b: abs(a["age"] - b["age"]) < 15,
    ],
)
def test_the_ends_features_inform_pairs_of_newcomers(rule):
    rng, engine = random.Random(0), Engine("vote")
    for i in range(2000):
        a, b = ({"land": rng.choice("abc"), "age": rng.uniform(20, 70)} for _ in range(2))
        engine.describe(f"s{i}", a)
        engine.describe(f"t{i}", b)
        engine.update_edge(f"s{i}", f"t{i}", rule(a, b))
    assert engine.summary()["edge"]["recent_error"] < 0.05


def test_links_without_signs_inform():
    rng, events = random.Random(0), []
    for i in range(400):
        if friends := rng.random() < 0.5:
            events += [{"op": "link", "edge": [f"{end}{i}", f"common{i}"]} for end in "st"]
        else:
            events += [{"op": "link", "edge": [f"{end}{i}", f"{end}{i}'s"]} for end in "st"]
        events += updates([[f"s{i}", f"t{i}"]], [friends])
    assert run(events).summary()["edge"]["mistakes"] < 25


def test_a_one_sided_stream_leaves_it_able_to_learn():
    rng = np.random.default_rng(0)
    engine = run(updates(rng.integers(0, 2000, (20_000, 2)).tolist(), [1] * 20_000), retrain_every=5000)
    assert engine.summary()["edge"]["mistakes"] == 1
    assert engine.summary()["retraining"]["skipped"] == 3
    answers = engine.apply(asked(trolls(4000)))
    assert all(math.isclose(sum(answer.probabilities.values()), 1) for answer in answers)
    assert engine.summary()["edge"]["recent_error"] < 0.25


def test_extreme_features_and_weights_give_finite_answers():
    rng, engine = random.Random(0), Engine("vote", retrain_every=200)
    for i in range(600):
        size = rng.choice((0, 5e-324, -1e100, 1e100, 1e-200, 3))
        engine.describe(i % 40, {"size": size})
        engine.describe_edge(i % 40, i % 37, {"size": -size})
        engine.link(i % 40, i % 37, rng.choice((1e-12, 1e12)))
        assert all(map(math.isfinite, engine.predict_edge(i % 40, i % 37).probabilities.values()))
        engine.update_edge(i % 40, i % 37, size > 1)
    assert engine.summary()["retraining"]["runs"] == 3


def test_an_explanation_adds_up_to_the_answer_and_names_near_signs():
    engine = run(trolls(3000, 100), retrain_every=1000)
    engine.load_signs([("b", "a", -1), ("a", 7, 1), (7, "b", -1), ("a", "b", 1)])
    answer = engine.predict_edge("a", "b", explain=True, fresh=True)
    assert answer.probabilities == engine.predict_edge("a", "b", fresh=True).probabilities
    experts, share = answer.explanation["experts"], answer.probabilities[answer.label]
    assert {"reverse", "triads", "retrained"} <= set(experts)
    assert sum(abs(expert["share"]) for expert in experts.values()) == pytest.approx(1)
    assert all((expert["share"] > 0) == (expert["label"] == answer.label) for expert in experts.values())
    total = sum(expert["log_odds"] for expert in experts.values())
    assert total == pytest.approx(math.log(share / (1 - share)), abs=1e-4)
    assert answer.explanation["nearest"] == [
        {"edge": ["b", "a"], "label": -1},
        {"edge": ["a", 7], "label": 1},
        {"edge": [7, "b"], "label": -1},
    ]
    assert len(engine.predict_edge(1, "nobody", explain=True).explanation["nearest"]) == 5
    assert Engine("vote").predict_edge(1, 2, explain=True).explanation == {"experts": {}, "nearest": []}


def test_the_baselines_are_what_each_rule_alone_would_score():
    events, seen, mistakes = trolls(600, 40), [], {"majority": 1, "troll-trust": 1}
    for (a, b), label in ((event["edge"], event["label"]) for event in events):
        if seen:
            overall = np.mean([good for *_, good in seen])
            shares = [
                np.mean([row[2] for row in seen if row[end] == v] or 0.5) for end, v in enumerate((a, b))
            ]
            margin = round(sum(shares) - 0.5 - overall, 9) or overall - 0.5
            mistakes["majority"] += (overall >= 0.5) != (label > 0)
            mistakes["troll-trust"] += (margin >= 0) != (label > 0)
        seen.append((a, b, label > 0))
    baselines = run(events).summary()["edge"]["baselines"]
    assert {name: baselines[name]["mistakes"] for name in mistakes} == mistakes


def test_bitcoin_otc(data):
    ratings = pd.read_csv(data / "bitcoin-otc" / "ratings.csv.gz")
    engine = Engine("vote")
    answers = engine.apply(
        asked(updates(ratings[["source", "target"]].to_numpy().tolist(), ratings["rating"]))
    )
    scores = engine.summary()["edge"]
    assert scores["error"] <= 0.0415
    assert scores["calibration_error"] <= 0.03
    assert roc_auc_score(ratings["rating"] > 0, [a.probabilities.get(1, 0.5) for a in answers]) >= 0.94


def test_the_vertex_model_and_vertex_labels_change_no_sign():
    events, mixed = list(sign_events(4, 1500, 30)), []
    for i, event in enumerate(events):
        labelled = event.get("edge", [0])[0] if event["op"] == "update" else "outsider"
        mixed += [event, {"op": "update", "vertex": labelled, "label": i % 3}]
    expected = Engine("vote", retrain_every=200).apply(events)
    for found, answer in zip(Engine(retrain_every=200).apply(mixed), expected, strict=True):
        assert found.probabilities == pytest.approx(answer.probabilities, abs=1e-6)


def test_a_question_between_two_hubs_gives_up_the_search_and_a_delete_does_not():
    engine = run(updates([["a", "b"], ["a", "c"], ["c", "b"]], [-1, 1, -1]), retrain_every=0)
    assert "path" in engine.predict_edge("a", "b", explain=True, fresh=True).explanation["experts"]
    engine.load_signs((hub, f"{hub}{i}", 1) for hub in "ab" for i in range(5000))
    assert "path" not in engine.predict_edge("a", "b", explain=True, fresh=True).explanation["experts"]
    engine.delete_edge("a", "b")
    assert "path" in engine.predict_edge("a", "b", explain=True).explanation["experts"]


def test_erasing_a_large_hub_leaves_the_others_paths_whether_or_not_it_was_restored():
    engine = Engine("vote", retrain_every=0)
    engine.load_signs([*(("hub", v, 1) for v in range(700)), *((v, v + 1, -1) for v in range(699))])
    copy = Engine.from_state(engine.state())
    for each in (engine, copy):
        each.erase("hub")
        assert each.summary()["graph"]["labelled_edges"] == 699
        camps, find = each._runtime.machine.graph.signed_pairs.camps, each._runtime.machine.graph.names.find
        vertices = [find(v) for v in range(700)]
        assert len(set(camps.trees[vertices])) == 1
        assert np.diff(camps.flipped[vertices]).all()
    assert engine.predict_edge(0, 699).probabilities == copy.predict_edge(0, 699).probabilities
