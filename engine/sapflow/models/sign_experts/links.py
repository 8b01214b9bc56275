"""The links: the pair's, those that its ends share, and how many each end has, with a sign and without."""

import math
from typing import Any

from sapflow.compiled import helper, integer, real
from sapflow.graph.graph import Graph
from sapflow.graph.links import NO_LINK, attached_link, find_link
from sapflow.models.experts import ExpertState, Input, Inputs
from sapflow.models.sign_experts.survey import Survey, order_ends, smaller_end


def _degrees(end: str, plain: str) -> list[Input]:
    names = (f"{end}_links", plain), (f"{end}_unsigned_links", f"{plain}_unsigned")
    return [Input(0.0, 0.3, name, columns=("", undirected)) for name, undirected in names]


INPUTS = {
    "linked": Input(0.0, 1.0),
    "link_weight": Input(0.0, 0.5),
    "common_links": Input(0.0, 1.0),
    "source_links": _degrees("source", "fewer_links"),
    "target_links": _degrees("target", "more_links"),
}
BASELINE = False
_ALL, _UNSIGNED = range(2)
_LEAST_LINKED = 10  # labels with links, before links alone are evidence
_STORED = ("linked_labels", "weighed_labels", "usual_weight")


class Linked(ExpertState):
    linked_labels: int = integer()  # labels learned where an end had links,
    weighed_labels: int = integer()  # and where the pair had one
    usual_weight: float = real()  # the mean log weight of those
    last_weight: float = real()  # the log weight of the link last read

    def state(self, graph: Graph) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _STORED}

    def restore(self, state: dict[str, Any]) -> None:
        for name in _STORED:
            setattr(self, name, state[name])


STATE = Linked


@helper
def read(survey: Survey, row: Inputs) -> float:
    links, pairs, kept = survey.links, survey.signs.pairs, survey.states.linked
    source, target = survey.source, survey.target
    only_aside = survey.aside != 0 and find_link(pairs, source, target) != NO_LINK
    only_aside &= not row.reverse_negative + row.reverse_positive
    for end, inputs in ((source, row.source_links), (target, row.target_links)):
        degree = links.lists[end].degree
        inputs[_ALL] = math.log(1.0 + degree)
        inputs[_UNSIGNED] = math.log(1.0 + max(0, degree - (pairs.lists[end].degree - only_aside)))
    order_ends(survey, row.source_links, row.target_links)
    survey.informed |= kept.linked_labels >= _LEAST_LINKED and _has_links(row)
    if source != target and row.source_links[_ALL] and row.target_links[_ALL]:
        common, (_, far, stretch) = 0, smaller_end(links, source, target)
        for at in stretch:
            common += attached_link(links, far, links.neighbours[at].vertex) != NO_LINK
        row.common_links, link = math.log(1.0 + common), attached_link(links, source, target)
        if link != NO_LINK:
            row.linked, kept.last_weight = 1.0, math.log(links.records[link].weight)
            if kept.weighed_labels:
                row.link_weight = math.asinh(kept.last_weight - kept.usual_weight)
    return 0.0


@helper
def learn(survey: Survey, row: Inputs, positive: bool) -> None:
    kept = survey.states.linked
    kept.linked_labels += _has_links(row)
    if row.linked:
        kept.weighed_labels += 1
        kept.usual_weight += (kept.last_weight - kept.usual_weight) / kept.weighed_labels


@helper
def _has_links(row: Inputs) -> bool:
    return row.source_links[_ALL] + row.target_links[_ALL] > 0
