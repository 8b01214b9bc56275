"""The review queue: a scan against asking each vertex, questions during a scan, and what a watch costs."""

import http.client
import json
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.common import LabelledGraph, print_table, public_graph, random_graph, seconds
from benchmarks.rounds import MILLION, QUICK, Loaded, duration
from sapflow import Engine
from sapflow_protocols import save
from tests.protocols.live.parts import Served

WATCHED = ("pubmed", "github", "tolokers")
ABOVE = 0.5
TRIED = 20 if QUICK else 100  # labels around which every vertex is scored
SAMPLE, SERVED, TURNS = MILLION // 20, MILLION // 5, 10
QUIET = [{"op": "tick", "time": 0}] * 200


def scan(loaded: Loaded) -> None:
    engine, known = loaded.engine, len(loaded.engine.labels())
    sample = np.sort(loaded.order[known:][:SAMPLE]).tolist()
    asking = seconds(lambda: [engine.predict(vertex, record=False).probabilities[0] for vertex in sample])
    each = asking * (loaded.size - known) / len(sample)
    rows = {"`top`": seconds(lambda: engine.top(0)), "`predict_frame`": seconds(engine.predict_frame)}
    rows[f"`predict` on each, estimated from {len(sample):,}"] = each
    print_table(
        (f"{loaded.size:,} vertices", "time", "ratio to `predict` on each"),
        [(name, duration(cost), f"{cost / each:.2f}") for name, cost in rows.items()],
    )


def during_a_scan(engine: Engine) -> None:
    rng, rows = np.random.default_rng(0), []

    def latencies(record: bool, goes_on: Callable[[], bool]) -> list[float]:
        found, connection = [], http.client.HTTPConnection("127.0.0.1", service.port)
        while goes_on():
            question = json.dumps({"op": "predict", "vertex": int(rng.integers(SERVED)), "record": record})
            start = time.perf_counter()
            connection.request("POST", "/events", question.encode())
            connection.getresponse().read()
            found.append(time.perf_counter() - start)
        return found

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as threads:
        save(engine, Path(folder) / "state")
        service = Served(Path(folder)).start()
        try:
            service.post([{"op": "predict", "vertex": 0, "record": False}])  # builds the forests
            alone = seconds(lambda: service.get("/top?label=0"))
            for record in (True, False):
                until = time.monotonic() + (2 if QUICK else 5)
                usual = latencies(record, lambda until=until: time.monotonic() < until)
                scanning = threads.submit(seconds, lambda: service.get("/top?label=0"))
                during = latencies(record, lambda scanning=scanning: not scanning.done())
                before, meanwhile = np.quantile(usual, 0.99), np.quantile(during, 0.99)
                figures = duration(before), duration(meanwhile), f"{meanwhile / before:.1f}"
                rows.append(("recorded" if record else "not recorded", *figures, duration(scanning.result())))
        finally:
            service.kill()
    print(
        f"At {SERVED:,} vertices `GET /top` takes {duration(alone)} by itself. "
        "One client asks without a pause, over HTTP:\n"
    )
    header = ("lone question", "usual 99th percentile", "during the scan", "ratio", "the scan")
    print_table(header, rows)


def rarest(graph: LabelledGraph) -> int:
    return int(np.bincount(graph.labels).argmin())


