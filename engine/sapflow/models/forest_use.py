"""Whether the blend asks its forests, or lets them rest while they earn nothing.

Only a typed stream lets them rest, since there the trees see in the entities' aggregates what they would.
Each update is then scored twice, as it was answered and by weights that do without the forests. Those weights
are the mixer's own best guess, given that the forests' are zero, and they take over for the rest.
"""

import math
from typing import Any

import numpy as np

from sapflow.compiled import Array, Struct, array, grown, helper, integer, nested, real
from sapflow.models.blend import ALONE, LAYOUT, Blend, write_mix
from sapflow.models.ensemble import Ensemble
from sapflow.models.newton import softmax, weighted_sum
from sapflow.tape.steps import Page

LEAST_EARNED = 0.005  # of the log loss
ENOUGH_UPDATES = 4000
REST = 20  # times `retrain_every`
EXPERTS = ("shazoo", "dprop")
OF_FORESTS = tuple(place for place, one in enumerate(LAYOUT.inputs) if one.expert in EXPERTS)
_LEAST = 1e-300
_STORED = ("forests", "weighs", "updates", "loss", "loss_alone", "wakes_at", "has_rested")


class ForestUse(Struct):
    page: Page = nested(Page)
    forests: int = integer()  # that are asked, unless they rest
    weighs: int = integer()
    # Since the last verdict:
    updates: int = integer()
    loss: float = real()
    loss_alone: float = real()
    scratch: Array = array(np.float64, 2)

    def __init__(self, page: Page) -> None:
        self.page, self.forests = page, page.asked
        self._rest = 0  # in labels, if they may
        self.wakes_at = 0  # in labels, while they rest
        self.has_rested = False

    def allow_rests(self, retrain_every: int) -> None:
        self._rest = REST * retrain_every
        self._ask()

    def reserve(self, classes: int) -> None:
        self.scratch = grown(self.scratch, 2, classes)
        self._ask()

    def _ask(self) -> None:
        """Those that may rest also do until the first label, since they would have nothing to say."""
        is_early = self._rest and not self.page.graph.classes.names
        self.page.asked = 0 if self.wakes_at or is_early else self.forests

    def review(self, blend: Blend, labels: int) -> None:
        """Begin or end a rest, with the tape settled."""
        if not self._rest or labels < self.wakes_at:
            return
        self.wakes_at = 0
        if self.updates >= ENOUGH_UPDATES:
            if self.loss_alone <= (1 + LEAST_EARNED) * self.loss:
                self.wakes_at, self.has_rested = labels + self._rest, True
            self.updates, self.loss, self.loss_alone = 0, 0.0, 0.0
        self.weighs = not self.wakes_at
        self._ask()
        for situation in range(ALONE):
            blend.mixer.do_without([*OF_FORESTS], situation, ALONE + situation)

    def put_back(self, wakes_at: int) -> None:
        """Rest or not, as an earlier model did."""
        self.wakes_at = wakes_at
        self.weighs &= not wakes_at
        self._ask()

    def state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _STORED}

    def restore(self, state: dict[str, Any]) -> None:
        for name in _STORED:
            setattr(self, name, state[name])
        self._ask()


@helper
def ask_both(use: ForestUse, blend: Blend, situation: int, vectors: Array, truth: int) -> bool:
    """Write the blend's probabilities with the forests and without to `scratch`, if those are weighed."""
    if not use.weighs or situation >= ALONE or not blend.labels.counts[truth]:
        return False
    write_mix(blend, situation, vectors, use.scratch[0])
    write_mix(blend, ALONE + situation, vectors, use.scratch[1])
    return True


@helper
def weigh_forests(use: ForestUse, ensemble: Ensemble, both: Array, mix: Array, truth: int) -> None:
    """`mix` were the answer's inputs to the trees' mixer, if any."""
    classes, weights, served, alone = (
        ensemble.inputs.labels.classes,
        ensemble.mixer.weights[0],
        both[0],
        both[1],
    )
    if len(mix) == classes:
        for label in range(classes):
            change = math.log(max(alone[label], _LEAST) / max(served[label], _LEAST))
            vector = mix[ensemble.inputs.class_places[label]]
            served[label] = weighted_sum(ensemble.mixer, 0, vector)
            alone[label] = served[label] + (weights[0] - weights[1] * (vector[1] != 0)) * change
        softmax(served, classes)
        softmax(alone, classes)
    use.updates += 1
    use.loss -= math.log(max(served[truth], _LEAST))
    use.loss_alone -= math.log(max(alone[truth], _LEAST))
