"""A stream of ever new rows, with and without windows. Each case has a process of its own."""

import multiprocessing
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import peak_gigabytes, print_table
from benchmarks.rounds import MILLION, micro
from sapflow import Engine
from sapflow_protocols import save

ROWS, DAYS = MILLION // 25, 30  # of one window
LATE = ROWS // 4
SHOWN = (2, 5, 11)
CASES = {
    "windows": {"typed": True, "keep_links": f"{DAYS}d", "keep_labels": f"{DAYS}d"},
    "the same removals, sent as events": {},
    "nothing removed": {"typed": True},
}


def window(number: int, sent: deque[list[dict[str, Any]]] | None) -> Iterator[dict[str, Any]]:
    """`sent` has each row's removals, where the caller must send them."""
    rng = np.random.default_rng(number)
    draws = zip(rng.integers(0, ROWS // 20, ROWS).tolist(), rng.integers(0, 500, ROWS).tolist(), strict=True)
    for n, (card, terminal) in enumerate(draws, number * ROWS):
        row, now = f"row:{n:08}", 1.7e9 + n * DAYS * 86400 / ROWS
        links = [
            {"op": "link", "edge": (row, f"card:{n // 20 + card:08}"), "time": now},
            {"op": "link", "edge": (row, f"terminal:{terminal}")},
        ]
        if sent is not None:
            sent.append([link | {"op": "unlink"} for link in links])
            yield from sent.popleft() if n >= ROWS else ()
            yield from [{"op": "erase", "vertex": f"row:{n - ROWS - LATE:08}"}] * (n >= ROWS + LATE)
        yield from links
        yield {"op": "describe", "vertex": row, "features": {"amount": n * 7919 % 300}}
        yield {"op": "predict", "vertex": row}
        if n >= LATE:
            yield {"op": "update", "vertex": f"row:{n - LATE:08}", "label": (n - LATE) * 7919 % 300 > 290}


def case(name: str) -> tuple[str, ...]:
    engine, sent, cells = Engine(**CASES[name]), None if CASES[name] else deque(), []
    for number in range(SHOWN[-1]):
        start = time.perf_counter()
        engine.apply(window(number, sent))
        each = (time.perf_counter() - start) / ROWS
        with tempfile.TemporaryDirectory() as folder:
            save(engine, path := Path(folder, "engine.sapflow"))
            cells.append(f"{peak_gigabytes() * 1000:,.0f} / {path.stat().st_size / 1e6:.1f}")
    return name, *(cells[number - 1] for number in SHOWN), micro(each)


def main() -> None:
    rows = []
    for name in CASES:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            rows.append(process.submit(case, name).result())
    print("## Windows\n")
    print(
        f"A window is {DAYS} days and {ROWS:,} rows. Each row is linked to a card and a terminal, described, "
        "asked about, and labelled a week later; the cards change too. A cell is the process's peak memory "
        "and the snapshot's size, in MB. The time is that of the last window, with the default model.\n"
    )
    print_table(("", *(f"after {number} windows" for number in SHOWN), "a row"), rows)


if __name__ == "__main__":
    main()
