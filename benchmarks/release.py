"""This checkout against the last release. Each has a process, and they take turns at short pieces of work.

Run it to see what a change has done to the speed. The manual describes the present, and has no such section.
"""

import compileall
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from benchmarks.common import ROOT, print_table, public_graph, public_ratings, random_graph, seconds
from benchmarks.rounds import MILLION, QUICK, Loaded, duration
from benchmarks.startup import MARKETPLACE, PAYMENTS, from_an_empty_cache

RELEASE, PACKAGES = "089baa7", ("engine", "protocols")
TURNS = 2 if QUICK else 12
Turn = Callable[[], float]


@contextlib.contextmanager
def checked_out() -> Iterator[Path]:
    """The release's two packages. They and this checkout's get byte code, as when installed."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", RELEASE, *PACKAGES], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
        for root in (folder, ROOT):
            for package in PACKAGES:
                compileall.compile_dir(Path(root, package), quiet=2)
        yield Path(folder)


def environment(root: Path) -> dict[str, str]:
    return os.environ | {"PYTHONPATH": os.pathsep.join(str(root / package) for package in PACKAGES)}


def rounds(model: str, name: str = "") -> Turn:
    """On a quarter of the vertices. A small graph starts afresh for each turn."""
    graph = public_graph(name) if name else random_graph(MILLION, 5 * MILLION)
    if name:
        return lambda: Loaded(graph, model=model).rounds(len(graph.labels) // 4).mean()
    loaded = Loaded(graph, model=model)
    return lambda: loaded.rounds(MILLION // 4 // (1 + TURNS)).mean()


def sign_rounds() -> Turn:
    from sapflow import Engine

    engine, rows = Engine(), public_ratings("bitcoin-otc").iloc[:, :3].itertuples(index=False)

    def some() -> None:
        for _, (a, b, rating) in zip(range(1500), rows, strict=False):
            engine.predict_edge(a, b)
            engine.update_edge(a, b, rating)

    return lambda: seconds(some) / 1500


def single_links() -> Turn:
    from sapflow import Engine

    edges = public_graph("pubmed").edges.tolist()

    def link_all() -> None:
        engine = Engine()
        for a, b in edges:
            engine.link(a, b)
        engine.summary()

    return lambda: seconds(link_all) / len(edges)


def replayed(log: Path) -> Turn:
    from sapflow import Engine
    from sapflow_protocols.formats.events import encode_answers
    from sapflow_protocols.replay import replay

    def once() -> float:
        engine, start = Engine(), time.perf_counter()
        replay(engine, [log], encode_answers, print)
        return (time.perf_counter() - start) / engine.summary()["events"]

    return once


def backtested() -> Turn:
    from sapflow_protocols import backtest

    columns = {
        "entities": ["card", "shop"],
        "features": "amount",
        "time_column": "time",
        "label_column": "outcome",
    }
    return lambda: seconds(lambda: backtest(PAYMENTS, positive="fraud", delay="3d", **columns)) / 6000


def pubmed_log() -> Iterator[dict]:
    graph = public_graph("pubmed")
    yield from ({"op": "link", "edge": edge} for edge in graph.edges.tolist())
    for vertex in np.random.default_rng(0).permutation(len(graph.labels)).tolist():
        yield {"op": "predict", "vertex": vertex}
        yield {"op": "update", "vertex": vertex, "label": int(graph.labels[vertex])}


CASES: dict[str, Callable[[Path], Turn]] = {
    "a round on pubmed": lambda folder: rounds("blend", "pubmed"),
    "a round on github": lambda folder: rounds("blend", "github"),
    "a round on lastfm-asia": lambda folder: rounds("blend", "lastfm-asia"),
    "a round at a million vertices": lambda folder: rounds("blend"),
    "a round of `dprop` on pubmed": lambda folder: rounds("dprop", "pubmed"),
    "a round of `vote` on pubmed": lambda folder: rounds("vote", "pubmed"),
    "a round of signs on bitcoin-otc": lambda folder: sign_rounds(),
    "a call of `link`": lambda folder: single_links(),
    "an event of pubmed's log, replayed": lambda folder: replayed(folder / "pubmed.jsonl"),
    "an event of the marketplace's log, replayed": lambda folder: replayed(MARKETPLACE),
    "a row of the sample payments, backtested": lambda folder: backtested(),
}


def serve(case: str, folder: Path) -> None:
    from sapflow import Engine

    rng, engine = np.random.default_rng(0), Engine(retrain_every=200)  # so that no turn compiles a trainer
    for a, b, label in rng.integers(0, (500, 500, 2), (500, 3)).tolist():
        engine.link(a, b + 500)
        engine.update(a, label)
        engine.update_edge(a, b + 500, bool(label))
    turn = CASES[case](folder)
    for _ in sys.stdin:
        print(turn(), flush=True)


def compare(case: str, folder: Path) -> tuple[str, ...]:
    workers = [
        subprocess.Popen(
            [sys.executable, "-m", "benchmarks.release", case, str(folder), *["--quick"] * QUICK],
            env=environment(root),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        for root in (folder, ROOT)
    ]
    times: list[list[float]] = [[], []]
    for turn in range(1 + TURNS):
        for side in (turn % 2, 1 - turn % 2):
            print(file=workers[side].stdin, flush=True)
            times[side].append(float(workers[side].stdout.readline()))
    for worker in workers:
        worker.communicate()
    old, new = np.array(times)[:, 1:]  # the first turn compiles
    low, high = np.quantile(new / old, (0.25, 0.75))
    ratios = f"{new.sum() / old.sum():.2f}", f"{low:.2f}–{high:.2f}"
    return case, duration(old.mean()), duration(new.mean()), *ratios


def main() -> None:
    with checked_out() as folder:
        (folder / "pubmed.jsonl").write_text("".join(f"{json.dumps(event)}\n" for event in pubmed_log()))
        rows = [compare(case, folder) for case in CASES]
        old, new = (from_an_empty_cache(environment(root)) for root in (folder, ROOT))
        rows += [
            (run, duration(old[run]), duration(new[run]), f"{new[run] / old[run]:.2f}", "") for run in new
        ]
    print(
        f"This code and that of commit `{RELEASE}` each have a process, "
        f"and take {TURNS} turns at the same work. The times and the ratio cover all the turns, "
        "retraining included. The model is the default unless one is named.\n"
    )
    print_table(("work", "release", "now", "ratio", "the turns' quartiles"), rows)


if __name__ == "__main__":
    serve(sys.argv[1], Path(sys.argv[2])) if sys.argv[2:] else main()
