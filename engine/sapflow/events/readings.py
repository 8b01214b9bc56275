"""The shapes of what the reads give, and their limits. docs/queue.md describes the reads."""

from typing import Any, Literal, NotRequired, TypedDict, get_args

from sapflow.events.values import Feature, Label, Name

MAX_TOP = 10_000
MAX_PAGE = 1000  # of neighbours, and of alerts
Order = Literal["probability", "value"]
ORDERS = get_args(Order)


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
    expected_loss: NotRequired[float]


class Top(TypedDict):
    vertices: list[Ranked]


class Closed(TypedDict):
    reason: str | None
    by: Name | None


class Neighbour(TypedDict):
    vertex: Name
    weight: float
    label: Label | None
    assumed: NotRequired[bool]
    closed: NotRequired[Closed]
    roles: NotRequired[list[str]]


class EntityRow(TypedDict):
    """`probabilities` are the current ones, or for a labelled row those that it was served with."""

    vertex: Name
    time: float | None
    values: dict[str, Feature]
    probabilities: dict[str, float]
    label: Label | None
    assumed: NotRequired[bool]
    closed: NotRequired[Closed]


class VertexPage(TypedDict):
    vertex: Name
    type: str | None
    label: Label | None
    assumed: NotRequired[Label]
    by: NotRequired[Name]
    closed: NotRequired[Closed]
    features: dict[str, Feature]
    degree: int
    neighbours: list[Neighbour]
    rows: NotRequired[list[EntityRow]]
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
