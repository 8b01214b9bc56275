"""What follows the blend's answer in a step: the retrained model's say, and then the lessons."""

from sapflow.compiled import helper, integer, nested
from sapflow.events.answers import EVIDENCE
from sapflow.feedback.feature_log import give_back, place_of
from sapflow.feedback.learning import (
    FOR_ANSWER,
    Learner,
    correct,
    keep_example,
    keep_inputs,
    learn_file,
    learn_ripe,
    teach,
)
from sapflow.feedback.maturity import last_ripe
from sapflow.feedback.scoreboard import Scoreboard
from sapflow.graph.labels import UNLABELLED, pick
from sapflow.models.blend import SORTED
from sapflow.models.ensemble import BUILT_IN, EXTERNAL, ask_trees, mix, write_row, write_shares
from sapflow.tape import steps
from sapflow.tape.steps import Page

WANTED, GIVEN = 1, 2


class Reviser(Learner):
    page: Page = nested(Page)
    board: Scoreboard = nested(Scoreboard)
    opinion: int = integer()  # a user's model's, of the step at which `run_steps` stopped: WANTED or GIVEN


@helper
def lacks_room(model: Reviser, actions: int, slot: int) -> bool:
    """If so, call `VertexTask.make_room`."""
    examples, served, files = model.boosted.examples, model.served, model.files
    if actions & steps.LEARN:
        is_full = 0 < len(examples.rows) == examples.count or 0 < len(files.records) == files.count
        return is_full or model.replay.count >= model.replay.checkpoint_at
    is_kept = (actions & steps.ANSWER) > 0 and slot >= 0
    return is_kept and served.last + 2 >= len(served.records) < served.limit


@helper
def revise(model: Reviser, position: int) -> bool:
    """Mix in the retrained model, keep an answer's inputs, and learn. False asks for a user's model."""
    step, board, boosted = model.page.steps[position], model.board, model.boosted
    is_served = step.actions & steps.LEARN and step.slot >= 0
    if model.opinion != GIVEN:
        model.place = place_of(model.served, board.kept_marks[step.slot]) if is_served else -1
        if is_served:
            model.has_row = model.served.records[model.place].filled * boosted.awake * (model.place >= 0)
            for i in range(len(boosted.row) if model.has_row else 0):
                boosted.row[i] = model.served.rows[model.place, i]
        elif step.actions & steps.CONSULT:
            is_known = model.blend.links.lists[step.vertex].degree + model.blend.features.lengths[step.vertex]
            model.has_row = boosted.awake * (FOR_ANSWER if board.basis == EVIDENCE else min(is_known, 1))
            if model.has_row:
                write_row(boosted, step.vertex, board.probabilities, step.weight)
        if model.has_row == FOR_ANSWER and boosted.source == EXTERNAL:
            model.opinion = WANTED
            return False
    model.opinion = size = 0
    if model.has_row == FOR_ANSWER and boosted.source and model.blend.labels.labelled:
        if boosted.source == BUILT_IN and not (is_served and boosted.opined == board.kept_marks[step.slot]):
            ask_trees(boosted)
        size = mix(boosted)
        if step.actions & steps.CONSULT and not is_served:
            write_shares(boosted, board.probabilities)
            board.picks[0] = pick(model.blend.labels, board.probabilities, model.blend.votes)
    boosted.opined = 0
    if step.actions & steps.ANSWER and step.slot >= 0:
        board.kept_marks[step.slot] = keep_inputs(model, step.vertex, size)
        boosted.opined = board.kept_marks[step.slot] if size else 0
    if step.actions & steps.MEND:
        correct(model, step.vertex, UNLABELLED, False)
    mark = board.kept_marks[step.slot] if is_served else 0
    if step.actions & steps.LEARN and teach(model, step.vertex, step.label, size, mark) and model.has_row:
        keep_example(model, step.vertex, step.label, mark)
    if model.files.is_whole:
        learn_file(model, step.weight)
    if step.actions & steps.LEARN and model.blend.run_surprise < SORTED:  # else other classes are yet to come
        learn_ripe(model)
    may_be_overturned = len(board.kept_trials) > 0  # as an assumed label may
    before = model.served.last - 1  # marks must move on while lessons wait, or those would never ripen
    if model.place >= 0 and not may_be_overturned and last_ripe(model.ripening, before) == before:
        give_back(model.served, model.place)
    return True
