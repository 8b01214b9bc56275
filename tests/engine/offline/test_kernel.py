import networkx as nx
import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_digits, make_blobs, make_moons
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils.estimator_checks import check_estimator

from benchmarks.kernel import few_labels, svm_error
from sapflow import DataDependentKernel


def regulariser(kernel):
    """Q, dense."""
    links = kernel.graph_.toarray()
    degrees = links.sum(axis=1)
    first = np.diag(degrees * (1 + kernel.ridge / len(links))) - links
    return first if kernel.power == 1 else first @ (first / degrees[:, None])


def mean_error(kernel, points, classes, each):
    rng = np.random.default_rng(0)
    return np.mean([svm_error(kernel, points, classes, few_labels(classes, each, rng)) for _ in range(10)])


def test_scikit_learn_conventions():
    check_estimator(DataDependentKernel(), on_skip=None)


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("settings", [{"gamma": 0.7, "eta": 3.0, "scale": 1.0}, {"eta": 0}, {}])
def test_with_every_point_a_landmark_it_is_the_cubic_closed_form(settings, power):
    """Sindhwani, Niyogi and Belkin (ICML 2005): K - k_xᵀ (I + η Q K)⁻¹ η Q k_x'."""
    points, new = np.split(np.random.default_rng(power).normal(size=(80, 4)), [60])
    kernel = DataDependentKernel(60, power=power, **settings).fit(points)
    both = np.vstack([points, new])
    base, weighed = rbf_kernel(both, gamma=kernel.gamma_), kernel.eta_ * regulariser(kernel)
    removed = base[:, :60] @ np.linalg.solve(np.eye(60) + weighed @ base[:60, :60], weighed @ base[:60])
    expected = kernel.scale_ * (base - removed)
    features, close = kernel.transform(both), {"atol": 1e-6 * expected[:60].max(), "rtol": 1e-6}
    np.testing.assert_allclose(kernel.kernel(both), expected, **close)
    np.testing.assert_allclose(features[:60] @ features.T, expected[:60], **close)


@pytest.mark.parametrize("seed", range(6))
def test_with_few_landmarks_it_is_the_papers_formula_and_positive_semi_definite(seed):
    points = np.random.default_rng(seed).normal(size=(150, 3))
    kernel = DataDependentKernel(20, eta=50.0, scale=1.0, power=1 + seed % 2, random_state=seed).fit(points)
    marks, base = kernel.landmark_indices_, rbf_kernel(points, gamma=kernel.gamma_)
    middle = (np.linalg.inv(regulariser(kernel)) + 50 * base)[np.ix_(marks, marks)]
    expected = base - 50 * base[:, marks] @ np.linalg.solve(middle, base[marks])
    np.testing.assert_allclose(kernel.kernel(points), expected, atol=1e-7)
    features = kernel.transform(points)
    nystroem = expected[:, marks] @ np.linalg.solve(expected[np.ix_(marks, marks)], expected[marks])
    np.testing.assert_allclose(features @ features.T, nystroem, atol=1e-6)
    spectrum = np.linalg.eigvalsh(DataDependentKernel(20, random_state=seed).fit(points).kernel(points))
    assert spectrum[0] >= -1e-9 * spectrum[-1]


def test_two_moons_are_separated_from_one_label_a_class_new_points_too():
    points, classes = make_moons(22_000, noise=0.1, random_state=7)
    features = DataDependentKernel(200, random_state=0).fit(points[:20_000]).transform(points)
    assert mean_error("linear", features, classes, 1) <= 5
    assert mean_error("linear", features[20_000:], classes[20_000:], 1) <= 5
    assert mean_error("rbf", points, classes, 1) >= 20


def test_digits_have_a_quarter_fewer_mistakes_than_with_rbf():
    points, classes = load_digits(return_X_y=True)
    features = DataDependentKernel(random_state=0).fit_transform(points)
    assert mean_error("linear", features, classes, 3) <= 0.75 * mean_error("rbf", points, classes, 3)
    strays = np.random.default_rng(0).normal(0, 200, (8, 64))
    features = DataDependentKernel(random_state=0).fit(np.vstack([points, strays])).transform(points)
    assert mean_error("linear", features, classes, 3) <= 0.75 * mean_error("rbf", points, classes, 3)


