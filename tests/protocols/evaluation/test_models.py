import itertools

import networkx as nx
import numpy as np
import pytest

from sapflow import Engine
from sapflow_protocols.evaluation.forests import rooted
from sapflow_protocols.evaluation.models import labprop
from sapflow_protocols.evaluation.models.catalogue import make_model
from sapflow_protocols.evaluation.models.line import line_of
from sapflow_protocols.evaluation.predictor import normalised
from tests.protocols.evaluation import cases
from tests.protocols.evaluation.cases import WEIGHTS, clustered_labels, context_of, random_network


def literal_wta(tree, order, known, v, classes):
    """The vote of the nearest labels on the line, whose weights are the lightest on each tree path."""
    line = nx.empty_graph(order)
    for a, b in itertools.pairwise(order):
        if nx.has_path(tree, a, b):
            steps = itertools.pairwise(nx.shortest_path(tree, a, b))
            line.add_edge(a, b, length=1 / min(tree.edges[step]["weight"] for step in steps))
    for u in known:
        line.remove_edges_from(
            [
                (u, w)
                for w in line[u]
                if abs(order.index(w) - order.index(v)) > abs(order.index(u) - order.index(v))
            ]
        )
    reach = {u: d for u, d in nx.shortest_path_length(line, v, weight="length").items() if u in known}
    nearest = [known[u] for u in reach if reach[u] <= min(reach.values()) * (1 + 1e-10)]
    return np.bincount(nearest or list(known.values()), minlength=classes)


@pytest.mark.parametrize("weights", WEIGHTS)
def test_wta_matches_its_definition(weights):
    rng = np.random.default_rng(0)
    for n in rng.integers(2, 20, 12):
        context = context_of(random_network(rng, n, weights, apart=0.1), 3, "heaviest", trees=1)
        forest = next(context.forests())
        tree, order = cases.as_networkx(forest), line_of(rooted(forest)).order.tolist()
        targets, labels = rng.permutation(n), rng.integers(0, 3, n)
        votes = [
            literal_wta(tree, order, dict(zip(targets[:i], labels, strict=False)), v, 3)
            for i, v in enumerate(targets)
        ]
        found = make_model("wta", context).online(targets, labels).probabilities
        np.testing.assert_allclose(found, normalised(np.array(votes)))


@pytest.mark.parametrize("weights", WEIGHTS)
def test_shazoo_equals_wta_on_a_path(weights):
    rng = np.random.default_rng(1)
    for n in rng.integers(2, 60, 10):
        context = context_of(cases.path(n, WEIGHTS[weights](rng, n - 1)), trees=1)
        run = rng.permutation(n), rng.integers(0, 2, n)
        wta, shazoo = (make_model(model, context).online(*run) for model in ("wta", "shazoo"))
        clear = wta.probabilities.max(axis=1) != 0.5
        np.testing.assert_array_equal(wta.guesses[clear], shazoo.guesses[clear])


@pytest.mark.parametrize("model", ["shazoo", "dprop"])
@pytest.mark.parametrize("weights", WEIGHTS)
def test_batch_answers_equal_the_online_engines(model, weights):
    rng = np.random.default_rng(2)
    for seed in range(25):
        n, classes = rng.integers(3, 80), rng.integers(2, 5)
        network = random_network(rng, n, weights, extra=rng.choice([0, n]), apart=0.05)
        order, labels, size = rng.permutation(n), rng.integers(0, classes, n), rng.integers(1, n // 2 + 1)
        engine = Engine(model, trees=1 + seed % 3, seed=seed)
        for a, b, weight in network.links():
            engine.link(a, b, weight)
        for v, label in zip(order[:size], labels, strict=False):
            engine.update(network.names[v], label)
        expected = [engine.predict(network.names[v]) for v in order[size:]]
        context = context_of(network, classes, trees=1 + seed % 3, seed=seed)
        found = make_model(model, context).batch(order[:size], labels[:size], order[size:])
        probabilities = [[answer.probabilities.get(c, 0) for c in range(classes)] for answer in expected]
        np.testing.assert_allclose(found.probabilities, probabilities, atol=1e-9)
        assert found.guesses.tolist() == [answer.label for answer in expected]


def test_labprop_is_the_harmonic_solution_in_every_round():
    rng = np.random.default_rng(4)
    network = random_network(rng, 30, extra=30)
    targets, labels = rng.permutation(30)[:25], rng.integers(0, 3, 25)
    weights = network.adjacency.toarray()
    laplacian = np.diag(weights.sum(axis=1)) - weights
    found = labprop.exact_online(network, targets, labels, 3, 0)
    for i in range(1, 25):
        free = np.setdiff1d(np.arange(30), targets[:i])
        field = np.linalg.solve(
            laplacian[np.ix_(free, free)], weights[free][:, targets[:i]] @ np.eye(3)[labels[:i]]
        )
        np.testing.assert_allclose(found[i], field[np.searchsorted(free, targets[i])], atol=1e-12)


def test_exact_labprop_keeps_light_links_beside_heavy_ones():
    network = cases.path(4, [1e-12, 1e12, 3e-12])
    scores = labprop.exact_online(network, np.array([0, 3, 1]), np.array([0, 1, 1]), 2, 0)
    np.testing.assert_allclose(scores[2], [0.25, 0.75], rtol=1e-12)


@pytest.mark.parametrize("delay", [0, 30])
def test_approximate_labprop_stays_near_the_exact_one_and_reads_no_later_label(delay):
    rng = np.random.default_rng(5)
    network = random_network(rng, 1200, extra=300, apart=0.02)
    targets = rng.permutation(1200)
    labels = clustered_labels(rng, network, 3, cut=0.5)[targets]
    exact, near = (
        f(network, targets, labels, 3, delay) for f in (labprop.exact_online, labprop.approximate_online)
    )
    assert np.abs(exact - normalised(near)).mean() < 0.01
    labels[700:] = 0
    again = labprop.approximate_online(network, targets, labels, 3, delay)
    np.testing.assert_array_equal(again[: 701 + delay], near[: 701 + delay])


def test_exact_labprop_refuses_a_graph_that_memory_cannot_hold():
    with pytest.raises(ValueError, match="needs 36,000"):
        labprop._check_memory(2_000_000)


def test_troll_trust_follows_the_published_rule():
    rng = np.random.default_rng(6)
    pairs = rng.permutation(list(itertools.permutations(range(25), 2)))[:400]
    signs = (rng.random(400) < rng.uniform(0.3, 1, 25)[pairs[:, 0]]).astype(int)
    context = context_of(cases.network_of(25, []), signed=True)
    found = make_model("troll-trust", context).batch(pairs[:100], signs[:100], pairs[100:])
    for pair, guess in zip(pairs[100:], found.guesses, strict=True):
        seen = [signs[:100][pairs[:100, end] == pair[end]] for end in (0, 1)]
        margin = sum(s.mean() if len(s) else 0.5 for s in seen) - 0.5 - signs[:100].mean()
        assert guess == (margin > 0) or abs(margin) < 1e-9
