"""What a retraining hook is given."""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from sapflow.events.values import Name

if TYPE_CHECKING:
    from numpy import ndarray


class _Examples:
    number: int
    feature_names: list[str]
    labels: "ndarray"
    weights: "ndarray"

    def __len__(self) -> int:
        return len(self.labels)

    def __repr__(self) -> str:
        sizes = f"{len(self)} examples, {len(self.feature_names)} features"
        return f"<{type(self).__name__} {self.number}: {sizes}>"


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Batch(_Examples):
    """The training examples that a hook for signs is given, the oldest first.

    Attributes:
        number: The number of the retraining run, counted from 1.
        edges: Each example's pair of vertices.
        features: A matrix with a row for each example. It holds the experts' inputs just before the sign
            came, `online_log_odds`, and the 256 commonest described features, such as `pair.amount` or
            `target.country=NL`. An absent feature is 0.
        feature_names: The names of the matrix's columns.
        labels: Each example's sign as -1 or 1, whatever `edge_labels` calls them.
        weights: The FPTAS weights, which sum to 1 and keep the pairs of a few hubs from dominating.
    """

    number: int
    edges: list[tuple[Name, Name]]
    features: "ndarray"
    feature_names: list[str]
    labels: "ndarray"
    weights: "ndarray"

    @property
    def sample_weight(self) -> "ndarray":
        """The weights scaled to a mean of 1, as scikit-learn's regularisation expects."""
        return self.weights * len(self)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class VertexBatch(_Examples):
    """The training examples that a hook for vertices is given, the oldest first.

    Attributes:
        number: The number of the retraining run, counted from 1.
        vertices: Each example's vertex, or None if that has expired.
        features: A matrix with a row for each example, as it stood when its answer was served. A missing
            value is NaN.
        feature_names: The names of the matrix's columns, as in `Engine.inputs`.
        labels: Each example's class. If the classes are of several types, they are all given as text.
        weights: Like `sample_weight`, but they sum to 1. Under `typed`, rows with exactly two links also
            get the FPTAS weights of their pairs of entities.
        sample_weight: The weights to pass to `fit`, which the built-in trees use too. They have a mean of
            1, and only make up for old examples of the common classes that were dropped to save room.

    Example:
        >>> from sapflow import Engine
        >>> batches = []
        >>> engine = Engine.from_edges([(v, v + 1) for v in range(200)], vertex_hook=batches.append)
        >>> engine.load_labels({v: v % 2 for v in range(200)})
        >>> "degree" in batches[0].feature_names
        True
    """

    number: int
    vertices: list[Name | None]
    features: "ndarray"
    feature_names: list[str]
    labels: "ndarray"
    weights: "ndarray"
    sample_weight: "ndarray"


Hook = Callable[[Any], object]
"""It takes a `Batch` of signs, or a `VertexBatch`."""
