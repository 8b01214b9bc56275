"""The scored rows' figures, overall and by period."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from sapflow.compiled import Array
from sapflow.events.times import seconds_of, text_of_time
from sapflow_protocols.backtesting.baselines import windows_of
from sapflow_protocols.backtesting.checks import UNKNOWN
from sapflow_protocols.backtesting.noise import noise_of_mean, noise_of_sum
from sapflow_protocols.backtesting.plan import Plan
from sapflow_protocols.backtesting.ranking import Ranking, places, reviewed
from sapflow_protocols.backtesting.reading.columns import COMPARED, VALUE
from sapflow_protocols.backtesting.savings import Savings, money
from sapflow_protocols.backtesting.scoring import BASE_RATE, ENGINE, ENTITIES, FEATURES, share_key
from sapflow_protocols.backtesting.spool import Part, Spool, joined, selected

MOST_PERIODS = 24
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

    Of the entities' shares, only that of the best window stays. With a value, the reviews go by probability
    times value, and `savings` has those of the engine and of any rival.
    """

    def __init__(
        self, scores: Spool, start: float, end: float, plan: Plan, cases: Collection[int] = ()
    ) -> None:
        """`cases` are the numbers of the rows to follow."""
        self.budget = budget = plan.budget
        self._cost, self._split = plan.review_cost, (start + end) / 2
        self.budgets = np.unique(np.ceil(budget.rows * _BUDGET_STEPS).astype(int))
        self.at_budget = int(np.searchsorted(self.budgets, budget.rows))
        self.period = next(
            (name for name, unit in _PERIODS.items() if _count(start, end, unit) <= MOST_PERIODS), "century"
        )
        self.cases: list[Case] = []
        positives: dict[float, dict[str, list[Array]]] = defaultdict(lambda: defaultdict(list))
        for part in _scored(scores, start):
            for period, own in self._by_period(part):
                for name in part.keys() - {"number", "id", "time", "label", "truth", VALUE}:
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
        for part in _scored(scores, start):
            periods = self._by_period(part)
            for name in self.overall:
                for ranking, rows in self._rankings(name, periods):
                    ranking.add(part[name][rows], part["truth"][rows])
        self.entities_window = max(
            windows_of(plan), key=lambda window: self.overall[share_key(window)].average_precision or 0
        )
        self._keys = names = {
            ENGINE: ENGINE,
            COMPARED: COMPARED,
            FEATURES: FEATURES,
            ENTITIES: share_key(self.entities_window),
            BASE_RATE: BASE_RATE,
        }
        self.overall = {name: self.overall[key] for name, key in names.items() if key in self.overall}
        for period, rankings in self.periods.items():
            self.periods[period] = {name: rankings[names[name]] for name in self.overall}
        self.savings = {
            name: Savings(plan.review_cost, self._split)
            for name in (ENGINE, COMPARED)
            if plan.value and name in self.overall
        }
        self._chances = {
            name: each.calibration() for name, each in self.overall.items() if plan.value and name != ENGINE
        }
        for part, windows in _whole_windows(_scored(scores, start), seconds_of(budget.window)):
            self._review(part, windows, cases)

    def _rankings(self, name: str, periods: list[tuple[float, Array]]) -> list[tuple[Ranking, Array | slice]]:
        """Those of one score, each with its rows."""
        return [
            (self.overall[name], slice(None)),
            *((self.periods[start][name], own) for start, own in periods),
        ]

    def _by_period(self, part: Part) -> list[tuple[float, Array]]:
        starts = _starts(part["time"], _PERIODS[self.period])
        return [(start, starts == start) for start in np.unique(starts).tolist()]

    def _review(self, part: Part, windows: Array, cases: Collection[int]) -> None:
        periods, truths, values = self._by_period(part), part["truth"], part.get(VALUE, np.ones(len(windows)))
        for name in self.overall:
            scores = part[self._keys[name]]
            scores = self._chances[name](scores) if name in self._chances else scores
            above, tied = places(scores * values, windows)
            for ranking, own in self._rankings(name, periods):
                ranking.review(truths[own], values[own], above[own], tied[own])
            if name in self.savings:
                self.savings[name].add(scores, truths, values, part["time"])
            if name == ENGINE:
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
        result = self._of(self.overall)
        for name, savings in self.savings.items():
            money_of = (result if name == ENGINE else result["baselines"][name])["value"]
            money_of |= {
                "review_cost": self._cost,
                "chosen_before": text_of_time(self._split),
            } | savings.result()
        budgets = [
            {"rows": int(rows), "reviewed": round(self.overall[ENGINE].reviewed[at])}
            | {"caught": {name: money(each.caught[at]) for name, each in self.overall.items()}}
            | (
                {"value": {name: money(each.saved[at]) for name, each in self.overall.items()}}
                if self.savings
                else {}
            )
            for at, rows in enumerate(self.budgets)
        ]
        return result | {"gain": self._gain(), "budgets": budgets, "period": self.period, "periods": periods}

    def _gain(self) -> dict[str, Any]:
        """Over the baseline that catches most at the budget: most value, or else most rows."""

        def standing(ranking: Ranking) -> tuple[float, float]:
            return money(ranking.saved[self.at_budget]), ranking.average_precision or 0

        def lead(rankings: Rankings) -> Array:
            return np.subtract(standing(rankings[ENGINE]), standing(rankings[best]))

        best = max(
            (name for name in self.overall if name != ENGINE), key=lambda name: standing(self.overall[name])
        )
        caught, precision = lead(self.overall).tolist()
        catches, precisions = np.transpose([lead(each) for each in self.periods.values()])
        return {
            "over": best,
            "caught": money(caught),
            "caught_noise": noise_of_sum(catches),
            "average_precision": precision,
            "noise": noise_of_mean(precisions, [each[ENGINE].positives for each in self.periods.values()]),
        }

    def _of(self, rankings: Rankings) -> dict[str, Any]:
        figures: dict[str, dict[str, Any]] = {
            name: ranking.figures(self.at_budget) for name, ranking in rankings.items()
        }
        figures[BASE_RATE]["calibration_error"] = None  # one score for all, and which is not said
        for name, each in rankings.items() if self.savings else ():
            saved, spent = each.saved[self.at_budget], self._cost * each.reviewed[self.at_budget]
            figures[name]["value"] = {
                "total": money(each.value),
                "caught": money(saved),
                "net": money(saved - spent),
            }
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
        if (held[0] if held else part)["time"][0] // length < windows[-1]:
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
