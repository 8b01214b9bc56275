"""What a label teaches, with the inputs that were kept when its answer was served."""

import math

import numpy as np

from sapflow.compiled import Array, Struct, helper, integer, kernel, nested
from sapflow.features.neighbourhood import learn_hints
from sapflow.feedback.feature_log import Served, copy_vectors, mend_waiting, new_place
from sapflow.feedback.maturity import Ripening, is_uneven, last_ripe, note_delay, note_waiting
from sapflow.feedback.replay_buffer import ReplayBuffer, Source, add_update, mend_update
from sapflow.feedback.sorted_files import SortedFiles, end_round, follow_files, read_again, takes_next
from sapflow.feedback.vertex_examples import mend
from sapflow.models.blend import ALONE, SORTED, Blend, follow_run, learn_weights, teach_experts
from sapflow.models.ensemble import BUILT_IN, EXTERNAL, Boosted, add_example, ask_trees, learn_mix, mix
from sapflow.models.forest_use import ForestUse, weigh_forests

FOR_EXAMPLE, FOR_ANSWER = 1, 2
_SUSPECT = SORTED / 2  # to hold a lesson back costs little, so it takes less surprise


class Learner(Struct):
    blend: Blend = nested(Blend)
    boosted: Boosted = nested(Boosted)
    served: Served = nested(Served)
    ripening: Ripening = nested(Ripening)
    replay: ReplayBuffer = nested(ReplayBuffer)
    files: SortedFiles = nested(SortedFiles)
    forest_use: ForestUse = nested(ForestUse)
    place: int = integer()  # in `served`, of the answer that the step's label is for; or -1
    # Whether `boosted` has the step's row: FOR_ANSWER, or only FOR_EXAMPLE if there was no evidence.
    has_row: int = integer()


@helper
def keep_inputs(model: Learner, vertex: int, size: int) -> int:
    """Returns their mark."""
    served, blend, row = model.served, model.blend, model.boosted.row
    place = new_place(served)
    record = served.records[place]
    record.lessons, record.situation, record.filled = blend.lessons, blend.situation, model.has_row
    record.name_hash, record.one_sided = blend.links.name_hashes[vertex], 0
    for label in range(blend.labels.classes):
        record.one_sided |= 0 < blend.labels.counts[label] == blend.labels.labelled
    fits = blend.labels.labelled and blend.labels.classes == served.vectors.shape[1]
    record.classes = blend.labels.classes if fits else 0
    copy_vectors(blend.vectors, served.vectors[place], record.classes)
    record.size = size if record.classes else 0
    copy_vectors(model.boosted.vectors, served.mixes[place], record.size)
    for i in range(len(row) if model.has_row else 0):
        served.rows[place, i] = row[i]
    return served.last


@helper
def keep_example(model: Learner, vertex: int, truth: int, mark: int) -> None:
    """It has no columns that read labels, where those would give its own away.

    In a sorted file they show how far the file has got. And while only the quickest class had labels, to
    have one meant that class.
    """
    boosted, served, asked = model.boosted, model.served, model.blend.lessons - 1
    is_one_sided = False
    if model.place >= 0:
        asked = served.records[model.place].lessons
        is_one_sided = served.records[model.place].one_sided and is_uneven(model.ripening, served.last)
    if is_one_sided or (model.files.holds and not mark):
        for i in range(len(boosted.of_labels)):
            boosted.row[boosted.of_labels[i]] = np.nan
    add_example(boosted, vertex, truth, asked, model.blend.lessons, mark)
    learn_hints(boosted.memories, vertex, truth)


