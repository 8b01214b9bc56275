import numpy as np
import pytest
from scipy import sparse

from sapflow.offline.nearest import nearest_neighbour_graph


def literal_graph(points, k):
    squares = ((points[:, None] - points[None]) ** 2).sum(axis=2)
    np.fill_diagonal(squares, np.inf)
    near = np.argsort(squares, axis=1)[:, :k]
    spread = [squares[i, row].mean() for i, row in enumerate(near)]
    weights = np.zeros(squares.shape)
    for i, row in enumerate(near):
        for j in row:
            weights[i, j] = weights[j, i] = np.exp(-squares[i, j] / ((spread[i] + spread[j]) / 2))
    return weights


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, np.ndarray.tolist])
@pytest.mark.parametrize(("dimensions", "k"), [(1, 1), (3, 4), (40, 7)])
def test_matches_the_definition(form, dimensions, k):
    points = np.random.default_rng(k).normal(size=(60, dimensions))
    graph = nearest_neighbour_graph(form(points), k)
    assert (graph.sources < graph.targets).all()
    np.testing.assert_allclose(graph.adjacency().toarray(), literal_graph(points, k), rtol=1e-9)


@pytest.mark.parametrize(("scale", "shift"), [(1e300, 0), (1e-300, 0), (1, 1e9)])
def test_units_and_origin_do_not_matter(scale, shift):
    points = np.random.default_rng(0).normal(size=(50, 30))
    moved = nearest_neighbour_graph(points * scale + shift, 3).adjacency().toarray()
    np.testing.assert_allclose(moved, literal_graph(points, 3), rtol=1e-5)


def test_equal_points_are_joined_with_weight_one_and_never_to_themselves():
    points = np.repeat(np.random.default_rng(0).normal(size=(4, 30)), 6, axis=0)
    graph = nearest_neighbour_graph(points, 3)
    assert (graph.weights == 1).all()
    assert (graph.sources < graph.targets).all()
    assert (graph.sources // 6 == graph.targets // 6).all()
    assert (graph.adjacency().sum(axis=1) >= 3).all()


def test_a_link_between_far_groups_keeps_a_weight_that_the_engine_takes():
    points = np.vstack([np.zeros((40, 1)), np.ones((40, 1))])
    assert nearest_neighbour_graph(points, 40).weights.min() == 1e-12


def test_few_points_give_the_complete_graph():
    assert len(nearest_neighbour_graph(np.eye(4), 10).weights) == 6
    assert nearest_neighbour_graph([[1.0, 2.0]]).adjacency().shape == (1, 1)


@pytest.mark.parametrize(
    ("points", "k", "cause"),
    [
        ([[0, 1], [2, np.nan]], 1, "row 1, column 1"),
        ([["a"], ["b"]], 1, "table of numbers"),
        ([1, 2, 3], 1, "a row for each point"),
        (np.zeros((0, 2)), 1, "a row for each point"),
        ([[0], [1]], 0, "from 1 up"),
    ],
)
def test_bad_input_is_named(points, k, cause):
    with pytest.raises(ValueError, match=cause):
        nearest_neighbour_graph(points, k)
