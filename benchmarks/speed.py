"""A round against incremental label propagation and against a refit, up to a million vertices."""

import statistics
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from river.linear_model import LogisticRegression
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg
from sknetwork.classification import DiffusionClassifier

from benchmarks.common import IMAGES, LabelledGraph, print_table, public_graph, random_graph, seconds
from benchmarks.pushes import Pushes
from benchmarks.rounds import LABELLED, MILLION, QUICK, Loaded, duration, round_times
from sapflow.events import parse

PLOT = IMAGES / "error-and-time.png"
PUBLIC = ("pubmed", "github", "lastfm-asia")
MODELS = BLEND, PUSH, *_ = "`blend`", "`push`", "`shazoo`", "`dprop`", "`vote`"
IN_BATCHES = {f"{name}, in `apply`": name for name in (BLEND, PUSH)}
PUSHES = {
    "bare pushes to 0.1": (0.1, 1.0),
    "bare pushes to 0.03": (0.03, 1.0),
    "bare pushes to 0.01": (0.01, 1.0),
    "bare pushes to 0.001": (0.001, 1.0),
    "bare pushes to 0.01, damped by 0.9": (0.01, 0.9),
}
RIVER, REFIT, WARM_REFIT = "River", "refit", "warm refit"
TURNS, SHORTEST_TURN = 10, 2000  # in a shorter one, the others have emptied the cache for too large a part
_COLOURS = {"blend": "#1f6fb2", "push": "#8e44ad", "shazoo": "#e08e0b", "dprop": "#c0392b", "vote": "#8c564b"}


class Costs(NamedTuple):
    """`times` are those of each round, and `runs` the default model's retrainings among the rounds."""

    times: dict[str, np.ndarray]
    errors: dict[str, float]
    runs: int

    def mean(self, name: str) -> float:
        return float(self.times[name].mean())

    def cell(self, name: str) -> str:
        return duration(self.mean(name)) + (
            f" ({100 * self.errors[name]:.2f})" if name in self.errors else ""
        )

    def against_pushes(self) -> str:
        """The quickest bare pushes that err no more than `push`, or else the most accurate."""
        as_good = [name for name in PUSHES if self.errors[name] <= self.errors[PUSH]]
        peer = min(as_good, key=self.mean) if as_good else min(PUSHES, key=self.errors.__getitem__)
        return f"{self.mean(f'{PUSH}, in `apply`') / self.mean(peer):.2f}"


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


def refits(graph: LabelledGraph, pairs: np.ndarray, known: int) -> tuple[np.ndarray, float]:
    """The times of fits at even steps, and their error on the rounds until the next."""
    adjacency, labels, times, wrong = graph.adjacency(), np.full(len(graph.labels), -1), [], 0
    labels[pairs[:known, 0]] = pairs[:known, 1]
    for asked, truths in (part.T for part in np.array_split(pairs[known:], TURNS)):
        model = DiffusionClassifier()
        times.append(seconds(partial(model.fit, adjacency, labels)))
        wrong, labels[asked] = wrong + np.count_nonzero(model.labels_[asked] != truths), truths
    return np.array(times), wrong / (len(pairs) - known)


def in_one_batch(loaded: Loaded, pairs: list) -> np.ndarray:
    events = list(map(parse, loaded.events(len(pairs))))
    return np.full(len(pairs), seconds(lambda: loaded.engine.apply(events)) / len(pairs))


