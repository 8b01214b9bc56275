"""The engine as a scikit-learn classifier, for a fixed graph."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from sapflow.engine import Engine
from sapflow.events.answers import Prediction
from sapflow.events.values import Given, NetworkxGraph, SparseMatrix, as_flag, is_missing, plain, text_of
from sapflow.loading import graphs
from sapflow.loading.features import describe_all, described
from sapflow.offline.labelling import learn_labels
from sapflow.tables.frames import Frame, is_frame, values_of

GivenVertices = ArrayLike | Iterable[Given]


class GraphClassifier(ClassifierMixin, BaseEstimator):
    """Label the vertices of `graph`. The samples `X` are vertices, so no label has to mean "unknown".

    It gives the answers of `sapflow predict`.

    Args:
        graph: A networkx graph, a SciPy sparse matrix, or edges as `Engine.from_edges` takes them.
        features: As for `Engine.from_edges`. A column that holds the class is left out.
        model: As for `Engine`.
        trees: As for `Engine`.
        seed: As for `Engine`.
        coupling: As for `Engine`.
        diffuse: Refine the blend's answers by diffusing the labels over the whole graph.

    Example:
        >>> model = GraphClassifier([("a", "b"), ("c", "d")]).fit(["a", "c"], ["spam", "ham"])
        >>> model.predict(["b", "d"]).tolist()
        ['spam', 'ham']
    """

    def __init__(
        self,
        graph: NetworkxGraph | SparseMatrix | graphs.GivenEdges | None = None,
        features: graphs.Table | None = None,
        *,
        model: str = "blend",
        trees: int | None = None,
        seed: int = 0,
        coupling: float = 2.0,
        diffuse: bool = True,
    ) -> None:
        self.graph = graph
        self.features = features
        self.model = model
        self.trees = trees
        self.seed = seed
        self.coupling = coupling
        self.diffuse = diffuse

    def fit(self, X: GivenVertices, y: ArrayLike) -> Self:
        """Learn the labels `y` of the vertices `X`."""
        vertices, labels = _vertices(X), column_or_1d(y, warn=True)
        if len(vertices) != len(labels) or not vertices:
            raise ValueError(f"fit needs a label for each vertex, not {len(labels)} for {len(vertices)}")
        if any(map(is_missing, labels)):
            raise ValueError("y has a missing label: pass only the labelled vertices to fit")
        check_classification_targets(labels)
        classes, codes = np.unique(labels, return_inverse=True)
        # Stand-ins that the engine takes, and that sort as the classes' texts do, since ties go by that.
        ranks = np.argsort(np.argsort([text_of(plain(label)) for label in classes], kind="stable"))
        names = [f"{rank:05}" for rank in ranks.tolist()]
        known = {vertex: names[code] for vertex, code in zip(vertices, codes.tolist(), strict=True)}
        engine = self._engine(len(classes))
        if self.features is not None:
            pairs = list(zip(vertices, labels.tolist(), strict=True))
            rows = described(self.features, [*engine.vertices(), *map(plain, vertices)], pairs, y)
            describe_all(engine, rows, rows.values())
        self._labelling = learn_labels(engine, known, as_flag(self.diffuse, "diffuse"))
        self.classes_ = classes
        self._columns: dict[Any, int] = {name: column for column, name in enumerate(names)}
        return self

    def predict(self, X: GivenVertices) -> NDArray[Any]:
        """The likeliest of `classes_` for each of the vertices `X`."""
        columns = [self._columns[answer.label] for answer in self._answers(X)]
        return self.classes_[np.array(columns, int)]

    def predict_proba(self, X: GivenVertices) -> NDArray[np.float64]:
        """A row for each of the vertices `X`, and a column for each of `classes_`."""
        rows = [[a.probabilities.get(name, 0.0) for name in self._columns] for a in self._answers(X)]
        return np.array(rows, float).reshape(len(rows), len(self.classes_))

    def _engine(self, classes: int) -> Engine:
        if self.graph is None:
            raise ValueError("GraphClassifier needs a graph: GraphClassifier(graph).fit(vertices, labels)")
        engine = Engine(self.model, self.trees, self.seed, coupling=self.coupling, max_classes=classes)
        graphs.from_any(engine, self.graph)
        return engine

    def _answers(self, X: GivenVertices) -> list[Prediction]:
        check_is_fitted(self)
        return self._labelling.answers(_vertices(X))

    def __sklearn_tags__(self) -> Any:
        """`X` is a list or one column of names, and no table of numbers."""
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = tags.input_tags.string = tags.input_tags.categorical = True
        tags.input_tags.two_d_array = False
        return tags


def _vertices(X: Any) -> list[Any]:
    X = np.column_stack(Frame(X, "vertices").columns) if is_frame(X) else values_of(X)
    array = np.asarray(X if hasattr(X, "shape") else list(X), object)
    if array.ndim not in (1, 2) or array.shape[1:] not in ((), (1,)):
        raise ValueError(f"X must be a list or one column of vertices, not of shape {array.shape}")
    return array.ravel().tolist()
