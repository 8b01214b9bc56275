"""What a label teaches, with the inputs that were logged when its answer was served.

A label goes one way, and `learn_label` is all of it:

    the order of the labels    is it one of a sorted run, or of a class that is told sooner?
    its update                 is learned now; or waits in the log until it is mature, or in its sorted file
    its example                is kept for the trees
    updates that have waited   are learned, if their time has come

The files that it calls know nothing of each other's state, and call nothing here.
"""

import math
from typing import Any

import numpy as np

from sapflow.compiled import Array, helper, kernel, on_demand
from sapflow.features.inputs import learn_inputs
from sapflow.feedback.backlog import UPDATE, add_job
from sapflow.feedback.feature_log import (
    NOT_LOGGED,
    copy_vectors,
    give_back,
    mend_waiting,
    new_place,
)
from sapflow.feedback.label_runs import SORTED, follow_run
from sapflow.feedback.learner import Learner
from sapflow.feedback.maturity import is_uneven, last_mature, note_delay, note_waiting
from sapflow.feedback.replay_buffer import Origin, add_update, mend_update
from sapflow.feedback.sorted_files import end_round, follow_files, read_again, takes_next
from sapflow.feedback.vertex_examples import add_example, mend_example, revive_example
from sapflow.models.blend import ALONE, learn_weights, teach_experts
from sapflow.models.ensemble import BUILT_IN, EXTERNAL, FOR_ANSWER, NO_ROW, learn_mix, mix
from sapflow.models.forest_use import ask_both, weigh_forests

_SUSPECT = SORTED / 2  # to hold an update back costs little, so it takes less surprise


@helper
def log_answer(learner: Learner, vertex: int) -> int:
    """Keep the inputs of the vertex last consulted. Returns their sequence number."""
    log, blend, ensemble, labels = learner.log, learner.blend, learner.ensemble, learner.blend.labels
    place = new_place(log)
    record = log.records[place]
    record.asked, record.situation, record.name_hash = (
        learner.runs.count,
        blend.situation,
        blend.links.name_hashes[vertex],
    )
    record.row_use, record.version, record.one_sided = ensemble.row_use, ensemble.version, 0
    for label in range(labels.classes):
        record.one_sided |= 0 < labels.counts[label] == labels.labelled
    record.classes = labels.classes if labels.labelled and labels.classes == log.vectors.shape[1] else 0
    record.size = ensemble.size if record.classes else 0
    copy_vectors(blend.vectors, log.vectors[place], record.classes)
    copy_vectors(ensemble.vectors, log.mixes[place], record.size)
    if ensemble.row_use != NO_ROW:
        for i in range(len(ensemble.inputs.row)):
            log.rows[place, i] = ensemble.inputs.row[i]
    return log.last


@helper
def recall_row(learner: Learner, place: int) -> None:
    """Give the ensemble the row that is logged at this place."""
    ensemble, log = learner.ensemble, learner.log
    ensemble.row_use = log.records[place].row_use if ensemble.awake and place != NOT_LOGGED else NO_ROW
    if ensemble.row_use != NO_ROW:
        for i in range(len(ensemble.inputs.row)):
            ensemble.inputs.row[i] = log.rows[place, i]


@helper
def mix_again(learner: Learner, place: int) -> None:
    """Of the row just recalled. The trees that served its answer need not be asked twice."""
    ensemble, record = learner.ensemble, learner.log.records[place]
    is_same = ensemble.source == BUILT_IN and record.version == ensemble.version
    if is_same and ensemble.row_use == FOR_ANSWER and record.size and learner.blend.labels.labelled:
        ensemble.size = record.size
        copy_vectors(learner.log.mixes[place], ensemble.vectors, record.size)
    else:
        mix(ensemble)


