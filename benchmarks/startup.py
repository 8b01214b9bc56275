"""How long the command takes to start, the first time and later."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.common import print_table, seconds

LOGS = Path(__file__).resolve().parent.parent / "replay_logs"


def main() -> None:
    with tempfile.TemporaryDirectory() as cache:

        def run(repeats: int, *arguments: object) -> str:
            command = [sys.executable, "-m", "sapflow_protocols", *map(str, arguments)]
            settings = {"env": os.environ | {"NUMBA_CACHE_DIR": cache}, "capture_output": True}
            return f"{seconds(lambda: subprocess.run(command, check=True, **settings), repeats):.2f} s"

        rows = [
            ("first replay, which compiles", run(1, "replay", LOGS / "karate.jsonl"), "< 60 s"),
            ("first replay with edge signs, after that", run(1, "replay", *LOGS.glob("synthetic*")), ""),
            ("a later replay", run(5, "replay", LOGS / "karate.jsonl"), "< 2 s"),
            ("`--help`", run(9, "--help"), "< 0.3 s"),
        ]
    print("## Starting\n\nThe whole command, on the karate club's log; the signs are the marketplace's.\n")
    print_table(("run", "time", "target"), rows)


if __name__ == "__main__":
    main()
