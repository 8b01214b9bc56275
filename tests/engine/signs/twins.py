"""The sign predictor's inputs, worked out from the stored facts alone; and streams to compare them on."""

import math
import random

import networkx as nx
import numpy as np

SPANS = {"": (math.inf, 2.0), "recent_": (1000, 1.0), "latest_": (30, 0.5)}
MIX = {"update": 10, "predict": 6, "delete": 3, "link": 3, "unlink": 1, "describe": 2, "erase": 0.3}


def sign_events(seed, count, vertices, camps=False, **mix):
    """With `camps`, every sign agrees with one split of the vertices."""
    rng, mix, pairs = random.Random(seed), MIX | mix, [[0, 1]]
    for op in rng.choices(list(mix), list(mix.values()), k=count):
        old = rng.random() < (0.8 if op in ("delete", "unlink") else 0.3)
        pair = rng.choice(pairs[-2 * vertices :]) if old else rng.choices(range(vertices), k=2)
        pairs.append(pair := pair[::-1] if rng.random() < 0.2 else pair)
        if op == "update":
            positive = sum(pair) % 2 == 0 if camps else rng.random() < 0.3 + 0.6 * (pair[1] % 2)
            yield {"op": op, "edge": pair, "label": 1 if positive else -1}
        elif op == "predict":
            yield {"op": op, "edge": pair, "fresh": rng.random() < 0.5}
        elif op == "describe":
            target = {"edge": pair} if rng.random() < 0.5 else {"vertex": pair[0]}
            features = {"size": rng.lognormvariate(0, 2), "kind": rng.choice("xyz")}
            yield {"op": op, **target, "features": features if rng.random() < 0.9 else {}}
        elif op == "erase":
            yield {"op": op, "vertex": pair[0]}
        else:
            yield {"op": op, "edge": pair}


def two_camps(vertices, pairs, noise=0.0, seed=0):
    rng = np.random.default_rng(seed)
    sides, ends = rng.choice([-1, 1], vertices), rng.integers(0, vertices, (pairs, 2))
    ends = rng.permutation(np.unique(np.sort(ends[ends[:, 0] != ends[:, 1]]), axis=0))
    signs = sides[ends].prod(axis=1) * np.where(rng.random(len(ends)) < noise, -1, 1)
    return updates(ends.tolist(), signs.tolist())


def trolls(count, vertices=300, seed=0):
    """Distinct pairs whose signs follow a habit of the source and a merit of the target."""
    rng = np.random.default_rng(seed)
    ends = rng.integers(0, vertices, (2 * count, 2))
    ends = rng.permutation(np.unique(ends[ends[:, 0] != ends[:, 1]], axis=0))[:count]
    habit, merit = rng.normal(0.6, 2, (2, vertices))
    positive = habit[ends[:, 0]] + merit[ends[:, 1]] + rng.logistic(size=count) > 0
    return updates(ends.tolist(), np.where(positive, 1, -1).tolist())


def updates(pairs, signs):
    return [{"op": "update", "edge": pair, "label": sign} for pair, sign in zip(pairs, signs, strict=True)]


def asked(events):
    """Each update, after a question about its pair."""
    return [step for event in events for step in ({"op": "predict", "edge": event["edge"]}, event)]


def plain(state):
    """A state with lists for arrays, so that it can be compared and searched."""
    if isinstance(state, dict):
        return {key: plain(value) for key, value in state.items()}
    if isinstance(state, list):
        return [plain(value) for value in state]
    return state.tolist() if isinstance(state, np.ndarray) else state


