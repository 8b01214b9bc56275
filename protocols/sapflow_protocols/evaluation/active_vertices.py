"""Error against labels bought, for each strategy of `suggest` and for random choice."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sapflow.compiled import Array
from sapflow.offline.selection import suggestions
from sapflow.offline.selection.centers import farthest_first
from sapflow.offline.selection.network import Network, ranks
from sapflow.offline.selection.uncertainty import Walks
from sapflow_protocols.errors import InputError
from sapflow_protocols.evaluation import summaries
from sapflow_protocols.evaluation.active_signs import SELECTORS, outcome_of
from sapflow_protocols.evaluation.dataset import NO_CLASS, Dataset, labelling
from sapflow_protocols.evaluation.findings import Findings
from sapflow_protocols.evaluation.models import catalogue
from sapflow_protocols.evaluation.plans import context_of, training_size
from sapflow_protocols.evaluation.predictor import Answers
from sapflow_protocols.evaluation.randomness import generator
from sapflow_protocols.evaluation.settings import Settings
from sapflow_protocols.evaluation.tasks import Outcome, Runner
from sapflow_protocols.pages.parts import Chart

SHARES = (0.01, 0.02, 0.03, 0.05, 0.1)

Buyer = Callable[[int, Array, Array], Array]
"""From how many to buy, those bought so far and every vertex's uncertainty, to the next vertices."""


class _Purchase(NamedTuple):
    """One run of one strategy, which buys up to each of `sizes` in turn."""

    strategy: str
    model: Any
    run: int
    sizes: tuple[int, ...]

    def perform(self, dataset: Dataset, settings: Settings) -> list[Outcome]:
        context, everyone = context_of(dataset, settings, self.run), np.arange(dataset.network.size)
        truth = labelling(len(everyone), dataset.targets, dataset.labels)
        rng = generator(context.options.seed, "purchase")
        start = time.perf_counter()
        buy = _buyer(self.strategy, dataset, truth, self.sizes[-1], rng)
        bought, uncertainty, outcomes = everyone[:0], np.ones(len(everyone)), []
        for size in self.sizes:
            bought = np.concatenate([bought, buy(size - len(bought), bought, uncertainty)])
            rest, shuffled = np.delete(everyone, bought), rng.permutation(bought)
            answers = catalogue.make_model(self.model, context).stepwise(shuffled, truth[shuffled], rest)
            uncertainty[rest] = suggestions.uncertainty_from(
                np.nan_to_num(answers.probabilities).max(axis=1), size
            )
            scored = truth[rest] != NO_CLASS
            answers = Answers(answers.guesses[scored], answers.probabilities[scored])
            outcomes.append(outcome_of(answers, truth[rest[scored]], time.perf_counter() - start))
            start = time.perf_counter()
        return outcomes


def _buyer(strategy: str, dataset: Dataset, truth: Array, most: int, rng: np.random.Generator) -> Buyer:
    links = dataset.network
    network = Network(range(links.size), np.column_stack([links.sources, links.targets]), links.weights)
    vertex = np.array(network.names)  # the network numbers its vertices in its own way
    number, for_sale = ranks(vertex), truth != NO_CLASS

    def by_uncertainty(count: int, bought: Array, uncertainty: Array) -> Array:
        if walks.labels_ignore_links(number[bought], truth[bought]):
            return rng.choice(np.setdiff1d(dataset.targets, bought), count, replace=False)
        return vertex[walks.choose(count, number[bought], uncertainty[vertex], for_sale[vertex])]

    if strategy == "uncertainty":
        walks = Walks(network, rng)
        return by_uncertainty
    if strategy == "centres":
        order = np.array(farthest_first(network, most, 2.0, vertex[:0], for_sale[vertex], rng))
    else:
        order = rng.permutation(np.flatnonzero(for_sale))
    return lambda count, bought, uncertainty: order[len(bought) : len(bought) + count]


def run(dataset: Dataset, settings: Settings, runner: Runner) -> Findings:
    strategies, models = _chosen(settings)
    shares = _shares(settings, len(dataset.labels))
    tasks = {
        strategy if len(models) == 1 else f"{strategy} ({name})": [
            _Purchase(strategy, model, run, tuple(shares)) for run in range(settings.runs)
        ]
        for name, model in models.items()
        for strategy in strategies
    }
    done = runner([task for name in tasks for task in tasks[name]])
    findings = Findings({})
    for name, runs in tasks.items():
        rows = [
            {"train": share, "asked": size} | summaries.figures([[done[task][i]] for task in runs])
            for i, (size, share) in enumerate(shares.items())
        ]
        findings.models[name] = summaries.figures([done[task] for task in runs]) | {"by_train": rows}
    findings.notes.append(
        f"Each strategy buys labels in rounds, one for each share. Then {' or '.join(models)} predicts"
        " the labels that were not bought."
    )
    findings.charts = [_chart(findings.models)] if settings.charts else []
    return findings


def _chosen(settings: Settings) -> tuple[list[str], dict[str, Any]]:
    """A model's name may be a strategy's, or that of the predictor that every strategy feeds."""
    for model in settings.models:
        if model in SELECTORS:
            raise InputError(f"model {model} predicts signs, but the data has vertex labels: give --signs")
    strategies = [name for name in suggestions.STRATEGIES if name in settings.models] or list(
        suggestions.STRATEGIES
    )
    default = "blend" if settings.tree_kind == "engine" else "dprop"
    models = [model for model in settings.models if model not in suggestions.STRATEGIES] or [default]
    return strategies, catalogue.chosen(models, False, settings.tree_kind)


def _shares(settings: Settings, examples: int) -> dict[int, float]:
    """Each share by its number of labels. On a small graph, default shares with none drop out."""
    shares = settings.train or [share for share in SHARES if round(share * examples)] or [1 / examples]
    return {training_size(share, examples): share for share in sorted(shares)}


def _chart(models: dict[str, dict[str, Any]]) -> Chart:
    series = summaries.error_series(models, "by_train", "asked")
    caption = "The error on the labels not bought. Bars are one standard deviation over the runs."
    return Chart("Error against labels bought", caption, "labels bought", "error, %", series)
