"""The flags that say how to read users' files, and reading with the notes shown."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sapflow_protocols.cli.console import Rejections, warn
from sapflow_protocols.cli.options import flag, flag_group
from sapflow_protocols.errors import InputError

if TYPE_CHECKING:
    from sapflow.events.options import Options
    from sapflow_protocols.formats.files import Inputs
    from sapflow_protocols.formats.reading import Reading, Report

GraphFile = Annotated[
    Path | None,
    typer.Option("--graph", metavar="FILE", help="An edge list or graph file.", show_default=False),
]
LabelsFile = Annotated[
    Path | None,
    typer.Option("--labels", metavar="FILE", help="A table of vertices and labels.", show_default=False),
]
SignsFile = Annotated[
    Path | None,
    typer.Option("--signs", metavar="FILE", help="A table of signed ratings.", show_default=False),
]
EdgeLabels = Annotated[
    str | None,
    typer.Option(
        "--edge-labels", metavar="NEGATIVE,POSITIVE", help="Names of the two edge labels.", show_default=False
    ),
]

_FORM_FLAGS = (
    flag(str, "header", "yes|no", "Whether the files have a header; or by file: graph=no,labels=yes."),
    flag(str, "delimiter", "NAME", "comma, semicolon, tab, space or a character."),
    flag(str, "comments", "MARKS", "Skip every line that begins with one of these characters, or none."),
    flag(str, "encoding", "NAME", "The files' encoding (UTF-8 or UTF-16, else Windows-1252)."),
    flag(
        str, "sheet", "NAME", "A workbook's sheet, by name or number; or by file: graph=Edges,labels=Nodes."
    ),
    flag(int, "max_megabytes", "N", "Limit on a file's size once unpacked (1024)."),
)
_CELL_FLAGS = (
    flag(str, "decimal", "point|comma", "The decimal mark."),
    flag(str, "date_order", "dmy|mdy", "Whether 01/02/2024 puts the day or the month first."),
    flag(str, "time_format", "FORMAT", "How the times are spelled, as for strptime: %y%m%d."),
    flag(str, "time_unit", "DURATION", "What a time that is a number counts, from 1970: 1h."),
    flag(str, "time_zone", "NAME", "The zone of times with no offset (UTC): Europe/London."),
    flag(bool, "keep_missing", None, "NA, NaN and - are labels, not marks of a missing one."),
)
_TEXT_FLAGS = (
    flag(str, "source_column", "COLUMN", "The edges' first vertex: a title, or a number from 1."),
    flag(str, "target_column", "COLUMN", "The edges' second vertex."),
    flag(str, "name_attribute", "NAME", "The attribute that names a graph file's vertices."),
    *_FORM_FLAGS,
    flag(bool, "keep_apart", None, "The ends are two kinds of thing: name them by column, as in card:7."),
)
with_pair_reading_options = flag_group("reading_options", *_TEXT_FLAGS)
"""For a command that reads only a list of pairs."""

with_table_reading_options = flag_group("reading_options", *_FORM_FLAGS, *_CELL_FLAGS)
"""For a table whose columns are all named by other flags."""

with_reading_options = flag_group(
    "reading_options",
    flag(str, "label_attribute", "NAME", "Take the labels from this attribute of the graph file."),
    flag(str, "label_column", "COLUMN", "The class, in the labels file."),
    flag(
        str, "vertex_column", "COLUMN", "The vertex, in the labels or features file; none numbers the rows."
    ),
    flag(str, "weight_column", "COLUMN", "The links' weight, or none."),
    flag(str, "sign_column", "COLUMN", "The rating, in the signs file."),
    flag(str, "time_column", "COLUMN", "The time of a link, label or rating, or none."),
    *_TEXT_FLAGS,
    *_CELL_FLAGS,
    flag(str, "repeats", "last|sum|max", "The weight of a pair that is listed again (last)."),
    flag(bool, "drop_zero_weights", None, "Weight 0 means no link, not the weakest link."),
)


def reading_from(reading_options: dict[str, Any], edge_labels: Any = None) -> "Reading":
    """`edge_labels` is the engine's option, as a pair or as the flag's text."""
    from sapflow.events.options import Options
    from sapflow_protocols.formats.reading import Reading

    return Reading(**reading_options, edge_labels=Options.of(edge_labels=edge_labels).edge_labels)


def require_a_file(*paths: Path | None) -> None:
    if all(path is None for path in paths):
        raise InputError("give at least one of --graph, --labels and --signs")


def show_report(report: "Report", rejections: Rejections) -> None:
    """Print a file's notes and name its refused rows, on standard error."""
    for note in report.notes:
        warn(note)
    for rejection in report.rejected:
        rejections(rejection)


def read_files(
    graph: Path | str | None,
    labels: Path | str | None,
    signs: Path | str | None,
    reading_options: dict[str, Any],
    rejections: Rejections,
    edge_labels: Any = None,
) -> "Inputs":
    """Read whichever files are given and show their reports. End with `rejections.exit_if_any()`."""
    from sapflow_protocols.formats.files import read_inputs

    inputs = read_inputs(graph, labels, signs, reading_from(reading_options, edge_labels))
    for report in inputs.reports:
        show_report(report, rejections)
    return inputs


def read_for(
    options: "Options",
    files: tuple[Path | None, Path | None, Path | None],
    reading_options: dict[str, Any],
    rejections: Rejections,
) -> "Inputs":
    """As `read_files`, for an engine with these options."""
    implied = {"repeats": "sum"} if options.sum_links else {}
    if options.has_clock:
        implied["link_times"] = "needed" if options.keep_links else "if readable"
    return read_files(*files, implied | reading_options, rejections, options.edge_labels)
