"""The clock follows the events' times, and takes no single row's word for a leap.

A leap is a step that is far longer than the stream's usual ones. It may be a pause or a wrong date, and only
later rows can tell which. So there are two times. Events happen at `now`, which may follow a leap on trust.
Facts expire and labels are assumed only up to `confirmed`, since neither can be undone.

    an event's time is                 with no leap open     while a leap is open
    far behind `confirmed`             it is late            it is late
    within a usual step of it          both move on          the leap is refuted, and its facts dated back
    further ahead                      a leap opens          it agrees; many different rows confirm the leap

A new stream has no pace yet, and little to lose. Its first rows are believed up to --max-leap, and if most
of them then turn out to keep another time, the clock changes to that.

`Pace` says which steps are leaps. It takes 64 different rows to confirm one, or 10 while the stream is new.
They must be spread over a typical step, so that one batch with one date is not believed. They must also span
an hour, unless they number a twentieth of the links and labels. If they all come from one producer while the
others are silent, it takes 512. Meanwhile they are scored at their own times, except that the first few are
scored at the clock if the leap is beyond the upper limit, or if the last leap was wrong.
"""

import logging
import math
import statistics
import zlib
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sapflow.events.options import Options
from sapflow.events.pace import MANY_ROWS, steps_of
from sapflow.events.times import HOUR, text_of_span, text_of_time
from sapflow.events.values import Name

UNSET = -math.inf
FEW_ROWS, FIRST_ROWS, FEW_FACTS = 10, 20, 1000
_LATE = HOUR / 2  # behind the clock, so that a wrong time zone shows
_QUESTIONS, _MANY_LATE = 100, 0.3  # how many make the latest, and a share of those
_STEPS = 64  # the latest, which give the pace
_ALONE = 8  # times as many rows, from one producer while the others are silent
_FACTS_A_ROW = 20  # so that a burst is believed only if it is large beside what it could delete
_LOG = logging.getLogger("sapflow.clock")
_STORED = (
    "now",
    "confirmed",
    "leaps",
    "_behind",
    "_last_leap",
    "_refuted",
    "_ticked",
    "_late_share",
    "_lateness",
)


class RowCount:
    """Counts different rows, and has the `times` of the latest. A row is a vertex's events in one second."""

    def __init__(self, count: int = 0, times: Iterable[float] = (), keys: Iterable[int] = ()) -> None:
        self.count, self.times, self._keys = count, deque(times, MANY_ROWS), deque(keys, 2 * MANY_ROWS)

    def add(self, time: float, names: Iterable[Name]) -> bool:
        keys = [zlib.crc32(f"{time // 1} {name}".encode()) for name in names]
        if is_new := not any(key in self._keys for key in keys):
            self.count += 1
            self.times.append(time)
            self._keys.extend(keys)
        return is_new

    def state(self) -> list[Any]:
        return [self.count, list(self.times), list(self._keys)]


class Leap:
    """The rows that agree on a leap. `followed` counts the events that happened at their own times."""

    def __init__(self, time: float, producer: str | None, is_early: bool) -> None:
        self.rows, self.least, self.followed = RowCount(), time, 0
        self.producer, self.is_alone, self.is_early = producer, True, is_early


