"""The second stage of a vertex's step: the mixed answer and its score, at once or from the backlog."""

from sapflow.compiled import Array, helper, kernel
from sapflow.events.answers import NONE
from sapflow.feedback.backlog import CONCLUDE, KEEP, MIX, UPDATE, add_job, redeem
from sapflow.feedback.drift.streams import note_score
from sapflow.feedback.learning import update_mixer
from sapflow.feedback.model_scores import count_row
from sapflow.feedback.scoreboard import conclude, keep_first_answer
from sapflow.graph.labels import ASSUMED, UNLABELLED, Labels, pick
from sapflow.models.ensemble import EXTERNAL, write_probabilities
from sapflow.runtime.tasks.vertex_model import VertexModel


@helper
def finish(model: VertexModel, kind: int, position: int) -> None:
    """Do a job of this kind for the step, or put it by."""
    board, blend, ensemble, backlog = model.board, model.blend, model.learner.ensemble, model.learner.backlog
    mix = ensemble.vectors[: ensemble.size * (kind == MIX)]
    if ensemble.source != EXTERNAL:
        _do(model, kind, position, blend.labels, mix, blend.votes)
        return
    for i in range(len(board.picks)):
        backlog.picks[backlog.count, i] = board.picks[i]
    job = add_job(backlog, kind, blend.labels, mix, board.probabilities, blend.votes)
    job.position, job.basis = position, board.basis


@helper
def _do(model: VertexModel, kind: int, position: int, labels: Labels, mix: Array, votes: Array) -> None:
    step, board = model.page.steps[position], model.board
    if kind == MIX and len(mix):
        write_probabilities(model.learner.ensemble, mix, labels.counts, board.probabilities)
        board.picks[0] = pick(labels, board.probabilities, votes)
    elif kind == KEEP:
        keep_first_answer(board, step.vertex, labels.counts)
        count_row(board.by_model)
        if model.learner.ensemble.inputs.of_rows:
            note_score(model.learner.drift, board.probabilities, board.picks[0])
    elif kind == CONCLUDE:
        # Until a vertex has the assumed class, the labels are all bad news, and would make every case bad.
        if model.assumes and not labels.counts[ASSUMED]:
            board.basis, board.picks[0] = NONE, UNLABELLED
            for number in range(board.classes):
                board.probabilities[number] = 0.0
        conclude(board, step.actions, step.slot, step.label, step.other)


@kernel
def clear_backlog(model: VertexModel) -> None:
    """It must have the opinions."""
    learner, board, backlog, log = model.learner, model.board, model.learner.backlog, model.learner.log
    for ticket in backlog.tickets[: backlog.taken]:
        place = ticket.sequence % len(log.records)
        redeem(backlog, log.mixes[place : place + 1])
    redeem(backlog, learner.replay.mixes[: learner.replay.count * (backlog.taken > 0)])
    redeem(backlog, learner.files.mixes[: learner.files.count * (backlog.taken > 0)])
    for place in range(backlog.count):
        job, figures, labels = backlog.jobs[place], backlog.figures[place], backlog.labels
        redeem(backlog, backlog.mixes[place : place + 1])
        mix = backlog.mixes[place][: job.size]
        for label in range(labels.classes):
            labels.counts[label] = backlog.counts[place, label]
        if job.kind == MIX:
            board.basis = job.basis
            for label in range(labels.classes):
                board.probabilities[label] = figures[0, label]
            for i in range(len(board.picks)):
                board.picks[i] = backlog.picks[place, i]
        if job.kind == UPDATE:
            update_mixer(learner, mix, job.truth, job.weighs, figures)
        else:
            _do(model, job.kind, job.position, labels, mix, figures[1])
    backlog.taken = backlog.count = 0
