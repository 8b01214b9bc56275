"""How a round grows with the graph, on the shapes that are hardest for a tree."""

import numpy as np

from benchmarks.common import LabelledGraph, print_table, random_graph
from benchmarks.rounds import MILLION, Loaded, duration, round_times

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


def by_a_hub(spokes: int) -> list[str]:
    """The median round with a delete: away from the hub, next to it, and at it."""
    graph = random_graph(2 * spokes, 4 * spokes)
    centre = len(graph.labels)
    star = np.column_stack([np.full(spokes, centre), np.arange(spokes)])
    loaded = Loaded(LabelledGraph(np.concatenate([graph.edges, star]), np.append(graph.labels, 0)), 0.5)
    engine, rest = loaded.engine, loaded.order[loaded.size // 2 :]

    def update_and_delete(vertex: int, label: int) -> None:
        engine.update(vertex, label)
        engine.delete(vertex)
        engine.apply(())

    engine.delete(centre)
    places = rest[(rest >= spokes) & (rest != centre)][:500], rest[rest < spokes][:500], np.full(500, centre)
    rounds = (np.column_stack([vertices, loaded.labels[vertices]]).tolist() for vertices in places)
    return [duration(np.median(round_times(engine.predict, update_and_delete, pairs))) for pairs in rounds]


def main() -> None:
    small, rows = MILLION // 100, []
    round_seconds("random", MILLION // 50)  # so that no round pays for Numba
    for name in (*PARENTS, "random"):
        times = zip(round_seconds(name, small), round_seconds(name, MILLION), strict=True)
        rows.append((name, *(f"{duration(a)} → {duration(b)} ({b / a:.1f})" for a, b in times)))
    print(
        f"How the default model's mean round grows from {small:,} vertices to {MILLION:,}. With 10 labels, "
        "each round also deletes its label again, so that labels stay few and far away.\n"
    )
    print_table(("shape", "10 labels", "5% labelled"), rows)
    away, beside, at = by_a_hub(MILLION // 10)
    print(
        f"With a hub of {MILLION // 10:,} links and half the labels, the median round with a delete takes "
        f"{away} away from the hub, {beside} next to it, and {at} at it."
    )


if __name__ == "__main__":
    main()
