"""The commonest question and label, as `VertexTask` takes them but in a third of the calls.

They are for an engine with no clock. Each does nothing, and says so, unless its case is plain.
"""

from typing import Any

from sapflow.events.answers import BASES, Prediction
from sapflow.events.values import Name
from sapflow.graph.names import NOBODY
from sapflow.tape.steps import CONSULT, LEARN, NO_SLOT, VERTEX
from sapflow.tasks.trials import TRIAL
from sapflow.tasks.vertices.task import VertexTask

_SIMPLE = frozenset((str, int, bool))


class Plain:
    def __init__(self, task: VertexTask) -> None:
        self.task, self.tape, self.ledger, self.retraining = task, task.tape, task.ledger, task.retraining
        self.names, self.classes, self.board = task.graph.names, task.graph.classes, task.board
        self._trial, self._wait = TRIAL if task.learns else TRIAL & ~LEARN, task.ledger.wait

    def predict(self, name: Name) -> Prediction | None:
        """A recorded question about a vertex with no label, when others have one."""
        text, classes = str(name), self.classes
        vertex = self.names.index.get(text, NOBODY)
        if vertex in classes.of or not classes.of or self.task.listener:
            return None
        if not self.tape.ask(vertex, self._wait, text):
            return None
        self.ledger.events += 1
        numbers, shares = self.board.numbers, {}
        numbers[0] = 0.0
        for key, number in classes.keys.items():
            shares[key] = numbers[3 + number]
        return Prediction(classes.names[int(numbers[1])], shares, BASES[int(numbers[2])], name)

    def update(self, name: Any, label: Any) -> bool:
        """The first label of a vertex that exists, of a class that exists. So neither need be checked."""
        if (type(name) is not str and type(name) is not int) or type(label) not in _SIMPLE:
            return False
        text, classes, tape, retraining = str(name), self.classes, self.tape, self.retraining
        vertex, number = self.names.index.get(text), classes.keys.get(label)
        if vertex is None or number is None or vertex in classes.of or self.task.listener:
            return False
        if type(label) is not type(classes.names[number]) or retraining.labels + 1 == retraining.due_at:
            return False
        slot, learns = self.ledger.settle(text), self.task.learns
        stands = tape.asked == vertex or not (learns or slot == NO_SLOT)
        tape.write(VERTEX, self._trial - CONSULT if stands else self._trial, number, vertex, 0, slot, 0, 0)
        classes.of[vertex] = number
        classes.counts[number] += 1
        retraining.labels += learns
        self.ledger.events += 1
        return True
