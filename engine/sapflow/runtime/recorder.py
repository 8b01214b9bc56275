"""Under a schema, collects what is to be accounted for: each served answer, each verdict and each erasure.

It is no part of the state. A driver takes what has been collected, and keeps it as it sees fit.
"""

from typing import Any, NamedTuple

import numpy as np

from sapflow.compiled import grown
from sapflow.events.answers import Prediction
from sapflow.events.kinds import Verdict
from sapflow.events.values import Feature, Label, Name
from sapflow.features.columns import Key, Selection
from sapflow.features.topics import Topics, topics_of
from sapflow.features.words import Legend
from sapflow.feedback.evidence import MOST_NAMED, MOST_TICKETS
from sapflow.runtime.tasks.vertices import VertexTask

Time = float | None
Wording = tuple[Topics, Legend]
Served = tuple[Prediction, Time, Time, dict[str, str], dict[str, Feature]]
"""An answer; its event's time, and the clock; and its row's entities and other cells."""
Judged = tuple[str, Time, Time, str, Label | None, str | None, Name | None]
"""A verdict's vertex; its time, and the clock; its op, label and reason; and who it is by."""
Grounds = tuple[Wording | None, bytes | None, dict[int, Key] | None]
"""What `past_reasons` needs: the evidence with its wording, and the features that it names."""


class Erased(NamedTuple):
    """It came after so many of the answers, and of the verdicts."""

    name: str
    answers: int
    verdicts: int


class Entries(NamedTuple):
    """`clock` is the time up to which things may expire."""

    answers: list[Served]
    grounds: list[Grounds]
    verdicts: list[Judged]
    erasures: list[Erased]
    clock: Time = None


class Recorder:
    """While it is not `whole`, it collects only erasures."""

    def __init__(self, task: VertexTask, whole: bool) -> None:
        self.whole, self._task, self._graph = whole, task, task.graph
        self._evidence, self._attribution = task.model.evidence, task.learner.attribution
        self._entries, self._tickets = Entries([], [], [], []), 0
        self._selections: dict[int, Selection | None] = {}  # by layout
        self._wording: Wording | None = None
        if whole:
            self._evidence.tickets = np.zeros(1 + MOST_TICKETS, self._evidence.tickets.dtype)
            self._evidence.named = np.zeros((1 + MOST_TICKETS, MOST_NAMED, 2), np.float32)
            self._follow()
        self._attribution.on_follow = self._follow if whole else lambda: None
        self._graph.columns.released = {} if whole else None

    def _follow(self) -> None:
        attribution = self._attribution
        self._selections[attribution.layout] = attribution.selection
        self._evidence.numbers = grown(self._evidence.numbers, MOST_TICKETS * 2 * attribution.longest)

    @property
    def _clock(self) -> Time:
        return self._graph.timeline.clock.event_time if self._graph.timeline else None

    def predict(
        self, answer: Prediction, explain: bool, fresh: bool, time: Time, entities: Any, cells: Any
    ) -> None:
        """In place of the task's, for a question that is recorded."""
        task, clock = self._task, self._clock
        if self._tickets == MOST_TICKETS:
            self._take_evidence()
        self._entries.answers.append((answer, clock if time is None else time, clock, entities, cells))
        self._tickets += 1
        task.ticket, task.answers = self._tickets * task.learns, True  # which a recovery leaves blank
        task.predict(answer, explain, True, fresh)
        task.ticket = 0

    def note_verdict(
        self, event: Verdict, op: str, label: Label | None = None, reason: str | None = None
    ) -> None:
        if self.whole and event.edge is None and self._graph.rows.schema:
            clock = self._clock
            time = clock if event.time is None else event.time
            self._entries.verdicts.append((str(event.vertex), time, clock, op, label, reason, event.by))

    def note_erasure(self, name: Name) -> None:
        if self._graph.rows.schema:
            entries = self._entries
            entries.erasures.append(Erased(str(name), len(entries.answers), len(entries.verdicts)))

    @property
    def erasures(self) -> list[str]:
        return [erased.name for erased in self._entries.erasures]

    def take(self) -> Entries:
        self._take_evidence()
        entries, self._entries = self._entries, Entries([], [], [], [])
        confirmed = self._graph.timeline.clock.confirmed if self._clock is not None else None  # type: ignore[union-attr]
        return entries._replace(clock=confirmed)

    def _take_evidence(self) -> None:
        self._task.tape.settle()
        evidence, count, self._tickets = self._evidence, self._tickets, 0
        if count:
            wordings = {n: self._wording_of(one) for n, one in self._selections.items() if one}
            numbers, tickets = (
                evidence.numbers[: evidence.used].astype("<f4").tobytes(),
                evidence.tickets[1 : 1 + count],
            )
            self._entries.grounds.extend(
                (
                    wordings[layout],
                    numbers[4 * start : 4 * stop],
                    self._named(ticket, named) if named else None,
                )
                if stop
                else (None, None, None)
                for ticket, (start, stop, layout, named) in enumerate(tickets.tolist(), 1)
            )
            evidence.used, tickets["stop"] = 0, 0
        self._selections = {self._attribution.layout: self._attribution.selection}
        if self.whole:
            self._graph.columns.released = {}

    def _wording_of(self, selection: Selection) -> Wording:
        """The same object for as long as it holds, so that a driver stores it once."""
        last, legend = self._wording, Legend.of(self._graph, selection)
        topics = (
            self._attribution.topics if selection is self._attribution.selection else topics_of(selection)
        )
        if not (last and last[0] is topics and last[1] == legend):
            self._wording = last = topics, legend
        return last

    def _named(self, ticket: int, count: int) -> dict[int, Key]:
        index = self._graph.columns
        found = ((int(feature), code) for feature, code in self._evidence.named[ticket, :count].tolist())
        return {
            feature: (index.released or {}).get((feature, code), index.keys[feature])
            for feature, code in found
        }