def watch_costs(plain: Loaded, watched: Loaded, label: int) -> list[str]:
    """Two engines in one state take turns at the same rounds: first by calls, and then within `apply`."""
    count, figures = min(plain.size // 3, 30_000) // TURNS, []
    for feed in (Loaded.rounds, lambda twin, count: twin.engine.apply(list(twin.events(count)))):
        times = np.array([0, seconds(lambda: watched.engine.watch(label, ABOVE))])
        for _ in range(TURNS):
            times += [seconds(partial(feed, twin, count)) for twin in (plain, watched)]
        watched.engine.watch(label, None)
        figures.append(f"{duration(times[1] / count / TURNS)} ({times[1] / times[0]:.2f})")
    return figures


def reported_at_once(loaded: Loaded, label: int, as_confirmations: bool) -> list[str]:
    engine, counts = loaded.engine, np.zeros((2, 2), int)
    engine.watch(label, ABOVE)
    loaded.rounds(min(2000, loaded.size // 4))  # spends the first credit
    engine.apply(QUIET * (loaded.size // 25))  # one sweep
    labels = loaded.unlabelled(min(20 * TRIED, loaded.size // 4))
    if not as_confirmations:
        engine.apply(loaded.events(min(2000, loaded.size // 4)))
    after = engine.predict_frame().set_index("vertex")[f"p_{label}"]
    for vertex, truth in [pair for pair in labels if pair[1] == label or not as_confirmations][:TRIED]:
        engine.apply(QUIET * as_confirmations)
        engine.predict(vertex)
        flagged, earlier = (
            set(next(iter(engine._runtime.machine.watcher.watches.values())).scores),
            engine.summary(),
        )
        engine.update(vertex, truth)
        before, after = after, engine.predict_frame().set_index("vertex")[f"p_{label}"]
        if engine.summary()["vertex_retraining"]["runs"] != earlier["vertex_retraining"]["runs"]:
            continue
        alerted = {alert["vertex"] for alert in engine.alerts(earlier["alerts"])["alerts"]}
        for kind, floor in enumerate((ABOVE / (2 - ABOVE), ABOVE)):
            crossed = after.index[(after > ABOVE) & (before[after.index] <= floor)]
            crossed = {each for each in crossed if str(each) not in flagged}
            counts[kind] += len(crossed & alerted), len(crossed)
    return [f"{found / max(whole, 1):.0%} of {whole:,}" for found, whole in counts]


def main() -> None:
    print(
        "The default model, with 5% of the labels known. The large graph is that of [Speed](#speed). "
        "`top` uses both cores.\n"
    )
    warm = Loaded(small := random_graph(10_000, 50_000))  # so that no timing pays for Numba
    warm.engine.top(0)
    watch_costs(warm, Loaded(small), 0)
    large = random_graph(MILLION, 5 * MILLION)
    twins = Loaded(large), Loaded(large)
    scan(twins[0])
    at_a_million = (f"{MILLION:,} vertices", *watch_costs(*twins, 0))
    del twins
    during_a_scan(Loaded(random_graph(SERVED, 5 * SERVED)).engine)
    graphs = {name: public_graph(name) for name in WATCHED[: 1 if QUICK else None]}
    print(
        f"The mean round with one new watch on the rarest class, above {ABOVE}, and in brackets its ratio to "
        "that of an engine with none. The two take turns at a third of the vertices, or 30,000 at most.\n"
    )
    rows = [
        (name, *watch_costs(Loaded(graph), Loaded(graph), rarest(graph))) for name, graph in graphs.items()
    ]
    print_table(("graph", "by calls", "within `apply`"), [*rows, at_a_million])
    print(
        "A crossing is a vertex that rises past the threshold when a label comes, and a jump is a crossing"
        " that starts clearly below it. A cell is the share of those that raised an alert at once, over "
        f"{TRIED} labels, with every vertex scored before and after each. Crossings other than jumps can be"
        " anywhere in the graph, since each label also moves the learned weights. The sweep finds the rest"
        " later. Confirmations are labels of the watched class, 200 events apart. In a flood, every second"
        " event is a label. Labels that set off a retraining are left out.\n"
    )
    print_table(
        ("graph", "confirmations: jumps", "all crossings", "a flood: jumps", "all crossings"),
        [
            (
                name,
                *(x for kind in (True, False) for x in reported_at_once(Loaded(graph), rarest(graph), kind)),
            )
            for name, graph in graphs.items()
        ],
    )


if __name__ == "__main__":
    main()
