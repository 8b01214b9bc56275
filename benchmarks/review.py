"""The review queue: a scan against asking each vertex, questions during a scan, and what a watch costs."""

import copy
import gc
import http.client
import json
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.common import LabelledGraph, print_table, public_graph, random_graph, seconds
from benchmarks.rounds import MILLION, QUICK, Loaded, micro, milli
from sapflow import Engine
from sapflow_protocols import save
from tests.protocols.live.parts import Served

WATCHED = ("pubmed", "github", "tolokers")
ABOVE = 0.5
TRIED = 20 if QUICK else 200  # labels around which every vertex is scored
QUIET = [{"op": "tick", "time": 0}] * 200


def scan(engine: Engine) -> None:
    known = engine.labels()
    unlabelled = [vertex for vertex in engine.vertices() if vertex not in known]
    engine.top(0)
    top = seconds(lambda: engine.top(0), 3)
    each = seconds(lambda: [engine.predict(vertex, record=False).probabilities[0] for vertex in unlabelled])
    frame = seconds(engine.predict_frame)
    rows = [("`top`", top, "≤ 0.2"), ("`predict_frame`", frame, ""), ("`predict` on each in turn", each, "")]
    print_table(
        (f"{MILLION:,} vertices", "time", "against asking each", "target"),
        [(name, f"{cost:.1f} s", f"{cost / each:.2f}", target) for name, cost, target in rows],
    )


def during_a_scan(engine: Engine) -> None:
    rng, rows = np.random.default_rng(0), []

    def latencies(record: bool, goes_on: Callable[[], bool]) -> list[float]:
        found, connection = [], http.client.HTTPConnection("127.0.0.1", service.port)
        while goes_on():
            question = json.dumps({"op": "predict", "vertex": int(rng.integers(MILLION)), "record": record})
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
                until = time.monotonic() + (2 if QUICK else 15)
                usual = latencies(record, lambda until=until: time.monotonic() < until)
                scanning = threads.submit(seconds, lambda: service.get("/top?label=0"))
                during = latencies(record, lambda scanning=scanning: not scanning.done())
                before, meanwhile = np.quantile(usual, 0.99), np.quantile(during, 0.99)
                figures = milli(before), milli(meanwhile), f"{meanwhile / before:.1f}", "≤ 5"
                rows.append(
                    ("recorded" if record else "not recorded", *figures, f"{scanning.result():.0f} s")
                )
        finally:
            service.kill()
    print(f"`GET /top` takes {alone:.0f} s by itself. One client asks without a pause, over HTTP:\n")
    header = ("lone question", "usual 99th percentile", "during the scan", "ratio", "target", "the scan")
    print_table(header, rows)


def rarest(graph: LabelledGraph) -> int:
    return int(np.bincount(graph.labels).argmin())


def watch_costs(loaded: Loaded, label: int) -> list[str]:
    """The least of five runs from one state, with and without the watch, in turns."""
    count, figures = min(loaded.size // 2, 30_000), []
    for feed in (Loaded.rounds, lambda twin, count: twin.engine.apply(list(twin.events(count)))):
        times = np.zeros((5, 2))
        for run, watches in np.ndindex(times.shape):
            twin = None
            gc.collect()
            twin = copy.deepcopy(loaded)
            twin.engine.predict(twin.unlabelled(1)[0][0], record=False)  # builds the forests
            start = time.perf_counter()
            if watches:
                twin.engine.watch(label, ABOVE)
            feed(twin, count)
            times[run, watches] = (time.perf_counter() - start) / count
        plain, watched = times.min(axis=0)
        figures += [micro(plain), f"{watched / plain:.2f}"]
    return figures


def reported_at_once(loaded: Loaded, label: int, as_confirmations: bool) -> list[str]:
    engine, counts = loaded.engine, np.zeros((2, 2), int)
    engine.watch(label, ABOVE)
    loaded.rounds(min(2000, loaded.size // 4))  # spends the first credit
    engine.apply(QUIET * (loaded.size // 25))  # one sweep
    labels = loaded.unlabelled(min(20 * TRIED, loaded.size // 4))
    if not as_confirmations:
        engine.apply(loaded.events(min(2000, loaded.size // 4)))
    for vertex, truth in [pair for pair in labels if pair[1] == label or not as_confirmations][:TRIED]:
        engine.apply(QUIET * as_confirmations)
        engine.predict(vertex)
        flagged = set(next(iter(engine._machine.watcher.watches.values())).scores)
        before, earlier = engine.predict_frame().set_index("vertex")[f"p_{label}"], engine.summary()
        engine.update(vertex, truth)
        if engine.summary()["vertex_retraining"]["runs"] != earlier["vertex_retraining"]["runs"]:
            continue
        after = engine.predict_frame().set_index("vertex")[f"p_{label}"]
        alerted = {alert["vertex"] for alert in engine.alerts(earlier["alerts"])["alerts"]}
        for kind, floor in enumerate((ABOVE / (2 - ABOVE), ABOVE)):
            crossed = after.index[(after > ABOVE) & (before[after.index] <= floor)]
            crossed = {each for each in crossed if str(each) not in flagged}
            counts[kind] += len(crossed & alerted), len(crossed)
    return [f"{found / max(whole, 1):.0%} of {whole:,}" for found, whole in counts]


def main() -> None:
    print("## The review queue\n")
    print(
        "The default model, with 5% of the labels known. The large graph is that of [Speed](#speed). "
        "`top` uses both cores.\n"
    )
    large = Loaded(random_graph(MILLION, 5 * MILLION))
    scan(large.engine)
    during_a_scan(large.engine)
    graphs = {name: public_graph(name) for name in WATCHED[: 1 if QUICK else None]}
    print(
        f"One watch on the rarest class, above {ABOVE}, in a stream of rounds, with its first sweep counted: "
        "the least of five runs each. The target is at most 2 times.\n"
    )
    rows = [(name, *watch_costs(Loaded(graph), rarest(graph))) for name, graph in graphs.items()]
    rows.append((f"{MILLION:,} vertices", *watch_costs(large, 0)))
    print_table(("graph", "round", "times, with a watch", "round in `apply`", "times, with a watch"), rows)
    print(
        f"Crossings that the label's own event reports, over {TRIED} labels, with every vertex scored before "
        "and after each. A jump starts clearly below. Other crossings can be anywhere in the graph, since "
        "each label also moves the learned weights. The sweep finds the rest. "
        "Confirmations are labels of the watched class, 200 events apart; in rounds, every second event is "
        "a label. Labels that set off a retraining are left out.\n"
    )
    print_table(
        ("graph", "confirmations: jumps", "all crossings", "rounds: jumps", "all crossings"),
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
