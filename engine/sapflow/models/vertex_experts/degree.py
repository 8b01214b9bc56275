"""Which classes are common among vertices of about this degree."""

from sapflow.compiled import helper
from sapflow.models.experts import Input, Inputs
from sapflow.models.vertex_experts.survey import Survey, best, write_lifts
from sapflow.models.vertex_experts.tallies import band

INPUTS = {"degree_lift": Input((0.8, 0.3, 0.3, 0.3, 0.3, 0.3), 0.1)}


@helper
def read(survey: Survey, inputs: Inputs) -> int:
    degree = survey.links.lists[survey.vertex].degree
    write_lifts(survey, survey.tallies.bands[band(degree)], inputs.degree_lift)
    return best(survey, inputs, inputs.degree_lift, True)
