"""Runs of one class among the labels as they come.

Labels that come sorted by class would teach that the last class is always the answer. They show as an
improbable run of one class, or as a run that begins with a new class.
"""

import math

from sapflow.compiled import Struct, helper, integer, real
from sapflow.graph.labels import Labels

SORTED = 16.0  # a run with a chance below e to the minus this is a sorted file
_STORED = ("count", "label", "surprise", "is_new")


class LabelRuns(Struct):
    count: int = integer()  # the labels that have been offered to learn from, or corrected
    # Of the last run:
    label: int = integer()
    surprise: float = real()  # less the log of the chance of its repeats
    is_new: int = integer()  # whether it began with the first label of its class

    def state(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in _STORED}

    def restore(self, state: dict[str, float]) -> None:
        for name in _STORED:
            setattr(self, name, state[name])


@helper
def follow_run(runs: LabelRuns, labels: Labels, truth: int) -> bool:
    """Take note of a label, before it is set. True if it starts a run."""
    starts_run = truth != runs.label
    if not labels.counts[truth]:
        runs.surprise, runs.is_new = SORTED, True
    elif starts_run:
        runs.surprise, runs.is_new = 0.0, False
    else:
        runs.surprise += math.log(labels.labelled / labels.counts[truth])
    runs.label = truth
    runs.count += 1
    return starts_run
