"""Rescores vertices for the watches, after each event that counts.

A rescoring is a question on the tape, so it sees the graph just as its event left it, however much later it
runs. Which vertices get one depends only on the events so far: never on a score, which may not be in yet.

Events other than labels earn credit, a watch event restores it, and rescoring the surroundings of a change
spends it. Changes that are likely to raise a watched class may spend it all, and others only what is above a
reserve. A sweep through all vertices, which costs no credit, finds the rest.
"""

from collections import deque
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from msgspec import UNSET

from sapflow.events import Close, Delete, Describe, Link, Predict, Row, Unlink, Update, Watch
from sapflow.events.answers import Prediction
from sapflow.events.definition import ROW
from sapflow.events.errors import EventError, brief, listed
from sapflow.events.readings import Watching
from sapflow.events.schema import ROW_PREFIX, is_row
from sapflow.events.values import Name, text_of
from sapflow.features.entity_risk import RecentRows
from sapflow.graph.labels import UNLABELLED
from sapflow.runtime.tasks.vertices import VertexTask
from sapflow.runtime.watching.affected_set import AffectedSet
from sapflow.runtime.watching.alerts import AlertLog, Flags

MAX_WATCHES = 32
SWEEP_EVERY, FIRST_SWEEP = 8, 1024  # events for each vertex; and the vertices at once, for a new watch
MOST_CREDIT, RESERVE, EARNED = 1024, 512, 0.25  # in rescorings; the last by each event that is no label
MOST_AT_ONCE, MOST_IN_PASSING = 256, 32
FOR_A_VERDICT = 256  # the least credit with which a label that has `if_label` is followed up
_LEAST_AT_ONCE = 4  # or else a search is not worth its own cost
_LINKS_FOR_ONE = 16  # that a search may read for each rescoring. Four times as many cost as much.
_TRIES = 64  # unlabelled vertices of other types that a turn of the sweep may pass
_UNFLAG, _EXPIRE = object(), object()


def check_watch(watch: Watch, watcher: "Watcher | None", typed: bool) -> None:
    if watch.type is not None and not typed:
        raise EventError(
            f"no vertex can have the type {brief(watch.type)}: there are no types without --typed"
        )
    if watcher and watch.above is not None and len(watcher.watches.keys() | {_key(watch)}) > MAX_WATCHES:
        raise EventError(
            f'past the limit of {MAX_WATCHES} watches: remove one, by sending it with "above":null'
        )


def _key(watch: Watch | Flags) -> tuple[str, str | None]:
    return text_of(watch.label), watch.type


