"""The units of work. Each depends only on the data, the settings and itself, so any machine can run it."""

import functools
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
from msgspec.structs import replace as replace_fields

from sapflow.compiled import Array
from sapflow.events.options import Options
from sapflow_protocols.evaluation import bounds
from sapflow_protocols.evaluation.adversary import xi
from sapflow_protocols.evaluation.dataset import Dataset, Topology, labelling
from sapflow_protocols.evaluation.forests import rooted
from sapflow_protocols.evaluation.metrics import Quality, quality
from sapflow_protocols.evaluation.models.catalogue import is_built_in, make_model
from sapflow_protocols.evaluation.models.line import line_of
from sapflow_protocols.evaluation.plans import plan_of, training_size
from sapflow_protocols.evaluation.predictor import Context
from sapflow_protocols.evaluation.settings import Settings

Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]
Progress = Callable[[float, float | None], None]
_CURVE_POINTS, _BOUND_POINTS = 200, 25


class Task(Protocol):
    def perform(self, dataset: Dataset, settings: Settings) -> Any: ...


@dataclass
class Runner:
    """Runs tasks through a function like `map`, which gets the data once for all of them."""

    dataset: Dataset
    settings: Settings
    mapper: Mapper = map
    progress: Progress | None = None

    def __call__(self, tasks: Sequence[Task]) -> dict[Any, Any]:
        """Each task's result, by task."""
        results: list[Any] = []
        show = self.progress or (lambda done, total: None)
        show(0, len(tasks))
        for result in self.mapper(functools.partial(_perform, self.dataset, self.settings), tasks):
            results.append(result)
            show(len(results), len(tasks))
        return dict(zip(tasks, results, strict=True))


def _perform(dataset: Dataset, settings: Settings, task: Task) -> Any:
    return task.perform(dataset, settings)


class Outcome(NamedTuple):
    """`curve` holds the mistakes so far at `checkpoints(trials)`."""

    quality: Quality
    seconds: float
    curve: Array
    coin_mistakes: int


class Trial(NamedTuple):
    """One model in one run: online, or with `train` in batch. `trees` overrides the committee's size."""

    model: Any
    run: int
    train: float | None = None
    trees: int | None = None

    def perform(self, dataset: Dataset, settings: Settings) -> Outcome:
        if self.train is not None and settings.protocol != "batch":  # a side study for the report
            settings = replace(settings, protocol="batch", order="random", delay=0, budget=None)
        context, targets, labels, _, coins = plan_of(dataset, settings, self.run)
        if trees := self.trees or (self.model == "blend" and settings.blend_trees):
            context = replace(context, options=replace_fields(context.options, trees=trees))
        if is_built_in(self.model):
            _warm_up(self.model, context.signed, context.tree_kind, self.train is None)
        known = 0 if self.train is None else training_size(self.train, len(labels))
        start = time.perf_counter()
        model = make_model(self.model, context)
        if self.train is None:
            answers = model.online(targets, labels, settings.delay)
        else:
            answers = model.batch(targets[:known], labels[:known], targets[known:])
        seconds = time.perf_counter() - start
        wrong = answers.guesses != labels[known:]
        curve = np.concatenate([[0], wrong.cumsum()])[checkpoints(len(wrong))]
        return Outcome(quality(answers, labels[known:]), seconds, curve, int(wrong[:coins].sum()))


class Theory(NamedTuple):
    """One run's cuts, and for each model each forest's bound after the first `rounds` labels."""

    graph_cut: bounds.Cut
    forest_cuts: list[bounds.Cut]
    xis: list[int]
    rounds: Array
    upper: dict[str, Array]
    acyclic: bool
    budget: float | None
    coins: int


class Analysis(NamedTuple):
    run: int

    def perform(self, dataset: Dataset, settings: Settings) -> Theory:
        context, targets, labels, budget, coins = plan_of(dataset, settings, self.run)
        network, known = context.network, labelling(context.network.size, targets, labels)
        drawn = settings.charts and settings.protocol != "batch"
        rounds = checkpoints(len(labels), _BOUND_POINTS) if drawn else np.array([len(labels)])
        stages = [labelling(network.size, targets[:t], labels[:t]) for t in rounds]
        cuts, xis, wta, dprop = [], [], [], []
        for forest in context.forests():
            cut, lightest = bounds.forest_cut(forest, known)
            cuts.append(cut)
            xis.append(lightest if budget is None else xi(forest.weights, budget))
            tree = rooted(forest)
            line = line_of(tree)
            wta.append([bounds.wta_bound(line, stage) for stage in stages])
            dprop.append([bounds.dprop_bound(tree, stage, context.options.coupling) for stage in stages])
        acyclic = len(forest.weights) == len(network.weights)
        upper = {"wta": np.array(wta), "dprop": np.array(dprop)}
        return Theory(bounds.cut(network, known), cuts, xis, rounds, upper, acyclic, budget, coins)


def checkpoints(trials: int, count: int = _CURVE_POINTS) -> Array:
    return np.unique(np.linspace(0, trials, count + 1).round().astype(np.int64))


@functools.cache
def _warm_up(model: str, signed: bool, tree_kind: str, online: bool) -> None:
    """Load a model's compiled code, retraining's too, on a small ring, so that its first time is fair."""
    ring = np.arange(40)
    network, labels = Topology([*range(len(ring))], ring, np.roll(ring, 1), np.ones(len(ring))), ring % 2
    targets = np.column_stack([network.sources, network.targets]) if signed else ring
    predictor = make_model(model, Context(network, [-1, 1], signed, Options(retrain_every=20), tree_kind))
    if online:
        predictor.online(targets, labels)
    else:
        predictor.batch(targets[:-1], labels[:-1], targets[-1:])
