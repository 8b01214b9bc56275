"""The peers that the benchmarks implement themselves compute what they are said to."""

import numpy as np
import pytest

from benchmarks.common import random_graph
from benchmarks.pushes import Pushes


@pytest.mark.parametrize("damping", [1.0, 0.9])
def test_pushes_agree_with_a_direct_solve(damping):
    graph = random_graph(80, 400, classes=3)
    links, pairs = graph.adjacency().toarray(), list(enumerate(graph.labels.tolist()))
    peer, walk = Pushes(graph, pairs[:5], 1e-12, damping), damping * links / links.sum(axis=1, keepdims=True)
    for vertex, label in pairs[5:40]:
        known = np.eye(3)[graph.labels[:vertex]]
        exact = np.linalg.solve(np.eye(80 - vertex) - walk[vertex:, vertex:], walk[vertex:, :vertex] @ known)
        np.testing.assert_allclose(peer.scores(), np.vstack([known, exact]), atol=1e-9)
        assert peer.predict(vertex) == (exact[0] * known.sum(axis=0) / exact.sum(axis=0)).argmax()
        peer.update(vertex, label)
