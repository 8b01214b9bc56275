"""Links and unlinks between questions."""

import time

import numpy as np

from benchmarks.common import LabelledGraph, print_table, random_graph
from benchmarks.rounds import MILLION, Loaded, duration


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
    rows, small = [], random_graph(1000, 5000)
    grow(Loaded(small), small, 500)  # so that no timing pays for Numba
    for n in (MILLION // 100, MILLION // 10, MILLION):
        graph = random_graph(n, 5 * n)
        link, asked, unlink = grow(Loaded(graph), graph, min(n // 5, 10_000))
        rows.append((f"{n:,}", *(f"{duration(each)} ({each / asked:.2f})" for each in (link, unlink))))
    print(
        "On a random graph with the default model, a vertex arrives with five links, is asked about and "
        "labelled, and one old link goes. In brackets is the time in such rounds.\n"
    )
    print_table(("vertices", "link", "unlink"), rows)


if __name__ == "__main__":
    main()
