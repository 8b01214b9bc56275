"""The shapes of the dicts that an engine reports. docs/reference/summary.md says what each key means."""

from typing import NotRequired, TypedDict

from sapflow.events.values import Name

Share = float | None
"""None where there is nothing to take a share of."""


class Trials(TypedDict):
    trials: int
    mistakes: int


class Detection(TypedDict):
    precision: Share
    recall: Share


class Threshold(Detection):
    threshold: float


class ClassScores(Detection):
    trials: int
    average_precision: Share
    thresholds: list[Threshold]


class Baseline(TypedDict):
    mistakes: int
    error: Share


class Quality(Trials, Baseline):
    log_loss: Share
    calibration_error: Share
    classes: dict[str, ClassScores]


class Scores(Quality):
    corrections: int
    recent_trials: int
    recent_error: Share
    served: Trials
    unserved: Trials
    served_scores: Quality
    unserved_scores: Quality
    baselines: dict[str, Baseline]


class Sizes(TypedDict):
    vertices: int
    links: int
    labelled_vertices: int
    labelled_edges: int
    classes: int


class Run(TypedDict):
    number: int
    examples: int
    objective: float | None
    gap: float | None
    converged: bool | None
    effective_size: float | None
    seconds: float | None
    failure: str | None
    features_left_out: int


class Runs(TypedDict):
    runs: int
    failures: int
    skipped: int
    model: str | None
    last: Run | None
    last_failure: str | None


class Counts(TypedDict):
    events: int
    rejected: int
    duplicates: int
    ignored_keys: int
    raised_weights: int
    dropped_predictions: int


class Expired(TypedDict):
    links: int
    labels: int
    signs: int
    pair_features: int
    vertices: int


class Assumed(TypedDict):
    labels: int
    waiting: int
    total: int
    overturned: int
    closed: NotRequired[int]


class TypeCounts(Trials):
    vertices: int


class Timed(TypedDict):
    """The keys that only an engine with a clock has."""

    clock: NotRequired[float | None]
    leaps: NotRequired[int]
    expired: NotRequired[Expired]
    assumed: NotRequired[Assumed]
    withdrawn_mistakes: NotRequired[dict[str, int]]
    types: NotRequired[dict[str, TypeCounts]]


class LeftOut(TypedDict, total=False):
    """What the models have no room for."""

    categories: int
    classes: list[str]
    roles: list[str]


class Summary(Counts, Timed):
    """What `Engine.summary` returns. It is a plain dict, and this class declares its keys."""

    waiting_predictions: int
    model: str
    graph: Sizes
    vertex: Scores
    edge: Scores
    retraining: Runs
    vertex_retraining: Runs
    alerts: NotRequired[int]
    closed: NotRequired[int]
    left_out: NotRequired[LeftOut]
    warnings: list[str]


class Partition(TypedDict):
    forks: list[Name]
    hinge_trees: list[dict[str, list[Name]]]
