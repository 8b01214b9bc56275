"""Runs the steps about signs, in two passes.

The first makes each pair's row, teaches the online learner and moves the signs along. It never depends on a
retrained model, so a user's model can score a whole page's rows at once. The second pass mixes the two
opinions, answers and scores.
"""

import math
from typing import Any

import numpy as np

from sapflow.compiled import Array, array, helper, integer, kernel, nested, record_type
from sapflow.events.answers import EVIDENCE, NONE, PRIOR
from sapflow.feedback.scoreboard import Scoreboard, conclude
from sapflow.feedback.sign_examples import Examples, add_example, can_add, relabel_example
from sapflow.feedback.sign_retraining import SignRetraining
from sapflow.graph.labels import UNLABELLED
from sapflow.graph.leanings import spread_leanings
from sapflow.graph.signed_pairs import count_sign, has_room, set_sign
from sapflow.graph.signs import NEGATIVE, POSITIVE
from sapflow.models import sign_experts
from sapflow.models.experts import ONLINE, Input, Layout
from sapflow.models.newton import MOST_LOG_ODDS, Newton, bounded, logistic_step, probability, weighted_sum
from sapflow.models.sign_experts.survey import Survey
from sapflow.models.trees import Trees, trees_log_odds
from sapflow.tape.steps import CAPACITY, CONSULT, LABEL, LEARN, SIGN, Page

LAYOUT = Layout(sign_experts.__name__, sign_experts.EXPERTS)
_read, _learn = LAYOUT.reader(), LAYOUT.every("learn")
_SCORED = np.flatnonzero([getattr(module, "BASELINE", True) for module in LAYOUT.modules.values()])
BASELINES = (*(sign_experts.EXPERTS[place] for place in _SCORED), "online", "retrained")
_MIXED = (Input(1.0, 0.01, "online"), Input(0.0, 0.25, "retrained_less_online"))
# `model` is a user's model's log odds or NaN going into the second pass, and any model's coming out.
_RESULT = record_type(basis="i8", overall="f8", model="f8", margins=f"{len(LAYOUT.modules)}f8")
_DRIFT = 1e-5
_MOST_MODEL_LOG_ODDS = 10.0


