"""The tape's last stage: it predicts, scores and learns, and keeps the graph in step as it goes."""

from typing import Any

import numpy as np

from sapflow.answers import EVIDENCE, NONE, PRIOR
from sapflow.compiled import Array, Struct, array, entry_point, grown, helper, integer, kernel, nested
from sapflow.graph.features import Columns, Row, Rows
from sapflow.graph.labels import Labels, set_label
from sapflow.graph.links import Links, attach, detach
from sapflow.options import MODELS, Options
from sapflow.predictors.blend.inputs import EXPERTS, UNREACHED
from sapflow.predictors.blend.local import note_weight
from sapflow.predictors.blend.model import Blend, consult, learn, pick_alone, relabel
from sapflow.predictors.blend.tallies import count_link, has_room
from sapflow.predictors.simple import committee_shares, neighbour_shares, pick, prior_shares
from sapflow.scoreboard import Scoreboard, keep, score
from sapflow.tape import ANSWER, CAPACITY, CONSULT, ISOLATE, LABEL, LEARN, LINK, QUIET, REWEIGH, SCORE, Tape
from sapflow.trees.opinions import MARGINALS, VOTES, Opinions

_BLEND, _SHAZOO, _VOTE = map(MODELS.index, ("blend", "shazoo", "vote"))


class Stage(Struct):
    model: int = integer()
    tape: Tape = nested(Tape)
    links: Links = nested(Links)
    labels: Labels = nested(Labels)
    features: Rows = nested(Rows)
    opinions: Opinions = nested(Opinions)
    board: Scoreboard = nested(Scoreboard)
    blend: Blend = nested(Blend)  # left empty under the other models
    basis: int = integer()  # of the prediction on the board
    votes: Array = array(np.float64)
    marginals: Array = array(np.float64)
    answered: int = integer()
    answers: Array = array(np.float64)  # for each answer: its class, its basis, and each class's share

    def __init__(
        self, options: Options, tape: Tape, links: Links, opinions: Opinions, columns: Columns
    ) -> None:
        self.name, self.model = options.model, MODELS.index(options.model)
        self.learns = self.model == _BLEND
        self.tape, self.links, self.opinions = tape, links, opinions
        self.labels, self.features = Labels(), Rows()
        self.blend = Blend(links, self.labels, self.features)
        self.board = Scoreboard(EXPERTS if self.learns else ["majority"])
        self._run = entry_point(_run, self, 0, 0)
        self.reserve_classes(0)

    def reserve_vertices(self, vertices: int) -> None:
        self.labels.reserve_vertices(vertices)
        self.features.reserve(vertices)
        if self.learns:
            self.blend.tallies.reserve_vertices(vertices)

    def reserve_classes(self, classes: int) -> None:
        self.labels.classes = classes
        self.labels.counts = grown(self.labels.counts, classes)
        self.board.reserve_classes(classes)
        self.votes, self.marginals = grown(self.votes, classes), grown(self.marginals, classes)
        if self.learns:
            self.blend.reserve_classes(classes)
        self.answers = grown(self.answers, CAPACITY * (2 + classes))

    def forget_class(self, number: int) -> None:
        """Clear the number of a class that no vertex carries, for another class."""
        self.board.forget_class(number)
        if self.learns:
            self.blend.forget_class(number)

    def describe(self, vertex: int, row: Row) -> None:
        if self.learns:
            self.blend.describe(vertex, row)
        else:
            self.features.put(vertex, *row)

    def run(self, start: int, stop: int) -> None:
        while (start := self._run(self, start, stop)) < stop:
            if not self.blend.tallies.grow_rows():
                self.links.grow_lists()

    def state(self) -> dict[str, Any]:
        """What cannot be rebuilt from the links, the labels and the features."""
        return self.blend.state() if self.learns else {}

    def restore(self, state: dict[str, Any]) -> None:
        """Called last, once the links, the labels and the features are back."""
        if self.learns:
            self.blend.restore(state)


@kernel
def _run(stage: Stage, start: int, stop: int) -> int:
    """Run the steps, and return `stop`, or the position of one that needs more room."""
    for position in range(start, stop):
        step = stage.tape.steps[position]
        vertex, other, slot = step.vertex, step.other, step.slot
        if step.does >= LINK and not _change_links(stage, step.does, vertex, slot):
            return position
        if step.does & CONSULT:
            _consult(stage, vertex, position)
        if step.does & ANSWER:
            _answer(stage, slot)
        if step.does & SCORE:
            score(stage.board, slot, other)
        if step.does & LEARN:
            learn(stage.blend, stage.board.shares, other)
        if step.does & LABEL:
            if stage.model == _BLEND:
                relabel(stage.blend, vertex, other, not step.does & QUIET)
            set_label(stage.labels, vertex, other)
    return stop


@helper
def _change_links(stage: Stage, does: int, vertex: int, link: int) -> bool:
    """False, with nothing done, asks for more room."""
    links, blend = stage.links, stage.blend
    if does == LINK and not (has_room(blend.tallies) and attach(links, link)):
        return False
    if does & (LINK | REWEIGH):
        note_weight(blend.survey, links.records[link].weight)
    for _ in range(links.lists[vertex].degree if does == ISOLATE else int(does != REWEIGH)):
        if does == ISOLATE:
            link = links.neighbours[links.lists[vertex].start].link
        a, b = links.records[link].ends[0], links.records[link].ends[1]
        if does != LINK:
            detach(links, link)
        if stage.model == _BLEND:
            count_link(blend.tallies, links, stage.labels, a, b, 1 if does == LINK else -1)
    return True


@helper
def _consult(stage: Stage, vertex: int, position: int) -> None:
    labels, board, opinions = stage.labels, stage.board, stage.opinions.shares
    shares, votes, marginals = board.shares, stage.votes, stage.marginals
    if stage.model == _VOTE:
        reached = informed = neighbour_shares(stage.links, labels, vertex, shares)
        votes = shares
    else:
        reached = committee_shares(opinions, position, MARGINALS, labels.classes, marginals)
        voted = committee_shares(opinions, position, VOTES, labels.classes, votes)
        informed = voted if stage.model == _SHAZOO else reached
        for number in range(labels.classes):
            shares[number] = votes[number] if stage.model == _SHAZOO else marginals[number]
    if stage.model == _BLEND and labels.labelled:
        consult(stage.blend, vertex, votes, marginals, shares)
        pick_alone(stage.blend, votes, marginals, board.picks[1:])
        reached = stage.blend.situation != UNREACHED
    else:
        prior_shares(labels, marginals)
        for baseline in range(1, len(board.picks)):
            board.picks[baseline] = pick(labels, marginals, marginals)
        if not informed:
            prior_shares(labels, shares)
    board.picks[0] = pick(labels, shares, votes)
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