class Clock:
    """`leaps` counts the events whose times were not believed. `count_facts` says how much there is to lose.

    `redate(after, time)` must give that time to every fact that is dated after the first.
    """

    redate: Callable[[float, float], None]

    def __init__(self, options: Options, count_facts: Callable[[], int]) -> None:
        self.now = self.confirmed = self._ticked = UNSET
        self.pace, self._max_leap, self._count_facts = options.pace, options.longest_leap, count_facts
        self.steady_at: float | None = None  # `now`, if to hear that time would change nothing
        self.leaps, self._last_leap = 0, [0.0, 0.0]
        self._behind = 0  # events in a row that were more than --max-leap late
        self._late_share = 0.0  # of the latest questions
        self._lateness = 0.0  # in seconds, of the last that was late
        self._refuted = 0  # the most rows that have agreed on a wrong leap, since the last real one
        self._steps: deque[float] = deque(maxlen=_STEPS)
        self._producers: deque[str | None] = deque(maxlen=_STEPS)  # of those steps
        self._first = RowCount()
        self._leap: Leap | None = None

    @property
    def event_time(self) -> float | None:
        """`now`, as a user is told it."""
        if self.now == UNSET:
            return None
        return self.confirmed if self._leap and not self._leap.followed else self.now

    def claimed(self, date: float) -> float:
        """A fact's date; or for one of an open leap, about the time that its event gave."""
        return max(date, self._leap.least) if self._leap and date > self.confirmed else date

    def hear(self, time: float, names: Iterable[Name], producer: str | None = None) -> None:
        """The time of an event that names these vertices."""
        step = time - self.confirmed
        if self.steady_at is not None and 0 < step <= self.pace.least:
            self._step_to(time, producer)
            self.steady_at = time
            return
        if self.now == UNSET:
            self._start(time)
        elif step > self.pace.least and step > self._usual_step():
            self._agree(time, names, producer)
        else:
            if self._leap and step >= -self._usual_step():
                self._refute(self._leap)
            if step > 0:
                self._step_to(time, producer)
        if self._first.count < MANY_ROWS and self._first.add(time, names):
            self._review_start()
        self._behind = self._behind + 1 if -step > self.pace.most else 0
        self.steady_at = None if self._leap or self._behind or self._first.count < MANY_ROWS else self.now

    def hear_question(self, time: float | None) -> None:
        """After `hear`. Labels may well be late, but a late question is answered with what came after it."""
        if time is None:
            return
        if is_late := self.confirmed - time > _LATE:
            self._lateness = self.confirmed - time
        self._late_share += (is_late - self._late_share) / _QUESTIONS

    @property
    def lag(self) -> float:
        """In seconds, if many of the latest questions were late; or else 0."""
        return self._lateness * (self._late_share > _MANY_LATE)

    def tick(self, time: float) -> None:
        """A time that is certain."""
        usual = self._usual_step()
        if self.now == UNSET:
            self._start(time)
        elif (leap := self._leap) and time > self.confirmed and time >= leap.least - usual:
            if self.now < leap.least:
                self._move(self.confirmed, min(time, leap.least))
            elif self.now > time + usual:
                self._move(time, time)
            self._leap, self._refuted = None, 0
        elif leap and time >= self.confirmed - usual:
            self._refute(leap)
        if not self._leap:
            self.now = self.confirmed = max(self.now, time)
        self._ticked, self._behind, self.steady_at = max(self._ticked, time), 0, None

    def load(self, times: NDArray) -> None:
        """A table's times, sorted and without strays. A few rows get no more trust than as events."""
        if len(times) >= MANY_ROWS or self._is_new():
            self.tick(float(times[-1]))
            self._steps.extend(steps_of(times)[-_STEPS:].tolist())
            self._first.count += len(times)
        else:
            for row, time in enumerate(times.tolist()):
                self.hear(time, [row])

    def _is_new(self) -> bool:
        return self._first.count < FIRST_ROWS and self._count_facts() < FEW_FACTS

    def _usual_step(self) -> float:
        return self.pace.most if self._is_new() and not self._leap else self.pace.longest_step(self._steps)

    def _start(self, time: float) -> None:
        self._move(UNSET, time)
        self.confirmed = time

    def _step_to(self, time: float, producer: str | None) -> None:
        self._steps.append(time - self.confirmed)
        self._producers.append(producer)
        self.now = self.confirmed = time

    def _move(self, after: float, time: float) -> None:
        self.redate(after, time)
        self.now = time

    def _agree(self, time: float, names: Iterable[Name], producer: str | None) -> None:
        if not (leap := self._leap):
            leap = self._leap = Leap(time, producer, self._is_new())
            self.now = math.nextafter(self.confirmed, math.inf)  # so that `redate` can tell its facts apart
        leap.least, leap.is_alone = min(leap.least, time), leap.is_alone and producer == leap.producer
        is_row = leap.rows.add(time, names)
        self._follow(leap, time)
        if is_row and self._is_proven(leap, time):
            if self.now < (least := min(leap.rows.times)):
                self._move(self.confirmed, least)
            self._steps.extend([leap.least - self.confirmed, *_steps_in(leap.rows)])
            self.now = self.confirmed = max(self.now, time)
            self._leap, self._refuted = None, 0

    def _follow(self, leap: Leap, time: float) -> None:
        """Most leaps are nights and weekends, so their rows are scored at their own times meanwhile."""
        is_near = leap.least - self.confirmed <= self.pace.most
        if not leap.followed and leap.rows.count > max(2 * self._refuted, 0 if is_near else FEW_ROWS - 1):
            self._move(self.confirmed, leap.least)
        elif not leap.followed:
            self.count_leaps(1, time)
            return
        leap.followed += 1
        if time < self.now - self._usual_step():
            self.count_leaps(1, self.now)
            self._move(time, time)
        elif time - self.now > self.pace.most:
            self.count_leaps(1, time)
        else:
            self.now = max(self.now, time)

    def _is_proven(self, leap: Leap, time: float) -> bool:
        """Many rows agree, for longer than a batch would last, and the latest are in step with each other."""
        rows, span = leap.rows.count, time - leap.least
        needed = max(FEW_ROWS if leap.is_early else MANY_ROWS, 2 * self._refuted + 1)
        if rows < needed:
            return False
        if not leap.is_early:
            if leap.is_alone and rows < _ALONE * MANY_ROWS and set(self._producers) - {leap.producer}:
                return False
            if span < statistics.median(self._steps or [0]):
                return False
            if span < min(HOUR, self.pace.least) and rows * _FACTS_A_ROW < self._count_facts():
                return False
        steps = _steps_in(leap.rows)
        usual = self.pace.longest_step([*self._steps, *steps[: -FEW_ROWS // 2]])
        return max(steps, default=0) <= (self.pace.most if leap.is_early else usual)

    def _refute(self, leap: Leap) -> None:
        self.count_leaps(leap.followed, leap.rows.times[-1])
        self._move(self.confirmed, self.confirmed)
        self._leap, self._refuted = None, max(self._refuted, leap.rows.count)

    def _review_start(self) -> None:
        """Join most of the first rows, if the clock began with a wrong date or a wrong producer."""
        times = np.array(self._first.times)
        if len(times) <= FIRST_ROWS or self._ticked != UNSET:
            return
        ordered, quarter = np.sort(times), len(times) // 4
        usual = self.pace.longest_step(steps_of(ordered[quarter:-quarter]).tolist())
        groups = np.split(ordered, np.flatnonzero(np.diff(ordered) > usual) + 1)
        most, wrong_time = max(groups, key=len), self.confirmed
        if 2 * len(most) <= len(times):
            return
        if self.confirmed > most[-1] and not self._leap:
            theirs = np.where(times > most[-1], UNSET, times)
            goes_on = (theirs == np.maximum.accumulate(theirs)) & (theirs != UNSET)  # late rows do not
            if np.count_nonzero(goes_on[np.argmax(theirs == UNSET) :]) < FIRST_ROWS or theirs.min() > UNSET:
                return
            self._move(most[-1].item(), most[-1].item())
        elif self.confirmed < most[0] and self._refuted and len(most) >= FIRST_ROWS:
            self._move(UNSET, most[-1].item())
        else:
            return
        self.confirmed, self._leap, self._refuted = self.now, None, 0
        self._steps = deque(steps_of(most).tolist(), _STEPS)
        self.count_leaps(int(np.count_nonzero(times > self.now)), wrong_time)

    def count_leaps(self, count: int, time: float) -> None:
        if count:
            self._last_leap = [time, self.confirmed]
        before, self.leaps = self.leaps, self.leaps + count
        if self.leaps.bit_length() > before.bit_length():  # ever more seldom, so that it floods no log
            _LOG.warning("%s", self.warnings()[0])

    def warnings(self) -> list[str]:
        found = []
        if self.leaps:
            time, then = map(text_of_time, self._last_leap)
            found.append(
                f"Times more than {self._max_leap} ahead of the clock (--max-leap), or far ahead of the "
                f"other rows, were dated at the clock: {self.leaps:,}. The last was {time}, at {then}. "
                "After a real pause, send a tick first."
            )
        if self._behind >= FEW_ROWS:
            found.append(
                f"The last {self._behind:,} times were more than {self._max_leap} behind the clock, "
                f"{text_of_time(self.confirmed)}. If the clock is wrong, nothing expires: "
                "see docs/guides/time.md."
            )
        elif self.lag:
            found.append(
                f"The stream runs behind the clock, which is at {text_of_time(self.confirmed)}: "
                f"{self._late_share:.0%} of the latest questions were late, "
                f"the last by {text_of_span(self.lag)}. "
                "Look for a producer with a backlog or a wrong time zone."
            )
        return found

    def state(self) -> dict[str, Any]:
        leap = self._leap and vars(self._leap) | {"rows": self._leap.rows.state()}
        pace = {"steps": list(self._steps), "producers": list(self._producers), "first": self._first.state()}
        return {name.lstrip("_"): getattr(self, name) for name in _STORED} | pace | {"leap": leap}

    def restore(self, state: dict[str, Any]) -> None:
        for name in _STORED:
            setattr(self, name, state[name.lstrip("_")])
        self._steps.extend(state["steps"])
        self._producers.extend(state["producers"])
        self._first = RowCount(*state["first"])
        if stored := state["leap"]:
            self._leap = Leap(stored["least"], stored["producer"], stored["is_early"])
            vars(self._leap).update(stored, rows=RowCount(*stored["rows"]))


def _steps_in(rows: RowCount) -> list[float]:
    """Between the times that every later row has reached, so that a stray row among them makes none."""
    return steps_of(np.minimum.accumulate(np.array(rows.times)[::-1])[::-1]).tolist()
