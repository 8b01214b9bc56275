"""`sapflow predict`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from sapflow_protocols.cli.console import (
    AsJson,
    Rejections,
    Strict,
    check_standard_output,
    print_json,
    printable,
    progress,
    warn,
)
from sapflow_protocols.cli.options import with_engine_options, with_selection_options
from sapflow_protocols.cli.reading import (
    GraphFile,
    LabelsFile,
    SignsFile,
    read_for,
    reading_from,
    show_report,
    with_reading_options,
)
from sapflow_protocols.errors import InputError
from sapflow_protocols.formats.output import is_standard_output, open_output
from sapflow_protocols.plugins import engine_arguments, options_from


@with_reading_options
@with_engine_options
@with_selection_options
def command(
    graph: GraphFile = None,
    labels: LabelsFile = None,
    features: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A table of the vertices' features, or a sparse .npz.")
    ] = None,
    signs: SignsFile = None,
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="The CSV or .parquet to write; - is standard output.")
    ] = Path("-"),
    diffuse: Annotated[
        bool, typer.Option(help="Refine the blend's answers by diffusing the labels over the whole graph.")
    ] = True,
    strict: Strict = False,
    as_json: AsJson = False,
    *,
    engine_options: dict[str, Any],
    reading_options: dict[str, Any],
    selection_options: dict[str, Any],
) -> None:
    """Label every unlabelled vertex or, given --signs and no labels, every link without a sign."""
    from sapflow_protocols.formats.csv_out import write_rows
    from sapflow_protocols.formats.description import describe_files
    from sapflow_protocols.formats.tables.parquet import write_parquet
    from sapflow_protocols.formats.windows import within_windows

    check_standard_output(out, as_json)
    if graph is None and (features is None or labels is None):
        raise InputError("give the graph with --graph FILE")
    if selection_options:
        if signs is None or labels or features:
            raise InputError("--rho and --method repeat `suggest --edges`: give --signs, and no labels")
        reading_options = {"weight_column": "none"} | reading_options
    rejections = Rejections(strict)
    with open_output(out, [graph, labels, features, signs]) as stream:
        options = options_from(engine_options)
        inputs = within_windows(
            read_for(options, (graph, labels, signs), reading_options, rejections), options
        )
        if selection_options:
            result = _from_asked_edges(inputs, options, selection_options)
        else:
            result = _predict(inputs, features, diffuse, engine_options, reading_options, rejections)
        write = write_parquet if out.suffix.lower() in (".parquet", ".pq") else write_rows
        write(stream, result.header, result.rows)
    if as_json:
        print_json(describe_files(inputs) | result.summary | {"rejected": rejections.count, "out": str(out)})
    else:
        print(_text(result, out), file=sys.stderr if is_standard_output(out) else sys.stdout)
    rejections.exit_if_any()


def _from_asked_edges(inputs: Any, options: Any, selection_options: dict[str, Any]) -> Any:
    from sapflow_protocols.asking import predict_unasked
    from sapflow_protocols.predicting import Predictions

    found = predict_unasked(inputs, options.edge_labels, seed=options.seed, **selection_options)
    for note in found.notes:
        warn(note)
    return Predictions(("source", "target", "label", "basis"), found.rows, found.summary)


def _predict(
    inputs: Any,
    features: Path | None,
    diffuse: bool,
    engine_options: dict[str, Any],
    reading_options: dict[str, Any],
    rejections: Rejections,
) -> Any:
    from sapflow import Engine
    from sapflow_protocols.formats.files import read_vertex_features
    from sapflow_protocols.predicting import predict_signs, predict_vertices

    if inputs.labels is None and inputs.signs is None:
        raise InputError("give labels to learn from, with --labels FILE or --label-attribute NAME")
    if features and (inputs.labels is None or engine_options.get("model", "blend") != "blend"):
        raise InputError("--features inform only vertex labels, and only with --model blend")
    table = read_vertex_features(features, inputs, reading_from(reading_options)) if features else None
    if table:
        show_report(table.report, rejections)
    engine = Engine(**engine_arguments(engine_options))
    with progress("Predicting"):
        return (
            predict_vertices(engine, inputs, table, diffuse)
            if inputs.labels
            else predict_signs(engine, inputs)
        )


def _text(result: Any, out: Path) -> str:
    from sapflow_protocols.formats.reading import counted

    summary, noun = result.summary, "vertex" if result.header[0] == "vertex" else "link"
    place = "" if is_standard_output(out) else f" into {printable(out)}"
    lines = [f"Labelled {counted(len(result.rows), noun)}{place}."]
    if not result.rows:
        lines.append(f"Every {noun} has a label already; `sapflow evaluate` measures the models on them.")
    if unreached := sum(row[-1] == "prior" for row in result.rows):
        lines.append(f"No label reaches {unreached:,} of them, so class frequencies decided (basis: prior).")
    if estimate := summary.get("estimate"):
        error, low, high = (f"{estimate[key]:.1%}" for key in ("error", "low", "high"))
        lines += [
            f"Estimated error: {error} ({low} to {high} at 95%), on {estimate['trials']:,} held-out labels.",
            f"Always answering the commonest class gets {estimate['majority_error']:.1%} of those wrong.",
        ]
    elif "estimate" in summary:
        lines.append("There are too few labels to estimate the error.")
    return "\n".join(lines)
