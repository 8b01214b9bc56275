"""What the example weights do for a logistic regression's error, beside equal weights and a matching."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks.common import SIGNED, mean_and_error, print_table, public_ratings
from benchmarks.weights import skewed_pairs
from sapflow import Engine, edge_weights

METHODS = ("equal", "fptas", "matching")
COLUMNS = ("Pairs tested", "Equal weights", "`fptas` − equal", "`matching` − equal", "`fptas` − `matching`")
WINDOW = 100_000


def mistakes(
    pairs: np.ndarray, features: np.ndarray, labels: np.ndarray, train: slice, test: slice
) -> np.ndarray:
    """A row for each method: whether its model is wrong on each test example."""
    rows = []
    for method in METHODS:
        weights = edge_weights(pairs[train], method=method).sample_weight
        model = LogisticRegression(solver="newton-cholesky").fit(features[train], labels[train], weights)
        rows.append(model.predict(features[test]) != labels[test])
    return np.array(rows)


def summarised(name: tuple[object, ...], trials: list[tuple[np.ndarray, np.ndarray]]) -> Iterator[tuple]:
    """Each trial is `mistakes` and which of its test pairs have a newcomer. Differences are paired."""
    for group in ("all", "newcomers"):
        errors = [wrong[:, new | (group == "all")].mean(axis=1) for wrong, new in trials if new.any()]
        equal, fptas, matching = 100 * np.transpose(errors)
        yield (*name, group, *map(mean_and_error, (equal, fptas - equal, matching - equal, fptas - matching)))


def simulated_trial(seed: int, skew: float, hidden: float) -> tuple[np.ndarray, np.ndarray]:
    """3,000 training pairs among 1,000 vertices. One test pair in five joins two new vertices."""
    rng, n, m, old, new = np.random.default_rng(seed), 1000, 3000, 8000, 2000
    pairs = np.vstack([skewed_pairs(m + old, n, rng, skew), n + np.arange(2 * new).reshape(-1, 2)])
    seen, traits = rng.normal(size=(n + 2 * new, 5)), rng.normal(0, hidden, n + 2 * new)
    features = seen[pairs].reshape(len(pairs), -1)
    labels = features @ rng.normal(size=10) + traits[pairs].sum(axis=1) + rng.logistic(size=len(pairs)) > 0
    return mistakes(pairs, features, labels, slice(m), slice(m, None)), np.arange(old + new) >= old


def simulation(runs: int) -> None:
    rows = []
    for hidden in (0, 2):
        for skew in (0.6, 1.1):
            trials = [simulated_trial(seed, skew, hidden) for seed in range(runs)]
            rows += summarised(("yes" if hidden else "no", skew), trials)
    print(f"Simulated, {runs} runs: 3,000 training pairs among 1,000 vertices drawn by Zipf's law. A label")
    print("depends on five visible features of each end, noise and, in half the settings, a hidden trait of")
    print("each end. Newcomers are pairs of two new vertices, a fifth of all tested.\n")
    print_table(("Hidden traits", "Zipf exponent", *COLUMNS), rows)


def examples(name: str, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pairs, the engine's standardised features before each label, and labels."""
    ratings = public_ratings(name)
    ratings = (ratings if name == "bitcoin-otc" else ratings.sample(frac=1, random_state=0))[:most]
    batches: list[Any] = []
    engine = Engine(retrain_every=len(ratings), retrain_window=len(ratings), retrain_hook=batches.append)
    rows = ratings[["source", "target", "rating"]].to_numpy().tolist()
    engine.apply({"op": "update", "edge": row[:2], "label": row[2]} for row in rows)
    (batch,) = batches
    features = batch.features[:, np.array(batch.feature_names) != "online_log_odds"]
    spread = features.std(axis=0)
    return np.array(batch.edges), features / np.where(spread > 0, spread, 1), batch.labels


def networks(most: int) -> None:
    rows = []
    for name in SIGNED:
        pairs, features, labels = examples(name, most)
        new = np.zeros(len(pairs), bool)
        new[np.unique(pairs, return_index=True)[1] // 2] = True
        step = len(pairs) // 16
        blocks = [
            (slice(max(0, at - WINDOW), at), slice(at, at + step)) for at in range(step, 16 * step, step)
        ]
        rows += summarised((name,), [(mistakes(pairs, features, labels, *b), new[b[1]]) for b in blocks])
    print(f"Public networks, up to {most:,} signs (bitcoin-otc by time, the others shuffled) in 16 blocks.")
    print(f"Each block after the first is predicted from the {WINDOW:,} examples before it at most, with the")
    print("engine's features. Standard errors are over blocks. A newcomer is a vertex never seen before.\n")
    print_table(("Network", *COLUMNS), rows)


def main(quick: bool) -> None:
    print("A logistic regression is fitted with each method's weights. Figures are its test error in % and")
    print("paired differences in points; a negative difference favours the first method.\n")
    simulation(5 if quick else 100)
    networks(36_000 if quick else 180_000)


if __name__ == "__main__":
    main("--quick" in sys.argv)
