"""Events about vertices' labels, as steps."""

from collections.abc import Callable, Collection
from functools import cached_property
from math import isfinite
from typing import Any

import numpy as np

from sapflow.compiled import Array, entry_point, grown
from sapflow.events.answers import BASES, Prediction
from sapflow.events.options import Options
from sapflow.events.summaries import Scores
from sapflow.events.values import Label, Name, text_of
from sapflow.feedback.corrections import Corrections
from sapflow.feedback.ledger import Ledger
from sapflow.feedback.vertex_retraining import VertexRetraining
from sapflow.graph.labels import UNLABELLED
from sapflow.graph.names import NOBODY
from sapflow.models import forest_use
from sapflow.models.ensemble import NO_ROW, read_row
from sapflow.runtime.tasks.task import Task
from sapflow.runtime.tasks.vertex_answers import clear_backlog
from sapflow.runtime.tasks.vertex_model import VertexModel
from sapflow.runtime.tasks.vertex_steps import jobs_lacking, note_features, run_steps
from sapflow.tape.steps import CONSULT, LABEL, LEARN, NO_SLOT, QUESTION, QUIET, ROW, SCORE, VERTEX
from sapflow.tape.tape import Call, Tape

_FIRST = ("first_answers", "first_models")
_GONE = -2  # the class of a vertex whose label has had to go, to free its number for the new one


