"""Runs the steps about vertices and links: it predicts, scores and learns, and moves the graph along."""

import numpy as np

from sapflow.compiled import Array, array, helper, integer, kernel
from sapflow.events.answers import EVIDENCE, NONE, PRIOR
from sapflow.events.options import MODELS, Options
from sapflow.features.entity_aggregates import LATEST
from sapflow.feedback.learning import correct
from sapflow.feedback.replay_buffer import ReplayBuffer
from sapflow.feedback.revising import GIVEN, Reviser, lacks_room, revise
from sapflow.feedback.scoreboard import Scoreboard, conclude
from sapflow.feedback.vertex_retraining import VertexRetraining
from sapflow.graph.labels import ASSUMED, UNLABELLED, pick, set_label
from sapflow.graph.links import attach, detach, entries, expect_end, move_last
from sapflow.models.blend import Blend, consult, count_features, relabel
from sapflow.models.forest_use import ForestUse, note_linked
from sapflow.models.vertex_experts import EXPERTS
from sapflow.models.vertex_experts.tallies import count_link, has_room
from sapflow.tape import steps
from sapflow.tape.steps import AGAIN, AHEAD, ISOLATE, LINK, NO_SLOT, REWEIGH, Page

_BLEND, _SHAZOO, _VOTE = map(MODELS.index, ("blend", "shazoo", "vote"))


class VertexModel(Reviser):
    """The models that learn nothing use `blend` only for the graph, and to hold the committees' shares."""

    kind: int = integer()
    assumes: int = integer()
    keeps_first: int = integer()  # whether an answer waits on, if its vertex is asked about again unchanged
    changed: Array = array(np.uint8)  # by vertex: whether its links or features have, since its last answer

    def __init__(self, options: Options, page: Page, retraining: VertexRetraining) -> None:
        self.boosted, self.served, self.ripening = retraining.boosted, retraining.served, retraining.ripening
        self.replay, self.files = ReplayBuffer(self.boosted.examples.window), retraining.files
        self.name, self.kind, self.page = options.model, MODELS.index(options.model), page
        self.blend, self.forest_use = Blend(page.graph), ForestUse(page, options)
        self.board = Scoreboard(EXPERTS if self.kind == _BLEND else ["majority"])


@kernel
def run_steps(model: VertexModel, start: int, stop: int) -> int:
    """Stop at a step that is another's, or that needs more room or a user's model."""
    for position in range(start, stop):
        step = model.page.steps[position]
        if step.kind == steps.VERTEX:
            if step.slot <= AGAIN:
                is_replaced = not model.keeps_first or model.changed[step.vertex]
                step.slot = AGAIN - step.slot if is_replaced else NO_SLOT
            if lacks_room(model, step.actions, step.slot):
                return position
            if step.actions & steps.CONSULT and model.opinion != GIVEN:
                model.page.idle_changes = 0
                _consult(model, step.vertex, position)
            revises = model.kind == _BLEND and (step.actions & (steps.CONSULT | steps.LEARN)) > 0
            if revises and not revise(model, position):
                return position
            if model.assumes and not model.blend.labels.counts[ASSUMED]:
                _abstain(model.board)
            if step.actions & steps.ANSWER and step.slot >= 0 and len(model.changed):
                model.changed[step.vertex] = False
            conclude(model.board, step.actions, step.slot, step.label, step.other)
            if step.actions & steps.LABEL and model.kind == _BLEND:
                if step.actions == steps.LABEL:  # a correction or a deletion
                    correct(model, step.vertex, step.label, True)
                relabel(model.blend, step.vertex, step.label, not step.actions & steps.QUIET)
            elif step.actions & steps.LABEL:
                set_label(model.blend.labels, step.vertex, step.label)
        elif step.kind == steps.DESCRIBE:
            model.blend.features.starts[step.vertex] = step.stamped
            model.blend.features.lengths[step.vertex] = step.other
            _note_change(model, step.vertex)
            if model.kind == _BLEND:
                count_features(model.blend, step.vertex, 1)
        elif step.kind > ISOLATE or (step.kind and not _change_links(model, position)):
            return position
        for turn in range(1, 3 if step.kind == LINK and position + 2 * AHEAD < stop else 0):
            later = model.page.steps[position + turn * AHEAD]
            if later.kind == LINK:
                expect_end(model.blend.links, later.vertex, turn == 1)
                expect_end(model.blend.links, later.other, turn == 1)
    return stop


