"""What a removal costs, in time and in rounds of `dprop` on the same graph."""

import time
from collections.abc import Callable

import numpy as np

from benchmarks.common import LabelledGraph, print_table, random_graph, seconds
from benchmarks.rounds import MILLION, Loaded, duration
from sapflow import Engine

UNLINKS = MILLION // 100


def with_hubs(n: int) -> LabelledGraph:
    """Degrees follow a power law with exponent 2.5."""
    ends = (n * np.random.default_rng(0).random((5 * n, 2)) ** 3).astype(np.int64)
    codes = np.random.default_rng(1).permutation(np.unique(ends.min(axis=1) * n + ends.max(axis=1)))
    return LabelledGraph(np.column_stack(np.divmod(codes[codes // n != codes % n], n)), np.arange(n) % 2)


def grid(n: int) -> LabelledGraph:
    side = int(n**0.5)
    cells = np.arange(side * side).reshape(side, side)
    edges = np.vstack([np.column_stack([c[:-1].ravel(), c[1:].ravel()]) for c in (cells, cells.T)])
    return LabelledGraph(np.random.default_rng(0).permutation(edges), cells.ravel() * 2 // side**2)


def halves(n: int, bridges: int) -> LabelledGraph:
    """The bridges come first."""
    half = random_graph(n // 2, 5 * n // 2)
    joins = [(vertex, vertex + n // 2) for vertex in range(bridges)]
    return LabelledGraph(np.vstack([joins, half.edges, half.edges + n // 2]), np.tile(half.labels, 2))


def unlinks(name: str, graph: LabelledGraph, count: int, first: int = 0) -> tuple[str, ...]:
    """Some links go one by one, each with a question after it. A few bridges are put back."""
    loaded, times = Loaded(graph, model="dprop"), []
    engine, usual = loaded.engine, loaded.rounds(UNLINKS).mean()
    for edge in graph.edges[first : first + count].tolist():
        start = time.perf_counter()
        engine.unlink(*edge)
        engine.predict(edge[0], record=False)
        times.append(time.perf_counter() - start)
        if count < UNLINKS:
            engine.link(*edge)
            engine.predict(edge[0], record=False)
    usual = (usual + loaded.rounds(UNLINKS).mean()) / 2
    figures = (
        f"{duration(each)} ({each / usual:,.{int(each < 10 * usual)}f})"
        for each in (np.mean(times), max(times))
    )
    return name, f"{count:,}", *figures


def hub_of_links(partners: int) -> float:
    engine = Loaded(random_graph(2 * partners, 10 * partners), model="dprop").engine
    engine.load_links([*range(partners), "hub"], range(partners), [partners] * partners)
    engine.predict(0)
    return seconds(lambda: (engine.erase("hub"), engine.predict(0)))


def hub_of_signs(partners: int) -> float:
    """The partners form a chain, which is the worst for the camps."""
    engine = Engine("dprop", retrain_every=0)
    engine.load_signs([*(("hub", v, 1) for v in range(partners)), *((v, v + 1, -1) for v in range(partners))])
    return seconds(lambda: (engine.erase("hub"), engine.predict_edge(0, 2)))


def expiry(rows: int) -> float:
    """Of rows with two entities and a number, which all come in one day."""
    schema = {"time": "time", "entities": {"card": "card", "shop": "shop"}, "numbers": ["amount"]}
    engine, rng = Engine(schema=schema, keep_links="30d"), np.random.default_rng(0)
    cells = zip(
        range(rows),
        np.linspace(1e9, 1e9 + 86_400, rows).tolist(),
        *rng.integers(0, [[rows // 20], [500], [100]], (3, rows)).tolist(),
        strict=True,
    )
    engine.apply(
        [
            {"op": "row", "values": dict(zip(("id", "time", "card", "shop", "amount"), row, strict=True))}
            for row in cells
        ]
    )
    return seconds(lambda: engine.apply([{"op": "tick", "time": 1.1e9}]))


def hubs(name: str, erase: Callable[[int], float]) -> tuple[str, ...]:
    small, large = np.median([(erase(UNLINKS), erase(10 * UNLINKS)) for _ in range(3)], axis=0)
    return name, duration(small), duration(large), f"{large / small:.1f}"


def main() -> None:
    unlinks("", grid(4 * UNLINKS), 1000)  # so that no timing pays for Numba
    rows = [
        unlinks("random, five links a vertex", random_graph(MILLION, 5 * MILLION), UNLINKS),
        unlinks("the same, with a power law of degrees", with_hubs(MILLION), UNLINKS),
        unlinks("two random halves, joined by three links", halves(MILLION, 3), 5 * UNLINKS, first=3),
        unlinks("a square grid", grid(MILLION), UNLINKS),
        unlinks("the one link between two such halves", halves(MILLION, 1), 1),
        unlinks("each of three links between them", halves(MILLION, 3), 3),
    ]
    print(
        f"At {MILLION:,} vertices, an `unlink` and a question about its end, and in brackets the same in "
        "rounds of `dprop` on that graph. The halves and the grid are "
        "[the slow cases](../theory/algorithms.md#when-a-forests-link-is-removed).\n"
    )
    print_table(("graph", "unlinks", "mean", "worst"), rows)
    print(
        "An `erase` and the next question, as the median of three. The hub is linked to half of a random "
        "graph, or signs each vertex of a chain.\n"
    )
    header = ("hub of", f"{UNLINKS:,} partners", f"{10 * UNLINKS:,} partners", "growth")
    print_table(header, [hubs("links", hub_of_links), hubs("signs", hub_of_signs)])
    taken = np.median([expiry(10 * UNLINKS) for _ in range(3)])
    print(f"A tick at which {10 * UNLINKS:,} rows expire, each with two entities, takes {duration(taken)}.")


if __name__ == "__main__":
    main()
