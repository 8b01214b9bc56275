"""How long the command takes to start, the first time and later, beside the last release."""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.common import print_table, seconds
from benchmarks.release import MARKETPLACE, RELEASE, ROOT, checked_out, environment

DEMO = ROOT / "replay_logs" / "digits.jsonl.gz"
RUNS = {
    "first replay, which compiles": (1, "replay", DEMO),
    "first replay with edge signs, after that": (1, "replay", MARKETPLACE),
    "a later replay": (5, "replay", DEMO),
    "`--help`": (9, "--help"),
}


def timed(root: Path, cache: Path, repeats: int, *arguments: object) -> float:
    command = [sys.executable, "-m", "sapflow_protocols", *map(str, arguments)]
    settings = {"env": environment(root) | {"NUMBA_CACHE_DIR": str(cache)}, "capture_output": True}
    return seconds(lambda: subprocess.run(command, check=True, **settings), repeats)


def main() -> None:
    rows = []
    with checked_out() as release, tempfile.TemporaryDirectory() as caches:
        for title, run in RUNS.items():
            old, new = timed(release, Path(caches, "old"), *run), timed(ROOT, Path(caches, "new"), *run)
            rows.append((title, f"{old:.2f} s", f"{new:.2f} s", f"{new / old:.2f}"))
    print(
        f"## Starting\n\nThe whole command beside that of commit `{RELEASE}`, each from an empty cache of "
        "compiled code. The log is that of `make demo`, and the signs are the marketplace's.\n"
    )
    print_table(("run", "release", "now", "ratio"), rows)


if __name__ == "__main__":
    main()
