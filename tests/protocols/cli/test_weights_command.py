import json
import sys

import pandas as pd
import pytest

from sapflow import edge_weights
from sapflow_protocols.cli.main import main

PAIRS = [*(("hub", f"v{i}") for i in range(9)), ("a", "007"), ("007", "a"), ("a", "007"), ("x", "x")]


@pytest.fixture
def weigh(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pairs.csv").write_text("source,target,rating\n" + "".join(f"{a},{b},-3\n" for a, b in PAIRS))

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["sapflow", "weights", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.mark.parametrize("method", ["fptas", "grid", "matching", "equal"])
def test_rows_follow_the_input_and_match_the_library(weigh, method):
    status, out, _ = weigh("pairs.csv", "--method", method, "--epsilon", "0.1", "--out", "w.csv", "--json")
    expected, figures = edge_weights(PAIRS, epsilon=0.1, method=method), json.loads(out)
    written = pd.read_csv("w.csv", dtype=str)
    assert status == 0
    assert list(zip(written["source"], written["target"], strict=True)) == PAIRS
    assert list(map(float, written["weight"])) == expected.weights.tolist()
    assert (figures["objective"], figures["lower_bound"]) == (expected.objective, expected.lower_bound)
    assert (figures["pairs"], figures["vertices"]) == (13, 13)
    assert figures["baselines"]["equal"]["effective_size"] == pytest.approx(13)
    assert figures["baselines"]["matching"]["objective"] == edge_weights(PAIRS, method="matching").objective


def test_the_readable_result_shows_the_baselines(weigh):
    status, out, _ = weigh("pairs.csv")
    assert status == 0
    assert [line.split()[0] for line in out.splitlines()[2:6]] == ["method", "fptas", "equal", "matching"]


def test_a_bad_row_is_named_and_names_stay_text(weigh, tmp_path):
    (tmp_path / "bad.csv").write_text('source,target\n=1+1,"b,c"\nd,\ne,f\n')
    status, out, err = weigh("bad.csv", "--out", "-")
    assert (status, out) == (1, 'source,target,weight\n\'=1+1,"b,c",0.5\ne,f,0.5\n')
    assert "bad.csv:3" in err
    assert weigh("bad.csv", "--strict", "--out", "w.csv")[0] == 1
    assert not (tmp_path / "w.csv").exists()


def test_stopping_short_is_said(weigh):
    status, out, err = weigh("pairs.csv", "--max-sweeps", "1", "--json")
    figures = json.loads(out)
    assert (status, figures["converged"]) == (0, False)
    assert f"the proven gap is {figures['gap']:.3g}" in err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("pairs.csv --beta 1", "beta must be"),
        ("pairs.csv --delta 0", "delta must be"),
        ("pairs.csv --epsilon nan", "epsilon must be"),
        ("pairs.csv --method best", "method must be"),
        ("pairs.csv --method grid --epsilon 1e-9", "small graphs"),
        ("pairs.csv --out pairs.csv", "also an input"),
        ("pairs.csv --out - --json", "standard output"),
        ("missing.csv", "missing.csv"),
    ],
)
def test_what_cannot_run_is_refused_by_name(weigh, arguments, cause):
    status, out, err = weigh(*arguments.split())
    assert (status, out) == (2, "")
    assert cause in err
