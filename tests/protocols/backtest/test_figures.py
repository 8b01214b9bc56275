"""The figures against scikit-learn's and pandas', on the scores that were written."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from sapflow_protocols import load
from sapflow_protocols.backtesting import spool
from sapflow_protocols.backtesting.figures import Figures
from sapflow_protocols.backtesting.plan import plan_of
from sapflow_protocols.backtesting.scoring import ENGINE, share_key
from tests.protocols.backtest.tables import DAY, NAMES, START, payments, run
from tests.protocols.backtest.twins import features_alone, past_share


def plain_figures(rows, budget):
    """A tie at the budget's edge shares out the places that are left."""
    by_day = rows.groupby(rows["time"] // DAY)["score"]
    best, worst = (by_day.rank(method, ascending=False) for method in ("min", "max"))
    reviewed = ((budget - best + 1) / (worst - best + 1)).clip(0, 1)
    gaps = (rows["truth"] - rows["score"]).groupby((10 * rows["score"]).astype(int).clip(upper=9)).sum()
    return {
        "average_precision": metrics.average_precision_score(rows["truth"], rows["score"]),
        "auc": metrics.roc_auc_score(rows["truth"], rows["score"]),
        "precision_at_budget": reviewed @ rows["truth"] / reviewed.sum(),
        "recall_at_budget": reviewed @ rows["truth"] / rows["truth"].sum(),
        "calibration_error": gaps.abs().sum() / len(rows),
    }


def assert_figures(found, rows, budget):
    expected = plain_figures(rows, budget)
    assert {key: found[key] for key in expected} == pytest.approx(expected)


@pytest.mark.parametrize(("seed", "part_rows", "digits"), [(0, 7, 1), (1, 50, 2), (2, 4096, 9), (3, 1, 0)])
def test_figures_from_parts_of_any_size_are_those_of_the_whole(seed, part_rows, digits, monkeypatch):
    monkeypatch.setattr(spool, "_PART_ROWS", part_rows)
    rng, count = np.random.default_rng(seed), 600
    rows = pd.DataFrame(
        {"time": START + np.sort(rng.uniform(0, 30 * DAY, count)), "score": rng.random(count).round(digits)}
    )
    rows["truth"] = np.where(rng.random(count) < 0.1, -1, rng.random(count) < 0.2 + rows["score"] / 2).astype(
        np.int8
    )
    columns = {"number": np.arange(count), "time": rows["time"].to_numpy(), "truth": rows["truth"].to_numpy()}
    plan, start = plan_of(NAMES | {"entity": "card", "budget": "4/1d"}), START + 2 * DAY
    scores = spool.Spool()
    scores.add(columns | dict.fromkeys((ENGINE, share_key(None), share_key("7d")), rows["score"].to_numpy()))
    result = Figures(scores, start, rows["time"].max(), plan).result()
    rows = rows[(rows["time"] >= start) & (rows["truth"] >= 0)]
    assert_figures(result, rows, 4)
    weeks = rows.groupby(pd.to_datetime(rows["time"], unit="s").dt.to_period("W").dt.start_time)
    for period, (monday, own) in zip(result["periods"], weeks, strict=True):
        assert (period["start"], period["scored"]) == (monday.isoformat() + "Z", len(own))
        assert_figures(period, own, 4)
        assert period["baselines"]["base_rate"]["average_precision"] == pytest.approx(own["truth"].mean())


def test_the_result_is_that_of_the_scores_and_of_plain_baselines():
    table = payments().eval(f"known = time + {2 * DAY}")
    result, scores = run(table, budget="3/1d")
    counts = table["time"] >= (start := np.percentile(table["time"].agg(["min", "max"]), 25))
    assert (result["rows"], result["scored"]) == (len(table), counts.sum())

    def rows(scores):
        return table.assign(score=list(scores), truth=table["label"] == "fraud")[counts]

    assert_figures(result, rows(scores), 3)
    assert_figures(result["baselines"]["features"], rows(features_alone(table, start)), 3)
    shares = [rows(past_share(table, window)) for window in (np.inf, 7 * DAY)]
    assert_figures(
        result["baselines"]["entities"],
        max(shares, key=lambda each: plain_figures(each, 3)["average_precision"]),
        3,
    )


def test_the_conclusion_says_when_the_graph_helps():
    table = payments(3000, days=60)
    table.loc[table["amount"] > 90, "label"] = "fraud"
    result = run(table, from_="2025-03-15", budget="15/1d")[0]
    assert result["from"] == "2025-03-15T00:00:00Z"
    gain = result["gain"]
    assert f"is ahead by {gain['caught']:.0f} ± {gain['caught_noise']:.0f}" in result["conclusion"]
    assert gain["caught"] > gain["caught_noise"] > 0 and min(gain["average_precision"], gain["noise"]) > 0


def test_rows_with_no_label_are_left_out_or_assumed():
    table = payments()
    whole = run(table)[0]
    some = run(table.assign(label=table["label"].mask(table.index % 4 == 0)))[0]
    assert some["scored"] + some["unlabelled"] == whole["scored"] > some["scored"]
    quiet = run(table.assign(label=table["label"].mask(table["label"] == "ok")), assume="ok")[0]
    assert (quiet["scored"], quiet["positives"]) == (whole["scored"], whole["positives"])
    assert quiet["baselines"]["entities"] == pytest.approx(whole["baselines"]["entities"], abs=1e-3)
    assert quiet["average_precision"] == pytest.approx(whole["average_precision"], abs=0.05)


def test_a_label_that_comes_as_the_wait_ends_is_not_assumed_first(tmp_path):
    table = payments(step=DAY)
    run(
        table.assign(label=table["label"].mask(table["label"] == "ok")),
        assume="ok",
        assume_after="2d",
        state=tmp_path,
    )
    assumed = load(tmp_path).summary()["assumed"]
    assert assumed["total"] > 400 and assumed["overturned"] == 0


def test_on_the_first_weeks_of_card_payments_it_leads_every_baseline(data):
    table = pd.read_csv(data / "cards" / "transactions.csv.gz", nrows=90_000)
    names = {"entities": ["card", "terminal"], "features": "amount", "label_column": "fraud", "positive": 1}
    result = run(table, **names, delay="7d", from_="2018-04-29", trees=8)[0]
    assert (
        result["average_precision"]
        > 0.6
        > 1.4 * max(b["average_precision"] for b in result["baselines"].values())
    )
