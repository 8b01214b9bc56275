"""What the learned models do about labels that were corrected or deleted.

Each retraining run first learns the weights again, if an update that they took has been mended. Many
corrections do not wait for that: they bring a run of their own, before the next question or label.

Wrong labels were also the inputs of other answers. A steady trickle of them is part of the stream, and the
models should learn to live with it. But what was read during a flood would teach that labels mean little.
"""

from itertools import pairwise
from typing import Any

import numpy as np

from sapflow.compiled import Array
from sapflow.feedback.learning import Learner, relearn
from sapflow.feedback.vertex_retraining import VertexRetraining

# Each is a number of labels, and a share of those outside the commonest class. The greater counts.
_MANY, _FLOOD = (8, 0.02), (30, 0.25)


class Corrections:
    """`count` is of those since the last run. Each early run doubles what the next one needs."""

    def __init__(self, model: Learner, retraining: VertexRetraining) -> None:
        self._model, self._retraining = model, retraining
        self._learners = [model.blend.mixer, model.boosted.mixer]
        self.count = self._early_runs = 0
        self._last_due = 0  # the blend's `lessons` at the last run that was not early

    @property
    def are_many(self) -> bool:
        return self.count >= self._as_many_as(*_MANY) * 2**self._early_runs

    def add_checkpoint(self) -> None:
        self._model.replay.add_checkpoint(self._learners)

    def before_run(self) -> None:
        self._relearn()
        self._early_runs, self._last_due = 0, self._model.blend.lessons

    def run_early(self) -> None:
        self._relearn()
        self._early_runs += 1
        self._retraining.run_early()

    def _as_many_as(self, least: int, share: float) -> float:
        counts = self._retraining.graph.classes.counts
        return max(
            least, share * min(sum(counts) - max(counts, default=0), self._model.boosted.examples.window)
        )

    def _relearn(self) -> None:
        replay, boosted = self._model.replay, self._model.boosted
        if self.count:
            self._forget_flood()
        losses, self.count = (boosted.online_loss, boosted.mixed_loss), 0
        for start, stop in pairwise([*replay.roll_back(self._learners), replay.count]):
            replay.save(start, self._learners)
            relearn(self._model, start, stop)
        boosted.online_loss, boosted.mixed_loss = losses

    def _forget_flood(self) -> None:
        """Drop the updates whose inputs were read during it, and blank the trees' columns that read labels.

        At most half of the examples lose those columns: to learn from noisy ones is better than from none.
        """
        replay, served, boosted = self._model.replay, self._model.served, self._model.boosted
        examples, waiting = (
            boosted.examples.records[: boosted.examples.count],
            served.records[: served.last + 1],
        )
        mended = examples[examples["mended"] > self._last_due]
        if len(mended) < (flood := self._as_many_as(*_FLOOD)):
            return
        starts, ends = np.sort(mended["told"]), np.sort(mended["mended"])

        def wrong_labels_at(counts: Array) -> Array:
            return np.searchsorted(starts, counts, "right") - np.searchsorted(ends, counts, "right")

        replay.withdraw(np.flatnonzero(wrong_labels_at(replay.records["asked"][: replay.count]) >= flood))
        waiting["classes"][wrong_labels_at(waiting["lessons"]) >= flood] = 0
        worst = max(flood, np.median(wrong_labels_at(examples["asked"])) + 1)
        for rows, asked in ((boosted.examples.rows, examples["asked"]), (served.rows, waiting["lessons"])):
            rows[np.ix_(np.flatnonzero(wrong_labels_at(asked) >= worst), boosted.of_labels)] = np.nan

    def state(self) -> dict[str, Any]:
        counts = {"count": self.count, "early_runs": self._early_runs, "last_due": self._last_due}
        return counts | {"replay": self._model.replay.state()}

    def restore(self, state: dict[str, Any]) -> None:
        self.count, self._early_runs, self._last_due = state["count"], state["early_runs"], state["last_due"]
        self._model.replay.restore(state["replay"])
