"""The definitions, taken literally and slowly. The engine must give their answers."""

import itertools
import math
from fractions import Fraction
from hashlib import blake2b

import networkx as nx
import numpy as np

WORD = 2**64


def scramble(x):
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % WORD
    x = (x ^ x >> 27) * 0x94D049BB133111EB % WORD
    return x ^ x >> 31


def _hash(text):
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest(), "little")


def rank(a, b, weight, seed, tree):
    return key_of((_hash(str(a)), _hash(str(b))), _hash(f"{seed} {tree}"), weight)


def key_of(name_hashes, salt, weight):
    low, high = sorted(name_hashes)
    pair = scramble((scramble(low) + high) % WORD)
    u = ((scramble((pair + salt) % WORD) >> 12) + 0.5) / 2**52
    return np.float32(-math.log(u) / weight), pair


def kruskal(graph, seed, tree):
    forest, parts = nx.empty_graph(graph), nx.utils.UnionFind()
    for a, b, weight in sorted(graph.edges(data="weight"), key=lambda link: rank(*link, seed, tree)):
        if parts[a] != parts[b]:
            parts.union(a, b)
            forest.add_edge(a, b, weight=weight)
    return forest


def exact(weight):
    """The number that the user wrote, so that 0.1 + 0.2 is 0.3."""
    return Fraction(repr(weight))


def completions(tree, sides):
    """Every labelling by ±1 that keeps the revealed ones, with the weight of its cut."""
    free = [v for v in tree if v not in sides]
    links = [(a, b, exact(weight)) for a, b, weight in tree.edges(data="weight")]
    for values in itertools.product((-1, 1), repeat=len(free)):
        labelling = sides | dict(zip(free, values, strict=True))
        yield labelling, sum(weight for a, b, weight in links if labelling[a] != labelling[b])


def delta_by_enumeration(tree, sides, v):
    cuts = {-1: math.inf, 1: math.inf}
    for labelling, cut in completions(tree, sides):
        cuts[labelling[v]] = min(cuts[labelling[v]], cut)
    return cuts[-1] - cuts[1]


def log_marginal_by_enumeration(tree, sides, v, coupling):
    """ln P(v is +1), as an exact part and a small part."""
    cuts = [(labelling[v], coupling * cut) for labelling, cut in completions(tree, sides)]
    own, least = min(cut for side, cut in cuts if side == 1), min(cut for _, cut in cuts)
    mass = sum(math.exp(own - cut) for side, cut in cuts if side == 1)
    return least - own + Fraction(math.log(mass / sum(math.exp(least - cut) for _, cut in cuts)))


def _inwards(tree, sides, v, revealed, crossed):
    """Pass messages towards v."""
    sums = dict.fromkeys(tree, 0)
    for parent, child in reversed(list(nx.bfs_edges(tree, v))):
        weight = tree[parent][child]["weight"]
        sums[parent] += revealed(sides[child], weight) if child in sides else crossed(sums[child], weight)
    return sums[v]


def delta_by_messages(tree, sides, v):
    return _inwards(
        tree, sides, v, lambda side, w: side * exact(w), lambda x, w: max(-exact(w), min(exact(w), x))
    )


def log_marginal_by_messages(tree, sides, v, coupling):
    def crossed(x, w):
        return np.logaddexp(x, -coupling * w) - np.logaddexp(x - coupling * w, 0)

    return -np.logaddexp(0, -_inwards(tree, sides, v, lambda side, w: side * coupling * w, crossed))


def forks(tree, revealed):
    def ways(v):
        rest = nx.restricted_view(tree, [v], [])
        return sum(any(u in revealed for u in nx.node_connected_component(rest, first)) for first in tree[v])

    return {v for v in tree if v not in revealed and tree.degree(v) > 2 and ways(v) >= 3}


def connection_nodes(tree, hinges, v):
    if v in hinges:
        return [v]
    own = nx.node_connected_component(nx.restricted_view(tree, hinges, []), v)
    return [u for member in own for u in tree[member] if u in hinges]


