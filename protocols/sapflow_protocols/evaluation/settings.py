"""How an evaluation is run, with the valid range of each choice."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

from sapflow.events.checks import count
from sapflow.events.errors import brief
from sapflow.events.options import LONE_TREES, Options
from sapflow_protocols.errors import InputError
from sapflow_protocols.evaluation.forests import TREE_KINDS

ORDERS = ("random", "file", "time", "hostile")
TRAINING_SHARES = (0.05, 0.1, 0.25)
MAX_RUNS = 10_000
_PROTOCOLS_OF = {
    "order": ("online", "batch"),
    "delay": ("online",),
    "train": ("batch", "active"),
    "budget": ("adversarial",),
    "rho": ("active",),
}


@dataclass(frozen=True)
class Settings:
    """`models` holds names, MODULE:CLASS references and classes; none means all that fit."""

    protocol: str = "online"
    models: tuple[Any, ...] = ()
    runs: int = 3
    order: str = "random"
    delay: int = 0
    train: tuple[float, ...] = ()
    budget: float | None = None
    rho: float | None = None
    tree_kind: str = "engine"
    exact: bool = False
    options: Options = field(default_factory=lambda: Options(trees=LONE_TREES))
    blend_trees: int | None = None  # where the blend does not have as many as the committees
    retrain_hook: Callable[..., Any] | None = None
    vertex_hook: Callable[..., Any] | None = None
    charts: bool = False

    def __post_init__(self) -> None:
        choose("order", self.order, ORDERS)
        choose("tree kind", self.tree_kind, TREE_KINDS)
        count("runs", self.runs, 1, MAX_RUNS)
        count("delay", self.delay, 0, 2**31 - 1)
        for share in self.train:
            if not isinstance(share, Real) or not 0 < float(share) < 1:
                raise InputError(f"train must be a fraction above 0 and below 1, not {brief(share)}")
        if self.budget is not None and not (isinstance(self.budget, Real) and 0 <= self.budget < math.inf):
            raise InputError(f"budget must be a finite cut weight from 0 up, not {brief(self.budget)}")
        if self.options.keep_links or self.options.keep_labels or self.options.assume_after:
            raise InputError(
                "an evaluation holds the graph still, so nothing expires and nothing is assumed: "
                "write the files out with `sapflow convert`, and give these options to `sapflow replay`"
            )
        for name, protocols in _PROTOCOLS_OF.items():
            if getattr(self, name) != getattr(Settings, name) and self.protocol not in protocols:
                raise InputError(f"{name} is for the protocol {' or '.join(protocols)}, not {self.protocol}")

    def seed_of(self, run: int) -> int:
        """Run r is run 0 of the seed plus r, so any run can be repeated alone."""
        seed = self.options.seed + run
        return seed if seed < 2**64 else seed - 2**64


def choose(what: str, given: object, known: Collection[str]) -> None:
    if not isinstance(given, str) or given not in known:
        raise InputError(f"unknown {what} {brief(given)}: choose from {', '.join(known)}")
