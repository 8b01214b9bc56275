"""How a round grows with the graph, on the shapes that are hardest for a tree."""

import numpy as np

from benchmarks.common import LabelledGraph, print_table, random_graph
from benchmarks.rounds import MILLION, Loaded, micro

PARENTS = {
    "path": lambda v: v - 1,
    "star": lambda v: 0 * v,
    "comb": lambda v: np.where(v % 2, v - 1, v - 2),
}


def shape(name: str, n: int) -> LabelledGraph:
    if name not in PARENTS:
        return random_graph(n, 5 * n)
    children = np.arange(1, n)
    return LabelledGraph(np.column_stack([PARENTS[name](children), children]), np.arange(n) * 2 // n)


def round_seconds(name: str, n: int) -> tuple[float, float]:
    """With ten labels, and then with 5%."""
    loaded = Loaded(shape(name, n), share=10 / n)
    count = min(n // 4, 20_000)
    few = loaded.rounds(count, forget=True).mean()
    loaded.engine.load_labels(loaded.unlabelled(n // 20))
    return few, loaded.rounds(min(count, n // 10)).mean()


def main() -> None:
    small, rows = MILLION // 100, []
    for name in (*PARENTS, "random"):
        times = zip(("10", "5%"), round_seconds(name, small), round_seconds(name, MILLION), strict=True)
        rows += [(name, known, micro(a), micro(b), f"{b / a:.1f}") for known, a, b in times]
    print("## Shapes of graph\n")
    print(
        "The mean round of the default model. With 10 labels, each round also deletes its label again, so "
        "that labels stay few and far away. The target for growth is at most 5 times.\n"
    )
    print_table(("shape", "labels", f"{small:,} vertices", f"{MILLION:,} vertices", "growth"), rows)


if __name__ == "__main__":
    main()
