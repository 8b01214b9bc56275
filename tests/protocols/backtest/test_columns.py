"""What is worked out on whole columns, against its twin that goes row by row."""

import math

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from sapflow.events.kinds import with_ticks
from sapflow.events.times import seconds_of
from sapflow_protocols.backtesting import baselines, spool
from sapflow_protocols.backtesting.checks import start_of, truth_of
from sapflow_protocols.backtesting.classifier import Classifier
from sapflow_protocols.backtesting.events import events_of
from sapflow_protocols.backtesting.plan import plan_of
from sapflow_protocols.backtesting.reading.rows import rows_of
from sapflow_protocols.formats.reading import Reading
from tests.protocols.backtest import twins
from tests.protocols.backtest.tables import DAY, NAMES, START, payments

FLAGS = NAMES | {"entity": NAMES["entities"], "feature": NAMES["features"]}
FLAGS |= {"delay": None, "label_time_column": "known"}


def with_gaps(step):
    """Cells of every column are missing, and no row comes for some days."""
    table, rng = payments(300, step=step).astype({"shop": str}), np.random.default_rng(1)
    table["time"] += 9 * DAY * (table["time"] > START + 20 * DAY)
    for column in ("card", "shop", "amount", "country", "label"):
        table[column] = table[column].mask(rng.random(len(table)) < 0.2)
    known = table["time"] + rng.choice([0, 1, 2, 5], len(table)) * DAY
    return table.assign(known=known.where(table["label"].notna()))


@pytest.mark.parametrize(("step", "part_rows"), [(60, 1), (DAY, 7), (DAY, 4096)])
def test_the_events_are_those_that_their_classes_make(step, part_rows, monkeypatch):
    monkeypatch.setattr(spool, "_PART_ROWS", part_rows)
    table, plan = with_gaps(step), plan_of(FLAGS | {"max_leap": "2d"})
    rows = rows_of(table, plan, Reading())
    schema, *found = (event.to_dict() for event in events_of(rows, plan, truth_of(rows, plan)))
    expected = [event.to_dict() for event in with_ticks(twins.events(table), 2 * DAY)]
    assert found == [{"op": "row", "values": e["values"]} if e["op"] == "row" else e for e in expected]
    assert any(event["op"] == "tick" for event in found)
    assert (schema["numbers"], schema["categories"], schema["labels"]) == (
        ["amount"],
        ["country"],
        ["fraud", "ok"],
    )


@pytest.mark.parametrize(("step", "part_rows", "most"), [(60, 7, 1000), (DAY, 50, 40), (DAY, 4096, 40)])
@pytest.mark.parametrize(("keep", "wait"), [(None, None), ("4d", "3d")])
def test_the_baselines(step, part_rows, most, keep, wait, monkeypatch):
    monkeypatch.setattr(spool, "_PART_ROWS", part_rows)
    monkeypatch.setattr(baselines, "_MOST_OF_A_CLASS", most)
    table = with_gaps(step)
    plan = plan_of(FLAGS | {"keep_labels": keep, "assume": wait and "ok", "assume_after": wait})
    rows = rows_of(table, plan, Reading())
    truth, start = truth_of(rows, plan), start_of(rows, plan)
    share, alone = (
        np.concatenate([baseline.scores(part) for part in rows.parts])
        for baseline in (
            baselines.PastShare(rows, plan, truth, keep),
            baselines.FeaturesAlone(rows, plan, truth),
        )
    )
    assert share == pytest.approx(twins.past_share(table, seconds_of(keep), seconds_of(wait)))
    assert alone == pytest.approx(twins.features_alone(table, start, seconds_of(keep), seconds_of(wait)))


@pytest.mark.parametrize("cut", [-2, 2])
def test_the_classifier_is_as_good_as_a_regression_and_finds_what_that_cannot(cut):
    rng = np.random.default_rng(0)
    inputs, known, asked = rng.normal(size=(3000, 6)).astype(np.float32), slice(1000), slice(1000, None)
    inputs[:, 4], inputs[:, 5] = 7, math.nan

    def aucs(truths):
        ours = Classifier(inputs[known], truths[known] * 1, np.arange(1000.0), np.ones(1000))
        plain = LogisticRegression().fit(inputs[known, :5], truths[known])
        scores = ours.chances(inputs[asked]), plain.predict_proba(inputs[asked, :5])[:, 1]
        return [roc_auc_score(truths[asked], each) for each in scores]

    ours, plain = aucs(inputs[:, :4].sum(axis=1) + rng.logistic(size=3000) > cut)
    assert ours > plain - 0.01
    ours, plain = aucs(np.abs(inputs[:, 0]) > 1 + cut / 4)
    assert ours > 0.99 > 0.6 > plain
