"""The scores of one kind of target, vertices or edges. A trial costs O(classes)."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sapflow.compiled import Array, Struct, array, grown, helper, integer, kernel, nested
from sapflow.events.summaries import ClassScores, Quality, Scores
from sapflow.feedback.histograms import BINS, average_precision, bin_from, bin_of, flagged_and_right, share_of
from sapflow.feedback.model_scores import ModelScores, count_trial
from sapflow.graph.labels import ASSUMED, UNLABELLED
from sapflow.graph.types import MAX_TYPES
from sapflow.tape.steps import ANSWER, MEND, SCORE

RECENT = 1000
THRESHOLDS = (0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99)
_LEAST_SHARE = 1e-9  # in log loss, for a class that the answer ruled out or did not know
_CONFIDENCES = 10
_TOTALS = ("trials", "mistakes", "corrections", "served_trials", "served_mistakes")
_TABLES = ("recent", "sums", "picked", "hits", "histogram", "calibration")
UNSERVED, SERVED, EITHER = KINDS = range(3)  # of trial; format 1 did not keep its scores apart
_FEWEST_TO_WARN = 20


class Scoreboard(Struct):
    """A model writes its prediction to `basis`, `probabilities` and `picks`, then calls `conclude`.

    `picks[0]` is the class answered, and `picks[1 + i]` the class that baseline i would have answered.
    """

    classes: int = integer()
    basis: int = integer()
    probabilities: Array = array(np.float64)
    picks: Array = array(np.int16)
    answers: Array = array(np.float64)  # how much is used; then each one's class, basis and probabilities
    kept_probabilities: Array = array(np.float32, 2)
    kept_picks: Array = array(np.int16, 2)
    kept_trials: Array = array(np.int64)  # if it `mends`: the number of the trial that scored the slot
    kept_sequences: Array = array(np.int64)  # if it `logs`: the slot's number in the feature log, or 0
    kept_models: Array = array(np.int32)  # and the number of the model that served it
    first_answers: Array = array(np.float64, 2)  # under a schema, by row: as in `answers`
    first_models: Array = array(np.int32)
    by_model: ModelScores = nested(ModelScores)
    by_type: Array = array(np.int64, 2)  # trials and mistakes
    trials: int = integer()
    mistakes: int = integer()
    corrections: int = integer()
    served_trials: int = integer()
    served_mistakes: int = integer()
    sums: Array = array(np.float64, 2)  # by kind of trial: trials, mistakes and log loss
    recent: Array = array(np.uint8)
    baseline_mistakes: Array = array(np.int64)
    withdrawn: Array = array(np.int64)  # as `picks`: the mistakes that have been taken back
    picked: Array = array(np.int64, 2)  # [class, kind of trial]
    hits: Array = array(np.int64, 2)
    histogram: Array = array(np.int64, 3)  # [class, 2 * kind + whether it was true, bin of its probability]
    calibration: Array = array(np.float64, 2)  # [kind, confidence]: right answers less their probabilities

    def __init__(self, baselines: Sequence[str]) -> None:
        self.baselines = tuple(baselines)
        self.picks = np.full(1 + len(baselines), UNLABELLED, np.int16)
        self.kept_picks = np.zeros((0, len(self.picks)), np.int16)
        self.baseline_mistakes = np.zeros(len(baselines), np.int64)
        self.withdrawn = np.zeros(len(self.picks), np.int64)
        self.recent = np.zeros(RECENT, np.uint8)
        self.sums, self.calibration = np.zeros((len(KINDS), 3)), np.zeros((len(KINDS), _CONFIDENCES))
        self.free_slots: list[int] = []
        self.slots, self.mends, self.logs = 0, False, False
        self.by_type, self.by_model = np.zeros((MAX_TYPES + 1, 2), np.int64), ModelScores()

    def reserve(self, classes: int, answers: int) -> None:
        self.classes, self.answers = classes, grown(self.answers, 1 + answers * (2 + classes))
        self.numbers: Any = self.answers.data  # which Python reads faster
        self.probabilities = grown(self.probabilities, classes)
        self.picked = grown(self.picked, classes, len(KINDS))
        self.hits = grown(self.hits, classes, len(KINDS))
        self.histogram = grown(self.histogram, classes, 2 * len(KINDS), BINS)
        if (
            classes > self.kept_probabilities.shape[1]
        ):  # with little to spare, since the ledger counts these bytes
            self.kept_picks = self.kept_picks[: self.slots]
            self.kept_probabilities = grown(self.kept_probabilities[: self.slots], 0, classes + classes // 8)

    def forget_class(self, number: int) -> None:
        """Clear a class's number for another class."""
        self.picked[number] = self.hits[number] = self.histogram[number] = self.kept_probabilities[
            :, number
        ] = 0
        self.kept_picks[self.kept_picks == number] = UNLABELLED
        self.first_answers[:, :1] = np.nan

    def new_slot(self) -> int:
        """A row for a prediction that waits, where `free_slots` has none that was given back."""
        self._reserve_slots(self.slots + 1)
        return self.slots - 1

    def keep_only(self, slots: Sequence[int]) -> None:
        """Give back all other rows, and renumber these from 0."""
        rows = np.array(slots, np.int64)
        self.kept_picks, self.kept_probabilities = self.kept_picks[rows], self.kept_probabilities[rows]
        self.kept_trials = self.kept_trials[rows] if self.mends else self.kept_trials
        if self.logs:
            self.kept_sequences, self.kept_models = self.kept_sequences[rows], self.kept_models[rows]
        self.free_slots, self.slots = [], len(rows)

    def _reserve_slots(self, slots: int) -> None:
        self.slots = slots
        if slots > len(self.kept_picks):
            self.kept_picks, self.kept_probabilities = (
                grown(self.kept_picks, slots),
                grown(self.kept_probabilities, slots),
            )
            self.kept_trials = grown(self.kept_trials, self.mends * len(self.kept_picks))
            self.kept_sequences = grown(self.kept_sequences, self.logs * len(self.kept_picks))
            self.kept_models = grown(self.kept_models, self.logs * len(self.kept_picks))

    def withdraw(self, slot: int, of_type: int) -> None:
        """Take back the trial in which this slot was scored against the assumed class."""
        trial = self.kept_trials[slot]
        if trial >= self.trials - RECENT:
            later = np.arange(trial, self.trials) % RECENT
            self.recent[later] = [*self.recent[later[1:]], 0]
        self.kept_trials[self.kept_trials > trial] -= 1
        self.withdrawn += self.kept_picks[slot] != ASSUMED
        _take_back(self, slot, of_type)

    def summary(self, names: Sequence[str]) -> Scores:
        """`names` are the classes' by number."""
        trials, recent = self.trials, min(self.trials, RECENT)
        baselines = zip(self.baselines, self.baseline_mistakes.tolist(), strict=True)
        return {
            **self._quality(names, [*KINDS]),
            "corrections": self.corrections,
            "recent_trials": recent,
            "recent_error": share_of(int(self.recent.sum()), recent),
            "served": {"trials": self.served_trials, "mistakes": self.served_mistakes},
            "unserved": {
                "trials": trials - self.served_trials,
                "mistakes": self.mistakes - self.served_mistakes,
            },
            "served_scores": self._quality(names, [SERVED]),
            "unserved_scores": self._quality(names, [UNSERVED]),
            "baselines": {name: {"mistakes": n, "error": share_of(n, trials)} for name, n in baselines},
        }

    def warnings(self, targets: str) -> list[str]:
        unserved = self.trials - self.served_trials
        if unserved <= self.served_trials or self.trials < _FEWEST_TO_WARN:
            return []
        return [
            f"{unserved:,} of {self.trials:,} trials on {targets} were scored by an answer made as the label "
            "arrived, not by one that was served. Such answers know more than a queue did, so the scores can "
            "look better than it would be. Send `predict` when you would act, and judge by `served_scores`."
        ]

    def _quality(self, names: Sequence[str], kinds: list[int]) -> Quality:
        """The scores over the trials of these kinds."""
        trials, mistakes, loss = self.sums[kinds].sum(axis=0).tolist()
        trials, mistakes = int(trials), int(mistakes)
        return {
            "trials": trials,
            "mistakes": mistakes,
            "error": share_of(mistakes, trials),
            "log_loss": share_of(loss, trials),
            "calibration_error": share_of(float(np.abs(self.calibration[kinds].sum(axis=0)).sum()), trials),
            "classes": {name: self._of_class(names.index(name), kinds, trials) for name in sorted(names)},
        }

    def _of_class(self, number: int, kinds: list[int], trials: int) -> ClassScores:
        histogram = self.histogram[number].reshape(-1, 2, BINS)[kinds].sum(axis=0)
        flagged, right = flagged_and_right(histogram, trials)
        actual, hits = int(right[0]), int(self.hits[number, kinds].sum())
        at = {threshold: bin_from(threshold) for threshold in THRESHOLDS}
        return {
            "trials": actual,
            "precision": share_of(hits, int(self.picked[number, kinds].sum())),
            "recall": share_of(hits, actual),
            "average_precision": average_precision(histogram, trials),
            "thresholds": [
                {
                    "threshold": threshold,
                    "precision": share_of(int(right[i]), int(flagged[i])),
                    "recall": share_of(int(right[i]), actual),
                }
                for threshold, i in at.items()
            ],
        }

    def state(self, slots: Sequence[int]) -> dict[str, Any]:
        """The scores, and the waiting predictions in `slots`, which `restore` renumbers from 0."""
        tables = {name: getattr(self, name).copy() for name in _TABLES}
        for name in ("picked", "hits", "histogram"):
            tables[name] = tables[name][: self.classes]
        rows = np.array(slots, np.int64)
        return {
            **{name: getattr(self, name) for name in _TOTALS},
            **tables,
            "baselines": dict(zip(self.baselines, self.baseline_mistakes.tolist(), strict=True)),
            "kept_probabilities": self.kept_probabilities[rows, : self.classes],
            "kept_picks": {name: self.kept_picks[rows, i] for i, name in enumerate(("", *self.baselines))},
            "kept_trials": self.kept_trials[rows] if self.mends else 0,
            "kept_sequences": self.kept_sequences[rows] if self.logs else 0,
            "kept_models": self.kept_models[rows] if self.logs else 0,
        }

    def restore(self, state: dict[str, Any]) -> None:
        for name in _TOTALS:
            setattr(self, name, state[name])
        for name in _TABLES:
            getattr(self, name)[: len(state[name])] = state[name]
        self.baseline_mistakes[:] = [state["baselines"].get(name, 0) for name in self.baselines]
        self._reserve_slots(len(state["kept_probabilities"]))
        self.kept_probabilities[: self.slots, : self.classes] = state["kept_probabilities"]
        self.kept_trials[: self.slots] = state["kept_trials"]
        self.kept_sequences[: self.slots] = state["kept_sequences"]
        self.kept_models[: self.slots] = state["kept_models"]
        for i, name in enumerate(("", *self.baselines)):
            self.kept_picks[: self.slots, i] = state["kept_picks"].get(name, UNLABELLED)


