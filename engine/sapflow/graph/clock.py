"""The clock: the greatest time that the events have given, unless that was too far ahead to believe."""

import logging
import math
from typing import Any

from sapflow.events.times import REAL_PAUSE, seconds_of, text_of_time

UNSET = -math.inf
_LOG = logging.getLogger("sapflow.clock")
_STORED = ("now", "leaps", "_ahead", "_least", "_behind", "_last_leap")


class Clock:
    """`leaps` counts the events that were too far ahead of `now`, and were applied at it."""

    def __init__(self, max_leap: str) -> None:
        self.now, self.leaps = UNSET, 0
        self._max_leap, self.most = max_leap, seconds_of(max_leap)
        self._ahead = self._behind = 0  # events in a row that were more than a leap away
        self.is_steady = False  # if so, hearing `now` would change nothing
        self._least, self._last_leap = math.inf, [0.0, 0.0]

    def hear(self, time: float, is_sure: bool = False) -> float:
        """Where an event's time would have the clock go. The caller takes it there."""
        if time - self.now > self.most and self.now != UNSET and not is_sure:
            self._least, self._ahead = min(time, self._least) if self._ahead else time, self._ahead + 1
            self._behind, self.is_steady = 0, False
            self.count_leaps(1, time)
            if self._ahead < REAL_PAUSE:
                return self.now
            time = self._least
        self._ahead, self._behind = 0, self._behind + 1 if self.now - time > self.most else 0
        self.is_steady = not self._behind
        return time

    def count_leaps(self, count: int, time: float) -> None:
        before, self.leaps, self._last_leap = self.leaps, self.leaps + count, [time, self.now]
        if self.leaps.bit_length() > before.bit_length():  # ever more seldom, so that it floods no log
            _LOG.warning("%s", self.warnings()[0])

    def warnings(self) -> list[str]:
        found = []
        if self.leaps:
            time, then = map(text_of_time, self._last_leap)
            found.append(
                f"Times more than {self._max_leap} ahead of the clock (--max-leap) were applied at the "
                f"clock: {self.leaps:,}. The last was {time}, at {then}. "
                "After a real pause, send a tick first."
            )
        if self._behind >= REAL_PAUSE:
            found.append(
                f"The last {self._behind:,} times were more than {self._max_leap} behind the clock, "
                f"{text_of_time(self.now)}. If the clock is wrong, nothing expires: see docs/time.md."
            )
        return found

    def state(self) -> dict[str, Any]:
        return {name.lstrip("_"): getattr(self, name) for name in _STORED}

    def restore(self, state: dict[str, Any]) -> None:
        for name in _STORED:
            setattr(self, name, state[name.lstrip("_")])
