"""The worked examples of CONTRIBUTING.md, made in a copy of the source."""

import os
import shutil
import subprocess
import sys

from tests.manual.reader import ROOT, blocks_of


def apply(diff, root):
    """Its first line names the file. Its other lines replace one place there."""
    title, *lines = diff.splitlines(keepends=True)
    file = root / title.removeprefix("--- ").strip()
    old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
    assert file.read_text().count(old) == 1, title
    file.write_text(file.read_text().replace(old, new))


def test_the_new_expert_and_the_new_family_pass_their_tests(tmp_path):
    for folder in ("engine", "protocols", "docs"):
        shutil.copytree(ROOT / folder, tmp_path / folder)  # with whatever is compiled already
    blocks = [*blocks_of((ROOT / "CONTRIBUTING.md").read_text())]
    for block in blocks:
        if block.file:
            (tmp_path / block.file).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / block.file).write_text(block.code)
        elif block.language == "diff":
            apply(block.code, tmp_path)
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "tests"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "engine")},
        capture_output=True,
        text=True,
    )
    assert "2 passed" in done.stdout and not done.returncode, done.stdout
