"""The sample table of payments, with labels three days late: as links and questions, or as rows."""

import csv
import functools
from datetime import datetime
from pathlib import Path

from sklearn.metrics import average_precision_score

from sapflow import Engine

DAY = 86400
WINDOWS = {"keep_links": "30d", "keep_labels": "30d"}
with (Path(__file__).parents[2] / "replay_logs" / "synthetic-payments.csv").open() as _file:
    _TABLE = list(csv.DictReader(_file))
ROWS = [f"row:{row['id']}" for row in _TABLE]
TRUTH = {name: row["outcome"] for name, row in zip(ROWS, _TABLE, strict=True)}
_BY_NAME = dict(zip(ROWS, _TABLE, strict=True))
SCHEMA = {"id": "id", "time": "time", "entities": {"card": "card", "shop": "shop"}, "numbers": ["amount"]}
SCHEMA |= {"labels": ["fraud", "ok"], "positive": "fraud"}


def label(row, given=None):
    return {"op": "update", "vertex": row, "label": given or TRUTH[row]}


def _events():
    for name, row in zip(ROWS, _TABLE, strict=True):
        time = datetime.fromisoformat(row["time"] + "Z").timestamp()
        for role in ("card", "shop"):
            yield {"op": "link", "edge": [name, f"{role}:{row[role]}"], "role": role, "time": time}
        yield {"op": "describe", "vertex": name, "features": {"amount": float(row["amount"])}, "time": time}
        yield {"op": "predict", "vertex": name, "time": time}
        yield label(name) | {"time": time + 3 * DAY}


_ALL = sorted(_events(), key=lambda event: (event["time"], event["op"] == "update"))
_ENDS = [0, *(place + 1 for place, event in enumerate(_ALL) if event["op"] == "predict")]


def events(first=0, last=6000):
    """From just after one row to the end of another. Rows count from 1."""
    return _ALL[_ENDS[first] : _ENDS[last]]


def rows(first=0, last=6000):
    """The same under `SCHEMA`."""
    return [
        {"op": "row", "values": _BY_NAME[event["vertex"]]} if event["op"] == "predict" else event
        for event in events(first, last)
        if event["op"] in ("predict", "update")
    ]


def waiting(rows):
    """Those of the first so many whose labels have not come."""
    return ROWS[sum(event["op"] == "update" for event in events(0, rows)) : rows]


def only_bad_news(stream):
    return [event for event in stream if event.get("label") != "ok"]


def precision(answers, first=4500, last=6000):
    """The average precision of the first answers about these rows."""
    scores = {answer.vertex: answer.probabilities.get("fraud", 0) for answer in reversed(answers)}
    rows = ROWS[first:last]
    return average_precision_score([TRUTH[row] == "fraud" for row in rows], [scores[row] for row in rows])


@functools.cache
def undisturbed(**options):
    return precision(Engine(typed=True, **options).apply(events()))
