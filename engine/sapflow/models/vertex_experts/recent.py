"""Which classes are common among the latest labels."""

from sapflow.compiled import helper
from sapflow.models.experts import Input, Inputs
from sapflow.models.vertex_experts.survey import Survey, best, write_lifts

INPUTS = {"recent_lift": Input(0.0, 0.02)}


@helper
def read(survey: Survey, inputs: Inputs) -> int:
    if not survey.in_sorted_files:
        write_lifts(survey, survey.tallies.recent, inputs.recent_lift)
    return best(survey, inputs, inputs.recent_lift, True)
