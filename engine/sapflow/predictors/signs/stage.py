"""The tape of edge events, and the two passes that run it.

The first pass makes each pair's row, teaches the online learner and keeps the signs in step. It never
depends on a retrained model, so a user's model can score all of a tape's rows in one call. The second
pass mixes the two opinions, answers and scores.
"""

import math
import struct
from typing import Any

import numpy as np

from sapflow.answers import EVIDENCE, NONE, PRIOR
from sapflow.compiled import Array, Struct, array, entry_point, helper, integer, kernel, nested, real
from sapflow.graph.features import Rows
from sapflow.graph.leanings import spread_leanings
from sapflow.graph.links import Links
from sapflow.graph.signs import Signs, count_sign, has_room, set_sign
from sapflow.predictors.signs import layout
from sapflow.predictors.signs.described import Described, described_inputs, learn_described
from sapflow.predictors.signs.inputs import (
    link_inputs,
    pair_inputs,
    partner_inputs,
    tally_inputs,
    triad_inputs,
)
from sapflow.predictors.signs.newton import Newton, bounded, log_odds_of, newton_step, probability
from sapflow.retraining.boosting import Trees, trees_log_odds
from sapflow.retraining.examples import Examples, add_example, relabel_example
from sapflow.retraining.schedule import Retraining
from sapflow.scoreboard import NO_PICK, Scoreboard, keep, score

# `old` is the sign that the pair has, or 0, and `stamp` the time at which that came.
# `described` is the row of the pair's features, and `slot` that of a waiting prediction.
_FIELDS = ("does", "source", "target", "sign", "old", "described", "slot", "stamp")
STEP = np.dtype([(name, np.int64) for name in _FIELDS])
pack_step = struct.Struct("=8q").pack_into
CAPACITY = 1024
ASK, TRIAL, PRELOAD, CHANGE = range(4)  # CHANGE corrects a sign, or with `sign` 0 deletes it
# `model` is a user's model's log odds or NaN going into the second pass, and any model's coming out.
_RESULT = np.dtype([(name, np.float64) for name in ("basis", "overall", "model", "share")])

_DRIFT = 1e-5
_MOST_MODEL_LOG_ODDS = 10.0
_LEAST_LINKED = 10  # labels with links, before links alone are evidence
_NUMBERS = ("linked_labels", "weighed_labels", "usual_weight", "model_number")


class SignStage(Struct):
    steps: Array = array(STEP)
    rows: Array = array(np.float32, 2)
    results: Array = array(_RESULT)
    signs: Signs = nested(Signs)
    links: Links = nested(Links)
    described: Described = nested(Described)
    online: Newton = nested(Newton)
    mixer: Newton = nested(Newton)
    opinions: Array = array(np.float32)  # the mixer's inputs
    trees: Trees = nested(Trees)
    examples: Examples = nested(Examples)
    board: Scoreboard = nested(Scoreboard)
    linked_labels: int = integer()  # labels learned where an end had links,
    weighed_labels: int = integer()  # and where the pair had one
    usual_weight: float = real()  # the mean log weight of those
    model_number: int = integer()  # of the retrained model that the mixer has met
    own_weight: float = real()  # the log weight of the last row's link

    def __init__(
        self,
        undirected: bool,
        links: Links,
        features: tuple[Rows, Rows],
        board: Scoreboard,
        retraining: Retraining,
    ) -> None:
        """`features` are the vertices' rows and the pairs'."""
        self.steps, self.results = np.zeros(CAPACITY, STEP), np.zeros(CAPACITY, _RESULT)
        self.rows, self.opinions = np.zeros((CAPACITY, layout.WIDTH)), np.zeros(2)
        self.signs, self.described = Signs(undirected), Described(undirected, *features)
        self.links, self.board, self.examples, self.trees = (
            links,
            board,
            retraining.examples,
            retraining.trees,
        )
        names, _, _, weights, variances = zip(*layout.INPUTS[: layout.LEARNED], strict=True)
        self.online = Newton(names, weights, variances, _DRIFT)
        self.mixer = Newton(("online", "retrained_less_online"), (1.0, 0.0), (0.01, 0.25), 1e-5)
        self._first = entry_point(_first_pass, self, 0, 0)
        self._second = entry_point(_second_pass, self, 0)

    def first_pass(self, length: int, vertices: int, columns: int) -> None:
        self.signs.reserve(vertices, length)
        self.described.reserve(columns)
        start = 0
        while (start := self._first(self, start, length)) < length:
            self.signs.pairs.grow_lists()

    def second_pass(self, length: int) -> None:
        self._second(self, length)

    def meet_model(self, number: int) -> None:
        """A new model has come: let its weight move quickly, in case it is unlike the last."""
        self.model_number = number
        self.mixer.covariance[1, 1] = max(self.mixer.covariance[1, 1], self.mixer.variances[1] / 4)

    def state(self, vertices: int) -> dict[str, Any]:
        return {
            "signs": self.signs.state(vertices),
            **{name: getattr(self, name).state() for name in ("described", "online", "mixer")},
            **{name: getattr(self, name) for name in _NUMBERS},
        }

    def restore(self, state: dict[str, Any]) -> None:
        for name in ("signs", "described", "online", "mixer"):
            getattr(self, name).restore(state[name])
        for name in _NUMBERS:
            setattr(self, name, state[name])


