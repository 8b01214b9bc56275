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
    """The examples of one retraining run, oldest first. docs/retraining.md describes each field."""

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
    """The examples of one retraining run for vertices, oldest first.

    Args:
        number: 1 for the first run.
        vertices: Their names, or None for one that has expired.
        features: A row for each, as it stood when its answer was served. NaN is for what it had none of.
        feature_names: The columns, as in `Engine.inputs`.
        labels: Their classes.
        weights: They sum to 1, and include the FPTAS weights of rows between two entities.
        sample_weight: What the built-in trees use, to pass to `fit`: it only undoes the thinning.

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
