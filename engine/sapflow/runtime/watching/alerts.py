"""The watches, the vertices that each has flagged, and the numbered alerts."""

import bisect
from collections.abc import Iterator
from itertools import islice
from typing import Any

from sortedcontainers import SortedList

from sapflow.events.readings import Alert, Watching
from sapflow.events.values import Label, Name, text_of
from sapflow.graph.labels import TIE
from sapflow.graph.names import Names

KEPT_ALERTS = 100_000
_SHOWN = 100
_Row = tuple[int, Name, Label, float, float | None]


class Flags:
    """One watch. A vertex is flagged from when it is found above until it is found clearly below.

    That is at half the threshold's odds, so that a score which wavers raises one alert.
    """

    def __init__(self, label: Label, of_type: str | None, above: float) -> None:
        self.label, self.text, self.type = label, text_of(label), of_type
        self.prefix = "" if of_type is None else f"{of_type}:"
        self.scores: dict[str, float] = {}  # by name, as last found
        self._ranked = SortedList()  # of (minus the score, name)
        self.set_threshold(above)

    def set_threshold(self, above: float) -> None:
        """A flagged vertex that is not above the new one has yet to cross it."""
        self.above, self._below = above, above / (2 - above)
        while self._ranked and -self._ranked[-1][0] <= above + TIE:
            del self.scores[self._ranked.pop()[1]]

    def found(self, text: str, score: float) -> bool:
        """True if that is an alert."""
        if (old := self.scores.get(text)) is None:
            if score <= self.above + TIE or not text.startswith(self.prefix):
                return False
        elif old == score:
            return False
        else:
            self.forget(text)
        if score >= self._below:
            self.scores[text] = score
            self._ranked.add((-score, text))
        return old is None

    def forget(self, text: str) -> None:
        self._ranked.remove((-self.scores.pop(text), text))

    def shown(self, names: Names) -> Watching:
        best = self._ranked.islice(0, _SHOWN)
        return {
            "label": self.label,
            "type": self.type,
            "above": self.above,
            "flagged": len(self.scores),
            "vertices": [{"vertex": names[names.find(text)], "probability": -score} for score, text in best],
        }

    def state(self) -> dict[str, Any]:
        flagged = [[text for _, text in self._ranked], [-score for score, _ in self._ranked]]
        return {"label": self.label, "type": self.type, "above": self.above, "flagged": flagged}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Flags":
        flags = cls(state["label"], state["type"], state["above"])
        flags.scores = dict(zip(*state["flagged"], strict=True))
        flags._ranked.update((-score, text) for text, score in flags.scores.items())
        return flags


class AlertLog:
    """The last `KEPT_ALERTS` at least, less those of vertices that have gone. `last` is the latest number.

    An expired vertex's alerts are neither read nor stored. They stay in memory only for `raised_after`,
    since the batch that raised one may also have let its vertex go.
    """

    def __init__(self) -> None:
        self.last, self.least_classes = 0, 2  # with one class, every vertex has it for certain
        self._rows: list[_Row] = []
        self._expired_at: dict[str, int] = {}  # for each name in them: `last` when it expired, or 0

    def add(self, name: Name, label: Label, probability: float, time: float | None) -> None:
        self.last += 1
        self._rows.append((self.last, name, label, probability, time))
        self._expired_at.setdefault(str(name), 0)
        if self.last % (KEPT_ALERTS // 8) == 0:
            self._hold(self._rows[self._place_after(self.last - KEPT_ALERTS) :])

    def _hold(self, rows: list[Any]) -> None:
        self._rows, before = rows, self._expired_at
        self._expired_at = {text: before.get(text, 0) for text in (str(row[1]) for row in rows)}

    def erase(self, text: str) -> None:
        if self._expired_at.pop(text, None) is not None:
            self._rows = [row for row in self._rows if str(row[1]) != text]

    def expire(self, text: str) -> None:
        if text in self._expired_at:
            self._expired_at[text] = self.last

    def after(self, number: int, limit: int) -> list[Alert]:
        return list(
            map(_alert, islice(self._standing(range(self._place_after(number), len(self._rows))), limit))
        )

    def before(self, number: int, limit: int) -> list[Alert]:
        """The latest first."""
        return list(map(_alert, islice(self._standing(range(self._place_after(number - 1))[::-1]), limit)))

    def raised_after(self, number: int) -> list[Alert]:
        return list(map(_alert, self._rows[self._place_after(number) :]))

    def _place_after(self, number: int) -> int:
        return bisect.bisect_right(self._rows, number, key=lambda row: row[0])

    def _standing(self, places: range) -> Iterator[_Row]:
        rows = map(self._rows.__getitem__, places)
        return (row for row in rows if row[0] > self._expired_at[str(row[1])])

    def state(self) -> dict[str, Any]:
        rows = self._standing(range(len(self._rows)))
        return {"last": self.last, "columns": list(map(list, zip(*rows, strict=True)))}

    def restore(self, state: dict[str, Any]) -> None:
        self.last = state["last"]
        self._hold(list(zip(*state["columns"], strict=True)))


def _alert(row: _Row) -> Alert:
    number, name, label, probability, time = row
    return {"number": number, "vertex": name, "label": label, "probability": probability, "time": time}
