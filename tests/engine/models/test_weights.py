import math
import subprocess
import sys
from collections import defaultdict

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog
from sklearn.linear_model import LogisticRegression

from sapflow import edge_weights
from sapflow.models.fptas.grid import Grid
from sapflow.models.fptas.program import Program
from sapflow.models.weights import METHODS, solve_weights

SHAPES = {
    "one pair": [(0, 1)],
    "one pair again and again": [(0, 1), (1, 0), (0, 1)],
    "self pairs": [(0, 0), (0, 1), (1, 2), (3, 3), (3, 3)],
    "path": nx.path_graph(7).edges,
    "odd cycle": nx.cycle_graph(5).edges,
    "star": nx.star_graph(8).edges,
    "star and a pair": [*nx.star_graph(9).edges, (20, 21)],
    "lollipop": nx.lollipop_graph(6, 4).edges,
    "bipartite": nx.complete_bipartite_graph(2, 7).edges,
    "tree": nx.random_labeled_tree(12, seed=1).edges,
    "hubs": nx.barabasi_albert_graph(12, 2, seed=1).edges,
    "multigraph": np.random.default_rng(0).zipf(1.6, (40, 2)).clip(0, 8).tolist(),
}


def literal_objective(pairs, weights, beta=0.5, delta=0.05):
    """Program (8), read off the page."""
    at = defaultdict(list)
    for pair, weight in zip(pairs, weights, strict=True):
        for vertex in set(pair):
            at[vertex].append(weight)
    log = math.log(1 / delta)
    crowded = max(math.sqrt(log * sum(w * w for w in near)) for near in at.values())
    b = max(math.hypot(*weights), crowded, log * max(weights))
    return max(map(sum, at.values())) ** (1 / (1 + beta)) + b


def skewed(seed, most=600):
    rng = np.random.default_rng(seed)
    share = np.arange(1, rng.integers(3, 200)) ** -rng.uniform(0, 2)
    return rng.choice(len(share), (rng.integers(1, most), 2), p=share / share.sum())


@pytest.mark.parametrize(("beta", "delta"), [(0.5, 0.05), (0, 0.05), (0.5, 1), (0, 1), (0.9, 1e-6)])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_fast_solver_agrees_with_algorithm_1(shape, beta, delta):
    pairs = list(SHAPES[shape])
    fast, grid = edge_weights(pairs, beta, delta, 0.001), edge_weights(pairs, beta, delta, 0.1, "grid")
    for result in (fast, grid):
        assert result.weights.min() >= 0
        assert result.weights.sum() == pytest.approx(1)
        assert result.objective == pytest.approx(literal_objective(pairs, result.weights, beta, delta))
    assert fast.lower_bound <= grid.objective * (1 + 1e-9)
    assert fast.objective <= 1.001 * fast.lower_bound
    assert grid.objective <= 1.1 * fast.lower_bound


@pytest.mark.parametrize("seed", range(20))
def test_the_bound_is_below_the_cone_solver_where_it_is_tightest(seed):
    pairs = skewed(seed, most=80)
    beta, delta = (0, 0.5, 0.9)[seed % 3], (1, 0.3, 0.05, 1e-3, 1e-9)[seed % 5]
    fast = edge_weights(pairs, beta, delta, 1e-4)
    program = Program(*pairs.T, beta, delta)
    load = np.bincount(program.ends.ravel(), np.repeat(fast.weights, 2)).max()
    exact = program.objective(Grid(program, 0.1).search(load * np.array([1 + 1e-7, 1.001, 1.01])))
    assert fast.lower_bound <= exact * (1 + 1e-9)
    assert exact <= fast.objective * (1 + 1e-5)


def test_random_graphs_are_certified_in_few_sweeps_and_never_lose_to_a_baseline():
    for seed in range(150):
        settings = (skewed(seed), (0, 0.5, 0.9)[seed % 3], (1, 0.3, 0.05, 1e-3, 1e-9)[seed % 5])
        result = edge_weights(*settings, max_sweeps=300)
        assert result.converged
        assert result.objective <= edge_weights(*settings, method="equal").objective
        assert result.lower_bound <= edge_weights(*settings, method="matching").objective * (1 + 1e-9)


@pytest.mark.parametrize("n", [2, 3, 4, 9, 40])
def test_a_complete_graph_gets_equal_weights(n):
    result = edge_weights(nx.complete_graph(n))
    np.testing.assert_allclose(result.weights, 2 / (n * (n - 1)))
    assert result.effective_size == pytest.approx(n * (n - 1) / 2)