@pytest.mark.parametrize(("factor", "offset"), [(1e-90, 0), (1e90, 0), (1, 1e9)])
def test_the_defaults_do_not_depend_on_units(factor, offset):
    points, classes = make_moons(600, noise=0.05, random_state=0)
    features = DataDependentKernel(random_state=0).fit_transform(points * factor + offset)
    assert mean_error("linear", features, classes, 1) <= 1


@pytest.mark.parametrize("copies", [2, 30])
def test_duplicates_outliers_and_a_disconnected_graph_work(copies):
    points, classes = make_blobs(90, centers=[[0, 0], [30, 0], [0, 30]], random_state=0)
    points, classes = np.repeat(points, copies, axis=0), np.repeat(classes, copies)
    kernel = DataDependentKernel(120, random_state=0).fit(np.vstack([points, [[1e4, 1e4]]]))
    assert len(set(kernel.landmark_indices_)) == 120
    assert mean_error("linear", kernel.transform(points), classes, 1) == 0


@pytest.mark.parametrize("points", [np.ones((30, 2)), np.ones((1, 3)), np.eye(2), sparse.eye_array(40)])
def test_degenerate_points_give_finite_features(points):
    assert np.isfinite(DataDependentKernel().fit_transform(points)).all()


def test_points_that_a_graph_leaves_out_do_not_disturb_the_rest():
    points, classes = make_moons(300, noise=0.05, random_state=0)
    attached = sparse.diags_array((np.arange(300) >= 30).astype(float))
    graph = attached @ DataDependentKernel().fit(points).graph_ @ attached
    features = DataDependentKernel(300).fit_transform(points, graph=graph)
    assert mean_error("linear", features[30:], classes[30:], 1) <= 1


def test_a_users_graph_decides_the_clusters():
    points = np.random.default_rng(0).normal(size=(120, 8))
    classes = np.arange(120) // 60
    graph = nx.disjoint_union(*(nx.random_regular_graph(4, 60, seed=seed) for seed in (0, 1)))
    features = DataDependentKernel().fit_transform(points, graph=graph)
    assert mean_error("linear", features, classes, 1) == 0
    one_way = sparse.triu(nx.to_scipy_sparse_array(graph))
    for form in (one_way, one_way.toarray(), nx.Graph(list(graph.edges)[::-1])):
        assert (DataDependentKernel().fit_transform(points, graph=form) == features).all()
    nx.set_edge_attributes(graph, dict.fromkeys(graph.edges(0), 1e-310), "weight")
    for awkward in (graph, nx.empty_graph(120)):
        assert np.isfinite(DataDependentKernel().fit_transform(points, graph=awkward)).all()


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("landmarks", [11, 0, 2.5, True]),
        ("neighbours", [0, None]),
        ("gamma", [0, np.nan]),
        ("eta", [-1, np.inf]),
        ("power", [3, 1.5]),
        ("ridge", [0]),
        ("scale", [0, "big"]),
    ],
)
def test_a_parameter_out_of_range_is_refused_by_name(name, values):
    for value in values:
        with pytest.raises(ValueError, match=f"^{name} must be"):
            DataDependentKernel(**{name: value}).fit(np.eye(10))


def test_bad_points_and_graphs_are_named():
    for points, cause in (([[0.0], [np.nan]], "X contains NaN"), ([[0.0], [1e200]], "X must be within")):
        with pytest.raises(ValueError, match=cause):
            DataDependentKernel().fit(points)
    for graph in (np.ones((2, 2)), -np.ones((3, 3)), np.full((3, 3), np.nan), "abc", nx.Graph()):
        with pytest.raises(ValueError, match=r"^graph must"):
            DataDependentKernel().fit(np.eye(3), graph=graph)


def test_a_refused_fit_leaves_the_last_one_standing():
    points = np.random.default_rng(0).normal(size=(30, 2))
    kernel = DataDependentKernel(20)
    features = kernel.fit_transform(points)
    with pytest.raises(ValueError, match="landmarks"):
        kernel.fit(np.eye(5))
    assert (kernel.transform(points) == features).all()
