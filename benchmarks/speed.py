"""A round against incremental label propagation and against a refit, up to a million vertices."""

import statistics
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
from matplotlib.figure import Figure
from river.linear_model import LogisticRegression
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from benchmarks.common import LabelledGraph, print_table, public_graph, random_graph, refit_seconds, seconds
from benchmarks.pushes import Pushes
from benchmarks.rounds import LABELLED, MILLION, QUICK, Loaded, duration, round_times
from sapflow.models import forest_use

PLOT = Path(__file__).resolve().parent.parent / "docs" / "images" / "cost.png"
PUBLIC = ("pubmed", "github", "lastfm-asia")
MODELS = BLEND, _, VOTE = "`blend`", "`dprop`", "`vote`"
UNHALVED = "`blend`, had it kept [all 8 forests](blend.md#how-many-forests)"
PUSHES = {
    "pushes to 0.1": (0.1, 1.0),
    "pushes to 0.01": (0.01, 1.0),
    "pushes to 0.01, damped by 0.9": (0.01, 0.9),
    "pushes to 0.001": (0.001, 1.0),
}
RIVER, REFIT, WARM_REFIT = "River", "refit", "warm refit"
TURNS, SHORTEST_TURN = 10, 2000  # in a shorter one, the others have emptied the cache for too large a part


class Costs(NamedTuple):
    """`times` are those of each round, and `runs` the default model's retrainings among the rounds."""

    times: dict[str, np.ndarray]
    errors: dict[str, float]
    runs: int

    def cell(self, name: str) -> str:
        error = f" ({100 * self.errors[name]:.1f})" if name in self.errors else ""
        return duration(self.times[name].mean()) + error if name in self.times else ""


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


def river_rounds(model: LogisticRegression, pairs: list[tuple[int, int]]) -> np.ndarray:
    numbers = np.random.default_rng(pairs[0][0]).normal(size=(len(pairs), 3)).tolist()
    rows = [(dict(zip("abc", row, strict=True)), sum(row) > 0) for row in numbers]
    return round_times(model.predict_proba_one, model.learn_one, rows)


def measure(graph: LabelledGraph) -> Costs:
    n, known = len(graph.labels), max(2, int(LABELLED * len(graph.labels)))
    ours = {name: Loaded(graph, model=name.strip("`")) for name in MODELS}
    if n > forest_use.LARGE:
        with mock.patch.object(forest_use, "LARGE", n):
            ours[UNHALVED] = Loaded(graph)
    order = ours[BLEND].order[: known + n // 4]
    pairs = np.column_stack([order, graph.labels[order]])
    peers = {name: Pushes(graph, pairs[:known].tolist(), *settings) for name, settings in PUSHES.items()}
    works: dict[str, Callable[[list], np.ndarray]] = {
        **{name: lambda part, loaded=loaded: loaded.rounds(len(part)) for name, loaded in ours.items()},
        RIVER: partial(river_rounds, LogisticRegression()),
        **{name: partial(round_times, peer.predict, peer.update) for name, peer in peers.items()},
    }
    turns, before = defaultdict(list), ours[BLEND].engine.summary()["vertex_retraining"]["runs"]
    for part in np.array_split(pairs[known:], np.clip(n // 4 // SHORTEST_TURN, 1, TURNS)):
        for name, work in works.items():
            turns[name].append(work(part.tolist()))
    times, (asked, truths) = {name: np.concatenate(each) for name, each in turns.items()}, pairs[known:].T
    times[REFIT] = np.array([refit_seconds(graph, repeats=3 if n > 100_000 else 9)])
    times[WARM_REFIT] = np.array([warm_refit_seconds(graph)])
    errors = {name: loaded.engine.summary()["vertex"]["error"] for name, loaded in ours.items()}
    errors |= {name: np.mean(peer.field.guesses[asked] != truths) for name, peer in peers.items()}
    return Costs(times, errors, ours[BLEND].engine.summary()["vertex_retraining"]["runs"] - before)


def draw(costs: dict[int, Costs], path: Path = PLOT) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    lines = {
        "DiffusionClassifier, refit": (REFIT, "#c0392b", "s-"),
        "conjugate gradients, warm start": (WARM_REFIT, "#e08e0b", "^-"),
        "sapflow, default model": (BLEND, "#1f6fb2", "o-"),
        "label propagation, pushes to 0.01": ("pushes to 0.01", "#2e8b57", "v-"),
        "sapflow, neighbour vote": (VOTE, "#7f8c8d", "o--"),
    }
    for title, (name, colour, style) in lines.items():
        axes.loglog(
            list(costs), [c.times[name].mean() for c in costs.values()], style, color=colour, label=title
        )
    axes.set(xlabel="vertices (five links each)", ylabel="seconds to answer and learn one label")
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    measure(random_graph(10_000, 50_000))  # so that no round pays for Numba
    sizes = {n: measure(random_graph(n, 5 * n)) for n in (MILLION // 10**k for k in (3, 2, 1, 0)) if n > 99}
    graphs = {name: measure(public_graph(name)) for name in PUBLIC[: 1 if QUICK else None]}
    graphs[f"{MILLION:,} vertices"] = large = sizes[MILLION]
    if not QUICK:
        draw(sizes)
    print(
        "## Speed\n\n"
        "A round is one `predict` and one `update` from Python. From 5% of the labels, all methods take "
        "turns at the same rounds, on a quarter of the vertices. A cell is the mean round, retraining "
        "included, and the error in %. The large graph is random, with five links a vertex and two classes; "
        "four links in five are drawn inside a class.\n\n"
        "Pushes keep label propagation up to date in Numba, with class-mass normalisation, until no residual "
        "passes a tolerance. They take a fixed graph of numbered vertices, and answer with a class alone. "
        "River is its `LogisticRegression` on three numbers. The refit is scikit-network's "
        "`DiffusionClassifier`. The warm refit is SciPy's conjugate gradients on one class's harmonic "
        "system, from the last solution, with a Jacobi preconditioner, to 1e-5. Both have 5% of the labels.\n"
    )
    rows = [(name, *(costs.cell(name) for costs in graphs.values())) for name in large.times]
    of_blend: dict[str, Callable[[Costs], object]] = {
        "`blend`'s 99th percentile": lambda costs: duration(np.quantile(costs.times[BLEND], 0.99)),
        "its worst": lambda costs: duration(costs.times[BLEND].max()),
        "its retrainings": lambda costs: costs.runs,
        "its rounds in a refit's time": lambda c: f"{c.times[REFIT][0] / c.times[BLEND].mean():,.0f}",
    }
    rows += [(title, *map(figure, graphs.values())) for title, figure in of_blend.items()]
    print_table(("method", *graphs), rows)
    print("![The cost of a round and of a refit against the graph's size](images/cost.png)\n")
    print("At the largest size the blend keeps half of its forests, and spreads its retraining further.")


if __name__ == "__main__":
    main()
