"""Links and unlinks between questions."""

import time

import numpy as np

from benchmarks.common import LabelledGraph, print_table, random_graph
from benchmarks.rounds import MILLION, Loaded, micro


def grow(loaded: Loaded, graph: LabelledGraph, arrivals: int) -> list[float]:
    """The mean seconds of a link, a round and an unlink."""
    engine, clock, rng, totals = loaded.engine, time.perf_counter, np.random.default_rng(1), np.zeros(3)
    neighbours, leaving = (
        rng.integers(0, loaded.size, (arrivals, 5)).tolist(),
        graph.edges[:arrivals].tolist(),
    )
    for vertex, (others, old) in enumerate(zip(neighbours, leaving, strict=True), loaded.size):
        start = clock()
        for other in others:
            engine.link(vertex, other)
        engine.apply(())  # so that the work is not left for the question
        linked = clock()
        engine.predict(vertex)
        engine.update(vertex, others[0] % 2)
        engine.apply(())
        answered = clock()
        engine.unlink(*old)
        engine.apply(())
        totals += ((linked - start) / len(others), answered - linked, clock() - answered)
    return list(totals / arrivals)


def main() -> None:
    rows = []
    for n in (MILLION // 100, MILLION // 10, MILLION):
        graph = random_graph(n, 5 * n)
        link, asked, unlink = grow(Loaded(graph), graph, min(n // 5, 10_000))
        ratios = f"{link / asked:.2f}", f"{unlink / asked:.1f}"
        rows.append((f"{n:,}", micro(asked), micro(link), micro(unlink), *ratios))
    print("## A changing graph\n")
    print(
        "On a random graph with the default model, a vertex arrives with five links, is asked about and "
        "labelled, and one old link goes.\n"
    )
    header = ("vertices", "round", "link", "unlink", "link ÷ round (≤ 1)", "unlink ÷ round (≤ 10)")
    print_table(header, rows)


if __name__ == "__main__":
    main()
