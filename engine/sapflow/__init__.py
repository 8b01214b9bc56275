"""Online prediction on graphs. The names listed here are public; submodules are not."""

from sapflow.lazy import lazy_names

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
