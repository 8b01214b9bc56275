"""`sapflow backtest` as a user runs it: on a table that grows tenfold."""

import json
import os
import resource
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks.common import data_folder, print_table
from benchmarks.rounds import MILLION, QUICK
from benchmarks.tables_data import DAY

CARDS = (
    "--entity card --entity terminal --feature amount --time-column time --label-column fraud --positive 1"
)
WINDOWS, ROWS_A_DAY = "--keep-links 30d --keep-labels 30d", MILLION // 1000
LENGTHS = tuple(MILLION // 100 * hundredths for hundredths in (5, 25, 50))


class Done(NamedTuple):
    result: dict[str, Any]
    cpu_seconds: float
    megabytes: float


def command(table: Path, flags: str, cap: int | None = None) -> Done:
    """Run it in a process of its own, with at most `cap` bytes of address space."""
    line = [
        sys.executable,
        "-m",
        "sapflow_protocols",
        "backtest",
        str(table),
        "--json",
        "--workers=1",
        *flags.split(),
    ]
    with subprocess.Popen(line, stdout=subprocess.PIPE) as process:
        if cap:
            resource.prlimit(process.pid, resource.RLIMIT_AS, (cap, cap))
        result = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    return Done(result, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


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


def growth(folder: Path) -> list[tuple[str, ...]]:
    def run(rows: int) -> Done:
        write_payments(path := folder / f"{rows}.csv", rows)
        return command(path, f"{CARDS} --delay 7d {WINDOWS}")

    run(40 * ROWS_A_DAY)  # so that no timing pays for Numba
    with ThreadPoolExecutor(2) as threads:
        runs = list(threads.map(run, LENGTHS[::-1]))[::-1]
    return [
        (f"{done.result['rows']:,}", f"{done.cpu_seconds:.0f}", f"{done.megabytes:,.0f}") for done in runs
    ]


def tenfold(folder: Path) -> tuple[str, ...]:
    """cards ten times over, one after another, with ids and in a random order."""
    cards = pd.read_csv(data_folder("cards") / "transactions.csv.gz", parse_dates=["time"])
    copies = (cards.assign(time=cards["time"] + pd.Timedelta(days=91 * n)) for n in range(1 if QUICK else 10))
    table = pd.concat(copies, ignore_index=True).sample(frac=1, random_state=0)
    table.to_csv(path := folder / "cards.csv", index_label="id")
    done = command(path, f"{CARDS} --id-column id --delay 7d {WINDOWS}", cap=2 * 10**9)
    return f"{done.result['rows']:,}, of cards", f"{done.cpu_seconds:.0f}", f"{done.megabytes:,.0f}"


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        lengths = [*growth(Path(name)), tenfold(Path(name))]
    print(
        f"The command on a synthetic CSV file of {ROWS_A_DAY:,} payments a day, with `{WINDOWS}`, two runs "
        "at a time. The stores of waiting answers and of examples take longer than 30 days to fill. The "
        "last row is the data set cards ten times over and shuffled, with its address space capped at 2 GB.\n"
    )
    print_table(("rows", "CPU, s", "peak memory, MB"), lengths)


if __name__ == "__main__":
    main()
