"""Figures over runs. Counts are means a run, so that they stand beside a run's bound.

The standard library's `mean` gives an integer where the mean of integers is whole.
"""

from collections.abc import Sequence
from statistics import mean, stdev
from typing import Any

import numpy as np

from sapflow.compiled import Array
from sapflow_protocols.evaluation.tasks import Outcome, Theory
from sapflow_protocols.pages.parts import Series

_ROUNDING = 1e-6


def deviation(values: Sequence[float]) -> float | None:
    return stdev(values) if len(values) > 1 else None


def figures(runs: Sequence[Sequence[Outcome]]) -> dict[str, Any]:
    """One model's figures, from its outcomes in each run: one online, one a training share in batch."""
    outcomes = [outcome for run in runs for outcome in run]
    trials = mean([outcome.quality.trials for outcome in outcomes])
    mistakes = [mean([outcome.quality.mistakes for outcome in run]) for run in runs]
    losses = [o.quality.log_loss for o in outcomes if o.quality.log_loss is not None]
    return {
        "trials": trials,
        "mistakes": mean(mistakes),
        "mistakes_sd": deviation(mistakes),
        "error": mean(mistakes) / trials,
        "error_sd": deviation([count / trials for count in mistakes]),
        "macro_f1": mean([outcome.quality.macro_f1 for outcome in outcomes]),
        "mcc": mean([outcome.quality.mcc for outcome in outcomes]),
        "log_loss": mean(losses) if len(losses) == len(outcomes) else None,
        "seconds_per_round": mean([outcome.seconds for outcome in outcomes]) / trials,
        "mistakes_by_run": mistakes,
    }


def error_series(models: dict[str, dict[str, Any]], study: str, x: str, scale: float = 1) -> list[Series]:
    """A line of errors in per cent against the figure `x`, for each model that has this study."""
    return [
        Series(
            name,
            [scale * row[x] for row in rows],
            [100 * row["error"] for row in rows],
            [100 * (row["error_sd"] or 0) for row in rows],
        )
        for name, result in models.items()
        if (rows := result.get(study))
    ]


def committee_bound(theory: Theory, model: str) -> Array:
    """The committee's bound after each of `theory.rounds`, from those of its members.

    The log loss of a mean of marginals is at most the mean of their log losses. A vote goes wrong
    only if at least half of it does. A graph without cycles gives every member the same forest.
    """
    members = theory.upper[model]
    return members.mean(axis=0) * (2 if model == "wta" and len(members) > 1 and not theory.acyclic else 1)


def cuts(theories: Sequence[Theory]) -> dict[str, Any]:
    trees = [
        {"run": run, "tree": member, "size": cut.size, "weight": cut.weight, "xi": xi}
        for run, theory in enumerate(theories)
        for member, (cut, xi) in enumerate(zip(theory.forest_cuts, theory.xis, strict=True))
    ]
    return {
        "graph": {key: mean([getattr(t.graph_cut, key) for t in theories]) for key in ("size", "weight")},
        "mean_tree": {key: mean([tree[key] for tree in trees]) for key in ("size", "weight", "xi")},
        "trees": trees,
    }


def upper_bound(model: str, theories: Sequence[Theory], result: dict[str, Any], unmet: str) -> dict[str, Any]:
    """A proven bound beside the model's mistakes. `unmet` names a condition that does not hold."""
    by_run = [float(committee_bound(theory, model)[-1]) for theory in theories]
    value = mean(by_run)
    status = "proven" if value < result["trials"] else "vacuous"
    note = "holds in any order" if status == "proven" else "holds, but is not below the number of trials"
    beyond = np.array(result["mistakes_by_run"]) > np.array(by_run) * (1 + _ROUNDING)
    return {
        "model": model,
        "kind": "upper",
        "value": value,
        "status": "inapplicable" if unmet else status,
        "note": unmet or note,
        "by_run": by_run,
        "broken_in_runs": [] if unmet else np.flatnonzero(beyond).tolist(),
    }


def shazoo_order(xi: float) -> dict[str, Any]:
    note = "is ξ times a logarithm, with no published constant; ξ itself is shown"
    return {"model": "shazoo", "kind": "upper", "value": xi, "status": "order-only", "note": note}


def lower_bound(xi: float, adversarial: bool) -> dict[str, Any]:
    note = "is ξ/2, in expectation over its coins"
    if not adversarial:
        note = "is ξ/2, on a tree at this cut weight; these labels may be easier"
    status = "proven" if xi else "vacuous"
    return {
        "model": "any model against the adversary",
        "kind": "lower",
        "value": xi / 2,
        "status": status,
        "note": note,
    }
