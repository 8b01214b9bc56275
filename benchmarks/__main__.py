"""Run the named benchmarks, or all, each in its own process, and rewrite their sections of the page.

A section of docs/benchmarks.md runs from `<!-- NAME -->` to `<!-- end -->`, and holds what
`python -m benchmarks.NAME` prints.
"""

import re
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "benchmarks.md"
SECTION = re.compile(r"<!-- (\w+) -->\n(.*?)<!-- end -->", re.DOTALL)


def rerun(name: str) -> None:
    start = time.perf_counter()
    command = [sys.executable, "-m", f"benchmarks.{name}"]
    text = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout
    section = f"<!-- {name} -->\n{text.strip()}\n<!-- end -->"
    PAGE.write_text(SECTION.sub(lambda old: section if old[1] == name else old[0], PAGE.read_text()))
    print(f"{name}: {time.perf_counter() - start:.0f} s", file=sys.stderr)


def main(wanted: list[str]) -> None:
    known = [name for name, _ in SECTION.findall(PAGE.read_text())]
    if unknown := set(wanted) - set(known):
        raise SystemExit(f"Unknown benchmark {', '.join(sorted(unknown))}: choose from {', '.join(known)}")
    for name in wanted or known:
        rerun(name)


if __name__ == "__main__":
    main(sys.argv[1:])
