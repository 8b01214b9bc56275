"""A round against a refit, from a thousand vertices to a million."""

import statistics
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from benchmarks.common import LabelledGraph, print_table, public_graph, random_graph, refit_seconds, seconds
from benchmarks.rounds import LABELLED, MILLION, QUICK, Loaded, micro, milli

PLOT = Path(__file__).resolve().parent.parent / "docs" / "images" / "cost.png"


class Costs(NamedTuple):
    rounds: dict[str, np.ndarray]
    refit: float
    warm_refit: float


def warm_refit_seconds(graph: LabelledGraph, repeats: int = 5) -> float:
    """The harmonic solution after one more label, by conjugate gradients from the last solution."""
    adjacency, n = graph.adjacency(), len(graph.labels)
    degrees = np.asarray(adjacency.sum(axis=1)).ravel() + 1e-9
    order, free, fixed = np.random.default_rng(0).permutation(n), np.ones(n), np.zeros(n)
    system = LinearOperator((n, n), lambda x: free * (degrees * x - adjacency @ x), dtype=float)
    solution, jacobi = np.zeros(n), sparse.diags(1 / degrees)

    def refit(new: np.ndarray) -> None:
        free[new], fixed[new], solution[new] = 0, np.where(graph.labels[new] == 0, 1, -1), 0
        solution[:] = cg(system, free * (adjacency @ fixed), solution, rtol=1e-5, M=jacobi)[0]

    known = int(LABELLED * n)
    refit(order[:known])
    later = order[known : known + repeats, None]
    return statistics.median(seconds(lambda new=new: refit(new)) for new in later)


def measure(graph: LabelledGraph, models: tuple[str, ...]) -> Costs:
    n = len(graph.labels)
    rounds = {model: Loaded(graph, model=model).rounds(min(n // 4, 50_000)) for model in models}
    return Costs(rounds, refit_seconds(graph, repeats=3 if n > 100_000 else 9), warm_refit_seconds(graph))


def draw(costs: dict[int, Costs]) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    lines = {
        "DiffusionClassifier, refit": ([c.refit for c in costs.values()], "#c0392b", "s-"),
        "conjugate gradients, warm start": ([c.warm_refit for c in costs.values()], "#e08e0b", "^-"),
        "sapflow, default model": ([c.rounds["blend"].mean() for c in costs.values()], "#1f6fb2", "o-"),
        "sapflow, neighbour vote": ([c.rounds["vote"].mean() for c in costs.values()], "#7f8c8d", "o--"),
    }
    for name, (times, colour, style) in lines.items():
        axes.loglog(list(costs), times, style, color=colour, label=name)
    axes.set(xlabel="vertices (five links each)", ylabel="seconds to answer and learn one label")
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)
    figure.savefig(PLOT, dpi=110)


def main() -> None:
    every = ("blend", "dprop", "vote")
    sizes = {
        n: measure(random_graph(n, 5 * n), ("blend", "vote"))
        for n in (MILLION // 10**k for k in (3, 2, 1))
        if n > 99
    }
    sizes[MILLION] = measure(random_graph(MILLION, 5 * MILLION), every)
    graphs = {"pubmed": measure(public_graph("pubmed"), every), f"{MILLION:,} vertices": sizes[MILLION]}
    if not QUICK:
        draw(sizes)
    print("## Speed\n")
    print(
        "A round is one `predict` and one `update` through Python, with 8 trees, starting from 5% of the "
        "labels. The refit is scikit-network's `DiffusionClassifier`. The warm refit is SciPy's conjugate "
        "gradients on the harmonic system of one class, from the last solution, with a Jacobi "
        "preconditioner, to 1e-5. The large graph is random, with five links a vertex and two classes.\n"
    )
    print_table(
        ("graph", "model", "mean round", "99th percentile", "worst"),
        [
            (name, model, micro(times.mean()), micro(np.quantile(times, 0.99)), milli(times.max()))
            for name, costs in graphs.items()
            for model, times in costs.rounds.items()
        ],
    )
    small, large = graphs
    comparisons = (
        (small, "blend", "refit", 200),
        (large, "blend", "refit", 25_000),
        (large, "blend", "warm_refit", 3000),
        (small, "dprop", "refit", 50),
        (large, "dprop", "refit", 5000),
    )
    rows = []
    for name, model, peer, target in comparisons:
        cost = getattr(graphs[name], peer)
        ratio = cost / graphs[name].rounds[model].mean()
        rows.append((name, model, peer.replace("_", " "), milli(cost), f"{ratio:,.0f}", f"≥ {target:,}"))
    print_table(("graph", "model", "peer", "peer's time", "times faster", "target"), rows)
    print("![The cost of a round and of a refit against the graph's size](images/cost.png)")


if __name__ == "__main__":
    main()
