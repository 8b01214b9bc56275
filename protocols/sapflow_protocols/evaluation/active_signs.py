"""Active link classification beside its bound, and beside sign models given as many edges at random."""

import time
from statistics import mean
from typing import Any, NamedTuple

import numpy as np

from sapflow.compiled import Array
from sapflow.offline.selection import edges as edge_selection
from sapflow.offline.selection.network import Network
from sapflow_protocols.errors import InputError
from sapflow_protocols.evaluation import summaries
from sapflow_protocols.evaluation.camps import violations
from sapflow_protocols.evaluation.dataset import Dataset
from sapflow_protocols.evaluation.findings import Findings
from sapflow_protocols.evaluation.metrics import quality
from sapflow_protocols.evaluation.models import catalogue
from sapflow_protocols.evaluation.plans import context_of
from sapflow_protocols.evaluation.predictor import Answers
from sapflow_protocols.evaluation.randomness import generator
from sapflow_protocols.evaluation.settings import Settings
from sapflow_protocols.evaluation.tasks import Outcome, Runner
from sapflow_protocols.pages.parts import Chart, Series

SELECTORS = ("cccc", "tree", "scccc", "cccc-randomised", "scccc-randomised")


def outcome_of(answers: Answers, truth: Array, seconds: float) -> Outcome:
    """Nothing is learned between these answers, so there is no curve of mistakes."""
    return Outcome(quality(answers, truth), seconds, np.empty(0), 0)


class _Selected(NamedTuple):
    outcome: Outcome
    asked: int
    load: int
    note: str | None


class _Selection(NamedTuple):
    model: str
    run: int

    def perform(self, dataset: Dataset, settings: Settings) -> _Selected:
        network, labels = _pairs(dataset)
        method, _, randomised = self.model.partition("-")
        start = time.perf_counter()
        selection = edge_selection.EdgeSelection(
            network, _rho(settings), method, bool(randomised), settings.seed_of(self.run)
        )
        asked = selection.asked
        if asked.all():
            raise InputError(
                f"{self.model} asks about all {len(asked):,} signed pairs, which leaves none to predict"
            )
        guesses = (selection.infer(np.where(asked, 2 * labels - 1, 0))[~asked] > 0).astype(np.int64)
        answers = Answers(guesses, np.full((len(guesses), 2), np.nan))
        outcome = outcome_of(answers, labels[~asked], time.perf_counter() - start)
        return _Selected(outcome, int(asked.sum()), selection.load, selection.note)


class _AtRandom(NamedTuple):
    model: Any
    run: int
    asked: int

    def perform(self, dataset: Dataset, settings: Settings) -> Outcome:
        network, labels = _pairs(dataset)
        order = generator(settings.seed_of(self.run), "order").permutation(len(labels))
        known, hidden = np.split(order, [self.asked])
        pairs = dataset.targets[network.origins]
        start = time.perf_counter()
        model = catalogue.make_model(self.model, context_of(dataset, settings, self.run))
        answers = model.batch(pairs[known], labels[known], pairs[hidden])
        return outcome_of(answers, labels[hidden], time.perf_counter() - start)


def run(dataset: Dataset, settings: Settings, runner: Runner) -> Findings:
    selectors = list(dict.fromkeys(model for model in settings.models if model in SELECTORS)) or [
        "cccc",
        "tree",
    ]
    others = [model for model in settings.models if model not in SELECTORS]
    passive = catalogue.chosen(["blend", *others], True, settings.tree_kind)
    for name in selectors:
        edge_selection.checked_rho(_rho(settings), name.partition("-")[0])
    runs = range(settings.runs)
    tasks = {name: [_Selection(name, run if "-" in name else 0) for run in runs] for name in selectors}
    done = runner(list(dict.fromkeys(task for name in tasks for task in tasks[name])))

    network, labels = _pairs(dataset)
    violated = violations(network, 2 * labels - 1, generator(settings.options.seed, "camps"))
    findings = Findings(
        {}, {"rho": _rho(settings), "pairs": len(labels), "violations": violated, "bounds": []}
    )
    for name in selectors:
        _add_selector(findings, name, [done[task] for task in tasks[name]], violated)

    # A sign model goes by its own name at the first selector's number of edges.
    budgets: dict[int, str] = {}
    for name in selectors:
        budgets.setdefault(findings.models[name]["asked"], f" (as {name})" if budgets else "")
    trials = {
        name + suffix: [_AtRandom(model, run, asked) for run in runs]
        for asked, suffix in budgets.items()
        for name, model in passive.items()
    }
    done = runner([trial for name in trials for trial in trials[name]])
    for name, runs_of in trials.items():
        findings.models[name] = {"asked": runs_of[0].asked} | summaries.figures(
            [[done[trial]] for trial in runs_of]
        )
    findings.notes.append(f"{', '.join(passive)}: given as many edges, chosen at random.")
    if repeats := len(dataset.labels) - len(labels):
        findings.notes.append(
            f"A pair counts once, with its last sign in either direction: {repeats:,} signs are left out."
        )
    findings.charts = [_chart(findings.models)] if settings.charts else []
    return findings


def _rho(settings: Settings) -> float:
    return edge_selection.DEFAULT_RHO if settings.rho is None else settings.rho


def _pairs(dataset: Dataset) -> tuple[Network, Array]:
    """The signed pairs as an undirected graph, and each edge's class."""
    network = Network(dataset.network.names, dataset.targets)
    return network, dataset.labels[network.origins]


def _add_selector(findings: Findings, name: str, runs: list[_Selected], violated: int) -> None:
    result = {"asked": runs[0].asked} | summaries.figures([[run.outcome] for run in runs])
    note = f"is its greatest load times the {violated:,} violations of the best two-camp split found"
    by_run = [run.load * violated for run in runs]
    bound = {
        "model": name,
        "kind": "upper",
        "value": mean(by_run),
        "status": "proven" if mean(by_run) < result["trials"] else "vacuous",
        "note": note,
        "by_run": by_run,
        "broken_in_runs": np.flatnonzero(np.greater(result["mistakes_by_run"], by_run)).tolist(),
    }
    load = mean([run.load for run in runs])
    findings.models[name] = result | {"load": load, "bound": bound["value"], "bound_status": bound["status"]}
    findings.sections["bounds"].append(bound)
    if runs[0].note:
        findings.notes.append(f"{name}: {runs[0].note}.")


def _chart(models: dict[str, dict[str, Any]]) -> Chart:
    series = [Series(name, [result["asked"]], [100 * result["error"]]) for name, result in models.items()]
    caption = "Each model predicts the edges that it was not given. Lower left is better."
    return Chart("Error against edges asked", caption, "edges asked", "error, %", series)
