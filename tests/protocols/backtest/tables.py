"""A small table of payments, and ways to backtest it."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from sapflow_protocols import backtest
from sapflow_protocols.backtesting.checks import truth_of
from sapflow_protocols.backtesting.events import events_of
from sapflow_protocols.backtesting.plan import plan_of
from sapflow_protocols.backtesting.reading.rows import rows_of
from sapflow_protocols.formats.reading import Reading

DAY, START = 86_400, 1_740_787_200
NAMES = {"entities": ["card", "shop"], "features": ["amount", "country"], "time_column": "time"}
NAMES |= {"label_column": "label", "positive": "fraud", "delay": "2d", "trees": 2}
COLUMNS = (
    "--entity card --entity shop --feature amount --feature country --time-column time --label-column label"
)
FLAGS = f"{COLUMNS} --positive fraud --delay 2d --trees 2"


def payments(rows=600, days=30, step=60, seed=0):
    """A few shops are bad for ten days at a time. Times are whole multiples of `step` seconds."""
    rng = np.random.default_rng(seed)
    times = START + np.sort(rng.integers(0, days * DAY // step, rows)) * step
    shops = rng.integers(0, 20, rows)
    is_bad = rng.random(rows) < np.where((shops + (times - START) // (10 * DAY)) % 7 == 0, 0.8, 0.02)
    return pd.DataFrame(
        {
            "time": times,
            "card": [f"c{card}" for card in rng.integers(0, 60, rows)],
            "shop": shops,
            "amount": rng.lognormal(3 + is_bad / 2, 1).round(2),
            "country": rng.choice(["DE", "FR", "Türkiye"], rows),
            "label": np.where(is_bad, "fraud", "ok"),
        }
    )


def run(table, **choices):
    """The result, and each row's probability by its number."""
    with tempfile.TemporaryDirectory() as folder:
        result = backtest(table, **NAMES | choices, out=Path(folder, "scores.csv"))
        return result, probabilities(Path(folder, "scores.csv"))


def _plan(flags):
    return plan_of(NAMES | {"entity": NAMES["entities"], "feature": NAMES["features"]} | flags)


def read(table, **flags):
    reading = Reading(**{name: flags.get(name) for name in ("time_format", "time_unit", "time_zone")})
    return rows_of(table, _plan(flags), reading)


def events(table, **flags):
    """What `convert --table` would write."""
    rows, plan = read(table, **flags), _plan(flags)
    return [event.to_dict() for event in events_of(rows, plan, truth_of(rows, plan))]


def probabilities(path):
    return pd.read_csv(path, index_col="row", converters={"probability": float})["probability"]
