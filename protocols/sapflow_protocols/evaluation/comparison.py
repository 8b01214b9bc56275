"""The online, batch and adversarial protocols: every model on the same runs, beside the theory."""

from statistics import mean
from typing import Any

import numpy as np

from sapflow_protocols.errors import InputError
from sapflow_protocols.evaluation import summaries
from sapflow_protocols.evaluation.dataset import Dataset
from sapflow_protocols.evaluation.findings import Findings
from sapflow_protocols.evaluation.models import catalogue, labprop
from sapflow_protocols.evaluation.plans import training_size
from sapflow_protocols.evaluation.settings import TRAINING_SHARES, Settings
from sapflow_protocols.evaluation.tasks import Analysis, Outcome, Runner, Task, Theory, Trial, checkpoints
from sapflow_protocols.pages.parts import Chart, Series

COMMITTEE_SIZES = (1, 2, 4, 8, 16)
Study = dict[float, list[Trial]]
"""One model's runs at each value of what is varied."""


def run(dataset: Dataset, settings: Settings, runner: Runner) -> Findings:
    _check(dataset, settings)
    models, runs = catalogue.chosen(settings.models, dataset.signed, settings.tree_kind), range(settings.runs)
    shares = sorted(set(settings.train or TRAINING_SHARES))
    batch = settings.protocol == "batch"
    if batch:
        for share in shares:
            training_size(share, len(dataset.labels))
    main = {
        name: [[Trial(model, run, share) for share in (shares if batch else [None])] for run in runs]
        for name, model in models.items()
    }
    by_share, by_size = _studies(dataset, settings, models, shares)
    analyses = [] if dataset.signed else [Analysis(run) for run in runs]
    tasks: list[Task] = [trial for run in runs for name in main for trial in main[name][run]]
    for study in (*by_share.values(), *by_size.values()):
        tasks += [trial for trials in study.values() for trial in trials]
    done = runner([*dict.fromkeys(tasks), *analyses])

    outcomes = {name: [[done[trial] for trial in run] for run in main[name]] for name in main}
    theories = [done[analysis] for analysis in analyses]
    findings = Findings({name: summaries.figures(outcomes[name]) for name in main})
    for key, studies in (("train", by_share), ("trees", by_size)):
        for name, study in studies.items():
            findings.models[name][f"by_{key}"] = [
                {key: value} | summaries.figures([[done[trial]] for trial in trials])
                for value, trials in study.items()
            ]
    if theories:
        _add_theory(findings, settings, theories, outcomes)
    findings.notes += _notes(dataset, settings, models)
    if settings.charts:
        findings.charts = [] if batch else [_mistakes_chart(findings, outcomes, theories)]
        findings.charts += _error_charts(findings.models, by_size)
    return findings


def _check(dataset: Dataset, settings: Settings) -> None:
    if dataset.signed and (settings.protocol == "adversarial" or settings.order == "hostile"):
        raise InputError("the adversary works on vertex labels, not on signs: give a graph")
    if settings.order == "time" and dataset.times is None:
        raise InputError("order time needs a time for every label or sign, and the data has none")
    if settings.protocol == "adversarial" and not len(dataset.network.weights):
        raise InputError("the graph has no links for the adversary to cut")


