"""Vertices' labels, where no news is good news.

event     the vertex has       meaning
predict   no label             as ever; and the first such question starts the delay
(delay)   no label             a trial against the assumed class, whose scored prediction is kept
predict   an assumed label     a prediction with that label set aside, which waits for nothing
update    the same, assumed    the label becomes known
update    another, assumed     it is learned from, and that trial is scored anew against it
close     an assumed label     the label and its trial are withdrawn, and the scored prediction waits again
"""

from typing import Any

from sapflow.events.answers import Prediction
from sapflow.events.options import Options
from sapflow.events.summaries import Assumed
from sapflow.feedback.ledger import Key, Ledger
from sapflow.feedback.vertex_retraining import VertexRetraining
from sapflow.graph.labels import ASSUMED, UNLABELLED
from sapflow.graph.timeline import Timeline
from sapflow.runtime.tasks.task import PRELOAD, TRIAL
from sapflow.runtime.tasks.vertices import VertexTask
from sapflow.tape.steps import LABEL, MEND, NO_SLOT
from sapflow.tape.tape import Call, Tape


class AssumingTask(VertexTask):
    def __init__(
        self, tape: Tape, ledger: Ledger, options: Options, retraining: VertexRetraining, timeline: Timeline
    ) -> None:
        super().__init__(tape, ledger, options, retraining)
        self.timeline, self.board.mends, ledger.on_drop = timeline, True, self._forget_stranger
        self.total = self.overturned = self.closed = 0
        self.model.assumes = True
        ledger.widen(1)

    def predict(self, answer: Prediction, explain: bool, record: bool, fresh: bool) -> None:
        text, vertex, known = self.find(answer.vertex)  # type: ignore[arg-type]
        is_assumed = vertex in self.timeline.assumed
        super().predict(answer, explain, record and not is_assumed, fresh or is_assumed)
        if record and known == UNLABELLED and vertex not in self.graph.cases.closed:
            self.timeline.asked.setdefault(text, self.timeline.clock.now)

    def assume_oldest(self) -> int:
        """End the delay that began first. Returns the vertex, or 0 for a name that never became one."""
        text, time = self.timeline.asked.popitem(last=False)
        if vertex := self.graph.names.find(text):
            self.timeline.assumed[vertex] = time
            self.total += 1
            self.write(TRIAL, vertex, ASSUMED, self.ledger.hold(text, vertex))
        return vertex

    def update(self, target: Any, label: Any, counted: bool = True) -> None:
        text, vertex, _ = self.find(target)
        if vertex not in self.timeline.assumed:
            super().update(target, label, counted)
            self.timeline.asked.pop(text, None)
            return
        truth, slot = self.admit(target, label)[3], self.ledger.release(vertex)
        del self.timeline.assumed[vertex]
        if truth != ASSUMED:
            self.overturned += 1
            self.board.corrections += (
                slot == NO_SLOT
            )  # its answer had been dropped, and cannot be scored anew
            self.hide(vertex, UNLABELLED)
            self.write(PRELOAD if slot == NO_SLOT else TRIAL | MEND, vertex, truth, slot)

    def withdraw(self, vertex: int) -> None:
        name = self.graph.names.texts[vertex]
        del self.timeline.assumed[vertex]
        self.closed += 1
        if vertex in self.ledger.scored:
            of_type = self.graph.names.type_numbers[vertex] if self.graph.names.types else 0
            self.tape.call(Call.WITHDRAW, self.board.withdraw, self.ledger.scored[vertex], of_type)
            self.ledger.wait_again(name, vertex)
        super().delete(name)

    def delete(self, target: Any, actions: int = LABEL) -> None:
        vertex = self.graph.names.find(target)
        self.timeline.assumed.pop(vertex, None)
        self.ledger.release(vertex)
        super().delete(target, actions)

    def _forget_stranger(self, target: Key) -> None:
        """So that the limits on waiting predictions also bound the names that are no vertices."""
        if isinstance(target, str) and target not in self.graph.names.index:
            self.timeline.asked.pop(target, None)

    def counts(self) -> Assumed:
        labels, waiting = len(self.timeline.assumed), len(self.timeline.asked)
        counts = Assumed(labels=labels, waiting=waiting, total=self.total, overturned=self.overturned)
        if self.closed:
            counts["closed"] = self.closed
        return counts

    def withdrawn(self) -> dict[str, int]:
        return dict(zip(("model", *self.board.baselines), self.board.withdrawn.tolist(), strict=True))

    def state(self) -> dict[str, Any]:
        return super().state() | {
            "assumed": [self.total, self.overturned, self.closed],
            "withdrawn": self.withdrawn(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.total, self.overturned, self.closed = state["assumed"]
        self.board.withdrawn[:] = [state["withdrawn"].get(name, 0) for name in self.withdrawn()]
