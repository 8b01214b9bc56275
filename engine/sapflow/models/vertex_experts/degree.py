"""Which classes are common among vertices of about this degree, and with about as busy neighbours."""

from typing import Any

import numpy as np

from sapflow.compiled import Array, array, grown, helper
from sapflow.compiled.intrinsics import bit_length
from sapflow.graph.graph import Graph
from sapflow.graph.labels import UNLABELLED
from sapflow.models.experts import ExpertState, Input, Inputs
from sapflow.models.newton import bounded
from sapflow.models.vertex_experts.survey import LEAST_COUNT, Survey, best, walk, write_lifts

INPUTS = {
    "degree_lift": Input((0.65, 0.2, 0.2, 0.2, 0.2, 0.2), 0.05),
    "setting_lift": Input(0.2, 0.02),
    "degree_trend": Input(0.3, 0.05),
    "neighbours_degree_trend": Input(0.3, 0.05),
}
_STEPS, _BANDS = 4, 12  # of size, from a degree to its double; and of those doublings, in `counts`
_MOST_TREND = 4.0


class Settings(ExpertState):
    """A vertex's setting is its size, a logarithm of its degree, and the mean size of its neighbours.

    A label counts in the setting that its vertex had when it came, so a link need move no counts.
    """

    of: Array = array(np.uint8, 2)  # by vertex: the two sizes, from 1; or 0 if it has none
    counts: Array = array(np.int64, 3)  # by the two sizes' bands, and class
    sums: Array = array(np.int64, 3)  # by power from 0 to 2, size, and class

    def reserve(self, graph: Graph) -> None:
        self.of, self._labels = grown(self.of, graph.room, 2), graph.labels
        self.counts = grown(self.counts, _BANDS, _BANDS, len(graph.labels.counts))
        self.sums = grown(self.sums, 3, 2, len(graph.labels.counts))

    def state(self, graph: Graph) -> dict[str, Any]:
        return {"settings": self.of[: graph.size].copy()}

    def restore(self, state: dict[str, Any]) -> None:
        self.of[: len(state["settings"])], classes = state["settings"], self._labels.of[: len(self.of)]
        counted = np.flatnonzero((classes != UNLABELLED) & (self.of[: len(classes), 0] > 0))
        sizes, labels = self.of[counted].T.astype(np.int64), classes[counted]
        np.add.at(self.counts, (*np.minimum((sizes - 1) // _STEPS, _BANDS - 1), labels), 1)
        for power, which in np.ndindex(3, 2):
            np.add.at(self.sums[power, which], labels, sizes[which] ** power)


STATE = Settings


@helper
def read(survey: Survey, inputs: Inputs) -> int:
    band = bit_length(survey.links.lists[survey.vertex].degree)
    write_lifts(survey, survey.tallies.bands[band], inputs.degree_lift)
    if band and not survey.of_rows:
        settings, (own, around) = survey.states.settings, _setting(survey)
        write_lifts(survey, settings.counts[_band(own), _band(around)], inputs.setting_lift)
        _write_trends(settings.sums, 0, own, inputs.degree_trend)
        _write_trends(settings.sums, 1, around, inputs.neighbours_degree_trend)
    return best(survey, inputs, inputs.degree_lift, True)


@helper
def _write_trends(sums: Array, which: int, size: int, lifts: Array) -> None:
    """As if sizes were normal, with one variance. That needs far fewer labels than a count for each band."""
    count = total = squares = 0
    for number in range(len(lifts)):
        count, total, squares = (
            count + sums[0, which, number],
            total + sums[1, which, number],
            squares + sums[2, which, number],
        )
    if count > LEAST_COUNT:
        mean = total / count
        precision = 1 / (squares / count - mean * mean + 1)
        for number in range(len(lifts)):
            shift = (sums[1, which, number] - mean * sums[0, which, number]) / (
                sums[0, which, number] + LEAST_COUNT
            )
            lifts[number] = bounded(shift * (size - mean - shift / 2) * precision, _MOST_TREND)


@helper
def learn(survey: Survey, inputs: Inputs, truth: int) -> None:
    sizes = survey.states.settings.of[survey.vertex]
    sizes[0], sizes[1] = (0, 0) if survey.of_rows else _setting(survey)


@helper
def count(survey: Survey, vertex: int, step: int, features: bool) -> None:
    settings, label = survey.states.settings, survey.labels.of[vertex]
    if not features and label != UNLABELLED and settings.of[vertex, 0]:
        settings.counts[_band(settings.of[vertex, 0]), _band(settings.of[vertex, 1]), label] += step
        for which in range(2):
            size = np.int64(settings.of[vertex, which])
            settings.sums[0, which, label] += step
            settings.sums[1, which, label] += step * size
            settings.sums[2, which, label] += step * size * size


@helper
def _setting(survey: Survey) -> tuple[int, int]:
    lists, around, total = survey.links.lists, walk(survey), 0
    for i in around:
        total += _size(lists[survey.links.neighbours[i].vertex].degree)
    return _size(lists[survey.vertex].degree), max(1, total // max(1, around.stop - around.start))


@helper
def _size(degree: int) -> int:
    bits = bit_length(degree | 1) - 1
    return 1 + max(0, _STEPS * bits + (_STEPS * degree >> bits) - _STEPS)


@helper
def _band(size: int) -> int:
    return min((size - 1) // _STEPS, _BANDS - 1)
