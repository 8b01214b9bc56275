"""What a question and a label mean, for a vertex and for a pair alike.

event     the target has             meaning
predict   a label, and no `fresh`    the label itself, with the basis "known"
predict   otherwise                  a prediction, which waits for its label if `record` is set
update    no label, or a prediction  a trial: scored against that prediction, or else a new one, and
          that waits                 learned from
update    another label              a correction: counted, and learned in the place of the old label
update    that label                 nothing
"""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Collection
from math import trunc
from typing import Any

from sapflow.events.answers import BASES, Prediction
from sapflow.events.summaries import Scores
from sapflow.events.values import text_of
from sapflow.feedback.ledger import Key, Ledger
from sapflow.feedback.scoreboard import Scoreboard
from sapflow.graph.labels import UNLABELLED
from sapflow.models.experts import ExpertState
from sapflow.tape.steps import CONSULT, LABEL, LEARN, NO_SLOT, QUESTION, SCORE
from sapflow.tape.tape import Call, Tape

PRELOAD, TRIAL = CONSULT | LEARN | LABEL, CONSULT | SCORE | LEARN | LABEL
_BASES: dict[float, str] = {float(number): basis for number, basis in enumerate(BASES)}
Explain = Callable[[Any, Prediction, Any], None]
"""It is given the task, an answer and its subject."""


class Task(ABC):
    """A `target` is as an event names it, and a `subject` is the same in the graph's numbers."""

    states: list[ExpertState]
    explain: Explain

    def __init__(self, tape: Tape, ledger: Ledger, classes: Any, board: Scoreboard) -> None:
        self.tape, self.graph, self.ledger = tape, tape.graph, ledger
        self.classes, self.board = classes, board
        self.questions: deque[Prediction | None] = deque()  # blank until their steps have run
        # Is told of each, with where its probabilities are. Those that are None are for it alone.
        self.listener: Callable[[Prediction | None, Any, int], None] | None = None
        self.answers = True  # or else they stay blank
        self.is_due = False  # whether the last label has made a retraining run due
        self.relearns = True  # whether corrections are unlearned
        self.is_stale = False  # whether so many labels have been corrected that it must `relearn` now

    @abstractmethod
    def find(self, target: Any) -> tuple[Key, Any, int]:
        """The target as the ledger knows it, its subject, and its class or UNLABELLED."""

    @abstractmethod
    def check(self, target: Any, label: Any) -> None:
        """Refuse a label now that `admit` would refuse later."""

    @abstractmethod
    def admit(self, target: Any, label: Any) -> tuple[Key, Any, int, int]:
        """As `find`, but with the subject created; and the label's class. Only this may refuse an update."""

    @abstractmethod
    def write(self, actions: int, subject: Any, number: int, slot: int = NO_SLOT) -> None:
        """Write a step, and tell the graph of a label that it changes."""

    @abstractmethod
    def hide(self, subject: Any, number: int) -> None:
        """Keep the subject's label from the model (UNLABELLED), or put it back."""

    @abstractmethod
    def relearn(self) -> None:
        """Learn again what corrected labels had taught, with the tape settled."""

    @abstractmethod
    def fall_due(self) -> None:
        """Retrain, with the tape settled."""

    def predict(self, answer: Prediction, explain: bool, record: bool, fresh: bool) -> None:
        """Have `answer`, which names the target, filled in by the time that the tape has settled."""
        if self.is_stale and record:
            self.tape.call(Call.RETRAIN, self.relearn)
        key, subject, known = self.find(answer.edge or answer.vertex)
        if known != UNLABELLED and not fresh:
            if self.answers:
                answer.label, answer.basis = self.classes.names[known], "known"
                answer.probabilities = {name: float(n == known) for name, n in self.classes.keys.items()}
        else:
            if known != UNLABELLED:
                self.hide(subject, UNLABELLED)
            self.questions.append(answer)
            self.write(QUESTION, subject, UNLABELLED, self.ledger.wait(key) if record else NO_SLOT)
        if explain and self.answers:
            self.tape.call(Call.EXPLAIN, self.explain, self, answer, subject)
        if known != UNLABELLED and fresh:
            self.hide(subject, known)

    def update(self, target: Any, label: Any, counted: bool = True) -> None:
        key, subject, known, truth = self.admit(target, label)
        slot = self.ledger.settle(key)
        if known == UNLABELLED or slot != NO_SLOT:
            if self.is_stale:
                self.tape.call(Call.RETRAIN, self.relearn)
            if known != UNLABELLED:
                self.hide(subject, UNLABELLED)
            self.write(TRIAL if counted else PRELOAD, subject, truth, slot)
        elif truth != known:
            self.board.corrections += counted
            self.write(LABEL, subject, truth)

    def delete(self, target: Any, actions: int = LABEL) -> None:
        _, subject, known = self.find(target)
        if known != UNLABELLED:
            self.write(actions, subject, UNLABELLED)

    def deliver(self) -> None:
        numbers, names, keys = self.board.numbers, self.classes.names, self.classes.keys
        at, stop, width = 3, numbers[0] + 3, 2 + len(names)  # where an answer's probabilities are
        while at < stop:
            answer = self.questions.popleft()
            if self.listener:
                self.listener(answer, numbers, at)
            if answer is not None:
                answer.basis = _BASES[numbers[at - 1]]
                if (pick := numbers[at - 2]) >= 0.0 and self.answers:
                    answer.label, shares = names[trunc(pick)], numbers[at : at + width]
                    answer.probabilities.update(zip(keys, map(shares.__getitem__, keys.values())))  # noqa: B905
            at += width
        numbers[0] = 0.0

    def refit(self, lost: Collection[int] = ()) -> None:
        """Fit the experts' states to the graph, where a vertex or a pair may have lost these features."""
        for kept in self.states:
            kept.reserve(self.graph)
            for column in lost:
                kept.release(self.graph, column)

    def recall(self, state: dict[str, Any]) -> None:
        for kept in self.states:
            kept.restore(state)

    def remembered(self) -> dict[str, Any]:
        return {key: value for kept in self.states for key, value in kept.state(self.graph).items()}

    def scores(self) -> Scores:
        return self.board.summary([text_of(name) for name in self.classes.names])
