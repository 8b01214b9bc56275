"""The tape's last stage: it predicts, scores and learns, and keeps the graph in step as it goes."""

from typing import Any

import numpy as np

from sapflow.answers import EVIDENCE, NONE, PRIOR
from sapflow.compiled import Array, Struct, array, entry_point, grown, helper, integer, kernel, nested
from sapflow.graph.features import Columns, Row, Rows
from sapflow.graph.labels import Labels, set_label
from sapflow.graph.links import Links, attach, detach
from sapflow.options import MODELS, Options
from sapflow.predictors.simple import committee_shares, neighbour_shares, pick, prior_shares
from sapflow.scoreboard import Scoreboard, keep, score
from sapflow.tape import ANSWER, CAPACITY, CONSULT, ISOLATE, LABEL, LINK, SCORE, UNLINK, Tape
from sapflow.trees.opinions import MARGINALS, VOTES, Opinions

_SHAZOO, _VOTE = MODELS.index("shazoo"), MODELS.index("vote")


class Stage(Struct):
    model: int = integer()
    tape: Tape = nested(Tape)
    links: Links = nested(Links)
    labels: Labels = nested(Labels)
    features: Rows = nested(Rows)
    opinions: Opinions = nested(Opinions)
    board: Scoreboard = nested(Scoreboard)
    basis: int = integer()  # of the prediction on the board
    votes: Array = array(np.float64)
    answered: int = integer()
    answers: Array = array(np.float64)  # for each answer: its class, its basis, and each class's share

    def __init__(
        self, options: Options, tape: Tape, links: Links, opinions: Opinions, columns: Columns
    ) -> None:
        self.model = MODELS.index(options.model)
        self.learns = False
        self.tape, self.links, self.opinions = tape, links, opinions
        self.labels, self.features = Labels(), Rows()
        self.board = Scoreboard(["majority"])
        self._run = entry_point(_run, self, 0, 0)
        self.reserve_classes(0)

    def reserve_vertices(self, vertices: int) -> None:
        self.labels.reserve_vertices(vertices)
        self.features.reserve(vertices)

    def reserve_classes(self, classes: int) -> None:
        self.labels.classes = classes
        self.labels.counts = grown(self.labels.counts, classes)
        self.board.reserve_classes(classes)
        self.votes = grown(self.votes, classes)
        self.answers = grown(self.answers, CAPACITY * (2 + classes))

    def forget_class(self, number: int) -> None:
        """Clear the number of a class that no vertex carries, for another class."""
        self.board.forget_class(number)

    def describe(self, vertex: int, row: Row) -> None:
        self.features.put(vertex, *row)

    def run(self, start: int, stop: int) -> None:
        while (start := self._run(self, start, stop)) < stop:
            self.links.grow_lists()

    def state(self) -> dict[str, Any]:
        """What cannot be rebuilt from the links, the labels and the features."""
        return {}

    def restore(self, state: dict[str, Any]) -> None:
        """Called last, once the links, the labels and the features are back."""


@kernel
def _run(stage: Stage, start: int, stop: int) -> int:
    """Run the steps, and return `stop`, or the position of one that needs more room."""
    links = stage.links
    for position in range(start, stop):
        step = stage.tape.steps[position]
        vertex, other, slot = step.vertex, step.other, step.slot
        if step.does == LINK:
            if not attach(links, slot):
                return position
        elif step.does == UNLINK:
            detach(links, slot)
        elif step.does == ISOLATE:
            while links.lists[vertex].degree:
                detach(links, links.neighbours[links.lists[vertex].start].link)
        if step.does & CONSULT:
            _consult(stage, vertex, position)
        if step.does & ANSWER:
            _answer(stage, slot)
        if step.does & SCORE:
            score(stage.board, slot, other)
        if step.does & LABEL:
            set_label(stage.labels, vertex, other)
    return stop


@helper
def _consult(stage: Stage, vertex: int, position: int) -> None:
    labels, board, opinions = stage.labels, stage.board, stage.opinions.shares
    shares, second = board.shares, stage.votes
    prior_shares(labels, shares)
    board.picks[1] = pick(labels, shares, shares)
    if stage.model == _VOTE:
        reached = informed = neighbour_shares(stage.links, labels, vertex, shares)
        second = shares
    else:
        reached = informed = committee_shares(opinions, position, MARGINALS, labels.classes, shares)
        committee_shares(opinions, position, VOTES, labels.classes, second)
        if stage.model == _SHAZOO:
            informed = committee_shares(opinions, position, VOTES, labels.classes, shares)
    if not informed:
        prior_shares(labels, shares)
    board.picks[0] = pick(labels, shares, second)
    stage.basis = EVIDENCE if reached else PRIOR if labels.labelled else NONE


@helper
def _answer(stage: Stage, slot: int) -> None:
    board = stage.board
    at = stage.answered * (2 + board.classes)
    stage.answered += 1
    stage.answers[at], stage.answers[at + 1] = board.picks[0], stage.basis
    for number in range(board.classes):
        stage.answers[at + 2 + number] = board.shares[number]
    if slot >= 0:
        keep(board, slot)
