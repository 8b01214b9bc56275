"""Events about pairs' signs, as steps."""

import functools
import operator
from typing import Any

import numpy as np

from sapflow.compiled import entry_point
from sapflow.events.kinds import Pair as Edge
from sapflow.events.values import Label
from sapflow.feedback.ledger import Key, Ledger
from sapflow.feedback.scoreboard import Scoreboard
from sapflow.feedback.sign_examples import UNDESCRIBED, Snapshots
from sapflow.feedback.sign_retraining import SignRetraining
from sapflow.graph.names import NOBODY
from sapflow.graph.signs import Pair
from sapflow.runtime.tasks.sign_steps import BASELINES, SignModel, first_pass, refit_online, second_pass
from sapflow.runtime.tasks.task import Task
from sapflow.tape.steps import CAPACITY, CONSULT, LABEL, LEARN, NO_SLOT, SIGN, STEP
from sapflow.tape.tape import Tape

_ACTIONS = list(STEP.fields or ()).index("actions")
_MOST_SCORED = 1024  # rows in one call to a user's model
_MANY_CORRECTIONS, _ENOUGH_EXAMPLES = 64, 1000


class SignTask(Task):
    def __init__(self, tape: Tape, ledger: Ledger, retraining: SignRetraining) -> None:
        super().__init__(tape, ledger, tape.graph.signs, Scoreboard(BASELINES))
        self.signs, self.retraining = tape.graph.signs, retraining
        ledger.edge = self.board
        self.model = SignModel(tape.page, self.board, retraining)
        self.states = []  # until the first step, so that features cost nothing here without signs
        self._corrected: set[int] = set()  # the numbers of their examples, since the last new sign
        self.last = 0  # the position of the last step that ran
        self._snapshots: dict[int, Snapshots | None] = {}  # by position

    @functools.cached_property
    def _passes(self) -> tuple[Any, Any]:
        """Compiled, or loaded, when the first step runs."""
        self._wake()
        return entry_point(first_pass, self.model, 0, 0), entry_point(second_pass, self.model, 0)

    def _wake(self) -> None:
        self.states = self.model.each
        self.refit()

    def find(self, target: Edge) -> tuple[Key, Pair, int]:
        index, a, b = self.graph.names.index, str(target[0]), str(target[1])
        subject = index.get(a, NOBODY), index.get(b, NOBODY)
        key = (b, a) if self.signs.undirected and b < a else (a, b)
        return key, subject, self.signs.of(subject)

    def check(self, target: Edge, label: Label | float) -> None:
        self.signs.number_of(label)

    def admit(self, target: Edge, label: Label | float) -> tuple[Key, Pair, int, int]:
        number, found = self.signs.number_of(label), self.find(target)
        if NOBODY in found[1]:
            self.graph.names.add(target[0])
            self.graph.names.add(target[1])
            found = self.find(target)
        return *found, number

    def write(self, actions: int, subject: Pair, number: int, slot: int = NO_SLOT) -> None:
        signs, pair = self.signs, self.signs.pair(*subject) if self.signs.undirected else subject
        stamped, row = signs.stamped.get(pair, 0), self.graph.pair_rows.numbers.get(pair, 0)
        if actions & LABEL:
            signs.set(pair, number, actions & LEARN > 0)
        if actions & LEARN and self.retraining.every:
            self.is_due = signs.now % self.retraining.every == 0
            self._corrected.clear()
        elif actions == LABEL and self.retraining.every and self.relearns:
            self._corrected.add(abs(stamped) - 1)
            self.is_stale = len(self._corrected) >= _MANY_CORRECTIONS
        self.tape.write(SIGN, actions, number, subject[0], subject[1], slot, stamped, row)

    def fall_due(self) -> None:
        self.retraining.request()

    def relearn(self) -> None:
        """The weights start again from the window of examples. Scattered corrections wash out without that.

        The corrected ones are left out, since each had the wrong signs before it among its inputs.
        """
        numbers, places = self.retraining.examples.live()
        places = places[~np.isin(numbers, list(self._corrected))]
        self.is_stale, self._corrected = False, set()
        if len(places) >= _ENOUGH_EXAMPLES:
            self.model.online.reset()
            self.model.mixer.reset()
            refit_online(self.model, places)

    def hide(self, subject: Pair, number: int) -> None:
        """Each step carries the pair's sign, and the experts leave it out."""

    def reserve(self) -> None:
        self.board.reserve(2, 2 * CAPACITY)
        self.refit()

    def run(self, start: int, stop: int) -> int:
        reached = self._passes[0](start, stop)
        if self.retraining.every and (self.graph.columns.numbers or self.retraining.examples.snapshots):
            self._take_snapshots(start, reached)
        self.tape.unfinished.add(self._finish)
        self.last = reached - 1
        return reached

    def grow(self) -> None:
        signed, examples = self.graph.signed_pairs, self.retraining.examples
        before = signed.tallies, signed.given, signed.pairs.table, examples.records
        signed.reserve(self.graph.size, 1)
        examples.reserve(examples.count + 1)
        after = signed.tallies, signed.given, signed.pairs.table, examples.records
        if all(map(operator.is_, before, after)):
            signed.pairs.grow_lists()

    def _take_snapshots(self, start: int, stop: int) -> None:
        """Keep the features as they stand, for these steps' examples and for a user's model."""
        graph, steps, external = self.graph, self.tape.page.read(start, stop), self.retraining.external
        number = self.retraining.examples.count - len([step for step in steps if step[_ACTIONS] & LEARN])
        for position, (_, source, target, _, actions, _, _, _, row) in enumerate(steps, start):
            if actions & (CONSULT if external else LEARN):
                ends = graph.snapshot(graph.features, source), graph.snapshot(graph.features, target)
                three = graph.snapshot(graph.pair_rows.rows, row), *ends
                self._snapshots[position] = found = None if three == UNDESCRIBED else three
                if actions & LEARN:
                    self.retraining.examples.describe(number, found)
                    number += 1

    def _finish(self) -> None:
        model, retraining, page = self.model, self.retraining, self.tape.page
        if model.model_number != retraining.models:
            model.meet_model(retraining.models)
        if retraining.external:
            kinds, actions = page.steps["kind"][: page.length], page.steps["actions"][: page.length]
            consulted = np.flatnonzero((kinds == SIGN) & (actions & CONSULT > 0))
            for start in range(0, len(consulted), _MOST_SCORED):
                asked = consulted[start : start + _MOST_SCORED]
                snapshots = [self._snapshots.get(position) for position in asked.tolist()]
                opinions = retraining.log_odds(model.vectors[asked], snapshots, actions[asked] & LEARN)
                model.results["model"][asked] = opinions
        self._passes[1](page.length)
        self._snapshots.clear()

    def state(self) -> dict[str, Any]:
        model = self.model.state() | self.remembered() if self.signs.now else None
        return {"model": model, "retraining": self.retraining.state(), "corrected": sorted(self._corrected)}

    def restore(self, state: dict[str, Any]) -> None:
        self.retraining.restore(state["retraining"])
        self._corrected = set(state["corrected"])
        self.is_stale = len(self._corrected) >= _MANY_CORRECTIONS
        if state["model"] is not None:
            self._wake()
            self.model.restore(state["model"])
            self.recall(state["model"])
            self.signs.now = self.graph.signed_pairs.now
