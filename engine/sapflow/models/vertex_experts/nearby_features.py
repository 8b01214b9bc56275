"""A softmax regression on the mean of the features within two links."""

from sapflow.compiled import helper, on_demand
from sapflow.graph.features import SparseRows
from sapflow.graph.links import Links, entries
from sapflow.models.experts import Input, Inputs
from sapflow.models.vertex_experts.regression import POOLED, Regression, add, descend, regress
from sapflow.models.vertex_experts.survey import Survey, best

INPUTS = {"pooled_regression": Input(0.5, 0.15)}
STATE = Regression
POOL_DEGREE, POOL_ENTRIES = 64, 8192
"""The mean goes through no vertex with more links, and takes no hop that brings it past these entries."""


@helper
def read(survey: Survey, inputs: Inputs) -> int:
    regression = survey.states.regression
    if regression.described:
        _pool(regression, survey.links, survey.features, survey.vertex)
        survey.described |= regress(regression, POOLED, inputs.pooled_regression)
    return best(survey, inputs, inputs.pooled_regression, False)


@helper
def learn(survey: Survey, inputs: Inputs, truth: int) -> None:
    descend(survey.states.regression, POOLED, inputs.pooled_regression, truth)


@on_demand
def _pool(regression: Regression, links: Links, rows: SparseRows, vertex: int) -> None:
    """Add the features where a random walk that may stand still is after two steps."""
    if not 0 < links.lists[vertex].degree <= POOL_DEGREE:
        return
    first_hop = second_hop = 0
    for i in entries(links, vertex):
        other = links.neighbours[i].vertex
        first_hop += rows.lengths[other]
        if links.lists[other].degree <= POOL_DEGREE:
            for j in entries(links, other):
                second_hop += rows.lengths[links.neighbours[j].vertex]
    if first_hop > POOL_ENTRIES:
        return
    stay, per_weight = _chances(links, vertex)
    home = stay * stay
    for i in entries(links, vertex):
        other, rest = links.neighbours[i].vertex, 1.0
        arrive = per_weight * links.records[links.neighbours[i].link].weight
        if links.lists[other].degree <= POOL_DEGREE and first_hop + second_hop <= POOL_ENTRIES:
            rest, onwards = _chances(links, other)
            for j in entries(links, other):
                mass = arrive * onwards * links.records[links.neighbours[j].link].weight
                if links.neighbours[j].vertex == vertex:
                    home += mass
                else:
                    add(regression, rows, links.neighbours[j].vertex, mass)
        add(regression, rows, other, arrive * (stay + rest))
    add(regression, rows, vertex, home)


@helper
def _chances(links: Links, vertex: int) -> tuple[float, float]:
    """The chance to stand still, which weighs as the mean link does, and to take a link of weight 1."""
    stay, total = 1 / (links.lists[vertex].degree + 1), 0.0
    for i in entries(links, vertex):
        total += links.records[links.neighbours[i].link].weight
    return stay, (1 - stay) / total
