"""The blend's calibration, its indifference to the weights' scale, and its hard cases."""

import argparse
from collections.abc import Iterator, Sequence

import numpy as np

from benchmarks.accuracy import linked, online, order_of
from benchmarks.common import GRAPHS, LabelledGraph, print_table, public_graph, random_graph


def calibration(names: Sequence[str]) -> None:
    rows = []
    for name in names:
        graph = public_graph(name)
        scores = online(linked(graph), graph, order_of(graph, 0))
        rows.append((name, f"{scores['calibration_error']:.4f}", f"{scores['log_loss']:.3f}"))
    print_table(("graph", "expected calibration error", "log loss"), rows)


def scaling(names: Sequence[str]) -> None:
    moves = {}
    for name in names:
        graph = public_graph(name)
        engines = (linked(graph, weights=np.full(len(graph.edges), scale)) for scale in (1, 1e3, 1e-3))
        found = [100 * online(engine, graph, order_of(graph, 0))["error"] for engine in engines]
        moves[name] = max(abs(error - found[0]) for error in found)
    print(
        f"Multiplying or dividing all weights by 1,000 moves the error by at most {max(moves.values()):.2f} "
        f"points on {len(moves)} graphs, most on {max(moves, key=moves.get)}.\n"
    )


def hard_streams(n: int) -> Iterator[tuple[str, LabelledGraph, np.ndarray]]:
    """Synthetic graphs of `n` vertices in three classes, each with its order of arrival."""
    rng, alike = np.random.default_rng(0), random_graph(n, 5 * n, 3)
    order = rng.permutation(n)
    yield "linked vertices agree", alike, order
    differing = np.column_stack([alike.edges[:, 0], (alike.edges[:, 1] + 1) % n])
    yield "linked vertices differ", alike._replace(edges=differing), order
    changed = (alike.labels + (np.argsort(order) >= n // 3)) % 3
    yield "each community changes class a third of the way in", alike._replace(labels=changed), order
    yield "the classes' frequencies drift", alike, np.argsort(alike.labels / 2 + rng.random(n))
    late = np.where(alike.labels == 2, 0.8 + 0.2 * rng.random(n), rng.random(n))
    yield "one class appears late", alike, np.argsort(late)


def hard_cases(n: int) -> None:
    rows = []
    for title, graph, order in hard_streams(n):
        scores = online(linked(graph), graph, order)
        alone = [scores["baselines"][name] for name in ("majority", "vote", "shazoo", "dprop")]
        rows.append((title, *(f"{100 * block['error']:.1f}" for block in (*alone, scores))))
    print_table(("synthetic stream: error, %", "majority", "`vote`", "`shazoo`", "`dprop`", "`blend`"), rows)


def rare_class(name: str) -> None:
    """Keep so few labels of the smaller class that they are 1% of the trials."""
    graph, rows = public_graph(name), []
    order, rare = order_of(graph, 0), int(np.bincount(graph.labels).argmin())
    positive = graph.labels[order] == rare
    order = order[
        ~positive | (np.random.default_rng(1).random(len(order)) < (~positive).sum() / 99 / positive.sum())
    ]
    graph = graph._replace(labels=(graph.labels == rare).astype(int))
    for model in ("vote", "dprop", "blend"):
        scores = online(linked(graph, model), graph, order)
        own = scores["classes"]["1"]
        at = next(entry for entry in own["thresholds"] if entry["threshold"] == 0.1)
        figures = (own["trials"] / scores["trials"], own["average_precision"], at["precision"], at["recall"])
        rows.append((f"`{model}`", *(f"{figure or 0:.3f}" for figure in figures)))
    header = (
        f"{name}, with one class made rare",
        "positive share",
        "average precision",
        "precision at 0.1",
        "recall at 0.1",
    )
    print_table(header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small graphs")
    quick = parser.parse_args().quick
    large = ("polblogs",) if quick else ("pubmed", "github")
    print(
        "Every vertex is predicted once, in one random order. The calibration error is that of the answered "
        "class's probability, in ten bins. The blend's cost is under [Speed](#speed).\n"
    )
    calibration(large)
    scaling(("cora",) if quick else GRAPHS)
    hard_cases(1500 if quick else 9000)
    rare_class(large[-1])


if __name__ == "__main__":
    main()
