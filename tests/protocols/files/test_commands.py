"""predict, convert and inspect, run in this process."""

import csv
import json
import os
import pty
import re
import subprocess
import sys

import networkx as nx
import pandas as pd
import pytest

from sapflow import Engine

CLUB = nx.karate_club_graph()
KNOWN = {v: CLUB.nodes[v]["club"] for v in CLUB if v % 3}


@pytest.fixture
def sapflow(cli, write):
    """Run a command beside the club's two files."""
    write("source,target\n" + "".join(f"{a},{b}\n" for a, b in CLUB.edges), "edges.csv")
    write("vertex,label\n" + "".join(f"{v},{c}\n" for v, c in KNOWN.items()) + "=far,\n", "labels.csv")
    return cli


def rows_of(path):
    with path.open(newline="") as stream:
        return list(csv.DictReader(stream))


def test_predict_labels_every_unlabelled_vertex_as_the_engine_does(sapflow, tmp_path):
    status, out, _ = sapflow("predict --graph edges.csv --labels labels.csv --out out.csv --json")
    rows = {row["vertex"]: row for row in rows_of(tmp_path / "out.csv")}
    assert (status, rows.keys()) == (0, {str(v) for v in CLUB if v not in KNOWN} | {"'=far"})
    engine = Engine.from_edges(CLUB.edges, KNOWN | {"=far": None})
    for name, row in rows.items():
        answer = engine.predict(name.lstrip("'"))
        assert (row["label"], row["basis"]) == (answer.label, answer.basis)
        assert float(row["probability"]) == pytest.approx(answer.probabilities[answer.label], abs=1e-6)
    clear = [
        v
        for v in CLUB
        if v not in KNOWN and {KNOWN.get(u) for u in CLUB[v]} - {None} == {CLUB.nodes[v]["club"]}
    ]
    assert [rows[str(v)]["label"] for v in clear] == [CLUB.nodes[v]["club"] for v in clear] != []
    summary = json.loads(out)
    assert (summary["predicted"], summary["graph"]) == (13, engine.summary()["graph"])
    assert summary["estimate"]["trials"] == len(KNOWN) // 3


def test_features_inform_vertices_without_links(sapflow, write, tmp_path):
    write("vertex,label\n" + "".join(f"p{i},{'ab'[i % 2]}\n" for i in range(60)), "kinds.csv")
    write(
        "id,size,shape\n" + "".join(f"p{i},{i % 2 * 5 + i % 3},{'xy'[i % 2]}\n" for i in range(70)), "f.csv"
    )
    assert sapflow("predict --labels kinds.csv --features f.csv --out out.csv")[0] == 0
    assert [(row["label"], row["basis"]) for row in rows_of(tmp_path / "out.csv")] == [
        ("ab"[i % 2], "evidence") for i in range(60, 70)
    ]


def test_predict_signs_the_links_that_have_none(sapflow, write, tmp_path):
    write("a,b\nb,c\nc,a\n", "pairs.csv")
    write("a,b,fraud\nc,b,fraud\n", "signs.csv")
    assert sapflow("predict --graph pairs.csv --signs signs.csv --edge-labels fraud,ok --out out.csv")[0] == 0
    [row] = rows_of(tmp_path / "out.csv")
    assert (row["source"], row["target"]) == ("c", "a")
    assert row["label"] in ("fraud", "ok")


def test_predict_repeats_the_selection_of_suggest(sapflow, write, tmp_path):
    def sign(a, b):
        return 1 if CLUB.nodes[int(a)]["club"] == CLUB.nodes[int(b)]["club"] else -1

    asked = json.loads(sapflow("suggest --graph edges.csv --edges --method tree --json")[1])["edges"]
    write("".join(f"{a},{b},{sign(a, b)}\n" for a, b in asked), "answers.csv")
    assert sapflow("predict --graph edges.csv --signs answers.csv --method tree --out out.csv")[0] == 0
    rows = rows_of(tmp_path / "out.csv")
    assert len(rows) == 78 - 33
    assert all(int(row["label"]) == sign(row["source"], row["target"]) for row in rows)


