import random

import networkx as nx
import pytest

from sapflow import suggest
from sapflow_protocols import evaluate
from sapflow_protocols.evaluation import active_signs

GRAPH = nx.gnm_random_graph(50, 600, 0)
CAMPS = [(a, b, 1 if a % 2 == b % 2 else -1) for a, b in GRAPH.edges]
FLIPPED = [(a, b, -sign if i % 100 == 0 else sign) for i, (a, b, sign) in enumerate(CAMPS)]
CAVES = nx.connected_caveman_graph(12, 10)
CAVE_OF = {v: v // 10 for v in CAVES}


def active(*data, runs=2, **choices):
    return evaluate(*data, protocol="active", runs=runs, **choices)


def test_two_exact_camps_cost_no_mistake_and_have_bound_zero():
    models = active(signs=CAMPS, rho=5)["models"]
    assert list(models) == ["cccc", "tree", "blend", "blend (as tree)"]
    for name, peer in (("cccc", "blend"), ("tree", "blend (as tree)")):
        assert models[name]["mistakes"] == models[name]["bound"] == 0
        assert models[name]["asked"] == models[peer]["asked"] == 600 - models[peer]["trials"]
    assert models["cccc"]["asked"] == len(suggest(GRAPH, edges=True, rho=5).edges)
    assert models["tree"]["asked"] == 49


def test_the_bound_is_the_load_times_the_violations():
    result = active(signs=FLIPPED, models=[*active_signs.SELECTORS, "majority"])
    assert result["violations"] == 6
    assert "majority" in result["models"]
    for name in active_signs.SELECTORS:
        figures = result["models"][name]
        assert 0 < figures["mistakes"] <= figures["bound"] == 6 * figures["load"]


def test_a_broken_bound_fails(monkeypatch):
    monkeypatch.setattr(active_signs, "violations", lambda *_: 0)
    with pytest.raises(ValueError, match="cccc broke its proven bound"):
        active(signs=FLIPPED)


def test_a_pair_counts_once_and_a_sparse_graph_is_told():
    stale = [(b, a, -sign) for a, b, sign in CAMPS]
    result = active(signs=stale + CAMPS, rho=100, models="cccc")
    assert (result["pairs"], result["models"]["cccc"]["mistakes"]) == (600, 0)
    assert "too sparse" in " ".join(result["notes"])
    assert "600 signs are left out" in " ".join(result["notes"])


def test_uncertainty_finds_every_cave_and_random_choice_does_not(tmp_path):
    result = active(CAVES, CAVE_OF, train=[0.05, 0.1], report=tmp_path / "report.html")
    errors = {name: figures["by_train"][-1]["error"] for name, figures in result["models"].items()}
    assert list(errors) == ["uncertainty", "centres", "random"]
    assert errors["uncertainty"] < 0.1 < errors["random"]
    assert [row["asked"] for row in result["models"]["centres"]["by_train"]] == [6, 12]
    assert "Error against labels bought" in (tmp_path / "report.html").read_text()


def test_only_labels_that_exist_are_bought_and_a_seed_repeats():
    labels = dict(random.Random(0).sample(sorted(CAVE_OF.items()), 40))
    first, second = (
        active(CAVES, labels, train=0.25, models=["vote", "labprop"])["models"] for _ in range(2)
    )
    assert len(first) == 6
    for name, figures in first.items():
        assert figures["trials"] == 30
        assert figures["mistakes_by_run"] == second[name]["mistakes_by_run"]


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"signs": CAMPS, "rho": 2}, "rho must be a finite number above 3"),
        ({"signs": CAMPS, "train": 0.1}, "rho decides"),
        ({"signs": [(0, 1, 1), (1, 2, -1)]}, "leaves none to predict"),
        ({"graph": CAVES, "labels": CAVE_OF, "rho": 4}, "rho is for signs"),
        ({"graph": CAVES, "labels": CAVE_OF, "models": "cccc"}, "cccc predicts signs"),
        ({"graph": CAVES, "labels": CAVE_OF, "train": 0.001}, "leaves nothing"),
    ],
)
def test_bad_input(choices, message):
    with pytest.raises(ValueError, match=message):
        active(**choices)
