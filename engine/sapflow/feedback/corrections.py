"""What the learned models do about labels that were corrected or deleted.

Each retraining run first learns the weights again, if an update that they took has been mended. Many
corrections do not wait for that: they bring a run of their own, before the next question or label.

Wrong labels were also the inputs of other answers. A steady trickle of them is part of the stream, and the
models should learn to live with it. But what was read during a flood would teach that labels mean little.
So does a steady trickle of corrections: only twice the usual number counts as many.
"""

from itertools import pairwise
from typing import Any

import numpy as np

from sapflow.compiled import Array
from sapflow.feedback.learner import Learner
from sapflow.feedback.learning import relearn

# Each is a number of labels, and a share of those outside the commonest class. The greater counts.
_MANY, _FLOOD = (8, 0.02), (30, 0.25)
_STORED = ("count", "_early_runs", "_last_due", "_totals")


class Corrections:
    """`count` is of those since the last run. Each early run doubles what the next one needs."""

    def __init__(self, learner: Learner) -> None:
        self._learner, self._mixers = learner, [learner.blend.mixer, learner.ensemble.mixer]
        self.count = self._early_runs = 0
        self._last_due = 0  # in labels, the last run that was not early
        self._totals = [0, 0, 0]  # of the two gaps between such runs that came before this one, and of this

    @property
    def are_many(self) -> bool:
        if self.count < 2 * min(self._totals[:2]):
            return False
        return self.count >= self._as_many_as(*_MANY) * 2**self._early_runs

    def add_checkpoint(self) -> None:
        self._learner.replay.add_checkpoint(self._mixers)

    def before_run(self, is_early: bool) -> None:
        totals = [*self._totals[:2], self._totals[2] + self.count]
        self._totals = totals if is_early else [*totals[1:], 0]
        if self.count:
            self._forget_flood()
        self._relearn()
        self._early_runs = self._early_runs + 1 if is_early else 0
        self._last_due = self._last_due if is_early else self._learner.runs.count

    def _as_many_as(self, least: int, share: float) -> float:
        counts = self._learner.graph.classes.counts
        return max(least, share * min(sum(counts) - max(counts, default=0), self._learner.examples.window))

    def _relearn(self) -> None:
        replay, ensemble = self._learner.replay, self._learner.ensemble
        losses, self.count = (
            (ensemble.online_loss, ensemble.mixed_loss, ensemble.excess, ensemble.variance),
            0,
        )
        for start, stop in pairwise([*replay.roll_back(self._mixers), replay.count]):
            replay.save(start, self._mixers)
            relearn(self._learner, start, stop)
        ensemble.online_loss, ensemble.mixed_loss, ensemble.excess, ensemble.variance = losses

    def _forget_flood(self) -> None:
        """Drop the updates whose inputs were read during it, and blank the trees' columns that read labels.

        At most half of the examples lose those columns: to learn from noisy ones is better than from none.
        """
        learner, replay, log = self._learner, self._learner.replay, self._learner.log
        examples = learner.examples.records[: learner.examples.count]
        mended = examples[examples["mended"] > self._last_due]
        if len(mended) < (flood := self._as_many_as(*_FLOOD)):
            return
        starts, ends = np.sort(mended["told"]), np.sort(mended["mended"])

        def wrong_labels_at(counts: Array) -> Array:
            return np.searchsorted(starts, counts, "right") - np.searchsorted(ends, counts, "right")

        replay.withdraw(np.flatnonzero(wrong_labels_at(replay.records["asked"][: replay.count]) >= flood))
        log.used["classes"][wrong_labels_at(log.used["asked"]) >= flood] = 0
        worst, columns = (
            max(flood, np.median(wrong_labels_at(examples["asked"])) + 1),
            learner.ensemble.inputs.of_labels,
        )
        for rows, asked in ((learner.examples.rows, examples["asked"]), (log.rows, log.used["asked"])):
            rows[np.ix_(np.flatnonzero(wrong_labels_at(asked) >= worst), columns)] = np.nan
        learner.ensemble.version += 1

    def state(self) -> dict[str, Any]:
        counts = {name.lstrip("_"): getattr(self, name) for name in _STORED}
        return counts | {"replay": self._learner.replay.state(), "files": self._learner.files.state()}

    def restore(self, state: dict[str, Any]) -> None:
        for name in _STORED:
            setattr(self, name, state[name.lstrip("_")])
        self._learner.replay.restore(state["replay"])
        self._learner.files.restore(state["files"])
