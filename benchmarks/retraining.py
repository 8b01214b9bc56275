"""What retraining gains and costs: the built-in learner, a good hook and a bad one."""

import sys
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits

from benchmarks.common import SIGNED, print_table
from benchmarks.signs import Run, ratings_of, run_engine, warm_up
from sapflow.models.training import fit_to


class Contrary:
    """Always sure of the opposite of what the online learner thinks."""

    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        return np.eye(2)[(features[:, -1] < 0).astype(int)]


def boosted(batch: Any) -> Any:
    model = HistGradientBoostingClassifier(max_iter=40, max_depth=5, early_stopping=False, random_state=0)
    return model.fit(batch.features, batch.labels, batch.sample_weight)


def change(run: Run, base: Run) -> str:
    """In points of error, with the standard error of the paired difference."""
    gaps = 100.0 * run.wrong - 100.0 * base.wrong[: len(run.wrong)]
    return f"{gaps.mean():+.3f} ± {gaps.std() / len(gaps) ** 0.5:.3f}"


def main(quick: bool) -> None:
    warm_up()
    every, errors, costs = 1000 if quick else 10_000, [], []
    for name in SIGNED:
        ratings = ratings_of(name, 20 * every if not quick else 3 * every)
        base, built_in = run_engine(ratings, retrain_every=0), run_engine(ratings, retrain_every=every)
        bad = run_engine(ratings[: 4 * every - 1], retrain_every=every, retrain_hook=lambda batch: Contrary())
        good = run_engine(ratings[: 4 * every - 1], retrain_every=every, retrain_hook=boosted)
        weighted = run_engine(ratings, retrain_every=every, retrain_hook=lambda b: fit_to(b, b.weights))
        changes = (change(run, base) for run in (built_in, weighted, good, bad))
        errors.append((name, f"{100 * base.wrong.mean():.2f}", *changes))
        summary = built_in.summary["retraining"]
        last = summary["last"]
        figures = (f"{last['examples']:,}", f"{last['seconds']:.2f}", f"{last['gap']:.2%}")
        costs.append((name, summary["runs"], *figures, f"{built_in.micros / base.micros:.1f}"))
    print(
        f"The streams of [Edge signs](#edge-signs), retrained after every {every:,} labels. Changes are in "
        "points of error against no retraining, with the standard error of the paired difference. The "
        f"hooks run on the first {4 * every - 1:,} signs: one fits scikit-learn's "
        "HistGradientBoostingClassifier, and the other's model is always sure of the opposite of the "
        "online learner's answer.\n"
    )
    header = ("network", "error without, %", "built-in", "the same with FPTAS weights", "scikit-learn hook")
    print_table((*header, "contrary hook"), errors)
    print("The built-in learner's last run, weights included, and the stream's CPU time against none:\n")
    print_table(("network", "runs", "examples", "CPU, s", "gap", "times the cost"), costs)


if __name__ == "__main__":
    with threadpool_limits(1):  # idle threads spin, and would count as CPU time
        main("--quick" in sys.argv)
