"""Rows through the service: batches beside a replay, and how long a lone row waits."""

import contextlib
import http.client
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.common import print_table, seconds
from benchmarks.live import encode, post_all, serving
from benchmarks.record import payloads_of
from benchmarks.rounds import QUICK, duration
from benchmarks.tables_data import Table, sample_table, table_named
from sapflow import Engine
from sapflow_protocols import save
from sapflow_protocols.formats.events import encode_answers
from sapflow_protocols.replay import replay
from tests.protocols.live.parts import Served

ROWS, LONE_ROWS, TURNS = (1000, 500, 1) if QUICK else (30_000, 25_000, 3)
BATCHES, WARM_UP, SNAPSHOT_EVERY = (100, 1000), 200, 10_000
WINDOWS = {"keep_links": "21d", "keep_labels": "21d"}


def started(table: Table, **options: str) -> tuple[Engine, list[list[dict]]]:
    """An engine that has had the rows of the warm-up, and the steps that follow."""
    steps, engine = table.stream(), Engine(schema=table.schema, **options)
    engine.apply([event for step in steps[: table.first_scored] for event in step])
    return engine, steps[table.first_scored :]


@contextlib.contextmanager
def served(engine: Engine, first: list[list[dict]], *flags: object) -> Iterator[Served]:
    with tempfile.TemporaryDirectory() as name:
        save(engine, Path(name, "state"))
        with serving(Path(name), "state", *flags) as service:
            post_all(service.start(), payloads_of(first, 10))
            yield service


def rates(name: str, table: Table) -> tuple[str, ...]:
    engine, steps = started(table)
    first, steps = steps[:WARM_UP], steps[WARM_UP:][:ROWS]

    def replayed() -> float:
        copy = Engine.from_state(engine.state())
        copy.apply([event for step in first for event in step])
        with tempfile.TemporaryDirectory() as folder:
            (log := Path(folder, "log")).write_bytes(encode([event for step in steps for event in step]))
            return seconds(lambda: replay(copy, [log], encode_answers, print))

    def posted(size: int) -> float:
        payloads = payloads_of(steps, size)
        with served(engine, first) as service:
            return seconds(lambda: post_all(service, payloads))

    turns = [(replayed(), *map(posted, BATCHES)) for _ in range(TURNS)]
    offline, *live = map(statistics.median, zip(*turns, strict=True))
    return (
        name,
        f"{len(steps) / offline:,.0f}",
        *(f"{len(steps) / each:,.0f} ({offline / each:.2f})" for each in live),
    )


def waits(table: Table) -> tuple[object, ...]:
    engine, steps = started(table, **WINDOWS)
    before, times = engine.summary(), []
    with served(engine, steps[:WARM_UP], "--snapshot-every", SNAPSHOT_EVERY) as service:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", service.port)) as connection:
            for payload in payloads_of(steps[WARM_UP:][:LONE_ROWS], 1):
                start = time.perf_counter()
                connection.request("POST", "/events", payload)
                connection.getresponse().read()
                times.append(time.perf_counter() - start)
        after, snapshots = service.summary(), service.metrics()["sapflow_snapshots_total",]
    median, high = np.quantile(times, (0.5, 0.99))
    runs = after["vertex_retraining"]["runs"] - before["vertex_retraining"]["runs"]
    expired = after["expired"]["vertices"] - before["expired"]["vertices"]
    return (
        *map(duration, (median, high, max(times))),
        f"{high / median:.1f}",
        runs,
        int(snapshots),
        f"{expired:,}",
    )


def main() -> None:
    tables = (
        {"sample": sample_table()} if QUICK else {name: table_named(name) for name in ("cards", "customs")}
    )
    print(
        f"A service with its default options starts from a table's warm-up. It is sent the next {ROWS:,} "
        "rows and their labels over HTTP, one request at a time, and keeps its journal and its record. "
        "The replay takes the same events from a file, retrains, and encodes its answers. A cell is rows "
        f"a second, as the median of {TURNS} turns, with the share of the replay's rate in brackets.\n"
    )
    print_table(
        ("table", "replay", *(f"{size:,} rows a request" for size in BATCHES)),
        [rates(*each) for each in tables.items()],
    )
    print(
        f"Here {LONE_ROWS:,} rows of {next(iter(tables))} come one to a request, each with the labels that "
        f"are due. The windows are {WINDOWS['keep_links']}, "
        f"and a snapshot is taken every {SNAPSHOT_EVERY:,} events.\n"
    )
    header = (
        "median",
        "99th percentile",
        "worst",
        "percentile over median",
        "retrainings",
        "snapshots",
        "vertices expired",
    )
    print_table(header, [waits(next(iter(tables.values())))])


if __name__ == "__main__":
    main()
