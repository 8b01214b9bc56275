"""When waiting work runs.

An accepted event becomes steps, which wait so that compiled code can take many at once. They run in the
order of their writing, so when they run changes no answer. That happens at three moments, and no others:

1. The tape is full. The forests start on it, and the next steps are written meanwhile.
2. A call is written that cannot wait, by the table in `Call`.
3. The engine is about to return an answer or to be read, or a watch to read the links: `settle`.
"""

import enum
from collections import deque
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from sapflow.compiled import Array
from sapflow.tape.steps import KEEP, NO_SLOT, PYTHON, SIGN, STEP, Page, pack_step

_BYTES = STEP.itemsize
_BLANK: dict[str, Any] = {"actions": 0, "label": 0, "stamped": 0, "row": 0, "slot": NO_SLOT}


class Call(enum.Enum):
    """The work that only Python can do, and why it cannot wait."""

    DESCRIBE = None
    CHECK = "the event is refused if it does not fit beside those that wait"
    EXPLAIN = "it reads the facts as accepted"
    RECLASSIFY = "the forests, and the answers that are due, go by the classes, types and roles as they were"
    ERASE = "it reads the compiled graph, and the next vertex may take the erased one's number"
    WATCH = "the scores that are due go to the watches as they were"
    REDATE = "the links that it is about may still wait"
    WITHDRAW = "the trial that it takes back may still wait"
    RETRAIN = "the new model answers from the next event on"


class Forests(Protocol):
    """A committee of forests, wherever it is kept. It follows one page after another."""

    def reserve(self) -> None:
        """The graph has more room, or more classes."""

    def start(self) -> None:
        """Begin on the page without the caller, if that pays. `advance` needs no such start."""

    def advance(self, start: int) -> int:
        """Take the page's segment from here, write the opinions on it, and return where it ends."""


class TapeTask(Protocol):
    """A task, as the tape sees it."""

    questions: deque[Any]

    def reserve(self) -> None:
        """The graph has more room, or more classes."""

    @property
    def run(self) -> Callable[[int, int], int]:
        """Runs the steps from a start to a stop, while they are the task's, and returns how far it got."""

    def grow(self) -> None:
        """`run` got nowhere, for want of room."""

    def deliver(self) -> None:
        """Fill in the answers that are ready."""


class Tape:
    """`asked` is the vertex of the last step if that was a question, whose prediction then still stands."""

    def __init__(self, page: Page, forests: Forests) -> None:
        self.page, self.graph, self.forests, self.asked = page, page.graph, forests, -1
        # Steps are written straight onto the page, or while that is running, aside.
        self._written = self._onto_page = page.bytes
        self._aside, self._length, self._changes_links = np.zeros_like(self._onto_page).data, 0, False
        self.now = 0.0  # the clock, once there is one and it is set
        self.unfinished: set[Callable[[], None]] = set()  # what a task has to do once the page has run
        self.calls: deque[tuple[Callable[..., object], tuple[Any, ...]]] = deque()  # that wait

    def connect(self, vertices: TapeTask, signs: TapeTask) -> None:
        """The task of vertices takes the steps about links too."""
        self._tasks = vertices, signs
        self._runners = [*[vertices.run] * SIGN, signs.run, self._run_call]
        self.reserve()

    def reserve(self) -> None:
        """Have every part make room for the graph's vertices and classes."""
        self.graph.reserve()
        self._limit = self.page.reserve()
        for part in (self.forests, *self._tasks):
            part.reserve()

    @property
    def links_wait(self) -> bool:
        """If not, the neighbour lists are as accepted."""
        return self._changes_links or (self.page.changes_links and self.page.length > 0)

    def set_clock(self, now: float) -> None:
        if now != self.now:
            self.now, self.asked = now, -1

    def write(
        self, kind: int, actions: int, label: int, a: int, b: int, slot: int, sign: int, row: int
    ) -> None:
        """A task's step. `sign` and `row` are for signs."""
        pack_step(self._written, self._length * _BYTES, self.now, a, b, kind, actions, label, slot, sign, row)
        self._length += 1
        self.asked = -1
        if self._length == self._limit:
            self.settle(wait=False)

    def write_keep(self, vertex: int, value: float) -> None:
        """After a question about the vertex, whose prediction still stands."""
        pack_step(self._written, self._length * _BYTES, value, vertex, 0, KEEP, 0, 0, 0, 0, 0)
        self._length += 1
        if self._length == self._limit:
            self.settle(wait=False)

    def write_link(
        self, kind: int, a: int, b: int = 0, weight: float = 0.0, actions: int = 0, mask: int = 0
    ) -> None:
        date = int(self.now * 1000) if self.now else 0
        pack_step(self._written, self._length * _BYTES, weight, a, b, kind, actions, 0, 0, date, mask)
        self._length += 1
        self.asked, self._changes_links = -1, True
        if self._length == self._limit:
            self.settle(wait=False)

    def write_many(self, **fields: int | Array) -> None:
        """Run a step for each of `fields["vertex"]`. Another field is an array like it, or one number."""
        self.settle()
        self.asked, count = -1, np.size(fields["vertex"])
        self.graph.links.reserve(count if "weight" in fields else 0)
        for start in range(0, count, self._limit):
            self._length, self._changes_links = min(self._limit, count - start), "weight" in fields
            for name, values in (_BLANK | {"weight": self.now} | fields).items():
                part = values if isinstance(values, int | float) else values[start : start + self._length]
                self.page.steps[name][: self._length] = part
            self.settle()

    def call(self, kind: Call, work: Callable[..., object], *arguments: Any) -> None:
        """Have `work` done after every step so far, and before any later one."""
        if kind is Call.DESCRIBE:
            self.calls.append((work, arguments))
            self.write(PYTHON, 0, 0, 0, 0, 0, 0, 0)
        else:
            self.settle()
            self.asked = -1
            work(*arguments)

    def settle(self, wait: bool = True) -> None:
        """Run all that waits, and fill in the answers. Without `wait`, the last page is only begun."""
        if (page := self.page).length:
            self.finish_begun()
        if self.graph.names.unhashed and self.graph.admit():
            self.reserve()
        page.length, page.changes_links = self._length, self._changes_links
        self._length, self._changes_links, self._written = 0, False, self._onto_page if wait else self._aside
        self._finish_page() if wait else self.forests.start()
        for task in self._tasks:  # last, so that the forests have work meanwhile
            if task.questions:
                task.deliver()

    def finish_begun(self) -> None:
        """The page that has been begun, and no later step."""
        self._finish_page()
        self._onto_page[: self._length * _BYTES] = self._aside[: self._length * _BYTES]
        self._written = self._onto_page

    def _finish_page(self) -> None:
        page, runners, start, stop = self.page, self._runners, 0, 0
        while start < page.length:
            if start == stop:
                stop = self.forests.advance(start)
            kind = page.kinds[start]
            if (reached := runners[kind](start, stop)) == start:
                self._tasks[kind == SIGN].grow()
            start = reached
        while self.unfinished:
            self.unfinished.pop()()
        page.length = 0

    def _run_call(self, start: int, stop: int) -> int:
        work, arguments = self.calls.popleft()
        work(*arguments)
        return start + 1
