"""Outputs that name an open descriptor, as after a shell's `>>`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from sapflow import Engine
from sapflow_protocols import save
from sapflow_protocols.errors import InputError
from sapflow_protocols.formats.output import open_output, rehearse_outputs

pytestmark = pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="needs Linux's /proc")
FILES = "--graph graph.csv --labels labels.csv"
TABLE = "rows.csv --entity shop --time-column at --label-column bad --positive 1 --time-unit 1s --delay 10s"


@pytest.mark.parametrize("form", ["/dev/fd/{}", "/proc/self/fd/{}", "/proc/thread-self/fd/{}"])
@pytest.mark.parametrize("link", [None, "link"])
@pytest.mark.parametrize("mode", ["ab", "wb"])
def test_a_descriptor_is_written_where_it_stands(tmp_path, form, link, mode):
    with (tmp_path / "file").open(mode, buffering=0) as held:
        held.write(b"before\n")
        path = form.format(held.fileno())
        if link:
            (tmp_path / "first").symlink_to(path)
            (path := tmp_path / link).symlink_to("first")
        rehearse_outputs({"--out": path}, [])
        with open_output(path) as stream:
            stream.write(b"output\n")
        held.write(b"after\n")
    assert (tmp_path / "file").read_bytes() == b"before\noutput\nafter\n"


def test_another_processes_descriptor_is_appended_to(write):
    with (file := write("before\n")).open("ab") as held:
        waiting = [sys.executable, "-c", "import sys; sys.stdin.read()"]
        other = subprocess.Popen(waiting, stdin=subprocess.PIPE, stdout=held)
    with other, open_output(f"/proc/{other.pid}/fd/1") as stream:
        stream.write(b"output\n")
    assert file.read_text() == "before\noutput\n"


def test_the_rehearsal_refuses_what_would_be_lost_and_writes_nothing(write, tmp_path):
    with (file := write("before\n")).open("rb") as reading, file.open("ab") as writing:
        read, written = (f"/dev/fd/{stream.fileno()}" for stream in (reading, writing))
        for outputs, inputs, cause in [
            ({"--out": read}, [], "cannot write there"),
            ({"--out": written}, [file], "is also an input"),
            ({"--out": written, "--alerts": file}, [], "need different names"),
            ({"--out": "-", "--alerts": "/dev/stdout"}, [], "need different names"),
        ]:
            with pytest.raises(InputError, match=cause):
                rehearse_outputs(outputs, inputs)
        (tmp_path / "link.gz").symlink_to(written)
        rehearse_outputs({"--out": tmp_path / "link.gz"}, [])
    assert file.read_text() == "before\n"


@pytest.mark.parametrize(
    "command",
    [
        "replay log.jsonl --out",
        "replay log.jsonl --alerts",
        f"predict {FILES} --out",
        f"convert {FILES} --out",
        f"suggest {FILES} --vertices 1 --out",
        f"evaluate {FILES} --model vote --runs 1 --csv",
        f"backtest {TABLE} --out",
        "weights graph.csv --out",
        "export --state state --out",
        "top x --state state --out",
    ],
)
def test_every_command_adds_to_standard_output_what_it_writes_for_a_dash(cli, write, tmp_path, command):
    write("source,target\na,b\nb,c\nc,d\n", "graph.csv")
    write("vertex,label\na,x\nd,y\n", "labels.csv")
    write("at,shop,bad\n" + "".join(f"{n},{n % 4},{int(n % 5 == 0)}\n" for n in range(200)), "rows.csv")
    write('{"op":"predict","vertex":"a"}\n', "log.jsonl")
    save(Engine.from_edges([("a", "b")], {"a": "x"}), tmp_path / "state")
    lines = cli(f"{command} -")[1].splitlines()
    os.write(1, b"before\n")  # standard output is a file here
    status, found, _ = cli(f"{command} /dev/stdout")
    assert (status, found.splitlines()[:2]) == (0, ["before", *lines[:1]])
    assert len(found.splitlines()) == 1 + len(lines)
    assert cli(f"{command} /dev/stdout --json")[:2] == (2, "")


def test_an_output_does_not_replace_the_file_behind_standard_input(run_sapflow, write):
    with (graph := write("a,b\nb,c\n", "graph.csv")).open() as source:
        result = run_sapflow("convert", "--graph", "-", "--out", graph, stdin=source)
    assert (result.returncode, "is also an input" in result.stderr) == (2, True)
    assert graph.read_text() == "a,b\nb,c\n"
