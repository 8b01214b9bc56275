"""`sapflow convert`."""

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
)
from sapflow_protocols.cli.reading import (
    EdgeLabels,
    GraphFile,
    LabelsFile,
    SignsFile,
    read_files,
    reading_from,
    require_a_file,
    with_reading_options,
)


@with_reading_options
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
    edge_labels: EdgeLabels = None,
    max_leap: Annotated[
        str, typer.Option(metavar="DURATION", help="Write a tick across each longer gap in the times.")
    ] = "30d",
    strict: Strict = False,
    as_json: AsJson = False,
    *,
    reading_options: dict[str, Any],
) -> None:
    """Turn graph, label and rating files into an event log."""
    from sapflow.events.times import as_duration
    from sapflow_protocols.formats.conversion import events_of
    from sapflow_protocols.formats.description import describe_files
    from sapflow_protocols.formats.logs import write_log
    from sapflow_protocols.formats.reading import counted

    require_a_file(graph, labels, signs)
    check_standard_output(out, as_json)
    rejections, max_leap = Rejections(strict), as_duration(max_leap, "max_leap")
    reading_options["link_times"] = "if readable"
    inputs = read_files(graph, labels, signs, reading_options, rejections, edge_labels)
    with progress("Writing"):
        count = write_log(
            out,
            events_of(inputs, reading_from({}, edge_labels).edge_labels, max_leap),
            [graph, labels, signs],
        )
    if as_json:
        print_json({"events": count, "out": str(out)} | describe_files(inputs))
    else:
        print(
            printable(f"Wrote {counted(count, 'event')} to {out}."),
            file=sys.stderr if str(out) == "-" else sys.stdout,
        )
    rejections.exit_if_any()
