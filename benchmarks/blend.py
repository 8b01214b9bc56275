"""The blend's calibration, its indifference to the weights' scale, its hard cases and its cost."""

import argparse
import statistics
import time
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from benchmarks.accuracy import linked, online, order_of
from benchmarks.common import GRAPHS, LabelledGraph, print_table, public_graph, random_graph
from sapflow import Engine


def calibration(names: Sequence[str]) -> None:
    rows = []
    for name in names:
        graph = public_graph(name)
        scores = online(linked(graph), graph, order_of(graph, 0))
        rows.append((name, f"{scores['calibration_error']:.4f}", "≤ 0.03", f"{scores['log_loss']:.3f}"))
    print_table(("graph", "expected calibration error", "target", "log loss"), rows)


def scaling(names: Sequence[str]) -> None:
    rows = []
    for name in names:
        graph = public_graph(name)
        engines = (linked(graph, weights=np.full(len(graph.edges), scale)) for scale in (1, 1e3, 1e-3))
        found = [100 * online(engine, graph, order_of(graph, 0))["error"] for engine in engines]
        move = max(abs(error - found[0]) for error in found)
        rows.append((name, *(f"{error:.2f}" for error in found), f"{move:.2f}", "≤ 1.5"))
    print_table(("graph", "error, %", "weights times 1,000", "over 1,000", "largest move", "target"), rows)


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
    header = (f"{name}, thinned", "positive share", "average precision", "precision at 0.1", "recall at 0.1")
    print_table(header, rows)


def round_times(engine: Engine, graph: LabelledGraph, vertices: Iterable[int]) -> list[float]:
    """The microseconds that each `predict` and `update` took together."""
    times = []
    for vertex in vertices:
        label, start = int(graph.labels[vertex]), time.perf_counter()
        engine.predict(vertex)
        engine.update(vertex, label)
        times.append(1e6 * (time.perf_counter() - start))
    return times


def cost(names: Sequence[str]) -> None:
    rows = []
    for name in names:
        graph = public_graph(name)
        engines = {model: linked(graph, model) for model in ("dprop", "blend")}
        times: dict[str, list[float]] = {model: [] for model in engines}
        for engine in engines.values():
            engine.predict(0, record=False)  # builds the forests
        for part in np.array_split(order_of(graph, 0), 10):  # in turns, so that noise meets both alike
            for model, engine in engines.items():
                times[model] += round_times(engine, graph, part.tolist())
        committees, blend = (statistics.fmean(times[model]) for model in engines)
        figures = (f"{committees:.1f}", f"{blend:.1f}", f"{blend / committees:.2f}", "≤ 1.5")
        rows.append((name, *figures, f"{np.percentile(times['blend'], 99):.0f}"))
    print_table(("graph", "committees, µs", "`blend`, µs", "ratio", "target", "99th percentile, µs"), rows)


def hub(spokes: int) -> None:
    """A round's work ends at the next question, so each timing includes one about an unknown vertex."""
    graph = random_graph(2 * spokes, 4 * spokes)
    centre = len(graph.labels)
    star = np.column_stack([np.full(spokes, centre), np.arange(spokes)])
    graph = LabelledGraph(np.concatenate([graph.edges, star]), np.append(graph.labels, 0))
    engine, order = linked(graph), np.random.default_rng(0).permutation(centre)
    online(engine, graph, order[:spokes])
    rest, medians = order[spokes:], {}
    places = {
        "away from the hub": rest[rest >= spokes],
        "next to it": rest[rest < spokes],
        "at it": [centre] * 500,
    }
    for place, vertices in places.items():
        times = []
        for vertex in map(int, vertices[:500]):
            start = time.perf_counter()
            round_times(engine, graph, [vertex])
            engine.delete(vertex)
            engine.predict("unknown", record=False)
            times.append(1e6 * (time.perf_counter() - start))
        medians[place] = statistics.median(times)
    ordinary = medians["away from the hub"]
    rows = [(place, f"{us:.0f}", f"{us / ordinary:.1f}", "< 100") for place, us in medians.items()]
    print_table(
        (f"a round and a delete, by a hub of {spokes:,} links", "median, µs", "ratio", "target"), rows
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small graphs")
    quick = parser.parse_args().quick
    large = ("polblogs",) if quick else ("pubmed", "github")
    print("## The blend\n")
    print(
        "`python -m benchmarks.blend` predicts every vertex once, in one random order with 8 trees. The "
        "calibration error is that of the answered class's probability, in ten bins. A round is one "
        "`predict` and one `update` from Python; `dprop` stands for the two committees, which it runs.\n"
    )
    calibration(large)
    scaling(("cora",) if quick else GRAPHS)
    hard_cases(1500 if quick else 9000)
    rare_class(large[-1])
    cost(large if quick else ("cora", "lastfm-asia", *large))
    hub(5000 if quick else 100_000)


if __name__ == "__main__":
    main()
