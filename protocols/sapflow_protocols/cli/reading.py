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

_SECTION = "Reading files"
_FORM_FLAGS = (
    flag(str, "header", "yes|no", "Whether the files have a header. For each file: graph=no,labels=yes."),
    flag(
        str,
        "delimiter",
        "NAME",
        "What separates the cells: comma, semicolon, tab, space, or any one character.",
    ),
    flag(
        str,
        "comments",
        "MARKS",
        "Skip every line that begins with one of these characters. With none, skip no line.",
    ),
    flag(
        str, "encoding", "NAME", "The files' encoding. Default: UTF-8 or UTF-16, and otherwise Windows-1252."
    ),
    flag(
        str,
        "sheet",
        "NAME",
        "A workbook's sheet, by name or number. For each file: graph=Edges,labels=Nodes.",
    ),
    flag(int, "max_megabytes", "N", "The limit on a file's size once it is unpacked. Default: 1024."),
)
_CELL_FLAGS = (
    flag(str, "decimal", "point|comma", "The decimal mark."),
    flag(str, "date_order", "dmy|mdy", "Whether 01/02/2024 puts the day or the month first."),
    flag(str, "time_format", "FORMAT", "How the times are spelled, as for strptime, such as %y%m%d."),
    flag(
        str,
        "time_unit",
        "DURATION",
        "Times are numbers that count steps of this length from 1970, such as 1h.",
    ),
    flag(
        str,
        "time_zone",
        "NAME",
        "The zone of times that have no offset, such as Europe/London. Default: UTC.",
    ),
    flag(
        bool, "keep_missing", None, "Take NA, NaN and - for real values, and not for marks of a missing one."
    ),
)
_TEXT_FLAGS = (
    flag(
        str,
        "source_column",
        "COLUMN",
        "The column of each edge's first vertex, by its title or its number from 1.",
    ),
    flag(str, "target_column", "COLUMN", "The column of each edge's second vertex."),
    flag(str, "name_attribute", "NAME", "The attribute that names a graph file's vertices."),
    *_FORM_FLAGS,
    flag(
        bool,
        "keep_apart",
        None,
        "The two ends are different kinds of thing, so name them by their columns, as in card:7.",
    ),
)
with_pair_reading_options = flag_group("reading_options", _SECTION, *_TEXT_FLAGS)
"""For a command that reads only a list of pairs."""

with_table_reading_options = flag_group("reading_options", _SECTION, *_FORM_FLAGS, *_CELL_FLAGS)
"""For a table whose columns are all named by other flags."""

with_reading_options = flag_group(
    "reading_options",
    _SECTION,
    flag(str, "label_attribute", "NAME", "Take the labels from this attribute of the graph file."),
    flag(str, "label_column", "COLUMN", "The column of the labels file that has the class."),
    flag(
        str,
        "vertex_column",
        "COLUMN",
        "The column of a labels or features file that has the vertex. With none, the rows are numbered.",
    ),
    flag(str, "weight_column", "COLUMN", "The column of the links' weights, or none to ignore them."),
    flag(str, "sign_column", "COLUMN", "The column of the signs file that has the rating."),
    flag(
        str,
        "time_column",
        "COLUMN",
        "The column that has the time of a link, a label or a rating, or none to ignore it.",
    ),
    *_TEXT_FLAGS,
    *_CELL_FLAGS,
    flag(str, "repeats", "last|sum|max", "Which weight a pair gets if it is listed again. Default: last."),
    flag(
        bool,
        "drop_zero_weights",
        None,
        "A weight of 0 means no link. Without this, it means the weakest link.",
    ),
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