class SignModel(Survey):
    states: Any = nested(LAYOUT.states_type)
    weights: Array = array(LAYOUT.record(np.float64))
    page: Page = nested(Page)
    rows: Array = array(LAYOUT.record(np.float32, ONLINE))  # by position on the page
    vectors: Array = array(np.float32, 2)  # the same memory
    results: Array = array(_RESULT)
    online: Newton = nested(Newton)
    mixer: Newton = nested(Newton)
    opinions: Array = array(np.float32)  # the mixer's inputs
    trees: Trees = nested(Trees)
    examples: Examples = nested(Examples)
    board: Scoreboard = nested(Scoreboard)
    model_number: int = integer()  # of the retrained model that the mixer has met

    def __init__(self, page: Page, board: Scoreboard, retraining: SignRetraining) -> None:
        graph = page.graph
        self.page, self.board, self.signs, self.links = page, board, graph.signed_pairs, graph.links
        self.features, self.pair_features = graph.features, graph.pair_rows.rows
        self.examples, self.trees = retraining.examples, retraining.trees
        self.states, self.each = LAYOUT.states()
        self.rows, self.results = np.zeros(CAPACITY, self.rows.dtype), np.zeros(CAPACITY, _RESULT)
        self.vectors, self.opinions = self.rows.view(np.float32).reshape(CAPACITY, -1), np.zeros(2)
        self.online, self.mixer = Newton(LAYOUT.inputs, _DRIFT), Newton(_MIXED, _DRIFT)
        self.weights = self.online.weights[0].view(self.weights.dtype)

    def meet_model(self, number: int) -> None:
        """A new model has come: let its weight move quickly, in case it is unlike the last."""
        self.model_number, covariance = number, self.mixer.covariances[0]
        covariance[1, 1] = max(covariance[1, 1], _MIXED[1].variance / 4)

    def state(self) -> dict[str, Any]:
        return {
            "signs": self.signs.state(len(self.page.graph.names.texts)),
            "online": {"names": list(self.online.names), **self.online.state()},
            "mixer": {"names": list(self.mixer.names), **self.mixer.state()},
            "model_number": self.model_number,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.signs.restore(state["signs"])
        self.online.restore(state["online"]["names"], state["online"])
        self.mixer.restore(state["mixer"]["names"], state["mixer"])
        self.model_number = state["model_number"]


@kernel
def first_pass(model: SignModel, start: int, stop: int) -> int:
    """Stop at a step that is another's, or that needs more room."""
    signs = model.signs
    for position in range(start, stop):
        step = model.page.steps[position]
        source, target = step.vertex, step.other
        if step.kind != SIGN or not (has_room(signs, source, target) and can_add(model.examples)):
            return position
        old, stamp = np.sign(step.stamped), abs(step.stamped) - 1
        if position > start and step.actions & CONSULT and _repeats(model.page, position):
            model.rows[position] = model.rows[position - 1]
            model.results[position] = model.results[position - 1]
        elif step.actions & CONSULT:
            model.source, model.target, model.pair_row = source, target, step.row
            model.aside, model.stamp, model.informed = old, stamp, 0
            _consult(model, position)
        if not step.actions & LABEL:
            continue
        sign = 0 if step.label == UNLABELLED else 2 * step.label - 1
        if old:
            count_sign(signs, source, target, old, stamp, -1)
        if step.actions & LEARN:
            _learn(model, model.rows[position], sign > 0)
            logistic_step(model.online, model.vectors[position], sign > 0)
            add_example(model.examples, source, target, sign, stamp, model.vectors[position])
            stamp, signs.now = signs.now, signs.now + 1
        else:
            relabel_example(model.examples, stamp, sign)
        if sign:
            count_sign(signs, source, target, sign, stamp, 1)
        set_sign(signs, source, target, sign)
        spread_leanings(signs, source, target)
    return stop


@kernel
def refit_online(model: SignModel, places: Array) -> None:
    """Learn these examples, as they stand now."""
    for place in places:
        logistic_step(model.online, model.examples.rows[place], model.examples.records[place].label > 0)


@helper
def _repeats(page: Page, position: int) -> bool:
    """Whether the step before was a question about the same pair, whose row still stands."""
    step, last = page.steps[position], page.steps[position - 1]
    same = last.vertex == step.vertex and last.other == step.other and last.row == step.row
    return same and not last.actions & LABEL


@helper
def _consult(model: SignModel, position: int) -> None:
    row, vector, result = model.rows[position], model.vectors[position], model.results[position]
    for i in range(len(vector)):
        vector[i] = 0.0
    _read(result.margins, model, row)
    result.basis = NONE if math.isnan(model.overall) else EVIDENCE if model.informed else PRIOR
    result.overall, result.model = model.overall, math.nan
    row.online_log_odds = bounded(weighted_sum(model.online, 0, vector), MOST_LOG_ODDS)


@kernel
def second_pass(model: SignModel, stop: int) -> None:
    for position in range(stop):
        step, result = model.page.steps[position], model.results[position]
        if step.kind != SIGN or not step.actions & CONSULT:
            continue
        if len(model.trees.leaves):
            result.model = trees_log_odds(model.trees, model.vectors[position])
        online: float = np.float64(model.rows[position].online_log_odds)
        log_odds = online
        if not math.isnan(result.model):
            result.model = bounded(result.model, _MOST_MODEL_LOG_ODDS)
            model.opinions[0], model.opinions[1] = online, result.model - online
            log_odds = weighted_sum(model.mixer, 0, model.opinions)
            if step.actions & LEARN and result.basis == EVIDENCE:
                logistic_step(model.mixer, model.opinions, step.label == POSITIVE)
        _post(model.board, result, probability(log_odds), online)
        conclude(model.board, step.actions, step.slot, step.label, 0)


@helper
def _post(board: Scoreboard, result: Any, share: float, online: float) -> None:
    """Put the prediction on the board, with what each of `BASELINES` would answer by itself."""
    if result.basis != EVIDENCE:
        share, online = result.overall, 0.0
    board.basis, board.picks[0] = result.basis, share >= 0.5
    board.probabilities[NEGATIVE], board.probabilities[POSITIVE] = 1 - share, share
    for i in range(len(BASELINES)):
        margin = result.margins[_SCORED[i]] if i < len(_SCORED) else (online, result.model)[i - len(_SCORED)]
        # One with nothing to say goes with the majority.
        board.picks[1 + i] = margin > 0 if abs(margin) > 0 else result.overall >= 0.5
    if result.basis == NONE:
        board.picks[:], board.probabilities[:] = UNLABELLED, 0.0