@helper
def conclude(board: Scoreboard, actions: int, slot: int, truth: int, of_type: int) -> None:
    """Take a step's ANSWER, SCORE and MEND."""
    if actions & ANSWER:
        at = 1 + int(board.answers[0])
        board.answers[0] += 2 + board.classes
        board.answers[at], board.answers[at + 1] = board.picks[0], board.basis
        for number in range(board.classes):
            board.answers[at + 2 + number] = board.probabilities[number]
        if slot >= 0:
            _keep(board, slot)
    if actions & SCORE:
        trial = board.kept_trials[slot] if actions & MEND else board.trials
        if actions & MEND:
            _score(board, slot, ASSUMED, of_type, -1)
            for i in range(len(board.picks)):
                board.withdrawn[i] += board.kept_picks[slot, i] == truth
        wrong = _score(board, slot, truth, of_type, 1)
        if trial >= board.trials - RECENT:
            board.recent[trial % RECENT] = wrong
        if 0 <= slot < len(board.kept_trials):
            board.kept_trials[slot] = trial


@kernel
def _take_back(board: Scoreboard, slot: int, of_type: int) -> None:
    _score(board, slot, ASSUMED, of_type, -1)


@helper
def keep_first_answer(board: Scoreboard, vertex: int, counts: Array) -> None:
    """A class that does not exist has NaN."""
    kept = board.first_answers[vertex]
    kept[0], kept[1], board.first_models[vertex] = board.picks[0], board.basis, board.by_model.current
    for number in range(len(kept) - 2):
        kept[2 + number] = (
            board.probabilities[number] if number < board.classes and counts[number] else np.nan
        )


