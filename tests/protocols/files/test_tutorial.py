"""Every block of a tutorial runs in order, and the text after a block is part of what it prints."""

import contextlib
import io
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from sapflow_protocols import load

ROOT = Path(__file__).parents[3]
COMMAND = f'set -e; sapflow() {{ "{sys.executable}" -m sapflow_protocols "$@"; }}\n'


def pattern(shown):
    """Figures may move with the models; the words and whole numbers may not."""
    return re.sub(r"\d+\\\.\d+", r"[\\d.]+", re.escape(" ".join(shown.split())))


@contextlib.contextmanager
def serving(line):
    arguments = [sys.executable, "-m", "sapflow_protocols", *line.split()[1:]]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as service:
        try:
            yield service.stdout.readline()
        finally:
            service.terminate()
            service.communicate()


def follow(tutorial):
    blocks = re.findall(r"^```(\w+)[^\n]*\n(.*?)^```", tutorial, re.MULTILINE | re.DOTALL)
    assert {language for language, _ in blocks} == {"sh", "python", "text"}
    namespace, printed = {}, ""
    with contextlib.ExitStack() as services:
        for language, code in blocks:
            if code.startswith("sapflow serve"):
                printed = services.enter_context(serving(code))
            elif language == "sh":
                done = subprocess.run(["bash", "-c", COMMAND + code], capture_output=True, text=True)
                assert done.returncode == 0, done.stderr
                printed = done.stderr + done.stdout
            elif language == "python":
                with contextlib.redirect_stdout(io.StringIO()) as stream:
                    exec(code, namespace)
                printed = stream.getvalue()
            else:
                for line in code.splitlines():
                    assert re.search(pattern(line), " ".join(printed.split())), f"{line!r} not in:\n{printed}"


def test_the_readme_shows_what_its_backtest_prints(monkeypatch):
    monkeypatch.chdir(ROOT)
    follow((ROOT / "README.md").read_text())


def test_the_tutorial_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    follow((ROOT / "docs" / "tutorial.md").read_text())
    assert (tmp_path / "history.jsonl").exists()


@pytest.mark.skipif(not shutil.which("curl"), reason="needs the program curl")
def test_a_table_goes_from_its_backtest_to_a_live_service(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    shutil.copy(ROOT / "replay_logs" / "synthetic-payments.csv", tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    follow((ROOT / "docs" / "backtest.md").read_text().replace("8765", str(port)))
    summary, sent = load("state").summary(), (tmp_path / "events.jsonl").read_text()
    assert summary["events"] == sent.count("\n") + 1
    assert summary["vertex"]["served_scores"]["trials"] == sent.count('"update"') + 1
