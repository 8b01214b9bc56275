"""Writes the tape, and runs it through the forests and the predictor when an answer is due."""

from collections.abc import Callable

import numpy as np

from sapflow.answers import BASES, Prediction
from sapflow.compiled import Array, entry_point
from sapflow.graph.features import Columns
from sapflow.graph.labels import Classes
from sapflow.graph.links import Links
from sapflow.graph.names import Names
from sapflow.options import Options
from sapflow.predictors.stage import Stage
from sapflow.tape import CONSULT, LINK, NO_SLOT, STEP, Tape, pack_step, resolve
from sapflow.trees.committee import Committee
from sapflow.trees.opinions import Opinions

_STEP_BYTES = STEP.itemsize


class Pipeline:
    """`questions` holds the blank answers of the ANSWER steps on the tape; `flush` fills them in.

    The classes that exist must not change within a tape, except by its last step. While `overlaps` is
    set, the forests run a full tape on other threads, and the next tape is written meanwhile.
    """

    def __init__(self, options: Options, workers: int | None) -> None:
        self.names, self.classes = Names(), Classes(options.max_classes)
        self.columns = Columns(options.max_features)
        self.tape, self.links, self.opinions = Tape(), Links(), Opinions()
        self.stage = Stage(options, self.tape, self.links, self.opinions, self.columns)
        self.committee = Committee(options, self.tape, self.links, self.stage.labels, self.opinions, workers)
        self.questions: list[Prediction] = []
        self.length = 0
        self.changes_links = self.overlaps = False
        self.consulted = -1  # the vertex whose prediction is still on the scoreboard, and still true
        self._trees, self._uses_forests = options.trees, options.model != "vote"
        self._bytes = self.tape.steps.view(np.uint8).data
        self._other_steps = np.zeros_like(self.tape.steps)
        self._running: tuple[int, int, list[Prediction]] | None = None
        self._resolve = entry_point(resolve, self.tape, self.links, 0, 0, False)
        self._vertices = self._vertex_room = 0
        self._delegate: Callable[[Array], None] | None = None
        self._admit_vertices()
        self.reserve_classes()

    def delegate(self, forests: Callable[[Array], None] | None) -> None:
        """Keep no forests here: `forests(steps)` sees each tape before it runs, and writes its opinions.

        None takes the forests back.
        """
        self.flush()
        self.committee.rest()
        self._delegate, self._uses_forests = forests, forests is None and self.stage.name != "vote"

    def reserve_vertices(self, vertices: int) -> None:
        self._vertices = vertices
        if vertices > self._vertex_room:
            self._vertex_room = max(2 * vertices, 64)  # room that is not used takes no memory
            for part in (self.links, self.stage, self.committee):
                part.reserve_vertices(self._vertex_room)

    def reserve_classes(self) -> None:
        """Call on an empty tape, after a class has been given a number."""
        classes = len(self.classes.names)
        self.stage.reserve_classes(classes)
        self.stage.labels.ranks = np.array(self.classes.ranks(), np.int64)
        self.committee.reserve_classes(classes)
        self._limit = self.opinions.reserve(self._trees, classes)
        self._answers = self.stage.answers.data
        self.consulted = -1

    def write(self, does: int, vertex: int, other: int = 0, slot: int = NO_SLOT) -> None:
        pack_step(self._bytes, self.length * _STEP_BYTES, does, vertex, other, slot, 0.0)
        self.length += 1
        if self.length == self._limit:
            self.flush(wait=not self.overlaps)

    def write_link(self, does: int, a: int, b: int = 0, weight: float = 0.0) -> None:
        pack_step(self._bytes, self.length * _STEP_BYTES, does, a, b, 0, weight)
        self.length += 1
        self.changes_links = True
        self.consulted = -1
        if self.length == self._limit:
            self.flush(wait=not self.overlaps)

    def write_many(self, does: int, vertices: Array, others: Array, weights: Array | None = None) -> None:
        """Run one step of this kind for each vertex."""
        self.flush()
        self.consulted = -1
        if does == LINK:
            self.links.reserve(len(vertices))
        for start in range(0, len(vertices), self._limit):
            part = slice(start, start + self._limit)
            self.length, self.changes_links = len(vertices[part]), does == LINK
            steps = self.tape.steps[: self.length]
            steps["does"], steps["vertex"], steps["other"] = does, vertices[part], others[part]
            steps["slot"], steps["weight"] = NO_SLOT, 0.0 if weights is None else weights[part]
            self.flush()

    def flush(self, wait: bool = True) -> None:
        if self._running:
            start, stop, questions = self._running
            numbers = self._catch_up(start, stop)
            self.flush(wait)  # first, so that the forests have work while the answers are filled in
            self._fill_answers(questions, numbers)
            return
        if self.names.unhashed:
            self._admit_vertices()
        length, self.length = self.length, 0
        if not length:
            self.changes_links = False
            return
        if self._delegate:
            self._delegate(self.tape.steps[:length])
        if self.changes_links or not wait or (self._uses_forests and not self.committee.forests):
            self._run_segments(length, wait)
        else:
            if self._uses_forests:
                self.committee.run(0, length)
            self.stage.run(0, length)
        if self.questions:
            self.tape.idle_changes = self.stage.answered = 0
            self._fill_answers(self.questions, self._answers)

    def _run_segments(self, length: int, wait: bool) -> None:
        committee, start = self.committee, 0
        self.links.reserve(length)
        committee.reserve_links()
        while start < length:
            unbuilt = self._uses_forests and not committee.forests
            if unbuilt and self.tape.steps[start]["does"] & CONSULT:
                committee.build(self._vertices)
                unbuilt = False
            stop = self._resolve(self.tape, self.links, start, length, unbuilt)
            if committee.forests:
                if not wait and stop == length and committee.start(start, stop):
                    self._running, self.questions = (start, stop, self.questions), []
                    self._bytes = self._other_steps.view(np.uint8).data
                    return
                committee.run(start, stop)
            self.stage.run(start, stop)
            start = stop
        self.changes_links = False
        committee.rest_if_idle(self.tape.idle_changes, self._vertices)

    def _catch_up(self, start: int, stop: int) -> memoryview:
        """Finish the tape that the forests are running, and return its answers. Then turn to the next."""
        self.committee.finish(start, stop)
        self._running = None
        self.stage.run(start, stop)
        self.tape.steps, self._other_steps = self._other_steps, self.tape.steps
        self.committee.rest_if_idle(self.tape.idle_changes, self._vertices)
        answered, self.stage.answered = self.stage.answered, 0
        return self.stage.answers[: answered * (2 + len(self.classes.names))].copy().data

    def _admit_vertices(self) -> None:
        """Make room for the new vertices, and hash their names for the forests' keys."""
        new = self.names.unhashed
        self.reserve_vertices(len(self.names.texts))
        hashes = self.names.hashes(new)
        if len(new) == 1:
            self.links.name_hashes[new[0]] = int.from_bytes(hashes, "little")
        else:
            self.links.name_hashes[new] = np.frombuffer(hashes, "<u8")
        new.clear()

    def _fill_answers(self, questions: list[Prediction], numbers: memoryview) -> None:
        classes, start = self.classes, 0
        names, keys, width = classes.names, classes.keys, 2 + len(classes.names)
        for answer in questions:
            number, basis, *shares = numbers[start : start + width]
            start += width
            if len(keys) < len(names):
                shares = [shares[alive] for alive in classes.alive]
            answer.label = names[int(number)] if number >= 0 else None
            answer.probabilities = dict(zip(keys, shares, strict=False))
            answer.basis = BASES[int(basis)]
        questions.clear()