@kernel
def _first_pass(stage: SignStage, start: int, stop: int) -> int:
    """Return `stop`, or the position of a step that needs more room."""
    signs = stage.signs
    for position in range(start, stop):
        step = stage.steps[position]
        source, target = step.source, step.target
        if not has_room(signs, source, target):
            return position
        if step.does != CHANGE:
            _consult(stage, position, position > start and _repeats(stage, position))
        if step.does == ASK:
            continue
        if step.old:
            count_sign(signs, source, target, step.old, step.stamp, -1)
        stamp = step.stamp
        if step.does == CHANGE:
            relabel_example(stage.examples, stamp, step.sign)
        else:
            _learn(stage, position)
            earlier, stamp = stamp if step.old else -1, signs.now
            add_example(stage.examples, source, target, step.sign, earlier, stage.rows[position])
            signs.now += 1
        if step.sign:
            count_sign(signs, source, target, step.sign, stamp, 1)
        set_sign(signs, source, target, step.sign)
        spread_leanings(signs, source, target)
    return stop


@helper
def _repeats(stage: SignStage, position: int) -> bool:
    """Whether the step before was a question about the same pair, whose row still stands."""
    step, last = stage.steps[position], stage.steps[position - 1]
    same = last.source == step.source and last.target == step.target and last.described == step.described
    return same and last.does == ASK


@helper
def _consult(stage: SignStage, position: int, repeats: bool) -> None:
    step, row, result = stage.steps[position], stage.rows[position], stage.results[position]
    for i in range(layout.WIDTH):
        row[i] = stage.rows[position - 1, i] if repeats else 0.0
    result.model = math.nan
    if repeats:
        result.basis, result.overall = stage.results[position - 1].basis, stage.results[position - 1].overall
        return
    signs, source, target = stage.signs, step.source, step.target
    result.overall = tally_inputs(signs, source, target, step.old, step.stamp, row)
    if source != target:
        partner_inputs(signs, source, target, row)
        triad_inputs(signs, source, target, row)
        pair_inputs(signs, source, target, row)
    usual = stage.usual_weight if stage.weighed_labels else math.nan
    stage.own_weight = link_inputs(stage.links, signs, source, target, step.old, usual, row)
    informed = described_inputs(stage.described, source, target, step.described, row)
    informed |= (
        stage.linked_labels >= _LEAST_LINKED and row[layout.SOURCE_LINKS] + row[layout.TARGET_LINKS] > 0
    )
    for i in range(4):
        informed |= row[layout.SOURCE_GAVE + i * layout.TALLY_WIDTH + 1] > 0
    result.basis = NONE if math.isnan(result.overall) else EVIDENCE if informed else PRIOR
    row[layout.ONLINE] = log_odds_of(stage.online, row)


@helper
def _learn(stage: SignStage, position: int) -> None:
    step, row = stage.steps[position], stage.rows[position]
    rest = row[layout.ONLINE] - stage.online.weights[layout.DESCRIBED] * row[layout.DESCRIBED]
    learn_described(stage.described, step.source, step.target, step.described, rest, step.sign > 0)
    newton_step(stage.online, row, step.sign > 0)
    stage.linked_labels += row[layout.SOURCE_LINKS] + row[layout.TARGET_LINKS] > 0
    if row[layout.LINKED]:
        stage.weighed_labels += 1
        stage.usual_weight += (stage.own_weight - stage.usual_weight) / stage.weighed_labels


@kernel
def _second_pass(stage: SignStage, stop: int) -> None:
    for position in range(stop):
        step, row, result = stage.steps[position], stage.rows[position], stage.results[position]
        if step.does == CHANGE:
            continue
        if len(stage.trees.leaves):
            result.model = trees_log_odds(stage.trees, row)
        log_odds: float = np.float64(row[layout.ONLINE])
        if not math.isnan(result.model):
            result.model = bounded(result.model, _MOST_MODEL_LOG_ODDS)
            stage.opinions[0], stage.opinions[1] = log_odds, result.model - log_odds
            log_odds = log_odds_of(stage.mixer, stage.opinions)
            if step.does != ASK and result.basis == EVIDENCE:
                newton_step(stage.mixer, stage.opinions, step.sign > 0)
        result.share = probability(log_odds) if result.basis == EVIDENCE else result.overall
        _post(stage, position)
        if step.does == TRIAL:
            score(stage.board, step.slot, (step.sign + 1) // 2)
        elif step.does == ASK and step.slot >= 0:
            keep(stage.board, step.slot)


@helper
def _post(stage: SignStage, position: int) -> None:
    """Put the prediction on the board, with what each of `layout.BASELINES` alone would answer."""
    board, row, result = stage.board, stage.rows[position], stage.results[position]
    margins = (
        result.share - 0.5,
        result.overall - 0.5,
        np.float64(row[layout.TROLL_TRUST]),
        np.float64(row[layout.REVERSE_POSITIVE] - row[layout.REVERSE_NEGATIVE]),
        np.float64(row[layout.BALANCE]),
        np.float64(row[layout.PATH]),
        np.float64(row[layout.CAMPS]),
        np.float64(row[layout.PRIOR] + row[layout.DESCRIBED]),
        np.float64(row[layout.ONLINE]) if result.basis == EVIDENCE else 0.0,
        result.model,
    )
    for i in range(len(margins)):
        margin = margins[i]
        if i > 0 and not abs(margin) > 0:  # an expert with nothing to say goes with the majority
            margin = margins[1]
        board.picks[i] = NO_PICK if result.basis == NONE else np.int64(margin >= 0)
    board.shares[0] = 0.0 if result.basis == NONE else 1 - result.share
    board.shares[1] = 0.0 if result.basis == NONE else result.share
