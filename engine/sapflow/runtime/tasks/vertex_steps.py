"""Runs the steps about vertices and links: it predicts, scores and learns, and moves the graph along."""

from sapflow.compiled import Array, helper, kernel, on_demand
from sapflow.events.answers import EVIDENCE, NONE, PRIOR
from sapflow.events.options import MODELS
from sapflow.features import row_index
from sapflow.features.inputs import note_relabelled
from sapflow.features.role_index import ENTER, LEAVE, REVALUE, admits, change_link, change_row
from sapflow.features.roles import IN_ORDER
from sapflow.feedback import backlog
from sapflow.feedback.drift import streams
from sapflow.feedback.evidence import keep_evidence
from sapflow.feedback.feature_log import NOT_LOGGED, place_of
from sapflow.feedback.learner import Learner
from sapflow.feedback.learning import (
    correct,
    learn_label,
    log_answer,
    mix_again,
    most_updates,
    recall_row,
    release,
)
from sapflow.graph.labels import UNLABELLED, pick, set_label
from sapflow.graph.links import attach, detach, entries, expect_end, move_last, note_weight, weight_of
from sapflow.models.blend import Blend, consult, count_features, relabel
from sapflow.models.ensemble import EXTERNAL, FOR_ANSWER, NO_MODEL, mix, read_inputs
from sapflow.models.propagation import clear_if_cut_off, note_label, note_link, settle, write_shares
from sapflow.models.vertex_experts.tallies import count_link, has_room
from sapflow.runtime.tasks.vertex_answers import finish
from sapflow.runtime.tasks.vertex_model import VertexModel
from sapflow.tape import steps
from sapflow.tape.steps import AGAIN, AHEAD, BLANK, ISOLATE, LINK, NO_SLOT, REWEIGH, Page

_JOBS_A_STEP = 3
_BLEND, _SHAZOO, _PUSH, _VOTE = map(MODELS.index, ("blend", "shazoo", "push", "vote"))


@kernel
def run_steps(model: VertexModel, start: int, stop: int) -> int:
    """Stop at a step that is another's, or that needs more room."""
    rows = model.learner.ensemble.inputs.by_row
    for position in range(start, stop):
        step = model.page.steps[position]
        if not row_index.has_room(rows) or is_backlogged(model.learner):
            return position
        if step.kind == steps.VERTEX:
            if not _run_vertex(model, position):
                return position
        elif step.kind == steps.ROW and step.actions == steps.END:
            row_index.end_row(rows, step.vertex)
        elif step.kind == steps.ROW:
            row_index.begin_row(rows, step.vertex, step.weight)
            if step.actions == steps.DATE:
                rows.rows[step.vertex].time = step.stamped / 1000
        elif step.kind == steps.DESCRIBE:
            row_index.withdraw(rows, step.vertex)
            if model.kind == _BLEND and not step.other:
                _note_features(model, step.vertex, -1)
            model.blend.features.starts[step.vertex] = step.stamped
            model.blend.features.lengths[step.vertex] = step.other
            _note_change(model, step.vertex)
            if model.kind == _BLEND:
                _note_features(model, step.vertex, 1)
        elif step.kind == steps.KEEP:
            if model.kind == _BLEND:
                streams.note_row(model.learner.drift, step.vertex, step.weight)
            finish(model, backlog.KEEP, position)
        elif step.kind > ISOLATE or not _change_links(model, position):
            return position
        if step.kind == LINK and position + 2 * AHEAD < stop:
            for turn in range(1, 3):
                later = model.page.steps[position + turn * AHEAD]
                if later.kind == LINK:
                    expect_end(model.blend.links, later.vertex, turn == 1)
                    expect_end(model.blend.links, later.other, turn == 1)
    return stop


@on_demand
def _note_features(model: VertexModel, vertex: int, step: int) -> None:
    """With a step of -1 before a vertex's features change, and of 1 after."""
    inputs = model.learner.ensemble.inputs
    if model.blend.features.lengths[vertex]:
        count_features(model.blend, vertex, step)
    if step < 0:
        row_index.withdraw(inputs.by_row, vertex)
    else:
        change_row(inputs.by_role, vertex, REVALUE)


@kernel
def note_features(model: VertexModel, vertex: int, step: int) -> None:
    _note_features(model, vertex, step)


