"""sapflow evaluate"""

import contextlib
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from sapflow_protocols.cli import console
from sapflow_protocols.cli.cluster import RayAddress, mapper_on
from sapflow_protocols.cli.options import OWN_SECTION, flag, flag_group, with_engine_options
from sapflow_protocols.cli.reading import GraphFile, LabelsFile, SignsFile, with_reading_options
from sapflow_protocols.formats.output import is_standard_output


def _option(name: str, metavar: str, about: str) -> Any:
    return typer.Option(name, metavar=metavar, help=about, show_default=False)


_MODELS = (
    "A model to run: blend, shazoo, dprop, push, vote, wta, labprop, majority, or your own MODULE:CLASS."
    " Signs have blend, troll-trust and majority, and under the active protocol cccc and tree."
    " Repeat it for several. Default: all that fit the data."
)
_with_choices = flag_group(
    "choices",
    OWN_SECTION,
    flag(str, "protocol", "NAME", "online, batch, adversarial or active. Default: online."),
    flag(int, "runs", "N", "How many runs, each with its own order and forests. Default: 3."),
    flag(str, "order", "NAME", "The order of the examples: random, file, time or hostile. Default: random."),
    flag(int, "delay", "N", "Online, reveal each label N questions late. Default: 0."),
    flag(
        float,
        "budget",
        "WEIGHT",
        "The most that the adversary's cut may weigh. Default: the weight of your labels' cut.",
    ),
    flag(
        str,
        "tree_kind",
        "NAME",
        "How the forests are drawn: engine, wilson, uniform or heaviest. Default: engine.",
    ),
    flag(float, "rho", "R", "Under the active protocol, ask about at most 3/R of the signs. Default: 4."),
    flag(bool, "exact", None, "Solve online labprop exactly, even above 10,000 vertices."),
)


@with_reading_options
@with_engine_options
@_with_choices
def command(
    *,
    graph: GraphFile = None,
    labels: LabelsFile = None,
    signs: SignsFile = None,
    points: Annotated[Path | None, _option("--points", "FILE", "A table of numbers, a point a row.")] = None,
    neighbours: Annotated[
        int | None, _option("--neighbours", "K", "Join each point to its K nearest. Default: 10.")
    ] = None,
    features: Annotated[Path | None, _option("--features", "FILE", "Vertex features, for blend.")] = None,
    model: Annotated[list[str] | None, _option("--model", "NAME", _MODELS)] = None,
    train: Annotated[
        list[float] | None,
        _option(
            "--train", "FRACTION", "The share of labels to train on, in batch. Default: 0.05, 0.1 and 0.25."
        ),
    ] = None,
    report: Annotated[Path | None, _option("--report", "FILE", "Write an HTML page with plots.")] = None,
    csv: Annotated[Path | None, _option("--csv", "FILE", "Write the models' figures as CSV.")] = None,
    as_json: console.AsJson = False,
    strict: console.Strict = False,
    ray: RayAddress = None,
    choices: dict[str, Any],
    engine_options: dict[str, Any],
    reading_options: dict[str, Any],
) -> None:
    """Compare models on a graph, beside the proven mistake bounds."""
    from sapflow_protocols.cli.reading import reading_from, show_report
    from sapflow_protocols.errors import InputError
    from sapflow_protocols.evaluation import harness, loading, tables, tasks, verdict
    from sapflow_protocols.plugins import engine_arguments

    to_terminal = is_standard_output(report) or is_standard_output(csv)
    if as_json and to_terminal:
        raise InputError("--json prints to standard output, so --csv and --report need a file")
    if train and "protocol" not in choices:
        choices["protocol"] = "batch"
    settings = harness.settings_of(models=model, train=train, **choices, **engine_arguments(engine_options))
    reading = harness.reading_for(settings, reading_from(reading_options, settings.options.edge_labels))
    rejections = console.Rejections(strict)
    dataset = loading.load(
        graph, labels, signs, points, neighbours, features, reading, lambda r: show_report(r, rejections)
    )
    # What a user's model prints must not mix with the result.
    with (
        mapper_on(ray) as mapper,
        console.progress("Evaluating") as show,
        contextlib.redirect_stdout(sys.stdout if to_terminal else sys.stderr),
    ):
        runner = tasks.Runner(dataset, settings, mapper, show)
        result = harness.run(runner, report, csv, [graph, labels, signs, points, features])
    if as_json:
        console.print_json(result)
    elif not to_terminal:
        print(tables.describe(result))
        console.print_tables(tables.tables(result))
        print("\n" + console.printable(verdict.sentence(result)))
    harness.check_bounds(result)
    rejections.exit_if_any()
