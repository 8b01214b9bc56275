"""Memory against the graph's size and the number of classes. Each case has a process of its own."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

from benchmarks.common import peak_gigabytes, print_table, random_graph
from benchmarks.rounds import MILLION, Loaded, micro

FORMULA = """\
With V vertices, L links and T trees, an engine takes about

    V × (200 + T × 130) + L × 70 + T × S bytes.

S is a forest's summaries. It starts at 0 and grows with the part of the graph that has been asked
about; the table gives it for each vertex. Short names are assumed. On top come 0.15 GB for Python and
Numba, 100 bytes for each remembered `id`, the [waiting predictions](events.md#limits), the trees'
[examples](blend.md#examples), and with a [clock](time.md) about 60 bytes for each link, label and sign.
"""


def case(vertices: int, classes: int) -> tuple[float, float, float, float]:
    loaded = Loaded(random_graph(vertices, 5 * vertices, classes))
    round_seconds = loaded.rounds(MILLION // 20).mean()
    machine = loaded.engine._machine
    forests = machine.committee.forests
    summaries = sum(forest.cells_used * forest.cells.itemsize for forest in forests)
    predicted = vertices * (200 + len(forests) * 130) + machine.graph.links.count * 70 + summaries
    return peak_gigabytes(), predicted / 1e9, summaries / len(forests) / vertices, round_seconds


def main() -> None:
    cases, results = ((MILLION, 2), (MILLION, 18), (5 * MILLION, 2)), []
    for arguments in cases:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            results.append(process.submit(case, *arguments).result())
    print(f"## Memory\n\n{FORMULA}")
    print(
        "The peak is the whole process's, the benchmark's own copy of the graph included, with the default "
        f"model, five links a vertex, 5% of the labels and then {MILLION // 20:,} rounds. "
        "At a million vertices the limit is 3 GB and the aim 1.5.\n"
    )
    print_table(
        ("vertices", "classes", "peak", "by the formula", "S ÷ V", "round"),
        [
            (f"{n:,}", classes, f"{peak:.2f} GB", f"{formula:.2f} GB", f"{each:.0f} bytes", micro(time))
            for (n, classes), (peak, formula, each, time) in zip(cases, results, strict=True)
        ],
    )
    two, many = results[:2]
    print(
        f"Eighteen classes cost {many[3] / two[3]:.1f} times two in time and {many[0] / two[0]:.1f} times in "
        "memory (target: at most 6)."
    )


if __name__ == "__main__":
    main()
