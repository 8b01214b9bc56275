"""Batches on one core and on two, and loading links from a log, a file and a frame."""

import gc
import json
import tempfile
from collections.abc import Callable
from pathlib import Path

import msgspec
import networkx as nx
import pandas as pd

from benchmarks.common import LabelledGraph, print_table, public_graph, random_graph, seconds
from benchmarks.rounds import MILLION, Loaded, duration
from sapflow import Engine
from sapflow_protocols.formats.events import encode_maps
from sapflow_protocols.formats.files import read_inputs
from sapflow_protocols.replay import replay

DECODE, BLOCK = "msgspec's `decode`", 1 << 16


def batch(graph: LabelledGraph, workers: int) -> tuple[float, list]:
    """The seconds of a round within one `apply`, and the answers."""
    loaded = Loaded(graph, workers=workers)
    count, answers = min(loaded.size * 9 // 10, 100_000), []
    events = list(loaded.events(count))
    return seconds(lambda: answers.extend(loaded.engine.apply(events))) / count, answers


def cores(name: str, graph: LabelledGraph, repeats: int) -> tuple[str, ...]:
    runs = [[batch(graph, workers) for workers in (1, 2)] for _ in range(repeats)]
    one, two = (min(run[i][0] for run in runs) for i in (0, 1))
    return (
        name,
        duration(one),
        duration(two),
        f"{one / two:.2f}",
        "yes" if runs[0][0][1] == runs[0][1][1] else "no",
    )


def loading(graph: LabelledGraph, folder: Path) -> dict[str, float]:
    """The seconds that each way takes over the same links."""
    log, stored = folder / "links.jsonl", folder / "links.parquet"
    frame = pd.DataFrame(graph.edges, columns=["source", "target"])
    frame.to_parquet(stored)
    with log.open("wb") as stream:
        for start in range(0, len(graph.edges), 100_000):
            pairs = graph.edges[start : start + 100_000].tolist()
            stream.write(encode_maps([{"op": "link", "edge": pair} for pair in pairs]))

    def by_line() -> None:
        decode = msgspec.json.Decoder().decode
        with log.open("rb") as lines:
            for line in lines:
                decode(line)

    def by_block() -> None:
        decode = msgspec.json.Decoder().decode_lines
        with log.open("rb") as lines:
            while block := lines.read(BLOCK) + lines.readline():
                decode(block)

    def with_networkx() -> nx.Graph:
        with log.open() as lines:
            return nx.Graph(json.loads(line)["edge"] for line in lines)

    def loaded(load: Callable[[Engine], object]) -> Engine:
        load(engine := Engine())
        engine.apply(())
        return engine

    works: dict[str, Callable[[], object]] = {
        DECODE: by_line,
        "`decode_lines`": by_block,
        "replay of the log": lambda: loaded(
            lambda engine: replay(engine, [log], lambda answers: None, print)
        ),
        "`json.loads` into a `networkx.Graph`": with_networkx,
        "a Parquet file": lambda: loaded(read_inputs(stored).load_links_into),
        "`Engine.from_edges` of a frame": lambda: Engine.from_edges(frame),
    }
    times, kept = {}, []
    for name, work in works.items():
        kept.clear()  # so that no timing pays to free a graph
        gc.collect()
        times[name] = seconds(lambda work=work: kept.append(work()))
    return times | {"building the forests afterwards": seconds(lambda: kept[0].predict(0))}


def main() -> None:
    large = random_graph(MILLION, 5 * MILLION)
    rows = [cores("pubmed", public_graph("pubmed"), 3), cores(f"{MILLION:,} vertices", large, 1)]
    print("A round of the default model within one `apply` of dicts, the best of three runs on pubmed.\n")
    print_table(("graph", "one core", "two cores", "times faster", "same answers"), rows)
    with tempfile.TemporaryDirectory() as folder:
        loading(random_graph(MILLION // 20, MILLION // 4), Path(folder))  # so that no timing pays for Numba
        times = loading(large, Path(folder))
    print(
        f"Loading that graph's {len(large.edges):,} links into an engine. The peers read its JSON Lines log; "
        f"msgspec only decodes it into dicts, a line or {BLOCK >> 10} kB a call, and keeps nothing.\n"
    )
    rows = [(name, duration(taken), f"{taken / times[DECODE]:.2f}") for name, taken in times.items()]
    print_table(("way", "time", "ratio to msgspec's `decode`"), rows)


if __name__ == "__main__":
    main()
