"""The engine as a scikit-learn classifier, for a fixed graph."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from sapflow.adapters import graphs
from sapflow.adapters.batch import describe_all, feature_rows
from sapflow.engine import Engine


class GraphClassifier(ClassifierMixin, BaseEstimator):
    """Label the vertices of `graph`. The samples `X` are vertices, so no label has to mean "unknown".

    `graph` is a networkx graph, a SciPy sparse matrix, or edges as `Engine.from_edges` takes them.
    `features` is a data frame indexed by vertex, or a matrix with a row for each of the vertices 0, 1, ...
    The other parameters are the engine's.
    """

    def __init__(
        self,
        graph: Any = None,
        features: Any = None,
        *,
        model: str = "blend",
        trees: int = 8,
        seed: int = 0,
        coupling: float = 2.0,
    ) -> None:
        self.graph = graph
        self.features = features
        self.model = model
        self.trees = trees
        self.seed = seed
        self.coupling = coupling

    def fit(self, X: Any, y: Any) -> "GraphClassifier":
        """Learn the labels `y` of the vertices `X`."""
        vertices, y = _vertices(X), column_or_1d(y, warn=True)
        if len(vertices) != len(y) or not vertices:
            raise ValueError(f"fit needs a label for each vertex, not {len(y)} for {len(vertices)}")
        if any(map(graphs.is_missing, y)):
            raise ValueError("y has a missing label: pass only the labelled vertices to fit")
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        engine = self._engine(len(classes))
        engine.load_labels(zip(vertices, codes.tolist(), strict=True))
        self.classes_, self._fitted = classes, engine
        return self

    def predict(self, X: Any) -> np.ndarray:
        codes = [answer.label for answer in self._answers(X)]
        return self.classes_[np.array(codes, int)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """A row for each vertex, and a column for each of `classes_`."""
        answers = self._answers(X)
        rows = [
            [answer.probabilities.get(code, 0.0) for code in range(len(self.classes_))] for answer in answers
        ]
        return np.array(rows, float).reshape(len(answers), len(self.classes_))

    def _engine(self, classes: int) -> Engine:
        if self.graph is None:
            raise ValueError("GraphClassifier needs a graph: GraphClassifier(graph).fit(vertices, labels)")
        engine = Engine(
            model=self.model, trees=self.trees, seed=self.seed, coupling=self.coupling, max_classes=classes
        )
        if sparse.issparse(self.graph):
            graphs.from_scipy(engine, self.graph)
        elif hasattr(self.graph, "nodes"):
            graphs.from_networkx(engine, self.graph)
        else:
            graphs.from_edges(engine, self.graph)
        if hasattr(self.features, "columns"):
            numeric = self.features.select_dtypes("number")
            others = {str(c): list(self.features[c]) for c in self.features if c not in numeric}
            rows = feature_rows(numeric.to_numpy(float, na_value=np.nan), list(map(str, numeric)), others)
            describe_all(engine, self.features.index, rows)
        elif self.features is not None:
            describe_all(engine, range(np.shape(self.features)[0]), feature_rows(self.features))
        return engine

    def _answers(self, X: Any) -> list[Any]:
        check_is_fitted(self)
        return self._fitted.apply({"op": "predict", "vertex": v, "record": False} for v in _vertices(X))

    def __getstate__(self) -> dict[str, Any]:
        """Compiled structures cannot be copied or sent to another process; the engine's state can."""
        state = dict(super().__getstate__())
        return state | ({"_fitted": self._fitted.state()} if "_fitted" in state else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(
            state | ({"_fitted": Engine.from_state(state["_fitted"])} if "_fitted" in state else {})
        )


def _vertices(X: Any) -> list[Any]:
    array = np.asarray(X if hasattr(X, "shape") else list(X), object)
    if array.ndim not in (1, 2) or array.shape[1:] not in ((), (1,)):
        raise ValueError(f"X must be a list or one column of vertices, not of shape {array.shape}")
    return array.ravel().tolist()
