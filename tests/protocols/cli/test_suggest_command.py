import csv
import json
from pathlib import Path

import networkx as nx
import pytest

from sapflow import k_centers
from sapflow_protocols.asking import predict_unasked
from sapflow_protocols.formats.files import read_inputs

GRAPH = nx.gnm_random_graph(40, 300, 0)


def sign(a, b):
    return 1 if int(a) % 2 == int(b) % 2 else -1


def write(name, header, rows):
    with Path(name).open("w", newline="") as stream:
        csv.writer(stream).writerows([header.split(","), *rows])


def read(name):
    return list(csv.reader(Path(name).read_text().splitlines()))


@pytest.fixture
def sapflow(cli):
    """Run a command line in this process, in a folder that has a graph and some labels."""
    write("graph.csv", "source,target", GRAPH.edges)
    write("labels.csv", "vertex,label", [(0, "a"), (1, "b"), (2, "")])
    return cli


def test_centres_take_labelled_vertices_as_chosen(sapflow):
    status, out, _ = sapflow("suggest --graph graph.csv --labels labels.csv --vertices 4 --p 2 --json")
    expected = k_centers(GRAPH, 4, chosen=[0, 1])
    assert status == 0
    assert json.loads(out) == {
        "vertices": expected,
        "strategy": "centres",
        "approximate": False,
        "note": None,
        "p": 2,
        "radius": pytest.approx(expected.radius),
        "method": "exact",
    }


def test_the_default_strategy_prints_csv_of_unlabelled_vertices(sapflow):
    status, out, err = sapflow("suggest --graph graph.csv --labels labels.csv --vertices 38")
    header, *names = out.splitlines()
    assert (status, header, sorted(map(int, names))) == (0, "vertex", list(range(2, 40)))
    assert "38 of 38 unlabelled vertices (uncertainty)" in err


def test_names_stay_text_in_a_spreadsheet_and_bad_rows_give_status_1(sapflow):
    write("odd.csv", "source,target,weight", [("=hub", "a", 1), ("=hub", "b", 1), ("a", "b", -1)])
    status, out, err = sapflow("suggest --graph odd.csv --vertices 1 --out next.csv")
    assert (status, read("next.csv")) == (1, [["vertex"], ["'=hub"]])
    assert "next.csv" in out
    assert "odd.csv:4" in err


def test_a_file_of_ratings_gives_the_same_edges_as_its_graph(sapflow):
    write("ratings.csv", "source,target,weight", [(a, b, sign(a, b)) for a, b in list(GRAPH.edges)[::-1]])
    results = [
        json.loads(sapflow(f"suggest {source} --edges --rho 5 --json")[1])
        for source in ("--graph graph.csv", "--graph ratings.csv", "--signs ratings.csv")
    ]
    assert results[0] == results[1] == results[2]
    assert len(results[0]["edges"]) == results[0]["asked"] <= 3 * 300 / 5
    assert all(GRAPH.has_edge(*edge) for edge in results[0]["edges"])


def test_a_graph_too_sparse_says_so(sapflow):
    status, out, err = sapflow("suggest --graph graph.csv --edges --rho 50 --json")
    assert (status, json.loads(out)["method"], json.loads(out)["asked"]) == (0, "tree", 39)
    assert "too sparse for rho = 50" in err


def test_missing_answers_cost_only_the_edges_that_need_them(sapflow):
    sapflow("suggest --graph graph.csv --edges --out ask.csv")
    asked = read("ask.csv")[1:]
    write("answers.csv", "source,target,sign", [(b, a, sign(a, b)) for a, b in asked[1:]])
    rows, summary, notes = predict_unasked(read_inputs("graph.csv", signs="answers.csv"), ("foe", "friend"))
    sure = [(a, b, label) for a, b, label, basis in rows if basis == "evidence"]
    assert (len(rows), summary["unanswered"]) == (300 - len(asked) + 1, 1)
    assert 1 <= len(rows) - len(sure) <= 1 + summary["load"]
    assert all(label == ("friend" if sign(a, b) > 0 else "foe") for a, b, label in sure)
    assert f"no sign for 1 of the {len(asked)} asked edges" in notes[0]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "either --vertices K or --edges"),
        ("--vertices 2 --edges", "either --vertices K or --edges"),
        ("--vertices 41", "vertices must be an integer from 1 to 40"),
        ("--vertices 0", "vertices must be an integer from 1 to 40"),
        ("--vertices 39 --labels labels.csv", "from 1 to 38, the number of unlabelled vertices"),
        ("--vertices 2 --p 0.5", "p must be a finite number from 1 up"),
        ("--vertices 2 --rho 4", "--rho goes with --edges"),
        ("--edges --p 2", "--p goes with --vertices"),
        ("--edges --rho 3", "rho must be a finite number above 3"),
        ("--edges --rho nan", "rho must be a finite number above 3"),
        ("--edges --out graph.csv", "is also an input"),
    ],
)
def test_bad_input(sapflow, flags, message):
    status, out, err = sapflow(f"suggest --graph graph.csv {flags}")
    assert (status, out) == (2, "")
    assert message in err


@pytest.mark.parametrize(
    "flags", ["--rho 4", "--method tree", "--method scccc --rho 2 --randomised --seed 3"]
)
def test_the_answers_predict_every_other_edge_of_two_camps(sapflow, flags):
    sapflow(f"suggest --graph graph.csv --edges {flags} --out ask.csv")
    asked = read("ask.csv")[1:]
    write("answers.csv", "source,target,sign", [(a, b, sign(a, b)) for a, b in asked])
    status, _, err = sapflow(f"predict --graph graph.csv --signs answers.csv {flags} --out signs.csv")
    header, *rows = read("signs.csv")
    assert (status, err, header) == (0, "", ["source", "target", "label", "basis"])
    assert len(rows) == 300 - len(asked)
    assert all((int(label), basis) == (sign(a, b), "evidence") for a, b, label, basis in rows)