class PlainSigns:
    """Directed signs, with the examples that they have made."""

    def __init__(self):
        self.signs, self.links, self.waiting, self.examples = {}, nx.Graph(), set(), []

    def take(self, event):
        op, pair = event["op"], tuple(event.get("edge", ()))
        if op == "predict" and (event.get("fresh") or pair not in self.signs):
            self.waiting.add(pair)
        elif op == "update" and (pair in self.waiting or pair not in self.signs):
            self.waiting.discard(pair)
            self.signs.pop(pair, None)
            self.examples.append({"edge": pair, "label": event["label"], "inputs": self.inputs(*pair)})
            self.signs[pair] = event["label"], len(self.examples) - 1
        elif op == "update":
            stamp = self.signs[pair][1]
            self.signs[pair], self.examples[stamp]["label"] = (event["label"], stamp), event["label"]
        elif op == "delete":
            self._forget(lambda other: other == pair)
        elif op == "erase":
            self._forget(lambda other: event["vertex"] in other)
            self.waiting = {other for other in self.waiting if event["vertex"] not in other}
            self.links.remove_nodes_from([event["vertex"]])
        elif op == "link" and pair[0] != pair[1]:
            self.links.add_edge(*pair)
        elif op == "unlink":
            self.links.remove_edges_from([pair])

    def _forget(self, is_gone):
        self.signs = {pair: kept for pair, kept in self.signs.items() if not is_gone(pair)}
        for example in self.examples:
            example["label"] *= not is_gone(example["edge"])

    def counts(self, end=None, vertex=None, half_life=math.inf):
        """The negative and the positive signs that the vertex gave (end 0) or got (end 1), or all."""
        counts = [0.0, 0.0]
        for pair, (sign, stamp) in self.signs.items():
            if end is None or (pair[end] == vertex and pair[0] != pair[1]):
                counts[sign > 0] += 0.5 ** ((len(self.examples) - stamp) / half_life)
        return counts

    def sign(self, a, b):
        return self.signs.get((a, b), (0,))[0] if a != b else 0

    def inputs(self, source, target):
        negative, positive = self.counts()
        usual = (positive + 1) / (negative + positive + 2)
        row = {"overall_odds": logit(usual)}
        for name, vertex in (("source", source), ("target", target)):
            for end, way in enumerate(("gave", "got")):
                for span, (half_life, smoothing) in SPANS.items():
                    bad, good = self.counts(end, vertex, half_life)
                    share = (good + smoothing * usual) / (bad + good + smoothing)
                    row[f"{name}_{way}_{span}odds"] = logit(share) - logit(usual)
                    row[f"{name}_{way}_{span}count"] = math.log1p(bad + good)
            degree = len(self.links[vertex]) if vertex in self.links else 0
            row[f"{name}_links"] = math.log1p(degree)
            row[f"{name}_unsigned_links"] = math.log1p(max(0, degree - len(self.partners(vertex))))
        return (
            row
            if source == target
            else row | self._between(source, target) | self._surprises(source, target, usual)
        )

    def partners(self, vertex):
        return {end for pair in self.signs if vertex in pair for end in pair} - {vertex}

    def _between(self, source, target):
        linked = source in self.links and target in self.links
        row = {
            "reverse_negative": self.sign(target, source) < 0,
            "reverse_positive": self.sign(target, source) > 0,
            "linked": self.links.has_edge(source, target),
            "common_links": math.log1p(linked and len(nx.common_neighbors(self.links, source, target))),
        }
        ways = {
            "gave_negative": lambda end, third: self.sign(end, third) < 0,
            "gave_positive": lambda end, third: self.sign(end, third) > 0,
            "got_negative": lambda end, third: self.sign(third, end) < 0,
            "got_positive": lambda end, third: self.sign(third, end) > 0,
        }
        common = self.partners(source) & self.partners(target)
        for first, ours in ways.items():
            for second, theirs in ways.items():
                count = sum(ours(source, third) and theirs(target, third) for third in common)
                row[f"triads_source_{first}_target_{second}"] = math.log1p(count)
        return row

    def _surprises(self, source, target, usual):
        row = {}
        for end, (name, vertex) in enumerate((("source", source), ("target", target))):
            surprise, spread = 0.0, 0.5
            for pair, (sign, _) in self.signs.items():
                if pair[end] == vertex and pair[0] != pair[1]:
                    bad, good = self.counts(1 - end, pair[1 - end])
                    expected = (good - (sign > 0) + 2 * usual) / (bad + good - 1 + 2)
                    surprise += (sign > 0) - expected
                    spread += expected * (1 - expected)
            row[f"{name}_surprise"] = surprise / spread
        return row


def logit(share):
    return math.log(share / (1 - share))
