"""Online prediction on graphs. The names listed here are public; submodules are not."""

from typing import TYPE_CHECKING

from sapflow.lazy import lazy_names

if TYPE_CHECKING:
    from sapflow.adapters.estimator import GraphClassifier as GraphClassifier
    from sapflow.adapters.river import RiverClassifier as RiverClassifier
    from sapflow.answers import Prediction as Prediction
    from sapflow.engine import Engine as Engine
    from sapflow.errors import EventError as EventError
    from sapflow.retraining.bounds import exponential_weights_bound as exponential_weights_bound
    from sapflow.retraining.bounds import rkhs_bound as rkhs_bound
    from sapflow.retraining.kernel import DataDependentKernel as DataDependentKernel
    from sapflow.retraining.learners import ExponentialWeightsClassifier as ExponentialWeightsClassifier
    from sapflow.retraining.learners import KernelClassifier as KernelClassifier
    from sapflow.retraining.weights import edge_weights as edge_weights
    from sapflow.selection.centers import k_centers as k_centers
    from sapflow.selection.resistance import p_resistance as p_resistance
    from sapflow.selection.suggestions import suggest as suggest
    from sapflow.trees.mrf import TreeMRF as TreeMRF

_HOMES = {
    "Engine": "engine",
    "EventError": "errors",
    "Prediction": "answers",
    "TreeMRF": "trees.mrf",
    "GraphClassifier": "adapters.estimator",
    "RiverClassifier": "adapters.river",
    "edge_weights": "retraining.weights",
    "DataDependentKernel": "retraining.kernel",
    "exponential_weights_bound": "retraining.bounds",
    "rkhs_bound": "retraining.bounds",
    "ExponentialWeightsClassifier": "retraining.learners",
    "KernelClassifier": "retraining.learners",
    "p_resistance": "selection.resistance",
    "k_centers": "selection.centers",
    "suggest": "selection.suggestions",
}
__all__ = list(_HOMES)
__getattr__ = lazy_names(globals(), _HOMES)
