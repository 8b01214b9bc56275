"""Memory against the graph's size and the number of classes. Each case has a process of its own."""

import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.common import peak_gigabytes, print_table, random_graph
from benchmarks.rounds import MILLION, Loaded

FORMULA = """\
With V vertices, L links and T trees, an engine takes about

    V × (230 + T × 130) + L × 70 + T × S bytes.

Each class past two adds 4 bytes a vertex, up to 40 for nine or more.
S is a forest's summaries. It starts at 0 and grows with the part of the graph that has been asked
about; the table gives it for each vertex. Short names are assumed. On top come 0.15 GB for Python and
Numba, 100 bytes for each remembered `id`, the [waiting answers](../reference/limits.md#the-engine), the
trees' [examples](../theory/blend.md#the-examples), and with a [clock](../guides/time.md#the-clock)
about 60 bytes for each link, label and sign.
"""


class Case(NamedTuple):
    peak: float
    by_formula: float
    forests: int
    summaries: float
    round_seconds: float


def case(graph: Path) -> Case:
    loaded = Loaded(graph)
    round_seconds = loaded.rounds(loaded.size // 20).mean()
    machine = loaded.engine._runtime.machine
    forests = machine.committee.forests
    summaries = sum(forest.cells_used * forest.cells.itemsize for forest in forests)
    predicted = loaded.size * (230 + len(forests) * 130) + machine.graph.links.count * 70 + summaries
    each = summaries / max(1, len(forests)) / loaded.size
    return Case(peak_gigabytes(), predicted / 1e9, len(forests), each, round_seconds)


def measured(vertices: int, classes: int) -> Case:
    """The graph is drawn here, and the process that is measured only reads it."""
    edges, labels = random_graph(vertices, 5 * vertices, classes)
    spawn = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, spawn) as process:
        np.savez(path := Path(folder, "graph.npz"), edges, labels.astype(np.int8))
        return process.submit(case, path).result()


def main() -> None:
    measured(MILLION // 50, 2)  # so that no peak is the compiler's
    cases = ((MILLION // 4, 2), (MILLION, 2), (MILLION, 18))
    results = [measured(*arguments) for arguments in cases]
    two, many = (result.round_seconds for result in results[1:])
    print(FORMULA)
    print(
        "The peak is that of a whole process with the default model. It loads five links a vertex from "
        "arrays, which it then lets go, and 5% of the labels, and runs rounds on another 5%.\n"
    )
    print_table(
        ("vertices", "classes", "peak", "by the formula", "T", "S ÷ V"),
        [
            (f"{n:,}", classes, f"{peak:.2f} GB", f"{formula:.2f} GB", forests, f"{each:.0f} bytes")
            for (n, classes), (peak, formula, forests, each, _) in zip(cases, results, strict=True)
        ],
    )
    print(f"A round with eighteen classes takes {many / two:.1f} times as long as with two.")


if __name__ == "__main__":
    main()
