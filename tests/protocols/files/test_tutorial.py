"""Every block of the tutorial runs in order, and the text after a block is part of what it prints."""

import contextlib
import io
import os
import re
import subprocess
import sys
from pathlib import Path

TUTORIAL = Path(__file__).parents[3] / "docs" / "tutorial.md"
COMMAND = f'set -e; sapflow() {{ "{sys.executable}" -m sapflow_protocols "$@"; }}\n'


def pattern(shown):
    """Figures may move with the models; the words and whole numbers may not."""
    return re.sub(r"\d+\\\.\d+", r"[\\d.]+", re.escape(" ".join(shown.split())))


def test_the_tutorial_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"^```(\w+)[^\n]*\n(.*?)^```", TUTORIAL.read_text(), re.MULTILINE | re.DOTALL)
    assert {language for language, _ in blocks} == {"sh", "python", "text"}
    namespace, printed = {}, ""
    for language, code in blocks:
        if language == "sh":
            done = subprocess.run(
                ["bash", "-c", COMMAND + code], capture_output=True, text=True, env=os.environ
            )
            assert done.returncode == 0, done.stderr
            printed = done.stderr + done.stdout
        elif language == "python":
            with contextlib.redirect_stdout(io.StringIO()) as stream:
                exec(code, namespace)
            printed = stream.getvalue()
        else:
            for line in code.splitlines():
                assert re.search(pattern(line), " ".join(printed.split())), f"{line!r} is not in:\n{printed}"