@helper
def _keep(board: Scoreboard, slot: int) -> None:
    """Keep the current prediction until its label comes."""
    for number in range(board.classes):
        board.kept_probabilities[slot, number] = board.probabilities[number]
    for number in range(board.classes, board.kept_probabilities.shape[1]):
        board.kept_probabilities[slot, number] = 0
    for i in range(len(board.picks)):
        board.kept_picks[slot, i] = board.picks[i]
    if len(board.kept_models):
        board.kept_models[slot] = board.by_model.current


@helper
def _score(board: Scoreboard, slot: int, truth: int, of_type: int, step: int) -> bool:
    """Count a trial, or with a step of -1 take it back. True for a mistake.

    It is of the prediction kept in `slot`, or of the current one if `slot` is negative.
    """
    served = slot >= 0
    pick = board.kept_picks[slot, 0] if served else board.picks[0]
    wrong = pick != truth
    board.trials += step
    board.mistakes += step * wrong
    board.served_trials += step * served
    board.served_mistakes += step * (served and wrong)
    kind = SERVED if served else UNSERVED
    board.sums[kind, 0] += step
    board.sums[kind, 1] += step * wrong
    board.by_type[of_type, 0] += step
    board.by_type[of_type, 1] += step * wrong
    for i in range(1, len(board.picks)):
        board.baseline_mistakes[i - 1] += step * (
            (board.kept_picks[slot, i] if served else board.picks[i]) != truth
        )
    for number in range(board.classes):
        share = np.float64(
            board.kept_probabilities[slot, number] if served else np.float32(board.probabilities[number])
        )
        board.histogram[number, 2 * kind + np.int64(number == truth), bin_of(share)] += step
        if number == truth:
            loss = -math.log(max(share, _LEAST_SHARE))
            board.sums[kind, 2] += step * loss
            if served and len(board.kept_models):
                kept = board.kept_probabilities[slot]
                count_trial(board.by_model, board.kept_models[slot], kept, truth, wrong, loss, step)
        if number == pick:
            confidence = min(int(share * _CONFIDENCES), _CONFIDENCES - 1)
            board.picked[pick, kind] += step
            board.hits[pick, kind] += step * (not wrong)
            board.calibration[kind, confidence] += step * ((not wrong) - share)
    return wrong
