"""`sapflow convert`."""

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
    stream_beside,
)
from sapflow_protocols.cli.options import flags_for, spelled, with_engine_options, with_table_options
from sapflow_protocols.cli.reading import (
    EdgeLabels,
    GraphFile,
    LabelsFile,
    SignsFile,
    read_files,
    reading_from,
    with_reading_options,
)
from sapflow_protocols.cli.tables import WriteSchema, listener
from sapflow_protocols.errors import InputError
from sapflow_protocols.formats.output import rehearse_outputs

_OF_ANY_FILE = ("time_column", "label_column")


@with_engine_options
@with_reading_options
@with_table_options
def command(
    out: Annotated[
        Path,
        typer.Option(
            metavar="LOG", help="JSON Lines, or MessagePack if it ends in .msgpack; .gz packs either."
        ),
    ],
    graph: GraphFile = None,
    labels: LabelsFile = None,
    signs: SignsFile = None,
    table: Annotated[
        Path | None,
        typer.Option(
            "--table",
            metavar="FILE",
            help="A table of rows, with the flags of `backtest`.",
            show_default=False,
        ),
    ] = None,
    edge_labels: EdgeLabels = None,
    max_leap: Annotated[
        str | None,
        typer.Option(
            metavar="DURATION",
            help="Write a tick across each longer gap in the times. Default: 30d.",
            show_default=False,
        ),
    ] = None,
    write_schema: WriteSchema = None,
    strict: Strict = False,
    as_json: AsJson = False,
    *,
    table_options: dict[str, Any],
    reading_options: dict[str, Any],
    engine_options: dict[str, Any],
) -> None:
    """Turn a table of rows, or graph, label and rating files, into an event log."""
    from sapflow_protocols.formats.reading import counted

    check_standard_output(out, as_json)
    rejections, files, advice = Rejections(strict), (graph, labels, signs), ""
    stream = stream_beside(as_json, out, write_schema)
    if table is None:
        reading_options |= {name: table_options.pop(name) for name in _OF_ANY_FILE if name in table_options}
        reading_options["time_column"], *more = reading_options.get("time_column", [None])
        if more:
            raise InputError("--time-column is given more than once, which goes with --table")
        if stray := table_options | engine_options | ({"write_schema": write_schema} if write_schema else {}):
            raise InputError(f"{spelled(min(stray))} goes with --table")
        found = _convert_files(out, files, reading_options, edge_labels, max_leap, rejections)
    elif any(files):
        raise InputError("--table does not go with --graph, --labels or --signs")
    else:
        engine_options |= {} if max_leap is None else {"max_leap": max_leap}
        check_standard_output(write_schema, as_json, "--write-schema")
        flags = table_options | engine_options
        found = _convert_table(
            (out, write_schema), table, flags, reading_options, listener(stream, rejections)
        )
        advice = f" Replay or serve them with {found['flags']}."
    if as_json:
        print_json(found)
    else:
        print(
            printable(f"Wrote {counted(found['events'], 'event')} to {out}.{advice}"),
            file=stream,
        )
    rejections.exit_if_any()


def _convert_files(
    out: Path,
    files: tuple[Path | None, Path | None, Path | None],
    reading_options: dict[str, Any],
    edge_labels: str | None,
    max_leap: str | None,
    rejections: Rejections,
) -> dict[str, Any]:
    from sapflow.events.times import USUAL_LEAP, as_duration
    from sapflow_protocols.formats.conversion import events_of
    from sapflow_protocols.formats.description import describe_files
    from sapflow_protocols.formats.logs import write_log

    if not any(files):
        raise InputError("give at least one of --graph, --labels and --signs, or else --table")
    leap = as_duration(USUAL_LEAP if max_leap is None else max_leap, "max_leap")
    inputs = read_files(*files, reading_options | {"link_times": "if readable"}, rejections, edge_labels)
    with progress("Writing"):
        count = write_log(out, events_of(inputs, reading_from({}, edge_labels).edge_labels, leap), files)
    return {"events": count, "out": str(out)} | describe_files(inputs)


def _convert_table(
    outputs: tuple[Path, Path | None],
    table: Path,
    flags: dict[str, Any],
    reading_options: dict[str, Any],
    shown: Any,
) -> dict[str, Any]:
    from sapflow_protocols.backtesting.events import events_of
    from sapflow_protocols.backtesting.plan import plan_of
    from sapflow_protocols.backtesting.preparing import prepare
    from sapflow_protocols.formats.logs import write_log

    (out, schema_file), plan = outputs, plan_of(flags)
    rehearse_outputs({"the events": out, "the schema": schema_file}, [table, *plan.files])
    rows, truth, *_ = prepare(table, plan, reading_from(reading_options), shown, schema_file, is_scored=False)
    with progress("Writing") as show:
        count = write_log(out, events_of(rows, plan, truth, show))
    return {"events": count, "out": str(out), "rows": len(rows.parts), "flags": flags_for(plan.options)}
