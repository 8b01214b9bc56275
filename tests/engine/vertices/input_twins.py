"""The trees' columns by their titles, worked out afresh, where no hub calls for a sample."""

import math
from collections import Counter
from itertools import groupby, takewhile

import numpy as np

HOUR, DAY = 3600, 86_400
HALF_LIVES = {"hour": HOUR, "day": DAY, "week": 7 * DAY, "month": 30 * DAY}


def numbers(features):
    """A category is a feature of its own."""
    return {
        f"{k}={v}" if isinstance(v, str) else k: 1 if isinstance(v, str) else v for k, v in features.items()
    }


def graph_columns(facts, v, classes):
    """From the `Facts` of `twins`. A column that is not named is NaN, or 0 for a mean feature."""
    labels = {u: label for u, label in facts.labels.items() if u != v}
    prior, near = Counter(labels.values()), list(facts.around(v))
    features = {u: numbers(given) for u, given in facts.features.items() if given}
    names = {name for given in features.values() for name in given}

    def sums(others):
        counts, described = (
            Counter(labels[u] for u in others if u in labels),
            [u for u in others if u in features],
        )
        found = {"log_degree": np.log([facts.degree(u) for u in others]).mean(), "labelled": counts.total()}
        for label in classes:
            found[f"count.{label}"] = counts[label]
            found[f"share.{label}"] = (counts[label] + prior[label] / max(len(labels), 1)) / (
                counts.total() + 1
            )
        if described:
            found["features"] = np.mean([len(features[u]) for u in described])
        for name in names if described else ():
            found[f"mean.{name}"] = np.mean([features[u].get(name, 0) for u in described])
        return found

    degrees = [facts.degree(u) for u in near]
    found = {f"own.{name}": value for name, value in features.get(v, {}).items()}
    found |= {
        "features": len(features.get(v, {})),
        "degree": len(near),
        "hop1.inflow": sum(1 / degree for degree in degrees),
    }
    found |= {"hop1.least": min(degrees, default=0), "hop1.most": max(degrees, default=0)}
    found |= {f"hop1.{what}": value for what, value in (sums(near) if near else {}).items()}
    beyond = [sums([w for w in facts.around(u) if w != v]) for u in near if facts.degree(u) > 1]
    for what in {what for each in beyond for what in each}:
        found[f"hop2.{what}"] = np.mean([each[what] for each in beyond if what in each])
    return found


def fade(age, span):
    return 1 / (1 + (age / HALF_LIVES[span]) ** 3)


def feature_aggregate_columns(name, past, own):
    """`past` has the `(age, value)` of an entity's other rows that have the feature."""
    found, values = {}, [value for _, value in past]
    for span in ("day", "week", "month") if past else ():
        found[f"mean_{span}.{name}"] = np.average(values, weights=[fade(age, span) for age, _ in past])
    if past and own is not None:
        found[f"over_mean_month.{name}"] = own / found[f"mean_month.{name}"]
        found[f"over_mean.{name}"] = own / np.mean(values)
    return found


def aggregate_columns(past, classes):
    """`past` has the `(age, label or None)` of an entity's other rows, newest first."""
    ages, known = [age for age, _ in past], [(age, label) for age, label in past if label]
    found = {"rows": len(past), "labelled": len(known)}
    found |= {f"rows_{span}": sum(fade(age, span) for age in ages) for span in HALF_LIVES}
    back = [age - known[0][0] for age, _ in known]
    found["labelled_week"] = sum(fade(age, "week") for age in back)
    if past:
        found |= {"since_last": ages[0], "since_first": ages[-1]}
    weights = {f"share_{span}": [fade(age, span) for age in back] for span in ("day", "week", "month")}
    for what, rate in {"share": 1, "share_last_2": 1 / 2, "share_last_8": 7 / 8}.items():
        weights[what] = rate ** np.arange(len(known))
    for label in classes if known else ():
        found["since_labelled"], same = known[0][0], [theirs == label for _, theirs in known]
        found |= {f"{what}.{label}": np.average(same, weights=each) for what, each in weights.items()}
        found[f"run.{label}"] = len(list(takewhile(bool, same)))
        runs = [list(run) for theirs, run in groupby(known, lambda row: row[1]) if theirs == label]
        if runs:
            found |= {f"since.{label}": runs[0][0][0], f"since_run.{label}": runs[0][-1][0]}
    return found


class PlainRegression:
    """Both regressions for one class, from lists of all their examples. Every vertex has every feature."""

    def __init__(self, graph, features):
        self.graph, self.terms, self.labels = graph, np.column_stack([np.ones(len(features)), features]), {}
        self.examples, self.weights, self.solvings = ([], []), np.zeros((2, self.terms.shape[1])), 0

    def _share_and_shortfall(self, u):
        seen = [self.labels[w] for w in self.graph[u] if w in self.labels]
        share = np.clip(self.terms[u] @ self.weights[0], 0, 1)
        return share, (share * len(seen) - sum(seen)) / (self.graph.degree(u) - len(seen))

    def learn(self, v, has_it, teaches):
        for u in self.graph[v] if teaches else ():
            share, shortfall = self._share_and_shortfall(u)
            self.examples[0].append((self.terms[u], has_it, self.solvings))
            if self.solvings:
                self.examples[1].append((self.terms[u] * shortfall, has_it - share, self.solvings))
        self.labels[v] = has_it

    def solve(self):
        for weights, examples in zip(self.weights, filter(None, self.examples), strict=False):
            x, y, when = map(np.array, zip(*examples, strict=True))
            weighted = x.T * 0.8 ** (self.solvings - when)
            weights[:] = np.linalg.solve(weighted @ x + 1e-3 * np.diag(np.diag(weighted @ x)), weighted @ y)
        self.solvings += 1

    def columns(self, v):
        pairs = {u: self._share_and_shortfall(u) for u in self.graph[v]}
        estimates = np.clip([a + self.terms[u] @ self.weights[1] * b for u, (a, b) in pairs.items()], 0, 1)
        return [min(estimates), max(estimates), math.fsum(estimates) / len(estimates)]
