"""Under a schema, the scores of each kept model, by the answers that it served."""

from typing import Any

import numpy as np

from sapflow.compiled import Array, Struct, array, gathered, helper, integer
from sapflow.events import readings
from sapflow.features.columns import places_among
from sapflow.feedback.histograms import BINS, average_precision, bin_of, share_of

_ROWS, _TRIALS, _MISTAKES, _LOSS = range(4)
_TABLES = ("numbers", "sums", "histograms")


class ModelScores(Struct):
    current: int = integer()  # the number of the model in use, or 0
    positive: int = integer()  # the class that the histograms are of, or less than 0
    numbers: Array = array(np.int64)
    sums: Array = array(np.float64, 2)
    histograms: Array = array(np.int64, 3)

    def __init__(self) -> None:
        self.sums, self.histograms, self.positive = np.zeros((0, 4)), np.zeros((0, 2, BINS)), -1

    def keep(self, numbers: list[int]) -> None:
        """Only these models. A new one has no scores yet."""
        sources = places_among(numbers, self.numbers.tolist())
        self.sums, self.histograms = gathered(self.sums, sources), gathered(self.histograms, sources)
        self.numbers = np.array(numbers)

    def of(self, number: int) -> readings.ModelScores:
        place = self.numbers.tolist().index(number)
        rows, trials, mistakes, loss = self.sums[place].tolist()
        return {
            "rows": int(rows),
            "trials": int(trials),
            "error": share_of(mistakes, int(trials)),
            "log_loss": share_of(loss, int(trials)),
            "average_precision": average_precision(self.histograms[place], int(trials)),
        }

    def state(self) -> dict[str, Any]:
        return {name: getattr(self, name).copy() for name in _TABLES} | {"current": self.current}

    def restore(self, state: dict[str, Any]) -> None:
        self.current = state["current"]
        for name in _TABLES:
            setattr(self, name, state[name].copy())


@helper
def count_row(scores: ModelScores) -> None:
    for place, number in enumerate(scores.numbers):
        scores.sums[place, _ROWS] += number == scores.current


@helper
def count_trial(
    scores: ModelScores, model: int, probabilities: Array, truth: int, is_wrong: bool, loss: float, step: int
) -> None:
    for place, number in enumerate(scores.numbers):
        if number == model:
            scores.sums[place, _TRIALS] += step
            scores.sums[place, _MISTAKES] += step * is_wrong
            scores.sums[place, _LOSS] += step * loss
            if 0 <= scores.positive < len(probabilities):
                its_bin = bin_of(np.float64(probabilities[scores.positive]))
                scores.histograms[place, np.int64(truth == scores.positive), its_bin] += step
