"""The shapes of what the reads give, and their limits. docs/queue.md describes the reads."""

from typing import Any, Literal, NotRequired, TypedDict

from sapflow.events.values import Feature, Label, Name

MAX_TOP = 10_000
MAX_PAGE = 1000  # of neighbours, and of alerts


class Answer(TypedDict):
    """What `Prediction.to_dict` gives."""

    id: NotRequired[Name]
    vertex: NotRequired[Name]
    edge: NotRequired[list[Name]]
    label: Label | None
    probabilities: dict[str, float]
    basis: Literal["none", "prior", "evidence", "known"]
    missing: NotRequired[list[str]]
    explanation: NotRequired[dict[str, Any]]
    meta: NotRequired[Any]


class Ranked(TypedDict):
    vertex: Name
    probability: float


class Top(TypedDict):
    vertices: list[Ranked]


class Neighbour(TypedDict):
    vertex: Name
    weight: float
    label: Label | None
    assumed: NotRequired[bool]
    roles: NotRequired[list[str]]


class VertexPage(TypedDict):
    vertex: Name
    type: str | None
    label: Label | None
    assumed: NotRequired[Label]
    features: dict[str, Feature]
    degree: int
    neighbours: list[Neighbour]
    next: int | None
    answer: Answer


class Alert(TypedDict):
    number: int
    vertex: Name
    label: Label
    probability: float
    time: float | None


class Alerts(TypedDict):
    alerts: list[Alert]


class Watching(TypedDict):
    label: Label
    type: str | None
    above: float
    flagged: int
    vertices: list[Ranked]


class Watches(TypedDict):
    watches: list[Watching]
