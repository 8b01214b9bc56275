"""Plain versions of the selection algorithms, and the graphs that they are compared on."""

import itertools
import math

import networkx as nx
import numpy as np

from sapflow import p_resistance


def random_network(seed, n, m, spread=1.0, connected=True):
    """Weights are spread evenly over 2 × `spread` powers of ten."""
    rng = np.random.default_rng(seed)
    graph = nx.gnm_random_graph(n, m, seed)
    if connected:
        graph.add_edges_from((v, int(rng.integers(v))) for v in range(1, n))
    for edge in graph.edges:
        graph.edges[edge]["weight"] = 10 ** rng.uniform(-spread, spread)
    return graph


def effective_resistances(graph):
    inverse = np.linalg.pinv(nx.laplacian_matrix(graph, sorted(graph)).toarray(), 1e-12, hermitian=True)
    return np.add.outer(inverse.diagonal(), inverse.diagonal()) - 2 * inverse


def all_resistances(graph, p):
    table = np.zeros((len(graph), len(graph)))
    for a, b in itertools.combinations(graph, 2):
        table[a, b] = table[b, a] = p_resistance(graph, a, b, p)
    return table


def radius(table, centres):
    return table[list(centres)].min(axis=0).max()


def series_parallel(rng, graph, a, b, depth, p, spread):
    """Join a and b by a random series-parallel network; return the log of its resistance by the two laws."""
    if depth == 0 or rng.random() < 0.1:
        weight = 10 ** rng.uniform(-spread, spread)
        graph.add_edge(a, b, weight=weight)
        return -math.log(weight)
    if rng.random() < 0.5:
        return -np.logaddexp(*[-series_parallel(rng, graph, a, b, depth - 1, p, spread) for _ in range(2)])
    graph.add_node(middle := len(graph))
    x, y = (series_parallel(rng, graph, end, middle, depth - 1, p, spread) for end in (a, b))
    return max(x, y) if p == 1 else (p - 1) * np.logaddexp(x / (p - 1), y / (p - 1))


def circuits(edges, sheaf, theta):
    """SCCCC as its paper states it: the asked edges, and the asked edges in each other edge's circuit."""
    graph = nx.Graph(edges)
    asked, found = set(), {}
    for component in nx.connected_components(graph):
        root = min(component)
        tree = nx.bfs_tree(graph, root, sort_neighbors=sorted)
        asked |= set(map(frozenset, tree.edges))
        place = {v: i for i, v in enumerate(nx.dfs_postorder_nodes(tree, root))}
        non_tree = [edge for edge in graph.subgraph(component).edges if frozenset(edge) not in asked]

        def path(a, b, paths=tree.to_undirected()):  # noqa: B008
            return [frozenset(step) for step in itertools.pairwise(nx.shortest_path(paths, a, b))]

        while tree:
            for top in sorted(tree, key=place.get):
                inside = nx.descendants(tree, top) | {top}
                leaving = [
                    (a, b) if a in inside else (b, a) for a, b in non_tree if (a in inside) != (b in inside)
                ]
                if len(leaving) >= theta:
                    break
            found |= {frozenset((a, b)): path(a, b) for a, b in non_tree if a in inside and b in inside}
            leaving.sort(key=lambda edge: (place[edge[1]], place[edge[0]]))
            while leaving:
                size = sheaf if len(leaving) >= 2 * sheaf else len(leaving)
                bundle, leaving = leaving[:size], leaving[size:]
                near, far = bundle.pop(size // 2)
                asked.add(proxy := frozenset((near, far)))
                found |= {frozenset((a, b)): [*path(a, near), proxy, *path(far, b)] for a, b in bundle}
            tree.remove_nodes_from(inside)
            non_tree = [(a, b) for a, b in non_tree if a in tree and b in tree]
    return asked, found
