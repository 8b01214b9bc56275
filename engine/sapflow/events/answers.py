"""What the engine says to a question."""

from typing import Any

import msgspec

from sapflow.events.values import Label, Name, text_of

BASES = ("none", "prior", "evidence", "known")
NONE, PRIOR, EVIDENCE, KNOWN = range(4)


class Prediction(msgspec.Struct, repr_omit_defaults=True, gc=False):
    """The answer about one vertex or one edge.

    Attributes:
        label: The likeliest class, or None if the basis is "none".
        probabilities: The probability of each class that exists, by its label.
        basis: What the answer rests on: "known", "evidence", "prior" or "none".
        vertex: The vertex that was asked about, or None for an edge.
        edge: The pair that was asked about, or None for a vertex.
        id: The question's `id`, if it had one.
        meta: The question's `meta`, if it had any.
        explanation: How the answer came about, if the question asked for that.
        missing: Under a schema, the columns that a row built by hand still lacks, if there are any.
        model: Under a schema, the number of the model that gave it, or 0 before the first is trained.

    Example:
        >>> Prediction("spam", {"spam": 1.0}, "known", "ann").to_dict()
        {'vertex': 'ann', 'label': 'spam', 'probabilities': {'spam': 1.0}, 'basis': 'known'}
    """

    label: Label | None
    probabilities: dict[Label, float]
    basis: str
    vertex: Name | None = None
    edge: tuple[Name, Name] | None = None
    id: Name | None = None
    meta: Any = None
    explanation: dict[str, Any] | None = None
    missing: list[str] | None = None
    model: int | None = None

    def to_dict(self) -> dict[str, Any]:
        """The answer as it is written to logs and sent to clients."""
        answer: dict[str, Any] = {} if self.id is None else {"id": self.id}
        if self.edge is None:
            answer["vertex"] = self.vertex
        else:
            answer["edge"] = list(self.edge)
        answer["label"] = self.label
        answer["probabilities"] = {text_of(label): p for label, p in self.probabilities.items()}
        answer["basis"] = self.basis
        if self.model is not None:
            answer["model"] = self.model
        if self.missing is not None:
            answer["missing"] = self.missing
        if self.explanation is not None:
            answer["explanation"] = self.explanation
        if self.meta is not None:
            answer["meta"] = self.meta
        return answer
