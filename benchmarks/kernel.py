"""The data-dependent kernel's error and fit time, and how often the risk bounds fail."""

import sys
import warnings
from typing import Any

import numpy as np
from sklearn.datasets import load_digits, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.semi_supervised import LabelSpreading
from sklearn.svm import SVC

from benchmarks.common import mean_and_error, print_table, seconds
from sapflow import DataDependentKernel, ExponentialWeightsClassifier, KernelClassifier

DELTA = 0.05


def few_labels(classes: np.ndarray, each: int, rng: np.random.Generator) -> np.ndarray:
    return np.concatenate([rng.choice(np.flatnonzero(classes == c), each, False) for c in np.unique(classes)])


def svm_error(kernel: str, points: np.ndarray, classes: np.ndarray, known: np.ndarray) -> float:
    """The error on the other points, in %."""
    wrong = SVC(kernel=kernel).fit(points[known], classes[known]).predict(points) != classes
    return 100 * float(np.delete(wrong, known).mean())


def spreading_error(points: np.ndarray, classes: np.ndarray, known: np.ndarray, **settings: float) -> float:
    given = np.full(len(classes), -1)
    given[known] = classes[known]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        found = LabelSpreading("knn", n_neighbors=10, **settings).fit(points, given).transduction_
    return 100 * float(np.delete(found != classes, known).mean())


def accuracy(n: int, runs: int) -> None:
    tasks = {
        f"two moons of {n:,}, noise {noise}": (
            lambda seed, noise=noise: make_moons(n, noise=noise, random_state=seed),
            1,
        )
        for noise in (0.05, 0.1, 0.15)
    } | {"digits": (lambda seed: load_digits(return_X_y=True), 3)}
    rows = []
    for name, (make, each) in tasks.items():
        errors = []
        for seed in range(100, 100 + runs):
            (points, classes), rng = make(seed), np.random.default_rng(seed)
            features = DataDependentKernel(random_state=seed).fit_transform(points)
            draws = [few_labels(classes, each, rng) for _ in range(5)]
            pairs = [
                (svm_error("linear", features, classes, k), svm_error("rbf", points, classes, k))
                for k in draws
            ]
            errors.append(np.mean(pairs, axis=0))
        ours, plain = np.transpose(errors)
        rows.append((name, each, mean_and_error(ours, 1), mean_and_error(plain, 1)))
    print_table(("Data", "Labels a class", "Kernel error, %", "RBF error, %"), rows)


def scaling_row(n: int, repeats: int) -> tuple[float, list[str]]:
    points, classes = make_moons(n, noise=0.1, random_state=100)
    known, kernel = few_labels(classes, 1, np.random.default_rng(100)), DataDependentKernel(random_state=0)
    fit = seconds(lambda: kernel.fit(points), repeats)
    row = [f"{n:,}", f"{fit:.2f} s, {svm_error('linear', kernel.transform(points), classes, known):.1f}%"]
    errors: list[float] = []
    for settings in ({}, {"alpha": 0.999, "max_iter": 1000, "tol": 1e-9}):
        taken = seconds(
            lambda given=settings: errors.append(spreading_error(points, classes, known, **given))
        )
        row.append(f"{taken:.2f} s, {errors[-1]:.1f}%")
    return fit, row


def scaling(n: int) -> None:
    (small, first), (large, second) = scaling_row(n, 3), scaling_row(10 * n, 1)
    print("Fit time and error on two moons with noise 0.1 and one label a class. LabelSpreading has the")
    print("same ten neighbours; its long run has `alpha=0.999` and 1,000 iterations.\n")
    print_table(("Points", "Kernel", "LabelSpreading", "LabelSpreading, long run"), (first, second))
    print(f"Ten times the points take {large / small:.1f} times as long.\n")


def learners() -> tuple[Any, ...]:
    return ExponentialWeightsClassifier(delta=DELTA), KernelClassifier(delta=DELTA, components=50)


def risks_and_bounds(learner: Any, m: int, runs: int) -> np.ndarray:
    """The population is finite, so a classifier's true risk is known exactly."""
    rng, found = np.random.default_rng(0), []
    points = rng.normal(size=(4000, 2))
    labels = (points[:, 0] > 0.25) ^ (rng.random(len(points)) < 0.1)
    for sample in rng.integers(0, len(points), (runs, m)):
        chances = learner.fit(points[sample], labels[sample]).predict_proba(points)
        found.append((np.where(labels, *chances.T).mean(), learner.bound_))
    return np.transpose(found)


def certificates(m: int, runs: int) -> None:
    rows = []
    for learner in learners():
        risks, bounds = risks_and_bounds(learner, m, runs)
        figures = (f"{risks.mean():.3f}", f"{bounds.mean():.3f}", f"{(risks > bounds).sum()} of {runs}")
        rows.append((f"`{type(learner).__name__}`", *figures))
    print(f"Risk bounds at δ = {DELTA}, on samples of {m:,} from a known population with 10% label noise:\n")
    print_table(("Learner", "Mean true risk", "Mean bound", "Failures"), rows)


def picture(path: str) -> None:
    """The figure of docs/guides/certificates.md."""
    from matplotlib.figure import Figure

    figure, colours = Figure((12, 3.4), layout="constrained"), np.array(["#0072b2", "#e69f00"])
    *maps, chart = figure.subplots(1, 3)
    points, classes = make_moons(5000, noise=0.1, random_state=0)
    known = few_labels(classes, 1, np.random.default_rng(1))
    features = DataDependentKernel(random_state=0).fit_transform(points)
    for axes, name, kernel, rows in zip(
        maps, ("RBF", "Data-dependent"), ("rbf", "linear"), (points, features), strict=True
    ):
        found = SVC(kernel=kernel).fit(rows[known], classes[known]).predict(rows)
        axes.scatter(*points.T, s=4, c=colours[found], linewidths=0)
        axes.scatter(*points[known].T, s=220, c=colours, marker="*", edgecolors="black")
        axes.set(
            title=f"{name} kernel: {(found != classes).mean():.1%} wrong",
            xlabel="predicted from two labels (★)",
            xticks=[],
            yticks=[],
        )
    sizes = 50 * 2 ** np.arange(10)
    for learner, name, colour in zip(
        learners(), ("exponential weights", "kernel"), ("#009e73", "#a8508a"), strict=True
    ):
        risks, bounds = np.transpose([risks_and_bounds(learner, m, 5).mean(axis=1) for m in sizes])
        chart.semilogx(sizes, bounds, color=colour, label=f"{name}: bound")
        chart.semilogx(sizes, risks, "--", color=colour, label=f"{name}: true risk")
    chart.axhspan(0.5, 1, color="0.92")
    chart.text(sizes[-1], 0.51, "vacuous", color="0.35", ha="right")
    chart.set(
        title="Certificates, with 10% label noise",
        xlabel="independent examples",
        ylabel="risk",
        ylim=(0, 0.9),
    )
    chart.legend(fontsize=8, frameon=False)
    figure.savefig(path, dpi=110, metadata={"Software": None})


def main(quick: bool) -> None:
    runs = 2 if quick else 3
    print("`DataDependentKernel` with its defaults (200 landmarks) feeds a linear `SVC`; the peer is")
    print(f"`SVC` with its default RBF kernel. Errors are means ± standard errors over {runs} fits, with")
    print("five draws of the labels each.\n")
    accuracy(2000 if quick else 20_000, runs)
    scaling(1000 if quick else 10_000)
    certificates(2000, 10 if quick else 200)


if __name__ == "__main__":
    picture(sys.argv[2]) if sys.argv[1:2] == ["--picture"] else main("--quick" in sys.argv)
