"""The loop in which the engine blocks on its own scores, and the ranking of entities."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from benchmarks.common import print_table
from benchmarks.rounds import QUICK
from benchmarks.tables_data import DAY, HOUR, Table, sample_table, table_named
from sapflow import Engine
from sapflow.events import Close, Event, Row, Update

ABOVE, WEEK = 0.3, 7 * DAY
WINDOWS = (7, 14, 30)  # days


class Policy(NamedTuple):
    """Of the rows above the threshold, a share is let `through`, and the rest are blocked."""

    through: float
    closes: bool = True


POLICIES = {
    "no blocking": Policy(1.0),
    "blocked, and not closed": Policy(0.0, closes=False),
    "blocked and closed": Policy(0.0),
    "the same, with 5% let through": Policy(0.05),
}


def blocking(table: Table, policy: Policy, seed: int = 0) -> pd.DataFrame:
    """The scored rows, each with its `score` and whether it was `blocked`.

    Only frauds that went through are reported. Rows come, and are closed, an hour at a time.
    """
    times, due, bad = (table.rows[key].to_numpy() for key in ("time", "label_time", "bad"))
    engine = Engine(
        schema=table.schema, assume=0, assume_after=f"{due[0] - times[0] + HOUR:.0f}s", seed=seed, workers=1
    )
    values, lots = table.values, np.random.default_rng(seed).random(len(times))
    scores, blocked, told = np.zeros(len(times)), np.zeros(len(times), bool), 0
    for hour in np.split(np.arange(len(times)), np.flatnonzero(np.diff(times // HOUR)) + 1):
        events: list[Event] = []
        for row in hour.tolist():
            while due[told] < times[row]:
                if bad[told] and not blocked[told]:
                    events.append(Update(vertex=f"row:{told}", label=1, time=due[told]))
                told += 1
            events.append(Row(values=values[row]))
        scores[hour] = [answer.probabilities.get(1, 0) for answer in engine.apply(events)]
        blocked[hour] = (scores[hour] > ABOVE) & (lots[hour] >= policy.through)
        if policy.closes:
            engine.apply([Close(vertex=f"row:{row}", reason="blocked") for row in hour[blocked[hour]]])
    return table.rows.assign(score=scores, blocked=blocked)[table.first_scored :]


def _blocking_row(name: str, title: str, rows: pd.DataFrame) -> tuple[object, ...]:
    above, seen = rows[rows["score"] > ABOVE], rows[~rows["blocked"]]
    sample = above[~above["blocked"]]
    return (
        name,
        title,
        f"{above['bad'].sum():,} of {rows['bad'].sum():,}",
        f"{len(above) - above['bad'].sum():,}",
        f"{above['bad'].mean():.0%}",
        f"{sample['bad'].mean():.0%} of {len(sample):,}" if len(sample) else "unknown",
        *(f"{average_precision_score(each['bad'], each['score']):.2f}" for each in (rows, seen)),
    )


def _weeks(table: Table) -> Iterator[tuple[Engine, float]]:
    """The engine at the start of each scored week that the table has whole."""
    engine, values, rows = Engine(schema=table.schema, workers=1), table.values, table.rows
    times, count, done = np.concatenate([rows["time"], rows["label_time"]]), len(rows), 0
    order, labels = np.argsort(times, kind="stable"), rows["bad"].tolist()
    for now in np.arange(table.start, rows["time"].iloc[-1] - WEEK, WEEK):
        stop = np.searchsorted(times[order], now)
        engine.apply(
            [
                Row(values=values[at])
                if at < count
                else Update(vertex=f"row:{at - count}", label=labels[at - count], time=times[at])
                for at in order[done:stop].tolist()
            ]
        )
        done = stop
        yield engine, now


def entities(table: Table) -> pd.DataFrame:
    """By type and ranking: the average precision, and the hits among the first 100, over the weeks."""
    rows, found = table.rows, []
    for engine, now in _weeks(table):
        known, coming = rows[rows["label_time"] < now], rows[rows["time"].between(now, now + WEEK, "left")]
        for column in table.kinds["entities"]:
            top = engine.top(1, 10_000, column)["vertices"]
            ours = pd.Series({int(each["vertex"].partition(":")[2]): each["probability"] for each in top})
            rankings = {"sapflow": ours}
            for days in WINDOWS:
                recent = known[known["label_time"] >= now - days * DAY].groupby(column)["bad"]
                counts, rate = (
                    recent.agg(["sum", "size"]).reindex(ours.index, fill_value=0),
                    known["bad"].mean(),
                )
                rankings[f"{days} days"] = (counts["sum"] + rate) / (counts["size"] + 1)
            truth = pd.Series(ours.index.isin(coming[column][coming["bad"] == 1]), ours.index)
            for name, scores in rankings.items():
                first = scores.sort_index().nlargest(100).index
                found.append(
                    (column, name, average_precision_score(truth, scores), truth[first].sum(), truth.mean())
                )
    figures = pd.DataFrame(found, columns=["type", "ranking", "precision", "hits", "rate"])
    return figures.groupby(["type", "ranking"], sort=False).mean()


def main() -> None:
    tables = {"the sample": sample_table()} | ({} if QUICK else {"cards": table_named("cards")})
    print(
        f"The engine blocks what it scores above {ABOVE}, under `--assume`. A fraud that went through is "
        "reported three days later on the sample of synthetic payments, and seven on cards. A blocked row "
        "never gets a label. A team sees only the rows that went through, so it would compute the last "
        "column.\n"
    )
    header = (
        "frauds over the threshold",
        "good rows over it",
        "true precision over it",
        "precision among those let through",
    )
    print_table(
        ("table", "policy", *header, "average precision", "average precision on the labelled rows"),
        [
            _blocking_row(name, title, blocking(table, policy))
            for name, table in tables.items()
            for title, policy in POLICIES.items()
        ],
    )
    figures = entities(list(tables.values())[-1])
    print(
        "Each week on cards, `top` ranks every card and every terminal, and the question is which have a "
        "fraud in the next seven days. The peer is the entity's share of bad labels among those that came "
        "in a window, with one more label at the overall rate. Each cell has the mean average precision, and "
        "the hits among the first 100.\n"
    )
    print_table(
        ("type", "have a fraud", "sapflow", *(f"share over {days} days" for days in WINDOWS)),
        [
            (of_type, f"{its['rate'].mean():.1%}", *(f"{p:.3f}; {hits:.0f}" for p, hits, _ in its.to_numpy()))
            for of_type, its in figures.groupby("type", sort=False)
        ],
    )


if __name__ == "__main__":
    main()
