"""`evaluate`: how each model does on a graph, and how that stands to the theory."""

import importlib
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from sapflow.events.errors import brief
from sapflow.events.options import BLENDED_TREES, LONE_TREES, Options
from sapflow.events.values import GivenFeatures, NetworkxGraph, SparseMatrix
from sapflow.loading import graphs
from sapflow_protocols.errors import InputError
from sapflow_protocols.evaluation import tables
from sapflow_protocols.evaluation.dataset import Dataset
from sapflow_protocols.evaluation.findings import Findings
from sapflow_protocols.evaluation.loading import is_path, load
from sapflow_protocols.evaluation.settings import Settings, choose
from sapflow_protocols.evaluation.tasks import Mapper, Progress, Runner
from sapflow_protocols.formats.csv_out import write_csv
from sapflow_protocols.formats.output import PathLike, open_output, rehearse_outputs
from sapflow_protocols.formats.reading import Reading, Report

PROTOCOLS = {"online": "comparison", "batch": "comparison", "adversarial": "comparison", "active": "active"}
"""The module whose `run(dataset, settings, runner)` gives each protocol's `Findings`."""


class BrokenBoundError(ValueError):
    """A model made more mistakes than a theorem allows. `result` is the whole evaluation."""

    result: dict[str, Any]


def evaluate(
    graph: PathLike | NetworkxGraph | SparseMatrix | graphs.GivenEdges | None = None,
    labels: PathLike | graphs.GivenLabels | None = None,
    *,
    signs: PathLike | graphs.GivenEdges | None = None,
    points: PathLike | graphs.Table | None = None,
    neighbours: int | None = None,
    features: PathLike | Mapping[Any, GivenFeatures] | None = None,
    report: PathLike | None = None,
    csv: PathLike | None = None,
    mapper: Mapper = map,
    progress: Progress | None = None,
    **choices: Any,
) -> dict[str, Any]:
    """Compare models, and return what `sapflow evaluate --json` prints.

    Args:
        graph: A file, a networkx graph, a sparse matrix, or rows of (a, b[, weight]).
        labels: A file, a mapping, a sequence, or the name of a networkx attribute.
        signs: A file, or rows of (source, target, sign[, time]).
        points: A file or a table of numbers, whose nearest neighbours make the graph.
        neighbours: How many of those each point gets. By default 10.
        features: A file, or a mapping from vertex to features. Only `blend` reads them.
        report: Where to write a page of HTML.
        csv: Where to write the figures.
        mapper: `mapper(function, tasks)` runs the independent tasks, and yields their results in order.
        progress: Is called with the tasks done, and their number.
        choices: `protocol`, `models`, `runs`, `order`, `delay`, `train`, `budget`, `rho`, `tree_kind`,
            `exact`, and the engine's options.

    Example:
        >>> import networkx
        >>> list(evaluate(networkx.karate_club_graph(), "club", models=["vote"], runs=1)["models"])
        ['vote']
    """
    settings = settings_of(**choices)
    reading = reading_for(settings, Reading(edge_labels=settings.options.edge_labels))
    dataset = load(graph, labels, signs, points, neighbours, features, reading, _warn_of_refused_rows)
    inputs: list[Any] = [source for source in (graph, labels, signs, points, features) if is_path(source)]
    result = run(Runner(dataset, settings, mapper, progress), report, csv, inputs)
    check_bounds(result)
    return result


def settings_of(protocol: str = "online", models: Any = (), train: Any = (), **choices: Any) -> Settings:
    choose("protocol", protocol, PROTOCOLS)
    settable = {*Settings.__dataclass_fields__} - {"options", "charts", "blend_trees"}
    if unknown := choices.keys() - settable - {*Options.__struct_fields__}:
        raise TypeError(f"evaluate() got an unexpected keyword argument {min(unknown)!r}")
    models = _several(models) + _several(choices.pop("model", None))
    blend_trees = BLENDED_TREES if choices.get("trees") is None else None
    choices |= {"trees": LONE_TREES} if blend_trees else {}
    options = Options.of(**{name: choices.pop(name) for name in choices.keys() - settable})
    return Settings(
        protocol, models, train=_several(train), options=options, blend_trees=blend_trees, **choices
    )


