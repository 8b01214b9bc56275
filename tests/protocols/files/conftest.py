import sys

import pytest

from sapflow_protocols.cli.main import main


@pytest.fixture
def cli(tmp_path, monkeypatch, capfd):
    """Run a command in this process, in the test's folder, and return its status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["sapflow", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capfd.readouterr()

    return run


@pytest.fixture
def write(tmp_path):
    """Save text as UTF-8, or bytes as they are, and return the path."""

    def save(content, name="file.txt"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save
