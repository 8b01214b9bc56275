"""The blend's counts and inputs, worked out afresh from a networkx graph and a dict of labels."""

import math
from collections import Counter

import networkx as nx
import numpy as np

from sapflow.models.vertex_experts.tallies import FEW, HUB, WINDOW


class Facts:
    """Follows a stream of events. `stamps` numbers the labels given."""

    def __init__(self):
        self.graph, self.labels, self.features, self.stamps, self.clock = nx.Graph(), {}, {}, {}, 0

    def take(self, event):
        op, v = event["op"], event.get("vertex")
        if op == "link" and len(set(event["edge"])) == 2:
            self.graph.add_edge(*event["edge"], weight=event.get("weight", 1))
        elif op == "unlink":
            self.graph.remove_edges_from([event["edge"]])
        elif op == "update" and v is not None and self.labels.get(v) != event["label"]:
            self.clock += 1
            self.labels[v], self.stamps[v] = event["label"], self.clock
        elif op == "describe":
            self.features[v] = event["features"]
        if op in ("delete", "erase"):
            self.labels.pop(v, None)
        if op == "erase":
            self.graph.remove_nodes_from([v])
            self.features.pop(v, None)

    def around(self, v):
        return {u: link["weight"] for u, link in self.graph[v].items()} if v in self.graph else {}

    def degree(self, v):
        return len(self.graph[v]) if v in self.graph else 0

    def shown(self, v):
        return self.labels.get(v) if self.degree(v) <= HUB else None

    def row(self, v):
        return Counter(self.shown(u) for u in self.around(v) if self.shown(u))

    def pairs(self):
        ends = [(self.shown(a), self.shown(b)) for a, b in self.graph.edges]
        return Counter(pair for a, b in ends if a and b for pair in ((a, b), (b, a)))

    def bands(self):
        return Counter((self.degree(v).bit_length(), label) for v, label in self.labels.items())

    def recent(self):
        return Counter(label for v, label in self.labels.items() if self.clock - self.stamps[v] < WINDOW)

    def strengths(self, v):
        weights = self.around(v)
        total, squares = sum(weights.values()), sum(w * w for w in weights.values())
        return {u: w * total / squares for u, w in weights.items()}

    def counts_around(self, v):
        if self.degree(v) > FEW:
            return self.row(v)
        return _by_label({u: s for u, s in self.strengths(v).items() if u in self.labels}, self.labels)


def _by_label(values, labels):
    totals = Counter()
    for u, value in values.items():
        totals[labels[u]] += value
    return totals


def _shares(totals, doubt):
    return Counter({label: value / (sum(totals.values()) + doubt) for label, value in totals.items()})


def _lift(counts, prior):
    enough = sum(counts.values()) >= 10
    return Counter({label: math.log1p(counts[label] / (10 * prior[label])) for label in prior if enough})


def local_inputs(facts, v):
    """Each input by name and class, for an unlabelled vertex of at most `SAMPLE` links."""
    labels, strengths = facts.labels, facts.strengths(v)
    prior = {label: count / len(labels) for label, count in Counter(labels.values()).items()}
    known = {u: s for u, s in strengths.items() if u in labels}
    close = {u: s / math.sqrt(facts.degree(u)) for u, s in known.items()}
    new = {u: s / (1 + 4 * (facts.clock - facts.stamps[u]) / len(labels)) ** 2 for u, s in known.items()}
    beyond, lift = {True: Counter(), False: Counter()}, Counter()
    for u, strength in strengths.items():
        counts = facts.counts_around(u)
        for label, share in _shares(counts, 1).items():
            beyond[u in labels][label] += strength * share
            scale = strength / math.sqrt(sum(strengths.values()))
            lift[label] += scale * math.log1p(counts[label] / (2 * prior[label]))
    band = len(strengths).bit_length()
    return {
        "degree_lift": _lift(Counter({k: n for (b, k), n in facts.bands().items() if b == band}), prior),
        "recent_lift": _lift(facts.recent(), prior),
        "neighbours": _shares(_by_label(known, labels), 1),
        "unweighted_neighbours": _shares(Counter(labels[u] for u in known), 1),
        "close_neighbours": _shares(_by_label(close, labels), 0.3),
        "new_neighbours": _shares(_by_label(new, labels), 0.1),
        "two_hops": _shares(beyond[False], 0.5),
        "past_labelled": _shares(beyond[True], 0.5),
        "two_hops_lift": lift,
    }


def bayes_lift(facts, v, classes):
    """For features that are all categories."""
    tokens = {u: set(features.items()) for u, features in facts.features.items()}
    counts = Counter((token, label) for u, label in facts.labels.items() for token in tokens.get(u, ()))
    totals = np.array([1 + sum(n for (_, k), n in counts.items() if k == label) for label in classes])
    lifts = sum(
        np.log1p(np.array([counts[token, label] for label in classes]) * totals.sum() / (10 * totals))
        for token in tokens[v]
    )
    return (lifts - lifts.max()) / math.sqrt(len(tokens[v]))


def pooled_masses(facts, v):
    """Where a walk from `v` is after two steps, if standing still weighs as the mean link does."""

    def step(u):
        weights = facts.around(u)
        return _shares(weights | {u: np.mean(list(weights.values()))}, 0)

    masses = Counter()
    for u, first in step(v).items():
        for w, second in step(u).items():
            masses[w] += first * second
    return masses
