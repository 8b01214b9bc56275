"""Compares the latest values of several series with a reference, and says which have clearly broken.

Every comparison is of two shares: of the values above a cut, or of those equal to it. Their distance is
Cohen's h, the difference of 2 arcsin √p, in which sampling noise is the same for rare and for common values.
A series is as far off as its worst cut.

Real rows come in bursts, so sampling noise is no guide to what is strange. A series breaks when its distance
is twice the largest that it has lately had, or more while it is young. A flag also breaks when all the latest
values have it, if that is new. A series is whole again at half of the limit that it broke.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sapflow.compiled import Array, Struct, array, gathered, helper, integer, real, record_type
from sapflow.features.columns import places_among
from sapflow.graph.links import scramble

FLAG, RISING_FLAG, CATEGORY, NUMBER, PROBABILITY, DURATION, SCALE = range(7)
CUTS, HISTORY, SAMPLE = 10, 120, 4096
_QUANTILES = (0.03, 0.15, 0.3, 0.5, 0.7, 0.85, 0.97)
_PROBABILITIES = (0.05, 0.1, 0.25, 0.5, 0.75, 0.9)
_LEAST_DURATION, _MAGNITUDE, _LARGE = 60.0, 10.0, 1e36
_LEAST_KNOWN = 50  # values, for a reference
_BEYOND, _DEVIATIONS = 2.0, 7.0  # times the usual distance; and standard errors
_YOUTH = 15  # comparisons, after which the margin of a new series is halved
_LEAST_FOR_ALL = 0.45  # the distance from a share of 95% to one of 100%
_HALF_LIFE = 200_000  # values, of the usual distance
# `now` and `learned` are the shares at the worst `cut`, if it `is_compared`. `limit` stays as it was while
# the series `is_broken`. Up to the line `full_until`, a flag on all the latest values is nothing new.
_STANDING = record_type(
    **dict.fromkeys(("usual", "limit", "now", "learned", "cut"), "f8"),
    **dict.fromkeys(("is_compared", "comparisons", "full_until", "is_broken", "breaks"), "i8"),
)
_BY_SERIES = ("standing", "latest", "distances", "drifts", "sample")
Reference = dict[str, Any]
"""The series' `keys`, and for each its `cuts`, their `shares`, its `median` and its `mean`."""


class Series(NamedTuple):
    """One that `is_relative` depends on the model in use, so only its later values make a reference."""

    key: str
    kind: int
    is_relative: bool = False


