from fractions import Fraction

import networkx as nx
import numpy as np
import pytest
from scipy import sparse

from sapflow.offline.laplacian import BLOCK, LaplacianSolver, NotConvergedError


def weighted(graph, rng, decades=1.0):
    upper = sparse.triu(nx.to_scipy_sparse_array(graph, dtype=float), format="csr")
    upper.data = 10 ** rng.uniform(-decades, decades, upper.nnz)
    return upper + upper.T


def dense_laplacian(adjacency):
    return np.diag(adjacency.sum(axis=1)) - adjacency.toarray()


def exact_solution(adjacency, b):
    """Gaussian elimination in fractions, with vertex 0 grounded."""
    weights = np.vectorize(Fraction)(adjacency.toarray())
    rows = np.column_stack([np.diag(weights.sum(axis=1)) - weights, np.vectorize(Fraction)(b)])[1:, 1:]
    for i in range(len(rows)):
        pivot_row = rows[i] / rows[i, i]
        rows -= np.outer(rows[:, i], pivot_row)
        rows[i] = pivot_row
    return np.r_[0.0, rows[:, -1].astype(float)]


@pytest.mark.parametrize("seed", range(25))
def test_solves_agree_with_the_dense_pseudo_inverse(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(1, 50))
    adjacency = weighted(nx.gnm_random_graph(n, int(rng.integers(0, 4 * n)), seed=seed), rng)
    b = rng.normal(size=(n, BLOCK + 3))
    ridge = rng.random(n) * (rng.random(n) < 0.1) if seed % 2 else np.zeros(n)
    free = rng.random(n) >= 0.1 * (seed % 3)
    expected = np.zeros_like(b)
    matrix = (dense_laplacian(adjacency) + np.diag(ridge))[free][:, free]
    expected[free] = np.linalg.pinv(matrix, rcond=1e-11) @ b[free]
    solver = LaplacianSolver(adjacency, ridge, np.flatnonzero(~free))
    np.testing.assert_allclose(solver.solve(b), expected, atol=1e-7)
    np.testing.assert_allclose(solver.solve(sparse.csr_array(b)), expected, atol=1e-7)
    np.testing.assert_allclose(solver.solve(b[:, 0]), expected[:, 0], atol=1e-7)


@pytest.mark.parametrize("seed", range(10))
def test_weights_may_span_twenty_four_decades(seed):
    rng = np.random.default_rng(seed)
    adjacency = weighted(nx.connected_watts_strogatz_graph(14, 4, 0.3, seed=seed), rng, decades=12)
    b = np.eye(14)[7]
    expected = exact_solution(adjacency, b)
    found = LaplacianSolver(adjacency, grounded=[0]).solve(b)
    np.testing.assert_allclose(found, expected, atol=1e-7 * expected.max())


@pytest.mark.parametrize(
    ("graph", "most"),
    [
        (nx.grid_2d_graph(70, 70), 60),
        (nx.barabasi_albert_graph(5000, 4, seed=0), 40),
        (nx.complete_graph(150), 30),
        (nx.path_graph(5000), 2),
        (nx.star_graph(5000), 2),
    ],
)
def test_few_iterations_on_any_shape_and_the_same_bits_each_time(graph, most):
    rng = np.random.default_rng(0)
    adjacency = weighted(graph, rng)
    b = rng.normal(size=len(graph))
    solver = LaplacianSolver(adjacency)
    x = solver.solve(b)
    assert solver.iterations <= most
    np.testing.assert_allclose(adjacency.sum(axis=1) * x - adjacency @ x, b - b.mean(), atol=1e-6)
    assert (LaplacianSolver(adjacency).solve(b) == x).all()


def test_nothing_to_solve():
    path = nx.to_scipy_sparse_array(nx.path_graph(3))
    assert not LaplacianSolver(path).solve(np.zeros(3)).any()
    assert not LaplacianSolver(path, grounded=[True] * 3).solve(np.ones(3)).any()
    assert LaplacianSolver(sparse.csr_array((0, 0))).solve(np.zeros((0, 2))).shape == (0, 2)


def test_running_out_of_iterations_is_an_error():
    solver = LaplacianSolver(nx.to_scipy_sparse_array(nx.grid_2d_graph(20, 20)))
    with pytest.raises(NotConvergedError, match="after 2 iterations its relative error is about"):
        solver.solve(np.eye(400)[0], max_iterations=2)


@pytest.mark.parametrize(
    ("adjacency", "ridge", "b", "cause"),
    [
        ([[0, 1], [0, 0]], 0, [1, 1], "symmetric"),
        ([[0, -1], [-1, 0]], 0, [1, 1], "not negative"),
        ([[0, 1]], 0, [1], "square"),
        ([[0, 1], [1, 0]], -1, [1, 1], "ridge"),
        ([[0, 1], [1, 0]], 0, [1, np.nan], "finite"),
        ([[0, 1], [1, 0]], 0, [1], "2 rows"),
    ],
)
def test_bad_input_is_named(adjacency, ridge, b, cause):
    with pytest.raises(ValueError, match=cause):
        LaplacianSolver(np.array(adjacency), ridge).solve(b)
