"""All that the compiled steps about vertices work on."""

import numpy as np

from sapflow.compiled import Array, Struct, array, integer, nested
from sapflow.events.options import MODELS, Options
from sapflow.feedback.evidence import Evidence
from sapflow.feedback.learner import Learner
from sapflow.feedback.scoreboard import Scoreboard
from sapflow.models.blend import Blend
from sapflow.models.vertex_experts import EXPERTS
from sapflow.tape.steps import Page


class VertexModel(Struct):
    """The models that learn nothing use `blend` only for the graph, and to hold the committees' shares."""

    page: Page = nested(Page)
    board: Scoreboard = nested(Scoreboard)
    learner: Learner = nested(Learner)
    blend: Blend = nested(Blend)
    evidence: Evidence = nested(Evidence)
    kind: int = integer()
    assumes: int = integer()
    keeps_first: int = integer()  # whether an answer waits on, if its vertex is asked about again unchanged
    changed: Array = array(np.uint8)  # by vertex: whether its links or features have, since its last answer

    def __init__(self, options: Options, page: Page, learner: Learner) -> None:
        self.page, self.learner, self.blend = page, learner, learner.blend
        self.evidence = Evidence()
        self.name, self.kind = options.model, MODELS.index(options.model)
        self.board = Scoreboard(EXPERTS if self.name == "blend" else ["majority"])
