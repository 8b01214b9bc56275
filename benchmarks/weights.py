"""The speed and memory of `edge_weights`, beside the paper's Algorithm 1 and beside reading the pairs."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import print_table, seconds
from sapflow import edge_weights
from sapflow.models.fptas.grid import Grid
from sapflow.models.fptas.program import Program

SAMPLED = 20
# On Linux a child inherits its parent's peak memory, so a small go-between starts the command.
MEASURED = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9)"
)


def skewed_pairs(m: int, n: int, seed: int | np.random.Generator = 0, skew: float = 0.9) -> np.ndarray:
    """Both ends are drawn from Zipf's law over n vertices."""
    rng, shares = np.random.default_rng(seed), np.arange(1, n + 1) ** -skew
    return rng.permutation(n)[rng.choice(n, (m, 2), p=shares / shares.sum())]


def against_the_grid(m: int) -> None:
    pairs, rows = skewed_pairs(m, m // 2), []
    for epsilon in (0.05, 0.01):
        grid = Grid(Program(*pairs.T, 0.5, 0.05), epsilon)
        points = grid.points()
        sample = points[np.linspace(0, len(points) - 1, 2 * SAMPLED + 1).astype(int)[1::2]]
        # One point's time is taken off, and with it the building of the matrices, which happens once.
        each = (
            seconds(lambda g=grid, a=sample: g.search(a)) - seconds(lambda g=grid, a=sample: g.search(a[:1]))
        ) / (SAMPLED - 1)
        slow, fast = each * len(points), seconds(lambda e=epsilon: edge_weights(pairs, epsilon=e), 9)
        times = (f"{slow:,.0f} s", f"{1000 * fast:.2f} ms", f"{slow / fast:,.0f}")
        rows.append((f"{m:,}", epsilon, f"{len(points):,}", *times))
    print_table(("Pairs", "ε", "Grid points", "Algorithm 1, estimated", "`fptas`", "Ratio"), rows)


def growth_row(m: int, path: Path) -> tuple[object, ...]:
    pd.DataFrame(skewed_pairs(m, m // 5), columns=["source", "target"]).to_csv(path, index=False)
    frame = pd.read_csv(path)
    result = edge_weights(frame)
    reading, solving = seconds(lambda: pd.read_csv(path), 3), seconds(lambda: edge_weights(frame), 3)
    times = (f"{solving:.3f} s", f"{reading:.3f} s", f"{solving / reading:.1f}")
    return (f"{m:,}", f"{result.gap:.2%}", result.sweeps, *times)


def whole_command(path: Path, m: int) -> None:
    command = [sys.executable, "-c", MEASURED, sys.executable, "-m", "sapflow_protocols", "weights"]
    command += [str(path), "--json", "--out", str(path.with_name("weights.csv"))]
    outputs: list[bytes] = []
    taken = seconds(lambda: outputs.append(subprocess.check_output(command)), 3)
    figures, peak = map(json.loads, outputs[-1].splitlines())
    print(f"On {m:,} pairs the whole command (start, read, solve to {figures['gap']:.2%}, baselines, write)")
    print(f"takes {taken:.1f} s, or {taken / seconds(lambda: pd.read_csv(path), 3):.0f} times `read_csv`,")
    print(f"and peaks at {peak:.2f} GB.\n")


def main(quick: bool) -> None:
    print("Both ends of each pair follow Zipf's law with exponent 0.9; β is 0.5 and δ is 0.05. Algorithm 1's")
    print(
        f"time is estimated from an even sample of {SAMPLED} points of its grid. The second table solves to"
    )
    print("ε = 0.01 with a vertex for every five pairs, beside pandas reading the same pairs from CSV.\n")
    against_the_grid(100 if quick else 1000)
    main_size = 10**4 if quick else 10**6
    with tempfile.TemporaryDirectory() as folder:
        sizes = (main_size // 100, main_size // 10, main_size, 4 * main_size)
        rows = [growth_row(m, Path(folder, f"{m}.csv")) for m in sizes]
        header = ("Pairs", "Proven gap", "Sweeps", "`edge_weights`", "`read_csv`", "Ratio")
        print_table(header, rows)
        whole_command(Path(folder, f"{main_size}.csv"), main_size)


if __name__ == "__main__":
    main("--quick" in sys.argv)
