import math

import numpy as np
import pytest

from sapflow import TreeMRF
from tests.engine.forests.mrf_twins import enumerated_marginals, least_height, propagated_marginal


def random_tree(rng, n, reach=None):
    """Each vertex joins one of the `reach` before it; names and directions are then shuffled."""
    reach = reach or rng.integers(1, n + 1)
    edges = np.array([(v, rng.integers(max(0, v - reach), v)) for v in range(1, n)], int).reshape(-1, 2)
    return rng.permuted(rng.permutation(n)[edges], axis=1)


def path(n):
    return np.column_stack([np.arange(n - 1), np.arange(1, n)])


def star(n):
    return np.column_stack([np.zeros(n - 1, int), np.arange(1, n)])


def everywhere(edges, potential):
    return TreeMRF(edges, np.broadcast_to(potential, (len(edges), *np.shape(potential))))


POTENTIALS = {
    "mild": lambda rng, shape: rng.random(shape) + 0.01,
    "extreme": lambda rng, shape: (
        10.0 ** rng.choice([-300, -150, 0, 150, 300], shape) * (1 + rng.random(shape))
    ),
    "zeros": lambda rng, shape: rng.random(shape) * (rng.random(shape) < 0.65),
}


@pytest.mark.parametrize("kind", POTENTIALS)
def test_marginals_and_refusals_match_enumeration(kind):
    rng, refusals = np.random.default_rng(0), 0
    for _ in range(60):
        k = rng.integers(1, 5)
        n = rng.integers(1, 11 if k < 3 else 7)
        edges, potentials, evidence = random_tree(rng, n), POTENTIALS[kind](rng, (n - 1, k, k)), {}
        if enumerated_marginals(edges, potentials, {}) is None:
            with pytest.raises(ValueError, match=r"rules? out every"):
                TreeMRF(edges, potentials)
            continue
        field = TreeMRF(edges, potentials)
        for v, state in zip(rng.integers(0, n, 12), rng.integers(-1, k, 12), strict=True):
            if state < 0:
                field.delete(v)
                evidence.pop(v, None)
            elif enumerated_marginals(edges, potentials, evidence | {v: state}) is None:
                refusals += 1
                with pytest.raises(ValueError, match=f"state {state} at vertex {v} is impossible"):
                    field.update(v, state)
            else:
                field.update(v, state)
                evidence[v] = state
            expected = enumerated_marginals(edges, potentials, evidence)
            np.testing.assert_allclose([field.predict(u) for u in range(n)], expected, rtol=1e-9, atol=1e-300)
    assert (refusals > 0) == (kind == "zeros")


@pytest.mark.parametrize("reach", [1, 2, 5, 400])
def test_deep_decompositions_match_belief_propagation(reach):
    rng = np.random.default_rng(reach)
    edges, potentials = random_tree(rng, 400, reach), np.exp(rng.normal(0, 4, (399, 3, 3)))
    field, evidence = TreeMRF(edges, potentials), {}
    for u, v, state in rng.integers(0, (400, 400, 3), (15, 3)).tolist():
        field.update(u, state)
        evidence[u] = state
        np.testing.assert_allclose(field.predict(v), propagated_marginal(edges, potentials, evidence, v))


def test_the_height_is_the_least_possible():
    rng = np.random.default_rng(1)
    for n in rng.integers(2, 16, 60):
        edges = random_tree(rng, n)
        assert everywhere(edges, [[1.0]]).height == least_height(edges)


@pytest.mark.parametrize("n", [3, 4, 1025, 1026, 100_000])
def test_heights_of_stars_and_paths(n):
    assert everywhere(star(n), [[1.0]]).height == 1
    assert everywhere(path(n), [[1.0]]).height == math.ceil(math.log2(n - 1))


@pytest.mark.parametrize("scale", [1e-200, 1.0, 1e200])
def test_a_long_path_neither_underflows_nor_overflows(scale):
    n = 100_001
    field = everywhere(path(n), scale * np.array([[1, 1e-100], [1e-100, 1]]))
    field.update(0, 0)
    field.update(n - 1, 1)
    # Exactly one edge disagrees, and each is as likely as any other to be that one.
    for v in (1, n // 4, n // 2):
        assert field.predict(v)[1] == pytest.approx(v / (n - 1), rel=1e-9)


def test_evidence_far_below_the_range_of_floats_is_still_possible():
    field = everywhere(path(5000), [[1, 0], [0, 1e-300]])
    assert field.predict(2500).tolist() == [1, 0]
    field.update(0, 1)
    assert field.predict(4999).tolist() == [0, 1]


def test_one_leaf_decides_a_balanced_hub():
    n = 20_002
    field = everywhere(star(n), [[3.0, 1.0], [1.0, 3.0]])
    for v in range(1, n):
        field.update(v, v % 2)
    np.testing.assert_allclose(field.predict(0), [0.25, 0.75], rtol=1e-12)


def test_history_leaves_no_trace():
    rng = np.random.default_rng(2)
    edges = np.vstack([star(30), path(30) + 29])
    potentials = np.exp(rng.normal(0, 30, (len(edges), 3, 3)))
    used, fresh = TreeMRF(edges, potentials), TreeMRF(edges, potentials)
    for v, state in rng.integers(0, (59, 3), (50_000, 2)).tolist():
        used.update(v, state)
    for v in range(59):
        used.delete(v)
    assert all((used.predict(v) == fresh.predict(v)).all() for v in range(59))


@pytest.mark.parametrize(
    ("edges", "potentials", "cause"),
    [
        ([[0, 1], [1, 0]], np.ones((2, 2, 2)), "must form a tree"),
        ([[0, 0]], np.ones((1, 2, 2)), "must form a tree"),
        ([[0, 2]], np.ones((1, 2, 2)), r"edges\[0\] names 2"),
        ([[0, 0.5]], np.ones((1, 2, 2)), r"edges\[0\] names 0.5"),
        ([0, 1], np.ones((1, 2, 2)), r"shape \(n-1, 2\)"),
        ([["a", "b"]], np.ones((1, 2, 2)), "array of real numbers"),
        ([[0, 1]], np.ones((1, 2, 3)), r"shape \(1, K, K\)"),
        ([[0, 1]], np.ones((2, 2, 2)), r"shape \(1, K, K\)"),
        ([[0, 1]], [[[1, -1], [1, 1]]], r"potentials\[0, 0, 1\]"),
        ([[0, 1]], [[[1, 1], [np.nan, 1]]], r"potentials\[0, 1, 0\]"),
        ([[0, 1]], np.zeros((1, 2, 2)), r"potentials\[0\] is all zeros"),
        (path(3), [[[1, 0], [0, 0]], [[0, 0], [0, 1]]], "rule out every assignment"),
    ],
)
def test_a_bad_model_is_named(edges, potentials, cause):
    with pytest.raises(ValueError, match=cause):
        TreeMRF(edges, potentials)


@pytest.mark.parametrize("bad", [-1, 3, 1.5, "0", None])
def test_a_bad_vertex_or_state_is_named(bad):
    field = everywhere(path(3), np.ones((2, 2)))
    for call in (field.predict, field.delete, lambda v: field.update(v, 0)):
        with pytest.raises(ValueError, match="vertex must be an integer from 0 to 2"):
            call(bad)
    with pytest.raises(ValueError, match="state must be an integer from 0 to 1"):
        field.update(0, bad)
