"""The commonest events, as `Machine.take` takes them but with a third of the calls.

A plain event is a link, or a question, a label or features for a vertex. It has no id, number or key of
the user's own, it cannot be refused, and it brings no new class, role or retraining.
Each method here leaves any other to the machine, as it does all events while there is a watch.
"""

from collections.abc import Callable, Sequence
from math import trunc
from typing import Any

from msgspec.structs import replace

from sapflow.events import Describe, Link, Predict, Update
from sapflow.events.answers import BASES, Prediction
from sapflow.events.times import LATEST
from sapflow.events.values import Name
from sapflow.graph.labels import UNLABELLED
from sapflow.graph.names import NOBODY
from sapflow.graph.types import MAX_TYPES, type_of
from sapflow.runtime.describing import Describer
from sapflow.runtime.linking import Linker
from sapflow.runtime.tasks.task import TRIAL
from sapflow.tape.steps import CONSULT, LEARN, NO_SLOT, QUESTION, VERTEX

Take = Callable[[Any], Any]
_SIMPLE, _KINDS = frozenset((str, int, bool)), frozenset((Link, Predict, Update, Describe))
_BASES: dict[float, str] = dict(enumerate(BASES))
AT_ONCE = 1024  # events, for which Ctrl-C waits


class Plain:
    """Not for an engine that assumes labels."""

    def __init__(self, linker: Linker, describer: Describer) -> None:
        self.linker, self.describer, self.retention = linker, describer, linker.retention
        self.task = task = describer.vertices
        self.tape, self.ledger, self.retraining = task.tape, task.ledger, task.retraining
        self.names, self.classes, self.board = task.graph.names, task.graph.classes, task.board
        self._trial = TRIAL if task.learns else TRIAL & ~LEARN
        self._asked: Name = ""  # the last question's, which spares a label right after it the search
        self._text, self._vertex, self._events = "", NOBODY, -1
        self._types = getattr(self.names, "type_numbers", None)

    def predict(self, name: Name, text: str) -> Prediction | None:
        """A recorded question with no time, answered at once. None if it is not plain."""
        classes, task = self.classes, self.task
        vertex = self.names.index.get(text, NOBODY)
        if vertex in classes.of or not classes.of or task.listener or task.is_stale:
            return None
        if not self.tape.ask(vertex, text):
            return None
        self._asked, self._text, self._vertex = name, text, vertex
        self.ledger.events = self._events = self.ledger.events + 1
        board, shares = self.board, {}
        found, board.numbers[0] = board.first_answer(), 0.0
        for key, number in classes.keys.items():
            shares[key] = found[2 + number]
        return Prediction(classes.names[trunc(found[0])], shares, _BASES[found[1]], name)

    def update(self, name: Any, label: Any) -> bool:
        """The first label of a vertex that exists, of a class that exists. So neither need be checked."""
        classes, tape, retraining = self.classes, self.tape, self.retraining
        ledger, task = self.ledger, self.task
        if name is self._asked and ledger.events == self._events and tape.asked == self._vertex:
            text, vertex = self._text, self._vertex
        elif type(name) is str or (type(name) is int and name.bit_length() <= 64):
            vertex = self.names.index.get(text := str(name), NOBODY)
        else:
            return False
        if type(label) not in _SIMPLE or (number := classes.keys.get(label)) is None:
            return False
        if not vertex or vertex in classes.of or task.listener or task.is_stale:
            return False
        if type(label) is not type(classes.names[number]) or retraining.labels + 1 == retraining.due_at:
            return False
        slot, learns = ledger.settle(text), task.learns
        actions = (
            self._trial - CONSULT if tape.asked == vertex or not (learns or slot == NO_SLOT) else self._trial
        )
        tape.write(VERTEX, actions, number, vertex, self._types[vertex] if self._types else 0, slot, 0, 0)
        classes.of[vertex] = number
        classes.counts[number] += 1
        retraining.labels += learns
        ledger.events += 1
        if retention := self.retention:
            retention.timeline.labels.date(vertex, vertex, retention.clock.now)
        return True

    def take(self, events: Sequence[Any], start: int, answers: list[Prediction], otherwise: Take) -> int:
        """Take events from here on while they are plain, and return where that ends.

        One that proves not to be when the clock has moved for it is taken `otherwise`, without its time,
        as the last.
        """
        task, tape, ledger, retention, classes = (
            self.task,
            self.tape,
            self.ledger,
            self.retention,
            self.classes,
        )
        if task.listener or task.is_stale:
            return start
        link, describe, index = self.linker.link, self.describer.describe, self.names.index
        surely_fit, stop = task.graph.columns.surely_fit, min(len(events), start + AT_ONCE)
        types = retention.types.texts if retention and retention.types else ()
        roles = retention.timeline.roles.numbers if retention else {}
        steady = retention.clock.steady_at if retention else None
        for place, event in enumerate(events[start:stop], start):
            kind = type(event)
            if kind not in _KINDS or event.id is not None or event.producer is not None or event.ignored:
                return place
            if kind is Link:
                (a, b), role = event.edge, event.role
                if role is not None and not (types and type(role) is str and role):
                    return place
                if types and (len(types) >= MAX_TYPES or (role := role or type_of(b)) not in roles):
                    return place
            elif event.edge:
                return place
            elif kind is Predict:
                if event.explain or event.fresh or not event.record:
                    return place
            elif len(types) >= MAX_TYPES:
                return place
            elif kind is Update:
                number = classes.keys.get(event.label)
                if number is None or type(event.label) is not type(classes.names[number]):
                    return place
            elif not surely_fit(event.features):
                return place
            if retention and (time := event.time) != steady and time is not None:
                if time >= LATEST:
                    return place
                retention.hear(event)
                steady = retention.clock.steady_at
            if kind is Link:
                link(a, b, event.weight, role)
            elif kind is Update:
                if not self.update(event.vertex, event.label):
                    otherwise(replace(event, time=None))
                    return place + 1
                continue
            elif kind is Predict:
                if (vertex := index.get(text := str(event.vertex), NOBODY)) in classes.of:
                    answers.append(otherwise(replace(event, time=None)))
                    return place + 1
                answers.append(answer := Prediction(None, {}, "", event.vertex, None, None, event.meta))
                task.questions.append(answer)
                tape.write(VERTEX, QUESTION, UNLABELLED, vertex, 0, ledger.wait(text), 0, 0)
                tape.asked = vertex
            elif (vertex := describe(event.vertex, event.features)) and retention:
                retention.note_isolated((vertex,))
            ledger.events += 1
        return stop
