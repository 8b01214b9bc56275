"""How long the command takes to start, the first time and later."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from functools import partial

from benchmarks.common import SAMPLES, print_table, seconds

DIGITS = SAMPLES / "digits.jsonl.gz"
MARKETPLACE = SAMPLES / "synthetic-marketplace.jsonl.gz"
PAYMENTS = SAMPLES / "synthetic-payments.csv"
_COLUMNS = "--entity card --entity shop --feature amount --time-column time --label-column outcome"
_BACKTEST = "backtest", PAYMENTS, *_COLUMNS.split(), "--positive", "fraud", "--delay", "3d"
RUNS = {
    "the first replay, which compiles": (1, "replay", DIGITS),
    "then the first backtest": (1, *_BACKTEST),
    "then the first replay with signs": (1, "replay", MARKETPLACE),
    "a later replay": (5, "replay", DIGITS),
    "a later backtest": (3, *_BACKTEST),
    "`--help`": (9, "--help"),
}


def python_seconds(environment: Mapping[str, str], repeats: int, *arguments: object) -> float:
    command = [sys.executable, *map(str, arguments)]
    return seconds(
        partial(subprocess.run, command, check=True, env=environment, capture_output=True), repeats
    )


def from_an_empty_cache(environment: Mapping[str, str]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as cache:
        environment = {**environment, "NUMBA_CACHE_DIR": cache}
        return {
            title: python_seconds(environment, repeats, "-m", "sapflow_protocols", *arguments)
            for title, (repeats, *arguments) in RUNS.items()
        }


def main() -> None:
    times = from_an_empty_cache(os.environ)
    peer = python_seconds(os.environ, 9, "-c", "import lightgbm, pandas")
    print(
        "Each time is that of the whole command, and the first starts from an empty cache of compiled code. "
        "The replays are of the sample digits and of the marketplace, and the backtest is of the sample "
        f"payments. The peer is a Python that only imports LightGBM and pandas, which takes {peer:.2f} s.\n"
    )
    print_table(
        ("run", "time", "times the peer's"),
        [(title, f"{time:.2f} s", f"{time / peer:.1f}") for title, time in times.items()],
    )


if __name__ == "__main__":
    main()
