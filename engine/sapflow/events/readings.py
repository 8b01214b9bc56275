"""The shapes of what the reads give, and their limits."""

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
    model: NotRequired[int]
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


class Validation(TypedDict):
    """The log loss of a new model on labels that were held out, and that of the one in use then."""

    labels: int
    log_loss: float
    against: int
    its_log_loss: float


class ModelScores(TypedDict):
    """Of the answers that it gave, as far as their labels have come."""

    rows: int
    trials: int
    error: float | None
    log_loss: float | None
    average_precision: float | None


class KeptModel(ModelScores):
    number: int
    time: float | None
    labels: int
    examples: int
    kind: Literal["built-in", "hook"]
    refused: bool
    can_pin: bool
    validation: Validation | None


class Models(TypedDict):
    current: int
    pinned: bool
    models: list[KeptModel]


class Measure(TypedDict):
    """A share `now`, and among what the model `learned` from. A `drift` of 1 or more is a break."""

    now: float | None
    learned: float | None
    drift: float
    broken: bool
    breaks: int
    history: list[float]


class Bin(TypedDict):
    title: str
    now: float
    learned: float


class Distribution(Measure):
    """Its shares are those of the values that differ most, which `of` names."""

    of: str | None
    bins: list[Bin]
    median: NotRequired[dict[str, float | None]]


class ColumnDrift(TypedDict):
    kind: str
    missing: Measure
    unseen: NotRequired[Measure]
    size: NotRequired[Distribution]
    distribution: Distribution


class LabelFlow(TypedDict):
    """`now` and `learned` are labels for each row. `silence` counts the rows since the last label."""

    now: float | None
    learned: float | None
    silence: int
    broken: bool


class LabelDrift(TypedDict):
    classes: Distribution
    delay: Distribution
    rate: LabelFlow


class Restart(TypedDict):
    """A producer's `number` has gone back from its `last`."""

    producer: str
    number: int
    last: int
    skipped: int


NEARLY_FULL = 0.8  # the share of a limit at which a warning starts


class Limit(TypedDict):
    used: int
    limit: int


class Drift(TypedDict):
    model: int
    rows: int
    columns: dict[str, ColumnDrift]
    score: Distribution | None
    labels: LabelDrift | None
    behind: float
    restarts: list[Restart]
    limits: dict[str, Limit]
    warnings: list[str]


class PastAnswer(TypedDict):
    """`reasons` speak for its `label`, and `against` for the likeliest other."""

    time: float
    label: Label | None
    probabilities: dict[str, float]
    basis: str
    model: int | None
    values: dict[str, Feature]
    reasons: list[dict[str, Any]]
    against: list[dict[str, Any]]


class PastLabel(TypedDict):
    """A delete and a close have no `label`."""

    time: float
    op: Literal["update", "delete", "close"]
    label: Label | None
    by: str | None
    reason: NotRequired[str]


class History(TypedDict):
    vertex: str
    answers: list[PastAnswer]
    labels: list[PastLabel]
