"""The trees' columns by their titles, worked out afresh, where no hub calls for a sample."""

import math
from collections import Counter
from itertools import groupby, takewhile

import numpy as np

HOUR, DAY = 3600, 86_400
WINDOWS = {"hour": HOUR, "day": DAY, "week": 7 * DAY, "month": 30 * DAY}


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
        found = {
            "log_degree": np.log([facts.degree(u) for u in others] or 1).mean(),
            "labelled": counts.total(),
        }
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
    for way, degree in {"least": min(degrees), "most": max(degrees)}.items() if near else ():
        each = [sums([w for w in facts.around(u) if w != v]) for u in near if facts.degree(u) == degree]
        for what in ("log_degree", "labelled", *(f"share.{label}" for label in classes)):
            found[f"hop2.via_{way}.{what}"] = np.mean([one[what] for one in each])
    return found


def feature_aggregate_columns(name, past, own):
    """`past` has the `(age, value or None)` of an entity's other rows, newest first."""
    found, values = {}, [value for _, value in past if value is not None]
    for span, window in WINDOWS.items() if past else ():
        within = [value for age, value in past if age < window and value is not None]
        found |= {f"sum_{span}": sum(within)} if span != "month" else {}
        found |= {f"mean_{span}": np.mean(within)} if span != "hour" and within else {}
    found |= {"mean": np.mean(values)} if values else {}
    found |= {"spread": np.std(values)} if len(values) > 1 else {}
    if own is not None:
        found |= {f"over_{mean}": own / found[mean] for mean in ("mean", "mean_month") if mean in found}
        found |= {"z_score": (own - found["mean"]) / found["spread"]} if found.get("spread") else {}
        found |= {"change": own - past[0][1]} if past and past[0][1] is not None else {}
    return {f"{what}.{name}": value for what, value in found.items()}


def pace_columns(past):
    """`past` has the `(age, label or None)` of the rows that are seen, newest first."""
    ages = [age for age, _ in past]
    found = {"rows": len(past), "waiting": sum(not label for _, label in past)}
    found |= {f"rows_{span}": sum(age < window for age in ages) for span, window in WINDOWS.items()}
    ranks = {"last": 0, "4th": 3, "16th": 15, "first": max(0, len(ages) - 1)}
    return found | {f"since_{name}": ages[rank] for name, rank in ranks.items() if rank < len(ages)}


def label_columns(rows, rates, end=None):
    """`rows` are as for `pace_columns`, and `rates` has each class's share of all labels.

    Windows count back from the age `end`, or else from the latest label.
    """
    known = [(age, label) for age, label in rows if label]
    back, ranks = (
        np.array([age - (known[0][0] if end is None else end) for age, _ in known]),
        np.arange(len(known)),
    )
    found = {"labelled": len(known)} | {
        f"labelled_{span}": sum(back < WINDOWS[span]) for span in ("day", "week")
    }
    weights = {f"share_{span}": back < window for span, window in WINDOWS.items()}
    weights |= {f"share_last_{span}": (1 - 1 / span) ** ranks * (ranks < 32) for span in (2, 8)}
    weights |= {"share": ranks >= 0, "share_last_64": ranks < 64}
    for label, rate in rates.items():
        same = [theirs == label for _, theirs in known]
        its = {"smoothed_share": (sum(same) + rate) / (len(known) + 1)}
        if known:
            found["since_labelled"], its["run"] = known[0][0], len(list(takewhile(bool, same)))
            its |= {what: np.average(same, weights=each) for what, each in weights.items()}
            for span in ("hour", "day"):
                its[f"count_{span}"] = sum(theirs == label and age < WINDOWS[span] for age, theirs in known)
        if runs := [list(run) for theirs, run in groupby(known, lambda row: row[1]) if theirs == label]:
            its |= {"since": runs[0][0][0], "since_run": runs[0][-1][0]}
            its |= {"last_run": len(runs[0])} | (
                {} if same[0] else {"since_end": known[same.index(True) - 1][0]}
            )
        found |= {f"{what}.{label}": value for what, value in its.items()}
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
