"""Run the named benchmarks, or all, each in its own process, and rewrite their sections of the page.

A section of docs/benchmarks/tables.md runs from `<!-- NAME -->` to `<!-- end -->`, and holds what
`python -m benchmarks.NAME` prints. One that fails keeps its old text, and does not stop the others.
"""

import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks import plots
from benchmarks.common import PAGE, ROOT, SECTION

IN_PAIRS = ("drift", "active", "decisions", "accuracy", "weighting", "claims", "retraining", "blend")
"""These measure no wall time, and run two at a time, the longest first."""
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_WRITING = threading.Lock()


def rerun(name: str) -> bool:
    start, command = time.perf_counter(), [sys.executable, "-m", f"benchmarks.{name}"]
    settings = os.environ | (ONE_THREAD if name in IN_PAIRS else {})
    done = subprocess.run(command, cwd=ROOT, env=settings, stdout=subprocess.PIPE, text=True)
    section = f"<!-- {name} -->\n{done.stdout.strip()}\n<!-- end -->"
    with _WRITING:
        if not done.returncode:
            PAGE.write_text(SECTION.sub(lambda old: section if old[1] == name else old[0], PAGE.read_text()))
        print(
            f"{name}: {time.perf_counter() - start:.0f} s{', failed' * bool(done.returncode)}",
            file=sys.stderr,
        )
    return not done.returncode


def main(wanted: list[str]) -> None:
    known = [name for name, _ in SECTION.findall(PAGE.read_text())]
    if unknown := set(wanted) - set(known):
        raise SystemExit(f"Unknown benchmark {', '.join(sorted(unknown))}: choose from {', '.join(known)}")
    paired = [name for name in IN_PAIRS if name in (wanted or known)]
    with ThreadPoolExecutor(2) as threads:
        ended_well = dict(zip(paired, threads.map(rerun, paired), strict=True))
    ended_well |= {name: rerun(name) for name in wanted or known if name not in paired}
    plots.main()
    if failed := [name for name, is_well in ended_well.items() if not is_well]:
        raise SystemExit(f"These failed, and keep their old figures: {', '.join(failed)}")


if __name__ == "__main__":
    main(sys.argv[1:])