@pytest.mark.parametrize("m", [100, 1000, 20_000])
def test_example_2_of_the_paper(m):
    half = m // 2
    pairs = [(f"a{i}", f"b{i}") for i in range(half)] + [("hub", f"c{i}") for i in range(half)]
    expected = np.repeat([2 / (m + 2), 4 / (m * (m + 2))], half)
    np.testing.assert_allclose(edge_weights(pairs).weights, expected, rtol=0.01)


@pytest.mark.parametrize("seed", range(60))
def test_the_matching_is_a_maximum_fractional_one(seed):
    lattice = np.array(nx.convert_node_labels_to_integers(nx.grid_2d_graph(12, 12)).edges)
    pairs = skewed(seed, most=300) if seed % 2 else np.random.default_rng(seed).permutation(lattice)[:180]
    incidence = np.array([(pairs == v).any(axis=1) for v in np.unique(pairs)], float)
    size = -linprog(-np.ones(len(pairs)), incidence, np.ones(len(incidence))).fun
    assert (incidence @ edge_weights(pairs, method="matching").weights).max() == pytest.approx(1 / size)


@pytest.mark.parametrize("method", METHODS)
def test_repeated_and_reversed_pairs_are_separate_examples_in_input_order(method):
    weights = edge_weights([("a", "b"), ("c", "d"), ("b", "a"), ("a", "b")], 0.5, 1, 0.05, method).weights
    np.testing.assert_allclose(weights[[2, 3]], weights[0], rtol=1e-4)
    assert weights[1] == weights[0] if method == "equal" else weights[1] > 2 * weights[0]


def test_every_form_of_the_same_pairs_gives_the_same_bits():
    pairs = skewed(3)
    expected = edge_weights(pairs).weights
    for form in (
        pairs.tolist(),
        iter(pairs),
        pairs.astype(float),
        pairs.astype(str),
        pairs.astype(np.uint64) + 2**63,
        -pairs * 10**15,
        pd.DataFrame(pairs),
        pd.DataFrame({"source": pairs[:, 0], "target": pairs[:, 1].astype(str)}),
        [((a, 0), (b, 0)) for a, b in pairs],
    ):
        assert (edge_weights(form).weights == expected).all()
    assert (solve_weights(*(500 - pairs).astype(np.int32).T).weights == expected).all()
    assert len(edge_weights(nx.MultiDiGraph(pairs.tolist()))) == len(pairs)


def test_the_weights_suit_scikit_learn():
    pairs = skewed(3)
    result = edge_weights(pairs)
    assert result.sample_weight.mean() == pytest.approx(1)
    assert (np.asarray(result) == result.weights).all()
    labels = pairs[:, 0] > pairs[:, 1]
    assert LogisticRegression().fit(pairs, labels, result.sample_weight).score(pairs, labels) > 0.9


def test_stopping_short_gives_the_true_gap():
    pairs = skewed(3)
    with pytest.warns(RuntimeWarning, match="stopped short of epsilon 0.01 at its limit") as caught:
        short = edge_weights(pairs, max_sweeps=1)
    assert not short.converged
    assert f"{short.gap:.3g}" in str(caught[0].message)
    assert short.objective == pytest.approx(literal_objective(pairs, short.weights))
    assert short.lower_bound <= edge_weights(pairs).objective


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("beta", [-0.1, 1, math.nan, "0.5", True, 10**400]),
        ("delta", [0, 1.1, math.nan, None]),
        ("epsilon", [0, -1, 2, math.inf, math.nan]),
        ("method", ["best"]),
        ("max_sweeps", [0, 1.5]),
    ],
)
def test_a_parameter_out_of_range_is_refused_by_name(name, values):
    for value in values:
        with pytest.raises(ValueError, match=f"^{name} must be"):
            edge_weights([(0, 1)], **{name: value})


@pytest.mark.parametrize(
    ("edges", "cause"),
    [
        ([], "no pairs"),
        (7, "sequence of pairs"),
        ([(0, 1), "ab"], r"edges\[1\] must be a pair"),
        (np.zeros((2, 3), int), r"edges\[0\] must be a pair"),
        ([(0, 1), (2, math.nan)], r"edges\[1\]: vertex must be"),
        ([(None, 1)], r"edges\[0\]: vertex must be"),
    ],
)
def test_bad_pairs_are_named(edges, cause):
    with pytest.raises(ValueError, match=cause):
        edge_weights(edges)


def test_the_grid_refuses_a_large_graph():
    with pytest.raises(ValueError, match="grid is for small graphs"):
        edge_weights(nx.path_graph(5000), method="grid")


def test_the_engine_can_weigh_a_batch_without_the_heavy_libraries():
    script = (
        "import sys, numpy; from sapflow.models.weights import solve_weights;"
        "solve_weights(numpy.array([0, 0, 3]), numpy.array([1, 2, 4]));"
        "assert not {'sklearn', 'pandas', 'clarabel'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False, timeout=120).returncode == 0