def _against_rest(tree, labels, label):
    return {v: 1 if labels[v] == label else -1 for v in tree if v in labels}


def _distance(tree, a, b):
    return sum(1 / exact(tree[x][y]["weight"]) for x, y in itertools.pairwise(nx.shortest_path(tree, a, b)))


def shazoo(tree, labels, v, delta):
    """One tree's vote, by class; empty if it abstains."""
    nodes = connection_nodes(tree, forks(tree, labels) | labels.keys(), v)
    far = {u: _distance(tree, v, u) for u in nodes}
    slack = _distance(tree, nodes[0], nodes[-1]) * Fraction(1, 2 * 10**11)
    signs = {}
    for label in set(labels.values()):
        sides = _against_rest(tree, labels, label)
        deltas = {u: sides[u] if u in sides else delta(tree, sides, u) for u in nodes}
        decided = [u for u in nodes if deltas[u]]
        nearest = [u for u in decided if far[u] - slack <= min(far[other] for other in decided)]
        signs[label] = np.sign(sum(1 if deltas[u] > 0 else -1 for u in nearest))
    winners = [label for label, sign in signs.items() if sign == max(0, *signs.values())]
    return {label: 1 / len(winners) for label in winners}


def dprop(tree, labels, v, coupling, log_marginal):
    logs = {c: log_marginal(tree, _against_rest(tree, labels, c), v, coupling) for c in set(labels.values())}
    return normalised({c: math.exp(log - max(logs.values())) for c, log in logs.items()})


def normalised(shares):
    return {label: share / sum(shares.values()) for label, share in shares.items()}


class PlainEngine:
    """Keeps the graph and the labels, and works everything else out afresh for each question."""

    def __init__(self, model, trees, seed=0, coupling=2, enumerate_all=True):
        self.model, self.trees, self.seed, self.coupling = model, trees, seed, coupling
        self.delta = delta_by_enumeration if enumerate_all else delta_by_messages
        self.log_marginal = log_marginal_by_enumeration if enumerate_all else log_marginal_by_messages
        self.graph, self.labels = nx.Graph(), {}

    def apply(self, event):
        op, vertex, edge = event["op"], event.get("vertex"), event.get("edge")
        if op == "link" and edge[0] != edge[1]:
            self.graph.add_edge(*edge, weight=event.get("weight", 1.0))
        elif op == "unlink":
            self.graph.remove_edges_from([edge])
        elif op in ("update", "describe"):
            self.graph.add_nodes_from(edge or [vertex])
            if op == "update" and not edge:
                self.labels[vertex] = event["label"]
        elif op in ("delete", "erase") and not edge:
            self.labels.pop(vertex, None)
            self.graph.remove_nodes_from([vertex] if op == "erase" else [])

    def forest(self, tree):
        return kruskal(self.graph, self.seed, tree)

    def predict(self, v, fresh=False):
        """The probabilities and the basis."""
        labels = {u: label for u, label in self.labels.items() if not (fresh and u == v)}
        shares = dict.fromkeys(labels.values(), 0.0)
        if v in labels:
            return shares | {labels[v]: 1.0}, "known"
        sight = (
            []
            if v not in self.graph
            else self.graph[v]
            if self.model == "vote"
            else nx.descendants(self.graph, v)
        )
        reached = any(u in labels for u in sight)
        for opinion in self._opinions(labels, v) if reached else ():
            for label, share in opinion.items():
                shares[label] += share
        if not any(shares.values()):
            shares = {label: list(labels.values()).count(label) for label in shares}
        return normalised(shares), "evidence" if reached else "prior" if labels else "none"

    def _opinions(self, labels, v):
        if self.model == "vote":
            yield from ({labels[u]: link["weight"]} for u, link in self.graph[v].items() if u in labels)
            return
        for forest in map(self.forest, range(self.trees)):
            tree = forest.subgraph(nx.node_connected_component(forest, v)).copy()
            if self.model == "shazoo":
                yield shazoo(tree, labels, v, self.delta)
            else:
                yield dprop(tree, labels, v, self.coupling, self.log_marginal)
