"""The project as a user installs it, outside the checkout.

The dependencies, and whatever the checkout has compiled from the same sources, are borrowed to save time.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def run(*command, **options):
    return subprocess.run(
        list(map(str, command)), check=True, capture_output=True, text=True, **options
    ).stdout


def shipped(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder) for path in files}


def test_a_wheel_built_from_a_git_url_is_whole_and_runs(tmp_path):
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    source, site = tmp_path / "source", tmp_path / "site"
    for folder in ("engine", "protocols"):
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / file, source)
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test", "-c", "commit.gpgsign=false"]
    for step in (["init"], ["add", "."], ["commit", "-m", "All"]):
        run(*git, *step)
    pip, offline = [sys.executable, "-m", "pip"], ["--no-deps", "--no-index", "--no-build-isolation"]
    run(*pip, "wheel", *offline, "--wheel-dir", tmp_path, f"git+{source.as_uri()}")
    run(*pip, "install", *offline, "--no-compile", "--target", site, *tmp_path.glob("sapflow-*.whl"))
    assert shipped(site / "sapflow") == shipped(ROOT / "engine" / "sapflow")
    assert shipped(site / "sapflow_protocols") == shipped(ROOT / "protocols" / "sapflow_protocols")

    for code in (ROOT / "engine").rglob("*.nb[ic]"):
        place = site / code.parent.relative_to(ROOT / "engine")
        place.mkdir(parents=True, exist_ok=True)
        shutil.copy(code, place)
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert run(sys.executable, "-c", "import sapflow; print(sapflow.__file__)", **outside).startswith(
        str(site)
    )
    log = ROOT / "replay_logs" / "karate.jsonl"
    summary = json.loads(run(site / "bin" / "sapflow", "replay", log, "--model", "vote", "--json", **outside))
    assert summary["vertex"]["trials"] == 34
