"""A stream of ever new rows, with and without windows. Each case has a process of its own."""

import itertools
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
from benchmarks.rounds import MILLION, duration
from sapflow import Engine
from sapflow_protocols import save

ROWS, DAYS = MILLION // 40, 30  # of one window
LATE = ROWS // 4
SHOWN = (2, 5, 8)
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
    engine, sent, cells = Engine(**CASES[name], workers=1), None if CASES[name] else deque(), []
    for number in range(SHOWN[-1]):
        start = time.process_time()
        engine.apply(window(number, sent))
        each = (time.process_time() - start) / ROWS
        with tempfile.TemporaryDirectory() as folder:
            save(engine, path := Path(folder, "engine.sapflow"))
            cells.append(f"{peak_gigabytes() * 1000:,.0f} / {path.stat().st_size / 1e6:.1f}")
    return name, *(cells[number - 1] for number in SHOWN), duration(each)


def compile_all() -> None:
    """So that no peak is the compiler's."""
    engine = Engine(typed=True, keep_links="8d", keep_labels="1d", retrain_every=200)
    engine.apply(itertools.islice(window(0, None), 8 * LATE))
    engine.state()


def main() -> None:
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(2, spawn, max_tasks_per_child=1) as processes:
        processes.submit(compile_all).result()
        rows = list(processes.map(case, CASES))
    print(
        f"A window is {DAYS} days and {ROWS:,} rows. Each row is linked to a card and a terminal, "
        "described, asked about, and labelled a week later; the cards change too. In the first stream, "
        "`--keep-links` and `--keep-labels` remove what is older than one window. The second sends those "
        "removals as events, and the third keeps everything. A cell is the process's peak memory and the "
        "snapshot's size, in MB. The CPU time is that of the last window, with the default model.\n"
    )
    print_table(("stream", *(f"after {number} windows" for number in SHOWN), "a row"), rows)


if __name__ == "__main__":
    main()
