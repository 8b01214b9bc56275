"""The entities' past bad share, which is what a team would try first."""

import heapq
import math

import numpy as np

from sapflow.compiled import Array
from sapflow.events.times import seconds_of
from sapflow_protocols.backtesting.checks import Truth
from sapflow_protocols.backtesting.plan import Plan
from sapflow_protocols.backtesting.rows import Rows, entity_key
from sapflow_protocols.backtesting.spool import Part

_PRIOR_ROWS, _RECENT = 1, "7d"
Key = tuple[int, str] | None
"""An entity in one role; None stands for all rows."""


def windows_of(plan: Plan) -> list[str | None]:
    """A share may do better over all the labels that are kept, or over the recent ones. Both are tried."""
    kept = plan.options.keep_labels
    return [kept, *[_RECENT] * (seconds_of(kept) > seconds_of(_RECENT))]


class PastShare:
    """Scores a row by the highest share of positive labels that one of its entities has had in that role.

    It hears of a label, and assumes one, when the engine does. It forgets one after `keep`.
    """

    def __init__(self, rows: Rows, plan: Plan, truth: Truth, keep: str | None) -> None:
        self._roles, self._truth, self._last = len(rows.columns.entities), truth, rows.last
        self._wait, self._keep = seconds_of(plan.options.assume_after), seconds_of(keep)
        self._counts: dict[Key, tuple[int, int]] = {}  # labels, and positive ones
        self._due: list[tuple[float, int, int, int, list[Key]]] = []
        self._changes = 0

    def scores(self, part: Part) -> Array:
        scores, assumed = [], int(self._truth.by_label[-1])
        columns = [part["time"], part["known"], self._truth.of(part)]
        columns += [part[entity_key(role)] for role in range(self._roles)]
        for time, known, truth, *entities in zip(*(cells.tolist() for cells in columns), strict=True):
            self._advance(time)
            keys: list[Key] = [key for key in enumerate(entities) if key[1] is not None]
            labels, positives = self._counts.get(None, (0, 0))
            rate = positives / max(1, labels)
            histories = [self._counts.get(key, (0, 0)) for key in keys] or [(0, 0)]
            scores.append(max((bad + _PRIOR_ROWS * rate) / (seen + _PRIOR_ROWS) for seen, bad in histories))
            keys.append(None)
            known = math.inf if math.isnan(known) else known
            if time + self._wait < known:
                waited = math.nextafter(time + self._wait, -math.inf)  # before the rows of that instant
                self._count(keys, assumed, waited, min(known, waited + self._keep))
            self._count(keys, truth, known, known + self._keep)
        return np.array(scores)

    def _count(self, keys: list[Key], truth: int, start: float, end: float) -> None:
        for time, step in ((start, 1), (end, -1)):
            if time < self._last:
                self._changes += 1
                heapq.heappush(self._due, (time, self._changes, step, step * truth, keys))

    def _advance(self, time: float) -> None:
        while self._due and self._due[0][0] < time:
            _, _, step, positive, keys = heapq.heappop(self._due)
            for key in keys:
                labels, positives = self._counts.pop(key, (0, 0))
                if labels + step:
                    self._counts[key] = labels + step, positives + positive