class Watcher:
    """It exists while there is a watch. Call `asking` before a question, and the others after an event."""

    def __init__(self, task: VertexTask, alerts: AlertLog) -> None:
        self.task, self.tape, self.graph = task, task.tape, task.graph
        self.watches: dict[tuple[str, str | None], Flags] = {}
        self.alerts, self.affected = alerts, AffectedSet(task.graph.links)
        self.credit, self.cursor, self.unswept = float(MOST_CREDIT), 0, 0
        # What is yet to be heard, in order: a question's answer, None for a rescoring, or what to do about a
        # vertex after those. Each has its vertex's name as text and whether it is an integer, since the
        # vertex may go meanwhile; and a time.
        self._expected: deque[tuple[Any, str, int, float | None]] = deque()
        self._labels: set[str] = set()
        self._prefixes: tuple[str, ...] = ()
        self._of_entities: list[Flags] = []
        self._time: float | None = None
        self.note_settled()

    def note_settled(self) -> None:
        """Mark the vertices that are no open cases. A first schema adds the assumed rows to them."""
        graph = self.graph
        self.affected.reserve(len(graph.names.texts))
        self.affected.is_known[
            [*graph.classes.of.keys() - graph.assumed_cases, *graph.entity_classes.of, *graph.cases.closed]
        ] = True

    def watch(self, watch: Watch) -> None:
        """With the tape settled."""
        key = _key(watch)
        if watch.above is None:
            self.watches.pop(key, None)
        elif key in self.watches:
            self.watches[key].set_threshold(watch.above)
        else:
            self.watches[key] = Flags(watch.label, watch.type, watch.above)
        self.credit = MOST_CREDIT
        self.note_watches()

    def note_watches(self) -> None:
        """They or the schema have changed."""
        self._labels = {flags.text for flags in self.watches.values()}
        self._prefixes = tuple({flags.prefix for flags in self.watches.values()})
        if self.graph.rows.schema:
            self._of_entities = [flags for flags in self.watches.values() if flags.type not in (None, ROW)]
            self._prefixes = (ROW_PREFIX,) * (len(self._of_entities) < len(self.watches))

    def after(self, event: Any) -> None:
        kind, self._time = Predict if type(event) is Row else type(event), event.time
        if kind is Update and event.edge is None:
            if event.if_label is not UNSET:
                self.credit = max(self.credit, FOR_A_VERDICT)
            self.labelled(event.vertex)
        elif kind is Close and self.graph.names.find(event.vertex):
            self.labelled(event.vertex, counted=False)
        elif kind is not Predict:
            self._changed(event)
        if self._of_entities and isinstance(event, Update | Delete | Predict) and is_row(event.vertex):
            self.tape.settle()
            self._judge(self.graph.links.others(self.graph.names.find(str(event.vertex))).tolist())
        self._count(kind)

    def _count(self, kind: type) -> None:
        """A turn of the sweep waits for a question's label, which can then use that question's work."""
        if kind is not Update and self.credit < MOST_CREDIT:
            self.credit += EARNED
        self.unswept += 1
        if self.unswept >= SWEEP_EVERY - (kind is not Predict):
            self.unswept -= SWEEP_EVERY
            self._sweep()
        self._time = None

    def _changed(self, event: Any) -> None:
        kind, graph, find = type(event), self.graph, self.graph.names.find
        if kind is Link or kind is Unlink:
            self._linked(*event.edge)
        elif kind is Describe and event.edge is None:
            self._rescore(vertex := find(event.vertex))
            self._look_around(vertex, 1, False)
        elif kind is Delete and event.edge is None and self._is_known(vertex := find(event.vertex)):
            if vertex not in graph.cases.closed:
                self.reopened(vertex)
            self._rescore(vertex)
            self._look_around(vertex, 0, True)
        elif (
            kind is Watch and event.above is not None and graph.rows.schema and event.type not in (None, ROW)
        ):
            self._judge([v for text, v in graph.names.index.items() if text.startswith(f"{event.type}:")])
        elif kind is Watch and event.above is not None:
            open_cases = len(graph.names) - len(graph.classes.of) + len(graph.assumed_cases)
            for _ in range(min(FIRST_SWEEP, open_cases)):
                self._sweep()

    def _linked(self, a: Name, b: Name) -> None:
        ends = self.graph.names.find(a), self.graph.names.find(b)
        if all(ends) and ends[0] != ends[1]:
            for end, other in (ends, ends[::-1]):
                if not self._is_known(end):
                    self._rescore(end)
                    self._look_around(end, 1, self._is_watched(other))

    def linked_to(self, entities: Iterable[Name]) -> None:
        """A row has come, and has been asked about."""
        vertices = list(map(self.graph.names.find, entities))
        for entity in vertices if self._prefixes else ():
            self._look_around(entity, 1, False)
        if self._of_entities:
            self._judge(vertices)

    def _judge(self, entities: list[int]) -> None:
        """By their risk. Their rows' first answers stand for the scores, to spare a rescoring of each."""
        graph, task = self.graph, self.task
        assert graph.timeline
        for flags in self._of_entities:
            watched = [
                v for v in entities if graph.names.texts[v].startswith(flags.prefix) and not self._is_known(v)
            ]
            if not watched or (number := graph.classes.numbers.get(flags.text)) is None:
                continue
            self.tape.settle()
            scores = partial(task.first_scores, number)
            risks = RecentRows(graph, task.ensemble.inputs.roles, np.array(watched), number, scores).risks()
            for entity, risk in zip(watched, risks.tolist(), strict=True):
                if len(graph.classes.keys) > 1 and flags.found(text := graph.names.texts[entity], risk):
                    self.alerts.add(text, graph.classes.names[number], risk, graph.timeline.clock.event_time)

    def labelled(self, name: Name, counted: bool = True) -> None:
        vertex = self.graph.names.index[text := str(name)]
        if vertex >= len(self.affected.known):
            self.affected.reserve(vertex + 1)
        is_correction, self.affected.known[vertex] = self.affected.known[vertex] > 0, True
        self._in_turn(_UNFLAG, text)
        if counted and self.credit >= _LEAST_AT_ONCE:
            self._look_around(vertex, 0, is_correction or self._is_watched(vertex))

    def reopened(self, vertex: int) -> None:
        if self._is_known(vertex):
            self.affected.known[vertex] = False

    def removing(self, vertex: int) -> None:
        self.reopened(vertex)
        self._in_turn(_EXPIRE, self.graph.names.texts[vertex])

    def asking(self, answer: Prediction, time: float | None) -> None:
        """A recorded question is a rescoring that is paid for."""
        if answer.edge is None:
            vertex = self.graph.names.index.get(text := str(answer.vertex))
            if vertex and not self._is_known(vertex) and not self.graph.is_entity(text):
                self._expect(answer, vertex, text, time)

    def _expect(self, answer: Prediction | None, vertex: int, text: str, time: float | None) -> None:
        if timeline := self.graph.timeline:
            time = timeline.clock.event_time
        self._expected.append((answer, text, self.graph.names.is_integer[vertex], time))

    def _is_known(self, vertex: int) -> bool:
        return vertex < len(self.affected.known) and self.affected.known[vertex] > 0

    def _is_watched(self, vertex: int) -> bool:
        classes = self.graph.classes
        return vertex in classes.of and text_of(classes.names[classes.of[vertex]]) in self._labels

    def _look_around(self, vertex: int, hops: int, is_likely: bool) -> None:
        credit = int(self.credit)
        if is_likely:
            allowed = min(MOST_AT_ONCE, credit, max(_LEAST_AT_ONCE, credit // 4))
        else:
            allowed = min(MOST_IN_PASSING, credit - RESERVE)
        if allowed < _LEAST_AT_ONCE:
            return
        if self.tape.links_wait:
            self.tape.settle()
        affected = self.affected
        affected.reserve(len(self.graph.names.texts))
        spent = 0
        for other in affected.around(vertex, hops, _LINKS_FOR_ONE * (allowed + 1)):
            spent += self._rescore(other)
            if spent == allowed:
                break
        self.credit -= spent + affected.links_read // (4 * _LINKS_FOR_ONE)

    def _sweep(self) -> None:
        self.affected.reserve(size := len(self.graph.names.texts))
        for _ in range(_TRIES if self._prefixes else 0):
            if (vertex := self.affected.known.find(0, self.cursor + 1, size)) < 0:
                vertex = self.affected.known.find(0, 1, size)
            self.cursor = max(vertex, 0)
            if vertex < 0 or self._rescore(vertex):
                return

    def _rescore(self, vertex: int) -> bool:
        """False if no watch is about it."""
        text = self.graph.names.texts[vertex]
        if not text or self._is_known(vertex) or not text.startswith(self._prefixes):
            return False
        self._expect(None, vertex, text, self._time)
        self.task.rescore(vertex)
        return True

    def _in_turn(self, action: object, text: str) -> None:
        if self._expected:
            self._expected.append((action, text, 0, None))
        else:
            self._forget(action, text)

    def _forget(self, action: object, text: str) -> None:
        if action is _EXPIRE:
            self.alerts.expire(text)
        for flags in self.watches.values():
            if text in flags.scores:
                flags.forget(text)

    def hear(self, answer: Prediction | None, numbers: Any, start: int) -> None:
        """An answer is in. Its classes' probabilities are in `numbers`, from `start` on."""
        expected = self._expected
        if not expected or expected[0][0] is not answer:
            return
        (_, text, is_integer, time), classes = expected.popleft(), self.graph.classes
        if len(classes.keys) >= self.alerts.least_classes:
            for flags in self.watches.values():
                number = classes.numbers.get(flags.text, UNLABELLED)
                score = 0.0 if number == UNLABELLED else numbers[start + number]
                if (score > flags.above or text in flags.scores) and flags.found(text, score):
                    self.alerts.add(int(text) if is_integer else text, classes.names[number], score, time)
        while expected and (expected[0][0] is _UNFLAG or expected[0][0] is _EXPIRE):
            self._forget(*expected.popleft()[:2])

    def shown(self) -> list[Watching]:
        return [flags.shown(self.graph.names) for flags in self.watches.values()]

    def warnings(self) -> list[str]:
        found, names, classes = [], self.graph.names, self.graph.classes
        for flags in self.watches.values():
            if flags.text not in map(text_of, classes.keys):
                found.append(
                    f"The watch on {brief(flags.label)} raises nothing until a vertex has that label: "
                    f"{listed('classes', classes.keys)}."
                )
            if names.types and flags.type and flags.type not in names.types.in_use():
                found.append(
                    f"The watch on the type {brief(flags.type)} raises nothing until a vertex has it: "
                    f"{listed('types', names.types.in_use())}."
                )
        return found

    def state(self) -> dict[str, Any]:
        watches = [flags.state() for flags in self.watches.values()]
        return {"watches": watches, "credit": self.credit, "cursor": self.cursor, "unswept": self.unswept}

    def restore(self, state: dict[str, Any]) -> None:
        self.watches = {_key(flags): flags for flags in map(Flags.from_state, state["watches"])}
        self.credit, self.cursor, self.unswept = state["credit"], state["cursor"], state["unswept"]
        self.note_watches()