@helper
def teach(model: Learner, vertex: int, truth: int, size: int, mark: int) -> bool:
    """Learn from the answer's inputs if they were kept, and from a mix of this size. False for no example.

    The inputs of a late label are from before its run, so a sorted file only has to be put back in order.
    An answer from before the last class came has none that fit, and teaches no weights.
    """
    blend, boosted, served, place = model.blend, model.boosted, model.served, model.place
    delay = blend.lessons - served.records[place].lessons if place >= 0 else 0
    is_kept = place >= 0 and served.records[place].classes == blend.labels.classes
    name_hash, starts_run = blend.links.name_hashes[vertex], truth != blend.run_class
    source = np.int64(vertex), name_hash, blend.lessons
    follow_run(blend, truth)
    follow_files(model.files, blend, truth, starts_run, not mark)
    is_held = model.files.holds and not mark
    is_fair = blend.run_surprise < SORTED and not is_held
    if mark:
        age = min(served.last - mark, 2 * served.limit)  # one straggler must not stall all learning
        note_delay(model.ripening, truth, age, served.last, delay > 0 and blend.run_surprise >= _SUSPECT)
    ripe = last_ripe(model.ripening, served.last)
    if is_held:
        if takes_next(model.files):
            mixed = boosted.vectors[:size]
            add_update(model.files, source, truth, blend.situation, blend.vectors, mixed)
    elif is_kept:
        record = served.records[place]
        record.vertex, record.name_hash = vertex, name_hash
        if boosted.source != EXTERNAL or not is_uneven(model.ripening, served.last):
            record.size = size
            copy_vectors(boosted.vectors, served.mixes[place], size)
        record.truth, record.waits = truth, ripe < served.last and (mark > ripe or not is_fair)
        if record.waits:
            note_waiting(model.ripening, mark)
            served.latest[vertex] = mark
        elif is_fair:
            _learn_kept(model, place)
    elif is_fair and (not delay or served.vectors.shape[1] < blend.labels.classes):
        _learn(model, source, truth, blend.situation, blend.vectors, boosted.vectors[:size])
    if is_fair:
        teach_experts(blend, truth)
    return bool(is_fair or is_held or delay > 0 or 0 < mark < served.last)


@helper
def correct(model: Learner, vertex: int, label: int, was_given: bool) -> None:
    """Give another class, or none, to all that is kept of the vertex's last label, given or assumed."""
    name_hash = model.blend.links.name_hashes[vertex]
    model.blend.lessons += was_given
    mend(model.boosted.examples, vertex, name_hash, label, was_given * model.blend.lessons)
    mend_waiting(model.served, vertex, name_hash, label)
    mend_update(model.files, vertex, name_hash, label)
    mend_update(model.replay, vertex, name_hash, label)


@helper
def learn_file(model: Learner, now: float) -> None:
    """Steps of the golden ratio's share of the file spread each of its classes evenly."""
    files, step = model.files, round(0.618 * model.files.count)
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
            read_again(files, model.blend, model.boosted, place, alone, now)
            vectors, mixed = files.vectors[place], files.mixes[place][: one.size]
            source = np.int64(one.vertex), one.name_hash, one.asked
            _learn(model, source, one.truth, one.situation, vectors, mixed)
    end_round(files, model.blend)


@kernel
def relearn(model: Learner, start: int, stop: int) -> None:
    """Take these updates of the replay buffer again, as they stand now."""
    replay = model.replay
    for number in range(start, stop):
        place = number % len(replay.records)
        one = replay.records[place]
        if one.truth >= 0:
            learn_weights(model.blend, one.situation, replay.vectors[place], one.truth)
            learn_mix(model.boosted, replay.mixes[place][: one.size], one.truth)


@helper
def learn_ripe(model: Learner) -> None:
    """Where delays are uneven, every class must meet the same model, or the mixer would favour one.

    So the built-in trees are asked anew, and a user's model keeps the opinion that it served.
    """
    ripening, served, boosted = model.ripening, model.served, model.boosted
    stop = min(ripening.newest, last_ripe(ripening, served.last)) + 1
    asks = is_uneven(ripening, served.last) and boosted.source == BUILT_IN and boosted.awake
    for mark in range(max(ripening.first, served.last - served.limit), stop):
        place, ripening.first = mark % len(served.records), mark + 1
        lesson = served.records[place]
        if lesson.mark != mark or not lesson.waits:
            continue
        lesson.waits = 0
        if lesson.classes != model.blend.labels.classes:
            continue
        if asks and lesson.filled == FOR_ANSWER:
            for i in range(len(boosted.row)):
                boosted.row[i] = served.rows[place, i]
            ask_trees(boosted)
            lesson.size = mix(boosted)
            copy_vectors(boosted.vectors, served.mixes[place], lesson.size)
        _learn_kept(model, place)


@helper
def _learn_kept(model: Learner, place: int) -> None:
    served, lesson = model.served, model.served.records[place]
    vectors, mixed = served.vectors[place], served.mixes[place][: lesson.size]
    source = np.int64(lesson.vertex), lesson.name_hash, lesson.lessons
    _learn(model, source, lesson.truth, lesson.situation, vectors, mixed)


@helper
def _learn(
    model: Learner, source: Source, truth: int, situation: int, for_blend: Array, for_mix: Array
) -> None:
    add_update(model.replay, source, truth, situation, for_blend, for_mix)
    weigh_forests(model.forest_use, model.blend, model.boosted, situation, for_blend, for_mix, truth)
    learn_weights(model.blend, situation, for_blend, truth)
    learn_mix(model.boosted, for_mix, truth)
