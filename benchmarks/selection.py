"""The speed and memory of choosing edges and vertices, against scikit-network's refits."""

import sys
import tracemalloc
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.common import (
    LabelledGraph,
    print_table,
    public_graph,
    public_ratings,
    refit_seconds,
    seconds,
)
from sapflow import k_centers, suggest
from sapflow.offline.selection.network import Network

Job = Callable[[Network], Any]


def rated_pairs(name: str) -> LabelledGraph:
    """A signed network's shape. The peer needs vertex labels, and its time does not depend on them."""
    ends, names = pd.factorize(public_ratings(name)[["source", "target"]].to_numpy().ravel())
    edges = np.unique(np.sort(ends.reshape(-1, 2), axis=1), axis=0)
    return LabelledGraph(edges[edges[:, 0] != edges[:, 1]], np.arange(len(names)) % 2)


def lifted(graph: LabelledGraph, times: int) -> LabelledGraph:
    """A random lift: `times` copies of each vertex with the same degrees, wired across the copies."""
    size = len(graph.labels)
    shifts = np.random.default_rng(0).integers(times, size=len(graph.edges))
    copies = [
        graph.edges + size * np.column_stack([0 * shifts + i, (shifts + i) % times]) for i in range(times)
    ]
    return LabelledGraph(np.concatenate(copies), np.tile(graph.labels, times))


def perform(job: Job, graph: LabelledGraph) -> None:
    job(Network(range(len(graph.labels)), graph.edges))


def row(title: str, name: str, graph: LabelledGraph, job: Job, times: int) -> list[str]:
    tracemalloc.start()
    perform(job, graph)  # this loads the compiled code as well
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    large = lifted(graph, times)
    own, grown = seconds(lambda: perform(job, graph)), seconds(lambda: perform(job, large))
    return [
        f"{title}, {name}",
        f"{own:.2f}",
        f"{own / refit_seconds(graph):,.0f}",
        f"{peak / 1e6:,.0f} ({8 * len(graph.labels) ** 2 / 1e6:,.0f})",
        f"{grown:.1f}",
        f"{grown / own:.1f}",
        f"{grown / refit_seconds(large, repeats=1):,.0f}",
    ]


def main(quick: bool) -> None:
    signed, labelled, times = ("wiki-rfa", "lastfm-asia", 2) if quick else ("slashdot", "github", 10)
    graph = public_graph(labelled)
    jobs = [
        ("CCCC at ρ = 4 with its load", signed, rated_pairs(signed), lambda g: suggest(g, edges=True).load),
        ("100 centres at p = 2", labelled, graph, lambda g: k_centers(g, 100)),
        ("a first 100 by `uncertainty`", labelled, graph, lambda g: suggest(g, 100)),
    ]
    print(
        "Each time runs from arrays of edges to the choice. A refit is one fit of scikit-network's "
        f"`DiffusionClassifier` on the same graph. The larger graph is a random lift: {times} copies of "
        "every vertex and edge, wired across the copies. Memory is the peak that `tracemalloc` saw.\n"
    )
    header = [
        "job",
        "seconds",
        "refits",
        "MB (and that of a dense n × n matrix)",
        f"seconds at {times}×",
        "growth",
        f"refits at {times}×",
    ]
    print_table(header, [row(*job, times) for job in jobs])


if __name__ == "__main__":
    main("--quick" in sys.argv)