@helper
def _run_vertex(model: VertexModel, position: int) -> bool:
    """Take the step's actions in their order. After False it is called again."""
    step, blend = model.page.steps[position], model.blend
    if step.slot <= AGAIN:
        is_replaced = not model.keeps_first or model.changed[step.vertex]
        step.slot = AGAIN - step.slot if is_replaced else NO_SLOT
    if _lacks_room(model.learner, step.actions, step.slot):
        return False
    if step.actions & steps.CONSULT:
        model.page.idle_changes = 0
        _consult(model, step.vertex, position)
    if model.kind == _BLEND and step.actions & steps.LEARN and step.slot >= 0:
        _learn_late(model, position)
    elif model.kind == _BLEND and step.actions & (steps.CONSULT | steps.LEARN):
        _revise(model, position)
    if step.row and model.board.basis == EVIDENCE:
        _keep_evidence(model, position)
    if step.actions & steps.LEARN and model.learner.ensemble.inputs.of_rows:
        streams.note_label(model.learner.drift, step.vertex, step.label, step.weight)
    if step.actions & steps.ANSWER and step.slot >= 0 and len(model.changed):
        model.changed[step.vertex] = False
    finish(model, backlog.CONCLUDE, position)
    if step.actions & steps.LABEL and model.kind == _BLEND:
        if step.actions == steps.LABEL:  # a correction or a deletion
            correct(model.learner, step.vertex, step.label, True)
        old = blend.labels.of[step.vertex]
        relabel(blend, step.vertex, step.label, not step.actions & steps.QUIET)
        note_relabelled(model.learner.ensemble.inputs, step.vertex, old)
    elif step.actions & steps.LABEL:
        set_label(blend.labels, step.vertex, step.label)
        note_label(blend.propagation, step.vertex, not step.actions & steps.QUIET)
    return True


@helper
def _keep_evidence(model: VertexModel, position: int) -> None:
    step, board = model.page.steps[position], model.board
    keep_evidence(
        model.evidence,
        model.learner.attribution,
        step.row,
        step.vertex,
        board.picks[0],
        board.probabilities,
        step.weight,
    )


@helper
def _lacks_room(learner: Learner, actions: int, slot: int) -> bool:
    examples, log, files = learner.examples, learner.log, learner.files
    if actions & steps.LEARN:
        is_full = 0 < len(examples.rows) == examples.count or 0 < len(files.records) == files.count
        return is_full or learner.replay.count >= learner.replay.checkpoint_at
    return (actions & steps.ANSWER) > 0 and slot >= 0 and log.last + 2 >= len(log.records) < log.limit


@helper
def is_backlogged(learner: Learner) -> bool:
    if learner.ensemble.source != EXTERNAL:
        return False
    return not backlog.has_room(learner.backlog, learner.blend.labels, _JOBS_A_STEP + most_updates(learner))


@kernel
def jobs_lacking(learner: Learner) -> int:
    """The room that the backlog must have for the next step, or 0 if it has that."""
    return is_backlogged(learner) * (_JOBS_A_STEP + most_updates(learner))


@helper
def _revise(model: VertexModel, position: int) -> None:
    """Mix the retrained model into the blend's answer. Then log it, or learn from a label that had none."""
    step, board, learner = model.page.steps[position], model.board, model.learner
    if step.actions & steps.CONSULT:
        read_inputs(learner.ensemble, step.vertex, board.basis == EVIDENCE, board.probabilities, step.weight)
    _ask_hook(learner, learner.log.last + 1, step.actions)
    mix(learner.ensemble)
    if step.actions & steps.CONSULT:
        finish(model, backlog.MIX, position)
    if step.actions & steps.ANSWER and step.slot >= 0:
        board.kept_sequences[step.slot] = log_answer(learner, step.vertex)
    if step.actions & steps.LEARN:
        learn_label(learner, step.vertex, step.label, 0, NOT_LOGGED, step.weight)


@helper
def _learn_late(model: VertexModel, position: int) -> None:
    """From a label whose answer was served."""
    step, learner = model.page.steps[position], model.learner
    sequence = model.board.kept_sequences[step.slot]
    place = place_of(learner.log, sequence)
    recall_row(learner, place)
    _ask_hook(learner, sequence, step.actions)
    mix_again(learner, place)
    if step.actions & steps.MEND:
        correct(learner, step.vertex, UNLABELLED, False)
    learn_label(learner, step.vertex, step.label, sequence, place, step.weight)
    if not len(model.board.kept_trials):  # or else the label may be assumed, and overturned
        release(learner, place)


@helper
def _ask_hook(learner: Learner, sequence: int, actions: int) -> None:
    """Put the ensemble's row by for a user's model, if that is to have a say."""
    ensemble = learner.ensemble
    if ensemble.source == EXTERNAL and ensemble.row_use == FOR_ANSWER:
        is_label = actions & steps.LEARN > 0
        ensemble.ticket = backlog.take_ticket(learner.backlog, ensemble.inputs.row, sequence, is_label)