class VertexTask(Task):
    def __init__(self, tape: Tape, ledger: Ledger, options: Options, retraining: VertexRetraining) -> None:
        self.retraining, self.learner, self.learns = retraining, retraining.learner, retraining.learns
        self.model = VertexModel(options, tape.page, self.learner)
        super().__init__(tape, ledger, tape.graph.classes, self.model.board)
        self.blend, self.ensemble, ledger.vertex = self.learner.blend, self.learner.ensemble, self.board
        self.states, self.board.logs = self.blend.each if self.learns else [], self.learns
        self.corrections, self._names = Corrections(self.learner), self.graph.names
        self.labelled_types: set[int] = set()  # by number: those with a label since the engine was opened
        self.board.by_model = retraining.registry.scores
        self.ticket = 0  # if the next question's evidence is to be kept
        self._run_compiled = entry_point(run_steps, self.model, 0, 0)

    def use_types(self) -> None:
        self.model.keeps_first, self.ensemble.inputs.roles.in_use = True, self.learns
        self.learner.forest_use.allow_rests(self.retraining.every)

    def run(self, start: int, stop: int) -> int:
        reached = self._run_compiled(start, stop)
        while reached < stop and self.tape.page.kinds[reached] == VERTEX:
            if not self._grow_inputs():
                self.catch_up()
                self._make_room(bool(self.tape.page.steps["actions"][reached] & LEARN))
            reached = self._run_compiled(reached, stop)
        if self.learner.backlog.count:
            self.tape.unfinished.add(self.catch_up)
        return reached

    def catch_up(self) -> None:
        """Ask a user's model about the rows that wait for it, and finish their steps."""
        backlog = self.learner.backlog
        if backlog.taken:
            self.retraining.ask_model()
        if backlog.count:
            backlog.labels.ranks = self.graph.labels.ranks
            clear_backlog(self.model)

    def _grow_inputs(self) -> bool:
        """False if there was room for any step's row."""
        if jobs := self.retraining.external and jobs_lacking(self.learner):
            self.catch_up()
            self.learner.backlog.fit(self.graph.labels, len(self.board.picks), jobs)
        return self.ensemble.inputs.grow() or jobs > 0

    def _make_room(self, for_label: bool) -> None:
        examples, files = self.learner.examples, self.learner.files
        if not for_label:
            self.learner.log.make_room()
        elif 0 < len(examples.rows) == examples.count:
            examples.make_room()
        elif 0 < len(files.records) == files.count:
            files.thin_out()
        else:
            self.corrections.add_checkpoint()

    def find(self, target: Name) -> tuple[str, int, int]:
        vertex = self._names.index.get(text := str(target), NOBODY)
        return text, vertex, self.classes.of.get(vertex, UNLABELLED)

    def check(self, target: Name, label: Label) -> None:
        if text_of(label) not in self.classes.numbers:
            self.classes.place_for(label, leaving=self.find(target)[2])

    def admit(self, target: Name, label: Label) -> tuple[str, int, int, int]:
        classes, text = self.classes, str(target)  # as in `find`, without a call for every label
        vertex = self._names.index.get(text, NOBODY)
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
        return text, vertex or self._names.add(target), known, number

    def _new_class(self, number: int, label: Label) -> None:
        if number < len(self.classes.names):
            self.board.forget_class(number)
            self.blend.propagation.forget_class(number)
            self.retraining.forget_class(number)
            for kept in self.states:
                kept.forget_class(number)
        else:
            self.ledger.widen(number + 1)
        self.classes.name(number, label)
        self.tape.reserve()

    def write(self, actions: int, subject: int, number: int, slot: int = NO_SLOT) -> None:
        tape = self.tape
        if not actions & LABEL:
            tape.write(VERTEX, actions, number, subject, 0, slot, 0, self.ticket)
            tape.asked = subject
            return
        names = self._names
        if tape.asked == subject or not (self.learns or (actions & SCORE and slot == NO_SLOT)):
            actions &= ~CONSULT  # the last prediction stands, or none is needed
        of_type = names.type_numbers[subject] if names.types else 0
        tape.write(VERTEX, actions if self.learns else actions & ~LEARN, number, subject, of_type, slot, 0, 0)
        if actions & LEARN:
            self.labelled_types.add(of_type)
            (retraining := self.retraining).labels += 1
            if retraining.labels == retraining.due_at:
                self.is_due = True
        elif actions == LABEL and self.relearns and self.retraining.every:
            self.corrections.count += 1
            self.is_stale = self.corrections.are_many
        if self.classes.set(subject, number):
            tape.call(Call.RECLASSIFY, self.classes.refresh)
            if not actions & QUIET:
                self.retraining.reselect()

    def hide(self, subject: int, number: int) -> None:
        self.write(LABEL | QUIET, subject, number)

    def delete(self, target: Name, actions: int = LABEL) -> None:
        if (vertex := self._names.find(target)) in self.graph.entity_classes.of:
            self.tape.call(Call.RECLASSIFY, self._set_entity_label, vertex, UNLABELLED)
        else:
            super().delete(target, actions)

    def label_entity(self, name: Name, label: Label) -> None:
        """It is an input of the entity's rows, and no trial."""
        vertex, classes = self._names.add(name), self.graph.entity_classes
        self.tape.settle()
        if (number := classes.numbers.get(text_of(label))) is None:
            if (number := classes.place_for(label)) < len(classes.names):
                self.learner.forget(lambda column: column.entity_label == number)
            classes.name(number, label)
        self.tape.call(Call.RECLASSIFY, self._set_entity_label, vertex, number)

    def _set_entity_label(self, vertex: int, number: int) -> None:
        self.graph.entity_labels.of[vertex] = number
        if self.graph.entity_classes.set(vertex, number):
            self.graph.entity_classes.refresh()
            self.retraining.reselect()

    def note_row(self, vertex: int, action: int, time: float = 0.0) -> None:
        """Under a schema, before a row comes, changes or goes."""
        if self.learns:
            self.tape.write(ROW, action, 0, vertex, 0, 0, round(1000 * time) if isfinite(time) else 0, 0)

    def redate(self, firsts: Array, seconds: Array, after: float, time: float) -> None:
        """Give this time to the rows, and to those of these links, that came after the first."""
        self.ensemble.inputs.by_role.redate(firsts, seconds, after, time)
        self.ensemble.inputs.by_row.redate(after, time)

    def give_first_answer(self, answer: Prediction, vertex: int) -> bool:
        """With the tape settled. False if it is no longer kept."""
        pick, basis, *probabilities = self.board.first_answers[vertex].tolist()
        if pick != pick:
            return False
        names, answer.basis, answer.model = (
            self.classes.names,
            BASES[int(basis)],
            self.board.first_models.item(vertex),
        )
        if pick != UNLABELLED:
            answer.label = names[int(pick)]
            answer.probabilities = {name: p for name, p in zip(names, probabilities, strict=False) if p == p}
        return True

    def first_scores(self, number: int, rows: Array) -> Array:
        """The probability of a class that each was first given, or 0. With the tape settled."""
        scores = np.nan_to_num(self.board.first_answers[rows, 2 + number])
        return scores * [row in self.graph.rows.digests for row in rows.tolist()]

    def rescore(self, vertex: int) -> None:
        """A question for the listener alone. A label that the vertex has is set aside."""
        if (known := self.classes.of.get(vertex)) is not None:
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
        return self.ensemble.inputs.unpruned()

    def read_row(self, vertex: int) -> None:
        """Have the row of the vertex last consulted, even where its answer needed none."""
        if self.ensemble.row_use == NO_ROW:
            self.ensemble.inputs.by_row.grow()
            read_row(self.ensemble, vertex, self.board.probabilities, self.tape.now)

    def note_change(self, vertex: int) -> None:
        if self._names.types:
            self.model.changed[vertex] = True

    def relearn(self) -> None:
        self.is_stale = False
        self.corrections.before_run(is_early=True)
        self.retraining.run_early()

    def end_load(self, count: int) -> None:
        self.blend.propagation.finish()
        if self.is_stale:
            self.relearn()
        else:
            self.retraining.end_load(count)

    def fall_due(self) -> None:
        if self.retraining.can_wait():
            return
        self.is_stale = False
        self.corrections.before_run(is_early=False)
        if not self.learner.is_pinned:
            self.learner.forest_use.review(self.blend, self.retraining.labels)
        self.retraining.fall_due()

    def scores(self) -> Scores:
        scores = super().scores()
        if self.learner.forest_use.has_rested:
            for expert in forest_use.EXPERTS:
                del scores["baselines"][expert]  # it has not been asked about every trial
        return scores

    def refit(self, lost: Collection[int] = ()) -> None:
        super().refit(lost)
        self.retraining.refit(lost)

    def count_features(self, vertex: int, step: int) -> None:
        if self.learns:
            self.ensemble.inputs.by_row.grow()
            self._count_features(vertex, step)

    @cached_property
    def _count_features(self) -> Callable[..., None]:
        return entry_point(note_features, self.model, 0, 0)

    def reserve(self) -> None:
        graph, board, classes = self.graph, self.board, len(self.classes.names)
        board.reserve(classes, 2 * self.tape.page.opinions.shape[1])
        if graph.rows.schema and self.learns:  # the entities' aggregates say more, and cost less
            self.blend.propagation.in_use, self.blend.of_rows = False, True
        self.blend.reserve(graph, self.learns)
        self.learner.forest_use.reserve(classes)
        if graph.names.types:
            self.model.changed = grown(self.model.changed, graph.room)
        if graph.rows.schema:
            board.first_answers = grown(board.first_answers, graph.room, 2 + classes, fill=np.nan)
            board.first_models = grown(board.first_models, graph.room)
        if self.learns:
            self.learner.reserve()
            board.by_model.positive = self.learner.drift.positive
        self.refit()

    def grow(self) -> None:
        if not (self._grow_inputs() or self.blend.tallies.grow_rows()):
            self.graph.links.grow_lists()

    def state(self) -> dict[str, Any]:
        """What cannot be rebuilt from the links, the labels and the features."""
        state: dict[str, Any] = {"changed": np.flatnonzero(self.model.changed)}
        state["propagation"] = self.blend.propagation.state(self.graph.size)
        if self.graph.rows.schema:
            state |= {name: getattr(self.board, name)[list(self.graph.rows.digests)] for name in _FIRST}
        if self.learns:
            waiting = self.board.kept_sequences[self.ledger.vertex_slots()]
            state |= self.blend.state() | self.remembered()
            state["retraining"] = self.retraining.state() | self.learner.state(waiting)
            state["runs"], state["forest_use"] = self.learner.runs.state(), self.learner.forest_use.state()
            state["corrections"], state["is_stale"] = self.corrections.state(), self.is_stale
        return state

    def restore(self, state: dict[str, Any]) -> None:
        """Called last, once those are back. A part that is None starts afresh."""
        if self._names.types:
            self.labelled_types.update(map(self._names.type_numbers.__getitem__, self.classes.of))
        self.model.changed[:] = False
        self.model.changed[state["changed"]] = True
        for name in _FIRST if self.graph.rows.schema else ():
            getattr(self.board, name)[list(self.graph.rows.digests)] = state[name]
        self.blend.propagation.restore(state["propagation"])
        if not self.learns:
            return
        self.blend.restore(state)
        self.recall(state)
        self.is_stale = state["is_stale"]
        parts: list[Any] = [self.retraining, self.learner.runs, self.learner.forest_use, self.corrections]
        for key, part in zip(("retraining", "runs", "forest_use", "corrections"), parts, strict=True):
            if state[key] is not None:
                part.restore(state[key])
