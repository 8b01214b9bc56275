"""`sapflow backtest`."""

import contextlib
import ctypes
from pathlib import Path
from typing import Annotated, Any

import typer

from sapflow_protocols.cli import console
from sapflow_protocols.cli.options import with_engine_options, with_table_options
from sapflow_protocols.cli.reading import reading_from, with_table_reading_options
from sapflow_protocols.cli.tables import WriteSchema, listener

_M_ARENA_MAX, _HEAPS = -8, 2


def _output(metavar: str, about: str) -> Any:
    return typer.Option(metavar=metavar, help=about, show_default=False)


@with_engine_options
@with_table_reading_options
@with_table_options
def command(
    table: Annotated[
        Path,
        typer.Argument(metavar="TABLE", help="Delimited text, Parquet or a workbook; - is standard input."),
    ],
    *,
    out: Annotated[
        Path | None, _output("FILE", "Write each row's probability as CSV; - is standard output.")
    ] = None,
    report: Annotated[Path | None, _output("FILE", "Write an HTML page with plots and cases.")] = None,
    state: Annotated[Path | None, _output("DIR", "Leave the engine here, for `serve` to go on from.")] = None,
    write_schema: WriteSchema = None,
    as_json: console.AsJson = False,
    strict: console.Strict = False,
    workers: Annotated[
        int | None, _output("N", "Threads for the forests. Default: one for each core.")
    ] = None,
    table_options: dict[str, Any],
    reading_options: dict[str, Any],
    engine_options: dict[str, Any],
) -> None:
    """Score a table's rows as they would have been live, with late labels, beside plain baselines."""
    with contextlib.suppress(AttributeError):  # glibc reserves 64 MB of addresses for each thread's heap
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, _HEAPS)
    from sapflow_protocols.backtesting import harness, tables
    from sapflow_protocols.backtesting.plan import plan_of
    from sapflow_protocols.plugins import engine_arguments

    console.check_standard_output(out, as_json)
    console.check_standard_output(report, as_json, "--report")
    console.check_standard_output(write_schema, as_json, "--write-schema")
    plan, rejections = plan_of(table_options | engine_options), console.Rejections(strict)
    stream = console.stream_beside(as_json, out, report, write_schema)
    result = harness.run(
        table,
        plan,
        reading_from(reading_options),
        engine_arguments(engine_options) | {"workers": workers},
        harness.Outputs(out, report, state, write_schema),
        listener(stream, rejections),
    )
    if as_json:
        console.print_json(result)
    else:
        with contextlib.redirect_stdout(stream):
            print(console.printable(tables.describe(result)))
            console.print_tables([tables.overall(result), *tables.of_money(result), tables.by_period(result)])
            print("\n" + result["conclusion"])
    rejections.exit_if_any()