@helper
def _change_links(model: VertexModel, position: int) -> bool:
    """False, with nothing done, asks for more room."""
    links, blend = model.blend.links, model.blend
    step, inputs = model.page.steps[position], model.learner.ensemble.inputs
    kind, link, roles = step.kind, step.slot, inputs.roles
    has_roles = roles.in_use and (kind == LINK or (kind <= REWEIGH and step.row & ~roles.masks[link]))
    if has_roles and (link >= len(roles.dates) or not admits(inputs.by_role, link, step.row)):
        return False
    if has_roles:
        _withdraw_ends(model, link)
    if kind == LINK and not (has_room(blend.tallies) and attach(links, link)):
        return False
    if has_roles:
        if kind == LINK:
            roles.serial += 1
            roles.dates[link], roles.serials[link], roles.masks[link] = step.stamped / 1000, roles.serial, 0
        change_link(inputs.by_role, link, LEAVE)  # a repeated link may bring another role
        roles.masks[link] |= step.row
        change_link(inputs.by_role, link, ENTER)
    if kind in (LINK, REWEIGH):
        _note_change(model, step.vertex)
        _note_change(model, step.other)
        note_weight(links, link)
        change = links.records[link].weight - (step.weight if kind == REWEIGH else 0.0)
        note_link(blend.propagation, step.vertex, step.other, change)
        if kind == LINK and model.kind == _BLEND:
            count_link(
                blend.tallies,
                links,
                blend.labels,
                links.records[link].ends[0],
                links.records[link].ends[1],
                1,
            )
    elif kind == ISOLATE:
        while links.lists[step.vertex].degree:
            _remove_link(model, links.neighbours[links.lists[step.vertex].start].link, step.vertex)
    elif kind != BLANK:
        _remove_link(model, link, -1)
    if kind != BLANK and blend.propagation.in_use and blend.propagation.has_begun:
        settle(blend.propagation)
    return True


@on_demand
def _remove_link(model: VertexModel, link: int, leaving: int) -> None:
    """With roles, each end's latest links stay in order, unless that end is `leaving`."""
    links, inputs = model.blend.links, model.learner.ensemble.inputs
    a, b = links.records[link].ends[0], links.records[link].ends[1]
    if inputs.roles.in_use:
        _withdraw_ends(model, link)
        change_link(inputs.by_role, link, LEAVE)
        inputs.roles.serials[link] = 0
    for side, end in enumerate((a, b)):
        _note_change(model, end)
        if inputs.roles.in_use and end != leaving:
            move_last(links, link, side, IN_ORDER)
    weight = links.records[link].weight
    detach(links, link)
    note_link(model.blend.propagation, a, b, -weight)
    for end in (a, b):
        if end != leaving or not links.lists[end].degree:
            clear_if_cut_off(model.blend.propagation, end)
    if model.kind == _BLEND:
        count_link(model.blend.tallies, links, model.blend.labels, a, b, -1)


@helper
def _withdraw_ends(model: VertexModel, link: int) -> None:
    for end in model.blend.links.records[link].ends:
        row_index.withdraw(model.learner.ensemble.inputs.by_row, end)


@helper
def _note_change(model: VertexModel, vertex: int) -> None:
    if len(model.changed):
        model.changed[vertex] = True


@helper
def _consult(model: VertexModel, vertex: int, position: int) -> None:
    board, blend, labels = model.board, model.blend, model.blend.labels
    probabilities, votes, marginals = board.probabilities, blend.votes, blend.marginals
    if model.kind == _VOTE:
        reached = informed = _neighbour_shares(blend, vertex, votes)
    elif model.kind == _PUSH:
        reached = informed = write_shares(blend.propagation, vertex, votes)
    else:
        reached = _committee_shares(model.page, position, steps.MARGINALS, marginals)
        voted = _committee_shares(model.page, position, steps.VOTES, votes)
        informed = voted if model.kind == _SHAZOO else reached
    if model.kind == _BLEND and labels.labelled:
        reached = consult(blend, vertex, reached, not model.page.asked, probabilities, board.picks[1:])
        # Trees also know what a row's hour and its entities' pace mean, and that those have no label.
        ensemble = model.learner.ensemble
        if ensemble.inputs.has_entity_labels or (ensemble.awake and ensemble.source != NO_MODEL):
            reached |= (
                row_index.is_row(ensemble.inputs.by_row, vertex) and blend.links.lists[vertex].degree > 0
            )
    else:
        for number in range(labels.classes):
            probabilities[number] = labels.counts[number] / max(labels.labelled, 1)
        for baseline in range(1, len(board.picks)):
            board.picks[baseline] = pick(labels, probabilities, probabilities)
        if informed:
            for number in range(labels.classes):
                probabilities[number] = (
                    votes[number] if model.kind in (_SHAZOO, _PUSH, _VOTE) else marginals[number]
                )
    board.picks[0] = pick(labels, probabilities, votes)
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
            shares[label] += weight_of(links, i)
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
    if total > 0:
        for number in range(len(shares)):
            shares[number] /= total
    return total > 0