def _studies(
    dataset: Dataset, settings: Settings, models: dict[str, Any], shares: list[float]
) -> tuple[dict[str, Study], dict[str, Study]]:
    """Batch runs by training share, and by committee size at the middle share."""
    examples, runs = len(dataset.labels), range(settings.runs)
    shares = [share for share in shares if 0 < round(share * examples) < examples]
    if not shares or not (settings.charts or settings.protocol == "batch"):
        return {}, {}
    by_share = {
        name: {share: [Trial(model, run, share) for run in runs] for share in shares}
        for name, model in models.items()
    }
    middle, usual = shares[len(shares) // 2], settings.options.trees
    by_size: dict[str, Study] = {
        name: {
            size: [
                Trial(name, run, middle, None if size == usual and name != "blend" else size) for run in runs
            ]
            for size in sorted({*COMMITTEE_SIZES, usual})
        }
        for name in models
        if settings.charts and not dataset.signed and name in catalogue.COMMITTEES
    }
    return by_share, by_size


def _add_theory(
    findings: Findings, settings: Settings, theories: list[Theory], outcomes: dict[str, list[list[Outcome]]]
) -> None:
    cuts, adversarial = summaries.cuts(theories), settings.protocol == "adversarial"
    xi = cuts["mean_tree"]["xi"]
    late = settings.delay or settings.protocol == "batch"
    unmet = "needs each label straight after its prediction" if late else ""
    bounds = [summaries.lower_bound(xi, adversarial)]
    for name, result in findings.models.items():
        if name == "shazoo":
            bounds.append(summaries.shazoo_order(xi))
        elif name in theories[0].upper:
            bounds.append(summaries.upper_bound(name, theories, result, unmet))
            if not unmet:
                result |= {"bound": bounds[-1]["value"], "bound_status": bounds[-1]["status"]}
        if adversarial:
            result["coin_mistakes"] = mean([run[0].coin_mistakes for run in outcomes[name]])
    findings.sections |= {"cut": cuts, "bounds": bounds}
    if adversarial:
        budget, coins = (mean([getattr(t, key) for t in theories]) for key in ("budget", "coins"))
        findings.sections["adversary"] = {"budget": budget, "xi": xi, "coins": coins}
        findings.notes.append(
            f"The models see one spanning forest of the graph. The adversary cuts it at a budget of"
            f" {budget:,.6g}, and labels {coins:,.6g} pieces by coins, which it asks about first."
        )


def _notes(dataset: Dataset, settings: Settings, models: dict[str, Any]) -> list[str]:
    notes, unlabelled = [], dataset.network.size - len(dataset.labels)
    if unlabelled and not dataset.signed and settings.protocol != "adversarial":
        notes.append(f"Vertices without a label stay in the graph and are not scored: {unlabelled:,}.")
    if dataset.features:
        notes.append("Only blend reads the features.")
    large = dataset.network.size > labprop.EXACT_UP_TO
    if "labprop" in models and large and not settings.exact and settings.protocol != "batch":
        notes.append(f"labprop is approximate: {labprop.APPROXIMATION}. --exact asks for the exact one.")
    if settings.tree_kind != "engine" and not dataset.signed and not settings.models:
        notes.append("blend is left out, since it runs only on the engine's forests.")
    return notes


def _mistakes_chart(
    findings: Findings, outcomes: dict[str, list[list[Outcome]]], theories: list[Theory]
) -> Chart:
    series = []
    for name, runs in outcomes.items():
        rounds = checkpoints(runs[0][0].quality.trials).tolist()
        series.append(Series(name, rounds, np.mean([run[0].curve for run in runs], axis=0).tolist()))
    for name, result in findings.models.items():
        if "bound" in result:
            curve = np.mean([summaries.committee_bound(theory, name) for theory in theories], axis=0)
            label = f"{name}'s bound ({result['bound_status']})"
            series.append(Series(label, theories[0].rounds.tolist(), curve.tolist(), bound_of=name))
    if "adversary" in findings.sections:
        half = findings.sections["adversary"]["xi"] / 2
        series.append(Series("lower bound, ξ/2", [0, rounds[-1]], [half, half], bound_of=""))
    caption = "Means over the runs. An upper bound is computed on the labels revealed so far."
    return Chart("Cumulative mistakes", caption, "trials", "mistakes", series)


def _error_charts(models: dict[str, dict[str, Any]], by_size: dict[str, Study]) -> list[Chart]:
    charts, bars = [], "Bars are one standard deviation over the runs."
    if series := summaries.error_series(models, "by_train", "train", 100):
        caption = f"Batch protocol. {bars}"
        charts.append(Chart("Error against training share", caption, "labels known, %", "error, %", series))
    if series := summaries.error_series(models, "by_trees", "trees"):
        share = next(iter(by_size.values()))[1][0].train or 0
        caption = f"Batch protocol, with {100 * share:g}% of the labels known. {bars}"
        charts.append(Chart("Error against committee size", caption, "trees", "error, %", series, log_x=True))
    series = [Series(name, [1e6 * r["seconds_per_round"]], [100 * r["error"]]) for name, r in models.items()]
    caption = "A whole run's time, set-up included, over its trials. Lower left is better."
    return [*charts, Chart("Error against cost", caption, "µs a round", "error, %", series, log_x=True)]
