"""`sapflow backtest` as a user runs it: beside LightGBM, and on a table ten times as long."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks import trees
from benchmarks.common import data_folder, print_table, public_ratings
from benchmarks.rounds import MILLION
from benchmarks.trees_data import DAY, table_named

COLUMNS = "--time-column time --label-column fraud --positive 1"
CARDS = f"--entity card --entity terminal --feature amount {COLUMNS} --delay 7d"
RATINGS = f"--entity source=trader --entity target=trader {COLUMNS} --delay 3d"
WINDOWS, ROWS_A_DAY = "--keep-links 30d --keep-labels 30d", 1000
LENGTHS = (MILLION // 10, MILLION // 2, MILLION)


class Done(NamedTuple):
    result: dict[str, Any]
    seconds: float
    cpu_seconds: float
    megabytes: float


def command(table: Path, flags: str) -> Done:
    """Run it in a process of its own."""
    start = time.perf_counter()
    line = [sys.executable, "-m", "sapflow_protocols", "backtest", str(table), "--json", *flags.split()]
    with subprocess.Popen(line, stdout=subprocess.PIPE) as process:
        result = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    return Done(
        result, time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6
    )


def write_payments(path: Path, rows: int) -> None:
    """The cards keep changing, and a terminal is bad for ten days at a time."""
    for first in range(0, rows, ROWS_A_DAY):
        rng, numbers = np.random.default_rng(first), np.arange(first, first + ROWS_A_DAY)
        terminals = rng.integers(0, 500, ROWS_A_DAY)
        is_bad = np.random.default_rng(first // (10 * ROWS_A_DAY)).random(500)[terminals] < 0.02
        day = {
            "time": 1.7e9 + numbers * DAY / ROWS_A_DAY,
            "card": numbers // 20 + rng.integers(0, 2000, ROWS_A_DAY),
            "terminal": terminals,
            "amount": rng.lognormal(3 + is_bad, 1).round(2),
            "fraud": is_bad.astype(int),
        }
        pd.DataFrame(day).to_csv(path, mode="a" if first else "w", header=not first, index=False)


def growth(path: Path) -> list[tuple[str, ...]]:
    write_payments(path, 30 * ROWS_A_DAY)
    command(path, f"{CARDS} {WINDOWS}")  # so that no timing pays for Numba
    runs = []
    for rows in LENGTHS:
        write_payments(path, rows)
        runs.append(command(path, f"{CARDS} {WINDOWS}"))
    return [
        (
            f"{done.result['rows']:,}",
            f"{done.seconds:.0f} ({done.seconds / runs[0].seconds:.1f})",
            f"{done.megabytes:,.0f} ({done.megabytes / runs[0].megabytes:.2f})",
        )
        for done in runs
    ]


def beside_the_peer(name: str, path: Path, flags: str) -> tuple[str, ...]:
    table = table_named(name)
    done = command(path, f"{flags} --from {table.times[0] + table.warm_up}")
    peer, baselines = trees.measure(trees.Run(name, "LightGBM")), done.result["baselines"]
    plain = (baselines.get(key, {}).get("average_precision") for key in ("features", "entities", "base_rate"))
    precisions = (done.result["average_precision"], peer[trees.PRECISION], *plain)
    return (
        name,
        *("" if value is None else f"{value:.3f}" for value in precisions),
        f"{done.cpu_seconds:.0f} ({done.cpu_seconds / peer[trees.SECONDS]:.1f})",
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        lengths = growth(path)  # first, since a child's peak is at least its parent's size
        public_ratings("bitcoin-otc").assign(fraud=lambda rows: (rows["rating"] < 0) * 1).to_csv(path)
        public = [
            beside_the_peer("cards", data_folder("cards") / "transactions.csv.gz", CARDS),
            beside_the_peer("bitcoin-otc", path, RATINGS),
        ]
    print("## Backtests\n")
    print(
        "Average precision from `sapflow backtest` on the two tables above, with its own baselines. Its CPU "
        "time is the whole command's, from reading the file to the figures.\n"
    )
    titles = ("sapflow", "LightGBM", "features alone", "entities' share", "base rate", "CPU, s (× LightGBM)")
    print_table(("table", *titles), public)
    print(
        f"The command on a synthetic CSV file of {ROWS_A_DAY:,} payments a day, with `{WINDOWS}`. Nothing "
        "expires in the first 30 days, and the stores of waiting answers and of examples take longer than "
        "that to fill.\n"
    )
    print_table(("rows", "seconds (× the first)", "peak memory, MB (× the first)"), lengths)


if __name__ == "__main__":
    main()
