"""The active protocol: the learner chooses which labels it gets, and predicts the rest."""

from sapflow_protocols.errors import InputError
from sapflow_protocols.evaluation import active_signs, active_vertices
from sapflow_protocols.evaluation.dataset import Dataset
from sapflow_protocols.evaluation.findings import Findings
from sapflow_protocols.evaluation.settings import Settings
from sapflow_protocols.evaluation.tasks import Runner


def run(dataset: Dataset, settings: Settings, runner: Runner) -> Findings:
    if dataset.signed and settings.train:
        raise InputError("with signs, rho decides how many edges the protocol active asks about, not train")
    if not dataset.signed and settings.rho is not None:
        raise InputError("rho is for signs; with vertex labels, train sets the shares that are bought")
    return (active_signs if dataset.signed else active_vertices).run(dataset, settings, runner)
