"""Follows a page of the manual as its reader would. CONTRIBUTING.md has the rules for a page's blocks."""

import contextlib
import io
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import NamedTuple

import msgspec

from sapflow.events import parse
from tests.protocols.live.parts import free_port

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), ROOT / "replay_logs" / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
_BLOCK = re.compile(r"^(?:<!-- ([^\n]*) -->\n)?```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
_SAVE = re.compile(r"[Ss]ave\s+this\s+as\s+`([^`]+)`[^`]*$")
_SHELL = f'set -eo pipefail; PATH="{Path(sys.executable).parent}:$PATH"\n'


class Block(NamedTuple):
    """`note` is the comment above it, and `file` the name that the reader is told to save it as."""

    language: str
    code: str
    note: str
    file: str | None


def blocks_of(text):
    for match in _BLOCK.finditer(text):
        saved = _SAVE.search(text[: match.start()].rstrip().rpartition("\n\n")[2])
        yield Block(match[2], match[3], match[1] or "", saved and saved[1])


def pattern(shown):
    """Figures may move with the models; the words and whole numbers may not."""
    return re.sub(r"\d+\\\.\d+", r"[\\d.]+", re.escape(" ".join(shown.split()))).replace(r"\.\.\.", ".*")


class Reader:
    """Sits in a folder that has the samples, as the project's does. `printed` is the last block's output."""

    def __init__(self, monkeypatch, folder):
        shutil.copytree(ROOT / "replay_logs", folder / "replay_logs")
        (folder / ".venv" / "bin").mkdir(parents=True)
        (folder / ".venv" / "bin" / "activate").touch()  # the tests' own environment is on the path
        monkeypatch.chdir(folder)
        monkeypatch.syspath_prepend(folder)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        self.printed, self._names, self._services = None, {"__name__": "example"}, []

    def follow(self, page, ports=()):
        """`ports` has those that stand for the page's own. Returns how many blocks were run or checked."""
        text = page.read_text()
        for shown, real in {8765: free_port(), 8766: free_port(), **dict(ports)}.items():
            text = re.sub(rf"\b{shown}\b", str(real), text)
        try:
            return sum(map(self._take, blocks_of(text)))
        finally:
            for service in self._services:
                service.terminate()
                service.communicate()

    def _take(self, block):
        if block.file:
            Path(block.file).write_text(block.code)
        elif block.note.startswith("not run: "):
            return False
        elif block.language == "sh":
            self._type(block)
        elif block.language == "python":
            with contextlib.redirect_stdout(io.StringIO()) as stream:
                exec(block.code, self._names)
            self.printed = stream.getvalue()
        elif block.language == "text" and self.printed is not None:
            for line in block.code.splitlines():
                found = re.search(pattern(line), " ".join(self.printed.split()))
                assert found, f"{line!r} is not in:\n{self.printed}"
        elif block.language == "json":
            for value in [block.code] if "\n " in block.code else block.code.splitlines():
                if "op" in (decoded := msgspec.json.decode(value)):
                    assert not parse(decoded).ignored
        elif block.language == "toml":
            assert tomllib.loads(block.code)
        else:
            return False
        return True

    def _type(self, block):
        if block.note.startswith("before: "):
            self._run(block.note.removeprefix("before: "), 0)
        if block.note == "after kill -9":
            self._services[-1].kill()
            self._services.pop().communicate()
        if block.code.startswith("sapflow serve"):
            command = ["bash", "-c", f"{_SHELL}exec {block.code}"]
            self._services.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
            self.printed = self._services[-1].stdout.readline()
            assert self.printed, f"{block.code} did not start"
        elif "&& cd " in block.code:
            os.chdir(self._run(f"{block.code}pwd", 0).splitlines()[-1])
        else:
            self.printed = self._run(block.code, 2 if block.note == "status 2" else 0)

    def _run(self, code, status):
        done = subprocess.run(["bash", "-c", _SHELL + code], capture_output=True, text=True, timeout=300)
        assert done.returncode == status, f"{code}\n{done.stdout}{done.stderr}"
        return done.stderr + done.stdout
