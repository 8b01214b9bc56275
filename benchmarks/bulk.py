"""Batches on one core and on two, and loading a log of links."""

import gc
import json
import tempfile
from pathlib import Path

import networkx as nx

from benchmarks.common import LabelledGraph, print_table, public_graph, random_graph, seconds
from benchmarks.rounds import MILLION, Loaded, micro
from sapflow import Engine
from sapflow_protocols.formats.events import encode_maps
from sapflow_protocols.replay import replay


def batch(graph: LabelledGraph, workers: int) -> tuple[float, list]:
    """The seconds of a round within one `apply`, and the answers."""
    loaded = Loaded(graph, workers=workers)
    count, answers = min(loaded.size * 9 // 10, 100_000), []
    events = list(loaded.events(count))
    return seconds(lambda: answers.extend(loaded.engine.apply(events))) / count, answers


def cores(name: str, graph: LabelledGraph, repeats: int) -> tuple[str, ...]:
    runs = [[batch(graph, workers) for workers in (1, 2)] for _ in range(repeats)]
    one, two = (min(run[i][0] for run in runs) for i in (0, 1))
    return name, micro(one), micro(two), f"{one / two:.2f}", "yes" if runs[0][0][1] == runs[0][1][1] else "no"


def loading(graph: LabelledGraph, log: Path) -> tuple[str, ...]:
    with log.open("wb") as stream:
        for start in range(0, len(graph.edges), 100_000):
            pairs = graph.edges[start : start + 100_000].tolist()
            stream.write(encode_maps([{"op": "link", "edge": pair} for pair in pairs]))

    def with_networkx() -> nx.Graph:
        with log.open() as lines:
            return nx.Graph(json.loads(line)["edge"] for line in lines)

    engine, kept = Engine(), []
    ours = seconds(lambda: replay(engine, [log], lambda answers: None, print))
    forests = seconds(lambda: engine.predict(0))
    gc.collect()
    peer = seconds(lambda: kept.append(with_networkx()))
    times = (f"{value:.1f} s" for value in (peer, ours, forests))
    return f"{len(graph.edges):,}", *times, f"{(ours + forests) / peer:.2f}"


def main() -> None:
    large = random_graph(MILLION, 5 * MILLION)
    rows = [cores("pubmed", public_graph("pubmed"), 3), cores(f"{MILLION:,} vertices", large, 1)]
    print("## In bulk\n")
    print("A round of the default model within one `apply` of dicts, the best of three runs on pubmed.\n")
    print_table(("graph", "one core", "two cores", "times faster (≥ 1.5)", "same answers"), rows)
    print("Loading links from a JSON Lines log, beside `json.loads` into a `networkx.Graph`.\n")
    with tempfile.TemporaryDirectory() as folder:
        row = loading(large, Path(folder) / "links.jsonl")
    print_table(("links", "networkx", "replay", "building the forests", "both ÷ networkx (≤ 3)"), [row])


if __name__ == "__main__":
    main()
