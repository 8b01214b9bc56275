"""What the record of answers and the drift figures cost the service, in rows a second and in bytes."""

import contextlib
import sqlite3
import statistics
import tempfile
import uuid
from pathlib import Path

from benchmarks.common import print_table, seconds
from benchmarks.live import encode, post_all
from benchmarks.rounds import QUICK
from benchmarks.tables_data import Table, sample_table, table_named
from sapflow import Engine
from sapflow_protocols import save
from sapflow_protocols.record.tables import connect
from tests.protocols.live.parts import Served, wait_until

BATCH, ROWS, ROUNDS, EARLIER = 100, 40_000, 3, 3_000_000
_FILL = """
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {0})
INSERT INTO answers (number, vertex, time, clock, is_literal, basis, probabilities, entities, features)
SELECT i, 'row:' || lower(hex(randomblob(18))), 1e10, 1e10, 0, 'none', '{{}}', '{{}}', '{{}}' FROM n;
INSERT INTO labels SELECT number, vertex, time, clock, 'close', NULL, 0, NULL, NULL FROM answers;
UPDATE position SET answers = {0}, labels = {0};
"""
_WITHOUT_DRIFT = """
from sapflow.feedback.drift.monitor import Monitor
made = Monitor.__init__
def idle(self, **sizes):
    made(self, **sizes)
    self.step = 2**62
Monitor.__init__ = idle
"""


def _with_random_ids(steps: list[list[dict]]) -> list[list[dict]]:
    """As most payments have, and as an index likes least."""

    def renamed(event: dict) -> dict:
        if event["op"] == "row":
            return event | {"values": event["values"] | {"id": name(event["values"]["id"])}}
        return event | {"vertex": f"row:{name(event['vertex'].removeprefix('row:'))}"}

    def name(number: object) -> str:
        return str(uuid.uuid5(uuid.NAMESPACE_OID, str(number)))

    return [list(map(renamed, step)) for step in steps]


def payloads_of(steps: list[list[dict]], size: int) -> list[bytes]:
    return [encode([e for step in steps[at : at + size] for e in step]) for at in range(0, len(steps), size)]


def _serve(engine: Engine, payloads: list[bytes], keeps: bool, earlier: int) -> tuple[float, float]:
    """The seconds until all is answered and recorded, and the record's bytes for each answer."""
    with tempfile.TemporaryDirectory() as name:
        save(engine, Path(name, "state"))
        if keeps and earlier:
            with contextlib.closing(connect(Path(name, "state", "record.sqlite"))) as record:
                record.executescript(_FILL.format(earlier))
        flags, prelude = ((), None) if keeps else (("--keep-answers", "0"), _WITHOUT_DRIFT)
        service = Served(Path(name), *flags, prelude=prelude)
        try:
            post_all(service.start(), payloads[:20])
            wait_until(lambda: not service.metrics()["sapflow_retraining_running",])
            taken = seconds(lambda: (post_all(service, payloads[20:]), service.request("GET", "/history/x")))
            service.stop()
        finally:
            service.kill()
        if earlier or not keeps:
            return taken, 0.0
        with contextlib.closing(sqlite3.connect(path := service.state / "record.sqlite")) as record:
            return taken, path.stat().st_size / record.execute("SELECT count(*) FROM answers").fetchone()[0]


def measure(table: Table, size: int, rows: int, earlier: int, rounds: int) -> list[str]:
    steps, engine = _with_random_ids(table.stream()), Engine(schema=table.schema)
    engine.apply([event for step in steps[: table.first_scored] for event in step])
    served = steps[table.first_scored :][: rows + 20 * size]
    payloads, count = payloads_of(served, size), len(served) - 20 * size
    turns = [[_serve(engine, payloads, keeps, earlier) for keeps in (False, True)] for _ in range(rounds)]
    without, kept = (statistics.median(turn[side][0] for turn in turns) for side in (0, 1))
    return [
        f"{count / without:,.0f}",
        f"{count / kept:,.0f}",
        f"{without / kept:.2f}",
        "" if earlier else f"{turns[0][1][1]:,.0f}",
    ]


def main() -> None:
    rounds = 1 if QUICK else ROUNDS
    print(
        "A service starts from a table's first quarter, and is sent its next rows and their labels "
        "over HTTP, one request at a time. The ids are UUIDs. It is timed until the record has all of them, "
        "against the same service with `--keep-answers 0` and with drift's comparisons switched off. "
        f"The two take turns, and each figure is the median of {rounds}. "
        "The bytes include the labels and the indexes.\n"
    )
    runs = [("cards", BATCH, ROWS, 0), ("cards", BATCH, ROWS, EARLIER), ("cards", 1, ROWS // 10, 0)]
    runs = [("sample", BATCH, 500, 0)] if QUICK else [*runs, ("customs", BATCH, ROWS // 2, 0)]
    lines = [
        [
            name,
            size,
            f"{earlier:,}",
            *measure(sample_table() if QUICK else table_named(name), size, rows, earlier, rounds),
        ]
        for name, size, rows, earlier in runs
    ]
    header = ["table", "rows a request", "answers recorded before", "rows a second, without", "with", "ratio"]
    print_table([*header, "bytes a row"], lines)


if __name__ == "__main__":
    main()
