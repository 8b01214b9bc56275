"""Writes the tape of edge events, and runs it when an answer is due."""

from typing import Any

import numpy as np

from sapflow.answers import BASES, NONE, Prediction
from sapflow.options import Options
from sapflow.pipeline import Pipeline
from sapflow.predictors.signs.descriptions import Descriptions
from sapflow.predictors.signs.stage import ASK, CAPACITY, CHANGE, STEP, SignStage, pack_step
from sapflow.retraining.examples import Snapshots
from sapflow.retraining.schedule import Retraining
from sapflow.scoreboard import Scoreboard
from sapflow.values import Label

_STEP_BYTES = STEP.itemsize


class Runner:
    """Making one compiles or loads the kernels. `now` counts the signs learned, on the tape or past it."""

    def __init__(
        self,
        options: Options,
        pipeline: Pipeline,
        board: Scoreboard,
        descriptions: Descriptions,
        retraining: Retraining,
    ) -> None:
        features = pipeline.stage.features, descriptions.rows
        self.stage = SignStage(options.undirected, pipeline.links, features, board, retraining)
        self.length = self.now = 0
        self.questions: list[tuple[int, Prediction]] = []
        self._pipeline, self._descriptions, self._retraining = pipeline, descriptions, retraining
        self._labels: tuple[Label, Label] = options.edge_labels or (-1, 1)
        self._bytes = self.stage.steps.view(np.uint8).data
        self._results = self.stage.results.view(np.float64).data
        self._snapshots: dict[int, Snapshots | None] = {}
        pipeline.columns.on_release.append(self.stage.described.forget)

    def write(self, does: int, source: int, target: int, sign: int, own: int, row: int, slot: int) -> None:
        """`own` is the pair's sign times one more than its stamp, or 0. `row` is that of its features."""
        pipeline, retraining = self._pipeline, self._retraining
        if pipeline.changes_links:
            pipeline.flush()
        learns = does not in (ASK, CHANGE)
        if (
            does != CHANGE
            and retraining.every
            and (pipeline.columns.numbers or retraining.examples.snapshots)
        ):
            self._take_snapshots(source, target, row, learns)
        old, at = (own > 0) - (own < 0), self.length * _STEP_BYTES
        pack_step(self._bytes, at, does, source, target, sign, old, row, slot, abs(own) - 1)
        self.length += 1
        self.now += learns
        if learns and retraining.every and self.now % retraining.every == 0:
            self.flush()
            retraining.request()
        elif self.length == CAPACITY:
            self.flush()

    def _take_snapshots(self, source: int, target: int, row: int, learns: bool) -> None:
        if learns or self._retraining.external:
            self._snapshots[self.length] = snapshots = self._descriptions.snapshots(row, source, target)
            if learns:
                self._retraining.examples.describe(self.now, snapshots)

    def flush(self) -> None:
        length, self.length = self.length, 0
        if not length:
            return
        stage, retraining = self.stage, self._retraining
        retraining.examples.reserve(self.now)
        stage.first_pass(length, len(self._pipeline.names.texts), len(self._pipeline.columns.keys))
        if stage.model_number != retraining.models:
            stage.meet_model(retraining.models)
        try:
            if retraining.external:
                self._consult_model(length)
        finally:  # even after Ctrl-C in a user's model, the second pass must catch up with the first
            stage.second_pass(length)
            self._snapshots.clear()
            self._fill_answers()

    def _consult_model(self, length: int) -> None:
        does = self.stage.steps["does"][:length]
        positions = np.flatnonzero(does != CHANGE)
        if len(positions):
            snapshots = [self._snapshots.get(position) for position in positions.tolist()]
            opinions = self._retraining.log_odds(
                self.stage.rows[positions], snapshots, does[positions] != ASK
            )
            self.stage.results["model"][positions] = opinions

    def _fill_answers(self) -> None:
        (negative, positive), results = self._labels, self._results
        for position, answer in self.questions:
            basis, share = int(results[4 * position]), results[4 * position + 3]
            answer.basis = BASES[basis]
            if basis != NONE:
                answer.label = positive if share >= 0.5 else negative
                answer.probabilities = {positive: share, negative: 1 - share}
        self.questions.clear()

    def restore(self, state: dict[str, Any]) -> None:
        self.stage.restore(state)
        self.now = self.stage.signs.now