@helper
def _change_links(model: VertexModel, position: int) -> bool:
    """False, with nothing done, asks for more room."""
    links, blend = model.blend.links, model.blend
    step, memories = model.page.steps[position], model.boosted.memories
    kind, vertex, link = step.kind, step.vertex, step.slot
    if kind == LINK and memories.typed:
        if link >= len(memories.dates):
            return False
        memories.dates[link], memories.roles[link] = step.stamped / 1000, step.label
    if kind == LINK and not (has_room(blend.tallies) and attach(links, link)):
        return False
    if kind in (LINK, REWEIGH):
        note_linked(model.forest_use, links.records[link].ends[1])
        _note_change(model, vertex)
        _note_change(model, step.other)
        blend.only_weight = blend.only_weight or links.records[link].weight
        blend.weighted |= links.records[link].weight != blend.only_weight
    for _ in range(links.lists[vertex].degree if kind == ISOLATE else int(kind != REWEIGH)):
        if kind == ISOLATE:
            link = links.neighbours[links.lists[vertex].start].link
        a, b = links.records[link].ends[0], links.records[link].ends[1]
        if kind != LINK:
            _note_change(model, a)
            _note_change(model, b)
            for side in range(2 * memories.typed):
                if kind != ISOLATE or links.records[link].ends[side] != vertex:
                    move_last(links, link, side, LATEST)
            detach(links, link)
        if model.kind == _BLEND:
            count_link(blend.tallies, links, blend.labels, a, b, 1 if kind == LINK else -1)
    return True


@helper
def _note_change(model: VertexModel, vertex: int) -> None:
    if len(model.changed):
        model.changed[vertex] = True


@helper
def _abstain(board: Scoreboard) -> None:
    """Until a vertex has the assumed class, the labels are all bad news, and would make every case bad."""
    board.basis, board.picks[0] = NONE, UNLABELLED
    for number in range(board.classes):
        board.probabilities[number] = 0.0


@helper
def _consult(model: VertexModel, vertex: int, position: int) -> None:
    board, blend, labels = model.board, model.blend, model.blend.labels
    shares, votes, marginals = board.probabilities, blend.votes, blend.marginals
    if model.kind == _VOTE:
        reached = informed = _neighbour_shares(blend, vertex, votes)
    else:
        reached = _committee_shares(model.page, position, steps.MARGINALS, marginals)
        voted = _committee_shares(model.page, position, steps.VOTES, votes)
        informed = voted if model.kind == _SHAZOO else reached
    if model.kind == _BLEND and labels.labelled:
        reached = consult(blend, vertex, reached, not model.page.asked, shares, board.picks[1:])
    else:
        for number in range(labels.classes):
            shares[number] = labels.counts[number] / max(labels.labelled, 1)
        for baseline in range(1, len(board.picks)):
            board.picks[baseline] = pick(labels, shares, shares)
        for number in range(labels.classes if informed else 0):
            shares[number] = votes[number] if model.kind in (_SHAZOO, _VOTE) else marginals[number]
    board.picks[0] = pick(labels, shares, votes)
    board.basis = EVIDENCE if reached else PRIOR if labels.labelled else NONE


@helper
def _neighbour_shares(blend: Blend, vertex: int, shares: Array) -> bool:
    """Each class's share of the weight of the links to labelled neighbours. O(degree)."""
    links = blend.links
    for number in range(len(shares)):
        shares[number] = 0
    for i in entries(links, vertex):
        label = blend.labels.of[links.neighbours[i].vertex]
        if label != UNLABELLED:
            shares[label] += (
                links.records[links.neighbours[i].link].weight if blend.weighted else blend.only_weight
            )
    return _normalise(shares)


@helper
def _committee_shares(page: Page, position: int, kind: int, shares: Array) -> bool:
    """The mean of the trees' votes or marginals, over the trees that have any."""
    for number in range(len(shares)):
        total = 0.0
        for tree in range(page.asked):
            total += page.opinions[tree, position, kind, number]
        shares[number] = total
    return _normalise(shares)


@helper
def _normalise(shares: Array) -> bool:
    """Scale the shares to sum to 1, unless they are all zero."""
    total = 0.0
    for number in range(len(shares)):
        total += shares[number]
    for number in range(len(shares) if total > 0 else 0):
        shares[number] /= total
    return total > 0
