"""Small random graphs, and ways to run a model on them."""

import networkx as nx
import numpy as np

from sapflow.events.options import Options
from sapflow_protocols.evaluation.dataset import Topology
from sapflow_protocols.evaluation.predictor import Context

WEIGHTS = {
    "equal": lambda rng, m: np.ones(m),
    "decimal": lambda rng, m: rng.choice([0.1, 0.2, 0.3], m),
    "real": lambda rng, m: rng.uniform(0.05, 3, m),
    "extreme": lambda rng, m: 10 ** rng.uniform(-12, 12, m),
}


def network_of(n, pairs, weights=None):
    pairs = np.array(pairs, np.int64).reshape(-1, 2)
    weights = np.ones(len(pairs)) if weights is None else np.asarray(weights, float)
    return Topology([f"v{i}" for i in range(n)], pairs[:, 0].copy(), pairs[:, 1].copy(), weights)


def path(n, weights=None):
    return network_of(n, [(v, v + 1) for v in range(n - 1)], weights)


def random_network(rng, n, weights="real", extra=0, apart=0.0):
    """A random tree, less a share `apart` of its links, plus up to `extra` more."""
    reach = rng.choice([1, 2, 4, n])
    pairs = {(rng.integers(max(0, v - reach), v), v) for v in range(1, n) if rng.random() >= apart}
    pairs |= {tuple(sorted(rng.choice(n, 2, replace=False))) for _ in range(extra)}
    pairs = rng.permutation(n)[np.array(sorted(pairs), int).reshape(-1, 2)]
    return network_of(n, pairs, WEIGHTS[weights](rng, len(pairs)))


def clustered_labels(rng, network, classes, cut=0.15):
    """A class for each piece that is left when a share of the links is cut."""
    pieces = network.keeping(rng.random(len(network.weights)) >= cut).components
    return rng.integers(0, classes, network.size)[pieces]


def context_of(network, classes=2, tree_kind="engine", signed=False, **options):
    names = [-1, 1] if signed else list(range(classes))
    return Context(network, names, signed, Options.of(**{"trees": 3} | options), tree_kind)


def as_networkx(network):
    graph = nx.empty_graph(network.size)
    graph.add_weighted_edges_from(zip(network.sources, network.targets, network.weights, strict=True))
    return graph


class LastLabel:
    """A user's predictor that answers with the latest label."""

    def __init__(self):
        self.last = None

    def predict(self, target):
        return None if self.last is None else {self.last: 3}

    def update(self, target, label):
        self.last = label