class Monitor(Struct):
    """Compiled code writes a `line`, with NaN for no value, and calls `add_line`. Lines count from 1."""

    count: int = integer()
    step: int = integer()  # lines from one comparison to the next
    floor: float = real()  # the least that a limit can be
    ceiling: float = real()  # and the most, which is also the first margin
    line: Array = array(np.float32)
    kinds: Array = array(np.int64)
    cuts: Array = array(np.float32, 2)
    shares: Array = array(np.float64, 2)  # NaN where there is no cut
    standing: Array = array(_STANDING)
    # Rings, by series:
    latest: Array = array(np.float32, 2)
    distances: Array = array(np.float32, 2)  # of the comparisons whose windows overlap the latest
    drifts: Array = array(np.float32, 2)  # each distance over its limit
    # About one line in `stride`, for references to be made from:
    sample: Array = array(np.float32, 2)
    numbers: Array = array(np.int64)
    sampled: int = integer()
    stride: int = integer()

    def __init__(self, window: int, step: int, floor: float, ceiling: float) -> None:
        self.window, self.step, self.floor, self.ceiling, self.stride = window, step, floor, ceiling, 1
        self.series: list[Series] = []
        self.latest, self.drifts = np.zeros((0, window)), np.zeros((0, HISTORY))
        self.distances, self.sample = np.zeros((0, window // step + 1)), np.zeros((0, SAMPLE))
        self.numbers = np.zeros(SAMPLE)
        self.compare_with(None)

    @property
    def last_past(self) -> int:
        """The number of the last line that is no longer among the latest."""
        return self.count - self.window - self.step

    def follow(self, series: Sequence[Series]) -> None:
        """One that was here before keeps its past."""
        sources = places_among([one.key for one in series], [one.key for one in self.series])
        for name in _BY_SERIES:
            fill = np.nan if name in ("latest", "sample") else 0
            setattr(self, name, gathered(getattr(self, name), sources, fill))
        self.series, self.kinds = list(series), np.array([one.kind for one in series])
        self.line = np.zeros(len(series))
        self.compare_with(self.reference)

    def compare_with(self, reference: Reference | None) -> None:
        self.reference = reference
        known = reference or {"keys": [], "cuts": np.zeros((0, CUTS)), "shares": np.zeros((0, CUTS))}
        self.sources = places_among([one.key for one in self.series], known["keys"])
        self.cuts, self.shares = (gathered(known[part], self.sources, np.nan) for part in ("cuts", "shares"))

    def learned(self, place: int, figure: str) -> float:
        """The reference's median or mean of a series."""
        return (
            float(self.reference[figure][self.sources[place]])
            if self.reference and self.sources[place] >= 0
            else math.nan
        )

    def reference_of(self, first: int, last: int) -> Reference:
        """Of the lines with these numbers, but for the latest. Older ones are let go."""
        kept = np.flatnonzero(self.numbers[: self.sampled] >= min(first, self.count - SAMPLE))
        self.sampled, self.stride = len(kept), max(1, self.stride // (1 + (4 * len(kept) < SAMPLE)))
        self.numbers[: len(kept)], self.sample[:, : len(kept)] = self.numbers[kept], self.sample[:, kept]
        numbers = self.numbers[: self.sampled]
        is_past = numbers <= self.last_past
        is_learned = is_past & (first <= numbers) & (numbers <= last)
        cuts, shares = np.full((2, len(self.series), CUTS), np.nan)
        medians, means = np.full((2, len(self.series)), np.nan)
        for place, one in enumerate(self.series):
            values = self.sample[place, : self.sampled]
            known = values[is_learned & ~np.isnan(values)]
            if one.is_relative:  # the first lines came before any model
                known = known if len(known) >= 4 * _LEAST_KNOWN else values[is_past & ~np.isnan(values)]
                known = known[len(known) // 2 :]
            if len(known) >= _LEAST_KNOWN:
                its = _cuts_of(known, one.kind)
                cuts[place, : len(its)], shares[place, : len(its)] = its, shares_of(known, its, one.kind)
                medians[place], means[place] = np.median(known), known.mean(dtype=np.float64)
        keys = [one.key for one in self.series]
        return {"keys": keys, "cuts": cuts, "shares": shares, "median": medians, "mean": means}

    def history(self, place: int) -> Array:
        """Of its drift, the oldest first."""
        comparisons = self.count // self.step
        return self.drifts[place, np.arange(max(1, comparisons + 1 - HISTORY), comparisons + 1) % HISTORY]

    def state(self) -> dict[str, Any]:
        state = {name: getattr(self, name).copy() for name in ("latest", "distances", "drifts")}
        state |= {name: self.standing[name].copy() for name in _STANDING.names or ()}
        state |= {
            "sample": self.sample[:, : self.sampled].copy(),
            "numbers": self.numbers[: self.sampled].copy(),
        }
        return state | {"count": self.count, "stride": self.stride}

    def restore(self, state: dict[str, Any]) -> None:
        """Once it follows the same series."""
        self.count, self.stride, self.sampled = state["count"], state["stride"], len(state["numbers"])
        for name in ("latest", "distances", "drifts"):
            getattr(self, name)[:] = state[name]
        for name in _STANDING.names or ():
            self.standing[name] = state[name]
        self.sample[:, : self.sampled], self.numbers[: self.sampled] = state["sample"], state["numbers"]


def _cuts_of(values: Array, kind: int) -> Array:
    if kind == CATEGORY:
        codes, counts = np.unique(values, return_counts=True)
        return codes[np.argsort(-counts, kind="stable")[:CUTS]]
    if kind == NUMBER:
        below = np.nextafter(values.min(), -np.inf, dtype=np.float32)
        return np.unique([below, *np.quantile(values, _QUANTILES, method="lower"), values.max()])
    if kind == DURATION:  # a fixed delay has no spread, so only a half or a double counts
        low, high = np.quantile(values, (0.25, 0.75))
        return np.unique(np.array([low / 2, 2 * high], np.float32).clip(_LEAST_DURATION))
    if kind == SCALE:
        median = min(float(np.median(values)), _LARGE)
        return np.array([median / _MAGNITUDE, median * _MAGNITUDE], np.float32)
    return np.array(_PROBABILITIES if kind == PROBABILITY else [1], np.float32)


def shares_of(values: Array, cuts: Array, kind: int) -> Array:
    """They have no NaN."""
    return (values > cuts[:, None] if kind >= NUMBER else values == cuts[:, None]).mean(axis=1)


@helper
def add_line(monitor: Monitor) -> None:
    monitor.count += 1
    for series, value in enumerate(monitor.line):
        monitor.latest[series, monitor.count % monitor.latest.shape[1]] = value
    if monitor.sampled == len(monitor.numbers):
        _thin_out(monitor)
    if _is_sampled(monitor, monitor.count):
        for series, value in enumerate(monitor.line):
            monitor.sample[series, monitor.sampled] = value
        monitor.numbers[monitor.sampled], monitor.sampled = monitor.count, monitor.sampled + 1
    if monitor.count % monitor.step == 0:
        for series in range(len(monitor.line)):
            _compare(monitor, series)


@helper
def _is_sampled(monitor: Monitor, number: int) -> bool:
    """By a hash, since a table may have a period of its own."""
    return np.int64(scramble(number)) & (monitor.stride - 1) == 0


@helper
def _thin_out(monitor: Monitor) -> None:
    while monitor.sampled == len(monitor.numbers):
        monitor.stride, monitor.sampled = 2 * monitor.stride, 0
        for place, number in enumerate(monitor.numbers):
            if _is_sampled(monitor, number):
                for series in range(len(monitor.line)):
                    monitor.sample[series, monitor.sampled] = monitor.sample[series, place]
                monitor.numbers[monitor.sampled], monitor.sampled = number, monitor.sampled + 1


@helper
def _compare(monitor: Monitor, series: int) -> None:
    standing, turn = monitor.standing[series], monitor.count // monitor.step
    distance, known = _distance(monitor, series)
    oldest = turn % monitor.distances.shape[1]  # whose window lies wholly before this one
    faded = standing.usual * 0.5 ** (monitor.step / _HALF_LIFE)
    standing.usual, monitor.distances[series, oldest] = (
        max(faded, monitor.distances[series, oldest]),
        distance,
    )
    if not standing.is_broken:
        margin = monitor.ceiling * _YOUTH / (_YOUTH + standing.comparisons)
        least = max(monitor.floor, _DEVIATIONS / math.sqrt(max(known, 1)))
        standing.limit = max(least, min(monitor.ceiling, _BEYOND * standing.usual + margin))
    if monitor.kinds[series] <= RISING_FLAG and standing.is_compared and standing.now == 1:
        if known > monitor.latest.shape[1] // 2 and monitor.count > standing.full_until:
            standing.limit = min(standing.limit, max(_LEAST_FOR_ALL, distance))
        if _LEAST_FOR_ALL <= distance < monitor.ceiling and known > monitor.latest.shape[1] // 2:
            standing.full_until = monitor.count + _HALF_LIFE
    standing.comparisons += standing.is_compared
    is_broken = distance >= standing.limit / (1 + standing.is_broken)
    standing.breaks += is_broken and not standing.is_broken
    standing.is_broken, monitor.drifts[series, turn % HISTORY] = is_broken, distance / standing.limit


@helper
def _distance(monitor: Monitor, series: int) -> tuple[float, int]:
    """And how many of the latest values are known."""
    standing, values, kind = monitor.standing[series], monitor.latest[series], monitor.kinds[series]
    known, largest, standing.is_compared = 0, 0.0, False
    for value in values:
        known += not np.isnan(value)
    for place in range(CUTS if known else 0):
        cut, share, count = monitor.cuts[series, place], monitor.shares[series, place], 0
        if np.isnan(share):
            break
        if kind >= NUMBER:
            for i in range(len(values)):
                count += values[i] > cut
        else:
            for i in range(len(values)):
                count += values[i] == cut
        distance = 2 * (math.asin(math.sqrt(count / known)) - math.asin(math.sqrt(share)))
        distance = max(0.0, distance) if kind == RISING_FLAG else abs(distance)
        if distance > largest or not place:
            largest, standing.is_compared, standing.cut = distance, True, cut
            standing.now, standing.learned = count / known, share
    return largest, known