def test_a_converted_log_gives_the_counts_that_inspect_gives(sapflow, write, tmp_path):
    write("1,2,5,1700000009\n2,x,-3,1700000001\n1,2,-1,1700000005\n", "signs.csv")
    given = "--graph edges.csv --labels labels.csv --signs signs.csv"
    counts = {"vertices": 36, "links": 78, "labelled_vertices": 22, "labelled_edges": 2, "classes": 2}
    assert json.loads(sapflow(f"inspect {given} --json")[1])["graph"] == counts
    for log in ("log.msgpack.gz", "log.jsonl"):
        assert sapflow(f"convert {given} --out {log}")[0] == 0
        assert json.loads(sapflow(f"replay {log} --model vote --json")[1])["graph"] == counts
    events = [json.loads(line) for line in (tmp_path / "log.jsonl").read_text().splitlines()]
    assert [event["label"] for event in events[-3:]] == [-3, -1, 5]


def test_inspect_tells_how_far_labels_reach(sapflow):
    found = json.loads(sapflow("inspect --graph edges.csv --labels labels.csv --json")[1])["structure"]
    both = [KNOWN[a] == KNOWN[b] for a, b in CLUB.edges if a in KNOWN and b in KNOWN]
    assert (found["components"], found["isolated"], found["beyond_any_label"]) == (2, 1, 1)
    assert (found["links_between_labels"], found["links_within_a_class"]) == (len(both), sum(both))
    assert "comma, with a header" in sapflow("inspect --graph edges.csv")[1]


@pytest.mark.parametrize("command", ["predict", "convert"])
def test_bad_rows_give_status_1_and_strict_writes_nothing(sapflow, write, tmp_path, command):
    write("1,2\n3\n2,4\n", "bad.csv")
    line = f"{command} --graph bad.csv --labels labels.csv --out out"
    assert sapflow(f"{line} --strict")[0] == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bad.csv", "edges.csv", "labels.csv"]
    status, _, errors = sapflow(line)
    assert (status, (tmp_path / "out").exists()) == (1, True)
    assert "bad.csv:2: the target is empty" in errors


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("predict --graph edges.csv --labels labels.csv --out labels.csv", "is also an input"),
        ("convert --graph edges.csv --out ./edges.csv", "is also an input"),
        ("predict --graph edges.csv --out out", "--labels"),
        (
            "predict --graph edges.csv --labels labels.csv --max-classes 1 --out out",
            "labels.csv: has 2 classes",
        ),
        ("predict --graph absent.csv --labels labels.csv --out out", "absent.csv: No such file"),
        ("convert --out out", "at least one"),
        ("inspect --graph edges.csv --label-attribute club", "edges.csv: has no attributes"),
    ],
)
def test_a_command_that_cannot_run_changes_no_file(sapflow, tmp_path, line, cause):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, out, errors = sapflow(line)
    assert (status, out) == (2, "")
    assert cause in errors.splitlines()[-1]
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_predict_reads_and_writes_parquet(sapflow, tmp_path):
    for name in ("edges", "labels"):
        pd.read_csv(tmp_path / f"{name}.csv").to_parquet(tmp_path / f"{name}.parquet")
    assert sapflow("predict --graph edges.csv --labels labels.csv --out out.csv")[0] == 0
    assert sapflow("predict --graph edges.parquet --labels labels.parquet --out out.parquet")[0] == 0
    wanted = pd.read_csv(tmp_path / "out.csv").replace("'=far", "=far")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), wanted)
    assert "(Parquet; vertex = vertex, label = label)" in sapflow("inspect --labels out.parquet")[1]


@pytest.mark.parametrize(
    "command",
    [
        "predict --labels labels.csv",
        "suggest --vertices 4",
        "convert --out -",
        "convert --out /dev/stdout",
        "inspect --labels graph.csv --vertex-column 1 --label-column 2 --json",
    ],
)
def test_a_name_cannot_act_on_a_terminal(sapflow, write, command):
    write("source,target\n1,a\x1b[2J\n2,b\x9b2J\x07\n", "graph.csv")
    screen, terminal = pty.openpty()
    script = "from sapflow_protocols.cli.main import main; main()"
    line = [sys.executable, "-c", script, *command.split(), "--graph", "graph.csv"]
    subprocess.run(line, stdout=terminal, stderr=subprocess.DEVNULL, check=True)
    os.write(terminal, b"<end>")
    shown = b""
    while not shown.endswith(b"<end>"):
        shown += os.read(screen, 1 << 16)
    os.close(screen)
    os.close(terminal)
    assert ("\\u009b2J" in shown.decode(), re.search("[\x07\x1b\x9b]", shown.decode())) == (True, None)
