import functools
import gzip
import json
import runpy
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from sapflow import Engine
from sapflow_protocols.cli.summary import summary_text
from sapflow_protocols.formats.logs import read_log
from sapflow_protocols.replay import replay

LOGS = Path(__file__).parents[3] / "replay_logs"
MIXED = """\
{"op":"predict","vertex":"b","id":"q1"}
{"op":"link","edge":["a","c"],"weight":-1}
{"op":"predict","vertex":"c"}
"""


@pytest.fixture
def files(tmp_path):
    (tmp_path / "graph.csv.gz").write_bytes(gzip.compress(b"source,target\na,b\nc,d\n"))
    (tmp_path / "labels.csv").write_text("vertex,label\na,1\nd,0\n")
    (tmp_path / "log.jsonl").write_text(MIXED)
    return ["--graph", "graph.csv.gz", "--labels", "labels.csv", "--model", "vote"]


def test_the_demo_prints_its_mistakes(run_sapflow):
    done = run_sapflow("replay", LOGS / "digits.jsonl.gz")
    assert done.returncode == 0
    mistakes = int(done.stdout.split("Vertices: ")[1].split(" mistakes in 1,797 trials")[0])
    assert 10 <= mistakes < 90


def test_a_bad_line_is_named_and_the_rest_is_applied(run_sapflow, files, tmp_path):
    done = run_sapflow("replay", "log.jsonl", *files, "--out", "answers.jsonl", "--json")
    summary = json.loads(done.stdout)
    assert (done.returncode, summary["events"], summary["rejected"], summary["vertex"]["trials"]) == (
        1,
        2,
        1,
        0,
    )
    assert "log.jsonl:2: weight must be above 0" in done.stderr
    first, second = map(json.loads, (tmp_path / "answers.jsonl").read_text().splitlines())
    assert first == {
        "id": "q1",
        "vertex": "b",
        "label": 1,
        "probabilities": {"0": 0, "1": 1},
        "basis": "evidence",
    }
    assert second["label"] == 0


def test_strict_stops_at_the_first_bad_line_and_keeps_the_answers_before_it(run_sapflow, files):
    done = run_sapflow("replay", "-", *files, "--out", "-", "--strict", input=MIXED)
    assert (done.returncode, json.loads(done.stdout)["id"]) == (1, "q1")
    assert "<stdin>:2:" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["log.jsonl", "absent.jsonl"], "absent.jsonl: no such file"),
        (["log.jsonl", "--out", "log.jsonl"], "also an input"),
        (["log.jsonl", "--model", "best"], "blend, shazoo, dprop, push, vote"),
    ],
)
def test_a_command_that_cannot_run_says_why_in_one_line(run_sapflow, files, tmp_path, arguments, cause):
    done = run_sapflow("replay", *arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert cause in done.stderr
    assert (tmp_path / "log.jsonl").read_text() == MIXED


@pytest.mark.parametrize("ending", ["interrupt", "closed pipe"])
def test_a_pipe_is_answered_as_it_goes_and_may_end_without_a_traceback(ending):
    command = [sys.executable, "-m", "sapflow_protocols", "replay", "-", "--out", "-", "--model", "vote"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    question = b'{"op":"predict","vertex":"a"}\n'
    heed = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job ignores it
    with subprocess.Popen(command, bufsize=0, preexec_fn=heed, **pipes) as process:
        process.stdin.write(question)
        assert json.loads(process.stdout.readline())["basis"] == "none"
        if ending == "interrupt":
            process.send_signal(signal.SIGINT)
        else:
            process.stdout.close()
            process.stdin.write(question)
        assert process.wait(60) != 0
        assert b"Traceback" not in process.stderr.read()


def test_help_imports_nothing_heavy():
    code = "import sys; from sapflow_protocols.cli import main; main.application(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"numba", "numpy", "pandas", "scipy", "aiohttp"} & set(loaded.split())


def test_the_marketplace_uses_every_event_and_beats_the_majority():
    log, engine, rejections = LOGS / "synthetic-marketplace.jsonl.gz", Engine(), []
    assert len({type(event) for batch in read_log(log) for event in batch.items}) == 7
    replay(engine, [log], lambda answers: None, rejections.append)
    summary = engine.summary()
    assert not rejections
    assert summary["vertex"]["mistakes"] < 0.7 * summary["vertex"]["baselines"]["majority"]["mistakes"]
    assert "Edges: " in summary_text(summary)


def test_the_script_makes_the_sample_logs(tmp_path):
    runpy.run_path(str(LOGS / "make.py"))["main"](tmp_path)
    for name in ("first-events.jsonl", "karate.jsonl", "synthetic-marketplace.jsonl.gz"):
        made, kept = (
            [e for batch in read_log(folder / name) for e in batch.items] for folder in (tmp_path, LOGS)
        )
        assert made == kept
    assert {file.name: file.read_text() for file in tmp_path.glob("*.csv")} == {
        file.name: file.read_text() for file in LOGS.glob("*.csv")
    }
    assert sum(file.stat().st_size for file in LOGS.glob("*.jsonl*")) < 2_000_000