@on_demand
def learn_label(learner: Learner, vertex: int, truth: int, sequence: int, place: int, now: float) -> None:
    """Its answer had this sequence number, or 0 if none was served, and has this place in the log.

    The ensemble must have that answer's row, and its mix. The label is not set yet.
    """
    blend, runs, log, maturity = learner.blend, learner.runs, learner.log, learner.maturity
    asked = runs.count if place == NOT_LOGGED else log.records[place].asked
    is_late, origin = asked < runs.count, (np.int64(vertex), blend.links.name_hashes[vertex], runs.count)

    starts_run = follow_run(runs, blend.labels, truth)
    ends_file = follow_files(learner.files, runs, blend, starts_run, not sequence)
    is_held = learner.files.holds and not sequence
    is_fair = runs.surprise < SORTED and not is_held
    if sequence:
        age = min(log.last - sequence, 2 * log.limit)  # one straggler must not stall all learning
        of_class = learner.ensemble.inputs.class_places[truth]
        was_uneven = is_uneven(maturity, log.last)
        note_delay(maturity, of_class, age, log.last, is_late and runs.surprise >= _SUSPECT)
        if is_uneven(maturity, log.last) and not was_uneven:
            _blind_one_sided(learner)

    mixed = learner.ensemble.vectors[: learner.ensemble.size]
    if is_held:
        if takes_next(learner.files):
            add_update(learner.files, origin, truth, blend.situation, blend.vectors, mixed)
    elif place != NOT_LOGGED and log.records[place].classes == blend.labels.classes:
        _learn_or_wait(learner, place, vertex, truth, is_fair)
    elif is_fair and (not is_late or log.vectors.shape[1] < blend.labels.classes):
        # Inputs from before the last class came do not fit, and today's would know too much.
        _update_weights(learner, origin, truth, blend.situation, blend.vectors, mixed)
    if is_fair and not learner.is_pinned:
        teach_experts(blend, truth)

    # A label that follows a delete takes the old one's place, since today's inputs would know too much.
    is_revived = not sequence and revive_example(learner.examples, vertex, origin[1], truth)
    if (
        not is_revived
        and learner.ensemble.row_use != NO_ROW
        and (is_fair or is_held or is_late or 0 < sequence < log.last)
    ):
        # While only the quickest class had labels, to have one meant that class.
        was_one_sided = place != NOT_LOGGED and log.records[place].one_sided and is_uneven(maturity, log.last)
        record = _keep_example(learner, vertex, truth, is_held or was_one_sided)
        record.asked, record.told, record.sequence = asked, runs.count, sequence
        record.delay = now - record.time if record.time else 0.0

    if ends_file:
        _learn_file(learner, now)
    if runs.surprise < SORTED:  # or else other classes are yet to come
        _learn_mature(learner)


@helper
def release(learner: Learner, place: int) -> None:
    """No other label will need this answer. But numbers must move on while updates wait to be mature."""
    before = learner.log.last - 1
    if place != NOT_LOGGED and last_mature(learner.maturity, before) == before:
        give_back(learner.log, place)


@helper
def _learn_or_wait(learner: Learner, place: int, vertex: int, truth: int, is_fair: bool) -> None:
    """A late label's inputs are from before its run, so a sorted run only has to be put back in order."""
    log, ensemble, record = learner.log, learner.ensemble, learner.log.records[place]
    record.vertex, record.name_hash, record.truth = vertex, learner.blend.links.name_hashes[vertex], truth
    if ensemble.source != EXTERNAL or not is_uneven(learner.maturity, log.last):
        record.size = ensemble.size
        copy_vectors(ensemble.vectors, log.mixes[place], record.size)
    mature = last_mature(learner.maturity, log.last)
    record.waits = mature < log.last and (record.sequence > mature or not is_fair)
    if record.waits:
        note_waiting(learner.maturity, record.sequence)
        log.latest[vertex] = record.sequence
    elif is_fair:
        _learn_logged(learner, place)


@helper
def _keep_example(learner: Learner, vertex: int, truth: int, leaks: bool) -> Any:
    """If it `leaks`, the columns that read labels would give its own away, and are left out."""
    inputs = learner.ensemble.inputs
    if leaks:
        for column in inputs.of_labels:
            inputs.row[column] = np.nan
    record = add_example(learner.examples, inputs, inputs.row, vertex, truth)
    record.row = learner.drift.vertices_seen[vertex] if inputs.of_rows else 0
    learn_inputs(inputs, vertex, truth)
    return record


@helper
def _blind_one_sided(learner: Learner) -> None:
    """The quickest class's first examples were kept before it was known to be the quickest.

    If they alone had the columns that read labels, the trees would take those columns for that class.
    """
    examples, log = learner.examples, learner.log
    for place in range(examples.count):
        sequence = examples.records[place].sequence
        logged = log.records[sequence % len(log.records)]
        if sequence and logged.sequence == sequence and logged.one_sided:
            for column in learner.ensemble.inputs.of_labels:
                examples.rows[place, column] = np.nan


