"""The public tables whose labels come late, each as a frame with the kinds of its columns."""

import json
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks.common import SAMPLES, data_folder, public_ratings

HOUR, DAY = 3600.0, 86_400.0
PUBLIC = ("edits", "customs", "hotel", "flights", "transfers")
TABLES = (*PUBLIC, "cards", "bitcoin-otc")
_MATURE = {"edits": 7 * DAY, "flights": 12 * HOUR}


class Table(NamedTuple):
    """`rows` are in time order, and have `time`, `bad` and `label_time`. Times and dates are in seconds.

    `kinds` names the other columns, as a schema does. Rows are scored from the time `start` on.
    One class is told sooner on some tables, so the peer trains only on rows of the age `mature`.
    """

    rows: pd.DataFrame
    kinds: dict[str, Any]
    start: float
    mature: float = 0.0

    @property
    def first_scored(self) -> int:
        return int(np.searchsorted(self.rows["time"], self.start))

    @property
    def schema(self) -> dict[str, Any]:
        return {"id": "id", "time": "time", **self.kinds, "labels": [0, 1], "positive": 1}

    @property
    def values(self) -> list[dict]:
        """Of each `row` event. A row's id is its place."""
        return (
            self.rows.drop(columns=["bad", "label_time"]).rename_axis("id").reset_index().to_dict("records")
        )

    def stream(self) -> list[list[dict]]:
        """For each row, the labels that have come since the row before, and then the row."""
        times, due, bad = (self.rows[key].to_numpy() for key in ("time", "label_time", "bad"))
        steps: list[list[dict]] = [[] for _ in range(len(times) + 1)]
        order = np.argsort(due, kind="stable")
        for row, place in zip(
            order.tolist(), np.searchsorted(times, due[order], "right").tolist(), strict=True
        ):
            label = {"op": "update", "vertex": f"row:{row}", "label": int(bad[row]), "time": float(due[row])}
            steps[max(place, row + 1)].append(label)
        return [
            [*labels, {"op": "row", "values": row}] for labels, row in zip(steps, self.values, strict=False)
        ]


@cache
def table_named(name: str) -> Table:
    if name == "cards":
        rows = _in_seconds(pd.read_csv(data_folder(name) / "transactions.csv.gz"), ["time"])
        kinds = {"entities": {"card": "card", "terminal": "terminal"}, "numbers": ["amount"]}
        rows = rows.rename(columns={"fraud": "bad"}).assign(label_time=rows["time"] + 7 * DAY)
        return Table(rows, kinds, rows["time"][0] + 28 * DAY)
    if name == "bitcoin-otc":
        rows = public_ratings(name)
        rows = rows.assign(bad=(rows.pop("rating") < 0) * 1, label_time=rows["time"] + 3 * DAY)
        kinds = {"entities": {"source": "trader", "target": "trader"}}
        return Table(rows, kinds, rows["time"][0] + 365 * DAY)
    kinds = json.loads((data_folder("tables") / "columns.json").read_text())[name]
    texts = dict.fromkeys([*kinds["entities"], *kinds["categories"]], str)
    rows = pd.read_csv(data_folder("tables") / f"{name}.csv.gz", dtype=texts)
    rows = _in_seconds(rows, ["time", "label_time", *kinds["dates"]])
    first, last = rows["time"].iloc[[0, -1]]
    return Table(rows, kinds, first + (last - first) / 4, _MATURE.get(name, 0.0))


def sample_table() -> Table:
    """The synthetic payments of the README."""
    rows = _in_seconds(pd.read_csv(SAMPLES / "synthetic-payments.csv"), ["time"])
    rows = rows.drop(columns="id").assign(label_time=rows["time"] + 3 * DAY)
    rows["bad"] = (rows.pop("outcome") == "fraud") * 1
    kinds = {"entities": {"card": "card", "shop": "shop"}, "numbers": ["amount"]}
    return Table(rows, kinds, rows["time"][0] + 15 * DAY)


def _in_seconds(rows: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    epoch = pd.Timestamp(0, tz="UTC")
    return rows.assign(**{c: (pd.to_datetime(rows[c], utc=True) - epoch).dt.total_seconds() for c in columns})
