"""The watches, the vertices that each has flagged, and the numbered alerts."""

import bisect
from typing import Any

from sortedcontainers import SortedList

from sapflow.events.readings import Alert, Watching
from sapflow.events.values import Label, Name, text_of
from sapflow.graph.labels import TIE
from sapflow.graph.names import Names

KEPT_ALERTS = 100_000
_SHOWN = 100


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
    """The last `KEPT_ALERTS` at least, less those of erased vertices. `last` is the latest number."""

    def __init__(self) -> None:
        self.last = 0
        self._rows: list[tuple[int, Name, Label, float, float | None]] = []
        self._named: set[str] = set()

    def add(self, name: Name, label: Label, probability: float, time: float | None) -> None:
        self.last += 1
        self._rows.append((self.last, name, label, probability, time))
        self._named.add(str(name))
        if len(self._rows) > KEPT_ALERTS + KEPT_ALERTS // 8:
            self._hold(self._rows[-KEPT_ALERTS:])

    def _hold(self, rows: list[Any]) -> None:
        self._rows, self._named = rows, {str(row[1]) for row in rows}

    def erase(self, text: str) -> None:
        if text in self._named:
            self._named.remove(text)
            self._rows = [row for row in self._rows if str(row[1]) != text]

    def after(self, number: int, limit: int) -> list[Alert]:
        start = bisect.bisect_right(self._rows, number, key=lambda row: row[0])
        return [
            {"number": number, "vertex": name, "label": label, "probability": probability, "time": time}
            for number, name, label, probability, time in self._rows[start : start + limit]
        ]

    def state(self) -> dict[str, Any]:
        return {"last": self.last, "columns": [list(column) for column in zip(*self._rows, strict=True)]}

    def restore(self, state: dict[str, Any]) -> None:
        self.last = state["last"]
        self._hold(list(zip(*state["columns"], strict=True)))
