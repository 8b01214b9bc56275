"""The scored rows' figures, overall and by period."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from sapflow.compiled import Array
from sapflow.events.times import seconds_of, text_of_time
from sapflow_protocols.backtesting.baselines import windows_of
from sapflow_protocols.backtesting.checks import UNKNOWN
from sapflow_protocols.backtesting.plan import Plan
from sapflow_protocols.backtesting.ranking import Ranking, places, reviewed
from sapflow_protocols.backtesting.scoring import BASE_RATE, ENGINE, ENTITIES, FEATURES, share_key
from sapflow_protocols.backtesting.spool import Part, Spool, joined, selected

MOST_PERIODS = 24
_DEVIATIONS = 1.96  # for 95%
_PERIODS = {"minute": "m", "10 minutes": "10m", "hour": "h", "6 hours": "6h", "day": "D", "week": "W"} | {
    "month": "M",
    "quarter": "3M",
    "year": "Y",
    "decade": "10Y",
    "century": "100Y",
}
_THURSDAY = 3 * 86400  # NumPy's weeks begin on one
_BUDGET_STEPS = 2.0 ** np.arange(-3, 4)
Rankings = dict[str, Ranking]


class Case(NamedTuple):
    """A positive row. `place` is its own in its window's queue, from 1."""

    number: int
    time: float
    probability: float
    place: int
    is_caught: bool


class Figures:
    """`overall` has a ranking for each score, and `periods` the same by each period's start.

    Of the entities' shares, only that of the best window stays.
    """

    def __init__(
        self, scores: Spool, start: float, end: float, plan: Plan, cases: Collection[int] = ()
    ) -> None:
        """`cases` are the numbers of the rows to follow."""
        self.budget = budget = plan.budget
        self.budgets = np.unique(np.ceil(budget.rows * _BUDGET_STEPS).astype(int))
        self.at_budget = int(np.searchsorted(self.budgets, budget.rows))
        self.period = next(
            (name for name, unit in _PERIODS.items() if _count(start, end, unit) <= MOST_PERIODS), "century"
        )
        self.cases: list[Case] = []
        positives: dict[float, dict[str, list[Array]]] = defaultdict(lambda: defaultdict(list))
        for part in _scored(scores, start):
            for period, own in self._by_period(part):
                for name in part.keys() - {"number", "id", "time", "label", "truth"}:
                    positives[period][name].append(part[name][own & (part["truth"] == 1)])
        self.periods = {
            period: {name: Ranking(np.concatenate(parts), self.budgets) for name, parts in by_name.items()}
            for period, by_name in positives.items()
        }
        self.overall = {
            name: Ranking(
                np.concatenate([p for by_name in positives.values() for p in by_name[name]]), self.budgets
            )
            for name in next(iter(positives.values()))
        }
        for part, windows in _whole_windows(_scored(scores, start), seconds_of(budget.window)):
            self._add(part, windows, cases)
        self.entities_window = max(
            windows_of(plan), key=lambda window: self.overall[share_key(window)].average_precision or 0
        )
        names = {
            ENGINE: ENGINE,
            FEATURES: FEATURES,
            ENTITIES: share_key(self.entities_window),
            BASE_RATE: BASE_RATE,
        }
        self.overall = {name: self.overall[key] for name, key in names.items() if key in self.overall}
        for period, rankings in self.periods.items():
            self.periods[period] = {name: rankings[names[name]] for name in self.overall}

    def _by_period(self, part: Part) -> list[tuple[float, Array]]:
        starts = _starts(part["time"], _PERIODS[self.period])
        return [(start, starts == start) for start in np.unique(starts).tolist()]

    def _add(self, part: Part, windows: Array, cases: Collection[int]) -> None:
        periods = self._by_period(part)
        for name, ranking in self.overall.items():
            columns = (part[name], part["truth"], *places(part[name], windows))
            ranking.add(*columns)
            for period, own in periods:
                self.periods[period][name].add(*(cells[own] for cells in columns))
            if name == ENGINE:
                scores, _, above, tied = columns
                caught = reviewed(above, tied, self.budget.rows) > 0.5
                self.cases += [
                    Case(
                        int(part["number"][row]),
                        float(part["time"][row]),
                        float(scores[row]),
                        int(above[row]) + 1,
                        bool(caught[row]),
                    )
                    for row in np.flatnonzero(np.isin(part["number"], list(cases)))
                ]

    def result(self) -> dict[str, Any]:
        periods = [{"start": text_of_time(start), **self._of(each)} for start, each in self.periods.items()]
        rival = FEATURES if FEATURES in self.overall else BASE_RATE
        ours, theirs = self.overall[ENGINE], self.overall[rival]
        noise = round(_DEVIATIONS * math.hypot(ours.standard_error(), theirs.standard_error()), 6)
        gain = {
            "over": rival,
            "average_precision": (ours.average_precision or 0) - (theirs.average_precision or 0),
            "noise": noise,
        }
        return self._of(self.overall) | {"gain": gain, "period": self.period, "periods": periods}

    def _of(self, rankings: Rankings) -> dict[str, Any]:
        figures = {name: ranking.figures(self.at_budget) for name, ranking in rankings.items()}
        figures[BASE_RATE]["calibration_error"] = None  # one score for all, and which is not said
        ours = rankings[ENGINE]
        counts = {
            "scored": ours.rows,
            "positives": ours.positives,
            "reviewed": round(ours.reviewed[self.at_budget]),
        }
        return counts | figures.pop(ENGINE) | {"baselines": figures}


def _scored(scores: Spool, start: float) -> Iterator[Part]:
    for part in scores:
        if (counts := (part["time"] >= start) & (part["truth"] != UNKNOWN)).any():
            yield selected(part, counts) | {BASE_RATE: np.zeros(counts.sum())}


def _whole_windows(parts: Iterator[Part], length: float) -> Iterator[tuple[Part, Array]]:
    """The same rows, cut only between the budget's windows; and each row's window."""
    held: list[Part] = []

    def all_held() -> tuple[Part, Array]:
        whole = joined(held)
        return whole, whole["time"] // length

    for part in parts:
        windows = part["time"] // length
        if held and held[0]["time"][0] // length < windows[-1]:
            cut = np.searchsorted(windows, windows[-1])
            held.append(selected(part, slice(cut)))
            yield all_held()
            held, part = [], selected(part, slice(cut, None))
        held.append(part)
    yield all_held()


def _floored(times: Array, unit: str) -> Array:
    return np.floor(times + _THURSDAY * (unit == "W")).astype("datetime64[s]").astype(f"datetime64[{unit}]")


def _starts(times: Array, unit: str) -> Array:
    """The start of each time's period of the calendar, in UTC. A week begins on Monday."""
    return _floored(times, unit).astype("datetime64[s]").astype(float) - _THURSDAY * (unit == "W")


def _count(start: float, end: float, unit: str) -> int:
    return int(np.ptp(_floored(np.array([start, end]), unit).astype(np.int64))) + 1