@on_demand
def _learn_file(learner: Learner, now: float) -> None:
    """Steps of the golden ratio's share of the file spread each of its classes evenly."""
    files, step = learner.files, round(0.618 * learner.files.count)
    while math.gcd(step, files.count) > 1:
        step += 1
    first, last = files.records[0], files.records[max(0, files.count - 1)]
    # Inputs that came or went in mid-file would tell the classes apart.
    alone, keeps_mixes = max(first.situation, last.situation) >= ALONE, first.size == last.size
    for turn in range(files.count):
        place = turn * step % files.count
        one = files.records[place]
        if one.truth >= 0:
            one.size *= keeps_mixes
            read_again(files, learner.blend, learner.ensemble, place, alone, now)
            origin, mixed = (np.int64(one.vertex), one.name_hash, one.asked), files.mixes[place][: one.size]
            _update_weights(learner, origin, one.truth, one.situation, files.vectors[place], mixed)
    end_round(files, learner.runs, learner.blend)


@helper
def _learn_mature(learner: Learner) -> None:
    """Where delays are uneven, every class must meet the same model, or the mixer would favour one.

    So the built-in trees are asked anew, and a user's model keeps the opinion that it served. Trees that
    go by a date have been trained on such a row by now, so they keep the opinion that its label met.
    """
    maturity, log, ensemble = learner.maturity, learner.log, learner.ensemble
    stop = min(maturity.newest, last_mature(maturity, log.last)) + 1
    asks = is_uneven(maturity, log.last) and ensemble.source == BUILT_IN and ensemble.awake
    asks = asks and not maturity.goes_by_date
    for sequence in range(max(maturity.first, log.last - log.limit), stop):
        place, maturity.first = sequence % len(log.records), sequence + 1
        record = log.records[place]
        if record.sequence != sequence or not record.waits:
            continue
        record.waits = 0
        if record.classes != learner.blend.labels.classes:
            continue
        if asks and record.row_use == FOR_ANSWER:
            recall_row(learner, place)
            mix_again(learner, place)
            record.size = ensemble.size
            copy_vectors(ensemble.vectors, log.mixes[place], record.size)
        _learn_logged(learner, place)


@helper
def _learn_logged(learner: Learner, place: int) -> None:
    log, record = learner.log, learner.log.records[place]
    origin, mixed = (np.int64(record.vertex), record.name_hash, record.asked), log.mixes[place][: record.size]
    _update_weights(learner, origin, record.truth, record.situation, log.vectors[place], mixed)


@helper
def _update_weights(
    learner: Learner, origin: Origin, truth: int, situation: int, for_blend: Array, for_mix: Array
) -> None:
    if learner.is_pinned:
        return
    add_update(learner.replay, origin, truth, situation, for_blend, for_mix)
    weighs = ask_both(learner.forest_use, learner.blend, situation, for_blend, truth)
    learn_weights(learner.blend, situation, for_blend, truth)
    both = learner.forest_use.scratch
    if learner.ensemble.source == EXTERNAL:
        job = add_job(learner.backlog, UPDATE, learner.blend.labels, for_mix, both[0], both[1])
        job.truth, job.weighs = truth, weighs
    else:
        update_mixer(learner, for_mix, truth, weighs, both)


@helper
def update_mixer(learner: Learner, for_mix: Array, truth: int, weighs: bool, both: Array) -> None:
    if weighs:
        weigh_forests(learner.forest_use, learner.ensemble, both, for_mix, truth)
    learn_mix(learner.ensemble, for_mix, truth)


@helper
def most_updates(learner: Learner) -> int:
    """That one label can bring."""
    return (
        1
        + learner.files.count
        + max(0, min(learner.maturity.newest + 1 - learner.maturity.first, learner.log.limit))
    )


@on_demand
def correct(learner: Learner, vertex: int, label: int, was_given: bool) -> None:
    """Give another class, or none, to all that is kept of the vertex's last label, given or assumed."""
    name_hash = learner.blend.links.name_hashes[vertex]
    learner.runs.count += was_given
    mend_example(learner.examples, vertex, name_hash, label, was_given * learner.runs.count)
    mend_waiting(learner.log, vertex, name_hash, label)
    mend_update(learner.files, vertex, name_hash, label)
    mend_update(learner.replay, vertex, name_hash, label)


@kernel
def relearn(learner: Learner, start: int, stop: int) -> None:
    """Take these updates of the replay buffer again, as they stand now."""
    replay = learner.replay
    for number in range(start, stop):
        place = number % len(replay.records)
        one = replay.records[place]
        if one.truth >= 0:
            learn_weights(learner.blend, one.situation, replay.vectors[place], one.truth)
            learn_mix(learner.ensemble, replay.mixes[place][: one.size], one.truth)
