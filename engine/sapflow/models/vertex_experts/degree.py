"""Which classes are common among vertices of about this degree, and with about as busy neighbours too."""

from typing import Any

import numpy as np

from sapflow.compiled import Array, array, grown, helper
from sapflow.compiled.intrinsics import bit_length
from sapflow.graph.graph import Graph
from sapflow.graph.labels import UNLABELLED
from sapflow.models.experts import ExpertState, Input, Inputs
from sapflow.models.vertex_experts.survey import SAMPLE, Survey, best, walk, write_lifts

INPUTS = {"degree_lift": Input((0.8, 0.3, 0.3, 0.3, 0.3, 0.3), 0.1), "setting_lift": Input(0.3, 0.1)}
_BANDS = 12  # of degree, by its length in bits. The last has all the greater ones.


class Settings(ExpertState):
    """A setting is the band of a vertex's degree, with the mean band of its neighbours'. 0 is for none.

    A label counts in the setting that its vertex had when it came, so a link need move no counts.
    """

    of: Array = array(np.uint8)  # by vertex
    counts: Array = array(np.int64, 2)  # [setting, class]

    def reserve(self, graph: Graph) -> None:
        self.of = grown(self.of, graph.room)
        self.counts = grown(self.counts, 1 + _BANDS**2, len(graph.labels.counts))
        self._labels = graph.labels

    def state(self, graph: Graph) -> dict[str, Any]:
        return {"settings": self.of[: graph.size].copy()}

    def restore(self, state: dict[str, Any]) -> None:
        self.of[: len(state["settings"])], self.counts[:] = state["settings"], 0
        labelled = np.flatnonzero(self._labels.of != UNLABELLED)
        np.add.at(self.counts, (self.of[labelled], self._labels.of[labelled]), 1)


STATE = Settings


@helper
def read(survey: Survey, inputs: Inputs) -> int:
    degree = survey.links.lists[survey.vertex].degree
    write_lifts(survey, survey.tallies.bands[bit_length(degree)], inputs.degree_lift)
    write_lifts(survey, survey.states.settings.counts[_setting(survey)], inputs.setting_lift)
    return best(survey, inputs, inputs.degree_lift, True)


@helper
def learn(survey: Survey, inputs: Inputs, truth: int) -> None:
    survey.states.settings.of[survey.vertex] = _setting(survey)


@helper
def count(survey: Survey, vertex: int, step: int, features: bool) -> None:
    settings, label = survey.states.settings, survey.labels.of[vertex]
    if not features and label != UNLABELLED:
        settings.counts[settings.of[vertex], label] += step


@helper
def _setting(survey: Survey) -> int:
    lists, around, total = survey.links.lists, walk(survey), 0
    read = min(around.stop - around.start, SAMPLE)
    for i in range(around.start, around.start + read):
        total += bit_length(lists[survey.links.neighbours[i].vertex].degree)
    return (
        1
        + _BANDS * min(bit_length(lists[survey.vertex].degree), _BANDS - 1)
        + min(total // max(1, read), _BANDS - 1)
    )
