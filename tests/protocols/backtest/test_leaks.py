"""No score owes anything to a label that had not come."""

import numpy as np
import pytest

from sapflow_protocols import load
from tests.protocols.backtest.tables import DAY, START, payments, run


def flipped(table, which):
    return table.assign(label=table["label"].mask(which, table["label"].map({"ok": "fraud", "fraud": "ok"})))


@pytest.mark.parametrize("step", [60, DAY])
@pytest.mark.parametrize(
    "choices", [{}, {"keep_links": "9d", "keep_labels": "9d"}, {"assume": "ok", "assume_after": "3d"}]
)
def test_labels_that_come_from_some_time_on_change_no_score_up_to_it(step, choices):
    table, moment = payments(step=step).sample(frac=1, random_state=0), START + 20 * DAY
    table["known"] = table["time"] + np.random.default_rng(1).choice([0, 1, 2, 5], len(table)) * DAY
    choices = choices | {"delay": None, "label_time_column": "known"}
    one, other = (
        run(each, **choices)[1].to_numpy() for each in (table, flipped(table, table["known"] >= moment))
    )
    early = (table["time"] <= moment).to_numpy()
    assert (one[early] == other[early]).all()
    assert (one[~early] != other[~early]).mean() > 0.9


def test_rows_of_one_instant_do_not_see_each_others_labels():
    table = payments(step=DAY)
    today = table["time"] == START + 15 * DAY
    one, other = (run(each, delay="0s")[1].to_numpy() for each in (table, flipped(table, today)))
    changed = table["time"][one != other]
    assert today.sum() > 10 and changed.min() == START + 16 * DAY


def test_labels_due_after_the_end_are_scored_and_not_learned(tmp_path):
    table = payments()
    late = table["time"] + 2 * DAY > table["time"].max()
    (result, scores), (changed, same) = run(table, state=tmp_path / "state"), run(flipped(table, late))
    assert scores.equals(same) and changed["positives"] > result["positives"]
    assert len(load(tmp_path / "state").labels()) == (~late).sum()


def test_no_baseline_sees_a_label_early():
    table = payments(1500, step=DAY)
    table["label"] = np.where(
        np.random.default_rng(0).random(1000)[table["shop"] * 30 + (table["time"] - START) // DAY] < 0.3,
        "fraud",
        "ok",
    )
    result = run(table, delay="0s", features="country")[0]  # a shop is bad for a day, and tomorrow is another
    assert all(figures["auc"] < 0.58 for figures in (result, *result["baselines"].values()))
    assert "added nothing" in result["conclusion"]
