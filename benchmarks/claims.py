"""The papers' claims, tried on digits and the public graphs."""

import sys
import time

import numpy as np
from sklearn.datasets import load_digits

from benchmarks.common import GRAPHS, data_folder, print_table, public_graph, seconds
from sapflow import TreeMRF
from sapflow.compiled import allocating_kernel
from sapflow_protocols import evaluate

PUBLISHED_MCC = {0.05: 36.1, 0.1: 41.9, 0.15: 45.4, 0.2: 47.8, 0.25: 49.4}


def batch_errors(name: str, runs: int, **options) -> dict[tuple[str, float], np.ndarray]:
    """Each run's error in %, by model and training share."""
    if name == "digits":
        data = dict(zip(("points", "labels"), load_digits(return_X_y=True), strict=True))
    else:
        data = dict(zip(("graph", "labels"), public_graph(name), strict=True))
    models = evaluate(**data, protocol="batch", runs=runs, **options)["models"]
    return {
        (model, row["train"]): 100 * np.array(row["mistakes_by_run"]) / row["trials"]
        for model, figures in models.items()
        for row in figures["by_train"]
    }


def verdict(ours: np.ndarray, theirs: np.ndarray) -> str:
    gain = theirs - ours
    margin = 2 * gain.std(ddof=1) / len(gain) ** 0.5
    return "yes" if gain.mean() > margin else "no" if gain.mean() < -margin else "level"


def contest(names: list[str], runs: int, rivals: list[str], train: list[float], **options) -> None:
    rows = []
    for name in names:
        errors = batch_errors(name, runs, models=["shazoo", *rivals], train=train, **options)
        means = [" / ".join(f"{errors[m, s].mean():.1f}" for s in train) for m in ("shazoo", *rivals)]
        wins = [" / ".join(verdict(errors["shazoo", s], errors[m, s]) for s in train) for m in rivals]
        rows.append([name, *means, *wins])
    print_table(["graph", "shazoo", *rivals, *(f"beats {rival}" for rival in rivals)], rows)


@allocating_kernel
def propagate(potential, evidence, beliefs):
    """Online belief propagation's update on a path: new messages both ways, then every marginal."""
    n = len(evidence)
    beliefs[:] = evidence
    for first, stop, step in ((0, n - 1, 1), (n - 1, 0, -1)):
        a = b = 1.0
        for v in range(first, stop, step):
            a, b = a * evidence[v, 0], b * evidence[v, 1]
            a, b = a * potential[0, 0] + b * potential[1, 0], a * potential[0, 1] + b * potential[1, 1]
            a, b = a / (a + b), b / (a + b)
            beliefs[v + step, 0] *= a
            beliefs[v + step, 1] *= b


def update_costs(n: int) -> tuple[int, float, float]:
    """The height, and the seconds of an update by D-propagation and by belief propagation."""
    potential, rng = np.array([[50.0, 1.0], [1.0, 50.0]]), np.random.default_rng(0)
    field = TreeMRF(np.arange(n - 1)[:, None] + [0, 1], np.broadcast_to(potential, (n - 1, 2, 2)))
    updates = rng.integers(0, (n, 2), (2000, 2)).tolist()
    fast = seconds(lambda: [field.update(v, state) for v, state in updates], 3, time.process_time) / len(
        updates
    )
    evidence, beliefs = np.ones((n, 2)), np.empty((n, 2))
    for v, state in updates:
        evidence[v] = np.eye(2)[state]
    slow = seconds(lambda: propagate(potential, evidence, beliefs), 7, time.process_time)
    for v in rng.integers(0, n, 20):
        np.testing.assert_allclose(field.predict(v), beliefs[v] / beliefs[v].sum())
    return field.height, fast, slow


def troll_trust(shares: list[float], runs: int) -> None:
    signs = data_folder("slashdot") / "ratings.csv.gz"
    result = evaluate(signs=signs, models="troll-trust", protocol="batch", train=shares, runs=runs)
    rows = []
    for row in result["models"]["troll-trust"]["by_train"]:
        ours, theirs = 100 * row["mcc"], PUBLISHED_MCC[row["train"]]
        rows.append([f"{row['train']:.0%}", f"{ours:.1f}", theirs, f"{ours - theirs:+.1f}"])
    print_table(["signs known", "100 × MCC", "published", "difference"], rows)


def main(quick: bool) -> None:
    names, runs = (["digits", "cora"], 2) if quick else (["digits", *GRAPHS], 10)
    print(
        f"Batch error in %, the mean of {runs} random splits that all models share. A verdict is yes or no"
        " where the paired difference passes two standard errors, and level otherwise. Digits is"
        " scikit-learn's set as a graph of 10 nearest neighbours.\n"
    )
    print("**Shazoo beats WTA and the neighbour vote.** One heaviest tree; 5 / 10 / 25% of labels known.\n")
    contest(names, runs, ["wta", "vote"], [0.05, 0.1, 0.25], trees=1, tree_kind="heaviest")
    print("**Committees beat label propagation when few labels are known.** 17 of Wilson's weighted trees;")
    print("1 / 5 / 25% of labels known.\n")
    contest(names, runs, ["labprop"], [0.01, 0.05, 0.25], trees=17, tree_kind="wilson")
    print("**D-propagation's update is logarithmic, and online belief propagation's linear.** `TreeMRF` on a")
    print("path with two states, against compiled belief propagation with the same marginals, in CPU time.\n")
    sizes = [10**power for power in range(3, 5 if quick else 7)]
    print_table(
        ["vertices", "height χ", "D-propagation, µs", "belief propagation, µs", "ratio"],
        [
            [f"{n:,}", height, f"{1e6 * fast:.1f}", f"{1e6 * slow:,.1f}", f"{slow / fast:,.1f}"]
            for n, (height, fast, slow) in zip(sizes, map(update_costs, sizes), strict=True)
        ],
    )
    print("**Troll-trust reaches its published MCC on slashdot** (Le Falher et al., 2017). One split.\n")
    troll_trust([0.05] if quick else list(PUBLISHED_MCC), 1)


if __name__ == "__main__":
    main("--quick" in sys.argv)
