"""Labels that come in one file after another, each sorted by class, with no answer served beforehand.

In their own order they would teach that the last class is always right, and the first few of each run are
no fair sample either. So once a sorted run has shown, the updates wait until a class comes round again. By
then they cover one whole file, wherever it began, and they are read again and learned evenly mixed. A round
without a sorted run ends that.
"""

from typing import Any

import numpy as np

from sapflow.compiled import Array, array, grown, helper, integer
from sapflow.features.inputs import note_relabelled
from sapflow.feedback.feature_log import copy_vectors
from sapflow.feedback.label_runs import SORTED, LabelRuns
from sapflow.feedback.replay_buffer import MOST_UPDATES, Updates
from sapflow.graph.labels import UNLABELLED
from sapflow.models.blend import DESCRIBED, Blend, consult, relabel, teach_experts
from sapflow.models.ensemble import BUILT_IN, Ensemble, mix, read_inputs
from sapflow.models.forest_use import OF_FORESTS
from sapflow.models.vertex_experts import EXPERTS

_NUMBERS = ("holds", "was_sorted", "offered", "stride", "began_at")


class SortedFiles(Updates):
    """One in `stride` of the round's updates is kept, so that a large file is sampled evenly."""

    holds: int = integer()  # not in the run that first showed the order, nor in the first of a new class
    was_sorted: int = integer()  # whether this round has had a sorted run
    offered: int = integer()
    stride: int = integer()
    began_at: int = integer()  # in labels
    seen: Array = array(np.uint8)  # by class: whether this round has had a run of it
    picks: Array = array(np.int16)  # by expert, as scratch

    def __init__(self) -> None:
        super().__init__(MOST_UPDATES)
        self.stride, self.picks = 1, np.zeros(len(EXPERTS), np.int16)

    def reserve(self, vertices: int, classes: int, inputs: int) -> None:
        self.seen = grown(self.seen, classes)
        super().reserve(vertices, classes, inputs)

    def thin_out(self) -> None:
        self.keep(np.arange(0, self.count, 2))
        self.stride *= 2

    def state(self) -> dict[str, Any]:
        numbers = {name: getattr(self, name) for name in _NUMBERS}
        return super().state() | numbers | {"seen": np.flatnonzero(self.seen)}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        for name in _NUMBERS:
            setattr(self, name, state[name])
        self.seen[state["seen"]] = True


@helper
def follow_files(
    files: SortedFiles, runs: LabelRuns, blend: Blend, starts_run: bool, is_unasked: bool
) -> bool:
    """Take note of the label that `runs` last followed. True if it ends a round."""
    is_sorted = is_unasked and runs.surprise >= SORTED * (1 + runs.is_new)
    if blend.in_sorted_files and (runs.is_new or (starts_run and not files.holds)):
        _begin_round(files, runs)
        files.holds = not runs.is_new
    blend.in_sorted_files |= is_sorted
    files.was_sorted |= is_sorted
    ends_round = bool(files.holds and starts_run and files.seen[runs.label])
    files.seen[runs.label] = files.holds
    return ends_round


@helper
def takes_next(files: SortedFiles) -> bool:
    files.offered += 1
    return (files.offered - 1) % files.stride == 0


@helper
def read_again(
    files: SortedFiles, blend: Blend, ensemble: Ensemble, place: int, alone: bool, now: float
) -> None:
    """Renew an update's inputs, now that the rest of its file is in, and have the experts learn from it.

    What the forests and a user's model said stays. So does all, if the vertex has lost its label.
    """
    one, vectors, labels = files.records[place], files.vectors[place], blend.labels
    is_there = blend.links.name_hashes[one.vertex] == one.name_hash and labels.of[one.vertex] == one.truth
    if not is_there or labels.labelled < 2:
        return
    relabel(blend, one.vertex, UNLABELLED, False)
    note_relabelled(ensemble.inputs, one.vertex, one.truth)
    has_evidence = consult(
        blend, one.vertex, one.situation % DESCRIBED > 0, alone, blend.scratch, files.picks
    )
    if ensemble.source == BUILT_IN and ensemble.awake and has_evidence:
        read_inputs(ensemble, one.vertex, True, blend.scratch, now)
        mix(ensemble)
        one.size = ensemble.size
        copy_vectors(ensemble.vectors, files.mixes[place], one.size)
    teach_experts(blend, one.truth)
    relabel(blend, one.vertex, one.truth, False)
    note_relabelled(ensemble.inputs, one.vertex, UNLABELLED)
    one.situation = blend.situation
    for label in range(len(vectors)):
        for i in OF_FORESTS:
            blend.vectors[label, i] = vectors[label, i]
    copy_vectors(blend.vectors, vectors, len(vectors))


@helper
def end_round(files: SortedFiles, runs: LabelRuns, blend: Blend) -> None:
    files.holds = blend.in_sorted_files = files.was_sorted
    _begin_round(files, runs)


@helper
def _begin_round(files: SortedFiles, runs: LabelRuns) -> None:
    files.count = files.offered = files.was_sorted = 0
    files.stride, files.began_at = 1, runs.count
    for label in range(len(files.seen)):
        files.seen[label] = 0