def measure(graph: LabelledGraph) -> Costs:
    n, known = len(graph.labels), max(2, int(LABELLED * len(graph.labels)))
    ours = {
        name: Loaded(graph, model=IN_BATCHES.get(name, name).strip("`")) for name in (*MODELS, *IN_BATCHES)
    }
    order = ours[BLEND].order[: known + n // 4]
    pairs = np.column_stack([order, graph.labels[order]])
    peers = {name: Pushes(graph, pairs[:known].tolist(), *settings) for name, settings in PUSHES.items()}
    works: dict[str, Callable[[list], np.ndarray]] = {
        **{name: lambda part, name=name: ours[name].rounds(len(part)) for name in MODELS},
        **{name: partial(in_one_batch, ours[name]) for name in IN_BATCHES},
        **{name: partial(round_times, peer.predict, peer.update) for name, peer in peers.items()},
        RIVER: partial(river_rounds, LogisticRegression()),
    }
    turns, before = defaultdict(list), ours[BLEND].engine.summary()["vertex_retraining"]["runs"]
    for part in np.array_split(pairs[known:], np.clip(n // 4 // SHORTEST_TURN, 1, TURNS)):
        for name, work in works.items():
            turns[name].append(work(part.tolist()))
    times, (asked, truths) = {name: np.concatenate(each) for name, each in turns.items()}, pairs[known:].T
    errors = {name: loaded.engine.summary()["vertex"]["error"] for name, loaded in ours.items()}
    errors |= {name: np.mean(peer.field.guesses[asked] != truths) for name, peer in peers.items()}
    times[REFIT], errors[REFIT] = refits(graph, pairs, known)
    times[WARM_REFIT] = np.array([warm_refit_seconds(graph)])
    return Costs(times, errors, ours[BLEND].engine.summary()["vertex_retraining"]["runs"] - before)


def draw(graphs: dict[str, Costs], path: Path = PLOT) -> None:
    figure = Figure(figsize=(9, 6.5), layout="constrained")
    *undamped, damped = PUSHES
    lines = [
        ("bare pushes, to 0.1 … 0.001", undamped, {"color": "#2e8b57", "marker": "v"}),
        ("bare pushes, damped", [damped], {"color": "#2e8b57", "marker": "^", "linestyle": ""}),
        ("a refit for each label", [REFIT], {"color": "#555555", "marker": "s", "linestyle": ""}),
    ]
    for name in (*MODELS, *IN_BATCHES):
        colour = _COLOURS[IN_BATCHES.get(name, name).strip("`")]
        style = {
            "color": colour,
            "marker": "o",
            "linestyle": "",
            "mfc": "none" if name in IN_BATCHES else colour,
        }
        lines.append((name.replace("`", ""), [name], style))
    for axes, (title, costs) in zip(figure.subplots(2, 2).flat, graphs.items(), strict=True):
        for label, names, style in lines:
            points = [(1e6 * costs.mean(name), 100 * costs.errors[name]) for name in names]
            axes.loglog(*np.transpose(points), label=label, markersize=7, **style)
        axes.set(title=title, xlabel="microseconds a round", ylabel="error, %")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(lambda error, _: f"{error:g}" * (f"{error:e}"[0] not in "6789"))
        axes.grid(alpha=0.3, which="both", axis="y")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    measure(random_graph(20_000, 100_000))  # so that no round pays for Numba
    graphs = {name: measure(public_graph(name)) for name in PUBLIC[: 1 if QUICK else None]}
    graphs[f"{MILLION:,} vertices"] = large = measure(random_graph(MILLION, 5 * MILLION))
    if not QUICK:
        draw(graphs)
    print(
        "A round is one `predict` and one `update` from Python, or the same two events in a list for "
        "`apply`. All methods start with 5% of the labels, and take turns at the same rounds on a quarter "
        "of the vertices. A cell is the mean time of a round, retraining included, with the error in % in "
        "brackets. The large graph is random, with five links a vertex and two classes; four links in five"
        " are drawn inside a class.\n\nThe bare pushes keep label propagation up to date in Numba, with "
        "class-mass normalisation, until no residual passes a tolerance. They take a fixed graph of "
        "numbered vertices, and answer with a class alone. River is its `LogisticRegression` on three "
        f"numbers. The refit is scikit-network's `DiffusionClassifier`, whose error is that of {TURNS} fits"
        " at even steps. The warm refit is SciPy's conjugate gradients on one class's harmonic system, "
        "from the last solution, with a Jacobi preconditioner, to 1e-5, at 5% of the labels.\n"
    )
    rows = [(name, *(costs.cell(name) for costs in graphs.values())) for name in large.times]
    others: dict[str, Callable[[Costs], object]] = {
        "ratio of `push` in `apply` to the quickest bare pushes that err no more": Costs.against_pushes,
        "`blend`: the 99th percentile of a round": lambda costs: duration(
            np.quantile(costs.times[BLEND], 0.99)
        ),
        "`blend`: the slowest round": lambda costs: duration(costs.times[BLEND].max()),
        "`blend`: the number of retraining runs": lambda costs: costs.runs,
    }
    rows += [(title, *map(figure, graphs.values())) for title, figure in others.items()]
    print_table(("method", *graphs), rows)


if __name__ == "__main__":
    main()
