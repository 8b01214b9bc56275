"""What a retraining hook is given."""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING

from sapflow.events.values import Name

if TYPE_CHECKING:
    from numpy import ndarray


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Batch:
    """The examples of one retraining run, oldest first. docs/retraining.md describes each field."""

    number: int
    edges: list[tuple[Name, Name]]
    features: "ndarray"
    feature_names: list[str]
    labels: "ndarray"
    weights: "ndarray"

    def __len__(self) -> int:
        return len(self.labels)

    def __repr__(self) -> str:
        return f"<Batch {self.number}: {len(self)} examples, {len(self.feature_names)} features>"

    @property
    def sample_weight(self) -> "ndarray":
        """The weights scaled to a mean of 1, as scikit-learn's regularisation expects."""
        return self.weights * len(self)


Hook = Callable[[Batch], object]
