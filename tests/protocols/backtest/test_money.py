"""The value caught, the threshold, a rival's score and the headline, against pandas on the written scores."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

from sapflow_protocols import load
from sapflow_protocols.backtesting import spool
from sapflow_protocols.backtesting.noise import noise_of_mean, noise_of_sum, student_t
from sapflow_protocols.errors import InputError
from tests.protocols.backtest.tables import DAY, FLAGS, payments, run

BUDGET = {"budget": "3/1d"}


def scored(table, scores):
    rows = table.assign(score=list(scores), truth=table["label"] == "fraud")
    return rows[rows["time"] >= np.percentile(table["time"].agg(["min", "max"]), 25)]


def caught(rows, order):
    chosen = rows[order.groupby(rows["time"] // DAY).rank(ascending=False) <= 3]
    return chosen["amount"][chosen["truth"]].sum(), len(chosen)


def net(rows, is_reviewed, cost=8):
    return (rows["amount"] * rows["truth"] - cost)[is_reviewed].sum()


@pytest.mark.parametrize("part_rows", [37, 4096])
def test_the_money_is_that_of_the_scores(part_rows, monkeypatch):
    monkeypatch.setattr(spool, "_PART_ROWS", part_rows)
    result, scores = run(table := payments(1500), value="amount", review_cost=8, **BUDGET)
    rows, value = scored(table, scores), result["value"]
    saved, reviews = caught(rows, rows["score"] * rows["amount"])
    expected = rows["amount"][rows["truth"]].sum(), saved, saved - 8 * reviews
    assert (value["total"], value["caught"], value["net"]) == pytest.approx(expected)
    assert saved > caught(rows, rows["score"])[0]
    assert sum(period["value"]["caught"] for period in result["periods"]) == pytest.approx(saved)
    assert result["baselines"]["base_rate"]["value"]["caught"] == pytest.approx(
        caught(rows, rows["amount"])[0]
    )

    is_later = rows["time"] >= pd.Timestamp(value["chosen_before"]).timestamp()
    earlier, later = rows[~is_later], rows[is_later]
    best = max(net(earlier, earlier["score"] > threshold) for threshold in np.arange(100) / 100)
    assert net(earlier, earlier["score"] > value["threshold"]) == pytest.approx(best) and best > 0
    assert value["later"]["net"] == pytest.approx(net(later, later["score"] > value["threshold"]))
    assert value["later_by_expected_loss"]["net"] == pytest.approx(
        net(later, later["score"] * later["amount"] > 8)
    )
    assert f"above a probability of {value['threshold']:g}" in result["conclusion"]


def test_neither_a_value_nor_a_rival_is_an_input(tmp_path):
    table = payments().eval("margin = amount / 10").assign(old=lambda rows: (rows["label"] == "fraud") * 700)
    table.loc[::9, "margin"] = None
    with pytest.warns(UserWarning, match="67 rows with no 'margin'"):
        result, scores = run(table, value="margin", compare="old", state=tmp_path)
    assert scores.equals(run(table)[1])
    assert result["schema"]["value"] == "margin" and "old" not in json.dumps(result["schema"])
    assert load(tmp_path).top("fraud", 1, by="value")["vertices"][0]["expected_loss"] > 0


def test_a_rival_is_judged_on_any_scale_and_named_when_it_does_better():
    table = payments(1500)
    noisy = (table["label"] == "fraud") * 4 + np.random.default_rng(0).normal(size=len(table))
    found = []
    for old in (noisy, 500 + 100 * noisy, noisy.rank(pct=True)):
        result = run(table.assign(old=old), compare="old", value="amount", budget="6/1d")[0]
        found.append(result["baselines"]["compared"] | {"calibration_error": None})
        assert result["gain"]["over"] == "compared" and result["gain"]["caught"] < 0
        assert "the rival's score, catches" in result["conclusion"] and "does better" in result["conclusion"]
    rows = scored(table, noisy)
    assert found[0] == found[1] == found[2]
    assert found[0]["average_precision"] == pytest.approx(
        metrics.average_precision_score(rows["truth"], rows["score"])
    )


def test_a_rival_with_gaps_or_the_wrong_way_round_is_remarked_on():
    table = payments()
    old = (-(table["label"] == "fraud").astype(float)).mask(table.index % 10 == 0)
    with pytest.warns(UserWarning) as heard:
        result = run(table.assign(old=old), compare="old", **BUDGET)[0]
    said = " ".join(str(warning.message) for warning in heard)
    assert "60 rows with no 'old'" in said and "lower for positive rows" in said
    assert result["gain"]["over"] != "compared" and "The rival catches" in result["conclusion"]


@pytest.mark.parametrize(
    ("choices", "cause"),
    [
        ({"compare": "amount"}, "'amount' is the rival's score, and cannot be a feature"),
        ({"compare": "label"}, "cannot be the rival's score"),
        ({"value": "shop"}, "'shop' is the value, and cannot be an entity"),
        ({"value": "amont"}, "amount"),
        ({"value": "debit"}, "with no minus"),
        ({"value": "word"}, "cannot be read as numbers"),
        ({"compare": "blank"}, "'blank' is empty"),
        ({"review_cost": 5}, "needs --value"),
        ({"value": "amount", "review_cost": -1}, "from 0 up"),
        ({"value": "amount", "review_cost": float("nan")}, "from 0 up"),
    ],
)
def test_what_cannot_be_judged_is_refused(choices, cause):
    with pytest.raises(InputError, match=cause):
        run(payments().eval("debit = -amount").assign(word="high", blank=None), **choices)


def test_a_leak_and_a_budget_that_covers_every_row_come_first():
    table = payments()
    table["loss"] = table["amount"] * (table["label"] == "fraud")
    for choices, what in (({"features": "loss"}, "feature"), ({"value": "loss"}, "value")):
        with pytest.warns(UserWarning, match="leak"):
            assert run(table, **choices, **BUDGET)[0]["conclusion"].startswith(
                f"The {what} 'loss' looks like a leak"
            )
    conclusion = run(table, budget="99/1d")[0]["conclusion"]
    assert conclusion.startswith("Reviewing 99 a day covers every row") and "ahead" not in conclusion


def test_the_headline_is_against_the_baseline_that_catches_most():
    result = run(payments(2000), **BUDGET)[0]
    catches = {name: figures["caught"] for name, figures in result["baselines"].items()}
    gain = result["gain"]
    assert catches[gain["over"]] == max(catches.values()) > catches["features"]
    assert gain["caught"] == pytest.approx(result["caught"] - max(catches.values()))
    leads = [period["caught"] - period["baselines"][gain["over"]]["caught"] for period in result["periods"]]
    assert gain["caught_noise"] == pytest.approx(noise_of_sum(leads), rel=1e-4)
    assert ("is ahead" in result["conclusion"]) == (gain["caught"] > gain["caught_noise"])
    (at_budget,) = (budget for budget in result["budgets"] if budget["rows"] == 3)
    assert at_budget["caught"] == catches | {"sapflow": result["caught"]}


def test_the_table_of_students_t_is_scipys():
    freedoms = np.linspace(1, 23, 200)
    assert list(map(student_t, freedoms)) == pytest.approx(stats.t.ppf(0.975, freedoms), rel=0.02)


def test_a_backtest_does_not_load_scipys_own_blas():
    """It would take a twentieth of the 2 GB in which a large table has to run."""
    loads = "import sys, sapflow_protocols.backtesting.harness; print('scipy.special' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", loads], text=True) == "False\n"


def test_the_noise_covers_the_truth_nineteen_times_in_twenty_with_few_periods():
    rng, weights = np.random.default_rng(0), [3, 10, 9, 12, 4]
    samples = rng.normal(size=(2000, len(weights)))
    covered = [abs(np.average(each, weights=weights)) <= noise_of_mean(each, weights) for each in samples]
    assert np.mean(covered) == pytest.approx(0.95, abs=0.02)
    assert noise_of_mean([1, 2], [0, 5]) is None


@pytest.mark.parametrize("huge", [1e9, -1e30])
def test_one_huge_amount_does_not_weaken_the_baseline(huge):
    table = payments(1500)
    table.loc[table["label"] == "fraud", "amount"] *= 3
    clean = run(table)[0]["baselines"]["features"]["average_precision"]
    table.loc[table.index[table["label"] == "ok"][5], "amount"] = huge
    assert run(table)[0]["baselines"]["features"]["average_precision"] == pytest.approx(clean, abs=0.015)


def test_the_commands_and_the_report(cli, tmp_path, on_a_phone):
    payments(1500).eval("old = amount * 2").to_csv(tmp_path / "t.csv", index=False)
    flags = f"t.csv {FLAGS} --budget 3/1d --value amount --review-cost 8 --compare old --noun payment"
    status, out, _ = cli(f"backtest {flags} --report r.html --state state --write-schema s.toml")
    assert status == 0 and "net saving" in out and "as chosen" in out
    page = on_a_phone(tmp_path / "r.html")
    assert {"Net saving against the threshold", "The budget's trade-off"} <= set(
        page.locator("h2").all_inner_texts()
    )
    labels = "--label-column label --delay 2d --trees 2 --budget 3/1d"
    again = cli(f"backtest t.csv --schema s.toml {labels} --review-cost 8 --compare old")[1]
    assert again.splitlines()[-1] == out.splitlines()[-1]
    top = load(tmp_path / "state").top("fraud", 3, by="value")
    assert json.loads(cli("top --state state -k 3 --by value --json")[1]) == top
    assert "expected loss" in cli("top --state state --by value --type shop")[1]