def reading_for(settings: Settings, reading: Reading) -> Reading:
    """The readers sort rows by their times, which the file's own order must not."""
    if settings.options.sum_links and reading.repeats == "last":
        reading = replace(reading, repeats="sum")
    return replace(reading, time_column="none") if settings.order == "file" else reading


def run(
    runner: Runner,
    report: PathLike | None = None,
    csv: PathLike | None = None,
    inputs: Iterable[PathLike | None] = (),
) -> dict[str, Any]:
    """Run the protocol and write the files. A place that cannot be written to fails before the work."""
    runner = replace(runner, settings=replace(runner.settings, charts=report is not None))
    dataset, settings, inputs = runner.dataset, runner.settings, list(inputs)
    _check_labels(dataset, settings)
    protocol = importlib.import_module(f"{__package__}.{PROTOCOLS[settings.protocol]}")
    rehearse_outputs({"the report": report, "the CSV": csv}, inputs)
    findings = protocol.run(dataset, settings, runner)
    result = _result(dataset, settings, findings)
    if csv is not None:
        rows = tables.records(result)
        write_csv(csv, list(rows[0]), [list(row.values()) for row in rows], inputs)
    if report is not None:
        from sapflow_protocols.evaluation.report import render

        files = [str(path) for path in inputs if path]
        with open_output(report, inputs) as page:
            page.write(render(result, findings.charts, dataset, settings, files))
    return result


def check_bounds(result: dict[str, Any]) -> None:
    for bound in result.get("bounds", ()):
        if broken := bound.get("broken_in_runs"):
            index = broken[0]
            mistakes = result["models"][bound["model"]]["mistakes_by_run"][index]
            error = BrokenBoundError(
                f"{bound['model']} broke its proven bound in run {index}: {mistakes:,} mistakes, where at"
                f" most {bound['by_run'][index]:,.1f} are possible; this is a fault in sapflow"
            )
            error.result = result
            raise error


def _several(given: Any) -> tuple[Any, ...]:
    if given is None:
        return ()
    return tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)


def _warn_of_refused_rows(report: Report) -> None:
    if report.rejected:
        warnings.warn(report.refusals(), stacklevel=4)


def _check_labels(dataset: Dataset, settings: Settings) -> None:
    if settings.protocol == "adversarial":
        return
    present, what = np.unique(dataset.labels), "sign" if dataset.signed else "label"
    if not len(present):
        hint = "" if dataset.signed else ": give --labels, or try the adversarial protocol"
        raise InputError(f"there is no {what} to score{hint}")
    if len(present) == 1:
        raise InputError(
            f"every {what} is {brief(dataset.classes[present[0]])}: with a single class no model can go"
            " wrong, so add examples of another"
        )
    if len(present) > settings.options.max_classes:
        raise InputError(
            f"the labels have {len(present):,} classes, and the limit is {settings.options.max_classes};"
            " --label-column names another column, and --max-classes raises the limit"
        )


def _result(dataset: Dataset, settings: Settings, findings: Findings) -> dict[str, Any]:
    return {
        "protocol": settings.protocol,
        "order": settings.order,
        "delay": int(settings.delay),
        "runs": int(settings.runs),
        "seed": settings.options.seed,
        "trees": settings.options.trees,
        "tree_kind": settings.tree_kind,
        "coupling": settings.options.coupling,
        "data": {
            "vertices": dataset.network.size,
            "links": len(dataset.network.weights),
            "signed": dataset.signed,
            "examples": len(dataset.labels),
            "classes": len(dataset.classes),
        },
        "models": findings.models,
        **findings.sections,
        "notes": findings.notes,
    }
