"""Plain versions of what TreeMRF computes."""

import functools
import itertools

import networkx as nx
import numpy as np
from scipy.special import logsumexp


def enumerated_marginals(edges, potentials, evidence):
    """Every vertex's marginals by summing over all assignments; None if none is possible."""
    n, k = len(edges) + 1, potentials.shape[1]
    choices = [[evidence[v]] if v in evidence else range(k) for v in range(n)]
    states = np.array(list(itertools.product(*choices)))
    with np.errstate(divide="ignore"):
        logs = np.log(potentials[np.arange(n - 1), states[:, edges[:, 0]], states[:, edges[:, 1]]]).sum(
            axis=1
        )
    if logs.max() == -np.inf:
        return None
    weights = np.exp(logs - logsumexp(logs))
    return np.array([np.bincount(column, weights, k) for column in states.T])


def propagated_marginal(edges, potentials, evidence, v):
    """One vertex's marginals by belief propagation towards it, in O(n)."""
    index = {(a, b): e for e, (a, b) in enumerate(edges.tolist())}
    beliefs = np.zeros((len(edges) + 1, potentials.shape[1]))
    for u, state in evidence.items():
        beliefs[u] = -np.inf
        beliefs[u, state] = 0
    logs = np.log(potentials)
    for a, b in reversed(list(nx.bfs_edges(nx.Graph(list(index)), v))):
        table = logs[index[a, b]] if (a, b) in index else logs[index[b, a]].T
        message = np.logaddexp.reduce(table + beliefs[b], axis=1)
        beliefs[a] += message - message.max()
    return np.exp(beliefs[v] - logsumexp(beliefs[v]))


def least_height(edges):
    """The least height of a decomposition tree, by trying every split of every piece."""
    tree = nx.Graph(edges.tolist())

    @functools.cache
    def height(piece):
        inner = tree.subgraph(piece)
        if sum(inner.degree[v] < tree.degree[v] for v in piece) > 2:
            return np.inf
        if len(piece) == 2:
            return 0
        return 1 + min(
            max(height(frozenset(part | {v})) for part in nx.connected_components(tree.subgraph(piece - {v})))
            for v in piece
            if inner.degree[v] > 1
        )

    return height(frozenset(tree))
