"""Events about vertices' labels, as steps."""

from collections.abc import Callable, Collection
from functools import cached_property
from typing import Any

import numpy as np

from sapflow.compiled import Array, entry_point, grown
from sapflow.events.options import Options
from sapflow.events.summaries import Scores
from sapflow.events.values import Label, Name, text_of
from sapflow.feedback.corrections import Corrections
from sapflow.feedback.ledger import Ledger
from sapflow.feedback.revising import GIVEN, WANTED
from sapflow.feedback.vertex_retraining import VertexRetraining
from sapflow.graph.labels import UNLABELLED
from sapflow.graph.names import NOBODY, hash_of
from sapflow.models import forest_use
from sapflow.models.blend import LAYOUT, recount_features
from sapflow.models.ensemble import read_row
from sapflow.runtime.tasks.task import Task
from sapflow.runtime.tasks.vertex_steps import VertexModel, run_steps
from sapflow.tape.steps import CONSULT, LABEL, LEARN, NO_SLOT, QUESTION, QUIET, SCORE, VERTEX
from sapflow.tape.tape import Call, Tape

_GONE = -2  # the class of a vertex whose label has had to go, to free its number for the new one


class VertexTask(Task):
    """`is_due` says that the last label has made a retraining run due."""

    def __init__(self, tape: Tape, ledger: Ledger, options: Options, retraining: VertexRetraining) -> None:
        self.retraining, self.is_due = retraining, False
        self.ask_model: Callable[[bool], None] = retraining.ask_model
        self.model = VertexModel(options, tape.page, retraining)
        super().__init__(tape, ledger, tape.graph.classes, self.model.board)
        self.blend, self.learns, ledger.vertex = self.model.blend, options.model == "blend", self.board
        self.states = self.blend.each if self.learns else []
        self.board.marks, self._is_typed = self.learns, options.typed
        self.corrections = Corrections(self.model, retraining)
        self._types = getattr(self.graph.names, "type_numbers", None)
        self.run_compiled = entry_point(run_steps, self.model, 0, 0)

    def follow_format(self, version: int) -> None:
        """Have events do what they did in a journal of this version."""
        self.model.keeps_first = self._is_typed and version > 2
        self.model.assumes = self.graph.classes.assumes and version > 2
        self._relearns = self.retraining.every > 0 and version > 2

    def run(self, start: int, stop: int) -> int:
        reached = self.run_compiled(start, stop)
        while reached < stop and self.tape.page.kinds[reached] == VERTEX:
            is_label = bool(self.tape.page.steps["actions"][reached] & LEARN)
            if self.model.opinion == WANTED:
                self.ask_model(is_label)
                self.model.opinion = GIVEN
            else:
                self.make_room(is_label)
            reached = self.run_compiled(reached, stop)
        return reached

    def make_room(self, for_label: bool) -> None:
        examples, files = self.model.boosted.examples, self.model.files
        if not for_label:
            self.model.served.make_room()
        elif 0 < len(examples.rows) == examples.count:
            examples.make_room()
        elif 0 < len(files.records) == files.count:
            files.thin_out()
        else:
            self.corrections.add_checkpoint()

    def find(self, target: Name) -> tuple[str, int, int]:
        text = str(target)
        vertex = self.graph.names.index.get(text, NOBODY)
        return text, vertex, self.graph.classes.of.get(vertex, UNLABELLED)

    def admit(self, target: Name, label: Label) -> tuple[str, int, int, int]:
        classes, text = self.graph.classes, str(target)  # as in `find`, without a call for every label
        vertex = self.graph.names.index.get(text, NOBODY)
        known = classes.of.get(vertex, UNLABELLED)
        number = classes.numbers.get(text_of(label) if type(label) is bool else str(label))
        if number is None:
            number = classes.place_for(label, leaving=known)
            if number == known:
                known = _GONE
                self.write(LABEL, vertex, UNLABELLED)
            self.tape.call(Call.RECLASSIFY, self._new_class, number, label)
        elif type(label) is not type(classes.names[number]) and not (
            type(label) is str and classes.counts[number]
        ):
            self.tape.call(Call.RECLASSIFY, classes.name, number, label)  # it has come in two forms
            classes.refresh()
        return text, vertex or self.graph.names.add(target), known, number

    def _new_class(self, number: int, label: Label) -> None:
        if number < len(self.classes.names):
            self.board.forget_class(number)
            self.retraining.forget_class(number)
            self.model.replay.clear()
            for kept in self.states:
                kept.forget_class(number)
        else:
            self.ledger.widen(number + 1)
        self.graph.classes.name(number, label)
        self.tape.reserve()

    def write(self, actions: int, subject: int, number: int, slot: int = NO_SLOT) -> None:
        tape = self.tape
        if not actions & LABEL:
            tape.write(VERTEX, actions, number, subject, 0, slot, 0, 0)
            tape.asked = subject
            return
        if tape.asked == subject or not (self.learns or (actions & SCORE and slot == NO_SLOT)):
            actions &= ~CONSULT  # the last prediction stands, or none is needed
        of_type = self._types[subject] if self._types else 0
        tape.write(VERTEX, actions if self.learns else actions & ~LEARN, number, subject, of_type, slot, 0, 0)
        if actions & LEARN:
            self.retraining.labels += 1
            self.is_due |= self.retraining.labels == self.retraining.due_at
        elif actions == LABEL and self._relearns:
            self.corrections.count += 1
            self.is_stale = self.corrections.are_many
        if self.graph.classes.set(subject, number):
            tape.call(Call.RECLASSIFY, self.graph.classes.refresh)

    def hide(self, subject: int, number: int) -> None:
        self.write(LABEL | QUIET, subject, number)

    def rescore(self, vertex: int) -> None:
        """A question for the listener alone. A label that the vertex has is set aside."""
        if (known := self.graph.classes.of.get(vertex)) is not None:
            self.tape.write(VERTEX, LABEL | QUIET, UNLABELLED, vertex, 0, NO_SLOT, 0, 0)
        self.questions.append(None)
        self.tape.write(VERTEX, QUESTION, UNLABELLED, vertex, 0, NO_SLOT, 0, 0)
        if known is not None:
            self.tape.write(VERTEX, LABEL | QUIET, known, vertex, 0, NO_SLOT, 0, 0)

    def inputs(self, name: Name) -> Array:
        """The row of a vertex, with its own label set aside. It leaves no trace."""
        _, vertex, known = self.find(name)
        if known != UNLABELLED:
            self.hide(vertex, UNLABELLED)
        self.write(CONSULT, vertex, UNLABELLED)
        self.tape.call(Call.EXPLAIN, self.read_row, vertex)
        if known != UNLABELLED:
            self.hide(vertex, known)
        return self.retraining.boosted.row.copy()

    def read_row(self, vertex: int) -> None:
        """Have the row of the vertex last consulted, even where its answer needed none."""
        if not self.model.has_row:
            read_row(self.retraining.boosted, vertex, self.board.probabilities, self.tape.now)

    def note_change(self, vertex: int) -> None:
        if self._is_typed:
            self.model.changed[vertex] = True

    def relearn(self) -> None:
        self.is_stale = False
        self.corrections.run_early()

    def end_load(self, count: int) -> None:
        if self.is_stale:
            self.relearn()
        else:
            self.retraining.end_load(count)

    def erase(self, vertex: int, name: Name) -> None:
        """All that is kept to learn from, of a vertex that may have expired."""
        self.retraining.erase(vertex, name)
        for updates in (self.model.replay, self.model.files):
            updates.erase(hash_of(name))

    def fall_due(self) -> None:
        self.is_stale = False
        self.corrections.before_run()
        self.model.forest_use.review(self.blend, self.retraining.labels)
        self.retraining.fall_due()

    def scores(self) -> Scores:
        scores = super().scores()
        for expert in forest_use.EXPERTS if self.model.forest_use.has_rested else ():
            del scores["baselines"][expert]  # it has not been asked about every trial
        return scores

    def refit(self, lost: Collection[int] = ()) -> None:
        super().refit(lost)
        self.retraining.refit(lost)

    def count_features(self, vertex: int, step: int) -> None:
        if self.learns:
            self._count_features(vertex, step)

    @cached_property
    def _count_features(self) -> Callable[..., None]:
        return entry_point(recount_features, self.blend, 0, 0)

    def reserve(self) -> None:
        self.board.reserve(len(self.classes.names), 2 * self.tape.page.opinions.shape[1])
        self.blend.reserve(self.graph, self.learns)
        self.model.forest_use.reserve(len(self.classes.names))
        self.model.changed = grown(self.model.changed, self.graph.room * self._is_typed)
        if self.learns:
            for updates in (self.model.replay, self.model.files):
                updates.reserve(self.graph.room, len(self.classes.names), len(LAYOUT.names))
        self.refit()

    def grow(self) -> None:
        boosted = self.retraining.boosted
        if not (boosted.memories.grow() or self.blend.tallies.grow_rows()):
            self.graph.links.grow_lists()

    def state(self) -> dict[str, Any]:
        """What cannot be rebuilt from the links, the labels and the features."""
        changed = {"changed": np.flatnonzero(self.model.changed)} if self._is_typed else {}
        if not self.learns:
            return changed
        retraining = self.retraining.whole_state(self.board.kept_marks[self.ledger.vertex_slots()])
        later: dict[str, Any] = {"retraining": retraining, "forest_use": self.model.forest_use.state()}
        later |= {"corrections": self.corrections.state(), "files": self.model.files.state()}
        later["is_stale"] = self.is_stale
        return self.blend.state() | self.remembered() | later | changed

    def restore(self, state: dict[str, Any]) -> None:
        """Called last, once those are back."""
        self.model.changed[:] = False
        self.model.changed[state.get("changed", [])] = True
        if self.learns:
            self.blend.restore(state)
            self.recall(state)
            if "retraining" in state:  # format 1 has none
                self.retraining.restore(state["retraining"])
            if "forest_use" in state:
                self.model.forest_use.restore(state["forest_use"])
            if "corrections" in state:
                self.corrections.restore(state["corrections"])
                self.model.files.restore(state["files"])
                self.is_stale = state["is_stale"]
